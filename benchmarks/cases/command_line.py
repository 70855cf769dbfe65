"""Time each command against a script that only reads the same file and calls the library.

Both sides run in a new interpreter, imports included. The script reads with pyarrow's own typed
reader and checks nothing. For `predict` it writes nothing, and its only score is the accuracy.
Start-up is timed too: `show`, and `predict` on a small file, against importing scikit-learn.
"""

import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness
from benchmarks.report.markdown import results_table

N_NUMBERS = 10
READ = {
    "csv": "import pyarrow.csv; table = pyarrow.csv.read_csv('table.csv')",
    "parquet": "import pyarrow.parquet; table = pyarrow.parquet.read_table('table.parquet')",
}
FIT = """
model = fastforest.RandomForestClassifier({trees}, oob_score=True, random_state=0, n_jobs={threads})
model.fit(table.drop(['id', 'label']), table['label']).save('script.forest')
model.feature_importances_
"""
PREDICT = "fastforest.load('model.forest').predict(table)"
EVALUATE = f"({PREDICT} == table['label'].to_numpy()).mean()"
SHOW = "fastforest.load('model.forest').feature_importances_"
UNITS = {"Command line": "seconds", "Reader and library": "seconds", "Ratio": "ratio"}
SMALL_ROWS = 1_000
KINDS = {
    "random-forest": "--target label",
    "tree": "--target label",
    "boosted": "--target label",
    "quantile": "--target id",
    "survival": "--target id --event label",
    "causal": "--target id --treatment label --propensity 0.5",
    "isolation": "",
    "embedding": "",
}


def write_files(folder: Path, n_rows: int) -> None:
    """An identifier, numbers with a few gaps, two columns of text, a date and a noisy label."""
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random = np.random.default_rng(0)
    numbers = random.normal(scale=100, size=(N_NUMBERS, n_rows)).round(2)
    shop, day = random.integers(200, size=n_rows), random.integers(1000, size=n_rows)
    signal = numbers[0] + numbers[1] * numbers[2] / 100 + 50 * (shop % 2) + day / 10
    columns = {
        "id": np.arange(n_rows),
        **{f"x{j}": pa.array(x, mask=random.random(n_rows) < 0.01) for j, x in enumerate(numbers)},
        "shop": pa.array([f"shop {code}" for code in range(200)]).take(shop),
        "region": pa.array(["north", "south", "east", "west"]).take(shop % 4),
        "day": np.datetime64("2020-01-01") + day,
        "label": np.where(signal + random.normal(scale=30, size=n_rows) > 75, "yes", "no"),
    }
    pa.csv.write_csv(pa.table(columns), folder / "table.csv")
    pa.parquet.write_table(pa.table(columns), folder / "table.parquet")


def time_python(folder: Path, *arguments: str) -> float:
    command = [sys.executable, *arguments]
    ended, seconds = harness.time_once(
        lambda: subprocess.run(command, cwd=folder, capture_output=True, text=True)
    )
    if ended.returncode:
        raise harness.BenchmarkError(ended.stderr.strip().rpartition("\n")[2])
    return seconds


def time_start_up(folder: Path, options: Namespace) -> dict[str, Any]:
    write_files(folder, SMALL_ROWS)
    calls = {"import": partial(time_python, folder, "-c", "import sklearn.ensemble")}
    command = partial(time_python, folder, "-m", "fastforest")
    for kind, flags in KINDS.items():
        command("fit", "table.csv", "--output", kind, "--kind", kind, *flags.split())
        calls[f"show {kind}"] = partial(command, "show", kind)
        calls[f"predict {kind}"] = partial(command, "predict", kind, "table.csv")
    seconds = harness.time_in_turns(calls)
    rows = [
        {"Kind": kind}
        | {
            f"`{name}`": seconds[f"{name} {kind}"] / seconds["import"]
            for name in ("show", "predict")
        }
        for kind in KINDS
    ]
    note = (
        f"Each command's time as a share of the {seconds['import']:.2f} s that Python takes to "
        "start and import `sklearn.ensemble`. Models have their defaults, and the file "
        f"{SMALL_ROWS:,} rows. Medians of runs in turns; lower is better."
    )
    units = {"`show`": "ratio", "`predict`": "ratio"}
    return harness.write_table(
        options.results_dir, "command-line-start-up", rows, units, note=note, packages=["pyarrow"]
    )


def time_large_files(folder: Path, options: Namespace) -> dict[str, Any]:
    threads = f"--n-jobs {options.threads}"

    cases = []
    for kind, read in READ.items():
        read = f"import pyarrow; pyarrow.set_cpu_count({options.threads}); {read}\n"
        fit = f"--target label --drop id --trees {options.trees} --output model.forest {threads}"
        predict = f"--keep id --output predictions.csv {threads}"
        cases += [
            (f"fit table.{kind}", fit, read + FIT.format(**vars(options))),
            (f"predict model.forest table.{kind}", predict, read + PREDICT),
            (f"evaluate model.forest table.{kind}", threads, read + EVALUATE),
        ]
    cases.append(("show model.forest", "--importance", SHOW))

    rows = []
    write_files(folder, options.rows)
    for command, flags, script in cases:
        print(f"measuring {command}", flush=True)
        ours = time_python(folder, "-m", "fastforest", *f"{command} {flags}".split())
        bare = time_python(folder, "-c", f"import fastforest\n{script}")
        times = dict(zip(UNITS, (ours, bare, ours / bare), strict=True))
        rows.append({"Command": f"`{command}`", **times})

    note = (
        f"{options.rows:,} rows, {options.trees} trees, {options.threads} threads. Fewer trees "
        "than the default give reading a larger share. A lower ratio is better."
    )
    return harness.write_table(
        options.results_dir, "command-line", rows, UNITS, note=note, packages=["pyarrow"]
    )


PARTS = {"large": time_large_files, "start-up": time_start_up}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    add("--rows", type=harness.positive_integer, default=1_000_000, help="default: 1000000")
    add("--trees", type=harness.positive_integer, default=20, help="default: 20")
    options = parser.parse_args(arguments)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"\n{results_table(PARTS[part](Path(scratch), options))}")
