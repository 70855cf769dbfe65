"""Rank-codes and fingerprints a table on all threads."""

import numpy as np
from scipy import sparse

from fastforest._data import Values
from fastforest._forest.threads import even_spans, map_on_threads, spans
from fastforest._kernels.arrays import Cancel
from fastforest._kernels.ranks import Ranks
from fastforest._kernels.table import Table

TWO_COPIES_CELLS = 1 << 26
"""Up to here (512 MB at most) ranks are kept by column as well as by row."""
TASK_CELLS = 1 << 22
"""A task of this size takes some tens of milliseconds, so Ctrl-C is heard between two."""
THREAD_CELLS = 1 << 15
"""Less is coded in the time that it takes to start a thread."""
HASHED_CELLS = 1 << 26
"""A larger table is fingerprinted on 256 evenly spread stretches, so a file is not read whole."""


def code_table(values: Values, n_codes: np.ndarray, random_cuts: bool, n_threads: int) -> Ranks:
    table = Table(values)
    n_rows, n_columns = table.shape
    ranks, cancel = Ranks(table, n_codes, random_cuts), Cancel()
    is_sparse = sparse.issparse(values)
    n_cells = values.nnz + n_columns if is_sparse else n_rows * n_columns  # type: ignore[union-attr]
    n_threads = min(n_threads, 1 + n_cells // THREAD_CELLS)
    at_once = is_sparse or n_cells <= TWO_COPIES_CELLS
    wave = n_columns if at_once else max(2 * n_threads, TWO_COPIES_CELLS // n_rows)
    for first, last in even_spans(n_columns, wave, 1) if at_once else spans(n_columns, wave):
        map_on_threads(
            lambda span, first=first: ranks.code_columns(first + span[0], first + span[1], cancel),  # type: ignore[misc]
            even_spans(last - first, TASK_CELLS * n_columns // n_cells, n_threads),
            n_threads,
            cancel if n_rows > TASK_CELLS else None,
        )
        if is_sparse:
            ranks.transpose()
            break
        if first == 0:
            ranks.lay_out_rows()
        map_on_threads(
            lambda span, first=first, last=last: ranks.pack_rows(*span, first, last),  # type: ignore[misc]
            even_spans(n_rows, TASK_CELLS // (last - first), n_threads),
            n_threads,
        )
        if not at_once:
            ranks.drop_columns()
    return ranks


def fingerprint(values: Values, targets: np.ndarray, n_threads: int) -> int:
    """64 bits that depend on the numbers alone, whatever their container, type or layout."""
    total = _hash_cells(values, n_threads) + 0x9E3779B97F4A7C15 * _hash_cells(targets, n_threads)
    return (total + len(targets)) % 2**64


def _hash_cells(values: Values, n_threads: int) -> int:
    table = Table(values)
    length, width = table.shape
    if sparse.issparse(values):
        length = len(values.indptr) - 1  # type: ignore[union-attr]
        width = 1 + values.nnz // length  # type: ignore[union-attr]
    if length * width > HASHED_CELLS and not sparse.issparse(values):
        starts = range(0, length, -(-length // 256))
        parts = [(start, min(length, start + 1 + 2**16 // width)) for start in starts]
    else:
        n_threads = min(n_threads, 1 + length * width // (8 * THREAD_CELLS))
        parts = even_spans(length, TASK_CELLS // width, n_threads)
    return sum(map_on_threads(lambda span: table.fingerprint(*span), parts, n_threads))
