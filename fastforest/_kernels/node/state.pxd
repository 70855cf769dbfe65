"""The structs that split search and growth pass around, from the longest-lived to the shortest."""
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from ..base.memory cimport Buffer, reserve
from ..encoding.ranking cimport RankScratch
from ..encoding.ranks cimport Coded, Duplicates, Feature

cdef enum Criterion:
    SQUARED  # squared error, and Gini: squared error on one-hot labels
    DEVIANCE  # Poisson deviance, and entropy: the deviance of one-hot labels
    ABSOLUTE

cdef enum Path:  # ways to search a node; `choose_path` in split/splitter.pxd picks one
    FEW_ROWS, ALL_PAIRS, HISTOGRAM, STREAMED, SUBTRACTED, SORTED, LABEL_SETS, MANY_TARGETS
    MEDIANS, SPARSE, N_PATHS

cdef struct Rules:  # the parameters of growth, which Python passes as a mapping
    Criterion criterion
    bint positive_sums  # Poisson: each side needs a target above zero
    bint random_cuts
    bint hides_levels
    int32_t max_features, max_features_per_tree
    int32_t max_depth, max_leaf_nodes  # max_leaf_nodes is 0 for no limit
    int32_t min_samples_split, min_samples_leaf
    double min_weight_fraction_leaf
    double min_gain  # per unit of the root's weight

cdef struct Relabeler:  # see relabel/relabeler.pxd
    int kind
    const double* data  # rows x `width`
    int32_t width
    bint sorts_rows
    int32_t min_group_rows[2]
    double min_weight_fraction  # of the sample weight, in place of the rule on the search's weights

cdef struct Problem:  # one for a fit
    const Coded* coded
    Rules rules
    const int8_t* monotonic  # a direction for each feature, or NULL
    const int32_t* labels  # one output of classes; otherwise NULL, and the rows have targets
    const double* targets  # rows x `width`; NULL if they are the one-hot form of `label_sets`
    const int32_t* label_sets  # rows x `n_outputs` of classes, numbered through all outputs
    const int32_t* output_of  # each of those classes
    int32_t n_outputs
    int32_t width  # classes, or targets
    bint keeps_impurity  # class impurities follow from the values, so they are not kept
    bint has_missing  # in any column
    bint has_plain_keys  # dense, with no missing values and no random cuts
    bint splits_any_pair  # no rule can forbid a split of two rows, or needs its gain
    const Relabeler* relabeler  # or NULL
    bint clamps_keys  # to the limits of relabel/limits.pxd
    Duplicates* duplicates  # NULL if identical rows may not be merged
    int32_t subtracted_rows  # the fewest rows of a node that split/subtraction.pxd serves
    int32_t presorted_limit, two_class_limit  # the most rows for grow/'s two builders of branches
    int32_t all_pairs_limit, key_budget  # these choose among the paths; see split/splitter.pxd
    const int32_t* cancelled

cdef struct Row:
    uint32_t id
    uint32_t tag  # with labels, the label; with targets, how often the row was drawn
    double value  # with labels, the weight; with targets, the first target

cdef struct Condition:  # selects the rows on one side of a cut
    int32_t column, cut
    bint is_above

cdef struct Revisable:  # a column of many levels, whose order a node may draw again
    int32_t column
    Condition condition  # the rows that gave its first order; all, if its column is NONE

cdef struct TreeState:  # one for a tree
    uint64_t seed
    Row* rows  # each node owns a range; with labels, it is grouped by class
    int32_t n_rows
    const double* weights  # by row id, on top of the draws; or NULL
    const double* sample_weights  # the same, unless a relabeler has put `node_weights` there
    double* node_weights  # by row id, like `groups`; a relabeler writes both
    uint8_t* groups
    double weight
    int32_t* features  # the ones that this tree may use
    Feature* columns  # the table's or, with categories, a copy; see categories/ordering.pxd
    int32_t* places  # for each category code, its place in its column's first order
    Revisable* revisable
    int32_t* decisive  # revisable columns that largely determine which of many classes it is
    int32_t n_revisable, n_decisive
    const int32_t* merged  # by row id, how many identical rows it stands for; or NULL
    int32_t* positions  # sparse: where each row id is in `rows`

cdef struct Task:  # a node that waits to be split
    int32_t start, stop, depth
    int32_t parent  # its parent's `Split.position`, or 0 for the root
    int32_t tested_size  # the size of the last ancestor whose orders of levels were tested
    uint64_t seed
    double lower, upper  # monotonic limits on its values

cdef struct Range:
    int32_t start, stop

cdef struct NodeStats:  # the node being searched
    Row* rows
    int32_t start, size
    uint64_t seed
    Criterion criterion
    bint has_labels
    double weight, lightest  # of all its rows, and of the lightest that has any weight
    double least_step  # the least weight that a row adds: `lightest`, or 0
    int32_t n_sums  # classes present, or outputs
    int32_t n_scored  # the sums that a gain needs: the second of two classes mirrors the first
    double* totals
    int32_t* class_stops  # where each class present ends in `rows`
    int32_t* sum_of_label
    Range commonest  # the rows of the largest class
    int32_t n_cuts  # cuts that could be the best: one a row, or fewer among classes
    double* origins  # a target is summed as (y - origin) * scale - centre
    double* centres
    double* class_weights  # with label sets: room for each class's weight, left as zeros
    double scale
    double reach_squared  # reach: the furthest that a row's scored terms lie from the means
    double gain_unit  # turns a score into the drop in weighted impurity
    double least_weight, least_rows, least_sum  # each side must exceed these
    bint is_monotonic
    int32_t direction  # of the feature being searched
    double lower, upper  # on the summed scale
    bint takes_any_cut  # it has two rows, so all cuts are alike and no sums are needed
    bint counts_rows  # `least_rows` binds
    bint is_plain  # squared error, and nothing but `least_weight` rules a cut out
    bint fits_floats  # single-precision sums are accurate enough
    bint two_sided  # the total less the left sum would cancel, so the right is summed as well

cdef struct Candidate:  # a candidate feature: one that was drawn, with its missing rows on one side
    int32_t feature
    int32_t order  # earlier candidates win ties
    int32_t low, high  # its least and greatest key in this node
    int32_t missing_key  # what key 0 became, so that it sorts first or last; or NONE
    int32_t cut  # a random cut, to which the keys were clamped; or NONE
    float threshold  # the random cut's threshold, if that was drawn in float32; or NaN
    bint missing_left
    int32_t* keys
    int32_t base, shift, n_bins  # histogram: bin = (key - base) >> shift
    int32_t lone_bin, common_bin  # the bin of a single key, and a guess at the fullest bin
    int32_t first_cell, first_edge
    const int32_t* edge_keys  # on the table's bins, the last key left of each edge; or NULL

cdef struct BestCut:
    Candidate candidate
    int32_t key  # rows at or below it go left
    double gain
    double floor, ceiling  # gains between them tie with this one

cdef enum:
    MAX_KEPT = 12

cdef struct KeptCells:  # the histograms of a range of rows
    double* cells
    int32_t start, stop
    double centre, scale  # a target is summed as (y - centre) * scale
    double first_weight  # before any rows were taken out

cdef struct TreeArrays:  # the arrays of a finished tree
    Buffer nodes, exact, orders, levels, labels, values, weights, counts, impurities, steps

cdef struct Buffers:  # Only the file named beside a buffer reserves it.
    # These last until the next tree starts. Threads that share a tree use its starter's.
    Buffer rows, tree_features, positions, class_starts  # grow/start
    Buffer relabeled  # relabel/relabeler
    Buffer merged  # grow/duplicates
    Buffer tree_columns, places, row_places, revisable  # categories/ordering
    # These last while the thread grows one tree, or one branch of it.
    Buffer features, constant_in, sums, classes, heads, tasks, splits  # grow/builder
    Buffer drawn_orders  # categories/ordering
    Buffer kept_cells  # split/subtraction
    Buffer links  # split/sparse
    Buffer logarithms  # split/label_sets
    Buffer jobs  # grow/growth
    Buffer retraced  # grow/assembly
    TreeArrays finished  # grow/assembly, and categories/recording for the orders
    # These last for one node at most.
    Buffer amounts  # relabel/limits
    Buffer presorted  # grow/presorted; this and the next last for the node's whole branch
    Buffer small_nodes  # grow/two_classes
    Buffer cut_vectors, pair_sums  # split/all_pairs
    Buffer cells, edges  # split/histogram
    Buffer terms  # split/filling
    Buffer bin_rows  # split/bounds
    Buffer scan, checkpoints  # split/scan
    Buffer deviations  # split/many_targets
    Buffer purities  # split/label_sets
    Buffer sorted_targets, sides  # split/absolute
    RankScratch ranking  # split/random_cuts
    Buffer level_items, new_places  # categories/ordering
    Buffer direction, level_sums, class_cells, cell_of  # categories/effects
    Buffer other_keys  # categories/interactions
    Buffer order_list, scopes, reordered  # categories/recording
    # These are as long as the rows, so they are shared, through the `borrow_` functions below.
    Buffer keys, sort_space, row_space

cdef struct Counters:  # of what a thread has done, so that tests can tell which code ran
    int64_t nodes[<int>N_PATHS]  # searched by each path
    int64_t presorted_nodes, two_class_nodes, two_row_nodes
    int64_t reread_keys, rescanned_rows, merged_rows

cdef struct Workspace:  # one for a thread
    const Problem* problem
    const TreeState* tree
    NodeStats node
    BestCut best
    int32_t* features  # the tree's features, shuffled by each node and then put back
    int32_t* swaps  # the steps of that shuffle
    Range* constant_in  # for each feature, rows over which it is known not to vary
    int32_t* heads  # sparse: each feature's first link, when the node is listed by rows
    bint listed_by_rows  # sparse: see `list_node`
    double* node_values  # random cuts: each key's value after `rank_if_coarse`; or NULL
    void* sorted_targets  # absolute error: the rows in target order
    double* deviations  # see `list_deviations`
    double* amounts  # see `list_amounts` in relabel/limits.pxd
    KeptCells kept[MAX_KEPT]
    int32_t n_kept
    Range unsubtracted  # rows in which the table's bins proved too coarse
    Counters counters
    Buffers buffers

cdef enum:
    NONE = -2
    # A table of sums has one column a cut, and these rows:
    WEIGHT = 0
    ROWS = 1
    SUMS = 2


cdef inline int32_t* borrow_keys(Workspace* work, size_t count) except NULL nogil:
    """Room for features' keys. It lasts until the next call, so the best cut's keys can go too."""
    return <int32_t*>reserve(&work.buffers.keys, count * sizeof(int32_t))


cdef inline uint64_t* borrow_items(Workspace* work, size_t count) except NULL nogil:
    """Room to sort rows in. It lasts until the next call: for one feature, or one leaf."""
    return <uint64_t*>reserve(&work.buffers.sort_space, count * sizeof(uint64_t))


cdef inline void* borrow_row_space(Workspace* work, size_t size) except NULL nogil:
    """Room for one step outside the search: starting a tree, a partition, or assembly."""
    return reserve(&work.buffers.row_space, size)


cdef inline double weight_of(const Workspace* work, const Row* row) noexcept nogil:
    if work.problem.labels != NULL:
        return row.value
    return drawn_weight(work.tree.weights, row)


cdef inline double drawn_weight(const double* weights, const Row* row) noexcept nogil:
    return <int32_t>row.tag if weights == NULL else <int32_t>row.tag * weights[row.id]


cdef inline const int32_t* labels_of(const Problem* problem, size_t row) noexcept nogil:
    return problem.label_sets + row * problem.n_outputs


cdef inline double stored_target(const Problem* problem, size_t row, int output) noexcept nogil:
    if problem.targets != NULL:
        return problem.targets[row * problem.width + output]
    return <int>(labels_of(problem, row)[problem.output_of[output]] == output)


cdef inline double target_of(const Problem* problem, const Row* row, int output) noexcept nogil:
    return row.value if output == 0 else stored_target(problem, row.id, output)


cdef inline double deviation(const Workspace* work, const Row* row, int output) noexcept nogil:
    """The row's target, centred and scaled for the node."""
    cdef double target = target_of(work.problem, row, output)
    return (target - work.node.origins[output]) * work.node.scale - work.node.centres[output]
