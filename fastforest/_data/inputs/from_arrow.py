"""Columns from pyarrow. Imported only once pyarrow data has been met."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .column import (
    FEW_ROWS,
    FEW_VALUES,
    Column,
    UnusableColumnError,
    categorical_column,
    empty_column,
    text_column,
    unusable,
)
from .from_numpy import read_decimals, read_numpy

_TEXT_IDS = frozenset(each.id for each in (pa.string(), pa.large_string(), pa.string_view()))


def read_arrow(array: Any) -> Column:
    """Read an Array or a ChunkedArray."""
    dtype, types = array.type, pa.types
    if dtype.id in _TEXT_IDS:
        if len(array) <= FEW_VALUES:
            return text_column(array.to_pylist())
        entries, codes = _entries_and_codes(_without_views(array).dictionary_encode())
        return text_column(entries.to_numpy(zero_copy_only=False), codes)
    if types.is_floating(dtype):
        return read_numpy(_to_numpy(array))
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if array.null_count == 0:
            return Column("number", _to_numpy(array))
        # Left to itself, pyarrow would round large integers to make room for NaN.
        filled = array.fill_null(False if types.is_boolean(dtype) else 0)
        return Column("number", _to_numpy(filled), _to_numpy(array.is_null()))
    if types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return read_numpy(_to_numpy(array))
    if types.is_dictionary(dtype):
        return _read_dictionary(array)
    if types.is_time(dtype):
        return read_arrow(array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")))
    if types.is_decimal(dtype):
        # Through text, because the direct cast does not always give the nearest double.
        doubles = array.cast(pa.large_string()).cast(pa.float64())
        return read_decimals(_to_numpy(doubles), array.to_pylist)
    if types.is_null(dtype):
        return empty_column(len(array))
    raise unusable(f"values of type {dtype}")


def _to_numpy(array: Any) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def _without_views(array: Any) -> Any:
    """pyarrow can neither take from string views nor, in older versions, hash them."""
    return array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array


def _chunks(array: Any) -> list[Any]:
    if isinstance(array, pa.ChunkedArray):
        return array.chunks or [pa.array([], array.type)]
    return [array]


def _entries_and_codes(array: Any) -> tuple[Any, np.ndarray]:
    """The chunks' dictionaries end to end, and each row's position in them (-1 for null)."""
    dictionaries: list[Any] = []
    codes = np.empty(len(array), np.int32)
    start = offset = 0
    for chunk in _chunks(array):
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            offset += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        indices, block = chunk.indices, codes[start : start + len(chunk)]
        block[:] = _to_numpy(indices.fill_null(0) if indices.null_count else indices)
        if offset:
            block += offset
        if indices.null_count:
            block[_to_numpy(indices.is_null())] = -1
        start += len(chunk)
    return dictionaries[0] if len(dictionaries) == 1 else pa.chunked_array(dictionaries), codes


def _read_dictionary(array: Any) -> Column:
    read_order = partial(_read_order, array) if array.type.ordered else None
    if len(array) <= FEW_ROWS and array.type.value_type.id in _TEXT_IDS:
        return categorical_column(text_column(array.to_pylist()), None, read_order)
    chunks = _chunks(array)
    if len(chunks[0].dictionary) > max(len(array), FEW_VALUES):
        # Reading the rows' own values keeps a small batch from paying for every level.
        rows = [_without_views(chunk.dictionary).take(chunk.indices) for chunk in chunks]
        return categorical_column(read_arrow(pa.chunked_array(rows)), None, read_order)
    entries, codes = _entries_and_codes(array)
    return categorical_column(read_arrow(entries), codes, read_order)


def _read_order(array: Any) -> Column:
    first, *others = (chunk.dictionary for chunk in _chunks(array))
    if not all(first.equals(other) for other in others):
        raise UnusableColumnError(
            "is ordered, but its chunks list different levels. Give them one dictionary."
        )
    return read_arrow(first)
