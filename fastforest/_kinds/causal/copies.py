"""Finds rows that were entered more than once, and so must be drawn and counted as one."""

import numpy as np

from fastforest._data import Columns, Values, n_rows

FEWEST_DISTINCT = 30
"""A table of fewer distinct rows is a table of a few cells, and not of copies."""
CHANCE_SHARE = 0.1
"""In copies, equal features have another treatment or outcome under this share as often as any."""


def groups_of_copies(
    values: Values, outcome: np.ndarray, treatment: np.ndarray, has_weight: np.ndarray
) -> np.ndarray | None:
    """A code shared by identical rows, or None if there are none but those that chance gives.

    A copy out of bag would predict its twin, which looks like confounding and varying effects.
    """
    features = _hash_rows(values)
    if (n_alike := _count_pairs(features[has_weight])) == 0:
        return None
    responses = _mix(_mix(_bits(outcome)) + _bits(treatment))
    whole, count = _mix(features) + responses, np.count_nonzero(has_weight)
    differing = 1 - _count_pairs(whole[has_weight]) / n_alike
    differing_by_chance = 1 - _count_pairs(responses[has_weight]) / (count * (count - 1))
    _, firsts, codes = np.unique(whole, return_index=True, return_inverse=True)
    n_distinct = np.count_nonzero(np.bincount(codes, has_weight))
    if differing > CHANCE_SHARE * differing_by_chance or n_distinct < FEWEST_DISTINCT:
        return None
    return firsts.argsort().argsort().astype(np.int32).take(codes)  # in the rows' order


def _count_pairs(hashes: np.ndarray) -> int:
    counts = np.unique(hashes, return_counts=True)[1]
    return int((counts * (counts - 1)).sum())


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
