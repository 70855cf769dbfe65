"""How much each training row counts in the loss that a forest was trained for."""

import numpy as np

from fastforest._core.trees.forest import Forest
from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.tree import Tree

READ_TREES = 32
"""Bags differ little in their classes, so this many trees tell the shares well enough."""
RAKING_ROUNDS = 20


def loss_weights(
    forest: Forest, targets: np.ndarray, sample_weight: np.ndarray | None
) -> np.ndarray:
    """The sample weights, with each class scaled to the share that it has in the trees' roots.

    The roots show class weights and balanced bags alike, whatever the parameters say by now.
    """
    outputs = forest.outputs
    weights = np.ones(len(targets))
    if sample_weight is not None:
        weights = sample_weight / sample_weight.max()
    if not outputs.of_classes:
        return weights
    roots = np.mean([root_values(tree) for tree in forest.trees[:READ_TREES]], axis=0)
    # Scaling one output's classes upsets another's, so several outputs take turns (raking).
    for _ in range(1 if len(outputs.sizes) == 1 else RAKING_ROUNDS):
        for codes, wanted in zip(targets.T, outputs.split(roots), strict=True):
            totals = np.bincount(codes, weights, len(wanted))
            weights /= np.where(totals > 0, totals, 1).take(codes)
            weights *= wanted.take(codes)
    return weights


def root_values(tree: Tree) -> np.ndarray:
    """The weighted mean of the leaves' values."""
    weights = np.divide(tree.weights, tree.weights.max(), dtype=float)
    weights /= weights.sum()
    if tree.labels is None:
        return (weights[:, None] * tree.leaf_values()).sum(axis=0)
    pure = tree.labels >= 0
    mixed = (weights[~pure, None] * tree.values[~tree.labels[~pure]]).sum(axis=0)
    return mixed + np.bincount(tree.labels[pure], weights[pure], len(mixed))


def class_shares(targets: np.ndarray, weights: np.ndarray, outputs: Outputs) -> np.ndarray:
    """Each class's total of `weights`, output after output."""
    pairs = zip(targets.T, outputs.sizes, strict=True)
    return np.concatenate([np.bincount(codes, weights, size) for codes, size in pairs])
