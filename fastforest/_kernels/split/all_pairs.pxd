"""Small nodes: each lane takes a candidate key and sums the rows at or below it. No sort."""
from libc.stdint cimport INT32_MAX, int32_t

from ..base.lanes cimport (
    LANE_NUMBERS,
    LANES,
    PADDING,
    Off,
    On,
    all_ints,
    floats,
    ints,
    ints_if_below,
    keys_beside,
    lane,
    lanes_in,
    larger,
    largest,
    padded,
    reals,
    set_lane,
    smaller_ints,
    smallest_int,
    spread,
    stay_scalar,
    switch,
    unless_greater,
)
from ..base.memory cimport reserve
from .criteria cimport DOUBLE_TIE_BITS, FLOAT_TIE_BITS, Layout, lowest_contender, offer, score_cuts
from .state cimport (
    ROWS,
    SUMS,
    WEIGHT,
    Range,
    Row,
    Slot,
    Summary,
    Workspace,
    deviation,
    drawn_weight,
)

cdef enum:
    JOBS = 4  # summed together, so that additions do not wait for one another

cdef struct Job:  # one vector of candidates
    const int32_t* keys
    const int32_t* candidates
    Py_ssize_t slot

cdef struct Winner:
    Py_ssize_t slot
    int32_t key
    int tie_bits
    double gain


cdef inline void sum_at_or_below(
    const Job* jobs, Py_ssize_t start, Py_ssize_t stop, const reals* terms, reals* sums,
    const reals* other_terms, reals* other_sums, const switch* paired,
) noexcept nogil:
    """For each candidate of each job, the sum of the terms of rows whose key is not above it."""
    cdef ints candidates[JOBS]
    cdef reals first[JOBS]
    cdef reals second[JOBS]
    cdef reals term, other_term
    cdef ints key
    cdef Py_ssize_t i
    cdef int job
    for job in range(JOBS):
        candidates[job] = keys_beside(terms, jobs[job].candidates)
        first[job] = second[job] = spread(terms, 0)
    for i in range(start, stop):
        term = spread(terms, lane(terms, i))
        if switch is On:
            other_term = spread(terms, lane(other_terms, i))
        for job in range(JOBS):
            key = all_ints(jobs[job].keys[i])
            first[job] += unless_greater(key, candidates[job], term)
            if switch is On:
                second[job] += unless_greater(key, candidates[job], other_term)
    for job in range(JOBS):
        sums[job] = first[job]
        if switch is On:
            other_sums[job] = second[job]


cdef inline void sum_jobs(
    const Summary* node, const Job* jobs, const reals* terms, Py_ssize_t stride, reals* table
) noexcept nogil:
    """Fills a table of JOBS vectors a row. `terms` has the same rows, `stride` apart."""
    cdef Py_ssize_t start = 0, row
    cdef int job
    if node.has_labels:
        for job in range(JOBS):
            table[WEIGHT * JOBS + job] = spread(terms, 0)
        for row in range(SUMS, SUMS + node.n_sums):
            sum_at_or_below(
                jobs, start, node.class_stops[row - SUMS], terms, table + row * JOBS,
                terms, table, <const Off*>NULL,
            )
            start = node.class_stops[row - SUMS]
            for job in range(JOBS):
                table[WEIGHT * JOBS + job] += table[row * JOBS + job]
    else:
        sum_at_or_below(
            jobs, 0, node.size, terms, table, terms + SUMS * stride, table + SUMS * JOBS,
            <const On*>NULL,
        )
        for row in range(SUMS + 1, SUMS + node.n_sums):
            sum_at_or_below(
                jobs, 0, node.size, terms + row * stride, table + row * JOBS,
                terms, table, <const Off*>NULL,
            )
    if node.counts_rows:
        sum_at_or_below(
            jobs, 0, node.size, terms + ROWS * stride, table + ROWS * JOBS,
            terms, table, <const Off*>NULL,
        )


cdef inline void fill_terms(const Workspace* work, reals* terms, Py_ssize_t stride) noexcept nogil:
    cdef const Summary* node = &work.node
    cdef Py_ssize_t i
    cdef const Row* rows = node.rows
    cdef const double* weights = work.sapling.weights
    cdef double weight, term
    cdef double origin = node.origins[0], scale = node.scale, centre = node.centres[0]
    cdef int output
    for i in range(stride if node.counts_rows else 0):
        terms[ROWS * stride + i] = spread(terms, 1)
    if node.has_labels:
        for i in range(node.size):
            set_lane(terms + WEIGHT * stride, i, rows[i].value)
            stay_scalar()
        return
    for i in range(node.size):
        weight = drawn_weight(weights, &rows[i])
        set_lane(terms + WEIGHT * stride, i, weight)
        set_lane(terms + SUMS * stride, i, weight * ((rows[i].value - origin) * scale - centre))
        stay_scalar()
    for output in range(1, node.n_sums):
        for i in range(node.size):
            term = drawn_weight(weights, &rows[i]) * deviation(work, &rows[i], output)
            set_lane(terms + (SUMS + output) * stride, i, term)


cdef inline void list_borders(
    const Summary* node, const int32_t* keys, int32_t* candidates
) noexcept nogil:
    """The cuts on either side of each row outside the commonest class.

    A gain is convex along a run of one class, so it is never best inside the run.
    """
    cdef Py_ssize_t i, skipped = node.commonest.stop - node.commonest.start
    cdef int32_t key
    for i in range(PADDING):
        candidates[padded(node.n_candidates) - PADDING + i] = -1
    for i in range(node.size - skipped):
        key = keys[i + skipped if i >= node.commonest.start else i]
        candidates[2 * i], candidates[2 * i + 1] = key - 1, key


cdef inline Job* add_jobs(
    const Summary* node, const int32_t* keys, Range span, Py_ssize_t slot, int width,
    int32_t* room, Job* jobs,
) noexcept nogil:
    """Takes the shortest list of candidates: the keys in `span`, the borders, or the rows' own.

    `room` has space for the node's candidates, padded. Returns the end of the jobs.
    """
    cdef const int32_t* candidates = keys
    cdef Py_ssize_t count = node.size, i = 0
    if count > width and span.stop - span.start < node.n_candidates:
        candidates, count = room, span.stop - span.start
        for i in range(padded(count) // LANES):
            (<ints*>room)[i] = all_ints(span.start + i * LANES) + LANE_NUMBERS
    elif count > width and node.n_candidates < count:
        candidates, count = room, node.n_candidates
        list_borders(node, keys, room)
    i = 0
    while i < count:
        jobs[0] = Job(keys, candidates + i, slot)
        jobs += 1
        i += width
    return jobs


cdef inline int score_jobs(
    Workspace* work, Job* jobs, Py_ssize_t n_jobs, Winner* winner, const reals* like
) except -1 nogil:
    """Returns whether any of the candidates could beat the node's best so far."""
    cdef const Summary* node = &work.node
    cdef Py_ssize_t stride = padded(node.size) // lanes_in(like), n_rows = SUMS + node.n_sums
    cdef reals* gains = <reals*>reserve(
        &work.buffers.table, (n_jobs + JOBS + n_rows * (JOBS + stride)) * sizeof(reals)
    )
    cdef reals* table = gains + n_jobs + JOBS
    cdef reals* terms = table + n_rows * JOBS
    cdef reals top = spread(like, -1)
    cdef Py_ssize_t first = 0, at
    for at in range(1, JOBS):
        jobs[n_jobs - 1 + at] = jobs[n_jobs - 1]
    fill_terms(work, terms, stride)
    while first < n_jobs:
        sum_jobs(node, jobs + first, terms, stride, table)
        top = larger(
            top,
            score_cuts(node, table, <const reals*>NULL, Layout(JOBS, JOBS), JOBS, gains + first),
        )
        first += JOBS
    winner.tie_bits = FLOAT_TIE_BITS if reals is floats else DOUBLE_TIE_BITS
    winner.gain = largest(top)
    if winner.gain < work.best.floor:
        return False
    pick_winner(
        jobs, n_jobs, gains, spread(like, lowest_contender(work, winner.gain, winner.tie_bits)),
        winner,
    )
    return True


cdef inline void pick_winner(
    const Job* jobs, Py_ssize_t n_jobs, const reals* gains, reals floor, Winner* winner
) noexcept nogil:
    """The first slot that reaches `floor`, and its lowest key that does: they come in no order."""
    cdef ints first = all_ints(INT32_MAX), key = first, none = first
    cdef Py_ssize_t job
    for job in range(n_jobs):
        first = smaller_ints(first, ints_if_below(gains[job], floor, none, all_ints(job)))
    job = smallest_int(first)
    winner.slot = jobs[job].slot
    while job < n_jobs and jobs[job].slot == winner.slot:
        key = smaller_ints(
            key, ints_if_below(gains[job], floor, none, keys_beside(gains, jobs[job].candidates))
        )
        job += 1
    winner.key = smallest_int(key)


cdef inline int search_all_pairs(
    Workspace* work, const Slot* slots, int n_slots, const reals* like
) except -1 nogil:
    cdef Py_ssize_t stride = padded(work.node.n_candidates), size = n_slots * stride, index
    cdef int32_t* room = <int32_t*>reserve(
        &work.buffers.jobs, size * sizeof(int32_t) + (size // lanes_in(like) + JOBS) * sizeof(Job)
    )
    cdef Job* jobs = <Job*>(room + size)
    cdef Job* end = jobs
    cdef Winner winner
    for index in range(n_slots):
        end = add_jobs(
            &work.node, slots[index].keys, Range(slots[index].low, slots[index].high), index,
            lanes_in(like), room + index * stride, end,
        )
    if score_jobs(work, jobs, end - jobs, &winner, like):
        offer(work, &slots[winner.slot], winner.key, winner.gain, winner.tie_bits)
    return 0
