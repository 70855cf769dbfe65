"""Out-of-bag permutation importance, tree by tree."""

import numpy as np
from scipy import sparse

from fastforest._data import Values
from fastforest._forest.aggregation import Method, as_table
from fastforest._forest.coding import TASK_CELLS, THREAD_CELLS
from fastforest._forest.forest import Forest, as_votes
from fastforest._forest.masks import InBag
from fastforest._forest.sampling import Sampler
from fastforest._forest.threads import count_threads, even_spans, map_on_threads
from fastforest._forest.training import kernel_targets
from fastforest._forest.tree import Tree
from fastforest._kernels.arrays import Cancel
from fastforest._kernels.permuting import add_rises
from fastforest._kernels.sides import Reader, round_rows

THREAD_ROWS = 1_000
"""With fewer rows, a tree is done in less time than handing over the GIL takes."""
SQUARED_DIGITS = 140
"""Sums of squares of numbers within this many powers of ten of 1 fit a double."""


def open_reader(values: Values, n_codes: np.ndarray, n_threads: int) -> Reader:
    """Dense values are copied to float32 rows, unless they are that already."""
    table = as_table(values)
    if sparse.issparse(values):
        return Reader(table, n_codes, None)
    if isinstance(values, np.ndarray) and values.dtype == np.float32:
        return Reader(table, n_codes, np.require(values, requirements=["C", "A"]))
    matrix = np.empty(table.shape, np.float32)
    n_threads = min(n_threads, 1 + matrix.size // (8 * THREAD_CELLS))
    map_on_threads(
        lambda span: round_rows(table, *span, matrix[slice(*span)]),
        even_spans(len(matrix), TASK_CELLS // len(n_codes), n_threads),
        n_threads,
    )
    return Reader(table, n_codes, matrix)


def voiced_tree(forest: Forest, index: int, method: Method) -> Tree:
    """A tree whose leaves hold what it adds to a prediction made by `method`."""
    tree = forest.trees[index]
    return as_votes(tree, forest.outputs) if method == "votes" else tree


def weighted_rows(sampler: Sampler) -> np.ndarray:
    """Marks the rows that had any weight. The others are never drawn, and never scored."""
    if sampler.weightless is not None:
        return ~sampler.weightless
    marks = np.full(sampler.n_rows, sampler.units is None)
    if sampler.units is not None:
        marks[sampler.units] = True
    return marks


def permutation_scores(
    forest: Forest,
    values: Values,
    targets: np.ndarray,
    in_bag: InBag,
    method: Method,
    n_jobs: int | None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Trees x features: the rise in a tree's out-of-bag error when the feature is permuted.

    The error is the mean squared error, averaged over the outputs. For classes it is half the
    Brier score, which with pure leaves or hard votes is the share of rows misclassified. A tree
    that left no row out gets NaN. `groups` numbers each column's group from 0, and the
    result is then trees x groups.
    """
    n_rows, outputs = len(targets), forest.outputs
    n_threads = count_threads(n_jobs) if n_rows > THREAD_ROWS else 1
    reader, cancel = open_reader(values, forest.n_codes, n_threads), Cancel()
    columns = np.asarray(np.arange(len(forest.n_codes)) if groups is None else groups, np.int32)
    scores = np.zeros((len(forest.trees), columns.max() + 1))
    if outputs.of_classes:
        targets = kernel_targets(targets, outputs)[0]
    elif (extent := np.ptp(targets, axis=0).max()) and abs(np.log10(extent)) > SQUARED_DIGITS:
        raise ValueError(
            "Permutation importance is a squared error, which a double cannot hold when y ranges "
            f"over {extent:.3g}. Rescale y."
        )
    bits = in_bag.bits(0, n_rows)
    weighted = {sampler: weighted_rows(sampler) for sampler in {bag.sampler for bag in forest.bags}}

    def score(index: int) -> None:
        sampler, seed = forest.bags[index]
        is_out = weighted[sampler] & ~InBag.unpack(bits[index : index + 1], n_rows)[0]
        rows = np.flatnonzero(is_out).astype(np.int32)
        tree = voiced_tree(forest, index, method)
        add_rises(reader, tree, rows, targets, columns, seed, scores[index], cancel)
        scores[index] /= len(rows) * len(outputs.sizes) * (1 + outputs.of_classes) or np.nan

    map_on_threads(score, range(len(scores)), n_threads, cancel if n_rows > THREAD_ROWS else None)
    return scores
