"""Checks and reads what the functions of this package are given."""

from datetime import datetime
from numbers import Integral
from typing import Any

import numpy as np

from fastforest._data import Columns, Schema, Values


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an int of at least {least}. Got {value!r} instead.")
    return int(value)


def find_column(schema: Schema, key: Any) -> int:
    """A column's position, from its name or, failing that, from the position itself."""
    for names in (schema.names or (), schema.labels):
        if key in names:
            return names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < schema.n_columns:
        return int(key)
    raise ValueError(f"{key!r} is not one of the model's {schema.n_columns} columns.")


def column_values(values: Values, column: int) -> np.ndarray:
    """One column as the kernels read it: numbers, or a category's codes."""
    if isinstance(values, Columns):
        return values.arrays[column]
    if isinstance(values, np.ndarray):
        return values[:, column]
    return values[:, [column]].toarray()[:, 0]


def own_clock(times: np.ndarray) -> np.ndarray:
    """Times with a zone as the datetime64 that its clocks show."""
    return np.array([time.replace(tzinfo=None) for time in times], "datetime64[us]")


def as_text(values: np.ndarray) -> list[str]:
    """Labels for levels, numbers or times. A time with a zone shows its own clock."""
    if len(values) and isinstance(values[0], datetime):
        values = own_clock(values)
    if values.dtype.kind == "M":
        return [text.replace("T", " ") for text in np.datetime_as_string(values, "auto").tolist()]
    if values.dtype.kind == "m":
        values = values.astype("timedelta64[us]").astype(object)
    return [str(value) for value in values]
