"""The choices that settle how a file is read."""

from collections.abc import Sequence
from typing import NamedTuple

CONVENTIONS = {
    "decimal": ("point", "comma"),
    "dates": ("day-first", "month-first", "year-first"),
    "times": ("hours", "minutes"),
}
"""The values of each flag that chooses among ways to read one cell."""


class Flags(NamedTuple):
    """The flags that settle how a file is read."""

    separator: str | None = None
    encoding: str | None = None
    quotes: str | None = None
    sheet: str | None = None
    no_header: bool = False
    skip_rows: Sequence[range] = ()
    pad_rows: bool = False
    keep_totals: bool = False
    missing: Sequence[str] = ()
    numeric: Sequence[str] = ()
    decimal: str | None = None
    dates: str | None = None
    date_format: str | None = None
    first_year: int | None = None
    times: str | None = None

    def skips(self, row: int) -> bool:
        return any(row in span for span in self.skip_rows)


NO_FLAGS = Flags()


class Spelling(NamedTuple):
    """How a column's values are written. The convention is "" if they read the same under each."""

    convention: str = ""
    thousands: bool = False
    unit: str = ""

    @property
    def flag(self) -> str:
        (name,) = (name for name, values in CONVENTIONS.items() if self.convention in values)
        return f"--{name} {self.convention}"


class Labels(NamedTuple):
    """Those of a yes-or-no column that the user has named. With none, it has the usual ones."""

    yes: Sequence[str] = ()
    no: Sequence[str] = ()


NO_LABELS = Labels()
