"""Draws what `fastforest.explain` works out."""

from typing import Any

import numpy as np

from fastforest import explain
from fastforest._core.docstrings import PARTIAL_DEPENDENCE, TRAINING_DATA, documented
from fastforest._core.fitted import FittedForest, as_fitted, as_predictive
from fastforest._core.labels import score_name, shorten
from fastforest._data import read_labels, read_targets
from fastforest.explain._dependence import spread_rows
from fastforest.explain._distinct import MISSING_LABEL
from fastforest.explain._inputs import as_text, check_count, find_column, own_clock
from fastforest.explain._proximity import scale_leaves
from fastforest.plot._canvas import (
    HEIGHT,
    N_COLOURS,
    PLAIN,
    add_legend,
    list_height,
    name_lines,
    open_axes,
)

UNIT_SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
IMPORTANCE_LABELS = {
    "impurity": "Share of the {}",
    "corrected": "Share of the {}, corrected",
    "permutation": "Rise in out-of-bag error when permuted",
}
SCORE_LABEL = "Loss of out-of-bag score when permuted"


@documented(TRAINING_DATA)
def importances(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    top: int = 20,
    sample_weight: Any = None,
    ax: Any = None,
) -> Any:
    """Draws the largest importances as bars, with error bars of two standard errors.

    Parameters
    ----------
    source : Importances or fitted model
        A result of `explain.oob_importance`, or a model to measure with it. A model without X
        and y shows its `feature_importances_`, with no error bars.
    top : int
        The most bars.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    top = check_count("top", top)
    if X is not None or y is not None:
        source = explain.oob_importance(source, X, y, sample_weight=sample_weight)
    if isinstance(source, explain.Importances):
        names, means, errors = source.names, source.mean, 2 * source.stderr
        label = SCORE_LABEL if source.per_tree is None else IMPORTANCE_LABELS["permutation"]
        label += " (± 2 s.e.)"
    else:
        fitted = as_fitted(source)
        fitted.recipe.require_target("A plot of importances")
        names, means, errors = list(fitted.schema.labels), source.feature_importances_, None
        label = IMPORTANCE_LABELS[fitted.recipe.importance].format(fitted.target.gain_name)
        if fitted.recipe.importance == "permutation" and not fitted.target.has_squared_error:
            label = SCORE_LABEL
    order = np.argsort(-means, kind="stable")[:top]
    ax = open_axes(ax, height=list_height(len(order)))
    ax.barh(range(len(order)), means[order], 0.7, xerr=None if errors is None else errors[order])
    ax.axvline(0, color="black", linewidth=0.8)
    name_lines(ax, [names[j] for j in order])
    ax.set_xlabel(label)
    return ax


@documented(TRAINING_DATA)
def oob_curve(
    source: Any,
    X: Any = None,
    y: Any = None,
    *,
    scoring: Any = None,
    sample_weight: Any = None,
    ax: Any = None,
) -> Any:
    """Draws the out-of-bag score against the number of trees.

    Parameters
    ----------
    source : ndarray or fitted forest
        A result of `explain.oob_curve`, or a model to measure with it, which needs X and y.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    name = scoring if isinstance(scoring, str) else "score"
    if hasattr(source, "fit"):
        if X is None or y is None:
            raise ValueError("The out-of-bag curve of a model needs its training data, X and y.")
        scores = explain.oob_curve(source, X, y, scoring, sample_weight=sample_weight)
        name = score_name(
            as_fitted(source).target, source.oob_score if scoring is None else scoring
        )
    else:
        scores = np.asarray(source, float)
    if scores.ndim != 1:
        raise ValueError(f"Expected one score for each tree, got shape {scores.shape}.")
    ax = open_axes(ax)
    ax.plot(np.arange(1, len(scores) + 1), scores, marker="o" if len(scores) == 1 else "")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.set_xlabel("Trees")
    ax.set_ylabel(f"Out-of-bag {name}", **PLAIN)
    ax.grid(alpha=0.3)
    return ax


@documented(PARTIAL_DEPENDENCE)
def partial_dependence(
    model: Any,
    X: Any,
    feature: Any,
    *,
    target: Any = None,
    grid_size: int = 40,
    max_rows: int = 2_000,
    ax: Any = None,
) -> Any:
    """Draws the mean prediction against one column.

    Gaps show as a dashed line, or as one more level.

    Parameters
    ----------
    target : label, str, list of them, or None
        The classes or outputs to show: a class's label, a regression output's position, or one of
        `Dependence.output_names`. With None, two classes show the second, and of more than ten,
        those that move most show.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    fitted = as_fitted(model)
    shown = None if target is None else _find_targets(fitted, target)
    result = explain.partial_dependence(fitted, X, feature, grid_size=grid_size, max_rows=max_rows)
    if shown is None:
        shown = np.sort(np.argsort(-np.ptp(result.average, axis=0), kind="stable")[:N_COLOURS])
        shown = shown[1:] if fitted.forest.outputs.sizes == (2,) else shown
    missing = None if result.missing is None else result.missing[shown]
    names, average = [result.output_names[k] for k in shown], result.average[:, shown]
    label = "Mean prediction" if fitted.classes is None else "Mean probability"
    if fitted.classes is not None and len(names) == 1:
        label += f" of {shorten(names[0])}"
    grid, name = result.grid, shorten(result.name)
    if result.has_levels:
        order = np.arange(len(grid))
        if fitted.schema.kinds[find_column(fitted.schema, feature)] == "category":
            order = np.argsort(-average[:, 0], kind="stable")
        levels, average = as_text(grid[order]), average[order]
        if missing is not None:
            levels, average = [*levels, MISSING_LABEL], np.vstack([average, missing])
        ax = open_axes(ax, height=max(list_height(len(levels)), HEIGHT * (len(names) > 1)))
        lines = ax.plot(average, range(len(levels)), "o")
        name_lines(ax, levels)
        ax.set_xlabel(label, **PLAIN)
        ax.set_ylabel(name, **PLAIN)
    else:
        if grid.dtype.kind == "O":  # times with a zone are drawn by their own clock
            grid = own_clock(grid)
        if grid.dtype.kind == "m":
            seconds = grid / np.timedelta64(1, "s")
            longest = max(2, np.abs(seconds).max())
            unit = next(unit for unit, size in UNIT_SECONDS.items() if longest >= 2 * size)
            grid, name = seconds / UNIT_SECONDS[unit], f"{name} ({unit})"
        ax = open_axes(ax)
        lines = ax.plot(grid, average, marker=".")
        if grid.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
        ax.set_xlabel(name, **PLAIN)
        ax.set_ylabel(label, **PLAIN)
        if missing is not None:
            for line, height in zip(lines, missing, strict=True):
                dashes = ax.axhline(height, color=line.get_color(), linestyle="--", linewidth=1)
            lines, names = [*lines, dashes], [*names, MISSING_LABEL]
    ax.grid(alpha=0.3)
    if len(names) > 1:
        add_legend(ax, lines, names)
    return ax


def _find_targets(fitted: FittedForest, target: Any) -> np.ndarray:
    """The positions, among the model's classes or outputs, of one target or a list of them."""
    names = fitted.target.names
    labels: list[Any] = list(range(len(names))) if fitted.classes is None else []
    if fitted.classes is not None and len(fitted.classes) == 1:
        labels = fitted.classes[0].tolist()
    targets = list(target) if isinstance(target, list | tuple | np.ndarray) else [target]
    if not targets or any(each not in labels and each not in names for each in targets):
        raise ValueError(f"target must be among {(labels or names)[:20]}. Got {target!r} instead.")
    return np.array([(labels if each in labels else names).index(each) for each in targets])


@documented()
def proximity_map(
    model: Any, X: Any, y: Any = None, *, max_rows: int = 5_000, ax: Any = None
) -> Any:
    """Draws the rows as points that lie close if they often share a leaf.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_outputs), or None
        What colours the points: with several outputs, the first. None takes the predictions.
    max_rows : int
        The most rows to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    fitted = as_fitted(model)
    leaves = fitted.leaves(X)
    count = leaves.shape[1]
    rows = spread_rows(count, max_rows)
    targets = as_predictive(fitted, "A map without y").predict(X) if y is None else y
    if y is not None and fitted.target.task == "survival":  # by time, censored or not
        classes, colours = None, np.abs(fitted.target.read(y, count)[1])
    elif fitted.classes is None:
        classes, colours = None, read_targets(targets, count)
    else:
        classes, colours = read_labels(targets, count)
    points, colours = scale_leaves(fitted, leaves[:, rows]), colours[rows, 0]
    ax = open_axes(ax, height=1.2 * HEIGHT)
    style = {"s": 24 if len(rows) < 500 else 8, "alpha": 0.7, "linewidths": 0}
    if classes is None:
        dots = ax.scatter(*points.T, c=colours, **style)
        ax.figure.colorbar(dots, ax=ax, label="Prediction" if y is None else "Target")
    else:
        shares = np.bincount(colours) / len(colours)
        common = np.sort(np.argsort(-shares, kind="stable")[:N_COLOURS])
        handles = [  # the rarer a class, the nearer the top
            ax.scatter(*points[colours == code].T, zorder=2 - shares[code], **style)
            for code in common
        ]
        names = as_text(classes[0][common])
        if (others := ~np.isin(colours, common)).any():
            handles.append(ax.scatter(*points[others].T, color="lightgrey", **style))
            names.append("(others)")
        add_legend(ax, handles, names)
    ax.set(xlabel="First scaling coordinate", ylabel="Second scaling coordinate")
    return ax
