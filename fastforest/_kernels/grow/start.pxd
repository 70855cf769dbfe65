"""Sets a tree up from its bag: its rows, its features, and the order of its categories."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.hashing cimport next_below, substream
from ..base.lanes cimport BATCH, stay_scalar
from ..base.memory cimport reserve, reserve_zeros
from ..categories.ordering cimport draw_first_orders
from ..node.state cimport Problem, Row, Task, TreeState, Workspace, drawn_weight, stored_target
from ..relabel.relabeler cimport start_relabeling
from .duplicates cimport merge_duplicates

cdef struct Bag:
    uint64_t seed
    const int32_t* ids  # ascending
    const int32_t* draws
    int32_t n_rows
    const double* weights


cdef inline double place_targets(const Problem* problem, Bag bag, Row* rows) noexcept nogil:
    """Fills the rows with their draws and targets, and returns their total weight."""
    cdef Py_ssize_t i
    cdef double total = 0
    cdef Row row
    for i in range(bag.n_rows):
        rows[i] = row = Row(bag.ids[i], bag.draws[i], stored_target(problem, bag.ids[i], 0))
        total += drawn_weight(bag.weights, &row)
        stay_scalar()
    return total


cdef inline void tally_labels(
    const int32_t* labels, const Bag* bag, Py_ssize_t at, int first, uint32_t* counts
) noexcept nogil:
    cdef size_t tallies[BATCH]
    cdef int part
    for part in range(first, BATCH):
        tallies[part] = <size_t>labels[bag.ids[part * (bag.n_rows // BATCH) + at]] * BATCH + part
    for part in range(first, BATCH):
        counts[tallies[part]] += 1


cdef inline double deal_rows(
    const int32_t* labels, const Bag* bag, Py_ssize_t at, int first, uint32_t* starts, Row* rows
) noexcept nogil:
    cdef uint32_t places[BATCH]
    cdef Row batch[BATCH]
    cdef Row row
    cdef double total = 0
    cdef Py_ssize_t i
    cdef int part
    for part in range(first, BATCH):
        i = part * (bag.n_rows // BATCH) + at
        row = Row(bag.ids[i], bag.draws[i], 0)
        batch[part] = Row(row.id, labels[row.id], drawn_weight(bag.weights, &row))
        places[part] = starts[<size_t>batch[part].tag * BATCH + part]
    for part in range(first, BATCH):
        starts[<size_t>batch[part].tag * BATCH + part] = places[part] + 1
        rows[places[part]] = batch[part]
        total += batch[part].value
    return total


cdef inline double place_labels(Workspace* work, Bag bag, Row* rows) except -1 nogil:
    """Groups the rows by class, and returns their weight.

    It is a counting sort of BATCH parts of the bag side by side, so that rows of one class do not
    wait for one another. The last part also has the rows left over.
    """
    cdef const int32_t* labels = work.problem.labels
    cdef Py_ssize_t size = bag.n_rows // BATCH, n_tallies = <size_t>work.problem.width * BATCH, i
    cdef uint32_t* starts = <uint32_t*>reserve_zeros(
        &work.buffers.class_starts, n_tallies * sizeof(uint32_t)
    )
    cdef uint32_t count = 0
    cdef double total = 0
    for i in range(size):
        tally_labels(labels, &bag, i, 0, starts)
    for i in range(size, size + bag.n_rows % BATCH):
        tally_labels(labels, &bag, i, BATCH - 1, starts)
    for i in range(n_tallies):
        count += starts[i]
        starts[i] = count - starts[i]
    for i in range(size):
        total += deal_rows(labels, &bag, i, 0, starts, rows)
    for i in range(size, size + bag.n_rows % BATCH):
        total += deal_rows(labels, &bag, i, BATCH - 1, starts, rows)
    return total


cdef inline void shuffle_features(
    int32_t* features, int32_t count, int32_t wanted, uint64_t stream
) noexcept nogil:
    cdef int32_t i, other
    for i in range(count):
        features[i] = i
    for i in range(wanted):
        other = i + next_below(&stream, count - i)
        features[i], features[other] = features[other], features[i]


cdef inline int start_tree(Workspace* work, const Bag* bag, TreeState* tree) except -1 nogil:
    cdef const Problem* problem = work.problem
    cdef int32_t n_features = problem.coded.n_features, i
    work.tree = tree
    tree.seed, tree.n_rows = bag.seed, bag.n_rows
    tree.weights = tree.sample_weights = bag.weights
    tree.rows = <Row*>reserve(&work.buffers.rows, bag.n_rows * sizeof(Row))
    if problem.labels == NULL:
        tree.weight = place_targets(problem, bag[0], tree.rows)
    else:
        tree.weight = place_labels(work, bag[0], tree.rows)
    if problem.relabeler != NULL:
        start_relabeling(work, tree)
    tree.features = <int32_t*>reserve(&work.buffers.tree_features, n_features * sizeof(int32_t))
    cdef int32_t n_shuffled = problem.rules.max_features_per_tree
    if problem.rules.max_features < n_shuffled == n_features:
        n_shuffled = 0  # all are kept, and each node shuffles those that it draws
    shuffle_features(tree.features, n_features, n_shuffled, substream(bag.seed, -2))
    tree.columns, tree.n_revisable, tree.n_decisive = problem.coded.features, 0, 0
    work.buffers.drawn_orders.used = 0
    if problem.coded.n_codes:
        draw_first_orders(work, tree)
    merge_duplicates(work, tree)
    if problem.coded.by_row != NULL:
        tree.positions = <int32_t*>reserve(
            &work.buffers.positions, problem.coded.n_rows * sizeof(int32_t)
        )
        memset(tree.positions, 0xFF, problem.coded.n_rows * sizeof(int32_t))
        for i in range(bag.n_rows):
            tree.positions[tree.rows[i].id] = i
    return 0


cdef inline Task root_task(const TreeState* tree) noexcept nogil:
    cdef int32_t size = tree.n_rows
    return Task(0, size, 0, 0, size, substream(tree.seed, -3), -INFINITY, INFINITY)
