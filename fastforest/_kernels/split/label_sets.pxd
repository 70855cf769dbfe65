"""Several outputs of many classes: a row changes one class of each, so only those are updated.

A side's purity is the sum over the classes of w**2 / W for Gini, and of w ln (w / W) for entropy.
Each side is summed from its own end, so nothing cancels.
"""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.lanes cimport all_doubles, doubles, lane
from ..base.memory cimport Buffer, extend, reserve
from ..base.sorting cimport index_of
from ..node.state cimport SQUARED, Candidate, NodeStats, Row, Workspace, labels_of, weight_of
from .criteria cimport logarithm
from .scan cimport offer_after, sorted_rows

cdef enum:
    TABULATED = 1 << 20

cdef struct Side:
    double weight, purity


cdef inline double times_logarithm(double x) noexcept nogil:
    cdef doubles logarithms = logarithm(all_doubles(x))
    return x * lane(&logarithms, 0)


cdef inline int tabulate_logarithms(Workspace* work) except -1 nogil:
    """Without weights, every sum is a count of draws, and its x ln x is looked up."""
    cdef Buffer* table = &work.buffers.logarithms
    cdef double count = table.used // sizeof(double)
    while count <= min(work.node.weight, <double>TABULATED):
        (<double*>extend(table, sizeof(double)))[0] = times_logarithm(count) if count else 0
        count += 1
    return 0


cdef inline void sweep(
    const Workspace* work, const uint64_t* items, Py_ssize_t step, Side* sides, double* terms
) noexcept nogil:
    """Adds the rows one by one, forwards or backwards, and notes the side after each.

    `terms` has room for each class's w ln w.
    """
    cdef const NodeStats* node = &work.node
    cdef double* weights = node.class_weights
    cdef Py_ssize_t n_outputs = work.problem.n_outputs, i, output
    cdef double total = 0, running = 0, weight, change, before, term
    cdef const int32_t* labels
    cdef const Row* row
    cdef const double* table = <const double*>work.buffers.logarithms.data
    cdef bint is_tabulated = work.tree.weights == NULL and node.weight <= TABULATED
    for i in range(node.size):
        row = &node.rows[index_of(items[i * step])]
        labels, weight, change = labels_of(work.problem, row.id), weight_of(work, row), 0
        total += weight
        for output in range(n_outputs):
            before = weights[labels[output]]
            weights[labels[output]] = before + weight
            if node.criterion == SQUARED:
                change += before
            elif is_tabulated:
                change += table[<int32_t>(before + weight)] - table[<int32_t>before]
            else:
                term = times_logarithm(before + weight)
                change += term - (terms[labels[output]] if before else 0)
                terms[labels[output]] = term
        if node.criterion == SQUARED:
            running += weight * (2 * change + n_outputs * weight)
            sides[i * step] = Side(total, running / total)
        else:
            running += change
            term = table[<int32_t>total] if is_tabulated else times_logarithm(total)
            sides[i * step] = Side(total, running - n_outputs * term)
    if node.size * n_outputs * 8 > work.problem.width:
        memset(weights, 0, work.problem.width * sizeof(double))
        return
    for i in range(node.size):
        labels = labels_of(work.problem, node.rows[i].id)
        for output in range(n_outputs):
            weights[labels[output]] = 0


cdef inline int search_label_sets(Workspace* work, const Candidate* candidate) except -1 nogil:
    cdef const NodeStats* node = &work.node
    cdef const uint64_t* items = sorted_rows(work, candidate)
    cdef Py_ssize_t last = node.size - 1, i
    cdef Side* left = <Side*>reserve(
        &work.buffers.purities, 2 * node.size * sizeof(Side) + work.problem.width * sizeof(double)
    )
    cdef Side* right = left + node.size
    if node.criterion != SQUARED and work.tree.weights == NULL:
        tabulate_logarithms(work)
    sweep(work, items, 1, left, <double*>(right + node.size))
    sweep(work, items + last, -1, right + last, <double*>(right + node.size))
    cdef double unit = node.weight if node.criterion == SQUARED else 1, gain
    for i in range(last):
        gain = max(0.0, left[i].purity + right[i + 1].purity - left[last].purity) * unit
        offer_after(work, candidate, items, i, gain, min(left[i].weight, right[i + 1].weight))
    return 0
