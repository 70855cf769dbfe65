"""Moves lanes down their trees. All take a step before any takes the next, so misses overlap.

Steps come in rounds. A lane whose next child is a leaf stays at its split until the last one.
"""
from libc.stdint cimport uint8_t, uint32_t

from ..base.arrays cimport check_interrupt
from ..base.lanes cimport (
    LANES, PADDING, Off, On, all_ints, as_floats, bit_length, floats, gather_by_id, ints,
    ints_if_equal, ints_if_greater, prefetch, stay_scalar, switch, transpose_pairs,
    transpose_records,
)
from ..base.memory cimport unlikely
from ..base.nodes cimport (
    EXACT_BIT, FEATURE_MASK, Node, Nodes, flagged_lanes, lanes_going_right, lanes_needing_lookups,
    lanes_steps,
)
from ..trees.compact cimport CompactNode, compact_arrivals, compact_children, leaf_link
from ..trees.sides cimport Splits
from .arrivals cimport Arrivals, drop_arrivals, note_leaves, vector_at
from .lookups cimport apply_later_orders, break_ties
from .prefetching cimport prefetch_leaf, prefetch_some
from .state cimport MAX_LANES, Block, Lanes, Step, Tree, Walk

cdef enum:
    LATER_STEPS = 3  # in each round after the first
    LAG = 16  # lanes between a step and its prefetch, which would otherwise wait for it
    INTERRUPT_STEPS = 1 << 25  # of lanes, between two looks for Ctrl-C: some 30 ms

ctypedef fused stored:
    CompactNode
    Node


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
    const switch* has_exact,
) noexcept nogil:
    """Moves each lane to a child, with no branch."""
    cdef const uint8_t* tile = <const uint8_t*>step.block.tile
    cdef size_t first = 0, count = lanes.count, ahead = 0
    cdef int bits = step.trees.splits.column_bits
    cdef bint is_one_tree = step.walk.together == 1
    cdef const Nodes* nodes = <const Nodes*>step.nodes
    cdef floats values
    cdef ints links, right, children, arrivals, ties, any_ties = all_ints(0)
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
            ties = lanes_needing_lookups(nodes, values) & all_ints(1 << EXACT_BIT)
            children = ints_if_equal(ties, all_ints(0), children, links)
            any_ties = any_ties | ties
            vector_at(step.cells, first)[0] = ties
        vector_at(lanes.links, first)[0] = children
        if prefetches and first >= LAG:
            prefetch_splits(lanes, splits, ahead, is_one_tree)
            ahead += LANES
        first, nodes = first + LANES, nodes + 1
    while prefetches and ahead < count:
        prefetch_splits(lanes, splits, ahead, is_one_tree)
        ahead += LANES
    if switch is On and flagged_lanes(any_ties):
        break_ties(step, lanes, is_last)


cdef inline void take_round(
    Step* step, const stored* splits, Lanes* lanes, int n_steps
) noexcept nogil:
    cdef bint is_one_tree = step.walk.together == 1, is_cold = step.walk.is_cold, is_last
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
        is_last = i == n_steps - 1
        if is_one_tree:
            fetch_splits(step, splits, lanes, True)
            prefetch_some(lanes)
        else:
            fetch_splits(step, splits, lanes, False)
        if step.has_later_orders and is_one_tree:
            apply_later_orders(step, lanes, True)
        elif step.has_later_orders:
            apply_later_orders(step, lanes, False)
        if step.has_exact:
            take_sides(step, splits, lanes, is_last, is_cold and not is_last, <const On*>NULL)
        elif is_last:
            take_sides(step, splits, lanes, True, False, <const Off*>NULL)
        elif is_cold:
            take_sides(step, splits, lanes, False, True, <const Off*>NULL)
        else:
            take_sides(step, splits, lanes, False, False, <const Off*>NULL)


cdef inline int descend(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, int n_steps
) except -1 nogil:
    """Finds the lanes' leaves. The first round has `n_steps`: none if a lane has arrived."""
    cdef const Splits* splits = &trees.splits
    cdef Arrivals arrivals
    cdef Step step
    cdef Py_ssize_t earlier, i
    step.walk, step.block, step.trees = walk, block, trees
    step.has_exact, step.has_later_orders = walk.forest.has_exact, walk.forest.has_later_orders
    if walk.together == 1:
        step.has_exact, step.has_later_orders = splits.n_exact > 0, splits.orders.lookup_at != NULL
    arrivals.count = 0
    while lanes.count:
        if n_steps and splits.column_bits:
            take_round(&step, <const CompactNode*>splits.nodes, lanes, n_steps)
        elif n_steps:
            take_round(&step, splits.nodes, lanes, n_steps)
        lanes.n_steps += n_steps * (lanes.count + 4 * PADDING)
        if unlikely(lanes.n_steps > INTERRUPT_STEPS):
            lanes.n_steps = 0
            check_interrupt()
        earlier = arrivals.count
        drop_arrivals(lanes, &arrivals)
        if walk.is_cold:
            for i in range(earlier, arrivals.count):
                prefetch_leaf(&trees[arrivals.ids[i] >> walk.row_bits].leaves, arrivals.links[i])
        if walk.together > 1:
            for i in range(lanes.count):
                lanes.splits[i] = trees[lanes.ids[i] >> walk.row_bits].splits.nodes
                stay_scalar()
        n_steps = min(<int>LATER_STEPS, 1 + bit_length(splits.count) // 2)
    note_leaves(&arrivals, lanes)
    return 0
