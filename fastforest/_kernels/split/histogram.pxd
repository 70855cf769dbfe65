"""Large nodes: sum the rows into bins of keys, and score the cut at each bin's edge.

A bin's cell holds, for targets: weight, rows, and for each output its sum and the positive part
of that sum. For labels: each class's weight, followed by its rows if those are counted. The
table of left sums has the same entries as its rows, after WEIGHT and ROWS.
"""
from libc.stdint cimport int32_t

from ..base.lanes cimport (
    WIDE_LANES, add_pair, bit_length, double_pair, doubles, firsts_of, lane, padded, pair_of,
    pair_sum, seconds_of, stay_scalar,
)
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
    BIN_STEP = 4  # bins added up at a time, in every build; at most SPARES are read past the last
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
    double squares_error  # if sums of squares stand for the positive parts, their rounding; or 0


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


cdef inline double* first_summed_row(const NodeStats* node, const Histograms* bins) noexcept nogil:
    """Where a cell's entries go in the table. With labels, the rows before it are added up."""
    return bins.table + (SUMS * bins.stride if node.has_labels else 0)


cdef inline int open_table(Workspace* work, Histograms* bins) except -1 nogil:
    """Lays out the edges of candidates whose bins are chosen."""
    cdef Py_ssize_t n_edges = 0, row, at
    cdef int index
    bins.sum_step, bins.width, bins.squares_error = sum_step(&work.node), cell_width(&work.node), 0
    for index in range(bins.n_candidates):
        bins.candidates[index].first_edge = n_edges
        n_edges += (bins.candidates[index].n_bins + BIN_STEP) & -BIN_STEP
    bins.stride = padded(n_edges + BIN_STEP)
    bins.table = <double*>reserve(
        &work.buffers.edges, (SUMS + bins.width + 1) * bins.stride * sizeof(double)
    )
    for row in range(bins.width):
        for at in range(n_edges, bins.stride):
            first_summed_row(&work.node, bins)[row * bins.stride + at] = 0
    return 0


cdef inline int open_cells(Workspace* work, Histograms* bins) except -1 nogil:
    cdef Py_ssize_t n_cells = 0
    cdef int index
    for index in range(bins.n_candidates):
        bins.candidates[index].first_cell = n_cells
        n_cells += (bins.candidates[index].n_bins + SPARES) * bins.width
    bins.cells = <double*>reserve_zeros(&work.buffers.cells, n_cells * sizeof(double))
    return 0


cdef inline void accumulate_cells(
    const Histograms* bins, const Candidate* candidate, const double* cells, double* table
) noexcept nogil:
    """Edge i has the sums of the bins before bin i. Edges that pad the last step are empty."""
    cdef double_pair sums[BIN_STEP]
    cdef const double_pair* cell
    cdef double_pair running
    cdef Py_ssize_t step = bins.width // 2, stride = bins.stride, n_bins = candidate.n_bins
    cdef Py_ssize_t pair, at, i
    cdef double* edges = table + candidate.first_edge
    for pair in range(step):
        cell, running, at = <const double_pair*>cells + pair, pair_of(0, 0), 0
        while at <= n_bins:
            sums[0], sums[1] = running, pair_sum(running, cell[0])
            sums[2] = pair_sum(running, pair_sum(cell[0], cell[step]))
            sums[3] = pair_sum(sums[2], cell[2 * step])
            running = pair_sum(sums[2], pair_sum(cell[2 * step], cell[3 * step]))
            for i in range(BIN_STEP // WIDE_LANES):
                (<doubles*>(edges + at))[i] = firsts_of(sums + i * WIDE_LANES)
                (<doubles*>(edges + stride + at))[i] = seconds_of(sums + i * WIDE_LANES)
            cell, at = cell + BIN_STEP * step, at + BIN_STEP
        for i in range(n_bins + 1, at):
            edges[i] = edges[stride + i] = 0
            stay_scalar()
        edges += 2 * stride


cdef inline void accumulate_bins(const NodeStats* node, const Histograms* bins) noexcept nogil:
    cdef const Candidate* candidate
    cdef double* cells
    cdef double* entry
    cdef Py_ssize_t width = bins.width, index, spare, pair
    for index in range(bins.n_candidates):
        candidate = &bins.candidates[index]
        cells = bins.cells + candidate.first_cell
        for pair in range(width // 2):
            entry = cells + 2 * pair
            for spare in range(candidate.n_bins, candidate.n_bins + SPARES):
                add_pair(entry + candidate.common_bin * width, entry + spare * width)
        accumulate_cells(bins, candidate, cells, first_summed_row(node, bins))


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


cdef inline int score_edges(Workspace* work, const Histograms* bins) noexcept nogil:
    """Offers the best edge, and returns its candidate's index if it could win."""
    cdef const NodeStats* node = &work.node
    cdef const Candidate* candidate = &bins.candidates[bins.n_candidates - 1]
    cdef doubles* gains = <doubles*>(bins.table + (SUMS + bins.width) * bins.stride)
    cdef Py_ssize_t stride = bins.stride // WIDE_LANES, at
    cdef int key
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
    return candidate - bins.candidates


cdef inline int32_t edge_key(const Candidate* candidate, Py_ssize_t edge) noexcept nogil:
    """The last key left of an edge."""
    if candidate.edge_keys != NULL:
        return candidate.edge_keys[edge]
    return candidate.base + (edge << candidate.shift) - 1
