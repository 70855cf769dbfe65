"""Rows as dicts, as a web service has them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from .. import sparse
from .column import Column, UnusableColumnError
from .from_numpy import read_objects

Records = Sequence[Mapping[Any, Any]]


def as_records(data: Any) -> Records | None:
    """The rows of a list of dicts, or of one dict; None for any other input."""
    if isinstance(data, (list, tuple)):
        if not data or not _is_record(data[0]):
            return None
        if len(data) > 1 and not all(issubclass(kind, Mapping) for kind in set(map(type, data))):
            row = next(i for i, each in enumerate(data) if not isinstance(each, Mapping))
            raise ValueError(
                f"Row 0 is a dict, but row {row} is a {type(data[row]).__name__}. "
                "Give every row as a dict."
            )
        return data
    return [data] if _is_record(data) else None


def _is_record(data: Any) -> bool:
    # One of SciPy's sparse formats is a dict too.
    return type(data) is dict or (isinstance(data, Mapping) and not sparse.issparse(data))


def record_keys(records: Records) -> list[Any]:
    """Every key that some row has, in the order first seen."""
    return list(dict.fromkeys(chain.from_iterable(records)))


def read_key(records: Records, key: Any) -> Column:
    """A row without the key has a missing value."""
    cells = [row.get(key) for row in records]
    if len(cells) == 1 and hasattr(cells[0], "__len__") and not isinstance(cells[0], str):
        raise UnusableColumnError(
            f"holds a value of type {type(cells[0]).__name__}. A dict is one row, with one value "
            "for each column. For several rows, pass a list of dicts or a frame."
        )
    return read_objects(cells)


def read_key_as_dates(records: Records, key: Any) -> Column:
    """JSON has no dates, so ISO 8601 text stands for them."""
    cells = [row.get(key) for row in records]
    return read_objects([parse_date(cell) if isinstance(cell, str) else cell for cell in cells])


def parse_date(text: str) -> dt.datetime:
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        raise UnusableColumnError(
            f"holds the text {text!r}, but held dates when the model was fitted. Write a date as "
            "in ISO 8601, such as '2024-03-31' or '2024-03-31T09:30:00Z', and a gap as None."
        ) from None
