"""Finds a node's best cut: draws its features, and sends each batch down the path that suits it."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from ..base.arrays cimport poll
from ..base.lanes cimport doubles, floats, lowest_bit, padded
from ..encoding.ranks cimport Feature
from ..node.feature_draws cimport (
    MAX_BATCH, Draws, close_draws, draw_batch, note_constant, open_draws,
)
from ..node.keys cimport add_missing_first, gather_keys, open_candidate, put_missing_last
from ..node.state cimport (
    ABSOLUTE, ALL_PAIRS, FEW_ROWS, HISTOGRAM, LABEL_SETS, MANY_TARGETS, MEDIANS, N_PATHS, SORTED,
    SPARSE, SQUARED, STREAMED, SUBTRACTED, Candidate, NodeStats, Path, Problem, Rules, Workspace,
    borrow_keys,
)
from ..relabel.limits cimport clamp_candidates
from .absolute cimport search_absolute, sort_targets
from .all_pairs cimport search_all_pairs
from .bounds cimport refine_bins
from .criteria cimport DOUBLE_TIE_BITS, offer_cut, reset_best
from .few_rows cimport MAX_FEW_ROWS, search_few_rows
from .filling cimport CHUNK, fill_histograms
from .histogram cimport (
    Histograms, accumulate_bins, cell_width, choose_bins, open_cells, open_table, score_edges,
    wanted_bins,
)
from .label_sets cimport search_label_sets
from .many_targets cimport list_deviations, search_many_targets
from .random_cuts cimport clamp_to_cut, rank_if_coarse
from .scan cimport search_sorted
from .sparse cimport expand_keys, list_node, search_sparse
from .subtraction cimport fill_cells, open_binned, review_cost, subtracts, tabulate_cells

cdef enum:
    # All pairs beats a histogram up to this many rows; a quarter more or less changed under 2%.
    PAIRED_TARGETS = 64
    PAIRED_LABELS = 96
    # It also wins in a node of nearly one class, up to this many cuts and this much weight.
    PAIRED_CUTS = 56
    PAIRED_WEIGHT = 4096
    KEY_BUDGET = 1 << 20  # keys held at once; a quarter of it was up to 7% slower
    MIN_HELD = 8  # a node so large that fewer features' keys fit is streamed
    CELL_BUDGET = 1 << 15  # entries of histogram cells, to stay in the L2 cache
    MANY_CLASSES = 12  # an output, on average; fewer are faster as one-hot targets
    WEIGHTED_ENTROPY_CLASSES = 4  # likewise, where logarithms cannot be looked up
    # A scan across the targets is the fastest from this many on, up to so many rows for each
    # target squared, and while the node's deviations fit this many doubles.
    MIN_TARGETS = 6
    SCANNED_ROWS = 16
    DEVIATION_BUDGET = 1 << 23
    PAIR_BATCH = 2  # features read at once in a node of two rows


cdef inline Py_ssize_t held_features(const Workspace* work) noexcept nogil:
    """How many features' keys fit the budget. One always does, since a partition needs it."""
    return max(work.problem.key_budget, work.tree.n_rows) // work.node.size


cdef inline Path path_for_outputs(const Workspace* work, bint is_sparse) noexcept nogil:
    """The path for several outputs, or N_PATHS if they are too few to need their own."""
    cdef const NodeStats* node = &work.node
    cdef const Problem* problem = work.problem
    cdef Py_ssize_t width = problem.width
    cdef Py_ssize_t least_classes = MANY_CLASSES
    if node.criterion != SQUARED:
        least_classes = 0 if work.tree.weights == NULL else WEIGHTED_ENTROPY_CLASSES
    if problem.label_sets != NULL and width >= least_classes * problem.n_outputs:
        return LABEL_SETS
    if node.criterion != SQUARED or width < MIN_TARGETS or is_sparse:
        return N_PATHS
    if node.size <= min(SCANNED_ROWS * width * width, DEVIATION_BUDGET // width):
        return MANY_TARGETS
    return N_PATHS


cdef inline Path choose_path(const Workspace* work) noexcept nogil:
    cdef const NodeStats* node = &work.node
    cdef const Problem* problem = work.problem
    cdef bint is_sparse = problem.coded.by_row != NULL
    cdef int32_t limit = problem.all_pairs_limit
    cdef Path path
    if limit < 0:
        limit = PAIRED_LABELS if node.has_labels else PAIRED_TARGETS
    if problem.labels == NULL and problem.width > 1 and not (node.takes_any_cut or node.two_sided):
        path = path_for_outputs(work, is_sparse and node.size > limit)
        if path != N_PATHS and problem.all_pairs_limit < 0:
            return path
    if problem.has_plain_keys and node.fits_floats and node.size <= min(limit, <int>MAX_FEW_ROWS):
        return FEW_ROWS
    if node.takes_any_cut:
        return ALL_PAIRS
    if node.criterion == ABSOLUTE:
        return MEDIANS
    if node.two_sided:
        return SORTED
    if node.size <= limit:
        return ALL_PAIRS
    if is_sparse:
        return HISTOGRAM if problem.has_missing or problem.clamps_keys else SPARSE
    if (
        node.n_cuts <= min(limit, <int32_t>PAIRED_CUTS)
        and node.weight <= PAIRED_WEIGHT and work.tree.weights == NULL
    ):
        return ALL_PAIRS
    if node.criterion != SQUARED or problem.rules.random_cuts or problem.clamps_keys:
        return HISTOGRAM
    if subtracts(work):
        return SUBTRACTED
    if held_features(work) < min(<int32_t>MIN_HELD, problem.rules.max_features):
        return STREAMED
    return HISTOGRAM


cdef inline int batch_limit(const Workspace* work, Path path) noexcept nogil:
    cdef const NodeStats* node = &work.node
    cdef Py_ssize_t limit = MAX_BATCH
    if node.takes_any_cut:
        return PAIR_BATCH if path == FEW_ROWS else 1
    if node.is_monotonic:
        return 1
    if path in (FEW_ROWS, ALL_PAIRS, SPARSE, SUBTRACTED):
        return MAX_BATCH
    if path != STREAMED:
        limit = min(limit, max(<Py_ssize_t>2, held_features(work)))
    if path == HISTOGRAM:
        limit = min(limit, CELL_BUDGET // (wanted_bins(node) * cell_width(node)))
    elif path == STREAMED:  # another batch means reading the rows again, so spend more
        limit = min(limit, 8 * CELL_BUDGET // (wanted_bins(node) * cell_width(node)))
    return max(limit, <Py_ssize_t>1)


cdef inline bint varies(Workspace* work, const Candidate* candidate) noexcept nogil:
    if candidate.low == candidate.high:
        note_constant(work, candidate.feature)
    return candidate.low != candidate.high


cdef inline int search_table(Workspace* work, const Histograms* bins) except -1 nogil:
    """The best edge's candidate is refined first, as it is the likeliest to raise the floor."""
    cdef int first = score_edges(work, bins), index
    cdef Candidate* candidate
    for index in range(bins.n_candidates):
        candidate = &bins.candidates[first if index == 0 else 0 if index == first else index]
        if candidate.shift > 0 and candidate.low < candidate.high:
            refine_bins(work, bins, candidate)
    return 0


cdef inline int search_histograms(
    Workspace* work, Candidate* candidates, int n_candidates, bint streamed
) except -1 nogil:
    cdef Histograms bins
    bins.candidates, bins.n_candidates, bins.streamed = candidates, n_candidates, streamed
    open_table(work, &bins)
    open_cells(work, &bins)
    fill_histograms(work, &bins)
    accumulate_bins(&work.node, &bins)
    return search_table(work, &bins)


cdef inline int search_streamed(
    Workspace* work, const Candidate* drawn, int n_drawn
) except -1 nogil:
    """Histograms for a node too large to hold its keys, which are read a chunk at a time.

    The node's range of keys is not known yet, so the bins span the whole column's.
    """
    cdef Candidate candidates[2 * MAX_BATCH]
    cdef int32_t* keys = borrow_keys(work, 2 * n_drawn * CHUNK)
    cdef int32_t wanted = wanted_bins(&work.node)
    cdef const Feature* feature
    cdef Candidate* candidate = candidates
    cdef int index, side, n_varying = 0
    for index in range(n_drawn):
        feature = &work.problem.coded.features[drawn[index].feature]
        for side in range(1 + feature.has_missing):
            candidate[0] = drawn[index]
            candidate.keys = keys + (candidate - candidates) * CHUNK
            candidate.order += side
            candidate.missing_left = side
            if feature.has_missing and not side:
                candidate.missing_key = feature.n_keys
                choose_bins(candidate, 1, feature.n_keys, wanted)
            else:
                choose_bins(candidate, 0, feature.n_keys - 1, wanted)
            candidate += 1
    search_histograms(work, candidates, candidate - candidates, True)
    work.best.candidate.keys = NULL
    for index in range(candidate - candidates):
        n_varying += varies(work, &candidates[index])
    return n_varying


cdef inline int search_subtracted(Workspace* work, Candidate* drawn, int* n_drawn) except -1 nogil:
    """Histograms from the node's kept cells. It leaves in `drawn` those that have no bins."""
    cdef Candidate candidates[2 * MAX_BATCH]
    cdef Histograms bins
    cdef int index, n_opened, n_left = 0
    bins.candidates, bins.n_candidates, bins.streamed = candidates, 0, True
    for index in range(n_drawn[0]):
        drawn[index].keys = borrow_keys(work, CHUNK)
        n_opened = open_binned(work, &drawn[index], candidates + bins.n_candidates)
        if n_opened == 0:
            drawn[n_left] = drawn[index]
            n_left += 1
        elif varies(work, candidates + bins.n_candidates):
            bins.n_candidates += n_opened
    n_drawn[0] = n_left
    if bins.n_candidates:
        open_table(work, &bins)
        tabulate_cells(work, &bins)
        search_table(work, &bins)
        work.best.candidate.keys = NULL
    return bins.n_candidates


cdef inline int hold_keys(
    Workspace* work, Candidate* drawn, int n_drawn, Candidate* candidates
) except -1 nogil:
    """Reads the whole node's keys, and fills `candidates` with the features that vary."""
    cdef Py_ssize_t stride = padded(work.node.size)
    cdef int32_t* keys = borrow_keys(work, (n_drawn << work.problem.has_missing) * stride)
    cdef bint random_cuts = work.problem.rules.random_cuts, has_missing
    cdef Candidate* candidate
    cdef int index, n_candidates = 0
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
        candidate = &candidates[n_candidates]
        candidate[0] = drawn[index]
        has_missing = work.problem.has_missing and put_missing_last(work, candidate)
        if random_cuts and candidate.low < candidate.high:
            clamp_to_cut(work, candidate)
        if has_missing:
            add_missing_first(candidate, keys + (n_drawn + index) * stride, work.node.size)
        n_candidates += 1 + has_missing
    return n_candidates


cdef inline int search_binned(
    Workspace* work, Candidate* candidates, int n_candidates
) except -1 nogil:
    """Histograms of held keys. A deviance has no bound inside a bin, so it sorts if keys share."""
    cdef int32_t wanted = wanted_bins(&work.node)
    cdef int index, n_binned = 0
    if work.node.criterion != SQUARED:
        wanted = max(<Py_ssize_t>wanted, CELL_BUDGET // MIN_HELD // cell_width(&work.node))
        wanted = max(1, min(wanted, work.node.size // 2))
    for index in range(n_candidates):
        choose_bins(&candidates[index], candidates[index].low, candidates[index].high, wanted)
        if candidates[index].shift > 0 and work.node.criterion != SQUARED:
            search_sorted(work, &candidates[index])
        else:
            candidates[n_binned] = candidates[index]
            n_binned += 1
    if n_binned:
        search_histograms(work, candidates, n_binned, False)
    return 0


cdef inline int open_live(const Draws* draws, Candidate* drawn) noexcept nogil:
    """Makes a candidate of each draw that is not known to be constant, and returns how many."""
    cdef uint32_t live = draws.live
    cdef int n_drawn = 0, index
    while live:
        index = lowest_bit(live)
        open_candidate(&drawn[n_drawn], draws.features[index], draws.first + index)
        n_drawn += 1
        live &= live - 1
    return n_drawn


cdef inline int search_batch(Workspace* work, Path path, const Draws* draws) except -1 nogil:
    """As `search_draws`, on any path but FEW_ROWS. Returns how many candidates vary."""
    cdef Candidate drawn[MAX_BATCH]
    cdef Candidate candidates[2 * MAX_BATCH]
    cdef int n_drawn = open_live(draws, drawn), n_subtracted = 0, n_candidates = 0, index
    if work.node.is_monotonic:
        work.node.direction = work.problem.monotonic[drawn[0].feature]
    if path == SUBTRACTED:
        n_subtracted = search_subtracted(work, drawn, &n_drawn)
        if n_drawn == 0:
            return n_subtracted
        path = STREAMED if held_features(work) < n_drawn else HISTOGRAM
    if path == STREAMED:
        return n_subtracted + search_streamed(work, drawn, n_drawn)
    if path == SPARSE:
        for index in range(n_drawn):
            search_sparse(work, &drawn[index])
            n_candidates += varies(work, &drawn[index])
        return n_candidates
    n_candidates = hold_keys(work, drawn, n_drawn, candidates)
    if work.problem.clamps_keys:
        n_candidates = clamp_candidates(work, candidates, n_candidates)
    if n_candidates == 0:
        return n_subtracted
    if work.node.takes_any_cut:
        offer_cut(work, candidates, candidates.low, 0, DOUBLE_TIE_BITS)
    elif path == ALL_PAIRS and work.node.fits_floats:
        search_all_pairs(work, candidates, n_candidates, <const floats*>NULL)
    elif path == ALL_PAIRS:
        search_all_pairs(work, candidates, n_candidates, <const doubles*>NULL)
    elif path == HISTOGRAM:
        search_binned(work, candidates, n_candidates)
    else:
        for index in range(n_candidates):
            poll(work.problem.cancelled)
            if path == MEDIANS:
                search_absolute(work, &candidates[index])
            elif path == MANY_TARGETS:
                search_many_targets(work, &candidates[index])
            elif path == LABEL_SETS:
                search_label_sets(work, &candidates[index])
            else:
                search_sorted(work, &candidates[index])
    return n_candidates


cdef inline int search_draws(Workspace* work, Path path, const Draws* draws) except -1 nogil:
    """Offers the best cut of a batch of drawn features. Returns whether any of them varies."""
    if not draws.live:
        return False
    work.best.candidate.keys = NULL  # about to be overwritten
    if path == FEW_ROWS:
        return search_few_rows(work, draws)
    return search_batch(work, path, draws) > 0


cdef inline int search_decisive(Workspace* work, Path path, Draws* draws) except -1 nogil:
    """Searches the category columns that largely determine the class, even if they were not drawn.

    Separating 100 classes takes many cuts of one column, and a split on any other wastes rows.
    Drawn like the rest, such a column explained 0.31 of the variance, against 0.56 when one-hot.
    """
    cdef int32_t i
    for i in range(work.tree.n_decisive):
        draws.first, draws.count = draws.count, draws.count + 1
        draws.features[0], draws.live = work.tree.decisive[i], 1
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
    cdef int64_t reread = work.counters.reread_keys, rescanned = work.counters.rescanned_rows
    work.counters.nodes[<int>path] += 1
    work.counters.two_row_nodes += work.node.takes_any_cut
    open_draws(work, &draws)
    reset_best(&work.best)
    if work.problem.coded.by_row != NULL:
        list_node(work)
    if path == MEDIANS:
        sort_targets(work)
    elif path == MANY_TARGETS:
        list_deviations(work)
    elif path == SUBTRACTED:
        fill_cells(work)
    while draws.count < (wanted if any_varies else rules.max_features_per_tree):
        poll(work.problem.cancelled)
        if work.node.takes_any_cut:  # the first that varies wins, however many are drawn
            wanted = min(draws.count + limit, rules.max_features_per_tree)
        draw_batch(work, &draws, max(1, min(limit, wanted - draws.count)))
        any_varies |= search_draws(work, path, &draws)
    close_draws(work, &draws)
    if path == SUBTRACTED:
        review_cost(
            work, work.counters.reread_keys - reread, work.counters.rescanned_rows - rescanned
        )
    if work.tree.n_decisive and draws.count < rules.max_features_per_tree:
        search_decisive(work, path, &draws)
    return work.best.gain >= 0
