"""Solves rows' effects from their leaves' moments, and measures how the trees disagree on them."""
from libc.stdint cimport int32_t

from ..base.arrays cimport address
from .moments cimport WIDTH, Line, Moments, add_moments, fit_line, pull_on

import numpy as np

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64), INTP = np.dtype(np.intp)

cdef struct Spread:  # of a row's slope as each tree has it, to first order
    double slope
    double n_halves  # half-samples whose trees all had a leaf for the row
    double between  # the variance of those half-samples' means
    double noise  # the part of it that comes from their having few trees

cdef struct RowState:
    Moments sums
    Line line
    double n_trees, total, half_squares, squares


def solve(sums):
    """The slope for each row of moments."""
    cdef Py_ssize_t count = len(sums), i
    cdef const Moments* rows = <const Moments*>address(sums, FLOAT64, count * WIDTH)
    slopes = np.empty(count)
    cdef double* out = <double*>address(slopes, FLOAT64, count)
    for i in range(count):
        out[i] = fit_line(&rows[i]).slope
    return slopes


cdef class LeafMoments:
    """Each tree's leaves x moments. Each run of `trees_per_half` trees shares a half-sample."""

    cdef const Moments** trees
    cdef Py_ssize_t n_trees, trees_per_half
    cdef object kept

    def __cinit__(self, list values not None, Py_ssize_t trees_per_half):
        cdef Py_ssize_t index
        self.n_trees, self.trees_per_half = len(values), trees_per_half
        pointers = np.empty(self.n_trees, INTP)
        self.kept = values, pointers
        self.trees = <const Moments**>address(pointers, INTP, self.n_trees)
        for index, each in enumerate(values):
            self.trees[index] = <const Moments*>address(each, FLOAT64, len(each) * WIDTH)

    def spreads(self, leaves):
        """Rows x the fields of `Spread`, from trees x rows of leaves; -1 leaves a tree out."""
        cdef Py_ssize_t count = leaves.shape[1], i
        cdef const int32_t* leaf = <const int32_t*>address(leaves, INT32, self.n_trees * count)
        states, results = np.zeros((count, sizeof(RowState) // 8)), np.zeros((count, 4))
        cdef RowState* rows = <RowState*>address(states, FLOAT64, states.size)
        cdef Spread* out = <Spread*>address(results, FLOAT64, results.size)
        with nogil:
            self.fit_lines(leaf, count, rows)
            self.sum_pulls(leaf, count, rows, out)
            for i in range(count):
                finish_spread(&rows[i], self.trees_per_half, &out[i])
        return results

    cdef void fit_lines(self, const int32_t* leaf, Py_ssize_t count, RowState* rows) noexcept nogil:
        cdef Py_ssize_t tree, i
        for tree in range(self.n_trees):
            for i in range(count):
                if leaf[i] >= 0:
                    add_moments(&rows[i].sums, &self.trees[tree][leaf[i]])
                    rows[i].n_trees += 1
            leaf += count
        for i in range(count):
            rows[i].line = fit_line(&rows[i].sums)

    cdef void sum_pulls(
        self, const int32_t* leaf, Py_ssize_t count, RowState* rows, Spread* out
    ) noexcept nogil:
        cdef Py_ssize_t size = self.trees_per_half, half, tree, i
        cdef double pull, total, squares
        for half in range(self.n_trees // size):
            for i in range(count):
                if leaf[half * size * count + i] < 0:
                    continue
                total = squares = 0
                for tree in range(half * size, (half + 1) * size):
                    pull = pull_on(&self.trees[tree][max(leaf[tree * count + i], 0)], &rows[i].line)
                    total += pull
                    squares += pull * pull
                rows[i].total += total
                rows[i].half_squares += total * total / size
                rows[i].squares += squares
                out[i].n_halves += 1


cdef inline void finish_spread(const RowState* row, Py_ssize_t size, Spread* out) noexcept nogil:
    """A one-way analysis of variance. A tree's pull, times `scale`, is its change of the slope."""
    cdef double scale = row.n_trees / row.line.squares, n_halves = out.n_halves
    cdef double between = row.half_squares - row.total * row.total / (n_halves * size)
    cdef double within = row.squares - row.half_squares
    out.slope = row.line.slope
    out.between = scale * between * scale / (size * (n_halves - 1))
    out.noise = scale * within * scale / (size * n_halves * (size - 1))
