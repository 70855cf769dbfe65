"""How one feature is read: deciding it at fit time, and holding later data to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from .column import Column, UnusableColumnError, is_all_missing
from .doubles import Doubles, to_doubles
from .levels import FIRST_LEVEL_CODE, MISSING_CODE, UNSEEN_CODE, Levels, find_levels
from .table import parse_numbers

Kind = Literal["number", "datetime", "duration", "category", "ordered"]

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


def infer_feature(
    column: Column, is_category: bool | None, typed: bool, earlier: Feature | None = None
) -> tuple[Feature, Doubles]:
    """Decide how to read a training column, and read it.

    `is_category` is None to go by the dtype. `typed` is False for a plain array, where one dtype
    serves all columns, so that text may stand for numbers. `earlier` is how it was read before.
    """
    if earlier is not None and is_all_missing(column):
        return earlier, read_feature(earlier, column, typed)
    if earlier is not None and earlier.kind == "category" and is_category is None:
        is_category = True
    if column.read_order is not None:
        levels = Levels.in_given_order(column.read_order())
        return Feature("ordered", levels), (levels.positions(column), None)
    if not typed and not is_category:
        column = parse_numbers(column)
    if is_category is None:
        is_category = column.categorical or column.content == "text"
    if is_category:
        values, codes = find_levels(column)
        codes += FIRST_LEVEL_CODE  # Which takes missing rows from -1 to MISSING_CODE.
        return Feature("category", Levels(values)), (codes, None)
    if column.content == "text":
        raise UnusableColumnError(
            "holds text but is not among categorical_features. "
            "Add it there, convert it to numbers, or drop it."
        )
    if column.content in ("number", "empty"):
        return NUMBER, to_doubles(column)
    return Feature(column.content), to_doubles(column)


def read_feature(feature: Feature, column: Column, typed: bool) -> Doubles:
    """Read a column as `feature` was read in training."""
    if column.content != feature.content:
        if not typed and feature.content == "number":
            column = parse_numbers(column)
        if column.content != feature.content:
            return _read_other_content(feature, column), None
    if feature.levels is None:
        return to_doubles(column)
    if feature.kind == "category":
        return feature.levels.encode(column), None
    return feature.levels.positions(column), None


def _read_other_content(feature: Feature, column: Column) -> np.ndarray:
    """A column with no values fits any feature, and any column fits a feature with no levels."""
    if feature.content != "empty" and not is_all_missing(column):
        raise UnusableColumnError(
            f"holds {_PLURALS[column.content]}, but held {feature.describe()} when the model was "
            "fitted. Convert it to the type it had then."
        )
    _, positions = find_levels(column)
    if feature.kind == "category":
        return np.where(positions < 0, MISSING_CODE, UNSEEN_CODE).astype(np.int32)
    return np.full(len(positions), np.nan, np.float32)
