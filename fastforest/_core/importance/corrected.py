"""Impurity importance without its bias (Nembrini, König and Wright, 2018).

Each column competes with its shadow: a copy whose rows are shuffled. The shadow offers the same
cuts and says nothing of the target, so what it gains is the column's bias. All shadows share one
shuffle, which keeps their correlations. They make trees worse, so these trees serve nothing else.
"""

from dataclasses import replace

import numpy as np

from fastforest._core.importance.permutation import weighted_rows
from fastforest._core.sampling.sampler import Sampler
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.growing import grow_trees
from fastforest._data import Columns, Values, sparse, take_rows

TREES_PER_SHUFFLE, MOST_SHUFFLES = 32, 8
"""More shuffles average out a shadow's luck, but each needs the table coded again."""
SIZE_JITTER = 0.2
"""Groups trade rows with groups whose size is within about this share of their own."""


def corrected_importances(encoded: EncodedData, spec: TrainingSpec, n_threads: int) -> np.ndarray:
    """Each column's share of the drop in impurity, less its shadow's. Noise gets about zero."""
    seeds = spec.seeds
    n_shuffles = min(-(-len(seeds) // TREES_PER_SHUFFLE), MOST_SHUFFLES)
    total = np.zeros(len(encoded.n_codes))
    for first in range(n_shuffles):
        some = seeds[first::n_shuffles]
        own, shadows = shares_with_shadows(encoded, spec._replace(seeds=some), n_threads)
        total += (own - shadows) * len(some)
    return total / len(seeds)


def shares_with_shadows(encoded: EncodedData, spec: TrainingSpec, n_threads: int) -> np.ndarray:
    """2 x columns: their shares of the drop in impurity, and their shadows', for one shuffle."""
    settings = spec.settings
    donors, sampler = shuffle_rows(spec.sampler, np.random.default_rng(spec.seeds[0]))
    values = _side_by_side(encoded.values, take_rows(encoded.values, donors))
    doubled = EncodedData(values, np.tile(encoded.n_codes, 2), encoded.targets, encoded.relabeler)
    settings = replace(
        settings,
        max_features_per_tree=2 * settings.max_features_per_tree,
        monotonic=None if settings.monotonic is None else np.tile(settings.monotonic, 2),
    )
    spec = spec._replace(settings=settings, sampler=sampler)
    forest = spec.assemble(grow_trees(doubled, spec, n_threads), doubled.n_codes)
    return forest.importances(n_threads).reshape(2, -1)


def shuffle_rows(sampler: Sampler, rng: np.random.Generator) -> tuple[np.ndarray, Sampler]:
    """For each row, the row that its shadow copies; and the sampler of the rows that have one.

    Rows of weight zero take no part. A group copies one other group, so that rows which are alike
    have shadows which are alike. If that one is smaller, the rows left over take no part either:
    copying a row twice would give the shadows ties that the columns do not have.
    """
    donors, rows = np.arange(sampler.n_rows), np.flatnonzero(weighted_rows(sampler))
    shuffled = rng.permutation(rows)
    if sampler.groups is None:
        donors[rows] = shuffled
        return donors, sampler
    # Rows that every bag of their group uses come first, so that no bag is left empty.
    shares = sampler.kept_shares
    is_thinned = np.zeros(len(rows), bool) if shares is None else shares[shuffled] < 1
    rows, others = (
        shuffled[np.lexsort((is_thinned, sampler.groups[shuffled]))],
        rng.permutation(rows),
    )
    others = others[np.argsort(sampler.groups[others], kind="stable")]
    _, starts, sizes = np.unique(sampler.groups[rows], return_index=True, return_counts=True)
    takers, givers = np.argsort(np.log(sizes) + rng.normal(0, SIZE_JITTER, (2, len(sizes))))
    partners = np.repeat(givers[np.argsort(takers)], sizes)
    places = np.arange(len(rows)) - np.repeat(starts, sizes)
    has_donor = places < sizes[partners]
    donors[rows[has_donor]] = others[(starts[partners] + places)[has_donor]]
    weightless = np.ones(sampler.n_rows, bool)
    weightless[rows[has_donor]] = False
    shares = None if shares is None else shares * ~weightless
    return donors, replace(sampler, weightless=weightless, kept_shares=shares)


def _side_by_side(left: Values, right: Values) -> Values:
    if isinstance(left, Columns) and isinstance(right, Columns):
        shifted = {len(left.arrays) + j: rest for j, rest in right.residuals.items()}
        return Columns(left.arrays + right.arrays, left.residuals | shifted)
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.hstack([left, right])
    return sparse.hstack([left, right], "csc")
