"""What comes with each row: class labels, regression targets and groups."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from . import sparse
from .inputs.column import Column, UnusableColumnError
from .inputs.distinct import find_levels
from .inputs.doubles import to_doubles
from .inputs.table import Table, as_table, parse_numbers
from .limits import MAX_CLASSES

# Leaves room to add up targets, and to take their differences, without overflow.
LARGEST_TARGET = 1e300


def read_labels(
    y: Any, n_rows: int, *, warn_on_column: bool = True
) -> tuple[list[np.ndarray], np.ndarray]:
    """The sorted classes of each output, and C-contiguous int32 codes, rows x outputs."""
    table = _target_table(y, n_rows, warn_on_column)
    n_outputs = _width(table)
    codes = np.empty((n_rows, n_outputs if n_outputs > 1 else 0), np.int32)
    classes, n_classes = [], 0
    for output in range(n_outputs):
        subject = _output_name(table, output)
        labels, positions = _read_codes(table, output, subject, "Unknown label type: ")
        _check_discrete(labels, subject)
        n_classes += len(labels)
        if n_classes > MAX_CLASSES:
            raise ValueError(
                f"y has {n_classes:,} classes or more, and the limit over all outputs is "
                f"{MAX_CLASSES:,}. Merge rare classes, or use a regressor if y is a quantity."
            )
        classes.append(labels)
        if n_outputs == 1:
            codes = positions.reshape(-1, 1)
        else:
            codes[:, output] = positions
    if n_rows > 20 and max(map(len, classes)) > round(n_rows / 2):  # scikit-learn's rule.
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "If y is a quantity, use a regressor.",
            stacklevel=2,
        )
    return classes, codes


def read_targets(y: Any, n_rows: int, *, warn_on_column: bool = True) -> np.ndarray:
    """Finite C-contiguous float64, rows x outputs. It may be a view of `y`."""
    table = _target_table(y, n_rows, warn_on_column)
    targets = read_numbers(table, "y")
    low, high = targets.min(), targets.max()
    if not (low >= -LARGEST_TARGET and high <= LARGEST_TARGET):
        row, output = np.argwhere(~(np.abs(targets) <= LARGEST_TARGET))[0]
        value, subject = targets[row, output], _output_name(table, output)
        if np.isnan(value):
            raise _missing_error(subject, row)
        raise ValueError(
            f"Input {subject} contains infinity or a value too large: {value} in row {row}. "
            f"Drop that row, or rescale y to within {LARGEST_TARGET:g}."
        )
    return targets


def read_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Each row's group as an int32 code from 0, in the sorted order of the groups."""
    if groups is None:
        return None
    return _read_codes(one_for_each_row(groups, n_rows, "groups"), 0, "groups")[1]


def one_for_each_row(data: Any, n_rows: int, subject: str) -> Table:
    table = as_table(data)
    if table.shape != (n_rows,):
        raise ValueError(
            f"{subject}.shape == {table.shape}, expected {(n_rows,)}! "
            "Pass a 1D array with one value for each row of X."
        )
    return table


def read_numbers(table: Table, subject: str) -> np.ndarray:
    """A table of numbers as aligned, C-contiguous 2-D float64, with NaN for missing."""
    numbers = table.matrix
    if numbers is None or numbers.dtype.kind not in "fiub":
        try:
            columns = [_as_numbers(table.read_column(j)) for j in range(_width(table))]
        except UnusableColumnError as error:
            raise error.about(subject) from None
        numbers = columns[0] if len(columns) == 1 else np.stack(columns, axis=1, dtype=np.float64)
    return np.require(numbers, np.float64, ["C", "A", "E"]).reshape(table.shape[0], -1)


def _as_numbers(column: Column) -> np.ndarray:
    column = parse_numbers(column)
    if column.content not in ("number", "empty"):
        raise UnusableColumnError(f"must hold numbers, not {column.content} values. Convert it.")
    return to_doubles(column)[0]


def _width(table: Table) -> int:
    return table.shape[1] if len(table.shape) == 2 else 1


def _output_name(table: Table, output: int) -> str:
    if _width(table) == 1:
        return "y"
    return f"y[:, {output}]" if table.names is None else f"y[{table.names[output]!r}]"


def _target_table(y: Any, n_rows: int, warn_on_column: bool) -> Table:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    table = as_table(y)
    if len(table.shape) not in (1, 2) or _width(table) == 0:
        raise ValueError(
            f"y should be a 1d array, or 2d with a column for each output; got shape {table.shape}."
        )
    if table.shape[0] != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"[{n_rows}, {table.shape[0]}]. y needs one value for each row of X."
        )
    if warn_on_column and table.shape[1:] == (1,):
        # Imported here because scikit-learn imports pandas and pyarrow where they are installed.
        from sklearn.exceptions import DataConversionWarning

        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. "
            "Pass a series, or y.ravel().",
            DataConversionWarning,
            stacklevel=3,
        )
    return table


def _read_codes(
    table: Table, position: int, subject: str, preface: str = ""
) -> tuple[np.ndarray, np.ndarray]:
    try:
        levels, codes = find_levels(table.read_column(position))
    except UnusableColumnError as error:
        raise error.about(preface + subject) from None
    if codes.min() < 0:
        raise _missing_error(subject, int(codes.argmin()))
    return levels, codes


def _missing_error(subject: str, row: int) -> ValueError:
    return ValueError(
        f"Input {subject} contains NaN or another missing value, first in row {row}. "
        "Drop or fill such rows."
    )


def _check_discrete(labels: np.ndarray, subject: str) -> None:
    if labels.dtype.kind not in "fO" or isinstance(labels[0], str):
        return
    numbers = labels.astype(np.float64)
    if np.isinf(numbers).any():
        raise ValueError(f"Input {subject} contains infinity. Drop or relabel such rows.")
    if len(fractions := numbers[numbers != np.floor(numbers)]):
        raise ValueError(
            f"Unknown label type: continuous. {subject} holds {fractions[0]}, and a classifier "
            "needs whole numbers or text. Use a regressor, or convert the labels."
        )
