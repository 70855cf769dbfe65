"""Where one tree's rows go, and how its error rises, when a group of columns is permuted."""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from ..base.arrays cimport Cancel, address, optional_address, poll, take_array
from ..base.hashing cimport next_below, substream
from ..base.lanes cimport Off, On, switch
from ..base.memory cimport Buffer, extend, release_all, reserve, reserve_zeros
from ..categories.orders cimport OrderIndex, index_orders
from ..trees.sides cimport CellSource, Leaves, Reader, view_tree
from .detours cimport (
    BLOCK_ROWS, N_DETOURS, Detour, RowBlock, Walker, find_detours, follow_detours,
    keep_first_detours, leaf_after, locate_rows,
)

import numpy as np

cdef struct Move:
    int32_t group, row, old_leaf, new_leaf

cdef struct Scratch:
    Buffer rows, tile, visits, detours, moves

cdef struct Permutation:
    Walker walker
    Leaves leaves
    const int32_t* classes  # of each row if the leaves have labels; else its `targets`
    const double* targets
    const double* mean_target
    const double* offsets  # of each leaf
    const double* weights  # of each row
    const int32_t* folds  # of each row
    const int32_t* cancelled
    double* rises  # groups x folds; NULL to list the moves instead
    Py_ssize_t n_groups, n_folds


cdef inline double error_of(const Permutation* job, uintptr_t end, Py_ssize_t row) noexcept nogil:
    """The leaf's offset - 2 dot(its values, the row's target - the mean). A class is one-hot."""
    cdef Py_ssize_t leaf = leaf_after(&job.walker, end), width = job.leaves.width, column
    cdef double offset = job.offsets[leaf], product = 0
    cdef const double* values = job.leaves.values
    if job.leaves.labels == NULL:
        for column in range(width):
            product += values[leaf * width + column] * (
                job.targets[row * width + column] - job.mean_target[column]
            )
        return offset - 2 * product
    leaf = job.leaves.labels[leaf]
    if leaf >= 0:
        return offset - 2 * ((leaf == job.classes[row]) - job.mean_target[leaf])
    for column in range(width):
        product += values[~leaf * width + column] * job.mean_target[column]
    return offset - 2 * (values[~leaf * width + job.classes[row]] - product)


cdef inline void sum_rises(
    const Permutation* job, const RowBlock* block, const Detour* detours, Py_ssize_t n_detours
) noexcept nogil:
    """Adds each finished detour's weighted rise in error to its group and its row's fold."""
    cdef double errors[BLOCK_ROWS]
    cdef double weights[BLOCK_ROWS]
    cdef double* sums[BLOCK_ROWS]
    cdef Py_ssize_t place, row, i
    for place in range(block.count):
        row = block.rows[place]
        errors[place] = error_of(job, block.ends[place], row)
        weights[place], sums[place] = job.weights[row], job.rises + job.folds[row]
    for i in range(n_detours):
        place = detours[i].place
        sums[place][detours[i].group * job.n_folds] += weights[place] * (
            error_of(job, detours[i].turn, block.rows[place]) - errors[place]
        )


cdef inline int list_moves(
    const Permutation* job, const RowBlock* block, const Detour* detours, Py_ssize_t n_detours,
    Buffer* found,
) except -1 nogil:
    cdef Move* moves = <Move*>extend(found, n_detours * sizeof(Move))
    cdef Py_ssize_t i
    for i in range(n_detours):
        moves[i].group, moves[i].row = detours[i].group, block.rows[detours[i].place]
        moves[i].old_leaf = leaf_after(&job.walker, block.ends[detours[i].place])
        moves[i].new_leaf = leaf_after(&job.walker, detours[i].turn)
    return 0


cdef int walk_blocks(
    const Permutation* job, Scratch* scratch, const int32_t* rows, Py_ssize_t n_rows,
    const switch* is_sparse,
) except -1 nogil:
    cdef char* visits = <char*>reserve(&scratch.visits, job.n_groups * BLOCK_ROWS)
    cdef const CellSource* source = &job.walker.source
    cdef size_t tile_columns = source.n_columns if source.n_categories else 0
    cdef float* tile = <float*>reserve(&scratch.tile, (BLOCK_ROWS + 1) * tile_columns * 4)
    cdef Detour* detours
    cdef Py_ssize_t start = 0, n_detours, n_passes, first, last, i
    cdef RowBlock block
    while start < n_rows:
        block.rows, block.count = rows + start, min(<Py_ssize_t>BLOCK_ROWS, n_rows - start)
        if switch is Off:
            locate_rows(&job.walker, &block, tile)
        scratch.detours.used = 0
        find_detours(&job.walker, &block, &scratch.detours, is_sparse)
        detours, n_detours = <Detour*>scratch.detours.data, scratch.detours.used // sizeof(Detour)
        n_detours = keep_first_detours(&job.walker, detours, n_detours, visits)
        n_passes = (n_detours + N_DETOURS - 1) // N_DETOURS
        for i in range(n_passes):
            first, last = n_detours * i // n_passes, n_detours * (i + 1) // n_passes
            follow_detours(&job.walker, &block, detours + first, last - first, is_sparse)
        if job.rises != NULL:
            sum_rises(job, &block, detours, n_detours)
        elif n_detours:
            list_moves(job, &block, detours, n_detours, &scratch.moves)
        poll(job.cancelled)
        start += BLOCK_ROWS
    return 0


cdef int permute_rows(
    const Permutation* job, Scratch* scratch, const int32_t* rows, Py_ssize_t n_rows, uint64_t seed
) except -1 nogil:
    cdef int32_t* shuffled = <int32_t*>reserve_zeros(&scratch.rows, (n_rows + 1) * sizeof(int32_t))
    cdef uint64_t stream = substream(~seed, 1)  # the bag was drawn from substream 0
    cdef Py_ssize_t place, other
    for place in range(n_rows):
        other = next_below(&stream, place + 1)
        shuffled[place] = shuffled[other]
        shuffled[other] = rows[place]
    shuffled[n_rows] = shuffled[0]
    if job.walker.source.matrix == NULL:
        return walk_blocks(job, scratch, shuffled, n_rows, <const On*>NULL)
    return walk_blocks(job, scratch, shuffled, n_rows, <const Off*>NULL)


cdef bint all_below(const int32_t* indices, Py_ssize_t count, uint32_t limit) noexcept:
    cdef int any_out = 0
    cdef Py_ssize_t i
    for i in range(count):
        any_out |= <uint32_t>indices[i] >= limit
    return not any_out


cdef object run_checked(
    Permutation* job, Reader reader, tree, rows, groups, uint64_t seed, Cancel cancel
):
    """Fills in the rest of a job and runs it. Returns the moves that it listed."""
    cdef Scratch scratch
    cdef Py_ssize_t n_rows = len(rows)
    memset(&scratch, 0, sizeof(scratch))
    tree = tree.expanded()
    cdef OrderIndex index = index_orders(tree, reader.source.codes, reader.source.n_categories)
    view_tree(tree, index, &job.walker.splits, &job.leaves)
    job.walker.source, job.cancelled = reader.source, &cancel.requested
    job.walker.groups = <const int32_t*>address(groups, np.int32, reader.source.n_columns)
    cdef const int32_t* listed = <const int32_t*>address(rows, np.int32, n_rows)
    if not (
        all_below(listed, n_rows, reader.source.cells.n_rows)
        and all_below(job.walker.groups, job.walker.source.n_columns, job.n_groups)
    ):
        raise IndexError("a row or group is out of range")
    try:
        if n_rows and job.walker.splits.count:
            with nogil:
                permute_rows(job, &scratch, listed, n_rows, seed)
        return take_array(&scratch.moves, np.int32).reshape(-1, 4)
    finally:
        release_all(&scratch, sizeof(scratch))


def add_rises(
    Reader reader not None, tree, rows, groups, uint64_t seed, Cancel cancel not None, targets,
    mean_target, weights, folds, offsets, rises,
):
    """Adds to `rises`, groups x folds, the rise in the `rows`' weighted sum of errors.

    `groups` has each column's group. `targets`, `weights` and `folds` cover all rows. `targets`
    is int32 classes for a tree with labels, and else float64 in the form of the leaves' values.
    See `error_of` for `mean_target` and the leaves' `offsets`.
    """
    cdef Permutation job
    cdef Py_ssize_t n_all = reader.source.cells.n_rows, width = tree.values.shape[1]
    memset(&job, 0, sizeof(job))
    job.n_groups, job.n_folds = rises.shape
    job.rises = <double*>address(rises, np.float64, rises.size)
    job.mean_target = <const double*>address(mean_target, np.float64, width)
    job.offsets = <const double*>address(offsets, np.float64, len(tree.splits) + 1)
    job.weights = <const double*>address(weights, np.float64, n_all)
    job.folds = <const int32_t*>address(folds, np.int32, n_all)
    if tree.labels is not None:
        job.classes = <const int32_t*>address(targets, np.int32, n_all)
    else:
        job.targets = <const double*>address(targets, np.float64, n_all * width)
    if not all_below(job.folds, n_all, job.n_folds):
        raise IndexError("a fold is out of range")
    run_checked(&job, reader, tree, rows, groups, seed, cancel)


def find_moves(Reader reader not None, tree, rows, groups, uint64_t seed, Cancel cancel not None):
    """(group, row, old leaf, new leaf) wherever permuting a group changes one of the `rows`' leaf.

    The permutation is that of `add_rises`.
    """
    cdef Permutation job
    memset(&job, 0, sizeof(job))
    job.n_groups = groups.max() + 1
    return run_checked(&job, reader, tree, rows, groups, seed, cancel)


def mean_products(tree, leaves, is_skipped, vectors, constants):
    """For each leaf, the mean over its rows of constants[row] + dot(leaf's values, vectors[row]).

    `leaves` has each row's leaf. `is_skipped` marks rows to leave out. A leaf with none gets 0.
    """
    cdef Py_ssize_t n_rows = len(leaves), n_leaves = len(tree.splits) + 1
    cdef Py_ssize_t width = tree.values.shape[1], row, leaf, label, column
    means, counts = np.zeros(n_leaves), np.zeros(n_leaves, np.int32)
    cdef const int32_t* leaf_of = <const int32_t*>address(leaves, np.int32, n_rows)
    cdef const uint8_t* skipped = <const uint8_t*>address(is_skipped, np.bool_, n_rows)
    cdef const double* vector = <const double*>address(vectors, np.float64, n_rows * width)
    cdef const double* constant = <const double*>address(constants, np.float64, n_rows)
    cdef const double* values = <const double*>address(tree.values, np.float64, tree.values.size)
    wide = None if tree.labels is None else np.asarray(tree.labels, np.int32)
    cdef const int32_t* labels = <const int32_t*>optional_address(wide, np.int32, n_leaves)
    cdef double* totals = <double*>address(means, np.float64, n_leaves)
    cdef int32_t* sizes = <int32_t*>address(counts, np.int32, n_leaves)
    cdef double total
    if not all_below(leaf_of, n_rows, n_leaves):
        raise IndexError("a leaf is out of range")
    with nogil:
        for row in range(n_rows):
            leaf, total = leaf_of[row], constant[row]
            label = ~leaf if labels == NULL else labels[leaf]
            if label >= 0:
                total += vector[row * width + label]
            else:
                for column in range(width):
                    total += values[~label * width + column] * vector[row * width + column]
            totals[leaf] += total * (1 - skipped[row])
            sizes[leaf] += 1 - skipped[row]
        for leaf in range(n_leaves):
            totals[leaf] /= max(sizes[leaf], 1)
    return means
