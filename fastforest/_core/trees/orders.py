"""One tree's orders of levels, and which of them each split cuts."""

import numpy as np

from fastforest._core.trees.tree import Tree
from fastforest._kernels.base.formats import FEATURE_MASK, REORDERED_FLAG

NO_ORDER = -1


def order_starts(orders: np.ndarray) -> np.ndarray:
    """Where each order starts in its tree's `levels`."""
    return np.cumsum(orders["size"]) - orders["size"]


def listed_codes(tree: Tree) -> list[np.ndarray]:
    """The codes of each order, from the first place to the last."""
    if tree.orders is None or tree.levels is None:
        return []
    return np.split(tree.levels, order_starts(tree.orders)[1:])


def among_all_codes(tree: Tree, firsts: np.ndarray) -> np.ndarray:
    """The tree's levels, numbered on from column to column. `firsts` is each column's code 0."""
    assert tree.orders is not None
    return tree.levels + firsts.take(tree.orders["column"]).repeat(tree.orders["size"])


def are_first(orders: np.ndarray) -> np.ndarray:
    """Marks the first order of each column, which holds wherever no later one does."""
    return np.diff(orders["column"], prepend=-1) > 0


def later_cuts(tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The splits that cut a later order, those orders, and the last place that goes left."""
    if tree.orders is None:
        return (np.zeros(0, np.intp),) * 3
    nodes = tree.nodes
    splits = np.flatnonzero(nodes["feature"] & REORDERED_FLAG)
    positions, starts = nodes["threshold"][splits].view(np.int32), order_starts(tree.orders)
    orders = starts.searchsorted(positions, "right") - 1
    return splits, orders, positions - starts[orders]


def split_orders(tree: Tree) -> np.ndarray:
    """The order that each split cuts, or NO_ORDER if it is not on a category."""
    if tree.orders is None:
        return np.full(len(tree.splits), NO_ORDER)
    columns, ordered = tree.nodes["feature"] & FEATURE_MASK, tree.orders["column"]
    orders = ordered.searchsorted(columns)
    orders[ordered.take(orders, mode="clip") != columns] = NO_ORDER
    splits, later, _ = later_cuts(tree)
    orders[splits] = later
    return orders


def without_unused_orders(tree: Tree) -> Tree:
    """For a tree that has lost splits."""
    if tree.orders is None or tree.levels is None:
        return tree
    is_used = np.isin(np.arange(len(tree.orders)), split_orders(tree))
    columns = tree.orders["column"]
    is_used |= are_first(tree.orders) & np.isin(columns, columns[is_used])
    if not is_used.any():
        return tree._replace(orders=None, levels=None)
    nodes, (splits, later, places) = tree.nodes.copy(), later_cuts(tree)
    starts = np.cumsum(tree.orders["size"] * is_used) - tree.orders["size"]
    nodes["threshold"][splits] = (starts[later] + places).astype(np.int32).view(np.float32)
    levels = tree.levels[is_used.repeat(tree.orders["size"])]
    return tree.with_nodes(tree.root, nodes)._replace(orders=tree.orders[is_used], levels=levels)
