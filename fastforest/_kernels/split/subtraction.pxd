"""Histograms on the table's own bins, so that a child's are its parent's less its sibling's.

A cell holds the weight, the rows, and the weighted sums of the target and of its square. Those can
be moved to any centre, so each node bounds its bins' rises by itself; see bounds.pxd. It fits
the open regression tables 1.2 to 2.3x as fast at depth 8.
"""
from cpython.pythread cimport WAIT_LOCK, PyThread_acquire_lock, PyThread_release_lock
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport poll
from ..base.lanes cimport BATCH, WIDE_LANES, add_quad, all_doubles, doubles, prefetch, set_quad
from ..base.memory cimport reserve
from ..encoding.bins cimport (
    CELL_ENTRIES, MAX_BINNED_COLUMNS, MIN_COLUMN_BINS, bin_table, most_cells, most_column_bins,
)
from ..encoding.ranks cimport BinnedColumn, Bundle, Coded, TableBins
from ..node.state cimport (
    MAX_KEPT, ROWS, SQUARED, SUMS, WEIGHT, Candidate, KeptCells, NodeStats, Problem, Range, Row,
    Workspace, drawn_weight,
)
from .filling cimport CHUNK
from .histogram cimport BIN_STEP, Histograms, accumulate_cells

cdef enum:
    MIN_ROWS = 128
    WIDE_CELLS = 3600  # at the fewest bins; 40 columns of many values gained nothing
    DRAWN_PERCENT = 75  # of the columns, at least
    # Sums are kept while a node's spread and weight are at least these shares of their first.
    SPREAD_SHARE = 1 << 6
    WEIGHT_SHARE = 1 << 10
    LOOK_AHEAD = 12  # rows


cdef inline int32_t subtracted_rows(const Problem* problem) noexcept nogil:
    """The fewest rows of a node that this path serves. A cell costs what a drawn key does."""
    cdef const Coded* coded = problem.coded
    cdef int32_t n_drawn = problem.rules.max_features, n_numeric = 0, index
    if not (
        coded.has_columns and problem.labels == NULL and problem.width == 1
        and problem.rules.criterion == SQUARED and not problem.rules.random_cuts
        and problem.relabeler == NULL
        and coded.n_features <= MAX_BINNED_COLUMNS
        and DRAWN_PERCENT * coded.n_features <= 100 * n_drawn
    ):
        return INT32_MAX
    for index in range(coded.n_features):
        n_numeric += coded.features[index].first_code < 0
    if 2 * n_numeric < coded.n_features or most_cells(coded, MIN_COLUMN_BINS) > WIDE_CELLS:
        return INT32_MAX
    return max(<int32_t>MIN_ROWS, most_cells(coded, most_column_bins(coded)) // n_numeric)


cdef inline bint subtracts(const Workspace* work) noexcept nogil:
    return work.node.size >= work.problem.subtracted_rows and not (
        work.unsubtracted.start <= work.node.start < work.unsubtracted.stop
    )


cdef inline void review_cost(Workspace* work, int64_t reread, int64_t rescanned) noexcept nogil:
    """Gives the node's branch to the other paths if this one has cost nearly as much as they do.

    That happens where gains are mostly noise, so that coarse bins rule few cuts out. Costs are in
    keys of an ordinary histogram.
    """
    cdef double size = work.node.size
    cdef double cost = 0.4 * work.problem.coded.bins.n_bundles * size + 0.7 * reread + 8 * rescanned
    if cost > 0.8 * (work.problem.rules.max_features + 3) * size and work.problem.subtracted_rows:
        work.unsubtracted = Range(work.node.start, work.node.start + work.node.size)


cdef inline void add_rows(
    const Workspace* work, const KeptCells* kept, const Row* rows, Py_ssize_t count, double sign
) noexcept nogil:
    cdef const TableBins* bins = work.problem.coded.bins
    cdef const uint16_t* cells_by_row = bins.cells_by_row
    cdef const double* weights = work.tree.weights
    cdef double* cells = kept.cells
    cdef double centre = kept.centre, scale = kept.scale, weight, target
    cdef Py_ssize_t width = bins.n_bundles, i, column, part
    cdef const uint16_t* own
    cdef size_t batch[BATCH]
    cdef double term[CELL_ENTRIES]
    for i in range(count):
        own = cells_by_row + rows[min(i + LOOK_AHEAD, count - 1)].id * width
        prefetch(own)
        prefetch(own + width - 1)
        own = cells_by_row + rows[i].id * width
        weight, target = sign * drawn_weight(weights, &rows[i]), (rows[i].value - centre) * scale
        set_quad(term, weight, sign, weight * target, weight * target * target)
        column = 0
        while column + BATCH <= width:
            for part in range(BATCH):
                batch[part] = own[column + part]
            for part in range(BATCH):
                add_quad(cells + batch[part], term)
            column += BATCH
        while column < width:
            add_quad(cells + own[column], term)
            column += 1


cdef inline int add_range(
    const Workspace* work, const KeptCells* kept, int32_t start, int32_t stop, double sign
) except -1 nogil:
    while start < stop:
        poll(work.problem.cancelled)
        add_rows(work, kept, work.tree.rows + start, min(stop - start, 64 * CHUNK), sign)
        start += 64 * CHUNK
    return 0


cdef inline int fill_cells(Workspace* work) except -1 nogil:
    """Leaves the node's cells at the top of `work.kept`, a stack of ever smaller ranges of rows."""
    cdef const NodeStats* node = &work.node
    cdef TableBins* bins = work.problem.coded.bins
    cdef int32_t start = node.start, stop = start + node.size
    if work.n_kept == 0:
        PyThread_acquire_lock(bins.lock, WAIT_LOCK)
        try:
            if bins.cells_by_row == NULL:
                bin_table(work.problem.coded, work.problem.cancelled)
        finally:
            PyThread_release_lock(bins.lock)
    cdef Py_ssize_t size = (bins.n_cells + BIN_STEP) * CELL_ENTRIES, i
    cdef double* room = <double*>reserve(&work.buffers.kept_cells, MAX_KEPT * size * sizeof(double))
    while work.n_kept and not (
        work.kept[work.n_kept - 1].start <= start and stop <= work.kept[work.n_kept - 1].stop
    ):
        work.n_kept -= 1
    cdef KeptCells* outer = &work.kept[max(work.n_kept - 1, 0)]
    cdef bint is_precise = work.n_kept > 0 and node.scale <= SPREAD_SHARE * outer.scale
    cdef bint is_larger = work.n_kept > 0 and 2 * node.size >= outer.stop - outer.start
    if is_larger and is_precise and node.weight * WEIGHT_SHARE >= outer.first_weight:
        add_range(work, outer, outer.start, start, -1)
        add_range(work, outer, stop, outer.stop, -1)
        outer.start, outer.stop = start, stop
        return 0
    work.n_kept -= is_larger or work.n_kept == MAX_KEPT
    cdef KeptCells* own = &work.kept[work.n_kept]
    own[0] = KeptCells(
        <double*>memset(room + work.n_kept * size, 0, size * sizeof(double)), start, stop,
        node.origins[0] + node.centres[0] / node.scale, node.scale, node.weight,
    )
    work.n_kept += 1
    cdef bint is_shared = is_precise and own != outer and (
        start == outer.start or stop == outer.stop
    )
    if is_shared:
        own.centre, own.scale = outer.centre, outer.scale
    add_range(work, own, start, stop, 1)
    if is_shared:
        for i in range(size // WIDE_LANES):
            (<doubles*>outer.cells)[i] -= (<doubles*>own.cells)[i]
        if start == outer.start:
            outer.start = stop
        else:
            outer.stop = start
    return 0


cdef inline void unbundle(const TableBins* bins, BinnedColumn column, double* cells) noexcept nogil:
    """Fills the cells of a column that shares a bundle."""
    cdef Bundle bundle = bins.bundles[column.bundle]
    cdef double total[CELL_ENTRIES]
    cdef Py_ssize_t index, start, i
    if bundle.first_cell == column.first_cell:
        return
    for index in range(column.n_bins):
        set_quad(total, 0, 0, 0, 0)
        start = index * column.stride
        while start < bundle.n_cells:
            for i in range(column.stride):
                add_quad(total, cells + (bundle.first_cell + start + i) * CELL_ENTRIES)
            start += column.stride * column.n_bins
        memcpy(cells + (column.first_cell + index) * CELL_ENTRIES, total, sizeof(total))


cdef inline int open_binned(
    const Workspace* work, const Candidate* drawn, Candidate* candidates
) noexcept nogil:
    """Makes a feature's candidates, on the bins that hold rows, and returns how many there are.

    There are none for a category, or if all rows share a bin of several keys, which tells nothing.
    """
    cdef const TableBins* bins = work.problem.coded.bins
    cdef const double* rows = work.kept[work.n_kept - 1].cells + ROWS
    cdef BinnedColumn column = bins.columns[drawn.feature]
    cdef int32_t first = column.first_cell, last = first + column.n_bins - 1, side
    cdef int32_t n_keys = work.problem.coded.features[drawn.feature].n_keys
    cdef bint has_missing = work.problem.coded.features[drawn.feature].has_missing
    if column.n_bins == 0:
        return 0
    unbundle(bins, column, work.kept[work.n_kept - 1].cells)
    while rows[first * CELL_ENTRIES] == 0:
        first += 1
    while rows[last * CELL_ENTRIES] == 0:
        last -= 1
    if first == last and bins.last_keys[last] > bins.last_keys[last - 1] + 1:
        return 0
    has_missing &= first == column.first_cell < last
    for side in range(1 + has_missing):
        candidates[side] = drawn[0]
        candidates[side].order += side
        candidates[side].missing_left = side
        candidates[side].first_cell = first + (has_missing and not side)
        candidates[side].n_bins = last + 1 - candidates[side].first_cell
        candidates[side].edge_keys = bins.last_keys + candidates[side].first_cell - 1
        candidates[side].shift, candidates[side].lone_bin = column.n_bins < n_keys, -1
        candidates[side].low = bins.last_keys[first - 1] + 1
        candidates[side].high = bins.last_keys[last]
    if has_missing:
        candidates.missing_key = n_keys
    return 1 + has_missing


cdef inline void tabulate_cells(const Workspace* work, Histograms* bins) noexcept nogil:
    """Fills the table of left sums, on the node's own centre and scale."""
    cdef const NodeStats* node = &work.node
    cdef const KeptCells* kept = &work.kept[work.n_kept - 1]
    cdef const Candidate* candidate
    cdef Py_ssize_t stride = bins.stride // WIDE_LANES, i
    cdef doubles* table = <doubles*>bins.table
    for i in range(bins.n_candidates):
        candidate = &bins.candidates[i]
        accumulate_cells(
            bins, candidate, kept.cells + candidate.first_cell * CELL_ENTRIES, bins.table
        )
    cdef double ratio = node.scale / kept.scale
    cdef doubles mean = all_doubles((node.origins[0] - kept.centre) * node.scale + node.centres[0])
    cdef doubles scaled, centred
    for i in range(stride):
        scaled = table[SUMS * stride + i] * all_doubles(ratio)
        table[SUMS * stride + i] = centred = scaled - mean * table[WEIGHT * stride + i]
        table[(SUMS + 1) * stride + i] = (
            table[(SUMS + 1) * stride + i] * all_doubles(ratio * ratio) - mean * (scaled + centred)
        )
    bins.squares_error = kept.first_weight * ratio * ratio / (1ULL << 42)
