"""Softmax and the logarithm, with the same bits on every platform."""
from ..base.arrays cimport address
from .elementary cimport exponential, logarithm

import numpy as np

cdef object FLOAT64 = np.dtype(np.float64)


def log(values):
    """Of positive numbers, as a new array."""
    results = np.array(values, FLOAT64, order="C")
    cdef Py_ssize_t size = results.size, i
    cdef double* cells = <double*>address(results, FLOAT64, size)
    with nogil:
        for i in range(size):
            cells[i] = logarithm(cells[i])
    return results


def softmax(scores, tuple sizes not None):
    """Turns rows x width of scores into probabilities, in place. `sizes` are the outputs'."""
    cdef Py_ssize_t n_rows = len(scores), width = sum(sizes), size, row, k
    cdef double* first = <double*>address(scores, FLOAT64, n_rows * width)
    cdef double* cells
    cdef double highest, total
    for size in sizes:
        with nogil:
            for row in range(n_rows):
                cells = first + row * width
                highest, total = cells[0], 0
                for k in range(1, size):
                    highest = max(highest, cells[k])
                for k in range(size):
                    cells[k] = exponential(cells[k] - highest)
                    total += cells[k]
                for k in range(size):
                    cells[k] /= total
        first += size
    return scores
