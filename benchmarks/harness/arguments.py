"""The flags that all benchmarks share, and the command that repeats a run."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED_RESULTS = ROOT / "benchmarks" / "results"
TRIAL_RESULTS = ROOT / "build" / "benchmarks"


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, got {text!r}")
    return int(text)


def script_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser with the flags that all scripts share; `.results_dir` is where to write."""
    parser = argparse.ArgumentParser(prog=program(), description=description, allow_abbrev=False)
    parser.add_argument("--threads", type=positive_integer, default=2, help="default: 2")
    parser.add_argument("--data-dir", type=Path, help="for prepared data (default: user cache)")
    destination = parser.add_mutually_exclusive_group()
    destination.add_argument(
        "--results-dir", type=Path, default=TRIAL_RESULTS, help="default: build/benchmarks"
    )
    destination.add_argument(
        "--publish",
        dest="results_dir",
        action="store_const",
        const=PUBLISHED_RESULTS,
        help="write to benchmarks/results, from which the docs are generated",
    )
    return parser


def program() -> str:
    name = Path(sys.argv[0]).stem
    return "python -m benchmarks.race" if name == "race" else f"python -m benchmarks {name}"


def portable_arguments(arguments: Sequence[str]) -> list[str]:
    """The arguments without this machine's folders, which do not change the results."""
    kept = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag in ("--data-dir", "--results-dir"):
            if not equals:
                next(remaining, None)
        else:
            kept += [flag, value] if flag.startswith("--") and equals else [argument]
    return [Path(word).name if Path(word).is_absolute() else word for word in kept]
