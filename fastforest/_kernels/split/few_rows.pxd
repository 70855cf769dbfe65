"""Most nodes have only a few rows, and setting a search up would cost more than doing it.

So their keys go straight to the all-pairs kernel, and only the winner gets a slot. This serves
dense tables without missing values, and cuts that are not random.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint32_t

from ..base.lanes cimport LANES, all_ints, floats, ints, ints_equal, lowest_bit, padded
from ..base.memory cimport reserve
from ..encoding.ranks cimport Coded, Feature
from .all_pairs cimport JOBS, Job, Winner, add_jobs, score_jobs
from .criteria cimport DOUBLE_TIE_BITS, offer
from .draws cimport MAX_BATCH, Draws, note_constant
from .keys cimport open_slot, order_codes, read_places
from .packed cimport Opened, open_rows, reads_whole_rows, unpack_keys
from .state cimport Range, Slot, Workspace

cdef enum:
    FEW_ROWS = 32


cdef inline uint32_t read_few_keys(
    Workspace* work, const Draws* draws, int32_t* keys, Py_ssize_t stride
) noexcept nogil:
    """Fills `stride` keys for each live draw, and returns a bit for each that varies."""
    cdef Opened opened
    cdef const Coded* coded = work.problem.coded
    cdef uint32_t live = draws.live, varying = 0, alike
    cdef bint is_whole = reads_whole_rows(coded, draws.count - draws.first)
    cdef Feature feature
    cdef ints* out
    cdef Py_ssize_t i
    cdef int index
    open_rows(coded, work.node.rows, work.node.size, is_whole, &opened)
    while live:
        index = lowest_bit(live)
        live &= live - 1
        feature, out = work.sapling.columns[draws.features[index]], <ints*>(keys + index * stride)
        if feature.holds_places:
            read_places(&feature, work.node.rows, work.node.size, out)
        else:
            out[0] = unpack_keys(&opened, is_whole, feature, 0)
        alike = ints_equal(out[0], all_ints(keys[index * stride]))
        for i in range(1, stride // LANES):
            if not feature.holds_places:
                out[i] = unpack_keys(&opened, is_whole, feature, i)
            alike &= ints_equal(out[i], all_ints(keys[index * stride]))
        varying |= <uint32_t>(alike != (1 << LANES) - 1) << index
        if feature.first_code >= 0:
            order_codes(work.sapling.places + feature.first_code, <int32_t*>out, stride)
    return varying


cdef inline int search_few_rows(Workspace* work, const Draws* draws) except -1 nogil:
    """Offers the best cut of the draws. Returns False if none of them varies."""
    cdef Job jobs[MAX_BATCH * FEW_ROWS + JOBS]
    cdef Py_ssize_t stride = padded(work.node.size), index
    cdef Job* end = jobs
    cdef int32_t* keys = <int32_t*>reserve(
        &work.buffers.keys, 2 * MAX_BATCH * FEW_ROWS * sizeof(int32_t)
    )
    cdef uint32_t varying = read_few_keys(work, draws, keys, stride), left = draws.live & ~varying
    cdef Winner winner
    cdef Slot slot
    if varying == 0:
        return False
    if work.node.takes_any_cut:
        winner.slot, winner.gain, winner.tie_bits = lowest_bit(varying), 0, DOUBLE_TIE_BITS
        winner.key = min(keys[winner.slot * stride], keys[winner.slot * stride + 1])
    else:
        while left:
            note_constant(work, draws.features[lowest_bit(left)])
            left &= left - 1
        while varying:
            index = lowest_bit(varying)
            varying &= varying - 1
            end = add_jobs(
                &work.node, keys + index * stride, Range(0, INT32_MAX), index, LANES,
                keys + (MAX_BATCH + index) * stride, end,
            )
        if not score_jobs(work, jobs, end - jobs, &winner, <const floats*>NULL):
            return True
    open_slot(&slot, draws.features[winner.slot], draws.first + winner.slot)
    slot.keys = keys + winner.slot * stride
    offer(work, &slot, winner.key, winner.gain, winner.tie_bits)
    return True
