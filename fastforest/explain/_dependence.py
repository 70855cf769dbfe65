"""Partial dependence: the mean prediction as one column is set to each of its values in turn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastforest._data import FIRST_LEVEL_CODE, Columns, Values, n_rows, take_rows
from fastforest._forest.aggregation import as_table, predict
from fastforest.explain._inputs import (
    as_given,
    as_numbers,
    check_count,
    find_column,
    output_names,
    read_rows,
)

TAIL = 0.01
"""The share of rows at each end that the grid leaves out, so that outliers do not stretch it."""


@dataclass(frozen=True, eq=False)
class Dependence:
    name: str
    grid: np.ndarray
    """Numbers, times or levels, all of which occur in the data."""
    average: np.ndarray
    """Grid x classes or outputs."""
    output_names: list[str]
    has_levels: bool


def spread_rows(count: int, max_rows: int) -> np.ndarray:
    """The same random `max_rows` of `count` rows each time, in order."""
    size = min(count, check_count("max_rows", max_rows))
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def partial_dependence(
    model: Any, X: Any, feature: Any, *, grid_size: int = 40, max_rows: int = 2_000
) -> Dependence:
    """For one column, by name or position, averaged over at most `max_rows` rows of X.

    The grid is every value if there are at most `grid_size`, and otherwise quantiles or, for a
    category, the commonest levels.
    """
    values, schema = read_rows(model, X), model._schema
    column, grid_size = find_column(schema, feature), check_count("grid_size", grid_size, 2)
    numbers = as_numbers(schema, values, column)
    numbers = numbers[np.isfinite(numbers)]
    if not len(numbers):
        raise ValueError(f"Column {schema.labels[column]!r} has no finite value or known level.")
    grid, counts = np.unique(numbers, return_counts=True)
    if schema.n_codes[column]:
        grid = np.sort(grid[np.argsort(-counts, kind="stable")[:grid_size]])
    elif len(grid) > grid_size:
        shares = np.linspace(TAIL, 1 - TAIL, grid_size)
        grid = np.unique(np.quantile(numbers, shares, method="nearest"))
    rows = take_rows(values, spread_rows(n_rows(values), max_rows))
    tables = (
        as_table(_with_value(rows, column, value))
        for value in grid + FIRST_LEVEL_CODE * bool(schema.n_codes[column])
    )
    average = [predict(model._forest, t, model._method(), model.n_jobs).mean(0) for t in tables]
    return Dependence(
        schema.labels[column],
        as_given(schema, column, grid),
        np.array(average),
        output_names(model),
        schema.levels[column] is not None,
    )


def _with_value(rows: Values, column: int, value: float) -> Values:
    constant = np.full(n_rows(rows), value)
    if isinstance(rows, np.ndarray):
        rows = Columns(list(rows.T), {})
    if isinstance(rows, Columns):
        arrays = [*rows.arrays[:column], constant, *rows.arrays[column + 1 :]]
        return Columns(arrays, {j: rest for j, rest in rows.residuals.items() if j != column})
    parts = [rows[:, :column], sparse.csr_array(constant[:, None]), rows[:, column + 1 :]]
    return sparse.hstack(parts, "csr").sorted_indices()
