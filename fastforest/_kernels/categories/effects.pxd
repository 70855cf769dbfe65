"""What a group of rows says about each level: sums, an analysis of variance, and posterior draws.

Sorted by such draws, a useful column is in the order of its effects and a useless one at random.
"""
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t

from ..base.hashing cimport as_fraction, next_below, next_normal, next_word, substream
from ..base.lanes cimport BATCH, add_quad, all_doubles, doubles, lane, stay_scalar
from ..base.memory cimport extend, reserve, reserve_zeros
from ..node.state cimport Problem, Row, Workspace, drawn_weight, target_of
from ..split.criteria cimport logarithm
from .hiding cimport FEW_LEVELS

cdef enum:
    # Where a few levels explain little, more noise keeps the trees' orders apart. This share of
    # their variance gained 0.002 on flights and adult. With many levels it cost that on insteval.
    EXTRA_PERCENT = 25
    # The variance within levels starts from this many rows' worth of the total variance. Otherwise
    # one repeated row among levels seen once would show that the level decides the target.
    PRIOR_ROWS = 2
    DECISIVE_PERCENT = 20  # of the variance of many classes
    LEAST_Z = 3  # at 1.5, insteval drew 90 needless orders a tree
    COPIED_LEVELS = 256  # fewer get BATCH copies of their sums, so that additions can overlap
    SCORED_ROWS = 128  # at a time

cdef struct Grouped:  # rows, and the key of each one's level
    const Row* rows
    const int32_t* keys
    Py_ssize_t n_rows
    int32_t low, n_keys  # the keys run from `low`; arrays by level start there

cdef struct LevelSums:
    double weight, squared_weight, total, squares

cdef struct Variances:
    double mean, within, between
    Py_ssize_t n_levels  # that have rows

cdef struct ClassCell:  # one class in one level
    int32_t level, label
    double weight, prior  # `prior` is the class's share of all the rows


cdef inline bint has_many_classes(const Problem* problem) noexcept nogil:
    return problem.labels != NULL and problem.width > 2


cdef inline double* draw_direction(Workspace* work, uint64_t* stream) except NULL nogil:
    """Random weights that combine several outputs, or many classes, into one score."""
    cdef const Problem* problem = work.problem
    cdef double* direction = <double*>reserve(&work.buffers.direction, problem.width * 8ULL)
    cdef int index
    for index in range(problem.width):
        if has_many_classes(problem):
            direction[index] = next_below(stream, 2)
        elif problem.labels != NULL or problem.width == 1:
            direction[index] = index
        else:
            direction[index] = next_normal(stream)
    return direction


cdef inline LevelSums terms_of(double weight, double score) noexcept nogil:
    return LevelSums(weight, weight * weight, weight * score, weight * score * score)


cdef inline void score_rows(
    const Workspace* work, const Row* rows, Py_ssize_t count, const Row* origin,
    const double* direction, LevelSums* terms,
) noexcept nogil:
    """Targets are taken from the `origin` row's, so that no offset costs precision."""
    cdef const Problem* problem = work.problem
    cdef const double* weights = work.tree.weights
    cdef double first = origin.value, score, weight
    cdef Py_ssize_t i
    cdef int output
    if problem.labels != NULL:
        for i in range(count):
            terms[i] = terms_of(rows[i].value, direction[rows[i].tag])
            stay_scalar()
    elif problem.relabeler != NULL:  # the same weighted targets, but every row keeps some weight
        for i in range(count):
            weight = drawn_weight(work.tree.sample_weights, &rows[i])
            terms[i] = terms_of(weight, rows[i].value * drawn_weight(weights, &rows[i]) / weight)
    elif problem.width == 1:
        for i in range(count):
            terms[i] = terms_of(drawn_weight(weights, &rows[i]), rows[i].value - first)
            stay_scalar()
    else:
        for i in range(count):
            score = 0
            for output in range(problem.width):
                score += direction[output] * (
                    target_of(problem, &rows[i], output) - target_of(problem, origin, output)
                )
            terms[i] = terms_of(drawn_weight(weights, &rows[i]), score)


cdef inline void add_to_levels(
    LevelSums* levels, Py_ssize_t copy_step, const int32_t* keys, const LevelSums* terms,
    Py_ssize_t count,
) noexcept nogil:
    """Each row of a batch has its own copy of the sums, `copy_step` levels after the last."""
    cdef LevelSums* batch[BATCH]
    cdef Py_ssize_t i
    while count >= BATCH:
        for i in range(BATCH):
            batch[i] = levels + i * copy_step + keys[i]
        for i in range(BATCH):
            add_quad(<double*>batch[i], <const double*>&terms[i])
        keys, terms, count = keys + BATCH, terms + BATCH, count - BATCH
    for i in range(count):
        add_quad(<double*>&levels[keys[i]], <const double*>&terms[i])


cdef inline LevelSums* sum_levels(
    Workspace* work, Grouped rows, uint64_t* stream
) except NULL nogil:
    """The rows' weights and scores by level."""
    cdef LevelSums terms[SCORED_ROWS]
    cdef const double* direction = draw_direction(work, stream)
    cdef bint is_copied = rows.n_keys <= COPIED_LEVELS and rows.n_rows > 4 * BATCH * rows.n_keys
    cdef Py_ssize_t n_copies = BATCH if is_copied else 1, start = 0, count, i
    cdef LevelSums* levels = <LevelSums*>reserve_zeros(
        &work.buffers.level_sums, n_copies * rows.n_keys * sizeof(LevelSums)
    )
    while start < rows.n_rows:
        count = min(<Py_ssize_t>SCORED_ROWS, rows.n_rows - start)
        score_rows(work, rows.rows + start, count, rows.rows, direction, terms)
        add_to_levels(levels - rows.low, is_copied * rows.n_keys, rows.keys + start, terms, count)
        start += SCORED_ROWS
    for i in range((n_copies - 1) * rows.n_keys - 1, -1, -1):
        add_quad(<double*>&levels[i], <double*>&levels[i + rows.n_keys])
    return levels


cdef inline Variances analyse_variance(
    const LevelSums* levels, Py_ssize_t count, double class_squares
) noexcept nogil:
    """A one-way analysis of variance by moments. A row drawn twice is still one observation.

    For one-hot classes, a level's total is the length of its vector of class weights, and
    `class_squares` is the squared length of that vector for all the rows. Otherwise it is 0.
    """
    cdef double weight = 0, squared_weight = 0, total = 0, squares = 0
    cdef double explained = 0, fitted = 0, concentration = 0, inverse
    cdef Variances result = Variances(0, 0, 0, 0)
    cdef Py_ssize_t level
    for level in range(count):
        if levels[level].weight > 0:
            inverse = 1 / levels[level].weight
            result.n_levels += 1
            weight += levels[level].weight
            squared_weight += levels[level].squared_weight
            total += levels[level].total
            squares += levels[level].squares
            explained += levels[level].total * inverse * levels[level].total
            fitted += levels[level].squared_weight * inverse
            concentration += levels[level].weight ** 2
    result.mean = total / weight
    cdef double by_mean = class_squares / weight if class_squares else total * result.mean
    cdef double row_weight = squared_weight / weight, prior = PRIOR_ROWS * row_weight
    if min(weight - fitted, weight - concentration / weight) > 1e-9 * weight:
        result.within = (
            max(0.0, squares - explained) + prior * max(0.0, squares - by_mean) / weight
        ) / (weight - fitted + prior)
        result.between = (explained - by_mean - result.within * (fitted - row_weight)) / (
            weight - concentration / weight
        )
    return result


cdef inline bint is_significant(double ratio, double freedom, double freedom_within) noexcept nogil:
    """Whether a ratio of variances is LEAST_Z standard errors above 1, by its logarithm."""
    if not (1 < ratio and freedom_within > 0):
        return False
    cdef doubles log_ratio = logarithm(all_doubles(min(ratio, 1e300)))  # the same bits everywhere
    return lane(&log_ratio, 0) ** 2 > LEAST_Z * LEAST_Z * (2 / freedom + 2 / freedom_within)


cdef inline double mean_error(const LevelSums* level, Variances fit) noexcept nogil:
    """The variance of the level's mean."""
    return fit.within * (level.squared_weight / level.weight) / level.weight


cdef inline double trust_in(const LevelSums* level, Variances fit) noexcept nogil:
    """The share of the level's deviation that the posterior keeps."""
    return fit.between / (fit.between + mean_error(level, fit))


cdef inline void draw_mean_effects(
    const LevelSums* levels, Py_ssize_t count, Variances fit, uint64_t* stream, double* effects
) noexcept nogil:
    """Each level's mean, shrunk by how little is known of it, plus noise for what is not known."""
    cdef double extra = 0, trust
    cdef Py_ssize_t level
    if fit.between > 0 and fit.n_levels <= FEW_LEVELS:
        extra = EXTRA_PERCENT / 100.0 * (fit.within / (fit.within + fit.between)) ** 2
    for level in range(count):
        if levels[level].weight > 0:
            effects[level] = next_normal(stream)
            if fit.between > 0:
                trust = trust_in(&levels[level], fit)
                effects[level] *= sqrt(fit.between * (1 - trust + extra))
                effects[level] += trust * (levels[level].total / levels[level].weight - fit.mean)


cdef inline double list_cells(Workspace* work, Grouped rows, LevelSums* levels) except -1 nogil:
    """Fills `buffers.class_cells`, and makes `levels` those of one-hot classes.

    Returns the sum of the squares of the classes' weights. The rows are grouped by class.
    """
    cdef int32_t* cell_of = <int32_t*>reserve_zeros(
        &work.buffers.cell_of, rows.n_keys * sizeof(int32_t)
    )  # counted from 1
    cdef Py_ssize_t i = 0, first, n_cells = 0, level
    cdef double weight = 0, class_weight, class_squares = 0
    cdef ClassCell* cells
    cdef int32_t label
    for level in range(rows.n_keys):
        weight += levels[level].weight
        levels[level].total, levels[level].squares = 0, levels[level].weight
    while i < rows.n_rows:
        label, first, class_weight = rows.rows[i].tag, n_cells, 0
        while i < rows.n_rows and <int32_t>rows.rows[i].tag == label:
            level = rows.keys[i] - rows.low
            if cell_of[level] <= first:
                work.buffers.class_cells.used = n_cells * sizeof(ClassCell)
                cells = <ClassCell*>extend(&work.buffers.class_cells, sizeof(ClassCell)) - n_cells
                cells[n_cells] = ClassCell(level, label, 0, 0)
                cell_of[level] = n_cells = n_cells + 1
            cells[cell_of[level] - 1].weight += rows.rows[i].value
            class_weight += rows.rows[i].value
            i += 1
        class_squares += class_weight**2
        for first in range(first, n_cells):
            cells[first].prior = class_weight / weight
            levels[cells[first].level].total += cells[first].weight ** 2
    for level in range(rows.n_keys):
        levels[level].total = sqrt(levels[level].total)
    return class_squares


cdef inline int draw_class_effects(
    Workspace* work, Grouped rows, LevelSums* levels, uint64_t* stream, double* effects
) except -1 nogil:
    """Groups the levels by the class that each favours most, and then by how much it does.

    A cut can then part any class from the rest, which one score for all classes does not allow.
    Each tree has the classes in an order of its own. Returns whether the levels are decisive.
    """
    cdef double class_squares = list_cells(work, rows, levels), trust, lift
    cdef Variances fit = analyse_variance(levels, rows.n_keys, class_squares)
    cdef const ClassCell* cells = <const ClassCell*>work.buffers.class_cells.data
    cdef uint64_t shuffle = substream(work.tree.seed, -4), word
    cdef Py_ssize_t i, level
    if not fit.between > 0:
        draw_mean_effects(levels, rows.n_keys, fit, stream, effects)
        return False
    cdef double share = fit.between / (fit.between + fit.within)
    for level in range(rows.n_keys):
        levels[level].total = -2  # now the best lift so far
    for i in range(<Py_ssize_t>(work.buffers.class_cells.used // sizeof(ClassCell))):
        level, trust = cells[i].level, trust_in(&levels[cells[i].level], fit)
        lift = trust * (cells[i].weight / levels[level].weight - cells[i].prior) + next_normal(
            stream
        ) * sqrt(share * (1 - trust) * cells[i].prior * max(0.0, 1 - cells[i].prior))
        if lift > levels[level].total:
            word, levels[level].total = substream(shuffle, cells[i].label), lift
            effects[level] = 8.0 * <int32_t>(word >> 44) + (lift if word & 1 else -lift)
    return share > DECISIVE_PERCENT / 100.0


cdef inline int draw_effects(
    Workspace* work, Grouped rows, LevelSums* levels, uint64_t* stream, double* effects
) except -1 nogil:
    """For each level that has rows, a number to sort it by. Only the levels' weights are kept.

    Returns whether the levels largely decide among many classes.
    """
    if has_many_classes(work.problem):
        return draw_class_effects(work, rows, levels, stream, effects)
    draw_mean_effects(
        levels, rows.n_keys, analyse_variance(levels, rows.n_keys, 0), stream, effects
    )
    return False


cdef inline Py_ssize_t draw_level(
    const LevelSums* levels, Py_ssize_t count, uint64_t* stream
) noexcept nogil:
    """A level that has rows, with a chance in proportion to their weight."""
    cdef Py_ssize_t level, last = 0
    cdef double left = 0
    for level in range(count):
        left += levels[level].weight
    left *= as_fraction(next_word(stream))
    for level in range(count):
        if levels[level].weight > 0 and left >= 0:
            last, left = level, left - levels[level].weight
    return last
