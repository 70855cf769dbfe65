"""Combines the trees' answers, for new rows or out of bag. Each thread owns blocks of rows."""

from collections.abc import Callable

import numpy as np

from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads, even_spans, map_on_threads
from fastforest._core.trees.forest import Forest, Method
from fastforest._data import Values, sparse
from fastforest._kernels import routing
from fastforest._kernels.base.table import Table

THREAD_WALKS = 12_000
"""Rows times trees. Fewer take less time than starting a thread."""
BLOCK_WALKS = 1 << 22
"""A block this large takes a few tenths of a second at most, so Ctrl-C is heard between two."""
BLOCK_VALUES = 1 << 21
"""Held by each thread when every tree's answer is needed."""


def kernel_table(values: Values) -> Table:
    if type(values) is not np.ndarray and sparse.issparse(values):
        values = values.tocsr()  # type: ignore[union-attr]
    return Table(values)


def for_blocks(
    task: Callable[[int, int], object],
    n_rows: int,
    n_trees: int,
    n_jobs: int | None,
    most_walks: int = BLOCK_WALKS,
) -> None:
    """Calls `task(start, stop)` over all rows, on the calling thread alone if they are few."""
    if n_rows * n_trees < min(THREAD_WALKS, most_walks):
        task(0, n_rows)
        return
    n_threads = min(count_threads(n_jobs), 1 + n_rows * n_trees // THREAD_WALKS)
    blocks = even_spans(n_rows, most_walks // n_trees, n_threads)
    map_on_threads(lambda block: task(*block), blocks, n_threads)


def sum_values(
    forest: Forest,
    router: "routing.Router",
    table: Table,
    n_jobs: int | None,
    in_bag: InBag | None = None,
) -> np.ndarray:
    """Rows x width. With `in_bag`, the mean over the trees that left a row out, or NaN."""
    n_rows, n_trees = table.shape[0], len(forest.trees)
    sums = np.zeros((n_rows, forest.outputs.width))

    def add(start: int, stop: int) -> None:
        if in_bag is None:
            return router.add_sums(table, start, stop, sums[start:stop])
        bits = in_bag.bits(start, stop)
        router.add_sums(table, start, stop, sums[start:stop], bits)
        with np.errstate(invalid="ignore"):
            sums[start:stop] /= in_bag.count_out(bits, stop - start)[:, None]
        return None

    if in_bag is None:
        router.prepare(table)
    for_blocks(add, n_rows, n_trees, n_jobs)
    return sums


def reduce_values(
    forest: Forest,
    table: Table,
    n_jobs: int | None,
    reduce: Callable[[np.ndarray], np.ndarray],
    in_bag: InBag | None = None,
) -> np.ndarray:
    """Rows x width, by `reduce` over blocks of rows x width x trees. In-bag values are NaN."""
    n_rows, n_trees, width = table.shape[0], len(forest.trees), forest.outputs.width
    results = np.empty((n_rows, width))

    def fill(start: int, stop: int) -> None:
        values = np.zeros((n_trees, stop - start, width))
        bits = None if in_bag is None else in_bag.bits(start, stop)
        forest.values.add_values(table, start, stop, values, bits)
        if bits is not None:
            values[InBag.unpack(bits, stop - start)] = np.nan
        results[start:stop] = reduce(np.ascontiguousarray(values.transpose(1, 2, 0)))

    for_blocks(fill, n_rows, n_trees, n_jobs, BLOCK_VALUES // width)
    return results


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, ignoring NaN. A vectorised sort is several times np.nanmedian."""
    values.sort(axis=-1)
    count = np.count_nonzero(values == values, axis=-1, keepdims=True)
    middle = np.take_along_axis(values, np.concatenate([(count - 1) // 2, count // 2], -1), -1)
    return (middle[..., 0] + middle[..., 1]) / 2


def spread(values: np.ndarray) -> np.ndarray:
    """The standard deviation along the last axis, even where squares would overflow."""
    values -= values[..., :1].copy()
    unit = np.abs(values).max(axis=-1, keepdims=True)
    values /= np.where(unit > 0, unit, 1)
    return values.std(axis=-1) * unit[..., 0]


def predict(
    forest: Forest, table: Table, method: Method, n_jobs: int | None, in_bag: InBag | None = None
) -> np.ndarray:
    """Rows x width: the mean or median of the trees' values, or the shares of their votes."""
    if method == "median":
        return reduce_values(forest, table, n_jobs, median, in_bag)
    router = forest.votes if method == "votes" else forest.values
    if in_bag is None and table.shape[0] * len(forest.trees) < THREAD_WALKS:
        return router.means(table)
    sums = sum_values(forest, router, table, n_jobs, in_bag)
    if in_bag is None:
        sums /= len(forest.trees)
    return sums


def each_value(forest: Forest, table: Table, n_jobs: int | None) -> np.ndarray:
    """Rows x trees x width."""
    n_rows, n_trees, width = table.shape[0], len(forest.trees), forest.outputs.width
    results = np.empty((n_trees, n_rows, width))

    def fill(start: int, stop: int) -> None:
        values = np.zeros((n_trees, stop - start, width))
        forest.values.add_values(table, start, stop, values)
        results[:, start:stop] = values

    for_blocks(fill, n_rows, n_trees, n_jobs, BLOCK_VALUES // width)
    return results.transpose(1, 0, 2)


def each_leaf(
    forest: Forest,
    router: "routing.Router",
    table: Table,
    n_jobs: int | None,
    in_bag: InBag | None = None,
    dtype: type = np.int32,
) -> np.ndarray:
    """Trees x rows, from `forest.leaves` or `forest.node_ids`. A row in the bag gets -1."""
    n_rows, n_trees = table.shape[0], len(forest.trees)
    results: np.ndarray = np.empty((n_trees, n_rows), dtype)

    def fill(start: int, stop: int) -> None:
        leaves = np.full((n_trees, stop - start), -1, np.int32)
        bits = None if in_bag is None else in_bag.bits(start, stop)
        router.find_leaves(table, start, stop, leaves, bits)
        results[:, start:stop] = leaves

    if in_bag is None:
        router.prepare(table)
    for_blocks(fill, n_rows, n_trees, n_jobs)
    return results
