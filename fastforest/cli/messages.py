"""Text for the terminal."""

import json
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MOST_LISTED = 12
"""Names or classes in one message: about a line of them."""
LONGEST_QUOTE = 60


def printable(text: object) -> str:
    """One line, on which a file's control characters cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")


def listed(values: Sequence[object]) -> str:
    rest = len(values) - MOST_LISTED
    return ", ".join(map(quoted, values[:MOST_LISTED])) + (f" and {rest:,} more" * (rest > 0))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def rows_named(rows: Sequence[int]) -> str:
    shown = ", ".join(map(str, rows[:MOST_LISTED])) + ", ..." * (len(rows) > MOST_LISTED)
    return f"row {shown}" if len(rows) == 1 else f"{len(rows):,} rows ({shown})"


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=1)


def say(line: str) -> None:
    encoding = sys.stdout.encoding
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def say_table(title: str, rows: Iterable[tuple[str, str]]) -> None:
    lines = [(printable(name), text) for name, text in rows]
    width = max(len(name) for name, _ in lines)
    say(f"{title}:")
    for name, text in lines:
        say(f"  {name:{width}}  {text}")


def say_figures(title: str, rows: Sequence[Sequence[object]]) -> None:
    """A table whose first row is its head, with all but the first column set to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][1:]
    say_table(title, ((name, "  ".join(map(str.rjust, rest, widths))) for name, *rest in cells))


def say_json(report: Mapping[str, Any]) -> None:
    """JSON has no NaN or infinity, so those are null."""
    print(json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2))
