"""Finds rows that repeat one subject, and so must be drawn and counted as one."""

import numpy as np

from fastforest._data import Columns, Values, n_rows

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
    hashes, doses = _hash_rows(values), _bits(treatment[has_weight])
    features = hashes[has_weight]
    n_alike = _count_others(features)
    is_repeated = n_alike > 0
    if not is_repeated.any() or len(np.unique(features)) < FEWEST_DISTINCT:
        return None
    n_same = _count_others(_mix(features) + doses)
    differing = 1 - np.mean(n_same[is_repeated] / n_alike[is_repeated])
    if differing > CHANCE_SHARE * (1 - _count_others(doses).mean() / (len(doses) - 1)):
        return None
    _, firsts, codes = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts.argsort().argsort().astype(np.int32).take(codes)  # in the rows' order


def _count_others(hashes: np.ndarray) -> np.ndarray:
    """For each, how many others are equal to it."""
    _, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts.take(codes) - 1


def _hash_rows(values: Values) -> np.ndarray:
    hashes = np.zeros(n_rows(values), np.uint64)
    if isinstance(values, np.ndarray):
        values = Columns(list(values.T), {})
    if isinstance(values, Columns):
        for column in (*values.arrays, *values.residuals.values()):
            hashes = _mix(hashes + _bits(column))
    else:
        cells = values.tocoo()
        keys = _mix(_mix(_bits(cells.col)) + _bits(cells.data))
        np.add.at(hashes, cells.row, keys * (cells.data != 0))
    return hashes


def _bits(numbers: np.ndarray) -> np.ndarray:
    """The same for both zeros, and for every NaN."""
    return np.where(numbers == numbers, numbers + np.float64(0), np.nan).view(np.uint64)


def _mix(words: np.ndarray) -> np.ndarray:
    words = (words ^ words >> 32) * np.uint64(0xBF58476D1CE4E5B9)
    return (words ^ words >> 29) * np.uint64(0x94D049BB133111EB)
