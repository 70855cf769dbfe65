"""Merges a bag's identical rows into heavier ones. Tables of a few small codes have many.

Only the bag decides whether that happens, so a tree is the same however its table was coded.
"""
from cpython.pythread cimport WAIT_LOCK, PyThread_acquire_lock, PyThread_release_lock
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from ..base.arrays cimport poll
from ..base.lanes cimport bit_length, word_at
from ..base.memory cimport reserve
from ..encoding.ranks cimport Duplicates
from ..node.state cimport Problem, Row, TreeState, Workspace, borrow_row_space

cdef enum:
    MIN_ROWS = 8192  # probing would cost a smaller tree over 1% of its time
    PROBED_ROWS = 512
    MIN_REPEATS = 64  # among those: at 1 in 8, merging saves more than it costs

cdef struct GroupCount:  # of one group of identical rows in a bag
    int32_t rows, draws


cdef inline uint64_t target_bits(const Problem* problem, size_t row) noexcept nogil:
    cdef uint64_t bits
    if problem.labels != NULL:
        return problem.labels[row]
    memcpy(&bits, &problem.targets[row], 8)
    return bits


cdef inline int32_t* find_duplicate(
    const Problem* problem, size_t row, int32_t* table, int bits
) noexcept nogil:
    """The hash table's entry for this row's keys and target: 1 + a row's id, or 0 if new."""
    cdef size_t size = problem.coded.row_bytes, at = 0, other
    cdef const uint8_t* keys = problem.coded.rows + row * size
    cdef uint64_t code = target_bits(problem, row), word
    while at < size:
        word = <uint32_t>word_at(keys + at) & ((1ULL << (8 * min(size - at, <size_t>4))) - 1)
        code = (code ^ code >> 32 ^ word) * 0x9E3779B97F4A7C15ULL
        at += 4
    at = code >> (64 - bits)
    while table[at]:
        other = table[at] - 1
        if target_bits(problem, other) == target_bits(problem, row) and not memcmp(
            keys, problem.coded.rows + other * size, size
        ):
            break
        at = (at + 1) & ((<size_t>1 << bits) - 1)
    return &table[at]


cdef inline void* zeroed_space(Workspace* work, size_t size) except NULL nogil:
    return memset(borrow_row_space(work, size), 0, size)


cdef inline int count_repeats(Workspace* work, const TreeState* tree) except -1 nogil:
    cdef int bits = bit_length(2 * PROBED_ROWS), repeats = 0
    cdef int32_t* table = <int32_t*>zeroed_space(work, sizeof(int32_t) << bits)
    cdef int32_t* entry
    cdef int32_t i, row
    for i in range(PROBED_ROWS):
        row = tree.rows[i * (tree.n_rows // PROBED_ROWS)].id
        entry = find_duplicate(work.problem, row, table, bits)
        repeats += entry[0] != 0
        entry[0] = row + 1
    return repeats


cdef inline int number_duplicates(Workspace* work, Duplicates* duplicates) except -1 nogil:
    """Gives the table's identical rows one number."""
    cdef int32_t n_rows = work.problem.coded.n_rows, n_groups = 0, row
    cdef int bits = bit_length(n_rows + n_rows // 2)
    cdef int32_t* table = <int32_t*>zeroed_space(work, sizeof(int32_t) << bits)
    cdef int32_t* entry
    cdef int32_t* groups = <int32_t*>reserve(&duplicates.memory, n_rows * sizeof(int32_t))
    for row in range(n_rows):
        poll(work.problem.cancelled)
        entry = find_duplicate(work.problem, row, table, bits)
        if entry[0] == 0:
            entry[0], groups[row] = row + 1, n_groups
            n_groups += 1
        groups[row] = groups[entry[0] - 1]
    duplicates.numbers, duplicates.n_groups = groups, n_groups
    return 0


cdef inline int merge_duplicates(Workspace* work, TreeState* tree) except -1 nogil:
    """Keeps the first row of each group, with the draws of all. `tree.merged` has their number."""
    cdef Duplicates* duplicates = work.problem.duplicates
    tree.merged = NULL
    if duplicates == NULL or tree.weights != NULL or tree.n_rows < MIN_ROWS:
        return 0
    if count_repeats(work, tree) < MIN_REPEATS:
        return 0
    PyThread_acquire_lock(duplicates.lock, WAIT_LOCK)
    try:
        if duplicates.n_groups == 0:
            number_duplicates(work, duplicates)
    finally:
        PyThread_release_lock(duplicates.lock)
    cdef size_t size = duplicates.n_groups * sizeof(GroupCount)
    cdef GroupCount* counts = <GroupCount*>zeroed_space(work, size)
    cdef int32_t* merged = <int32_t*>reserve(
        &work.buffers.merged, work.problem.coded.n_rows * sizeof(int32_t)
    )
    cdef const int32_t* groups = duplicates.numbers
    cdef bint has_labels = work.problem.labels != NULL
    cdef Row* rows = tree.rows
    cdef GroupCount* count
    cdef Row row
    cdef int32_t n_kept = 0, i
    for i in range(tree.n_rows):
        count = &counts[groups[rows[i].id]]
        rows[n_kept] = row = rows[i]
        n_kept += count.rows == 0
        count.rows += 1
        count.draws += <int32_t>row.value if has_labels else <int32_t>row.tag
    for i in range(n_kept):
        count = &counts[groups[rows[i].id]]
        merged[rows[i].id] = count.rows
        if has_labels:
            rows[i].value = count.draws
        else:
            rows[i].tag = count.draws
    work.counters.merged_rows += tree.n_rows - n_kept
    tree.n_rows, tree.merged = n_kept, merged
    return 0


cdef inline int32_t count_rows(const TreeState* tree, const Row* rows, int32_t size) noexcept nogil:
    """How many rows these were before merging."""
    cdef int32_t total = 0, i
    if tree.merged == NULL:
        return size
    for i in range(size):
        total += tree.merged[rows[i].id]
    return total
