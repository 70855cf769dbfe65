"""Writes tables as CSV, TSV or Parquet, whole or not at all."""

import bz2
import gzip
import lzma
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastforest._storage.atomic import replacing
from fastforest.cli.messages import printable, quoted, warn
from fastforest.cli.reading.text import Cells, fits, is_text

SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
PARQUET = (".parquet", ".pq")
PACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": partial(lzma.open, mode="wb"),
    # pyarrow closes what it is given, so it gets a second handle.
    ".zst": lambda file: pa.CompressedOutputStream(os.fdopen(os.dup(file.fileno()), "wb"), "zstd"),
}
FORMULA = r"^\s*[-+=@]"
HARMLESS = r"\s*(?:[-+]+|[-+][\d.,]+(?:[eE][-+]?\d+)?%?|-inf)\s*"
"""Signed numbers and bare signs, which a spreadsheet leaves alone."""


def check_output(output: Path | None, *inputs: Path) -> None:
    """Refuses an output that is an input, standard input's file, or in a folder that is read."""
    if output is None or (output.exists() and not output.is_file()):
        return
    places = [each.stat() for each in (output, *output.resolve().parents) if each.exists()]
    for path in inputs:
        with suppress(OSError, ValueError):  # an absent input is reported when it is opened
            read = os.fstat(sys.stdin.fileno()) if str(path) == "-" else path.stat()
            if any(os.path.samestat(read, place) for place in places):
                break
    else:
        return
    raise ValueError(f"--output {output} would overwrite an input. Name another file.")


def output_format(path: Path | None) -> tuple[str, str]:
    """The endings that give the format and the compression. With none it is plain CSV."""
    endings = [ending.lower() for ending in path.suffixes] if path else []
    packing = endings.pop() if endings and endings[-1] in PACKERS else ""
    ending = endings[-1] if endings else ".csv"
    if ending not in SEPARATORS and (packing or ending not in PARQUET):
        raise ValueError(
            f"Cannot write the format of --output {path}. End it with .parquet, or with .csv or "
            f".tsv and, to compress it, {' or '.join(PACKERS)}."
        )
    return ending, packing


def write_tables(
    tables: Iterator[pa.Table], names: Sequence[str], path: Path | None, verbatim: bool
) -> int:
    """Gives the number of rows."""
    (ending, packing), n_rows = output_format(path), 0
    with _destination(path) as file, ExitStack() as stack:
        first = next(tables, pa.table([pa.nulls(0)] * len(names), names=names))
        if ending in PARQUET:
            from pyarrow.parquet import ParquetWriter

            write = stack.enter_context(ParquetWriter(file, first.schema)).write_table
        else:
            stream = stack.enter_context(PACKERS[packing](file)) if packing else file
            write = _TextWriter(stream, SEPARATORS[ending], verbatim).write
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
        out = (
            stack.enter_context(path.open("wb"))
            if path and not is_standard_output
            else sys.stdout.buffer
        )
        if not out.isatty():
            shutil.copyfileobj(draft, out)
            return
        for line in draft:  # a file's escape codes must not steer the terminal
            cells = line.decode(errors="replace").removesuffix("\n").split("\t")
            out.write("\t".join(map(printable, cells)).encode() + b"\n")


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
            warn(
                "Put a ' before text that a spreadsheet would run as a formula. "
                "Pass --verbatim to keep it as it is."
            )
        return pc.if_else(formulas, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
