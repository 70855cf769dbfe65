"""What a node's search needs to know first: its totals, its limits, and the precision to use."""
from libc.math cimport INFINITY, ceil
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcmp, memset

from ..base.lanes cimport (
    WIDE_LANES, all_doubles, bits_of, double_pair, doubles, firsts_of, from_bits, lane, larger,
    largest, seconds_of, stay_scalar,
)
from .state cimport (
    ABSOLUTE, DEVIANCE, SQUARED, NodeStats, Problem, Range, Row, Task, Workspace, drawn_weight,
    labels_of, target_of, weight_of,
)

cdef enum:
    # A light side's weight is the total less the other side, so it loses the bits between the
    # total and the lightest row. Floats may lose 10 of their 24, and doubles 32 of their 53.
    FLOAT_SPAN = 1 << 10
    DOUBLE_SPAN_BITS = 32
    SHORT_RUN = 16  # rows of a class, on average; one pass fits letters 5% faster
    EXACT_IN_FLOAT = 1 << 24
    # If counts vary by less than 1 part in this many, their deviance is mostly rounding error,
    # and the squared error that it tends to is used instead.
    NEARLY_SQUARED = 1 << 18


cdef inline bint summarize(Workspace* work, const Task* task) noexcept nogil:
    """Fills `work.node`. Returns False if all targets are equal; pure classes never get here."""
    cdef NodeStats* node = &work.node
    node.rows = work.tree.rows + task.start
    node.start, node.size, node.seed = task.start, task.stop - task.start, task.seed
    node.criterion = work.problem.rules.criterion
    # Any cut of two rows is the best. Not scoring it makes full regression trees 7 to 9% faster.
    node.takes_any_cut = node.size == 2 and work.problem.splits_any_pair
    if node.takes_any_cut and (node.has_labels or node.rows[0].value != node.rows[1].value):
        node.fits_floats, node.weight, node.lightest, node.gain_unit = True, 1, 1, 0
        return True
    if node.has_labels:
        total_classes(
            node, work.tree.weights == NULL and node.size // SHORT_RUN < work.problem.width
        )
    elif work.problem.label_sets != NULL:
        if not centre_label_sets(work):
            return False
    elif not total_targets(work):
        return False
    set_limits(work, task)
    return True


cdef inline int32_t class_stop(const Row* rows, int32_t start, int32_t size) noexcept nogil:
    cdef uint32_t label = rows[start].tag
    cdef int32_t span = size - start, half
    while span > 1:
        half = span >> 1
        start += half if rows[start + half].tag == label else 0
        span -= half
    return start + 1


cdef inline double total_weight(const Row* rows, Py_ssize_t count) noexcept nogil:
    """Four sums at once, since each addition waits for the one before."""
    cdef double first = 0, second = 0, third = 0, fourth = 0
    while count >= 4:
        first += rows[0].value
        second += rows[1].value
        third += rows[2].value
        fourth += rows[3].value
        stay_scalar()
        rows += 4
        count -= 4
    while count:
        count -= 1
        first += rows[count].value
    return (first + second) + (third + fourth)


cdef inline int32_t total_runs(NodeStats* node) noexcept nogil:
    """Fills the classes' stops and totals, and returns how many are present."""
    cdef int32_t start = 0, stop, present = 0
    while start < node.size:
        stop = node.class_stops[present] = class_stop(node.rows, start, node.size)
        node.totals[present] = total_weight(node.rows + start, stop - start)
        start, present = stop, present + 1
    return present


cdef inline int32_t total_short_runs(NodeStats* node) noexcept nogil:
    """The same in one pass with no branch, for weights that are draws."""
    cdef const Row* rows = node.rows
    cdef int32_t* stops = node.class_stops
    cdef double* totals = node.totals
    cdef Py_ssize_t present = 0, i
    cdef double running = rows.value
    for i in range(1, node.size):
        stops[present], totals[present] = i, running
        running += rows[i].value
        present += rows[i].tag != rows[i - 1].tag
    stops[present], totals[present] = node.size, running
    for i in range(present, 0, -1):
        totals[i] -= totals[i - 1]
        stay_scalar()
    return present + 1


cdef inline void total_classes(NodeStats* node, bint has_short_runs) noexcept nogil:
    cdef int32_t present = total_short_runs(node) if has_short_runs else total_runs(node)
    cdef int32_t start = 0, stop, index, longest = 0, end = 0
    cdef double weight = 0
    for index in range(present):
        stop = node.class_stops[index]
        weight += node.totals[index]
        node.sum_of_label[node.rows[start].tag] = index
        end = stop if stop - start > longest else end
        longest = max(longest, stop - start)
        start = stop
    node.weight, node.commonest = weight, Range(end - longest, end)
    node.n_sums = node.n_scored = present
    node.gain_unit = 1
    if node.criterion == SQUARED:
        if present == 2 and not node.is_monotonic:  # limits apply to the last sum scored
            node.n_scored = 1
        node.gain_unit = present / (node.n_scored * node.weight)
        node.reach_squared = 1 if node.n_scored == 1 else 2


cdef inline doubles draws_of(const Row* rows) noexcept nogil:
    """A vector of rows' tags. Under the exponent of 2**52, an integer is its own mantissa."""
    cdef doubles big = all_doubles(4503599627370496.0)
    return from_bits(bits_of(firsts_of(<const double_pair*>rows)) >> 32 | bits_of(big)) - big


cdef inline double total_first_target(NodeStats* node, const double* weights) noexcept nogil:
    """Returns the furthest that a target lies from the origin. All builds keep four sums."""
    cdef const Row* rows = node.rows
    cdef doubles totals[4]
    cdef doubles firsts[4]
    cdef doubles zero = all_doubles(0), spreads = zero, draws, steps
    cdef double origin = node.origins[0], total = 0, first = 0, spread = 0, weight, step
    cdef Py_ssize_t i = 0, part
    if weights == NULL and node.size >= 8:
        for part in range(4 // WIDE_LANES):
            totals[part] = firsts[part] = zero
        while i + 4 <= node.size:
            for part in range(4 // WIDE_LANES):
                draws = draws_of(rows + i)
                steps = seconds_of(<const double_pair*>(rows + i)) - all_doubles(origin)
                totals[part] += draws
                firsts[part] += draws * steps
                spreads = larger(spreads, larger(steps, zero - steps))
                i += WIDE_LANES
        total = (lane(totals, 0) + lane(totals, 1)) + (lane(totals, 2) + lane(totals, 3))
        first = (lane(firsts, 0) + lane(firsts, 1)) + (lane(firsts, 2) + lane(firsts, 3))
        spread = largest(spreads)
    for i in range(i, node.size):
        weight, step = drawn_weight(weights, &rows[i]), rows[i].value - origin
        total += weight
        first += weight * step
        spread = max(spread, abs(step))
        stay_scalar()
    node.weight, node.totals[0] = total, first
    return spread


cdef inline double total_other_targets(const Workspace* work) noexcept nogil:
    """As `total_first_target`, for the rest."""
    cdef const NodeStats* node = &work.node
    cdef const double* targets
    cdef double* totals = node.totals
    cdef doubles zero = all_doubles(0), spreads = zero, steps
    cdef double spread = 0, weight, step
    cdef Py_ssize_t width = work.problem.width, i, at
    for i in range(node.size):
        targets = work.problem.targets + node.rows[i].id * width
        weight, at = weight_of(work, &node.rows[i]), 1
        while at + WIDE_LANES <= width:
            steps = (<const doubles*>(targets + at))[0] - (<const doubles*>(node.origins + at))[0]
            (<doubles*>(totals + at))[0] += all_doubles(weight) * steps
            spreads = larger(spreads, larger(steps, zero - steps))
            at += WIDE_LANES
        for at in range(at, width):
            step = targets[at] - node.origins[at]
            totals[at] += weight * step
            spread = max(spread, abs(step))
            stay_scalar()
    return max(spread, largest(spreads))


cdef inline bint total_targets(Workspace* work) noexcept nogil:
    """Sums deviations from the first row, so that no offset or scale of the target costs bits."""
    cdef NodeStats* node = &work.node
    cdef const Problem* problem = work.problem
    cdef const double* weights = work.tree.weights
    cdef const Row* rows = node.rows
    cdef double origin = rows[0].value, spread
    cdef int output
    node.origins[0] = origin
    for output in range(1, problem.width):
        node.origins[output], node.totals[output] = target_of(problem, rows, output), 0
    spread = total_first_target(node, weights)
    cdef double total = node.weight
    if problem.width > 1:
        spread = max(spread, total_other_targets(work))
    node.n_sums = node.n_scored = problem.width
    if spread == 0 or total == 0:
        return False
    if node.criterion == DEVIANCE and (problem.width > 1 or spread * NEARLY_SQUARED > origin):
        total_counts(work)
        return True
    spread = max(spread, 1e-300)  # its inverse must be finite
    node.scale = 1 / spread
    node.gain_unit = spread if node.criterion == ABSOLUTE else spread * spread / total
    if node.criterion == DEVIANCE:
        node.criterion = SQUARED
        node.gain_unit /= 2 * origin
    node.reach_squared = 0
    for output in range(problem.width):
        node.centres[output] = node.totals[output] * node.scale / total
        node.totals[output] = 0
        node.reach_squared += (1 + abs(node.centres[output])) ** 2
    return True


cdef inline double total_label_sets(
    const Workspace* work, const Row* rows, Py_ssize_t count, double* totals
) noexcept nogil:
    """Fills each class's weight, and returns that of the rows."""
    cdef const int32_t* labels
    cdef double total = 0, weight
    cdef Py_ssize_t i, output
    memset(totals, 0, work.problem.width * sizeof(double))
    for i in range(count):
        labels, weight = labels_of(work.problem, rows[i].id), weight_of(work, &rows[i])
        total += weight
        for output in range(work.problem.n_outputs):
            totals[labels[output]] += weight
    return total


cdef inline bint centre_label_sets(Workspace* work) noexcept nogil:
    """`total_targets` for one-hot targets, without a pass over all of them for each row."""
    cdef NodeStats* node = &work.node
    cdef const int32_t* first = labels_of(work.problem, node.rows.id)
    cdef size_t size = work.problem.n_outputs * sizeof(int32_t)
    cdef Py_ssize_t i = 1
    while i < node.size and not memcmp(first, labels_of(work.problem, node.rows[i].id), size):
        i += 1
    if i == node.size:
        return False
    node.weight = total_label_sets(work, node.rows, node.size, node.totals)
    node.n_sums = node.n_scored = work.problem.width
    node.scale = node.gain_unit = 1
    if node.criterion == SQUARED:
        node.gain_unit, node.reach_squared = 1 / node.weight, 2 * work.problem.n_outputs
        memset(node.origins, 0, node.n_sums * sizeof(double))
        for i in range(work.problem.n_outputs):  # so that a class that all rows have adds no error
            node.origins[first[i]] = 1
        for i in range(node.n_sums):
            node.centres[i], node.totals[i] = node.totals[i] / node.weight - node.origins[i], 0
    return True


cdef inline void total_counts(Workspace* work) noexcept nogil:
    """Sums the targets without centring or scaling, as a Poisson deviance needs them."""
    cdef NodeStats* node = &work.node
    cdef double weight, term, least = INFINITY
    cdef Py_ssize_t i
    cdef int output
    for output in range(node.n_sums):
        node.origins[output] = node.centres[output] = node.totals[output] = 0
    for i in range(node.size):
        weight = drawn_weight(work.tree.weights, &node.rows[i])
        for output in range(node.n_sums):
            term = weight * target_of(work.problem, &node.rows[i], output)
            node.totals[output] += term
            least = min(least, term if term > 0 else INFINITY)
    node.scale = node.gain_unit = 1
    node.least_sum = least / 2


cdef inline double least_positive(const NodeStats* node, const double* weights) noexcept nogil:
    """Only a relabeler gives rows no weight."""
    cdef double least = node.weight, weight
    cdef Py_ssize_t i
    for i in range(node.size):
        weight = drawn_weight(weights, &node.rows[i])
        least = min(least, weight if weight > 0 else least)
    return least


cdef inline void set_limits(Workspace* work, const Task* task) noexcept nogil:
    cdef NodeStats* node = &work.node
    cdef const Problem* problem = work.problem
    cdef const double* weights = work.tree.weights
    cdef double required = problem.rules.min_weight_fraction_leaf * work.tree.weight
    cdef double double_span = 1ULL << DOUBLE_SPAN_BITS, weight
    cdef Py_ssize_t i
    required *= 1 - 1e-12  # a side that weighs just enough must survive rounding
    node.fits_floats = (
        node.criterion == SQUARED and not node.is_monotonic and node.weight < EXACT_IN_FLOAT
    )
    if weights == NULL:
        node.lightest = node.least_step = 1
        node.least_weight = ceil(required) - 0.5 if required > 0 else 0.5
    else:
        node.least_step = node.weight
        for i in range(node.size):
            weight = node.rows[i].value if node.has_labels else drawn_weight(weights, &node.rows[i])
            node.least_step = min(node.least_step, weight)
        node.lightest = node.least_step if node.least_step > 0 else least_positive(node, weights)
        node.least_weight = max(node.lightest / 2, required)
        node.fits_floats &= (
            required == 0 and max(node.weight, 1.0) <= FLOAT_SPAN * node.lightest
        )
    node.two_sided = node.weight > double_span * node.lightest
    if not problem.rules.positive_sums:
        node.least_sum = -INFINITY
    elif node.criterion == DEVIANCE:
        for i in range(node.n_sums):
            node.two_sided |= node.totals[i] > double_span * node.least_sum
    node.least_rows = problem.rules.min_samples_leaf - 0.5
    node.counts_rows = problem.rules.min_samples_leaf > 1
    node.n_cuts = node.size
    if node.has_labels and not (node.counts_rows or required or node.is_monotonic):
        node.n_cuts = min(
            node.size, 2 * (node.size - (node.commonest.stop - node.commonest.start))
        )
    node.is_plain = node.criterion == SQUARED and not (
        node.counts_rows or node.two_sided or node.is_monotonic
    )
    if node.is_monotonic:
        node.lower, node.upper = task.lower, task.upper
        if not node.has_labels:
            node.lower = (task.lower - node.origins[0]) * node.scale - node.centres[0]
            node.upper = (task.upper - node.origins[0]) * node.scale - node.centres[0]
        # A side whose value equals a limit must survive rounding. Leaves are clipped later.
        node.lower -= 1e-12 * max(1.0, abs(node.lower))
        node.upper += 1e-12 * max(1.0, abs(node.upper))
