"""Where one tree's rows go, and how its error rises, when a group of columns is permuted.

The rows are shuffled, and each takes the permuted values from the next, its donor. A row walks
down once, and wherever the donor's value first turns the other way for a group, a detour starts.
Other groups leave its leaf as it is. Walks step together, so that their cache misses overlap.
"""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport Cancel, address, optional_address, poll, take_array
from ..base.hashing cimport next_below, substream
from ..base.lanes cimport (
    LANES,
    advance_pointers,
    as_floats,
    floats,
    gather_words,
    ints,
    prefetch,
    stay_scalar,
    transpose_records,
)
from ..base.memory cimport Buffer, extend, release_all, reserve, reserve_zeros
from ..base.nodes cimport (
    FEATURE_MASK,
    Node,
    Nodes,
    lanes_going_right,
    lanes_needing_closer_looks,
    lanes_steps,
)
from ..categories.orders cimport OrderIndex, index_orders
from ..predict.sides cimport (
    Leaves,
    Reader,
    Source,
    Splits,
    closer_side,
    place_of,
    sparse_cell,
    splits_on,
    view_tree,
)

import numpy as np

cdef enum:
    BLOCK_ROWS = 128  # of a few dozen columns stay in the L1 cache
    N_DETOURS = 512  # step together; with fewer, the last long walks run nearly alone
    STEPS = 3  # between checks for detours that have ended, which stay where they are
    PREFETCHED_COLUMNS = 64  # the whole of a row this short is likely to be read

# A pointer argument of type `kind` is never read: its type chooses what is compiled in.
cdef struct Dense:
    char unused

cdef struct Sparse:
    char unused

ctypedef fused kind:
    Dense
    Sparse

cdef struct Detour:
    uintptr_t turn  # a node's address plus the side taken there
    int32_t group, place  # of the row in its block

cdef struct Move:
    int32_t group, row, old_leaf, new_leaf

cdef struct Scratch:
    Buffer rows, tile, visits, detours, moves

cdef struct Trial:
    Source source
    Splits splits
    Leaves leaves
    const int32_t* groups  # of each column
    const int32_t* classes  # of each row if the leaves have labels; else its `targets`
    const double* targets
    const double* mean_target
    const double* offsets  # of each leaf
    const double* weights  # of each row
    const int32_t* folds  # of each row
    const int32_t* cancelled
    double* rises  # groups x folds; NULL to list the moves instead
    Py_ssize_t n_groups, n_folds

cdef struct Block:
    const int32_t* rows  # and the last one's donor
    Py_ssize_t count
    const float* values
    size_t starts[BLOCK_ROWS + 1]  # of each row in `values`
    uintptr_t ends[BLOCK_ROWS]  # each row's last turn when nothing is permuted


cdef inline Py_ssize_t leaf_after(const Trial* trial, uintptr_t last_turn) noexcept nogil:
    return (last_turn - <uintptr_t>trial.splits.nodes) // sizeof(Node) + (last_turn & 1)


cdef inline double error_of(const Trial* trial, uintptr_t end, Py_ssize_t row) noexcept nogil:
    """The leaf's offset - 2 x its values . (the row's target - the mean), one-hot for a class."""
    cdef Py_ssize_t leaf = leaf_after(trial, end), width = trial.leaves.width, column
    cdef double offset = trial.offsets[leaf], product = 0
    cdef const double* values = trial.leaves.values
    if trial.leaves.labels == NULL:
        for column in range(width):
            product += values[leaf * width + column] * (
                trial.targets[row * width + column] - trial.mean_target[column]
            )
        return offset - 2 * product
    leaf = trial.leaves.labels[leaf]
    if leaf >= 0:
        return offset - 2 * ((leaf == trial.classes[row]) - trial.mean_target[leaf])
    for column in range(width):
        product += values[~leaf * width + column] * trial.mean_target[column]
    return offset - 2 * (values[~leaf * width + trial.classes[row]] - product)


cdef inline ints sides_at(
    const Trial* trial, const Block* block, const Node** at, const Nodes* nodes,
    const size_t* places, const kind* like,
) noexcept nogil:
    """For a vector of walks, all bits set where the row at that place goes right."""
    cdef size_t cells[LANES]
    cdef floats values
    cdef int i
    for i in range(LANES):
        cells[i] = at[i].feature & FEATURE_MASK
        if kind is Sparse:
            (<float*>&values)[i] = sparse_cell(&trial.source, block.rows[places[i]], cells[i])
        else:
            cells[i] += block.starts[places[i]]
        stay_scalar()
    if kind is Dense:
        values = as_floats(gather_words(<const uint8_t*>block.values, cells, 1, sizeof(float)))
    cdef ints right = lanes_going_right(nodes, values)
    cdef unsigned unsure = lanes_needing_closer_looks(nodes, values)
    cdef int32_t sides[LANES]
    if not unsure:
        return right
    (<ints*>sides)[0] = right
    for i in range(LANES):
        if unsure >> i & 1:
            sides[i] = -closer_side(
                trial.source.cells, &trial.splits, at[i], (<float*>&values)[i],
                block.rows[places[i]],
            )
    return (<ints*>sides)[0]


cdef inline int32_t group_at(const Trial* trial, const Node* node) noexcept nogil:
    return trial.groups[node.feature & FEATURE_MASK]


cdef inline void locate_rows(const Trial* trial, Block* block, float* tile) noexcept nogil:
    """Rows with categories are copied to `tile`, with their levels in the tree's first orders."""
    cdef const Source* source = &trial.source
    cdef Py_ssize_t width = source.n_columns, place, column
    block.values = source.matrix
    for place in range(block.count + 1):
        block.starts[place] = block.rows[place] * width
        for column in range(0, width if width <= PREFETCHED_COLUMNS else 0, 16):
            prefetch(source.matrix + block.starts[place] + column)
        prefetch(source.matrix + block.starts[place] + width - 1)
    if trial.splits.orders.lookups == NULL:
        return
    block.values = tile
    for place in range(block.count + 1):
        memcpy(tile + place * width, source.matrix + block.starts[place], width * sizeof(float))
        block.starts[place] = place * width
    for column in range(width):
        if source.codes[column].count and splits_on(&trial.splits, source.codes[column].category):
            for place in range(block.count + 1):
                tile[place * width + column] = place_of(
                    &trial.splits, source.codes[column], tile[place * width + column]
                )


cdef inline int find_detours(
    const Trial* trial, Block* block, Buffer* found, const kind* like
) except -1 nogil:
    """Walks the rows as they are, and lists each turn that a donor would take the other way."""
    cdef const Node* at[BLOCK_ROWS + LANES]
    cdef size_t places[BLOCK_ROWS + LANES]
    cdef size_t donors[LANES]
    cdef int32_t sides[BLOCK_ROWS + LANES]
    cdef int32_t others[BLOCK_ROWS + LANES]
    cdef int32_t steps[BLOCK_ROWS + LANES]
    cdef Py_ssize_t count = block.count, i, first, kept, step
    cdef size_t place, side, other
    cdef const Node* node
    cdef Detour* detour
    cdef Nodes nodes
    cdef ints right
    for i in range(count):
        at[i], places[i] = trial.splits.nodes + trial.splits.root, i
    while count:
        for i in range(count, count + LANES):  # spare walks fill the last vector
            at[i], places[i] = trial.splits.nodes, 0
        first = 0
        while first < count:
            transpose_records(<const void**>at + first, <ints*>&nodes)
            for i in range(LANES):
                donors[i] = places[first + i] + 1
                stay_scalar()
            right = sides_at(trial, block, at + first, &nodes, places + first, like)
            (<ints*>(sides + first))[0] = -right
            (<ints*>(steps + first))[0] = lanes_steps(&nodes, right)
            (<ints*>(others + first))[0] = -sides_at(trial, block, at + first, &nodes, donors, like)
            first += LANES
        detour, kept = <Detour*>extend(found, count * sizeof(Detour)), 0
        for i in range(count):
            node, place, step, side, other = at[i], places[i], steps[i], sides[i], others[i]
            prefetch(node + step)
            block.ends[place] = <uintptr_t>node + side
            detour.turn, detour.place = <uintptr_t>node + other, place
            at[kept], places[kept] = node + step, place
            detour, kept = detour + (side ^ other), kept + (step != 0)
        count, found.used = kept, <char*>detour - found.data
    return 0


cdef inline Py_ssize_t keep_first_detours(
    const Trial* trial, Detour* detours, Py_ssize_t count, char* visits
) noexcept nogil:
    """Of each row and group. `visits` has a byte for each such pair."""
    cdef Py_ssize_t kept = 0, i
    cdef char* visit
    for i in range(count):
        detours[i].group = group_at(trial, <const Node*>(detours[i].turn & ~1))
    for i in range(count):
        visits[<size_t>detours[i].group * BLOCK_ROWS + detours[i].place] = 0
    for i in range(count):
        visit = visits + <size_t>detours[i].group * BLOCK_ROWS + detours[i].place
        detours[i].group, visit[0] = detours[i].group | -visit[0], 1
    for i in range(count):
        detours[kept] = detours[i]
        kept += detours[i].group >= 0
    return kept


cdef inline void step_detours(
    const Trial* trial, const Block* block, const Node** at, Detour** going, Py_ssize_t count,
    int32_t* sides, int32_t* steps, const kind* like,
) noexcept nogil:
    """Each reads its donor where the node's column is in its group, and else its own row."""
    cdef size_t places[LANES]
    cdef Py_ssize_t first = 0, i
    cdef const Detour* detour
    cdef Nodes nodes
    cdef ints right
    while first < count:
        transpose_records(<const void**>at + first, <ints*>&nodes)
        for i in range(LANES):
            detour = going[first + i]
            places[i] = <size_t>detour.place + (group_at(trial, at[first + i]) == detour.group)
            stay_scalar()
        right = sides_at(trial, block, at + first, &nodes, places, like)
        (<ints*>(sides + first))[0] = -right
        (<ints*>(steps + first))[0] = lanes_steps(&nodes, right)
        advance_pointers(at + first, lanes_steps(&nodes, right))
        first += LANES
    for i in range(count):
        prefetch(at[i])


cdef inline void follow_detours(
    const Trial* trial, const Block* block, Detour* detours, Py_ssize_t n_detours, const kind* like
) noexcept nogil:
    """Moves each detour's turn on to its last."""
    cdef const Node* at[N_DETOURS + LANES]
    cdef Detour* going[N_DETOURS + LANES]
    cdef int32_t sides[N_DETOURS + LANES]
    cdef int32_t steps[N_DETOURS + LANES]
    cdef Py_ssize_t count = 0, i, kept, _
    cdef const Node* node
    for i in range(n_detours):
        node = <const Node*>(detours[i].turn & ~1)
        at[count], going[count] = node + node.children[detours[i].turn & 1], detours + i
        count += at[count] != node
    while count:
        for i in range(count, count + LANES):
            at[i], going[i] = trial.splits.nodes, detours
        for _ in range(STEPS):
            step_detours(trial, block, at, going, count, sides, steps, like)
        kept = 0
        for i in range(count):
            going[i].turn = <uintptr_t>at[i] + sides[i]
            at[kept], going[kept] = at[i], going[i]
            kept += steps[i] != 0
        count = kept


cdef inline void sum_rises(
    const Trial* trial, const Block* block, const Detour* detours, Py_ssize_t n_detours
) noexcept nogil:
    """Adds each finished detour's weighted rise in error to its group and its row's fold."""
    cdef double errors[BLOCK_ROWS]
    cdef double weights[BLOCK_ROWS]
    cdef double* sums[BLOCK_ROWS]
    cdef Py_ssize_t place, row, i
    for place in range(block.count):
        row = block.rows[place]
        errors[place] = error_of(trial, block.ends[place], row)
        weights[place], sums[place] = trial.weights[row], trial.rises + trial.folds[row]
    for i in range(n_detours):
        place = detours[i].place
        sums[place][detours[i].group * trial.n_folds] += weights[place] * (
            error_of(trial, detours[i].turn, block.rows[place]) - errors[place]
        )


cdef inline int list_moves(
    const Trial* trial, const Block* block, const Detour* detours, Py_ssize_t n_detours,
    Buffer* found,
) except -1 nogil:
    cdef Move* moves = <Move*>extend(found, n_detours * sizeof(Move))
    cdef Py_ssize_t i
    for i in range(n_detours):
        moves[i].group, moves[i].row = detours[i].group, block.rows[detours[i].place]
        moves[i].old_leaf = leaf_after(trial, block.ends[detours[i].place])
        moves[i].new_leaf = leaf_after(trial, detours[i].turn)
    return 0


cdef int try_rows(
    const Trial* trial, Scratch* scratch, const int32_t* rows, Py_ssize_t n_rows, const kind* like
) except -1 nogil:
    cdef char* visits = <char*>reserve(&scratch.visits, trial.n_groups * BLOCK_ROWS)
    cdef size_t tile_columns = trial.source.n_columns if trial.source.n_categories else 0
    cdef float* tile = <float*>reserve(&scratch.tile, (BLOCK_ROWS + 1) * tile_columns * 4)
    cdef Detour* detours
    cdef Py_ssize_t start = 0, n_detours, n_passes, first, last, i
    cdef Block block
    while start < n_rows:
        block.rows, block.count = rows + start, min(<Py_ssize_t>BLOCK_ROWS, n_rows - start)
        if kind is not Sparse:
            locate_rows(trial, &block, tile)
        scratch.detours.used = 0
        find_detours(trial, &block, &scratch.detours, like)
        detours, n_detours = <Detour*>scratch.detours.data, scratch.detours.used // sizeof(Detour)
        n_detours = keep_first_detours(trial, detours, n_detours, visits)
        n_passes = (n_detours + N_DETOURS - 1) // N_DETOURS
        for i in range(n_passes):
            first, last = n_detours * i // n_passes, n_detours * (i + 1) // n_passes
            follow_detours(trial, &block, detours + first, last - first, like)
        if trial.rises != NULL:
            sum_rises(trial, &block, detours, n_detours)
        elif n_detours:
            list_moves(trial, &block, detours, n_detours, &scratch.moves)
        poll(trial.cancelled)
        start += BLOCK_ROWS
    return 0


cdef int run_trial(
    const Trial* trial, Scratch* scratch, const int32_t* rows, Py_ssize_t n_rows, uint64_t seed
) except -1 nogil:
    cdef int32_t* shuffled = <int32_t*>reserve_zeros(&scratch.rows, (n_rows + 1) * sizeof(int32_t))
    cdef uint64_t stream = substream(~seed, 1)  # the bag was drawn from substream 0
    cdef Py_ssize_t place, other
    for place in range(n_rows):
        other = next_below(&stream, place + 1)
        shuffled[place] = shuffled[other]
        shuffled[other] = rows[place]
    shuffled[n_rows] = shuffled[0]
    if trial.source.matrix == NULL:
        return try_rows(trial, scratch, shuffled, n_rows, <const Sparse*>NULL)
    return try_rows(trial, scratch, shuffled, n_rows, <const Dense*>NULL)


cdef bint all_below(const int32_t* indices, Py_ssize_t count, uint32_t limit) noexcept:
    cdef int any_out = 0
    cdef Py_ssize_t i
    for i in range(count):
        any_out |= <uint32_t>indices[i] >= limit
    return not any_out


cdef object run_checked(
    Trial* trial, Reader reader, tree, rows, groups, uint64_t seed, Cancel cancel
):
    """Fills in the rest of a trial and runs it. Returns the moves that it listed."""
    cdef Scratch scratch
    cdef Py_ssize_t n_rows = len(rows)
    memset(&scratch, 0, sizeof(scratch))
    cdef OrderIndex index = index_orders(tree, reader.source.codes, reader.source.n_categories)
    view_tree(tree, index, &trial.splits, &trial.leaves)
    trial.source, trial.cancelled = reader.source, &cancel.requested
    trial.groups = <const int32_t*>address(groups, np.int32, trial.source.n_columns)
    cdef const int32_t* listed = <const int32_t*>address(rows, np.int32, n_rows)
    if not (
        all_below(listed, n_rows, reader.source.cells.n_rows)
        and all_below(trial.groups, trial.source.n_columns, trial.n_groups)
    ):
        raise IndexError("a row or group is out of range")
    try:
        if n_rows and trial.splits.count:
            with nogil:
                run_trial(trial, &scratch, listed, n_rows, seed)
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
    cdef Trial trial
    cdef Py_ssize_t n_all = reader.source.cells.n_rows, width = tree.values.shape[1]
    memset(&trial, 0, sizeof(trial))
    trial.n_groups, trial.n_folds = rises.shape
    trial.rises = <double*>address(rises, np.float64, rises.size)
    trial.mean_target = <const double*>address(mean_target, np.float64, width)
    trial.offsets = <const double*>address(offsets, np.float64, len(tree.nodes) + 1)
    trial.weights = <const double*>address(weights, np.float64, n_all)
    trial.folds = <const int32_t*>address(folds, np.int32, n_all)
    if tree.labels is not None:
        trial.classes = <const int32_t*>address(targets, np.int32, n_all)
    else:
        trial.targets = <const double*>address(targets, np.float64, n_all * width)
    if not all_below(trial.folds, n_all, trial.n_folds):
        raise IndexError("a fold is out of range")
    run_checked(&trial, reader, tree, rows, groups, seed, cancel)


def find_moves(Reader reader not None, tree, rows, groups, uint64_t seed, Cancel cancel not None):
    """(group, row, old leaf, new leaf) wherever permuting a group changes one of the `rows`' leaf.

    The permutation is that of `add_rises`.
    """
    cdef Trial trial
    memset(&trial, 0, sizeof(trial))
    trial.n_groups = groups.max() + 1
    return run_checked(&trial, reader, tree, rows, groups, seed, cancel)


def mean_products(tree, leaves, is_skipped, vectors, constants):
    """For each leaf, the mean over its rows of the row's constant + the leaf's values . its vector.

    `leaves` has each row's leaf. `is_skipped` marks rows to leave out. A leaf with none gets 0.
    """
    cdef Py_ssize_t n_rows = len(leaves), n_leaves = len(tree.nodes) + 1
    cdef Py_ssize_t width = tree.values.shape[1], row, leaf, label, column
    means, counts = np.zeros(n_leaves), np.zeros(n_leaves, np.int32)
    cdef const int32_t* leaf_of = <const int32_t*>address(leaves, np.int32, n_rows)
    cdef const uint8_t* skipped = <const uint8_t*>address(is_skipped, np.bool_, n_rows)
    cdef const double* vector = <const double*>address(vectors, np.float64, n_rows * width)
    cdef const double* constant = <const double*>address(constants, np.float64, n_rows)
    cdef const double* values = <const double*>address(tree.values, np.float64, tree.values.size)
    cdef const int32_t* labels = <const int32_t*>optional_address(tree.labels, np.int32, n_leaves)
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
