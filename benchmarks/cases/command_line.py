"""Time each command against a script that only reads the same file and calls the library.

Both sides run in a new interpreter, imports included. The script reads with pyarrow's own typed
reader and checks nothing. For `predict` it writes nothing, and its only score is the accuracy.
"""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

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


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--rows", type=harness.positive_integer, default=1_000_000, help="default: 1000000")
    add("--trees", type=harness.positive_integer, default=20, help="default: 20")
    options = parser.parse_args(arguments)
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
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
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
    results = harness.write_table(
        options.results_dir, "command-line", rows, UNITS, note=note, packages=["pyarrow"]
    )
    print(f"\n{results_table(results)}")
