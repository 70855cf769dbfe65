"""Averages the curves of the leaves that a row ends in."""
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ..base.arrays cimport address
from .hazards cimport Step

import numpy as np

STEP = np.dtype([("leaf", np.int32), ("time", np.int32), ("hazard", np.float64)])

cdef struct Point:  # where a leaf's curve rises
    double level  # from here on
    int64_t time  # counted from the first event time

cdef struct Rise:  # of a leaf's curve, between two times of a grid
    double amount
    Py_ssize_t column

cdef struct Span:
    int64_t start, stop


cdef class Curves:
    """Every leaf's cumulative hazard or, with `of_survival`, 1 less its Kaplan-Meier estimate.

    `steps` has a `STEP` array for each tree, sorted by leaf and time. Both curves rise from 0.
    The methods take trees x rows of leaves.
    """

    cdef Py_ssize_t n_trees, n_times, most_leaves, most_steps
    cdef const int64_t* firsts  # each tree's first leaf
    cdef int64_t* starts  # each leaf's first point, and one more
    cdef Point* points
    cdef bint of_survival
    cdef object kept

    def __cinit__(self, n_leaves, steps, Py_ssize_t n_times, bint of_survival):
        firsts = np.cumsum([0, *n_leaves], dtype=np.int64)
        starts = np.zeros(sum(n_leaves) + 1, np.int64)
        points = np.empty(2 * sum(map(len, steps)))
        self.kept = firsts, starts, points
        self.n_trees, self.n_times, self.of_survival = len(steps), n_times, of_survival
        self.most_leaves, self.most_steps = max(n_leaves), max(map(len, steps))
        self.firsts = <const int64_t*>address(firsts, np.int64, self.n_trees + 1)
        self.starts = <int64_t*>address(starts, np.int64, starts.size)
        self.points = <Point*>address(points, np.float64, points.size)
        for tree, own in enumerate(steps):
            self.add_tree(tree, <const Step*>address(own, STEP, len(own)), len(own))

    cdef int add_tree(self, Py_ssize_t tree, const Step* steps, Py_ssize_t count) except -1:
        cdef int64_t* starts = self.starts + self.firsts[tree]
        cdef Py_ssize_t leaf, i = 0
        cdef double level
        for leaf in range(self.firsts[tree + 1] - self.firsts[tree]):
            level = 0
            while i < count and steps[i].leaf == leaf and -self.n_times <= steps[i].time < 0:
                level += steps[i].hazard * (1 - level if self.of_survival else 1)
                self.points[starts[0] + i] = Point(level, steps[i].time + self.n_times)
                i += 1
            starts[leaf + 1] = starts[0] + i
        if i < count:
            raise IndexError("a step is out of order or out of range")
        return 0

    cdef const int32_t* checked(self, leaves, Py_ssize_t n_rows) except? NULL:
        cdef const int32_t* data = <const int32_t*>address(leaves, np.int32, self.n_trees * n_rows)
        cdef Py_ssize_t tree, row
        cdef bint fits = True
        for tree in range(self.n_trees):
            for row in range(tree * n_rows, (tree + 1) * n_rows):
                fits &= <size_t>data[row] < <size_t>(self.firsts[tree + 1] - self.firsts[tree])
        if not fits:
            raise IndexError("no such leaf")
        return data

    cdef inline Span points_of(self, Py_ssize_t tree, int32_t leaf) noexcept nogil:
        cdef const int64_t* start = self.starts + self.firsts[tree] + leaf
        return Span(start[0], start[1])

    cdef inline Py_ssize_t list_rises(
        self, Span span, const int32_t* columns, Py_ssize_t width, Rise* rises
    ) noexcept nogil:
        """Joins the points of one leaf that fall in one column, and returns how many are left."""
        cdef Py_ssize_t count = 0, column, i
        cdef double before = 0
        for i in range(span.start, span.stop):
            column = columns[self.points[i].time]
            if <size_t>column >= <size_t>width:
                break
            if i + 1 == span.stop or columns[self.points[i + 1].time] != column:
                rises[count] = Rise(self.points[i].level - before, column)
                count, before = count + 1, self.points[i].level
        return count

    def fill_means(self, leaves, columns, means):
        """Fills rows x times of a grid with the mean hazard, or the mean survival itself.

        `columns` has the grid's first time at or after each event time. A row's work is its leaves'
        steps plus the grid's times, and never their product.
        """
        cdef Py_ssize_t n_rows = means.shape[0], width = means.shape[1], tree, row, i, used
        cdef const int32_t* leaf = self.checked(leaves, n_rows)
        cdef const int32_t* column = <const int32_t*>address(columns, np.int32, self.n_times)
        cdef double* sums = <double*>address(means, np.float64, n_rows * width)
        scratch = np.empty(2 * self.most_steps), np.full(2 * self.most_leaves, -1, np.int64)
        cdef Rise* rises = <Rise*>address(scratch[0], np.float64, 2 * self.most_steps)
        cdef Span* listed = <Span*>address(scratch[1], np.int64, 2 * self.most_leaves)
        cdef Span* span
        cdef double total, mean
        with nogil:
            memset(sums, 0, n_rows * width * sizeof(double))
            for tree in range(self.n_trees):
                used = 0
                for row in range(n_rows):
                    span = listed + leaf[row]
                    if span.start < 0:  # rows that share a leaf share its list
                        span.start = used
                        used += self.list_rises(
                            self.points_of(tree, leaf[row]), column, width, rises + used
                        )
                        span.stop = used
                    for i in range(span.start, span.stop):
                        sums[row * width + rises[i].column] += rises[i].amount
                for row in range(n_rows):
                    listed[leaf[row]].start = -1
                leaf += n_rows
            for row in range(n_rows):
                total = 0
                for i in range(row * width, (row + 1) * width):
                    total += sums[i]
                    mean = total / self.n_trees
                    sums[i] = max(1 - mean, 0.0) if self.of_survival else mean

    def find_first_times(self, leaves, double level):
        """For each row, the first event time at which its mean reaches `level`, or their number."""
        cdef Py_ssize_t n_rows = leaves.shape[1], row, tree
        cdef const int32_t* leaf = self.checked(leaves, n_rows)
        found, scratch = np.empty(n_rows, np.int64), np.empty(2 * self.n_trees, np.int64)
        cdef int64_t* times = <int64_t*>address(found, np.int64, n_rows)
        cdef Span* spans = <Span*>address(scratch, np.int64, 2 * self.n_trees)
        cdef int64_t low, high, middle
        cdef double total
        with nogil:
            for row in range(n_rows):
                for tree in range(self.n_trees):
                    spans[tree] = self.points_of(tree, leaf[tree * n_rows + row])
                low, high = 0, self.n_times
                while low < high:
                    middle, total = (low + high) // 2, 0
                    for tree in range(self.n_trees):
                        total += level_at(self.points, spans[tree], middle)
                    if total >= level * self.n_trees:
                        high = middle
                    else:
                        low = middle + 1
                times[row] = low
        return found


cdef inline double level_at(const Point* points, Span span, int64_t time) noexcept nogil:
    cdef int64_t size = span.stop - span.start, half
    if size == 0:
        return 0
    points += span.start
    while size > 1:
        half = size >> 1
        points += half * (points[half].time <= time)
        size -= half
    return points.level * (points.time <= time)
