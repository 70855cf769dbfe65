"""Race ForestImputer against scikit-learn's IterativeImputer with its random forest."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks import harness
from benchmarks.cases.explain import installed
from benchmarks.data.datasets import DATASETS
from benchmarks.report.markdown import results_table
from fastforest import ForestImputer

DEFAULT_DATASETS = ("california", "diamonds", "letters")
GAP_SHARE = 0.2
UNITS = {
    **dict.fromkeys(["Error", "Their error", "Error, new rows", "Theirs, new rows"], "score"),
    **dict.fromkeys(["Time", "Their time"], "seconds"),
    **dict.fromkeys(["Speed-up", "On one new row"], "ratio"),
}


def measure(imputer: Any, tables: Sequence[np.ndarray]) -> tuple[float, float, float, float]:
    """The errors on the training and the new rows, and the seconds for those and for one row."""
    rng, spreads = np.random.default_rng(0), tables[0].std(axis=0)
    train, new = (np.where(rng.random(X.shape) < GAP_SHARE, np.nan, X) for X in tables)

    def error(filled: np.ndarray, gappy: np.ndarray, whole: np.ndarray) -> float:
        errors = (filled - whole) / np.where(spreads > 0, spreads, 1)
        return float(np.sqrt(np.mean(errors[np.isnan(gappy)] ** 2)))

    with warnings.catch_warnings(action="ignore"):  # that the peer has not converged
        filled, seconds = harness.time_once(lambda: imputer.fit_transform(train))
    row = new[np.isnan(new).sum(axis=1) == 2][:1]
    return (
        error(filled, train, tables[0]),
        error(imputer.transform(new), new, tables[1]),
        seconds,
        harness.time_call(lambda: imputer.transform(row))[1],
    )


def race(tables: Sequence[np.ndarray], rounds: int, threads: int) -> dict[str, float]:
    forest = RandomForestRegressor(n_jobs=threads, random_state=0)
    theirs = measure(IterativeImputer(forest, max_iter=rounds, random_state=0), tables)
    ours = measure(ForestImputer(n_jobs=threads, random_state=0), tables)
    return {
        "Error": ours[0],
        "Their error": theirs[0],
        "Error, new rows": ours[1],
        "Theirs, new rows": theirs[1],
        "Time": ours[2],
        "Their time": theirs[2],
        "Speed-up": theirs[2] / ours[2],
        "On one new row": theirs[3] / ours[3],
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add, count = parser.add_argument, harness.positive_integer
    add("--datasets", nargs="+", choices=DATASETS, default=DEFAULT_DATASETS, metavar="NAME")
    add("--rows", type=count, default=2_000, help="to fit on, and new ones; default: 2000")
    add("--peer-rounds", type=count, default=3, help="default: 3, as ours; its own default is 10")
    options = parser.parse_args(arguments)
    rows = []
    for name, data in installed(options.datasets, options.data_dir):
        tables = [X[: options.rows].astype(float) for X in (data.X_train, data.X_test)]
        rows.append({"Data set": name} | race(tables, options.peer_rounds, options.threads))
    if not rows:
        raise harness.BenchmarkError("none of the data sets is installed")
    note = (
        f"{options.rows:,} rows with {GAP_SHARE:.0%} of the cells removed at random, 100 trees, "
        f"{options.threads} threads. IterativeImputer takes {options.peer_rounds} rounds, where "
        "its default is 10. Errors are root mean squares, in each column's standard deviations. "
        "Times are for `fit_transform`."
    )
    results = harness.write_table(options.results_dir, "imputation", rows, UNITS, note=note)
    print(results_table(results))
