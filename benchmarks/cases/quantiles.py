"""Race the quantile forest against quantile-forest, and check its intervals on the test rows."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.metrics import mean_pinball_loss

from benchmarks import harness
from benchmarks.data.datasets import load_arrays
from benchmarks.data.open_tables import OPEN_TABLES, MissingDataError
from benchmarks.data.problem import REGRESSION, Problem
from benchmarks.report.markdown import results_table

DATASETS = [name for name, table in OPEN_TABLES.items() if table.task == REGRESSION]
QUANTILES = [0.05, 0.5, 0.95]
COVERAGES = (0.5, 0.9, 0.99)
RACE_UNITS = {
    "Fit": "seconds",
    "Predict": "seconds",
    "Time beside ours": "ratio",
    "Pinball loss": "score",
}
COVERAGE_UNITS = dict.fromkeys([f"{coverage:.0%} interval" for coverage in COVERAGES], "percent")


def race(problem: Problem, model: Any, predict: Callable[[Any], np.ndarray]) -> dict[str, float]:
    fit_seconds = harness.time_call(lambda: model.fit(problem.X_train, problem.y_train))[1]
    # Once only: a second call would find the index that the first one builds.
    values, predict_seconds = harness.time_once(lambda: predict(model))
    losses = [
        mean_pinball_loss(problem.y_test, column, alpha=quantile)
        for quantile, column in zip(QUANTILES, values.T, strict=True)
    ]
    return {"Fit": fit_seconds, "Predict": predict_seconds, "Pinball loss": np.mean(losses)}


def compare(problem: Problem, ours: Any) -> list[dict[str, Any]]:
    from quantile_forest import RandomForestQuantileRegressor

    shared = {"n_estimators": ours.n_estimators, "n_jobs": ours.n_jobs, "random_state": 0}
    alike = {"min_samples_leaf": ours.min_samples_leaf, "max_samples_leaf": None}
    X = problem.X_test
    rows = {"fastforest": race(problem, ours, lambda model: model.predict_quantiles(X, QUANTILES))}
    for name, parameters in ("its defaults", {}), ("our leaf size", alike):
        peer = RandomForestQuantileRegressor(**shared, **parameters)
        rows[f"quantile-forest, {name}"] = race(problem, peer, lambda m: m.predict(X, QUANTILES))
    seconds = {name: row["Fit"] + row["Predict"] for name, row in rows.items()}
    return [
        {"Library": name, **row, "Time beside ours": seconds[name] / seconds["fastforest"]}
        for name, row in rows.items()
    ]


def coverages(problem: Problem, fitted: Any) -> dict[str, float]:
    shares = []
    for coverage in COVERAGES:
        low, high = fitted.predict_interval(problem.X_test, coverage).T
        shares.append(np.mean((low <= problem.y_test) & (problem.y_test <= high)))
    return dict(zip(COVERAGE_UNITS, shares, strict=True))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=DATASETS, default=["california", "diamonds"])
    add("--trees", type=harness.positive_integer, default=100, help="default: 100")
    options = parser.parse_args(arguments)
    forest = importlib.import_module("fastforest").QuantileForestRegressor

    races, intervals = [], []
    for name in options.datasets:
        try:
            problem = load_arrays(name, options.data_dir)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        ours = forest(options.trees, n_jobs=options.threads, random_state=0)
        races += [{"Data set": name, **row} for row in compare(problem, ours)]
        intervals.append({"Data set": name, **coverages(problem, ours)})
    if not races:
        raise harness.BenchmarkError("none of the data sets is installed")

    note = f"{options.trees} trees on {options.threads} threads."
    for name, rows, units, lead in (
        ("quantiles-race", races, RACE_UNITS, f"The test rows' quantiles {QUANTILES}."),
        ("quantiles-coverage", intervals, COVERAGE_UNITS, "The share of test rows covered."),
    ):
        results = harness.write_table(
            options.results_dir,
            name,
            rows,
            units,
            note=f"{lead} {note}",
            packages=["quantile-forest"],
        )
        print(f"\n{results_table(results)}")
