"""Survival: makes the squared-error gain of a cut its log-rank statistic.

Let g be the node's Nelson-Aalen cumulative hazard at a row's time, and d its event, 0 or 1. With
the Poisson variance (LeBlanc and Crowley, 1992), the statistic is

    (the left sum of d - g)**2 * (1 / the left sum of g + 1 / the right sum of g).

That is the drop in squared error for weights g and targets d / g - 1. A row's own weight multiplies
its part in every sum. A row censored before the node's first event has g = 0.
"""
from libc.stdint cimport int32_t

from ..node.state cimport Row, TreeState, drawn_weight

cdef enum:
    # The first event's g is about 1 / rows. In a larger node than this it could be under 2**-32 of
    # the total, and the search would have to sort. So there the variance takes g to be at least
    # the number of events over WEIGHT_SPAN. That halves the time of a fit on a million rows.
    EXACT_ROWS = 1 << 15
    WEIGHT_SPAN = 1 << 30

cdef struct Outcome:  # a row of the relabeler's data
    double time, event


cdef inline double write_hazard_steps(
    const Outcome* outcomes, const TreeState* tree, Row* rows, Py_ssize_t count
) noexcept nogil:
    """The rows are in order of time. The first of each time gets the step there, and the rest 0.

    Returns the events' share of the weight.
    """
    cdef const double* sample_weights = tree.sample_weights
    cdef double at_risk = 0, events = 0, all_events = 0, weight
    cdef Outcome outcome
    cdef Py_ssize_t i
    cdef bint is_first
    for i in range(count - 1, -1, -1):
        outcome, weight = outcomes[rows[i].id], drawn_weight(sample_weights, &rows[i])
        is_first = i == 0 or outcomes[rows[i - 1].id].time != outcome.time
        at_risk += weight
        events += weight * outcome.event
        all_events += weight * outcome.event
        rows[i].value = is_first * events / at_risk
        events *= 1 - is_first
        tree.groups[rows[i].id] = outcome.event != 0
    return all_events / at_risk


cdef inline void relabel_log_rank(
    const Outcome* outcomes, const TreeState* tree, Row* rows, int32_t count
) noexcept nogil:
    """Group 1 is the events, and group 0 the censored rows."""
    cdef const double* sample_weights = tree.sample_weights
    cdef double n_events = count * write_hazard_steps(outcomes, tree, rows, count)
    cdef double least = n_events / <double>WEIGHT_SPAN if count > EXACT_ROWS else 0
    cdef double hazard = 0, expected, weight
    cdef Py_ssize_t i
    for i in range(count):
        hazard += rows[i].value
        expected = max(hazard, least) if hazard > 0 else 0
        rows[i].value = (outcomes[rows[i].id].event - hazard) / expected if hazard > 0 else 0
        weight = 1 if sample_weights == NULL else sample_weights[rows[i].id]
        tree.node_weights[rows[i].id] = weight * expected
