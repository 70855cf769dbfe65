"""Hides some rows' levels from a tree, so that it learns what to say of an unknown level."""
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

from ..hashing cimport substream

cdef enum:
    UNKNOWN = 0  # the code of a level that training saw too seldom, or never
    FEW_LEVELS = 20  # a column with no more is taken to have all its levels already
    # About one row a level is hidden, within these shares of the rows. At 2%, new towns with their
    # coordinates lost 0.04 of R2.
    LEAST_PERCENT = 5
    MOST_PERCENT = 40


cdef inline uint32_t ticket_of(uint64_t seed, Py_ssize_t position) noexcept nogil:
    return substream(seed, position) >> 32 | 1


cdef inline bint hide_levels(
    int32_t* codes, Py_ssize_t count, Py_ssize_t n_codes, uint64_t tree_seed, int32_t column,
    uint32_t* highest,
) noexcept nogil:
    """Sets some of a bag's codes to UNKNOWN, or returns False if they have few levels.

    Each row draws a ticket by its position, and the lowest are hidden. A level keeps the row with
    its highest ticket. `highest` has room for `n_codes` of them.
    """
    cdef uint64_t seed = substream(substream(tree_seed, column), -1)
    cdef Py_ssize_t i, n_levels = 0, n_known = 0
    cdef uint32_t ticket
    if n_codes <= FEW_LEVELS + 1:
        return False
    memset(highest, 0, n_codes * sizeof(uint32_t))
    for i in range(count):
        highest[codes[i]] = max(highest[codes[i]], ticket_of(seed, i))
        n_known += codes[i] != UNKNOWN
    for i in range(UNKNOWN + 1, n_codes):
        n_levels += highest[i] != 0
    if n_levels <= FEW_LEVELS:
        return False
    cdef double percent = 100.0 * n_levels / n_known
    percent = min(max(percent, <double>LEAST_PERCENT), <double>MOST_PERCENT)
    cdef uint32_t limit = <uint32_t>(percent / 100 * 4294967296.0)
    for i in range(count):
        ticket = ticket_of(seed, i)
        codes[i] *= (ticket >= limit) | (ticket == highest[codes[i]])
    return True
