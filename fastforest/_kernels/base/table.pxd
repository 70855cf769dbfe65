from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum Kind:
    FLOAT32, FLOAT64, INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64

cdef struct Column:
    const char* data
    Py_ssize_t stride
    Kind kind
    const double* residuals  # what a double cannot hold of each value, or NULL

cdef struct Exact:  # compared on `value` first
    double value
    double residual

cdef struct Cells:
    Py_ssize_t n_rows, n_columns
    Column* columns  # NULL for a matrix, whose columns are `first` moved by `column_stride`
    Column first  # for a sparse matrix, the stored values
    Py_ssize_t column_stride
    const int64_t* starts  # NULL unless sparse
    const int32_t* indices
    bint by_rows  # sparse: CSR, not CSC

ctypedef fused stored:
    float
    double
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t

ctypedef fused real:
    float
    double


cdef class Table:
    cdef Cells cells
    cdef object kept


cdef inline Column column_at(const Cells* cells, Py_ssize_t index) noexcept nogil:
    if cells.columns != NULL:
        return cells.columns[index]
    cdef Column column = cells.first
    column.data += index * cells.column_stride
    return column


cdef inline void convert(
    const stored* data, Py_ssize_t stride, Py_ssize_t count, real* out, Py_ssize_t step
) noexcept nogil:
    cdef stored value
    cdef Py_ssize_t i
    if stride == sizeof(stored) and step == 1:  # this loop compiles to vectors
        for i in range(count):
            memcpy(&value, <const char*>data + i * sizeof(stored), sizeof(stored))
            out[i] = <real><double>value
        return
    for i in range(count):
        memcpy(&value, <const char*>data + i * stride, sizeof(stored))  # it may be unaligned
        out[i * step] = <real><double>value


cdef inline void read_values(
    Column column, Py_ssize_t start, Py_ssize_t count, real* out, Py_ssize_t step
) noexcept nogil:
    cdef const char* data = column.data + start * column.stride
    if column.kind == FLOAT32:
        convert(<const float*>data, column.stride, count, out, step)
    elif column.kind == FLOAT64:
        convert(<const double*>data, column.stride, count, out, step)
    elif column.kind == INT8:
        convert(<const int8_t*>data, column.stride, count, out, step)
    elif column.kind == UINT8:
        convert(<const uint8_t*>data, column.stride, count, out, step)
    elif column.kind == INT16:
        convert(<const int16_t*>data, column.stride, count, out, step)
    elif column.kind == UINT16:
        convert(<const uint16_t*>data, column.stride, count, out, step)
    elif column.kind == INT32:
        convert(<const int32_t*>data, column.stride, count, out, step)
    elif column.kind == UINT32:
        convert(<const uint32_t*>data, column.stride, count, out, step)
    elif column.kind == INT64:
        convert(<const int64_t*>data, column.stride, count, out, step)
    else:
        convert(<const uint64_t*>data, column.stride, count, out, step)


cdef inline int32_t code_of(double value, int32_t n_codes) noexcept nogil:
    """A category's code. Anything out of range is code 0, an unseen level."""
    return <int32_t>value if 0 <= value < n_codes else 0


cdef inline Exact exact_cell(const Cells* cells, Py_ssize_t row, Py_ssize_t index) noexcept nogil:
    cdef Exact cell = Exact(0, 0)
    cdef Column column
    cdef int64_t low, high, middle
    if cells.starts == NULL:
        column = column_at(cells, index)
        read_values(column, row, 1, &cell.value, 1)
        if column.residuals != NULL:
            cell.residual = column.residuals[row]
        return cell
    if not cells.by_rows:
        row, index = index, row
    low, high = cells.starts[row], cells.starts[row + 1]
    while low < high:
        middle = (low + high) // 2
        if cells.indices[middle] < index:
            low = middle + 1
        else:
            high = middle
    if low < cells.starts[row + 1] and cells.indices[low] == index:
        read_values(cells.first, low, 1, &cell.value, 1)
    return cell
