"""Large nodes: sum the rows into bins of keys, and score the cut at each bin's edge.

A bin's cell holds, for targets: weight, rows, and for each output its sum and the positive part
of that sum. For labels: each class's weight, followed by its rows if those are counted. The
table of left sums has the same entries as its rows, after WEIGHT and ROWS.
"""
from libc.stdint cimport int32_t

from ..base.lanes cimport WIDE_LANES, add_pair, bit_length, doubles, lane, padded
from ..base.memory cimport reserve, reserve_zeros
from ..node.state cimport SUMS, Candidate, NodeStats, Workspace
from .criteria cimport DOUBLE_TIE_BITS, Strides, first_best_cut, offer_cut, score_cuts

cdef enum:
    # Finer bins cost more to score, and leave fewer rows to rescan. Each class adds to the cost.
    ROWS_PER_BIN = 3  # 8 was 4% slower
    MIN_BINS = 16
    CACHED_BINS = 512  # the usual limit, which keeps the cells in the cache
    CROWDED_BIN = 64  # it is raised once bins would hold this many times ROWS_PER_BIN
    MAX_BINS = 8192
    SPARES = 4  # copies of the fullest bin, so that additions to it do not wait for one another

cdef struct Histograms:
    Candidate* candidates
    int n_candidates
    bint streamed  # keys are gathered a chunk at a time, not held for the whole node
    int sum_step  # entries from one class or output to the next
    Py_ssize_t width  # of a cell
    double* cells
    double* table
    Py_ssize_t stride  # of the table


cdef inline int sum_step(const NodeStats* node) noexcept nogil:
    return 1 if node.has_labels and not node.counts_rows else 2


cdef inline Py_ssize_t cell_width(const NodeStats* node) noexcept nogil:
    if node.has_labels:
        return (node.n_sums * sum_step(node) + 1) & -2
    return (SUMS + 2 * node.n_sums + 3) & -4


cdef inline int32_t wanted_bins(const NodeStats* node) noexcept nogil:
    cdef int32_t wanted = node.size // (ROWS_PER_BIN + max(0, node.n_sums - 2))
    cdef int32_t most = min(<int32_t>MAX_BINS, max(<int32_t>CACHED_BINS, wanted // CROWDED_BIN))
    return max(<int32_t>MIN_BINS, min(most, wanted))


cdef inline void choose_bins(
    Candidate* candidate, int32_t low, int32_t high, int32_t wanted
) noexcept nogil:
    """Gives the lowest key a bin of its own: it is often a zero that most rows share.

    Missing rows are as many, so where they come last, the highest key gets one instead.
    """
    cdef int32_t span = high - low
    candidate.shift = 0 if span <= 2 * wanted else bit_length((span - 1) // wanted)
    candidate.n_bins = 1 + ((span + (1 << candidate.shift) - 1) >> candidate.shift)
    if candidate.missing_key == high:
        candidate.lone_bin = candidate.n_bins - 1
        candidate.base = high - (candidate.lone_bin << candidate.shift)
    else:
        candidate.lone_bin = 0
        candidate.base = low + 1 - (1 << candidate.shift)


cdef inline int open_histograms(Workspace* work, Histograms* bins) except -1 nogil:
    """Lays out cells and edges for candidates whose bins are chosen."""
    cdef Py_ssize_t n_cells = 0, n_edges = 0
    cdef Candidate* candidate
    cdef int index
    bins.sum_step, bins.width = sum_step(&work.node), cell_width(&work.node)
    for index in range(bins.n_candidates):
        candidate = &bins.candidates[index]
        candidate.first_cell, candidate.first_edge = n_cells, n_edges
        n_cells += (candidate.n_bins + SPARES) * bins.width
        n_edges += candidate.n_bins + 1
    bins.stride = padded(n_edges + WIDE_LANES)
    bins.cells = <double*>reserve_zeros(&work.buffers.cells, n_cells * sizeof(double))
    bins.table = <double*>reserve(
        &work.buffers.edges, (SUMS + bins.width + 1) * bins.stride * sizeof(double)
    )
    return 0


cdef inline void accumulate_bins(
    const Histograms* bins, const Candidate* candidate, double* table
) noexcept nogil:
    """Edge i has the sums of the bins before bin i. Two running sums overlap in the CPU."""
    cdef double* cells = bins.cells + candidate.first_cell
    cdef Py_ssize_t width = bins.width, size = candidate.n_bins * width, entry = 0, i
    cdef double* edges = table + candidate.first_edge
    cdef double* other_edges
    cdef double running, other
    while entry < width:
        for i in range(SPARES):
            add_pair(cells + candidate.common_bin * width + entry, cells + size + i * width + entry)
        other_edges = edges + bins.stride
        running = other = edges[0] = other_edges[0] = 0
        for i in range(candidate.n_bins):
            running += cells[i * width + entry]
            other += cells[i * width + entry + 1]
            edges[i + 1], other_edges[i + 1] = running, other
        edges += 2 * bins.stride
        entry += 2


cdef inline void add_up_classes(const NodeStats* node, const Histograms* bins) noexcept nogil:
    cdef doubles* table = <doubles*>bins.table
    cdef Py_ssize_t stride = bins.stride // WIDE_LANES, step = bins.sum_step * stride, i
    cdef const doubles* sums
    cdef doubles total
    cdef int row, index
    for row in range(bins.sum_step):
        sums = table + (SUMS + row) * stride
        for i in range(stride):
            total = sums[i] + sums[step + i]
            for index in range(2, node.n_sums):
                total += sums[index * step + i]
            table[row * stride + i] = total


cdef inline int score_edges(Workspace* work, const Histograms* bins) except -1 nogil:
    cdef const NodeStats* node = &work.node
    cdef const Candidate* candidate = &bins.candidates[bins.n_candidates - 1]
    cdef double* first_row = bins.table + (SUMS * bins.stride if node.has_labels else 0)
    cdef doubles* gains = <doubles*>(bins.table + (SUMS + bins.width) * bins.stride)
    cdef Py_ssize_t stride = bins.stride // WIDE_LANES, row, at
    cdef int index, key
    for row in range(bins.width):
        for at in range(candidate.first_edge + candidate.n_bins + 1, bins.stride):
            first_row[row * bins.stride + at] = 0
    for index in range(bins.n_candidates):
        accumulate_bins(bins, &bins.candidates[index], first_row)
    if node.has_labels:
        add_up_classes(node, bins)
    cdef doubles top = score_cuts(
        node, <doubles*>bins.table, <doubles*>NULL, Strides(stride, bins.sum_step * stride), stride,
        gains,
    )
    at = first_best_cut(work, gains, top)
    if at >= 0:
        while candidate.first_edge > at:
            candidate -= 1
        key = edge_key(candidate, at - candidate.first_edge)
        offer_cut(work, candidate, key, lane(gains, at), DOUBLE_TIE_BITS)
    return 0


cdef inline int32_t edge_key(const Candidate* candidate, Py_ssize_t edge) noexcept nogil:
    """The last key left of an edge."""
    return candidate.base + (edge << candidate.shift) - 1
