"""Moves lanes down their trees. All take a step before any takes the next, so misses overlap."""
from libc.stdint cimport int32_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from ..base.lanes cimport (
    BATCH, LANES, PADDING, On, advance_pointers, all_ints, as_floats, floats, gather_words, ints,
    ints_if_equal, lowest_bit, prefetch, stay_scalar, switch, transpose_records, word_at,
)
from ..base.memory cimport unlikely
from ..base.nodes cimport (
    REORDERED_BIT, Node, Nodes, flagged_lanes, lanes_going_right, lanes_needing_lookups,
    lanes_steps,
)
from ..categories.orders cimport Orders, reordered_side
from .sides cimport exact_side
from .state cimport MAX_LANES, Block, LaneId, Lanes, Tree, Walk
from .zeros cimport WORD_BITS, follow_zeros

cdef enum:
    LATER_STEPS = 3  # between two looks at which lanes have arrived; 4 was 2% slower, and 6 was 6%
    LAG = 32  # lanes between a step and its prefetch, which would otherwise wait for it
    MOVING = 2  # a bit of a lane's mark


cdef inline void start_lanes(
    const Walk* walk, const Block* block, Py_ssize_t tree, LaneId first, Lanes* lanes
) noexcept nogil:
    """Puts a block's rows at a tree's root, less those in its bag."""
    cdef const Node* root = walk.forest.trees[tree].splits.nodes
    cdef Py_ssize_t row, bit, count = lanes.count, n_rows = block.count
    cdef const uint8_t* in_bag = walk.in_bag
    cdef size_t row_bytes = walk.row_bytes
    root += walk.forest.trees[tree].splits.root
    cdef const Node** starts = lanes.nodes + count
    if walk.cells.starts != NULL and walk.row_bits >= WORD_BITS:
        follow_zeros(walk, block, root, starts)
    else:
        for row in range(n_rows):
            starts[row] = root
    if in_bag == NULL:
        for row in range(n_rows):
            lanes.ids[count + row] = first
            first = LaneId(first.row + row_bytes, first.lane + 1)
        lanes.count += n_rows
        return
    in_bag += tree * walk.bag_bytes
    for row in range(n_rows):
        bit = block.start - walk.start + row
        lanes.nodes[count], lanes.ids[count], lanes.ends[first.lane] = starts[row], first, 0
        first = LaneId(first.row + row_bytes, first.lane + 1)
        count += ~in_bag[bit >> 3] >> (bit & 7) & 1
    lanes.count = count


cdef inline void take_side(Lanes* lanes, size_t at, size_t side) noexcept nogil:
    cdef int32_t step = lanes.nodes[at].children[side]
    lanes.nodes[at] += step
    lanes.marks[at] = MOVING * (step != 0) + side


cdef inline void step_by_lookups(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, const uint8_t* waiting,
    bint is_one_tree,
) noexcept nogil:
    """Moves the lanes whose thresholds could not tell. `waiting` has a byte of them a vector.

    Doing this after the vector loop, not inside it, saves a mispredicted branch a vector.
    """
    cdef const uint8_t* tile = <const uint8_t*>block.tile
    cdef int column_bits = walk.column_bits
    cdef size_t start = 0, count = lanes.count, at, tree
    cdef Orders orders = trees.splits.orders
    cdef const Node* node
    cdef uint64_t bits
    cdef float place
    while start < count:
        memcpy(&bits, waiting + start // LANES, 8)
        while bits:
            at = <unsigned>lowest_bit(bits)
            at, bits = start + (at if LANES == 8 else at // 8 * LANES + at % 8), bits & (bits - 1)
            if at >= count:
                return
            node = lanes.nodes[at]
            if unlikely(not node.feature >> REORDERED_BIT & 1):
                tree = lanes.ids[at].lane >> walk.row_bits
                take_side(lanes, at, exact_side(
                    walk.cells, &trees[tree].splits, node,
                    block.start + lanes.ids[at].lane - (tree << walk.row_bits),
                ))
                continue
            if not is_one_tree:
                orders = trees[lanes.ids[at].lane >> walk.row_bits].splits.orders
            memcpy(&place, tile + lanes.ids[at].row + (node.feature << column_bits), 4)
            take_side(lanes, at, reordered_side(&orders, word_at(<const uint8_t*>node), place))
        start += 8 * LANES


cdef inline void prefetch_nodes(const Lanes* lanes, Py_ssize_t first) noexcept nogil:
    cdef int i
    for i in range(LANES):
        prefetch(lanes.nodes[first + i])


cdef inline void take_step(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, bint has_lookups,
    bint marks,
) noexcept nogil:
    """Moves each lane to a child. One that has arrived steps by 0, so there is no branch."""
    cdef const uint8_t* tile = <const uint8_t*>block.tile
    cdef int column_bits = walk.column_bits  # enough to shift a feature's flags out
    cdef Py_ssize_t first = 0, count = lanes.count, i
    cdef size_t cells[LANES]
    cdef Nodes nodes
    cdef floats values
    cdef ints right, steps, flags
    cdef uint8_t waiting[MAX_LANES + 8]
    cdef bint is_cold = walk.is_cold
    while first < count:
        transpose_records(<const void**>lanes.nodes + first, <ints*>&nodes)
        for i in range(LANES):
            cells[i] = lanes.ids[first + i].row + (lanes.nodes[first + i].feature << column_bits)
            stay_scalar()
        values = as_floats(gather_words(tile, cells, 1, 1))
        right = lanes_going_right(&nodes, values)
        steps = lanes_steps(&nodes, right)
        if has_lookups:
            flags = lanes_needing_lookups(&nodes, values)
            steps = ints_if_equal(flags, all_ints(0), steps, all_ints(0))
            waiting[<size_t>first // LANES] = flagged_lanes(flags)
        advance_pointers(lanes.nodes + first, steps)
        if marks:
            (<ints*>(lanes.marks + first))[0] = (
                ints_if_equal(steps, all_ints(0), all_ints(0), all_ints(MOVING)) - right
            )
        if is_cold and first >= LAG:
            prefetch_nodes(lanes, first - LAG)
        first += LANES
    if has_lookups:
        memset(waiting + first // LANES, 0, 8)
        if walk.together == 1:
            step_by_lookups(walk, block, trees, lanes, waiting, True)
        else:
            step_by_lookups(walk, block, trees, lanes, waiting, False)
    first = max(0, first - LAG)
    while is_cold and first < count:
        prefetch_nodes(lanes, first)
        first += LANES


cdef inline void drop_arrivals(Lanes* lanes) noexcept nogil:
    """Notes where each lane is, and keeps the moving ones."""
    cdef const Node* nodes[BATCH]
    cdef LaneId ids[BATCH]
    cdef size_t marks[BATCH]
    cdef Py_ssize_t start = 0, kept = 0, count = lanes.count, i
    for i in range(count, count + BATCH):
        lanes.marks[i] = 0
    while start < count:
        for i in range(BATCH):
            nodes[i] = lanes.nodes[start + i]
            ids[i] = lanes.ids[start + i]
            marks[i] = lanes.marks[start + i]
        for i in range(BATCH):
            lanes.ends[ids[i].lane] = <uintptr_t>nodes[i] + (marks[i] & 1)
            lanes.nodes[kept], lanes.ids[kept] = nodes[i], ids[i]
            kept += marks[i] // MOVING
        start += BATCH
    lanes.count = kept


cdef inline void descend(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, int steps,
    const switch* has_lookups,
) noexcept nogil:
    """Steps until all lanes have arrived. Arrivals are first dropped after `steps` steps."""
    cdef Py_ssize_t i, _
    cdef int later_steps = min(<int>LATER_STEPS, 1 + steps // 2)
    while lanes.count:
        for i in range(lanes.count, lanes.count + PADDING):  # spare lanes fill the last vector
            lanes.nodes[i], lanes.ids[i] = trees.splits.nodes, LaneId(0, MAX_LANES)
        for _ in range(steps - 1):
            take_step(walk, block, trees, lanes, switch is On, False)
        take_step(walk, block, trees, lanes, switch is On, True)
        drop_arrivals(lanes)
        steps = later_steps
