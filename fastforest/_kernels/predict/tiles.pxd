"""Gives the walk a block of rows as a float32 tile, whatever form they came in."""
from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from ..base.lanes cimport bit_length
from ..base.table cimport FLOAT32, Cells, Column, code_of, column_at, read_values
from ..categories.orders cimport Lookup, first_place
from ..trees.sides cimport splits_on
from .state cimport (
    BY_COLUMNS, BY_ROWS, IN_PLACE, LANE_BITS, MAX_LANES, Block, Category, Forest, TileLayout, Tree,
    Walk,
)

cdef enum:
    TILE_BUDGET = 1 << 21  # cells: the more rows meet a tree at once, the less it is fetched
    # Past this many columns a row costs more to fetch than its path, so the tile stays in the L2
    # cache and the trees do not. That halved the time on 784 columns.
    WIDE_COLUMNS = 64
    WIDE_BUDGET = 1 << 17
    MAX_BLOCKS = 256  # which bounds the memory for exits from tops
    CACHED_BLOCKS = 8  # for trees that stay in the cache, so that the rows do too
    MIN_WIDE_ROWS = 32
    ROW_WISE = 4  # are always read along the row, which saves a call for each column
    CELL_BITS = 2  # a float32 has four bytes


cdef inline TileLayout choose_layout(const Walk* walk) noexcept nogil:
    """A tile runs the way the table does. Categories need columns, which each tree rewrites."""
    cdef const Cells* cells = walk.cells
    if cells.starts != NULL or cells.columns != NULL or walk.forest.n_categories:
        return BY_COLUMNS
    if (
        cells.first.kind == FLOAT32 and cells.column_stride == sizeof(float)
        and 0 <= cells.first.stride <= INT32_MAX // MAX_LANES
    ):
        return IN_PLACE
    if walk.forest.used == NULL and (
        cells.column_stride <= cells.first.stride or walk.stop - walk.start <= ROW_WISE
    ):
        return BY_ROWS
    return BY_COLUMNS


cdef inline Py_ssize_t tile_size(const Walk* walk) noexcept nogil:
    if walk.layout == BY_COLUMNS:
        return walk.forest.n_columns << (walk.column_bits - CELL_BITS)
    return walk.forest.n_columns << walk.row_bits


cdef inline void plan_tiles(Walk* walk) noexcept nogil:
    """Chooses the shape of a block and of its tile, and how many to hold at once."""
    cdef const Forest* forest = walk.forest
    cdef Py_ssize_t budget = TILE_BUDGET, last = walk.stop - walk.start - 1
    if forest.n_columns > WIDE_COLUMNS and walk.cells.starts == NULL:
        budget = max(<Py_ssize_t>WIDE_BUDGET, min(budget, forest.n_columns * MIN_WIDE_ROWS))
    cdef int most_bits = min(<int>LANE_BITS, bit_length(budget // forest.n_columns | 1) - 1)
    cdef int copy_bits = 0
    walk.row_bits = min(most_bits, bit_length(last))
    walk.together = MAX_LANES >> walk.row_bits
    if forest.n_categories:  # each of the trees needs its own copy of the rows
        copy_bits = min(most_bits - walk.row_bits, bit_length(forest.n_trees - 1))
        walk.together = 1 << copy_bits
    walk.layout = choose_layout(walk)
    walk.row_bytes, walk.column_bits = sizeof(float), CELL_BITS
    if walk.layout == BY_COLUMNS:
        walk.column_bits += walk.row_bits + copy_bits
    elif walk.layout == BY_ROWS:
        walk.row_bytes *= forest.n_columns
    else:
        walk.row_bytes = walk.cells.first.stride
    cdef Py_ssize_t most = min(<Py_ssize_t>MAX_BLOCKS, (last >> walk.row_bits) + 1)
    if not forest.is_large:
        most = min(most, <Py_ssize_t>CACHED_BLOCKS)
    walk.n_blocks = max(<Py_ssize_t>1, min(budget // tile_size(walk), most))


cdef inline float* tile_column(const Walk* walk, float* tile, size_t column) noexcept nogil:
    return tile + (column << (walk.column_bits - CELL_BITS))


cdef inline void tile_dense(const Walk* walk, Block* block) noexcept nogil:
    cdef const Cells* cells = walk.cells
    cdef const Forest* forest = walk.forest
    cdef Py_ssize_t index, column
    cdef Column row = cells.first
    if walk.layout == IN_PLACE:
        block.tile = <float*>(row.data + block.start * row.stride)
    elif walk.layout == BY_ROWS:
        row.stride = cells.column_stride
        for index in range(block.count):
            row.data = cells.first.data + (block.start + index) * cells.first.stride
            read_values(row, 0, cells.n_columns, block.tile + index * cells.n_columns, 1)
    else:
        for index in range(forest.n_used):
            column = index if forest.used == NULL else forest.used[index]
            read_values(
                column_at(cells, column), block.start, block.count,
                tile_column(walk, block.tile, column), 1,
            )


cdef inline void tile_stored(const Walk* walk, Block* block, bint erase) noexcept nogil:
    cdef const Cells* cells = walk.cells
    cdef Py_ssize_t i
    cdef int64_t entry
    cdef float value = 0
    for i in range(block.count):
        for entry in range(cells.starts[block.start + i], cells.starts[block.start + i + 1]):
            if not erase:
                read_values(cells.first, entry, 1, &value, 1)
            tile_column(walk, block.tile, cells.indices[entry])[i] = value


cdef inline void take_codes(const Walk* walk, Block* block) noexcept nogil:
    """Keeps the codes aside, and gives each tree of a pass its own copy of the rows."""
    cdef Py_ssize_t n_rows = 1 << walk.row_bits, index, i
    cdef Category category
    cdef float* values
    for index in range(walk.forest.n_categories):
        category = walk.forest.categories[index]
        values = tile_column(walk, block.tile, category.column)
        for i in range(block.count):
            block.codes[index * n_rows + i] = code_of(values[i], category.n_codes)
    if walk.together > 1:
        for index in range(walk.forest.n_columns):
            values = tile_column(walk, block.tile, index)
            for i in range(n_rows, n_rows * walk.together):
                values[i] = values[i & (n_rows - 1)]


cdef inline void order_categories(
    const Walk* walk, const Block* block, const Tree* tree, float* tile
) noexcept nogil:
    """Writes each level's place in the tree's first order."""
    cdef Py_ssize_t count = block.count, index, i
    cdef int32_t places[MAX_LANES]
    cdef const int32_t* codes
    cdef float* values
    cdef Lookup lookup
    for index in range(walk.forest.n_categories):
        if splits_on(&tree.splits, index):
            values = tile_column(walk, tile, walk.forest.categories[index].column)
            codes = block.codes + (index << walk.row_bits)
            lookup = tree.splits.orders.lookups[index]
            if lookup.shift:
                for i in range(count):
                    values[i] = first_place(&lookup, codes[i])
                continue
            for i in range(count):  # two loops, so that the second compiles to vectors
                places[i] = lookup.table[codes[i]]
            for i in range(count):
                values[i] = <float>places[i] if places[i] >= 0 else <float>NAN
