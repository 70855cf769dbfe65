"""Finding a column's distinct values."""

from __future__ import annotations

import numpy as np

from .column import Column, missing_rows
from .doubles import LARGEST_EXACT_INTEGER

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
