"""Finding a column's distinct values, and matching later values against them."""

from __future__ import annotations

from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from .column import FEW_VALUES, Column, Content, expand, missing_rows
from .doubles import LARGEST_EXACT_INTEGER, nanoseconds_per_tick
from .from_numpy import exact_numbers

UNSEEN_CODE = 0
MISSING_CODE = 1
FIRST_LEVEL_CODE = 2

# Long columns go in blocks, whose 8-byte temporaries stay in the cache.
_BLOCK_ROWS = 2**16


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct values and each value's int32 position in them. No gaps allowed."""
    codes = np.empty(len(values), np.int32)
    if values.dtype.kind == "O":
        items = values.tolist()
        # Python's sort, which knows a list of strings when it sees one, beats NumPy's on objects.
        order = np.array(sorted(range(len(items)), key=items.__getitem__), np.intp)
        ordered, is_new = values[order], np.ones(len(items), bool)
        is_new[1:] = ordered[1:] != ordered[:-1]
        codes[order] = np.cumsum(is_new) - 1
        return ordered[is_new], codes

    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, len(values), _BLOCK_ROWS)]
    span = _narrow_span(values, blocks)
    if span is None:
        distinct = np.unique(values)
        for block in blocks:
            codes[block] = np.searchsorted(distinct, values[block])
        return distinct, codes

    seen = np.zeros(len(span), bool)
    for block in blocks:
        offsets = values[block].astype(np.intp) - span.start
        seen[offsets] = True
        codes[block] = offsets
    if not seen.all():
        ranks = np.cumsum(seen, dtype=np.int32) - 1
        for block in blocks:
            codes[block] = ranks[codes[block]]
    return (np.flatnonzero(seen) + span.start).astype(values.dtype), codes


def _narrow_span(values: np.ndarray, blocks: list[slice]) -> range | None:
    """The range of the values, if they are whole and so close that a table can replace a sort."""
    kind = values.dtype.kind
    if kind not in "fiub" or len(values) == 0:
        return None
    low, high = values.min().item(), values.max().item()
    if max(-low, high) > LARGEST_EXACT_INTEGER or high - low > min(4 * len(values), 2**24):
        return None
    if kind == "f" and any((values[block] != np.floor(values[block])).any() for block in blocks):
        return None
    return range(int(low), int(high) + 1)


def find_levels(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The sorted values that occur, and each row's int32 position in them (-1 for missing)."""
    if column.codes is not None:
        unused = np.ones(len(column.values) + 1, bool)
        unused[column.codes] = False
        skipped = unused[:-1] if column.missing is None else unused[:-1] | column.missing
        levels, positions = find_levels(Column(column.content, column.values, skipped))
        return levels, np.append(positions, np.int32(-1))[column.codes]
    missing = missing_rows(column)
    if missing is None:
        return factorize(column.values)
    codes = np.full(len(missing), -1, np.int32)
    levels, codes[~missing] = factorize(column.values[~missing])
    return levels, codes


def level_keys(values: np.ndarray) -> list[Any]:
    """Python values that are equal when the levels are, in any dtype or unit; None if missing."""
    if values.dtype.kind in "mM":
        tick, not_a_time = nanoseconds_per_tick(values), -(2**63)
        return [None if n == not_a_time else n * tick for n in values.view(np.int64).tolist()]
    if values.dtype.kind == "f":
        return [value if value == value else None for value in values.tolist()]
    return values.tolist()


class Levels:
    """The fitted levels of one column, in the order of their codes."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values.astype(object if values.dtype.kind == "U" else values.dtype)
        self.values.flags.writeable = False
        self.content: Content = _content_of(self.values)

    @classmethod
    def in_given_order(cls, column: Column) -> Levels:
        column = expand(column)
        _, codes = find_levels(column)
        distinct, first_rows = np.unique(codes, return_index=True)
        return cls(column.values[np.sort(first_rows[distinct >= 0])])

    @classmethod
    def joined(cls, parts: list[Levels]) -> Levels:
        """The sorted levels that any of `parts` has."""
        arrays = [part.values for part in parts if len(part.values)] or [parts[0].values]
        if arrays[0].dtype.kind not in "mM" and len({array.dtype for array in arrays}) > 1:
            # NumPy would join integers and floats by rounding the integers.
            arrays = [exact_numbers([item for array in arrays for item in array.tolist()])]
        return cls(factorize(np.concatenate(arrays))[0])

    @cached_property
    def _codes(self) -> dict[Any, int]:
        """Built on first use and kept, so that a prediction pays only for its own rows."""
        codes = {key: code for code, key in enumerate(level_keys(self.values), FIRST_LEVEL_CODE)}
        codes[None] = MISSING_CODE
        return codes

    def encode(self, column: Column) -> np.ndarray:
        """Each row's int32 code. The column must hold the same kind of value as the levels."""
        values, missing, rows = column.values, column.missing, column.codes
        if rows is None and len(values) > FEW_VALUES and values.dtype.kind != "O":
            (values, rows), missing = find_levels(column), None
        keys = level_keys(values)
        if rows is not None:
            keys.append(None)  # Where row code -1 lands.
        codes = np.fromiter(map(self._codes.get, keys, repeat(UNSEEN_CODE)), np.int32, len(keys))
        if missing is not None:
            codes[: len(missing)][missing] = MISSING_CODE
        return codes if rows is None else codes[rows]

    def positions(self, column: Column) -> np.ndarray:
        """Each row's place in the order of the levels; NaN if missing or unseen."""
        positions = self.encode(column).astype(np.float32)  # Exact up to 2**24.
        positions -= FIRST_LEVEL_CODE
        positions[positions < 0] = np.nan
        return positions


def _content_of(values: np.ndarray) -> Content:
    if len(values) == 0:
        return "empty"
    if values.dtype.kind in "mM":
        return "datetime" if values.dtype.kind == "M" else "duration"
    return "text" if isinstance(values[0], str) else "number"
