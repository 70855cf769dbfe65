"""Measure large fits on one machine, each in a process of its own.

race: ten million rows against oneDAL. scaling: time per row as the rows grow. threads: the gain
from threads, and the serial share. file: 50 million rows in a memory-mapped file, which takes
6 GB in the temporary folder, or in --data-dir.
"""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.data import large_rows
from benchmarks.data.suites import Forest
from benchmarks.harness import BenchmarkError, in_fresh_process, positive_integer
from benchmarks.peers.libraries import LIBRARIES, OURS
from benchmarks.peers.trial import _warm_up
from benchmarks.report.markdown import results_table

MEMORY_ROWS = (100_000, 1_000_000, 10_000_000)
THREAD_ROWS = 1_000_000
FILE_ROWS, FILE_SAMPLE, FILE_BATCH = 50_000_000, 200_000, 250_000
FILE_ROW_BYTES = 4 * large_rows.COLUMNS + 8
FULL_FOREST = 100
WORDS = ("Library", "Read")
UNITS = {  # Every other column holds seconds.
    **dict.fromkeys(["Rows", "Trees"], "count"),
    **dict.fromkeys(["Speed against oneDAL", "Beyond X and model, over X"], "ratio"),
    **dict.fromkeys(["Growth", "Speed-up"], "ratio"),
    **dict.fromkeys(["Peak beyond X", "X", "Peak anonymous memory", "Model"], "bytes"),
    "Serial share": "percent",
    "Accuracy": "score",
}

Table = tuple[list[dict[str, Any]], str]
"""Rows and a note."""


def tree_bytes(model: Any) -> int:
    """A model's file holds the same arrays as its memory."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.forest"))
        return path.stat().st_size


def fit_in_memory(library: str, rows: int, trees: int, threads: int) -> dict[str, Any]:
    problem = large_rows.in_memory(rows)
    adapter = LIBRARIES[library].adapter(Forest(trees), threads, Path())
    _warm_up(adapter, problem)
    fit = harness.measure(lambda: adapter.fit(problem, seed=0))
    adapter.check(fit.value)
    beyond_model = fit.peak_bytes - tree_bytes(fit.value) if library == OURS else None
    return {
        "seconds": fit.seconds,
        "busy_cores": fit.busy_cores,
        "peak": fit.peak_bytes,
        "working_share": beyond_model and beyond_model / problem.X_train.nbytes,
        "score": problem.score(adapter.predictor(fit.value, threads)(problem.X_test)),
    }


def race(options: argparse.Namespace) -> Table:
    if advice := LIBRARIES["onedal"].missing():
        raise BenchmarkError(advice)
    rows = MEMORY_ROWS[-1] // options.shrink
    fits = {
        library: in_fresh_process(fit_in_memory, library, rows, options.trees, options.threads)
        for library in (OURS, "onedal")
    }
    table = [
        {
            "Library": LIBRARIES[library].title,
            "Fit": fit["seconds"],
            "Speed against oneDAL": fits["onedal"]["seconds"] / fit["seconds"],
            "Peak beyond X": fit["peak"],
            "Beyond X and model, over X": fit["working_share"],
            "Accuracy": fit["score"],
        }
        for library, fit in fits.items()
    ]
    return table, f"{rows:,} x 28 float32, {options.trees} full trees."


def scaling(options: argparse.Namespace) -> Table:
    table: list[dict[str, Any]] = []
    for rows in (rows // options.shrink for rows in MEMORY_ROWS):
        fit = in_fresh_process(fit_in_memory, OURS, rows, options.trees, options.threads)
        unit = fit["seconds"] / rows / options.trees
        first_unit = table[0]["Per row and tree"] if table else unit
        table.append(
            {
                "Rows": rows,
                "Fit": fit["seconds"],
                "Per row and tree": unit,
                "Growth": unit / first_unit,
            }
        )
    return table, f"28 columns, {options.trees} full trees, rank coding included."


def threads(options: argparse.Namespace) -> Table:
    rows, count = THREAD_ROWS // options.shrink, options.threads
    if count < 2:
        raise BenchmarkError("the threads part needs --threads of 2 or more")
    table = []
    for trees in (FULL_FOREST, 1):
        one, many = (in_fresh_process(fit_in_memory, OURS, rows, trees, n) for n in (1, count))
        table.append(
            {
                "Trees": trees,
                "1 thread": one["seconds"],
                f"{count} threads": many["seconds"],
                "Speed-up": one["seconds"] / many["seconds"],
                "Serial share": max(0, count / many["busy_cores"] - 1) / (count - 1),
            }
        )
    note = (
        f"{rows:,} x 28. The serial share is the part of the processor time during which the "
        "other threads stood idle, waits for the GIL and for the last tree included."
    )
    return table, note


def fit_on_file(folder: Path, rows: int, streams: bool, options: argparse.Namespace) -> dict:
    from fastforest import RandomForestClassifier
    from fastforest._streaming import fit_batches

    problem, sample = large_rows.mapped(folder, rows), FILE_SAMPLE // options.shrink
    X, y = problem.X_train, problem.y_train
    model = RandomForestClassifier(
        FULL_FOREST, max_samples=sample, n_jobs=options.threads, random_state=0
    )
    parts = [slice(start, start + FILE_BATCH) for start in range(0, rows, FILE_BATCH)]

    def stream() -> None:
        fit_batches(model, lambda: ((X[part], y[part]) for part in parts))

    fit = harness.measure(stream if streams else lambda: model.fit(X, y), anonymous=True)
    return {
        "Read": "in batches" if streams else "memory-mapped",
        "Rows": rows,
        "X": X.nbytes,
        "Fit": fit.seconds,
        "Peak anonymous memory": fit.peak_bytes,
        "Model": tree_bytes(model),
        "Accuracy": problem.score(model.predict(problem.X_test)),
    }


def file(options: argparse.Namespace) -> Table:
    rows = FILE_ROWS // options.shrink
    with tempfile.TemporaryDirectory(dir=options.data_dir) as name:
        if shutil.disk_usage(name).free < rows * FILE_ROW_BYTES:
            raise BenchmarkError(f"{Path(name).parent} has no room for the file: set --data-dir")
        large_rows.write_files(Path(name), rows)
        table = [
            in_fresh_process(fit_on_file, Path(name), count, streams, options)
            for count, streams in ((rows // 10, False), (rows, False), (rows, True))
        ]
    note = (
        f"{FULL_FOREST} trees with max_samples={FILE_SAMPLE // options.shrink:,}. The peak "
        "includes the model. The file has just been written, so the system may have it cached."
    )
    return table, note


PARTS = {part.__name__: part for part in (race, scaling, threads, file)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--trees", type=positive_integer, default=4, help="for race and scaling (default: 4)")
    add("--shrink", type=int, choices=(1, 10, 100, 1000), default=1, help="divides all row counts")
    options = parser.parse_args(arguments)
    for part in options.parts:
        print(f"measuring {part}", flush=True)
        rows, note = PARTS[part](options)
        units = {title: UNITS.get(title, "seconds") for title in rows[0] if title not in WORDS}
        results = harness.write_table(
            options.results_dir,
            f"large-{part}",
            rows,
            units,
            note=note if part == "threads" else f"{note} {options.threads} threads.",
            packages=["scikit-learn-intelex"] if part == "race" else [],
        )
        print(f"\n{results_table(results)}\n")
