"""Race the isolation forest and the embedding against scikit-learn's."""

import importlib
import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import harness
from benchmarks.report.markdown import results_table

N_COLUMNS = 20
UNITS = {
    "Rows": "count",
    "fastforest": "seconds",
    "scikit-learn": "seconds",
    "Speed-up": "ratio",
    "AUC": "score",
    "scikit-learn's AUC": "score",
}


def with_anomalies(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Five clusters, in which one row in a hundred is a little more widely spread."""
    random = np.random.default_rng(0)
    is_anomaly = random.random(n_rows) < 0.01
    X = random.standard_normal((n_rows, N_COLUMNS), np.float32)
    X[is_anomaly] *= 1.6
    return X + random.standard_normal((5, N_COLUMNS), np.float32)[np.arange(n_rows) % 5], is_anomaly


def isolate(library: Any, X: np.ndarray, **parameters: Any) -> np.ndarray:
    return library.IsolationForest(**parameters).fit(X).score_samples(X)


def embed(library: Any, X: np.ndarray, **parameters: Any) -> None:
    library.RandomTreesEmbedding(**parameters).fit_transform(X)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    parser.add_argument("--rows", type=harness.positive_integer, default=1_000_000)
    parser.add_argument("--seeds", type=harness.positive_integer, default=3, help="default: 3")
    options = parser.parse_args(arguments)
    joblib = importlib.import_module("joblib")
    libraries = [importlib.import_module(name) for name in ("fastforest", "sklearn.ensemble")]
    cases = [("IsolationForest", isolate, n) for n in (options.rows // 100, options.rows)]
    cases += [("RandomTreesEmbedding", embed, n) for n in (options.rows // 100, options.rows // 10)]

    rows = []
    for name, run, n_rows in cases:
        print(f"measuring {name} on {n_rows:,} rows", flush=True)
        X, is_anomaly = with_anomalies(n_rows)
        seconds: list[list[float]] = [[], []]
        areas: list[list[float]] = [[], []]
        for seed in range(options.seeds):
            for library, times, found in zip(libraries, seconds, areas, strict=True):
                call = partial(run, library, X, n_jobs=options.threads, random_state=seed)
                # scikit-learn scores on one thread unless joblib is told otherwise.
                with joblib.parallel_config("threading", n_jobs=options.threads):
                    scores, elapsed = harness.time_once(call)
                times.append(elapsed)
                if scores is not None:
                    found.append(roc_auc_score(is_anomaly, -scores))
        ours, theirs = map(statistics.median, seconds)
        figures = [n_rows, ours, theirs, theirs / ours]
        figures += [statistics.mean(found) if found else None for found in areas]
        rows.append({"Estimator": name, **dict(zip(UNITS, figures, strict=True))})
    note = (
        f"`fit` and `score_samples`, or `fit_transform`, with the default parameters on "
        f"{options.threads} threads. {N_COLUMNS} columns in five clusters, where 1% of the rows "
        f"are spread 1.6 times as widely. The median time and mean AUC of {options.seeds} seeds."
    )
    results = harness.write_table(options.results_dir, "unsupervised", rows, UNITS, note=note)
    print(f"\n{results_table(results)}")
