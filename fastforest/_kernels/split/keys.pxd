"""Gathers the keys of a node's rows from the dense rank stores, and prepares them for search."""
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

from ..base.lanes cimport (
    LANES,
    PADDING,
    all_ints,
    gather_by_id,
    gather_words,
    ints,
    ints_if_equal,
    ints_if_greater,
    larger_ints,
    largest_int,
    padded,
    prefetch,
    smaller_ints,
    smallest_int,
    stay_scalar,
    word_at,
)
from ..base.memory cimport CACHE_LINE
from ..encoding.ranks cimport Coded, Feature
from .packed cimport GATHER_ROWS, Opened, open_rows, reads_whole_rows, unpack_keys
from .state cimport NONE, Range, Row, Slot, Workspace

cdef enum:
    COLUMN_SHARE = 10  # a node with this share of the rows reads columns; 40 was 2% slower
    CACHED_BYTES = 200_000  # of packed rows: a smaller node's are still in the L2 cache


cdef inline void open_range(Slot* slot) noexcept nogil:
    slot.low, slot.high = INT32_MAX, 0


cdef inline void open_slot(Slot* slot, int32_t feature, int32_t draw) noexcept nogil:
    slot.feature, slot.order = feature, 2 * draw
    open_range(slot)
    slot.missing_key = slot.cut = NONE
    slot.missing_left = False


cdef inline void widen_range(Slot* slot, ints low, ints high) noexcept nogil:
    slot.low = min(slot.low, smallest_int(low))
    slot.high = max(slot.high, largest_int(high))


cdef inline void measure_keys(Slot* slot, const int32_t* keys, Py_ssize_t count) noexcept nogil:
    cdef const ints* vectors = <const ints*>keys
    cdef ints low = vectors[0], high = vectors[0]
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        low, high = smaller_ints(low, vectors[i]), larger_ints(high, vectors[i])
    widen_range(slot, low, high)


cdef inline void read_column(
    const Feature* feature, size_t column_bytes, const Row* rows, Py_ssize_t count, Slot* slot
) noexcept nogil:
    """Needs PADDING rows or more. The last vector overlaps the one before, to end with the rows."""
    cdef const uint8_t* column = feature.column
    cdef int32_t* keys = slot.keys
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
    widen_range(slot, low, high)


cdef inline void read_places(
    const Feature* feature, const Row* rows, Py_ssize_t count, ints* keys
) noexcept nogil:
    """From a tree's own column, for any number of rows. The last row pads the vectors."""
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
    const Coded* coded, const Feature* features, const Row* rows, Py_ssize_t count, Slot* slots,
    int n_slots, Py_ssize_t at,
) noexcept nogil:
    cdef Opened opened
    cdef bint is_whole = reads_whole_rows(coded, n_slots)
    cdef Py_ssize_t i, n_vectors = padded(count) // LANES
    cdef Feature feature
    cdef ints* keys
    cdef ints low, high, key
    cdef int index
    open_rows(coded, rows, count, is_whole, &opened)
    for index in range(n_slots):
        feature = features[slots[index].feature]
        keys, low, high = <ints*>(slots[index].keys + at), all_ints(INT32_MAX), all_ints(0)
        if feature.holds_places:
            read_places(&features[slots[index].feature], rows, count, keys)
            measure_keys(&slots[index], <int32_t*>keys, count)
            continue
        for i in range(n_vectors):
            keys[i] = key = unpack_keys(&opened, is_whole, feature, i)
            low, high = smaller_ints(low, key), larger_ints(high, key)
        widen_range(&slots[index], low, high)


cdef inline Range bytes_read(const Coded* coded, const Slot* slots, int n_slots) noexcept nogil:
    """The first and last byte of a packed row that the slots need."""
    cdef Range span = Range(INT32_MAX, 0)
    cdef int32_t byte
    cdef int index
    for index in range(n_slots):
        byte = coded.features[slots[index].feature].row_byte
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
    Py_ssize_t count, Slot* slots, int n_slots,
) noexcept nogil:
    """As `gather_keys`, but a category without a column of places gives its codes."""
    cdef const Coded* coded = work.problem.coded
    cdef const Feature* features = work.sapling.columns
    cdef const Feature* feature
    cdef Py_ssize_t at = 0, size
    cdef int index
    rows += start
    if (
        count >= PADDING and coded.has_columns and node_size >= coded.n_rows // COLUMN_SHARE
        and not reads_whole_rows(coded, n_slots)
    ):
        for index in range(n_slots):
            feature = &features[slots[index].feature]
            if feature.column_bytes == 1:
                read_column(feature, 1, rows, count, &slots[index])
            elif feature.column_bytes == 2:
                read_column(feature, 2, rows, count, &slots[index])
            else:
                read_column(feature, 4, rows, count, &slots[index])
        return
    cdef Range span = Range(0, INT32_MAX)
    if node_size * coded.row_bytes > CACHED_BYTES:
        span = bytes_read(coded, slots, n_slots)
    while at < count:
        size = min(<Py_ssize_t>GATHER_ROWS, count - at)
        if span.stop - span.start <= 3 * CACHE_LINE:
            prefetch_packed(coded, rows + at + size, min(size, node_size - start - at - size), span)
        read_packed(coded, features, rows + at, size, slots, n_slots, at)
        at += size


cdef inline void gather_keys(
    const Workspace* work, Py_ssize_t start, Py_ssize_t count, Slot* slots, int n_slots
) noexcept nogil:
    """Fills each slot's keys for some of the node's rows, padded with a key of the node.

    Over the whole node, a slot gets the range of its keys. Over part of it, the range widens
    only enough to tell whether the feature varies.
    """
    cdef const Coded* coded = work.problem.coded
    cdef int32_t first_code
    cdef int index
    read_keys(work, work.node.rows, work.node.size, start, count, slots, n_slots)
    for index in range(n_slots if coded.n_codes else 0):
        first_code = work.sapling.columns[slots[index].feature].first_code
        if first_code >= 0:
            order_codes(work.sapling.places + first_code, slots[index].keys, padded(count))
            if count == work.node.size:
                open_range(&slots[index])
                measure_keys(&slots[index], slots[index].keys, count)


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


cdef inline bint put_missing_last(const Workspace* work, Slot* slot) noexcept nogil:
    """Returns whether any row is missing. The slot's range is left as that of the others."""
    if not (work.problem.coded.features[slot.feature].has_missing and slot.low == 0):
        return False
    slot.low = neighbour_keys(slot.keys, work.node.size, 0).stop
    slot.missing_key = slot.high + 1
    replace_key(slot.keys, work.node.size, 0, slot.missing_key)
    return True


cdef inline void add_missing_first(
    Slot* slot, Slot* twin, int32_t* twin_keys, Py_ssize_t count
) noexcept nogil:
    """Fills `twin` with the slot's keys but missing rows first, and puts them in both ranges."""
    twin[0] = slot[0]
    slot.missing_key = slot.high = slot.high + 1
    twin.missing_key = twin.low = slot.low - 1
    twin.order += 1
    twin.missing_left = True
    twin.keys = <int32_t*>memcpy(twin_keys, slot.keys, padded(count) * sizeof(int32_t))
    replace_key(twin.keys, count, slot.missing_key, twin.missing_key)
