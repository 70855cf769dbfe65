"""Quantiles of the targets of a row's leaf mates.

Training rows are numbered in the order of their targets. So a quantile is a row's number, and
every leaf lists its rows from the lowest target up.
"""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.arrays cimport address, optional_address
from ..base.memory cimport Buffer, release_all, reserve
from ..base.sorting cimport index_of, item, key_of, sort_items
from .index cimport Index, Mates, Span, leaf_rows, weight_of

import numpy as np

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64)

cdef double JUST_UNDER = 1 - 1e-11  # a sum that should equal a level can be rounded just under it

cdef enum:
    SORTED_MATES = 20  # in a mean leaf, for each level: more are bisected sooner than sorted

cdef struct Leaf:
    const int32_t* rows
    const double* sums  # running sums of the rows' weights; NULL if each weighs 1
    double share  # of the leaf, for a weight of 1
    int32_t count, start, cut, stop  # the last three are a bisection's

cdef struct Query:
    Leaf* leaves
    Py_ssize_t n_leaves, n_mates, n_levels
    const double* weights
    const double* levels
    int32_t* found

cdef struct Scratch:
    Buffer leaves, items


cdef inline double weight_of_first(const Leaf* leaf, int32_t count) noexcept nogil:
    return count if leaf.sums == NULL or count == 0 else leaf.sums[count - 1]


cdef inline int32_t count_up_to(const int32_t* rows, int32_t count, int32_t row) noexcept nogil:
    """A binary search without an unpredictable branch."""
    cdef int32_t first = 0, half
    while count > 1:
        half = count >> 1
        first += half if rows[first + half] <= row else 0
        count -= half
    return first + (count > 0 and rows[first] <= row)


cdef int sort_mates(const Query* query, Buffer* buffer) except -1 nogil:
    """Finds all the levels in one walk up the sorted mates."""
    cdef uint64_t* items = <uint64_t*>reserve(buffer, 2 * query.n_mates * sizeof(uint64_t))
    cdef Py_ssize_t index, i, count = 0
    cdef double passed = 0, wanted
    cdef Leaf leaf
    for index in range(query.n_leaves):
        leaf = query.leaves[index]
        for i in range(leaf.count):
            items[count + i] = item(leaf.rows[i], index)
        count += leaf.count
    sort_items(items, items + count, count)
    i = 0
    for index in range(query.n_levels):
        wanted = query.levels[index] * query.n_leaves * JUST_UNDER
        while i == 0 or (passed < wanted and i < count):
            passed += query.leaves[index_of(items[i])].share * weight_of(
                query.weights, key_of(items[i])
            )
            i += 1
        query.found[index] = key_of(items[count - 1 if query.levels[index] == 1 else i - 1])
    return 0


cdef int32_t bisect_mates(const Query* query, double level) noexcept nogil:
    """Halves the range of rows, and each leaf's part of it, in time logarithmic in the leaves."""
    cdef int32_t low = query.leaves[0].rows[0], high = 0, middle
    cdef double passed, wanted = level * query.n_leaves * JUST_UNDER
    cdef Py_ssize_t index
    cdef Leaf* leaf
    cdef bint reached
    for index in range(query.n_leaves):
        leaf = &query.leaves[index]
        leaf.start, leaf.stop = 0, leaf.count
        low, high = min(low, leaf.rows[0]), max(high, leaf.rows[leaf.count - 1])
    while low < high and level < 1:
        middle, passed = low + (high - low) // 2, 0
        for index in range(query.n_leaves):
            leaf = &query.leaves[index]
            leaf.cut = leaf.start + count_up_to(
                leaf.rows + leaf.start, leaf.stop - leaf.start, middle
            )
            passed += leaf.share * weight_of_first(leaf, leaf.cut)
        reached = passed >= wanted
        low = low if reached else middle + 1
        high = middle if reached else high
        for index in range(query.n_leaves):
            leaf = &query.leaves[index]
            if reached:
                leaf.stop = leaf.cut
            else:
                leaf.start = leaf.cut
    return high


cdef inline void gather_leaves(
    Query* query, const Index* index, const double* sums, const int32_t* ends, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t tree
    cdef Leaf* leaf
    cdef Span span
    query.n_leaves = query.n_mates = 0
    for tree in range(index.n_trees):
        span, leaf = leaf_rows(index, tree, ends[tree * step]), &query.leaves[query.n_leaves]
        if span.count:
            leaf.rows, leaf.count = span.rows, span.count
            leaf.sums = sums + (span.rows - index.rows) if sums != NULL else sums
            leaf.share = 1 / weight_of_first(leaf, leaf.count)
            query.n_leaves += 1
            query.n_mates += span.count


def find_quantiles(Mates mates not None, weights, sums, leaves, levels):
    """Rows x levels: the first mate at which the weight up to it reaches each ascending level.

    `leaves` is trees x rows, and `sums` is filled by `sum_weights`. A row without mates gets -1.
    """
    cdef const Index* index = &mates.index
    cdef Py_ssize_t n_rows = leaves.shape[1], row, i
    cdef const int32_t* ends = <const int32_t*>address(leaves, INT32, index.n_trees * n_rows)
    cdef const double* summed = <const double*>optional_address(
        sums, FLOAT64, index.n_trees * index.n_rows
    )
    cdef Query query
    cdef Scratch scratch
    found = np.full((n_rows, len(levels)), -1, INT32)
    query.n_levels = len(levels)
    query.levels = <const double*>address(levels, FLOAT64, query.n_levels)
    query.weights = <const double*>optional_address(weights, FLOAT64, index.n_rows)
    query.found = <int32_t*>address(found, INT32, found.size)
    memset(&scratch, 0, sizeof(scratch))
    try:
        with nogil:
            query.leaves = <Leaf*>reserve(&scratch.leaves, index.n_trees * sizeof(Leaf))
            for row in range(n_rows):
                gather_leaves(&query, index, summed, ends + row, n_rows)
                if query.n_mates > SORTED_MATES * query.n_leaves * query.n_levels:
                    for i in range(query.n_levels):
                        query.found[i] = bisect_mates(&query, query.levels[i])
                elif query.n_mates:
                    sort_mates(&query, &scratch.items)
                query.found += query.n_levels
    finally:
        release_all(&scratch, sizeof(scratch))
    return found


def sum_weights(Mates mates not None, Py_ssize_t tree, weights, sums):
    """Writes the running sums of the weights within each of a tree's leaves."""
    cdef const Index* index = &mates.index
    cdef const double* weight = <const double*>address(weights, FLOAT64, index.n_rows)
    cdef double* out = <double*>address(sums, FLOAT64, index.n_rows)
    cdef Py_ssize_t leaf, i
    cdef double total
    cdef Span span
    if not 0 <= tree < index.n_trees:
        raise IndexError("no such tree")
    with nogil:
        for leaf in range(index.firsts[tree + 1] - index.firsts[tree] - 1):
            span, total = leaf_rows(index, tree, leaf), 0
            for i in range(span.count):
                total += weight[span.rows[i]]
                out[i] = total
            out += span.count
