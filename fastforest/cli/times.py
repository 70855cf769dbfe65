"""Dates and times as people write them: 2024-01-31T09:30Z, 31/01/2024, Jan 31, 2024 9:30 AM."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.spelling import CellError, Readings, Spelling
from fastforest.cli.text import Cells, cast_all, fits, without_gaps

MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|(?:19|20)\d\d-(?:0\d|1[012])|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{MONTH}[- ]\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}}"
)
CLOCK = (
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))? ?(?P<half>(?i:[ap]m))?"
)
ZONE = r"Z|UTC|GMT|(?P<zone_hour>[-+]\d\d):?(?P<zone_minute>\d\d)?"
DATE = rf"(?P<day>{DAY})(?:(?:T|,? +){CLOCK} ?(?:{ZONE})?)?"
DURATION = rf"(?:(?P<days>-?\d+) days?,? \+?)?{CLOCK}"

# These see a day's three parts with spaces between, and the first three letters of a month.
CLEAR_FORMATS = ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %b %y", "%b %d %Y")
FORMATS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}
MICROSECONDS = pa.timestamp("us")


def read_dates(cells: Cells) -> Readings:
    """Raises CellError unless every cell is a date or a gap. A time with no zone is in UTC."""
    cells = without_gaps(cells)
    for dtype in MICROSECONDS, pa.timestamp("us", "UTC"), pa.timestamp("ns"):
        if (values := cast_all(cells, dtype)) is not None:
            return {Spelling(): values}
    parts = _take_parts(cells, DATE, "is not a date such as 2024-01-31")
    days = pc.unique(parts["day"]).drop_null()
    rows = pc.index_in(parts["day"], days)
    by_order = {
        order: pa.array([_read_day(day, order) for day in days.to_pylist()], MICROSECONDS)
        for order in FORMATS
    }
    fitting = {order: values for order, values in by_order.items() if not values.null_count}
    if not fitting:
        masks = (values.is_valid().take(rows) for values in by_order.values())
        raise CellError(*masks, fault="is not a date in the same order as the others")
    if by_order["day-first"].equals(by_order["month-first"]):
        fitting = {"": fitting["day-first"]}
    hours = _numbers(parts["zone_hour"])
    zone = hours * 3600 + np.copysign(_numbers(parts["zone_minute"]) * 60, hours)
    clock = _as_durations(_seconds(parts) - zone, cells)
    return {Spelling(order): pc.add(values.take(rows), clock) for order, values in fitting.items()}


def read_durations(cells: Cells) -> Readings:
    """Times of day and spans of time, as in 9:30 AM or 2 days 01:00:00."""
    cells = without_gaps(cells)
    parts = _take_parts(cells, DURATION, "is not a time such as 09:30:00")
    return {Spelling(): _as_durations(_numbers(parts["days"]) * 86_400 + _seconds(parts), cells)}


def _take_parts(cells: Cells, pattern: str, fault: str) -> dict[str, Cells]:
    parts = pc.extract_regex(cells, f"^{pattern}$")
    if parts.null_count > cells.null_count:
        raise CellError(fits(cells, pattern), fault=fault)
    return dict(zip(parts.type.names, parts.flatten(), strict=True))


def _read_day(day: str, order: str) -> datetime | None:
    words = re.findall(r"\d+|[a-zA-Z]+", day)
    text = " ".join(word if word.isdigit() else word[:3] for word in words)
    if re.fullmatch(r"\d\d?\.\d+\.\d+", day):  # nobody puts the month first between dots
        order = "day-first"
    for spelling in (*FORMATS[order], *CLEAR_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(text, spelling)
    return None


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
