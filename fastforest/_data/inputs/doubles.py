"""Numbers and times as the kernels read them: a double, and a residual where one is too coarse.

The double is the one nearest the value and the residual is what it leaves over. So pairs sort as
the values do, and a value's pair does not depend on the rest of its column.
"""

from __future__ import annotations

import numpy as np

from .column import FEW_VALUES, Column, expand

Doubles = tuple[np.ndarray, np.ndarray | None]

LARGEST_EXACT_INTEGER = 2**53
NANOSECONDS_PER_TICK = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "D": 86_400 * 10**9,
}


def nanoseconds_per_tick(times: np.ndarray) -> int:
    return NANOSECONDS_PER_TICK[np.datetime_data(times.dtype)[0]]


def extremes(integers: np.ndarray) -> tuple[int, int]:
    if integers.size <= FEW_VALUES:
        items = integers.ravel().tolist() or [0]
        return min(items), max(items)
    return int(integers.min()), int(integers.max())


def fits_double(numbers: np.ndarray) -> bool:
    """Whether a double holds every value. Only 64-bit integers cost a pass."""
    if numbers.dtype.kind == "f" or numbers.dtype.itemsize < 8:
        return True
    low, high = extremes(numbers)
    return low >= -LARGEST_EXACT_INTEGER and high <= LARGEST_EXACT_INTEGER


def to_doubles(column: Column) -> Doubles:
    """A column of numbers or times with NaN for missing, not copied if it is that already."""
    if column.codes is not None:
        column = expand(column)
    values, missing, residual = column.values, column.missing, None
    kind = values.dtype.kind
    if kind in "mM":
        values, residual = _split_times(values)
    elif kind == "O":
        values, residual = _split_objects(values)
    elif values.dtype == np.float16:
        values = values.astype(np.float32)
    elif kind != "f" and not fits_double(values):
        values, residual = _split_integers(values)
    if missing is not None:
        # A float32 NaN widens each dtype only as far as its values need.
        values = np.where(missing, np.float32("nan"), values)
        if residual is not None:
            residual[missing] = 0
    return values, residual if residual is not None and residual.any() else None


def _add_exactly(large: np.ndarray, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum and its rounding error (Dekker); |large| >= |small| or large is 0."""
    total = large + small
    return total, (large - total) + small


def _split_integers(integers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _add_exactly((integers >> 32) * 2.0**32, (integers & 0xFFFF_FFFF).astype(np.float64))


def _split_objects(numbers: np.ndarray) -> Doubles:
    values = numbers.astype(np.float64)
    pairs = zip(numbers.tolist(), values.tolist(), strict=True)
    rest = [number - int(value) if type(number) is int else 0 for number, value in pairs]
    return values, np.array(rest, np.float64)


def _split_times(times: np.ndarray) -> Doubles:
    """Microseconds, since 1970 for dates."""
    ticks, tick = times.view(np.int64), nanoseconds_per_tick(times)
    low, high = extremes(ticks)
    missing = None
    if low == -(2**63):  # NaT
        missing = np.isnat(times)
        ticks = np.where(missing, 0, ticks)
        low, high = extremes(ticks)
    nanoseconds = None
    if tick == 1:
        whole = ticks // 1000
        nanoseconds = ticks - whole * 1000
    else:
        whole = ticks if tick == 1000 else ticks * (tick // 1000)

    residual: np.ndarray | None = None
    if max(-low, high) * tick < LARGEST_EXACT_INTEGER * 1000:
        values = whole.astype(np.float64)
    else:
        values, residual = _split_integers(whole)
    if nanoseconds is not None and nanoseconds.any():
        fraction = nanoseconds / 1000
        values, residual = _add_exactly(values, fraction + (0 if residual is None else residual))
    if missing is not None:
        values[missing] = np.nan
    return values, residual
