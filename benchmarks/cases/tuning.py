"""Measure what `fastforest.tune` gains over the defaults, and what its search costs.

With --ydf it also scores YDF's random forest with its own defaults, which takes minutes a table.
"""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks import harness
from benchmarks.data.open_tables import OPEN_TABLES, MissingDataError, load_frames
from benchmarks.data.problem import CLASSIFICATION, Problem
from benchmarks.report.markdown import results_table

DEFAULT_DATASETS = [name for name in OPEN_TABLES if name != "fashion_mnist"]
UNITS = {
    **dict.fromkeys(["Defaults", "Tuned", "YDF's defaults"], "score"),
    **dict.fromkeys(["Default fit", "Tuning"], "seconds"),
    "Search in default fits": "ratio",
    "Trials": "count",
}
NOTE = (
    "Accuracy or R² on the test rows of the raw frames. The search is the time of `tune` less that "
    "of one fit with the settings it chose, which are `max_features`, `min_samples_leaf` and "
    "`max_samples`."
)


def measure_tuning(problem: Problem, threads: int, seed: int) -> dict[str, Any]:
    library = importlib.import_module("fastforest")
    forest = getattr(library, f"RandomForest{problem.estimator_suffix}")
    model, X, y = forest(n_jobs=threads, random_state=seed), problem.X_train, problem.y_train
    default, tuned = clone(model).fit(X, y), library.tune(model, X, y)
    calls = {
        "default": lambda: clone(model).fit(X, y),
        "tuning": lambda: library.tune(model, X, y),
        "final": lambda: clone(tuned).fit(X, y),
    }
    default_seconds, tuning_seconds, final_seconds = harness.time_in_turns(calls).values()
    return {
        "Settings": ", ".join(map(str, tuned.best_params_.values())),
        "Trials": len(tuned.trials_),
        "Default fit": default_seconds,
        "Tuning": tuning_seconds,
        "Search in default fits": (tuning_seconds - final_seconds) / default_seconds,
        "Defaults": problem.score(default.predict(problem.X_test)),
        "Tuned": problem.score(tuned.predict(problem.X_test)),
    }


def score_ydf(problem: Problem, threads: int) -> float:
    import ydf

    def as_text(frame: Any) -> Any:  # YDF takes text for categories, and "" for a gap.
        names = frame.select_dtypes("category")
        columns = {name: frame[name].astype(str).where(frame[name].notna(), "") for name in names}
        return frame.assign(**{name: column.astype(object) for name, column in columns.items()})

    ydf.verbose(0)
    problem, classifies = problem.with_features(as_text), problem.task == CLASSIFICATION
    task = ydf.Task.CLASSIFICATION if classifies else ydf.Task.REGRESSION
    learner = ydf.RandomForestLearner(
        label="target", task=task, num_threads=threads, compute_oob_performances=False
    )
    model = learner.train(problem.X_train.assign(target=problem.y_train))
    values = model.predict(problem.X_test)
    if classifies:
        positions = (values > 0.5).astype(int) if values.ndim == 1 else values.argmax(axis=1)
        values = np.array(model.label_classes()).astype(int)[positions]
    return problem.score(values)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=OPEN_TABLES, default=DEFAULT_DATASETS, metavar="NAME")
    add("--ydf", nargs="*", choices=OPEN_TABLES, metavar="NAME", help="on these tables, or all")
    add("--seed", type=int, default=0, help="default: 0")
    options = parser.parse_args(arguments)

    rows = []
    for name in options.datasets:
        try:
            problem = load_frames(name, options.data_dir)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        rows.append({"Data set": name, **measure_tuning(problem, options.threads, options.seed)})
        if options.ydf is not None and name in (options.ydf or OPEN_TABLES):
            rows[-1]["YDF's defaults"] = score_ydf(problem, options.threads)
    if not rows:
        raise harness.BenchmarkError("none of the data sets is installed")
    note = f"{NOTE} {options.threads} threads."
    results = harness.write_table(
        options.results_dir, "tuning", rows, UNITS, note=note, packages=["ydf"]
    )
    print(f"\n{results_table(results)}")
