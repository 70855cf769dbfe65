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
from ..encoding.ranking cimport rank_values
from ..encoding.ranks cimport Feature
from ..base.sorting cimport key_of
from ..base.table cimport Exact, exact_cell
from .keys cimport measure_keys, neighbour_keys, open_range
from .state cimport Slot, Workspace

cdef enum:
    FINE_RANGE = 1024  # float keys in a range, for a draw among them to pass for uniform

cdef struct Finite:  # a node's keys between its infinities
    int32_t low, high
    Py_ssize_t n_below, n_above, n_present


cdef inline bint is_fine(int32_t low, int32_t high) noexcept nogil:
    return LOWEST_FLOAT_KEY < low and high < HIGHEST_FLOAT_KEY and high - low >= FINE_RANGE


cdef inline int rank_if_coarse(Workspace* work, Slot* slot) except -1 nogil:
    """Where float keys cannot resolve the node's range, ranks its values and keeps their table."""
    cdef const Feature* feature = &work.problem.coded.features[slot.feature]
    cdef Py_ssize_t count = work.node.size, i
    work.node_values = NULL
    if not feature.has_float_keys or slot.high == 0:
        return 0
    if is_fine(slot.low or neighbour_keys(slot.keys, count, 0).stop, slot.high):
        return 0
    cdef double* values = <double*>reserve(
        &work.buffers.ranking.values, (3 * count + 1) * sizeof(double)
    )
    cdef double* residuals = values + count
    cdef bint has_residuals = False
    cdef Exact cell
    cdef Feature ranked
    for i in range(count):
        cell = exact_cell(work.problem.coded.cells, work.node.rows[i].id, slot.feature)
        values[i], residuals[i] = cell.value, cell.residual
        has_residuals |= cell.residual != 0
    rank_values(
        &work.buffers.ranking, values, residuals if has_residuals else NULL, count, slot.keys,
        &ranked, True,
    )
    cdef double origin = 0
    for i in range(count if has_residuals else 0):  # near it, a residual is not lost in the sum
        origin = values[i] if isfinite(values[i]) else origin
    work.node_values = residuals + count
    for i in range(count):
        slot.keys[i] += feature.has_missing > ranked.has_missing
        work.node_values[slot.keys[i]] = values[i] - origin + residuals[i]
    for i in range(count, padded(count)):
        slot.keys[i] = slot.keys[0]
    open_range(slot)
    measure_keys(slot, slot.keys, count)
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
    Finite* finite, const Slot* slot, const double* values, int32_t key, Py_ssize_t count
) noexcept nogil:
    if count == 0 or key == slot.missing_key:
        return
    finite.n_present += count
    if isfinite(values[key]):
        finite.low, finite.high = min(finite.low, key), max(finite.high, key)
    elif values[key] < 0:
        finite.n_below += count
    else:
        finite.n_above += count


cdef inline int32_t cut_beside_infinities(
    const Workspace* work, const Slot* slot, const double* values, double fraction,
    const uint64_t* stored, Py_ssize_t n_stored,
) noexcept nogil:
    """An infinity gets a chance in proportion to its rows, as by length it would get them all."""
    cdef Finite finite = Finite(slot.high, slot.low, 0, 0, 0)
    cdef Py_ssize_t i
    if stored == NULL:
        for i in range(work.node.size):
            note_key(&finite, slot, values, slot.keys[i], 1)
    else:
        for i in range(n_stored):
            note_key(&finite, slot, values, key_of(stored[i]), 1)
        i = work.problem.coded.features[slot.feature].zero_key
        note_key(&finite, slot, values, i, work.node.size - n_stored)
    cdef Py_ssize_t n_infinite = finite.n_below + finite.n_above
    cdef double row = fraction * (finite.n_present if finite.low < finite.high else n_infinite)
    if row < n_infinite:
        return slot.low if row < finite.n_below else slot.high - 1
    fraction = (row - n_infinite) / (finite.n_present - n_infinite)
    return uniform_cut(values, finite.low, finite.high, fraction)


cdef inline void draw_cut(
    const Workspace* work, Slot* slot, const uint64_t* stored, Py_ssize_t n_stored
) noexcept nogil:
    """Sets the slot's `cut`, and its `threshold` if a float32 one is what was drawn.

    `stored` is the items of a sparse column, or NULL if the slot has its keys.
    """
    cdef const Feature* feature = &work.problem.coded.features[slot.feature]
    cdef const double* values = feature.values if work.node_values == NULL else work.node_values
    cdef double fraction = as_fraction(substream(~work.node.seed, slot.feature))
    slot.threshold = NAN
    if feature.first_code >= 0:
        slot.cut = slot.low + <int32_t>(fraction * (slot.high - slot.low))
        return
    if values == NULL:
        slot.cut = draw_float_key(slot.low, slot.high, fraction)
        slot.threshold = top_of_key(slot.cut)
        return
    cdef double least = values[slot.low], greatest = values[slot.high]
    if work.node_values == NULL and is_fine(float_key(least), float_key(greatest)):
        slot.threshold = top_of_key(draw_float_key(float_key(least), float_key(greatest), fraction))
        slot.cut = last_key_up_to(values, slot.low, slot.high, slot.threshold, True)
    elif isinf(least) or isinf(greatest):
        slot.cut = cut_beside_infinities(work, slot, values, fraction, stored, n_stored)
    else:
        slot.cut = uniform_cut(values, slot.low, slot.high, fraction)


cdef inline void clamp_to_cut(const Workspace* work, Slot* slot) noexcept nogil:
    """Leaves two keys, with a random cut between them. Missing rows stay one above the rest."""
    cdef ints* keys = <ints*>slot.keys
    cdef Py_ssize_t i
    draw_cut(work, slot, NULL, 0)
    cdef ints cut = all_ints(slot.cut), missing_key = all_ints(slot.missing_key)
    for i in range(padded(work.node.size) // LANES):
        keys[i] = ints_if_equal(
            keys[i], missing_key, cut + all_ints(2),
            smaller_ints(larger_ints(keys[i], cut), cut + all_ints(1)),
        )
    slot.low, slot.high = slot.cut, slot.cut + 1
