"""The levels that a model knows of a column, and matching later values against them."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from .inputs.column import FEW_VALUES, Column, Content, expand
from .inputs.distinct import factorize, find_levels
from .inputs.doubles import nanoseconds_per_tick
from .inputs.from_numpy import exact_numbers

UNSEEN_CODE = 0
MISSING_CODE = 1
FIRST_LEVEL_CODE = 2

FEW_LEVELS = 20
"""A column with no more keeps them all, so that a toy table is learnt exactly."""
LEAST_ROWS = 3
"""In any other column, a level with fewer training rows is read as unseen. It is counted in the
table: counted in each bag, products with three rows each kept 0.37 of an R2 of 0.82."""
TOLERATED_SHARE = 0.2
"""Of a batch's values: this many more may be new than training suggests, without a warning."""


def level_keys(values: np.ndarray) -> list[Any]:
    """Python values that are equal when the levels are, in any dtype or unit; None if missing."""
    if values.dtype.kind in "mM":
        tick, not_a_time = nanoseconds_per_tick(values), -(2**63)
        return [None if n == not_a_time else n * tick for n in values.view(np.int64).tolist()]
    if values.dtype.kind == "f":
        return [value if value == value else None for value in values.tolist()]
    return values.tolist()


class Levels:
    """The fitted levels of one column, in the order of their codes.

    `counts` is the training rows of each, if known, and `n_dropped` those of levels not kept.
    """

    def __init__(
        self, values: np.ndarray, counts: np.ndarray | None = None, n_dropped: int = 0
    ) -> None:
        self.values = values.astype(object if values.dtype.kind == "U" else values.dtype)
        self.values.flags.writeable = False
        self.counts, self.n_dropped = counts, n_dropped
        self.content: Content = _content_of(self.values)
        self._rounded: dict[type, dict[float, int]] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Those in a pipeline that 0.1.0 pickled have only their values."""
        Levels.__init__(self, state["values"], state.get("counts"), state.get("n_dropped", 0))

    @classmethod
    def in_given_order(cls, column: Column) -> Levels:
        column = expand(column)
        _, codes = find_levels(column)
        distinct, first_rows = np.unique(codes, return_index=True)
        return cls(column.values[np.sort(first_rows[distinct >= 0])])

    @classmethod
    def joined(cls, parts: list[Levels]) -> tuple[Levels, list[np.ndarray]]:
        """The sorted levels that any of `parts` has, and the new code of each part's old ones."""
        arrays = [part.values for part in parts if len(part.values)] or [parts[0].values]
        joined = cls(_distinct_values(arrays))
        codes = [joined.encode(Column(part.content, part.values)) for part in parts]
        counts = [part.counts for part in parts if part.counts is not None]
        if len(counts) == len(parts):
            totals = np.bincount(np.concatenate(codes), np.concatenate(counts), joined.n_codes)
            joined.counts = totals[FIRST_LEVEL_CODE:].astype(np.int64)
            joined.n_dropped = sum(part.n_dropped for part in parts)
        fixed = np.array([UNSEEN_CODE, MISSING_CODE], np.int32)
        return joined, [np.concatenate([fixed, each]) for each in codes]

    @property
    def n_codes(self) -> int:
        return FIRST_LEVEL_CODE + len(self.values)

    def are_common(self) -> np.ndarray:
        """Marks the levels that have enough rows to be learnt from."""
        if self.counts is None or len(self.values) <= FEW_LEVELS:
            return np.ones(len(self.values), bool)
        return self.counts >= LEAST_ROWS

    def subset(self, kept: np.ndarray) -> tuple[Levels, np.ndarray]:
        """The marked levels, and the new code of each old one."""
        codes = np.cumsum(kept, dtype=np.int32) + (FIRST_LEVEL_CODE - 1)
        codes = np.concatenate([[UNSEEN_CODE, MISSING_CODE], codes * kept], dtype=np.int32)
        if self.counts is None:
            return Levels(self.values[kept]), codes
        n_dropped = self.n_dropped + int(self.counts[~kept].sum())
        return Levels(self.values[kept], self.counts[kept], n_dropped), codes

    @cached_property
    def unseen_share(self) -> float:
        """The share of training values that would be unseen, had their own row been left out."""
        if self.counts is None:
            return 0.0
        is_pooled = self.n_dropped or len(self.values) > FEW_LEVELS
        at_risk = self.counts[self.counts <= (LEAST_ROWS if is_pooled else 1)]
        total = self.n_dropped + self.counts.sum(dtype=float)
        return (self.n_dropped + at_risk.sum(dtype=float)) / total if total else 1.0

    def are_surprising(self, n_unseen: int, n_values: int) -> bool:
        """Whether so many unseen values are three standard deviations past what is tolerated."""
        share = min(1.0, self.unseen_share + TOLERATED_SHARE)
        return n_unseen > n_values * share + 3 * math.sqrt(n_values * share * (1 - share))

    @cached_property
    def _codes(self) -> dict[Any, int]:
        """Built on first use and kept, so that a prediction pays only for its own rows."""
        codes = {key: code for code, key in enumerate(level_keys(self.values), FIRST_LEVEL_CODE)}
        codes[None] = MISSING_CODE
        return codes

    def code_of(self, key: str | float) -> int:
        return self._codes.get(key, UNSEEN_CODE)

    def encode(self, column: Column) -> np.ndarray:
        """Each row's int32 code. The column must hold the same kind of value as the levels."""
        values, missing, rows = column.values, column.missing, column.codes
        if rows is None and len(values) > FEW_VALUES and values.dtype.kind != "O":
            (values, rows), missing = find_levels(column), None
        keys = level_keys(values)
        if rows is not None:
            keys.append(None)  # Where row code -1 lands.
        codes = np.fromiter(map(self._codes.get, keys, repeat(UNSEEN_CODE)), np.int32, len(keys))
        may_be_rounded = self.content == "number" and not (
            values.dtype.kind in "iu" and self.values.dtype.kind in "iu"
        )
        if may_be_rounded and len(unseen := np.flatnonzero(codes == UNSEEN_CODE)):
            codes[unseen] = self._match_across_widths(values[unseen])
        if missing is not None:
            codes[: len(missing)][missing] = MISSING_CODE
        return codes if rows is None else codes[rows]

    def _match_across_widths(self, numbers: np.ndarray) -> np.ndarray:
        """The code of the one level that is each number rounded, or that rounds to it."""
        dtypes = {numbers.dtype.type, self.values.dtype.type}
        width = np.float16 if np.float16 in dtypes else np.float32
        if width not in self._rounded:
            keys, first, counts = np.unique(
                _rounded(self.values, width), return_index=True, return_counts=True
            )
            is_clear = (counts == 1) & np.isfinite(keys)
            codes = FIRST_LEVEL_CODE + first[is_clear]
            self._rounded[width] = dict(zip(keys[is_clear].tolist(), codes.tolist(), strict=True))
        keys = _rounded(numbers, width)
        found = map(self._rounded[width].get, keys.tolist(), repeat(UNSEEN_CODE))
        codes = np.fromiter(found, np.int32, len(keys))
        levels = self.values.take(codes - FIRST_LEVEL_CODE, mode="clip")
        is_match = (numbers == keys) | (levels == keys)
        if width not in dtypes:  # it may have been widened on its way; a whole number is itself
            is_match &= keys != np.floor(keys)
        return codes * is_match


def _rounded(numbers: np.ndarray, width: type) -> np.ndarray:
    with np.errstate(over="ignore"):
        return numbers.astype(np.float64).astype(width).astype(np.float64)


def _distinct_values(arrays: list[np.ndarray]) -> np.ndarray:
    """Sorted. A narrow float is left out where it is a wider level rounded."""
    dtypes = sorted({array.dtype for array in arrays}, key=lambda each: (-each.itemsize, each.str))
    if dtypes[0].kind in "mM" or len(dtypes) == 1:
        return factorize(np.concatenate(arrays))[0]
    values = arrays[0][:0]
    for dtype in dtypes:
        more = np.concatenate([array for array in arrays if array.dtype == dtype])
        more = more[Levels(values).encode(Column("number", more)) == UNSEEN_CODE]
        # NumPy would join integers and floats by rounding the integers.
        values = factorize(exact_numbers(values.tolist() + more.tolist()))[0]
    return values


def _content_of(values: np.ndarray) -> Content:
    if len(values) == 0:
        return "empty"
    if values.dtype.kind in "mM":
        return "datetime" if values.dtype.kind == "M" else "duration"
    return "text" if isinstance(values[0], str) else "number"
