"""Time SHAP values against shap's, permutation importance against the fit, and proximities."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastforest
from benchmarks import harness, synthetic
from benchmarks.datasets import DATASETS, load_arrays
from benchmarks.markdown import results_table
from benchmarks.open_tables import MissingDataError
from benchmarks.problem import CLASSIFICATION, Problem
from fastforest import explain, export

PARTS = ("shap", "importance", "proximity")
SHAP_DATASETS = ("california", "spam", "adult")
IMPORTANCE_DATASETS = ("california", "spam", "adult", "letters", "khan", "fertility", "blobs")
UNITS = {
    **dict.fromkeys(["shap, a row", "Ours, a row"], "seconds"),
    **dict.fromkeys(["Fit", "Importance", "Curve", "Time"], "seconds"),
    **dict.fromkeys(["Speed-up", "On one thread"], "ratio"),
    "Share of the fit": "percent",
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


def measure_proximity(n_rows: int, trees: int, threads: int) -> dict[str, Any]:
    problem = synthetic.blobs(n_rows)
    model = new_forest(problem, trees, threads).fit(problem.X_train, problem.y_train)
    cost = harness.measure(lambda: explain.proximity(model, problem.X_train, top_k=10))
    return {"Rows": cost.value.shape[0], "Time": cost.seconds, "Peak memory": cost.peak_bytes}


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
    add("--proximity-rows", type=count, default=200_000, help="default: 200000")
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
        else:
            note += " The top 10 for each row of blobs; memory is beyond the model and the data."
            rows = [harness.in_fresh_process(measure_proximity, options.proximity_rows, *sizes)]
        if not rows:
            raise harness.BenchmarkError("none of the data sets is installed")
        units = {title: UNITS[title] for title in rows[0] if title in UNITS}
        results = harness.write_table(
            options.results_dir, f"explain-{part}", rows, units, note=note, packages=["shap"]
        )
        print(f"\n{results_table(results)}", flush=True)


if __name__ == "__main__":
    harness.run_script(main)
