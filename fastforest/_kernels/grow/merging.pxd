"""Merges a bag's identical rows into heavier ones. A survey of a few coded answers has many.

Only the bag decides whether that happens, so a tree is the same however its table was coded.
"""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from ..base.arrays cimport poll
from ..base.lanes cimport bit_length, word_at
from ..base.memory cimport reserve, reserve_zeros
from ..split.state cimport Problem, Row, Sapling, Workspace

cdef enum:
    MIN_ROWS = 8192  # the probe costs a smaller tree more than a hundredth
    PROBED_ROWS = 512
    MIN_REPEATS = 64  # among those: at 1 in 8, merging saves more than it costs

cdef struct Tally:  # of one kind of row in a bag
    int32_t rows, draws


cdef inline uint64_t target_bits(const Problem* problem, size_t row) noexcept nogil:
    cdef uint64_t bits
    if problem.labels != NULL:
        return problem.labels[row]
    memcpy(&bits, &problem.targets[row], 8)
    return bits


cdef inline int32_t* find_twin(
    const Problem* problem, size_t row, int32_t* slots, int bits
) noexcept nogil:
    """The slot that holds 1 + the id of a row with the same keys and target; or an empty one."""
    cdef size_t size = problem.coded.row_bytes, at = 0, other
    cdef const uint8_t* keys = problem.coded.rows + row * size
    cdef uint64_t code = target_bits(problem, row), word
    while at < size:
        word = <uint32_t>word_at(keys + at) & ((1ULL << (8 * min(size - at, <size_t>4))) - 1)
        code = (code ^ code >> 32 ^ word) * 0x9E3779B97F4A7C15ULL
        at += 4
    at = code >> (64 - bits)
    while slots[at]:
        other = slots[at] - 1
        if target_bits(problem, other) == target_bits(problem, row) and not memcmp(
            keys, problem.coded.rows + other * size, size
        ):
            break
        at = (at + 1) & ((<size_t>1 << bits) - 1)
    return &slots[at]


cdef inline int count_repeats(Workspace* work, const Sapling* sapling) except -1 nogil:
    cdef int bits = bit_length(2 * PROBED_ROWS), repeats = 0
    cdef int32_t* slots = <int32_t*>reserve_zeros(&work.buffers.keys, sizeof(int32_t) << bits)
    cdef int32_t* slot
    cdef int32_t i, row
    for i in range(PROBED_ROWS):
        row = sapling.rows[i * (sapling.n_rows // PROBED_ROWS)].id
        slot = find_twin(work.problem, row, slots, bits)
        repeats += slot[0] != 0
        slot[0] = row + 1
    return repeats


cdef inline int number_kinds(Workspace* work) except -1 nogil:
    """Gives the table's identical rows one number. It serves all the trees of this thread."""
    cdef int32_t n_rows = work.problem.coded.n_rows, n_kinds = 0, row
    cdef int bits = bit_length(n_rows + n_rows // 2)
    cdef int32_t* slots = <int32_t*>reserve_zeros(&work.buffers.keys, sizeof(int32_t) << bits)
    cdef int32_t* slot
    work.kinds = <int32_t*>reserve(&work.buffers.kinds, n_rows * sizeof(int32_t))
    for row in range(n_rows):
        poll(work.problem.cancelled)
        slot = find_twin(work.problem, row, slots, bits)
        if slot[0] == 0:
            slot[0], work.kinds[row] = row + 1, n_kinds
            n_kinds += 1
        work.kinds[row] = work.kinds[slot[0] - 1]
    work.n_kinds = n_kinds
    return 0


cdef inline int merge_twins(Workspace* work, Sapling* sapling) except -1 nogil:
    """Keeps the first of each, in order, and notes in `sapling.merged` how many it stands for."""
    sapling.merged = NULL
    if not work.problem.may_merge or sapling.weights != NULL or sapling.n_rows < MIN_ROWS:
        return 0
    if count_repeats(work, sapling) < MIN_REPEATS:
        return 0
    if work.n_kinds == 0:
        number_kinds(work)
    cdef Tally* tallies = <Tally*>reserve_zeros(&work.buffers.keys, work.n_kinds * sizeof(Tally))
    cdef int32_t* merged = <int32_t*>reserve(
        &work.buffers.merged, work.problem.coded.n_rows * sizeof(int32_t)
    )
    cdef const int32_t* kinds = work.kinds
    cdef bint has_labels = work.problem.labels != NULL
    cdef Row* rows = sapling.rows
    cdef Tally* tally
    cdef Row row
    cdef int32_t n_kept = 0, i
    for i in range(sapling.n_rows):
        tally = &tallies[kinds[rows[i].id]]
        rows[n_kept] = row = rows[i]
        n_kept += tally.rows == 0
        tally.rows += 1
        tally.draws += <int32_t>row.value if has_labels else <int32_t>row.tag
    for i in range(n_kept):
        tally = &tallies[kinds[rows[i].id]]
        merged[rows[i].id] = tally.rows
        if has_labels:
            rows[i].value = tally.draws
        else:
            rows[i].tag = tally.draws
    sapling.n_rows, sapling.merged = n_kept, merged
    return 0


cdef inline int32_t count_rows(
    const Sapling* sapling, const Row* rows, int32_t size
) noexcept nogil:
    """As many as there were before merging."""
    cdef int32_t total = 0, i
    if sapling.merged == NULL:
        return size
    for i in range(size):
        total += sapling.merged[rows[i].id]
    return total
