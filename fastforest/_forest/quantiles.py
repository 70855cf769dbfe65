"""Meinshausen's conditional quantiles: the training targets, weighed by the leaves they share."""

from typing import NamedTuple

import numpy as np

from fastforest._data import Values
from fastforest._forest.aggregation import for_blocks
from fastforest._forest.forest import Forest
from fastforest._forest.masks import THREAD_ROWS
from fastforest._forest.mates import index_mates
from fastforest._forest.threads import count_threads, map_on_threads
from fastforest._forest.training import kernel_weights
from fastforest._forest.training_leaves import training_leaves
from fastforest._kernels.quantiles import find_quantiles, sum_weights
from fastforest._kernels.table import Table

BLOCK_SEARCHES = 1 << 21
"""Rows times trees times levels. They take a few tenths of a second at most, for Ctrl-C."""


class Residents(NamedTuple):
    """The training rows that have any weight, in or out of bag, sorted by target."""

    targets: np.ndarray
    weights: np.ndarray | None
    """Positive, and at most 2."""
    leaves: np.ndarray
    """Trees x rows, in the narrowest unsigned type."""


def threads_for(n_rows: int, n_jobs: int | None) -> int:
    return count_threads(n_jobs) if n_rows > THREAD_ROWS else 1


def find_residents(
    forest: Forest,
    values: Values,
    targets: np.ndarray,
    weights: np.ndarray | None,
    n_jobs: int | None,
) -> tuple[Residents, np.ndarray]:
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
    return Residents(targets.take(order), weights, leaves), order


class Quantiles:
    """The residents, indexed by leaf."""

    def __init__(self, forest: Forest, residents: Residents, n_jobs: int | None) -> None:
        targets, weights, leaves = residents
        if weights is not None:  # another program may have written them unaligned
            weights = np.require(weights, requirements=["C", "A"])
        self.forest, self.weights, self.sums = forest, weights, None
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
        n_rows, n_trees = table.shape[0], len(self.forest.trees)
        order = levels.argsort()
        ascending, results = levels.take(order), np.empty((n_rows, len(levels)))
        router = self.forest.leaves

        def fill(start: int, stop: int) -> None:
            leaves = np.empty((n_trees, stop - start), np.int32)
            router.find_leaves(table, start, stop, leaves)
            found = find_quantiles(self.mates, self.weights, self.sums, leaves, ascending)
            results[start:stop, order] = self.targets.take(found)

        for_blocks(fill, n_rows, n_trees, n_jobs, BLOCK_SEARCHES // len(levels))
        return results
