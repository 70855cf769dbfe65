"""Compare the boosted forests with LightGBM and the default forest, and measure `calibrate=True`.

The loss is the squared error or the Brier score on the test rows of the raw frames.
"""

import argparse
import importlib.util
import json
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.data.open_tables import OPEN_TABLES, MissingDataError, data_folder, load_frames
from benchmarks.data.problem import CLASSIFICATION, Problem, take_rows
from benchmarks.report.markdown import results_table

MOST_ROWS = 50_000
FEWER_ROWS = {"fashion_mnist": 2_000}
"""Early-stopped LightGBM takes hours on all of it."""
SMALL_SIZES, SMALL_SEEDS, SMALL_TEST_ROWS = (100, 1_000), 10, 5_000
EARLY_STOPPED = {"learning_rate": 0.05, "num_leaves": 63}
HELD_OUT, PATIENCE, MOST_ROUNDS = 0.15, 50, 3_000

RIVALS = {"forest": "Default forest", "default": "Default LightGBM", "stopped": "Early-stopped"}
TIME, OUT_OF_BAG = "Fit time against early-stopped", "Out of bag against test"
UNITS = {
    **dict.fromkeys([*RIVALS.values(), OUT_OF_BAG], "score"),
    **dict.fromkeys(["Rows", "Stages"], "count"),
    "Fit": "seconds",
    TIME: "ratio",
}

Measures = dict[str, float]


def loss(problem: Problem, predicted: np.ndarray, truth: np.ndarray, classes: Any = None) -> float:
    if problem.task != CLASSIFICATION:
        return float(np.mean(np.square(predicted - truth)))
    own = (predicted * (truth[:, None] == classes)).sum(axis=1)  # 0 for a class that training lacks
    return float(np.mean(np.square(predicted).sum(axis=1) - 2 * own + 1))


def measure(problem: Problem, fit: Callable[[], Any]) -> Measures:
    model, seconds = harness.time_once(fit)
    classes, truth = getattr(model, "classes_", None), problem.y_test
    predicted = (model.predict if classes is None else model.predict_proba)(problem.X_test)
    found = {"seconds": seconds, "loss": loss(problem, predicted, truth, classes)}
    if classes is not None:
        rarest = min(np.intersect1d(classes, truth), key=np.bincount(problem.y_train).__getitem__)
        found["zeros"] = np.mean(predicted[truth == rarest, classes.searchsorted(rarest)] == 0)
    if hasattr(model, "n_stages_"):
        left_out = model.oob_prediction_ if classes is None else model.oob_decision_function_
        found["out of bag"] = loss(problem, left_out, problem.y_train, classes)
        found["stages"] = model.n_stages_
    return found


def fit_early_stopped(lightgbm: Any, problem: Problem, **settings: Any) -> Any:
    """The rows are in random order, so the last ones are a fair sample."""
    kind, X, y = (
        getattr(lightgbm, f"LGBM{problem.estimator_suffix}"),
        problem.X_train,
        problem.y_train,
    )
    cut, settings = round((1 - HELD_OUT) * len(y)), settings | EARLY_STOPPED
    trial = kind(n_estimators=MOST_ROUNDS, **settings).fit(
        X[:cut],
        y[:cut],
        eval_set=[(X[cut:], y[cut:])],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return kind(n_estimators=trial.best_iteration_, **settings).fit(X, y)


def contender(name: str, problem: Problem, threads: int, seed: int) -> Callable[[], Any]:
    """What fits it. Its library is imported here, so that the clock does not count that."""
    settings: dict[str, Any] = {"n_jobs": threads, "random_state": seed}
    if name in ("default", "stopped"):
        library, family = importlib.import_module("lightgbm"), "LGBM"
        settings["verbose"] = -1
    else:
        library = importlib.import_module("fastforest")
        family = "BoostedForest" if name == "boosted" else "RandomForest"
        settings |= {"calibrate": True} if name == "calibrated" else {}
    if name == "stopped":
        return lambda: fit_early_stopped(library, problem, **settings)
    model = getattr(library, family + problem.estimator_suffix)(**settings)
    return lambda: model.fit(problem.X_train, problem.y_train)


def with_rows(problem: Problem, count: int, seed: int) -> Problem:
    rows = np.random.RandomState(seed).permutation(len(problem.y_train))[:count]
    return replace(problem, X_train=take_rows(problem.X_train, rows), y_train=problem.y_train[rows])


class Table:
    """Measures contenders on one table, and keeps each run in a file, for `--resume`."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options = name, options
        self.problem = load_frames(name, options.data_dir)
        self.n_rows = min(len(self.problem.y_train), FEWER_ROWS.get(name, MOST_ROWS))

    def run(self, name: str, n_rows: int, seed: int) -> Measures:
        threads, folder = self.options.threads, data_folder(self.options.data_dir) / "boosted"
        path = folder / f"{name}-{self.name}-{n_rows}-{seed}-{threads}.json"
        if not (self.options.resume and path.exists()):
            problem = with_rows(self.problem, n_rows, seed)
            if n_rows < self.n_rows:
                rows = slice(SMALL_TEST_ROWS)
                problem = replace(problem, X_test=problem.X_test[rows], y_test=problem.y_test[rows])
            with warnings.catch_warnings(action="ignore"):  # small tables lack most levels
                harness.write_json(path, measure(problem, contender(name, problem, threads, seed)))
        return json.loads(path.read_text(encoding="utf-8"))

    def runs(self, names: Sequence[str], n_rows: int, n_seeds: int) -> dict[str, Any]:
        """For each contender and measure, an array over the seeds. Contenders take turns."""
        each = [{name: self.run(name, n_rows, seed) for name in names} for seed in range(n_seeds)]
        return {
            name: {key: np.array([runs[name][key] for runs in each]) for key in each[0][name]}
            for name in names
        }


def ratio(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float(ours.mean() / theirs.mean())


def main_row(table: Table) -> dict[str, Any]:
    runs = table.runs(["boosted", *RIVALS], table.n_rows, table.options.seeds)
    ours = runs["boosted"]
    return {
        "Data set": table.name,
        "Rows": table.n_rows,
        **{title: ratio(ours["loss"], runs[name]["loss"]) for name, title in RIVALS.items()},
        OUT_OF_BAG: ratio(ours["out of bag"], ours["loss"]),
        "Stages": round(ours["stages"].mean()),
        "Fit": ours["seconds"].mean(),
        TIME: ratio(ours["seconds"], runs["stopped"]["seconds"]),
    }


def small_row(table: Table) -> dict[str, Any]:
    row: dict[str, Any] = {"Data set": table.name}
    for size in (size for size in SMALL_SIZES if size < table.n_rows):
        runs = table.runs(["boosted", "forest"], size, SMALL_SEEDS)
        ours, theirs = runs["boosted"]["loss"], runs["forest"]["loss"]
        error = np.std(ours - theirs, ddof=1) / np.sqrt(SMALL_SEEDS) / theirs.mean()
        row[f"{size:,} rows"] = f"{ratio(ours, theirs):.3f} ± {error:.3f}"
        row[f"Out of bag, {size:,}"] = f"{ratio(runs['boosted']['out of bag'], ours):.3f}"
    return row


def calibrated_row(table: Table) -> dict[str, Any]:
    ours, theirs = table.runs(["calibrated", "forest"], table.n_rows, table.options.seeds).values()
    return {
        "Data set": table.name,
        "Brier score": ratio(ours["loss"], theirs["loss"]),
        "Fit time": ratio(ours["seconds"], theirs["seconds"]),
        "Zeros without": theirs["zeros"].mean(),
        "Zeros with": ours["zeros"].mean(),
    }


def summary(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    titles = {
        RIVALS["forest"]: "Loss against the default forest",
        RIVALS["default"]: "Loss against default LightGBM",
        RIVALS["stopped"]: "Loss against early-stopped LightGBM",
        TIME: "Fit time against early-stopped LightGBM",
    }
    lines = []
    for key, title in titles.items():
        worst = max(rows, key=lambda row, key=key: row[key])
        lines.append(
            {
                "Boosted forest": title,
                "Geometric mean": f"{geometric_mean(row[key] for row in rows):.2f}x",
                "Median": f"{median(row[key] for row in rows):.2f}x",
                "Worst": f"{worst[key]:.2f}x ({worst['Data set']})",
                "Tables where it loses": f"{sum(row[key] > 1 for row in rows)} of {len(rows)}",
            }
        )
    return lines


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=OPEN_TABLES, default=list(OPEN_TABLES), metavar="NAME")
    add("--seeds", type=harness.positive_integer, default=3, help="default: 3")
    add("--resume", action="store_true", help="take the runs that an earlier call finished")
    options = parser.parse_args(arguments)
    if importlib.util.find_spec("lightgbm") is None:
        raise harness.BenchmarkError(f"needs lightgbm: {harness.INSTALL_EXTRA}")

    rows, small, calibrated = [], [], []
    for name in options.datasets:
        try:
            table = Table(name, options)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        rows.append(main_row(table))
        small += [small_row(table)] if table.n_rows > SMALL_SIZES[0] else []
        calibrated += [calibrated_row(table)] if table.problem.task == CLASSIFICATION else []
    if not rows:
        raise harness.BenchmarkError("none of the data sets is installed")
    runs = f"Means of {options.seeds} seeds, on {options.threads} threads. Lower is better."
    calibrated_units = {"Brier score": "score", "Fit time": "ratio"}
    calibrated_units |= dict.fromkeys(["Zeros without", "Zeros with"], "percent")
    for name, lines, units, note in (
        ("boosted-summary", summary(rows), {}, runs),
        ("boosted", rows, UNITS, runs),
        ("boosted-small", small, {}, f"Means of {SMALL_SEEDS} seeds, ± one standard error."),
        ("calibrate", calibrated, calibrated_units, runs),
    ):
        results = harness.write_table(
            options.results_dir, name, lines, units, note=note, packages=["lightgbm"]
        )
        print(f"\n{results_table(results)}")
