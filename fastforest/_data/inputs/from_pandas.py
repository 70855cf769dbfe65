"""Columns from pandas. Imported only once pandas data has been met."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from .column import FEW_ROWS, FEW_VALUES, Column, categorical_column, text_column
from .from_numpy import read_numpy

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def _public_column_array(frame: Any, position: int) -> Any:
    return frame.iloc[:, position].array


# The private accessor takes 1 microsecond; any public way builds a Series, and takes 17 or more.
_column_array = getattr(pd.DataFrame, "_get_column_array", _public_column_array)


def read_frame_column(frame: Any, position: int) -> Column:
    return read_pandas(_column_array(frame, position))


def frame_names(frame: Any) -> list[Any]:
    labels = frame.columns.array
    if isinstance(labels, pd.arrays.ArrowStringArray):  # Several times quicker than tolist.
        return labels.__arrow_array__().to_pylist()
    return frame.columns.tolist()


def frame_matrix(frame: Any) -> np.ndarray | None:
    """The frame as one array of numbers, if pandas stores it so and nothing need be copied."""
    blocks = _blocks(frame)
    return frame.to_numpy() if len(blocks) == 1 and _holds_numbers(blocks[0]) else None


def frame_doubles(frame: Any) -> np.ndarray | None:
    """A float64 copy, if every column is of NumPy's numbers."""
    blocks = _blocks(frame)
    return frame.to_numpy(np.float64) if blocks and all(map(_holds_numbers, blocks)) else None


def _blocks(frame: Any) -> Sequence[Any]:
    return getattr(getattr(frame, "_mgr", None), "blocks", ())


def _holds_numbers(block: Any) -> bool:
    return isinstance(block.dtype, np.dtype) and block.dtype.kind in "fiub"


def read_pandas(array: Any) -> Column:
    """Read what a Series or an Index keeps its values in."""
    if isinstance(array, np.ndarray):
        return read_numpy(array)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _arrow_reader()(array.__arrow_array__())
    if isinstance(array, pd.Categorical):
        return _read_categorical(array)
    if isinstance(array, _NULLABLE):
        missing, dtype = array.isna(), array.dtype.numpy_dtype
        values = array.to_numpy(dtype, na_value=dtype.type(0))
        return Column("number", values, missing if np.count_nonzero(missing) else None)
    if isinstance(array, (pd.arrays.DatetimeArray, pd.arrays.TimedeltaArray)):
        return read_numpy(array.asi8.view(f"{array.dtype.kind}8[{array.unit}]"))  # Stored in UTC.
    if isinstance(array, pd.arrays.PeriodArray):
        return read_pandas(array.to_timestamp())
    if isinstance(array, pd.arrays.IntervalArray):  # The levels that `cut` and `qcut` make.
        return text_column([_interval_name(each) for each in array])
    return read_numpy(np.asarray(array))


@cache
def _arrow_reader() -> Callable[[Any], Column]:
    """pandas works without pyarrow. Cached, as an import statement costs a microsecond a column."""
    from .from_arrow import read_arrow

    return read_arrow


def _interval_name(interval: Any) -> str | None:
    """The same text for equal intervals, though a missing value turns integer ends to floats."""
    if not isinstance(interval, pd.Interval):
        return None
    left, right = (str(end).removesuffix(".0") for end in (interval.left, interval.right))
    opening, closing = "[" if interval.closed_left else "(", "]" if interval.closed_right else ")"
    return f"{opening}{left}, {right}{closing}"


def _read_categorical(array: Any) -> Column:
    entries, codes = array.categories.array, array.codes
    read_order = partial(read_pandas, entries) if array.ordered else None
    if len(codes) <= FEW_ROWS and isinstance(entries, pd.arrays.ArrowStringArray):
        texts = entries.__arrow_array__()
        items = [None if code < 0 else texts[code].as_py() for code in codes.tolist()]
        return categorical_column(text_column(items), None, read_order)
    if len(entries) > max(len(codes), FEW_VALUES):
        # Reading the rows' own values keeps a small batch from paying for every level.
        entries, codes = entries.take(codes), np.where(codes < 0, -1, np.arange(len(codes)))
    return categorical_column(read_pandas(entries), codes, read_order)
