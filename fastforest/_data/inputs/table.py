"""Any dense input, seen as a shape, names and a way to read each column.

narwhals recognises frames and converts the rarer ones. Columns are read with each library's own
calls: through narwhals, one row of 15 pandas columns takes over a millisecond.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies as libraries

from .column import Column
from .doubles import LARGEST_EXACT_INTEGER
from .from_numpy import read_numpy, read_objects
from .from_records import as_records, read_key, read_key_as_dates, record_keys

Name = str | int | float | tuple["Name", ...]


class Table(NamedTuple):
    shape: tuple[int, ...]
    read_column: Callable[[int], Column]
    names: tuple[Name, ...] | None = None
    matrix: np.ndarray | None = None  # All the data, where it is one array already.
    read_text: Callable[[int], Column] | None = None  # Quicker, for a column fitted as text.
    read_doubles: Callable[[], np.ndarray | None] | None = None  # A copy, if all is numbers.
    read_dates: Callable[[int], Column] | None = None  # For a column fitted as dates.
    is_records: bool = False


def as_table(data: Any) -> Table:
    """View a frame, series, array, list or dict. One-dimensional data is column 0."""
    if isinstance(data, np.ndarray):
        return _array_table(data)
    if (records := as_records(data)) is not None:
        keys = record_keys(records)
        return Table(
            (len(records), len(keys)),
            lambda j: read_key(records, keys[j]),
            plain_names(keys),
            read_dates=lambda j: read_key_as_dates(records, keys[j]),
            is_records=True,
        )
    if isinstance(data, (list, tuple)):
        return _array_table(data)
    if isinstance(data, (nw.DataFrame, nw.LazyFrame, nw.Series)):
        return as_table(data.to_native())
    if libraries.is_pandas_dataframe(data):
        from . import from_pandas

        return Table(
            data.shape,
            partial(from_pandas.read_frame_column, data),
            plain_names(from_pandas.frame_names(data)),
            from_pandas.frame_matrix(data),
            read_doubles=partial(from_pandas.frame_doubles, data),
        )
    if libraries.is_polars_dataframe(data):
        from .from_polars import frame_doubles, read_expected_text, read_polars

        return Table(
            data.shape,
            lambda j: read_polars(data.to_series(j)),
            tuple(data.columns),
            read_text=lambda j: read_expected_text(data.to_series(j)),
            read_doubles=partial(frame_doubles, data),
        )
    arrow = libraries.get_pyarrow()
    if arrow is not None and isinstance(data, (arrow.Table, arrow.RecordBatch)):
        from .from_arrow import read_arrow

        return Table(data.shape, lambda j: read_arrow(data.column(j)), tuple(data.schema.names))
    if (read_series := _series_reader(data)) is not None:
        return Table((len(data),), lambda _: read_series(data))
    if libraries.is_into_dataframe(data):
        return as_table(nw.from_native(data, eager_only=True).to_arrow())
    if hasattr(data, "collect"):
        raise TypeError(
            f"Got a lazy {type(data).__name__}. Call its collect() and pass the result."
        )
    return _array_table(data)


def _series_reader(data: Any) -> Callable[[Any], Column] | None:
    pandas, arrow = libraries.get_pandas(), libraries.get_pyarrow()
    if pandas is not None and isinstance(
        data, (pandas.Series, pandas.api.extensions.ExtensionArray)
    ):
        from .from_pandas import read_pandas

        return lambda series: read_pandas(getattr(series, "array", series))
    if libraries.is_polars_series(data):
        from .from_polars import read_polars

        return read_polars
    if arrow is not None and isinstance(data, (arrow.Array, arrow.ChunkedArray)):
        from .from_arrow import read_arrow

        return read_arrow
    return None


def _array_table(data: Any) -> Table:
    array = data if isinstance(data, (np.memmap, np.ma.MaskedArray)) else np.asarray(data)
    if isinstance(data, (list, tuple)) and _was_coerced(data, array):
        array = np.array(data, dtype=object)
    if isinstance(array, np.ma.MaskedArray) and not np.ma.is_masked(array):
        array = np.asarray(array)
    matrix = None if isinstance(array, np.ma.MaskedArray) else array
    return Table(
        array.shape, lambda j: read_numpy(array if array.ndim == 1 else array[:, j]), None, matrix
    )


def _was_coerced(items: list[Any] | tuple[Any, ...], array: np.ndarray) -> bool:
    """Whether NumPy may have turned a list's numbers into text, or rounded its integers."""
    if array.dtype.kind == "U":
        return not all(isinstance(item, str) for item in np.array(items, dtype=object).flat)
    if array.dtype == np.float64:
        return bool((np.isfinite(array) & (np.abs(array) >= LARGEST_EXACT_INTEGER)).any())
    return False


def plain_names(names: list[Any]) -> tuple[Name, ...]:
    """Column names as values that compare as expected and survive a model file."""
    if set(map(type, names)) <= {str, int}:
        return tuple(names)
    return tuple(map(_plain_name, names))


def _plain_name(name: Any) -> Name:
    if isinstance(name, (tuple, list)):
        return tuple(map(_plain_name, name))
    if isinstance(name, (int, np.integer)):
        return int(name)
    if isinstance(name, float) and math.isfinite(name):
        return float(name)
    return str.__str__(name) if isinstance(name, str) else str(name)


def parse_numbers(column: Column) -> Column:
    """Text as numbers if all of it reads so, as scikit-learn reads arrays; else unchanged."""
    if column.content != "text":
        return column
    try:
        numbers = [_parse_number(item) for item in column.values.tolist()]
    except ValueError:
        return column
    return read_objects(numbers)._replace(codes=column.codes)


def _parse_number(text: str | None) -> int | float | None:
    if text is None:
        return None
    return int(text) if text.lstrip("-").isdigit() else float(text)
