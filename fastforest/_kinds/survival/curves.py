"""A fitted survival forest's curves: on a grid of times, as step functions, and their medians."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.aggregation import for_blocks
from fastforest._kernels.base.table import Table
from fastforest._kernels.survival.curves import Curves
from fastforest._kinds.survival.parts import SurvivalPredictor

BLOCK_CELLS = 1 << 18
"""Rows times times. Each tree adds to all of a block, which should stay in the cache."""
BLOCK_SEARCHES = 1 << 20
"""Rows times trees whose medians take a few tenths of a second at most, for Ctrl-C."""
HALF = 0.5 - 1e-12
"""A curve that is exactly a half must count, despite rounding."""


@dataclass(eq=False)
class StepFunction:
    """One row's curve, which is `y[i]` from `x[i]` until the next time. Call it with times.

    It has the attributes of scikit-survival's, and like that gives `y[0]` before `x[0]`.
    """

    x: np.ndarray
    y: np.ndarray
    a: float = 1.0
    b: float = 0.0

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, x: Any) -> Any:
        times = read_times(x)
        if (times > self.x[-1]).any():
            raise ValueError(
                f"The curve ends at {self.x[-1]:g}, and has no value at {times.max():g}. To carry "
                "its last value on, pass the times to the forest's method as `times=`."
            )
        return self.a * self.y[np.maximum(self.x.searchsorted(times, "right") - 1, 0)] + self.b


def read_times(given: Any) -> np.ndarray:
    times = np.asarray(given)
    if not (times.dtype.kind in "fiu" and times.ndim <= 1 and (times >= 0).all()):
        raise ValueError(
            f"times must be one or more numbers of at least 0, in the unit of y. Got {given!r}."
        )
    return times.astype(float)


def predictor_of(fitted: FittedForest) -> SurvivalPredictor:
    assert isinstance(fitted.predictor, SurvivalPredictor)
    return fitted.predictor


def predict_curves(
    fitted: FittedForest, table: Table, times: np.ndarray, of_survival: bool, n_jobs: int | None
) -> np.ndarray:
    """Rows x times, which may be in any order: survival, or else the cumulative hazard."""
    curves, event_times = _leaf_curves(fitted, of_survival), predictor_of(fitted).event_times
    order = np.argsort(times, kind="stable")
    places = None if (order[:-1] < order[1:]).all() else np.argsort(order)
    ends = event_times.searchsorted(times.take(order), "right")
    counts = np.diff(ends, prepend=0, append=len(event_times))
    columns = np.arange(len(counts), dtype=np.int32).repeat(counts)
    results = np.empty((table.shape[0], len(times)))

    def fill(start: int, stop: int) -> None:
        means = results[start:stop]
        curves.fill_means(_find_leaves(fitted, table, start, stop), columns, means)
        if places is not None:
            means[:] = means.take(places, axis=1)

    n_rows = max(BLOCK_CELLS // max(len(times), fitted.n_trees), 8)
    fitted.forest.leaves.prepare(table)
    for_blocks(fill, len(results), fitted.n_trees, n_jobs, n_rows * fitted.n_trees)
    return results


def predict_medians(fitted: FittedForest, table: Table, n_jobs: int | None) -> np.ndarray:
    """The first time at which each row's survival is a half or less, or infinity."""
    curves, times = _leaf_curves(fitted, True), np.append(predictor_of(fitted).event_times, np.inf)
    results = np.empty(table.shape[0])

    def fill(start: int, stop: int) -> None:
        leaves = _find_leaves(fitted, table, start, stop)
        results[start:stop] = times.take(curves.find_first_times(leaves, HALF))

    fitted.forest.leaves.prepare(table)
    for_blocks(fill, len(results), fitted.n_trees, n_jobs, BLOCK_SEARCHES)
    return results


def _find_leaves(fitted: FittedForest, table: Table, start: int, stop: int) -> np.ndarray:
    leaves = np.empty((fitted.n_trees, stop - start), np.int32)
    fitted.forest.leaves.find_leaves(table, start, stop, leaves)
    return leaves


def _leaf_curves(fitted: FittedForest, of_survival: bool) -> Curves:
    kept, cache = predictor_of(fitted), fitted.forest.cache
    if kept.steps is None:
        raise NotImplementedError(
            "This forest has no curves, because it was fitted with low_memory=True. Fit it again "
            "with low_memory=False."
        )
    name = "survival" if of_survival else "hazard"
    if name not in cache:
        cache[name] = Curves(kept.n_leaves, kept.steps, len(kept.event_times), of_survival)
    return cache[name]
