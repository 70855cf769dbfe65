"""The structs of one walk. A lane is one row in one tree."""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uintptr_t

from ..base.lanes cimport PADDING
from ..base.nodes cimport Node
from ..base.table cimport Cells
from .sides cimport Leaves, Splits

cdef enum:
    LANE_BITS = 8
    MAX_LANES = 1 << LANE_BITS

cdef enum Output:  # what a walk gives
    SUMS, VALUES, LEAVES

cdef enum TileLayout:
    IN_PLACE, BY_ROWS, BY_COLUMNS

cdef struct Tree:
    Splits splits
    Leaves leaves
    bint is_pure  # every leaf's label is a class

cdef struct Category:
    int32_t column, n_codes

cdef struct Forest:
    Tree* trees
    Category* categories
    Py_ssize_t n_trees, n_columns, n_categories, width
    const int32_t* used  # the columns that are read, or NULL for all
    Py_ssize_t n_used
    bint is_large  # its nodes do not fit the cache

cdef struct Block:  # of rows
    float* tile
    int32_t* codes  # of the category columns, which each tree reads in its own order
    Py_ssize_t start, count

cdef struct Walk:
    const Forest* forest
    const Cells* cells
    Py_ssize_t start, stop
    int row_bits  # of the rows in a block
    Py_ssize_t together  # trees that a block walks at once
    bint is_cold  # the trees' nodes are unlikely to be in the cache
    TileLayout layout
    uint32_t row_bytes  # a tile's cell is at row * row_bytes + (column << column_bits)
    int column_bits
    Output output
    void* out
    const uint8_t* in_bag  # a row of bits for each tree; or NULL
    Py_ssize_t bag_bytes

cdef struct LaneId:  # which row and tree a lane holds
    uint32_t row  # its first byte in the tile
    uint32_t lane  # the tree's index << row_bits, plus the row's

cdef struct Lanes:  # those still on their way
    const Node* nodes[MAX_LANES + PADDING]
    LaneId ids[MAX_LANES + PADDING]
    int32_t marks[MAX_LANES + PADDING]  # the last side taken, plus MOVING if not at a leaf
    uintptr_t ends[MAX_LANES + 1]  # by lane: its last node's address plus a side; or 0
    Py_ssize_t count
