"""Finds rows that were entered several times, as by oversampling or a careless join.

A copy in the bag gives its original's target away. Whatever is fitted out of bag would then trust
the trees too much, so copies must go in or out of a bag together.
"""

import numpy as np

from fastforest._core.sampling.hashing import hash_rows, in_order_of_appearance
from fastforest._data import Values

LEAST_COPIES = 0.1
"""Of the rows, or of a class's. Real tables often have a few percent, and so do their new rows."""
MOST_DISAGREEING = 0.1
"""How often rows with the same features may differ in their targets, against any two rows. If they
do so more often, they are separate observations of a few values, which new rows will share."""
FEWEST_ORIGINALS, MOST_COPIES_EACH = 30, 10
"""Fewer distinct rows, or more repeats of each on average, also make a table of a few values."""


def group_copies(values: Values, targets: np.ndarray) -> np.ndarray | None:
    """An int32 group for each distinct row, or None if copies are too few to matter."""
    if (hashes := hash_rows(values)) is None:
        return None
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    if not max(FEWEST_ORIGINALS, len(groups) / MOST_COPIES_EACH) <= len(firsts) < len(groups):
        return None
    originals = firsts.take(groups)
    is_copy = originals != np.arange(len(groups))
    copies, share = targets[is_copy], is_copy.mean()
    if targets.dtype.kind == "i":
        sizes = np.bincount(targets[:, 0])
        share = (np.bincount(copies[:, 0], minlength=len(sizes)) / sizes).max()
    disagreeing = (copies != targets[originals[is_copy]]).any(axis=1).mean()
    others = np.random.default_rng(0).permutation(targets)
    by_chance = (targets != others).any(axis=1).mean()
    if share < LEAST_COPIES or disagreeing > MOST_DISAGREEING * by_chance:
        return None
    return in_order_of_appearance(firsts, groups)
