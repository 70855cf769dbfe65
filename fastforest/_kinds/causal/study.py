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
"""Estimated propensities are kept this share of that limit away from 0 and 1."""
POOR_VARIANCE = 0.05
"""The same for a continuous treatment: its variance given the features, as a share of all."""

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


def centre(
    outcome: np.ndarray, treatment: Any, propensity: Any, weights: np.ndarray, expect: Expect
) -> Study:
    """Rows of weight 0 have no say in anything."""
    given = read_column(treatment, len(outcome), "treatment")
    present = given[weights > 0]
    low, high = float(present.min()), float(present.max())
    if low == high:
        raise ValueError(
            f"treatment is {low:g} in every row{'' if weights.all() else ' that has weight'}, so "
            "its effect cannot be told. Include rows with another treatment, such as controls."
        )
    is_binary = bool(((present == low) | (present == high)).all())
    treatment = np.where(weights > 0, given - low, 0) / (high - low)
    if propensity is not None:
        known = _read_propensity(propensity, len(outcome), is_binary, weights)
        expected = known if is_binary else np.where(weights > 0, known - low, 0) / (high - low)
    else:
        expected = expect(treatment)

    share, variances = mean(treatment, weights), None
    if is_binary:
        least, most = min(POOR_OVERLAP, share / 5), 1 - min(POOR_OVERLAP, (1 - share) / 5)
        is_poor = (expected < least) | (expected > most)
        _warn_of_overlap(is_poor, weights, f"a propensity below {least:.2g} or above {most:.4g}")
        if propensity is None:
            expected = expected.clip(CLIPPED * least, 1 - CLIPPED * (1 - most))
    centred = treatment - expected
    if not is_binary:
        least = POOR_VARIANCE * mean(np.square(treatment - share), weights)
        variances = expect(np.square(centred))
        fault = f"features that leave under {POOR_VARIANCE:.0%} of the treatment's variance"
        _warn_of_overlap(variances < least, weights, fault)
        variances = np.maximum(variances, max(CLIPPED * mean(variances, weights), 1e-9 * least))
        expected = low + expected * (high - low)

    # Taking a constant effect out first keeps the treatment's noise out of the outcome's forest.
    outcome = np.where(weights > 0, outcome - outcome[weights.argmax()], 0)
    outcome_unit = math.ldexp(1, math.frexp(np.abs(outcome).max())[1])
    outcome /= outcome_unit
    offset = _constant_effect(outcome, treatment, centred, weights)
    outcome -= offset * treatment
    outcome -= expect(outcome)
    if not 0 < (unit := outcome_unit / (high - low)) <= 4 * LARGEST_TARGET:
        raise ValueError(
            f"y varies by {outcome_unit:.0e} and treatment by {high - low:.0e}, so effects would "
            "not fit a float. Rescale one of them."
        )
    return Study(np.c_[centred, outcome], variances, expected, offset, unit)


def mean(values: np.ndarray, weights: np.ndarray) -> float:
    """Without a dot product, whose last bits depend on the processor and the threads."""
    return float((values * weights).sum() / weights.sum())


def _read_propensity(given: Any, n_rows: int, is_binary: bool, weights: np.ndarray) -> np.ndarray:
    known = read_column(
        np.full(n_rows, given) if np.isscalar(given) else given, n_rows, "propensity"
    )
    if not is_binary:
        return known
    if (is_sure := ((known <= 0) | (known >= 1)) & (weights > 0)).any():
        raise ValueError(
            f"propensity must be above 0 and below 1, but it is {known[is_sure][0]:g} in row "
            f"{is_sure.argmax()}. Drop the rows that could not have had either treatment."
        )
    return np.where(weights > 0, known, known.clip(0, 1))


def _constant_effect(
    outcome: np.ndarray, treatment: np.ndarray, centred: np.ndarray, weights: np.ndarray
) -> float:
    """With the centred treatment as an instrument, unless it is a poor one."""
    instrument = centred - mean(centred, weights)
    strength = max(mean(instrument * treatment, weights), mean(np.square(centred), weights) / 2)
    is_weak = strength <= POOR_VARIANCE * mean(
        np.square(treatment - mean(treatment, weights)), weights
    )
    return 0.0 if is_weak else mean(instrument * outcome, weights) / strength


def _warn_of_overlap(is_poor: np.ndarray, weights: np.ndarray, fault: str) -> None:
    if count := np.count_nonzero(is_poor & (weights > 0)):
        warnings.warn(
            f"Poor overlap: {count:,} of {np.count_nonzero(weights):,} rows have {fault}, so "
            "their effects rest on few comparisons or none. Leave them out of average_effect "
            "with `subset`, or pass population='overlap'.",
            stacklevel=5,
        )
