"""Measure model files against scikit-learn's pickles of the same forest, and time the exports.

"The same forest" is our own trees as a scikit-learn estimator, so both files hold the same nodes.
"""

import pickle
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import fastforest
from benchmarks import harness
from benchmarks.data.datasets import DATASETS, load_arrays
from benchmarks.data.open_tables import MissingDataError
from benchmarks.report.markdown import results_table
from fastforest import export

EXPORTS = {
    "to_onnx": export.to_onnx,
    "to_treelite": export.to_treelite,
    "to_sklearn": export.to_sklearn,
    "to_text": export.to_text,
}
EXPORTED = ("adult", "california", "diamonds", "letters", "spam")
"""Exports take time in proportion to the nodes, so the largest forests would show nothing new."""
RATIOS = ("Smaller by", "Loads faster by")
FILE_UNITS = {
    **dict.fromkeys(["File", "Pickle"], "bytes"),
    **dict.fromkeys(["Save", "Load", "Load mapped", "Unpickle"], "seconds"),
    **dict.fromkeys(RATIOS, "ratio"),
}


def seconds(function: Any, *arguments: Any) -> float:
    return harness.time_call(partial(function, *arguments))[1]


def unpickle(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def measure_files(model: Any, rows: np.ndarray, folder: Path) -> dict[str, float]:
    ours, theirs = folder / "model.forest", folder / "model.pickle"
    with theirs.open("wb") as file:
        pickle.dump(export.to_sklearn(model), file, pickle.HIGHEST_PROTOCOL)
    save, load, peer = (
        seconds(model.save, ours),
        seconds(fastforest.load, ours),
        seconds(unpickle, theirs),
    )
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    if not np.array_equal(
        *(getattr(each, method)(rows) for each in (model, fastforest.load(ours)))
    ):
        raise harness.BenchmarkError("the loaded model predicts other bits")
    size, pickle_size = ours.stat().st_size, theirs.stat().st_size
    return {
        "File": size,
        "Pickle": pickle_size,
        "Smaller by": pickle_size / size,
        "Save": save,
        "Load": load,
        "Load mapped": seconds(fastforest.load, ours, True),
        "Unpickle": peer,
        "Loads faster by": peer / load,
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=DATASETS, default=DATASETS, metavar="NAME")
    add("--exported", nargs="+", choices=DATASETS, default=EXPORTED, metavar="NAME")
    add("--trees", type=harness.positive_integer, default=100, help="default: 100")
    options = parser.parse_args(arguments)

    for to_target in EXPORTS.values():  # so that no import is timed
        to_target(fastforest.DecisionTreeRegressor().fit([[0]], [0]))
    files: list[dict[str, Any]] = []
    exports = []
    for name in options.datasets:
        try:
            problem = load_arrays(name, options.data_dir)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        kind = getattr(fastforest, f"RandomForest{problem.estimator_suffix}")
        model = kind(options.trees, n_jobs=options.threads, random_state=0)
        model.fit(problem.X_train, problem.y_train)
        with tempfile.TemporaryDirectory() as folder:
            files.append({"Data set": name, **measure_files(model, problem.X_test, Path(folder))})
        if name in options.exported:
            times = {title: seconds(to_target, model) for title, to_target in EXPORTS.items()}
            exports.append({"Data set": name, **times})
    if not files:
        raise harness.BenchmarkError("none of the data sets is installed")
    means = {title: geometric_mean(row[title] for row in files) for title in RATIOS}
    files.append(dict.fromkeys(files[0]) | {"Data set": "Geometric mean", **means})

    note = f"{options.trees} full trees."
    for name, rows, units, more in (
        ("model-files", files, FILE_UNITS, "The pickle is scikit-learn's, of the same trees."),
        ("export", exports, dict.fromkeys(EXPORTS, "seconds"), "`to_text` writes one of them."),
    ):
        if not rows:
            continue
        results = harness.write_table(options.results_dir, name, rows, units, note=f"{note} {more}")
        print(f"\n{results_table(results)}")
