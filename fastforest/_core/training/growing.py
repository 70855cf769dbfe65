"""Grows trees on threads: a tree a thread, or all threads on one tree when trees are few."""

from collections.abc import Sequence

import numpy as np

from fastforest._core.sampling.sampler import Sampler
from fastforest._core.threads import even_spans, map_on_threads
from fastforest._core.training.builder import ForestBuilder
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.progress import OnTree
from fastforest._core.trees.tree import Tree
from fastforest._data import sparse
from fastforest._kernels.base.arrays import Cancel

BATCH_SIZE = 30_000
"""Rows times features drawn. Smaller trees go in batches, so that threads seldom trade the GIL."""
SHORT_TREE = 5_000
"""A smaller tree ends soon enough for Ctrl-C to wait for it; a larger one is worth sharing."""
SAMPLE_SHARE = 8
"""Bags under an eighth of the rows may be read and coded one by one."""
RESIDENT_CELLS = 1 << 29
"""Above this (2 GB of ranks), or an eighth of it for a file, they always are."""


def grow_trees(
    encoded: EncodedData, spec: TrainingSpec, n_threads: int, on_tree: OnTree = None
) -> list[Tree]:
    """One tree for each seed."""
    settings, sampler, weights, seeds = spec
    cancel = Cancel()
    size = sampler.rows_per_bag * settings.max_features
    n_shared, per_batch = 0, 1
    if codes_each_bag(encoded, sampler, len(seeds)):

        def grow(batch: Sequence[int]) -> list[Tree]:
            [seed] = batch
            rows, draws = sampler.draw(seed)
            carried = None if weights is None else weights.take(rows)
            alone = ForestBuilder(encoded.take(rows), settings, carried, 1, cancel)
            return alone.grow([(seed, np.arange(len(rows), dtype=np.int32), draws)])
    else:
        builder = ForestBuilder(encoded, settings, weights, n_threads, cancel)
        per_batch = BATCH_SIZE // max(size, sampler.n_rows)
        if size > SHORT_TREE and not settings.max_leaf_nodes:
            n_shared = len(seeds) % n_threads
            # Sharing costs a serial start, so it pays only when most threads would stand idle.
            n_shared *= 2 * n_shared <= n_threads and len(seeds) < 8 * n_threads

        def grow(batch: Sequence[int]) -> list[Tree]:
            return builder.grow([(seed, *sampler.draw(seed)) for seed in batch])

    def reported(tree: Tree) -> Tree:
        if on_tree is not None:
            on_tree()
        return tree

    n_workers = min(n_threads, 1 + size * len(seeds) // BATCH_SIZE)
    batches = map_on_threads(
        lambda span: [reported(tree) for tree in grow(seeds[span[0] : span[1]])],
        even_spans(len(seeds) - n_shared, per_batch, n_workers),
        n_workers,
        cancel if size * settings.outputs.width > SHORT_TREE else None,
    )
    trees = [tree for batch in batches for tree in batch]
    for seed in seeds[len(trees) :]:
        trees.append(reported(builder.grow_shared(seed, *sampler.draw(seed), n_threads)))
    return trees


def codes_each_bag(encoded: EncodedData, sampler: Sampler, n_trees: int) -> bool:
    """Only costs decide: a tree depends on the order of its rows' values, not on their ranks."""
    if encoded.is_coded or sparse.issparse(encoded.values):
        return False
    if sampler.rows_per_bag * SAMPLE_SHARE > sampler.n_rows:
        return False
    resident = RESIDENT_CELLS // (8 if isinstance(encoded.values, np.memmap) else 1)
    return (
        sampler.rows_per_bag * n_trees < sampler.n_rows
        or sampler.n_rows * len(encoded.n_codes) > resident
    )
