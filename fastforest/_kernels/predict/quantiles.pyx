"""Quantiles of a row's leaf mates, and where each training row falls among its own.

Training rows are numbered in the order of their targets. So a quantile is a row's number, and
every leaf lists its rows from the lowest target up.
"""
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memset

from ..base.arrays cimport address, optional_address
from .mates cimport Index, Mates, Span, group_by_leaf, leaf_rows
from ..base.memory cimport Buffer, release, release_all, reserve
from ..base.sorting cimport index_of, item, key_of, sort_items

import numpy as np

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64)

cdef double SLACK = 1 - 1e-11  # a sum that should equal a level can be rounded just under it

cdef enum:
    SORTED_MATES = 20  # in a mean leaf, for each level: more are bisected sooner than sorted
    GRID = 1 << 28  # multiples of 1 / GRID add up exactly, so in any order, over 2**24 trees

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

cdef struct Standing:  # of a training row, summed over the trees that left it out
    double n_trees
    double below, above  # the share of its mates whose target is no higher, and no lower
    int32_t lowest, highest  # of its mates

cdef struct Sweep:
    const double* targets
    const double* weights
    const int32_t* groups
    const uint8_t* in_bag
    double* own  # for each group, its weight in the leaf and how much of that has been passed
    Standing* standings

STANDING = np.dtype(
    [("n_trees", "f8"), ("below", "f8"), ("above", "f8"), ("lowest", "i4"), ("highest", "i4")]
)


cdef inline double weight_of(const double* weights, int32_t row) noexcept nogil:
    return 1 if weights == NULL else weights[row]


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
        wanted = query.levels[index] * query.n_leaves * SLACK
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
    cdef double passed, wanted = level * query.n_leaves * SLACK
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
    cdef Standing* standing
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
                sweep.standings[row].above += on_grid(others - (passed - own[1]), others)
        for i in range(start, stop):
            passed += weight_of(sweep.weights, span.rows[i])
            sweep.own[2 * group_at(sweep, span, i) + 1] += weight_of(sweep.weights, span.rows[i])
        for i in range(start, stop):
            row, own = span.rows[i], sweep.own + 2 * group_at(sweep, span, i)
            others, standing = total - own[0], &sweep.standings[row]
            if sweep.in_bag[row] or others <= 0:
                continue
            standing.n_trees += 1
            standing.below += on_grid(passed - own[1], others)
            row = span.rows[second * (group_at(sweep, span, i) == group_at(sweep, span, 0))]
            standing.lowest = min(standing.lowest, row)
            row = span.rows[
                second_last if group_at(sweep, span, i) == group_at(sweep, span, last) else last
            ]
            standing.highest = max(standing.highest, row)
        start = stop


def add_standings(leaves, Py_ssize_t n_leaves, in_bag, targets, weights, groups, standings):
    """Adds one tree to `standings`. All arrays have an entry a row; groups count from 0."""
    cdef Py_ssize_t n_rows = len(targets), leaf
    cdef Py_ssize_t n_groups = n_rows if groups is None else int(groups.max()) + 1
    cdef const int32_t* leaf_of = <const int32_t*>address(leaves, INT32, n_rows)
    cdef Sweep sweep = Sweep(
        <const double*>address(targets, FLOAT64, n_rows),
        <const double*>optional_address(weights, FLOAT64, n_rows),
        <const int32_t*>optional_address(groups, INT32, n_rows),
        <const uint8_t*>address(in_bag, np.bool_, n_rows),
        NULL,
        <Standing*>address(standings, STANDING, n_rows),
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
