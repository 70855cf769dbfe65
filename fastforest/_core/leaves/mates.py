"""The rows in each leaf of each tree, for whatever weighs a row's leaf mates."""

import numpy as np

from fastforest._core.sampling.in_bag import THREAD_ROWS
from fastforest._core.threads import map_on_threads
from fastforest._core.trees.forest import Forest
from fastforest._kernels.mates.index import Mates


def index_mates(forest: Forest, leaves: np.ndarray, n_threads: int) -> Mates:
    """From trees x rows of leaf numbers, where -1 leaves a row out of a tree.

    Kernels query it with `leaf_rows` of `_kernels/mates/index.pxd`.
    """
    mates = Mates([len(tree.counts) for tree in forest.trees], leaves.shape[1])
    map_on_threads(
        lambda tree: mates.fill(tree, np.ascontiguousarray(leaves[tree], np.int32)),
        range(len(forest.trees)),
        n_threads if leaves.shape[1] > THREAD_ROWS else 1,
    )
    return mates
