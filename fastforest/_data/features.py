"""How one feature is read: deciding it at fit time, and holding later data to it."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from .inputs.column import Column, UnusableColumnError, expand, is_all_missing, missing_rows
from .inputs.distinct import find_levels
from .inputs.doubles import Doubles, to_doubles
from .inputs.table import parse_numbers
from .levels import FIRST_LEVEL_CODE, MISSING_CODE, UNSEEN_CODE, Levels

Kind = Literal["number", "datetime", "duration", "category", "ordered", "empty"]

_PLURALS = {"number": "numbers", "datetime": "dates", "duration": "durations", "text": "text"}


@dataclass(frozen=True)
class Feature:
    kind: Kind
    levels: Levels | None = None

    @cached_property
    def content(self) -> str:
        return self.kind if self.levels is None else self.levels.content

    def describe(self) -> str:
        values = _PLURALS.get(self.content, "missing values")
        if self.levels is None:
            return values
        return f"{'ordered ' if self.kind == 'ordered' else ''}categories of {values}"


NUMBER = Feature("number")
EMPTY = Feature("empty")
"""A column that had no value in training. No tree splits on it, so it is never read."""


def infer_feature(
    column: Column, is_category: bool | None, typed: bool, earlier: Feature | None = None
) -> tuple[Feature, Doubles]:
    """Decide how to read a training column, and read it.

    `is_category` is None to go by the dtype. `typed` is False for a plain array, where one dtype
    serves all columns, so that text may stand for numbers. `earlier` is how it was read before.
    """
    if is_all_missing(column):
        return earlier or EMPTY, read_feature(earlier or EMPTY, column, typed)
    if earlier is not None and earlier.kind == "category" and is_category is None:
        is_category = True
    if column.read_order is not None:
        levels = Levels.in_given_order(column.read_order())
        return Feature("ordered", levels), (_positions(levels.encode(column)), None)
    if not typed and not is_category:
        column = parse_numbers(column)
    if is_category is None:
        is_category = column.categorical or column.content == "text"
    if is_category:
        values, codes = find_levels(column)
        codes += FIRST_LEVEL_CODE  # Which takes missing rows from -1 to MISSING_CODE.
        counts = np.bincount(codes)[FIRST_LEVEL_CODE:].astype(np.int64)
        return Feature("category", Levels(values, counts)), (codes, None)
    if column.content == "text":
        raise UnusableColumnError(
            "holds text but is not among categorical_features. "
            "Add it there, convert it to numbers, or drop it."
        )
    if column.content in ("number", "empty"):
        return NUMBER, to_doubles(column)
    return Feature(column.content), to_doubles(column)


def no_values(n_rows: int) -> Doubles:
    return np.full(n_rows, np.nan, np.float32), None


def read_feature(
    feature: Feature, column: Column, typed: bool, warn_as: str | None = None
) -> Doubles:
    """Read a column as `feature` was read in training. `warn_as` names it if its levels are new."""
    if column.content != feature.content or feature.content == "empty":
        if not typed and feature.content == "number":
            column = parse_numbers(column)
        if column.content != feature.content or feature.content == "empty":
            return _read_other_content(feature, column)
    if feature.levels is None:
        return to_doubles(column)
    codes = feature.levels.encode(column)
    if warn_as is not None and len(codes) > 1 and not codes.all():  # UNSEEN_CODE is 0
        _warn_of_new_levels(feature, feature.levels, column, codes, warn_as)
    return codes if feature.kind == "category" else _positions(codes), None


def _positions(codes: np.ndarray) -> np.ndarray:
    """Each row's place in the order of the levels; NaN if missing or unseen."""
    positions = codes.astype(np.float32)  # Exact up to 2**24.
    positions -= FIRST_LEVEL_CODE
    positions[positions < 0] = np.nan
    return positions


def _read_other_content(feature: Feature, column: Column) -> Doubles:
    """A column with no values fits any feature, and any column fits a feature with no levels."""
    if feature.content != "empty" and not is_all_missing(column):
        raise UnusableColumnError(
            f"holds {_PLURALS[column.content]}, but held {feature.describe()} when the model was "
            "fitted. Convert it to the type it had then."
        )
    n_rows = len(column.values if column.codes is None else column.codes)
    if feature.kind != "category":
        return no_values(n_rows)
    codes = np.full(n_rows, UNSEEN_CODE, np.int32)
    if (missing := missing_rows(column)) is not None:
        codes[missing] = MISSING_CODE
    return codes, None


def _warn_of_new_levels(
    feature: Feature, levels: Levels, column: Column, codes: np.ndarray, label: str
) -> None:
    if feature.kind == "category" and levels.counts is None:  # a model of format 1 has none
        return
    n_unseen = len(codes) - int(np.count_nonzero(codes))
    n_values = int(np.count_nonzero(codes != MISSING_CODE))
    if levels.are_surprising(n_unseen, n_values):
        new, known = expand(column).values[codes.argmin()], levels.values[0]
        new, known = (repr(str(each)) if isinstance(each, str) else each for each in (new, known))
        warnings.warn(
            f"Column {label!r} has a level that the model does not know in {n_unseen:,} of its "
            f"{n_values:,} values, where training suggests {levels.unseen_share:.0%}. One is "
            f"{new}, and a known one is {known}. Unless they are truly new, spell them as in "
            "training.",
            stacklevel=6,
        )
