"""Counts the pairs of Harrell's concordance index, in n log n."""
from libc.stdint cimport int64_t, uint8_t

from ..base.arrays cimport address

import numpy as np


cdef inline double weight_below(const double* sums, int64_t rank) noexcept nogil:
    """`sums` is a Fenwick tree of the weight at each rank."""
    cdef double total = 0
    while rank > 0:
        total += sums[rank]
        rank &= rank - 1
    return total


def count_pairs(times, events, ranks, weights):
    """The weight of the concordant pairs, with half that of the tied; and of all comparable pairs.

    The rows come latest first, and the censored before the events of their time. `ranks` are those
    of the risks, from 0. An event is compared with each earlier row but the events of its time.
    """
    cdef Py_ssize_t count = len(times), n_added = 0, i
    cdef const double* time = <const double*>address(times, np.float64, count)
    cdef const uint8_t* event = <const uint8_t*>address(events, np.bool_, count)
    cdef const int64_t* rank = <const int64_t*>address(ranks, np.int64, count)
    cdef const double* weight = <const double*>address(weights, np.float64, count)
    if count and not 0 <= ranks.min() <= ranks.max() < count:
        raise IndexError("a rank is out of range")
    scratch = np.zeros(2 * count + 1)
    cdef double* sums = <double*>address(scratch, np.float64, 2 * count + 1)
    cdef double* at_rank = sums + count + 1
    cdef double concordant = 0, comparable = 0, added = 0
    cdef int64_t at
    with nogil:
        for i in range(count):
            if not event[i]:
                continue
            while n_added < i and not (event[n_added] and time[n_added] == time[i]):
                at = rank[n_added] + 1
                while at <= count:
                    sums[at] += weight[n_added]
                    at += at & -at
                at_rank[rank[n_added]] += weight[n_added]
                added += weight[n_added]
                n_added += 1
            concordant += weight[i] * (weight_below(sums, rank[i]) + at_rank[rank[i]] / 2)
            comparable += weight[i] * added
    return concordant, comparable
