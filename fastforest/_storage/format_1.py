"""Brings a model of format 1 up to date. It keeps its predictions."""

from typing import Any

import numpy as np

from fastforest._storage.checks import checked_array, require

MISSING = -1
"""The stand-in of every order: in format 1, a level without a place counts as missing."""
QUANTILE_EXTRAS = {
    "targets": "_targets_",
    "weights": "_weights_",
    "leaves": "_leaves_",
    "conformity": "_strains_",
}


def take_predictor(extras: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has a quantile forest's arrays among the extras, and lacks their rows."""
    if "_strains_" not in extras:
        return {}
    return {new: extras.pop(old) for new, old in QUANTILE_EXTRAS.items()} | {"rows": None}


def upgrade_trees(state: dict[str, Any], n_codes: np.ndarray) -> dict[str, Any]:
    """Format 1 has each code's place in each tree. Format 2 lists the codes that have one."""
    extents = checked_array(state, "extents", "i8", (None, 6))
    n_trees, n_places = len(extents), int(n_codes.sum(dtype=np.int64))
    places = checked_array(state, "orders", "i4", (n_trees * n_places,)).reshape(n_trees, n_places)
    categories = np.flatnonzero(n_codes)
    category_of = np.repeat(np.arange(len(categories)), n_codes[categories])
    firsts = np.cumsum(n_codes[categories]) - n_codes[categories]
    sizes = np.zeros((n_trees, len(categories)), np.int64)
    levels = [np.zeros(0, np.int32)]
    for tree_places, tree_sizes in zip(places if n_places else (), sizes, strict=False):
        placed = np.flatnonzero(tree_places >= 0)
        # A column that the tree could not draw has place 0 for every code.
        placed = placed[np.lexsort((tree_places[placed], category_of[placed]))]
        owners = category_of[placed]
        tree_sizes[:] = np.bincount(owners, minlength=len(categories))
        ranks = np.arange(len(placed)) - (np.cumsum(tree_sizes) - tree_sizes)[owners]
        fits = (tree_places[placed] == ranks) | (tree_places[placed] == 0)
        require(fits.all() and tree_places.min() >= -1, "a level's place is out of range")
        levels.append((placed - firsts[owners]).astype(np.int32))
    trees, owners = np.nonzero(sizes)
    orders = [categories[owners], sizes[trees, owners], np.full(len(owners), MISSING)]
    n_orders = np.count_nonzero(sizes, axis=1)
    return state | {
        "extents": np.column_stack([extents, n_orders, sizes.sum(axis=1), np.zeros(n_trees, int)]),
        "orders": np.stack(orders, axis=1, dtype=np.int32),
        "levels": np.concatenate(levels),
    }
