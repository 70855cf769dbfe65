"""Grows the whole branch of a small node of two classes, where draws are the only weights.

A row is then its id and one word of counts. So all pairs needs one integer sum for each cut, a
partition moves vectors, and a child's totals come with it. The tree is that of the other paths.
It fits adult and flights a tenth faster.
"""
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint32_t, uint64_t

from ..base.lanes cimport (
    LANE_NUMBERS, LANES, PADDING, Off, On, all_floats, all_ints, count_bits, floats, floats_of,
    gather_by_id, if_greater, ints, ints_at_least, ints_unless_greater, larger,
    larger_ints, largest, largest_int, lowest_bit, padded, smaller_ints, smallest_int, stay_scalar,
    store_kept, switch, total_int,
)
from ..base.memory cimport extend, reserve
from ..base.nodes cimport MISSING_RIGHT_BIT
from ..categories.ordering cimport TESTED_ROWS
from ..encoding.ranks cimport Feature
from ..node.feature_draws cimport (
    MAX_BATCH, Draws, child_seed, close_draws, draw_batch, note_constant, open_draws,
)
from ..node.keys cimport neighbour_keys, order_codes
from ..node.state cimport SQUARED, Problem, Range, Row, Rules, Task, Workspace, borrow_keys
from ..split.all_pairs cimport CutVector, Winner, list_cuts, pick_winner
from ..split.criteria cimport FLOAT_TIE_BITS, RULED_OUT, imbalance
from .partition cimport Split, find_key

cdef enum:
    MAX_ROWS = 96
    GROUP = 2  # vectors of cuts summed together
    ROW_ROOM = 2 * MAX_ROWS * (MAX_ROWS + 5 * PADDING)  # for the words of all of a branch's nodes
    # The fields of a word of counts: all draws, the first class's draws, and that class's rows.
    FIELD_BITS = 10
    FIELD_MASK = (1 << FIELD_BITS) - 1

cdef struct Scratch:
    int32_t* keys  # for each draw of a batch, its keys and then its cuts
    CutVector* vectors
    floats* gains

cdef struct SmallNode:
    int32_t* ids  # padded with the first
    int32_t* counts  # padded with zeros
    int32_t start, size, depth, parent, totals
    uint64_t seed

cdef struct Queue:  # first in, first out: the processor overlaps a node's search with the next's
    SmallNode nodes[2 * MAX_ROWS]
    int32_t searched[MAX_ROWS + 1]
    int32_t leaves[MAX_ROWS + 1]
    int32_t n_nodes, n_searched, n_leaves
    int32_t* room  # for the next node's rows


cdef inline int32_t two_class_limit(const Problem* problem) noexcept nogil:
    if (
        problem.labels != NULL and problem.has_plain_keys and problem.splits_any_pair
        and problem.rules.criterion == SQUARED and problem.rules.min_samples_leaf == 1
        and problem.rules.max_features <= MAX_BATCH
        and problem.coded.n_rows * problem.coded.row_bytes <= INT32_MAX
    ):
        return MAX_ROWS
    return 0


cdef inline bint has_two_classes(const Workspace* work) noexcept nogil:
    """Whether the summarized node's branch is grown here."""
    return (
        2 < work.node.size <= work.problem.two_class_limit and work.node.n_sums == 2
        and work.node.weight <= FIELD_MASK and work.tree.weights == NULL
        and work.tree.merged == NULL and work.tree.n_decisive == 0
        and (work.tree.n_revisable == 0 or work.node.size < TESTED_ROWS)
    )


cdef inline Py_ssize_t padded_size(const SmallNode* node, const switch* few) noexcept nogil:
    """Most nodes have few rows, and loops of a known length are never mispredicted."""
    return <Py_ssize_t>PADDING if switch is On else padded(node.size)


cdef inline SmallNode* open_node(Queue* queue, Py_ssize_t most_rows) noexcept nogil:
    cdef SmallNode* node = &queue.nodes[queue.n_nodes]
    node.ids, node.counts = queue.room, queue.room + most_rows + PADDING
    queue.room += 2 * (most_rows + PADDING)
    queue.n_nodes += 1
    return node


cdef inline void enqueue(const Rules* rules, Queue* queue, SmallNode* node) noexcept nogil:
    """To be searched, or as a leaf. A branch here would be mispredicted half of the time."""
    cdef int32_t n_first = node.totals >> 2 * FIELD_BITS, i
    cdef bint is_searched = (
        (0 < n_first) & (n_first < node.size) & (node.size >= rules.min_samples_split)
        & (node.depth < rules.max_depth)
    )
    for i in range(PADDING // LANES):
        (<ints*>(node.ids + node.size))[i] = all_ints(node.ids[0])
        (<ints*>(node.counts + node.size))[i] = all_ints(0)
    queue.searched[queue.n_searched] = queue.leaves[queue.n_leaves] = node - queue.nodes
    queue.n_searched += is_searched
    queue.n_leaves += not is_searched


cdef inline Range read_keys(
    const Workspace* work, const Feature* feature, const SmallNode* node, const int32_t* offsets,
    ints* keys, const switch* few,
) noexcept nogil:
    """Returns their range."""
    cdef const uint8_t* packed = work.problem.coded.rows + feature.row_byte
    cdef Py_ssize_t n_vectors = padded_size(node, few) // LANES, i
    cdef ints mask = all_ints(feature.mask), words
    cdef int shift = feature.row_shift
    if feature.holds_places:
        for i in range(n_vectors):
            keys[i] = mask & gather_by_id(
                feature.column, <const uint32_t*>node.ids + i * LANES, 1, feature.column_bytes
            )
    else:
        for i in range(n_vectors):
            words = gather_by_id(packed, <const uint32_t*>offsets + i * LANES, 1, 1)
            keys[i] = words >> shift & mask
    if feature.first_code >= 0:
        order_codes(work.tree.places + feature.first_code, <int32_t*>keys, n_vectors * LANES)
    cdef ints low = keys[0], high = low
    for i in range(1, n_vectors):
        low, high = smaller_ints(low, keys[i]), larger_ints(high, keys[i])
    return Range(smallest_int(low), largest_int(high))


cdef inline floats score_group(
    const SmallNode* node, const CutVector* vectors, floats* gains, const switch* few
) noexcept nogil:
    """Scores GROUP vectors of cuts as `score_cuts` would, and returns the best in each lane."""
    cdef ints cuts[GROUP]
    cdef ints sums[GROUP]
    cdef ints zero = all_ints(0), mask = all_ints(FIELD_MASK), counts, key, right
    cdef floats top = all_floats(RULED_OUT), left_weight, right_weight, term
    cdef Py_ssize_t i, vector
    for vector in range(GROUP):
        cuts[vector], sums[vector] = (<const ints*>vectors[vector].cuts)[0], zero
    for i in range(<int32_t>PADDING if switch is On else node.size):
        counts = all_ints(node.counts[i])
        for vector in range(GROUP):
            key = all_ints(vectors[vector].keys[i])
            sums[vector] += ints_unless_greater(key, cuts[vector], counts)
    for vector in range(GROUP):
        right = all_ints(node.totals) - sums[vector]
        left_weight, right_weight = floats_of(sums[vector] & mask), floats_of(right & mask)
        term = imbalance(
            floats_of(sums[vector] >> FIELD_BITS & mask), left_weight,
            floats_of(right >> FIELD_BITS & mask), right_weight,
        )
        left_weight *= right_weight
        gains[vector] = if_greater(
            left_weight, all_floats(0), term * term / left_weight, all_floats(RULED_OUT)
        )
        top = larger(top, gains[vector])
    return top


cdef inline bint search_draws(
    Workspace* work, const SmallNode* node, const Draws* draws, const int32_t* offsets,
    const Scratch* scratch, Winner* winner, const switch* few,
) noexcept nogil:
    """Returns whether any of the batch's features varies."""
    cdef CutVector* vectors = scratch.vectors
    cdef floats* gains = scratch.gains
    cdef CutVector* end = vectors
    cdef floats top = all_floats(RULED_OUT)
    cdef uint32_t live = draws.live
    cdef Py_ssize_t index, i, first = 0
    cdef const Feature* feature
    cdef int32_t* own
    cdef Range span
    while live:
        index = lowest_bit(live)
        live &= live - 1
        own = scratch.keys + 2 * index * MAX_ROWS
        feature = &work.tree.columns[draws.features[index]]
        span = read_keys(work, feature, node, offsets, <ints*>own, few)
        if switch is On:
            for i in range(PADDING // LANES):
                end[i] = CutVector(own, own + i * LANES, index)
            end += PADDING // LANES
        elif span.start == span.stop:
            note_constant(work, draws.features[index])
        else:
            end = list_cuts(&work.node, own, span, index, LANES, own + MAX_ROWS, end)
    if end == vectors:
        return False
    for index in range(GROUP - 1):
        end[index] = (end - 1)[0]
    while first < end - vectors:
        top = larger(top, score_group(node, vectors + first, gains + first, few))
        first += GROUP
    cdef double best = largest(top)
    if best < 0:
        return False
    best -= best * (1.0 / (1 << FLOAT_TIE_BITS))
    pick_winner(vectors, end - vectors, gains, all_floats(best), winner)
    return True


cdef inline int32_t find_cut(
    Workspace* work, const SmallNode* node, const Scratch* scratch, Winner* winner,
    const switch* few,
) noexcept nogil:
    """As `find_best_cut`. Returns the winner's feature, or -1."""
    cdef int32_t offsets[MAX_ROWS]
    cdef const Rules* rules = &work.problem.rules
    cdef int32_t size = node.size, n_first = node.totals >> 2 * FIELD_BITS, feature = -1, i
    cdef int32_t wanted = rules.max_features if size > 2 else 1
    cdef Draws draws
    work.node.start, work.node.size, work.node.seed = node.start, size, node.seed
    work.node.commonest = Range(0, n_first) if 2 * n_first >= size else Range(n_first, size)
    work.node.n_cuts = 2 * min(n_first, size - n_first)
    for i in range(padded_size(node, few) // LANES):
        (<ints*>offsets)[i] = (<const ints*>node.ids)[i] * all_ints(work.problem.coded.row_bytes)
    open_draws(work, &draws)
    while draws.count < rules.max_features_per_tree:
        draw_batch(work, &draws, wanted)
        if search_draws(work, node, &draws, offsets, scratch, winner, few):
            feature = draws.features[winner.candidate]
            break
        wanted = 1
    close_draws(work, &draws)
    return feature


cdef inline void part_node(
    const SmallNode* node, const int32_t* keys, int32_t cut, SmallNode* left, SmallNode* right,
    const switch* few,
) noexcept nogil:
    """Fills the children's rows, in their order, and their totals."""
    cdef ints totals = all_ints(0), bound = all_ints(cut), ids, counts, key
    cdef Py_ssize_t n_left = 0, i
    cdef unsigned goes_left
    for i in range(padded_size(node, few) // LANES):
        ids, counts, key = (<ints*>node.ids)[i], (<ints*>node.counts)[i], (<const ints*>keys)[i]
        totals += ints_unless_greater(key, bound, counts)
        goes_left = ints_at_least(bound, key)
        store_kept(left.ids + n_left, ids, goes_left)
        store_kept(left.counts + n_left, counts, goes_left)
        store_kept(right.ids + i * LANES - n_left, ids, goes_left ^ ((1 << LANES) - 1))
        store_kept(right.counts + i * LANES - n_left, counts, goes_left ^ ((1 << LANES) - 1))
        n_left += count_bits(goes_left)
    left.totals = total_int(totals)
    right.totals = node.totals - left.totals


cdef inline int split_node(
    Workspace* work, Queue* queue, const SmallNode* node, const Scratch* scratch, const switch* few
) except -1 nogil:
    cdef Winner winner
    cdef int32_t feature = find_cut(work, node, scratch, &winner, few), n_left = 0, i
    if feature < 0:
        queue.leaves[queue.n_leaves] = node - queue.nodes
        queue.n_leaves += 1
        return 0
    cdef const int32_t* keys = scratch.keys + 2 * winner.candidate * MAX_ROWS
    cdef Py_ssize_t size = padded_size(node, few)
    cdef Range around = neighbour_keys(keys, size, winner.key)
    if not work.problem.coded.features[feature].keys_give_values:
        around.start = node.ids[find_key(keys, around.start)]
        around.stop = node.ids[find_key(keys, around.stop)]
    for i in range(size // LANES):
        n_left += count_bits(ints_at_least(all_ints(winner.key), (<const ints*>keys)[i]))
    n_left -= (size - node.size) * (keys[0] <= winner.key)
    cdef Split* split = <Split*>extend(&work.buffers.splits, sizeof(Split))
    split.position, split.parent, split.place = node.start + n_left, node.parent, 0.5
    split.feature = feature | <uint32_t>(2 * n_left <= node.size) << MISSING_RIGHT_BIT
    split.below, split.above = around.start, around.stop
    cdef SmallNode* left = open_node(queue, size)
    cdef SmallNode* right = open_node(queue, size)
    part_node(node, keys, winner.key, left, right, few)
    left.start, left.size, left.seed = node.start, n_left, child_seed(node.seed, 0)
    right.start, right.size = split.position, node.size - n_left
    right.seed = child_seed(node.seed, 1)
    left.depth = right.depth = node.depth + 1
    left.parent = right.parent = split.position
    enqueue(&work.problem.rules, queue, left)
    enqueue(&work.problem.rules, queue, right)
    return 0


cdef inline void write_leaves(const Workspace* work, const Queue* queue, Row* rows) noexcept nogil:
    """Whole vectors are copied, from left to right, so that each leaf covers the last's padding."""
    cdef int32_t ids[MAX_ROWS + PADDING]
    cdef int32_t counts[MAX_ROWS + PADDING]
    cdef int32_t leaf_at[MAX_ROWS]
    cdef const SmallNode* node = &queue.nodes[0]
    cdef int32_t start = node.start, size = node.size, at = 0, i
    cdef uint32_t[2] labels = [rows[size - 1].tag, rows.tag]
    for i in range(queue.n_leaves):
        leaf_at[queue.nodes[queue.leaves[i]].start - start] = queue.leaves[i]
    while at < size:
        node = &queue.nodes[leaf_at[at]]
        for i in range(padded(node.size) // LANES):
            (<ints*>(ids + at))[i] = (<const ints*>node.ids)[i]
            (<ints*>(counts + at))[i] = (<const ints*>node.counts)[i]
            stay_scalar()
        at += node.size
    for i in range(size):
        rows[i] = Row(ids[i], labels[counts[i] > FIELD_MASK], counts[i] & FIELD_MASK)
        stay_scalar()


cdef inline int grow_two_classes(Workspace* work, const Task* task) except -1 nogil:
    """Appends the splits of the summarized node's branch, and puts its rows in leaf order."""
    cdef Row* rows = work.node.rows
    cdef Py_ssize_t n_vectors = MAX_BATCH * MAX_ROWS // LANES + GROUP
    cdef int32_t n_first = work.node.class_stops[0], draws, i
    cdef Scratch scratch
    cdef Queue queue
    scratch.keys = borrow_keys(work, 2 * MAX_BATCH * MAX_ROWS)
    scratch.gains = <floats*>reserve(
        &work.buffers.small_nodes,
        n_vectors * (sizeof(floats) + sizeof(CutVector)) + ROW_ROOM * sizeof(int32_t),
    )
    scratch.vectors = <CutVector*>(scratch.gains + n_vectors)
    queue.room = <int32_t*>(scratch.vectors + n_vectors)
    queue.n_nodes = queue.n_searched = queue.n_leaves = 0
    cdef SmallNode* node = open_node(&queue, padded(work.node.size))
    node.start, node.size, node.depth = task.start, work.node.size, task.depth
    node.parent, node.seed, node.totals = task.parent, task.seed, 0
    for i in range(node.size):
        node.ids[i], draws = rows[i].id, <int32_t>rows[i].value
        node.counts[i] = draws + (((1 << FIELD_BITS) + draws) << FIELD_BITS if i < n_first else 0)
        node.totals += node.counts[i]
        stay_scalar()
    enqueue(&work.problem.rules, &queue, node)
    i = 0
    while i < queue.n_searched:
        node = &queue.nodes[queue.searched[i]]
        if node.size <= PADDING:
            split_node(work, &queue, node, &scratch, <const On*>NULL)
        else:
            split_node(work, &queue, node, &scratch, <const Off*>NULL)
        i += 1
    work.counters.two_class_nodes += i
    write_leaves(work, &queue, rows)
    return 0
