"""Partitions a node's rows at the best cut, and notes the values on either side of it."""
from libc.math cimport INFINITY, isnan
from libc.stdint cimport INT32_MAX, int32_t, uint32_t
from libc.string cimport memcpy

from ..base.lanes cimport (
    LANES, PADDING, all_ints, double_pair, ints, ints_equal, ints_if_greater, lowest_bit, padded,
)
from ..base.nodes cimport MISSING_RIGHT_BIT
from ..encoding.ranks cimport Feature
from ..node.keys cimport gather_keys, neighbour_keys, open_range, replace_key
from ..node.state cimport (
    NONE, Candidate, NodeStats, Range, Row, Workspace, borrow_keys, borrow_row_space,
)
from ..split.random_cuts cimport rank_if_coarse
from ..split.sparse cimport expand_keys
from .duplicates cimport count_rows

cdef struct Split:
    int32_t position  # of the first row on the right: unique in the tree, and in leaf order
    int32_t parent  # the parent's position, or 0
    uint32_t feature  # with MISSING_RIGHT_BIT
    # The keys on either side of the cut if `keys_give_values`, or else the ids of two such rows.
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
    """Stable, so that rows keep their order by class or id. Returns how many go left."""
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


cdef inline int reload_keys(Workspace* work, Candidate* candidate) except -1 nogil:
    open_range(candidate)
    candidate.keys = borrow_keys(work, padded(work.node.size))
    if work.problem.coded.by_row != NULL:
        expand_keys(work, candidate)
    else:
        gather_keys(work, 0, work.node.size, candidate, 1)
    return rank_if_coarse(work, candidate)


cdef inline void note_threshold(
    const Workspace* work, const Candidate* candidate, Range around, Split* split
) noexcept nogil:
    cdef const Feature* feature = &work.problem.coded.features[candidate.feature]
    split.below, split.above, split.place = around.start, around.stop, 0.5
    if around.stop == feature.n_keys:
        split.below, split.above, split.place = NONE, NONE, INFINITY
    elif candidate.cut != NONE and not isnan(candidate.threshold):
        split.below, split.place = NONE, candidate.threshold
    else:
        if candidate.cut != NONE:  # a uniform cut that fell in this gap is uniform within it
            split.place = (work.node.seed >> 40) / <float>(1 << 24)
        if not feature.keys_give_values:
            split.below = work.node.rows[find_key(candidate.keys, around.start)].id
            split.above = work.node.rows[find_key(candidate.keys, around.stop)].id


cdef inline int apply_best_cut(Workspace* work, Split* split) except -1 nogil:
    """Fills `split`, but for its parent and middle. Returns False if a side would be empty."""
    cdef const NodeStats* node = &work.node
    cdef Candidate* candidate = &work.best.candidate
    cdef const Feature* feature = &work.problem.coded.features[candidate.feature]
    cdef int32_t cut = work.best.key, last = feature.n_keys
    cdef bint missing_left = candidate.missing_left, has_missing = False
    cdef Py_ssize_t n_left, i
    if candidate.cut != NONE and cut != candidate.cut:  # it splits off the missing rows
        cut = 0 if cut < candidate.cut else last - 1
    cdef bint needs_neighbours = candidate.cut != NONE and isnan(candidate.threshold)
    cdef bint has_own_keys = candidate.missing_key == NONE and not work.problem.clamps_keys
    if candidate.keys == NULL or not has_own_keys or needs_neighbours:
        reload_keys(work, candidate)
        has_missing = feature.has_missing and candidate.low == 0
    if has_missing and missing_left and neighbour_keys(candidate.keys, node.size, cut).start == 0:
        missing_left, cut = False, last - 1  # missing rows on their own always go right
    if has_missing and not missing_left:
        replace_key(candidate.keys, node.size, 0, last)
    cdef Range around = neighbour_keys(candidate.keys, node.size, cut)
    if around.start < 0 or around.stop == INT32_MAX:
        return False
    note_threshold(work, candidate, around, split)
    n_left = partition_rows(
        node.rows, candidate.keys, node.size, cut,
        <Row*>borrow_row_space(work, (node.size + 1) * sizeof(Row)),
    )
    if not has_missing:
        missing_left = count_rows(work.tree, node.rows, n_left) > count_rows(
            work.tree, node.rows + n_left, node.size - n_left
        )
    split.position = node.start + n_left
    split.feature = candidate.feature | <uint32_t>(not missing_left) << MISSING_RIGHT_BIT
    if work.tree.positions != NULL:
        for i in range(node.size):
            work.tree.positions[node.rows[i].id] = node.start + i
    return True
