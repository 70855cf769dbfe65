"""A Parquet file, or a folder of them with Hive's `column=value` subfolders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastforest.cli.options import Flags
from fastforest.cli.reading.source import Source


class ParquetSource(Source):
    format = "Parquet"

    def __init__(self, path: Path, label: str, flags: Flags) -> None:
        from pyarrow import dataset, fs

        self.label, self.flags = label, flags
        # Microseconds reach the year 9999. With the buffer, a huge row group is read in pieces.
        parquet = dataset.ParquetFileFormat(
            coerce_int96_timestamp_unit="us", use_buffered_stream=True, pre_buffer=False
        )
        find = partial(dataset.dataset, str(path.resolve()), partitioning="hive")
        with self._explaining():
            files = find(None, parquet, fs.LocalFileSystem())
            schemas = [files.schema, *(part.physical_schema for part in files.get_fragments())]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            self._files = find(schema, parquet, fs.LocalFileSystem())
            self.n_rows = self._files.count_rows()
        if not files.files:
            raise ValueError(f"{label} is a folder with no Parquet file in it. Name a file.")
        # pandas saves an unnamed index so, and leaves its header blank in CSV.
        self.names = ["" if "__index_level_" in name else name for name in self._files.schema.names]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.label} is damaged Parquet, or not Parquet: {error}") from None

    def _blocks(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        first, ahead = 1, {} if whole else {"batch_readahead": 0, "fragment_readahead": 1}
        with self._explaining():
            for batch in self._files.to_batches(
                list(columns), batch_size=self._batch_rows(), **ahead
            ):
                types = [getattr(each, "storage_type", each) for each in batch.schema.types]
                types = [pa.large_string() if each == pa.string_view() else each for each in types]
                table = pa.table(batch).cast(pa.schema(zip(columns, types, strict=True)))
                yield self._numbered(table, np.arange(first, first := first + len(batch)))
