"""Strata: sets of rows or groups that give every bag the same numbers of draws and of repeats.

In a plain bootstrap, a row is out of bag more often when its class is short in that bag, so its
out-of-bag probability is too low. That matters only in a small class, so only those are strata,
and a sampler need not list the rows of the others.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastforest._data import sparse

SMALL_CLASS = 1024
"""The most rows or groups in a small class."""
MOST_LISTED = 1 << 16
"""With many classes the limit is lower, so that the small ones have at most this many rows."""
BLOCK_ROWS = 1 << 20
"""Labels are counted in blocks, as NumPy first widens them to 8 bytes."""
ALIKE_GROUPS, ALIKE_WEIGHTED_GROUPS = 3, 8
"""The least in a stratum of groups. Of three, a bag holds two; other shares need more of them."""
LEAST_VARIANCE = 0.75
"""Of the number of units in a bag. Fixing a steadier one would keep a heavy unit in every bag."""
FREE = -1


class Strata(NamedTuple):
    """The units that are not listed are one more stratum, the last."""

    listed: np.ndarray
    """Places among the sampler's units, as int32, stratum after stratum."""
    sizes: np.ndarray
    """Of each listed stratum, as int32."""
    draws: np.ndarray
    """From each stratum. A bag rounds fractions up or down at random, and keeps their total."""
    repeats: np.ndarray
    """The draws of each that repeat a unit, as int32; `FREE` leaves them to chance."""


def joint_labels(codes: np.ndarray) -> np.ndarray:
    """One code a row, for its combination of the classes of rows x outputs."""
    labels = codes[:, 0]
    for column in codes.T[1:]:
        labels = labels * (np.int64(column.max()) + 1) + column
        if labels.max() > len(labels):
            labels = np.unique(labels, return_inverse=True)[1]
    return labels


def count_labels(labels: np.ndarray) -> np.ndarray:
    """As `np.bincount`, in memory that does not follow the rows."""
    if len(labels) <= BLOCK_ROWS:
        return np.bincount(labels)
    n_classes = labels.max() + 1
    blocks = np.split(labels, range(BLOCK_ROWS, len(labels), BLOCK_ROWS))
    return np.sum([np.bincount(block, minlength=n_classes) for block in blocks], axis=0)


def small_limit(n_classes: int | np.integer) -> int:
    return min(SMALL_CLASS, MOST_LISTED // max(1, int(n_classes)))


def are_small(counts: np.ndarray) -> np.ndarray:
    """Marks the classes to list. The largest is left for the last stratum.

    So is a class of one, which would be in every bag.
    """
    marks = (counts > 1) & (counts <= small_limit(np.count_nonzero(counts)))
    marks[counts.argmax()] = False
    return marks


def members(labels: np.ndarray, counts: np.ndarray, marks: np.ndarray) -> list[np.ndarray]:
    """The places of each marked class's labels, ascending."""
    if not marks.any():
        return []
    starts = range(0, len(labels), BLOCK_ROWS)
    places = np.concatenate(
        [start + marks.take(labels[start : start + BLOCK_ROWS]).nonzero()[0] for start in starts]
    )
    ends = counts[marks].cumsum().tolist()
    if len(ends) > 1:
        places = places.take(labels.take(places).argsort(kind="stable"))
    return [places[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]


def small_classes(labels: np.ndarray) -> list[np.ndarray]:
    counts = count_labels(labels)
    return members(labels, counts, are_small(counts))


def alike_groups(labels: np.ndarray, groups: np.ndarray, is_weighted: bool) -> list[np.ndarray]:
    """Strata of groups, from each row's label and group.

    A group belongs to the class of which it holds the largest share. Groups differ in size and
    mix, so a small class of them is cut into strata that have about the same surplus of it.
    """
    table = sparse.csr_array((np.ones(len(labels), np.int32), (groups, labels)))
    totals, starts = count_labels(labels), table.indptr[:-1]
    shares = table.data / totals.take(table.indices)
    largest = np.repeat(np.maximum.reduceat(shares, starts), np.diff(table.indptr))
    cells = np.flatnonzero(shares == largest)
    cells = cells.take(cells.searchsorted(starts))
    classes = table.indices.take(cells)
    sizes = np.add.reduceat(table.data, starts)
    surplus = table.data.take(cells) - sizes * (totals.take(classes) / len(labels))

    def cut(places: np.ndarray) -> list[np.ndarray]:
        own = surplus.take(places)
        n_strata = len(places) // (ALIKE_WEIGHTED_GROUPS if is_weighted else ALIKE_GROUPS)
        if n_strata < 2 or own.min() == own.max():
            return [places]
        return np.array_split(places.take(own.argsort(kind="stable")), n_strata)

    strata = [stratum for places in small_classes(classes) for stratum in cut(places)]
    counts = np.bincount(classes)
    if counts.max() <= SMALL_CLASS:
        strata += cut(np.flatnonzero(classes == counts.argmax()))[1:]
    return strata


def can_be_fixed(rates: np.ndarray, replace: bool) -> bool:
    """Whether these units can give a fixed number to each bag, and each be out of some."""
    if are_even(rates):
        return True
    in_bag = -np.expm1(-rates) if replace else rates
    return bool((in_bag * (1 - in_bag)).sum() >= LEAST_VARIANCE)


def are_even(rates: np.ndarray) -> bool:
    return bool(rates.max() <= rates.min() * (1 + 1e-9))


def count_repeats(size: int, draws: float, rates: np.ndarray | None) -> int:
    """The repeats that a bootstrap of a small stratum has on average, or `FREE` for a large one."""
    if size > SMALL_CLASS or (rates is not None and not can_be_fixed(rates, True)):
        return FREE
    if draws <= 1:
        return 0
    if rates is None or are_even(rates):  # rounded in favour of a class of few rows
        repeats = math.floor(draws - size * (1 - (1 - 1 / size) ** draws) + 1e-9)
    else:
        repeats = round(draws - (1 - (1 - rates / rates.sum()) ** draws).sum())
    if size > 1 and draws <= 2 * size + 1:  # one stays out, unless the bag is a very full one
        return max(repeats, math.ceil(draws) - size + 1)
    return repeats


def rates_by_stratum(rates: np.ndarray, listed: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Those of each listed stratum, and then the rest."""
    return [*map(rates.take, listed), np.delete(rates, np.concatenate(listed))]
