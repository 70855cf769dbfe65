"""Limits on a child that a relabeled node's sums cannot tell: rows of a group, and sample weight.

The cuts that meet such a limit are one range of keys. Clamping a feature's keys to that range
removes the others, so no search path needs to know of the limit.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint64_t

from ..base.lanes cimport (
    LANES, all_ints, ints, ints_at_least, larger_ints, lowest_bit, padded, smaller_ints,
    transpose_records,
)
from ..base.memory cimport reserve
from ..base.sorting cimport index_of, item, key_of
from ..node.state cimport Candidate, Relabeler, Row, Workspace, borrow_items, drawn_weight

cdef enum:
    SAMPLE_WEIGHT = 2  # limits 0 and 1 are the groups'
    N_LIMITS = 3
    # Counting a group's rows in lanes, and not in a heap, halved the time of causal trees.
    HELD_KEYS = 5  # by each lane in one pass, in registers
    MOST_IN_LANES = 2048  # rows times passes


cdef inline double least_amount(const Workspace* work, int limit) noexcept nogil:
    cdef const Relabeler* relabeler = work.problem.relabeler
    if limit != SAMPLE_WEIGHT:
        return relabeler.min_group_rows[limit]
    return relabeler.min_weight_fraction * work.tree.weight * (1 - 1e-12)  # despite rounding


cdef inline int list_amounts(Workspace* work, const Row* rows, Py_ssize_t count) except -1 nogil:
    """Notes what each row counts for in each limit. Returns whether two children could meet all."""
    cdef double total
    cdef Py_ssize_t i
    cdef int limit
    work.amounts = <double*>reserve(&work.buffers.amounts, N_LIMITS * count * sizeof(double))
    cdef double* amounts = work.amounts
    for limit in range(N_LIMITS):
        if least_amount(work, limit) > 0:
            total = 0
            for i in range(count):
                if limit == SAMPLE_WEIGHT:
                    amounts[i] = drawn_weight(work.tree.sample_weights, &rows[i])
                else:
                    amounts[i] = work.tree.groups[rows[i].id] == limit
                total += amounts[i]
            if total < 2 * least_amount(work, limit):
                return False
        amounts += count
    return True


cdef inline void pop_largest(uint64_t* heap, Py_ssize_t size) noexcept nogil:
    """`size` is what remains."""
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] <= heap[size]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = heap[size]


cdef inline int32_t key_reaching(
    const int32_t* keys, const double* amounts, Py_ssize_t count, double least, int32_t flip,
    uint64_t* heap,
) noexcept nogil:
    """The key where the amounts reach `least`, from below or, if `flip` is INT32_MAX, from above.

    The heap holds just enough of the outermost rows seen so far.
    """
    cdef Py_ssize_t size = 0, block, i, at
    cdef double total = 0
    cdef int32_t innermost = INT32_MAX
    cdef uint64_t entry
    cdef unsigned outer
    for block in range(padded(count) // LANES):
        outer = ints_at_least(all_ints(innermost), (<const ints*>keys)[block] ^ all_ints(flip))
        while outer:
            i, outer = block * LANES + lowest_bit(outer), outer & (outer - 1)
            if i >= count or amounts[i] == 0 or keys[i] ^ flip > innermost:
                continue
            entry, at, size, total = item(keys[i] ^ flip, i), size, size + 1, total + amounts[i]
            while at > 0 and heap[(at - 1) // 2] < entry:
                heap[at] = heap[(at - 1) // 2]
                at = (at - 1) // 2
            heap[at] = entry
            while size > 1 and total - amounts[index_of(heap[0])] >= least:
                size, total = size - 1, total - amounts[index_of(heap[0])]
                pop_largest(heap, size)
            innermost = key_of(heap[0]) - 1 if total >= least else innermost
    return key_of(heap[0]) ^ flip


cdef inline int narrow_by_heap(Workspace* work, Candidate* candidate, int limit) except -1 nogil:
    cdef Py_ssize_t count = work.node.size
    cdef uint64_t* heap = borrow_items(work, count)
    cdef const double* amounts = work.amounts + limit * count
    cdef double least = least_amount(work, limit)
    cdef const int32_t* keys = candidate.keys
    candidate.low = max(candidate.low, key_reaching(keys, amounts, count, least, 0, heap))
    candidate.high = min(candidate.high, key_reaching(keys, amounts, count, least, INT32_MAX, heap))
    return 0


cdef inline ints key_of_rank(ints* keys, Py_ssize_t count, int32_t rank) noexcept nogil:
    """In each lane, counted from 1. Each pass takes the lowest few out of `keys`."""
    cdef ints held[HELD_KEYS]
    cdef ints key, found = all_ints(0)
    cdef Py_ssize_t i
    cdef int slot
    while rank > 0:
        for slot in range(HELD_KEYS):
            held[slot] = all_ints(INT32_MAX)
        for i in range(count):
            key = keys[i]
            for slot in range(HELD_KEYS):
                held[slot], key = smaller_ints(held[slot], key), larger_ints(held[slot], key)
            keys[i] = key
        for slot in range(HELD_KEYS):
            rank -= 1
            if rank == 0:
                found = held[slot]
    return found


cdef inline int narrow_in_lanes(
    Workspace* work, Candidate* candidates, int n_candidates
) except -1 nogil:
    """To both groups' limits, for up to LANES candidates, one in each lane."""
    cdef Py_ssize_t count = work.node.size, stride = padded(count), i, size
    cdef ints* by_row = <ints*>borrow_items(work, 3 * stride * sizeof(ints) // 8 + stride)
    cdef ints* rising = by_row + stride
    cdef ints* falling = rising + stride
    cdef int32_t* members = <int32_t*>(falling + stride)
    cdef const int32_t* records[LANES]
    cdef ints low = all_ints(0), high = all_ints(INT32_MAX), top = high, lowest, highest
    cdef int32_t least
    cdef int index, group
    for i in range(stride // 4):
        for index in range(LANES):
            records[index] = candidates[min(index, n_candidates - 1)].keys + 4 * i
        transpose_records(<const void**>records, by_row + 4 * i)
    for group in range(2):
        least, size = work.problem.relabeler.min_group_rows[group], 0
        if least <= 0:
            continue
        for i in range(count):
            members[size] = i
            size += work.amounts[group * count + i] > 0
        for i in range(size):
            rising[i], falling[i] = by_row[members[i]], top - by_row[members[i]]
        lowest = key_of_rank(rising, size, least)  # not within a macro, which may call it twice
        highest = top - key_of_rank(falling, size, least)
        low, high = larger_ints(low, lowest), smaller_ints(high, highest)
    for index in range(n_candidates):
        candidates[index].low = (<int32_t*>&low)[index]
        candidates[index].high = (<int32_t*>&high)[index]
    return 0


cdef inline int clamp_candidates(Workspace* work, Candidate* candidates, int count) except -1 nogil:
    """Keeps those that have a cut within the limits, and returns how many."""
    cdef Py_ssize_t rank = <Py_ssize_t>max(least_amount(work, 0), least_amount(work, 1))
    cdef Py_ssize_t n_passes = (rank + HELD_KEYS - 1) // HELD_KEYS, i
    cdef bint in_lanes = 0 < n_passes * work.node.size <= MOST_IN_LANES
    cdef int index, limit, n_kept = 0
    cdef ints low, high
    cdef ints* keys
    for index in range(count):
        if not in_lanes:
            candidates[index].low, candidates[index].high = 0, INT32_MAX
        elif index % LANES == 0:
            narrow_in_lanes(work, candidates + index, min(<int>LANES, count - index))
        for limit in range(SAMPLE_WEIGHT if in_lanes else 0, N_LIMITS):
            if least_amount(work, limit) > 0:
                narrow_by_heap(work, &candidates[index], limit)
        if candidates[index].low < candidates[index].high:
            keys = <ints*>candidates[index].keys
            low, high = all_ints(candidates[index].low), all_ints(candidates[index].high)
            for i in range(padded(work.node.size) // LANES):
                keys[i] = smaller_ints(larger_ints(keys[i], low), high)
            candidates[n_kept] = candidates[index]
            n_kept += 1
    return n_kept
