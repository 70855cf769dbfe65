"""Picking columns: those that a fitted model needs, and those that are categories."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .table import Name, Table

_NAMES_SHOWN = 5


def check_unique(names: Sequence[Name]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {name!r}. Rename or drop all but one.")


def check_width(found: int, expected: int, owner: str) -> None:
    if found != expected:
        raise ValueError(
            f"X has {found} features, but {owner} is expecting {expected} features as input."
        )


def match_columns(
    table: Table, names: tuple[Name, ...] | None, n_columns: int, owner: str
) -> Sequence[int]:
    """Where each fitted column is in `table`: by name if both have names, else by position."""
    if table.is_records and table.names is not None:
        names = _as_keys(names, table.names, n_columns, owner)
    if names is None or table.names is None or names == table.names:
        check_width(table.shape[1], n_columns, owner)
        return range(n_columns)
    positions = {name: j for j, name in enumerate(table.names)}
    if absent := [name for name in names if name not in positions]:
        # The wording is scikit-learn's, which other code looks for.
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + _list_names("unseen at fit time", positions.keys() - names)
            + _list_names("seen at fit time, yet now missing", absent)
            + f"{owner} needs every column it was fitted on. Add or rename the missing ones."
        )
    if len(positions) < len(table.names):
        needed = set(names)
        check_unique([name for name in table.names if name in needed])
    return [positions[name] for name in names]


def _as_keys(
    names: tuple[Name, ...] | None, keys: tuple[Name, ...], n_columns: int, owner: str
) -> tuple[Name, ...]:
    """The columns' keys in dicts, whose order means nothing. JSON makes every key text."""
    present = set(keys)
    if names is not None:
        return tuple(name if name in present else str(name) for name in names)
    labels = tuple(f"x{j}" for j in range(n_columns))
    if not present.issuperset(labels):
        raise ValueError(
            f"{owner} was fitted without column names, so it cannot match a dict's keys. Pass "
            f"each row as a list, or use the keys 'x0' to {labels[-1]!r}."
        )
    return labels


def _list_names(title: str, names: Iterable[Name]) -> str:
    shown = sorted(map(str, names))
    if len(shown) > _NAMES_SHOWN:
        shown[_NAMES_SHOWN:] = ["..."]
    return f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in shown) if shown else ""


def chosen_categories(
    categorical_features: Any, names: tuple[Name, ...] | None, n_columns: int
) -> set[int] | None:
    """The positions that the `categorical_features` parameter marks; None for "from_dtype"."""
    if categorical_features is None:
        return set()
    if isinstance(categorical_features, str):
        if categorical_features == "from_dtype":
            return None
    elif isinstance(categorical_features, Iterable):
        items = list(categorical_features)
        if all(isinstance(item, str) for item in items):
            return _named_positions(items, names)
        is_flag = [isinstance(item, (bool, np.bool_)) for item in items]
        if all(is_flag):
            if len(items) != n_columns:
                raise ValueError(
                    f"categorical_features is a mask of length {len(items)}, "
                    f"but X has {n_columns} columns. Give one flag for each."
                )
            return set(np.flatnonzero(items).tolist())
        if not any(is_flag) and all(isinstance(item, (int, np.integer)) for item in items):
            if outside := [int(item) for item in items if not 0 <= item < n_columns]:
                raise ValueError(
                    f"categorical_features has the index {outside[0]}, "
                    f"but the columns of X run from 0 to {n_columns - 1}."
                )
            return set(map(int, items))
    raise ValueError(
        "categorical_features must be 'from_dtype', None, or a list of column names, of column "
        f"indices or of one boolean for each column; got {categorical_features!r}."
    )


def _named_positions(wanted: list[str], names: tuple[Name, ...] | None) -> set[int]:
    positions = {name: j for j, name in enumerate(names or ())}
    for name in wanted:
        if name not in positions:
            reason = "no column names; use indices" if names is None else "no such column"
            raise ValueError(f"categorical_features names {str(name)!r}, but X has {reason}.")
    return {positions[name] for name in wanted}
