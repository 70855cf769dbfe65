"""How often weighted rows are drawn. A rate is the mean number of a row's draws in a bag.

A weight in the criterion hardly moves a tree whose leaves are pure; being in the bag does. So a
row's rate follows its weight as far as it can, and each draw carries the rest into the criterion.
"""

import math
from typing import NamedTuple

import numpy as np

HEAVY_RATE = 2.0
"""The most for a heavy row in a bootstrap. It is then out of one bag in seven.

At 1, balanced class weights gave a 10% minority 6% of the recall that no limit adds, and at 2, 68%.
"""
HEAVY_SHARE = 0.865
"""The same without replacement: the share of bags that hold a heavy row."""
LOST_TO_ONE_ROW, MOST_LOST = 0.1, 0.5
"""The weight that heavy rows carry makes a bag smaller by at most this share each, and in all.

Balancing two classes needs the half. One huge weight would otherwise take the whole bag.
"""
LIGHTEST = 2.0**-200
"""Of the heaviest weight. Lighter rows are raised to it, so that no ratio overflows."""


class Rates(NamedTuple):
    """For each row that has weight."""

    drawn: np.ndarray
    influence: np.ndarray
    """Its rate times the weight that a draw carries. In proportion to its weight."""


def weighted_rates(
    weights: np.ndarray, n_draws: float, replace: bool, exact: bool = False
) -> Rates:
    """For positive weights. They add up to at most `n_draws`, or with `exact` to just that."""
    limit = max(HEAVY_RATE if replace else HEAVY_SHARE, n_draws / len(weights))
    influence = np.maximum(weights / weights.max(), LIGHTEST)
    influence *= n_draws / influence.sum()
    n_heavy = np.count_nonzero(influence > limit)
    exact |= n_draws == len(weights) and not replace
    least = n_draws * (1 if exact else 1 - min(MOST_LOST, LOST_TO_ONE_ROW * n_heavy))
    while 0 < n_heavy < len(weights):  # raising the light rows may make some of them heavy
        factor = (least - limit * n_heavy) / influence.sum(where=influence <= limit)
        if factor <= 1 + 1e-9:
            break
        influence *= factor
        n_heavy = np.count_nonzero(influence > limit)
    return Rates(np.minimum(influence, limit), influence)


def class_rates(
    weights: np.ndarray | None, labels: np.ndarray, class_draws: np.ndarray, replace: bool
) -> Rates:
    """Each class has `class_draws` draws and as much influence, which its weights share out."""
    sizes = np.bincount(labels, minlength=len(class_draws))
    even = (class_draws / np.maximum(sizes, 1)).take(labels)
    rates = Rates(even, even.copy())
    if weights is None:
        return rates
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
    for rows, n_draws in zip(by_class, class_draws, strict=True):
        if len(rows):
            drawn, influence = weighted_rates(weights.take(rows), n_draws, replace, exact=True)
            rates.drawn[rows], rates.influence[rows] = (
                drawn,
                influence * (n_draws / influence.sum()),
            )
    return rates


def group_rates(rates: Rates, groups: np.ndarray, ordinary: float) -> np.ndarray:
    """Its rows' mean influence, raised to `ordinary`; but no more than its heaviest row needs."""
    highest = np.zeros(groups.max() + 1)
    np.maximum.at(highest, groups, rates.drawn)
    means = np.bincount(groups, rates.influence) / np.bincount(groups)
    return np.minimum(highest, np.maximum(means, ordinary))


def chances_of(rates: np.ndarray, replace: bool) -> np.ndarray:
    """Without replacement, repeats are drawn again, so a rate r needs the chance -ln(1 - r)."""
    return rates if replace else -_log_of_complement(np.minimum(rates, math.nextafter(1, 0)))


def _log_of_complement(rates: np.ndarray) -> np.ndarray:
    """ln(1 - r) by arithmetic alone, because `np.log1p` rounds differently between platforms.

    With 1 - r = m * 2**e and m near 1, it is e ln 2 + 2 atanh((m - 1) / (m + 1)).
    """
    exponent = np.frexp((1 - rates) * math.sqrt(0.5))[1]
    excess = np.where(exponent == 0, -rates, np.ldexp(1 - rates, -exponent) - 1)
    ratio = excess / (2 + excess)
    square, series = ratio * ratio, np.zeros_like(ratio)
    for power in range(21, 0, -2):
        series *= square
        series += 2 / power
    return exponent * 0.6931471805599453 + ratio * series
