"""Compare the causal forest with grf and econml, and measure its intervals and its test."""

import argparse
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import Any

import joblib
import numpy as np

from benchmarks import harness
from benchmarks.data.causal_designs import DESIGNS, UNTIDY, Study, simulate
from benchmarks.peers.causal import LIBRARIES, fit_ours
from benchmarks.peers.r import r_versions
from benchmarks.report.markdown import results_table

PEERS = ["grf", "econml"]
ROWS, TEST_ROWS, TREES = 2_000, 1_000, 500
SIMULATED_ROWS, SIMULATED_TREES = 1_000, 200
RACES = (2_000, 500), (20_000, 200)
LARGE = 1_000_000, 20, 200
UNITS = (
    dict.fromkeys(["Error", "Width", "Bias", "Spread", "Standard error"], "score")
    | dict.fromkeys(["Coverage", "Average covered", "Rows covered", "Test rejects"], "percent")
    | dict.fromkeys(["Rows", "Columns", "Trees"], "count")
    | dict.fromkeys(["Fit", "Intervals"], "seconds")
    | dict.fromkeys(["Error beside grf's", "Fit beside ours", "Intervals beside ours"], "ratio")
    | {"Peak memory": "bytes"}
)

Table = tuple[list[dict[str, Any]], str]
"""Its rows and its note."""
# These figures depend on no timing, so a later run reuses them while the version is the same.
remembered = joblib.Memory(harness.ROOT / "build" / "benchmarks" / "causal", verbose=0).cache


def version_of(peer: str) -> str:
    try:
        return r_versions([peer])[peer] if peer == "grf" else metadata.version(peer)
    except metadata.PackageNotFoundError:
        raise harness.BenchmarkError(f"{peer} is not installed: {harness.INSTALL_EXTRA}") from None


def judge(library: str, version: str, design: str, seed: int) -> tuple[float, float, float]:
    """The error, coverage and width on new rows. grf's forest depends on its threads, so one."""
    test = simulate(design, TEST_ROWS, 1_000 + seed)
    found = LIBRARIES[library](simulate(design, ROWS, seed), test.X, TREES, 1, seed)
    low, high = found.intervals.T
    error = np.sqrt(np.mean(np.square(found.effects - test.effects)))
    return error, np.mean((low <= test.effects) & (test.effects <= high)), np.mean(high - low)


def accuracy(options: argparse.Namespace) -> Table:
    rows, versions = [], {peer: version_of(peer) for peer in options.peers}
    for design in DESIGNS:
        means = {}
        for library, version in ({"fastforest": ""} | versions).items():
            call = remembered(judge) if version else judge
            runs = [call(library, version, design, seed) for seed in range(options.seeds)]
            means[library] = np.mean(runs, axis=0)
        for library, (error, coverage, width) in means.items():
            row = {"Design": design, "Library": library, "Error": error}
            row["Error beside grf's"] = error / means["grf"][0] if "grf" in means else None
            rows.append(row | {"Coverage": coverage, "Width": width})
    return rows, (
        f"The root mean squared error of the effects of {TEST_ROWS:,} new rows, and the coverage "
        f"and width of their 95% intervals. Means of {options.seeds} seeds, with {ROWS:,} rows, "
        f"10 columns and {TREES} trees.{grf_note(options)}"
    )


def observe(
    study: Study, given: dict[str, Any], truth: float, seed: int, threads: int
) -> dict[str, float]:
    model = fit_ours(study, SIMULATED_TREES, threads, seed, **given)
    average, (low, high) = model.average_effect(), model.oob_interval().T
    return {
        "Bias": average.estimate - truth,
        "Standard error": average.standard_error,
        "Average covered": average.interval[0] <= truth <= average.interval[1],
        "Rows covered": np.mean((low <= study.effects) & (study.effects <= high)),
        "Test rejects": model.heterogeneity_test().p_value < 0.05,
    }


def simulations(name: str, truth: float, studies: Iterable[Any], threads: int) -> dict[str, Any]:
    """`studies` yields each study and the further arguments of its fit."""
    runs = [observe(*study, truth, seed, threads) for seed, study in enumerate(studies)]
    means = {title: np.mean([run[title] for run in runs]) for title in runs[0]}
    spread = np.std([run["Bias"] for run in runs])
    return {"Study": name, "Bias": means["Bias"], "Spread": spread} | means


def simulations_note(options: argparse.Namespace) -> str:
    return (
        f"{options.simulations} simulations of {SIMULATED_ROWS:,} rows each, with "
        f"{SIMULATED_TREES} trees. Intervals are at 95%, and the test is at 5%."
    )


def average(options: argparse.Namespace) -> Table:
    rows = []
    for design in DESIGNS:
        truth = simulate(design, 2_000_000, 10**6, 5).effects.mean()
        studies = ((simulate(design, SIMULATED_ROWS, k), {}) for k in range(options.simulations))
        rows.append(simulations(design, truth, studies, options.threads))
    return rows, simulations_note(options)


def constant(options: argparse.Namespace) -> Table:
    seeds = range(options.simulations)
    rows = [
        simulations(name, 1, (draw(SIMULATED_ROWS, seed) for seed in seeds), options.threads)
        for name, draw in UNTIDY.items()
    ]
    return rows, simulations_note(options)


def speed(options: argparse.Namespace) -> Table:
    rows = []
    for n_rows, trees in RACES:
        study, new = simulate("Confounded", n_rows, 0), simulate("Confounded", n_rows, 1).X
        seconds = {}
        for library in "fastforest", *options.peers:
            repeats = range(3 if library == "fastforest" or n_rows <= ROWS else 1)
            runs = [LIBRARIES[library](study, new, trees, options.threads, k)[2:] for k in repeats]
            seconds[library] = np.median(runs, axis=0)
        for library, own in seconds.items():
            titles = "Fit", "Intervals", "Fit beside ours", "Intervals beside ours"
            figures = dict(zip(titles, [*own, *own / seconds["fastforest"]], strict=True))
            rows.append({"Rows": n_rows, "Trees": trees, "Library": library} | figures)
    return rows, (
        f"The design Confounded, on {options.threads} threads. The fit includes centring, and "
        f"intervals are for as many new rows. The median of 3 runs, or one run of a peer on the "
        f"larger table.{grf_note(options)}"
    )


def fit_large(threads: int) -> dict[str, Any]:
    n_rows, n_columns, trees = LARGE
    study = simulate("Confounded", n_rows, 0, n_columns)
    run = harness.measure(lambda: fit_ours(study, trees, threads, 0))
    error = np.sqrt(np.mean(np.square(run.value.oob_prediction_ - study.effects)))
    row = {"Rows": n_rows, "Columns": n_columns, "Trees": trees, "Fit": run.seconds}
    return row | {"Peak memory": run.peak_bytes + study.X.nbytes, "Error": error}


def memory(options: argparse.Namespace) -> Table:
    return [harness.in_fresh_process(fit_large, options.threads)], (
        f"The design Confounded, on {options.threads} threads. Memory includes the table and the "
        "model. The error is that of the out-of-bag effects."
    )


def grf_note(options: argparse.Namespace) -> str:
    return f" grf is {version_of('grf')}." if "grf" in options.peers else ""


PARTS = {part.__name__: part for part in (accuracy, average, constant, speed, memory)}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: both; grf needs R")
    add("--seeds", type=harness.positive_integer, default=10, help="default: 10")
    add("--simulations", type=harness.positive_integer, default=500, help="default: 500")
    options = parser.parse_args(arguments)
    for part in options.parts:
        print(f"measuring {part}", flush=True)
        rows, note = PARTS[part](options)
        units = {title: UNITS[title] for title in rows[0] if title in UNITS}
        packages = ["econml"] if "Library" in rows[0] else []
        results = harness.write_table(
            options.results_dir, f"causal-{part}", rows, units, note=note, packages=packages
        )
        print(f"\n{results_table(results)}\n")
