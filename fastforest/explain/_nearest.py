"""Each row's nearest rows, by the number of leaves that they share."""

from typing import TYPE_CHECKING

import numpy as np

from fastforest._core.leaves.mates import index_mates
from fastforest._core.prediction.aggregation import THREAD_WALKS
from fastforest._core.threads import count_threads, even_spans, map_on_threads
from fastforest._core.trees.forest import Forest
from fastforest._data import sparse
from fastforest._kernels import chosen_build
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.mates.nearest import SHARE_UNIT, nearest_rows

if TYPE_CHECKING:
    from fastforest._kernels.mates import blocks
else:
    blocks = chosen_build("mates.blocks")

SPANS_PER_THREAD = 8
"""Rows in large leaves cost more, and sorting by leaf brings them together."""
SCANNED_CELLS = 1 << 21
"""Leaves and best rows of the queries that share one scan: enough to pay for making its masks."""


def nearest(
    forest: Forest,
    n_jobs: int | None,
    leaves: np.ndarray,
    top_k: int,
    queries: np.ndarray | None = None,
) -> "sparse.csr_array":
    """Queries x rows, from trees x rows of leaves. With no queries, the rows among themselves.

    A tree in which either row has the leaf -1 does not count for the pair.
    """
    (n_trees, n_rows), as_shares = leaves.shape, bool(leaves.min() < 0)
    top_k, are_own = min(top_k, n_rows), queries is None
    order, keys, indexed = _sorted_rows(forest, leaves)
    query_order, query_keys, asked = order, keys, indexed
    if queries is not None:
        query_order, query_keys, asked = _sorted_rows(forest, queries)
    n_threads = min(count_threads(n_jobs), 1 + asked.size // THREAD_WALKS)
    mates, cancel = index_mates(forest, leaves.take(order, axis=1), n_threads), Cancel()

    def tally(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        first_own = span[0] if are_own else -1
        return nearest_rows(
            mates, indexed, asked[slice(*span)], top_k, first_own, as_shares, cancel
        )

    def scan(span: tuple[int, int]) -> tuple[np.ndarray, ...]:
        which = left[slice(*span)]
        homes = which if are_own else keys[:-1].searchsorted(query_keys[which])
        return blocks.scan_rows(
            mates, indexed, asked[which], homes.astype(np.int32), top_k, are_own, as_shares, cancel
        )

    parts = even_spans(len(asked), len(asked), n_threads * SPANS_PER_THREAD)
    found = map_on_threads(tally, parts, n_threads, cancel)
    is_left = np.concatenate([lengths < 0 for lengths, *_ in found])
    left = np.flatnonzero(is_left)
    parts = even_spans(len(left), SCANNED_CELLS // (n_trees + top_k), n_threads)
    found += map_on_threads(scan, parts, n_threads, cancel)

    lengths, rows, counts = map(np.concatenate, zip(*found, strict=True))
    starts = np.concatenate([[0], np.cumsum(lengths[lengths >= 0], dtype=np.int64)])
    starts = starts.astype(np.int32 if len(rows) < 2**31 else np.int64)
    shares = counts * SHARE_UNIT if as_shares else counts / n_trees
    result = sparse.csr_array((shares, order.take(rows), starts), (len(asked), n_rows))
    answered = np.concatenate([query_order[~is_left], query_order[left]])
    return result[np.argsort(answered)].sorted_indices()


def _sorted_rows(forest: Forest, leaves: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows' order by their first trees' leaves, their keys in it, and rows x trees of leaves.

    In that order a row's mates are near it in memory, and so are those of the next row.
    """
    keys, n_keys = np.zeros(leaves.shape[1], np.int64), 1
    for tree, of_tree in zip(forest.trees, leaves, strict=True):
        if (n_keys := n_keys * (len(tree.counts) + 1)) >= 2**63:
            break
        keys = keys * (len(tree.counts) + 1) + of_tree
    order = np.argsort(keys, kind="stable").astype(np.int32)
    return order, keys[order], leaves.T[order]
