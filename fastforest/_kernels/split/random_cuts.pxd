"""Extra trees: one cut a feature, drawn uniformly between its least and greatest value.

The keys are then clamped to the two beside the cut, and any search path scores it. Where float32
resolves the node's range, the cut is drawn among float keys; elsewhere, among exact values.
"""
from libc.math cimport NAN, isfinite, isinf
from libc.stdint cimport int32_t, uint64_t

from ..base.float_keys cimport HIGHEST_FLOAT_KEY, LOWEST_FLOAT_KEY, float_key, top_of_key
from ..base.hashing cimport as_fraction, substream
from ..base.lanes cimport LANES, all_ints, ints, ints_if_equal, larger_ints, padded, smaller_ints
from ..base.memory cimport reserve
from ..base.sorting cimport key_of
from ..base.table cimport Exact, exact_cell
from ..encoding.ranking cimport rank_values
from ..encoding.ranks cimport Feature
from ..node.keys cimport measure_keys, neighbour_keys, open_range
from ..node.state cimport Candidate, Workspace

cdef enum:
    FINE_RANGE = 1024  # with this many float keys in a range, a draw among them is near uniform

cdef struct FiniteKeys:  # a node's keys between its infinities
    int32_t low, high
    Py_ssize_t n_below, n_above, n_present


cdef inline bint is_fine(int32_t low, int32_t high) noexcept nogil:
    return LOWEST_FLOAT_KEY < low and high < HIGHEST_FLOAT_KEY and high - low >= FINE_RANGE


cdef inline int rank_if_coarse(Workspace* work, Candidate* candidate) except -1 nogil:
    """Where float keys cannot resolve the node's range, ranks its values and keeps their table."""
    cdef const Feature* feature = &work.problem.coded.features[candidate.feature]
    cdef Py_ssize_t count = work.node.size, i
    work.node_values = NULL
    if not feature.has_float_keys or candidate.high == 0:
        return 0
    if is_fine(candidate.low or neighbour_keys(candidate.keys, count, 0).stop, candidate.high):
        return 0
    cdef double* values = <double*>reserve(
        &work.buffers.ranking.values, (3 * count + 1) * sizeof(double)
    )
    cdef double* residuals = values + count
    cdef bint has_residuals = False
    cdef Exact cell
    cdef Feature ranked
    for i in range(count):
        cell = exact_cell(work.problem.coded.cells, work.node.rows[i].id, candidate.feature)
        values[i], residuals[i] = cell.value, cell.residual
        has_residuals |= cell.residual != 0
    rank_values(
        &work.buffers.ranking, values, residuals if has_residuals else NULL, count, candidate.keys,
        &ranked, True,
    )
    cdef double origin = 0
    if has_residuals:  # values are taken from a nearby origin, or the residuals would round away
        for i in range(count):
            origin = values[i] if isfinite(values[i]) else origin
    work.node_values = residuals + count
    for i in range(count):
        candidate.keys[i] += feature.has_missing > ranked.has_missing
        work.node_values[candidate.keys[i]] = values[i] - origin + residuals[i]
    for i in range(count, padded(count)):
        candidate.keys[i] = candidate.keys[0]
    open_range(candidate)
    measure_keys(candidate, candidate.keys, count)
    return 0


cdef inline int32_t draw_float_key(int32_t low, int32_t high, double fraction) noexcept nogil:
    cdef double least = top_of_key(low), greatest = top_of_key(high)
    return min(max(float_key(least + fraction * (greatest - least)), low), high - 1)


cdef inline int32_t last_key_up_to(
    const double* values, int32_t low, int32_t high, double limit, bint rounded
) noexcept nogil:
    cdef int32_t key = low, span = high - low, half
    cdef double value
    while span > 1:
        half = span >> 1
        value = <float>values[key + half] if rounded else values[key + half]
        key += half & -(value <= limit)
        span -= half
    return key


cdef inline int32_t uniform_cut(
    const double* values, int32_t low, int32_t high, double fraction
) noexcept nogil:
    cdef double limit = values[low] * (1 - fraction) + values[high] * fraction
    return last_key_up_to(values, low, high, limit, False)


cdef inline void note_key(
    FiniteKeys* finite, const Candidate* candidate, const double* values, int32_t key,
    Py_ssize_t count,
) noexcept nogil:
    if count == 0 or key == candidate.missing_key:
        return
    finite.n_present += count
    if isfinite(values[key]):
        finite.low, finite.high = min(finite.low, key), max(finite.high, key)
    elif values[key] < 0:
        finite.n_below += count
    else:
        finite.n_above += count


cdef inline int32_t cut_beside_infinities(
    const Workspace* work, const Candidate* candidate, const double* values, double fraction,
    const uint64_t* stored, Py_ssize_t n_stored,
) noexcept nogil:
    """Cuts an infinity off with a chance in proportion to its rows, not to its distance."""
    cdef FiniteKeys finite = FiniteKeys(candidate.high, candidate.low, 0, 0, 0)
    cdef Py_ssize_t i
    if stored == NULL:
        for i in range(work.node.size):
            note_key(&finite, candidate, values, candidate.keys[i], 1)
    else:
        for i in range(n_stored):
            note_key(&finite, candidate, values, key_of(stored[i]), 1)
        i = work.problem.coded.features[candidate.feature].zero_key
        note_key(&finite, candidate, values, i, work.node.size - n_stored)
    cdef Py_ssize_t n_infinite = finite.n_below + finite.n_above
    cdef double row = fraction * (finite.n_present if finite.low < finite.high else n_infinite)
    if row < n_infinite:
        return candidate.low if row < finite.n_below else candidate.high - 1
    fraction = (row - n_infinite) / (finite.n_present - n_infinite)
    return uniform_cut(values, finite.low, finite.high, fraction)


cdef inline void draw_cut(
    const Workspace* work, Candidate* candidate, const uint64_t* stored, Py_ssize_t n_stored
) noexcept nogil:
    """Sets the candidate's `cut`, and its `threshold` if a float32 one is what was drawn.

    `stored` is the items of a sparse column, or NULL if the candidate has its keys.
    """
    cdef const Feature* feature = &work.problem.coded.features[candidate.feature]
    cdef const double* values = feature.values if work.node_values == NULL else work.node_values
    cdef double fraction = as_fraction(substream(~work.node.seed, candidate.feature))
    candidate.threshold = NAN
    if feature.first_code >= 0:
        candidate.cut = candidate.low + <int32_t>(fraction * (candidate.high - candidate.low))
        return
    if values == NULL:
        candidate.cut = draw_float_key(candidate.low, candidate.high, fraction)
        candidate.threshold = top_of_key(candidate.cut)
        return
    cdef double least = values[candidate.low], greatest = values[candidate.high], threshold
    if work.node_values == NULL and is_fine(float_key(least), float_key(greatest)):
        threshold = top_of_key(draw_float_key(float_key(least), float_key(greatest), fraction))
        candidate.cut = last_key_up_to(values, candidate.low, candidate.high, threshold, True)
        candidate.threshold = threshold
    elif isinf(least) or isinf(greatest):
        candidate.cut = cut_beside_infinities(work, candidate, values, fraction, stored, n_stored)
    else:
        candidate.cut = uniform_cut(values, candidate.low, candidate.high, fraction)


cdef inline void clamp_to_cut(const Workspace* work, Candidate* candidate) noexcept nogil:
    """Leaves two keys, with a random cut between them. Missing rows stay one above the rest."""
    cdef ints* keys = <ints*>candidate.keys
    cdef Py_ssize_t i
    draw_cut(work, candidate, NULL, 0)
    cdef ints cut = all_ints(candidate.cut), missing_key = all_ints(candidate.missing_key)
    for i in range(padded(work.node.size) // LANES):
        keys[i] = ints_if_equal(
            keys[i], missing_key, cut + all_ints(2),
            smaller_ints(larger_ints(keys[i], cut), cut + all_ints(1)),
        )
    candidate.low, candidate.high = candidate.cut, candidate.cut + 1
