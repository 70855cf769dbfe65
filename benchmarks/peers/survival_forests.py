"""Each survival forest, fitted on one split with settings that are as alike as they can be."""

import pickle
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.data.survival_tables import Split
from benchmarks.harness import time_once
from benchmarks.peers.r import run_r

LEAF = 15
BATCH_TREES = 20
"""scikit-survival's trees are grown and asked this many at a time, or they would take gigabytes."""
QUICK_SECONDS, QUICK_RUNS = 1.0, 3


class Task(NamedTuple):
    split: Split
    grid: np.ndarray
    n_trees: int
    n_threads: int
    seed: int = 0


class Run(NamedTuple):
    fit_seconds: float
    curve_seconds: float
    """Of the first call after the fit, so that any index it builds is counted."""
    model_bytes: int
    risks: np.ndarray
    survival: np.ndarray
    """Test rows x grid."""


def measure(library: str, task: Task) -> Run:
    """A quick run is repeated, and gives its median times."""
    runs = [LIBRARIES[library](task)]
    if runs[0].fit_seconds < QUICK_SECONDS:
        runs += [LIBRARIES[library](task) for _ in range(QUICK_RUNS - 1)]
    return runs[0]._replace(
        fit_seconds=statistics.median(run.fit_seconds for run in runs),
        curve_seconds=statistics.median(run.curve_seconds for run in runs),
    )


def _run(
    kind: Callable[..., Any], task: Task, curves: Callable[[Any], np.ndarray], risks: str
) -> Run:
    split = task.split
    y = np.rec.fromarrays([split.event, split.time], names="event,time")
    model = kind(
        task.n_trees,
        min_samples_leaf=LEAF,
        min_samples_split=2 * LEAF,
        max_features=_count_features(split),
        n_jobs=task.n_threads,
        random_state=task.seed,
    )
    fit_seconds = time_once(lambda: model.fit(split.X, y))[1]
    size = len(pickle.dumps(model, protocol=5))
    survival, curve_seconds = time_once(lambda: curves(model))
    return Run(fit_seconds, curve_seconds, size, getattr(model, risks)(split.X_test), survival)


def _count_features(split: Split) -> int:
    return int(np.sqrt(split.X.shape[1]))


def run_fastforest(task: Task) -> Run:
    from fastforest import RandomSurvivalForest

    def curves(model: Any) -> np.ndarray:
        return model.predict_survival_function(task.split.X_test, times=task.grid)

    return _run(RandomSurvivalForest, task, curves, "predict")


def run_scikit_survival(task: Task) -> Run:
    from sksurv.ensemble import RandomSurvivalForest

    def curves(model: Any) -> np.ndarray:
        whole = model.predict_survival_function(task.split.X_test, return_array=True)
        return whole[:, model.unique_times_.searchsorted(task.grid, "right") - 1]

    sizes = np.diff([*range(0, task.n_trees, BATCH_TREES), task.n_trees]).tolist()
    batches = [
        _run(RandomSurvivalForest, task._replace(n_trees=size, seed=seed), curves, "predict")
        for seed, size in enumerate(sizes)
    ]
    fields = list(zip(*batches, strict=True))
    return Run(*map(sum, fields[:3]), *(np.average(each, 0, sizes) for each in fields[3:]))


def run_comprisk(task: Task) -> Run:
    from comprisk import CompetingRiskForest

    def run(task: Task) -> Run:
        def curves(model: Any) -> np.ndarray:
            return 1 - model.predict_cif(task.split.X_test, times=task.grid)[:, 0]

        return _run(partial(CompetingRiskForest, device="cpu"), task, curves, "predict_risk")

    task = task._replace(split=task.split._replace(event=task.split.event.astype(int)))
    run(task._replace(split=Split(*(each[:200] for each in task.split)), n_trees=2))  # compiles
    return run(task)


def _run_in_r(package: str, script: str, task: Task) -> Run:
    settings = {"trees": task.n_trees, "threads": task.n_threads, "leaf": LEAF, "grid": task.grid}
    inputs = task.split._asdict() | settings | {"features": _count_features(task.split)}
    script += """
    list(fit_seconds = fit_seconds, curve_seconds = curve_seconds, risks = risks,
         model_bytes = length(serialize(model, NULL)), survival = survival)"""
    found = run_r(script, inputs, [package])
    return Run(*(found[name][()] for name in Run._fields))


# grf's default `alpha` never splits where events are rare, and it has no risk of its own.
GRF = """
fit_seconds <- seconds(model <- survival_forest(
  X, time, event, num.trees = trees, mtry = features, min.node.size = leaf, honesty = FALSE,
  sample.fraction = 0.632, alpha = 0, fast.logrank = TRUE, compute.oob.predictions = FALSE,
  num.threads = threads, seed = 1))
curve_seconds <- seconds(
  survival <- predict(model, X_test, failure.times = grid, num.threads = threads)$predictions)
risks <- -rowSums(survival)
"""
RANGER = """
colnames(X) <- colnames(X_test) <- paste0("x", seq_len(ncol(X)))
fit_seconds <- seconds(model <- ranger(
  x = X, y = cbind(time, event), num.trees = trees, mtry = features, min.bucket = leaf,
  min.node.size = 2 * leaf, oob.error = FALSE, num.threads = threads, seed = 1, verbose = FALSE))
curve_seconds <- seconds({
  whole <- predict(model, X_test, num.threads = threads)
  survival <- cbind(1, whole$survival)[, 1 + findInterval(grid, whole$unique.death.times)]
})
risks <- rowSums(whole$chf)
"""

LIBRARIES: dict[str, Callable[[Task], Run]] = {
    "fastforest": run_fastforest,
    "scikit-survival": run_scikit_survival,
    "comprisk": run_comprisk,
    "grf": partial(_run_in_r, "grf", GRF),
    "ranger": partial(_run_in_r, "ranger", RANGER),
}
MOST_ROWS = {"scikit-survival": 20_000, "ranger": 10_000}
"""Their time grows as the square of the rows, and is minutes beyond these."""
