"""Absolute error: the loss of every prefix and suffix of the rows, around its weighted median.

Rows sit on a ladder in target order. With even weights they are taken off one by one, and the
median moves a few rungs each time. With uneven ones it could cross the whole ladder, so a
Fenwick tree finds it instead. Either way a feature costs n log n at most.
"""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.lanes cimport all_doubles, bit_length, doubles, lane
from ..base.memory cimport reserve
from ..base.sorting cimport index_of, item, key_of, sort_by_value
from .criteria cimport DOUBLE_TIE_BITS, monotonic_margin, offer
from .scan cimport ends_key, sorted_rows
from .state cimport Row, Slot, Summary, Workspace, deviation, target_of, weight_of

cdef enum:
    EVEN_WEIGHTS = 16  # the mean weight over the lightest, which bounds the median's mean move

cdef struct Rung:  # numbered from 1
    double target, weight

cdef struct Link:
    int32_t below, above

cdef struct Partial:  # a node of the Fenwick tree
    double weight, total

cdef struct Side:  # of a cut
    double loss, weight, median


cdef inline uint64_t* sort_by_target(
    Workspace* work, const Row* rows, Py_ssize_t count, int output
) except NULL nogil:
    cdef uint64_t* items = <uint64_t*>reserve(&work.buffers.spare, 3 * count * sizeof(uint64_t))
    cdef double* targets = <double*>(items + 2 * count)
    cdef Py_ssize_t i
    for i in range(count):
        items[i], targets[i] = item(0, i), target_of(work.problem, &rows[i], output)
    sort_by_value(items, items + count, count, targets, 0, 3)
    return items


cdef inline int build_ladders(Workspace* work) except -1 nogil:
    """For each output: the rungs, then the rung of each row."""
    cdef const Summary* node = &work.node
    cdef Py_ssize_t i
    cdef const Row* row
    cdef uint64_t* items
    cdef Rung* rungs
    cdef int output
    work.ladders = reserve(&work.buffers.ladders, node.n_sums * ladder_size(node) * sizeof(Rung))
    for output in range(node.n_sums):
        rungs = <Rung*>work.ladders + output * ladder_size(node)
        items = sort_by_target(work, node.rows, node.size, output)
        rungs[0] = rungs[node.size + 1] = Rung(0, 0)
        for i in range(node.size):
            row = &node.rows[index_of(items[i])]
            rungs[i + 1] = Rung(deviation(work, row, output), weight_of(work, row))
            (<int32_t*>(rungs + node.size + 2))[index_of(items[i])] = i + 1
    return 0


cdef inline Py_ssize_t ladder_size(const Summary* node) noexcept nogil:
    return node.size + node.size // 4 + 3


cdef inline double loss_around(double median, Partial below, Partial whole) noexcept nogil:
    return median * (2 * below.weight - whole.weight) + whole.total - 2 * below.total


cdef inline void shrink_side(
    const Rung* rungs, const int32_t* steps, Py_ssize_t count, Link* links, Side* sides,
    Py_ssize_t step,
) noexcept nogil:
    """Adds to sides[i * step] the loss of steps[:i + 1], by removing them from the last."""
    cdef Partial whole = Partial(0, 0), below = Partial(0, 0)
    cdef int32_t median = 1, gone
    cdef Py_ssize_t i
    cdef double weight
    cdef Link link
    for i in range(count + 2):
        links[i] = Link(i - 1, i + 1)
        whole.weight += rungs[i].weight
        whole.total += rungs[i].weight * rungs[i].target
    for i in range(count - 1, -1, -1):
        while 2 * (below.weight + rungs[median].weight) < whole.weight or median == 0:
            below.weight += rungs[median].weight
            below.total += rungs[median].weight * rungs[median].target
            median = links[median].above
        while 2 * below.weight >= whole.weight:
            median = links[median].below
            below.weight -= rungs[median].weight
            below.total -= rungs[median].weight * rungs[median].target
        note_side(&sides[i * step], rungs, median, links[median].above, below, whole)
        gone = steps[i * step]
        link, weight = links[gone], rungs[gone].weight
        links[link.below].above, links[link.above].below = link.above, link.below
        whole.weight -= weight
        whole.total -= weight * rungs[gone].target
        weight *= gone < median
        below.weight -= weight
        below.total -= weight * rungs[gone].target
        median = link.above if gone == median else median


cdef inline void note_side(
    Side* side, const Rung* rungs, int32_t median, int32_t above, Partial below, Partial whole
) noexcept nogil:
    """A median that leaves just half the weight above it lies midway to the next rung."""
    cdef bint is_even = 2 * (below.weight + rungs[median].weight) == whole.weight
    side.loss += loss_around(rungs[median].target, below, whole)
    side.weight = whole.weight
    side.median = (rungs[median].target + rungs[above if is_even else median].target) / 2


cdef inline int32_t descend(
    const Partial* tree, Py_ssize_t count, double weight, Partial* below
) noexcept nogil:
    """The first rung at which the running weight reaches `weight`, and the sums before it."""
    cdef Py_ssize_t at = 0, span = 1 << (bit_length(count) - 1)
    below[0] = Partial(0, 0)
    while span:
        if at + span < count and below.weight + tree[at + span].weight < weight:
            at += span
            below.weight += tree[at].weight
            below.total += tree[at].total
        span >>= 1
    return at + 1


cdef inline void grow_side(
    const Rung* rungs, const int32_t* steps, Py_ssize_t count, Partial* tree, Side* sides,
    Py_ssize_t step,
) noexcept nogil:
    """As `shrink_side`, by adding rows to a Fenwick tree."""
    cdef Partial whole = Partial(0, 0), below, beyond
    cdef Py_ssize_t i, at
    cdef int32_t median, above
    cdef Rung rung
    memset(tree, 0, (count + 1) * sizeof(Partial))
    for i in range(count):
        at = steps[i * step]
        rung = rungs[at]
        whole.weight += rung.weight
        whole.total += rung.weight * rung.target
        while at <= count:
            tree[at].weight += rung.weight
            tree[at].total += rung.weight * rung.target
            at += at & -at
        above = median = descend(tree, count, whole.weight / 2, &below)
        if 2 * (below.weight + rungs[median].weight) == whole.weight:
            above = descend(tree, count, whole.weight / 2 * (1 + 2.0**-52), &beyond)
        note_side(&sides[i * step], rungs, median, above, below, whole)


cdef inline int search_absolute(Workspace* work, const Slot* slot) except -1 nogil:
    cdef const Summary* node = &work.node
    cdef Py_ssize_t count = node.size, i
    cdef const uint64_t* items = sorted_rows(work, slot)
    cdef Side* lefts = <Side*>reserve(
        &work.buffers.scan, (count + 2) * (2 * sizeof(Side) + sizeof(Partial) + sizeof(int32_t))
    )
    cdef Side* rights = lefts + count  # rights[i] is rows i and above; lefts[i], i and below
    cdef Partial* scratch = <Partial*>(rights + count)
    cdef int32_t* steps = <int32_t*>(scratch + count + 2)
    cdef const Rung* rungs
    cdef int output
    memset(lefts, 0, 2 * count * sizeof(Side))
    for output in range(node.n_sums):
        rungs = <const Rung*>work.ladders + output * ladder_size(node)
        for i in range(count):
            steps[i] = (<const int32_t*>(rungs + count + 2))[index_of(items[i])]
        if node.weight <= EVEN_WEIGHTS * node.lightest * count:
            shrink_side(rungs, steps, count, <Link*>scratch, lefts, 1)
            shrink_side(rungs, steps + count - 1, count, <Link*>scratch, rights + count - 1, -1)
        else:
            grow_side(rungs, steps, count, scratch, lefts, 1)
            grow_side(rungs, steps + count - 1, count, scratch, rights + count - 1, -1)
    offer_sides(work, slot, items, lefts, rights)
    return 0


cdef inline void offer_sides(
    Workspace* work, const Slot* slot, const uint64_t* items, const Side* lefts, const Side* rights
) noexcept nogil:
    cdef const Summary* node = &work.node
    cdef Py_ssize_t least = work.problem.rules.min_samples_leaf, i
    cdef double gain, loss = rights[0].loss
    cdef doubles margin
    for i in range(least - 1, node.size - least):
        gain = loss - lefts[i].loss - rights[i + 1].loss
        gain = gain if gain > 1e-13 * loss else 0  # medians often gain nothing, and must tie
        if gain < work.best.floor or not ends_key(items, i, node.size):
            continue
        if min(lefts[i].weight, rights[i + 1].weight) <= node.least_weight:
            continue
        if node.is_monotonic:
            margin = monotonic_margin(
                node, all_doubles(lefts[i].median), all_doubles(rights[i + 1].median)
            )
            if lane(&margin, 0) <= 0:
                continue
        offer(work, slot, key_of(items[i]), gain, DOUBLE_TIE_BITS)
