"""Turns the leaves that a block of rows reached in one tree into sums, values or numbers."""
from libc.stdint cimport int32_t, uintptr_t

from ..base.lanes cimport BATCH, add_pair
from ..base.nodes cimport Node
from .sides cimport Leaves
from .state cimport LEAVES, MAX_LANES, SUMS, Block, Tree, Walk

cdef enum:
    IN_BAG = 2  # a third label beside two classes, which adds nothing


cdef inline void add_two_classes(
    const Leaves* tree, const int32_t* labels, const uintptr_t* ends, Py_ssize_t count, double* out
) noexcept nogil:
    cdef double[6] pure = [1, 0, 0, 1, 0, 0]
    cdef const double* values
    cdef Py_ssize_t i, label
    for i in range(count):
        label = labels[i] if ends[i] else IN_BAG
        values = <const double*>pure if label >= 0 else tree.values
        add_pair(out + 2 * i, values + 2 * (label ^ (label >> 31)))


cdef inline void add_rows(
    const Leaves* tree, const int32_t* leaves, const uintptr_t* ends, Py_ssize_t count,
    Py_ssize_t width, double* out,
) noexcept nogil:
    cdef const double* values
    cdef Py_ssize_t i, column
    for i in range(count):
        if ends[i] == 0:
            continue
        if tree.labels != NULL and leaves[i] >= 0:
            out[i * width + leaves[i]] += 1
            continue
        values = tree.values + (leaves[i] if tree.labels == NULL else ~leaves[i]) * width
        for column in range(width):
            out[i * width + column] += values[column]


cdef inline Py_ssize_t leaf_at(const Tree* tree, uintptr_t end) noexcept nogil:
    """The leaf's label if the tree has labels, and otherwise its number."""
    cdef Py_ssize_t leaf = (end - <uintptr_t>tree.splits.nodes) // sizeof(Node) + (end & 1)
    return leaf if tree.leaves.labels == NULL else tree.leaves.labels[leaf]


cdef inline void add_votes(
    const Tree* tree, const uintptr_t* ends, Py_ssize_t count, Py_ssize_t width, double* out
) noexcept nogil:
    """For a tree whose leaves each hold one class, as most full trees' do."""
    cdef size_t labels[BATCH]
    cdef Py_ssize_t i
    while count >= BATCH:
        for i in range(BATCH):
            labels[i] = leaf_at(tree, ends[i])
        for i in range(BATCH):
            out[i * width + labels[i]] += 1
        ends, out, count = ends + BATCH, out + BATCH * width, count - BATCH
    for i in range(count):
        out[i * width + leaf_at(tree, ends[i])] += 1


cdef inline void add_to_lone_row(
    const Walk* walk, const Tree* trees, Py_ssize_t n_trees, const uintptr_t* ends
) noexcept nogil:
    """As `write_outputs` for one row's sums, without the set-up for each tree."""
    cdef int32_t leaves[MAX_LANES]
    cdef Py_ssize_t index, width = walk.forest.width
    cdef double* out = <double*>walk.out
    for index in range(n_trees):
        leaves[index] = leaf_at(&trees[index], ends[index])
    for index in range(n_trees):
        if width == 2 and trees[index].leaves.labels != NULL:
            add_two_classes(&trees[index].leaves, leaves + index, ends + index, 1, out)
        else:
            add_rows(&trees[index].leaves, leaves + index, ends + index, 1, width, out)


cdef inline void write_outputs(
    const Walk* walk, const Block* block, Py_ssize_t index, const uintptr_t* ends
) noexcept nogil:
    """An end of 0 is a row in the tree's bag."""
    cdef int32_t leaves[MAX_LANES]
    cdef Tree whole = walk.forest.trees[index]
    cdef Leaves tree = whole.leaves
    cdef Py_ssize_t width = walk.forest.width, first = block.start - walk.start
    cdef Py_ssize_t count = block.count, i
    cdef bint has_gaps = walk.in_bag != NULL
    if walk.output != SUMS:
        first += index * (walk.stop - walk.start)
    cdef double* out = <double*>walk.out + first * width
    if whole.is_pure and walk.output != LEAVES and not has_gaps:
        add_votes(&whole, ends, count, width, out)
        return
    for i in range(count):
        leaves[i] = leaf_at(
            &whole, <uintptr_t>whole.splits.nodes if has_gaps and ends[i] == 0 else ends[i]
        )
    if walk.output == LEAVES:
        for i in range(count):
            (<int32_t*>walk.out)[first + i] = leaves[i] | -(ends[i] == 0)
    elif tree.labels == NULL and width == 1:
        for i in range(count):
            out[i] += tree.values[leaves[i]] * (ends[i] != 0)
    elif tree.labels != NULL and width == 2:
        add_two_classes(&tree, leaves, ends, count, out)
    else:
        add_rows(&tree, leaves, ends, count, width, out)
