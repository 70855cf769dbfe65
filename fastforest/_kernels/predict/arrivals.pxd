"""Drops the lanes that have reached a leaf, a vector at a time, and notes their leaves."""
from libc.stdint cimport int32_t

from ..base.lanes cimport (
    BATCH, LANES, PADDING, all_ints, count_bits, ints, ints_at_least, stay_scalar, store_kept,
)
from ..trees.compact cimport leaf_link, leaf_of
from .state cimport MAX_LANES, Lanes

cdef struct Arrivals:
    int32_t links[MAX_LANES + 2 * PADDING]
    int32_t ids[MAX_LANES + 2 * PADDING]
    Py_ssize_t count


cdef inline ints* vector_at(const void* words, Py_ssize_t first) noexcept nogil:
    return <ints*>(<int32_t*>words + first)


cdef inline void drop_arrivals(Lanes* lanes, Arrivals* arrivals) noexcept nogil:
    cdef Py_ssize_t first = 0, kept = 0, count = lanes.count, end = arrivals.count
    cdef ints links, ids
    cdef unsigned moving, arrived
    vector_at(lanes.links, count)[0] = all_ints(leaf_link(0))  # spare lanes go, and go uncounted
    while first < count:
        links, ids = vector_at(lanes.links, first)[0], vector_at(lanes.ids, first)[0]
        moving = ints_at_least(links, all_ints(0))
        arrived = moving ^ ((1 << LANES) - 1)
        store_kept(lanes.links + kept, links, moving)
        store_kept(lanes.ids + kept, ids, moving)
        store_kept(arrivals.links + end, links, arrived)
        store_kept(arrivals.ids + end, ids, arrived)
        first, kept, end = first + LANES, kept + count_bits(moving), end + count_bits(arrived)
    lanes.count, arrivals.count = kept, arrivals.count + count - kept


cdef inline void note_leaves(Arrivals* arrivals, Lanes* lanes) noexcept nogil:
    cdef int32_t links[BATCH]
    cdef size_t ids[BATCH]
    cdef Py_ssize_t first = 0, count = arrivals.count, i
    for i in range(count, count + BATCH):  # the last batch may go past the end
        arrivals.links[i], arrivals.ids[i] = 0, MAX_LANES
    while first < count:
        for i in range(BATCH):
            links[i], ids[i] = arrivals.links[first + i], arrivals.ids[first + i]
            stay_scalar()
        for i in range(BATCH):
            lanes.leaves[ids[i]] = leaf_of(links[i])
        first += BATCH
