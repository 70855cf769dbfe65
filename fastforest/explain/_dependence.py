"""Partial dependence: the mean prediction as one column is set to each of its values in turn."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._core.docstrings import PARTIAL_DEPENDENCE, documented
from fastforest._core.fitted import as_predictive
from fastforest._core.prediction.aggregation import kernel_table
from fastforest._data import Columns, Values, n_rows, sparse, take_rows
from fastforest.explain._distinct import find_distinct
from fastforest.explain._inputs import check_count, column_values, find_column

TAIL = 0.01
"""The share of rows at each end that the grid leaves out, so that outliers do not stretch it."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """The mean prediction at each of a column's values.

    Attributes
    ----------
    name : str
        The column's.
    grid : ndarray of shape (n_values,)
        Numbers, times or levels, all of which occur in X. Times with a zone are objects.
    average : ndarray of shape (n_values, n_outputs)
        The mean prediction, or each class's mean probability.
    output_names : list of str
        The classes or outputs.
    has_levels : bool
        Whether the column is a category.
    missing : ndarray of shape (n_outputs,) or None
        The mean prediction when the column is missing; None if it has no gap in X.
    """

    name: str
    grid: np.ndarray
    average: np.ndarray
    output_names: list[str]
    has_levels: bool
    missing: np.ndarray | None


def spread_rows(count: int, max_rows: int) -> np.ndarray:
    """The same random `max_rows` of `count` rows each time, in order."""
    size = min(count, check_count("max_rows", max_rows))
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


@documented(PARTIAL_DEPENDENCE)
def partial_dependence(
    model: Any, X: Any, feature: Any, *, grid_size: int = 40, max_rows: int = 2_000
) -> Dependence:
    """Averages the predictions when every row is given the same value of one column.

    Returns
    -------
    Dependence
        The values that were tried, and the mean prediction at each.
    """
    fitted = as_predictive(model, "partial_dependence")
    values, schema = fitted.read(X), fitted.schema
    column, grid_size = find_column(schema, feature), check_count("grid_size", grid_size, 2)
    [(distinct, holders, positions)] = find_distinct(schema, X, values, [column])
    counts = np.bincount(positions[positions >= 0], minlength=len(distinct))
    if schema.kinds[column] == "number":
        counts *= np.isfinite(distinct)
    if not counts.any():
        raise ValueError(f"Column {schema.labels[column]!r} has no finite value or level.")
    if schema.kinds[column] == "category":
        chosen = np.sort(np.argsort(-counts, kind="stable")[:grid_size])
    else:
        chosen = _quantile_places(counts, grid_size)
    rows = take_rows(values, spread_rows(n_rows(values), max_rows))

    def mean_prediction(holder: int) -> np.ndarray:
        table = kernel_table(_with_cell(rows, column, take_rows(values, slice(holder, holder + 1))))
        return fitted.values(table).mean(axis=0)

    return Dependence(
        schema.labels[column],
        distinct[chosen],
        np.array([mean_prediction(holder) for holder in holders[chosen]]),
        fitted.target.names,
        schema.levels[column] is not None,
        mean_prediction(int(positions.argmin())) if positions.min() < 0 else None,
    )


def _quantile_places(counts: np.ndarray, size: int) -> np.ndarray:
    """At most `size` places among ascending values that have these counts.

    A value that would be several quantiles is set aside, and the rest share the other places.
    """
    if np.count_nonzero(counts) <= size:
        return np.flatnonzero(counts)
    counts, common = counts.copy(), []
    while size > 2 and counts.max() * size > 2 * counts.sum():
        common.append(counts.argmax())
        counts[common[-1]], size = 0, size - 1
    totals = counts.cumsum()
    quantiles = totals.searchsorted(np.linspace(TAIL, 1 - TAIL, size) * totals[-1])
    return np.union1d(np.array(common, np.intp), quantiles)


def _with_cell(rows: Values, column: int, holder: Values) -> Values:
    """The rows, each with the value that the single row `holder` has in this column."""
    constant = column_values(holder, column).repeat(n_rows(rows))
    if isinstance(rows, np.ndarray):
        rows = Columns(list(rows.T), {})
    if isinstance(rows, Columns):
        residuals = dict(rows.residuals)
        if isinstance(holder, Columns) and column in residuals:
            residuals[column] = holder.residuals[column].repeat(len(constant))
        return Columns([*rows.arrays[:column], constant, *rows.arrays[column + 1 :]], residuals)
    parts = [rows[:, :column], sparse.csr_array(constant[:, None]), rows[:, column + 1 :]]
    return sparse.hstack(parts, "csr").sorted_indices()
