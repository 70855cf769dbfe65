"""Stored data may be damaged or forged. These turn each surprise in it into a ValueError."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

FORMAT_VERSION = 2


class FormatError(ValueError):
    """Its message is complete, so `reporting_damage` lets it through."""


@contextmanager
def reporting_damage(subject: str) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        fault = f"the entry {error} is absent" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{subject} is damaged: {fault.rstrip('.')}.") from error


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_version(version: Any, subject: str) -> int:
    if whole_number(version, "the format version", 1, 2**63) > FORMAT_VERSION:
        raise FormatError(
            f"{subject} has format version {version}, which is newer than this fastforest reads "
            f"(up to {FORMAT_VERSION}). Upgrade fastforest to load it."
        )
    return version


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    require(type(value) is int and least <= value <= most, f"{name} is out of range")
    return value


def checked_array(
    state: dict[str, Any], name: str, dtypes: str, shape: tuple[int | None, ...]
) -> np.ndarray:
    """A read-only view fit for a kernel. `dtypes` is like "u1 f8"; None in `shape` is any size."""
    array = state[name]
    require(
        isinstance(array, np.ndarray)
        and array.dtype.isnative
        and array.dtype.str[1:] in dtypes.split()
        and array.ndim == len(shape)
        and all(size in (None, found) for size, found in zip(shape, array.shape, strict=True)),
        f"the array {name!r} has the wrong type or shape",
    )
    is_usable = array.flags.aligned and array.flags.c_contiguous
    view = (array if is_usable else array.copy()).view(np.ndarray)
    view.flags.writeable = False
    return view


def checked_integers(
    state: dict[str, Any], name: str, dtype: str, shape: tuple[int | None, ...]
) -> np.ndarray:
    """As `checked_array`, for one that may be stored in a smaller, unsigned type."""
    array = checked_array(state, name, f"u1 u2 {dtype}", shape).astype(dtype, copy=False)
    array.flags.writeable = False
    return array


def stored_integers(array: np.ndarray) -> np.ndarray:
    """What `checked_integers` reads back, for an array with nothing negative."""
    largest = int(array.max(initial=0))
    return array.astype(np.min_scalar_type(largest)) if largest < 2**16 else array


def check_range(array: np.ndarray, name: str, least: float, most: float) -> None:
    """NaN is in no range."""
    fits = array.size == 0 or least <= array.min().item() <= array.max().item() <= most
    require(fits, f"the array {name!r} has a value out of range")
