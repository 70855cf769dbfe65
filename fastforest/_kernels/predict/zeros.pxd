"""Sparse rows mostly follow the path of an empty row, which is long. They take it together."""
from libc.stdint cimport int32_t, uint32_t

from ..base.lanes cimport LANES, all_floats, all_ints, floats, ints_equal, lowest_bit
from ..base.nodes cimport (
    EXACT_BIT, FEATURE_MASK, Node, Nodes, flagged_lanes, goes_right, lanes_going_right,
    lanes_needing_lookups,
)
from ..trees.compact cimport read_split
from ..trees.sides cimport Splits
from .state cimport MAX_LANES, Block, Walk
from .tiles cimport tile_column

cdef enum:
    WORD_BITS = 5
    WORD = 1 << WORD_BITS  # rows compared between two branches: the fewest that a tile must hold
    N_WORDS = MAX_LANES >> WORD_BITS
    LEAST_SHARE = 16  # of the block's rows: fewer move faster in lanes of their own


cdef inline uint32_t rows_leaving(const Node* node, int side, const floats* values) noexcept nogil:
    """A bit for each of a word of rows that does not surely take that side."""
    cdef Nodes nodes
    cdef uint32_t rows = 0
    cdef int i
    nodes.thresholds, nodes.features = all_floats(node.threshold), all_ints(node.feature)
    for i in range(WORD // LANES):
        rows |= ints_equal(lanes_going_right(&nodes, values[i]), all_ints(side - 1)) << (i * LANES)
    if node.feature >> EXACT_BIT & 1:
        for i in range(WORD // LANES):
            rows |= flagged_lanes(lanes_needing_lookups(&nodes, values[i])) << (i * LANES)
    return rows


cdef inline size_t follow_zeros(
    const Walk* walk, const Block* block, const Splits* splits, int32_t link, int32_t* departures
) noexcept nogil:
    """Finds a link from which each row must walk on alone. Returns the steps that they shared."""
    cdef uint32_t staying[N_WORDS]
    cdef Py_ssize_t n_words = (block.count + WORD - 1) // WORD, n_staying = block.count, i
    cdef const float* values
    cdef uint32_t leaving
    cdef Node node
    cdef size_t n_steps = 0, side
    for i in range(n_words):
        staying[i] = (1ULL << min(<Py_ssize_t>WORD, block.count - i * WORD)) - 1
    while link >= 0 and n_staying * LEAST_SHARE > block.count:
        read_split(splits.nodes, splits.column_bits, link, &node)
        side = goes_right(&node, 0)
        values = tile_column(walk, block.tile, node.feature & FEATURE_MASK)
        for i in range(n_words):
            leaving = staying[i] & rows_leaving(&node, side, <const floats*>(values + i * WORD))
            staying[i] ^= leaving
            while leaving:
                departures[i * WORD + lowest_bit(leaving)] = link
                leaving &= leaving - 1
                n_staying -= 1
        link, n_steps = node.children[side], n_steps + 1
    for i in range(block.count):
        if staying[i // WORD] >> (i % WORD) & 1:
            departures[i] = link
    return n_steps
