"""One column, in a form that no longer depends on the library it came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

# "empty" is a column of missing values whose dtype does not say what it would have held.
Content = Literal["number", "datetime", "duration", "text", "empty"]

# Up to this many values, Python's builtins beat the 1 to 30 microseconds that it costs to start
# a NumPy reduction or a frame library's hashing.
FEW_VALUES = 64
# Up to this many rows, it is quicker still to go row by row, at a microsecond a value or less.
FEW_ROWS = 16


class UnusableColumnError(ValueError, TypeError):
    """A column holds values that can be neither ordered nor used as levels.

    Readers do not know a column's name, so they start the message at its verb.
    """

    def about(self, subject: str) -> UnusableColumnError:
        return UnusableColumnError(f"{subject} {self}")


class Column(NamedTuple):
    """Row i holds `values[i]`, or `values[codes[i]]` if there are codes; code -1 is missing.

    Numbers have a native dtype, float16 included, or are Python objects where none holds them.
    Times are datetime64 in UTC or timedelta64. Text is `str` objects or a NumPy string dtype.
    A value is missing if it is NaN, NaT or None, or is marked in `missing`. With codes, `values`
    may have repeated and unused entries.
    """

    content: Content
    values: np.ndarray
    missing: np.ndarray | None = None
    codes: np.ndarray | None = None
    categorical: bool = False
    # The declared levels of an ordered categorical. Deferred, since only fitting needs them all.
    read_order: Callable[[], Column] | None = None


def unusable(found: object) -> UnusableColumnError:
    """The error for a column that holds `found`."""
    return UnusableColumnError(
        f"holds {found}. Each value in the argument must be a string, a number, a date or a "
        "duration, of one kind for the whole column. Convert the column or drop it."
    )


def empty_column(n_rows: int) -> Column:
    return Column("empty", np.full(n_rows, np.nan, np.float32))


def text_column(items: list[str | None] | np.ndarray, codes: np.ndarray | None = None) -> Column:
    return Column("text", np.asarray(items, dtype=object), None, codes)


def categorical_column(
    entries: Column, codes: np.ndarray | None, read_order: Callable[[], Column] | None
) -> Column:
    """A column of a categorical dtype: `codes` into `entries`, or the entries row by row."""
    if codes is None:
        codes = entries.codes
    else:
        entries = expand(entries)
    return Column(entries.content, entries.values, entries.missing, codes, True, read_order)


def value_list(values: np.ndarray) -> list[Any]:
    """As Python's own values. Times stay NumPy's, since `tolist` would make some of them ints."""
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def expand(column: Column) -> Column:
    """The same column with one value a row, and no codes."""
    if column.codes is None:
        return column
    if len(column.values) == 0:
        return empty_column(len(column.codes))
    return Column(column.content, column.values[column.codes], missing_rows(column))


def missing_rows(column: Column) -> np.ndarray | None:
    """A mask of the rows that are missing, or None if none is."""
    values, missing = column.values, column.missing
    if values.dtype.kind in "fmMO":
        marked = np.equal(values, np.array(None)) if values.dtype.kind == "O" else np.isnan(values)
        missing = marked if missing is None else missing | marked
    if column.codes is not None:
        missing = column.codes < 0 if missing is None else np.append(missing, True)[column.codes]
    return missing if missing is not None and missing.any() else None


def is_all_missing(column: Column) -> bool:
    """Most columns are ruled out by their first rows."""
    head = slice(FEW_VALUES)
    if column.codes is None:
        marks = None if column.missing is None else column.missing[head]
        first_rows = Column(column.content, column.values[head], marks)
    else:
        first_rows = column._replace(codes=column.codes[head])
    return all(
        missing is not None and missing.all() for missing in map(missing_rows, (first_rows, column))
    )
