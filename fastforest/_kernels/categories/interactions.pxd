"""Looks for another column on which the levels' effects depend.

Say that some stores sell more at weekends and others less. All have the same mean, so an order by
the mean mixes them, and no cut of either column gains. An order drawn from the weekend rows alone
separates the two kinds. After a cut of it, a cut on the weekend gains too.
"""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from ..base.float_keys cimport float_key
from ..base.hashing cimport as_fraction, next_below, next_word
from ..base.lanes cimport padded
from ..base.memory cimport reserve
from ..encoding.ranks cimport Feature
from ..node.keys cimport open_candidate, read_keys
from ..node.state cimport NONE, Candidate, Condition, Row, Workspace, borrow_row_space
from .effects cimport (
    Grouped, LevelSums, Variances, analyse_variance, is_significant, mean_error, sum_levels,
)
from .hiding cimport UNKNOWN

cdef enum:
    # Only a strong interaction is worth an order, and it shows in a small sample.
    SAMPLED_LEVELS = 48
    ROWS_PER_LEVEL = 24
    LEAST_LEVEL_ROWS = 3  # a sampled level has more than this many rows' worth of weight
    LEAST_SAMPLE = 256
    LEAST_PERCENT = 3  # of the variance
    LEAST_LEVELS = 4  # with fewer, two cuts of any order separate them all


cdef inline int32_t* reserve_other_keys(Workspace* work, Py_ssize_t count) except NULL nogil:
    return <int32_t*>reserve(&work.buffers.other_keys, padded(count) * sizeof(int32_t))


cdef inline int read_comparable_keys(
    Workspace* work, int32_t column, const Row* rows, Py_ssize_t count, int32_t* keys
) except -1 nogil:
    """Keys that compare alike however the table was coded. `keys` has room for them, padded."""
    cdef const Feature* feature = &work.problem.coded.features[column]
    cdef Py_ssize_t i
    cdef Candidate candidate
    open_candidate(&candidate, column, 0)
    candidate.keys = keys
    read_keys(work, rows, count, 0, count, &candidate, 1)
    if work.problem.rules.random_cuts and feature.values != NULL:
        for i in range(count):
            keys[i] = float_key(feature.values[keys[i]])
    return 0


cdef inline Py_ssize_t count_matches(
    Workspace* work, Condition condition, const Row* rows, Py_ssize_t count, int32_t** out
) except -1 nogil:
    """Points `out` at a flag for each row that meets the condition, and returns how many do."""
    cdef int32_t* flags = reserve_other_keys(work, count)
    cdef Py_ssize_t i, total = 0
    read_comparable_keys(work, condition.column, rows, count, flags)
    for i in range(count):
        flags[i] = (flags[i] > condition.cut) == condition.is_above
        total += flags[i]
    out[0] = flags
    return total


cdef inline int select_rows(Workspace* work, Condition condition, Grouped* rows) except -1 nogil:
    """Narrows `rows` to those that meet the condition."""
    cdef int32_t* flags
    cdef Py_ssize_t room = count_matches(work, condition, rows.rows, rows.n_rows, &flags) + 1, i
    cdef Row* chosen = <Row*>borrow_row_space(work, room * sizeof(Row))
    cdef Py_ssize_t count = 0
    cdef int32_t flag
    for i in range(rows.n_rows):
        flag = flags[i]
        chosen[count], flags[count] = rows.rows[i], rows.keys[i]
        count += flag
    rows.rows, rows.keys, rows.n_rows = chosen, flags, count
    return 0


cdef inline int draw_sample(
    Workspace* work, Grouped rows, const LevelSums* levels, Py_ssize_t step, uint64_t* stream,
    Grouped* sample,
) except -1 nogil:
    """One row in `step`, of some of the levels, which it numbers anew."""
    cdef Py_ssize_t room = rows.n_rows // step + 1, count = 0, i, at, _
    cdef Row* chosen = <Row*>borrow_row_space(
        work, room * sizeof(Row) + (room + rows.n_keys) * sizeof(int32_t)
    )
    cdef int32_t* keys = <int32_t*>(chosen + room)
    cdef int32_t* numbers = <int32_t*>memset(keys + room, 0xFF, rows.n_keys * sizeof(int32_t))
    cdef int32_t n_levels = 0
    at = next_below(stream, rows.n_keys)
    for _ in range(rows.n_keys):
        at = at + 1 if at + 1 < rows.n_keys else 0
        if at != UNKNOWN and levels[at].weight ** 2 > LEAST_LEVEL_ROWS * levels[at].squared_weight:
            numbers[at], n_levels = n_levels, n_levels + 1
            if n_levels == SAMPLED_LEVELS:
                break
    for i in range(room - 1):
        at = i * step + (next_below(stream, step) if step > 1 else 0)
        chosen[count], keys[count] = rows.rows[at], numbers[rows.keys[at]]
        count += keys[count] >= 0
    sample[0] = Grouped(chosen, keys, count, 0, n_levels)
    return 0


cdef inline double interaction_share(const LevelSums* cells, Grouped rows) noexcept nogil:
    """The share of the variance that lies in how the levels differ between the sides; or 0.

    Each level has a cell for each side. It is the test of a two-way analysis of variance.
    """
    cdef Variances fit = analyse_variance(cells, rows.n_keys, 0)
    cdef double precisions = 0, total = 0, squares = 0, precision, gap
    cdef Py_ssize_t level, freedom = -1
    cdef const LevelSums* low
    cdef const LevelSums* high
    if not fit.between > 0:
        return 0
    for level in range(rows.n_keys // 2):
        low, high = cells + 2 * level, cells + 2 * level + 1
        if low.weight > 0 and high.weight > 0:
            gap = high.total / high.weight - low.total / low.weight
            precision = 1 / (mean_error(low, fit) + mean_error(high, fit))
            precisions += precision
            total += precision * gap
            squares += precision * gap * gap
            freedom += 1
    if freedom < LEAST_LEVELS - 1:
        return 0
    squares -= total / precisions * total
    if not is_significant(squares / freedom, freedom, rows.n_rows - fit.n_levels):
        return 0
    return (squares - freedom) / rows.n_rows * fit.within / (fit.within + fit.between)


cdef inline double try_column(
    Workspace* work, Grouped sample, uint64_t* stream, Condition* condition
) except -1 nogil:
    """Cuts the condition's column near its middle, and returns the `interaction_share`."""
    cdef int32_t* keys = reserve_other_keys(work, sample.n_rows)
    cdef Py_ssize_t i
    cdef int32_t drawn[3]
    cdef int32_t highest = 0
    read_comparable_keys(work, condition.column, sample.rows, sample.n_rows, keys)
    for i in range(sample.n_rows):
        highest = max(highest, keys[i])
    for i in range(3):
        drawn[i] = keys[next_below(stream, sample.n_rows)]
    condition.cut = max(min(drawn[0], drawn[1]), min(max(drawn[0], drawn[1]), drawn[2]))
    if condition.cut == highest:  # then the cut is after the next key that the sample has
        condition.cut = -1
        for i in range(sample.n_rows):
            condition.cut = max(condition.cut, keys[i] if keys[i] < highest else -1)
    if condition.cut < 0:
        return 0
    for i in range(sample.n_rows):
        keys[i] = 2 * sample.keys[i] + (keys[i] > condition.cut)
    sample.keys, sample.n_keys = keys, 2 * sample.n_keys
    return interaction_share(sum_levels(work, sample, stream), sample)


cdef inline int find_condition(
    Workspace* work, int32_t column, Grouped rows, const LevelSums* levels, Py_ssize_t n_levels,
    double budget, uint64_t* stream, Condition* best,
) except -1 nogil:
    """One side of a cut of the column that interacts most, or a column of NONE.

    As many columns are tried as `budget` rows allow. That overwrites `levels`.
    """
    cdef Py_ssize_t n_features = work.problem.rules.max_features_per_tree, i
    cdef Py_ssize_t wanted = max(<Py_ssize_t>LEAST_SAMPLE, ROWS_PER_LEVEL * n_levels)
    cdef Py_ssize_t step = max(1, rows.n_rows // wanted)
    cdef double size = <double>rows.n_rows / step * min(1.0, SAMPLED_LEVELS / (n_levels + 1.0))
    cdef double affordable = budget / size + as_fraction(next_word(stream))  # rounded at random
    cdef Py_ssize_t n_tried = <Py_ssize_t>min(<double>n_features, affordable)
    cdef Py_ssize_t first = next_below(stream, n_features)
    cdef double share, least_share = LEAST_PERCENT / 100.0
    cdef Condition condition
    cdef Grouped sample
    best.column = NONE
    if n_levels < LEAST_LEVELS or n_tried == 0:
        return 0
    draw_sample(work, rows, levels, step, stream, &sample)
    if sample.n_keys < LEAST_LEVELS or sample.n_rows < 4 * LEAST_LEVELS:
        return 0
    condition.is_above = next_below(stream, 2)
    for i in range(n_tried):
        condition.column = work.tree.features[(first + i) % n_features]
        share = try_column(work, sample, stream, &condition) if condition.column != column else 0
        if share > least_share:
            best[0], least_share = condition, share
    return 0
