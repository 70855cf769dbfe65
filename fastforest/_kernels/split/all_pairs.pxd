"""Small nodes: each vector lane takes one cut, and sums the rows at or below it. No sort."""
from libc.stdint cimport INT32_MAX, int32_t

from ..base.lanes cimport (
    LANE_NUMBERS, LANES, PADDING, Off, On, all_ints, floats, ints, ints_if_below, keys_beside, lane,
    lanes_in, larger, largest, padded, reals, set_lane, smaller_ints, smallest_int, spread,
    stay_scalar, switch, unless_greater,
)
from ..base.memory cimport reserve
from ..node.state cimport (
    ROWS, SUMS, WEIGHT, Candidate, NodeStats, Range, Row, Workspace, deviation, drawn_weight,
)
from .criteria cimport DOUBLE_TIE_BITS, FLOAT_TIE_BITS, Strides, lowest_tie, offer_cut, score_cuts

cdef enum:
    UNROLL = 4  # vectors summed together, so that additions do not wait for one another

cdef struct CutVector:  # one vector of cuts of one candidate feature
    const int32_t* keys
    const int32_t* cuts
    Py_ssize_t candidate  # its index in the batch

cdef struct Winner:
    Py_ssize_t candidate
    int32_t key
    int tie_bits
    double gain


cdef inline void sum_at_or_below(
    const CutVector* vectors, Py_ssize_t start, Py_ssize_t stop, const reals* terms, reals* sums,
    const reals* other_terms, reals* other_sums, const switch* paired,
) noexcept nogil:
    """For each cut of each vector, the sum of the terms of rows whose key is not above it."""
    cdef ints cuts[UNROLL]
    cdef reals first[UNROLL]
    cdef reals second[UNROLL]
    cdef reals term, other_term
    cdef ints key
    cdef Py_ssize_t i
    cdef int vector
    for vector in range(UNROLL):
        cuts[vector] = keys_beside(terms, vectors[vector].cuts)
        first[vector] = second[vector] = spread(terms, 0)
    for i in range(start, stop):
        term = spread(terms, lane(terms, i))
        if switch is On:
            other_term = spread(terms, lane(other_terms, i))
        for vector in range(UNROLL):
            key = all_ints(vectors[vector].keys[i])
            first[vector] += unless_greater(key, cuts[vector], term)
            if switch is On:
                second[vector] += unless_greater(key, cuts[vector], other_term)
    for vector in range(UNROLL):
        sums[vector] = first[vector]
        if switch is On:
            other_sums[vector] = second[vector]


cdef inline void sum_left_sides(
    const NodeStats* node, const CutVector* vectors, const reals* terms, Py_ssize_t stride,
    reals* table,
) noexcept nogil:
    """Fills a table of UNROLL vectors a row. `terms` has the same rows, `stride` apart."""
    cdef Py_ssize_t start = 0, row
    cdef int vector
    if node.has_labels:
        for vector in range(UNROLL):
            table[WEIGHT * UNROLL + vector] = spread(terms, 0)
        for row in range(SUMS, SUMS + node.n_sums):
            sum_at_or_below(
                vectors, start, node.class_stops[row - SUMS], terms, table + row * UNROLL,
                terms, table, <const Off*>NULL,
            )
            start = node.class_stops[row - SUMS]
            for vector in range(UNROLL):
                table[WEIGHT * UNROLL + vector] += table[row * UNROLL + vector]
    else:
        sum_at_or_below(
            vectors, 0, node.size, terms, table, terms + SUMS * stride, table + SUMS * UNROLL,
            <const On*>NULL,
        )
        for row in range(SUMS + 1, SUMS + node.n_sums):
            sum_at_or_below(
                vectors, 0, node.size, terms + row * stride, table + row * UNROLL,
                terms, table, <const Off*>NULL,
            )
    if node.counts_rows:
        sum_at_or_below(
            vectors, 0, node.size, terms + ROWS * stride, table + ROWS * UNROLL,
            terms, table, <const Off*>NULL,
        )


cdef inline void fill_terms(const Workspace* work, reals* terms, Py_ssize_t stride) noexcept nogil:
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t i
    cdef const Row* rows = node.rows
    cdef const double* weights = work.tree.weights
    cdef double weight, term
    cdef double origin = node.origins[0], scale = node.scale, centre = node.centres[0]
    cdef int output
    if node.counts_rows:
        for i in range(stride):
            terms[ROWS * stride + i] = spread(terms, 1)
    if node.has_labels:
        for i in range(node.size):
            set_lane(terms + WEIGHT * stride, i, rows[i].value)
            stay_scalar()
        return
    for i in range(node.size):
        weight = drawn_weight(weights, &rows[i])
        set_lane(terms + WEIGHT * stride, i, weight)
        set_lane(terms + SUMS * stride, i, weight * ((rows[i].value - origin) * scale - centre))
        stay_scalar()
    for output in range(1, node.n_sums):
        for i in range(node.size):
            term = drawn_weight(weights, &rows[i]) * deviation(work, &rows[i], output)
            set_lane(terms + (SUMS + output) * stride, i, term)


cdef inline void list_borders(
    const NodeStats* node, const int32_t* keys, int32_t* cuts
) noexcept nogil:
    """The cuts on either side of each row outside the commonest class.

    A gain is convex along a run of one class, so it is never best inside the run.
    """
    cdef Py_ssize_t i, skipped = node.commonest.stop - node.commonest.start
    cdef int32_t key
    for i in range(PADDING):
        cuts[padded(node.n_cuts) - PADDING + i] = -1
    for i in range(node.size - skipped):
        key = keys[i + skipped if i >= node.commonest.start else i]
        cuts[2 * i], cuts[2 * i + 1] = key - 1, key


cdef inline CutVector* list_cuts(
    const NodeStats* node, const int32_t* keys, Range span, Py_ssize_t candidate, int width,
    int32_t* room, CutVector* vectors,
) noexcept nogil:
    """Takes the shortest list of cuts: the keys in `span`, the borders, or the rows' own.

    `room` has space for the node's cuts, padded. Returns the end of the vectors.
    """
    cdef const int32_t* cuts = keys
    cdef Py_ssize_t count = node.size, i = 0
    if count > width and span.stop - span.start < node.n_cuts:
        cuts, count = room, span.stop - span.start
        for i in range(padded(count) // LANES):
            (<ints*>room)[i] = all_ints(span.start + i * LANES) + LANE_NUMBERS
    elif count > width and node.n_cuts < count:
        cuts, count = room, node.n_cuts
        list_borders(node, keys, room)
    i = 0
    while i < count:
        vectors[0] = CutVector(keys, cuts + i, candidate)
        vectors += 1
        i += width
    return vectors


cdef inline int score_vectors(
    Workspace* work, CutVector* vectors, Py_ssize_t n_vectors, Winner* winner, const reals* like
) except -1 nogil:
    """Returns whether any of the cuts could beat the node's best so far."""
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t stride = padded(node.size) // lanes_in(like), n_rows = SUMS + node.n_sums
    cdef reals* gains = <reals*>reserve(
        &work.buffers.pair_sums, (n_vectors + UNROLL + n_rows * (UNROLL + stride)) * sizeof(reals)
    )
    cdef reals* table = gains + n_vectors + UNROLL
    cdef reals* terms = table + n_rows * UNROLL
    cdef reals top = spread(like, -1), tops
    cdef Py_ssize_t first = 0, at
    for at in range(1, UNROLL):
        vectors[n_vectors - 1 + at] = vectors[n_vectors - 1]
    fill_terms(work, terms, stride)
    while first < n_vectors:
        sum_left_sides(node, vectors + first, terms, stride, table)
        tops = score_cuts(node, table, <reals*>NULL, Strides(UNROLL, UNROLL), UNROLL, gains + first)
        top = larger(top, tops)
        first += UNROLL
    winner.tie_bits = FLOAT_TIE_BITS if reals is floats else DOUBLE_TIE_BITS
    winner.gain = largest(top)
    if winner.gain < work.best.floor:
        return False
    pick_winner(
        vectors, n_vectors, gains, spread(like, lowest_tie(work, winner.gain, winner.tie_bits)),
        winner,
    )
    return True


cdef inline void pick_winner(
    const CutVector* vectors, Py_ssize_t n_vectors, const reals* gains, reals floor, Winner* winner
) noexcept nogil:
    """The first candidate that reaches `floor`, and the lowest of its cuts that does."""
    cdef ints first = all_ints(INT32_MAX), key = first, none = first
    cdef Py_ssize_t vector
    for vector in range(n_vectors):
        first = smaller_ints(first, ints_if_below(gains[vector], floor, none, all_ints(vector)))
    vector = smallest_int(first)
    winner.candidate = vectors[vector].candidate
    while vector < n_vectors and vectors[vector].candidate == winner.candidate:
        key = smaller_ints(
            key, ints_if_below(gains[vector], floor, none, keys_beside(gains, vectors[vector].cuts))
        )
        vector += 1
    winner.key = smallest_int(key)


cdef inline int search_all_pairs(
    Workspace* work, const Candidate* candidates, int n_candidates, const reals* like
) except -1 nogil:
    cdef Py_ssize_t stride = padded(work.node.n_cuts), size = n_candidates * stride, index
    cdef size_t vector_bytes = (size // lanes_in(like) + UNROLL) * sizeof(CutVector)
    cdef int32_t* room = <int32_t*>reserve(&work.buffers.cut_vectors, size * 4 + vector_bytes)
    cdef CutVector* vectors = <CutVector*>(room + size)
    cdef CutVector* end = vectors
    cdef Winner winner
    cdef Range span
    for index in range(n_candidates):
        span = Range(candidates[index].low, candidates[index].high)
        end = list_cuts(
            &work.node, candidates[index].keys, span, index, lanes_in(like),
            room + index * stride, end,
        )
    if score_vectors(work, vectors, end - vectors, &winner, like):
        offer_cut(work, &candidates[winner.candidate], winner.key, winner.gain, winner.tie_bits)
    return 0
