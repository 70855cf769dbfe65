"""Finds a node's best cut: draws its features, and sends each batch down the path that suits it."""
from libc.stdint cimport int32_t, uint32_t

from ..base.arrays cimport poll
from ..base.lanes cimport doubles, floats, lowest_bit, padded
from ..base.memory cimport reserve
from ..encoding.ranks cimport Feature
from .absolute cimport build_ladders, search_absolute
from .all_pairs cimport search_all_pairs
from .bounds cimport refine_bins
from .criteria cimport DOUBLE_TIE_BITS, forget_best, offer
from .draws cimport MAX_BATCH, Draws, close_draws, draw_batch, note_constant, open_draws
from .few_rows cimport FEW_ROWS, search_few_rows
from .filling cimport CHUNK, fill_histograms
from .histogram cimport (
    Histograms,
    cell_width,
    choose_bins,
    open_histograms,
    score_edges,
    wanted_bins,
)
from .keys cimport add_missing_first, gather_keys, open_slot, put_missing_last
from .random_cuts cimport clamp_to_cut, rank_if_coarse
from .scan cimport search_sorted
from .sparse cimport expand_keys, list_node, search_stored
from .state cimport ABSOLUTE, SQUARED, Problem, Rules, Slot, Summary, Workspace

cdef enum:
    # All pairs beats a histogram up to here; a quarter more or less changed under 2%.
    PAIRED_TARGETS = 64
    PAIRED_LABELS = 96
    # In a node of nearly one class it wins with this many candidates, while float32 is exact.
    PAIRED_CANDIDATES = 56
    PAIRED_WEIGHT = 4096
    KEY_BUDGET = 1 << 20  # keys held at once; a quarter of it was up to 7% slower
    MIN_HELD = 8  # a node so large that fewer features' keys fit is streamed
    CELL_BUDGET = 1 << 15  # entries of histogram cells, to stay in the L2 cache
    PAIR_BATCH = 2  # features read at once for two rows, where the first that varies wins

cdef enum Path:
    FEW, ALL_PAIRS, HISTOGRAM, STREAMED, SORTED, MEDIANS, STORED


cdef inline Py_ssize_t held_features(const Workspace* work) noexcept nogil:
    """Parting the root takes a key for each of its rows, so there is room for that many anyway."""
    return max(<int32_t>KEY_BUDGET, work.sapling.n_rows) // work.node.size


cdef inline Path choose_path(const Workspace* work) noexcept nogil:
    cdef const Summary* node = &work.node
    cdef const Problem* problem = work.problem
    cdef bint is_sparse = problem.coded.by_row != NULL
    cdef int32_t limit = problem.rules.all_pairs_limit
    if limit < 0:
        limit = PAIRED_LABELS if node.has_labels else PAIRED_TARGETS
    if node.size <= min(limit, <int32_t>FEW_ROWS) and problem.reads_plainly and node.fits_floats:
        return FEW
    if node.takes_any_cut:
        return ALL_PAIRS
    if node.criterion == ABSOLUTE:
        return MEDIANS
    if node.two_sided:
        return SORTED
    if node.size <= limit:
        return ALL_PAIRS
    if is_sparse:
        return HISTOGRAM if problem.has_missing else STORED
    if (
        node.n_candidates <= min(limit, <int32_t>PAIRED_CANDIDATES)
        and node.weight <= PAIRED_WEIGHT and work.sapling.weights == NULL
    ):
        return ALL_PAIRS
    if node.criterion != SQUARED or problem.rules.random_cuts:
        return HISTOGRAM
    if held_features(work) < min(<int32_t>MIN_HELD, problem.rules.max_features):
        return STREAMED
    return HISTOGRAM


cdef inline int batch_limit(const Workspace* work, Path path) noexcept nogil:
    cdef const Summary* node = &work.node
    cdef Py_ssize_t limit = MAX_BATCH
    if node.takes_any_cut:
        return PAIR_BATCH if path == FEW else 1
    if node.is_monotonic:
        return 1
    if path in (FEW, ALL_PAIRS, STORED):
        return MAX_BATCH
    if path != STREAMED:
        limit = min(limit, max(<Py_ssize_t>2, held_features(work)))
    if path == HISTOGRAM:
        limit = min(limit, CELL_BUDGET // (wanted_bins(node) * cell_width(node)))
    elif path == STREAMED:  # another batch means reading the rows again, so spend more
        limit = min(limit, 8 * CELL_BUDGET // (wanted_bins(node) * cell_width(node)))
    return max(limit, <Py_ssize_t>1)


cdef inline bint varies(Workspace* work, const Slot* slot) noexcept nogil:
    if slot.low == slot.high:
        note_constant(work, slot.feature)
    return slot.low != slot.high


cdef inline int search_histograms(
    Workspace* work, Slot* slots, int n_slots, bint streamed
) except -1 nogil:
    cdef Histograms bins
    cdef int index
    bins.slots, bins.n_slots, bins.streamed = slots, n_slots, streamed
    open_histograms(work, &bins)
    fill_histograms(work, &bins)
    score_edges(work, &bins)
    for index in range(n_slots):
        if slots[index].shift > 0 and slots[index].low < slots[index].high:
            refine_bins(work, &bins, &slots[index])
    return 0


cdef inline int search_streamed(Workspace* work, const Slot* drawn, int n_drawn) except -1 nogil:
    """Bins span each column's whole range, which is known before its keys are read."""
    cdef Slot slots[2 * MAX_BATCH]
    cdef int32_t* keys = <int32_t*>reserve(
        &work.buffers.keys, 2 * n_drawn * CHUNK * sizeof(int32_t)
    )
    cdef int32_t wanted = wanted_bins(&work.node)
    cdef const Feature* feature
    cdef Slot* slot = slots
    cdef int index, side, n_varying = 0
    for index in range(n_drawn):
        feature = &work.problem.coded.features[drawn[index].feature]
        for side in range(1 + feature.has_missing):
            slot[0] = drawn[index]
            slot.keys = keys + (slot - slots) * CHUNK
            slot.order += side
            slot.missing_left = side
            if feature.has_missing and not side:
                slot.missing_key = feature.n_keys
                choose_bins(slot, 1, feature.n_keys, wanted)
            else:
                choose_bins(slot, 0, feature.n_keys - 1, wanted)
            slot += 1
    search_histograms(work, slots, slot - slots, True)
    work.best.slot.keys = NULL
    for index in range(slot - slots):
        n_varying += varies(work, &slots[index])
    return n_varying


cdef inline int hold_keys(Workspace* work, Slot* drawn, int n_drawn, Slot* slots) except -1 nogil:
    """Reads the whole node's keys, and fills `slots` with the features that vary."""
    cdef Py_ssize_t stride = padded(work.node.size)
    cdef int32_t* keys = <int32_t*>reserve(
        &work.buffers.keys, (n_drawn << work.problem.has_missing) * stride * sizeof(int32_t)
    )
    cdef bint random_cuts = work.problem.rules.random_cuts, has_missing
    cdef Slot* slot
    cdef int index, n_slots = 0
    for index in range(n_drawn):
        drawn[index].keys = keys + index * stride
        if work.problem.coded.by_row != NULL:
            expand_keys(work, &drawn[index])
    if work.problem.coded.by_row == NULL:
        gather_keys(work, 0, work.node.size, drawn, n_drawn)
    for index in range(n_drawn):
        if random_cuts:
            rank_if_coarse(work, &drawn[index])
        if not varies(work, &drawn[index]):
            continue
        slot = &slots[n_slots]
        slot[0] = drawn[index]
        has_missing = work.problem.has_missing and put_missing_last(work, slot)
        if random_cuts and slot.low < slot.high:
            clamp_to_cut(work, slot)
        if has_missing:
            add_missing_first(slot, slot + 1, keys + (n_drawn + index) * stride, work.node.size)
        n_slots += 1 + has_missing
    return n_slots


cdef inline int search_binned(Workspace* work, Slot* slots, int n_slots) except -1 nogil:
    """A deviance has no bound, so it needs a bin for every key, or else a sort."""
    cdef int32_t wanted = wanted_bins(&work.node)
    cdef int index, n_binned = 0
    if work.node.criterion != SQUARED:
        wanted = max(<Py_ssize_t>wanted, CELL_BUDGET // MIN_HELD // cell_width(&work.node))
        wanted = max(1, min(wanted, work.node.size // 2))
    for index in range(n_slots):
        choose_bins(&slots[index], slots[index].low, slots[index].high, wanted)
        if slots[index].shift > 0 and work.node.criterion != SQUARED:
            search_sorted(work, &slots[index])
        else:
            slots[n_binned] = slots[index]
            n_binned += 1
    if n_binned:
        search_histograms(work, slots, n_binned, False)
    return 0


cdef inline int search_batch(Workspace* work, Path path, const Draws* draws) except -1 nogil:
    """Offers the best cut of the draws. Returns zero if none of them varies."""
    cdef Slot drawn[MAX_BATCH]
    cdef Slot slots[2 * MAX_BATCH]
    cdef uint32_t live = draws.live
    cdef int n_drawn = 0, n_slots = 0, index
    while live:
        open_slot(&drawn[n_drawn], draws.features[lowest_bit(live)], draws.first + lowest_bit(live))
        n_drawn += 1
        live &= live - 1
    if work.node.is_monotonic:
        work.node.direction = work.problem.monotonic[drawn[0].feature]
    if path == STREAMED:
        return search_streamed(work, drawn, n_drawn)
    if path == STORED:
        for index in range(n_drawn):
            search_stored(work, &drawn[index])
            n_slots += varies(work, &drawn[index])
        return n_slots
    n_slots = hold_keys(work, drawn, n_drawn, slots)
    if n_slots == 0:
        return 0
    if work.node.takes_any_cut:
        offer(work, slots, slots.low, 0, DOUBLE_TIE_BITS)
    elif path == ALL_PAIRS and work.node.fits_floats:
        search_all_pairs(work, slots, n_slots, <const floats*>NULL)
    elif path == ALL_PAIRS:
        search_all_pairs(work, slots, n_slots, <const doubles*>NULL)
    elif path == HISTOGRAM:
        search_binned(work, slots, n_slots)
    else:
        for index in range(n_slots):
            poll(work.problem.cancelled)
            if path == MEDIANS:
                search_absolute(work, &slots[index])
            else:
                search_sorted(work, &slots[index])
    return n_slots


cdef inline int search_draws(Workspace* work, Path path, const Draws* draws) except -1 nogil:
    """Returns whether any of them varies."""
    if not draws.live:
        return False
    work.best.slot.keys = NULL  # about to be overwritten
    if path == FEW:
        return search_few_rows(work, draws)
    return search_batch(work, path, draws) > 0


cdef inline int search_decisive(Workspace* work, Path path, Draws* draws) except -1 nogil:
    """Searches the categories that decide among many classes, whether they were drawn or not.

    Parting 100 classes takes many cuts of one column, and a node that lacks it scatters the rows.
    Drawn like any other, such a column explained 0.31 of the variance, and as one-hot columns 0.56.
    """
    cdef int32_t i
    for i in range(work.sapling.n_decisive):
        draws.first, draws.count = draws.count, draws.count + 1
        draws.features[0], draws.live = work.sapling.decisive[i], 1
        search_draws(work, path, draws)
    return 0


cdef inline int find_best_cut(Workspace* work) except -1 nogil:
    """Fills `work.best` for the summarized node, and returns whether any cut is allowed.

    As in scikit-learn, constant features count toward `max_features`, but drawing goes on until
    one varies.
    """
    cdef const Rules* rules = &work.problem.rules
    cdef Path path = choose_path(work)
    cdef int32_t limit = batch_limit(work, path)
    cdef int32_t wanted = 1 if work.node.takes_any_cut else rules.max_features
    cdef bint any_varies = False
    cdef Draws draws
    open_draws(work, &draws)
    forget_best(&work.best)
    if work.problem.coded.by_row != NULL:
        list_node(work)
    if path == MEDIANS:
        build_ladders(work)
    while draws.count < (wanted if any_varies else rules.max_features_per_tree):
        poll(work.problem.cancelled)
        if work.node.takes_any_cut:  # the first that varies wins, however many are drawn
            wanted = min(draws.count + limit, rules.max_features_per_tree)
        draw_batch(work, &draws, max(1, min(limit, wanted - draws.count)))
        any_varies |= search_draws(work, path, &draws)
    close_draws(work, &draws)
    if work.sapling.n_decisive and draws.count < rules.max_features_per_tree:
        search_decisive(work, path, &draws)
    return work.best.gain >= 0
