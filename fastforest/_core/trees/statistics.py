"""What a tree does not store: its splits' weights, values, impurities and gains."""

import math
from typing import NamedTuple

import numpy as np

from fastforest._core.trees.orders import later_cuts
from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.tree import Tree
from fastforest._kernels.analysis.structure import fold_up, preorder
from fastforest._kernels.base.formats import ABSOLUTE, FEATURE_MASK, MISSING_RIGHT_FLAG, SQUARED

ALL, NONE = slice(None), slice(0)


class NodeTable(NamedTuple):
    """A tree's splits and leaves together, in preorder. A split's left child is the next node."""

    sources: np.ndarray
    """The index of a split in the tree, or the complement of a leaf's."""
    rights: np.ndarray
    """-1 for a leaf."""
    depth: int
    weights: np.ndarray
    counts: np.ndarray
    impurities: np.ndarray
    """Averaged over the outputs."""
    gains: np.ndarray
    """The drop in impurity that a split brings, times its share of the root's weight."""
    values: np.ndarray
    """The nodes that were asked for x width."""


def describe(tree: Tree, outputs: Outputs, values_at: np.ndarray | slice = ALL) -> NodeTable:
    """With many classes, the values of all nodes would be far larger than the tree."""
    sources, rights, depth = preorder(tree.nodes, tree.root)
    leaves = np.flatnonzero(sources < 0)
    weights, counts = np.empty(len(sources)), np.empty(len(sources), np.int32)
    exponent = math.frexp(tree.weights.max())[1] + len(leaves).bit_length()  # so no sum overflows
    weights[leaves], counts[leaves] = np.ldexp(tree.weights, -exponent, dtype=float), tree.counts
    places = np.full(len(sources), -1, np.int32)
    values = np.empty((len(places[values_at]), outputs.width))
    places[values_at] = np.arange(len(values))
    kept = tree.impurities
    if kept is not None:
        kept = np.multiply(kept, min(tree.impurity_unit, np.finfo(float).max), dtype=float)
    impurities, gains = fold_up(
        sources,
        rights,
        depth,
        tree.labels,
        tree.values,
        kept,
        weights,
        counts,
        outputs.criterion,
        outputs.of_classes,
        values,
        places,
    )
    impurities /= len(outputs.sizes)
    gains /= len(outputs.sizes) * weights[0]
    np.ldexp(weights, exponent, out=weights)
    return NodeTable(sources, rights, depth, weights, counts, impurities, gains, values)


def branch_values(tree: Tree, outputs: Outputs, source: int, leaves: slice) -> np.ndarray:
    """The row of `NodeTable.values` for the node with this source, whose leaves those are."""
    if source >= 0 and outputs.criterion == ABSOLUTE:
        return tree.values[len(tree.counts) + source]
    if source < 0 and (row := ~source if tree.labels is None else ~tree.labels[~source]) >= 0:
        return tree.values[row]
    shares = tree.weights[leaves] / float(tree.weights[leaves].max())
    shares /= shares.sum()
    if tree.labels is None:
        return shares @ tree.values[leaves]
    labels = tree.labels[leaves]
    is_pure = labels >= 0
    mixed = shares[~is_pure] @ tree.values[~labels[~is_pure]]
    return mixed + np.bincount(labels[is_pure], shares[is_pure], outputs.width)


def split_features(tree: Tree) -> np.ndarray:
    return (tree.nodes["feature"] & FEATURE_MASK).astype(np.intp)


PAST_FLOAT32 = 2.0**128
"""Where rounding to float32 takes infinity to be."""


def split_thresholds(tree: Tree) -> np.ndarray:
    """For each split, the largest float64 that goes left; on a category, a place in its order."""
    thresholds = tree.nodes["threshold"].copy()
    splits, _, places = later_cuts(tree)
    thresholds[splits] = places + 0.5
    with np.errstate(over="ignore"):
        above = np.nextafter(thresholds, np.float32(np.inf)).astype(np.float64)
    below = np.maximum(thresholds.astype(np.float64), -PAST_FLOAT32)
    limits = (below + np.minimum(above, PAST_FLOAT32)) / 2
    # A node compares a value's float32, and one midway between two rounds to the even one.
    rounds_up = (thresholds.view(np.uint32) & 1).astype(bool)
    limits = np.where(rounds_up, np.nextafter(limits, -np.inf), limits)
    if tree.exact is not None:
        limits[tree.exact["node"]] = tree.exact["value"]
    return limits


def missing_goes_left(tree: Tree) -> np.ndarray:
    return tree.nodes["feature"] & MISSING_RIGHT_FLAG == 0


def feature_gains(tree: Tree, outputs: Outputs, n_features: int) -> np.ndarray:
    """The sum of each feature's gains."""
    table = describe(tree, outputs, NONE)
    splits = np.flatnonzero(table.sources >= 0)
    features = split_features(tree).take(table.sources.take(splits))
    return np.bincount(features, table.gains.take(splits), n_features).astype(float, copy=False)


def feature_shares(tree: Tree, outputs: Outputs, n_features: int) -> np.ndarray:
    """Each feature's share of the tree's gains, even where a target's square overflows."""
    if outputs.criterion == SQUARED and not outputs.of_classes:
        exponent = math.frexp(np.abs(tree.values).max())[1]
        tree = tree._replace(values=np.ldexp(tree.values, -exponent), impurities=None)
    gains = feature_gains(tree, outputs, n_features)
    return gains / gains.sum() if gains.any() else gains
