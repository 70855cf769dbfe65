"""Grows a tree as a list of splits: depth first, or best first under a limit on leaves."""
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..base.memory cimport Buffer, extend, reserve, reserve_zeros
from ..base.nodes cimport FEATURE_MASK
from ..categories.ordering cimport revise_orders
from ..node.feature_draws cimport child_seed
from ..node.state cimport NONE, Problem, Range, Row, Task, TreeState, Workspace
from ..node.statistics cimport summarize
from ..relabel.limits cimport list_amounts
from ..relabel.relabeler cimport relabel
from ..split.splitter cimport find_best_cut
from .leaves cimport fill_values, weight_of_rows
from .partition cimport Split, apply_best_cut
from .presorted cimport grow_presorted, is_presorted
from .two_classes cimport grow_two_classes, has_two_classes

cdef struct Proposal:  # a split, and the two nodes that it makes
    double gain
    Split split
    Task children[2]


cdef inline int attach(Workspace* work, const TreeState* tree) except -1 nogil:
    """Readies a thread's workspace to grow some or all of a tree."""
    cdef const Problem* problem = work.problem
    cdef size_t n_features = problem.coded.n_features, width = problem.width
    cdef size_t size = problem.rules.max_features_per_tree * sizeof(int32_t)
    work.tree, work.n_kept, work.unsubtracted = tree, 0, Range(0, 0)
    work.features = <int32_t*>reserve(&work.buffers.features, 2 * size)
    work.swaps = work.features + problem.rules.max_features_per_tree
    memcpy(work.features, tree.features, size)
    work.constant_in = <Range*>reserve_zeros(&work.buffers.constant_in, n_features * sizeof(Range))
    if problem.coded.by_row != NULL:
        work.heads = <int32_t*>reserve_zeros(&work.buffers.heads, n_features * sizeof(int32_t))
    work.buffers.links.used = work.buffers.tasks.used = work.buffers.splits.used = 0
    work.node.totals = <double*>reserve_zeros(&work.buffers.sums, 4 * width * sizeof(double))
    work.node.origins = work.node.totals + width
    work.node.centres = work.node.origins + width
    work.node.class_weights = work.node.centres + width
    work.node.class_stops = <int32_t*>reserve(&work.buffers.classes, 2 * width * sizeof(int32_t))
    work.node.sum_of_label = work.node.class_stops + width
    work.node.has_labels = problem.labels != NULL
    work.node.is_monotonic = problem.monotonic != NULL
    return 0


cdef inline bint may_split(const Workspace* work, const Task* task) noexcept nogil:
    """Uses & rather than `and`: about half of all nodes are leaves, so a branch mispredicts."""
    cdef const Row* rows = work.tree.rows
    return (
        (task.stop - task.start >= work.problem.rules.min_samples_split)
        & (task.depth < work.problem.rules.max_depth)
        & ((not work.node.has_labels) | (rows[task.start].tag != rows[task.stop - 1].tag))
    )


cdef inline void divide_task(
    const Problem* problem, const Task* task, const Split* split, Task* children
) noexcept nogil:
    """Makes the children's tasks. Under a monotonic split, `split.middle` limits their values."""
    cdef int side, direction = 0
    for side in range(2):
        children[side] = task[0]
        children[side].depth += 1
        children[side].parent = split.position
        children[side].seed = child_seed(task.seed, side)
    children[0].stop = children[1].start = split.position
    if problem.monotonic != NULL and split.above != NONE:
        direction = problem.monotonic[split.feature & FEATURE_MASK]
    if direction:
        children[direction < 0].upper = children[direction > 0].lower = split.middle


cdef inline int find_middle(Workspace* work, const Task* task, Split* split) except -1 nogil:
    cdef double values[2]
    cdef const Row* rows
    cdef int32_t count
    cdef int side
    split.middle = 0
    for side in range(2):
        rows = work.tree.rows + (split.position if side else task.start)
        count = task.stop - split.position if side else split.position - task.start
        fill_values(work, rows, count, weight_of_rows(work, rows, count), values)
        split.middle += values[work.problem.width - 1] / 2
    split.middle = min(max(split.middle, task.lower), task.upper)
    return 0


cdef inline int propose(Workspace* work, const Task* task, Proposal* proposal) except -1 nogil:
    """Searches a node and partitions its rows. Returns False if no more is to be done below it."""
    cdef int32_t tested_size = task.tested_size
    if work.problem.relabeler != NULL:
        relabel(work, task.start, task.stop)
        if work.problem.clamps_keys and not list_amounts(
            work, work.tree.rows + task.start, task.stop - task.start
        ):
            return False
    if not summarize(work, task):
        return False
    if is_presorted(work, task):
        grow_presorted(work, task)
        return False
    if has_two_classes(work):
        grow_two_classes(work, task)
        return False
    if work.tree.n_revisable:
        tested_size = revise_orders(work, tested_size)
    if not find_best_cut(work):
        return False
    proposal.gain = work.best.gain * work.node.gain_unit
    if proposal.gain * (1 + 1e-6) < work.problem.rules.min_gain * work.tree.weight:
        return False  # the factor allows for rounding in single-precision sums
    if not apply_best_cut(work, &proposal.split):
        return False
    proposal.split.parent = task.parent
    if work.node.is_monotonic:
        find_middle(work, task, &proposal.split)
    divide_task(work.problem, task, &proposal.split, proposal.children)
    proposal.children[0].tested_size = proposal.children[1].tested_size = tested_size
    return True


cdef inline int grow_depth_first(Workspace* work, Task task, bint once) except -1 nogil:
    """Grows the branch under `task`; or, `once`, leaves its children in the `tasks` buffer."""
    cdef Buffer* stack = &work.buffers.tasks
    cdef Proposal proposal
    cdef int side, larger, turn
    if not may_split(work, &task):
        return 0
    while True:
        if propose(work, &task, &proposal):
            (<Split*>extend(&work.buffers.splits, sizeof(Split)))[0] = proposal.split
            # The smaller child goes first, as the other's histograms may need its own.
            larger = 2 * proposal.split.position < task.start + task.stop
            for turn in range(2):
                side = larger ^ turn
                (<Task*>extend(stack, sizeof(Task)))[0] = proposal.children[side]
                stack.used -= sizeof(Task) * (not may_split(work, &proposal.children[side]))
        if once or stack.used == 0:
            return 0
        stack.used -= sizeof(Task)
        task = (<Task*>(stack.data + stack.used))[0]


cdef inline int push_proposal(Workspace* work, const Task* task) except -1 nogil:
    cdef Proposal proposal
    if not (may_split(work, task) and propose(work, task, &proposal)):
        return 0
    cdef Py_ssize_t at = work.buffers.tasks.used // sizeof(Proposal)
    cdef Proposal* heap = <Proposal*>extend(&work.buffers.tasks, sizeof(Proposal)) - at
    while at > 0 and heap[(at - 1) // 2].gain < proposal.gain:
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = proposal
    return 0


cdef inline Proposal pop_proposal(Buffer* buffer) noexcept nogil:
    buffer.used -= sizeof(Proposal)
    cdef Proposal* heap = <Proposal*>buffer.data
    cdef Py_ssize_t size = buffer.used // sizeof(Proposal), at = 0, child = 1
    cdef Proposal top = heap[0]
    while child < size:
        child += child + 1 < size and heap[child + 1].gain > heap[child].gain
        if heap[child].gain <= heap[size].gain:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = heap[size]
    return top


cdef inline int grow_best_first(Workspace* work, Task root) except -1 nogil:
    cdef Proposal proposal
    cdef int32_t n_leaves = 1
    push_proposal(work, &root)
    while work.buffers.tasks.used:
        proposal = pop_proposal(&work.buffers.tasks)
        (<Split*>extend(&work.buffers.splits, sizeof(Split)))[0] = proposal.split
        n_leaves += 1
        if n_leaves == work.problem.rules.max_leaf_nodes:
            break
        push_proposal(work, &proposal.children[0])
        push_proposal(work, &proposal.children[1])
    work.buffers.tasks.used = 0
    return 0
