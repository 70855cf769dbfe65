"""Causal effects: makes a row's target its influence on the node's effect.

With w and y taken from their means in the node, and t the slope of y on w there, the target is
w * (y - t * w) (Athey, Tibshirani and Wager, 2019). Rows keep their sample weights.
"""
from libc.stdint cimport int32_t

from ..node.state cimport Row, TreeState, drawn_weight

cdef struct Residuals:  # a row of the relabeler's data: each value less what its features predict
    double treatment, outcome


cdef inline void relabel_causal(
    const Residuals* data, const TreeState* tree, Row* rows, int32_t count
) noexcept nogil:
    """Group 1 is the rows that got more treatment than expected: if it is binary, the treated."""
    cdef const double* weights = tree.sample_weights
    cdef Residuals row, origin = data[rows.id]  # so that a constant's deviations are exactly 0
    cdef double total = 0, mean_w = 0, mean_y = 0, squares = 0, products = 0, weight, w, y
    cdef Py_ssize_t i
    for i in range(count):
        row, weight = data[rows[i].id], drawn_weight(weights, &rows[i])
        w, y = row.treatment - origin.treatment, row.outcome - origin.outcome
        total += weight
        mean_w += weight * w
        mean_y += weight * y
        squares += weight * w * w
        products += weight * w * y
        tree.groups[rows[i].id] = row.treatment > 0
    mean_w, mean_y = mean_w / total, mean_y / total
    squares, products = squares - total * mean_w * mean_w, products - total * mean_w * mean_y
    cdef double effect = products / squares if squares > 0 else 0
    for i in range(count):
        row = data[rows[i].id]
        w, y = row.treatment - origin.treatment - mean_w, row.outcome - origin.outcome - mean_y
        rows[i].value = w * (y - effect * w)
