"""Finds the separator and the header among a text file's first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

from fastforest.cli.options import Flags
from fastforest.cli.reading.text import as_level, fold

SEPARATORS = "\t;|,"
"""Among equals the first wins: a comma is the likeliest to be in every row for another reason."""
ENOUGH_CHARACTERS = 50_000
"""Titles are short, so a few rows of a very wide table show all that many would."""
QUOTES: dict[str | None, dict[str, Any]] = {
    "single": {"quotechar": "'"},
    "backslash": {"escapechar": "\\"},
    "none": {"quotechar": None, "quoting": csv.QUOTE_NONE},
}


def find_header(
    lines: list[str], expected: Sequence[str], flags: Flags
) -> tuple[str, int, list[str]]:
    """The separator, and the number and cells of the row with most of the expected names.

    Among equals it is the first of the usual width. Once a table has begun, a row with a number,
    or with a name that its column repeats, is data.
    """
    sizes = accumulate(len(line) * (not flags.skips(row)) for row, line in enumerate(lines, 1))
    lines = lines[: 2 + sum(size < ENOUGH_CHARACTERS for size in sizes)]
    wanted, ranked = set(map(fold, expected)), []
    for separator in flags.separator or SEPARATORS:
        rows = [
            row
            for row in split_rows(lines, separator, flags)
            if any(row[1]) and not flags.skips(row[0])
        ]
        widths, begun = Counter(len(cells) for _, cells in rows), set()
        uses = Counter(pair for _, cells in rows for pair in enumerate(cells))
        for number, cells in rows:
            names = [(j, cell) for j, cell in enumerate(cells) if fold(cell) in wanted]
            is_data = any(uses[name] > 1 for name in names) or any(
                map(re.compile(r"-?[\d.,]+$").match, cells)
            )
            is_full, width = 2 * sum(map(bool, cells)) > len(cells), len(cells)
            if not (is_data and width in begun and len(names) < 2):
                found = len({fold(name) for _, name in names})
                ranked.append(
                    (
                        (found, found > 0 or width > 1, widths[width], is_full),
                        (separator, number, cells),
                    )
                )
            begun |= {width} if is_full else set()
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else ("", 0, [])


def split_rows(lines: list[str], separator: str, flags: Flags) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(lines, delimiter=separator, **QUOTES.get(flags.quotes, {}))
    return ((reader.line_num, [as_level(cell) or "" for cell in cells]) for cells in reader)
