"""The structs that split search and growth pass around, from the longest-lived to the shortest."""
from libc.stdint cimport int8_t, int32_t, uint32_t, uint64_t

from ..base.memory cimport Buffer
from ..encoding.ranking cimport RankScratch
from ..encoding.ranks cimport Coded, Feature

cdef enum Criterion:
    SQUARED  # squared error, and Gini: squared error on one-hot labels
    DEVIANCE  # Poisson deviance, and entropy: the deviance of one-hot labels
    ABSOLUTE

cdef struct Rules:
    Criterion criterion
    bint positive_sums  # Poisson: each side needs a target above zero
    bint random_cuts
    int32_t max_features, max_features_per_tree
    int32_t max_depth, max_leaf_nodes  # max_leaf_nodes is 0 for no limit
    int32_t min_samples_split, min_samples_leaf
    double min_weight_fraction_leaf
    double min_gain  # per unit of the root's weight
    int32_t all_pairs_limit  # -1 leaves it to the search; tests set it to force a path

cdef struct Problem:  # one for a fit
    const Coded* coded
    Rules rules
    const int8_t* monotonic  # a direction for each feature, or NULL
    const int32_t* labels  # one output of classes; otherwise NULL, and `targets` is set
    const double* targets
    int32_t width  # classes, or columns of `targets`
    bint keeps_impurity  # class impurities follow from the values, so they are not kept
    bint has_missing  # in any column
    bint reads_plainly  # dense, with no missing values and no random cuts
    bint may_merge  # identical rows: keys tell them, and no rule counts them
    bint splits_any_pair  # no rule can forbid a split of two rows, or needs its gain
    const int32_t* cancelled

cdef struct Row:
    uint32_t id
    uint32_t tag  # with labels, the label; with targets, how often the row was drawn
    double value  # with labels, the weight; with targets, the first target

cdef struct Condition:  # the rows on one side of a cut
    int32_t column, cut
    bint is_above

cdef struct Revised:  # a column of many levels, whose order a node may draw again
    int32_t column
    Condition condition  # of the rows that gave its first order; a column of NONE for all

cdef struct Sapling:  # one for a tree
    uint64_t seed
    Row* rows  # each node owns a range; with labels, it is grouped by class
    int32_t n_rows
    const double* weights  # by row id, on top of the draws; or NULL
    double weight
    int32_t* features  # the ones that this tree may use
    Feature* columns  # the table's or, with categories, a copy; see categories/ordering.pxd
    int32_t* places  # for each category code, its place in its column's first order
    Revised* revised
    int32_t* decisive  # those of them that largely decide among many classes
    int32_t n_revised, n_decisive
    const int32_t* merged  # by row id, how many identical rows it stands for; or NULL
    int32_t* positions  # sparse: where each row id is in `rows`

cdef struct Task:  # a node that waits to be split
    int32_t start, stop, depth
    int32_t parent  # the position at which its parent was cut, or 0 for the root
    int32_t tested_size  # of the last node above it whose orders of levels were tested or drawn
    uint64_t seed
    double lower, upper  # monotonic limits on its values

cdef struct Range:
    int32_t start, stop

cdef struct Summary:  # the node being searched
    Row* rows
    int32_t start, size
    uint64_t seed
    Criterion criterion
    bint has_labels
    double weight, lightest
    int32_t n_sums  # classes present, or outputs
    int32_t n_scored  # the sums that a gain needs: the second of two classes mirrors the first
    double* totals
    int32_t* class_stops  # where each class present ends in `rows`
    int32_t* sum_of_label
    Range commonest  # the rows of the largest class
    int32_t n_candidates  # cuts that could be the best: one a row, or fewer among classes
    double* origins  # a target is summed as (y - origin) * scale - centre
    double* centres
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

cdef struct Slot:  # a drawn feature, with its missing values on one side
    int32_t feature
    int32_t order  # earlier slots win ties
    int32_t low, high  # its keys in this node
    int32_t missing_key  # what key 0 became, so that it sorts first or last; or NONE
    int32_t cut  # a random cut, to which the keys were clamped; or NONE
    float threshold  # that cut's, if it was drawn in float32; or NaN
    bint missing_left
    int32_t* keys
    int32_t base, shift, n_bins  # histogram: bin = (key - base) >> shift
    int32_t lone_bin, common_bin  # one holds a single key, and the other perhaps most rows
    int32_t first_cell, first_edge

cdef struct Best:
    Slot slot
    int32_t key  # rows at or below it go left
    double gain
    double floor, ceiling  # gains between them tie with this one

cdef struct Grown:  # the arrays of a finished tree
    Buffer nodes, exact, orders, levels, labels, values, weights, counts, impurities

cdef struct Buffers:
    Buffer rows, tree_features, positions, merged  # a sapling's
    Buffer tree_columns, places, row_places, revised, drawn_orders  # likewise, for categories
    Buffer level_sums, class_cells, scopes
    Buffer features, constant_in, sums, classes, heads, links, kinds  # kept from node to node
    Buffer keys, jobs, table, cells, terms, items, spare, scan, checkpoints, ladders, spill
    Buffer batch, tasks, splits
    RankScratch ranking
    Grown tree

cdef struct Workspace:  # one for a thread
    const Problem* problem
    const Sapling* sapling
    Summary node
    Best best
    int32_t* features  # the sapling's, shuffled for a node and then put back
    int32_t* swaps
    Range* constant_in  # for each feature, rows over which it is known not to vary
    int32_t* heads  # sparse: each feature's first link, when the node is listed by rows
    bint listed_by_rows
    double* node_values  # random cuts: of each key, if the slot's were ranked within the node
    void* ladders  # absolute error: the rows in target order
    int32_t* kinds  # by row id, a number that identical rows share
    int32_t n_kinds  # 0 until a tree needs them
    Buffers buffers

cdef enum:
    NONE = -2
    # A table of sums has one column a cut, and these rows:
    WEIGHT = 0
    ROWS = 1
    SUMS = 2


cdef inline double weight_of(const Workspace* work, const Row* row) noexcept nogil:
    if work.problem.labels != NULL:
        return row.value
    return drawn_weight(work.sapling.weights, row)


cdef inline double drawn_weight(const double* weights, const Row* row) noexcept nogil:
    return <int32_t>row.tag if weights == NULL else <int32_t>row.tag * weights[row.id]


cdef inline double target_of(const Problem* problem, const Row* row, int output) noexcept nogil:
    return row.value if output == 0 else problem.targets[<size_t>row.id * problem.width + output]


cdef inline double deviation(const Workspace* work, const Row* row, int output) noexcept nogil:
    cdef double target = target_of(work.problem, row, output)
    return (target - work.node.origins[output]) * work.node.scale - work.node.centres[output]
