"""The routing node of a finished tree, and the one definition of which way a row goes.

A tree of n splits is n nodes in left-to-right order, so node i lies between leaves i and i + 1.
"""
from libc.stdint cimport int32_t, int64_t, uint32_t

from .lanes cimport (
    all_ints, floats, ints, ints_at_least, ints_if_floats_equal, ints_if_floats_greater,
)
from .table cimport Exact

cdef struct Node:
    float threshold
    uint32_t feature  # the column, with the three flags below
    int32_t children[2]  # how far away each child is; 0 is leaf i on the left, i + 1 on the right

cdef struct Nodes:  # one in each lane
    floats thresholds
    ints features, left, right

cdef struct ExactThreshold:  # for a node whose cut float32 cannot place
    int64_t node
    Exact threshold

cdef enum:
    FEATURE_MASK = (1 << 24) - 1
    REORDERED_BIT = 29  # the threshold is an int32, for `reordered_side` in orders.pxd
    EXACT_BIT = 30  # the node has an ExactThreshold, and its own is that one rounded
    MISSING_RIGHT_BIT = 31


cdef inline uint32_t goes_right(const Node* node, float value) noexcept nogil:
    """The side for a value rounded to float32. It holds unless `needs_lookup`."""
    return (value > node.threshold) | ((value != value) & (node.feature >> MISSING_RIGHT_BIT))


cdef inline ints lanes_going_right(const Nodes* nodes, floats values) noexcept nogil:
    """As `goes_right`, with all bits set in the lanes that do."""
    cdef ints above = ints_if_floats_greater(values, nodes.thresholds, all_ints(-1), all_ints(0))
    return above | ints_if_floats_equal(
        values, values, all_ints(0), nodes.features >> <int>MISSING_RIGHT_BIT
    )


cdef inline ints lanes_steps(const Nodes* nodes, ints right) noexcept nogil:
    """How far each lane is from its child on that side."""
    return (nodes.right & right) | (nodes.left & ~right)


cdef inline bint needs_lookup(const Node* node, float value) noexcept nogil:
    """Whether the side depends on the full value, or on a later order of levels."""
    return node.feature & (1U << REORDERED_BIT | <uint32_t>(value == node.threshold) << EXACT_BIT)


cdef inline ints lanes_needing_lookups(const Nodes* nodes, floats values) noexcept nogil:
    """As `needs_lookup`, with a flag in the lanes that do, and 0 in the others."""
    cdef ints flags = all_ints(1 << REORDERED_BIT) | ints_if_floats_equal(
        values, nodes.thresholds, all_ints(1 << EXACT_BIT), all_ints(0)
    )
    return nodes.features & flags


cdef inline unsigned flagged_lanes(ints flags) noexcept nogil:
    return ints_at_least(flags, all_ints(1))


cdef inline uint32_t exceeds(Exact value, Exact threshold) noexcept nogil:
    return value.value > threshold.value or (
        value.value == threshold.value and value.residual > threshold.residual
    )
