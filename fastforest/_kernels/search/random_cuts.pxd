"""Extra trees: one cut a feature, drawn uniformly between its least and greatest value.

The keys are then clamped to the two beside the cut, and any search path scores it. Where float32
resolves the node's range, the cut is drawn among float keys; elsewhere, among exact values.
"""
from libc.math cimport NAN, isfinite, isinf
from libc.stdint cimport int32_t

from ..float_keys cimport HIGHEST_FLOAT_KEY, LOWEST_FLOAT_KEY, float_key, top_of_key
from ..hashing cimport as_fraction, substream
from ..lanes cimport LANES, all_ints, ints, ints_if_equal, larger_ints, padded, smaller_ints
from ..memory cimport reserve
from ..ranking cimport rank_values
from ..ranks cimport Feature
from ..table cimport Exact, exact_cell
from .keys cimport measure_keys, neighbour_keys, open_range
from .state cimport Slot, Workspace

cdef enum:
    FINE_RANGE = 1024  # float keys in a range, for a draw among them to pass for uniform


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
    const double* values, const Slot* slot, double limit, bint rounded
) noexcept nogil:
    cdef int32_t key = slot.low, span = slot.high - slot.low, half
    cdef double value
    while span > 1:
        half = span >> 1
        value = <float>values[key + half] if rounded else values[key + half]
        key += half & -(value <= limit)
        span -= half
    return key


cdef inline void draw_cut(const Workspace* work, Slot* slot) noexcept nogil:
    """Sets the slot's `cut`, and its `threshold` if a float32 one is what was drawn."""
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
        slot.cut = last_key_up_to(values, slot, slot.threshold, True)
    elif isinf(least) or isinf(greatest):  # all the length of the range is next to an infinity
        slot.cut = slot.low if isinf(least) else slot.high - 1
    else:
        slot.cut = last_key_up_to(values, slot, least * (1 - fraction) + greatest * fraction, False)


cdef inline void clamp_to_cut(const Workspace* work, Slot* slot) noexcept nogil:
    """Leaves two keys, with a random cut between them. Missing rows stay one above the rest."""
    cdef ints* keys = <ints*>slot.keys
    cdef Py_ssize_t i
    draw_cut(work, slot)
    cdef ints cut = all_ints(slot.cut), missing_key = all_ints(slot.missing_key)
    for i in range(padded(work.node.size) // LANES):
        keys[i] = ints_if_equal(
            keys[i], missing_key, cut + all_ints(2),
            smaller_ints(larger_ints(keys[i], cut), cut + all_ints(1)),
        )
    slot.low, slot.high = slot.cut, slot.cut + 1
