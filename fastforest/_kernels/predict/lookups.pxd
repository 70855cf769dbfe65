"""The lanes whose thresholds cannot tell their side, one at a time.

Doing this outside a step's vector loops saves a mispredicted branch a vector.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ..base.lanes cimport LANES, all_ints, lowest_bit
from ..base.nodes cimport REORDERED_BIT, Node, Nodes, flagged_lanes
from ..categories.orders cimport Orders, reordered_side
from ..trees.compact cimport read_split
from ..trees.sides cimport Splits, exact_side
from .state cimport Lanes, Step


cdef inline void apply_later_orders(
    Step* step, const Lanes* lanes, bint is_one_tree
) noexcept nogil:
    """Gives each lane at a split on a later order a threshold that sends it the right way."""
    cdef const uint8_t* tile = <const uint8_t*>step.block.tile
    cdef const Nodes* nodes = <const Nodes*>step.nodes
    cdef size_t start = 0, count = lanes.count, first, at
    cdef Orders orders = step.trees.splits.orders
    cdef float[2] thresholds = [INFINITY, -INFINITY]
    cdef int32_t* cut
    cdef uint64_t bits
    cdef float place
    while start < count:
        bits, first = 0, start
        while first < min(count, start + 64):
            bits |= <uint64_t>flagged_lanes(
                nodes[first // LANES].features & all_ints(1 << REORDERED_BIT)
            ) << (first - start)
            first += LANES
        while bits:
            at, bits = start + <unsigned>lowest_bit(bits), bits & (bits - 1)
            if not is_one_tree:
                orders = step.trees[lanes.ids[at] >> step.walk.row_bits].splits.orders
            cut = step.nodes + 4 * at - 3 * (at % LANES)
            memcpy(&place, tile + step.cells[at], 4)
            memcpy(cut, thresholds + reordered_side(&orders, cut[0], place), 4)
        start += 64


cdef inline void break_ties(const Step* step, Lanes* lanes, bint is_last) noexcept nogil:
    """Moves the lanes whose float32 equalled an exact split's, which the step left there."""
    cdef int row_bits = step.walk.row_bits
    cdef Py_ssize_t at, tree, row, number
    cdef const Splits* splits
    cdef int32_t child
    cdef Node split
    for at in range(lanes.count):
        if step.cells[at]:
            tree = lanes.ids[at] >> row_bits
            row = step.block.start + lanes.ids[at] - (tree << row_bits)
            splits = &step.trees[tree].splits
            number = read_split(splits.nodes, splits.column_bits, lanes.links[at], &split)
            child = split.children[exact_side(step.walk.cells, splits, number, split.feature, row)]
            if is_last or child >= 0:
                lanes.links[at] = child
