"""Race `max_samples="balanced"` against imbalanced-learn's balanced random forest."""

import importlib
import statistics
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score

from benchmarks import harness
from benchmarks.data import synthetic
from benchmarks.data.datasets import load_arrays
from benchmarks.data.open_tables import MissingDataError
from benchmarks.data.problem import Problem
from benchmarks.report.markdown import results_table

DATASETS = ["kdd_protein", "adult", "rare_blobs"]
UNITS = {
    "Rare class": "percent",
    "Fit": "seconds",
    "Time beside ours": "ratio",
    **dict.fromkeys(["Recall", "Recall's SD", "AUC", "AUC's SD"], "score"),
}


def measure(problem: Problem, forest: Any, n_seeds: int) -> dict[str, float]:
    rare = np.bincount(problem.y_train).argmin()
    truth, seconds, recalls, areas = problem.y_test == rare, [], [], []
    for seed in range(n_seeds):
        model = forest(random_state=seed)
        seconds.append(harness.time_once(partial(model.fit, problem.X_train, problem.y_train))[1])
        shares = model.predict_proba(problem.X_test)
        recalls.append(recall_score(truth, shares.argmax(axis=1) == rare))
        areas.append(roc_auc_score(truth, shares[:, rare]))
    return {
        "Rare class": np.mean(problem.y_train == rare),
        "Fit": statistics.median(seconds),
        "Recall": np.mean(recalls),
        "Recall's SD": np.std(recalls, ddof=1),
        "AUC": np.mean(areas),
        "AUC's SD": np.std(areas, ddof=1),
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    add("--trees", type=harness.positive_integer, default=100, help="default: 100")
    add("--seeds", type=int, choices=range(2, 101), default=5, metavar="N", help="default: 5")
    options = parser.parse_args(arguments)
    ours = importlib.import_module("fastforest").RandomForestClassifier
    theirs = importlib.import_module("imblearn.ensemble").BalancedRandomForestClassifier
    shared = {"n_estimators": options.trees, "n_jobs": options.threads}
    same_draw = {"sampling_strategy": "all", "replacement": True, "bootstrap": False}
    forests = {
        "fastforest": partial(ours, max_samples="balanced", **shared),
        "imbalanced-learn": partial(theirs, **same_draw, **shared),
    }

    rows = []
    for name in options.datasets:
        try:
            if name == "rare_blobs":
                problem = synthetic.blobs(100_000, weights=[0.98], flip_y=0)
            else:
                problem = load_arrays(name, options.data_dir)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        found = {
            library: measure(problem, each, options.seeds) for library, each in forests.items()
        }
        for library, row in found.items():
            ratio = row["Fit"] / found["fastforest"]["Fit"]
            rows.append({"Data set": name, "Library": library, **row, "Time beside ours": ratio})
    if not rows:
        raise harness.BenchmarkError("none of the data sets is installed")
    note = (
        f"{options.trees} trees on {options.threads} threads. Recall of the rare class and AUC on "
        f"the test rows: their means and standard deviations over {options.seeds} seeds."
    )
    results = harness.write_table(
        options.results_dir, "balanced", rows, UNITS, note=note, packages=["imbalanced-learn"]
    )
    print(f"\n{results_table(results)}")
