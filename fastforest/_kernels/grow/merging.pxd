"""Merges a bag's identical rows into heavier ones. A survey of a few coded answers has many.

Only the bag decides whether that happens, so a tree is the same however its table was coded.
"""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from ..lanes cimport bit_length, word_at
from ..memory cimport reserve, reserve_zeros
from ..search.state cimport Problem, Row, Sapling, Workspace

cdef enum:
    MIN_ROWS = 8192  # the probe costs a smaller tree more than a hundredth
    PROBED_ROWS = 512
    MIN_REPEATS = 64  # among those: at 1 in 8, merging saves more than it costs


cdef inline uint64_t target_bits(const Problem* problem, const Row* row) noexcept nogil:
    cdef uint64_t bits = row.tag
    if problem.labels == NULL:
        memcpy(&bits, &row.value, 8)
    return bits


cdef inline int32_t* find_twin(
    const Problem* problem, const Row* row, const Row* kept, int32_t* slots, int bits
) noexcept nogil:
    """The slot of the kept row with the same keys and target, numbered from 1; or an empty one."""
    cdef size_t size = problem.coded.row_bytes, at = 0
    cdef const uint8_t* keys = problem.coded.rows + row.id * size
    cdef uint64_t code = target_bits(problem, row), word
    cdef const Row* other
    while at < size:
        word = <uint32_t>word_at(keys + at) & ((1ULL << (8 * min(size - at, <size_t>4))) - 1)
        code = (code ^ code >> 32 ^ word) * 0x9E3779B97F4A7C15ULL
        at += 4
    at = code >> (64 - bits)
    while slots[at]:
        other = &kept[slots[at] - 1]
        if target_bits(problem, other) == target_bits(problem, row) and not memcmp(
            keys, problem.coded.rows + other.id * size, size
        ):
            break
        at = (at + 1) & ((<size_t>1 << bits) - 1)
    return &slots[at]


cdef inline int count_repeats(Workspace* work, const Sapling* sapling) except -1 nogil:
    cdef int bits = bit_length(2 * PROBED_ROWS), repeats = 0
    cdef int32_t* slots = <int32_t*>reserve_zeros(&work.buffers.keys, sizeof(int32_t) << bits)
    cdef int32_t* slot
    cdef Py_ssize_t i, at
    for i in range(PROBED_ROWS):
        at = i * (sapling.n_rows // PROBED_ROWS)
        slot = find_twin(work.problem, &sapling.rows[at], sapling.rows, slots, bits)
        repeats += slot[0] != 0
        slot[0] = at + 1
    return repeats


cdef inline int merge_twins(Workspace* work, Sapling* sapling) except -1 nogil:
    """Keeps the first of each, in order, and notes in `sapling.merged` how many it stands for."""
    sapling.merged = NULL
    if not work.problem.may_merge or sapling.weights != NULL or sapling.n_rows < MIN_ROWS:
        return 0
    if count_repeats(work, sapling) < MIN_REPEATS:
        return 0
    cdef int bits = bit_length(sapling.n_rows + sapling.n_rows // 2)
    cdef int32_t* slots = <int32_t*>reserve_zeros(&work.buffers.keys, sizeof(int32_t) << bits)
    cdef int32_t* merged = <int32_t*>reserve(
        &work.buffers.merged, work.problem.coded.n_rows * sizeof(int32_t)
    )
    cdef Row* rows = sapling.rows
    cdef Row* twin
    cdef int32_t* slot
    cdef int32_t n_kept = 0, i
    for i in range(sapling.n_rows):
        slot = find_twin(work.problem, &rows[i], rows, slots, bits)
        if slot[0] == 0:
            rows[n_kept], merged[rows[i].id] = rows[i], 1
            n_kept += 1
            slot[0] = n_kept
            continue
        twin = &rows[slot[0] - 1]
        merged[twin.id] += 1
        if work.problem.labels != NULL:
            twin.value += rows[i].value
        else:
            twin.tag += rows[i].tag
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
