"""The commands and their flags."""

import argparse
import codecs
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from fastforest import __version__
from fastforest._kinds import KINDS
from fastforest.cli.messages import printable
from fastforest.cli.options import CONVENTIONS


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastforest: error: {printable(message)}. See `{self.prog} --help`.\n")


def number(text: str) -> float:
    """As in Python, 1 is a count and 1.0 a share."""
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def features(text: str) -> float | str:
    return text if text in ("sqrt", "log2") else 1.0 if text == "all" else number(text)


def separator(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError(text)
    return character


def encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError:
        raise ValueError(text) from None
    return codecs.lookup(text).name


def samples(text: str) -> float | str:
    return text if text == "balanced" else number(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def rows(text: str) -> list[range]:
    """Rows and ranges of them, as in 1-3,42."""
    ends = [
        (count(part.split("-", 1)[0]), count(part.split("-", 1)[-1])) for part in text.split(",")
    ]
    if any(first > last for first, last in ends):
        raise ValueError(text)
    return [range(first, last + 1) for first, last in ends]


def date_format(text: str) -> str:
    """Without a closing time of day, which is read whatever the format."""
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(text), text)
    except re.error:
        raise ValueError(text) from None
    return re.sub(r"(T|,? +)%[HI]:%M(:%S(\.%f)?)?( ?%p)?( ?%[zZ]|Z)?$", "", text)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


PARAMETERS: dict[str, tuple[Any, str, str]] = {
    "n_estimators": (int, "N", "the number of trees (default: 100; causal: 1000)"),
    "max_features": (features, "N", "tried at a split: a count, a share, sqrt, log2 or all"),
    "max_depth": (int, "N", "default: no limit"),
    "max_leaf_nodes": (int, "N", "default: no limit"),
    "min_samples_leaf": (number, "N", "the fewest rows in a leaf (default: 1 for most kinds)"),
    "min_samples_split": (number, "N", "the fewest rows to split (default: 2)"),
    "max_samples": (samples, "N", "rows drawn for each tree: a count, a share or balanced"),
    "criterion": (str, "NAME", "gini, entropy, squared_error, absolute_error or poisson"),
    "class_weight": (str, "NAME", "balanced or balanced_subsample"),
    "importance": (str, "NAME", "impurity (default), corrected or permutation"),
    "contamination": (float, "SHARE", "of the rows, that --kind isolation calls outliers"),
    "random_state": (int, "N", "the seed (default: 0)"),
}
"""The estimators' parameters that are flags: how each is read, and its help."""
SHORT_FLAGS = {"n_estimators": ["--trees"], "random_state": ["--seed"]}
COLUMNS: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
LABELS: dict[str, Any] = COLUMNS | {"metavar": "LABEL"}


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="fastforest", description="Random forests on tables in files.")
    parser.add_argument("--version", action="version", version=f"fastforest {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_flags in (
        ("fit", "Train a forest on a table.", _add_fit_flags),
        ("predict", "Predict each row of a table.", _add_predict_flags),
        ("evaluate", "Score a model on a table that has the target.", _add_evaluate_flags),
        ("show", "Describe a model.", _add_show_flags),
    ):
        add_flags(commands.add_parser(name, help=summary, description=summary))
    return parser.parse_args(arguments)


def _add_fit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", metavar="COLUMN", help="the column to predict, if the --kind has one")
    add("--output", "-o", type=Path, metavar="MODEL", help="where to save the model")
    add("--task", choices=["classification", "regression"], help="default: by the target's values")
    kinds = "; ".join(f"{name}: {kind.summary}" for name, kind in KINDS.items())
    add("--kind", choices=KINDS, default=next(iter(KINDS)), metavar="KIND", help=kinds)
    add("--extra-trees", action="store_const", dest="kind", const="extra-trees", help="that --kind")
    add("--json", action="store_true", help="print the report as JSON")
    add("--quiet", "-q", action="store_true", help="show no progress bar")
    _add_table_flags(parser)

    add = parser.add_argument_group("columns", "Repeat a flag, or list names: a,b,c.").add_argument
    add("--drop", **COLUMNS, help="leave it out")
    add("--categorical", **COLUMNS, help="read it as categories")
    add("--weight", metavar="COLUMN", help="each row's weight")
    add("--group", metavar="COLUMN", help="rows that share a value go in or out of a bag together")
    add("--ignore-case", action="store_true", help="take 'Oslo', 'OSLO' and 'oslo.' as one level")

    _add_event_flags(parser, "With --kind survival, whose --target is the time.")

    add = parser.add_argument_group("treatment", "With --kind causal.").add_argument
    add("--treatment", metavar="COLUMN", help="1 or 0, true or false, yes or no; or a dose")
    add("--treated-value", **LABELS, help="what it holds in a treated row, if something else")
    add("--control-value", **LABELS, help="what it holds in a control, if it has several labels")
    add("--propensity", metavar="COLUMN", help="or one number: the known chance of treatment")
    add("--target-value", **LABELS, help="the label that counts as 1, if the target has labels")
    add("--target-zero", **LABELS, help="a label that counts as 0, if it has several")

    add = parser.add_argument_group("forest").add_argument
    for name, (read, metavar, summary) in PARAMETERS.items():
        flags = [f"--{name.replace('_', '-')}", *SHORT_FLAGS.get(name, [])]
        add(*flags, type=read, metavar=metavar, help=summary)
    add("--calibrate", action="store_true", help="fit the classes' probabilities out of bag")
    add("--scoring", metavar="NAME", help="a scikit-learn scorer (default: accuracy or r2)")
    add("--no-score", action="store_true", help="skip the out-of-bag score, which visits every row")
    add("--tune", action="store_true", help="search max-features, min-samples-leaf and max-samples")
    add("--time-budget", type=float, metavar="SECONDS", help="for --tune, or --kind boosted")
    parser.set_defaults(random_state=0)


def _add_predict_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file")
    add("--output", "-o", type=Path, metavar="FILE", help=".csv, .tsv or .parquet (default: print)")
    add("--proba", action="store_true", help="add each class's probability")
    add("--quantiles", type=numbers, metavar="LIST", help="of a quantile forest: 0.05,0.95")
    add("--interval", type=float, metavar="COVERAGE", help="of a causal or quantile forest: 0.95")
    add("--median", action="store_const", const=True, help="add a survival forest's median time")
    add("--survival-at", type=numbers, metavar="LIST", help="add the chance of surviving: 365,730")
    add("--explain", type=count, metavar="N", help="add each row's top N reasons, from SHAP")
    add("--keep", **COLUMNS, help="copy it to the output; repeat the flag, or list names: a,b,c")
    add("--prediction-column", default="prediction", metavar="NAME", help="default: prediction")
    add("--verbatim", action="store_true", help="put no ' before text that looks like a formula")
    _add_table_flags(parser)


def _add_evaluate_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file")
    add("--target", metavar="COLUMN", help="the true values (default: the target of the fit)")
    add("--weight", metavar="COLUMN", help="each row's weight in the scores")
    add("--json", action="store_true", help="print the report as JSON")
    _add_event_flags(parser, "For a survival forest. The defaults are those of the fit.")
    _add_table_flags(parser)


def _add_event_flags(parser: argparse.ArgumentParser, summary: str) -> None:
    add = parser.add_argument_group("events", summary).add_argument
    add("--event", metavar="COLUMN", help="1, true or yes for an event; 0, false or no if censored")
    add("--event-value", **LABELS, help="what it holds for an event, if something else")
    add("--censored-value", **LABELS, help="what it holds if censored, if it has several labels")


def _add_show_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model file")
    parser.add_argument("--importance", action="store_true", help="rank every feature")


def _add_table_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="CSV, TSV, Parquet or Excel, or - for standard input")
    add("--n-jobs", "--jobs", type=int, metavar="N", help="threads (default: every core)")
    add = parser.add_argument_group("reading", "For what the file leaves in doubt.").add_argument
    add("--separator", type=separator, metavar="CHARACTER", help="default: , ; | or tab")
    add("--encoding", type=encoding, metavar="NAME", help="default: UTF-8, UTF-16 or Windows-1252")
    add("--quotes", choices=["double", "single", "backslash", "none"], help="how cells are quoted")
    add("--sheet", metavar="NAME", help="of a workbook (default: the first)")
    add("--skip-rows", type=rows, action="extend", default=[], metavar="LIST", help="as in 1-3,42")
    add("--pad-rows", action="store_true", help="a short row's last cells are empty")
    add("--keep-totals", action="store_true", help="a row that sums the others is data too")
    add("--numeric", **COLUMNS, help="read it as numbers, whatever its unit")
    add("--no-header", action="store_true", help="the columns are column1, column2 and so on")
    add("--decimal", choices=CONVENTIONS["decimal"], help="which mark is the decimal one in 1.234")
    add("--dates", choices=CONVENTIONS["dates"], help="for 01/02/24")
    add("--date-format", type=date_format, metavar="FORMAT", help="for strptime, as in %%b-%%y")
    add("--first-year", type=count, metavar="YEAR", help="the earliest that two digits stand for")
    add("--times", choices=CONVENTIONS["times"], help="what the 50 is in 50:00")
    add("--missing", action="append", default=[], metavar="TEXT", help="a cell that means no value")
