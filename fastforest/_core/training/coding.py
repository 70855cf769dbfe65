"""Rank-codes and fingerprints a table on all threads."""

import numpy as np

from fastforest._core.threads import even_spans, map_on_threads, spans
from fastforest._data import Values, sparse
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.base.table import Table
from fastforest._kernels.encoding.ranks import RankingScratch, Ranks

TWO_COPIES_CELLS = 1 << 26
"""Up to here (512 MB at most) ranks are kept by column as well as by row."""
TASK_CELLS = 1 << 22
"""A task of this size takes some tens of milliseconds, so Ctrl-C is heard between two."""
THREAD_CELLS = 1 << 15
"""Less is coded in the time that it takes to start a thread."""
HASHED_CELLS = 1 << 26
"""A larger table is fingerprinted on 256 evenly spread stretches, so a file is not read whole."""


def threads_for_copying(n_cells: int, n_threads: int) -> int:
    """Packing, rounding or hashing a cell is eight times as fast as coding it."""
    return min(n_threads, 1 + n_cells // (8 * THREAD_CELLS))


def code_table(values: Values, n_codes: np.ndarray, random_cuts: bool, n_threads: int) -> Ranks:
    table = Table(values)
    n_rows, n_columns = table.shape
    ranks, cancel = Ranks(table, n_codes, random_cuts), Cancel()
    n_cells = getattr(values, "nnz", (n_rows - 1) * n_columns) + n_columns
    n_threads = min(n_threads, 1 + n_cells // THREAD_CELLS)
    n_packers = threads_for_copying(n_cells, n_threads)
    idle = [RankingScratch() for _ in range(n_threads)]

    def code_span(start: int, stop: int) -> None:
        coder = idle.pop()
        ranks.code_columns(start, stop, coder, cancel)
        idle.append(coder)

    def code_columns(first: int, last: int) -> None:
        map_on_threads(
            lambda span: code_span(first + span[0], first + span[1]),
            even_spans(last - first, TASK_CELLS * n_columns // n_cells, n_threads),
            n_threads,
            cancel if n_rows > TASK_CELLS else None,
        )

    def pack_columns(first: int, last: int) -> None:
        if first == 0:
            ranks.lay_out_rows()
        map_on_threads(
            lambda span: ranks.pack_rows(span[0], span[1], first, last),
            even_spans(n_rows, TASK_CELLS // (last - first), n_packers),
            n_packers,
        )

    if sparse.issparse(values):
        code_columns(0, n_columns)
        ranks.transpose()
    elif n_cells <= TWO_COPIES_CELLS:
        code_columns(0, n_columns)
        idle.clear()  # the rows can have its memory
        pack_columns(0, n_columns)
    else:
        per_thread = max(1, TWO_COPIES_CELLS // (n_rows * n_threads))
        for first, last in spans(n_columns, per_thread * n_threads):
            code_columns(first, last)
            pack_columns(first, last)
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
        n_threads = threads_for_copying(length * width, n_threads)
        parts = even_spans(length, TASK_CELLS // width, n_threads)
    return sum(map_on_threads(lambda span: table.fingerprint(*span), parts, n_threads))
