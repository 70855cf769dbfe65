"""Orders a category's levels for one tree, so that the numeric search can cut them.

The order is a draw from the posterior of each level's mean, given the tree's own rows. A useful
column sorts by its effect, and a junk one at random, so it is no better than a column of noise.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t

from ..hashing cimport next_normal, substream
from ..lanes cimport add_quad
from ..memory cimport reserve, reserve_zeros
from ..ranks cimport Feature
from ..search.keys cimport open_slot, read_keys
from ..search.packed cimport GATHER_ROWS
from ..search.state cimport Problem, Row, Slot, Workspace, target_of, weight_of
from ..sorting cimport index_of, item, sort_by_value

cdef enum:
    NOWHERE = -1  # the key of a code absent from the bag: it follows each node's larger child
    # Where levels explain little, more noise keeps the trees' orders apart. This share of their
    # variance gained 0.002 on flights and adult, and cost that on insteval; 100 cost it 0.009.
    EXTRA_PERCENT = 25
    COPIES = 4  # of the sums of a few levels, so that a level's rows do not wait for one another
    FEW_LEVELS = 256

cdef struct Level:
    double weight, squared_weight, total, squares

cdef struct Variances:
    double mean, within, between


cdef inline double score_of(
    const Problem* problem, const Row* row, const Row* origin, const double* direction
) noexcept nogil:
    cdef double score = 0
    cdef int output
    if problem.labels != NULL:
        return direction[row.tag] - direction[origin.tag]
    for output in range(problem.width):
        score += direction[output] * (
            target_of(problem, row, output) - target_of(problem, origin, output)
        )
    return score


cdef inline Level* total_levels(
    Workspace* work, int32_t feature, const double* direction
) except NULL nogil:
    """Sums the rows' weights and scores by level."""
    cdef int32_t codes[GATHER_ROWS]
    cdef Level terms[GATHER_ROWS]
    cdef Py_ssize_t n_levels = work.problem.coded.features[feature].n_keys, start = 0, count, i
    cdef Py_ssize_t n_copies = COPIES if n_levels <= FEW_LEVELS else 1, at
    cdef Level* levels = <Level*>reserve_zeros(
        &work.buffers.levels, n_copies * n_levels * sizeof(Level)
    )
    cdef const Row* rows = work.sapling.rows
    cdef double weight, score
    cdef Slot slot
    open_slot(&slot, feature, 0)
    slot.keys = codes
    while start < work.sapling.n_rows:
        count = min(<Py_ssize_t>GATHER_ROWS, work.sapling.n_rows - start)
        read_keys(work.problem.coded, rows, work.sapling.n_rows, start, count, &slot, 1)
        for i in range(count):
            weight = weight_of(work, &rows[start + i])
            score = score_of(work.problem, &rows[start + i], rows, direction)
            terms[i] = Level(weight, weight * weight, weight * score, weight * score * score)
        for i in range(count):
            at = (i & (n_copies - 1)) * n_levels + codes[i]
            add_quad(<double*>&levels[at], <double*>&terms[i])
        start += GATHER_ROWS
    for i in range((n_copies - 1) * n_levels - 1, -1, -1):
        add_quad(<double*>&levels[i], <double*>&levels[i + n_levels])
    return levels


cdef inline Variances analyse(const Level* levels, Py_ssize_t count) noexcept nogil:
    """A one-way analysis of variance by moments. A row drawn twice is still one observation."""
    cdef double weight = 0, squared_weight = 0, total = 0, squares = 0
    cdef double explained = 0, fitted = 0, concentration = 0
    cdef Variances result = Variances(0, 0, 0)
    cdef Py_ssize_t code
    for code in range(count):
        if levels[code].weight > 0:
            weight += levels[code].weight
            squared_weight += levels[code].squared_weight
            total += levels[code].total
            squares += levels[code].squares
            explained += levels[code].total ** 2 / levels[code].weight
            fitted += levels[code].squared_weight / levels[code].weight
            concentration += levels[code].weight ** 2
    result.mean = total / weight
    if min(weight - fitted, weight - concentration / weight) > 1e-9 * weight:
        result.within = max(0.0, squares - explained) / (weight - fitted)
        result.between = (
            explained - total * result.mean - result.within * (fitted - squared_weight / weight)
        ) / (weight - concentration / weight)
    return result


cdef inline double draw_effect(const Level* level, Variances fit, uint64_t* stream) noexcept nogil:
    cdef double noise = next_normal(stream)
    if not fit.between > 0:
        return noise
    cdef double error = fit.within * level.squared_weight / level.weight ** 2
    cdef double trust = fit.between / (fit.between + error)
    cdef double effect = trust * (level.total / level.weight - fit.mean)
    cdef double extra = EXTRA_PERCENT / 100.0 * (fit.within / (fit.within + fit.between)) ** 2
    return effect + noise * sqrt(fit.between * (1 - trust + extra))


cdef inline int order_levels(Workspace* work, int32_t index, int32_t* orders) except -1 nogil:
    cdef const Problem* problem = work.problem
    cdef const Feature* feature = &problem.coded.features[index]
    cdef Py_ssize_t count = feature.n_keys, code, placed = 0
    cdef uint64_t stream = substream(work.sapling.seed, index)
    cdef uint64_t* items = <uint64_t*>reserve(&work.buffers.spare, 3 * count * sizeof(uint64_t))
    cdef double* effects = <double*>(items + 2 * count)
    cdef double* direction = <double*>reserve(&work.buffers.terms, problem.width * sizeof(double))
    cdef bint is_scalar = problem.width == (2 if problem.labels != NULL else 1)
    for code in range(problem.width):  # several classes or outputs are projected at random
        direction[code] = code + 1 if is_scalar else next_normal(&stream)
    cdef const Level* levels = total_levels(work, index, direction)
    cdef Variances fit = analyse(levels, count)
    orders += feature.first_code
    for code in range(count):
        orders[code] = NOWHERE
        if levels[code].weight > 0:
            effects[code] = draw_effect(&levels[code], fit, &stream)
            items[placed] = item(0, code)
            placed += 1
    sort_by_value(items, items + count, placed, effects, 0, 3)
    for code in range(placed):
        orders[index_of(items[code])] = code
    return 0
