"""Frames, arrays, targets and weights, turned into the typed arrays that the kernels read."""

from .inputs.column import value_list
from .levels import FEW_LEVELS, FIRST_LEVEL_CODE, MISSING_CODE, UNSEEN_CODE
from .limits import MAX_CLASSES, MAX_COLUMNS, MAX_LEVELS, MAX_ROWS
from .schema import Recoding, Schema
from .state import decode_values, encode_values
from .targets import read_groups, read_labels, read_targets
from .values import Columns, Values, n_rows, take_rows
from .weights import class_weights, in_safe_unit, read_weights

__all__ = [
    "FEW_LEVELS",
    "FIRST_LEVEL_CODE",
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_LEVELS",
    "MAX_ROWS",
    "MISSING_CODE",
    "UNSEEN_CODE",
    "Columns",
    "Recoding",
    "Schema",
    "Values",
    "class_weights",
    "decode_values",
    "encode_values",
    "in_safe_unit",
    "n_rows",
    "read_groups",
    "read_labels",
    "read_targets",
    "read_weights",
    "take_rows",
    "value_list",
]
