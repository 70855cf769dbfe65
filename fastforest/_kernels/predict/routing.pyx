"""Walks rows down finished trees. It is compiled once for each instruction set."""
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..base.arrays cimport address, optional_address
from ..base.memory cimport Buffer, release, release_all, reserve
from ..base.nodes cimport FEATURE_MASK, Node
from ..base.table cimport Cells, Table
from ..categories.orders cimport Codes, OrderIndex, index_orders
from ..trees.sides cimport number_categories, view_tree
from .prefetching cimport split_bytes
from .state cimport LANE_BITS, LEAVES, SUMS, VALUES, Category, Forest, Output, Tree, Walk
from .tiles cimport plan_tiles
from .tops cimport ForestTops, Tops, index_tops
from .walk cimport Scratch, walk_rows

import numpy as np

cdef object zeros = np.zeros
cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64), UINT8 = np.dtype(np.uint8)

cdef enum:
    # Prefetching nodes costs a sixth when they are cached, and saves up to half when they are not.
    CACHED_FOREST = 1 << 20  # a smaller forest stays cached from call to call
    # Finding the tops takes about as long as they save on this many rows.
    TOPS_PAY = 1 << 13
    EARLIER_ROWS = 1 << 9  # in earlier batches, after which more are likely to come

cdef Node NO_SPLIT  # what spare lanes read in a tree that is one leaf: all zeros, in either form


cdef inline bint takes_tops(const Walk* walk) noexcept:
    """Rows in a bag or on the path of zeros have cheaper ways through a top."""
    return walk.row_bits == LANE_BITS and walk.in_bag == NULL and walk.cells.starts == NULL


cdef class Router:
    """Valid trees, ready to walk.

    With labels, a leaf's label is a class that gets 1, or the complement of a row of `values`.
    Without, the leaf's own number is that row. Outputs hold the rows from `start` to `stop`.
    """

    cdef Forest forest
    cdef Buffer trees, categories
    cdef list kept
    cdef object n_codes
    cdef ForestTops tops
    cdef Py_ssize_t earlier_rows

    def __cinit__(self, trees, n_codes, Py_ssize_t width):
        cdef Forest* forest = &self.forest
        cdef Py_ssize_t index, n_nodes = 0
        cdef OrderIndex lookups = None
        cdef Tree* view
        trees, columns, numbered = tuple(trees), np.flatnonzero(n_codes), number_categories(n_codes)
        cdef const Codes* codes = <const Codes*>address(numbered, INT32, 2 * len(n_codes))
        self.kept, self.n_codes = [trees], n_codes
        forest.n_trees, forest.n_columns = len(trees), len(n_codes)
        forest.n_categories, forest.width = len(columns), width
        forest.trees = <Tree*>reserve(&self.trees, forest.n_trees * sizeof(Tree))
        forest.categories = <Category*>reserve(&self.categories, len(columns) * sizeof(Category))
        for index, column in enumerate(columns):
            forest.categories[index] = Category(column, n_codes[column])
        for index, tree in enumerate(trees):
            view = &forest.trees[index]
            if index == 0 or tree.levels is None or tree.levels is not trees[index - 1].levels:
                lookups = index_orders(tree, codes, len(columns))  # parts of one tree share them
                self.kept.append(lookups)
            view_tree(tree, lookups, &view.splits, &view.leaves)
            if view.splits.count == 0:
                view.splits.nodes, forest.has_lone_leaves = &NO_SPLIT, True
            forest.has_exact |= view.splits.n_exact > 0
            forest.has_later_orders |= view.splits.orders.lookup_at != NULL
            view.n_values = len(tree.values)
            n_nodes, forest.size = n_nodes + view.splits.count, forest.size + split_bytes(view)
        forest.n_used, forest.is_large = forest.n_columns, forest.size > CACHED_FOREST
        if n_nodes < forest.n_columns:
            features = [tree.nodes["feature"] & FEATURE_MASK for tree in trees]
            used = np.unique(np.concatenate([[0], columns, *features])).astype(np.int32)
            forest.n_used = len(used)
            forest.used = <const int32_t*>address(used, INT32, forest.n_used)
            self.kept.append(used)

    def __dealloc__(self):
        release(&self.trees)
        release(&self.categories)

    def prepare(self, Table table not None):
        """Call it before threads share a table's rows. It finds the tops, once they should pay."""
        cdef Walk walk
        walk.forest, walk.cells = &self.forest, &table.cells
        walk.start, walk.stop, walk.in_bag = 0, table.cells.n_rows, NULL
        plan_tiles(&walk)
        if self.tops is None and takes_tops(&walk):
            if walk.stop >= TOPS_PAY or self.earlier_rows >= EARLIER_ROWS:
                self.tops = index_tops(&self.forest, self.kept[0], self.n_codes)
            self.earlier_rows += walk.stop

    @property
    def uses_tops(self):
        return self.tops is not None and self.tops.n_groups > 0

    def add_sums(self, Table table not None, start, stop, out, in_bag=None):
        """Adds the trees' values to `out`, rows x width, leaving out those with the row in bag."""
        self.run(table, start, stop, SUMS, out, in_bag)

    def means(self, Table table not None):
        """Rows x width of the trees' mean values, on this thread: the short way for a few rows."""
        cdef Py_ssize_t size = table.cells.n_rows * self.forest.width, i
        out = zeros((table.cells.n_rows, self.forest.width))
        cdef double* sums = <double*>self.run(table, 0, table.cells.n_rows, SUMS, out, None)
        for i in range(size):
            sums[i] /= self.forest.n_trees
        return out

    def add_values(self, Table table not None, start, stop, out, in_bag=None):
        """Adds each tree's values to `out`, trees x rows x width."""
        self.run(table, start, stop, VALUES, out, in_bag)

    def find_leaves(self, Table table not None, start, stop, out, in_bag=None):
        """Writes each leaf's number, or its label if there are labels, to `out`, trees x rows."""
        self.run(table, start, stop, LEAVES, out, in_bag)

    cdef void* run(
        self, Table table, Py_ssize_t start, Py_ssize_t stop, Output output, out, in_bag
    ) except NULL:
        cdef const Cells* cells = &table.cells
        cdef Py_ssize_t size = (stop - start) * (1 if output == SUMS else self.forest.n_trees)
        cdef Walk walk
        cdef Scratch scratch
        walk.forest, walk.cells, walk.output = &self.forest, cells, output
        walk.start, walk.stop = start, stop
        if cells.n_columns != self.forest.n_columns or not 0 <= start < stop <= cells.n_rows:
            raise ValueError("the table does not fit the trees")
        if cells.starts != NULL and (self.forest.n_categories or not cells.by_rows):
            raise ValueError("a sparse table must be stored by rows, and hold no categories")
        if output == LEAVES:
            walk.out = address(out, INT32, size)
        else:
            walk.out = address(out, FLOAT64, size * self.forest.width)
        walk.bag_bytes = (stop - start + 7) // 8
        walk.in_bag = <const uint8_t*>optional_address(
            in_bag, UINT8, self.forest.n_trees * walk.bag_bytes
        )
        plan_tiles(&walk)
        cdef ForestTops tops = self.tops  # another thread may replace it
        cdef const Tops* groups = NULL
        cdef Py_ssize_t n_groups = 0
        if tops is not None and takes_tops(&walk):
            groups, n_groups = tops.groups, tops.n_groups
        memset(&scratch, 0, sizeof(scratch))
        try:
            with nogil:
                walk_rows(&walk, groups, n_groups, &scratch)
        finally:
            release_all(&scratch, sizeof(scratch))
        return walk.out
