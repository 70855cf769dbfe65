"""A tree's top is its most visited splits, through which bitsets.pxd takes many rows at once.

A top's exits are numbered from left to right, so its split i lies between exits i and i + 1.
"""
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from .state cimport Forest

cdef enum:
    EXIT_BITS = 8
    MAX_EXITS = 1 << EXIT_BITS
    TOP_TREES = 120  # that share their thresholds; with more, a bitset's number passes 16 bits
    COUNTED_DEPTH = 4  # levels of a search that vectors replace, by counting the keys below
    # A split's `before` and `after` count from these two, and then through the top's splits.
    ALL_ROWS = 0
    NO_ROWS = 1
    FIRST_SPLIT = 2

cdef struct TopSplit:
    uint16_t threshold  # its place among those of all the tops
    uint16_t before, after  # its nearest ancestors to the left and to the right

cdef struct Top:
    int32_t n_splits
    TopSplit splits[MAX_EXITS]  # parents first
    uint8_t in_order[MAX_EXITS]  # the indices of those, from left to right
    int32_t exits[MAX_EXITS]  # links

cdef struct TopColumn:
    int32_t column
    # Its thresholds ascend, in `count` places after place `first`. That is a multiple of four.
    int32_t first, count
    int depth
    const uint32_t* keys  # of those, from index 1, as a complete search tree of that depth

cdef struct Tops:  # of a group of trees
    Py_ssize_t first_tree, n_trees, n_columns, n_places, n_bitsets
    const Top* tops
    const TopColumn* columns
    const uint8_t* missing_right  # by place
    const double** leaf_values  # trees x exits, if each top is a whole tree; or NULL


cdef class ForestTops:
    cdef Tops* groups  # of trees, in their order
    cdef Py_ssize_t n_groups  # 0 if tops would save no time
    cdef list kept

    cdef void* allocate(self, size_t size) except NULL


cdef ForestTops index_tops(const Forest* forest, tuple trees, n_codes)


cdef inline uint32_t ordered_key(float value) noexcept nogil:
    """Keys compare as their values do. That of NaN is the least."""
    cdef float zero_signless = value + <float>0
    cdef int32_t bits = (<int32_t*>&zero_signless)[0]
    return (bits ^ (bits >> 31 | <int32_t>0x80000000U)) & -<int32_t>(value == value)
