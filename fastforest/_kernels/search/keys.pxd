"""Gathers the keys of a node's rows from the dense rank stores, and prepares them for search."""
from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, int32_t, uint8_t
from libc.string cimport memcpy

from ..hashing cimport as_fraction, substream
from ..lanes cimport (
    LANES,
    all_ints,
    gather_words,
    ints,
    ints_if_equal,
    larger_ints,
    largest_int,
    padded,
    prefetch,
    smaller_ints,
    smallest_int,
)
from ..ranks cimport Coded, Feature
from .state cimport NONE, Row, Slot, Workspace

cdef enum:
    GATHER_ROWS = 128  # packed rows that stay in the L1 cache from feature to feature
    COLUMN_SHARE = 16  # a node with this share of the table's rows reads the columns
    LOOKUP_LIMIT = 24  # up to here, looking up each row's value beats a binary search


cdef inline void open_slot(Slot* slot, int32_t feature, int32_t draw) noexcept nogil:
    slot.feature, slot.order = feature, 2 * draw
    slot.low, slot.high = INT32_MAX, 0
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


cdef inline void decode_keys(
    const uint8_t* base, const size_t* offsets, size_t scale, int shift, int32_t mask,
    Py_ssize_t count, int32_t* keys, Slot* slot,
) noexcept nogil:
    cdef ints low = all_ints(INT32_MAX), high = all_ints(0), key
    cdef Py_ssize_t i = 0
    while i < count:
        key = (gather_words(base, offsets + i, scale) >> shift) & all_ints(mask)
        (<ints*>(keys + i))[0] = key
        low, high = smaller_ints(low, key), larger_ints(high, key)
        i += LANES
    widen_range(slot, low, high)


cdef inline void gather_block(
    const Coded* coded, const int32_t* orders, const Row* rows, Py_ssize_t count, bint by_column,
    Slot* slots, int n_slots, Py_ssize_t at,
) noexcept nogil:
    cdef size_t offsets[GATHER_ROWS]
    cdef size_t step = 1 if by_column else coded.row_bytes
    cdef Py_ssize_t i, room = padded(count)
    cdef const Feature* feature
    cdef Slot* slot
    cdef Slot codes
    cdef int32_t* keys
    cdef int index
    for i in range(room - 8, room):
        offsets[i] = rows[0].id * step
    for i in range(count):
        offsets[i] = rows[i].id * step
    for index in range(n_slots):
        feature = &coded.features[slots[index].feature]
        keys = slots[index].keys + at
        slot = &slots[index]
        if feature.first_code >= 0 and orders != NULL:
            codes = slots[index]
            slot = &codes
        if not by_column:
            decode_keys(
                coded.rows + feature.row_byte, offsets, 1, feature.row_shift, feature.mask, room,
                keys, slot,
            )
        elif feature.column_bytes == 1:
            decode_keys(feature.column, offsets, 1, 0, feature.mask, room, keys, slot)
        elif feature.column_bytes == 2:
            decode_keys(feature.column, offsets, 2, 0, feature.mask, room, keys, slot)
        else:
            decode_keys(feature.column, offsets, 4, 0, feature.mask, room, keys, slot)
        if slot == &codes:
            for i in range(room):
                keys[i] = orders[feature.first_code + keys[i]]
            measure_keys(&slots[index], keys, room)


cdef inline void gather_keys(
    const Workspace* work, Py_ssize_t start, Py_ssize_t count, Slot* slots, int n_slots
) noexcept nogil:
    """Fills each slot's keys for some of the node's rows, and widens its range to hold them.

    The keys are padded to whole vectors with a key of the node.
    """
    cdef const Coded* coded = work.problem.coded
    cdef bint by_column = coded.has_columns and work.node.size >= coded.n_rows // COLUMN_SHARE
    cdef Py_ssize_t at = 0
    while at < count:
        gather_block(
            coded, work.sapling.orders, work.node.rows + start + at,
            min(<Py_ssize_t>GATHER_ROWS, count - at), by_column, slots, n_slots, at,
        )
        at += GATHER_ROWS


cdef inline void replace_key(
    int32_t* keys, Py_ssize_t count, int32_t old, int32_t new
) noexcept nogil:
    cdef ints* vectors = <ints*>keys
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        vectors[i] = ints_if_equal(vectors[i], all_ints(old), all_ints(new), vectors[i])


cdef inline int32_t draw_cut(
    const Workspace* work, const Slot* slot, const int32_t* keys, Py_ssize_t count
) noexcept nogil:
    """The last key at or below a value drawn uniformly between the slot's extremes."""
    cdef const double* values = work.problem.coded.features[slot.feature].values
    cdef double fraction = as_fraction(substream(~work.node.seed, slot.feature)), drawn
    cdef int32_t cut = slot.low, span = slot.high - slot.low, half
    cdef Py_ssize_t i
    if values == NULL or values[slot.low] == values[slot.high]:
        return slot.low + <int32_t>(fraction * span)
    drawn = values[slot.low] * (1 - fraction) + values[slot.high] * fraction
    if not isfinite(drawn):
        return slot.low + <int32_t>(fraction * span)
    if keys != NULL and count <= LOOKUP_LIMIT:
        for i in range(count):
            if keys[i] < slot.high:
                cut = max(cut, keys[i] * (values[keys[i]] <= drawn))
        return cut
    while span > 1:
        half = span >> 1
        cut += half if values[cut + half] <= drawn else 0
        span -= half
    return cut


cdef inline void clamp_to_cut(const Workspace* work, Slot* slot, Py_ssize_t count) noexcept nogil:
    """Leaves two keys, with a random cut between them. Missing rows stay one above the rest."""
    cdef ints* keys = <ints*>slot.keys
    cdef int32_t cut = draw_cut(work, slot, slot.keys, count)
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        keys[i] = ints_if_equal(
            keys[i], all_ints(slot.missing_key), all_ints(cut + 2),
            smaller_ints(larger_ints(keys[i], all_ints(cut)), all_ints(cut + 1)),
        )
    slot.cut, slot.low, slot.high = cut, cut, cut + 1


cdef inline bint prepare_keys(
    const Workspace* work, Slot* slot, Slot* twin, int32_t* twin_keys
) noexcept nogil:
    """Draws a random cut if one is due, and puts missing rows last.

    If there are any, fills `twin` with the same keys but missing rows first, and returns True.
    """
    cdef Py_ssize_t count = work.node.size
    cdef bint has_missing = work.problem.coded.features[slot.feature].has_missing and slot.low == 0
    if has_missing:
        slot.missing_key = slot.low = slot.high + 1
        replace_key(slot.keys, count, 0, slot.missing_key)
        measure_keys(slot, slot.keys, count)
        slot.high -= 1
    if work.problem.rules.random_cuts and slot.low < slot.high:
        clamp_to_cut(work, slot, count)
    if not has_missing:
        return False
    twin[0] = slot[0]
    slot.missing_key = slot.high = slot.high + 1
    twin.missing_key = twin.low = slot.low - 1
    twin.order += 1
    twin.missing_left = True
    twin.keys = <int32_t*>memcpy(twin_keys, slot.keys, padded(count) * sizeof(int32_t))
    replace_key(twin.keys, count, slot.missing_key, twin.missing_key)
    return True
