"""A table in a file: its column names, and its rows whole or in batches."""

import io
import os
import shutil
import sys
import tempfile
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fastforest.cli.header import find_header
from fastforest.cli.messages import counted, listed, quoted
from fastforest.cli.text import fold, group_by_fold

TOTALS = ("total", "totals", "grand total", "sum")
HEAD_LINES = 100
"""The header is among these first lines."""
BLOCK_BYTES = 1 << 21
"""The longest row. pyarrow reads up to 32 such blocks ahead."""
BATCH_ROWS, BATCH_CELLS = 1 << 17, 1 << 22
"""A batch ends at either: enough rows to spread a call's fixed cost, in some tens of megabytes."""


class Source:
    """`names` has one entry a column, "" where the header is blank."""

    path: Path
    label: str
    names: list[str]
    separator: str | None = None
    """None where columns have types of their own."""

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        raise NotImplementedError

    def read(self, columns: Sequence[str]) -> pa.Table:
        raise NotImplementedError

    def batch_rows(self) -> int:
        return max(1, min(BATCH_ROWS, BATCH_CELLS // len(self.names)))

    def matches(self, name: str) -> list[str]:
        """The columns of just this name, or else of this name in another letter case."""
        alike = self._names_by_fold.get(fold(name), [])
        return [each for each in alike if each == name] or alike

    @cached_property
    def _names_by_fold(self) -> dict[str, list[str]]:
        return group_by_fold(filter(None, self.names))

    def find(self, name: str, purpose: str) -> str:
        found = self.matches(name)
        if not found:
            raise ValueError(
                f"{self.label} has no column {quoted(name)} for {purpose}. "
                f"Its columns are {listed(self.names)}."
            )
        if len(found) > 1:
            raise ValueError(f"{self.label} has {len(found)} columns {quoted(name)}. Rename one.")
        return found[0]

    def split(self, values: Iterable[str]) -> list[str]:
        """The names in a flag's values, each of which is a name or a list with commas."""
        lists = ([value] if self.matches(value) else value.split(",") for value in values)
        return [name for names in lists for name in names]

    def _stream(self) -> Any:
        """Opened as a local file, so that no path is taken for a URL or a pattern."""
        packing = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(self.path.suffix.lower())
        return pa.input_stream(pa.OSFile(os.fsencode(self.path)), packing)


class ParquetSource(Source):
    def __init__(self, path: Path, label: str) -> None:
        self.path, self.label = path, label
        with self._file() as file:
            self.n_rows, names = file.metadata.num_rows, file.schema_arrow.names
        # pandas saves an unnamed index so, and leaves its header blank in CSV.
        self.names = ["" if name.startswith("__index_level_") else name for name in names]

    @contextmanager
    def _file(self) -> Iterator[Any]:
        try:
            with self._stream() as stream:
                # With these, a huge row group is read a piece at a time.
                yield pa.parquet.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"{self.label} is a damaged Parquet file: {error}") from None

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        with self._file() as file:
            for batch in file.iter_batches(self.batch_rows(), columns=list(columns)):
                yield pa.table(batch)

    def read(self, columns: Sequence[str]) -> pa.Table:
        with self._file() as file:
            return file.read(list(columns))


class TextSource(Source):
    """Every cell comes as text, so that no late row can break a type guessed from early ones."""

    separator: str

    def __init__(
        self,
        path: Path,
        label: str,
        expected: Iterable[str],
        separator: str | None = None,
        encoding: str = "utf-8",
        has_header: bool = True,
    ) -> None:
        self.path, self.label, self._encoding = path, label, encoding
        self._bad_rows: list[Any] = []
        with self._explaining(), self._text() as text:
            lines = [line.lstrip("\ufeff") for line in islice(text, HEAD_LINES)]
        if (header := find_header(lines, expected, separator)) is None:
            raise ValueError(f"{label} is empty.")
        self.separator, self._skipped_lines, self.names = header
        if not has_header:
            self.names = [f"column{j + 1}" for j in range(len(self.names))]
            self._skipped_lines = 0
        self._header_is_last = self._skipped_lines == len(lines) < HEAD_LINES

    def _options(self) -> tuple[Any, Any, Any]:
        positions = [str(j) for j in range(len(self.names))]
        return (
            pa.csv.ReadOptions(
                column_names=positions,
                skip_rows=self._skipped_lines,
                block_size=BLOCK_BYTES,
                encoding=self._encoding,
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(positions) > 1,
                invalid_row_handler=self._judge_row,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _judge_row(self, row: Any) -> str:
        """pyarrow asks about each row with too few or too many cells."""
        if not row.text.replace(self.separator, "").strip():
            return "skip"
        self._bad_rows.append(row)
        return "error"

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid, OSError) as error:
            if self._bad_rows:
                row = self._bad_rows[0]
                cause = (
                    f"the row {quoted(row.text)} has {counted(row.actual_columns, 'cell')}, and "
                    f"the header {row.expected_columns}. Mend or delete it, or pass --separator"
                )
            elif isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                cause = (
                    f"it is neither Parquet nor {self._encoding} text. Save it as CSV in UTF-8, or "
                    "pass --encoding, such as --encoding cp1252 or --encoding utf-16"
                )
            elif "straddl" in str(error):
                cause = f"a quote is never closed, or a row is over {BLOCK_BYTES >> 20} MB"
            else:
                cause = str(error)
            raise ValueError(f"Cannot read {self.label}: {cause}.") from None

    def batches(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        if self._header_is_last:
            return
        n_blank, size, table = 0, self.batch_rows(), None
        with self._explaining(), pa.csv.open_csv(self._stream(), *self._options()) as reader:
            while blocks := list(_up_to(reader, size)):
                table = pa.Table.from_batches(blocks)
                filled = self._filled_rows(table, columns)
                n_blank += len(table) - len(filled)
                if len(filled):
                    yield filled
        if table is not None:
            self._check_end(table)
            if word := _totals_label(table):
                warnings.warn(
                    f"The last row starts with {word}, but is read as data.", stacklevel=1
                )
        if n_blank:
            warnings.warn(f"Left out {counted(n_blank, 'row')} of only empty cells.", stacklevel=1)

    def read(self, columns: Sequence[str]) -> pa.Table:
        if self._header_is_last:
            return pa.table({name: pa.array([], pa.string()) for name in columns})
        with self._explaining():
            table = pa.csv.read_csv(self._stream(), *self._options())
        self._check_end(table)
        if word := _totals_label(table):  # in training, a row with a target far from all others
            warnings.warn(f"Left out the last row, which starts with {word}.", stacklevel=1)
            table = table[:-1]
        return self._filled_rows(table, columns)

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._stream(), self._encoding, newline="")

    def _check_end(self, table: pa.Table) -> None:
        """pyarrow takes all that follows an unclosed quote in the last column for one cell."""
        cell = (len(table) and table.columns[-1][-1].as_py()) or ""
        if len(cell.splitlines()) > 1:
            with self._text() as lines:
                (last,) = deque(filter(None, map(str.strip, lines)), maxlen=1)
            if not last.endswith('"'):
                raise ValueError(f"In {self.label}, the quote at {quoted(cell)} is never closed.")

    def _filled_rows(self, table: pa.Table, columns: Sequence[str]) -> pa.Table:
        positions = {name: j for j, name in enumerate(self.names)}
        chosen = table.select([positions[name] for name in columns]).rename_columns(columns)
        if table.num_columns == 1:  # where an empty cell can only be a missing value
            return chosen
        filled = pa.scalar(False)
        for cells in table.columns:
            has_text = pc.not_equal(pc.ascii_trim_whitespace(cells), "").fill_null(False)
            filled = pc.or_(filled, has_text)
            if pc.all(filled).as_py():
                return chosen
        return chosen.filter(filled)


def _totals_label(table: pa.Table) -> str | None:
    """The quoted word that starts the last row, if it marks a spreadsheet's sums."""
    filled = (cells for cells in table.columns if len(cells) > 2 and cells[-1].is_valid)
    if (cells := next(filled, None)) is None:
        return None
    word = cells[-1].as_py()
    is_label = fold(word).rstrip(":") in TOTALS and pc.index(cells, word).as_py() == len(cells) - 1
    return quoted(word) if is_label else None


def _up_to(blocks: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.RecordBatch]:
    for block in blocks:
        yield block
        if (n_rows := n_rows - len(block)) <= 0:
            return


@contextmanager
def open_source(path: Path, expected: Iterable[str], **dialect: Any) -> Iterator[Source]:
    """`expected` are names that the header should have; `dialect` goes to `TextSource`."""
    is_standard_input = str(path) == "-"
    label = "standard input" if is_standard_input else str(path)
    with ExitStack() as stack:
        if is_standard_input or not path.is_file():  # a pipe can be read only once
            pipe = sys.stdin.buffer if is_standard_input else stack.enter_context(path.open("rb"))
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
            with path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1" and file.read(1) == b"\x15"  # a Thrift field
        if is_parquet or path.suffix.lower() == ".parquet":
            yield ParquetSource(path, label)
        else:
            yield TextSource(path, label, expected, **dialect)
