"""Columns from polars. Imported only once polars data has been met."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from .column import Column, categorical_column, empty_column, text_column, unusable
from .distinct import factorize
from .from_numpy import read_decimals, read_numpy, read_objects

# Hashing text takes several queries of 60 to 90 microseconds each: as long as listing this many.
LISTED_ROWS = 2048

# By name, since older versions of polars lack some of these types.
_NATIVE = frozenset({"Float16", "Float32", "Float64", "Date", "Datetime", "Duration"})
_WIDER_THAN_NUMPY = frozenset({"Decimal", "Int128", "UInt128"})
_NUMBERS = frozenset(
    {pl.Float32, pl.Float64, pl.Boolean}
    | {getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)}
)


def frame_doubles(frame: Any) -> np.ndarray | None:
    """A float64 copy, if every column is of plain numbers."""
    return np.array(frame.rows(), float) if set(map(type, frame.dtypes)) <= _NUMBERS else None


def read_polars(series: Any) -> Column:
    dtype = series.dtype
    name = dtype.base_type().__name__
    if name in _NATIVE:
        return read_numpy(series.to_numpy())  # Nulls become NaN or NaT, and zones UTC.
    if name == "String":
        return _read_text(series)
    if name in ("Categorical", "Enum"):
        read_order = (lambda: text_column(dtype.categories.to_list())) if name == "Enum" else None
        return categorical_column(_read_text(series), None, read_order)
    if name in _WIDER_THAN_NUMPY:
        # Through text, because the direct cast does not always give the nearest double.
        return read_decimals(series.cast(pl.String).cast(pl.Float64).to_numpy(), series.to_list)
    if name == "Boolean" or dtype.is_integer():
        if series.null_count() == 0:
            return Column("number", series.to_numpy())
        # Left to itself, polars would round large integers to make room for NaN.
        filled = series.fill_null(strategy="zero")
        return Column("number", filled.to_numpy(), series.is_null().to_numpy())
    if name == "Time":
        return read_polars(series.to_physical().cast(pl.Duration("ns")))
    if name == "Object":
        return read_objects(series.to_list())
    if name == "Null":
        return empty_column(len(series))
    raise unusable(f"values of type {dtype}")


def read_expected_text(series: Any) -> Column:
    """Read what is probably text without asking for its dtype, which lists an Enum's levels."""
    if len(series) <= LISTED_ROWS:
        items = series.to_list()
        if set(map(type, items)) <= {str, type(None)}:
            return text_column(items)
    elif series.to_physical().dtype.is_unsigned_integer():
        present = series.drop_nulls()
        if len(present) == 0 or isinstance(present[0], str):
            return _read_text(series)
    return read_polars(series)


def _read_text(series: Any) -> Column:
    """Read strings, an Enum or a Categorical, touching only the levels that occur."""
    if len(series) <= LISTED_ROWS:
        return text_column(series.to_list())
    physical = series.to_physical()
    if physical.dtype == pl.String:
        # A mapping of our own keeps these strings out of the one that polars shares globally.
        private = hasattr(pl, "Categories")
        hashed = pl.Categorical(pl.Categories.random()) if private else pl.Categorical
        physical = series.cast(hashed).to_physical()
    if physical.null_count():
        physical = physical.cast(pl.Int64).fill_null(-1)
    distinct, codes = factorize(physical.to_numpy())
    example_rows = np.empty(len(distinct), np.uint32)
    example_rows[codes] = np.arange(len(codes), dtype=np.uint32)
    return text_column(series.gather(example_rows).to_list(), codes)
