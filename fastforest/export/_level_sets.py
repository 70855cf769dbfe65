"""Category splits as sets of levels. Each set is a run of one of the tree's orders."""

import numpy as np

from fastforest._core.prediction.tree_view import TreeView
from fastforest._core.trees.orders import NO_ORDER, order_starts, split_orders
from fastforest._core.trees.tree import Tree
from fastforest._data import MISSING_CODE


class LevelSets:
    """At each category split, the levels that can reach it and do not go with an unknown one.

    Every array has an entry for each node of the view. A set is `levels[start:stop]` of the tree.
    """

    def __init__(self, tree: Tree, view: TreeView) -> None:
        orders = view.at_splits(split_orders(tree), NO_ORDER)
        self.is_category = orders != NO_ORDER
        self.starts, self.stops = np.zeros((2, view.node_count), np.int64)
        self.unknown_left = view.missing_go_to_left.astype(bool)
        self.missing_left = self.unknown_left.copy()
        if tree.orders is None or tree.levels is None:
            return
        splits = np.flatnonzero(self.is_category)
        low, cut, high = _place_ranges(tree.orders, orders, view)[splits].T
        orders, thresholds = orders[splits], view.threshold[splits]
        stand_ins, firsts = tree.orders["stand_in"], order_starts(tree.orders)

        of_missing, positions = stand_ins.copy(), np.flatnonzero(tree.levels == MISSING_CODE)
        listing = firsts.searchsorted(positions, "right") - 1
        of_missing[listing] = positions - firsts[listing]
        for sides, places in ((self.unknown_left, stand_ins), (self.missing_left, of_missing)):
            has_place = places[orders] >= 0
            sides[splits[has_place]] = (places[orders] <= thresholds)[has_place]
        runs = np.where(self.unknown_left[splits], (cut, high), (low, cut))
        self.starts[splits], self.stops[splits] = firsts[orders] + runs


def _place_ranges(all_orders: np.ndarray, orders: np.ndarray, view: TreeView) -> np.ndarray:
    """Nodes x 3: at a category split, of the places that can reach it, those from the first
    number up to the second go left, and those from there up to the third go right.
    """
    ranges = np.zeros((view.node_count, 3), np.int32)
    columns, slots = np.unique(all_orders["column"], return_inverse=True)
    nodes = np.flatnonzero(view.children_left[:1] >= 0)
    bounds = np.full((len(nodes), len(columns), 3), NO_ORDER, np.int32)
    while len(nodes):  # one depth at a time, with each node's last order and range in each column
        rows = np.flatnonzero(orders[nodes] != NO_ORDER)
        splits = nodes[rows]
        order = orders[splits]
        slot = slots[order]
        last, low, high = bounds[rows, slot].T
        low, high = np.where(last == order, (low, high), (0 * low, all_orders["size"][order]))
        cut = np.clip(np.floor(view.threshold[splits]) + 1, low, high)
        ranges[splits] = np.column_stack([low, cut, high])
        bounds = np.concatenate([bounds, bounds])
        bounds[rows, slot] = np.column_stack([order, low, cut])
        bounds[len(nodes) + rows, slot] = np.column_stack([order, cut, high])
        nodes = np.concatenate([view.children_left[nodes], view.children_right[nodes]])
        is_split = view.children_left[nodes] >= 0
        nodes, bounds = nodes[is_split], bounds[is_split]
    return ranges
