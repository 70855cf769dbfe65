"""Hides some rows' levels from a tree, so that it learns what to say of an unknown level."""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.hashing cimport as_fraction, next_word, substream

cdef enum:
    UNKNOWN = 0  # the code of a level that training saw too seldom, or never
    FEW_LEVELS = 20  # a column with no more is taken to have all its levels already
    # About one row a level is hidden, but at most one in 3 and at least one in 20. At one in 50,
    # new towns with their coordinates lost 0.04 of R2.
    LEAST_STEP = 3
    MOST_STEP = 20


cdef inline bint hide_levels(
    int32_t* codes, Py_ssize_t count, Py_ssize_t n_codes, uint64_t tree_seed, int32_t column,
    int32_t* n_shown,
) noexcept nogil:
    """Sets some of a bag's codes to UNKNOWN, or returns False if they have few levels.

    One row is drawn from each of many equal stretches, and hidden unless it is its level's last.
    `n_shown` has room for `n_codes` counts.
    """
    cdef uint64_t stream = substream(substream(tree_seed, column), -1)
    cdef Py_ssize_t n_levels = 0, i, row
    if n_codes <= FEW_LEVELS + 1:
        return False
    memset(n_shown, 0, n_codes * sizeof(int32_t))
    for i in range(count):
        n_shown[codes[i]] += 1
    for i in range(UNKNOWN + 1, n_codes):
        n_levels += n_shown[i] > 0
    if n_levels <= FEW_LEVELS:
        return False
    cdef double step = <double>(count - n_shown[UNKNOWN]) / n_levels
    step = min(max(step, <double>LEAST_STEP), <double>MOST_STEP)
    for i in range(<Py_ssize_t>(count / step)):
        row = min(<Py_ssize_t>((i + as_fraction(next_word(&stream))) * step), count - 1)
        if n_shown[codes[row]] > 1:
            n_shown[codes[row]] -= 1
            codes[row] = UNKNOWN
    return True
