"""For each query row, the indexed rows that share most leaves with it.

Leaves are tallied from the smallest up. Once the best rows so far share as many leaves as there
are trees left, no row yet unseen can beat them, and the few that might are compared leaf by leaf.
A query that would still have to read huge leaves is left to `blocks.pyx`.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.arrays cimport Cancel, address, poll
from ..base.memory cimport Buffer, release_all, reserve
from ..base.sorting cimport index_of, item, key_of, sort_items
from .best_rows cimport WHOLE, Found, append, as_share, keep_best, offer_row, take_found
from .index cimport Index, Mates, Span, Tally, add_span, clear_tally, leaf_rows, open_tally

import numpy as np

cdef enum:
    SMALL_LEAF = 24  # rows: leaves that average less are tallied in less time than sorted
    TREES_PER_STEP = 6  # compared in the time that one row of a leaf is tallied
    SCANNED_PER_STEP = 1024  # rows times trees that `blocks.pyx` gets through in that time
    TRIES_PER_SCAN = 16  # a tally that may be given up gets that share of a scan; 4 was 10% slower
    SCANNED_PER_SHARE = 64  # rows that it gets through in the time of one mate's share

SHARE_UNIT = 1.0 / WHOLE

cdef struct Scratch:
    Buffer tally, best, spans, order
    Found found

cdef struct Search:
    const Index* index
    const int32_t* indexed  # leaves, rows x trees
    const int32_t* query
    Tally tally
    uint64_t* best
    Py_ssize_t top_k
    Span* spans
    uint64_t* order


cdef inline void offer(Search* search, uint32_t count, int32_t row) noexcept nogil:
    offer_row(search.best, search.top_k, count, row)


cdef inline uint32_t shared_leaves(const Search* search, Py_ssize_t row) noexcept nogil:
    cdef const int32_t* leaves = search.indexed + row * search.index.n_trees
    cdef uint32_t count = 0
    cdef Py_ssize_t tree
    for tree in range(search.index.n_trees):
        count += leaves[tree] == search.query[tree]
    return count


cdef void pick_by_tally(Search* search) noexcept nogil:
    cdef Py_ssize_t i
    memset(search.best, 0, search.top_k * sizeof(uint64_t))
    for i in range(search.tally.count):
        offer(search, <int32_t>search.tally.weights[search.tally.rows[i]], search.tally.rows[i])


cdef bint finish_early(Search* search, Py_ssize_t trees_left, Py_ssize_t rows_left) noexcept nogil:
    """Completes `best` by comparing rows, if that is both certain and less work."""
    cdef const Tally* tally = &search.tally
    cdef Py_ssize_t floor = search.index.n_trees, n_rivals = 0, i
    pick_by_tally(search)
    for i in range(search.top_k):
        floor = min(floor, <Py_ssize_t>shared_leaves(search, index_of(search.best[i])))
    if floor < trees_left:
        return False
    for i in range(tally.count):
        n_rivals += tally.weights[tally.rows[i]] + trees_left > floor
    if n_rivals * search.index.n_trees > rows_left * TREES_PER_STEP:
        return False
    for i in range(search.top_k):
        search.order[i] = index_of(search.best[i])
        tally.weights[search.order[i]] = -search.index.n_trees  # it is offered only once
    memset(search.best, 0, search.top_k * sizeof(uint64_t))
    for i in range(search.top_k):
        offer(search, shared_leaves(search, search.order[i]), search.order[i])
    for i in range(tally.count):
        if tally.weights[tally.rows[i]] + trees_left > key_of(search.best[0]):
            offer(search, shared_leaves(search, tally.rows[i]), tally.rows[i])
    return True


cdef inline Py_ssize_t list_spans(Search* search) noexcept nogil:
    """Lists the query's leaves with their sizes, and returns the total."""
    cdef Py_ssize_t total = 0, i
    for i in range(search.index.n_trees):
        search.spans[i] = leaf_rows(search.index, i, search.query[i])
        search.order[i] = item(search.spans[i].count, i)
        total += search.spans[i].count
    return total


cdef bint find_best(Search* search) noexcept nogil:
    """False if it gives up, where scanning all rows is less work."""
    cdef Py_ssize_t n_trees = search.index.n_trees, total = list_spans(search)
    cdef Py_ssize_t done = 0, tried_at = 0, i
    cdef Span span
    cdef bint is_large = total > SMALL_LEAF * n_trees
    cdef Py_ssize_t scan = SMALL_LEAF * n_trees + search.index.n_rows * n_trees // SCANNED_PER_STEP
    if is_large:
        sort_items(search.order, search.order + n_trees, n_trees)
    for i in range(n_trees):
        span = search.spans[index_of(search.order[i])]
        # A try costs a pass over the tally, so it is repeated only when the work has doubled.
        if is_large and done > 2 * tried_at and search.top_k <= search.tally.count:
            tried_at = done
            if 4 * done < total and finish_early(search, n_trees - i, total - done):
                return True
        if total > scan and TRIES_PER_SCAN * (done + span.count) > scan:
            return False
        add_span(&search.tally, span, 1)
        done += span.count
    pick_by_tally(search)
    return True


cdef inline uint32_t share_of_leaves(const Search* search, Py_ssize_t row) noexcept nogil:
    """Among the trees in which both the query and this mate have a leaf."""
    cdef const int32_t* leaves = search.indexed + row * search.index.n_trees
    cdef uint32_t n_both = 0, n_same = 0
    cdef Py_ssize_t tree
    for tree in range(search.index.n_trees):
        n_both += (leaves[tree] | search.query[tree]) >= 0
        n_same += (leaves[tree] == search.query[tree]) & (leaves[tree] >= 0)
    return as_share(n_same, n_both)


cdef bint find_best_shares(Search* search) noexcept nogil:
    """Offers each mate once, from the smallest leaf up, until the best cannot be beaten."""
    cdef Py_ssize_t n_trees = search.index.n_trees, n_offered = 0, i, place
    cdef Tally* tally = &search.tally
    cdef Span span
    if list_spans(search) > n_trees + search.index.n_rows // SCANNED_PER_SHARE:
        return False
    sort_items(search.order, search.order + n_trees, n_trees)
    memset(search.best, 0, search.top_k * sizeof(uint64_t))
    for i in range(n_trees):
        span = search.spans[index_of(search.order[i])]
        for place in range(span.count):
            add_span(tally, Span(span.rows + place, 1), 1)
            if tally.count > n_offered:
                offer(search, share_of_leaves(search, span.rows[place]), span.rows[place])
                n_offered += 1
            if key_of(search.best[0]) == WHOLE:
                return True
    return True


def nearest_rows(
    Mates mates not None, indexed, queries, Py_ssize_t top_k, Py_ssize_t first_own,
    bint as_shares, Cancel cancel not None,
):
    """Returns (lengths, rows, counts): each query's `top_k` mates at most, in no order.

    The length is -1 for a query that is left to `scan_rows`.

    `indexed` and `queries` are rows x trees of leaves. Unless `first_own` is -1, the queries are
    the indexed rows from there on, and are not their own mates. With `as_shares`, a leaf may be -1,
    and counts are shares, in `SHARE_UNIT`, of the trees in which neither row has that.
    """
    cdef Search search
    cdef Scratch scratch
    cdef const Index* index = &mates.index
    cdef Py_ssize_t n_queries = len(queries), n_trees = index.n_trees, i
    if top_k < 1 or (first_own >= 0 and first_own + n_queries > index.n_rows):
        raise ValueError("the queries do not fit the index")
    search.index, search.top_k = index, top_k
    search.indexed = <const int32_t*>address(indexed, np.int32, index.n_rows * n_trees)
    search.query = <const int32_t*>address(queries, np.int32, n_queries * n_trees)
    memset(&scratch, 0, sizeof(scratch))
    try:
        with nogil:
            open_tally(&search.tally, index, &scratch.tally)
            search.best = <uint64_t*>reserve(&scratch.best, top_k * sizeof(uint64_t))
            search.spans = <Span*>reserve(&scratch.spans, n_trees * sizeof(Span))
            search.order = <uint64_t*>reserve(&scratch.order, (2 * n_trees + top_k) * 8)
            for i in range(n_queries):
                if first_own >= 0:  # a row that has weight already is never listed
                    search.tally.weights[first_own + i] = 1
                if find_best_shares(&search) if as_shares else find_best(&search):
                    keep_best(search.best, top_k, &scratch.found)
                else:
                    append(&scratch.found.lengths, -1)
                clear_tally(&search.tally)
                if first_own >= 0:
                    search.tally.weights[first_own + i] = 0
                search.query += n_trees
                poll(&cancel.requested)
        return take_found(&scratch.found)
    finally:
        release_all(&scratch, sizeof(scratch))
