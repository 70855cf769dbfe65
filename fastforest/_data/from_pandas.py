"""Columns from pandas. Imported only once pandas data has been met."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .column import FEW_VALUES, Column, categorical_column, text_column
from .from_numpy import read_numpy

_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def read_frame_column(frame: Any, position: int) -> Column:
    # The private accessor takes 1 microsecond; the public way builds a Series, and takes 17.
    if hasattr(pd.DataFrame, "_get_column_array"):
        return read_pandas(frame._get_column_array(position))
    return read_pandas(frame.iloc[:, position].array)


def frame_matrix(frame: Any) -> np.ndarray | None:
    """The frame as one array of numbers, if pandas stores it so and nothing need be copied."""
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", [])
    dtype = blocks[0].dtype if len(blocks) == 1 else None
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return frame.to_numpy()
    return None


def read_pandas(array: Any) -> Column:
    """Read what a Series or an Index keeps its values in."""
    if isinstance(array, np.ndarray):
        return read_numpy(array)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        from .from_arrow import read_arrow

        return read_arrow(array.__arrow_array__())
    if isinstance(array, pd.Categorical):
        return _read_categorical(array)
    if isinstance(array, _NULLABLE):
        missing = array.isna()
        values = array.to_numpy(array.dtype.numpy_dtype, na_value=array.dtype.type(0))
        return Column("number", values, missing if missing.any() else None)
    if isinstance(array, (pd.arrays.DatetimeArray, pd.arrays.TimedeltaArray)):
        return read_numpy(array.asi8.view(f"{array.dtype.kind}8[{array.unit}]"))  # Stored in UTC.
    if isinstance(array, pd.arrays.PeriodArray):
        return read_pandas(array.to_timestamp())
    if isinstance(array, pd.arrays.IntervalArray):  # The levels that `cut` and `qcut` make.
        return text_column([_interval_name(each) for each in array])
    return read_numpy(np.asarray(array))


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
    if len(entries) > max(len(codes), FEW_VALUES):
        # Reading the rows' own values keeps a small batch from paying for every level.
        entries, codes = entries.take(codes), np.where(codes < 0, -1, np.arange(len(codes)))
    return categorical_column(read_pandas(entries), codes, read_order)
