"""Dates and times as people write them: 2024-01-31T09:30Z, 31/01/2024, Jan 31, 2024 9:30 AM."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from fastforest.cli.options import Flags, Spelling
from fastforest.cli.reading.text import Cells, Readings, cast_all, fits, require, without_gaps

MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
CLEAR_DAY = rf"\d{{4}}([-/.])\d\d?\1\d\d?|(19|20)\d\d-[01]\d|.{{0,24}}{MONTH}.{{0,18}}\d"
"""The order of its parts shows."""
ORDERS = {"day-first": ("dmy", "-/."), "month-first": ("mdy", "-/"), "year-first": ("ymd", "-")}
"""Each order of the parts of 01-02-03, and the marks that people put between them."""
CLOCK = (
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>(?i:[ap]m))?"
)
ZONE = r"Z|UTC|GMT|(?P<zone_hour>[-+]\d\d):?(?P<zone_minute>\d\d)?"
DATE = rf"^(?P<day>(?s:.)*?)(?:(?:T|,? +){CLOCK} ?(?:{ZONE})?)?$"
DURATION = rf"^(?:(?P<days>-?\d+) days?,? \+?)?{CLOCK}$"
DOUBTFUL_YEARS = range(40, 69)
"""Two digits that are as likely to be a birth last century as a due date in this one."""
MICROSECONDS = pa.timestamp("us")


def read_day(day: str, flags: Flags) -> dict[str, datetime]:
    """The date in each order that fits."""
    with suppress(ValueError):
        if flags.date_format:
            return dict.fromkeys(ORDERS, datetime.strptime(day, flags.date_format))
    with suppress(OverflowError, ValueError):
        if re.fullmatch(CLEAR_DAY, day) and ":" not in day:
            date = parser.parse(day, default=datetime.min, dayfirst=not day[:4].isdigit())
            return dict.fromkeys(ORDERS, date) if date.year > 1 else {}  # Mar-22 may have no year
    dates = {}
    if found := re.fullmatch(
        r"\d\d?([-/.])\d\d?\1\d{4}|\d\d?([-/])\d\d?\2\d\d|\d\d(\.)\d\d\.\d\d", day
    ):
        mark = "".join(found.groups(""))
        for order, (letters, marks) in ORDERS.items():
            form = mark.join(f"%{letter}" for letter in letters)
            with suppress(ValueError):
                if mark in marks:
                    dates[order] = datetime.strptime(
                        day, re.sub("y$", "Y", form) if day[-4:].isdigit() else form
                    )
    return dates


def read_dates(cells: Cells, flags: Flags) -> Readings:
    """A time with no zone is in UTC."""
    cells = without_gaps(cells)
    for dtype in MICROSECONDS, pa.timestamp("us", "UTC"), pa.timestamp("ns"):
        if (values := cast_all(cells, dtype)) is not None:
            return {Spelling(): values}
    parts = _take_parts(cells, DATE)
    days = pc.unique(parts["day"]).drop_null()
    rows, texts = pc.index_in(parts["day"], days), days.to_pylist()
    dates = [
        {order: _in_century(date, day, flags) for order, date in read_day(day, flags).items()}
        for day in texts
    ]
    known = (pa.array([order in each for each in dates]).take(rows) for order in ORDERS)
    require(cells, *known, fault="is not a date like the others, nor in a --date-format")
    fitting = {
        order: pa.array([each[order] for each in dates], MICROSECONDS)
        for order in ORDERS
        if all(order in each for each in dates)
    }
    first, *others = fitting.values()
    fault = "needs the earliest year that two digits stand for, such as --first-year 1930"
    require(cells, first.is_valid().take(rows), fault=fault)
    fitting = {"": first} if others and all(map(first.equals, others)) else fitting
    hours = _numbers(parts["zone_hour"])
    zone = hours * 3600 + np.copysign(_numbers(parts["zone_minute"]) * 60, hours)
    clock = _as_durations(_seconds(parts) - zone, cells)
    return {Spelling(order): pc.add(values.take(rows), clock) for order, values in fitting.items()}


def _in_century(date: datetime, day: str, flags: Flags) -> datetime | None:
    """None if the century is in doubt."""
    if f"{date.year:04}" in day:
        return date
    first = flags.first_year or 1969
    is_doubtful = date.year % 100 in DOUBTFUL_YEARS and not flags.first_year
    return None if is_doubtful else date.replace(first + (date.year - first) % 100)


def read_durations(cells: Cells, flags: Flags) -> Readings:
    """Times of day and spans of time. 09:30 is on the clock, but 50:00 may be in minutes."""
    cells = without_gaps(cells)
    require(cells, fits(cells, DURATION), fault="is not a time such as 09:30:00")
    parts, is_short = _take_parts(cells, DURATION), fits(cells, r"\d+:\d\d")
    seconds = _numbers(parts["days"]) * 86_400 + _seconds(parts)
    hours = _as_durations(seconds, cells)
    if not pc.any(is_short).as_py():
        return {Spelling(): hours}
    minutes = pc.if_else(is_short, _as_durations(seconds / 60, cells), hours)
    is_clock = pc.all(is_short).as_py() and seconds.max() <= 86_400
    either = {Spelling("hours"): hours, Spelling("minutes"): minutes}
    return either | {Spelling(): hours} if is_clock else either


def _take_parts(cells: Cells, pattern: str) -> dict[str, Cells]:
    parts = pc.extract_regex(cells, pattern)
    return dict(zip(parts.type.names, parts.flatten(), strict=True))


def _numbers(part: Cells) -> np.ndarray:
    """0 where the part is absent."""
    return np.asarray(pc.utf8_lpad(part.fill_null(""), 1, "0").cast(pa.float64()))


def _seconds(parts: dict[str, Cells]) -> np.ndarray:
    hours, half = _numbers(parts["hour"]), pc.ascii_lower(parts["half"].fill_null(""))
    afternoon = np.asarray(pc.equal(half, "pm"))
    hours = np.where(np.asarray(pc.equal(half, "")), hours, hours % 12 + 12 * afternoon)
    return hours * 3600 + _numbers(parts["minute"]) * 60 + _numbers(parts["second"])


def _as_durations(seconds: np.ndarray, cells: Cells) -> pa.Array:
    microseconds = pa.array(np.rint(seconds * 1e6), mask=np.asarray(cells.is_null()))
    return microseconds.cast(pa.int64()).cast(pa.duration("us"))
