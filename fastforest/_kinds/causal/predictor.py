"""A row's effect is the slope of the outcome on the treatment among its leaf mates."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import for_blocks
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.sampling.halves import HalfSampler
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.trees.forest import Forest
from fastforest._kernels.base.table import Table
from fastforest._kernels.causal.slopes import LeafMoments, solve
from fastforest._kinds.causal.study import Study


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectPredictor(Predictor):
    """The leaves hold the means of 1, w, y, w * w and w * y, each times the rows' weights."""

    has_last_step = True

    study: Study
    out_of_bag: np.ndarray
    """Training rows x the slope and its standard error."""
    gains: np.ndarray
    """Of each feature's splits, as the held-back rows bear them out."""

    def last_step(self, combined: np.ndarray) -> np.ndarray:
        return self.study.effects(solve(np.ascontiguousarray(combined)))[:, None]

    def to_state(self) -> dict[str, Any]:
        return self.study._asdict() | {"out_of_bag": self.out_of_bag, "gains": self.gains}


def half_sampler(forest: Forest) -> HalfSampler:
    sampler = forest.bags[0].sampler
    assert isinstance(sampler, HalfSampler)
    return sampler


def slopes_and_errors(
    forest: Forest, table: Table, n_jobs: int | None, out_of_bag: bool = False
) -> np.ndarray:
    """Rows x the slope and its standard error. `out_of_bag` is for the training rows."""
    n_rows, n_trees, size = table.shape[0], len(forest.trees), half_sampler(forest).trees_per_half
    if "moments" not in forest.cache:
        forest.cache["moments"] = LeafMoments([tree.values for tree in forest.trees], size)
    in_bag = InBag(forest.bags[::size], count_threads(n_jobs)) if out_of_bag else None
    results, router = np.empty((n_rows, 2)), forest.leaves
    router.prepare(table)

    def fill(start: int, stop: int) -> None:
        leaves = np.full((n_trees, stop - start), -1, np.int32)
        bits = None if in_bag is None else in_bag.bits(start, stop).repeat(size, axis=0)[:n_trees]
        router.find_leaves(table, start, stop, leaves, bits)
        slopes, *spread = forest.cache["moments"].spreads(leaves).T
        results[start:stop, 0], results[start:stop, 1] = slopes, standard_errors(*spread)

    for_blocks(fill, n_rows, n_trees, n_jobs)
    return results


def standard_errors(n_halves: np.ndarray, between: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Half-samples differ as whole samples would, plus the noise of having few trees each.

    The difference is itself noisy, and can be negative. So the variance is its posterior mean
    under a flat prior on positive values (Athey, Tibshirani and Wager, 2019, section 4.1). The
    forest's own noise, from having few half-samples, is added to it.
    """
    from scipy.special import erfcx

    with np.errstate(all="ignore"):
        doubt = np.maximum(between, noise) * np.sqrt(2 / (n_halves - 1))
        ratio = (between - noise) / doubt
        variances = doubt * (ratio + math.sqrt(2 / math.pi) / erfcx(-ratio / math.sqrt(2)))
        return np.sqrt(np.where(doubt <= 0, 0, variances + between / n_halves))
