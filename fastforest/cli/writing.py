"""Writes tables as CSV, TSV or Parquet, whole or not at all."""

import gzip
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fastforest._storage.atomic import replacing
from fastforest.cli.messages import quoted
from fastforest.cli.text import Cells, fits, is_text

FORMULA = r"^\s*[-+=@]"
HARMLESS = r"\s*(?:[-+]+|[-+][\d.,]+(?:[eE][-+]?\d+)?%?|-inf)\s*"
"""Signed numbers and bare signs, which a spreadsheet leaves alone."""


def write_tables(
    tables: Iterator[pa.Table], names: Sequence[str], path: Path | None, verbatim: bool
) -> int:
    """Gives the number of rows. The path's ending chooses the format."""
    endings = [ending.lower() for ending in path.suffixes[-2:]] if path else []
    n_rows = 0
    with _destination(path) as file, ExitStack() as stack:
        first = next(tables, pa.table([pa.nulls(0)] * len(names), names=names))
        if endings[-1:] in ([".parquet"], [".pq"]):
            write = stack.enter_context(pa.parquet.ParquetWriter(file, first.schema)).write_table
        else:
            packed = endings[-1:] == [".gz"]
            stream = stack.enter_context(gzip.open(file, "wb", 6)) if packed else file
            write = _TextWriter(stream, "\t" if ".tsv" in endings else ",", verbatim).write
            write(pa.table([[name] for name in names], names=names))
        for table in chain([first], tables):
            write(table)
            n_rows += len(table)
    return n_rows


@contextmanager
def _destination(path: Path | None) -> Iterator[IO[bytes]]:
    is_standard_output = path is None or str(path) in ("-", "/dev/stdout")
    if path and not is_standard_output and not (path.is_fifo() or path.is_char_device()):
        with replacing(path) as file:
            yield file
        return
    # The next program in a pipe could not tell a part of the rows from all of them.
    with tempfile.TemporaryFile() as draft, ExitStack() as stack:
        yield draft
        draft.seek(0)
        if path and not is_standard_output:
            shutil.copyfileobj(draft, stack.enter_context(path.open("wb")))
        else:
            shutil.copyfileobj(draft, sys.stdout.buffer)


class _TextWriter:
    def __init__(self, file: Any, separator: str, verbatim: bool) -> None:
        self._file, self._separator, self._verbatim = file, separator, verbatim

    def write(self, table: pa.Table) -> None:
        columns = [self._text(name, table[name]) for name in table.column_names]
        structural = f'["\r\n{self._separator}]'
        needs_quotes = any(
            pc.any(pc.match_substring_regex(cells, structural)).as_py()
            for cells in filter(is_text, columns)
        )
        options = pa.csv.WriteOptions(
            include_header=False,
            delimiter=self._separator,
            quoting_style="needed" if needs_quotes else "none",  # "needed" quotes all text
        )
        pa.csv.write_csv(pa.table(columns, names=table.column_names), self._file, options)

    def _text(self, name: str, cells: Cells) -> Cells:
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells
        try:
            cells = cells.cast(pa.string())
        except pa.ArrowException:
            raise ValueError(
                f"Column {quoted(name)} holds {cells.type}, which only a .parquet --output can."
            ) from None
        formulas = pc.match_substring_regex(cells, FORMULA)
        if self._verbatim or not pc.any(formulas).as_py():
            return cells
        formulas = pc.and_not(formulas, fits(cells, HARMLESS))
        if pc.any(formulas).as_py():
            warnings.warn(
                "Put a ' before text that a spreadsheet would run as a formula. "
                "Pass --verbatim to keep it as it is.",
                stacklevel=1,
            )
        return pc.if_else(formulas, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
