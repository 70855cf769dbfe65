"""Finds the header among a text file's first lines, by the names that a command needs."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fastforest.cli.text import fold

SEPARATORS = ",;\t|"


class Row(NamedTuple):
    separator: str
    last_line: int
    cells: list[str]


def find_header(lines: list[str], expected: Iterable[str], separator: str | None) -> Row | None:
    """The row that has most of the expected names; None if all are blank.

    Among equals it is the first that looks like the rows around it, which passes over titles.
    Shape alone cannot decide: one ragged row would then change how all the others are read.
    """
    wanted = set(map(fold, expected))
    ranked = []
    for each in separator or SEPARATORS:
        rows = [row for row in _split_rows(lines, each) if any(row.cells)]
        widths = Counter(len(row.cells) for row in rows)
        for row in rows:
            found, width = len(wanted.intersection(map(fold, row.cells))), len(row.cells)
            is_full = 2 * sum(map(bool, row.cells)) >= width
            ranked.append(((found, found > 0 or width > 1, widths[width], is_full, width), row))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _split_rows(lines: list[str], separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(lines, delimiter=separator)
    for cells in reader:
        yield Row(separator, reader.line_num, [cell.strip() for cell in cells])
