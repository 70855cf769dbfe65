"""Moves lanes down their trees. All take a step before any takes the next, so misses overlap.

Steps come in rounds. A lane whose next child is a leaf stays at its split until the last one.
"""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport check_interrupt
from ..base.lanes cimport (
    LANES, PADDING, Off, On, all_ints, as_floats, bit_length, floats, gather_by_id, ints,
    ints_if_equal, ints_if_greater, lowest_bit, prefetch, stay_scalar, switch, transpose_pairs,
    transpose_records, word_at,
)
from ..base.memory cimport unlikely
from ..base.nodes cimport (
    FEATURE_MASK, REORDERED_BIT, Node, Nodes, flagged_lanes, lanes_going_right,
    lanes_needing_lookups, lanes_steps,
)
from ..categories.orders cimport reordered_side
from .arrivals cimport Arrivals, drop_arrivals, note_leaves, vector_at
from .compact cimport CompactNode, compact_arrivals, compact_children, leaf_link, read_split
from .prefetching cimport prefetch_some
from .sides cimport Splits, exact_side
from .state cimport MAX_LANES, Block, Lanes, Tree, Walk

cdef enum:
    LATER_STEPS = 3  # in each round after the first
    LAG = 32  # lanes between a step and its prefetch, which would otherwise wait for it
    INTERRUPT_STEPS = 1 << 25  # of lanes, between two looks for Ctrl-C: some 30 ms

ctypedef fused stored:
    CompactNode
    Node

cdef struct Step:
    int32_t nodes[4 * MAX_LANES]  # the lanes' splits, as `Nodes`; compact ones fill half of each
    uint32_t cells[MAX_LANES]  # where in the tile the values are that they compare
    uint8_t waiting[MAX_LANES + 8]  # a byte a vector: the lanes whose thresholds could not tell
    const Walk* walk
    const Block* block
    const Tree* trees
    bint is_last  # of its round


cdef inline const stored* split_of(
    const Lanes* lanes, const stored* splits, size_t at, bint is_one_tree
) noexcept nogil:
    return (splits if is_one_tree else <const stored*>lanes.splits[at]) + <uint32_t>lanes.links[at]


cdef inline void prefetch_splits(
    const Lanes* lanes, const stored* splits, size_t first, bint is_one_tree
) noexcept nogil:
    cdef size_t i
    if is_one_tree:
        for i in range(LANES):
            prefetch(split_of(lanes, splits, first + i, True))
    else:
        for i in range(LANES):
            prefetch(split_of(lanes, splits, first + i, False))


cdef inline void fetch_splits(
    Step* step, const stored* splits, const Lanes* lanes, bint is_one_tree
) noexcept nogil:
    """A loop of its own keeps the chains of loads short, so that more of them overlap."""
    cdef const Walk* walk = step.walk
    cdef Py_ssize_t first = 0, count = lanes.count, i
    cdef int shift = walk.column_bits, bits = step.trees.splits.column_bits
    cdef ints columns = all_ints(FEATURE_MASK if stored is Node else (1 << bits) - 1)
    # Each tree has its own copy of rows with categories.
    cdef ints rows = all_ints((MAX_LANES if walk.forest.n_categories else 1 << walk.row_bits) - 1)
    cdef ints row_bytes = all_ints(walk.row_bytes)
    cdef const void* records[LANES]
    cdef Nodes* nodes = <Nodes*>step.nodes
    while first < count:
        for i in range(LANES):
            records[i] = split_of(lanes, splits, first + i, is_one_tree)
            stay_scalar()
        if stored is Node:
            transpose_records(records, <ints*>nodes)
        else:
            transpose_pairs(records, <ints*>nodes)
        vector_at(step.cells, first)[0] = (
            (vector_at(lanes.ids, first)[0] & rows) * row_bytes
            + ((nodes.features & columns) << shift)
        )
        first, nodes = first + LANES, nodes + 1


cdef inline void take_sides(
    Step* step, const stored* splits, Lanes* lanes, bint is_last, bint prefetches,
    const switch* has_lookups,
) noexcept nogil:
    """Moves each lane to a child, with no branch."""
    cdef const uint8_t* tile = <const uint8_t*>step.block.tile
    cdef size_t first = 0, count = lanes.count, ahead = 0
    cdef int bits = step.trees.splits.column_bits
    cdef bint is_one_tree = step.walk.together == 1
    cdef const Nodes* nodes = <const Nodes*>step.nodes
    cdef floats values
    cdef ints links, right, children, arrivals, flags
    while first < count:
        values = as_floats(gather_by_id(tile, step.cells + first, 1, 1))
        links, right = vector_at(lanes.links, first)[0], lanes_going_right(nodes, values)
        if stored is Node:
            children = lanes_steps(nodes, right)
            arrivals = ints_if_equal(children, all_ints(0), all_ints(-1), all_ints(0))
            children = links + children - (arrivals & right)
        else:
            children = compact_children(nodes.features, bits, right)
            arrivals = compact_arrivals(nodes.features, right)
        if is_last:
            children = children | (arrivals & all_ints(leaf_link(0)))
        else:
            children = ints_if_greater(all_ints(0), arrivals, links, children)
        if switch is On:
            flags = lanes_needing_lookups(nodes, values)
            children = ints_if_equal(flags, all_ints(0), children, links)
            step.waiting[first // LANES] = flagged_lanes(flags)
        vector_at(lanes.links, first)[0] = children
        if prefetches and first >= LAG:
            prefetch_splits(lanes, splits, ahead, is_one_tree)
            ahead += LANES
        first, nodes = first + LANES, nodes + 1
    while prefetches and ahead < count:
        prefetch_splits(lanes, splits, ahead, is_one_tree)
        ahead += LANES
    if switch is On:
        memset(step.waiting + first // LANES, 0, 8)


cdef inline void step_by_lookups(const Step* step, Lanes* lanes) noexcept nogil:
    """Doing this after the vector loop, not inside it, saves a mispredicted branch a vector."""
    cdef const Walk* walk = step.walk
    cdef const uint8_t* tile = <const uint8_t*>step.block.tile
    cdef size_t start = 0, count = lanes.count, at, tree, side
    cdef const Splits* splits
    cdef Py_ssize_t number
    cdef Node split
    cdef uint64_t bits
    cdef int32_t child
    cdef float place
    while start < count:
        memcpy(&bits, step.waiting + start // LANES, 8)
        while bits:
            at = <unsigned>lowest_bit(bits)
            at, bits = start + (at if LANES == 8 else at // 8 * LANES + at % 8), bits & (bits - 1)
            if at >= count:
                return
            tree = lanes.ids[at] >> walk.row_bits
            splits = &step.trees[tree].splits
            number = read_split(splits.nodes, splits.column_bits, lanes.links[at], &split)
            if unlikely(not split.feature >> REORDERED_BIT & 1):
                side = exact_side(
                    walk.cells, splits, number, split.feature,
                    step.block.start + lanes.ids[at] - (tree << walk.row_bits),
                )
            else:
                memcpy(&place, tile + step.cells[at], 4)
                side = reordered_side(&splits.orders, word_at(<const uint8_t*>&split), place)
            child = split.children[side]
            lanes.links[at] = child if step.is_last | (child >= 0) else lanes.links[at]
        start += 8 * LANES


cdef inline void take_round(
    Step* step, const stored* splits, Lanes* lanes, int n_steps, bint has_lookups
) noexcept nogil:
    cdef bint is_one_tree = step.walk.together == 1, is_cold = step.walk.is_cold
    cdef Py_ssize_t first = 0, i
    # Spare lanes fill the last vector.
    vector_at(lanes.links, lanes.count)[0] = vector_at(lanes.ids, lanes.count)[0] = all_ints(0)
    if not is_one_tree:
        for i in range(LANES):
            lanes.splits[lanes.count + i] = splits
    while is_cold and first < lanes.count:
        prefetch_splits(lanes, splits, first, is_one_tree)
        first += LANES
    for i in range(n_steps):
        step.is_last = i == n_steps - 1
        if is_one_tree:
            fetch_splits(step, splits, lanes, True)
            prefetch_some(lanes)
        else:
            fetch_splits(step, splits, lanes, False)
        if has_lookups:
            take_sides(step, splits, lanes, step.is_last, is_cold & ~step.is_last, <const On*>NULL)
            step_by_lookups(step, lanes)
        elif step.is_last:
            take_sides(step, splits, lanes, True, False, <const Off*>NULL)
        elif is_cold:
            take_sides(step, splits, lanes, False, True, <const Off*>NULL)
        else:
            take_sides(step, splits, lanes, False, False, <const Off*>NULL)


cdef inline int descend(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, int n_steps,
    bint has_lookups,
) except -1 nogil:
    """Finds the lanes' leaves. The first round has `n_steps`: none if a lane has arrived."""
    cdef const Splits* splits = &trees.splits
    cdef Arrivals arrivals
    cdef Step step
    cdef Py_ssize_t i
    step.walk, step.block, step.trees = walk, block, trees
    arrivals.count = 0
    while lanes.count:
        if n_steps and splits.column_bits:
            take_round(&step, <const CompactNode*>splits.nodes, lanes, n_steps, has_lookups)
        elif n_steps:
            take_round(&step, splits.nodes, lanes, n_steps, has_lookups)
        lanes.n_steps += n_steps * (lanes.count + 4 * PADDING)
        if unlikely(lanes.n_steps > INTERRUPT_STEPS):
            lanes.n_steps = 0
            check_interrupt()
        drop_arrivals(lanes, &arrivals)
        if walk.together > 1:
            for i in range(lanes.count):
                lanes.splits[i] = trees[lanes.ids[i] >> walk.row_bits].splits.nodes
                stay_scalar()
        n_steps = min(<int>LATER_STEPS, 1 + bit_length(splits.count) // 2)
    note_leaves(&arrivals, lanes)
    return 0
