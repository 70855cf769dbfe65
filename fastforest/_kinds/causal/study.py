"""Reads a treatment and an outcome, and centres both by what the features predict of them."""

import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastforest._data.targets import LARGEST_TARGET, one_for_each_row, read_numbers

POOR_OVERLAP = 0.05
"""A propensity this near to 0 or 1. The limit is lower for an arm of under a quarter of all."""
CLIPPED = 0.2
"""Where overlap is poor, an estimated propensity is kept this share of that limit from 0 and 1."""
SHORTFALLS = 0.5, 1.5
"""In rows, for a small table and a large. By chance, propensities of 0.1 pass 1.5 once in 12."""
POOR_VARIANCE = 0.05
"""Poor overlap in a continuous treatment: its variance given the features, as a share of all."""
ROUNDING = 2.0**-44
"""What a constant effect leaves of an outcome without noise. Trees must not find effects in it."""

Expect = Callable[[np.ndarray], np.ndarray]
"""Predicts each training row's value from its features, without its own or its group's value."""


class Study(NamedTuple):
    """The training rows, in units in which the treatment and the outcome are at most about 1."""

    residuals: np.ndarray
    """Rows x 2: the centred treatment, and the centred outcome less `offset` times the first."""
    variances: np.ndarray | None
    """Of a continuous treatment, given the features."""
    expected: np.ndarray
    """The propensity, or a continuous treatment's mean given the features in the user's units."""
    offset: float
    """A first guess at the average effect. All slopes are taken from it."""
    unit: float
    """Of effects."""

    def effects(self, slopes: np.ndarray) -> np.ndarray:
        return (slopes + self.offset) * self.unit

    @property
    def treatment_variances(self) -> np.ndarray:
        return self.expected * (1 - self.expected) if self.variances is None else self.variances


def read_column(data: Any, n_rows: int, subject: str) -> np.ndarray:
    values = read_numbers(one_for_each_row(data, n_rows, subject), subject).ravel()
    if not (is_finite := np.abs(values) <= LARGEST_TARGET).all():
        row = is_finite.argmin()
        raise ValueError(
            f"Input {subject} contains NaN, infinity or a value too large: {values[row]} in row "
            f"{row}. Drop or fill such rows."
        )
    return values


def count_units(marks: np.ndarray, groups: np.ndarray | None) -> int:
    """The marked rows, or the groups that have any."""
    return int(np.count_nonzero(marks if groups is None else np.bincount(groups, marks)))


def check_arms(treatment: np.ndarray, has_weight: np.ndarray, groups: np.ndarray | None) -> None:
    """The spread of an arm, and so any standard error, cannot be told from one unit."""
    present = treatment[has_weight]
    for value in present.min(), present.max():
        if (count := count_units((treatment != value) & has_weight, groups)) < 2:
            unit = "row" if groups is None else "group"
            where = unit + " with weight" * (not has_weight.all()) + " but one" * count
            raise ValueError(
                f"treatment is {value:g} in every {where}, so its effect cannot be told. Include "
                f"at least two {unit}s of each arm."
            )


def centre(
    outcome: np.ndarray, given: np.ndarray, propensity: Any, weights: np.ndarray, expect: Expect
) -> Study:
    """`given` is the treatment. Rows of weight 0 have no say in anything."""
    has_weight = weights > 0
    low, high = float(given[has_weight].min()), float(given[has_weight].max())
    outcome = np.where(has_weight, outcome - outcome[weights.argmax()], 0)
    outcome_unit = math.ldexp(1, math.frexp(np.abs(outcome).max())[1])
    if not 0 < (unit := outcome_unit / (high - low)) <= 4 * LARGEST_TARGET:
        raise ValueError(
            f"y varies by {outcome_unit:.0e} and treatment by {high - low:.0e}, so effects would "
            "not fit a float. Rescale one of them."
        )
    treatment, variances = np.where(has_weight, given - low, 0) / (high - low), None
    if propensity is not None:
        propensity = np.full(len(given), propensity) if np.isscalar(propensity) else propensity
        propensity = read_column(propensity, len(given), "propensity")

    if ((given == low) | (given == high) | ~has_weight).all():
        expected = _propensities(treatment, propensity, weights, expect)
        centred = treatment - expected
    else:
        _check_expected_doses(propensity, has_weight, low, high)
        expected = (
            low + expect(treatment) * (high - low) if propensity is None else propensity.copy()
        )
        centred = np.where(has_weight, given - expected, 0) / (high - low)
        variances = _variances(treatment, centred, weights, expect)

    # Taking a constant effect out first keeps the treatment's noise out of the outcome's forest.
    outcome /= outcome_unit
    offset = _constant_effect(outcome, treatment, centred, weights)
    outcome -= offset * treatment
    outcome *= np.abs(outcome[has_weight] - mean(outcome, weights)).max() > ROUNDING
    return Study(np.c_[centred, outcome - expect(outcome)], variances, expected, offset, unit)


def mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Without a dot product, whose last bits depend on the processor and the threads."""
    return float((values * weights).sum() / weights.sum())


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    return mean(np.square(values - mean(values, weights)), weights)


def _propensities(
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


def _check_expected_doses(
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


def _variances(
    treatment: np.ndarray, centred: np.ndarray, weights: np.ndarray, expect: Expect
) -> np.ndarray:
    """Of a continuous treatment, given the features. It judges overlap."""
    squares, whole = np.square(centred), _variance(treatment, weights)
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


def _constant_effect(
    outcome: np.ndarray, treatment: np.ndarray, centred: np.ndarray, weights: np.ndarray
) -> float:
    """With the centred treatment as an instrument, or 0 if that is a weak one."""
    instrument = centred - mean(centred, weights)
    strength = mean(instrument * treatment, weights)
    if strength <= POOR_VARIANCE * _variance(treatment, weights):
        return 0.0
    return mean(instrument * outcome, weights) / strength


def _warn_of_overlap(count: int, weights: np.ndarray, fault: str) -> None:
    if count:
        warnings.warn(
            f"Poor overlap: {count:,} of {np.count_nonzero(weights):,} rows have {fault}, so "
            "their effects rest on few comparisons or none. Leave them out of average_effect "
            "with `subset`, or pass population='overlap'.",
            stacklevel=6,
        )
