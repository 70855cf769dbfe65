"""A Parquet file, or a folder of them with Hive's `column=value` subfolders."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastforest.cli.options import Flags
from fastforest.cli.reading.source import Source

INT96 = {"coerce_int96_timestamp_unit": "us"}
"""Nanoseconds, the default, would wrap around after the year 2262."""


class ParquetSource(Source):
    format = "Parquet"

    def __init__(self, path: Path, label: str, flags: Flags) -> None:
        from pyarrow import dataset, fs

        self.label, self.flags, kind = label, flags, dataset.ParquetFileFormat(**INT96)
        with self._explaining():
            found = dataset.dataset(str(path.resolve()), None, kind, fs.LocalFileSystem(), "hive")
            parts = list(found.get_fragments())
            schemas = [found.schema, *(part.physical_schema for part in parts)]
            schema = pa.unify_schemas(schemas, promote_options="permissive")
            self.n_rows = sum(part.metadata.num_rows for part in parts)
        if not parts:
            raise ValueError(f"{label} is a folder with no Parquet file in it. Name a file.")
        self._keys = {p.path: dataset.get_partition_keys(p.partition_expression) for p in parts}
        self._types = {field.name: _plain(field.type) for field in schema}
        # pandas saves an unnamed index so, and leaves its header blank in CSV.
        self.names = ["" if name.startswith("__index_level_") else name for name in schema.names]

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.label} is unusable or damaged Parquet: {error}") from None

    def _blocks(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        """File by file, and a huge row group in pieces: the data set's own scanner holds more."""
        from pyarrow.parquet import ParquetFile

        first, schema = 1, pa.schema((name, self._types[name]) for name in columns)
        for path, keys in self._keys.items():
            with self._explaining(), pa.OSFile(path) as stream:
                file = ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False, **INT96)
                for batch in file.iter_batches(self._batch_rows(), columns=list(columns)):
                    own = dict(zip(batch.column_names, batch.columns, strict=True))
                    cells = [own.get(n) or pa.repeat(keys.get(n), len(batch)) for n in columns]
                    table = pa.table(cells, names=columns).cast(schema)
                    yield self._numbered(table, np.arange(first, first := first + len(batch)))


def _plain(dtype: pa.DataType) -> pa.DataType:
    """A type that compute kernels take. A pandas period becomes its number."""
    return pa.large_string() if dtype == pa.string_view() else getattr(dtype, "storage_type", dtype)
