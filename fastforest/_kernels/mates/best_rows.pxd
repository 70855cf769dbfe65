"""A query's best rows so far: a heap of (count, row) items, least first. 0 is an empty place."""
from libc.stdint cimport int32_t, uint32_t, uint64_t

from ..base.arrays cimport take_array
from ..base.memory cimport Buffer, extend
from ..base.sorting cimport index_of, item, key_of

cdef enum:
    WHOLE = 1 << 30  # a share of 1, as an integer

cdef struct Found:  # of all queries so far
    Buffer lengths, rows, counts


cdef inline uint32_t as_share(uint64_t part, uint32_t total) noexcept nogil:
    """Rounded up."""
    return (part * WHOLE + total - 1) // total


cdef inline void offer_row(
    uint64_t* best, Py_ssize_t top_k, uint32_t count, int32_t row
) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    if count <= key_of(best[0]):
        return
    while child < top_k:
        child += child + 1 < top_k and best[child + 1] < best[child]
        if key_of(best[child]) >= count:
            break
        best[at] = best[child]
        at, child = child, 2 * child + 1
    best[at] = item(count, row)


cdef inline int append(Buffer* buffer, int32_t value) except -1 nogil:
    (<int32_t*>extend(buffer, sizeof(int32_t)))[0] = value
    return 0


cdef inline int keep_best(const uint64_t* best, Py_ssize_t top_k, Found* found) except -1 nogil:
    cdef int32_t length = 0
    cdef Py_ssize_t i
    for i in range(top_k):
        if best[i]:
            append(&found.rows, index_of(best[i]))
            append(&found.counts, key_of(best[i]))
            length += 1
    return append(&found.lengths, length)


cdef inline tuple take_found(Found* found):
    return (
        take_array(&found.lengths, "int32"),
        take_array(&found.rows, "int32"),
        take_array(&found.counts, "int32"),
    )
