"""The forms in which feature values reach the kernels."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from . import sparse
from .inputs.doubles import Doubles


class Columns(NamedTuple):
    """One 1-D array a column: bool, integer, float32 or float64, of any stride. NaN is missing.

    Where a double cannot hold column j's values, `residuals[j]` is the contiguous float64 rest,
    and (value, residual) pairs compare lexicographically. An absent residual is 0.
    """

    arrays: list[np.ndarray]
    residuals: dict[int, np.ndarray]


Values: TypeAlias = "np.ndarray | Columns | sparse.csr_array | sparse.csc_array"


def collect_columns(pairs: list[Doubles]) -> Columns:
    residuals = {j: residual for j, (_, residual) in enumerate(pairs) if residual is not None}
    return Columns([array for array, _ in pairs], residuals)


def n_rows(values: Values) -> int:
    return len(values.arrays[0]) if isinstance(values, Columns) else values.shape[0]


def take_rows(values: Values, rows: np.ndarray | slice) -> Values:
    """The given rows, in the same form. A slice of dense values is a view."""
    if isinstance(values, Columns):
        residuals = {j: np.ascontiguousarray(rest[rows]) for j, rest in values.residuals.items()}
        return Columns([array[rows] for array in values.arrays], residuals)
    taken = values[rows]
    if not isinstance(taken, np.ndarray):
        taken.sort_indices()  # Picking rows of a CSC matrix leaves them in their old order.
    return taken
