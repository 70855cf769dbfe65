"""A tree as the kernels see it, and which way any row goes at any of its nodes."""
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t, uint32_t

from ..base.lanes cimport word_at
from ..base.nodes cimport (
    FEATURE_MASK, REORDERED_BIT, ExactThreshold, Node, exceeds, goes_right, needs_lookup,
)
from ..base.table cimport Cells, code_of, exact_cell
from ..categories.orders cimport Codes, OrderIndex, Orders, first_place, reordered_side

cdef struct CellSource:  # reads any cell of a table quickly
    const Cells* cells
    const float* matrix  # the cells rounded, row by row; NULL if they are sparse
    const uint8_t* marks  # sparse: a bit for each stored cell, at its column modulo 2**mark_bits
    int mark_bits
    const Codes* codes
    Py_ssize_t n_columns, n_categories

cdef struct Splits:
    const Node* nodes  # `CompactNode`s unless `column_bits` is 0; only routing takes those
    int column_bits
    Py_ssize_t count, root
    const ExactThreshold* exact
    Py_ssize_t n_exact
    Orders orders  # no lookups if no split is on a category

cdef struct Leaves:
    const int32_t* labels  # narrower unless `label_bytes` is 4; only routing takes those
    int label_bytes
    const double* values
    Py_ssize_t width


cdef class Reader:
    cdef CellSource source
    cdef object kept


cdef object number_categories(n_codes)
cdef int view_tree(tree, OrderIndex index, Splits* splits, Leaves* leaves) except -1


cdef inline int32_t label_of(const Leaves* leaves, size_t leaf) noexcept nogil:
    if leaves.label_bytes == 1:
        return (<const int8_t*>leaves.labels)[leaf]
    if leaves.label_bytes == 2:
        return (<const int16_t*>leaves.labels)[leaf]
    return leaves.labels[leaf]


cdef inline size_t mark_of(const CellSource* source, size_t row, size_t column) noexcept nogil:
    return (row << source.mark_bits) + (column & ((<size_t>1 << source.mark_bits) - 1))


cdef inline float sparse_cell(const CellSource* source, size_t row, size_t column) noexcept nogil:
    cdef size_t mark = mark_of(source, row, column)
    if source.marks[mark >> 3] >> (mark & 7) & 1:
        return <float>exact_cell(source.cells, row, column).value
    return 0


cdef inline float place_of(const Splits* splits, Codes codes, float code) noexcept nogil:
    """A code's place in its column's first order. The tree must split on that column."""
    return first_place(&splits.orders.lookups[codes.category], code_of(code, codes.count))


cdef inline bint splits_on(const Splits* splits, Py_ssize_t category) noexcept nogil:
    return splits.orders.lookups != NULL and splits.orders.lookups[category].table != NULL


cdef inline uint32_t exact_side(
    const Cells* cells, const Splits* splits, Py_ssize_t number, uint32_t feature, Py_ssize_t row
) noexcept nogil:
    cdef const ExactThreshold* exact = splits.exact
    cdef Py_ssize_t span = splits.n_exact, half
    while span > 1:
        half = span >> 1
        exact += half if exact[half].node <= number else 0
        span -= half
    return exceeds(exact_cell(cells, row, feature & FEATURE_MASK), exact.threshold)


cdef inline uint32_t looked_up_side(
    const Cells* cells, const Splits* splits, const Node* node, float value, Py_ssize_t row
) noexcept nogil:
    """1 for right, where `needs_lookup`."""
    if node.feature >> REORDERED_BIT & 1:
        return reordered_side(&splits.orders, word_at(<const uint8_t*>&node.threshold), value)
    return exact_side(cells, splits, node - splits.nodes, node.feature, row)


cdef inline uint32_t side_of(
    const CellSource* source, const Splits* splits, const Node* node, float value, Py_ssize_t row
) noexcept nogil:
    """1 for right. `value` is the row's cell, rounded or as its place in the first order."""
    if needs_lookup(node, value):
        return looked_up_side(source.cells, splits, node, value, row)
    return goes_right(node, value)
