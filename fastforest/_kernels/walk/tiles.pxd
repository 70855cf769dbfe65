"""Copies a block of rows into a float32 tile, feature by feature, whatever form they came in."""
from libc.stdint cimport int32_t, int64_t

from ..sides cimport as_value
from ..table cimport Cells, Column, code_of, column_at, read_values
from .state cimport Block, Category, Forest, Tree, Walk

cdef enum:
    FEW_ROWS = 4  # are read along the row, which saves a call for each column


cdef inline void tile_columns(const Walk* walk, Block* block) noexcept nogil:
    cdef const Cells* cells = walk.cells
    cdef const Forest* forest = walk.forest
    cdef Py_ssize_t step = 1 << walk.tile_bits, i, index, column
    cdef float* values
    cdef Column row
    # With many more columns than trees, looking for missing values costs more than minding them.
    cdef bint looks = forest.n_used <= 2 * forest.n_trees
    cdef int missing = not looks
    if cells.columns == NULL and block.count <= FEW_ROWS and forest.used == NULL:
        for i in range(block.count):
            row = cells.first
            row.data, row.stride = row.data + (block.start + i) * row.stride, cells.column_stride
            read_values(row, 0, cells.n_columns, block.tile + i, step)
            for column in range(cells.n_columns if looks else 0):
                missing |= block.tile[column * step + i] != block.tile[column * step + i]
    else:
        for index in range(forest.n_used):
            column = index if forest.used == NULL else forest.used[index]
            values = block.tile + column * step
            read_values(column_at(cells, column), block.start, block.count, values, 1)
            for i in range(block.count if looks else 0):
                missing |= values[i] != values[i]
    block.has_missing = missing


cdef inline void tile_stored(const Walk* walk, Block* block, bint erase) noexcept nogil:
    cdef const Cells* cells = walk.cells
    cdef Py_ssize_t i
    cdef int64_t entry
    cdef float value = 0
    block.has_missing = False
    for i in range(block.count):
        for entry in range(cells.starts[block.start + i], cells.starts[block.start + i + 1]):
            if not erase:
                read_values(cells.first, entry, 1, &value, 1)
            block.tile[(<size_t>cells.indices[entry] << walk.tile_bits) + i] = value
            block.has_missing |= value != value


cdef inline void take_codes(const Walk* walk, Block* block) noexcept nogil:
    """Keeps the codes aside, and gives each tree of a pass its own copy of the rows."""
    cdef Py_ssize_t n_rows = 1 << walk.row_bits, index, i
    cdef Category category
    cdef float* values
    for index in range(walk.forest.n_categories):
        category = walk.forest.categories[index]
        values = block.tile + (<size_t>category.column << walk.tile_bits)
        for i in range(block.count):
            block.codes[index * n_rows + i] = category.first_code + code_of(
                values[i], category.n_codes
            )
    for index in range(walk.forest.n_columns if walk.tile_bits > walk.row_bits else 0):
        values = block.tile + (index << walk.tile_bits)
        for i in range(n_rows, 1 << walk.tile_bits):
            values[i] = values[i & (n_rows - 1)]


cdef inline bint order_categories(
    const Walk* walk, const Block* block, const Tree* tree, float* tile
) noexcept nogil:
    """Writes each level's place in the tree's order, and returns whether any has none."""
    cdef Py_ssize_t index, i
    cdef const int32_t* codes
    cdef float* values
    cdef int32_t place, any_place = 0
    for index in range(walk.forest.n_categories):
        values = tile + (<size_t>walk.forest.categories[index].column << walk.tile_bits)
        codes = block.codes + (index << walk.row_bits)
        for i in range(block.count):
            place = tree.splits.orders[codes[i]]
            any_place |= place
            values[i] = as_value(place)
    return any_place < 0
