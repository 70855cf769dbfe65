"""A table as one matrix of numbers, and each column's way back from a number to a cell."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._data import FIRST_LEVEL_CODE, Columns, Schema, Values
from fastforest._data.inputs.containers import Container, Filling

MOST_CLASSES = 1_000
"""A gap gets one of this many commonest levels. Each is a class, and slows the column's forest."""


@dataclass(frozen=True, eq=False)
class Decoder:
    """Turns a forest's prediction for one column into a cell of the kind that training held."""

    numbers: np.ndarray | None
    """The distinct values, ascending. None for a column of fractions, which takes any number."""
    cells: list[Any]
    """The cell that each of `numbers` stands for."""
    dtype: Any

    @classmethod
    def learn(cls, container: Container, position: int, column: np.ndarray) -> "Decoder":
        """From the container's column and its numbers, some of which must be finite."""
        rows = np.flatnonzero(np.isfinite(column))
        numbers, firsts = np.unique(column[rows], return_index=True)
        rows, dtype = rows[firsts], container.dtype(position)
        fractions = rows[numbers % 1 != 0][:1]
        if len(numbers) > 2 and len(fractions):
            [cell] = container.cells(position, fractions)
            if isinstance(cell, float | np.floating):  # and not a decimal or a time
                return cls(None, [], dtype)
        return cls(numbers, container.cells(position, rows), dtype)

    def filling(self, rows: np.ndarray, predicted: np.ndarray) -> Filling:
        if self.numbers is None:
            return Filling(rows, predicted, self.dtype)
        above = self.numbers.searchsorted(predicted).clip(max=len(self.numbers) - 1)
        below = np.maximum(above - 1, 0)
        is_below = predicted - self.numbers[below] < self.numbers[above] - predicted
        places = np.where(is_below, below, above).tolist()
        return Filling(rows, [self.cells[place] for place in places], self.dtype)


def learnable_rows(column: np.ndarray, is_category: bool) -> np.ndarray:
    """Marks the cells that the column's forest is fitted to."""
    marks = np.isfinite(column)
    if is_category:
        codes = column[marks].astype(np.intp)
        marks[marks] = np.isin(codes, np.argsort(-np.bincount(codes), kind="stable")[:MOST_CLASSES])
    return marks


def find_origins(values: Values) -> dict[int, float]:
    """For each column that is too fine for doubles, a value to count from, which may mend that."""
    if not isinstance(values, Columns):
        return {}
    return {j: float(values.arrays[j][rest != 0][0]) for j, rest in values.residuals.items()}


def as_matrix(schema: Schema, values: Values, origins: dict[int, float]) -> np.ndarray:
    """A float64 copy, in which a level is its position. Gaps and unknown levels are NaN."""
    matrix = np.array(values.arrays if isinstance(values, Columns) else values.T, float).T
    for j, origin in origins.items():
        matrix[:, j] -= origin
        matrix[:, j] += values.residuals.get(j, 0) if isinstance(values, Columns) else 0
    for j in np.flatnonzero(schema.n_codes).tolist():
        column = matrix[:, j]
        column -= FIRST_LEVEL_CODE
        column[column < 0] = np.nan
    return matrix
