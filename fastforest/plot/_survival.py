"""Draws the curves of a survival forest."""

from typing import Any

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import as_fitted
from fastforest._core.prediction.aggregation import kernel_table
from fastforest._data import n_rows, take_rows
from fastforest._data.inputs.distinct import find_levels
from fastforest._data.targets import one_for_each_row
from fastforest._kinds.survival.curves import predict_curves
from fastforest._kinds.survival.parts import SurvivalPredictor
from fastforest.explain._dependence import spread_rows
from fastforest.explain._distinct import MISSING_LABEL
from fastforest.explain._inputs import as_text
from fastforest.plot._canvas import N_COLOURS, add_legend, open_axes

MOST_TIMES = 1_000
"""More steps than this would be narrower than a pixel."""


@documented()
def survival_curves(
    model: Any,
    X: Any,
    by: Any = None,
    *,
    cumulative_hazard: bool = False,
    max_rows: int = 500,
    ax: Any = None,
) -> Any:
    """Draws each row's predicted survival against time, or the mean of each group of rows.

    Parameters
    ----------
    model : fitted RandomSurvivalForest
        It must have curves, and so `low_memory=False`.
    by : array-like of shape (n_rows,) or None
        A label for each row, such as a column of X, with at most ten values. Rows that share one
        share a curve. With None, up to ten rows are named by position, and more are drawn faintly.
    cumulative_hazard : bool
        Whether to draw that in place of survival.
    max_rows : int
        The most rows to draw, or to average for each label. They are a fixed sample.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    fitted = as_fitted(model)
    if not isinstance(fitted.predictor, SurvivalPredictor):
        raise ValueError(f"survival_curves needs a RandomSurvivalForest, not {fitted.recipe.name}.")
    values, kept = fitted.read(X), fitted.predictor
    times = np.unique(np.r_[0, kept.event_times, kept.times[-1]])
    if len(times) > MOST_TIMES:
        times = np.linspace(0, times[-1], MOST_TIMES)

    def curves_of(rows: np.ndarray) -> np.ndarray:
        table = kernel_table(take_rows(values, rows[spread_rows(len(rows), max_rows)]))
        return predict_curves(fitted, table, times, not cumulative_hazard, fitted.n_jobs)

    if by is None:
        curves = curves_of(np.arange(n_rows(values)))
        names = [f"Row {row}" for row in spread_rows(n_rows(values), max_rows)]
    else:
        names, codes = _read_by(by, n_rows(values))
        curves = np.array(
            [curves_of(np.flatnonzero(codes == k)).mean(0) for k in range(len(names))]
        )
    ax, is_crowded = open_axes(ax), len(curves) > N_COLOURS
    style = {"color": "C0", "alpha": 0.2, "linewidth": 0.8} if is_crowded else {}
    # Each curve starts from before any event, even one at time 0.
    starts = np.full(len(curves), 0.0 if cumulative_hazard else 1.0)
    lines = ax.step(np.r_[0, times], np.c_[starts, curves].T, where="post", **style)
    ax.set(xlabel="Time", ylabel="Cumulative hazard" if cumulative_hazard else "Survival")
    ax.set_ylim(0, None if cumulative_hazard else 1.02)
    ax.grid(alpha=0.3)
    if not is_crowded:
        add_legend(ax, lines, names)
    return ax


def _read_by(by: Any, count: int) -> tuple[list[str], np.ndarray]:
    levels, codes = find_levels(one_for_each_row(by, count, "by").read_column(0))
    if len(levels) > N_COLOURS:
        raise ValueError(
            f"by has {len(levels):,} values, and at most {N_COLOURS} curves can be told apart. "
            "Pass coarser labels, such as `age > 60`."
        )
    names = as_text(levels) + [MISSING_LABEL] * bool(codes.min() < 0)
    return names, codes % len(names)
