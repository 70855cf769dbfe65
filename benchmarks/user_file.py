"""The user's own CSV, TSV or Parquet file as a problem that every library accepts."""

import re
from pathlib import Path

import numpy as np

from benchmarks.harness import BenchmarkError, first_line
from benchmarks.problem import CLASSIFICATION, REGRESSION, Problem, Task, fill_gaps, split_problem

MISSING_MARKERS = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "?"]
MOST_INFERRED_CLASSES = 30
FEWEST_ROWS = 10
# Digits with the marks that spreadsheets put around them: 1,5 or $1 200 or (12%).
FORMATTED_NUMBER = re.compile(r"[-+\u2212($€£\s]*\d[\d.,'\s]*[%)$€£\s]*")


def load_file(path: Path, target: str, task: Task | None = None) -> Problem:
    """Text becomes codes, dates numbers and gaps the median. Rows without a target are dropped."""
    columns = _read_columns(path)
    if target not in columns:
        found = ", ".join(map(repr, list(columns)[:20]))
        raise BenchmarkError(f"{path.name} has no column {target!r} for --target; it has {found}")
    y, target_is_text = _as_numbers(target, columns.pop(target))
    labelled = ~np.isnan(y)
    y = y[labelled]
    if not columns or len(y) < FEWEST_ROWS:
        raise BenchmarkError(
            f"{path.name} has {len(y)} rows with a target and {len(columns)} other columns; "
            f"a race needs at least {FEWEST_ROWS} and 1"
        )
    task = _choose_task(target, y, target_is_text, task)
    features = {name: _as_numbers(name, values) for name, values in columns.items()}
    if coded := [name for name, (_, is_text) in features.items() if is_text]:
        print(f"text columns, given as codes: {', '.join(coded)}")
    X = np.column_stack([numbers for numbers, _ in features.values()])
    return fill_gaps(split_problem(X[labelled], y, task))


def _read_columns(path: Path) -> dict[str, np.ndarray]:
    import duckdb

    if not path.is_file():
        raise BenchmarkError(f"there is no file {path}")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return duckdb.read_parquet(str(path)).fetchnumpy()
        return duckdb.read_csv(str(path), sample_size=-1, na_values=MISSING_MARKERS).fetchnumpy()
    except duckdb.Error as error:
        raise BenchmarkError(
            f"cannot read {path.name} as UTF-8 CSV, TSV or Parquet: {first_line(error)}"
        ) from None


def _as_numbers(name: str, column: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the column as floats with NaN for gaps, and whether these are codes for text."""
    present = ~np.ma.getmaskarray(column)
    values = np.ma.getdata(column)[present]
    numbers = np.full(len(column), np.nan)
    if values.dtype.kind in "mM":
        values = values.astype(f"{values.dtype.kind}8[ms]").astype(np.int64) / 1000
    elif values.dtype.kind == "O":
        # The reader keeps padding, and so misses a padded marker.
        values = np.array([str(value).strip() for value in values], dtype=object)
        filled = ~np.isin(values, MISSING_MARKERS)
        present[present], values = filled, values[filled]
    try:
        numbers[present] = values.astype(np.float64)
    except ValueError:
        levels, numbers[present] = np.unique(values, return_inverse=True)
        _refuse_formatted_numbers(name, levels)
        return numbers, True
    if (np.abs(numbers) > np.finfo(np.float32).max).any():
        raise BenchmarkError(
            f"column {name!r} holds a value beyond float32, which the peers refuse: remove it"
        )
    return numbers, False


def _refuse_formatted_numbers(name: str, levels: np.ndarray) -> None:
    """Numbers coded as text would lose their order, and the scores their meaning."""
    if sum(bool(FORMATTED_NUMBER.fullmatch(level)) for level in levels) <= 0.8 * len(levels):
        return
    for level in levels:
        try:
            float(level)
        except ValueError:
            raise BenchmarkError(
                f"column {name!r} looks numeric but holds {level!r}: "
                "write numbers like 1234.5 and leave gaps empty"
            ) from None


def _choose_task(name: str, y: np.ndarray, is_text: bool, asked: Task | None) -> Task:
    distinct = len(np.unique(y))
    few = distinct <= MOST_INFERRED_CLASSES
    task = asked or (CLASSIFICATION if is_text or (few and (y % 1 == 0).all()) else REGRESSION)
    if distinct == 1:
        raise BenchmarkError(f"target {name!r} has only one value: choose another --target")
    if task == REGRESSION and is_text:
        raise BenchmarkError(f"target {name!r} is text: use --task classification")
    if task == CLASSIFICATION and not few and distinct > len(y) / 2:
        raise BenchmarkError(
            f"target {name!r} has {distinct} classes in {len(y)} rows: check --target and --task"
        )
    return task
