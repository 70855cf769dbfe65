"""Nested Python data as a file: one JSON text, and the arrays that it refers to by name.

What JSON lacks is an object with one key that starts with "$". Only those listed here are built.
"""

import json
import math
import os
from collections.abc import Callable, KeysView, Mapping
from typing import Any

import numpy as np

from fastforest._data import decode_values, encode_values
from fastforest._storage.checks import require, whole_number
from fastforest._storage.container import DTYPE_NAMES, Pieces, read_arrays, write_arrays

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")

Arrays = dict[str, np.ndarray | Pieces]


def write_document(path: str | os.PathLike[str], document: dict[str, Any]) -> None:
    arrays: Arrays = {}
    plain = {key: _encode(value, key, arrays) for key, value in document.items()}
    text = json.dumps(plain, separators=(",", ":"), allow_nan=False)
    write_arrays(path, arrays | {"document": np.frombuffer(text.encode(), np.uint8)})


def read_document(path: str | os.PathLike[str], mapped: bool, subject: str) -> tuple[int, Any]:
    """Also gives the format version, first."""
    version, arrays = read_arrays(path, mapped, subject)
    text = arrays.pop("document").tobytes().decode()
    # Each array is handed out once, or a short text could ask for any number of copies.
    builders = _BUILDERS | {"$array": arrays.pop}

    def build(entries: dict[str, Any]) -> Any:
        tag = next(iter(entries), "")
        return builders[tag](entries[tag]) if tag.startswith("$") else entries

    return version, json.loads(text, object_hook=build)


def _encode(value: Any, name: str, arrays: Arrays) -> Any:
    """`name` is the way to the value from the top, and names its array if it is one."""

    def inner(part: Any, key: object) -> Any:
        return _encode(part, f"{name}.{key}", arrays)

    def items(parts: Any) -> list[Any]:
        return [inner(part, index) for index, part in enumerate(parts)]

    if isinstance(value, np.generic):
        return {"$scalar": _encode(np.array([value]), name, arrays)}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": repr(value)}
    if isinstance(value, Pieces) or (isinstance(value, np.ndarray) and value.dtype in DTYPE_NAMES):
        name += f"#{len(arrays)}" if name in arrays else ""
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
            value = np.where(np.isnan(value), np.nan, value)  # 0 / 0 has a sign on x86, not on Arm
        arrays[name] = value
        return {"$array": name}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"$objects": [value.shape, items(value.flat)]}
    if isinstance(value, np.ndarray):
        return {"$values": [value.shape, *items(encode_values(value.ravel()))]}
    if isinstance(value, Mapping):
        if all(type(key) is str and key.isascii() and key[:1] != "$" for key in value):
            return {key: inner(part, key) for key, part in value.items()}
        return {"$dict": items(map(list, value.items()))}
    if isinstance(value, tuple):
        return {"$tuple": items(value)}
    if isinstance(value, set | frozenset):
        return {"$set": items(sorted(value, key=repr))}
    if isinstance(value, list | range | KeysView):
        return items(value)
    if isinstance(value, np.random.RandomState):
        return {"$random_state": inner(value.get_state(legacy=False), "state")}
    if isinstance(value, np.random.Generator):
        return {"$generator": inner(value.bit_generator.state, "state")}
    if hasattr(value, "__array__"):  # such as a frame's columns
        return _encode(np.asarray(value), name, arrays)
    raise ValueError(
        f"A model file cannot hold {name}, which is a {type(value).__name__}. "
        "Use numbers, text, lists, dicts or arrays, or pickle the model."
    )


def _bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    require(state["bit_generator"] in BIT_GENERATORS, "a random generator is unknown")
    # NumPy indexes with these two unchecked.
    whole_number(state["state"].get("pos", 0), "a random generator's position", 0, 624)
    whole_number(state.get("buffer_pos", 0), "a random generator's position", 0, 4)
    generator = getattr(np.random, state["bit_generator"])(0)
    generator.state = state
    return generator


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    random_state = np.random.RandomState(_bit_generator(state))
    random_state.set_state(state)
    return random_state


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "$float": float,
    "$tuple": tuple,
    "$set": set,
    "$dict": dict,
    "$scalar": lambda array: array.reshape(1)[0],
    "$objects": lambda parts: np.fromiter(parts[1], object, len(parts[1])).reshape(parts[0]),
    "$values": lambda parts: decode_values(parts[1], parts[2]).reshape(parts[0]),
    "$random_state": _random_state,
    "$generator": lambda state: np.random.Generator(_bit_generator(state)),
}
