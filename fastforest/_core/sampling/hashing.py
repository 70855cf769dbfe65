"""Gives equal rows equal words, so that they can be found by one sort."""

import numpy as np

from fastforest._data import Columns, Values, n_rows, sparse

ODD_WORD = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(values: Values) -> np.ndarray | None:
    """A word for each row, or None once some columns tell all the rows apart."""
    hashes = np.zeros(n_rows(values), np.uint64)
    if sparse.issparse(values):
        cells = values.tocoo()  # type: ignore[union-attr]
        words = mixed(mixed(as_words(cells.data)) + cells.col.astype(np.uint64))
        np.add.at(hashes, cells.row, words * (cells.data != 0))
        return hashes
    columns = (
        [*values.arrays, *values.residuals.values()] if isinstance(values, Columns) else values.T
    )
    for count, column in enumerate(columns, 1):
        hashes = mixed(hashes + as_words(column))
        if count in (4, 32) and np.diff(np.sort(hashes)).all():
            return None
    return hashes


def as_words(numbers: np.ndarray) -> np.ndarray:
    """The same for both zeros, and for every NaN."""
    return np.where(numbers == numbers, numbers + np.float64(0), np.nan).view(np.uint64)


def mixed(words: np.ndarray) -> np.ndarray:
    words = (words ^ words >> np.uint64(32)) * ODD_WORD
    return (words ^ words >> np.uint64(29)) * ODD_WORD


def in_order_of_appearance(firsts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Renumbers the groups that `np.unique` gave, so that they do not depend on the hash."""
    return firsts.argsort().argsort().astype(np.int32).take(groups)
