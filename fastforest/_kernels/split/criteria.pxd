"""The gain of a cut from the sums on its two sides, and the choice among gains.

Every search path fills a table of left sums and scores it here, a vector of cuts at a time.
"""
from libc.stdint cimport int32_t

from ..base.lanes cimport (
    WIDE_LANES, Off, On, all_doubles, at_least, bits_of, doubles, floats, from_bits, if_greater,
    larger, largest, lowest_bit, reals, smaller, spread, switch,
)
from ..node.state cimport ROWS, SQUARED, SUMS, WEIGHT, BestCut, Candidate, NodeStats, Workspace

cdef enum:
    RULED_OUT = -1  # the gain of a cut that breaks a limit
    # Gains this close, in bits, differ by rounding alone, and the candidate drawn first wins.
    FLOAT_TIE_BITS = 20
    DOUBLE_TIE_BITS = 36

cdef struct Strides:  # of a table of sums, counted in vectors
    Py_ssize_t stride  # from one row to the next
    Py_ssize_t sum_stride  # from one class or output to the next


cdef inline reals imbalance(
    reals left_sum, reals left_weight, reals right_sum, reals right_weight
) noexcept nogil:
    """The difference of the means, times both weights.

    The squared error drops by imbalance**2 / (left_weight * right_weight * weight).
    """
    return left_sum * right_weight - right_sum * left_weight


cdef inline doubles logarithm(doubles x) noexcept nogil:
    """ln x = e ln 2 + 2 atanh((m - 1) / (m + 1)), for x = m * 2**e with m near 1."""
    cdef doubles one = all_doubles(1), exponent, z, square, fourth, even, odd
    cdef doubles shifted = from_bits(bits_of(x * all_doubles(1.4142135623730951)) >> 52)
    cdef doubles big = all_doubles(4503599627370496.0)  # 2**52, whose last bits count units
    exponent = from_bits(bits_of(shifted) | bits_of(big)) - (big + all_doubles(1023))
    x = from_bits(bits_of(x) - (bits_of(shifted) << 52) + bits_of(one))
    z = (x - one) / (x + one)
    square = z * z
    fourth = square * square
    even = all_doubles(2.0 / 17)
    odd = all_doubles(2.0 / 19)
    cdef int power
    for power in range(13, 0, -4):
        even = even * fourth + all_doubles(2.0 / power)
        odd = odd * fourth + all_doubles(2.0 / (power + 2))
    return exponent * all_doubles(0.6931471805599453) + z * (even + square * odd)


cdef inline doubles deviance_term(doubles total, doubles expected) noexcept nogil:
    cdef doubles zero = all_doubles(0)
    return if_greater(smaller(total, expected), zero, total * logarithm(total / expected), zero)


cdef inline reals monotonic_margin(const NodeStats* node, reals left, reals right) noexcept nogil:
    """Positive where the two sides' values are in order and within the node's limits."""
    cdef reals margin = smaller(
        smaller(left, right) - spread(&left, node.lower),
        spread(&left, node.upper) - larger(left, right),
    )
    if node.direction == 0:
        return margin
    return smaller(margin, (right - left) * spread(&left, node.direction) + spread(&left, 1e-12))


cdef inline reals score_table(
    const NodeStats* node, const reals* left, const reals* right, Strides strides, Py_ssize_t count,
    reals* gains, const switch* general,
) noexcept nogil:
    cdef reals zero = spread(left, 0), top = spread(left, RULED_OUT)
    cdef reals weight = spread(left, node.weight), least_weight = spread(left, node.least_weight)
    cdef reals first_total = spread(left, node.totals[0])
    cdef reals left_weight, right_weight, left_sum, right_sum, gain, term, margin
    cdef Py_ssize_t i, at
    cdef int index, n_scored = node.n_scored
    for i in range(count):
        left_weight = left[WEIGHT * strides.stride + i]
        right_weight = weight - left_weight
        if switch is On and right != NULL:
            right_weight = right[WEIGHT * strides.stride + i]
        margin = smaller(left_weight, right_weight) - least_weight
        gain = zero
        at = SUMS * strides.stride + i
        for index in range(n_scored):
            left_sum = left[at]
            right_sum = (spread(left, node.totals[index]) if index else first_total) - left_sum
            if switch is On and right != NULL:
                right_sum = right[at]
            at += strides.sum_stride
            if switch is Off or reals is floats or node.criterion == SQUARED:
                term = imbalance(left_sum, left_weight, right_sum, right_weight)
                gain += term * term
            elif reals is doubles:
                term = all_doubles(node.totals[index] / node.weight)
                gain += deviance_term(left_sum, left_weight * term)
                gain += deviance_term(right_sum, right_weight * term)
                margin = smaller(margin, smaller(left_sum, right_sum) - all_doubles(node.least_sum))
        if switch is Off or node.criterion == SQUARED:
            gain /= left_weight * right_weight
        if switch is On:
            gain = larger(gain, zero)
            if node.counts_rows:
                term = left[ROWS * strides.stride + i]
                term = smaller(term, spread(left, node.size) - term)
                margin = smaller(margin, term - spread(left, node.least_rows))
            if node.is_monotonic:
                left_sum, right_sum = left_sum / left_weight, right_sum / right_weight
                margin = if_greater(
                    margin, zero, monotonic_margin(node, left_sum, right_sum), margin
                )
        gains[i] = gain = if_greater(margin, zero, gain, spread(left, RULED_OUT))
        top = larger(top, gain)
    return top


cdef inline reals score_cuts(
    const NodeStats* node, const reals* left, const reals* right, Strides strides, Py_ssize_t count,
    reals* gains,
) noexcept nogil:
    """Scores `count` vectors of cuts and returns the best in each lane.

    `right` is NULL unless the node is two-sided.
    """
    if node.is_plain:
        return score_table(node, left, right, strides, count, gains, <const Off*>NULL)
    return score_table(node, left, right, strides, count, gains, <const On*>NULL)


cdef inline double tie_slack(const NodeStats* node, double gain, int tie_bits) noexcept nogil:
    """The second term lets gains that are zero but for rounding tie with zero."""
    cdef double unit = node.lightest * node.weight if node.criterion == SQUARED else 0
    return gain * (1.0 / (1ULL << tie_bits)) + 1e-24 * unit


cdef inline void reset_best(BestCut* best) noexcept nogil:
    best.gain = best.ceiling = RULED_OUT
    best.floor = 0


cdef inline void offer_cut(
    Workspace* work, const Candidate* candidate, int32_t key, double gain, int tie_bits
) noexcept nogil:
    """Keeps the better cut. Ties go by candidate and then key, whichever was found first."""
    cdef BestCut* best = &work.best
    if gain < best.floor:
        return
    if gain > best.ceiling:
        best.floor = max(0.0, gain - tie_slack(&work.node, gain, tie_bits))
        best.ceiling = gain + tie_slack(&work.node, gain, tie_bits)
    elif candidate.order > best.candidate.order or (
        candidate.order == best.candidate.order and key >= best.key
    ):
        return
    best.candidate, best.key, best.gain = candidate[0], key, gain


cdef inline double lowest_tie(const Workspace* work, double top, int tie_bits) noexcept nogil:
    """The least gain that ties with `top` and with the node's best so far."""
    return max(work.best.floor, top - tie_slack(&work.node, top, tie_bits))


cdef inline Py_ssize_t first_best_cut(
    const Workspace* work, const doubles* gains, doubles tops
) noexcept nogil:
    """The first cut that ties with the best of `gains`; or -1 if that cannot win the node."""
    cdef double top = largest(tops)
    if top < work.best.floor:
        return -1
    cdef doubles floor = all_doubles(lowest_tie(work, top, DOUBLE_TIE_BITS))
    cdef Py_ssize_t i = 0
    while not at_least(gains[i], floor):
        i += 1
    return i * WIDE_LANES + lowest_bit(at_least(gains[i], floor))
