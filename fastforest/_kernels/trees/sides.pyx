"""Prepares a table so that any of its cells can be read at the cost of one load."""
from libc.stdint cimport int64_t

from ..base.arrays cimport address, optional_address
from ..base.table cimport Table, column_at, read_values

import numpy as np

from ..base.formats import COMPACT_NODE, EXACT_THRESHOLD, NODE

cdef dict LABEL_TYPES = {size: np.dtype(f"i{size}") for size in (1, 2, 4)}

cdef enum:
    ROUNDED_ROWS = 128  # rows of the matrix that stay cached from column to column
    MARKS_PER_CELL = 16  # so that at most one zero in sixteen is searched for


cdef class Reader:
    """A dense table with its float32 `matrix`, or a table stored by sparse rows with None."""

    def __cinit__(self, Table table not None, n_codes, matrix):
        cdef CellSource* source = &self.source
        cdef const Cells* cells = &table.cells
        if cells.n_columns != len(n_codes) or (matrix is None) != cells.by_rows:
            raise ValueError("the table does not fit the trees")
        if matrix is None and n_codes.any():
            raise ValueError("a sparse table cannot hold categories")
        codes = number_categories(n_codes)
        source.cells, source.n_columns = cells, cells.n_columns
        source.n_categories = np.count_nonzero(n_codes)
        source.codes = <const Codes*>address(codes, np.int32, 2 * cells.n_columns)
        source.matrix = <const float*>optional_address(
            matrix, np.float32, cells.n_rows * cells.n_columns
        )
        self.kept = table, codes, mark_cells(source) if matrix is None else matrix


cdef object number_categories(n_codes):
    """The `Codes` of each column."""
    return np.stack([n_codes, np.cumsum(n_codes > 0) - 1], axis=1, dtype=np.int32)


cdef int view_tree(tree, OrderIndex index, Splits* splits, Leaves* leaves) except -1:
    """Points at a valid tree's arrays, for as long as the caller keeps the tree and its index."""
    splits.count, splits.root, splits.column_bits = len(tree.splits), tree.root, tree.column_bits
    splits.nodes = <const Node*>address(
        tree.splits, COMPACT_NODE if splits.column_bits else NODE, splits.count
    )
    splits.n_exact = 0 if tree.exact is None else len(tree.exact)
    splits.exact = <const ExactThreshold*>optional_address(
        tree.exact, EXACT_THRESHOLD, splits.n_exact
    )
    splits.orders = Orders(NULL, NULL) if index is None else index.orders
    leaves.label_bytes = 4 if tree.labels is None else tree.labels.itemsize
    leaves.labels = <const int32_t*>optional_address(
        tree.labels, LABEL_TYPES[leaves.label_bytes], splits.count + 1
    )
    leaves.values = <const double*>address(tree.values, np.float64, tree.values.size)
    leaves.width = tree.values.shape[1]
    return 0


cdef object mark_cells(CellSource* source):
    cdef const Cells* cells = source.cells
    cdef Py_ssize_t row
    cdef int64_t entry
    cdef size_t mark
    wanted = min(cells.n_columns, MARKS_PER_CELL * cells.starts[cells.n_rows] // cells.n_rows)
    source.mark_bits = max(3, int(wanted).bit_length())
    marks = np.zeros(cells.n_rows << (source.mark_bits - 3), np.uint8)
    cdef uint8_t* bits = <uint8_t*>address(marks, np.uint8, marks.size)
    with nogil:
        for row in range(cells.n_rows):
            for entry in range(cells.starts[row], cells.starts[row + 1]):
                mark = mark_of(source, row, cells.indices[entry])
                bits[mark >> 3] |= 1 << (mark & 7)
    source.marks = bits
    return marks


def round_rows(Table table not None, Py_ssize_t start, Py_ssize_t stop, out):
    """Writes some rows of a dense table to `out`, as the float32 that a node compares."""
    cdef const Cells* cells = &table.cells
    if cells.starts != NULL or not 0 <= start <= stop <= cells.n_rows:
        raise IndexError("range outside the table")
    cdef Py_ssize_t width = cells.n_columns, count, column
    cdef float* matrix = <float*>address(out, np.float32, (stop - start) * width)
    with nogil:
        while start < stop:
            count = min(<Py_ssize_t>ROUNDED_ROWS, stop - start)
            for column in range(width):
                read_values(column_at(cells, column), start, count, matrix + column, width)
            start, matrix = start + count, matrix + count * width


def fill_tiles(Reader reader not None, Py_ssize_t start, Py_ssize_t stop, tiles):
    """Copies rows into float32 `tiles`, blocks x columns x the rows of a block."""
    cdef const CellSource* source = &reader.source
    cdef Py_ssize_t width = source.n_columns, block_rows = tiles.shape[2], i, column
    cdef float* out = <float*>address(tiles, np.float32, len(tiles) * width * block_rows)
    if not 0 <= start <= stop <= min(source.cells.n_rows, start + len(tiles) * block_rows):
        raise IndexError("range outside the table")
    with nogil:
        for i in range(stop - start):
            for column in range(width):
                out[(i // block_rows * width + column) * block_rows + i % block_rows] = (
                    sparse_cell(source, start + i, column) if source.matrix == NULL
                    else source.matrix[(start + i) * width + column]
                )
