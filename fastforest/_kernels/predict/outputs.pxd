"""Turns the leaves that a block of rows reached in one tree into sums, values or numbers."""
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from ..base.lanes cimport BATCH, WIDE_LANES, add_pair, doubles
from ..trees.sides cimport Leaves, label_of
from .state cimport IN_BAG, LEAVES, MAX_LANES, SUMS, Block, Tree, Walk
from .tops cimport MAX_EXITS, Tops

cdef enum:
    WHOLE_TREES = 4  # whose values are added to a row while it is in registers


cdef inline void label_leaves(Leaves tree, int32_t* leaves, Py_ssize_t count) noexcept nogil:
    """Replaces each leaf's number by its label, if the tree has labels."""
    cdef Py_ssize_t i
    if tree.labels != NULL:
        for i in range(count):
            leaves[i] = label_of(&tree, leaves[i])


cdef inline void add_two_classes(
    const Leaves* tree, const int32_t* labels, Py_ssize_t count, double* out
) noexcept nogil:
    cdef double[6] pure = [1, 0, 0, 1, 0, 0]  # the third pair is for rows in the bag
    cdef const double* values
    cdef Py_ssize_t i, row
    for i in range(count):
        row = min(labels[i], 2)
        values = <const double*>pure if row >= 0 else tree.values
        add_pair(out + 2 * i, values + 2 * (row ^ (row >> 31)))


cdef inline void add_rows(
    const Leaves* tree, const int32_t* leaves, Py_ssize_t count, Py_ssize_t width, double* out
) noexcept nogil:
    cdef const double* values
    cdef Py_ssize_t i, column
    for i in range(count):
        if leaves[i] == IN_BAG:
            continue
        if tree.labels != NULL and leaves[i] >= 0:
            out[i * width + leaves[i]] += 1
            continue
        values = tree.values + (leaves[i] if tree.labels == NULL else ~leaves[i]) * width
        for column in range(width):
            out[i * width + column] += values[column]


cdef inline void add_votes(
    Leaves tree, const int32_t* leaves, Py_ssize_t count, Py_ssize_t width, double* out
) noexcept nogil:
    """For a tree whose leaves each hold one class, as most full trees' do."""
    cdef size_t labels[BATCH]
    cdef Py_ssize_t i
    while count >= BATCH:
        for i in range(BATCH):
            labels[i] = label_of(&tree, leaves[i])
        for i in range(BATCH):
            out[i * width + labels[i]] += 1
        leaves, out, count = leaves + BATCH, out + BATCH * width, count - BATCH
    for i in range(count):
        out[i * width + label_of(&tree, leaves[i])] += 1


cdef inline void add_to_lone_row(
    const Walk* walk, const Tree* trees, Py_ssize_t n_trees, int32_t* leaves
) noexcept nogil:
    """As `write_outputs` for one row's sums, without the set-up for each tree."""
    cdef Py_ssize_t index, width = walk.forest.width
    cdef double* out = <double*>walk.out
    for index in range(n_trees):
        label_leaves(trees[index].leaves, leaves + index, 1)
    for index in range(n_trees):
        if width == 2 and trees[index].leaves.labels != NULL:
            add_two_classes(&trees[index].leaves, leaves + index, 1, out)
        else:
            add_rows(&trees[index].leaves, leaves + index, 1, width, out)


cdef inline void write_outputs(
    const Walk* walk, const Block* block, Py_ssize_t index, int32_t* leaves
) noexcept nogil:
    cdef Leaves tree = walk.forest.trees[index].leaves
    cdef Py_ssize_t width = walk.forest.width, first = block.start - walk.start
    cdef Py_ssize_t count = block.count, i
    cdef bint has_gaps = walk.in_bag != NULL, is_out
    cdef int32_t label
    if walk.output != SUMS:
        first += index * (walk.stop - walk.start)
    cdef double* out = <double*>walk.out + first * width
    if walk.forest.trees[index].n_values == 0 and walk.output != LEAVES and not has_gaps:
        add_votes(tree, leaves, count, width, out)
        return
    if has_gaps and tree.labels != NULL:
        for i in range(count):
            is_out = leaves[i] != IN_BAG
            label = label_of(&tree, leaves[i] * is_out)
            leaves[i] = label if is_out else IN_BAG
    else:
        label_leaves(tree, leaves, count)
    if walk.output == LEAVES:
        for i in range(count):
            (<int32_t*>walk.out)[first + i] = leaves[i] | -(leaves[i] == IN_BAG)
    elif tree.labels == NULL and width == 1 and has_gaps:
        for i in range(count):
            is_out = leaves[i] != IN_BAG
            out[i] += tree.values[leaves[i] * is_out] * is_out
    elif tree.labels == NULL and width == 1:
        for i in range(count):
            out[i] += tree.values[leaves[i]]
    elif tree.labels != NULL and width == 2:
        add_two_classes(&tree, leaves, count, out)
    else:
        add_rows(&tree, leaves, count, width, out)


cdef inline void add_leaf_values(
    const double** leaf_values, const uint8_t* exits, Py_ssize_t n_trees, Py_ssize_t count,
    Py_ssize_t width, double* out,
) noexcept nogil:
    cdef const double* values[WHOLE_TREES]
    cdef Py_ssize_t row, tree, column
    cdef double pair[2]
    cdef doubles sums
    cdef double total
    for row in range(count):
        for tree in range(n_trees):
            values[tree] = leaf_values[tree * MAX_EXITS + exits[tree * MAX_LANES + row]]
        column = 0
        while column + WIDE_LANES <= width:
            sums = (<doubles*>(out + column))[0]
            for tree in range(n_trees):
                sums = sums + (<const doubles*>(values[tree] + column))[0]
            (<doubles*>(out + column))[0] = sums
            column += WIDE_LANES
        if column + 2 <= width:
            memcpy(pair, out + column, sizeof(pair))
            for tree in range(n_trees):
                add_pair(pair, values[tree] + column)
            memcpy(out + column, pair, sizeof(pair))
            column += 2
        if column < width:
            total = out[column]
            for tree in range(n_trees):
                total += values[tree][column]
            out[column] = total
        out += width


cdef inline void add_whole_trees(
    const Walk* walk, const Block* block, const Tops* tops, const uint8_t* exits
) noexcept nogil:
    """Adds to a block's sums, for trees that are all top."""
    cdef Py_ssize_t width = walk.forest.width, left = tops.n_trees, n_trees
    cdef double* out = <double*>walk.out + (block.start - walk.start) * width
    cdef const double** values = tops.leaf_values
    while left:
        n_trees = WHOLE_TREES if left >= WHOLE_TREES else 1
        if n_trees == 1:
            add_leaf_values(values, exits, 1, block.count, width, out)
        elif width == 1:  # a constant compiles the tests of the width out
            add_leaf_values(values, exits, WHOLE_TREES, block.count, 1, out)
        elif width == 2:
            add_leaf_values(values, exits, WHOLE_TREES, block.count, 2, out)
        else:
            add_leaf_values(values, exits, WHOLE_TREES, block.count, width, out)
        values, exits = values + n_trees * MAX_EXITS, exits + n_trees * MAX_LANES
        left -= n_trees
