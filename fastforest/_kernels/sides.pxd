"""A tree as the kernels see it, and which way any row goes at any of its nodes."""
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t, uint32_t

from .nodes cimport FEATURE_MASK, ExactThreshold, Node, exceeds, goes_right, needs_exact_value
from .table cimport Cells, code_of, exact_cell

cdef struct Codes:  # of one column, within a tree's `orders`
    int32_t first, count

cdef struct Source:
    const Cells* cells
    const float* matrix  # the cells rounded, row by row; NULL if they are sparse
    const uint8_t* marks  # sparse: a bit for each stored cell, at its column modulo 2**mark_bits
    int mark_bits
    const Codes* codes
    Py_ssize_t n_columns, n_codes

cdef struct Splits:
    const Node* nodes
    Py_ssize_t count, root
    const ExactThreshold* exact
    Py_ssize_t n_exact
    const int32_t* orders

cdef struct Leaves:
    const int32_t* labels
    const double* values
    Py_ssize_t width


cdef class Reader:
    cdef Source source
    cdef object kept


cdef int view_tree(tree, Py_ssize_t n_codes, Splits* splits, Leaves* leaves) except -1


cdef inline size_t mark_of(const Source* source, size_t row, size_t column) noexcept nogil:
    return (row << source.mark_bits) + (column & ((<size_t>1 << source.mark_bits) - 1))


cdef inline float sparse_cell(const Source* source, size_t row, size_t column) noexcept nogil:
    cdef size_t mark = mark_of(source, row, column)
    if source.marks[mark >> 3] >> (mark & 7) & 1:
        return <float>exact_cell(source.cells, row, column).value
    return 0


cdef inline float as_value(int32_t place) noexcept nogil:
    """A level's place in a tree's order. One without a place counts as missing."""
    return place if place >= 0 else NAN


cdef inline float place_of(const Splits* splits, Codes codes, float code) noexcept nogil:
    return as_value(splits.orders[codes.first + code_of(code, codes.count)])


cdef inline uint32_t exact_side(
    const Cells* cells, const Splits* splits, const Node* node, Py_ssize_t row
) noexcept nogil:
    cdef const ExactThreshold* exact = splits.exact
    cdef Py_ssize_t span = splits.n_exact, half
    while span > 1:
        half = span >> 1
        exact += half if exact[half].node <= node - splits.nodes else 0
        span -= half
    return exceeds(exact_cell(cells, row, node.feature & FEATURE_MASK), exact.threshold)


cdef inline uint32_t side_of(
    const Source* source, const Splits* splits, const Node* node, float value, Py_ssize_t row
) noexcept nogil:
    """1 for right. `value` is the row's cell, rounded and in the tree's order."""
    if needs_exact_value(node, value):
        return exact_side(source.cells, splits, node, row)
    return goes_right(node, value)
