"""A split in 8 bytes, as trees are kept and saved. A tree too large for that keeps its `Node`s.

One number finds both children (Karras, 2012): those of split i are at positions i and i + 1, and
if they are leaves, those are their numbers. The root is at position 0.
"""
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint32_t

from ..base.lanes cimport all_ints, ints, ints_if_greater
from ..base.nodes cimport Node

cdef struct CompactNode:
    float threshold
    uint32_t word  # from bit 0: the column, the split's number, the two bits below, a Node's flags

cdef enum:
    LEFT_LEAF_BIT = 27
    RIGHT_LEAF_BIT = 28
    FLAGS = -1 << 29
    FIELDS = (1 << LEFT_LEAF_BIT) - 1


# A link is a split's position, or `leaf_link` of a leaf's number, which is negative.
cdef inline int32_t leaf_link(int32_t leaf) noexcept nogil:
    return leaf | INT32_MIN


cdef inline int32_t leaf_of(int32_t link) noexcept nogil:
    return link & INT32_MAX


cdef inline int32_t root_link(int32_t n_splits, int32_t root, int column_bits) noexcept nogil:
    if n_splits == 0:
        return leaf_link(0)
    return 0 if column_bits else root


cdef inline int32_t read_split(
    const void* splits, int column_bits, uint32_t position, Node* split
) noexcept nogil:
    """Gives the split's number, and fills `split` with links for children.

    `splits` are `Node`s if `column_bits` is 0.
    """
    cdef uint32_t number = position, word, side
    if column_bits == 0:
        split[0] = (<const Node*>splits)[position]
        for side in range(2):
            word = split.children[side]
            split.children[side] = number + word if word else leaf_link(number + side)
        return number
    split.threshold = (<const CompactNode*>splits)[position].threshold
    word = (<const CompactNode*>splits)[position].word
    number = (word & FIELDS) >> column_bits
    split.feature = word & (FLAGS | (1 << column_bits) - 1)
    for side in range(2):
        split.children[side] = number + side | word >> (LEFT_LEAF_BIT + side) << 31
    return number


cdef inline ints compact_children(ints words, int column_bits, ints right) noexcept nogil:
    """Each lane's child's position or leaf. `right` has all bits set in the lanes that go right."""
    return ((words & all_ints(FIELDS)) >> column_bits) - right


cdef inline ints compact_arrivals(ints words, ints right) noexcept nogil:
    """Negative in the lanes whose child is a leaf."""
    return ints_if_greater(
        all_ints(0), right, words << <int>(31 - RIGHT_LEAF_BIT), words << <int>(31 - LEFT_LEAF_BIT)
    )


cdef inline void expand_nodes(
    const CompactNode* compact, int column_bits, Py_ssize_t count, Node* nodes
) noexcept nogil:
    """For splits whose numbers and children are all below `count`."""
    cdef Py_ssize_t position
    cdef int32_t number, side, child, other
    cdef Node split
    for position in range(count):
        number = read_split(compact, column_bits, position, &split)
        for side in range(2):
            child = split.children[side]
            other = (compact[max(child, 0)].word & FIELDS) >> column_bits
            split.children[side] = (other - number) & ~(child >> 31)
        nodes[number] = split
