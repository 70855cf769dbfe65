"""Text for the terminal."""

import sys
from collections.abc import Iterable, Sequence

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


def say(line: str) -> None:
    encoding = sys.stdout.encoding
    print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def say_table(title: str, rows: Iterable[tuple[str, str]]) -> None:
    lines = [(printable(name), text) for name, text in rows]
    width = max(len(name) for name, _ in lines)
    say(f"{title}:")
    for name, text in lines:
        say(f"  {name:{width}}  {text}")
