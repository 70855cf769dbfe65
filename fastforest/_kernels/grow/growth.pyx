"""The Python face of tree growth. It is compiled once for each instruction set."""
from libc.stdint cimport int8_t, int32_t
from libc.string cimport memcpy

from ..base.arrays cimport Cancel, address, optional_address, take_array
from .assembly cimport assemble
from .builder cimport attach, grow_best_first, grow_depth_first
from .partition cimport Split
from .sapling cimport Bag, plant, root_task
from ..base.memory cimport Buffer, extend, release_all, reserve_zeros
from ..encoding.ranks cimport Ranks
from ..split.state cimport Buffers, Grown, Problem, Rules, Sapling, Task, Workspace

import numpy as np

from ..base.formats import EXACT_THRESHOLD, NODE, ORDER

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64)

cdef struct Planting:  # a bag, and the tree that it gave
    Bag bag
    Grown tree
    int32_t root


cdef class TreeBuilder:
    """Grows one tree after another. Each thread has its own.

    `targets` is int32 labels below `width`, or float64 rows x `width`.
    """

    cdef Problem problem
    cdef Workspace work
    cdef Sapling sapling
    cdef object kept, kept_bag

    def __cinit__(
        self, Ranks ranks not None, targets, int32_t width, Rules rules, monotonic,
        bint keeps_impurity, Cancel cancel not None,
    ):
        cdef Problem* problem = &self.problem
        cdef Py_ssize_t n_rows = ranks.coded.n_rows, n_features = ranks.coded.n_features, index
        if not 1 <= rules.max_features <= rules.max_features_per_tree <= n_features:
            raise ValueError("max_features is out of range")
        self.kept = (ranks, targets, monotonic, cancel)
        self.work.problem = problem
        problem.coded, problem.rules, problem.width = &ranks.coded, rules, width
        problem.keeps_impurity, problem.cancelled = keeps_impurity, &cancel.requested
        problem.monotonic = <const int8_t*>optional_address(monotonic, np.int8, n_features)
        if targets.dtype == INT32:
            problem.labels = <const int32_t*>address(targets, INT32, n_rows)
        else:
            problem.targets = <const double*>address(targets, FLOAT64, n_rows * width)
        for index in range(n_features):
            problem.has_missing |= ranks.coded.features[index].has_missing
        problem.reads_plainly = not (
            problem.has_missing or rules.random_cuts or ranks.coded.by_row != NULL
        )
        problem.may_merge = (
            rules.min_samples_split == 2 and ranks.coded.by_row == NULL and not rules.random_cuts
            and (problem.labels != NULL or width == 1)
        )
        problem.splits_any_pair = not (
            rules.min_weight_fraction_leaf or rules.min_gain or rules.max_leaf_nodes
            or rules.positive_sums or monotonic is not None
        )

    def __dealloc__(self):
        release_all(&self.work.buffers, sizeof(Buffers))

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
        cdef Planting* batch = <Planting*>reserve_zeros(
            &self.work.buffers.batch, n_bags * sizeof(Planting)
        )
        for i in range(n_bags):
            seed, rows, draws, weights = bags[i]
            batch[i].bag = self.open_bag(seed, rows, draws, weights)
        try:
            with nogil:
                for i in range(n_bags):
                    grow_whole(&self.work, &self.sapling, &batch[i])
            return [take_tree(batch[i].root, &batch[i].tree) for i in range(n_bags)]
        finally:
            for i in range(n_bags):
                release_all(&batch[i].tree, sizeof(Grown))

    def start(self, seed, rows, draws, weights):
        """Starts a tree that several threads will share, and returns its first task."""
        cdef Bag bag = self.open_bag(seed, rows, draws, weights)
        self.kept_bag = weights
        with nogil:
            plant(&self.work, &bag, &self.sapling)
        return root_task(&self.sapling)

    def grow_branch(self, TreeBuilder owner not None, Task task, bint once):
        """Grows a task of the owner's tree, whole or by one split.

        Returns the bytes of its splits and of its orders of levels, and the tasks that are left.
        """
        cdef Buffers* buffers = &self.work.buffers
        with nogil:
            attach(&self.work, &owner.sapling)
            buffers.drawn_orders.used = 0
            grow_depth_first(&self.work, task, once)
        tasks = [(<Task*>buffers.tasks.data)[i] for i in range(buffers.tasks.used // sizeof(Task))]
        splits = take_array(&buffers.splits, np.uint8)
        return splits, take_array(&buffers.drawn_orders, np.uint8), tasks

    def finish(self, splits, orders):
        """The planted tree, as `grow` gives it, from its branches' parts with parents first."""
        cdef Py_ssize_t size = len(splits)
        cdef const Split* data = <const Split*>address(splits, np.uint8, size)
        cdef int32_t root
        memcpy(
            extend(&self.work.buffers.drawn_orders, len(orders)),
            address(orders, np.uint8, len(orders)), len(orders),
        )
        with nogil:
            attach(&self.work, &self.sapling)
            root = assemble(&self.work, data, size // sizeof(Split))
        return take_tree(root, &self.work.buffers.tree)


cdef int grow_whole(Workspace* work, Sapling* sapling, Planting* planting) except -1 nogil:
    plant(work, &planting.bag, sapling)
    attach(work, sapling)
    if work.problem.rules.max_leaf_nodes:
        grow_best_first(work, root_task(sapling))
    else:
        grow_depth_first(work, root_task(sapling), False)
    planting.root = assemble(
        work, <Split*>work.buffers.splits.data, work.buffers.splits.used // sizeof(Split)
    )
    planting.tree, work.buffers.tree = work.buffers.tree, planting.tree
    return 0


cdef tuple take_tree(int32_t root, Grown* tree):
    """The first ten fields of a `Tree`."""
    return (
        root,
        take_array(&tree.nodes, NODE),
        optional_array(&tree.exact, EXACT_THRESHOLD),
        optional_array(&tree.orders, ORDER),
        optional_array(&tree.levels, INT32),
        optional_array(&tree.labels, INT32),
        take_array(&tree.values, FLOAT64),
        take_array(&tree.weights, FLOAT64),
        take_array(&tree.counts, INT32),
        optional_array(&tree.impurities, FLOAT64),
    )


cdef object optional_array(Buffer* buffer, dtype):
    return take_array(buffer, dtype) if buffer.used else None
