"""How likely each row's treatment was, and the rows for which no other was likely."""

import warnings
from collections.abc import Callable

import numpy as np

from fastforest._kinds.causal.study import mean, variance

POOR_OVERLAP = 0.05
"""A propensity this near to 0 or 1. The limit is lower for an arm of under a quarter of all."""
CLIPPED = 0.2
"""Where overlap is poor, an estimated propensity is kept this share of that limit from 0 and 1."""
SHORTFALLS = 0.5, 1.5
"""In rows, for a small table and a large. By chance, propensities of 0.1 pass 1.5 once in 12."""
POOR_VARIANCE = 0.05
"""Poor overlap in a continuous treatment: its variance given the features, as a share of all."""

Expect = Callable[[np.ndarray], np.ndarray]
"""Predicts each training row's value from its features, without its own or its group's value."""


def propensities(
    treatment: np.ndarray, known: np.ndarray | None, weights: np.ndarray, expect: Expect
) -> np.ndarray:
    """Of a treatment of 0 or 1: those that are `known`, or else estimates. It judges overlap."""
    share, has_weight = mean(treatment, weights), weights > 0
    least, most = min(POOR_OVERLAP, share / 5), 1 - min(POOR_OVERLAP, (1 - share) / 5)
    if known is None:
        expected = _calibrate_tail(expect(treatment), treatment, weights, least)
        expected = 1 - _calibrate_tail(1 - expected, 1 - treatment, weights, 1 - most)
    elif (is_sure := ((known <= 0) | (known >= 1)) & has_weight).any():
        raise ValueError(
            f"propensity must be above 0 and below 1, but it is {known[is_sure][0]:g} in row "
            f"{is_sure.argmax()}. Drop the rows that could not have had either treatment."
        )
    else:
        expected = known.clip(0, 1)
    is_poor = ((expected < least) | (expected > most)) & has_weight
    fault = f"a propensity below {least:.2g} or above {most:.4g}"
    _warn_of_overlap(int(np.count_nonzero(is_poor)), weights, fault)
    return expected


def _calibrate_tail(
    chances: np.ndarray, is_in_arm: np.ndarray, weights: np.ndarray, limit: float
) -> np.ndarray:
    """Leaves below `limit` just the chances that the rows' own treatments put there."""
    results = np.maximum(chances, limit * (1 + 1e-6))
    if len(tail := _find_tail(chances, is_in_arm, weights, limit)):
        rate = mean(is_in_arm.take(tail), weights.take(tail))
        results[tail] = np.maximum(np.minimum(chances.take(tail), rate), CLIPPED * limit)
    return results


def check_expected_doses(
    known: np.ndarray | None, has_weight: np.ndarray, low: float, high: float
) -> None:
    if known is None:
        return
    if (is_far := (np.abs(known - known.clip(low, high)) > high - low) & has_weight).any():
        raise ValueError(
            f"propensity is {known[is_far][0]:g} in row {is_far.argmax()}, far outside the "
            f"treatment's range of {low:g} to {high:g}. For a continuous treatment, pass its "
            "expected value."
        )


def dose_variances(
    treatment: np.ndarray, centred: np.ndarray, weights: np.ndarray, expect: Expect
) -> np.ndarray:
    """Of a continuous treatment, given the features. It judges overlap."""
    squares, whole = np.square(centred), variance(treatment, weights)
    variances = expect(squares)
    tail = _find_tail(variances / whole, squares / whole, weights, POOR_VARIANCE)
    fault = f"features that leave under {POOR_VARIANCE:.0%} of the treatment's variance"
    _warn_of_overlap(len(tail), weights, fault)
    return np.maximum(variances, max(CLIPPED * mean(variances, weights), 1e-12 * whole))


def _find_tail(
    estimates: np.ndarray, observed: np.ndarray, weights: np.ndarray, limit: float
) -> np.ndarray:
    """The rows where the mean of `observed`, which `estimates` predict, is below `limit`.

    Noise alone takes some estimates past the limit, and smoothing keeps others from it. So these
    are the rows of lowest estimate that fall furthest short of the limit, if that is far enough.
    """
    rows = np.flatnonzero((estimates < 4 * limit) & (weights > 0))
    rows = rows.take(estimates.take(rows).argsort(kind="stable"))
    shortfalls = np.cumsum(np.r_[0, (limit - observed.take(rows)) * weights.take(rows)])
    needed = np.clip(limit * np.count_nonzero(weights) / 5, *SHORTFALLS) * mean(weights, weights)
    return rows[: shortfalls.argmax() if shortfalls.max() >= needed else 0]


def _warn_of_overlap(count: int, weights: np.ndarray, fault: str) -> None:
    if count:
        warnings.warn(
            f"Poor overlap: {count:,} of {np.count_nonzero(weights):,} rows have {fault}, so "
            "their effects rest on few comparisons or none. Leave them out of average_effect "
            "with `subset`, or pass population='overlap'.",
            stacklevel=6,
        )
