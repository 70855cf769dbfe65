"""Leaf mates: the indexed rows that share a leaf with a query row, and their weights."""
from libc.stdint cimport int32_t, int64_t

from ..base.memory cimport Buffer, reserve_zeros

cdef struct Index:
    Py_ssize_t n_trees, n_rows
    const int64_t* firsts  # where each tree's part of `starts` begins
    int32_t* starts  # for each leaf, and one more: where its rows begin in its tree's `rows`
    int32_t* rows  # trees x n_rows, by leaf and ascending within one

cdef struct Span:
    const int32_t* rows
    Py_ssize_t count

cdef struct Tally:  # one query's mates; each thread needs its own
    double* weights  # for every indexed row; 0 unless it is a mate
    int32_t* rows  # the mates, in the order they were met
    Py_ssize_t count


cdef class Mates:
    cdef Index index
    cdef object kept


cdef inline Span leaf_rows(const Index* index, Py_ssize_t tree, int32_t leaf) noexcept nogil:
    """A leaf that the tree does not have, such as -1, holds no rows."""
    if not 0 <= leaf < index.firsts[tree + 1] - index.firsts[tree] - 1:
        return Span(index.rows, 0)
    cdef const int32_t* start = index.starts + index.firsts[tree] + leaf
    return Span(index.rows + tree * index.n_rows + start[0], start[1] - start[0])


cdef inline int open_tally(Tally* tally, const Index* index, Buffer* buffer) except -1 nogil:
    """An empty tally in `buffer`, which the caller releases."""
    tally.weights = <double*>reserve_zeros(
        buffer, (index.n_rows + 1) * (sizeof(double) + sizeof(int32_t))
    )
    tally.rows, tally.count = <int32_t*>(tally.weights + index.n_rows), 0
    return 0


cdef inline void clear_tally(Tally* tally) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(tally.count):
        tally.weights[tally.rows[i]] = 0
    tally.count = 0


cdef inline void add_span(Tally* tally, Span span, double weight) noexcept nogil:
    """Adds a positive weight to each of a leaf's rows."""
    cdef double* weights = tally.weights
    cdef int32_t* rows = tally.rows
    cdef Py_ssize_t count = tally.count, i
    cdef int32_t row
    for i in range(span.count):
        rows[count] = row = span.rows[i]
        count += weights[row] <= 0
        weights[row] += weight
    tally.count = count


cdef inline void group_by_leaf(
    const int32_t* leaves, Py_ssize_t count, Py_ssize_t n_leaves, int32_t* starts, int32_t* order
) noexcept nogil:
    """A stable counting sort of positions, without those whose leaf is out of range.

    `starts` holds n_leaves + 1 zeros on entry.
    """
    cdef Py_ssize_t i
    for i in range(count):
        if 0 <= leaves[i] < n_leaves:
            starts[leaves[i]] += 1
    for i in range(n_leaves):
        starts[i + 1] += starts[i]
    for i in range(count - 1, -1, -1):
        if 0 <= leaves[i] < n_leaves:
            starts[leaves[i]] -= 1
            order[starts[leaves[i]]] = i


cdef inline double weight_of(const double* weights, int32_t row) noexcept nogil:
    return 1 if weights == NULL else weights[row]
