"""A list of a node's rows for each feature, in key order. Children inherit them without a sort.

Where every node draws every feature, scanning and parting these lists costs a third of what
histograms and all pairs do. An entry has a row's rank among the list's keys in its high half, and
the row's slot in its low half: 4 x its position in the node that was sorted.
"""
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..base.lanes cimport (
    LANE_NUMBERS, LANES, PADDING, WIDE_LANES, On, all_doubles, all_ints, count_bits, double_pair,
    doubles, doubles_if_ints_greater, firsts_of, gather_by_half, ints, ints_equal, larger, padded,
    pair_of, pair_sum, seconds_of, store_kept, switch, widen_keys,
)
from ..base.sorting cimport index_of, item, key_of, sort_items
from .criteria cimport RULED_OUT

cdef enum:
    SLOT_MASK = 0xFFFF
    SLOT_BYTES = 4
    SCAN_STEP = 4  # rows, in every build, so that sums keep one order


cdef inline Py_ssize_t list_length(Py_ssize_t size) noexcept nogil:
    """With room for the zeros that end it."""
    return padded(size) + PADDING


cdef inline uint32_t position_of(int32_t entry) noexcept nogil:
    return (entry & SLOT_MASK) // SLOT_BYTES


cdef inline void end_list(int32_t* end) noexcept nogil:
    cdef int i
    for i in range(PADDING // LANES):
        (<ints*>end)[i] = all_ints(0)


cdef inline void sort_list(
    const int32_t* keys, Py_ssize_t size, uint64_t* items, int32_t* entries
) noexcept nogil:
    """`items` has room for twice the rows."""
    cdef Py_ssize_t i
    cdef uint32_t rank = 0, last
    for i in range(size):
        items[i] = item(keys[i], i * SLOT_BYTES)
    sort_items(items, items + size, size)
    last = key_of(items[0])
    for i in range(size):
        rank += key_of(items[i]) != last
        entries[i], last = rank << 16 | index_of(items[i]), key_of(items[i])
    end_list(entries + size)


cdef inline double_pair term_of(const double_pair* terms, const int32_t* entry) noexcept nogil:
    cdef size_t offset = (<const uint16_t*>entry)[0] * (sizeof(double_pair) // SLOT_BYTES)
    return (<const double_pair*>(<const char*>terms + offset))[0]


cdef inline doubles score_list(
    const int32_t* entries, Py_ssize_t size, const double_pair* terms, double weight, double mean,
    int32_t least_rows, double* gains, const switch* limits_rows,
) noexcept nogil:
    """Scores the cut after each row, and returns the best in each lane.

    A row's terms are its weight, and its weighted target. If S is the left side's sum of weighted
    deviations from the mean, the gain is in proportion to S**2 / (W_left * W_right).
    """
    cdef double_pair sums[SCAN_STEP]
    cdef double_pair before = pair_of(0, 0), first, third
    cdef doubles ruled_out = all_doubles(RULED_OUT), top = ruled_out, left, gain
    cdef ints lanes = LANE_NUMBERS, rows
    cdef Py_ssize_t i = 0, part, at
    while i < size - 1:
        first, third = term_of(terms, entries + i), term_of(terms, entries + i + 2)
        sums[0] = pair_sum(before, first)
        sums[1] = pair_sum(before, pair_sum(first, term_of(terms, entries + i + 1)))
        sums[2] = pair_sum(sums[1], third)
        sums[3] = before = pair_sum(sums[1], pair_sum(third, term_of(terms, entries + i + 3)))
        for part in range(SCAN_STEP // WIDE_LANES):
            at = i + part * WIDE_LANES
            left, gain = firsts_of(sums + part * WIDE_LANES), seconds_of(sums + part * WIDE_LANES)
            gain -= left * all_doubles(mean)
            gain = gain * gain / (left * (all_doubles(weight) - left))
            gain = doubles_if_ints_greater(
                widen_keys(entries + at + 1), widen_keys(entries + at) | all_ints(SLOT_MASK), gain,
                ruled_out,
            )
            if switch is On:
                rows = (lanes >> 1) + all_ints(at + 1)
                gain = doubles_if_ints_greater(all_ints(least_rows), rows, ruled_out, gain)
                gain = doubles_if_ints_greater(rows, all_ints(size - least_rows), ruled_out, gain)
            (<doubles*>(gains + at))[0] = gain
            top = larger(top, gain)
        i += SCAN_STEP
    return top


cdef inline void part_list(
    int32_t* entries, Py_ssize_t size, const int32_t* homes, int32_t home, int32_t* moved,
    Py_ssize_t n_moved,
) noexcept nogil:
    """Moves out the rows whose slot in `homes` is not `home`. Both lists keep their order."""
    cdef int32_t* staying = entries
    cdef int32_t* moving = moved
    cdef Py_ssize_t i = 0
    cdef size_t bits, n_staying
    cdef ints vector
    while i < size:
        vector = (<const ints*>(entries + i))[0]
        bits = ints_equal(
            gather_by_half(<const uint8_t*>homes, <uint16_t*>(entries + i), 2, 1), all_ints(home)
        )
        store_kept(moving, vector, bits ^ ((1 << LANES) - 1))
        store_kept(staying, vector, bits)
        n_staying = count_bits(bits)
        staying, moving = staying + n_staying, moving + LANES - n_staying
        i += LANES
    end_list(moved + n_moved)
    end_list(entries + size - n_moved)
