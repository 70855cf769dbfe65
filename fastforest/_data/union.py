"""Reconciling the columns of models that are to become one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .features import Feature
from .inputs.table import Name
from .levels import FIRST_LEVEL_CODE, Levels, level_keys
from .limits import check_level_count


def check_same_names(
    names: tuple[Name, ...] | None,
    n_columns: int,
    other_names: tuple[Name, ...] | None,
    other_n_columns: int,
) -> None:
    if names == other_names and n_columns == other_n_columns:
        return
    if names is None and other_names is None:
        conflict = f"one has {n_columns} and another {other_n_columns}"
    elif names is None or other_names is None:
        conflict = "one was fitted with column names and another without"
    elif unshared := set(names) ^ set(other_names):
        conflict = f"only some have the column {min(unshared, key=str)!r}"
    else:
        j = next(j for j in range(n_columns) if names[j] != other_names[j])
        conflict = f"column {j} is {names[j]!r} in one and {other_names[j]!r} in another"
    raise ValueError(
        f"The models' columns differ: {conflict}. Fit them on the same columns in the same order."
    )


def join_features(parts: Sequence[Feature], label: str) -> tuple[Feature, dict[int, np.ndarray]]:
    """One feature for all `parts`, and {part: new code of each old code} where codes change."""
    filled = {index: part for index, part in enumerate(parts) if part.kind != "empty"}
    first = min(filled.values(), key=lambda part: part.content == "empty", default=parts[0])
    for part in filled.values():
        if part.kind != first.kind or part.content not in (first.content, "empty"):
            raise ValueError(
                f"Column {label!r} holds {first.describe()} in one model and {part.describe()} in "
                "another. Give it the same type in both."
            )
    if first.levels is None:
        return first, {}
    all_levels = [part.levels for part in filled.values() if part.levels is not None]
    if first.kind == "ordered":
        order = level_keys(first.levels.values)
        if any(level_keys(levels.values) != order for levels in all_levels):
            raise ValueError(
                f"Column {label!r} is ordered, and its levels or their order differ between the "
                "models. Give it the same dtype in both."
            )
        return first, {}

    joined, new_codes = Levels.joined(all_levels)
    check_level_count(len(joined.values), label)
    changes = {}
    for index, codes in zip(filled, new_codes, strict=True):
        if (codes[FIRST_LEVEL_CODE:] < FIRST_LEVEL_CODE).any():  # A far date overflowed.
            raise ValueError(f"Column {label!r} has levels in different units. Give it one unit.")
        if (codes != np.arange(len(codes))).any():
            changes[index] = codes
    return Feature("category", joined), changes
