"""Carries out the best cut: moves the rows, and notes the two that the threshold lies between."""
from libc.math cimport INFINITY, isnan
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memcpy

from ..base.lanes cimport (
    LANES,
    PADDING,
    all_ints,
    double_pair,
    ints,
    ints_equal,
    ints_if_greater,
    lowest_bit,
    padded,
)
from ..base.memory cimport reserve
from ..base.nodes cimport MISSING_RIGHT_BIT
from ..encoding.ranks cimport Feature
from ..split.keys cimport gather_keys, neighbour_keys, open_range, replace_key
from ..split.random_cuts cimport rank_if_coarse
from ..split.sparse cimport expand_keys
from ..split.state cimport NONE, Range, Row, Slot, Summary, Workspace
from .merging cimport count_rows

cdef struct Split:
    int32_t position  # of the first row on the right: unique in the tree, and in leaf order
    int32_t parent  # the parent's position, or 0
    uint32_t feature  # with MISSING_RIGHT_BIT
    # The keys on either side or, unless keys give values, the ids of rows that have them.
    int32_t below, above  # `above` is NONE if the right side is just the missing rows
    float place  # how far between them the threshold is; or, if `below` is NONE, the threshold
    double middle  # monotonic: the value that separates the two sides


cdef inline Py_ssize_t find_key(const int32_t* keys, int32_t key) noexcept nogil:
    cdef Py_ssize_t i = 0
    while not ints_equal((<const ints*>keys)[i], all_ints(key)):
        i += 1
    return i * LANES + lowest_bit(ints_equal((<const ints*>keys)[i], all_ints(key)))


cdef inline Py_ssize_t partition_rows(
    Row* rows, const int32_t* keys, Py_ssize_t count, int32_t cut, Row* spill
) noexcept nogil:
    """Stable, so that classes stay grouped and ids ascending. Returns the rows on the left."""
    cdef uint32_t steps[PADDING]  # in bytes: a row's size if it goes left
    cdef size_t batch[PADDING]
    cdef const double_pair* source = <const double_pair*>rows
    cdef char* left = <char*>rows
    cdef char* right = <char*>spill  # where a row goes, less its offset in the batch
    cdef Py_ssize_t remaining = count, i, n_left
    while remaining > 0:
        for i in range(PADDING // LANES):
            (<ints*>steps)[i] = ints_if_greater(
                (<const ints*>keys)[i], all_ints(cut), all_ints(0), all_ints(sizeof(Row))
            )
        for i in range(PADDING):
            batch[i] = steps[i]
        for i in range(PADDING):
            if i == remaining:
                break
            (<double_pair*>left)[0] = (<double_pair*>right)[i] = source[i]
            left += batch[i]
            right -= batch[i]
        right += PADDING * sizeof(Row)
        source, keys, remaining = source + PADDING, keys + PADDING, remaining - PADDING
    n_left = <Row*>left - rows
    memcpy(rows + n_left, spill, (count - n_left) * sizeof(Row))
    return n_left


cdef inline int reload_keys(Workspace* work, Slot* slot) except -1 nogil:
    open_range(slot)
    slot.keys = <int32_t*>reserve(&work.buffers.keys, padded(work.node.size) * sizeof(int32_t))
    if work.problem.coded.by_row != NULL:
        expand_keys(work, slot)
    else:
        gather_keys(work, 0, work.node.size, slot, 1)
    return rank_if_coarse(work, slot)


cdef inline void note_threshold(
    const Workspace* work, const Slot* slot, Range around, Split* split
) noexcept nogil:
    cdef const Feature* feature = &work.problem.coded.features[slot.feature]
    split.below, split.above, split.place = around.start, around.stop, 0.5
    if around.stop == feature.n_keys:
        split.below, split.above, split.place = NONE, NONE, INFINITY
    elif slot.cut != NONE and not isnan(slot.threshold):
        split.below, split.place = NONE, slot.threshold
    else:
        if slot.cut != NONE:  # a uniform cut that fell in this gap is uniform within it
            split.place = (work.node.seed >> 40) / <float>(1 << 24)
        if not feature.keys_give_values:
            split.below = work.node.rows[find_key(slot.keys, around.start)].id
            split.above = work.node.rows[find_key(slot.keys, around.stop)].id


cdef inline int apply_best_cut(Workspace* work, Split* split) except -1 nogil:
    """Fills `split`, but for its parent and middle. Returns False if a side would be empty."""
    cdef const Summary* node = &work.node
    cdef Slot* slot = &work.best.slot
    cdef int32_t cut = work.best.key, last = work.problem.coded.features[slot.feature].n_keys
    cdef bint missing_left = slot.missing_left, has_missing = False
    cdef Py_ssize_t n_left, i
    if slot.cut != NONE and cut != slot.cut:  # a cut beside the clamped keys parts the missing
        cut = 0 if cut < slot.cut else last - 1
    cdef bint needs_neighbours = slot.cut != NONE and isnan(slot.threshold)
    if slot.keys == NULL or slot.missing_key != NONE or needs_neighbours:
        reload_keys(work, slot)
        has_missing = work.problem.coded.features[slot.feature].has_missing and slot.low == 0
    if has_missing and missing_left and neighbour_keys(slot.keys, node.size, cut).start == 0:
        missing_left, cut = False, last - 1  # missing rows on their own always go right
    if has_missing and not missing_left:
        replace_key(slot.keys, node.size, 0, last)
    cdef Range around = neighbour_keys(slot.keys, node.size, cut)
    if around.start < 0 or around.stop == INT32_MAX:
        return False
    note_threshold(work, slot, around, split)
    n_left = partition_rows(
        node.rows, slot.keys, node.size, cut,
        <Row*>reserve(&work.buffers.spill, (node.size + 1) * sizeof(Row)),
    )
    if not has_missing:
        missing_left = count_rows(work.sapling, node.rows, n_left) > count_rows(
            work.sapling, node.rows + n_left, node.size - n_left
        )
    split.position = node.start + n_left
    split.feature = slot.feature | <uint32_t>(not missing_left) << MISSING_RIGHT_BIT
    if work.sapling.positions != NULL:
        for i in range(node.size):
            work.sapling.positions[node.rows[i].id] = node.start + i
    return True
