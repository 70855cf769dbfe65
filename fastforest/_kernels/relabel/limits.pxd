"""Limits on a child that a relabeled node's sums cannot tell: rows of a group, and sample weight.

The cuts that meet such a limit are one range of keys. Clamping a feature's keys to that range
removes the others, so no search path needs to know of the limit.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint64_t

from ..base.lanes cimport LANES, all_ints, ints, larger_ints, padded, smaller_ints
from ..base.memory cimport reserve
from ..base.sorting cimport index_of, item, key_of
from ..node.state cimport Candidate, Relabeler, Row, Workspace, borrow_items, drawn_weight

cdef enum:
    SAMPLE_WEIGHT = 2  # limits 0 and 1 are the groups'
    N_LIMITS = 3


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
    cdef Py_ssize_t size = 0, i, at
    cdef double total = 0
    cdef uint64_t entry, innermost = ~0ULL
    for i in range(count):
        entry = item(keys[i] ^ flip, i)
        if (entry < innermost) & (amounts[i] > 0):
            at, size, total = size, size + 1, total + amounts[i]
            while at > 0 and heap[(at - 1) // 2] < entry:
                heap[at] = heap[(at - 1) // 2]
                at = (at - 1) // 2
            heap[at] = entry
            while size > 1 and total - amounts[index_of(heap[0])] >= least:
                size, total = size - 1, total - amounts[index_of(heap[0])]
                pop_largest(heap, size)
            innermost = heap[0] if total >= least else innermost
    return key_of(heap[0]) ^ flip


cdef inline int clamp_to_limits(Workspace* work, Candidate* candidate) except -1 nogil:
    """Returns whether any cut of the candidate is left."""
    cdef Py_ssize_t count = work.node.size, i
    cdef uint64_t* heap = borrow_items(work, count)
    cdef int32_t* keys = candidate.keys
    cdef ints* vectors = <ints*>keys
    cdef int32_t low = 0, high = INT32_MAX
    cdef const double* amounts
    cdef double least
    cdef int limit
    for limit in range(N_LIMITS):
        least, amounts = least_amount(work, limit), work.amounts + limit * count
        if least > 0:
            low = max(low, key_reaching(keys, amounts, count, least, 0, heap))
            high = min(high, key_reaching(keys, amounts, count, least, INT32_MAX, heap))
    for i in range(padded(count) // LANES):
        vectors[i] = smaller_ints(larger_ints(vectors[i], all_ints(low)), all_ints(high))
    candidate.low, candidate.high = low, high
    return low < high
