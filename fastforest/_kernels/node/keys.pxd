"""Gathers the keys of a node's rows from the dense rank stores, and prepares them for search."""
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from ..base.lanes cimport (
    LANES, PADDING, all_ints, gather_by_id, gather_words, ints, ints_if_equal, ints_if_greater,
    larger_ints, largest_int, padded, prefetch, smaller_ints, smallest_int, stay_scalar, word_at,
)
from ..base.memory cimport CACHE_LINE
from ..encoding.ranks cimport Coded, Feature
from .packed cimport GATHER_ROWS, LoadedRows, load_rows, reads_whole_rows, unpack_keys
from .state cimport NONE, Candidate, Range, Row, Workspace

cdef enum:
    COLUMN_SHARE = 10  # a node with this share of the rows reads columns; 40 was 2% slower
    CACHED_BYTES = 200_000  # of packed rows: a smaller node is in the L2 cache, and not prefetched


cdef inline void open_range(Candidate* candidate) noexcept nogil:
    candidate.low, candidate.high = INT32_MAX, 0


cdef inline void open_candidate(Candidate* candidate, int32_t feature, int32_t draw) noexcept nogil:
    candidate.feature, candidate.order = feature, 2 * draw
    open_range(candidate)
    candidate.missing_key = candidate.cut = NONE
    candidate.missing_left, candidate.edge_keys = False, NULL


cdef inline void widen_range(Candidate* candidate, ints low, ints high) noexcept nogil:
    candidate.low = min(candidate.low, smallest_int(low))
    candidate.high = max(candidate.high, largest_int(high))


cdef inline void measure_keys(
    Candidate* candidate, const int32_t* keys, Py_ssize_t count
) noexcept nogil:
    cdef const ints* vectors = <const ints*>keys
    cdef ints low = vectors[0], high = vectors[0]
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        low, high = smaller_ints(low, vectors[i]), larger_ints(high, vectors[i])
    widen_range(candidate, low, high)


cdef inline void read_column(
    const Feature* feature, size_t column_bytes, const Row* rows, Py_ssize_t count,
    Candidate* candidate,
) noexcept nogil:
    """Needs PADDING rows or more. The last vector overlaps the one before, to end with the rows."""
    cdef const uint8_t* column = feature.column
    cdef int32_t* keys = candidate.keys
    cdef ints mask = all_ints(feature.mask), low = all_ints(INT32_MAX), high = all_ints(0), key
    cdef Py_ssize_t i, at
    key = all_ints(word_at(column + rows.id * column_bytes)) & mask
    for i in range(PADDING // LANES):
        (<ints*>(keys + padded(count) - PADDING))[i] = key
    for i in range((count + LANES - 1) // LANES):
        at = min(i * LANES, count - LANES)
        key = gather_by_id(column, &rows[at].id, sizeof(Row) // 4, column_bytes) & mask
        (<ints*>(keys + at))[0] = key
        low, high = smaller_ints(low, key), larger_ints(high, key)
    widen_range(candidate, low, high)


cdef inline void read_places(
    const Feature* feature, const Row* rows, Py_ssize_t count, ints* keys
) noexcept nogil:
    """Reads a category's keys from the tree's own column. The last row pads the vectors."""
    cdef const uint8_t* column = feature.column
    cdef size_t ids[LANES]
    cdef size_t size = feature.column_bytes
    cdef ints mask = all_ints(feature.mask)
    cdef Py_ssize_t vector, i
    for vector in range(count // LANES):
        keys[vector] = gather_by_id(column, &rows[vector * LANES].id, sizeof(Row) // 4, size) & mask
    for vector in range(count // LANES, padded(count) // LANES):
        for i in range(LANES):
            ids[i] = rows[min(vector * LANES + i, count - 1)].id
            stay_scalar()
        keys[vector] = gather_words(column, ids, 1, size) & mask


cdef inline void read_packed(
    const Coded* coded, const Feature* features, const Row* rows, Py_ssize_t count,
    Candidate* candidates, int n_candidates, Py_ssize_t at,
) noexcept nogil:
    cdef LoadedRows loaded
    cdef bint is_whole = reads_whole_rows(coded, n_candidates)
    cdef Py_ssize_t i, n_vectors = padded(count) // LANES
    cdef Feature feature
    cdef ints* keys
    cdef ints low, high, key
    cdef int index
    load_rows(coded, rows, count, is_whole, &loaded)
    for index in range(n_candidates):
        feature = features[candidates[index].feature]
        keys, low, high = <ints*>(candidates[index].keys + at), all_ints(INT32_MAX), all_ints(0)
        if feature.holds_places:
            read_places(&features[candidates[index].feature], rows, count, keys)
            measure_keys(&candidates[index], <int32_t*>keys, count)
            continue
        for i in range(n_vectors):
            keys[i] = key = unpack_keys(&loaded, is_whole, feature, i)
            low, high = smaller_ints(low, key), larger_ints(high, key)
        widen_range(&candidates[index], low, high)


cdef inline Range bytes_read(
    const Coded* coded, const Candidate* candidates, int n_candidates
) noexcept nogil:
    """The first and last byte of a packed row that the candidates need."""
    cdef Range span = Range(INT32_MAX, 0)
    cdef int32_t byte
    cdef int index
    for index in range(n_candidates):
        byte = coded.features[candidates[index].feature].row_byte
        span = Range(min(span.start, byte), max(span.stop, byte + 3))
    return span


cdef inline void prefetch_packed(
    const Coded* coded, const Row* rows, Py_ssize_t count, Range span
) noexcept nogil:
    cdef const uint8_t* row
    cdef Py_ssize_t i
    for i in range(count):
        row = coded.rows + rows[i].id * coded.row_bytes
        prefetch(row + span.start)
        prefetch(row + span.stop)
        if span.stop - span.start > CACHE_LINE:
            prefetch(row + (span.start + span.stop) // 2)


cdef inline void read_keys(
    const Workspace* work, const Row* rows, Py_ssize_t node_size, Py_ssize_t start,
    Py_ssize_t count, Candidate* candidates, int n_candidates,
) noexcept nogil:
    """As `gather_keys`, but a category without a column of places gives its codes."""
    cdef const Coded* coded = work.problem.coded
    cdef const Feature* features = work.tree.columns
    cdef const Feature* feature
    cdef Py_ssize_t at = 0, size
    cdef int index
    rows += start
    if (
        count >= PADDING and coded.has_columns and node_size >= coded.n_rows // COLUMN_SHARE
        and not reads_whole_rows(coded, n_candidates)
    ):
        for index in range(n_candidates):
            feature = &features[candidates[index].feature]
            if feature.column_bytes == 1:
                read_column(feature, 1, rows, count, &candidates[index])
            elif feature.column_bytes == 2:
                read_column(feature, 2, rows, count, &candidates[index])
            else:
                read_column(feature, 4, rows, count, &candidates[index])
        return
    cdef Range span = Range(0, INT32_MAX)
    if node_size * coded.row_bytes > CACHED_BYTES:
        span = bytes_read(coded, candidates, n_candidates)
    while at < count:
        size = min(<Py_ssize_t>GATHER_ROWS, count - at)
        if span.stop - span.start <= 3 * CACHE_LINE:
            prefetch_packed(coded, rows + at + size, min(size, node_size - start - at - size), span)
        read_packed(coded, features, rows + at, size, candidates, n_candidates, at)
        at += size


cdef inline void gather_keys(
    const Workspace* work, Py_ssize_t start, Py_ssize_t count, Candidate* candidates,
    int n_candidates,
) noexcept nogil:
    """Fills each candidate's keys for some of the node's rows, padded with a key of the node.

    Over the whole node, a candidate gets the range of its keys. Over part of it, the range widens
    only enough to tell whether the feature varies.
    """
    cdef const Coded* coded = work.problem.coded
    cdef int32_t first_code
    cdef int index
    read_keys(work, work.node.rows, work.node.size, start, count, candidates, n_candidates)
    if coded.n_codes:
        for index in range(n_candidates):
            first_code = work.tree.columns[candidates[index].feature].first_code
            if first_code >= 0:
                order_codes(work.tree.places + first_code, candidates[index].keys, padded(count))
                if count == work.node.size:
                    open_range(&candidates[index])
                    measure_keys(&candidates[index], candidates[index].keys, count)


cdef inline void order_codes(const int32_t* order, int32_t* keys, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count // LANES):
        (<ints*>keys)[i] = gather_by_id(<const uint8_t*>order, <uint32_t*>keys + i * LANES, 1, 4)


cdef inline void replace_key(
    int32_t* keys, Py_ssize_t count, int32_t old, int32_t new
) noexcept nogil:
    cdef ints* vectors = <ints*>keys
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        vectors[i] = ints_if_equal(vectors[i], all_ints(old), all_ints(new), vectors[i])


cdef inline Range neighbour_keys(const int32_t* keys, Py_ssize_t count, int32_t cut) noexcept nogil:
    """The largest key at or below the cut (or -1), and the smallest above it (or INT32_MAX)."""
    cdef ints none_below = all_ints(-1), none_above = all_ints(INT32_MAX)
    cdef ints below = none_below, above = none_above, key
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        key = (<const ints*>keys)[i]
        below = larger_ints(below, ints_if_greater(key, all_ints(cut), none_below, key))
        above = smaller_ints(above, ints_if_greater(key, all_ints(cut), key, none_above))
    return Range(largest_int(below), smallest_int(above))


cdef inline bint put_missing_last(const Workspace* work, Candidate* candidate) noexcept nogil:
    """Returns whether any row is missing. `low` and `high` then leave those rows out."""
    if not (work.problem.coded.features[candidate.feature].has_missing and candidate.low == 0):
        return False
    candidate.low = neighbour_keys(candidate.keys, work.node.size, 0).stop
    candidate.missing_key = candidate.high + 1
    replace_key(candidate.keys, work.node.size, 0, candidate.missing_key)
    return True


cdef inline void add_missing_first(
    Candidate* candidate, int32_t* copy_keys, Py_ssize_t count
) noexcept nogil:
    """After `put_missing_last`, makes the next candidate a copy with the missing rows first."""
    cdef Candidate* copy = candidate + 1
    copy[0] = candidate[0]
    candidate.missing_key = candidate.high = candidate.high + 1
    copy.missing_key = copy.low = candidate.low - 1
    copy.order += 1
    copy.missing_left = True
    copy.keys = <int32_t*>memcpy(copy_keys, candidate.keys, padded(count) * sizeof(int32_t))
    replace_key(copy.keys, count, candidate.missing_key, copy.missing_key)
