"""Permutes columns among the rows that each tree left out."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from fastforest._core.prediction.aggregation import each_leaf, kernel_table, predict, spread
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.sampling.sampler import Sampler
from fastforest._core.threads import count_threads, even_spans, map_on_threads, spans
from fastforest._core.training.coding import TASK_CELLS, threads_for_copying
from fastforest._core.trees.forest import Forest, Method
from fastforest._core.trees.tree import Tree
from fastforest._data import Values, sparse
from fastforest._kernels.analysis.permuting import find_moves
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.trees.sides import Reader, round_rows

THREAD_ROWS = 1_000
"""With fewer rows, a tree is done in less time than handing over the GIL takes."""
HELD_CELLS = 1 << 23
"""Trees go in batches whose results take about this many numbers."""

Result = TypeVar("Result")


def open_reader(values: Values, n_codes: np.ndarray, n_threads: int) -> Reader:
    """Dense values are copied to float32 rows, unless they are that already."""
    table = kernel_table(values)
    if sparse.issparse(values):
        return Reader(table, n_codes, None)
    if isinstance(values, np.ndarray) and values.dtype == np.float32:
        return Reader(table, n_codes, np.require(values, requirements=["C", "A"]))
    matrix = np.empty(table.shape, np.float32)
    n_threads = threads_for_copying(matrix.size, n_threads)
    map_on_threads(
        lambda span: round_rows(table, *span, matrix[slice(*span)]),
        even_spans(len(matrix), TASK_CELLS // len(n_codes), n_threads),
        n_threads,
    )
    return Reader(table, n_codes, matrix)


def weighted_rows(sampler: Sampler) -> np.ndarray:
    """Marks the rows that had any weight. The others are never drawn, and never scored."""
    if sampler.weightless is not None:
        return ~sampler.weightless
    marks = np.full(sampler.n_rows, sampler.units is None)
    if sampler.units is not None:
        marks[sampler.units] = True
    return marks


class Permuter:
    """A forest with its training rows, and the group that each column is permuted with."""

    def __init__(
        self,
        forest: Forest,
        values: Values,
        in_bag: InBag,
        method: Method,
        n_jobs: int | None,
        groups: np.ndarray | None = None,
    ) -> None:
        self.forest, self.method, self.n_rows = forest, method, forest.bags[0].sampler.n_rows
        self.n_threads = count_threads(n_jobs) if self.n_rows > THREAD_ROWS else 1
        self.reader, self.cancel = open_reader(values, forest.n_codes, self.n_threads), Cancel()
        self.table, self.in_bag, self.n_jobs = kernel_table(values), in_bag, n_jobs
        self.groups = np.arange(len(forest.n_codes), dtype=np.int32) if groups is None else groups
        self.n_groups = int(self.groups.max()) + 1
        self.out_bits = ~in_bag.bits(0, self.n_rows)
        samplers = {bag.sampler for bag in forest.bags}
        weighted = {each: np.packbits(weighted_rows(each), bitorder="little") for each in samplers}
        self.counts = np.zeros(self.n_rows, np.int32)
        """For each row, the trees that left it out."""
        for index, bag in enumerate(forest.bags):
            self.out_bits[index] &= weighted[bag.sampler]
            self.counts += self.is_out(index)
        if not self.counts.any():
            raise ValueError(
                "Permutation importance needs rows that are out of bag, but every tree drew "
                "them all. Lower max_samples, or pass more rows."
            )

    def is_out(self, index: int) -> np.ndarray:
        return InBag.unpack(self.out_bits[index : index + 1], self.n_rows)[0]

    def predictions(self) -> np.ndarray:
        """Rows x width, out of bag, with nothing permuted. NaN for a row in every bag."""
        return predict(self.forest, self.table, self.method, self.n_jobs, self.in_bag)

    def leaves(self, indices: range) -> np.ndarray:
        """These trees x all rows."""
        part = self.forest.subset(indices)
        return each_leaf(part, part.leaves, self.table, self.n_jobs)

    def batches(self, cells_per_tree: int) -> list[range]:
        size = self.n_threads * max(2, HELD_CELLS // (cells_per_tree * self.n_threads))
        return [range(*span) for span in spans(len(self.forest.trees), size)]

    def map(self, task: Callable[[int, Tree, np.ndarray], Result], indices: range) -> list[Result]:
        """Calls `task(index, tree, rows out of bag)` on threads."""

        def run(index: int) -> Result:
            rows = np.flatnonzero(self.is_out(index)).astype(np.int32)
            return task(index, self.forest.combined_tree(index, self.method), rows)

        cancel = self.cancel if self.n_rows > THREAD_ROWS else None
        return map_on_threads(run, indices, self.n_threads, cancel)

    def moves(self, first: int, last: int) -> Iterator[tuple[np.ndarray, ...]]:
        """For each tree, where permuting one of these groups moves a row to another leaf.

        Yields the groups, counted from `first`, the rows, and their old and new values.
        """
        n_chosen, groups = last - first, self.groups - first
        groups[(groups < 0) | (groups > n_chosen)] = n_chosen

        def find(index: int, tree: Tree, rows: np.ndarray) -> tuple[np.ndarray, ...]:
            seed = self.forest.bags[index].seed
            moves = find_moves(self.reader, tree, rows, groups, seed, self.cancel)
            moved_by, moved, *leaves = moves.compress(moves[:, 0] < n_chosen, axis=0).T
            values = tree.leaf_values()
            return moved_by, moved, *(values.take(each, axis=0) for each in leaves)

        for batch in self.batches(self.n_rows * min(n_chosen, 16) * self.forest.outputs.width):
            yield from self.map(find, batch)


def draw_folds(sampler: Sampler, n_folds: int) -> np.ndarray:
    """Each row's fold, the same every time. Rows that are drawn together share one."""
    n_units = sampler.n_rows if sampler.groups is None else int(sampler.groups.max()) + 1
    folds = np.random.default_rng(0).permutation(n_units).astype(np.int32) % n_folds
    return folds if sampler.groups is None else folds.take(sampler.groups)


def standard_error(parts: np.ndarray) -> np.ndarray:
    """Of each importance, from the part of it that each fold adds, along the last axis.

    A row is scored by some trees and trains the rest. Folds see only the first role, and for a
    column of noise the second adds as much variance again: hence the factor 2.
    """
    n_folds = parts.shape[-1]
    if n_folds < 2:
        return np.full(len(parts), np.nan)
    return spread(np.ascontiguousarray(parts)) * n_folds * np.sqrt(2 / (n_folds - 1))
