"""Sample weights and class weights."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .inputs.column import value_list
from .targets import one_for_each_row, read_numbers


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Contiguous float64 weights: finite, non-negative, not all zero. They may be a view."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real) or getattr(sample_weight, "shape", None) == ():
        sample_weight = np.full(n_rows, sample_weight)
    table = one_for_each_row(sample_weight, n_rows, "sample_weight")
    weights = read_numbers(table, "sample_weight").ravel()
    low, high = weights.min(), weights.max()
    if not np.isfinite([low, high]).all():
        row = np.isfinite(weights).argmin()
        raise ValueError(
            f"Input sample_weight contains NaN or infinity: {weights[row]} in row {row}. "
            "Give every row a finite weight."
        )
    if low < 0:
        raise ValueError(
            f"Negative values in data passed to sample_weight: {low} in row {weights.argmin()}. "
            "Use 0 to leave a row out."
        )
    if high == 0:
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def in_safe_unit(weights: np.ndarray | None) -> np.ndarray | None:
    """The same weights, or an exact multiple if their totals might overflow or lose digits."""
    if weights is None or 1e-100 < (heaviest := weights.max()) < 1e100:
        return weights
    return np.ldexp(weights, -np.frexp(heaviest)[1])


def class_weights(
    class_weight: Any,
    classes: list[np.ndarray],
    codes: np.ndarray,
    sample_weight: np.ndarray | None,
) -> np.ndarray | None:
    """Each row's factor from `class_weight`, multiplied over outputs; `sample_weight` is not in it.

    "balanced" gives every class the same total of factor x sample weight.
    """
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        # Scaled, so that the totals of huge weights do not overflow.
        scaled = None if sample_weight is None else sample_weight / sample_weight.max()
        tables = [_balance(codes[:, k], len(labels), scaled) for k, labels in enumerate(classes)]
    else:
        mappings = _one_mapping_each(class_weight, len(classes))
        tables = [_look_up(*pair) for pair in zip(mappings, classes, strict=True)]

    factors = tables[0][codes[:, 0]]
    with np.errstate(over="ignore", invalid="ignore"):
        for output in range(1, len(tables)):
            factors *= tables[output][codes[:, output]]
        heaviest = (factors if sample_weight is None else factors * sample_weight).max()
    if heaviest == 0:
        raise ValueError("class_weight leaves every row with weight zero. Raise some class's.")
    if not np.isfinite(heaviest):
        raise ValueError("class_weight makes a row's weight overflow. Use less extreme weights.")
    return factors


def _balance(codes: np.ndarray, n_classes: int, weights: np.ndarray | None) -> np.ndarray:
    totals = np.bincount(codes, weights, n_classes)
    # A class with no weight cannot be lifted to its share, and infinity x 0 would be NaN.
    with np.errstate(over="ignore"):
        return np.divide(totals.sum(), n_classes * totals, np.zeros(n_classes), where=totals > 0)


def _one_mapping_each(class_weight: Any, n_outputs: int) -> list[Mapping[Any, Any]]:
    mappings = list(class_weight) if isinstance(class_weight, (list, tuple)) else [class_weight]
    if not all(isinstance(mapping, Mapping) for mapping in mappings):
        raise ValueError(
            f"class_weight must be 'balanced', a dict or a list of dicts; got {class_weight!r}."
        )
    if len(mappings) != n_outputs:
        raise ValueError(
            f"class_weight needs a list of dicts, one for each of {n_outputs} outputs, but has "
            f"{len(mappings)}."
        )
    return mappings


def _look_up(mapping: Mapping[Any, Any], classes: np.ndarray) -> np.ndarray:
    labels = value_list(classes)
    unweighted = [label for label in labels if label not in mapping]
    # Either alone is harmless (a default weight, a class absent from a fold); both suggest a typo.
    if unweighted and len(labels) - len(unweighted) != len(mapping):
        known = set(labels)
        raise ValueError(
            f"The classes, {unweighted[:10]}, are not in class_weight, which names "
            f"{next(key for key in mapping if key not in known)!r} instead. Use y's own labels."
        )
    for label, weight in mapping.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise ValueError(
                f"class_weight gives {label!r} the weight {weight!r}. Use a finite number >= 0."
            )
    return np.array([mapping.get(label, 1) for label in labels], np.float64)
