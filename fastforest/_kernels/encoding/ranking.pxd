"""Dense ranks of one column's values: by hashing while they are few, and otherwise by sorting."""
from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..base.lanes cimport bit_length, prefetch
from ..base.memory cimport Buffer, allocate, reserve, reserve_zeros
from ..base.sorting cimport index_of, item, key_of, sort_by_value
from .ranks cimport Feature

cdef enum:
    LOOK_AHEAD = 24  # keys are written in no order, so their places are fetched this early
    COUNTED_VALUES = 64
    HASH_BITS = 15  # a quarter full at most, and still in the L2 cache
    ROWS_PER_HASHED_VALUE = 8  # with fewer, sorting the distinct values is most of a full sort

cdef struct RankScratch:
    Buffer values, keys, items, slots, distinct, distinct_keys


cdef inline int rank_values(
    RankScratch* scratch, const double* values, const double* residuals, Py_ssize_t count,
    int32_t* keys, Feature* feature, bint may_sort,
) except -1 nogil:
    """Fills `keys`, `feature.n_keys` and `.has_missing`; or returns False if it may not."""
    cdef Py_ssize_t i, n_distinct = 0
    cdef int bits = min(<int>HASH_BITS, bit_length(4 * (count // ROWS_PER_HASHED_VALUE)))
    cdef double* distinct
    cdef int32_t* distinct_keys
    if residuals == NULL and bits > 4:
        distinct = <double*>reserve(&scratch.distinct, sizeof(double) << (bits - 2))
        n_distinct = number_values(
            <int32_t*>reserve_zeros(&scratch.slots, sizeof(int32_t) << bits),
            bits, values, count, keys, distinct,
        )
    if n_distinct == 0:
        if may_sort and residuals == NULL and rank_by_counting(values, count, keys):
            feature.n_keys, feature.has_missing = count, False
            return True
        if may_sort:
            rank_by_sorting(scratch, values, residuals, count, keys, feature)
        return may_sort
    distinct_keys = <int32_t*>reserve(&scratch.distinct_keys, n_distinct * sizeof(int32_t))
    rank_by_sorting(scratch, distinct, NULL, n_distinct, distinct_keys, feature)
    for i in range(count):
        keys[i] = distinct_keys[keys[i]]
    return True


cdef inline Py_ssize_t number_values(
    int32_t* slots, int bits, const double* values, Py_ssize_t count, int32_t* numbers,
    double* distinct,
) noexcept nogil:
    """Numbers the values as they first appear. Returns how many differ, or 0 if too many do."""
    cdef uint64_t* seen = <uint64_t*>distinct
    cdef uint64_t pattern, slot
    cdef Py_ssize_t i, n_distinct = 0
    for i in range(count):
        memcpy(&pattern, &values[i], 8)
        slot = ((pattern ^ pattern >> 32) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
        while slots[slot] and seen[slots[slot] - 1] != pattern:
            slot = (slot + 1) & ((1 << bits) - 1)
        if not slots[slot]:
            if n_distinct == 1 << (bits - 2):
                return 0
            seen[n_distinct] = pattern
            n_distinct += 1
            slots[slot] = n_distinct
        numbers[i] = slots[slot] - 1
    return n_distinct


cdef inline bint rank_by_counting(
    const double* values, Py_ssize_t count, int32_t* keys
) noexcept nogil:
    """Ranks a few values that all differ, even as floats; or returns False.

    It makes the fit of 63 rows by 2,308 columns an eighth faster.
    """
    cdef float rounded[COUNTED_VALUES]
    cdef int32_t below[COUNTED_VALUES]
    cdef Py_ssize_t total = 0, i, other
    if not 2 <= count <= COUNTED_VALUES:
        return False
    for i in range(COUNTED_VALUES):
        rounded[i], below[i] = <float>values[min(i, count - 1)], 0
    for other in range(count):
        for i in range(COUNTED_VALUES):
            below[i] += rounded[other] < rounded[i]
    for i in range(count):
        keys[i] = below[i]
        total += below[i]
    return total == count * (count - 1) // 2  # a tie or a NaN leaves a pair uncounted


cdef inline int rank_by_sorting(
    RankScratch* scratch, const double* values, const double* residuals, Py_ssize_t count,
    int32_t* keys, Feature* feature,
) except -1 nogil:
    cdef uint64_t* items = <uint64_t*>reserve(&scratch.items, 2 * count * sizeof(uint64_t))
    cdef Py_ssize_t i, present = 0
    cdef uint32_t this, last
    cdef bint is_float32 = residuals == NULL
    cdef int32_t key
    for i in range(count):
        items[present] = item(0, i)
        present += not isnan(values[i])
        is_float32 &= (<float>values[i] == values[i]) | isnan(values[i])
        keys[i] = 0
    sort_by_value(items, items + count, present, values, 0, 1 if is_float32 else 3)
    if residuals != NULL:
        sort_ties_by_residual(items, items + count, present, values, residuals)
    key = feature.has_missing = present < count
    for i in range(present):
        this = index_of(items[i])
        prefetch(&keys[index_of(items[min(i + LOOK_AHEAD, present - 1)])])
        if i > 0 and is_float32:
            key += key_of(items[i]) != key_of(items[i - 1])
        elif i > 0:
            last = index_of(items[i - 1])
            key += values[this] != values[last] or (
                residuals != NULL and residuals[this] != residuals[last]
            )
        keys[this] = key
    feature.n_keys = key + (present > 0)
    return 0


cdef inline void sort_ties_by_residual(
    uint64_t* items, uint64_t* spare, Py_ssize_t count, const double* values,
    const double* residuals,
) noexcept nogil:
    cdef Py_ssize_t i, start = 0
    for i in range(1, count + 1):
        if i == count or values[index_of(items[i])] != values[index_of(items[start])]:
            sort_by_value(items + start, spare, i - start, residuals, 0, 3)
            start = i


cdef inline int keep_key_values(
    const double* values, const int32_t* keys, Py_ssize_t count, Feature* feature
) except -1 nogil:
    cdef Py_ssize_t i
    feature.values = <double*>allocate(feature.n_keys * sizeof(double))
    feature.values[0] = NAN
    for i in range(count):
        feature.values[keys[i]] = values[i]
    return 0
