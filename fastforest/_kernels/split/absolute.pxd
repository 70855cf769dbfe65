"""Absolute error: the loss of every prefix and suffix of the rows, around its weighted median.

The node's targets are sorted once. With even weights, rows are removed one by one from a linked
list of them, and the median moves a few places each time. With uneven weights it could move any
distance, so a Fenwick tree finds it instead. Either way a feature costs n log n at most.
"""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.lanes cimport all_doubles, bit_length, doubles, lane
from ..base.memory cimport reserve
from ..base.sorting cimport index_of, item, key_of, sort_by_value
from ..node.state cimport (
    Candidate, NodeStats, Row, Workspace, borrow_items, deviation, target_of, weight_of,
)
from .criteria cimport DOUBLE_TIE_BITS, monotonic_margin, offer_cut
from .scan cimport ends_key, sorted_rows

cdef enum:
    EVEN_WEIGHTS = 16  # the mean weight over the lightest, which bounds the median's mean move

cdef struct Target:  # in sorted order, with ranks from 1
    double target, weight

cdef struct Neighbours:  # in the linked list
    int32_t below, above

cdef struct Sums:  # of some targets, such as those under a node of the Fenwick tree
    double weight, total

cdef struct Side:  # of a cut
    double loss, weight, median


cdef inline uint64_t* sort_by_target(
    Workspace* work, const Row* rows, Py_ssize_t count, int output
) except NULL nogil:
    cdef uint64_t* items = borrow_items(work, 3 * count)
    cdef double* targets = <double*>(items + 2 * count)
    cdef Py_ssize_t i
    for i in range(count):
        items[i], targets[i] = item(0, i), target_of(work.problem, &rows[i], output)
    sort_by_value(items, items + count, count, targets, 0, 3)
    return items


cdef inline int sort_targets(Workspace* work) except -1 nogil:
    """Stores, for each output, the sorted targets and then each row's rank."""
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t i
    cdef const Row* row
    cdef uint64_t* items
    cdef Target* targets
    cdef int output
    cdef size_t size = node.n_sums * sorted_size(node) * sizeof(Target)
    work.sorted_targets = reserve(&work.buffers.sorted_targets, size)
    for output in range(node.n_sums):
        targets = <Target*>work.sorted_targets + output * sorted_size(node)
        items = sort_by_target(work, node.rows, node.size, output)
        targets[0] = targets[node.size + 1] = Target(0, 0)
        for i in range(node.size):
            row = &node.rows[index_of(items[i])]
            targets[i + 1] = Target(deviation(work, row, output), weight_of(work, row))
            (<int32_t*>(targets + node.size + 2))[index_of(items[i])] = i + 1
    return 0


cdef inline Py_ssize_t sorted_size(const NodeStats* node) noexcept nogil:
    return node.size + node.size // 4 + 3


cdef inline double loss_around(double median, Sums below, Sums whole) noexcept nogil:
    return median * (2 * below.weight - whole.weight) + whole.total - 2 * below.total


cdef inline void shrink_side(
    const Target* targets, const int32_t* ranks, Py_ssize_t count, Neighbours* links, Side* sides,
    Py_ssize_t step,
) noexcept nogil:
    """Adds to sides[i * step] the loss of the first i + 1 rows, removing rows from the end."""
    cdef Sums whole = Sums(0, 0), below = Sums(0, 0)
    cdef int32_t median = 1, gone
    cdef Py_ssize_t i
    cdef double weight
    cdef Neighbours link
    for i in range(count + 2):
        links[i] = Neighbours(i - 1, i + 1)
        whole.weight += targets[i].weight
        whole.total += targets[i].weight * targets[i].target
    for i in range(count - 1, -1, -1):
        while 2 * (below.weight + targets[median].weight) < whole.weight or median == 0:
            below.weight += targets[median].weight
            below.total += targets[median].weight * targets[median].target
            median = links[median].above
        while 2 * below.weight >= whole.weight:
            median = links[median].below
            below.weight -= targets[median].weight
            below.total -= targets[median].weight * targets[median].target
        note_side(&sides[i * step], targets, median, links[median].above, below, whole)
        gone = ranks[i * step]
        link, weight = links[gone], targets[gone].weight
        links[link.below].above, links[link.above].below = link.above, link.below
        whole.weight -= weight
        whole.total -= weight * targets[gone].target
        weight *= gone < median
        below.weight -= weight
        below.total -= weight * targets[gone].target
        median = link.above if gone == median else median


cdef inline void note_side(
    Side* side, const Target* targets, int32_t median, int32_t above, Sums below, Sums whole
) noexcept nogil:
    """A median that leaves just half the weight above it lies midway to the next target."""
    cdef bint is_even = 2 * (below.weight + targets[median].weight) == whole.weight
    side.loss += loss_around(targets[median].target, below, whole)
    side.weight = whole.weight
    side.median = (targets[median].target + targets[above if is_even else median].target) / 2


cdef inline int32_t find_by_weight(
    const Sums* tree, Py_ssize_t count, double weight, Sums* below
) noexcept nogil:
    """The first rank at which the running weight reaches `weight`, and the sums before it."""
    cdef Py_ssize_t at = 0, span = 1 << (bit_length(count) - 1)
    below[0] = Sums(0, 0)
    while span:
        if at + span < count and below.weight + tree[at + span].weight < weight:
            at += span
            below.weight += tree[at].weight
            below.total += tree[at].total
        span >>= 1
    return at + 1


cdef inline void grow_side(
    const Target* targets, const int32_t* ranks, Py_ssize_t count, Sums* tree, Side* sides,
    Py_ssize_t step,
) noexcept nogil:
    """As `shrink_side`, by adding rows to a Fenwick tree."""
    cdef Sums whole = Sums(0, 0), below, beyond
    cdef Py_ssize_t i, at
    cdef int32_t median, above
    cdef Target added
    memset(tree, 0, (count + 1) * sizeof(Sums))
    for i in range(count):
        at = ranks[i * step]
        added = targets[at]
        whole.weight += added.weight
        whole.total += added.weight * added.target
        while at <= count:
            tree[at].weight += added.weight
            tree[at].total += added.weight * added.target
            at += at & -at
        above = median = find_by_weight(tree, count, whole.weight / 2, &below)
        if 2 * (below.weight + targets[median].weight) == whole.weight:
            above = find_by_weight(tree, count, whole.weight / 2 * (1 + 2.0**-52), &beyond)
        note_side(&sides[i * step], targets, median, above, below, whole)


cdef inline int search_absolute(Workspace* work, const Candidate* candidate) except -1 nogil:
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t count = node.size, i
    cdef const uint64_t* items = sorted_rows(work, candidate)
    cdef Side* lefts = <Side*>reserve(
        &work.buffers.sides, (count + 2) * (2 * sizeof(Side) + sizeof(Sums) + sizeof(int32_t))
    )
    cdef Side* rights = lefts + count  # rights[i] is rows i and above; lefts[i], i and below
    cdef Sums* room = <Sums*>(rights + count)
    cdef int32_t* ranks = <int32_t*>(room + count + 2)
    cdef Neighbours* links = <Neighbours*>room
    cdef const Target* targets
    cdef int output
    memset(lefts, 0, 2 * count * sizeof(Side))
    for output in range(node.n_sums):
        targets = <const Target*>work.sorted_targets + output * sorted_size(node)
        for i in range(count):
            ranks[i] = (<const int32_t*>(targets + count + 2))[index_of(items[i])]
        if node.weight <= EVEN_WEIGHTS * node.lightest * count:
            shrink_side(targets, ranks, count, links, lefts, 1)
            shrink_side(targets, ranks + count - 1, count, links, rights + count - 1, -1)
        else:
            grow_side(targets, ranks, count, room, lefts, 1)
            grow_side(targets, ranks + count - 1, count, room, rights + count - 1, -1)
    offer_sides(work, candidate, items, lefts, rights)
    return 0


cdef inline void offer_sides(
    Workspace* work, const Candidate* candidate, const uint64_t* items, const Side* lefts,
    const Side* rights,
) noexcept nogil:
    cdef const NodeStats* node = &work.node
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
        offer_cut(work, candidate, key_of(items[i]), gain, DOUBLE_TIE_BITS)
