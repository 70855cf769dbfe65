"""Takes keys out of bit-packed rows, a vector of rows at a time.

Either each key is loaded by itself or, where the rows are short beside the keys wanted, they are
loaded whole and transposed, after which a vector of keys costs a few shifts.
"""
from libc.stdint cimport int32_t, uint8_t

from ..base.lanes cimport (
    LANES, PADDING, all_ints, gather_words, ints, stay_scalar, transpose_records, word_from,
)
from ..encoding.ranks cimport Coded, Feature
from .state cimport Row

cdef enum:
    GATHER_ROWS = 128  # packed rows that stay in the L1 cache from feature to feature
    RECORD_BYTES = 16  # transposed at once
    MAX_RECORDS = 4
    ROW_WORDS = 4 * MAX_RECORDS + 1  # a key is taken from a word and the next

cdef struct LoadedRows:  # up to GATHER_ROWS rows
    const uint8_t* packed
    size_t offsets[GATHER_ROWS]
    int32_t words[GATHER_ROWS * ROW_WORDS]  # if whole: for each vector of rows, a vector a word


cdef inline bint reads_whole_rows(const Coded* coded, int n_keys) noexcept nogil:
    """Transposing a record costs as much as loading one and a half keys."""
    cdef size_t n_records = (coded.row_bytes + RECORD_BYTES - 1) // RECORD_BYTES
    return n_records <= MAX_RECORDS and 3 * n_records <= 2 * <size_t>n_keys


cdef inline void load_eight(
    const uint8_t* packed, size_t row_bytes, const Row* rows, Py_ssize_t last, bint is_whole,
    size_t* offsets, ints* words,
) noexcept nogil:
    cdef size_t starts[PADDING]
    cdef const void* records[PADDING]
    cdef size_t byte = 0
    cdef Py_ssize_t i
    for i in range(PADDING):
        starts[i] = rows[min(i, last)].id * row_bytes
        stay_scalar()
    if not is_whole:
        for i in range(PADDING):
            offsets[i] = starts[i]
            stay_scalar()
    while is_whole and byte < row_bytes:
        for i in range(PADDING):
            records[i] = packed + byte + starts[i]
            stay_scalar()
        for i in range(PADDING // LANES):
            transpose_records(records + i * LANES, words + i * ROW_WORDS + byte // 4)
        byte += RECORD_BYTES


cdef inline void load_rows(
    const Coded* coded, const Row* rows, Py_ssize_t count, bint is_whole, LoadedRows* loaded
) noexcept nogil:
    """The last row pads the vectors."""
    cdef const uint8_t* packed = coded.rows
    cdef size_t row_bytes = coded.row_bytes
    cdef Py_ssize_t start = 0
    loaded.packed = packed
    while start + PADDING <= count:
        load_eight(
            packed, row_bytes, rows + start, PADDING, is_whole, loaded.offsets + start,
            <ints*>(loaded.words + start * ROW_WORDS),
        )
        start += PADDING
    if start < count:
        load_eight(
            packed, row_bytes, rows + start, count - start - 1, is_whole, loaded.offsets + start,
            <ints*>(loaded.words + start * ROW_WORDS),
        )


cdef inline ints unpack_keys(
    const LoadedRows* loaded, bint is_whole, Feature feature, Py_ssize_t vector
) noexcept nogil:
    cdef const ints* words = <const ints*>loaded.words + vector * ROW_WORDS + feature.row_byte // 4
    cdef ints keys
    if is_whole:
        keys = word_from(words[0], words[1], feature.row_byte % 4 * 8 + feature.row_shift)
    else:
        keys = gather_words(loaded.packed + feature.row_byte, loaded.offsets + vector * LANES, 1, 1)
        keys >>= <int>feature.row_shift
    return keys & all_ints(feature.mask)
