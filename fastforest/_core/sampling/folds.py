"""Bags that each leave out one fold, so that every row is out of equally many of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastforest._core.sampling.sampler import Sampler
from fastforest._core.sampling.strata import count_labels


@dataclass(frozen=True, eq=False, kw_only=True)
class FoldSampler(Sampler):
    """Has a bag for each fold of each repeat. A seed takes that of its remainder by `n_bags`."""

    folds: np.ndarray
    """Repeats x the units that have weight: each one's uint8 fold. No fold is empty."""

    @cached_property
    def n_bags(self) -> int:
        return len(self.folds) * (int(self.folds.max()) + 1)

    def held(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        fold, repeat = divmod(seed % self.n_bags, len(self.folds))
        places = np.flatnonzero(self.folds[repeat] != fold).astype(np.int32)
        return self.rows_of(places, np.ones(len(places), np.int32))


def deal_folds(
    like: Sampler, labels: np.ndarray | None, n_folds: int, n_repeats: int, seed: int
) -> FoldSampler:
    """Deals out the units of `like` at random, and those of each class evenly."""
    random, n_units = np.random.default_rng(seed), like.n_units
    strata = np.zeros(n_units, np.uint8) if labels is None else _rarest_classes(like, labels)
    folds = np.empty((n_repeats, n_units), np.uint8)
    for each in folds:
        order = random.permutation(n_units)
        each[order.take(strata.take(order).argsort(kind="stable"))] = np.arange(n_units) % n_folds
    return FoldSampler(
        like.n_rows,
        n_units - n_units // n_folds,
        replace=False,
        units=like.units,
        groups=like.groups,
        weightless=like.weightless,
        fingerprint=like.fingerprint,
        sample_weight=like.sample_weight,
        folds=folds,
    )


def _rarest_classes(sampler: Sampler, labels: np.ndarray) -> np.ndarray:
    """For each unit, the rank by size of the rarest class that it holds."""
    ranks = count_labels(labels).argsort(kind="stable").argsort().take(labels)
    if sampler.groups is not None:
        ranks, by_row = np.full(sampler.groups.max() + 1, ranks.max()), ranks
        np.minimum.at(ranks, sampler.groups, by_row)
    return ranks if sampler.units is None else ranks.take(sampler.units)
