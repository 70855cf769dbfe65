"""Category splits as sets of levels. Each set is a run of the tree's order."""

import numpy as np

from fastforest._estimators.tree_view import TreeView


def place_ranges(view: TreeView, n_codes: np.ndarray) -> np.ndarray:
    """Nodes x 3: at a category split, of the places that can reach it, those from the first
    number up to the second go left, and those from there up to the third go right.
    """
    ranges = np.zeros((view.node_count, 3), np.int32)
    columns = np.flatnonzero(n_codes)
    slots = np.cumsum(n_codes > 0) - 1
    nodes = np.flatnonzero(view.children_left[:1] >= 0) if len(columns) else columns
    bounds = np.stack([np.zeros_like(n_codes), n_codes], axis=-1)[None, columns]
    while len(nodes):  # one depth at a time, with each node's bounds on every category
        rows = np.flatnonzero(n_codes[view.feature[nodes]])
        splits = nodes[rows]
        slot = slots[view.feature[splits]]
        low, high = bounds[rows, slot].T
        cut = np.clip(np.floor(view.threshold[splits]) + 1, low, high)
        ranges[splits] = np.column_stack([low, cut, high])
        bounds = np.concatenate([bounds, bounds])
        bounds[rows, slot, 1] = bounds[len(nodes) + rows, slot, 0] = cut
        nodes = np.concatenate([view.children_left[nodes], view.children_right[nodes]])
        is_split = view.children_left[nodes] >= 0
        nodes, bounds = nodes[is_split], bounds[is_split]
    return ranges
