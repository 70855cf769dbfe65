"""Warns of columns that make a score too good to be true."""

import warnings
from typing import Any

import numpy as np
import pyarrow as pa

import fastforest
from fastforest.cli.messages import quoted, warn
from fastforest.cli.reading.text import Cells, is_number

SUSPECTS = 3
"""A column that explains the target alone is among this many most important ones."""
ALMOST_ALL = 0.95
"""Of the baseline's squared error. The best column of the iris flowers explains under 0.9."""
SAMPLE_ROWS, FEWEST_ROWS, N_TREES = 4_000, 20, 10


def warn_of_row_numbers(X: pa.Table) -> None:
    for name, cells in zip(X.column_names, X.columns, strict=True):
        if (
            len(X) >= FEWEST_ROWS
            and is_number(cells)
            and _counts_rows(cells[:100])
            and _counts_rows(cells)
        ):
            warn(
                f"Column {quoted(name)} is just the row number. A model learns the file's order "
                f"from it, which new rows will not follow. Pass --drop {quoted(name)}."
            )


@np.errstate(all="ignore")
def _counts_rows(cells: Cells) -> bool:
    """Up or down in steps of one, but for the gaps that deleted rows leave."""
    steps = np.diff(np.asarray(cells.cast(pa.float64(), safe=False)))
    steps *= np.sign(steps[0])
    return bool((steps >= 1).all() and np.median(steps) == 1)


def warn_of_leaks(X: pa.Table, truth: np.ndarray, task: str, subject: str = "the target") -> None:
    """`truth` is numbers, or class codes."""
    rows = _sample(truth, task)
    if len(rows) < FEWEST_ROWS or np.ptp(truth[rows]) == 0:
        return
    for name in X.column_names:
        if (share := _explained(X.select([name]).take(rows), truth[rows], task)) >= ALMOST_ALL:
            warn(
                f"Column {quoted(name)} alone explains {share:.0%} of {subject}. If it will not "
                f"be known when you predict, the scores are too good: pass --drop {quoted(name)}."
            )


def _explained(X: pa.Table, truth: np.ndarray, task: str) -> float:
    """By a small forest, out of bag: the share of the squared error that it takes away."""
    settings: Any = {"n_estimators": N_TREES, "oob_score": True, "random_state": 0, "n_jobs": 1}
    with warnings.catch_warnings(action="ignore"):  # of rows that were in every bag
        if task == "regression":
            return fastforest.RandomForestRegressor(**settings).fit(X, truth).oob_score_
        forest = fastforest.RandomForestClassifier(**settings).fit(X, truth)
    actual = truth[:, None] == forest.classes_
    errors = np.square(forest.oob_decision_function_ - actual).sum(axis=1)
    return 1 - np.nanmean(errors) / actual.var(axis=0).sum()


def _sample(truth: np.ndarray, task: str) -> np.ndarray:
    """Positions of some rows. Classes are drawn evenly, so that a rare one is among them."""
    chances: Any = SAMPLE_ROWS / len(truth)
    if task != "regression":
        counts = np.bincount(truth)
        commonest = np.argsort(-counts, kind="stable")[: SAMPLE_ROWS // FEWEST_ROWS]
        by_class = np.zeros(len(counts), np.float32)
        by_class[commonest] = SAMPLE_ROWS / len(commonest) / counts[commonest]
        chances = by_class[truth]
    return np.flatnonzero(np.random.default_rng(0).random(len(truth), np.float32) < chances)
