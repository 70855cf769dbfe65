"""Finds rows that repeat one subject, and so must be drawn and counted as one."""

import numpy as np

from fastforest._core.sampling.hashing import as_words, hash_rows, in_order_of_appearance, mixed
from fastforest._data import Values

FEWEST_DISTINCT = 30
"""A table of fewer distinct rows is a table of a few cells, and not of subjects."""
CHANCE_SHARE = 0.1
"""Copies differ in their treatment at most this share as often as any two rows do."""


def groups_of_copies(
    values: Values, treatment: np.ndarray, has_weight: np.ndarray
) -> np.ndarray | None:
    """A code shared by rows with equal features, if those share their treatment too; or None.

    Out of bag, such a row would give its twin's treatment away, which looks like no overlap.
    """
    if (hashes := hash_rows(values)) is None:
        return None
    features, doses = hashes[has_weight], as_words(treatment[has_weight])
    n_alike = _count_others(features)
    is_repeated = n_alike > 0
    if not is_repeated.any() or len(np.unique(features)) < FEWEST_DISTINCT:
        return None
    n_same = _count_others(mixed(features) + doses)
    differing = 1 - np.mean(n_same[is_repeated] / n_alike[is_repeated])
    if differing > CHANCE_SHARE * (1 - _count_others(doses).mean() / (len(doses) - 1)):
        return None
    _, firsts, codes = np.unique(hashes, return_index=True, return_inverse=True)
    return in_order_of_appearance(firsts, codes)


def _count_others(hashes: np.ndarray) -> np.ndarray:
    """For each, how many others are equal to it."""
    _, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts.take(codes) - 1
