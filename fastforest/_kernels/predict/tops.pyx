"""Chooses the trees' tops, and sorts their thresholds by column."""
from libc.stdint cimport int64_t, uint64_t

from ..base.arrays cimport address
from ..base.lanes cimport bit_length
from ..base.nodes cimport EXACT_BIT, FEATURE_MASK, MISSING_RIGHT_BIT, Node
from ..trees.compact cimport read_split, root_link
from ..trees.sides cimport Leaves, label_of
from .state cimport MAX_LANES, Tree

import numpy as np

cdef enum:
    # Costs in hundredths of a lane's step, for each row.
    SEARCH_COST = 35  # for each halving of a column's thresholds
    COLUMN_COST = 180
    TREE_COST = 50
    MAX_ADDED_CLASSES = 64  # past this, a pure leaf is quicker as a label than as a row of values
    LEAST_SHARE = 256  # of the rows: a split that fewer visit is quicker in lanes

cdef struct Branch:  # a link that may join the top
    int32_t link, low, high  # its leaves are those from low to high
    int32_t before, after
    int64_t rows

cdef struct Counts:  # of the leaves' training rows
    const void* data
    int item_bytes

ctypedef fused count_type:
    uint8_t
    uint16_t
    uint32_t


cdef class ForestTops:
    """Owns the `Tops` of each group of trees."""

    cdef void* allocate(self, size_t size) except NULL:
        self.kept.append(np.empty(size // 8 + 1, np.int64))
        return address(self.kept[len(self.kept) - 1], np.int64, size // 8 + 1)


cdef inline uint32_t total(const count_type* counts, Py_ssize_t count) noexcept nogil:
    cdef uint32_t rows = 0
    cdef Py_ssize_t i
    for i in range(count):
        rows += counts[i]
    return rows


cdef int64_t rows_in(Counts counts, Py_ssize_t low, Py_ssize_t high) noexcept nogil:
    if counts.item_bytes == 1:
        return total(<const uint8_t*>counts.data + low, high + 1 - low)
    if counts.item_bytes == 2:
        return total(<const uint16_t*>counts.data + low, high + 1 - low)
    return total(<const uint32_t*>counts.data + low, high + 1 - low)


cdef inline void push(uint64_t* heap, Py_ssize_t size, uint64_t item) noexcept nogil:
    while size and heap[(size - 1) >> 1] < item:
        heap[size], size = heap[(size - 1) >> 1], (size - 1) >> 1
    heap[size] = item


cdef inline uint64_t pop(uint64_t* heap, Py_ssize_t size) noexcept nogil:
    """Takes the largest of `size` items."""
    cdef uint64_t largest = heap[0], last = heap[size - 1]
    cdef Py_ssize_t hole = 0, child = 1
    heap[size - 1] = 0
    while child < size - 1:
        child += heap[child + 1] > heap[child]
        heap[hole], hole, child = heap[child], child, 2 * child + 1
    push(heap, hole, last)
    return largest


cdef double choose_top(
    const Tree* tree, Counts counts, const int32_t* n_codes, Top* top, uint64_t* thresholds
) noexcept nogil:
    """Takes the most visited splits that need no lookup. Returns the steps that they save a row.

    Each split's threshold is written as a number that sorts by column and then by value.
    """
    cdef Branch branches[2 * MAX_EXITS]
    cdef uint64_t heap[MAX_EXITS]
    cdef int32_t children[MAX_EXITS]  # by split: its left branch, which the right one follows
    cdef int32_t taken[2 * MAX_EXITS]  # by branch: its split, or -1
    cdef int32_t count = tree.splits.count, size = 0, n_branches = 1, n_splits = 0
    cdef int32_t number, index, side
    cdef int64_t all_rows = rows_in(counts, 0, count), visits = 0, left
    cdef int64_t least = 0 if count < MAX_EXITS else all_rows // LEAST_SHARE
    cdef Branch at
    cdef Node split
    branches[0] = Branch(
        root_link(count, tree.splits.root, tree.splits.column_bits), 0, count, ALL_ROWS, NO_ROWS,
        all_rows,
    )
    taken[0], heap[0], size = -1, 0, count > 0
    while size and n_splits < MAX_EXITS - 1:
        index = <uint16_t>pop(heap, size)
        at, size = branches[index], size - 1
        number = read_split(tree.splits.nodes, tree.splits.column_bits, at.link, &split)
        if split.feature >> EXACT_BIT & 1 or n_codes[split.feature & FEATURE_MASK]:
            continue
        thresholds[n_splits] = (
            <uint64_t>(split.feature & FEATURE_MASK) << 33
            | <uint64_t>ordered_key(split.threshold) << 1 | split.feature >> MISSING_RIGHT_BIT
        )
        top.splits[n_splits] = TopSplit(0, at.before, at.after)
        if number - at.low < at.high - number:
            left = rows_in(counts, at.low, number)
        else:
            left = at.rows - rows_in(counts, number + 1, at.high)
        branches[n_branches] = Branch(
            split.children[0], at.low, number, at.before, FIRST_SPLIT + n_splits, left
        )
        branches[n_branches + 1] = Branch(
            split.children[1], number + 1, at.high, FIRST_SPLIT + n_splits, at.after, at.rows - left
        )
        taken[index], children[n_splits] = n_splits, n_branches
        for side in range(n_branches, n_branches + 2):
            taken[side] = -1
            if branches[side].link >= 0 and branches[side].rows >= least:
                push(heap, size, <uint64_t>branches[side].rows << 16 | side)
                size += 1
        n_splits, n_branches, visits = n_splits + 1, n_branches + 2, visits + at.rows
    top.n_splits = n_splits
    list_exits(top, branches, children, taken)
    return <double>visits / max(all_rows, 1) - (<double>n_splits / LEAST_SHARE + TREE_COST / 100.0)


cdef void list_exits(
    Top* top, const Branch* branches, const int32_t* children, const int32_t* taken
) noexcept nogil:
    """Goes through the top from left to right."""
    cdef int32_t path[MAX_EXITS]
    cdef int32_t depth = 0, branch = 0, number
    for number in range(top.n_splits + 1):
        while taken[branch] >= 0:
            path[depth], depth, branch = taken[branch], depth + 1, children[taken[branch]]
        top.exits[number] = branches[branch].link
        if depth:
            depth -= 1
            top.in_order[number], branch = path[depth], children[path[depth]] + 1


cdef void fill_search_tree(TopColumn* column, const uint64_t* thresholds, uint32_t* keys) noexcept:
    cdef Py_ssize_t level, index, at
    for level in range(column.depth):
        for index in range(1 << level):
            at = ((2 * index + 1) << (column.depth - 1 - level)) - 1
            keys[(1 << level) + index] = thresholds[at] >> 1 if at < column.count else 0xFFFFFFFFU
    column.keys = keys


cdef double sort_thresholds(ForestTops owner, Tops* tops, thresholds, places) except? -1:
    """Fills in the columns, and each threshold's place. Returns the steps that they cost a row."""
    distinct, ranks = np.unique(thresholds, return_inverse=True)
    starts = np.flatnonzero(np.diff((distinct >> 33).view(np.int64), prepend=-1))
    counts = np.diff(starts, append=len(distinct))
    room = (counts + 4) & -4
    firsts = np.cumsum(room) - room
    distinct_places = np.arange(len(distinct)) + np.repeat(firsts + 1 - starts, counts)
    places[:len(ranks)] = distinct_places.take(ranks)
    tops.n_columns, tops.n_places = len(starts), room.sum()
    tops.n_bitsets = 2 * (np.minimum(counts, MAX_LANES) + 2).sum()
    missing_right = np.zeros(tops.n_places, np.uint8)
    missing_right[distinct_places] = distinct & 1
    owner.kept.append(missing_right)
    tops.missing_right = <const uint8_t*>address(missing_right, np.uint8, tops.n_places)
    cdef TopColumn* column = <TopColumn*>owner.allocate(len(starts) * sizeof(TopColumn))
    cdef uint32_t* keys = <uint32_t*>owner.allocate(2 * len(distinct) * sizeof(uint32_t))
    cdef const uint64_t* ascending = <const uint64_t*>address(distinct, np.uint64, len(distinct))
    cdef double cost = 0
    tops.columns = column
    for first, count in zip(firsts.tolist(), counts.tolist()):
        column[0] = TopColumn(ascending[0] >> 33, first, count, bit_length(count), NULL)
        fill_search_tree(column, ascending, keys)
        cost += (COLUMN_COST + SEARCH_COST * column.depth) / 100.0
        keys, ascending, column = keys + (1 << column.depth), ascending + column.count, column + 1
    return cost


cdef int list_leaf_values(ForestTops owner, const Forest* forest, Tops* tops) except -1:
    """Points at each leaf's values. A pure leaf's are part of a row of zeros around a one."""
    cdef const Tree* trees = forest.trees + tops.first_tree
    cdef Py_ssize_t width = forest.width, tree, leaf, row
    cdef const Leaves* leaves
    tops.leaf_values = NULL
    for tree in range(tops.n_trees):
        if tops.tops[tree].n_splits < trees[tree].splits.count or (
            trees[tree].leaves.labels != NULL and width > MAX_ADDED_CLASSES
        ):
            return 0
    cdef double* zeros = <double*>owner.allocate(2 * width * sizeof(double))
    cdef const double* one = zeros + width
    for row in range(2 * width):
        zeros[row] = row == width
    tops.leaf_values = <const double**>owner.allocate(tops.n_trees * MAX_EXITS * sizeof(void*))
    for tree in range(tops.n_trees):
        leaves = &trees[tree].leaves
        for leaf in range(trees[tree].splits.count + 1):
            row = ~leaf if leaves.labels == NULL else label_of(leaves, leaf)
            tops.leaf_values[tree * MAX_EXITS + leaf] = (
                one - row if row >= 0 else leaves.values + ~row * width
            )
    return 0


cdef double index_group(
    ForestTops owner, const Forest* forest, tuple trees, const int32_t* n_codes, Tops* group
) except? -1:
    """Returns the steps that the group's tops save a row."""
    cdef Py_ssize_t n_splits = 0, index, i
    cdef Top* tops = <Top*>owner.allocate(group.n_trees * sizeof(Top))
    listed = np.empty(group.n_trees * MAX_EXITS, np.uint64)
    found = np.empty(len(listed), np.uint16)
    cdef uint64_t* thresholds = <uint64_t*>address(listed, np.uint64, len(listed))
    cdef const uint16_t* places = <const uint16_t*>address(found, np.uint16, len(found))
    cdef const Tree* tree
    cdef double saving = 0
    for index in range(group.n_trees):
        tree = forest.trees + group.first_tree + index
        counts = trees[group.first_tree + index].counts
        counts = counts if counts.itemsize <= 4 else counts.astype(np.uint32)
        saving += choose_top(
            tree, Counts(address(counts, counts.dtype, tree.splits.count + 1), counts.itemsize),
            n_codes, tops + index, thresholds + n_splits,
        )
        n_splits += tops[index].n_splits
    saving -= sort_thresholds(owner, group, listed[:n_splits], found)
    for index in range(group.n_trees):
        for i in range(tops[index].n_splits):
            tops[index].splits[i].threshold = places[i]
        places += tops[index].n_splits
    group.tops = tops
    list_leaf_values(owner, forest, group)
    return saving


cdef ForestTops index_tops(const Forest* forest, tuple trees, n_codes):
    cdef ForestTops tops = ForestTops.__new__(ForestTops)
    cdef Py_ssize_t n_groups = (forest.n_trees + TOP_TREES - 1) // TOP_TREES, index
    cdef const int32_t* codes = <const int32_t*>address(n_codes, np.int32, forest.n_columns)
    cdef double saving = 0
    cdef Tops* group
    tops.kept = []
    tops.groups, tops.n_groups = <Tops*>tops.allocate(n_groups * sizeof(Tops)), n_groups
    for index in range(n_groups):
        group = tops.groups + index
        group.first_tree = forest.n_trees * index // n_groups
        group.n_trees = forest.n_trees * (index + 1) // n_groups - group.first_tree
        saving += index_group(tops, forest, trees, codes, group)
    return tops if saving > 0 else ForestTops.__new__(ForestTops)
