"""Path-dependent SHAP values by Gauss-Legendre quadrature. Compiled once for each instruction set.

A Shapley value is the integral, over t from 0 to 1, of a feature's effect when every other one is
known with chance t. Take a split, with z the share of training weight that passed the earlier
splits on its feature, o = 1 if the row passed them too, and f = z (1 - t) + t. If a share s of the
split's weight goes to its first child, and the row's lean m is o ([it goes there] - s), then

    the chance of going there is  r = s + m t / f,
    the chance of reaching that child is  reach * r,
    the split's expected value is  value = r * first + (1 - r) * second,
    and its feature gains the integral of  reach * (first - second) * m z / f**2.

So a split costs one step for each quadrature point, whatever its depth, and all terms are chances
and averages, which lose no precision. Vector lanes hold rows, and never mix.
"""
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..base.arrays cimport Cancel, address, poll
from ..base.lanes cimport WIDE_LANES, all_doubles, bit_length, doubles
from ..base.memory cimport Buffer, release_all, reserve, reserve_zeros
from ..base.nodes cimport EXACT_BIT, FEATURE_MASK, Node, goes_right
from ..categories.orders cimport Codes, OrderIndex, index_orders
from ..trees.sides cimport CellSource, Leaves, Reader, Splits, place_of, side_of, view_tree

import numpy as np

from .branches import branch_weights
from .structure import preorder

cdef struct Frame:  # a split on the current path; frame 0 stands for none
    int32_t node, size  # its place in preorder, and the nodes of its branch
    int32_t feature, earlier  # the frame of the last split above on the same feature
    int32_t result, n_done  # its `Expectation`, and how many children have been visited
    int32_t children[2]  # the larger first
    int32_t sizes[2]
    double shares[2]  # s and 1 - s
    double passing  # z and o, as the splits below this one see them
    doubles* passes
    doubles* leans
    doubles* reach  # points x vectors
    double* inverses  # 1 / f at each point

cdef struct Expectation:  # a node's expected values, for only the outputs that its leaves have
    doubles* values  # outputs x points x vectors
    Py_ssize_t step  # between points; 0 for a leaf, whose values are the same at all
    int32_t* listed
    uint8_t* is_listed
    Py_ssize_t count

cdef struct Scratch:
    Buffer frames, numbers, results, values, lists, latest

cdef struct ShapJob:
    CellSource source
    Splits splits
    Leaves leaves
    const int32_t* sources  # these three are in preorder
    const int32_t* rights
    const double* weights
    const double* points
    const double* point_weights
    Py_ssize_t depth, n_points, n_outputs, block_rows, n_vectors
    Frame* frames
    Expectation* results
    int32_t* latest  # the deepest frame that splits on each feature
    doubles* zeros
    const float* tile  # these are of the current block
    doubles* out
    Py_ssize_t first_row, count


cdef inline void find_sides(const ShapJob* job, const Node* at, double* rights) noexcept nogil:
    cdef Node node = at[0]
    cdef Py_ssize_t column = node.feature & FEATURE_MASK, count = job.count, i
    cdef const float* values = job.tile + column * job.block_rows
    cdef Codes codes = job.source.codes[column]
    cdef float value
    if codes.count or node.feature >> EXACT_BIT & 1:
        for i in range(count):
            value = values[i]
            if codes.count:
                value = place_of(&job.splits, codes, value)
            rights[i] = side_of(&job.source, &job.splits, at, value, job.first_row + i)
    else:
        for i in range(count):
            rights[i] = <int32_t>goes_right(&node, values[i])


cdef inline void enter_split(const ShapJob* job, Frame* frame) noexcept nogil:
    cdef const Node* node = job.splits.nodes + job.sources[frame.node]
    cdef int32_t left = frame.node + 1, right = job.rights[frame.node]
    cdef bint right_first = frame.size - 1 > 2 * (right - left)
    cdef double total = job.weights[left] + job.weights[right]
    cdef Py_ssize_t i
    frame.children[right_first], frame.sizes[right_first] = left, right - left
    frame.children[not right_first] = right
    frame.sizes[not right_first] = frame.size - 1 - (right - left)
    for i in range(2):
        frame.shares[i] = job.weights[frame.children[i]] / total if total > 0 else 0.5
    frame.feature, frame.n_done = node.feature & FEATURE_MASK, 0
    frame.earlier = job.latest[frame.feature]
    job.latest[frame.feature] = frame - job.frames
    cdef const Frame* earlier = job.frames + frame.earlier
    for i in range(job.n_points):
        frame.inverses[i] = 1 / (earlier.passing * (1 - job.points[i]) + job.points[i])
    cdef doubles* passes = frame.passes
    cdef doubles* leans = frame.leans
    cdef const doubles* passed = earlier.passes
    cdef doubles share = all_doubles(frame.shares[0]), first
    cdef doubles base = all_doubles(1 - right_first), sign = all_doubles(2 * right_first - 1)
    find_sides(job, node, <double*>passes)
    for i in range(job.n_vectors):
        first = base + sign * passes[i]
        passes[i], leans[i] = passed[i] * first, passed[i] * (first - share)


cdef inline void step_down(const ShapJob* job, Frame* frame, bint is_second) noexcept nogil:
    """Starts the next frame on one of this frame's children."""
    cdef Frame* child = frame + 1
    cdef const Frame* earlier = job.frames + frame.earlier
    cdef Py_ssize_t n_vectors = job.n_vectors, point, i
    cdef const doubles* above = frame.reach
    cdef const doubles* leans = frame.leans
    cdef doubles* below = child.reach
    cdef doubles share = all_doubles(frame.shares[is_second]), slope
    frame.passing = earlier.passing * frame.shares[is_second]
    if is_second:
        for i in range(n_vectors):
            frame.passes[i] = earlier.passes[i] - frame.passes[i]
    for point in range(job.n_points):
        slope = all_doubles((1 - 2 * is_second) * job.points[point] * frame.inverses[point])
        for i in range(n_vectors):
            below[i] = above[i] * (share + leans[i] * slope)
        above, below = above + n_vectors, below + n_vectors
    child.node, child.size = frame.children[is_second], frame.sizes[is_second]
    child.result = frame.result + is_second


cdef inline doubles* list_output(
    const ShapJob* job, Expectation* result, Py_ssize_t output
) noexcept nogil:
    if not result.is_listed[output]:
        result.is_listed[output], result.listed[result.count] = True, output
        result.count += 1
    return result.values + output * job.n_points * job.n_vectors


cdef inline void clear_result(Expectation* result) noexcept nogil:
    while result.count:
        result.count -= 1
        result.is_listed[result.listed[result.count]] = False


cdef inline void put_value(
    const ShapJob* job, Expectation* result, size_t output, double value
) noexcept nogil:
    cdef doubles* values = list_output(job, result, output)
    cdef Py_ssize_t i
    for i in range(job.n_vectors):
        values[i] = all_doubles(value)


cdef inline void put_leaf(const ShapJob* job, Expectation* result, Py_ssize_t leaf) noexcept nogil:
    cdef Py_ssize_t row = leaf if job.leaves.labels == NULL else ~job.leaves.labels[leaf], output
    result.step = 0
    if row < 0:
        if ~row < job.n_outputs:
            put_value(job, result, ~row, 1)
        return
    for output in range(job.n_outputs):
        if job.leaves.values[row * job.leaves.width + output] != 0:
            put_value(job, result, output, job.leaves.values[row * job.leaves.width + output])


cdef inline void join_output(
    const ShapJob* job, const Frame* frame, Py_ssize_t output
) noexcept nogil:
    """Credits the split's feature, and leaves the split's value in place of its first child's."""
    cdef Expectation* result = job.results + frame.result
    cdef Py_ssize_t n_vectors = job.n_vectors, offset = output * job.n_points * n_vectors, point, i
    cdef bint has_first = result[0].is_listed[output], has_second = result[1].is_listed[output]
    cdef doubles* values = list_output(job, result, output)
    cdef doubles* out = job.out + (frame.feature * job.n_outputs + output) * n_vectors
    cdef const doubles* leans = frame.leans
    cdef doubles* first
    cdef doubles* second
    cdef const doubles* reach
    cdef doubles share = all_doubles(frame.shares[0]), slope, gain, gap, leaning
    cdef double passing = job.frames[frame.earlier].passing, inverse
    for point in range(job.n_points - 1, -1, -1):  # a leaf's values are overwritten last
        first = values + point * result[0].step if has_first else job.zeros
        second = result[1].values + offset + point * result[1].step if has_second else job.zeros
        reach, inverse = frame.reach + point * n_vectors, frame.inverses[point]
        slope = all_doubles(job.points[point] * inverse)
        gain = all_doubles(job.point_weights[point] * passing * inverse * inverse)
        for i in range(n_vectors):
            gap = first[i] - second[i]
            leaning = gap * leans[i]
            values[point * n_vectors + i] = second[i] + gap * share + leaning * slope
            out[i] += reach[i] * gain * leaning


cdef inline void leave_split(const ShapJob* job, const Frame* frame) noexcept nogil:
    cdef Expectation* result = job.results + frame.result
    cdef Py_ssize_t i
    for i in range(result.count):
        join_output(job, frame, result.listed[i])
    for i in range(result[1].count):
        if not result.is_listed[result[1].listed[i]]:
            join_output(job, frame, result[1].listed[i])
    result.step = job.n_vectors
    clear_result(result + 1)
    job.latest[frame.feature] = frame.earlier


cdef void explain_block(const ShapJob* job) noexcept nogil:
    """The larger child goes first and reuses its parent's `Expectation`, so log n suffice."""
    cdef Frame* frame = job.frames + 1
    cdef int32_t turn
    enter_split(job, frame)
    while frame != job.frames:
        turn = frame.n_done
        frame.n_done += 1
        if turn == 2:
            leave_split(job, frame)
            frame -= 1
        elif frame.sizes[turn] == 1:
            put_leaf(job, job.results + frame.result + turn, ~job.sources[frame.children[turn]])
        else:
            step_down(job, frame, turn)
            frame += 1
            enter_split(job, frame)
    clear_result(job.results)


cdef int lay_out(ShapJob* job, Scratch* scratch) except -1 nogil:
    cdef Py_ssize_t n_results = bit_length(job.splits.count) + 1, n_frames = job.depth + 2, i
    cdef Py_ssize_t size = job.n_vectors * job.n_points
    cdef Py_ssize_t stride = size + 2 * job.n_vectors + job.n_points // WIDE_LANES + 1
    cdef doubles* numbers = <doubles*>reserve_zeros(
        &scratch.numbers, n_frames * stride * sizeof(doubles)
    )
    cdef doubles* values = <doubles*>reserve(
        &scratch.values, n_results * job.n_outputs * size * sizeof(doubles)
    )
    cdef int32_t* lists = <int32_t*>reserve_zeros(&scratch.lists, n_results * job.n_outputs * 8)
    cdef Frame* frame
    job.frames = <Frame*>reserve_zeros(&scratch.frames, n_frames * sizeof(Frame))
    job.results = <Expectation*>reserve(&scratch.results, n_results * sizeof(Expectation))
    job.latest = <int32_t*>reserve_zeros(&scratch.latest, job.source.n_columns * sizeof(int32_t))
    for i in range(n_frames):
        frame = job.frames + i
        frame.passes = numbers + i * stride
        frame.leans, frame.reach = frame.passes + job.n_vectors, frame.passes + 2 * job.n_vectors
        frame.inverses = <double*>(frame.reach + size)
    for i in range(n_results):
        job.results[i] = Expectation(values, 0, lists, <uint8_t*>(lists + job.n_outputs), 0)
        values, lists = values + job.n_outputs * size, lists + 2 * job.n_outputs
    job.zeros, job.frames[0].passing = job.frames[0].leans, 1
    job.frames[1].size = 2 * job.splits.count + 1
    for i in range(job.n_vectors):
        job.frames[0].passes[i] = all_doubles(1)
    for i in range(size):
        job.frames[1].reach[i] = all_doubles(1)
    return 0


def add_values(
    Reader reader not None, tree, rule, Py_ssize_t start, Py_ssize_t stop, tiles, out,
    Cancel cancel not None,
):
    """Adds a tree's values to `out`, blocks x columns x the first outputs x the rows of a block.

    `rule` is the points and weights of a quadrature on [0, 1]. `tiles` is from `fill_tiles`.
    """
    cdef ShapJob job
    cdef Scratch scratch
    memset(&scratch, 0, sizeof(scratch))
    tree = tree.expanded()
    cdef OrderIndex index = index_orders(tree, reader.source.codes, reader.source.n_categories)
    view_tree(tree, index, &job.splits, &job.leaves)
    sources, rights, job.depth = preorder(tree.nodes, tree.root)
    weights = branch_weights(tree, sources, rights)
    job.source, job.n_points = reader.source, len(rule[0])
    job.n_outputs, job.block_rows = out.shape[2:]
    job.n_vectors = job.block_rows // WIDE_LANES
    cdef Py_ssize_t size = 2 * job.splits.count + 1, cells = job.source.n_columns * job.block_rows
    job.sources = <const int32_t*>address(sources, np.int32, size)
    job.rights = <const int32_t*>address(rights, np.int32, size)
    job.weights = <const double*>address(weights, np.float64, size)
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
