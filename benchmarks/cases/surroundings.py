"""Time what surrounds fit and predict, beside scikit-learn: import, out of bag, a grid search."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType

import sklearn.ensemble
from sklearn.model_selection import GridSearchCV

import fastforest
from benchmarks import harness
from benchmarks.data.synthetic import blobs
from benchmarks.report.markdown import results_table

ROWS, GRID_ROWS = 20_000, 300
GRID = {"max_features": [2, 5, 10], "min_samples_leaf": [1, 5]}
UNITS = {"fastforest": "seconds", "scikit-learn": "seconds", "Speed": "ratio"}


def time_library(library: ModuleType, threads: int) -> dict[str, float]:
    problem, small = blobs(ROWS), blobs(GRID_ROWS, n_clusters_per_class=2)
    make = partial(library.RandomForestClassifier, n_jobs=threads, random_state=0)
    forest = make().fit(problem.X_train, problem.y_train)
    # Both are worked out once and kept, so only a first use tells their cost.
    seconds = {
        "First `feature_importances_`": harness.time_once(lambda: forest.feature_importances_)[1],
        "First `apply`": harness.time_once(lambda: forest.apply(problem.X_test))[1],
    }
    command = [sys.executable, "-c", f"import {library.__name__}"]
    calls: dict[str, Callable[[], object]] = {
        "`apply`": lambda: forest.apply(problem.X_test),
        "`decision_path`": lambda: forest.decision_path(problem.X_test),
        "Fit": lambda: make().fit(problem.X_train, problem.y_train),
        "Fit with `oob_score`": lambda: make(oob_score=True).fit(problem.X_train, problem.y_train),
        "`GridSearchCV`": lambda: GridSearchCV(make(), GRID).fit(small.X_train, small.y_train),
        "Start Python and import": lambda: subprocess.run(command, check=True),
    }
    return seconds | harness.time_in_turns(calls)


def main(arguments: Sequence[str] | None = None) -> None:
    options = harness.script_parser(__doc__).parse_args(arguments)
    ours, theirs = (time_library(each, options.threads) for each in (fastforest, sklearn.ensemble))
    rows = [
        {"": name, "fastforest": seconds, "scikit-learn": theirs[name]}
        | {"Speed": theirs[name] / seconds}
        for name, seconds in ours.items()
    ]
    note = (
        f"100 trees on {ROWS:,} x 28, {options.threads} threads. The grid search is 6 settings by "
        f"5 folds on {GRID_ROWS} rows."
    )
    results = harness.write_table(options.results_dir, "surroundings", rows, UNITS, note=note)
    print(results_table(results))
