"""The leaf of each training row in each tree, as the tree was grown."""

import numpy as np

from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.sampling.in_bag import THREAD_ROWS
from fastforest._core.threads import count_threads, map_on_threads
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.orders import are_first
from fastforest._data import FEW_LEVELS, Columns, Values, take_rows
from fastforest._kernels.categories.orders import with_hidden_levels


def training_leaves(forest: Forest, values: Values, n_jobs: int | None) -> np.ndarray:
    """Trees x rows, in the narrowest unsigned type, for regression trees grown on these values.

    A row whose level a tree hid goes where it went then. Otherwise the leaves that serve unknown
    levels would have no rows.
    """
    narrowest = np.min_scalar_type(max(len(tree.counts) for tree in forest.trees) - 1)
    leaves = each_leaf(forest, forest.leaves, kernel_table(values), n_jobs, dtype=narrowest.type)
    if isinstance(values, Columns) and forest.n_codes.any():
        map_on_threads(
            lambda index: _move_hidden_rows(forest.subset([index]), values, leaves[index]),
            range(len(leaves)),
            count_threads(n_jobs) if leaves.shape[1] > THREAD_ROWS else 1,
        )
    return leaves


def _move_hidden_rows(lone: Forest, values: Columns, leaves: np.ndarray) -> None:
    [tree], [(sampler, seed)] = lone.trees, lone.bags
    if tree.orders is None:
        return
    orders = tree.orders[are_first(tree.orders)]
    # A tree of format 1 has no stand-ins, and hid nothing.
    columns = orders["column"][(orders["stand_in"] >= 0) & (orders["size"] > FEW_LEVELS)].tolist()
    if not columns:
        return
    rows = sampler.draw(seed)[0]
    seen, is_moved = {}, np.zeros(len(rows), bool)
    for column in columns:
        codes = values.arrays[column].take(rows)
        seen[column] = with_hidden_levels(codes, lone.n_codes[column], seed, column)
        is_moved |= seen[column] != codes
    if is_moved.any():
        moved = take_rows(values, rows[is_moved])
        assert isinstance(moved, Columns)
        for column, codes in seen.items():
            moved.arrays[column] = codes[is_moved]
        leaves[rows[is_moved]] = each_leaf(lone, lone.leaves, kernel_table(moved), 1)[0]
