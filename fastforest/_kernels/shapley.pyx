"""Path-dependent SHAP values by Gauss-Legendre quadrature. Compiled once for each instruction set.

On the path to a leaf, let z be the share of training weight that passes a feature's splits, and
o be 1 if the row passes them too, else 0. With f(t) = z (1 - t) + o t, the leaf adds to the feature

    value * (o - z) * (the integral from 0 to 1 of the product of the other features' f).

Going down, each edge updates the product of all f at the quadrature points. Going up, the sum of
value * product under an edge gives the edge's feature the change in (o - z) / f. So a node costs
one step a point, whatever its depth. Products are never subtracted, so no precision is lost.
Vector lanes hold rows, and never mix.
"""
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from .arrays cimport Cancel, address, poll
from .lanes cimport WIDE_LANES, all_doubles, bit_length, doubles, if_greater
from .memory cimport Buffer, release_all, reserve, reserve_zeros
from .nodes cimport EXACT_BIT, FEATURE_MASK, Node, goes_right
from .sides cimport Leaves, Reader, Source, Splits, place_of, side_of, sparse_cell

import numpy as np

from .formats import NODE

cdef struct Terms:  # for a row that passed the feature's earlier splits: as it passes or fails now
    double pass_ratio, fail_ratio, pass_gain, fail_gain

cdef struct Level:  # a node of the current path, and the edge into it
    int32_t node, size  # its place in preorder, and the nodes of its branch
    int32_t feature
    int32_t earlier  # the level of the last edge on the same feature, or 0
    int32_t slot  # for the sums under this node
    int32_t n_done  # children
    double share  # z
    Terms* terms  # one a point
    doubles* passes  # o
    doubles* rights  # at a split: 1 for each row that goes right
    doubles* products  # vectors x points

cdef struct Slot:  # sums of value * product, for only the outputs that have any
    doubles* sums  # outputs x vectors x points
    int32_t* listed
    uint8_t* is_listed
    Py_ssize_t count

cdef struct Scratch:
    Buffer levels, numbers, slots, sums, lists, latest

cdef struct Job:
    Source source
    Splits splits
    Leaves leaves
    const int32_t* sources  # these three are in preorder
    const int32_t* rights
    const double* weights
    const double* points
    const double* point_weights
    Py_ssize_t depth, n_points, n_outputs, block_rows, n_vectors
    Level* levels
    Slot* slots
    int32_t* latest  # the deepest level with an edge on each feature, or 0
    const float* tile  # these three are of the current block
    doubles* out
    Py_ssize_t first_row, count


cdef inline void find_sides(const Job* job, const Node* at, double* rights) noexcept nogil:
    cdef Node node = at[0]
    cdef Py_ssize_t column = node.feature & FEATURE_MASK, i
    cdef const float* values = job.tile + column * job.block_rows
    cdef int32_t row
    if job.source.codes[column].count or node.feature >> EXACT_BIT & 1:
        for i in range(job.count):
            row = job.first_row + i
            rights[i] = side_of(
                &job.source, &job.splits, at,
                place_of(&job.splits, job.source.codes[column], values[i])
                if job.source.codes[column].count else values[i],
                &row,
            )
    else:
        for i in range(job.count):
            rights[i] = <int32_t>goes_right(&node, values[i], True)


cdef inline void step_down(const Job* job, Level* level, bint is_right) noexcept nogil:
    """Fills in a level from its parent, which is the level before it."""
    cdef const Level* parent = level - 1
    cdef const Level* earlier = job.levels + level.earlier
    cdef double total = job.weights[parent.node]
    cdef double ratio = job.weights[level.node] / total if total > 0 else 0.5
    cdef double before = earlier.share, share = before * ratio, t, old, new
    cdef Py_ssize_t n_points = job.n_points, vector, point
    cdef Terms* terms = level.terms
    level.share = share
    for point in range(n_points):
        t = job.points[point]
        old, new = 1 / (before * (1 - t) + t), share * (1 - t) + t
        terms[point].pass_ratio, terms[point].fail_ratio = new * old, share * (1 - t) * old
        terms[point].pass_gain = job.point_weights[point] * (before - share) * old / new
        terms[point].fail_gain = -job.point_weights[point] * old / (1 - t)
    cdef doubles zero = all_doubles(0), ratios = all_doubles(ratio), passed, passes, factor
    cdef const doubles* above = parent.products
    cdef doubles* below = level.products
    for vector in range(job.n_vectors):
        passed, passes = earlier.passes[vector], parent.rights[vector]
        passes = passed * (passes if is_right else all_doubles(1) - passes)
        level.passes[vector] = passes
        for point in range(n_points):
            factor = if_greater(passed, zero, all_doubles(terms[point].fail_ratio), ratios)
            factor = if_greater(passes, zero, all_doubles(terms[point].pass_ratio), factor)
            below[point] = above[point] * factor
        above, below = above + n_points, below + n_points


cdef inline void step_up(
    const Job* job, const Level* level, Py_ssize_t output, const doubles* sums, double value
) noexcept nogil:
    """Credits the edge's feature for one output's `value * sums`, and hands them to the parent."""
    cdef Slot* slot = job.slots + (level - 1).slot
    cdef Py_ssize_t n_points = job.n_points, vector, point
    cdef doubles* above = slot.sums + output * job.n_vectors * n_points
    cdef doubles* out = job.out + (level.feature * job.n_outputs + output) * job.n_vectors
    cdef const doubles* passed = job.levels[level.earlier].passes
    cdef const Terms* terms = level.terms
    cdef bint in_place = above == sums, adds = slot.is_listed[output]
    cdef doubles zero = all_doubles(0), values = all_doubles(value), passing, failing, part
    if not adds:
        slot.is_listed[output], slot.listed[slot.count] = True, output
        slot.count += 1
    for vector in range(job.n_vectors):
        passing = failing = zero
        for point in range(n_points):
            part = sums[point] * values
            passing = passing + part * all_doubles(terms[point].pass_gain)
            failing = failing + part * all_doubles(terms[point].fail_gain)
            if not in_place:
                above[point] = above[point] + part if adds else part
        out[vector] += if_greater(level.passes[vector], zero, passing, failing * passed[vector])
        above, sums = above + n_points, sums + n_points


cdef inline void visit_leaf(const Job* job, Level* level, bint is_right) noexcept nogil:
    cdef Py_ssize_t row = ~job.sources[level.node], output
    if job.leaves.labels != NULL:
        row = ~job.leaves.labels[row]
    if row < 0:
        if ~row < job.n_outputs:
            step_down(job, level, is_right)
            step_up(job, level, ~row, level.products, 1)
        return
    step_down(job, level, is_right)
    cdef const double* values = job.leaves.values + row * job.leaves.width
    for output in range(job.n_outputs):
        if values[output] != 0:
            step_up(job, level, output, level.products, values[output])


cdef inline void empty_slot(Slot* slot) noexcept nogil:
    while slot.count:
        slot.count -= 1
        slot.is_listed[slot.listed[slot.count]] = False


cdef inline void leave_split(const Job* job, const Level* level) noexcept nogil:
    cdef Slot* slot = job.slots + level.slot
    cdef Py_ssize_t size = job.n_vectors * job.n_points, i
    for i in range(slot.count):
        step_up(job, level, slot.listed[i], slot.sums + slot.listed[i] * size, 1)
    if level.slot != (level - 1).slot:
        empty_slot(slot)
    job.latest[level.feature] = level.earlier


cdef void explain_block(const Job* job) noexcept nogil:
    """The larger child goes first and shares its parent's slot, so that slots are few."""
    cdef Level* level = job.levels
    cdef Level* child
    cdef const Node* node
    cdef int32_t split, left, right
    cdef bint is_right
    level.n_done = 0
    while level.n_done < 2 or level != job.levels:
        if level.n_done == 2:
            leave_split(job, level)
            level -= 1
            continue
        split, left, right = job.sources[level.node], level.node + 1, job.rights[level.node]
        node, child = job.splits.nodes + split, level + 1
        if level.n_done == 0:
            find_sides(job, node, <double*>level.rights)
        is_right = (level.size - 1 > 2 * (right - left)) != level.n_done
        child.node, child.feature = right if is_right else left, node.feature & FEATURE_MASK
        child.size = level.size - 1 - (right - left) if is_right else right - left
        child.earlier, child.slot = job.latest[child.feature], level.slot + level.n_done
        level.n_done += 1
        if job.sources[child.node] < 0:
            visit_leaf(job, child, is_right)
        else:
            step_down(job, child, is_right)
            job.latest[child.feature], child.n_done = child - job.levels, 0
            level = child
    empty_slot(job.slots)


cdef int lay_out(Job* job, Scratch* scratch) except -1 nogil:
    cdef Py_ssize_t n_slots = bit_length(job.splits.count) + 1, n_levels = job.depth + 1, i
    cdef Py_ssize_t size = job.n_vectors * job.n_points
    cdef Py_ssize_t stride = size + 2 * job.n_vectors + 4 * job.n_points // WIDE_LANES
    cdef doubles* numbers = <doubles*>reserve(&scratch.numbers, n_levels * stride * sizeof(doubles))
    cdef doubles* sums = <doubles*>reserve(
        &scratch.sums, n_slots * job.n_outputs * size * sizeof(doubles)
    )
    cdef int32_t* lists = <int32_t*>reserve_zeros(&scratch.lists, n_slots * job.n_outputs * 8)
    cdef Level* level
    job.levels = <Level*>reserve_zeros(&scratch.levels, n_levels * sizeof(Level))
    job.slots = <Slot*>reserve(&scratch.slots, n_slots * sizeof(Slot))
    job.latest = <int32_t*>reserve_zeros(&scratch.latest, job.source.n_columns * sizeof(int32_t))
    for i in range(n_levels):
        level = job.levels + i
        level.passes = numbers + i * stride
        level.rights, level.products = level.passes + job.n_vectors, level.passes + 2 * job.n_vectors
        level.terms = <Terms*>(level.products + size)
        memset(level.rights, 0, job.n_vectors * sizeof(doubles))
    for i in range(n_slots):
        job.slots[i] = Slot(sums, lists, <uint8_t*>(lists + job.n_outputs), 0)
        sums, lists = sums + job.n_outputs * size, lists + 2 * job.n_outputs
    job.levels.share, job.levels.size = 1, 2 * job.splits.count + 1
    for i in range(2 * job.n_vectors + size):
        job.levels.passes[i] = all_doubles(1)
    return 0


def most_features(tree, sources, rights, Py_ssize_t n_columns):
    """The most distinct features on any path. `sources` and `rights` are from `preorder`."""
    cdef Py_ssize_t size = len(sources), at, top = 0, distinct = 0, most = 0
    cdef const Node* nodes = <const Node*>address(tree.nodes, NODE, size // 2)
    cdef const int32_t* source = <const int32_t*>address(sources, np.int32, size)
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    numbers = np.zeros(n_columns + size, np.int32)
    cdef int32_t* uses = <int32_t*>address(numbers, np.int32, numbers.size)
    cdef int32_t* path = uses + n_columns
    cdef int32_t* use
    with nogil:
        for at in range(size):
            while top and source[at - 1] < 0 and right[path[top - 1]] != at:
                top -= 1
                use = uses + (nodes[source[path[top]]].feature & FEATURE_MASK)
                use[0] -= 1
                distinct -= use[0] == 0
            if source[at] >= 0:
                use = uses + (nodes[source[at]].feature & FEATURE_MASK)
                distinct += use[0] == 0
                use[0] += 1
                path[top], most = at, max(most, distinct)
                top += 1
    return most


def fill_tiles(Reader reader not None, Py_ssize_t start, Py_ssize_t stop, tiles):
    """Copies rows into float32 `tiles`, blocks x columns x the rows of a block."""
    cdef const Source* source = &reader.source
    cdef Py_ssize_t width = source.n_columns, block_rows = tiles.shape[2], i, column
    cdef float* out = <float*>address(tiles, np.float32, len(tiles) * width * block_rows)
    if not 0 <= start <= stop <= min(source.cells.n_rows, start + len(tiles) * block_rows):
        raise IndexError("range outside the table")
    with nogil:
        for i in range(stop - start):
            for column in range(width):
                out[(i // block_rows * width + column) * block_rows + i % block_rows] = (
                    sparse_cell(source, start + i, column) if source.matrix == NULL
                    else source.matrix[(start + i) * width + column]
                )


def add_values(
    Reader reader not None, tree, shape, rule, Py_ssize_t start, Py_ssize_t stop, tiles, out,
    Cancel cancel not None,
):
    """Adds a tree's values to `out`, blocks x columns x the first outputs x the rows of a block.

    `shape` has the tree's sources, rights, depth and weights in preorder; `rule` is the points
    and weights of a quadrature on [0, 1]; `tiles` is from `fill_tiles`.
    """
    cdef Job job
    cdef Scratch scratch
    memset(&scratch, 0, sizeof(scratch))
    reader.view(tree, &job.splits, &job.leaves)
    job.source, job.depth, job.n_points = reader.source, shape.depth, len(rule[0])
    job.n_outputs, job.block_rows = out.shape[2:]
    job.n_vectors = job.block_rows // WIDE_LANES
    cdef Py_ssize_t size = 2 * job.splits.count + 1, cells = job.source.n_columns * job.block_rows
    job.sources = <const int32_t*>address(shape.sources, np.int32, size)
    job.rights = <const int32_t*>address(shape.rights, np.int32, size)
    job.weights = <const double*>address(shape.weights, np.float64, size)
    job.points = <const double*>address(rule[0], np.float64, job.n_points)
    job.point_weights = <const double*>address(rule[1], np.float64, job.n_points)
    job.tile = <const float*>address(tiles, np.float32, len(out) * cells)
    job.out = <doubles*>address(out, np.float64, len(out) * cells * job.n_outputs)
    if not 0 <= start <= stop <= min(job.source.cells.n_rows, start + len(out) * job.block_rows):
        raise IndexError("range outside the table")
    if job.block_rows % WIDE_LANES or job.n_outputs > job.leaves.width:
        raise ValueError("the blocks do not fit the tree")
    try:
        with nogil:
            lay_out(&job, &scratch)
            while start < stop and job.splits.count:
                job.first_row, job.count = start, min(job.block_rows, stop - start)
                explain_block(&job)
                poll(&cancel.requested)
                job.tile, start = job.tile + cells, start + job.block_rows
                job.out += cells * job.n_outputs // WIDE_LANES
    finally:
        release_all(&scratch, sizeof(scratch))
