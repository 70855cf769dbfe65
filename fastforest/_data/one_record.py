"""One dict of Python's own types, read without the arrays that a column at a time would cost."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .features import Feature
from .inputs.doubles import LARGEST_EXACT_INTEGER
from .inputs.from_numpy import nanoseconds
from .inputs.table import Name
from .levels import FIRST_LEVEL_CODE, MISSING_CODE, UNSEEN_CODE
from .values import Columns, Values

LEVEL_TYPES = frozenset({("text", str), ("number", int), ("number", bool), ("number", float)})


class _UnusualCellError(Exception):
    """The general reader must take the row, or say what is wrong with it."""


def read_one_record(
    record: Mapping[Any, Any], names: Sequence[Name], features: Sequence[Feature], is_plain: bool
) -> Values | None:
    """What `Schema.read` would give, or None if the row is not as simple as most."""
    if not all(map(record.__contains__, names)):
        return None
    cells = list(map(record.__getitem__, names))
    if is_plain and set(map(type, cells)) == {float}:
        return np.array([cells])
    try:
        numbers = np.array(list(map(_read_cell, features, cells)), np.float64)
    except (_UnusualCellError, ValueError):
        return None
    if is_plain:
        return numbers[None]
    arrays = list(numbers[:, None])
    for j, feature in enumerate(features):
        if feature.kind == "category":
            arrays[j] = arrays[j].astype(np.int32)
    return Columns(arrays, {})


def _read_cell(feature: Feature, cell: Any) -> float:
    kind, content = type(cell), feature.content
    if cell is None or feature.kind == "empty" or (kind is float and cell != cell):
        return MISSING_CODE if feature.kind == "category" else math.nan
    if feature.levels is not None:
        if (content, kind) not in LEVEL_TYPES:
            raise _UnusualCellError
        code = feature.levels.code_of(cell)
        if code == UNSEEN_CODE and content == "number":  # it may be a level of another width
            raise _UnusualCellError
        if feature.kind == "category":
            return code
        return math.nan if code == UNSEEN_CODE else code - FIRST_LEVEL_CODE
    if content == "number" and kind is float:
        return cell
    if content == "datetime" and kind in (str, dt.datetime, dt.date):
        cell = nanoseconds(dt.datetime.fromisoformat(cell) if kind is str else cell) // 1000
    elif content != "number" or kind not in (int, bool):
        raise _UnusualCellError
    if abs(cell) > LARGEST_EXACT_INTEGER:
        raise _UnusualCellError
    return cell
