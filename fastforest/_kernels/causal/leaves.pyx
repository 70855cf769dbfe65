"""Fills an honest tree's leaves from the rows that it held back, and weighs its splits by them."""
from libc.stdint cimport int32_t, uint8_t

from ..base.arrays cimport address, optional_address
from .moments cimport WIDTH, Line, Moments, add_moments, fit_line, pull_on

import numpy as np

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64), UINT8 = np.dtype(np.uint8)

cdef enum:  # as in _core/sampling/halves.py
    SPLITS = 1
    LEAVES = 2

cdef struct Halves:
    Moments by_use[3]
    double counts[3]


def fill_leaves(sources, rights, leaves, uses, residuals, weights):
    """Returns leaves x moments, as means over the held-back rows or else 0, and each split's gain.

    `sources` and `rights` are from `preorder`. The other arrays have an entry for each row of the
    tree's half-sample: its leaf, its use, its residuals of w and y, and its weight.
    """
    cdef Py_ssize_t size = len(sources), n_splits = size // 2, count = len(leaves), i
    cdef const int32_t* source = <const int32_t*>address(sources, INT32, size)
    cdef const int32_t* right = <const int32_t*>address(rights, INT32, size)
    cdef const int32_t* leaf = <const int32_t*>address(leaves, INT32, count)
    cdef const uint8_t* use = <const uint8_t*>address(uses, UINT8, count)
    cdef const double* pairs = <const double*>address(residuals, FLOAT64, 2 * count)
    cdef const double* weight = <const double*>optional_address(weights, FLOAT64, count)
    sums_array = np.zeros(size * sizeof(Halves) // sizeof(double))
    means_array, gains_array = np.zeros((n_splits + 1, WIDTH)), np.empty(n_splits)
    # The leaves' sums come first, and then the splits'.
    cdef Halves* sums = <Halves*>address(sums_array, FLOAT64, len(sums_array))
    cdef Moments* means = <Moments*>address(means_array, FLOAT64, means_array.size)
    cdef double* gains = <double*>address(gains_array, FLOAT64, n_splits)
    cdef Moments row
    cdef double w, y, share
    with nogil:
        for i in range(count):
            w, y, share = pairs[2 * i], pairs[2 * i + 1], 1 if weight == NULL else weight[i]
            row = Moments(share, share * w, share * y, share * w * w, share * w * y)
            add_moments(&sums[leaf[i]].by_use[use[i]], &row)
            sums[leaf[i]].counts[use[i]] += 1
        for i in range(n_splits + 1):
            row, share = sums[i].by_use[LEAVES], 1 / max(sums[i].counts[LEAVES], 1.0)
            means[i] = Moments(
                share * row.weight, share * row.w, share * row.y, share * row.ww, share * row.wy
            )
        for i in range(size - 1, -1, -1):
            if source[i] >= 0:
                gains[source[i]] = join_children(
                    &sums[n_splits + 1 + source[i]],
                    &sums[place_of(source[i + 1], n_splits)],
                    &sums[place_of(source[right[i]], n_splits)],
                )
    return means_array, gains_array


cdef inline Py_ssize_t place_of(int32_t source, Py_ssize_t n_splits) noexcept nogil:
    return ~source if source < 0 else n_splits + 1 + source


cdef inline double join_children(
    Halves* node, const Halves* left, const Halves* right
) noexcept nogil:
    """Sums the node, and returns its gain, whose mean is 0 if both sides have the same effect.

    That is the held-back rows' difference in effect, in the direction that the splitting rows
    saw, times left * right / (left + right) of their sums of squares of w.
    """
    cdef int use
    for use in range(SPLITS, LEAVES + 1):
        node.by_use[use] = left.by_use[use]
        add_moments(&node.by_use[use], &right.by_use[use])
    cdef Line seen = fit_line(&node.by_use[SPLITS]), held = fit_line(&node.by_use[LEAVES])
    cdef double direction = pull_on(&left.by_use[SPLITS], &seen)
    cdef double gain = ((direction > 0) - (direction < 0)) * pull_on(&left.by_use[LEAVES], &held)
    return gain if gain == gain else 0
