"""Reads the next trees into the cache from end to end, while the lanes are in these.

Where a batch will touch most of a tree, that takes half the time of fetching each node when due.
"""
from libc.stdint cimport int32_t

from ..base.lanes cimport prefetch
from ..base.memory cimport CACHE_LINE
from ..base.nodes cimport Node
from ..trees.compact cimport CompactNode, leaf_of
from ..trees.sides cimport Leaves
from .state cimport IN_BAG, N_SPANS, Lanes, Span, Tree

cdef enum:
    LINES_PER_STEP = 8


cdef inline Py_ssize_t split_bytes(const Tree* tree) noexcept nogil:
    return tree.splits.count * (sizeof(CompactNode) if tree.splits.column_bits else sizeof(Node))


cdef inline Span share_of(
    const void* array, Py_ssize_t size, Py_ssize_t block, Py_ssize_t n_blocks, Py_ssize_t n_rows
) noexcept nogil:
    """A block's share of an array; nothing if it has more lines than the block has rows."""
    cdef Py_ssize_t share = size // n_blocks
    if array == NULL or share > n_rows * CACHE_LINE:
        return Span(NULL, NULL)
    return Span(<const char*>array + block * share, <const char*>array + (block + 1) * share)


cdef inline void plan_prefetch(
    const Tree* tree, Py_ssize_t block, Py_ssize_t n_blocks, Py_ssize_t n_rows, Lanes* lanes
) noexcept nogil:
    cdef Py_ssize_t labels = (tree.splits.count + 1) * tree.leaves.label_bytes
    cdef Py_ssize_t values = tree.n_values * tree.leaves.width * sizeof(double)
    lanes.upcoming[0] = share_of(tree.splits.nodes, split_bytes(tree), block, n_blocks, n_rows)
    lanes.upcoming[1] = share_of(tree.leaves.labels, labels, block, n_blocks, n_rows)
    lanes.upcoming[2] = share_of(tree.leaves.values, values, block, n_blocks, n_rows)


cdef inline void prefetch_some(Lanes* lanes) noexcept nogil:
    cdef Span* span
    cdef int index, line
    for index in range(N_SPANS):
        span = lanes.upcoming + index
        if span.start < span.stop:
            for line in range(LINES_PER_STEP):
                prefetch(span.start + line * CACHE_LINE)
            span.start += LINES_PER_STEP * CACHE_LINE


cdef inline void prefetch_leaf(const Leaves* leaves, int32_t link) noexcept nogil:
    """For a batch too small to read ahead. It overlaps with the lanes that are still moving."""
    cdef size_t leaf = leaf_of(link) * (leaf_of(link) != IN_BAG)
    if leaves.labels == NULL:
        prefetch(leaves.values + leaf * leaves.width)
    else:
        prefetch(<const char*>leaves.labels + leaf * leaves.label_bytes)
