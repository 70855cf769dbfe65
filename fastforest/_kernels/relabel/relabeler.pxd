"""Calls the fit's relabeler, once for each node and before its statistics.

A relabeler reads the data that Python gave it and `tree.sample_weights`. For each of the node's
rows, it writes a target to `Row.value` and a group (0 or 1) to `tree.groups`. One that has weights
of its own writes that of one draw (0 or more) to `tree.node_weights`. Each child must keep
`min_group_rows` of each group; see limits.pxd. The targets' weighted mean should be 0, so that they
also serve to order categories.

To add one, write its file, and give it a line in `Kind`, in `relabel` and in `RELABELERS` of
base/formats.py.
"""
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from ..base.memory cimport reserve
from ..base.sorting cimport index_of, item, sort_by_value
from ..node.state cimport Relabeler, Row, TreeState, Workspace, borrow_items, borrow_row_space
from .causal cimport Residuals, relabel_causal
from .log_rank cimport Outcome, relabel_log_rank

cdef enum Kind:
    LOG_RANK, CAUSAL


cdef inline void relabel(const Workspace* work, int32_t start, int32_t stop) noexcept nogil:
    cdef const Relabeler* relabeler = work.problem.relabeler
    cdef Row* rows = work.tree.rows + start
    if relabeler.kind == LOG_RANK:
        relabel_log_rank(<const Outcome*>relabeler.data, work.tree, rows, stop - start)
    else:
        relabel_causal(<const Residuals*>relabeler.data, work.tree, rows, stop - start)


cdef inline int sort_rows(Workspace* work, TreeState* tree) except -1 nogil:
    """By the first column of the data, and then by id. Partitions keep that order in every node."""
    cdef const Relabeler* relabeler = work.problem.relabeler
    cdef Py_ssize_t count = tree.n_rows, i
    cdef Row* rows = <Row*>borrow_row_space(work, count * sizeof(Row))
    cdef uint64_t* items = borrow_items(work, 3 * count)
    cdef double* values = <double*>(items + 2 * count)
    memcpy(rows, tree.rows, count * sizeof(Row))
    for i in range(count):
        items[i], values[i] = item(0, i), relabeler.data[<size_t>rows[i].id * relabeler.width]
    sort_by_value(items, items + count, count, values, 0, 3)
    for i in range(count):
        tree.rows[i] = rows[index_of(items[i])]
    return 0


cdef inline int start_relabeling(Workspace* work, TreeState* tree) except -1 nogil:
    """Also relabels the root, from which categories take their first orders."""
    cdef size_t n_rows = work.problem.coded.n_rows
    tree.node_weights = <double*>reserve(&work.buffers.relabeled, n_rows * (sizeof(double) + 1))
    tree.groups = <uint8_t*>(tree.node_weights + n_rows)
    if work.problem.relabeler.kind == LOG_RANK:  # it has weights of its own
        tree.weights = tree.node_weights
    if work.problem.relabeler.sorts_rows:
        sort_rows(work, tree)
    relabel(work, 0, tree.n_rows)
    return 0


cdef inline void end_relabeling(const Workspace* work, TreeState* tree) noexcept nogil:
    """Gives the rows their own targets and weights back, for the leaves."""
    cdef Py_ssize_t i
    tree.weights = tree.sample_weights
    for i in range(tree.n_rows):
        tree.rows[i].value = work.problem.targets[tree.rows[i].id]
