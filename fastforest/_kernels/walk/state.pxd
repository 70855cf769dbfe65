"""The structs of one walk. A lane is one row in one tree."""
from libc.stdint cimport int32_t, uint8_t, uint16_t, uintptr_t

from ..lanes cimport BATCH
from ..nodes cimport Node
from ..sides cimport Leaves, Splits
from ..table cimport Cells

cdef enum:
    LANE_BITS = 8
    MAX_LANES = 1 << LANE_BITS

cdef enum Sink:  # what a walk gives
    SUMS, VALUES, LEAVES

cdef struct Tree:
    Splits splits
    Leaves leaves

cdef struct Category:
    int32_t column, first_code, n_codes

cdef struct Forest:
    Tree* trees
    Category* categories
    Py_ssize_t n_trees, n_columns, n_categories, width
    const int32_t* used  # the columns that are read, or NULL for all
    Py_ssize_t n_used

cdef struct Block:  # of rows
    float* tile
    int32_t* codes  # of the category columns, which each tree reads in its own order
    Py_ssize_t start, count
    bint has_missing

cdef struct Walk:
    const Forest* forest
    const Cells* cells
    Py_ssize_t start, stop
    int row_bits, tile_bits  # of the rows in a block, and of the tile's rows with their copies
    Sink sink
    void* out
    const uint8_t* in_bag  # a row of bits for each tree; or NULL
    Py_ssize_t bag_bytes

cdef struct Place:
    uint16_t row  # in the tile
    uint16_t lane  # tree by tree, and row by row

cdef struct Lanes:  # those still on their way
    Py_ssize_t count
    const Node* nodes[MAX_LANES + BATCH]
    Place places[MAX_LANES + BATCH]
    uint8_t marks[MAX_LANES + BATCH]
    uintptr_t ends[MAX_LANES + 1]  # by lane: its last node's address plus a side; or 0
