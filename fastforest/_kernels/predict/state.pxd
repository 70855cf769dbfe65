"""The structs of one walk. A lane is one row in one tree."""
from libc.stdint cimport int32_t, uint8_t, uint32_t

from ..base.lanes cimport PADDING
from ..base.table cimport Cells
from ..trees.sides cimport Leaves, Splits

cdef enum:
    LANE_BITS = 8
    MAX_LANES = 1 << LANE_BITS
    IN_BAG = 0x7FFFFFFF  # the leaf of a row that a tree must leave out
    N_SPANS = 3

cdef enum Output:  # what a walk gives
    SUMS, VALUES, LEAVES

cdef enum TileLayout:
    IN_PLACE, BY_ROWS, BY_COLUMNS

cdef struct Tree:
    Splits splits
    Leaves leaves
    Py_ssize_t n_values  # rows of the leaves' values; 0 if every label is a class

cdef struct Category:
    int32_t column, n_codes

cdef struct Forest:
    Tree* trees
    Category* categories
    Py_ssize_t n_trees, n_columns, n_categories, width
    const int32_t* used  # the columns that are read, or NULL for all
    Py_ssize_t n_used
    Py_ssize_t size  # of its nodes, in bytes
    bint is_large  # its nodes do not fit the cache
    bint has_exact, has_later_orders, has_lone_leaves

cdef struct Block:  # of rows
    float* tile
    int32_t* codes  # of the category columns, which each tree reads in its own order
    Py_ssize_t start, count

cdef struct Walk:
    const Forest* forest
    const Cells* cells
    Py_ssize_t start, stop
    int row_bits  # of the rows in a block
    Py_ssize_t n_blocks  # that are held at once
    Py_ssize_t together  # trees that a block walks at once
    bint is_cold  # the trees' nodes are unlikely to be in the cache
    TileLayout layout
    uint32_t row_bytes  # a tile's cell is at row * row_bytes + (column << column_bits)
    int column_bits
    Output output
    void* out
    const uint8_t* in_bag  # a row of bits for each tree; or NULL
    Py_ssize_t bag_bytes

cdef struct Span:  # of memory
    const char* start
    const char* stop

cdef struct Lanes:  # a lane's id is the tree's index << row_bits, plus the row's
    int32_t links[MAX_LANES + PADDING]  # of the lanes still on their way
    int32_t ids[MAX_LANES + PADDING]
    const void* splits[MAX_LANES + PADDING]  # of each one's tree, if they are in several
    int32_t leaves[MAX_LANES + PADDING]  # by id, once they have arrived
    Py_ssize_t count
    Span upcoming[N_SPANS]  # parts of a later tree, to prefetch meanwhile
    size_t n_steps  # since the last look for Ctrl-C

cdef struct Step:
    int32_t nodes[4 * MAX_LANES]  # the lanes' splits, as `Nodes`; compact ones fill half of each
    # Where in the tile the values are that they compare. Then, whether each tied with an exact one.
    uint32_t cells[MAX_LANES]
    const Walk* walk
    const Block* block
    const Tree* trees
    bint has_exact, has_later_orders
