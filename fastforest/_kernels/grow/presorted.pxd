"""Grows a node's whole branch from sorted lists, for one number a row and all features drawn.

Its sums are doubles. So it gives the tree that the other paths would, provided that it takes every
node that they would sum in floats, however the table is stored.
It fits full regression trees 1.25 to 1.55x as fast.
"""
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport poll
from ..base.hashing cimport next_below
from ..base.lanes cimport (
    PADDING, WIDE_LANES, Off, On, all_doubles, at_least, double_pair, doubles, larger, largest,
    lowest_bit, padded, pair_of, pair_sum, stay_scalar,
)
from ..base.memory cimport extend, reserve
from ..base.nodes cimport MISSING_RIGHT_BIT
from ..categories.ordering cimport TESTED_ROWS
from ..node.feature_draws cimport MAX_BATCH, Draws, child_seed, draw_batch
from ..node.keys cimport open_candidate
from ..node.state cimport (
    NONE, SQUARED, Candidate, Problem, Row, Rules, Task, Workspace, borrow_items, drawn_weight,
)
from ..node.statistics cimport summarize
from ..split.criteria cimport DOUBLE_TIE_BITS, RULED_OUT
from ..split.sorted_lists cimport (
    SLOT_MASK, list_length, part_list, position_of, score_list, sort_list, term_of,
)
from ..split.sparse cimport list_node
from ..split.splitter cimport PAIRED_TARGETS, hold_keys, open_live
from .partition cimport Split

cdef enum:
    MAX_ROWS = 1024  # 256 was 10% slower, and 2,048 2%
    MIN_DEPTH = 11  # of the tree; in a shallower one, most branches are too short
    MAX_FEATURES = 128
    MAX_LISTS = 2 * MAX_FEATURES  # one a candidate
    MAX_WAITING = 16  # the smaller child is grown first, so few nodes wait
    # Terms keep an ancestor's centre while the mean's square is under 2**this x the best gain.
    OFFSET_BITS = 16
    MIN_LEVELS = 4  # of the branch, to pay for the sort

cdef struct Listed:  # a candidate that varies in the branch's first node
    int32_t feature, order
    int32_t missing_key  # or NONE
    int32_t missing_left
    const int32_t* keys  # by position

cdef struct Branch:  # its arrays are by position in its first node
    const Row* rows
    double_pair* terms
    int32_t* homes  # the start of the node that a row is in
    double* gains
    int32_t n_listed
    Listed listed[MAX_LISTS]

cdef struct ListedNode:
    int32_t start, size, depth, parent
    uint64_t seed
    double totals[2]  # of its rows' terms
    int32_t* lists  # one for each candidate, `stride` apart, and then the numbers of the live ones
    int32_t stride, n_live

cdef struct ListedCut:
    int32_t candidate, n_left


cdef inline int32_t presorted_limit(const Problem* problem) noexcept nogil:
    if not (
        problem.splits_any_pair and problem.labels == NULL and problem.width == 1
        and problem.rules.criterion == SQUARED and not problem.rules.random_cuts
        and problem.rules.max_depth >= MIN_DEPTH
        and problem.rules.max_features == problem.rules.max_features_per_tree <= MAX_FEATURES
    ):
        return 0
    return <int32_t>MAX_ROWS if problem.coded.by_row == NULL else <int32_t>PAIRED_TARGETS


cdef inline bint is_presorted(const Workspace* work, const Task* task) noexcept nogil:
    """Whether the summarized node's branch is grown here."""
    cdef const Rules* rules = &work.problem.rules
    cdef int32_t size = work.node.size
    if size > work.problem.presorted_limit or size == 2 or work.node.two_sided:
        return False
    if work.tree.n_revisable and size >= TESTED_ROWS:
        return False
    return size <= PAIRED_TARGETS or (
        rules.max_depth - task.depth >= MIN_LEVELS and size >> 2 >= rules.min_samples_split
    )


cdef inline int sort_branch(Workspace* work, Branch* branch, ListedNode* node) except -1 nogil:
    """Lists the first node's rows for each candidate that varies."""
    cdef Candidate drawn[MAX_BATCH]
    cdef Candidate candidates[2 * MAX_BATCH]
    cdef Py_ssize_t size = node.size, room = padded(size), n_drawn, index
    cdef int32_t n_features = work.problem.rules.max_features
    cdef Py_ssize_t most = n_features << work.problem.has_missing
    cdef Py_ssize_t list_room = 2 * room + MAX_WAITING * (2 * PADDING + 1)
    cdef const Candidate* candidate
    cdef Draws draws
    branch.gains = <double*>reserve(
        &work.buffers.presorted,
        most * (room * sizeof(double) + (room + list_room) * sizeof(int32_t))
        + room * (sizeof(double_pair) + sizeof(Row) + sizeof(int32_t)),
    )
    branch.terms = <double_pair*>(branch.gains + most * room)
    branch.rows = <Row*>memcpy(branch.terms + room, work.node.rows, size * sizeof(Row))
    branch.homes = <int32_t*>(branch.rows + room)
    cdef int32_t* keys = branch.homes + room
    node.lists, node.stride, node.n_live = keys + most * room, list_length(size), 0
    draws.count = draws.rotation = 0
    if work.problem.coded.by_row != NULL:
        list_node(work)
    while draws.count < n_features:
        draw_batch(work, &draws, min(<int32_t>MAX_BATCH, n_features - draws.count))
        n_drawn = open_live(&draws, drawn)
        for index in range(hold_keys(work, drawn, n_drawn, candidates)):
            candidate = &candidates[index]
            branch.listed[node.n_live] = Listed(
                candidate.feature, candidate.order, candidate.missing_key, candidate.missing_left,
                <int32_t*>memcpy(keys + node.n_live * room, candidate.keys, size * sizeof(int32_t)),
            )
            sort_list(
                candidate.keys, size, borrow_items(work, 2 * size),
                node.lists + node.n_live * node.stride,
            )
            node.n_live += 1
    branch.n_listed = node.n_live
    for index in range(node.n_live):
        live_of(branch, node)[index] = index
    return 0


cdef inline int32_t* live_of(const Branch* branch, const ListedNode* node) noexcept nogil:
    return node.lists + branch.n_listed * node.stride


cdef inline void drop_constants(const Branch* branch, ListedNode* node) noexcept nogil:
    """Also drops a candidate whose missing rows come first, once it has none: it has a twin."""
    cdef int32_t* live = live_of(branch, node)
    cdef const int32_t* entries
    cdef int32_t n_live = 0, index, candidate
    for index in range(node.n_live):
        live[n_live] = candidate = live[index]
        entries = node.lists + candidate * node.stride
        n_live += (entries[node.size - 1] > entries[0] | SLOT_MASK) & (
            (entries[0] <= SLOT_MASK) | (not branch.listed[candidate].missing_left)
        )
    node.n_live = n_live


cdef inline bint centre_terms(
    const Workspace* work, Branch* branch, ListedNode* node, const int32_t* entries
) noexcept nogil:
    """Centres and scales the node's targets. Returns False if they are all equal."""
    cdef const double* weights = work.tree.weights
    cdef double origin = branch.rows[position_of(entries[0])].value
    cdef double total = 0, spread = 0, weight = 0, own, step
    cdef const Row* row
    cdef Py_ssize_t i
    for i in range(node.size):
        row = &branch.rows[position_of(entries[i])]
        own, step = drawn_weight(weights, row), row.value - origin
        weight += own
        total += own * step
        spread = max(spread, abs(step))
        stay_scalar()
    if spread == 0:
        return False
    cdef double scale = 1 / max(spread, 1e-300), centre = total / weight
    for i in range(node.size):
        row = &branch.rows[position_of(entries[i])]
        own = drawn_weight(weights, row)
        branch.terms[position_of(entries[i])] = pair_of(
            own, (row.value - origin - centre) * scale * own
        )
        stay_scalar()
    node.totals[0], node.totals[1] = weight, 0
    return True


cdef inline int32_t draw_order(
    const Branch* branch, int32_t candidate, int32_t rotation, bint contends
) noexcept nogil:
    """Least for the contender that the node draws first; see `open_draws`. It is the low half."""
    cdef int32_t order = (branch.listed[candidate].order - 2 * rotation) & (MAX_LISTS - 1)
    return (contends == 0) << 30 | order << 16 | candidate


cdef inline double score_lists(
    const Workspace* work, Branch* branch, const ListedNode* node, doubles* tops
) noexcept nogil:
    """Fills each live candidate's gains and its vector of `tops`, and returns the best gain."""
    cdef const int32_t* live = live_of(branch, node)
    cdef int32_t least_rows = work.problem.rules.min_samples_leaf, size = node.size, index
    cdef double weight = node.totals[0], mean = node.totals[1] / weight
    cdef doubles top = all_doubles(RULED_OUT), own
    cdef const double_pair* terms = branch.terms
    cdef const int32_t* entries
    cdef double* gains
    for index in range(node.n_live):
        entries = node.lists + live[index] * node.stride
        gains = branch.gains + live[index] * padded(size)
        if least_rows > 1:
            own = score_list(entries, size, terms, weight, mean, least_rows, gains, <On*>NULL)
        else:
            own = score_list(entries, size, terms, weight, mean, least_rows, gains, <Off*>NULL)
        tops[index], top = own, larger(top, own)
    return largest(top)


cdef inline ListedCut search_lists(
    const Workspace* work, Branch* branch, ListedNode* node
) noexcept nogil:
    """The best cut. It has no rows on the left if the node is to be a leaf."""
    cdef doubles tops[MAX_LISTS]
    cdef const int32_t* live = live_of(branch, node)
    cdef const int32_t* entries = node.lists + live[0] * node.stride
    cdef double target = branch.rows[position_of(entries[0])].value, best, offset
    cdef bint needs_centre = (node.totals[0] == 0) | (  # or it may be pure, which centring tells
        (target == branch.rows[position_of(entries[1])].value)
        & (target == branch.rows[position_of(entries[node.size - 1])].value)
    )
    drop_constants(branch, node)
    while True:
        if needs_centre and not centre_terms(work, branch, node, entries):
            return ListedCut(0, 0)
        best = score_lists(work, branch, node, tops)
        if best < 0:
            return ListedCut(0, 0)
        offset = abs(node.totals[1] / node.totals[0]) + 1e-5  # lest gains tie with zero
        if needs_centre or best * (1 << OFFSET_BITS) > offset * offset:
            break
        needs_centre = True
    cdef doubles floor = all_doubles(
        max(0.0, best - best * (1.0 / (1ULL << DOUBLE_TIE_BITS)) - 1e-26)
    )
    cdef uint64_t stream = node.seed
    cdef int32_t rotation = next_below(&stream, work.problem.rules.max_features)
    cdef int32_t first = INT32_MAX, index, at = 0
    for index in range(node.n_live):
        first = min(first, draw_order(branch, live[index], rotation, at_least(tops[index], floor)))
    first &= SLOT_MASK
    cdef const doubles* gains = <const doubles*>(branch.gains + first * padded(node.size))
    while not at_least(gains[at], floor):
        at += 1
    return ListedCut(first, at * WIDE_LANES + 1 + lowest_bit(at_least(gains[at], floor)))


cdef inline int record_split(
    Workspace* work, const Branch* branch, const ListedNode* node, const Listed* listed,
    const int32_t* entries, int32_t n_left,
) except -1 nogil:
    """As `apply_best_cut` does, from the winner's list."""
    cdef Split* split = <Split*>extend(&work.buffers.splits, sizeof(Split))
    cdef uint32_t below = position_of(entries[n_left - 1]), above = position_of(entries[n_left])
    cdef int32_t surplus = 2 * n_left - node.size, i
    if work.tree.merged != NULL:
        surplus = 0
        for i in range(node.size):
            surplus += work.tree.merged[branch.rows[position_of(entries[i])].id] * (
                1 if i < n_left else -1
            )
    cdef bint missing_left = surplus > 0
    if listed.missing_key != NONE and listed.missing_key == listed.keys[
        position_of(entries[0 if listed.missing_left else node.size - 1])
    ]:
        missing_left = listed.missing_left
    split.position, split.parent, split.place = node.start + n_left, node.parent, 0.5
    split.feature = listed.feature | <uint32_t>(not missing_left) << MISSING_RIGHT_BIT
    split.below, split.above = listed.keys[below], listed.keys[above]
    if split.above == listed.missing_key:
        split.below, split.above, split.place = NONE, NONE, INFINITY
    elif not work.problem.coded.features[listed.feature].keys_give_values:
        split.below, split.above = branch.rows[below].id, branch.rows[above].id
    return 0


cdef inline void enter_rows(
    Branch* branch, ListedNode* node, const int32_t* entries
) noexcept nogil:
    """Gives a child its rows, and their totals."""
    cdef double_pair totals = pair_of(0, 0)
    cdef const double_pair* terms = branch.terms
    cdef int32_t* homes = branch.homes
    cdef int32_t start = node.start, i
    for i in range(node.size):
        totals = pair_sum(totals, term_of(terms, entries + i))
        homes[position_of(entries[i])] = start
    (<double_pair*>node.totals)[0] = totals


cdef inline int split_pair(
    Workspace* work, Branch* branch, const ListedNode* node, const int32_t* entries,
    const int32_t* live, int32_t n_live,
) except -1 nogil:
    """Two rows need no lists of their own: the first candidate drawn that parts them wins."""
    cdef uint32_t one = position_of(entries[0]), other = position_of(entries[1])
    cdef uint64_t stream = node.seed
    cdef int32_t rotation = next_below(&stream, work.problem.rules.max_features)
    cdef int32_t first = INT32_MAX, index
    cdef int32_t pair[2]
    cdef const int32_t* keys
    for index in range(n_live):
        keys = branch.listed[live[index]].keys
        first = min(first, draw_order(branch, live[index], rotation, keys[one] != keys[other]))
    if first >> 30 or branch.rows[one].value == branch.rows[other].value:
        return 0
    cdef const Listed* listed = &branch.listed[first & SLOT_MASK]
    cdef int swapped = listed.keys[one] > listed.keys[other]
    pair[0], pair[1] = entries[swapped], entries[1 - swapped]
    branch.homes[position_of(pair[1])] += 1
    return record_split(work, branch, node, listed, pair, 1)


cdef inline int split_node(Workspace* work, Branch* branch, ListedNode* node) except -1 nogil:
    """Replaces the node by those of its children that need a search, and returns how many."""
    cdef const Rules* rules = &work.problem.rules
    cdef ListedCut cut = search_lists(work, branch, node)
    if cut.n_left == 0:
        return 0
    cdef int32_t* live = live_of(branch, node)
    cdef const int32_t* entries = node.lists + cut.candidate * node.stride
    if branch.listed[cut.candidate].missing_left and entries[cut.n_left - 1] <= SLOT_MASK:
        cut = ListedCut(cut.candidate - 1, node.size - cut.n_left)  # missing rows alone go right
        entries -= node.stride
    record_split(work, branch, node, &branch.listed[cut.candidate], entries, cut.n_left)
    # The larger child keeps the node's lists, and the smaller moves out to the room after them.
    cdef int32_t start = node.start, size = node.size, depth = node.depth + 1, n_searched = 0, i
    cdef int32_t side, offset, larger_side = 2 * cut.n_left < size
    cdef uint64_t seed = node.seed
    cdef ListedNode* child
    for i in range(2):
        child, side = node + i, larger_side ^ i
        offset = cut.n_left & -side
        child.start, child.size = start + offset, size - cut.n_left if side else cut.n_left
        child.depth, child.parent, child.seed = depth, start + cut.n_left, child_seed(seed, side)
        enter_rows(branch, child, entries + offset)
        if child.size < rules.min_samples_split or depth >= rules.max_depth:
            continue
        if child.size == 2:
            split_pair(work, branch, child, entries + offset, live, node.n_live)
        n_searched += child.size > 2
    if n_searched == 0:
        return 0
    cdef int32_t* lists = node.lists
    cdef int32_t* moved = live + branch.n_listed
    cdef int32_t stride = node.stride, n_moved = child.size, home = node.start
    child.lists, child.stride, child.n_live = moved, list_length(n_moved), node.n_live
    cdef int32_t* moved_live = live_of(branch, child)
    for i in range(node.n_live):
        moved_live[i] = live[i]
        part_list(
            lists + live[i] * stride, size, branch.homes, home,
            moved + live[i] * list_length(n_moved), n_moved,
        )
    return n_searched


cdef inline int grow_presorted(Workspace* work, const Task* task) except -1 nogil:
    """Appends the splits of the summarized node's branch, and puts its rows in leaf order."""
    cdef ListedNode waiting[MAX_WAITING]
    cdef Branch branch
    cdef int32_t size = work.node.size, n_waiting = 1, i
    poll(work.problem.cancelled)
    waiting.start, waiting.size, waiting.depth = task.start, size, task.depth
    waiting.parent, waiting.seed, waiting.totals[0] = task.parent, task.seed, 0
    sort_branch(work, &branch, waiting)
    if branch.n_listed == 0:
        return 0
    for i in range(size):
        branch.homes[i] = task.start
    while n_waiting:
        work.counters.presorted_nodes += 1
        n_waiting += split_node(work, &branch, &waiting[n_waiting - 1]) - 1
    cdef int32_t* placed = <int32_t*>memset(branch.gains, 0, size * sizeof(int32_t)) - task.start
    for i in range(size):
        work.tree.rows[branch.homes[i] + placed[branch.homes[i]]] = branch.rows[i]
        placed[branch.homes[i]] += 1
    return 0
