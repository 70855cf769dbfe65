"""Sets a tree up from its bag: its rows, its features, and the order of its categories."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..arrays cimport poll
from ..hashing cimport next_below, substream
from ..memory cimport reserve, reserve_zeros
from ..search.state cimport Problem, Row, Sapling, Task, Workspace
from .categories cimport order_levels
from .leaves cimport weight_of_rows
from .merging cimport merge_twins

cdef struct Bag:
    uint64_t seed
    const int32_t* ids  # ascending
    const int32_t* draws
    int32_t n_rows
    const double* weights


cdef inline int place_rows(Workspace* work, const Bag* bag, Row* rows) except -1 nogil:
    cdef const Problem* problem = work.problem
    cdef Py_ssize_t i
    cdef int32_t row, label
    cdef double weight
    if problem.labels == NULL:
        for i in range(bag.n_rows):
            row = bag.ids[i]
            rows[i] = Row(row, bag.draws[i], problem.targets[<size_t>row * problem.width])
        return 0
    cdef int32_t* starts = <int32_t*>reserve_zeros(
        &work.buffers.terms, (problem.width + 1) * sizeof(int32_t)
    )
    for i in range(bag.n_rows):
        starts[problem.labels[bag.ids[i]] + 1] += 1
    for label in range(problem.width):
        starts[label + 1] += starts[label]
    for i in range(bag.n_rows):
        row = bag.ids[i]
        label = problem.labels[row]
        weight = bag.draws[i] if bag.weights == NULL else bag.draws[i] * bag.weights[row]
        rows[starts[label]] = Row(row, label, weight)
        starts[label] += 1
    return 0


cdef inline void shuffle_features(
    int32_t* features, int32_t count, int32_t wanted, uint64_t stream
) noexcept nogil:
    cdef int32_t i, other
    for i in range(count):
        features[i] = i
    for i in range(wanted):
        other = i + next_below(&stream, count - i)
        features[i], features[other] = features[other], features[i]


cdef inline int plant(Workspace* work, const Bag* bag, Sapling* sapling) except -1 nogil:
    cdef const Problem* problem = work.problem
    cdef int32_t n_features = problem.coded.n_features, i
    work.sapling = sapling
    sapling.seed, sapling.n_rows, sapling.weights = bag.seed, bag.n_rows, bag.weights
    sapling.rows = <Row*>reserve(&work.buffers.rows, bag.n_rows * sizeof(Row))
    place_rows(work, bag, sapling.rows)
    sapling.weight = weight_of_rows(work, sapling.rows, bag.n_rows)
    sapling.features = <int32_t*>reserve(&work.buffers.tree_features, n_features * sizeof(int32_t))
    cdef int32_t n_shuffled = problem.rules.max_features_per_tree
    if problem.rules.max_features < n_shuffled == n_features:
        n_shuffled = 0  # all are kept, and each node shuffles those that it draws
    shuffle_features(sapling.features, n_features, n_shuffled, substream(bag.seed, -2))
    if problem.coded.n_codes:
        sapling.orders = <int32_t*>reserve_zeros(
            &work.buffers.orders, problem.coded.n_codes * sizeof(int32_t)
        )
        for i in range(problem.rules.max_features_per_tree):
            if problem.coded.features[sapling.features[i]].first_code >= 0:
                poll(problem.cancelled)
                order_levels(work, sapling.features[i], sapling.orders)
    merge_twins(work, sapling)
    if problem.coded.by_row != NULL:
        sapling.positions = <int32_t*>reserve(
            &work.buffers.positions, problem.coded.n_rows * sizeof(int32_t)
        )
        memset(sapling.positions, 0xFF, problem.coded.n_rows * sizeof(int32_t))
        for i in range(bag.n_rows):
            sapling.positions[sapling.rows[i].id] = i
    return 0


cdef inline Task root_task(const Sapling* sapling) noexcept nogil:
    return Task(0, sapling.n_rows, 0, 0, substream(sapling.seed, -3), -INFINITY, INFINITY)
