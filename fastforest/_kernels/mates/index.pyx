"""Builds the index of the rows in each leaf."""
from libc.string cimport memset

from ..base.arrays cimport address

import numpy as np


cdef class Mates:
    """Empty until each tree is filled. Threads may fill different trees at once."""

    def __cinit__(self, n_leaves, Py_ssize_t n_rows):
        firsts = np.cumsum([0, *[count + 1 for count in n_leaves]], dtype=np.int64)
        starts = np.zeros(firsts[len(n_leaves)], np.int32)
        rows = np.empty((len(n_leaves), n_rows), np.int32)
        self.kept = firsts, starts, rows
        self.index = Index(
            len(n_leaves),
            n_rows,
            <const int64_t*>address(firsts, np.int64, firsts.size),
            <int32_t*>address(starts, np.int32, starts.size),
            <int32_t*>address(rows, np.int32, rows.size),
        )

    def fill(self, Py_ssize_t tree, leaves):
        """Takes each row's leaf in one tree. A row with -1 is left out of that tree."""
        cdef const Index* index = &self.index
        cdef const int32_t* leaf = <const int32_t*>address(leaves, np.int32, index.n_rows)
        if not 0 <= tree < index.n_trees:
            raise IndexError("no such tree")
        cdef Py_ssize_t size = index.firsts[tree + 1] - index.firsts[tree]
        cdef int32_t* starts = index.starts + index.firsts[tree]
        with nogil:
            memset(starts, 0, size * sizeof(int32_t))
            group_by_leaf(leaf, index.n_rows, size - 1, starts, index.rows + tree * index.n_rows)
