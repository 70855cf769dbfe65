"""Squared error on many targets: a sorted scan in which the vectors run across the targets."""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.lanes cimport WIDE_LANES, all_doubles, doubles, lane, prefetch
from ..base.memory cimport reserve
from ..base.sorting cimport index_of
from ..node.state cimport Candidate, NodeStats, Problem, Workspace, labels_of, weight_of
from .scan cimport offer_after, sorted_rows

cdef enum:
    SUMMED = 4  # squares are added up in this many sums, in every build


cdef inline Py_ssize_t row_length(const NodeStats* node) noexcept nogil:
    """Of a row's terms. Its weight comes after them, in a vector of its own."""
    return (node.n_sums + SUMMED - 1) & -SUMMED


cdef inline int list_deviations(Workspace* work) except -1 nogil:
    """Writes each row's weighted `deviation`s side by side, once for all of the node's features."""
    cdef const NodeStats* node = &work.node
    cdef const Problem* problem = work.problem
    cdef const double* origins = node.origins
    cdef const double* centres = node.centres
    cdef const double* targets
    cdef const int32_t* labels
    cdef Py_ssize_t length = row_length(node), width = node.n_sums, i, output, label
    cdef double scale = node.scale, weight, step
    cdef double* terms = <double*>reserve(
        &work.buffers.deviations, (node.size + 1) * (length + SUMMED) * sizeof(double)
    )
    work.deviations = terms
    for i in range(node.size):
        weight = weight_of(work, &node.rows[i])
        memset(terms + length - SUMMED, 0, SUMMED * sizeof(double))
        terms[length] = weight
        if problem.label_sets == NULL:
            targets = problem.targets + <size_t>node.rows[i].id * width
            for output in range(width):
                step = targets[output] - origins[output]
                terms[output] = weight * (step * scale - centres[output])
        else:
            labels = labels_of(problem, node.rows[i].id)
            for output in range(width):
                terms[output] = -weight * (origins[output] + centres[output])
            for output in range(problem.n_outputs):
                label = labels[output]
                terms[label] = weight * (1 - origins[label] - centres[label])
        terms += length + SUMMED
    return 0


cdef inline int search_many_targets(Workspace* work, const Candidate* candidate) except -1 nogil:
    """The targets are centred, so each imbalance is the left sum times the node's weight."""
    cdef const NodeStats* node = &work.node
    cdef const uint64_t* items = sorted_rows(work, candidate)
    cdef Py_ssize_t length = row_length(node), step = length + SUMMED, last = node.size - 1
    cdef Py_ssize_t i, at, part
    cdef const double* deviations = work.deviations
    cdef doubles* sums = <doubles*>memset(
        work.deviations + node.size * step, 0, length * sizeof(double)
    )
    cdef doubles squares[SUMMED]
    cdef const doubles* terms
    cdef doubles total
    cdef double weight = node.weight, left = 0, gain
    for i in range(last):
        prefetch(deviations + index_of(items[min(i + 4, last)]) * step)
        terms = <const doubles*>(deviations + index_of(items[i]) * step)
        left += lane(terms, length)
        for part in range(SUMMED // WIDE_LANES):
            squares[part] = all_doubles(0)
        for at in range(length // SUMMED):
            for part in range(SUMMED // WIDE_LANES):
                total = sums[at * (SUMMED // WIDE_LANES) + part] + terms[0]
                sums[at * (SUMMED // WIDE_LANES) + part] = total
                squares[part] += total * total
                terms += 1
        gain = (lane(squares, 0) + lane(squares, 1)) + (lane(squares, 2) + lane(squares, 3))
        gain *= weight * weight / (left * (weight - left))
        offer_after(work, candidate, items, i, gain, min(left, weight - left))
    return 0
