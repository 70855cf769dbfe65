"""Where each training row's target ranks among those of its leaf mates, out of bag.

Training rows are numbered in the order of their targets, so every leaf lists them in that order.
"""
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..base.arrays cimport address, optional_address
from ..base.memory cimport Buffer, release, reserve
from .index cimport Span, group_by_leaf, weight_of

import numpy as np

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64)

cdef enum:
    GRID = 1 << 28  # multiples of 1 / GRID add up exactly, so in any order, over 2**24 trees

cdef struct OobRank:  # of a training row, summed over the trees that left it out
    double n_trees
    double below, above  # the share of its mates whose target is no higher, and no lower
    int32_t lowest, highest  # of its mates

cdef struct Sweep:
    const double* targets
    const double* weights
    const int32_t* groups
    const uint8_t* in_bag
    double* own  # for each group, its weight in the leaf and how much of that has been passed
    OobRank* ranks

OOB_RANK = np.dtype(
    [("n_trees", "f8"), ("below", "f8"), ("above", "f8"), ("lowest", "i4"), ("highest", "i4")]
)


cdef inline Py_ssize_t group_at(const Sweep* sweep, Span span, Py_ssize_t i) noexcept nogil:
    """Without groups, each row of the leaf is one."""
    return i if sweep.groups == NULL else sweep.groups[span.rows[i]]


cdef inline double on_grid(double part, double whole) noexcept nogil:
    return <int32_t>(min(max(part / whole, 0.0), 1.0) * <double>GRID) / <double>GRID


cdef void sweep_leaf(const Sweep* sweep, Span span) noexcept nogil:
    """Places each out-of-bag row among the leaf's rows of other groups, in linear time."""
    cdef Py_ssize_t last = span.count - 1, second = 0, second_last = last, start = 0, stop, i
    cdef double total = 0, passed = 0, others
    cdef double* own
    cdef OobRank* rank
    cdef int32_t row
    while second <= last and group_at(sweep, span, second) == group_at(sweep, span, 0):
        second += 1
    if second > last:
        return
    while group_at(sweep, span, second_last) == group_at(sweep, span, last):
        second_last -= 1
    for i in range(span.count):
        memset(sweep.own + 2 * group_at(sweep, span, i), 0, 2 * sizeof(double))
    for i in range(span.count):
        total += weight_of(sweep.weights, span.rows[i])
        sweep.own[2 * group_at(sweep, span, i)] += weight_of(sweep.weights, span.rows[i])
    while start <= last:  # over runs of equal targets
        stop = start + 1
        while stop <= last and sweep.targets[span.rows[stop]] == sweep.targets[span.rows[start]]:
            stop += 1
        for i in range(start, stop):
            row, own = span.rows[i], sweep.own + 2 * group_at(sweep, span, i)
            others = total - own[0]
            if not sweep.in_bag[row] and others > 0:
                sweep.ranks[row].above += on_grid(others - (passed - own[1]), others)
        for i in range(start, stop):
            passed += weight_of(sweep.weights, span.rows[i])
            sweep.own[2 * group_at(sweep, span, i) + 1] += weight_of(sweep.weights, span.rows[i])
        for i in range(start, stop):
            row, own = span.rows[i], sweep.own + 2 * group_at(sweep, span, i)
            others, rank = total - own[0], &sweep.ranks[row]
            if sweep.in_bag[row] or others <= 0:
                continue
            rank.n_trees += 1
            rank.below += on_grid(passed - own[1], others)
            row = span.rows[second * (group_at(sweep, span, i) == group_at(sweep, span, 0))]
            rank.lowest = min(rank.lowest, row)
            row = span.rows[
                second_last if group_at(sweep, span, i) == group_at(sweep, span, last) else last
            ]
            rank.highest = max(rank.highest, row)
        start = stop


def add_oob_ranks(leaves, Py_ssize_t n_leaves, in_bag, targets, weights, groups, ranks):
    """Adds one tree to `ranks`. All arrays have an entry a row; groups count from 0."""
    cdef Py_ssize_t n_rows = len(targets), leaf
    cdef Py_ssize_t n_groups = n_rows if groups is None else int(groups.max()) + 1
    cdef const int32_t* leaf_of = <const int32_t*>address(leaves, INT32, n_rows)
    cdef Sweep sweep = Sweep(
        <const double*>address(targets, FLOAT64, n_rows),
        <const double*>optional_address(weights, FLOAT64, n_rows),
        <const int32_t*>optional_address(groups, INT32, n_rows),
        <const uint8_t*>address(in_bag, np.bool_, n_rows),
        NULL,
        <OobRank*>address(ranks, OOB_RANK, n_rows),
    )
    cdef Buffer buffer = Buffer(NULL, 0, 0)
    cdef int32_t* starts
    cdef int32_t* rows
    try:
        with nogil:
            sweep.own = <double*>reserve(
                &buffer, 2 * n_groups * sizeof(double) + (n_leaves + 1 + n_rows) * sizeof(int32_t)
            )
            rows = <int32_t*>(sweep.own + 2 * n_groups)
            starts = <int32_t*>memset(rows + n_rows, 0, (n_leaves + 1) * sizeof(int32_t))
            group_by_leaf(leaf_of, n_rows, n_leaves, starts, rows)
            for leaf in range(n_leaves):
                sweep_leaf(&sweep, Span(rows + starts[leaf], starts[leaf + 1] - starts[leaf]))
    finally:
        release(&buffer)
