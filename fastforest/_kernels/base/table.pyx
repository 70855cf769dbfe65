"""A view of the caller's values, in whatever layout and type they came. Nothing is copied."""
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport isnan
from libc.stdlib cimport calloc, free

from .arrays cimport address, optional_address
from .hashing cimport mix, substream

import numpy as np

cdef object ndarray = np.ndarray
cdef dict KINDS = {
    np.dtype(name): kind
    for name, kind in dict(
        float32=FLOAT32, float64=FLOAT64, bool=UINT8, int8=INT8, uint8=UINT8, int16=INT16,
        uint16=UINT16, int32=INT32, uint32=UINT32, int64=INT64, uint64=UINT64,
    ).items()
}

cdef enum:
    HASHED_ROWS = 128  # rows of a row-major matrix that stay cached from column to column


cdef int view_array(array, int ndim, Cells* cells) except -1:
    cdef Py_buffer view
    cells.first.kind = KINDS[array.dtype]
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.ndim != ndim:
            raise ValueError(f"expected an array of {ndim} dimensions, not {view.ndim}")
        cells.first.data = <const char*>view.buf
        cells.first.stride = view.strides[0]
        cells.n_rows = view.shape[0]
        cells.n_columns = view.shape[ndim - 1]
        cells.column_stride = view.strides[ndim - 1]
    finally:
        PyBuffer_Release(&view)
    return 0


cdef class Table:
    """Takes a matrix, a pair (columns, residuals), or a canonical CSR or CSC matrix."""

    def __cinit__(self, values):
        self.kept = values
        if isinstance(values, ndarray):
            view_array(values, 2, &self.cells)
        elif isinstance(values, tuple):
            view_columns(self, values[0], values[1])
        else:
            view_sparse(self, values)

    def __dealloc__(self):
        free(self.cells.columns)

    @property
    def shape(self):
        return self.cells.n_rows, self.cells.n_columns

    def fingerprint(self, Py_ssize_t start, Py_ssize_t stop):
        """A sum of hashes of the non-zero cells in some rows (for CSC, columns), modulo 2**64.

        It depends on the values and their places alone, not on their type or layout.
        """
        cdef const Cells* cells = &self.cells
        cdef bint by_columns = cells.starts != NULL and not cells.by_rows
        cdef uint64_t total
        if not 0 <= start <= stop <= (cells.n_columns if by_columns else cells.n_rows):
            raise IndexError("range outside the table")
        with nogil:
            if cells.starts == NULL:
                total = hash_dense(cells, start, stop)
            else:
                total = hash_sparse(cells, start, stop)
        return total


cdef int view_columns(Table table, arrays, residuals) except -1:
    cdef Cells* cells = &table.cells
    cdef Cells single
    cdef Py_ssize_t index
    cells.n_rows, cells.n_columns = len(arrays[0]), len(arrays)
    cells.columns = <Column*>calloc(cells.n_columns, sizeof(Column))
    if cells.columns == NULL:
        raise MemoryError()
    for index in range(cells.n_columns):
        view_array(arrays[index], 1, &single)
        if single.n_rows != cells.n_rows:
            raise ValueError("columns differ in length")
        single.first.residuals = <const double*>optional_address(
            residuals.get(index), np.float64, cells.n_rows
        )
        cells.columns[index] = single.first
    return 0


cdef int view_sparse(Table table, matrix) except -1:
    cdef Cells* cells = &table.cells
    starts = np.require(matrix.indptr, np.int64, ["C", "A"])
    indices = np.require(matrix.indices, np.int32, ["C", "A"])
    table.kept = (matrix.data, starts, indices)
    view_array(matrix.data, 1, cells)
    cells.indices = <const int32_t*>address(indices, np.int32, cells.n_rows)
    cells.n_rows, cells.n_columns = matrix.shape
    cells.by_rows = matrix.format == "csr"
    cells.starts = <const int64_t*>address(
        starts, np.int64, 1 + (cells.n_rows if cells.by_rows else cells.n_columns)
    )
    return 0


cdef inline uint64_t hash_cell(double value, uint64_t row, uint64_t column_seed) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    bits = 1 if isnan(value) else bits
    return mix((bits ^ bits >> 32) + (2 * row + 1) * column_seed) * (value != 0)


cdef uint64_t hash_dense(const Cells* cells, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef double values[HASHED_ROWS]
    cdef uint64_t total = 0, seed
    cdef Py_ssize_t index, count, i
    cdef Column column
    while start < stop:
        count = min(<Py_ssize_t>HASHED_ROWS, stop - start)
        for index in range(cells.n_columns):
            column = column_at(cells, index)
            seed = substream(0, index)
            read_values(column, start, count, &values[0], 1)
            for i in range(count):
                total += hash_cell(values[i], start + i, seed)
            if column.residuals != NULL:
                for i in range(start, start + count):
                    total += hash_cell(column.residuals[i], i, ~seed)
        start += count
    return total


cdef uint64_t hash_sparse(const Cells* cells, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef uint64_t total = 0
    cdef Py_ssize_t major, entry
    cdef double value
    for major in range(start, stop):
        for entry in range(cells.starts[major], cells.starts[major + 1]):
            read_values(cells.first, entry, 1, &value, 1)
            if cells.by_rows:
                total += hash_cell(value, major, substream(0, cells.indices[entry]))
            else:
                total += hash_cell(value, cells.indices[entry], substream(0, major))
    return total
