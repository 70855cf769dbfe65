"""Sums a node's rows into histograms, a chunk of rows and a group of candidates at a time."""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memset

from ..base.arrays cimport poll
from ..base.lanes cimport (
    LANE_NUMBERS, LANES, PADDING, WIDE_LANES, add_pair, add_quad, all_doubles, all_ints, doubles,
    ints, ints_if_equal, larger, padded,
)
from ..base.memory cimport reserve
from ..node.keys cimport gather_keys, replace_key
from ..node.state cimport (
    SUMS, WEIGHT, Candidate, NodeStats, Row, Workspace, deviation, drawn_weight,
)
from .histogram cimport SPARES, Histograms

cdef enum:
    CHUNK = 1024  # rows summed at a time: long enough for a column to stream
    OFFSETS = CHUNK + 16  # room for a candidate's cell offsets; 1024 would share cache sets
    GROUP = 4  # candidates filled together, so that rows of one bin do not wait for one another

cdef struct Single:
    double entries[1]

cdef struct Pair:
    double entries[2]

cdef struct Triple:
    double entries[3]

cdef struct Quad:
    double entries[4]

ctypedef fused term_type:
    Single
    Pair
    Quad

ctypedef fused group_type:  # only its size is used, as a number known when compiling
    Single
    Pair
    Triple
    Quad


cdef inline void stream_keys(
    const Workspace* work, Py_ssize_t start, Py_ssize_t count, Candidate* candidates,
    int n_candidates,
) noexcept nogil:
    cdef int index
    gather_keys(work, start, count, candidates, n_candidates)
    for index in range(n_candidates):
        if candidates[index].missing_key > 0:
            replace_key(candidates[index].keys, count, 0, candidates[index].missing_key)


cdef inline void load_label_terms(
    const NodeStats* node, Py_ssize_t start, Py_ssize_t count, int step, double* terms,
    int32_t* entries,
) noexcept nogil:
    """Each row's weight, and the entry of a cell that its class has."""
    cdef const Row* rows = node.rows + start
    cdef Py_ssize_t i, at = 0, stop
    cdef int32_t index = node.sum_of_label[rows.tag]
    while at < count:
        stop = min(count, node.class_stops[index] - start)
        while at < stop:
            (<ints*>(entries + at))[0] = all_ints(step * index)
            at += LANES
        at = stop
        index += 1
    for i in range(PADDING):
        entries[count + i] = 0
    if step == 1:
        for i in range(count):
            terms[i] = rows[i].value
    else:
        for i in range(count):
            terms[2 * i], terms[2 * i + 1] = rows[i].value, 1


cdef inline void load_target_terms(
    const Workspace* work, Py_ssize_t start, Py_ssize_t count, Py_ssize_t width, double* terms
) noexcept nogil:
    """What each row adds to its cell: weight, 1, weighted target, and the positive part of that.

    All four are weight * max(y * scales - centres, floors) + ones, which is one vector formula.
    """
    cdef const NodeStats* node = &work.node
    cdef const Row* rows = node.rows + start
    cdef const double* weights = work.tree.weights
    cdef double[4] scales = [0, 0, node.scale, node.scale]
    cdef double[4] centres = [-1, 0, node.centres[0], node.centres[0]]
    cdef double[4] floors = [0, 0, -INFINITY, 0]
    cdef double[4] ones = [0, 1, 0, 0]
    cdef doubles origin = all_doubles(node.origins[0]), first, weight
    cdef Py_ssize_t i, part
    cdef int output
    cdef double term
    for i in range(count):
        first = all_doubles(rows[i].value) - origin
        weight = all_doubles(drawn_weight(weights, &rows[i]))
        for part in range(4 // WIDE_LANES):
            (<doubles*>(terms + i * width))[part] = (<doubles*>ones)[part] + weight * larger(
                first * (<doubles*>scales)[part] - (<doubles*>centres)[part],
                (<doubles*>floors)[part],
            )
    if node.n_sums > 1:
        for i in range(count):
            terms[width - 2] = terms[width - 1] = 0
            for output in range(1, node.n_sums):
                term = terms[WEIGHT] * deviation(work, &rows[i], output)
                terms[SUMS + 2 * output] = term
                terms[SUMS + 2 * output + 1] = (term + abs(term)) * 0.5
            terms += width


cdef inline void guess_common_bin(Candidate* candidate, Py_ssize_t count) noexcept nogil:
    """The median of three keys is very likely to be a key that most rows share, if one is."""
    cdef const int32_t* keys = candidate.keys
    cdef int32_t first = keys[0], middle = keys[count // 2], last = keys[count - 1]
    cdef int32_t key = max(min(first, middle), min(max(first, middle), last))
    candidate.common_bin = (key - candidate.base) >> candidate.shift


cdef inline void locate_cells(
    const Candidate* candidate, const int32_t* keys, const int32_t* entries, Py_ssize_t count,
    int32_t width, int32_t* offsets,
) noexcept nogil:
    """Where each row is added. Rows of the common bin take turns among spare cells."""
    cdef ints base = all_ints(candidate.base), first = all_ints(candidate.first_cell), index
    cdef ints common = all_ints(candidate.common_bin), turn = LANE_NUMBERS
    cdef ints spare = all_ints(candidate.n_bins) + (turn & all_ints(SPARES - 1))
    cdef int shift = candidate.shift
    cdef Py_ssize_t i
    for i in range(padded(count) // LANES):
        index = ((<const ints*>keys)[i] - base) >> shift
        (<ints*>offsets)[i] = (
            ints_if_equal(index, common, spare, index) * all_ints(width)
            + (<const ints*>entries)[i] + first
        )
        if LANES < SPARES:
            turn += all_ints(LANES)
            spare = all_ints(candidate.n_bins) + (turn & all_ints(SPARES - 1))


cdef inline void add_term(double* cell, const term_type* term) noexcept nogil:
    if term_type is Single:
        cell[0] += term.entries[0]
    elif term_type is Pair:
        add_pair(cell, term.entries)
    else:
        add_quad(cell, term.entries)


cdef inline void add_to_group(
    double* cells, const int32_t* offsets, const term_type* terms, Py_ssize_t step,
    Py_ssize_t count, const group_type* group,
) noexcept nogil:
    """Adds each term to one cell of each candidate, eight offsets at a time; see BATCH."""
    cdef Py_ssize_t n_candidates = sizeof(group_type) // sizeof(double), n_rows = 8 // n_candidates
    cdef Py_ssize_t start = 0, row, i
    cdef size_t batch[8]
    cdef term_type term
    while start < count:
        for row in range(n_rows):
            for i in range(n_candidates):
                batch[row * n_candidates + i] = <uint32_t>offsets[i * OFFSETS + start + row]
        for row in range(n_rows):
            term = terms[(start + row) * step]
            for i in range(n_candidates):
                add_term(cells + batch[row * n_candidates + i], &term)
        start += n_rows


cdef inline void add_terms(
    double* cells, const int32_t* offsets, int n_candidates, const term_type* terms,
    Py_ssize_t step, Py_ssize_t count,
) noexcept nogil:
    if n_candidates == 4:
        add_to_group(cells, offsets, terms, step, count, <const Quad*>NULL)
    elif n_candidates == 3:
        add_to_group(cells, offsets, terms, step, count, <const Triple*>NULL)
    elif n_candidates == 2:
        add_to_group(cells, offsets, terms, step, count, <const Pair*>NULL)
    else:
        add_to_group(cells, offsets, terms, step, count, <const Single*>NULL)


cdef inline int fill_histograms(Workspace* work, const Histograms* bins) except -1 nogil:
    cdef int32_t entries[CHUNK + PADDING]
    cdef int32_t offsets[GROUP * OFFSETS]
    cdef const NodeStats* node = &work.node
    cdef size_t term_size = (bins.sum_step if node.has_labels else bins.width) * sizeof(double)
    cdef double* terms = <double*>reserve(&work.buffers.terms, CHUNK * term_size)
    cdef Py_ssize_t start = 0, count, quad, n_quads = bins.width // 4
    cdef int first, size, index, n_groups
    cdef Candidate* candidate
    if not node.has_labels:
        memset(entries, 0, min(<Py_ssize_t>CHUNK, padded(node.size)) * sizeof(int32_t))
    while start < node.size:
        poll(work.problem.cancelled)
        count = min(<Py_ssize_t>CHUNK, node.size - start)
        if node.has_labels:
            load_label_terms(node, start, count, bins.sum_step, terms, entries)
        else:
            load_target_terms(work, start, count, bins.width, terms)
        if count < CHUNK:  # rows that pad the last vector add nothing
            memset(<char*>terms + count * term_size, 0, (padded(count) - count) * term_size)
        if bins.streamed:
            stream_keys(work, start, count, bins.candidates, bins.n_candidates)
        first = 0
        for n_groups in range((bins.n_candidates + GROUP - 1) // GROUP, 0, -1):
            size = GROUP if n_groups > 2 else (bins.n_candidates - first) // n_groups
            for index in range(size):
                candidate = &bins.candidates[first + index]
                if start == 0:
                    guess_common_bin(candidate, count)
                locate_cells(
                    candidate, candidate.keys + (0 if bins.streamed else start), entries, count,
                    bins.width, offsets + index * OFFSETS,
                )
            if not node.has_labels:
                for quad in range(n_quads):
                    add_terms(
                        bins.cells + 4 * quad, offsets, size, <const Quad*>terms + quad, n_quads,
                        count,
                    )
            elif bins.sum_step == 1:
                add_terms(bins.cells, offsets, size, <const Single*>terms, 1, count)
            else:
                add_terms(bins.cells, offsets, size, <const Pair*>terms, 1, count)
            first += size
        start += CHUNK
    return 0
