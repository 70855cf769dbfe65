"""Centres the treatment and the outcome by what the features predict of them out of bag."""

import math
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.growing import grow_trees
from fastforest._data.targets import LARGEST_TARGET
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._kinds.causal.overlap import (
    POOR_VARIANCE,
    Expect,
    check_expected_doses,
    dose_variances,
    propensities,
)
from fastforest._kinds.causal.study import Study, mean, read_column, variance

LEAF_SIZES = (5, 25, 125)
SWEEPS = 200
"""Over the shares of a blend."""
ROUNDING = 2.0**-44
"""What a constant effect leaves of an outcome without noise. Trees must not find effects in it."""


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
        propensity = read_column(propensity, len(given), "propensity").copy()

    if ((given == low) | (given == high) | ~has_weight).all():
        expected = propensities(treatment, propensity, weights, expect)
        centred = treatment - expected
    else:
        check_expected_doses(propensity, has_weight, low, high)
        expected = low + expect(treatment) * (high - low) if propensity is None else propensity
        centred = np.where(has_weight, given - expected, 0) / (high - low)
        variances = dose_variances(treatment, centred, weights, expect)

    # Taking a constant effect out first keeps the treatment's noise out of the outcome's forest.
    outcome /= outcome_unit
    offset = _constant_effect(outcome, treatment, centred, weights)
    outcome -= offset * treatment
    outcome *= np.abs(outcome[has_weight] - mean(outcome, weights)).max() > ROUNDING
    return Study(np.c_[centred, outcome - expect(outcome)], variances, expected, offset, unit)


def _constant_effect(
    outcome: np.ndarray, treatment: np.ndarray, centred: np.ndarray, weights: np.ndarray
) -> float:
    """With the centred treatment as an instrument, or 0 if that is a weak one."""
    instrument = centred - mean(centred, weights)
    strength = mean(instrument * treatment, weights)
    if strength <= POOR_VARIANCE * variance(treatment, weights):
        return 0.0
    return mean(instrument * outcome, weights) / strength


class BlendedForests:
    """Blends a few regression forests that differ in leaf size, and the mean.

    Noise in a propensity shrinks effects and widens intervals, and too smooth a propensity leaves
    confounding. The blend comes to about a constant in a randomised trial.
    """

    def __init__(
        self,
        encoded: EncodedData,
        spec: TrainingSpec,
        weights: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        self.encoded, self.spec, self.weights, self.n_jobs = encoded, spec, weights, n_jobs
        self.table = kernel_table(encoded.values)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        # New bags for each value, or the forests' errors would go together like a confounder.
        self.spec = self.spec._replace(seeds=[tree_seed(seed, 2) for seed in self.spec.seeds])
        overall = mean(values, self.weights)
        values = values - overall
        columns = [self._out_of_bag(values, k) for k in range(len(LEAF_SIZES))]
        shares = _blend(columns, values, self.weights)
        return overall + np.sum(list(map(np.multiply, shares, columns)), axis=0)

    def _out_of_bag(self, values: np.ndarray, k: int) -> np.ndarray:
        spec = self.spec._replace(
            settings=replace(self.spec.settings, min_samples_leaf=LEAF_SIZES[k]),
            seeds=self.spec.seeds[k :: len(LEAF_SIZES)],
        )
        n_threads = count_threads(self.n_jobs)
        trees = grow_trees(replace(self.encoded, targets=values[:, None]), spec, n_threads)
        forest = spec.assemble(trees, self.encoded.n_codes)
        found = predict(forest, self.table, "mean", self.n_jobs, InBag(forest.bags, n_threads))
        column = np.nan_to_num(found[:, 0])  # a row that was in every bag gets the mean
        return column - mean(column, self.weights)


def _blend(columns: list[np.ndarray], values: np.ndarray, weights: np.ndarray) -> list[float]:
    """Least squares with no negative share, a share at a time so that no BLAS rounds them."""
    gram = [[mean(first * second, weights) for second in columns] for first in columns]
    fits = [mean(column * values, weights) for column in columns]
    shares = [0.0] * len(columns)
    for _ in range(SWEEPS):
        for k, products in enumerate(gram):
            if products[k] > 0:
                left = fits[k] - math.fsum(map(operator.mul, products, shares))
                shares[k] = max(0.0, shares[k] + left / products[k])
    return shares
