"""Predicts a value of each training row out of bag, as smoothly as the data ask for."""

import math
import operator
from dataclasses import replace

import numpy as np

from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.growing import grow_trees
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._kinds.causal.study import mean

LEAF_SIZES = (5, 25, 125)
SWEEPS = 200


class Centring:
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
        centre = mean(values, self.weights)
        values = values - centre
        columns = [self._out_of_bag(values, k) for k in range(len(LEAF_SIZES))]
        shares = blend(columns, values, self.weights)
        return centre + np.sum(list(map(np.multiply, shares, columns)), axis=0)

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


def blend(columns: list[np.ndarray], values: np.ndarray, weights: np.ndarray) -> list[float]:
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
