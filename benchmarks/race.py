"""Race fastforest against its peers: the same forest on the same threads, one process each."""

import argparse
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.data.open_tables import MissingDataError
from benchmarks.data.problem import CLASSIFICATION, REGRESSION, Problem
from benchmarks.data.suites import SUITES, Case
from benchmarks.data.user_file import load_file
from benchmarks.harness import BenchmarkError, positive_integer
from benchmarks.peers.libraries import LIBRARIES, OURS
from benchmarks.peers.trial import Trial, run_trial
from benchmarks.report.race_tables import progress_line, summary_table


def parse_options(arguments: Sequence[str] | None = None) -> argparse.Namespace:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="your own CSV, TSV or Parquet file, instead of a suite")
    add("--target", help="the file's column to predict")
    add("--task", choices=[CLASSIFICATION, REGRESSION], help="default: inferred from the target")
    add("--suite", choices=SUITES, help="default: main")
    add("--datasets", nargs="+", metavar="NAME", help="only these cases of the suite")
    add(
        "--libraries",
        nargs="+",
        choices=[*LIBRARIES, "all"],
        metavar="NAME",
        help=f"all, or some of {', '.join(LIBRARIES)} (default: fastforest, scikit-learn, onedal)",
    )
    add("--trees", type=positive_integer, help="instead of each case's own number, usually 100")
    add("--seeds", type=positive_integer, default=1, help="score this many seeds (default: 1)")
    add("--peers-from", type=Path, metavar="JSON", help="reuse the peers of an earlier race")
    options = parser.parse_args(arguments)
    if options.file and (options.suite or options.datasets or not options.target):
        raise BenchmarkError("a file needs --target, and takes no --suite or --datasets")
    if not options.file and (options.target or options.task):
        raise BenchmarkError("--target and --task need a file, given before the flags")
    options.suite = "file" if options.file else options.suite or "main"
    return options


def choose_cases(options: argparse.Namespace) -> dict[str, Case]:
    if options.file:
        file = options.file
        cases = {file.stem: Case(lambda: load_file(file, options.target, options.task))}
    else:
        cases = SUITES[options.suite](options.data_dir)
    if unknown := [name for name in options.datasets or () if name not in cases]:
        raise BenchmarkError(
            f"suite {options.suite} has no data set {unknown[0]!r}; it has {', '.join(cases)}"
        )
    return {
        name: replace(case, forest=replace(case.forest, trees=options.trees or case.forest.trees))
        for name, case in cases.items()
        if name in (options.datasets or cases)
    }


def choose_libraries(options: argparse.Namespace) -> list[str]:
    """A missing library is an error if it was named, and is otherwise left out with a message."""
    default = [OURS, "scikit-learn"] + ([] if options.suite == "options" else ["onedal"])
    named = options.libraries or []
    wanted = set(LIBRARIES if "all" in named else named or default)
    if "onnxruntime" in wanted:
        wanted.add("scikit-learn")
    chosen = []
    for name in filter(wanted.__contains__, LIBRARIES):
        advice = LIBRARIES[name].missing()
        if advice is None:
            chosen.append(name)
        elif name in named:
            raise BenchmarkError(advice)
        else:
            print(f"left out: {advice}", file=sys.stderr)
    return chosen


def read_earlier_race(options: argparse.Namespace, destination: Path) -> dict[str, Any]:
    if options.peers_from.resolve() == destination.resolve():
        raise BenchmarkError(f"this race would overwrite {destination}: copy it to another name")
    earlier = harness.read_json(options.peers_from)
    if (earlier.get("suite"), earlier.get("threads"), earlier["run"]["hardware"]) != (
        options.suite,
        options.threads,
        harness.describe_hardware(),
    ):
        raise BenchmarkError(f"{options.peers_from} is from another suite, --threads or machine")
    return earlier


def describe_case(case: Case, problem: Problem) -> dict[str, Any]:
    rows, columns = problem.X_train.shape
    return {
        "task": problem.task,
        "rows": rows,
        "columns": columns,
        "test_rows": len(problem.y_test),
        "forest": asdict(case.forest),
    }


def reusable_peers(description: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The peers' figures in an earlier record, if it is of the same problem and forest."""
    if any(earlier.get(key) != value for key, value in description.items()):
        return {}
    return {
        name: figures
        for name, figures in earlier["libraries"].items()
        if LIBRARIES[name].is_peer and "failed" not in figures
    }


def race_case(
    name: str,
    case: Case,
    libraries: Sequence[str],
    options: argparse.Namespace,
    earlier: Mapping[str, Any],
) -> dict[str, Any]:
    problem = case.load()
    record = describe_case(case, problem)
    print(
        f"{name}: {problem.task}, {record['rows']:,} x {record['columns']:,} to train, "
        f"{record['test_rows']:,} rows to test, {case.forest.trees} trees",
        flush=True,
    )
    figures = reusable_peers(record, earlier)
    needs_onnx = "onnxruntime" in libraries and "onnxruntime" not in figures
    if needs_onnx:
        figures.pop("scikit-learn", None)
    with tempfile.TemporaryDirectory() as scratch:
        for library in LIBRARIES:
            if library in libraries and library not in figures:
                trial = Trial(
                    library,
                    case.forest,
                    case.batch_sizes,
                    options.threads,
                    options.seeds,
                    Path(scratch),
                    leaves_onnx_file=needs_onnx and library == "scikit-learn",
                )
                figures[library] = run_apart(trial, problem)
            if library in figures:
                print(progress_line(library, figures[library]), flush=True)
    return record | {"libraries": figures}


def run_apart(trial: Trial, problem: Problem) -> dict[str, Any]:
    environment = LIBRARIES[trial.library].environment
    try:
        return harness.in_fresh_process(run_trial, trial, problem, environment=environment)
    except BenchmarkError as error:
        # The message may hold paths, so it goes to the terminal and not into the results.
        print(f"  {trial.library}: {error}", file=sys.stderr, flush=True)
        return {"failed": True}


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse_options(arguments)
    cases, libraries = choose_cases(options), choose_libraries(options)
    packages = [package for name in libraries for package in LIBRARIES[name].packages.values()]
    run = harness.describe_run(packages)
    path = options.results_dir / f"{options.suite}.json"
    earlier_cases = {}
    if options.peers_from:
        earlier = read_earlier_race(options, path)
        earlier_cases = earlier["cases"]
        run["peers_date"] = earlier["run"].get("peers_date", earlier["run"]["date"])
        for package, version in earlier["run"]["versions"].items():
            if run["versions"].setdefault(package, version) != version:
                run["versions"][package] += f" ({version} in the peers' run)"

    records: dict[str, Any] = {}
    results = {"run": run, "suite": options.suite, "threads": options.threads, "cases": records}
    for name, case in cases.items():
        try:
            records[name] = race_case(name, case, libraries, options, earlier_cases.get(name, {}))
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
        else:
            harness.write_json(path, results)
    if not records:
        raise BenchmarkError("none of the data sets is installed")
    print(f"\n{summary_table(records)}\n\nRaw results: {path}")
    if any("failed" in one for record in records.values() for one in record["libraries"].values()):
        raise BenchmarkError("a library failed; its message is above")


if __name__ == "__main__":
    harness.run_script(main)
