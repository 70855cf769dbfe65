"""Meinshausen's conditional quantiles: the training targets, weighed by the leaves they share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastforest._core.leaves.mates import index_mates
from fastforest._core.leaves.training_leaves import training_leaves
from fastforest._core.prediction.aggregation import for_blocks
from fastforest._core.sampling.in_bag import THREAD_ROWS, InBag
from fastforest._core.threads import count_threads, map_on_threads
from fastforest._core.training.encoded import kernel_weights
from fastforest._core.trees.forest import Forest
from fastforest._data import Values
from fastforest._kernels.base.table import Table
from fastforest._kernels.mates.quantiles import find_quantiles, sum_weights

BLOCK_SEARCHES = 1 << 21
"""Rows times trees times levels. They take a few tenths of a second at most, for Ctrl-C."""
OUT_OF_BAG_PARTS = 8
"""A row must not be its own mate, nor its group's. So each eighth of the groups is asked with
itself left out where it is out of bag, which costs a leaf a twentieth of its other rows."""


class TrainingLeaves(NamedTuple):
    """The training rows that have any weight, in or out of bag, sorted by target."""

    targets: np.ndarray
    weights: np.ndarray | None
    """Positive, and at most 2."""
    leaves: np.ndarray
    """Trees x rows, in the narrowest unsigned type."""


def threads_for(n_rows: int, n_jobs: int | None) -> int:
    return count_threads(n_jobs) if n_rows > THREAD_ROWS else 1


def sort_training_leaves(
    forest: Forest,
    values: Values,
    targets: np.ndarray,
    weights: np.ndarray | None,
    n_jobs: int | None,
) -> tuple[TrainingLeaves, np.ndarray]:
    """Also gives the row of the table that each one is."""
    order = np.argsort(targets, kind="stable")
    if weights is not None:
        order = order[weights.take(order) > 0]
        weights = weights.take(order)
        weights = None if weights.min() == weights.max() else kernel_weights(weights)[0]
    leaves = training_leaves(forest, values, n_jobs)

    def sort(of_tree: np.ndarray) -> None:
        of_tree[: len(order)] = of_tree.take(order)

    map_on_threads(sort, list(leaves), threads_for(len(order), n_jobs))
    leaves = np.ascontiguousarray(leaves[:, : len(order)])
    return TrainingLeaves(targets.take(order), weights, leaves), order


class Quantiles:
    """The training rows, indexed by leaf."""

    def __init__(self, forest: Forest, training: TrainingLeaves, n_jobs: int | None) -> None:
        targets, weights, leaves = training
        self.router, self.n_trees = forest.leaves, len(forest.trees)
        self.weights, self.sums = weights, None
        self.targets = np.append(targets, np.nan)  # for a row without mates
        self.mates = index_mates(forest, leaves, count_threads(n_jobs))
        if weights is not None:
            self.sums = sums = np.zeros(leaves.shape)
            map_on_threads(
                lambda tree: sum_weights(self.mates, tree, weights, sums[tree]),
                range(len(sums)),
                threads_for(len(targets), n_jobs),
            )

    def predict(self, table: Table, levels: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Rows x levels: the lowest target at which the mates' weight reaches each level."""

        def find_leaves(start: int, stop: int) -> np.ndarray:
            leaves = np.empty((self.n_trees, stop - start), np.int32)
            self.router.find_leaves(table, start, stop, leaves)
            return leaves

        self.router.prepare(table)
        return self.of_leaves(find_leaves, table.shape[0], levels, n_jobs)

    def of_leaves(
        self,
        find_leaves: Callable[[int, int], np.ndarray],
        n_rows: int,
        levels: np.ndarray,
        n_jobs: int | None,
    ) -> np.ndarray:
        """`find_leaves(start, stop)` gives trees x rows, with -1 where a tree is not to count."""
        order = levels.argsort()
        ascending, results = levels.take(order), np.empty((n_rows, len(levels)))

        def fill(start: int, stop: int) -> None:
            leaves = find_leaves(start, stop)
            found = find_quantiles(self.mates, self.weights, self.sums, leaves, ascending)
            results[start:stop, order] = self.targets.take(found)

        for_blocks(fill, n_rows, self.n_trees, n_jobs, BLOCK_SEARCHES // len(levels))
        return results


def out_of_bag_quantiles(
    forest: Forest,
    training: TrainingLeaves,
    rows: np.ndarray,
    levels: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    """Training rows x levels, from the trees that left each out. `rows` says which they are."""
    sampler = forest.bags[-1].sampler
    bits = InBag(forest.bags, count_threads(n_jobs)).bits(0, sampler.n_rows)
    is_out = ~InBag.unpack(bits, sampler.n_rows).take(rows, axis=1)
    parts = (rows if sampler.groups is None else sampler.groups.take(rows)) % OUT_OF_BAG_PARTS
    results = np.full((sampler.n_rows, len(levels)), np.nan)

    def fill(asked: np.ndarray) -> None:
        leaves = training.leaves.astype(np.int32)
        own, is_own_out = leaves.take(asked, axis=1), is_out.take(asked, axis=1)
        leaves[:, asked] = np.where(is_own_out, -1, own)
        own[~is_own_out] = -1
        others = Quantiles(forest, training._replace(leaves=leaves), n_jobs)
        results[rows.take(asked)] = others.of_leaves(
            lambda start, stop: np.ascontiguousarray(own[:, start:stop]), len(asked), levels, n_jobs
        )

    for part in np.unique(parts):
        fill(np.flatnonzero(parts == part))
    return results
