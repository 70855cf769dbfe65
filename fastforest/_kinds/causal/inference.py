"""What the training rows' out-of-bag effects say of the whole population."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest._core.sampling.sampler import Sampler
from fastforest._data.targets import one_for_each_row, read_numbers
from fastforest._kinds.causal.predictor import EffectPredictor
from fastforest._kinds.causal.recipe import row_weights
from fastforest._kinds.causal.study import count_units, mean


@dataclass(frozen=True)
class AverageEffect:
    """An average effect, and how sure it is.

    Attributes
    ----------
    estimate : float
        The change in the outcome for one unit of treatment.
    standard_error : float
        It allows for the `groups` of the fit.
    interval : tuple of float
        The lower and upper ends of the confidence interval.
    p_value : float
        Two-sided, against an average effect of 0.
    """

    estimate: float
    standard_error: float
    interval: tuple[float, float]
    p_value: float


@dataclass(frozen=True)
class HeterogeneityTest:
    """Whether the effects that the forest predicts out of bag are borne out.

    Attributes
    ----------
    slope : float
        Of the real effects on the predicted ones. It is 1 if the predicted differences are of the
        right size, and at most about 0 if they are noise.
    standard_error : float
        Of the slope. It allows for the `groups` of the fit.
    p_value : float
        One-sided, against an effect that is the same for all rows.
    """

    slope: float
    standard_error: float
    p_value: float


class Error(NamedTuple):
    """A standard error, and its degrees of freedom."""

    size: float
    freedom: float

    def chance_above(self, estimate: float) -> float:
        """Of so high an estimate, if the truth is 0."""
        from scipy.special import stdtr

        if self.size == 0:
            return float(estimate <= 0)
        return float(stdtr(self.freedom, -estimate / self.size))


def quantile(coverage: float, freedom: float) -> float:
    """The standard errors on each side of an interval."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + coverage) / 2))


def sandwich(influences: np.ndarray, leverages: np.ndarray, groups: np.ndarray | None) -> Error:
    """Of an estimate whose error is the sum of the rows' influences, which add up to 0.

    A unit's leverage is its share of the estimate, and so the share of its own error that it
    hides. The degrees of freedom are Satterthwaite's: few, where a few units decide the sum.
    """
    if groups is not None:
        influences, leverages = np.bincount(groups, influences), np.bincount(groups, leverages)
    count = max(2, 1 / float(np.square(leverages).sum()))  # of equal units that would be as good
    if (largest := float(np.abs(influences).max())) == 0:
        return Error(0.0, count - 1)
    squares = np.square(influences / largest) / np.maximum(1 - leverages, 1e-15)
    total = float(squares.sum())
    unevenness = float(np.square(squares / total).sum()) - 1 / int(np.count_nonzero(leverages))
    return Error(largest * math.sqrt(total), 2 / max(unevenness, 2 / (count - 1)))


def known_slopes(predictor: EffectPredictor) -> np.ndarray:
    """Out of bag. A row without one gets the first guess, which the scores then correct."""
    return np.nan_to_num(predictor.out_of_bag[:, 0])


def average_effect(
    predictor: EffectPredictor, sampler: Sampler, subset: Any, population: str, coverage: float
) -> AverageEffect:
    """By augmented inverse-propensity weighting: the mean effect, plus the weighted residuals."""
    study, slopes = predictor.study, known_slopes(predictor)
    treatment, outcome = study.residuals.T
    weights = row_weights(sampler) * _read_subset(subset, sampler.n_rows)
    _check_subset(weights > 0, sampler.groups, treatment > 0)
    if population in ("treated", "controls") and study.variances is not None:
        raise ValueError(
            f"population={population!r} needs a binary treatment, but this one has more than two "
            "values. Use 'all' or 'overlap'."
        )
    # How much each row belongs to the population, and the weight that makes residuals stand for it.
    with np.errstate(divide="ignore", invalid="ignore"):
        if population == "all":
            members, balance = np.ones(len(slopes)), treatment / study.treatment_variances
        elif population == "treated":
            members, balance = treatment > 0, treatment / (1 - study.expected)
        elif population == "controls":
            members, balance = treatment < 0, treatment / study.expected
        else:
            members, balance = np.square(treatment), treatment
    scores = members * slopes + np.where(weights > 0, balance, 0) * (outcome - slopes * treatment)
    shares = weights / (weights * members).sum()
    slope = float((shares * scores).sum())
    error = sandwich(shares * (scores - slope * members), shares * members, sampler.groups)
    estimate, size = (slope + study.offset) * study.unit, error.size * study.unit
    margin = quantile(coverage, error.freedom) * size
    p_value = min(1.0, 2 * error.chance_above(abs(slope + study.offset)))
    return AverageEffect(estimate, size, (estimate - margin, estimate + margin), p_value)


def _read_subset(subset: Any, n_rows: int) -> np.ndarray | bool:
    if subset is None:
        return True
    marks = read_numbers(one_for_each_row(subset, n_rows, "subset"), "subset").ravel()
    if (is_other := (marks != 0) & (marks != 1)).any():
        raise ValueError(
            f"subset must be True or False for each training row, but it has {marks[is_other][0]:g}"
            f" in row {is_other.argmax()}. Pass a mask, such as X['age'] > 40."
        )
    return marks == 1


def _check_subset(is_kept: np.ndarray, groups: np.ndarray | None, is_treated: np.ndarray) -> None:
    if not is_kept.any():
        raise ValueError("subset has no training row with weight. Pass a mask that keeps some.")
    counts = [count_units(is_kept & arm, groups) for arm in (is_treated, ~is_treated)]
    if min(counts) < 2:
        raise ValueError(
            f"An average effect needs 2 {'rows' if groups is None else 'groups'} of each arm, but "
            f"has {counts[0]:,} treated and {counts[1]:,} controls. Choose a wider subset, by the "
            "features. For the effect on the treated, pass population='treated' instead."
        )


def heterogeneity_test(predictor: EffectPredictor, sampler: Sampler) -> HeterogeneityTest:
    """Regresses the outcome on the treatment, and on the treatment times the predicted effect."""
    weights, (treatment, outcome) = row_weights(sampler), predictor.study.residuals.T
    left, slopes = _without(outcome, treatment, weights), predictor.out_of_bag[:, 0]
    # Leaving a unit out moves the average effect away from it, which would count against the slope.
    pulls, sizes = (_unit_totals(weights * treatment * x, sampler) for x in (left, treatment))
    others = mean(np.square(treatment), weights) * weights.sum() - sizes
    slopes = slopes + np.divide(pulls, others, out=np.zeros(len(pulls)), where=others > 0)
    treatment = np.where(np.isnan(slopes), 0, treatment)
    predicted = _without(treatment * np.nan_to_num(slopes), treatment, weights)
    if (spread := mean(np.square(predicted), weights)) == 0:
        return HeterogeneityTest(0.0, math.inf, 1.0)
    slope = mean(predicted * left, weights) / spread
    left -= slope * predicted
    shares = weights * predicted / (spread * weights.sum())
    error = sandwich(shares * left, shares * predicted, sampler.groups)
    # Each pair of leaf mates is in the sum twice, once in the prediction of each.
    error = error._replace(size=error.size * math.sqrt(2))
    return HeterogeneityTest(slope, error.size, error.chance_above(slope))


def r_score(predictor: EffectPredictor, sampler: Sampler) -> float:
    """The share of a constant effect's squared error that the out-of-bag effects remove."""
    weights, (treatment, outcome) = row_weights(sampler), predictor.study.residuals.T
    loss = mean(np.square(outcome - known_slopes(predictor) * treatment), weights)
    constant_loss = mean(np.square(_without(outcome, treatment, weights)), weights)
    return 1 - loss / constant_loss if constant_loss else 0.0


def _unit_totals(values: np.ndarray, sampler: Sampler) -> np.ndarray:
    """For each row, the total of its group."""
    groups = sampler.groups
    return values if groups is None else np.bincount(groups, values).take(groups)


def _without(values: np.ndarray, treatment: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The residuals of a regression on the treatment."""
    spread = mean(np.square(treatment), weights)
    return values - treatment * (mean(values * treatment, weights) / spread if spread else 0)
