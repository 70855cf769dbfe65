"""Moves lanes down their trees. All take a step before any takes the next, so misses overlap."""
from libc.stdint cimport uint32_t, uintptr_t

from ..lanes cimport BATCH, On, prefetch, switch, word_at
from ..nodes cimport Node, goes_right, needs_exact_value
from ..sides cimport exact_side
from .state cimport MAX_LANES, Block, Lanes, Place, Tree, Walk

cdef enum:
    LATER_STEPS = 4  # between two looks at which lanes have arrived; 3 and 6 were no faster
    MOVING = 2  # in a lane's mark, above its last side


cdef inline void take_step(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, bint maybe_missing,
    bint any_exact, bint marks,
) noexcept nogil:
    """A lane above its leaf stays where it is, so no branch or store waits for a comparison."""
    cdef const float* tile = block.tile
    cdef int tile_bits = walk.tile_bits
    cdef Py_ssize_t i, step, side, lane
    cdef const Node* node
    cdef float value
    for i in range(lanes.count):
        node = lanes.nodes[i]
        value = (tile + lanes.places[i].row)[node.feature << tile_bits]
        side = goes_right(node, value, maybe_missing)
        if any_exact and needs_exact_value(node, value):
            lane = lanes.places[i].lane
            side = exact_side(
                walk.cells, &trees[lane >> walk.row_bits].splits, node,
                block.start + (lane & ((1 << walk.row_bits) - 1)),
            )
        step = node.children[side]
        lanes.nodes[i] = node + step
        prefetch(node + step)
        if marks:
            lanes.marks[i] = side + MOVING * (step != 0)


cdef inline void drop_arrivals(Lanes* lanes) noexcept nogil:
    """Notes where each lane is, and keeps the moving ones."""
    cdef const Node* nodes[BATCH]
    cdef Place places[BATCH]
    cdef uint32_t marks
    cdef Py_ssize_t start = 0, kept = 0, i
    for i in range(lanes.count, lanes.count + BATCH):
        lanes.marks[i], lanes.places[i] = 0, Place(0, MAX_LANES)
    while start < lanes.count:
        marks = word_at(lanes.marks + start)
        for i in range(BATCH):
            nodes[i] = lanes.nodes[start + i]
            places[i] = lanes.places[start + i]
        for i in range(BATCH):
            lanes.ends[places[i].lane] = <uintptr_t>nodes[i] + (marks & 1)
            lanes.nodes[kept], lanes.places[kept] = nodes[i], places[i]
            kept += marks // MOVING & 1
            marks >>= 8
        start += BATCH
    lanes.count = kept


cdef inline void descend(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, int steps,
    bint maybe_missing, const switch* any_exact,
) noexcept nogil:
    """Until all have arrived. The first look comes after `steps`."""
    cdef int _
    while lanes.count:
        for _ in range(steps - 1):
            take_step(walk, block, trees, lanes, maybe_missing, switch is On, False)
        take_step(walk, block, trees, lanes, maybe_missing, switch is On, True)
        drop_arrivals(lanes)
        steps = LATER_STEPS
