"""Labels, levels and schemas as JSON and plain numeric arrays, for a file that holds no pickle.

What is decoded may have been damaged, so all of it is checked.
"""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from .features import Feature, Kind
from .inputs.from_numpy import native_times
from .inputs.table import Name, plain_names
from .levels import Levels, level_keys
from .limits import MAX_COLUMNS, MAX_LEVELS

State = tuple[dict[str, Any], dict[str, np.ndarray]]

# A kind is stored as its position here, so new ones go at the end.
_KINDS: tuple[Kind, ...] = ("number", "datetime", "duration", "category", "ordered", "empty")
_NUMBER_DTYPES = frozenset(np.dtype(code).name for code in "?bhiqBHIQefd")
_TIME_DTYPE = re.compile(r"(datetime|timedelta)64\[([1-9]\d{0,8})?[A-Za-z]{1,2}\]")
# Fixed-width strings are padded, so without a cap a damaged width could claim any memory.
_MAX_PADDING = 64  # times the text's own length


def encode_values(array: np.ndarray) -> State:
    """Store a 1-D array of labels or levels."""
    dtype = array.dtype
    if dtype.name in _NUMBER_DTYPES:
        return {"type": "number", "dtype": dtype.name}, {"values": array.astype(dtype.name)}
    if dtype.kind in "mM":
        ticks = array.astype(dtype.name).view(np.int64)
        return {"type": "time", "dtype": dtype.name}, {"values": ticks}
    items = array.tolist()
    if all(isinstance(item, str) for item in items):
        padded = dtype.kind == "U" and _pads_modestly(items, dtype.itemsize // 4)
        return {"type": "text", "width": dtype.itemsize // 4 if padded else None}, _pack(items)
    if all(type(item) in (bool, int, float) for item in items):
        return {"type": "objects"}, _pack([json.dumps(item) for item in items])
    raise ValueError(f"Values of dtype {dtype} cannot be stored. Use numbers, text or times.")


def _pads_modestly(texts: list[str], width: int) -> bool:
    return width * len(texts) <= _MAX_PADDING * (sum(map(len, texts)) + len(texts))


def decode_values(meta: Any, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """A new array equal to the one that `encode_values` stored; ValueError if damaged."""
    with _damage_as_value_error("labels or levels"):
        return _decode_values(meta, arrays)


def encode_schema(names: tuple[Name, ...] | None, features: tuple[Feature, ...]) -> State:
    arrays = {"kinds": np.array([_KINDS.index(feature.kind) for feature in features], np.uint8)}
    levels = {}
    for j, feature in enumerate(features):
        if feature.levels is not None:
            levels[str(j)], parts = encode_values(feature.levels.values)
            if feature.levels.counts is not None:
                counts = np.append(feature.levels.counts, feature.levels.n_dropped)
                parts["counts"] = counts.astype(np.min_scalar_type(counts.max()))
            arrays.update({f"levels.{j}.{key}": part for key, part in parts.items()})
    return {"names": None if names is None else list(names), "levels": levels}, arrays


def decode_schema(
    meta: Any, arrays: Mapping[str, np.ndarray]
) -> tuple[tuple[Name, ...] | None, tuple[Feature, ...]]:
    with _damage_as_value_error("columns"):
        kinds = _vector(arrays, "kinds", "uint8")
        _require(0 < len(kinds) <= MAX_COLUMNS, f"there are {len(kinds)} of them")
        _require(kinds.max() < len(_KINDS), "a kind is unknown")
        plain = [Feature(kind) for kind in _KINDS]
        features = [plain[code] for code in kinds.tolist()]

        with_levels = [j for j, each in enumerate(features) if each.kind in ("category", "ordered")]
        _require(len(meta["levels"]) == len(with_levels), "the kinds and the levels disagree")
        for j in with_levels:
            values = _decode_values(meta["levels"][str(j)], arrays, f"levels.{j}.")
            levels = _checked_levels(values, arrays.get(f"levels.{j}.counts"), features[j].kind)
            features[j] = Feature(features[j].kind, levels)
        return _checked_names(meta["names"], len(features)), tuple(features)


@contextmanager
def _damage_as_value_error(subject: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        fault = f"the entry {error} is absent" if isinstance(error, KeyError) else error
        raise ValueError(f"The stored {subject} are damaged: {fault}.") from error


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _vector(arrays: Mapping[str, np.ndarray], key: str, dtype: str) -> np.ndarray:
    array = arrays[key]
    valid = isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.name == dtype
    _require(valid, f"{key} is not a 1-D array of {dtype}")
    return np.array(array, dtype)  # A copy, which outlives a mapped file.


def _pack(texts: list[str]) -> dict[str, np.ndarray]:
    """All the texts as one UTF-8 string, and the character at which each ends."""
    data = "".join(texts).encode("utf-8", "surrogatepass")
    ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)))
    return {"text": np.frombuffer(data, np.uint8), "ends": ends}


def _unpack(arrays: Mapping[str, np.ndarray], prefix: str) -> list[str]:
    text = _vector(arrays, prefix + "text", "uint8").tobytes().decode("utf-8", "surrogatepass")
    bounds = np.append(0, _vector(arrays, prefix + "ends", "int64"))
    valid = bounds[-1] == len(text) and (bounds[1:] >= bounds[:-1]).all()
    _require(valid, "the ends of the strings do not fit the text")
    return [text[start:end] for start, end in pairwise(bounds.tolist())]


def _decode_values(meta: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> np.ndarray:
    if meta["type"] == "number":
        _require(meta["dtype"] in _NUMBER_DTYPES, "a dtype is unknown")
        return _vector(arrays, prefix + "values", meta["dtype"])
    if meta["type"] == "time":
        _require(_TIME_DTYPE.fullmatch(meta["dtype"]), "a dtype is unknown")
        return _vector(arrays, prefix + "values", "int64").view(meta["dtype"])
    texts = _unpack(arrays, prefix)
    if meta["type"] == "objects":
        items = [json.loads(text) for text in texts]
        _require(set(map(type, items)) <= {bool, int, float}, "a value is not a number")
        return np.array(items, dtype=object)
    _require(meta["type"] == "text", "a type of value is unknown")
    width = meta["width"]
    if width is None:
        return np.array(texts, dtype=object)
    valid = type(width) is int and max(map(len, texts), default=0) <= width
    _require(valid and _pads_modestly(texts, width), "a string width is wrong")
    return np.array(texts, dtype=f"U{width}")


def _checked_levels(values: np.ndarray, counts: np.ndarray | None, kind: Kind) -> Levels:
    _require(len(values) <= MAX_LEVELS, "a column has too many levels")
    levels = Levels(native_times(values) if values.dtype.kind in "mM" else values)
    if counts is not None:
        fits = isinstance(counts, np.ndarray) and counts.shape == (len(values) + 1,)
        _require(fits and counts.dtype.kind == "u", "the levels and their counts disagree")
        _require(counts.max() < 2**53, "a level has too many rows")
        levels.counts, levels.n_dropped = counts[:-1].astype(np.int64), int(counts[-1])
    keys = level_keys(levels.values)
    _require(all(key is not None and key == key for key in keys), "a level is a missing value")
    if kind == "category":
        _require(all(map(operator.lt, keys, keys[1:])), "a column's levels are not sorted")
    else:
        _require(len(set(keys)) == len(keys), "a column's levels repeat")
    return levels


def _checked_names(stored: Any, n_columns: int) -> tuple[Name, ...] | None:
    if stored is None:
        return None
    _require(isinstance(stored, list) and all(map(_is_name, stored)), "a name is not valid")
    names = plain_names(stored)
    _require(len(set(names)) == len(names) == n_columns, "the names are not one for each column")
    return names


def _is_name(name: Any) -> bool:
    if isinstance(name, (list, tuple)):
        return all(map(_is_name, name))
    return type(name) in (str, int, float)
