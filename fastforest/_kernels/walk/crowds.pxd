"""While many rows of a block share a node, one vector comparison moves several of them.

That takes over the top of a tree, and the long path that most rows follow in a lopsided one.
"""
from libc.stdint cimport uint8_t, uint64_t, uintptr_t

from ..lanes cimport LANES, count_bits, floats, lowest_bit, stay_scalar
from ..nodes cimport EXACT_BIT, Node, lanes_going_right
from .state cimport MAX_LANES, Block, Lanes, Place, Tree, Walk

cdef enum:
    WORDS = MAX_LANES >> 6
    HALF_WORD = 32  # rows compared at a time: the smallest block that has crowds
    CROWD_SHARE = 6  # a crowd is this share of the block or more; 12 was 3% slower
    MAX_CROWDS = 2 * CROWD_SHARE  # waiting at once: they share no rows

cdef struct Crowd:  # rows of a block that are at one node
    const Node* node
    uint64_t rows[WORDS]


cdef inline Crowd all_rows(
    const Walk* walk, const Block* block, Py_ssize_t tree
) noexcept nogil:
    """The block's rows, less those in the tree's bag."""
    cdef Crowd crowd
    cdef Py_ssize_t word, i, left
    cdef const uint8_t* in_bag = walk.in_bag + tree * walk.bag_bytes
    crowd.node = walk.forest.trees[tree].splits.nodes + walk.forest.trees[tree].splits.root
    for word in range(WORDS):
        left = min(max(block.count - 64 * word, 0), 64)
        crowd.rows[word] = ~0ULL if left == 64 else (1ULL << left) - 1
    for i in range(0 if walk.in_bag == NULL else (block.count + 7) // 8):
        left = block.start - walk.start + 8 * i
        crowd.rows[i // 8] &= ~(<uint64_t>(in_bag[left >> 3] >> (left & 7)) << (8 * (i % 8)))
    return crowd


cdef inline void start_lanes(
    Lanes* lanes, const Tree* tree, Py_ssize_t count, Place first
) noexcept nogil:
    """Puts all of a block's rows at the root."""
    cdef Py_ssize_t row, start = lanes.count
    for row in range(count):
        lanes.nodes[start + row] = tree.splits.nodes + tree.splits.root
        lanes.places[start + row] = Place(first.row + row, first.lane + row)
        stay_scalar()
    lanes.count += count


cdef inline void join_lanes(Lanes* lanes, const Crowd* crowd, Place first) noexcept nogil:
    cdef Py_ssize_t word, row, count = lanes.count
    cdef uint64_t rows
    for word in range(WORDS):
        rows = crowd.rows[word]
        while rows:
            row = 64 * word + lowest_bit(rows)
            rows &= rows - 1
            lanes.nodes[count] = crowd.node
            lanes.places[count] = Place(first.row + row, first.lane + row)
            count += 1
    lanes.count = count


cdef inline void end_crowd(uintptr_t* ends, const Crowd* crowd, uintptr_t end) noexcept nogil:
    cdef Py_ssize_t word
    cdef uint64_t rows
    for word in range(WORDS):
        rows = crowd.rows[word]
        while rows:
            ends[64 * word + lowest_bit(rows)] = end
            rows &= rows - 1


cdef inline uint64_t rows_going_right(const Node* node, const float* values) noexcept nogil:
    cdef uint64_t right = 0
    cdef int i
    for i in range(HALF_WORD // LANES):
        right |= <uint64_t>lanes_going_right(node, (<const floats*>values)[i]) << (i * LANES)
    return right


cdef inline void part_crowds(
    const Walk* walk, const Block* block, const Crowd* root, Place first, Lanes* lanes
) noexcept nogil:
    """Follows the rows until they reach a leaf, or are few enough to take lanes."""
    cdef Crowd waiting[MAX_CROWDS]
    cdef Crowd* crowd
    cdef Crowd other
    cdef Py_ssize_t n_waiting = 1, word, side, size, least = block.count // CROWD_SHARE
    cdef const float* values
    cdef const Node* node
    cdef uint64_t right
    waiting[0] = root[0]
    while n_waiting:
        n_waiting -= 1
        crowd, node = &waiting[n_waiting], waiting[n_waiting].node
        if node.feature & (1U << EXACT_BIT):
            join_lanes(lanes, crowd, first)
            continue
        values = block.tile + first.row + (node.feature << walk.tile_bits)
        for word in range(WORDS):
            right = 0
            if 64 * word < block.count:
                right = rows_going_right(node, values + 64 * word)
            if 64 * word + HALF_WORD < block.count:
                right |= rows_going_right(node, values + 64 * word + HALF_WORD) << HALF_WORD
            other.rows[word] = crowd.rows[word] & right
            crowd.rows[word] &= ~right
        for side in range(2):
            if side:
                crowd = &other
            crowd.node, size = node + node.children[side], 0
            for word in range(WORDS):
                size += count_bits(crowd.rows[word])
            if size >= least and node.children[side]:
                if side:
                    waiting[n_waiting] = other
                n_waiting += 1
            elif size and node.children[side]:
                join_lanes(lanes, crowd, first)
            elif size:
                end_crowd(lanes.ends + first.lane, crowd, <uintptr_t>node + side)
