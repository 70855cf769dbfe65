"""What makes a histogram exact: bound the gain inside each bin, and search where it could win.

Moving a bin's rows to the left one by one changes the imbalance (see criteria.pxd). The bin's rise
is the sum of the changes that are positive. So inside the bin the imbalance is at most its value
at the first edge + the rise, and at least its value at the last edge - the rise.
The divisor, left weight * right weight, is concave, so it is least at one end of the bin.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t

from ..base.lanes cimport (
    LANE_NUMBERS, LANES, PADDING, WIDE_LANES, all_doubles, all_ints, at_least, count_bits, doubles,
    ints, ints_at_least, lane, larger, lowest_bit, smaller, square_roots, stay_scalar, store_kept,
)
from ..base.memory cimport extend
from ..base.sorting cimport item, key_of, sort_items
from ..node.state cimport (
    NONE, ROWS, SUMS, WEIGHT, Candidate, NodeStats, Range, Workspace, borrow_items,
)
from .criteria cimport imbalance
from .filling cimport CHUNK, stream_keys
from .histogram cimport Histograms, edge_key
from .scan cimport Scan, open_scan, scan_items

cdef enum:
    MAX_RUNS = 6  # of candidate bins; each costs a pass over the keys, so the rest join the last


cdef inline doubles vector_at(const double* address) noexcept nogil:
    return (<const doubles*>address)[0]


cdef inline doubles bound_imbalance(
    const NodeStats* node, const Histograms* bins, const double* edges
) noexcept nogil:
    """For a vector of bins, the most that the squared imbalances can add up to inside each."""
    cdef doubles weight = all_doubles(node.weight), zero = all_doubles(0), bound = zero
    cdef doubles before = vector_at(edges), after = vector_at(edges + 1)
    cdef doubles total, first, last, rise, peak
    cdef const double* sums = edges + SUMS * bins.stride
    cdef int index
    for index in range(node.n_scored):
        total = all_doubles(node.totals[index])
        first, last = vector_at(sums), vector_at(sums + 1)
        if node.has_labels:
            rise = (last - first) * (weight - total)
        else:
            rise = vector_at(sums + bins.stride + 1) - vector_at(sums + bins.stride)
            if bins.squares_error:  # the sum of w|y| is at most sqrt(sum of w * sum of w y**2)
                rise = larger((after - before) * (rise + all_doubles(bins.squares_error)), zero)
                rise = (last - first + square_roots(rise)) * all_doubles(0.5)
            rise *= weight
        peak = larger(
            imbalance(first, before, total - first, weight - before) + rise,
            rise - imbalance(last, after, total - last, weight - after),
        )
        bound += peak * peak
        sums += bins.sum_step * bins.stride
    return bound


cdef inline bint could_hold_best(
    const Workspace* work, const Histograms* bins, const double* edge, double bound
) noexcept nogil:
    """Two more tests of a candidate bin: `min_samples_leaf`, and a better bound near the ends.

    No row moves the imbalance by more than its reach for each unit of its weight, so a side
    weighs at least imbalance / reach.
    """
    cdef const NodeStats* node = &work.node
    cdef const double* rows = edge + ROWS * bins.stride
    if node.counts_rows and min(rows[1], node.size - rows[0]) < node.least_rows + 1:
        return False
    cdef double least = sqrt(bound / node.reach_squared) / node.weight
    cdef double left = max(least, node.least_weight, edge[0] + node.least_step)
    cdef double right = max(least, node.least_weight, node.weight - edge[1] + node.least_step)
    left, right = min(left, node.weight / 2), min(right, node.weight / 2)
    cdef double divisor = min(left * (node.weight - left), right * (node.weight - right))
    return bound >= work.best.floor * divisor


cdef inline int find_candidate_bins(
    const Workspace* work, const Histograms* bins, const Candidate* candidate, Range* runs
) noexcept nogil:
    """Lists the runs of bins that could hide a cut as good as the best, and returns how many."""
    cdef const NodeStats* node = &work.node
    cdef const double* edges = bins.table + WEIGHT * bins.stride + candidate.first_edge
    cdef doubles weight = all_doubles(node.weight), step = all_doubles(node.least_step)
    cdef doubles floor = all_doubles(work.best.floor), first, last, bound
    cdef Py_ssize_t start = 0, at
    cdef unsigned hits
    cdef int n_runs = 0
    while start < candidate.n_bins:
        first, last = vector_at(edges + start) + step, vector_at(edges + start + 1) - step
        bound = bound_imbalance(node, bins, edges + start)
        hits = at_least(bound, floor * smaller(first * (weight - first), last * (weight - last)))
        hits &= at_least(last + step * all_doubles(0.5), first)  # two rows or more
        while hits:
            at = start + lowest_bit(hits)
            hits &= hits - 1
            if at >= candidate.n_bins or at == candidate.lone_bin:
                continue
            if edge_key(candidate, at + 1) == edge_key(candidate, at) + 1:
                continue
            if not could_hold_best(work, bins, edges + at, lane(&bound, at - start)):
                continue
            if n_runs == 0 or (at > runs[n_runs - 1].stop + 1 and n_runs < MAX_RUNS):
                runs[n_runs].start = at
                n_runs += 1
            runs[n_runs - 1].stop = at + 1
        start += WIDE_LANES
    return n_runs


cdef inline Py_ssize_t collect_rows(
    const int32_t* keys, Py_ssize_t start, Py_ssize_t count, const Range* spans, int n_spans,
    uint64_t* items,
) noexcept nogil:
    """Makes an item of each of up to CHUNK rows whose key is in one of the spans."""
    cdef int32_t kept[CHUNK + PADDING]
    cdef Py_ssize_t i = 0, found = 0
    cdef unsigned hits
    cdef ints key, outside, positions = LANE_NUMBERS
    cdef int index
    while i < count:
        key, outside = (<const ints*>(keys + i))[0], all_ints(-1)
        for index in range(n_spans):  # negative unless start <= key <= stop
            outside &= (key - all_ints(spans[index].start)) | (all_ints(spans[index].stop) - key)
        hits = ints_at_least(outside, all_ints(0))
        store_kept(kept + found, positions, hits)
        found += count_bits(hits)
        positions += all_ints(LANES)
        i += LANES
    while found and kept[found - 1] >= count:
        found -= 1
    for i in range(found):
        items[i] = item(keys[kept[i]], start + kept[i])
        stay_scalar()
    return found


cdef inline int refine_bins(
    Workspace* work, const Histograms* bins, Candidate* candidate
) except -1 nogil:
    """Sorts and scans the rows of the candidate bins, from the sums at each run's first edge."""
    cdef Range runs[MAX_RUNS]
    cdef int n_runs = find_candidate_bins(work, bins, candidate, runs), index, row
    if n_runs == 0:
        return 0
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t start = 0, stop, count, found = 0
    cdef Range spans[MAX_RUNS]
    cdef uint64_t* items
    for index in range(n_runs):
        spans[index].start = edge_key(candidate, runs[index].start) + 1
        spans[index].stop = edge_key(candidate, runs[index].stop)
    while start < node.size:
        count = min(<Py_ssize_t>CHUNK, node.size - start)
        if bins.streamed:
            stream_keys(work, start, count, candidate, 1)
        work.buffers.bin_rows.used = found * sizeof(uint64_t)
        items = <uint64_t*>extend(&work.buffers.bin_rows, count * sizeof(uint64_t)) - found
        found += collect_rows(
            candidate.keys + (0 if bins.streamed else start), start, count, spans, n_runs,
            items + found,
        )
        start += CHUNK
    sort_items(items, borrow_items(work, found), found)
    work.counters.rescanned_rows += found
    work.counters.reread_keys += node.size * bins.streamed
    cdef Scan scan
    cdef const double* edge
    open_scan(work, &scan)
    stop = 0
    for index in range(n_runs):
        edge = bins.table + candidate.first_edge + runs[index].start
        scan.running[WEIGHT] = edge[WEIGHT * bins.stride]
        scan.running[ROWS] = edge[ROWS * bins.stride] if node.counts_rows else 0
        for row in range(node.n_sums):
            scan.running[SUMS + row] = edge[(SUMS + row * bins.sum_step) * bins.stride]
        start = stop
        while stop < found and <int32_t>key_of(items[stop]) <= spans[index].stop:
            stop += 1
        scan_items(work, &scan, candidate, items + start, stop - start, NONE)
    return 0
