"""Records the Nelson-Aalen estimate of each leaf of a tree that the log-rank relabeler grew.

The training data's event times are numbered back from the last, which is -1. A step of the hazard
at time -m then lasts for m of them, and adds m times itself to the leaf's risk.
"""
from libc.stdint cimport int32_t

from ..base.memory cimport extend
from ..node.state cimport Row, TreeArrays, Workspace
from ..relabel.log_rank cimport Outcome, write_hazard_steps

cdef struct Step:
    int32_t leaf, time
    double hazard  # the weight of the events at that time, over the weight at risk


cdef inline int record_hazards(
    Workspace* work, const int32_t* edges, Py_ssize_t n_leaves
) except -1 nogil:
    """Lists the steps by leaf and time, and makes each leaf's risk its value."""
    cdef const Outcome* outcomes = <const Outcome*>work.problem.relabeler.data
    cdef TreeArrays* out = &work.buffers.finished
    cdef Row* rows = work.tree.rows
    cdef Py_ssize_t n_steps = 0, i
    cdef int32_t leaf
    cdef double risk, time
    out.steps.used = out.impurities.used = 0
    cdef Step* steps = <Step*>extend(&out.steps, work.tree.n_rows * sizeof(Step))
    for leaf in range(n_leaves):
        write_hazard_steps(outcomes, work.tree, rows + edges[leaf], edges[leaf + 1] - edges[leaf])
        risk = 0
        for i in range(edges[leaf], edges[leaf + 1]):
            time = outcomes[rows[i].id].time
            steps[n_steps] = Step(leaf, <int32_t>time, rows[i].value)
            n_steps += rows[i].value > 0
            risk -= time * rows[i].value
        (<double*>out.values.data)[leaf] = risk
    out.steps.used = n_steps * sizeof(Step)
    return 0
