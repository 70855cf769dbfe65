"""Columns from NumPy arrays, including arrays of Python objects."""

from __future__ import annotations

import datetime as dt
import itertools
import sys
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .column import Column, Content, UnusableColumnError, empty_column, text_column, unusable
from .doubles import LARGEST_EXACT_INTEGER, NANOSECONDS_PER_TICK, extremes, nanoseconds_per_tick

_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
# A little inside the 2**63 microseconds that the conversion to doubles passes through.
_LONGEST_YEARS = 290_000
# pandas' markers go by name, so that pandas need not be imported.
_MISSING_TYPE_NAMES = frozenset({"NoneType", "NAType", "NaTType", "MaskedConstant"})


def read_numpy(array: np.ndarray) -> Column:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        return _read_masked(array)
    kind = array.dtype.kind
    if kind in "fiub":
        # Levels are matched at their own precision, so float16 is widened later, by `to_doubles`.
        return Column("number", array if array.dtype == np.float16 else native_numbers(array))
    if kind in "mM":
        return Column("datetime" if kind == "M" else "duration", native_times(array))
    if kind == "U":
        return Column("text", array)
    if kind in "OT":
        return read_objects(array.tolist())
    if kind == "c":
        raise _complex_error()
    raise unusable(f"values of dtype {array.dtype}")


def native_numbers(array: np.ndarray) -> np.ndarray:
    """The array in a dtype that the kernels read; the same array if it has one."""
    dtype = array.dtype
    if dtype.char in "eg":  # Half and extended precision.
        return array.astype(np.float32 if dtype.char == "e" else np.float64)
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))


def native_times(times: np.ndarray) -> np.ndarray:
    """The times in native byte order and one of the units of NANOSECONDS_PER_TICK."""
    unit, count = np.datetime_data(times.dtype)
    kind = times.dtype.kind
    if unit not in NANOSECONDS_PER_TICK or count != 1 or not times.dtype.isnative:
        finer = unit if unit in NANOSECONDS_PER_TICK else "D" if unit in "YMW" else "s"
        converted = times.astype(f"{kind}8[{finer}]")
        varies = kind == "m" and unit in "YM"  # A month or a year has no fixed length.
        if varies or not np.array_equal(converted.astype(times.dtype), times, equal_nan=True):
            raise UnusableColumnError(f"has dtype {times.dtype}. Convert it to days, s, us or ns.")
        times, unit = converted, finer
    if unit not in ("ns", "us"):
        longest = _LONGEST_YEARS * 365 * NANOSECONDS_PER_TICK["D"] // NANOSECONDS_PER_TICK[unit]
        # NaT is the most negative integer, which abs leaves negative.
        if extremes(np.abs(times.view(np.int64)))[1] > longest:
            raise UnusableColumnError(
                f"holds a time beyond {_LONGEST_YEARS:,} years. Check its unit ({unit})."
            )
    return times


def read_objects(items: list[Any]) -> Column:
    types = set(map(type, items))
    if any(issubclass(each, str) for each in types):
        return _read_text(items, types)
    if types == {float}:
        return Column("number", np.array(items))

    missing = np.fromiter(map(_is_missing, items), bool, len(items))
    present = list(itertools.compress(items, (~missing).tolist()))
    if not present:
        return empty_column(len(items))
    content = _common_content(set(map(type, present)))
    values = exact_numbers(present) if content == "number" else _exact_times(present, content)
    if len(present) == len(items):
        return Column(content, values)
    padded = np.zeros(len(items), values.dtype)
    padded[~missing] = values
    return Column(content, padded, missing)


def exact_numbers(items: list[Any]) -> np.ndarray:
    """Numbers in a dtype that holds every integer among them, or as objects if none does."""
    types = set(map(type, items))
    if not types <= {bool, int, float}:
        items = [_plain_number(item) for item in items]
        types = set(map(type, items))
    if types == {bool}:
        return np.array(items, bool)
    integers = [item for item in items if type(item) is int] if float in types else items
    low, high = min(integers, default=0), max(integers, default=0)
    if max(-low, high) > sys.float_info.max:
        raise UnusableColumnError("holds a number too large for float64. Rescale the column.")
    if float in types:
        return np.array(items, float if max(-low, high) <= LARGEST_EXACT_INTEGER else object)
    if low >= -(2**63) and high < 2**63:
        return np.array(items, np.int64)
    return np.array(items, np.uint64 if low >= 0 and high < 2**64 else object)


def read_decimals(doubles: np.ndarray, read_items: Callable[[], list[Any]]) -> Column:
    """Decimals as their nearest `doubles`, unless those are too coarse for whole numbers."""
    if (np.abs(doubles) >= LARGEST_EXACT_INTEGER).any():
        return read_objects(read_items())
    return Column("number", doubles)


def _complex_error() -> UnusableColumnError:
    return UnusableColumnError(
        "holds complex numbers. Complex data not supported: pass the real and imaginary parts."
    )


def _read_masked(array: np.ma.MaskedArray) -> Column:
    if array.dtype.kind not in "fiubmM":
        return read_objects(array.tolist())  # Masked entries become None.
    column = read_numpy(array.filled(np.zeros(1, array.dtype)[0]))
    return column._replace(missing=np.ma.getmaskarray(array))


def _read_text(items: list[Any], types: set[type]) -> Column:
    positions: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(positions.__getitem__, items), np.int32, len(items))
    except TypeError:  # Something unhashable.
        raise unusable(_describe(types)) from None
    entries = list(positions)
    if types != {str}:
        if not all(isinstance(entry, str) or _is_missing(entry) for entry in entries):
            raise unusable(_describe({type(each) for each in entries if not _is_missing(each)}))
        # str.__str__ turns a subclass, such as an enum member, into its plain text.
        entries = [str.__str__(entry) if isinstance(entry, str) else None for entry in entries]
    return text_column(entries, codes)


def _is_missing(item: Any) -> bool:
    if isinstance(item, (float, np.floating, np.datetime64, np.timedelta64)):
        return bool(item != item)
    if isinstance(item, Decimal):
        return item.is_nan()
    return type(item).__name__ in _MISSING_TYPE_NAMES


def _describe(types: set[type]) -> str:
    names = " and ".join(sorted(each.__name__ for each in types))
    return f"a mix of {names}" if len(types) > 1 else f"values of type {names}"


def _common_content(types: set[type]) -> Content:
    if any(issubclass(each, (complex, np.complexfloating)) for each in types):
        raise _complex_error()
    if all(issubclass(each, (dt.date, np.datetime64)) for each in types):
        return "datetime"
    if all(issubclass(each, (dt.timedelta, dt.time, np.timedelta64)) for each in types):
        return "duration"
    # NumPy's timedelta64 counts as an integer.
    if np.timedelta64 in types or not all(
        issubclass(each, (Real, Decimal, np.bool_)) for each in types
    ):
        raise unusable(_describe(types))
    return "number"


def _plain_number(item: Any) -> bool | int | float:
    if isinstance(item, (bool, np.bool_)):
        return bool(item)
    if isinstance(item, (int, np.integer)):
        return int(item)
    value = float(item)
    if isinstance(item, Decimal) and LARGEST_EXACT_INTEGER <= abs(value) < np.inf:
        return round(item)
    return value


def _exact_times(items: list[Any], content: Content) -> np.ndarray:
    kind, unit = "M" if content == "datetime" else "m", "ns"
    ticks = [nanoseconds(item) for item in items]
    if not any(tick % 1000 for tick in ticks):
        ticks, unit = [tick // 1000 for tick in ticks], "us"
    if max(map(abs, ticks)) >= 2**63:
        raise UnusableColumnError(
            f"holds a time too large to count in {unit}. Round the column or drop that value."
        )
    return np.array(ticks, np.int64).view(f"{kind}8[{unit}]")


def nanoseconds(item: Any) -> int:
    item = getattr(item, "asm8", item)  # pandas' scalars, in UTC and with their nanoseconds.
    if isinstance(item, np.generic):
        times = native_times(np.array([item]))
        return times.view(np.int64).item() * nanoseconds_per_tick(times)
    if isinstance(item, dt.time):
        item = dt.datetime.combine(_EPOCH, item)
    if isinstance(item, dt.datetime):
        item = item.replace(tzinfo=None) - _EPOCH - (item.utcoffset() or dt.timedelta())
    elif isinstance(item, dt.date):
        item = item - _EPOCH.date()
    return item // _MICROSECOND * 1000
