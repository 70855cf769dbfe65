"""Turns a list of splits into a finished tree, the same whatever order they were found in."""
from libc.stdint cimport int32_t
from libc.string cimport memset

from ..base.arrays cimport poll
from ..base.lanes cimport prefetch
from ..base.memory cimport Buffer, extend, reserve
from ..base.nodes cimport EXACT_BIT, FEATURE_MASK, ExactThreshold, Node
from ..base.table cimport Column, Exact, column_at, exact_cell
from ..categories.recording cimport record_orders
from ..encoding.ranks cimport Coded, Feature
from ..node.state cimport (
    ABSOLUTE, NONE, Row, Task, TreeArrays, TreeState, Workspace, borrow_row_space,
)
from ..relabel.relabeler cimport end_relabeling
from ..survival.hazards cimport record_hazards
from .builder cimport divide_task
from .duplicates cimport count_rows
from .leaves cimport fill_values, impurity_of, share_a_label, weight_of_rows
from .partition cimport Split
from .start cimport root_task
from .thresholds cimport exact_threshold, float32_suffices, float32_threshold

cdef enum:
    LOOK_AHEAD = 12  # splits whose cells are fetched while this one's threshold is placed


cdef inline void prefetch_values(const Coded* coded, const Split* split) noexcept nogil:
    cdef const Feature* feature = &coded.features[split.feature & FEATURE_MASK]
    cdef Column column
    if split.below == NONE:
        return
    if feature.keys_give_values:
        prefetch(feature.values + split.below)
    elif coded.cells.starts == NULL:
        column = column_at(coded.cells, split.feature & FEATURE_MASK)
        prefetch(column.data + split.below * column.stride)
        prefetch(column.data + split.above * column.stride)


cdef inline Exact value_of(const Coded* coded, int32_t index, int32_t key_or_row) noexcept nogil:
    cdef const Feature* feature = &coded.features[index]
    if not feature.keys_give_values:
        return exact_cell(coded.cells, key_or_row, index)
    return Exact(key_or_row if feature.first_code >= 0 else feature.values[key_or_row], 0)


cdef inline int place_threshold(
    Workspace* work, const Split* split, Node* nodes, int32_t index
) except -1 nogil:
    cdef Node* node = &nodes[index]
    node.feature = split.feature
    if split.below == NONE:
        node.threshold = split.place
        return 0
    cdef Exact below = value_of(work.problem.coded, split.feature & FEATURE_MASK, split.below)
    cdef Exact above = value_of(work.problem.coded, split.feature & FEATURE_MASK, split.above)
    if float32_suffices(below.value, above.value):
        node.threshold = float32_threshold(below.value, above.value, split.place)
        return 0
    cdef ExactThreshold exact = ExactThreshold(index, exact_threshold(below, above, split.place))
    (<ExactThreshold*>extend(&work.buffers.finished.exact, sizeof(exact)))[0] = exact
    node.threshold = <float>exact.threshold.value
    node.feature |= 1U << EXACT_BIT
    return 0


cdef inline int32_t number_splits(
    const Split* splits, Py_ssize_t n_splits, int32_t* index_at, int32_t n_rows, int32_t* edges
) noexcept nogil:
    """Numbers splits from left to right, lists the leaves' edges, and returns the root's number."""
    cdef Py_ssize_t i
    cdef int32_t count = 0, is_cut
    memset(index_at, 0, n_rows * sizeof(int32_t))
    for i in range(n_splits):
        index_at[splits[i].position] = 1
    edges[0] = 0
    for i in range(n_rows):
        is_cut, index_at[i] = index_at[i], count
        edges[count + 1] = i
        count += is_cut
    edges[count + 1] = n_rows
    return index_at[splits[0].position] if n_splits else 0


cdef inline int link_nodes(
    Workspace* work, const Split* splits, Py_ssize_t n_splits, const int32_t* index_at
) except -1 nogil:
    cdef Node* nodes = <Node*>extend(&work.buffers.finished.nodes, n_splits * sizeof(Node))
    cdef Py_ssize_t i
    cdef int32_t index, parent
    for i in range(n_splits):  # a parent is listed before its children
        poll(work.problem.cancelled)
        prefetch_values(work.problem.coded, &splits[min(i + LOOK_AHEAD, n_splits - 1)])
        index = index_at[splits[i].position]
        nodes[index].children[0] = nodes[index].children[1] = 0
        place_threshold(work, &splits[i], nodes, index)
        if i > 0:
            parent = index_at[splits[i].parent]
            nodes[parent].children[index > parent] = index - parent
    return 0


cdef inline int append_values(
    Workspace* work, const Row* rows, Py_ssize_t count, double weight
) except -1 nogil:
    cdef TreeArrays* out = &work.buffers.finished
    cdef double* values = <double*>extend(&out.values, work.problem.width * sizeof(double))
    fill_values(work, rows, count, weight, values)
    if work.problem.keeps_impurity:
        (<double*>extend(&out.impurities, sizeof(double)))[0] = (
            impurity_of(work, rows, count, weight, values) if count > 1 else 0
        )
    return 0


cdef inline int fill_leaves(
    Workspace* work, const int32_t* edges, Py_ssize_t n_leaves
) except -1 nogil:
    """A pure leaf stores only its class. A mixed leaf stores ~i, for row i of the values."""
    cdef TreeArrays* out = &work.buffers.finished
    cdef double* weights = <double*>extend(&out.weights, n_leaves * sizeof(double))
    cdef int32_t* counts = <int32_t*>extend(&out.counts, n_leaves * sizeof(int32_t))
    cdef int32_t* labels = NULL
    cdef int32_t n_mixed = 0, size
    cdef const Row* rows
    cdef Py_ssize_t leaf
    if work.node.has_labels:
        labels = <int32_t*>extend(&out.labels, n_leaves * sizeof(int32_t))
    for leaf in range(n_leaves):
        rows, size = work.tree.rows + edges[leaf], edges[leaf + 1] - edges[leaf]
        counts[leaf] = count_rows(work.tree, rows, size)
        weights[leaf] = weight_of_rows(work, rows, size)
        if labels != NULL:
            if not work.node.is_monotonic and share_a_label(rows, size):
                labels[leaf] = rows[0].tag
                continue
            labels[leaf] = ~n_mixed
            n_mixed += 1
        append_values(work, rows, size, weights[leaf])
    return 0


cdef inline int retrace_tasks(
    Workspace* work, const Split* splits, Py_ssize_t n_splits, const int32_t* index_at
) except -1 nogil:
    """Rebuilds every node's task, to clip monotonic leaves and to append each split's medians."""
    cdef Task* tasks = <Task*>reserve(&work.buffers.retraced, 2 * n_splits * sizeof(Task))
    cdef const Node* nodes = <const Node*>work.buffers.finished.nodes.data
    cdef Task task = root_task(work.tree)
    cdef Py_ssize_t i, index, width = work.problem.width
    cdef const Row* rows
    cdef const Buffer* values = &work.buffers.finished.values
    cdef double* last
    for i in range(n_splits):
        if i > 0:
            task = tasks[2 * index_at[splits[i].parent] + (splits[i].position > splits[i].parent)]
        divide_task(work.problem, &task, &splits[i], tasks + 2 * index_at[splits[i].position])
    if work.node.is_monotonic:
        for i in range(2 * n_splits):
            if nodes[i // 2].children[i % 2] == 0:
                last = <double*>values.data + (i // 2 + i % 2 + 1) * width - 1
                last[0] = min(max(last[0], tasks[i].lower), tasks[i].upper)
                if width == 2:
                    (last - 1)[0] = 1 - last[0]
    if work.problem.rules.criterion == ABSOLUTE:
        for index in range(n_splits):
            poll(work.problem.cancelled)
            rows = work.tree.rows + tasks[2 * index].start
            i = tasks[2 * index + 1].stop - tasks[2 * index].start
            append_values(work, rows, i, weight_of_rows(work, rows, i))
            last = <double*>(values.data + values.used) - 1
            last[0] = max(last[0], min(tasks[2 * index].lower, tasks[2 * index + 1].lower))
            last[0] = min(last[0], max(tasks[2 * index].upper, tasks[2 * index + 1].upper))
    return 0


cdef inline int32_t assemble(
    Workspace* work, TreeState* tree, const Split* splits, Py_ssize_t n_splits
) except -1 nogil:
    """Fills the output buffers, and returns the root's number."""
    cdef TreeArrays* out = &work.buffers.finished
    cdef int32_t n_rows = tree.n_rows
    cdef int32_t* index_at = <int32_t*>borrow_row_space(
        work, (n_rows + n_splits + 2) * sizeof(int32_t)
    )
    cdef int32_t* edges = index_at + n_rows
    cdef int32_t root = number_splits(splits, n_splits, index_at, n_rows, edges)
    out.nodes.used = out.exact.used = out.labels.used = out.values.used = 0
    out.weights.used = out.counts.used = out.impurities.used = out.orders.used = out.levels.used = 0
    link_nodes(work, splits, n_splits, index_at)
    if work.problem.relabeler != NULL:
        end_relabeling(work, tree)
    fill_leaves(work, edges, n_splits + 1)
    if work.problem.relabeler != NULL and work.problem.relabeler.sorts_rows:  # by time
        record_hazards(work, edges, n_splits + 1)
    if work.node.is_monotonic or work.problem.rules.criterion == ABSOLUTE:
        retrace_tasks(work, splits, n_splits, index_at)
    if work.buffers.drawn_orders.used:
        record_orders(work, <Node*>out.nodes.data, n_splits, edges + 1)
    return root
