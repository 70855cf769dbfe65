"""The tree builder that Python calls. It is compiled once for each instruction set."""
from libc.stdint cimport INT32_MAX, int8_t, int32_t
from libc.string cimport memcpy

from ..base.arrays cimport Cancel, address, optional_address, take_array
from ..base.memory cimport Buffer, extend, release_all, reserve_zeros
from ..encoding.ranks cimport Ranks, SharedDuplicates
from ..node.state cimport (
    SQUARED, Buffers, Problem, Relabeler, Rules, Task, TreeArrays, TreeState, Workspace,
)
from ..split.splitter cimport KEY_BUDGET
from ..split.subtraction cimport subtracted_rows
from .assembly cimport assemble
from .builder cimport attach, grow_best_first, grow_depth_first
from .duplicates cimport MIN_ROWS
from .partition cimport Split
from .presorted cimport presorted_limit
from .start cimport Bag, root_task, start_tree
from .two_classes cimport two_class_limit

import numpy as np

from ..base.formats import EXACT_THRESHOLD, NODE, ORDER, RELABELERS

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64)
PATHS = (
    "few_rows", "all_pairs", "histogram", "streamed", "subtracted", "sorted", "label_sets",
    "many_targets", "medians", "sparse",
)

cdef struct TreeJob:  # a bag, and the tree that it gave
    Bag bag
    TreeArrays arrays
    int32_t root


cdef class TreeBuilder:
    """Grows one tree after another. Each thread has its own.

    `targets` is int32 rows x outputs of labels, numbered through all outputs and below `width`, or
    float64 rows x `width`.

    `relabeler` is None or (name, data, min_group_rows): a key of `RELABELERS`, its float64 rows x
    columns, and the least rows of group 0 and of group 1 in a child. The relabeler then decides the
    splits, and the one column of `targets` only fills the leaves.
    """

    cdef Problem problem
    cdef Relabeler relabeler
    cdef Workspace work
    cdef TreeState tree
    cdef SharedDuplicates duplicates
    cdef object kept, kept_bag, output_of

    def __cinit__(
        self, Ranks ranks not None, targets, int32_t width, Rules rules, monotonic,
        bint keeps_impurity, Cancel cancel not None, relabeler=None,
    ):
        cdef Problem* problem = &self.problem
        cdef Py_ssize_t n_rows = ranks.coded.n_rows, n_features = ranks.coded.n_features, index
        if not 1 <= rules.max_features <= rules.max_features_per_tree <= n_features:
            raise ValueError("max_features is out of range")
        self.kept = (ranks, targets, monotonic, cancel, relabeler)
        self.work.problem = problem
        problem.coded, problem.rules, problem.width = &ranks.coded, rules, width
        problem.keeps_impurity, problem.cancelled = keeps_impurity, &cancel.requested
        problem.monotonic = <const int8_t*>optional_address(monotonic, np.int8, n_features)
        if targets.dtype == INT32 and targets.size > n_rows:
            self.set_label_sets(targets)
        elif targets.dtype == INT32:
            problem.labels = <const int32_t*>address(targets, INT32, n_rows)
        else:
            problem.targets = <const double*>address(targets, FLOAT64, n_rows * width)
        if relabeler is not None:
            name, data, min_group_rows = relabeler
            self.set_relabeler(name, data, min_group_rows)
        for index in range(n_features):
            problem.has_missing |= ranks.coded.features[index].has_missing
        problem.has_plain_keys = not (
            problem.has_missing or rules.random_cuts or ranks.coded.by_row != NULL
            or problem.clamps_keys
        )
        problem.all_pairs_limit, problem.key_budget = -1, KEY_BUDGET
        if (  # rows can merge where their keys identify them, and no rule counts rows
            n_rows >= MIN_ROWS and ranks.coded.by_row == NULL and not rules.random_cuts
            and rules.min_samples_split == 2 and (problem.labels != NULL or width == 1)
            and relabeler is None
        ):
            self.duplicates = ranks.duplicates.setdefault(id(targets), SharedDuplicates(targets))
            problem.duplicates = &self.duplicates.found
        problem.splits_any_pair = not (
            rules.min_weight_fraction_leaf or rules.min_gain or rules.max_leaf_nodes
            or rules.positive_sums or monotonic is not None or relabeler is not None
        )
        problem.subtracted_rows = subtracted_rows(problem)
        problem.two_class_limit = two_class_limit(problem)
        problem.presorted_limit = presorted_limit(problem)

    def __dealloc__(self):
        release_all(&self.work.buffers, sizeof(Buffers))

    cdef int set_label_sets(self, labels) except -1:
        cdef Problem* problem = &self.problem
        problem.n_outputs = labels.shape[1]
        problem.label_sets = <const int32_t*>address(
            labels, INT32, <Py_ssize_t>problem.coded.n_rows * problem.n_outputs
        )
        # A class that no row has may go to any output.
        outputs = np.searchsorted(labels.max(axis=0), np.arange(problem.width))
        self.output_of = np.minimum(outputs, problem.n_outputs - 1).astype(INT32)
        problem.output_of = <const int32_t*>address(self.output_of, INT32, problem.width)
        return 0

    cdef int set_relabeler(self, name, data, min_group_rows) except -1:
        cdef Problem* problem = &self.problem
        cdef Relabeler* relabeler = &self.relabeler
        if name not in RELABELERS:
            raise ValueError(f"there is no relabeler {name!r}, only {', '.join(RELABELERS)}")
        if problem.targets == NULL or problem.width != 1 or problem.rules.criterion != SQUARED or (
            problem.monotonic or problem.rules.positive_sums
        ):
            raise ValueError("a relabeler needs one number a row, and unconstrained squared error")
        relabeler.kind = list(RELABELERS).index(name)
        relabeler.width, relabeler.sorts_rows = RELABELERS[name]
        relabeler.data = <const double*>address(
            data, FLOAT64, <Py_ssize_t>problem.coded.n_rows * relabeler.width
        )
        relabeler.min_group_rows[0], relabeler.min_group_rows[1] = min_group_rows
        relabeler.min_weight_fraction = problem.rules.min_weight_fraction_leaf
        problem.rules.min_weight_fraction_leaf, problem.relabeler = 0, relabeler
        problem.clamps_keys = max(min_group_rows) > 0 or relabeler.min_weight_fraction > 0
        return 0

    def force_paths(
        self, int32_t all_pairs_limit=-1, int32_t key_budget=KEY_BUDGET, bint subtracts=False
    ):
        """Lets a test send small nodes down the paths of large ones, and the reverse.

        A limit for all pairs also shuts the paths for whole branches and for several outputs,
        and the one that subtracts histograms unless it is asked for.
        """
        cdef Problem* problem = &self.problem
        problem.all_pairs_limit, problem.key_budget = all_pairs_limit, key_budget
        if all_pairs_limit >= 0:
            problem.presorted_limit = problem.two_class_limit = 0
            problem.subtracted_rows = (
                0 if subtracts and problem.subtracted_rows < INT32_MAX else INT32_MAX
            )

    def counters(self):
        """The nodes that this builder has searched by each path, and its other `Counters`."""
        cdef dict counts = self.work.counters
        return dict(zip(PATHS, counts.pop("nodes"), strict=True)) | counts

    cdef Bag open_bag(self, seed, rows, draws, weights) except *:
        cdef Py_ssize_t n_rows = self.problem.coded.n_rows
        cdef Bag bag
        bag.seed, bag.n_rows = seed, len(rows)
        bag.ids = <const int32_t*>address(rows, INT32, bag.n_rows)
        bag.draws = <const int32_t*>address(draws, INT32, bag.n_rows)
        bag.weights = <const double*>optional_address(weights, FLOAT64, n_rows)
        if not (bag.n_rows and 0 <= bag.ids[0] <= bag.ids[bag.n_rows - 1] < n_rows):
            raise ValueError("a bag is ascending rows of the table")
        return bag

    def grow(self, tuple bags not None):
        """A whole tree for each (seed, rows, draws, weights), without taking the GIL in between."""
        cdef Py_ssize_t n_bags = len(bags), i
        cdef TreeJob* batch = <TreeJob*>reserve_zeros(
            &self.work.buffers.jobs, n_bags * sizeof(TreeJob)
        )
        for i in range(n_bags):
            seed, rows, draws, weights = bags[i]
            batch[i].bag = self.open_bag(seed, rows, draws, weights)
        try:
            with nogil:
                for i in range(n_bags):
                    grow_whole(&self.work, &self.tree, &batch[i])
            return [take_tree(batch[i].root, &batch[i].arrays) for i in range(n_bags)]
        finally:
            for i in range(n_bags):
                release_all(&batch[i].arrays, sizeof(TreeArrays))

    def start(self, seed, rows, draws, weights):
        """Starts a tree that several threads will share, and returns its first task."""
        cdef Bag bag = self.open_bag(seed, rows, draws, weights)
        self.kept_bag = weights
        with nogil:
            start_tree(&self.work, &bag, &self.tree)
        return root_task(&self.tree)

    def grow_branch(self, TreeBuilder owner not None, Task task, bint once):
        """Grows a node of the tree that `owner` started: its whole branch or, `once`, one split.

        Returns the bytes of its splits and of its orders of levels, and the tasks that are left.
        """
        cdef Buffers* buffers = &self.work.buffers
        with nogil:
            attach(&self.work, &owner.tree)
            buffers.drawn_orders.used = 0
            grow_depth_first(&self.work, task, once)
        tasks = [(<Task*>buffers.tasks.data)[i] for i in range(buffers.tasks.used // sizeof(Task))]
        splits = take_array(&buffers.splits, np.uint8)
        return splits, take_array(&buffers.drawn_orders, np.uint8), tasks

    def finish(self, splits, orders):
        """Assembles the started tree from `grow_branch`'s bytes, joined with parents first."""
        cdef Py_ssize_t size = len(splits)
        cdef const Split* data = <const Split*>address(splits, np.uint8, size)
        cdef int32_t root
        memcpy(
            extend(&self.work.buffers.drawn_orders, len(orders)),
            address(orders, np.uint8, len(orders)), len(orders),
        )
        with nogil:
            attach(&self.work, &self.tree)
            root = assemble(&self.work, &self.tree, data, size // sizeof(Split))
        return take_tree(root, &self.work.buffers.finished)


cdef int grow_whole(Workspace* work, TreeState* tree, TreeJob* job) except -1 nogil:
    start_tree(work, &job.bag, tree)
    attach(work, tree)
    if work.problem.rules.max_leaf_nodes:
        grow_best_first(work, root_task(tree))
    else:
        grow_depth_first(work, root_task(tree), False)
    job.root = assemble(
        work, tree, <Split*>work.buffers.splits.data, work.buffers.splits.used // sizeof(Split)
    )
    job.arrays, work.buffers.finished = work.buffers.finished, job.arrays
    return 0


cdef tuple take_tree(int32_t root, TreeArrays* arrays):
    """The first ten fields of a `Tree`, and the bytes of its steps."""
    return (
        root,
        take_array(&arrays.nodes, NODE),
        optional_array(&arrays.exact, EXACT_THRESHOLD),
        optional_array(&arrays.orders, ORDER),
        optional_array(&arrays.levels, INT32),
        optional_array(&arrays.labels, INT32),
        take_array(&arrays.values, FLOAT64),
        take_array(&arrays.weights, FLOAT64),
        take_array(&arrays.counts, INT32),
        optional_array(&arrays.impurities, FLOAT64),
        optional_array(&arrays.steps, np.uint8),
    )


cdef object optional_array(Buffer* buffer, dtype):
    return take_array(buffer, dtype) if buffer.used else None
