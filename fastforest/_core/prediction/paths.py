"""The nodes that each row passes through."""

import numpy as np

from fastforest._core.trees.forest import Forest
from fastforest._data import sparse
from fastforest._kernels.analysis.structure import path_lengths, preorder, trace_paths


def decision_paths(forest: Forest, node_ids: np.ndarray) -> "tuple[sparse.csr_matrix, np.ndarray]":
    """From rows x trees of leaves in preorder: rows x all nodes, and where each tree's start."""
    rights = [preorder(tree.nodes, tree.root)[1] for tree in forest.trees]
    firsts = np.cumsum([0, *map(len, rights)])
    lengths = np.zeros(len(node_ids), np.int64)
    for tree_rights, leaves in zip(rights, node_ids.T, strict=True):
        lengths += path_lengths(tree_rights).take(leaves)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    columns, places = np.empty(starts[-1], np.int64), starts[:-1].copy()
    for tree_rights, leaves, first in zip(rights, node_ids.T, firsts[:-1], strict=True):
        trace_paths(tree_rights, np.ascontiguousarray(leaves, np.int64), places, columns, first)
        places += path_lengths(tree_rights).take(leaves)
    ones = np.ones(len(columns), np.intp)
    return sparse.csr_matrix((ones, columns, starts), (len(node_ids), firsts[-1])), firsts
