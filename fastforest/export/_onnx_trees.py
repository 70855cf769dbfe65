"""The attributes of ONNX's TreeEnsemble operator."""

from collections.abc import Iterator

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.trees.statistics import missing_goes_left, split_thresholds
from fastforest._core.trees.tree import Tree
from fastforest._kernels.base.formats import NODE
from fastforest.export._columns import TreeColumns
from fastforest.export._common import (
    leaf_values,
)

Arrays = dict[str, np.ndarray]


def is_binary(fitted: FittedForest) -> bool:
    """Then the trees give only the second class's share, or its logit."""
    return fitted.outputs.sizes == (2,)


def tree_attributes(fitted: FittedForest, columns: TreeColumns) -> Iterator[Arrays]:
    """One tree's part of each attribute at a time.

    A leaf there adds one number to one target, so a tree is repeated as often as its fullest
    leaf has values other than zero. For a median, each tree has targets of its own.
    """
    n_nodes = n_leaves = 0
    for index, tree in enumerate(fitted.forest.trees):
        tree = tree.expanded()
        values = leaf_values(fitted, index)[:, is_binary(fitted) :]
        first_target = index * values.shape[1] if fitted.method == "median" else 0
        if not len(tree.nodes):  # a lone leaf becomes a split between two of it
            tree, values = tree.with_nodes(0, np.zeros(1, NODE)), values.repeat(2, axis=0)
        shared = _tests(tree, columns, index)
        numbers, (left, right) = np.arange(len(tree.nodes)), tree.nodes["children"].T
        for targets, weights in zip(*_layers(values), strict=True):
            to_left = numbers + np.where(left, n_nodes + left, n_leaves)
            to_right = numbers + np.where(right, n_nodes + right, n_leaves + 1)
            if to_left[tree.root] == to_right[tree.root]:
                # onnxruntime 1.21 to 1.23 take a root for a leaf if its children have one index,
                # though it is a leaf's and a split's. An unused leaf moves the others along.
                to_left, to_right = to_left + (left == 0), to_right + (right == 0)
                targets, weights = np.append(0, targets), np.append(0.0, weights)
            yield shared | {
                "tree_roots": np.array([n_nodes + tree.root]),
                "nodes_truenodeids": to_left,
                "nodes_falsenodeids": to_right,
                "leaf_targetids": first_target + targets,
                "leaf_weights": weights,
            }
            n_nodes, n_leaves = n_nodes + len(numbers), n_leaves + len(weights)


def _tests(tree: Tree, columns: TreeColumns, index: int) -> Arrays:
    is_leaf = (tree.nodes["children"].T == 0).astype(np.int64)
    return {
        "nodes_featureids": columns.positions(tree, index),
        "nodes_splits": split_thresholds(tree),
        "nodes_modes": np.zeros(len(tree.nodes), np.uint8),  # BRANCH_LEQ
        "nodes_missing_value_tracks_true": missing_goes_left(tree).astype(np.int64),
        "nodes_trueleafs": is_leaf[0],
        "nodes_falseleafs": is_leaf[1],
    }


def _layers(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Layers x leaves of targets, and of weights. Layer i has each leaf's i-th value besides 0."""
    if values.shape[1] == 1:
        return np.zeros(values.T.shape, np.int64), values.T
    leaves, targets = np.nonzero(values)
    counts = np.bincount(leaves, minlength=len(values))
    layers = np.arange(len(leaves)) - (np.cumsum(counts) - counts)[leaves]
    shape = (max(1, counts.max()), len(values))
    layered_targets, weights = np.zeros(shape, np.int64), np.zeros(shape)
    layered_targets[layers, leaves], weights[layers, leaves] = targets, values[leaves, targets]
    return layered_targets, weights
