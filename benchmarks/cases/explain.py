"""Time SHAP values against shap's, permutation importance against the fit, and proximities.

Also count how often the test of importances finds noise and a weak signal.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastforest
from benchmarks import harness
from benchmarks.data import synthetic
from benchmarks.data.datasets import DATASETS, load_arrays
from benchmarks.data.open_tables import MissingDataError
from benchmarks.data.problem import CLASSIFICATION, Problem
from benchmarks.report.markdown import results_table
from fastforest import explain, export

PARTS = ("shap", "importance", "proximity", "test")
SHAP_DATASETS = ("california", "spam", "adult")
PROXIMITY_DATASETS = ("blobs", "kdd_protein")
IMPORTANCE_DATASETS = ("california", "spam", "adult", "letters", "khan", "fertility", "blobs")
TEST_DESIGNS = ("noise", "two classes of noise", "signal", "two classes", "skewed", "groups")
UNITS = {
    **dict.fromkeys(["shap, a row", "Ours, a row"], "seconds"),
    **dict.fromkeys(["Fit", "Importance", "Curve", "Time"], "seconds"),
    **dict.fromkeys(["Speed-up", "On one thread"], "ratio"),
    **dict.fromkeys(["Share of the fit", "Noise", "Correlated noise", "40 levels"], "percent"),
    **dict.fromkeys(["Weak signal", "Any false discovery"], "percent"),
    **dict.fromkeys(["`outlier_scores`", "`oob_proximity`", "One new row"], "seconds"),
    "Rows": "count",
    "Peak memory": "bytes",
}


def new_forest(problem: Problem, trees: int, threads: int) -> Any:
    estimator = getattr(fastforest, f"RandomForest{problem.estimator_suffix}")
    return estimator(trees, n_jobs=threads, random_state=0)


def race_shap(model: Any, problem: Problem, n_rows: int, n_peer_rows: int) -> dict[str, Any]:
    import shap

    model.fit(problem.X_train, problem.y_train)
    rows, few = problem.X_test[:n_rows], problem.X_test[: min(n_rows, n_peer_rows)]
    explainer = shap.TreeExplainer(export.to_sklearn(model))
    theirs, peer = harness.time_call(lambda: explainer.shap_values(few, check_additivity=False))
    ours, seconds = harness.time_call(lambda: explain.shap_values(model, rows))
    model.set_params(n_jobs=1)
    alone = harness.time_call(lambda: explain.shap_values(model, rows))[1]
    predict = model.predict_proba if problem.task == CLASSIFICATION else model.predict
    gap = np.abs(ours.base_values + ours.values.sum(axis=1) - predict(rows)).max()
    peer, seconds, alone = peer / len(few), seconds / len(rows), alone / len(rows)
    return {
        "shap, a row": peer,
        "Ours, a row": seconds,
        "Speed-up": peer / seconds,
        "On one thread": peer / alone,
        "Largest difference": f"{np.abs(ours.values[: len(few)] - theirs).max():.0e}",
        "Largest gap to the prediction": f"{gap:.0e}",
    }


def time_out_of_bag(model: Any, problem: Problem) -> dict[str, float]:
    X, y = problem.X_train, problem.y_train
    fit = harness.time_call(lambda: model.fit(X, y))[1]
    importance = harness.time_call(lambda: explain.oob_importance(model, X, y))[1]
    curve = harness.time_call(lambda: explain.oob_curve(model, X, y))[1]
    return {
        "Fit": fit,
        "Importance": importance,
        "Share of the fit": importance / fit,
        "Curve": curve,
    }


def measure_proximity(
    name: str, n_rows: int, trees: int, threads: int, data_dir: Path | None
) -> dict[str, Any]:
    problem = synthetic.blobs(n_rows) if name == "blobs" else load_arrays(name, data_dir)
    X, y = problem.X_train[:n_rows], problem.y_train[:n_rows]
    model = new_forest(problem, trees, threads).fit(X, y)
    cost = harness.measure(lambda: explain.proximity(model, X))
    calls = {
        "`outlier_scores`": lambda: explain.outlier_scores(model, X, y),
        "`oob_proximity`": lambda: explain.oob_proximity(model, X, y),
        "One new row": lambda: explain.proximity(model, problem.X_test[:1], reference=X),
    }
    row = {"Data set": name, "Rows": len(X), "Time": cost.seconds, "Peak memory": cost.peak_bytes}
    return row | {title: harness.time_call(call)[1] for title, call in calls.items()}


def simulate_test(design: str, seed: int, threads: int) -> explain.ImportanceTest:
    """Column 0 is strong and 1 is weak, 2 to 5 are correlated, 6 has levels, and 7 is binary."""
    rng = np.random.default_rng(seed)
    X, groups = rng.normal(size=(300, 10)), None
    X[:, 2:6] += 2 * rng.normal(size=(300, 1))
    X[:, 6], X[:, 7] = rng.integers(40, size=300), X[:, 7] > 0
    y = rng.normal(size=300) + ("noise" not in design) * (X[:, 0] + 0.25 * X[:, 1])
    if design == "groups":  # 100 subjects, each with a few rows that differ only in the last column
        groups = np.repeat(np.arange(100), rng.integers(1, 6, 100))
        X, y = X[groups], y[groups] + 0.3 * rng.normal(size=len(groups))
        X[:, -1] = rng.normal(size=len(groups))
    y = y > 0 if "classes" in design else np.exp(y) if design == "skewed" else y
    kind = getattr(fastforest, f"RandomForest{'Classifier' if y.dtype == bool else 'Regressor'}")
    model = kind(30, categorical_features=[6], n_jobs=threads, random_state=seed)
    return explain.importance_test(model, X, y, row_groups=groups)


def count_findings(design: str, n_tables: int, threads: int) -> dict[str, Any]:
    results = [simulate_test(design, seed, threads) for seed in range(n_tables)]
    found = np.array([result.p_values < 0.05 for result in results])
    first = 0 if "noise" in design else 2
    return {
        "Target": design,
        "Noise": found[:, first:].mean(),
        "Correlated noise": found[:, 2:6].mean(),
        "40 levels": found[:, 6].mean(),
        "Weak signal": found[:, 1].mean() if first else None,
        "Any false discovery": np.mean([min(r.adjusted_p_values[first:]) < 0.05 for r in results]),
    }


def installed(names: Sequence[str], data_dir: Path | None) -> Iterator[tuple[str, Problem]]:
    for name in names:
        try:
            yield name, load_arrays(name, data_dir)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add, count = parser.add_argument, harness.positive_integer
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--datasets", nargs="+", choices=DATASETS, metavar="NAME")
    add("--trees", type=count, default=100, help="default: 100")
    add("--shap-rows", type=count, default=512, help="that we explain; default: 512")
    add("--peer-rows", type=count, default=16, help="that shap explains; default: 16")
    add("--proximity-rows", type=count, nargs="+", default=[10_000, 40_000, 100_000], metavar="N")
    add("--test-tables", type=count, default=100, help="of each design; default: 100")
    options = parser.parse_args(arguments)
    sizes = options.trees, options.threads

    for part in options.parts:
        note = f"{options.trees} full trees on {options.threads} threads."
        if part == "shap":
            note += (
                f" shap uses one thread; it explains {options.peer_rows} test rows, not counting"
                f" its set-up, and we explain {options.shap_rows}."
            )
            rows = [
                {"Data set": name}
                | race_shap(new_forest(data, *sizes), data, options.shap_rows, options.peer_rows)
                for name, data in installed(options.datasets or SHAP_DATASETS, options.data_dir)
            ]
        elif part == "importance":
            names = options.datasets or IMPORTANCE_DATASETS
            rows = [
                {"Data set": name} | time_out_of_bag(new_forest(data, *sizes), data)
                for name, data in installed(names, options.data_dir)
            ]
        elif part == "test":
            note = (
                f"Shares of p-values under 0.05 in {options.test_tables} simulated tables of about "
                "300 x 10, with 30 trees. The weak column has a quarter of the strong one's effect."
                " A false discovery is a column of noise with an adjusted p-value under 0.05."
            )
            rows = [count_findings(d, options.test_tables, options.threads) for d in TEST_DESIGNS]
        else:
            note += (
                " The time and memory are those of `proximity`, beyond the model and the data. One"
                " new row has all the others as its `reference`. kdd_protein has huge leaves."
            )
            names = installed(options.datasets or PROXIMITY_DATASETS, options.data_dir)
            rows = [
                harness.in_fresh_process(measure_proximity, name, n_rows, *sizes, options.data_dir)
                for name, _ in names
                for n_rows in options.proximity_rows
            ]
        if not rows:
            raise harness.BenchmarkError("none of the data sets is installed")
        units = {title: UNITS[title] for title in rows[0] if title in UNITS}
        results = harness.write_table(
            options.results_dir, f"explain-{part}", rows, units, note=note, packages=["shap"]
        )
        print(f"\n{results_table(results)}", flush=True)
