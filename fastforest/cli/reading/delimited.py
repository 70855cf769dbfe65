"""CSV and its kin. Every row is read, or reported as left out, or refused by its number."""

import codecs
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastforest.cli.messages import counted, quoted
from fastforest.cli.options import Flags
from fastforest.cli.reading.header import QUOTES, find_header, split_rows
from fastforest.cli.reading.source import ROW, Source
from fastforest.cli.reading.text import fold

HEAD_LINES = 100
"""The header is among these first lines, after any that --skip-rows names."""
BLOCK_BYTES = 1 << 21
"""The longest row."""
TOTALS = ("total", "totals", "grand total", "sum")
QUOTE_SIGNS = {'\\"': "backslash", '"': "none", "'": "single"}


class TextSource(Source):
    """Every cell comes as text, so that no late row can break a type guessed from early ones."""

    separator: str

    def __init__(self, path: Path, label: str, expected: Sequence[str], flags: Flags) -> None:
        self._path, self.label, self.flags = path, label, flags
        self._encoding = flags.encoding or _encoding_of(path)
        n_lines = HEAD_LINES + sum(span.stop for span in flags.skip_rows if span.start == 1)
        with path.open(encoding=self._encoding, errors="replace", newline="") as text:
            lines = [line.lstrip("\ufeff") for line in islice(text, n_lines)]
        self.separator, self._header_row, self.names = find_header(lines, expected, flags)
        if not self.names:
            raise ValueError(f"{label} is empty.")
        if "\0" in "".join(self.names):
            raise ValueError(f"{label} is not text. Check its ending, or pass --encoding.")
        self.format = f"{self._encoding} text, parted by {self.separator!r}"
        self.advice = f" If row {self._header_row} is no header, pass --skip-rows or --no-header."
        if len(self.names) == 1 and " " in self.names[0]:
            self.advice = " Spaces do not part columns. Save it as CSV, or pass --separator ' '."
        if flags.no_header:
            self.names, self._header_row = [f"column{j + 1}" for j in range(len(self.names))], 0
        self._has_rows = self._header_row < len(lines) or len(lines) == n_lines

    def _blocks(self, columns: Sequence[str], whole: bool) -> Iterator[pa.Table]:
        self._left_out["above the header"] += range(1, self._header_row)
        positions = {name: str(j) for j, name in enumerate(self.names)}
        try:
            for table in self._tables(whole) if self._has_rows else ():
                if not self.flags.quotes:
                    self._check_quotes(table)
                table = self._leave_out(table, _empty_rows(table), "empty")
                if len(table) and not self.flags.keep_totals:
                    self.named_total = _named_total(table)
                chosen = table.select([*map(positions.get, columns), ROW])
                yield chosen.rename_columns([*columns, ROW])
        except (UnicodeError, pa.ArrowInvalid) as error:
            cause = str(error)
            if "straddl" in cause:
                cause = "a row is over 2 MB, or a quote is never closed. Try --quotes none"
            elif isinstance(error, UnicodeError) or "UTF8" in cause or "CSV parse" in cause:
                cause = f"not all of it is {self._encoding} text. Pass its --encoding"
            raise ValueError(f"Cannot read {self.label}: {cause}.") from None

    def _tables(self, whole: bool) -> Iterator[pa.Table]:
        """Threads do not number the rows, so only a file with no ragged row can have them."""
        first, ragged = self._header_row + 1, deque[Any]()
        if whole:
            with suppress(pa.ArrowInvalid):
                table = pa.csv.read_csv(*self._arguments(None))
                yield self._numbered(table, np.arange(first, first + len(table)))
                return

        def set_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        with pa.csv.open_csv(*self._arguments(set_aside)) as reader:
            for table in chain(map(pa.table, reader), [reader.schema.empty_table()]):
                odd: dict[int, dict[str, str]] = {}
                while ragged and ragged[0].number <= first + len(table) + len(odd):
                    row = ragged.popleft()
                    odd[row.number] = {str(j): c for j, c in enumerate(self._cells(row)) if c}
                rows = np.arange(first, first := first + len(table) + len(odd))
                if odd:  # each goes back to its place
                    padded = pa.Table.from_pylist([*odd.values()], table.schema)
                    order = np.isin(rows, [*odd]).argsort(kind="stable").argsort()
                    table = pa.concat_tables([table, padded]).take(order)
                yield self._numbered(table, rows)

    def _arguments(self, on_ragged_row: Any) -> tuple[Any, ...]:
        names = [str(j) for j in range(len(self.names))]
        quotes = QUOTES.get(self.flags.quotes, {})
        return (
            pa.OSFile(os.fsencode(self._path)),
            pa.csv.ReadOptions(
                use_threads=not on_ragged_row,
                column_names=names,
                skip_rows=self._header_row,
                block_size=BLOCK_BYTES,
                encoding=self._encoding,
            ),
            pa.csv.ParseOptions(
                delimiter=self.separator,
                quote_char=quotes.get("quotechar", '"') or False,
                escape_char=quotes.get("escapechar", False),
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _cells(self, row: Any) -> list[str]:
        """Of a row with too few or too many, which must be empty, skipped or to be padded."""
        if self.flags.skips(row.number) or not row.text.replace(self.separator, "").strip():
            return []
        n_extra = row.actual_columns - row.expected_columns
        if n_extra < 0 and self.flags.pad_rows and len(row.text.splitlines()) == 1:
            return next(split_rows([row.text], self.separator, self.flags))[1]
        ways = [f"pass --skip-rows {row.number}"]
        if n_extra == 1 and row.number == self._header_row + 1:
            ways.insert(0, "add a first name to the header if rows start with theirs, as from R")
        ways += ["--pad-rows if its last cells are empty"] * (n_extra < 0)
        ways += [f"--quotes {way}" for sign, way in QUOTE_SIGNS.items() if sign in row.text]
        found = f"{counted(row.actual_columns, 'cell')}, and the header {row.expected_columns}"
        place = f"{self.label}, row {row.number}: {quoted(row.text)}"
        raise ValueError(f"{place} has {found}. Mend it, or {', or '.join(ways)}.")

    def _check_quotes(self, table: pa.Table) -> None:
        """A stray quote makes one cell of many rows, which then has their count of separators."""
        for name, cells in zip(self.names, table.columns, strict=False):
            texts = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
            if not any(b"\n" in text or b"\r" in text for text in texts):
                continue
            breaks = np.asarray(pc.count_substring_regex(cells, r"\r\n?|\n").fill_null(0))
            found, each = np.asarray(pc.count_substring(cells, self.separator)), len(self.names) - 1
            is_rows = (each * np.maximum(breaks // 2, 1) <= found) & (found <= each * breaks)
            is_rows &= breaks > 0
            if breaks[is_rows].sum() > 0.9 * breaks.sum():  # or else it is a column of long text
                at = int(is_rows.argmax())
                raise ValueError(
                    f"{self.label}, column {quoted(name)}, row {table[ROW][at]}: the quote at "
                    f"{quoted(cells[at])} is never closed on its line, and takes in other rows. "
                    "Pass --quotes none if quotes are plain text, or else --quotes double."
                )


def _encoding_of(path: Path) -> str:
    """The first bytes beyond ASCII decide: Windows-1252 text has next to no valid UTF-8 in it."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 20) + file.readline(), b"")
        block = next((each for each in blocks if not each.isascii()), b"")
    if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "cp1252" if block and block.decode("utf-8", "ignore").isascii() else "utf-8"


def _named_total(table: pa.Table) -> int | None:
    cells = next(cells for cells in table.columns if cells[-1].is_valid)
    is_named = fold(str(cells[-1])).rstrip(":") in TOTALS and len(table) > 2
    is_alone = is_named and pc.index(cells, cells[-1]).as_py() == len(table) - 1
    return table[ROW][-1].as_py() if is_alone else None


def _empty_rows(table: pa.Table) -> np.ndarray:
    """In a file of one column there are none: an empty cell is a missing value."""
    empty = np.full(len(table), table.num_columns > 2)
    for cells in table.columns[:-1]:
        if empty.any():
            empty &= np.asarray(pc.equal(pc.ascii_trim_whitespace(cells), "").fill_null(True))
    return empty
