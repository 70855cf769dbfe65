"""How much one tree's error rises when a group of columns is permuted among some rows.

The rows are sorted by leaf, so that those under any node are a stretch of the list. Each node
checks its stretch against the donors' values, and only a row that now turns the other way walks
again, from there. A row's donor comes from one shuffle, rotated by a random amount for each group.
"""
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from .arrays cimport Cancel, address, poll
from .hashing cimport next_below, substream
from .lanes cimport Off, On, switch
from .mates cimport group_by_leaf
from .memory cimport Buffer, release_all, reserve, reserve_zeros
from .nodes cimport FEATURE_MASK, Node
from .sides cimport Leaves, Reader, Source, Splits, side_of

import numpy as np

cdef enum:
    N_WALKS = 256  # step together, so that their cache misses overlap
    NO_GROUP = -2  # of a walk with nothing permuted; a column in no group has -1

cdef struct Walk:
    int32_t rows[2]  # its own, and the donor of the group's columns
    int32_t group, place

cdef struct Branch:  # a split, and the stretch of sorted rows under it
    int32_t node, start, stop

cdef struct Scratch:
    Buffer places, starts, errors, branches, queue

cdef struct Trial:
    Source source
    Splits splits
    Leaves leaves
    const int32_t* groups  # of each column
    const int32_t* classes  # of each row if the leaves have labels; else its `targets`
    const double* targets
    const int32_t* cancelled
    Py_ssize_t n_rows, n_groups, n_walks
    int32_t* rows  # these and the next four are by place in the sorted list
    int32_t* donors  # twice over, so that a rotation is an offset
    int32_t* found  # leaves
    int32_t* last_groups  # for which the row last walked again
    double* errors
    int32_t* starts  # of each leaf's places
    double* rises
    Walk walks[N_WALKS]
    const Node* at[N_WALKS]


cdef inline double error_of(const Trial* trial, Py_ssize_t leaf, Py_ssize_t row) noexcept nogil:
    """The squared distance from the leaf's values to the row's target, one-hot for a class."""
    cdef const Leaves* leaves = &trial.leaves
    cdef Py_ssize_t width = leaves.width, column
    cdef double total = 0
    if leaves.labels == NULL:
        for column in range(width):
            total += (leaves.values[leaf * width + column] - trial.targets[row * width + column]) ** 2
        return total
    leaf = leaves.labels[leaf]
    if leaf >= 0:
        return 2 * (leaf != trial.classes[row])
    for column in range(width):
        total += (leaves.values[~leaf * width + column] - (column == trial.classes[row])) ** 2
    return total


cdef inline void descend(Trial* trial, uintptr_t* ends, const switch* plain) noexcept nogil:
    """Steps until every walk has reached a leaf. An end is its last node's address plus a side."""
    cdef Source source = trial.source
    cdef const int32_t* groups = trial.groups
    cdef uint32_t going[N_WALKS]
    cdef uint32_t index, side
    cdef Py_ssize_t count = 0, i, kept, step
    cdef const Node* node
    cdef const Walk* walk
    for i in range(trial.n_walks):
        node, side = <const Node*>(<uintptr_t>trial.at[i] & ~1), <uintptr_t>trial.at[i] & 1
        ends[i] = <uintptr_t>trial.at[i]
        step = node.children[side]
        if trial.walks[i].group == NO_GROUP:
            trial.at[count], going[count] = node, i
            count += 1
        else:
            trial.at[count], going[count] = node + step, i
            count += step != 0
    while count:
        kept = 0
        for i in range(count):
            node, index = trial.at[i], going[i]
            walk = &trial.walks[index]
            side = side_of(
                &source, &trial.splits, node,
                walk.rows[groups[node.feature & FEATURE_MASK] == walk.group], plain,
            )
            step = node.children[side]
            ends[index] = <uintptr_t>node + side
            trial.at[kept], going[kept] = node + step, index
            kept += step != 0
        count = kept


cdef int finish_walks(Trial* trial) except -1 nogil:
    """A walk with no group starts at a node; any other, at a node's address plus its new side."""
    cdef uintptr_t ends[N_WALKS]
    cdef Py_ssize_t i, leaf
    cdef const Walk* walk
    if trial.source.matrix != NULL and not trial.source.n_codes:
        descend(trial, ends, <const On*>NULL)
    else:
        descend(trial, ends, <const Off*>NULL)
    for i in range(trial.n_walks):
        walk = &trial.walks[i]
        leaf = (ends[i] - <uintptr_t>trial.splits.nodes) // sizeof(Node) + (ends[i] & 1)
        if walk.group == NO_GROUP:
            trial.found[walk.place] = leaf
        else:
            trial.rises[walk.group] += error_of(trial, leaf, walk.rows[0]) - trial.errors[walk.place]
    trial.n_walks = 0
    return poll(trial.cancelled)


cdef int sort_rows(Trial* trial, const int32_t* rows) except -1 nogil:
    """Walks the rows as they are, lists them by leaf, and notes their errors."""
    cdef Py_ssize_t place, origin
    cdef Walk* walk
    for place in range(trial.n_rows):
        walk = &trial.walks[trial.n_walks]
        walk.rows[0], walk.group, walk.place = rows[place], NO_GROUP, place
        trial.at[trial.n_walks] = trial.splits.nodes + trial.splits.root
        trial.n_walks += 1
        if trial.n_walks == N_WALKS or place + 1 == trial.n_rows:
            finish_walks(trial)
    group_by_leaf(trial.found, trial.n_rows, trial.splits.count + 1, trial.starts, trial.rows)
    for place in range(trial.n_rows):
        origin = trial.rows[place]
        trial.rows[place], trial.last_groups[place] = rows[origin], NO_GROUP
        trial.errors[place] = error_of(trial, trial.found[origin], rows[origin])
    return 0


cdef void shuffle_donors(Trial* trial, const int32_t* rows, uint64_t stream) noexcept nogil:
    cdef Py_ssize_t place, other
    for place in range(trial.n_rows):
        other = next_below(&stream, place + 1)
        trial.donors[place] = trial.donors[other]
        trial.donors[other] = rows[place]
    memcpy(trial.donors + trial.n_rows, trial.donors, trial.n_rows * sizeof(int32_t))


cdef Py_ssize_t list_branches(const Trial* trial, Branch* queue, int32_t* groups) noexcept nogil:
    """The splits that any row reaches, each before those below it, and their groups."""
    cdef Py_ssize_t count = 1, done = 0
    cdef Branch branch
    cdef const Node* node
    cdef int32_t middle
    queue[0] = Branch(trial.splits.root, 0, trial.n_rows)
    while done < count:
        branch = queue[done]
        node, middle = trial.splits.nodes + branch.node, trial.starts[branch.node + 1]
        groups[done] = trial.groups[node.feature & FEATURE_MASK]
        queue[count] = Branch(branch.node + node.children[0], branch.start, middle)
        count += (node.children[0] != 0) & (branch.start < middle)
        queue[count] = Branch(branch.node + node.children[1], middle, branch.stop)
        count += (node.children[1] != 0) & (middle < branch.stop)
        done += 1
    return count


cdef inline int divert_rows(
    Trial* trial, Branch branch, int32_t group, const int32_t* donors, const switch* plain
) except -1 nogil:
    """Starts a walk for each row that the permutation first turns aside at this split."""
    cdef Source source = trial.source
    cdef const Node* node = trial.splits.nodes + branch.node
    cdef Py_ssize_t middle = trial.starts[branch.node + 1], count = trial.n_walks, place
    cdef int32_t last, diverted
    cdef uint32_t side
    cdef Walk* walk
    for place in range(branch.start, branch.stop):
        side, last = side_of(&source, &trial.splits, node, donors[place], plain), trial.last_groups[place]
        diverted = (side != (place >= middle)) & (last != group)
        trial.last_groups[place] = last ^ ((last ^ group) & -diverted)
        walk = &trial.walks[count]
        walk.rows[0], walk.rows[1] = trial.rows[place], donors[place]
        walk.group, walk.place = group, place
        trial.at[count] = <const Node*>(<uintptr_t>node + side)
        count += diverted
        if count == N_WALKS:
            trial.n_walks, count = count, 0
            finish_walks(trial)
    trial.n_walks = count
    return 0


cdef int run_trial(
    Trial* trial, Scratch* scratch, const int32_t* rows, uint64_t seed
) except -1 nogil:
    cdef Py_ssize_t n_rows = trial.n_rows, n_splits = trial.splits.count, group, i
    trial.rows = <int32_t*>reserve_zeros(&scratch.places, 5 * n_rows * sizeof(int32_t))
    trial.found, trial.last_groups = trial.rows + n_rows, trial.rows + 2 * n_rows
    trial.donors = trial.rows + 3 * n_rows
    trial.errors = <double*>reserve(&scratch.errors, n_rows * sizeof(double))
    trial.starts = <int32_t*>reserve_zeros(
        &scratch.starts, (n_splits + trial.n_groups + 3) * sizeof(int32_t)
    )
    cdef int32_t* firsts = trial.starts + n_splits + 2
    cdef Branch* queue = <Branch*>reserve(&scratch.queue, (n_splits + 1) * sizeof(Branch))
    cdef int32_t* order = <int32_t*>reserve(&scratch.branches, 2 * n_splits * sizeof(int32_t))
    cdef int32_t* groups = order + n_splits
    cdef const int32_t* donors
    cdef uint64_t stream
    sort_rows(trial, rows)
    shuffle_donors(trial, rows, substream(~seed, 1))  # the bag was drawn from substream 0
    group_by_leaf(groups, list_branches(trial, queue, groups), trial.n_groups, firsts, order)
    for group in range(trial.n_groups):
        stream = substream(~seed, 2 + group)
        donors = trial.donors + next_below(&stream, n_rows)
        for i in range(firsts[group], firsts[group + 1]):
            if trial.source.matrix != NULL and not trial.source.n_codes:
                divert_rows(trial, queue[order[i]], group, donors, <const On*>NULL)
            else:
                divert_rows(trial, queue[order[i]], group, donors, <const Off*>NULL)
    return finish_walks(trial)


def add_rises(
    Reader reader not None, tree, rows, targets, groups, uint64_t seed, rises,
    Cancel cancel not None,
):
    """Adds to `rises`, for each group, the rise in the sum of the `rows`' squared errors.

    `groups` has each column's group, or -1. `targets` is int32 classes for a tree with labels,
    and otherwise float64 in the form of the leaves' values.
    """
    cdef Trial trial
    cdef Scratch scratch
    cdef Py_ssize_t n_all = reader.source.cells.n_rows
    memset(&trial, 0, sizeof(trial))
    memset(&scratch, 0, sizeof(scratch))
    reader.view(tree, &trial.splits, &trial.leaves)
    trial.source, trial.cancelled = reader.source, &cancel.requested
    trial.n_rows, trial.n_groups = len(rows), len(rises)
    trial.groups = <const int32_t*>address(groups, np.int32, reader.source.n_columns)
    trial.rises = <double*>address(rises, np.float64, trial.n_groups)
    if trial.leaves.labels != NULL:
        trial.classes = <const int32_t*>address(targets, np.int32, n_all)
    else:
        trial.targets = <const double*>address(targets, np.float64, n_all * trial.leaves.width)
    cdef const int32_t* listed = <const int32_t*>address(rows, np.int32, trial.n_rows)
    if trial.n_rows == 0 or trial.splits.count == 0:
        return
    if rows.min() < 0 or rows.max() >= n_all or groups.min() < -1:
        raise IndexError("a row or group is out of range")
    try:
        with nogil:
            run_trial(&trial, &scratch, listed, seed)
    finally:
        release_all(&scratch, sizeof(scratch))
