"""The value and impurity of a group of rows, in whatever order they are."""
from libc.math cimport log
from libc.stdint cimport uint64_t
from libc.string cimport memset

from ..base.sorting cimport index_of
from ..node.state cimport ABSOLUTE, SQUARED, Row, Workspace, target_of, weight_of
from ..node.statistics cimport total_label_sets
from ..split.absolute cimport sort_by_target


cdef inline double weight_of_rows(
    const Workspace* work, const Row* rows, Py_ssize_t count
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += weight_of(work, &rows[i])
    return total


cdef inline bint share_a_label(const Row* rows, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef unsigned differences = 0
    for i in range(1, count):
        differences |= rows[i].tag ^ rows[0].tag
    return differences == 0


cdef inline int fill_values(
    Workspace* work, const Row* rows, Py_ssize_t count, double weight, double* values
) except -1 nogil:
    """Class shares, or each output's mean or median."""
    cdef Py_ssize_t i
    cdef int index, width = work.problem.width
    cdef unsigned label
    cdef double origin, total, step
    if work.node.has_labels:
        memset(values, 0, width * sizeof(double))
        i = 0
        while i < count:  # by runs of one class, whose additions need not go through memory
            label, total = rows[i].tag, 0
            while i < count and rows[i].tag == label:
                total += rows[i].value
                i += 1
            values[label] += total
        for index in range(width):
            values[index] /= weight
        return 0
    if work.problem.label_sets != NULL:
        total_label_sets(work, rows, count, values)
        for index in range(width):
            values[index] /= weight
        return 0
    for index in range(width):
        origin, total = target_of(work.problem, rows, index), 0
        if count == 1:
            values[index] = origin
        elif work.problem.rules.criterion == ABSOLUTE:
            weighted_median(work, rows, count, weight, index, &values[index])
        else:
            # Summed from the least target, equal targets average exactly and none goes negative.
            for i in range(1, count):
                origin = min(origin, target_of(work.problem, &rows[i], index))
            for i in range(count):
                step = target_of(work.problem, &rows[i], index) - origin
                total += weight_of(work, &rows[i]) * step
            values[index] = origin + total / weight
    return 0


cdef inline int weighted_median(
    Workspace* work, const Row* rows, Py_ssize_t count, double weight, int output, double* median
) except -1 nogil:
    cdef const uint64_t* items = sort_by_target(work, rows, count, output)
    cdef double running = weight_of(work, &rows[index_of(items[0])])
    cdef Py_ssize_t i = 0
    while 2 * running < weight and i + 1 < count:
        i += 1
        running += weight_of(work, &rows[index_of(items[i])])
    median[0] = target_of(work.problem, &rows[index_of(items[i])], output)
    if 2 * running == weight and i + 1 < count:
        median[0] = (median[0] + target_of(work.problem, &rows[index_of(items[i + 1])], output)) / 2
    return 0


cdef inline double impurity_of(
    const Workspace* work, const Row* rows, Py_ssize_t count, double weight, const double* values
) noexcept nogil:
    """The mean loss of predicting `values`, summed over the outputs."""
    cdef double total = 0, target, loss
    cdef Py_ssize_t i
    cdef int output
    for output in range(work.problem.width):
        for i in range(count):
            target = target_of(work.problem, &rows[i], output)
            if work.problem.rules.criterion == SQUARED:
                loss = (target - values[output]) ** 2
            elif work.problem.rules.criterion == ABSOLUTE:
                loss = abs(target - values[output])
            else:
                loss = target * log(target / values[output]) if target > 0 else 0
            total += weight_of(work, &rows[i]) * loss
    return max(total / weight, 0.0)
