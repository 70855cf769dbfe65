"""Race the survival forest against scikit-survival, comprisk, grf and ranger."""

import statistics
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from benchmarks import harness
from benchmarks.data.survival_tables import TABLES, Split, load_splits
from benchmarks.peers.r import r_versions
from benchmarks.peers.survival_forests import LEAF, LIBRARIES, MOST_ROWS, Task, measure
from benchmarks.report.markdown import results_table
from fastforest._kinds.survival.outcomes import concordance

OURS = "fastforest"
N_TIMES = 100
UNITS = {
    "Fit": "seconds",
    "Curves": "seconds",
    "Model": "bytes",
    "Concordance": "score",
    "Brier score": "score",
}
SUMMARY_UNITS = {
    "Fit, grf or comprisk": "ratio",
    "Fit, scikit-survival": "ratio",
    "Curves, any peer": "ratio",
    "Model, scikit-survival": "ratio",
    "Concordance less the best": "score",
    "Brier score less the best": "score",
}
Row = dict[str, Any]


def integrated_brier_score(split: Split, grid: np.ndarray, survival: np.ndarray) -> float:
    """Graf's, in which a row weighs the inverse of its chance of not being censored so far."""
    still_seen = stats.ecdf(stats.CensoredData.right_censored(split.time, split.event)).sf.evaluate
    times, events = split.time_test[:, None], split.event_test[:, None]
    errors = np.where(times > grid, (1 - survival) ** 2, events * survival**2)
    scores = (errors / still_seen(np.minimum(times, grid))).mean(axis=0)
    return float(np.trapezoid(scores, grid) / np.ptp(grid))


def measure_split(library: str, split: Split, n_trees: int, n_threads: int) -> list[float]:
    """In the order of `UNITS`."""
    grid = np.linspace(*np.quantile(split.time, [0.05, 0.95]), N_TIMES)
    run = measure(library, Task(split, grid, n_trees, n_threads))
    return [
        *run[:3],
        concordance(split.time_test, split.event_test, run.risks, None),
        integrated_brier_score(split, grid, run.survival),
    ]


def summarize(rows: Sequence[Row]) -> list[Row]:
    """For each table, the best of some peers beside us; and the geometric mean of each ratio."""
    summary: list[Row] = []
    for ours in (row for row in rows if row["Library"] == OURS):
        peers = [row for row in rows if row["Table"] == ours["Table"] and row is not ours]
        line = {"Table": ours["Table"]}
        for title in (title for title, unit in SUMMARY_UNITS.items() if unit == "ratio"):
            figure, names = title.split(", ")
            chosen = [row for row in peers if names == "any peer" or row["Library"] in names]
            line[title] = min((row[figure] / ours[figure] for row in chosen), default=None)
        for figure, best in ("Concordance", max), ("Brier score", min):
            found = best((row[figure] for row in peers), default=None)
            line[f"{figure} less the best"] = None if found is None else ours[figure] - found
        summary.append(line)
    means: Row = {"Table": "Geometric mean"}
    for title, unit in SUMMARY_UNITS.items():
        if unit == "ratio" and (ratios := [row[title] for row in summary if row[title]]):
            means[title] = statistics.geometric_mean(ratios)
    return [*summary, means]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=TABLES, default=TABLES)
    add("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    add("--trees", type=harness.positive_integer, default=100, help="default: 100")
    add("--keep", action="store_true", help="keep the last run's other tables and libraries")
    options = parser.parse_args(arguments)
    settings = f"{options.trees} trees with leaves of {LEAF} rows. Threads: {options.threads}."

    found = {}
    if options.keep:
        earlier = harness.read_json(options.results_dir / "survival.json")
        if not earlier["note"].startswith(settings):
            raise harness.BenchmarkError(f"--keep needs the last run's settings: {earlier['note']}")
        found = {(row["Table"], row["Library"]): row for row in earlier["rows"]}
    for table in options.datasets:
        splits = load_splits(table)
        for library in options.libraries:
            if len(splits[0].X) > MOST_ROWS.get(library, np.inf):
                continue
            print(f"measuring {library} on {table}", flush=True)
            try:
                runs = [measure_split(library, s, options.trees, options.threads) for s in splits]
            except (ModuleNotFoundError, harness.BenchmarkError) as error:
                print(f"left out {library}: {error}", file=sys.stderr)
                continue
            figures = dict(zip(UNITS, np.mean(runs, axis=0), strict=True))
            names = {"Table": table, "Rows": len(splits[0].X), "Library": library}
            found[table, library] = names | figures
    rows = [found[table, name] for table in TABLES for name in LIBRARIES if (table, name) in found]
    if not rows:
        raise harness.BenchmarkError("no library was measured")

    note = settings + " Some rows are kept from earlier runs." * options.keep
    if in_r := sorted({row["Library"] for row in rows} & {"grf", "ranger"}):
        note += f" In R: {', '.join(map(' '.join, r_versions(in_r).items()))}."
    for name, lines, units in (
        ("survival", rows, {"Rows": "count"} | UNITS),
        ("survival-summary", summarize(rows), SUMMARY_UNITS),
    ):
        packages = ["scikit-survival", "comprisk"]
        results = harness.write_table(
            options.results_dir, name, lines, units, note=note, packages=packages
        )
        print(f"\n{results_table(results)}")
