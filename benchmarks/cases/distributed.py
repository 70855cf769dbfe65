"""Compare Dask fits with a local one on label-sorted rows, also when a worker is killed.

It starts --threads worker processes of one thread each on 127.0.0.1.
"""

import logging
import math
import os
import signal
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.data import large_rows
from benchmarks.harness import BenchmarkError, positive_integer
from benchmarks.report.markdown import results_table
from fastforest._streaming.tree_groups import GROUP_BYTES

PARTITIONS = 16
KILL_AFTER = 0.4  # Of the time of an undisturbed fit.
BILLION = 10**9
ESTIMATED_WORKERS, ESTIMATED_THREADS = (4, 16, 64), 8
STORAGE_BYTES_PER_SECOND = 200e6
UNITS = {"Fit": "seconds", "Accuracy": "score", "Gap to local": "score"}
ESTIMATE_UNITS = {
    **dict.fromkeys(["Workers", "Passes"], "count"),
    **dict.fromkeys(["Storage", "Work on passes", "Growing", "Estimated fit"], "seconds"),
}


def on_disk(array: np.ndarray, folder: Path) -> Any:
    """A Dask array whose partitions the workers read from files."""
    import dask.array

    chunks = (math.ceil(len(array) / PARTITIONS), *array.shape[1:])
    with dask.config.set(scheduler="sync"):
        dask.array.to_npy_stack(folder, dask.array.from_array(array, chunks, name=False))
    return dask.array.from_npy_stack(folder, mmap_mode=None)


def fit_while_killing(fit: Any, client: Any, seconds: float) -> None:
    victim = min(client.run(os.getpid).values())
    killer = threading.Timer(seconds, os.kill, (victim, signal.SIGKILL))
    killer.start()
    try:
        fit()
        if not killer.finished.is_set():
            raise BenchmarkError("the fit ended before a worker was killed: use more --trees")
    finally:
        killer.cancel()


def estimate(options: Any, pass_seconds: float, fit_seconds: float) -> list[dict[str, Any]]:
    """Scales the measured thread-seconds of a pass and of a tree to a billion rows."""
    row_bytes = 4 * large_rows.COLUMNS + 8
    trees_per_worker = ESTIMATED_THREADS * GROUP_BYTES / (row_bytes * options.max_samples)
    pass_work = pass_seconds * options.threads * BILLION / options.rows
    rows = []
    for workers in ESTIMATED_WORKERS:
        passes = 1 + math.ceil(options.trees / trees_per_worker / workers)
        threads = workers * ESTIMATED_THREADS
        tree_seconds = fit_seconds * options.threads / options.trees
        costs = {
            "Storage": passes * BILLION * row_bytes / STORAGE_BYTES_PER_SECOND / workers,
            "Work on passes": passes * pass_work / threads,
            "Growing": math.ceil(options.trees / threads) * tree_seconds,
        }
        rows.append({"Workers": workers, "Passes": passes, **costs})
        rows[-1]["Estimated fit"] = sum(costs.values())
    return rows


def measure(options: Any, client: Any, folder: Path) -> tuple[list[dict[str, Any]], float]:
    """A row for each kind of fit, and the seconds of one pass over the partitions."""
    import fastforest.dask

    problem = large_rows.in_memory(options.rows)
    order = np.argsort(problem.y_train, kind="stable")
    X, y = problem.X_train[order], problem.y_train[order]
    lazy = on_disk(X, folder / "X"), on_disk(y, folder / "y")
    model = fastforest.RandomForestClassifier(
        options.trees, max_samples=options.max_samples, n_jobs=options.threads, random_state=0
    )
    # Its two passes are all that this fit costs. The first run also has the workers import.
    tiny = fastforest.RandomForestClassifier(options.threads, max_samples=1000, max_depth=1)
    for _ in range(2):
        two_passes = harness.time_once(lambda: fastforest.dask.fit(tiny, *lazy, client=client))[1]

    def partitioned() -> None:
        fastforest.dask.fit(model, *lazy, client=client)

    rows: list[dict[str, Any]] = []
    shares = []
    for title, fit in {
        "local": lambda: model.fit(X, y),
        "Dask, X in memory": lambda: fastforest.dask.fit(model, X, y, client=client),
        "Dask, sorted partitions": partitioned,
        "Dask, sorted partitions, a worker killed": lambda: fit_while_killing(
            partitioned, client, KILL_AFTER * rows[-1]["Fit"]
        ),
    }.items():
        print(f"measuring {title}", flush=True)
        seconds = harness.time_once(fit)[1]
        shares.append(model.predict_proba(problem.X_test))
        score = problem.score(shares[-1].argmax(axis=1))
        rows.append({"Where": title, "Fit": seconds, "Accuracy": score})
        rows[-1]["Gap to local"] = abs(score - rows[0]["Accuracy"])
        rows[-1]["Same bits"] = "yes" if np.array_equal(shares[-1], shares[0]) else "no"
    return rows, two_passes / 2


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--rows", type=positive_integer, default=4_000_000, help="default: 4000000")
    add("--max-samples", type=positive_integer, default=200_000, help="default: 200000")
    add("--trees", type=positive_integer, default=100, help="default: 100")
    options = parser.parse_args(arguments)
    from distributed import Client, LocalCluster

    with (
        tempfile.TemporaryDirectory(dir=options.data_dir) as folder,
        LocalCluster(
            n_workers=options.threads,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        rows, pass_seconds = measure(options, client, Path(folder))

    forest = f"{options.trees} trees with max_samples={options.max_samples:,}"
    measured = (
        f"{options.rows:,} x 28 in {PARTITIONS} files, {forest}, {options.threads} workers of one "
        "thread. The killed worker is restarted by Dask."
    )
    estimated = (
        f"Estimates, not measurements: a billion x 28, {forest}, workers of {ESTIMATED_THREADS} "
        f"threads and 32 GB that each read {STORAGE_BYTES_PER_SECOND / 1e6:.0f} MB/s from storage. "
        "They scale the time of a pass and of a tree in the run below, and leave out the network "
        "between workers and the scheduler's limits."
    )
    billion = estimate(options, pass_seconds, rows[1]["Fit"])
    for name, table, units, note in (
        ("large-dask", rows, UNITS, measured),
        ("large-billion", billion, ESTIMATE_UNITS, estimated),
    ):
        results = harness.write_table(
            options.results_dir, name, table, units, note=note, packages=["distributed"]
        )
        print(f"\n{results_table(results)}")
