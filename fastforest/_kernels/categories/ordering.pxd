"""Draws a tree's orders of levels: a first one for each column, and more where a node needs them.

A level's key is its place in the order that holds at the node. In a column of few levels that is
looked up by its code. A column of many has hidden rows and further orders, so the tree keeps each
row's place in a column of its own.
"""
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from ..base.arrays cimport poll
from ..base.hashing cimport next_below, substream
from ..base.lanes cimport padded
from ..base.memory cimport CACHE_LINE, extend, reserve
from ..base.sorting cimport index_of, item, sort_by_value
from ..encoding.ranks cimport Feature
from ..node.keys cimport open_candidate, read_keys
from ..node.state cimport (
    NONE, Candidate, Condition, Revisable, Row, TreeState, Workspace, borrow_keys,
)
from .effects cimport (
    Grouped, LevelSums, Variances, analyse_variance, draw_effects, draw_level, is_significant,
    mean_error, sum_levels,
)
from .hiding cimport FEW_LEVELS, UNKNOWN, hide_levels
from .interactions cimport count_matches, find_condition, select_rows

cdef enum:
    # A node tests an order if it is half the size of the last node that did, and has this many
    # rows, and two for each place in its range. Testing more cost insteval 19% of its time, and
    # gained at most 0.01 on any of ten tables with interactions.
    TESTED_ROWS = 32
    TESTED_LEVELS = 5  # with fewer, a few cuts of any order separate them all
    # The variance that the order misses must be these shares of that between levels, and of all.
    MISSED_PERCENT = 30
    TOTAL_PERCENT = 10
    STRADDLING_PERCENT = 10  # of a node's rows

cdef struct DrawnOrder:  # followed by its levels: codes in a first order, or else earlier places
    int32_t column
    int32_t start, stop  # the rows for which it holds
    int32_t size
    int32_t stand_in  # the place given to any level that is not listed

cdef struct LevelList:  # levels that are about to be sorted
    uint64_t* items
    double* effects  # by level
    Py_ssize_t size, stand_in


cdef inline int read_levels(
    Workspace* work, int32_t column, const Row* rows, Py_ssize_t count, Grouped* grouped
) except -1 nogil:
    cdef Candidate candidate
    open_candidate(&candidate, column, 0)
    candidate.keys = borrow_keys(work, padded(count))
    read_keys(work, rows, count, 0, count, &candidate, 1)
    cdef int32_t n_keys = candidate.high - candidate.low + 1
    grouped[0] = Grouped(rows, candidate.keys, count, candidate.low, n_keys)
    return 0


cdef inline int list_levels(
    Workspace* work, Grouped rows, LevelSums* levels, uint64_t* stream, LevelList* listed
) except -1 nogil:
    """Lists the levels that have rows, draws a stand-in, and returns what `draw_effects` does."""
    cdef Py_ssize_t level
    listed.items = <uint64_t*>reserve(&work.buffers.level_items, 3 * rows.n_keys * sizeof(uint64_t))
    listed.effects, listed.size = <double*>(listed.items + 2 * rows.n_keys), 0
    for level in range(rows.n_keys):
        listed.items[listed.size] = item(0, level)
        listed.size += levels[level].weight > 0
    listed.stand_in = draw_level(levels, rows.n_keys, stream)
    return draw_effects(work, rows, levels, stream, listed.effects)


cdef inline int record_order(
    Workspace* work, int32_t column, Grouped rows, const LevelList* listed, int32_t* places
) except -1 nogil:
    """Sorts the listed levels, and writes their `places`."""
    cdef Py_ssize_t size = listed.size, place
    cdef int32_t start = rows.rows - work.tree.rows
    cdef DrawnOrder* order = <DrawnOrder*>extend(
        &work.buffers.drawn_orders, sizeof(DrawnOrder) + size * sizeof(int32_t)
    )
    sort_by_value(listed.items, listed.items + size, size, listed.effects, 0, 3)
    for place in range(size):
        places[index_of(listed.items[place])] = place
        (<int32_t*>(order + 1))[place] = rows.low + index_of(listed.items[place])
    order[0] = DrawnOrder(column, start, start + rows.n_rows, size, places[listed.stand_in])
    return 0


cdef inline void store_places(
    const Feature* feature, Grouped rows, const int32_t* places
) noexcept nogil:
    cdef uint8_t* column = feature.column
    cdef Py_ssize_t i
    if feature.column_bytes == 1:
        for i in range(rows.n_rows):
            column[rows.rows[i].id] = places[rows.keys[i] - rows.low]
    elif feature.column_bytes == 2:
        for i in range(rows.n_rows):
            (<uint16_t*>column)[rows.rows[i].id] = places[rows.keys[i] - rows.low]
    else:
        for i in range(rows.n_rows):
            (<int32_t*>column)[rows.rows[i].id] = places[rows.keys[i] - rows.low]


cdef inline int draw_first_order(
    Workspace* work, TreeState* tree, int32_t column, double budget, uint8_t* room
) except -1 nogil:
    """Returns whether the column has many levels, and so has taken `room` for its places."""
    cdef Feature* feature = &tree.columns[column]
    cdef int32_t* places = tree.places + feature.first_code
    cdef uint64_t stream = substream(tree.seed, column)
    cdef Condition condition
    cdef Grouped rows, side
    cdef LevelList listed
    read_levels(work, column, tree.rows, tree.n_rows, &rows)
    rows.low, rows.n_keys = 0, feature.n_keys
    cdef LevelSums* levels = sum_levels(work, rows, &stream)
    cdef bint is_decisive = list_levels(work, rows, levels, &stream, &listed)
    cdef bint has_unknown = levels[UNKNOWN].weight > 0
    cdef Py_ssize_t n_levels = listed.size - has_unknown
    find_condition(work, column, rows, levels, n_levels, budget, &stream, &condition)
    if condition.column != NONE:  # a level without rows on that side keeps its effect
        side = rows
        select_rows(work, condition, &side)
        levels = sum_levels(work, side, &stream)
        is_decisive |= draw_effects(work, side, levels, &stream, listed.effects)
    if n_levels > FEW_LEVELS and not has_unknown:  # the hidden rows will need a place
        listed.items[listed.size] = item(0, UNKNOWN)
        listed.effects[UNKNOWN], listed.size = listed.effects[listed.stand_in], n_levels + 1
    if n_levels > FEW_LEVELS or has_unknown:
        listed.stand_in = UNKNOWN
    record_order(work, column, rows, &listed, places)
    if not work.problem.rules.hides_levels or not hide_levels(
        <int32_t*>rows.keys, rows.n_rows, rows.n_keys, tree.seed, column,
        <int32_t*>listed.items,
    ):
        return False
    feature.column, feature.first_code, feature.holds_places = room, -1, True
    store_places(feature, rows, places)
    tree.revisable[tree.n_revisable] = Revisable(column, condition)
    tree.n_revisable += 1
    if is_decisive and tree.n_decisive < work.problem.rules.max_features:
        tree.decisive[tree.n_decisive] = column
        tree.n_decisive += 1
    return True


cdef inline size_t column_size(const Workspace* work, const Feature* feature) noexcept nogil:
    """The bytes that a tree's own column of places would take. Keys are read a word at a time."""
    if feature.first_code < 0 or feature.n_keys <= FEW_LEVELS + 1:
        return 0
    return (<size_t>work.problem.coded.n_rows * feature.column_bytes + 2 * CACHE_LINE) & -CACHE_LINE


cdef inline int draw_first_orders(Workspace* work, TreeState* tree) except -1 nogil:
    cdef const Feature* features = work.problem.coded.features
    cdef Py_ssize_t n_features = work.problem.rules.max_features_per_tree, n_categories = 0, i
    cdef size_t size = work.problem.coded.n_features * sizeof(Feature), room_size = 0
    cdef int32_t column
    tree.columns = <Feature*>memcpy(reserve(&work.buffers.tree_columns, size), features, size)
    tree.places = <int32_t*>reserve(&work.buffers.places, work.problem.coded.n_codes * 4ULL)
    for i in range(n_features):
        n_categories += features[tree.features[i]].first_code >= 0
        room_size += column_size(work, &features[tree.features[i]])
    tree.revisable = <Revisable*>reserve(
        &work.buffers.revisable, n_categories * (sizeof(Revisable) + sizeof(int32_t))
    )
    tree.decisive = <int32_t*>(tree.revisable + n_categories)
    cdef uint8_t* room = <uint8_t*>reserve(&work.buffers.row_places, room_size)
    # The search for interactions reads as many keys in all as the root's search for a cut.
    cdef double budget = <double>tree.n_rows * work.problem.rules.max_features / n_categories
    for i in range(n_features):
        column = tree.features[i]
        poll(work.problem.cancelled)
        if features[column].first_code >= 0:
            if draw_first_order(work, tree, column, budget, room):
                room += column_size(work, &features[column])
    return 0


cdef inline bint contradicts_order(const LevelSums* levels, Grouped rows) noexcept nogil:
    """Whether levels that are next to each other differ by more than noise, and enough to matter.

    Half the mean squared difference of neighbours' means, less its noise, is the variance between
    levels that the order misses.
    """
    cdef Variances fit = analyse_variance(levels, rows.n_keys, 0)
    cdef double differences = 0, noise = 0, weights = 0, weight
    cdef const LevelSums* last = levels
    cdef const LevelSums* level
    cdef Py_ssize_t i
    cdef double least = TOTAL_PERCENT / 100.0 * (fit.between + fit.within)
    if fit.n_levels < TESTED_LEVELS or not fit.between > max(least, 0.0):
        return False
    for i in range(1, rows.n_keys):
        level = &levels[i]
        if level.weight > 0:
            weight = level.weight / (level.weight + last.weight) * last.weight
            differences += weight * (level.total / level.weight - last.total / last.weight) ** 2
            noise += weight * (mean_error(level, fit) + mean_error(last, fit))
            weights += weight
            last = level
    if not (differences - noise) / (2 * weights) > max(least, MISSED_PERCENT / 100.0 * fit.between):
        return False
    # Each mean is in two differences, which leaves them two thirds of the degrees of freedom.
    return is_significant(differences / noise, (fit.n_levels - 1) / 1.5, rows.n_rows - fit.n_levels)


cdef inline bint straddles(Workspace* work, Condition condition) except -1 nogil:
    """Whether the node has a fair part of its rows on each side of the condition's cut."""
    cdef int32_t* flags
    if condition.column == NONE:
        return False
    cdef Py_ssize_t count = count_matches(work, condition, work.node.rows, work.node.size, &flags)
    return min(count, work.node.size - count) > STRADDLING_PERCENT / 100.0 * work.node.size


cdef inline int revise_order(Workspace* work, Revisable revisable) except -1 nogil:
    """Draws a new order if the node contradicts this one, unless it straddles its condition."""
    cdef uint64_t stream = substream(work.node.seed, revisable.column)
    cdef Grouped rows
    cdef LevelList listed
    read_levels(work, revisable.column, work.node.rows, work.node.size, &rows)
    if not TESTED_LEVELS <= rows.n_keys <= rows.n_rows // 2:
        return 0
    cdef LevelSums* levels = sum_levels(work, rows, &stream)
    if not contradicts_order(levels, rows) or straddles(work, revisable.condition):
        return 0
    cdef int32_t* places = <int32_t*>reserve(&work.buffers.new_places, rows.n_keys * 4ULL)
    list_levels(work, rows, levels, &stream, &listed)
    record_order(work, revisable.column, rows, &listed, places)
    store_places(&work.tree.columns[revisable.column], rows, places)
    return 0


cdef inline int32_t revise_orders(Workspace* work, int32_t last_size) except -1 nogil:
    """Draws new orders for the summarized node and those below it, where its rows ask for them.

    Takes and returns the size of the last node on this path that was tested.
    """
    cdef const TreeState* tree = work.tree
    if not TESTED_ROWS <= work.node.size <= last_size // 2:
        return last_size
    cdef uint64_t stream = substream(work.node.seed, -1)
    cdef Py_ssize_t first = next_below(&stream, tree.n_revisable), i
    for i in range(min(tree.n_revisable, work.problem.rules.max_features)):
        poll(work.problem.cancelled)
        revise_order(work, tree.revisable[(first + i) % tree.n_revisable])
    return work.node.size
