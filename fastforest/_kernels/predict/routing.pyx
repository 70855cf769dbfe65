"""Walks rows down finished trees. It is compiled once for each instruction set.

Rows go a block at a time. A large batch fills the lanes with rows of one tree, and a small one
with many trees.
"""
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from ..base.arrays cimport address, optional_address
from ..base.lanes cimport Off, On, bit_length
from ..base.memory cimport Buffer, release, release_all, reserve
from ..base.nodes cimport FEATURE_MASK, Node
from ..base.table cimport Cells, Table
from ..categories.orders cimport Codes, OrderIndex, index_orders
from .outputs cimport add_to_lone_row, write_outputs
from .sides cimport number_categories, view_tree
from .state cimport (
    IN_PLACE, LEAVES, SUMS, VALUES, Block, Category, Forest, LaneId, Lanes, Output, Tree, Walk,
)
from .steps cimport descend, start_lanes
from .tiles cimport order_categories, plan_tiles, take_codes, tile_dense, tile_size, tile_stored

import numpy as np

cdef object zeros = np.zeros
cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64), UINT8 = np.dtype(np.uint8)

cdef enum:
    TREE_BYTES = 1 << 16  # of trees that meet the blocks together; more was 1% slower
    # Prefetching nodes costs a sixth when they are cached, and saves up to half when they are not.
    CACHED_FOREST = 1 << 20  # a smaller forest stays cached from call to call
    WARMED_BYTES = 1 << 13  # of its trees, that one block leaves cached for the next

cdef struct Scratch:
    Buffer tiles, blocks


cdef Node LONE_LEAF  # stands in for the nodes of a tree without splits
LONE_LEAF.threshold = INFINITY


cdef void walk_block(
    const Walk* walk, const Block* block, Py_ssize_t first, Py_ssize_t n_trees
) noexcept nogil:
    cdef Lanes lanes
    cdef const Tree* trees = walk.forest.trees + first
    cdef Py_ssize_t index
    cdef bint has_lookups = False
    cdef LaneId first_id = LaneId(0, 0)
    cdef int steps = max(1, bit_length(trees.splits.count))  # few rows arrive sooner
    lanes.count = 0
    for index in range(n_trees):
        first_id.lane = index << walk.row_bits
        has_lookups |= trees[index].splits.n_exact > 0
        has_lookups |= trees[index].splits.orders.lookup_at != NULL
        if walk.forest.n_categories:
            first_id.row = first_id.lane * walk.row_bytes
            order_categories(walk, block, &trees[index], block.tile + first_id.lane)
        start_lanes(walk, block, first + index, first_id, &lanes)
    if has_lookups:
        descend(walk, block, trees, &lanes, steps, <const On*>NULL)
    else:
        descend(walk, block, trees, &lanes, steps, <const Off*>NULL)
    if walk.stop - walk.start == 1 and walk.output == SUMS and walk.in_bag == NULL:
        add_to_lone_row(walk, trees, n_trees, lanes.ends)
        return
    for index in range(n_trees):
        write_outputs(walk, block, first + index, lanes.ends + (index << walk.row_bits))


cdef void walk_blocks(Walk* walk, const Block* blocks, Py_ssize_t n_blocks) noexcept nogil:
    """Takes as many trees as fit the cache, and walks every block through them before going on."""
    cdef const Forest* forest = walk.forest
    cdef Py_ssize_t start = 0, stop, first, index, size, together = walk.together
    while start < forest.n_trees:
        stop, size = start, 0
        while stop < forest.n_trees and (size < TREE_BYTES or (stop - start) % together):
            size += forest.trees[stop].splits.count * sizeof(Node)
            stop += 1
        for index in range(n_blocks):
            walk.is_cold = forest.is_large and index * WARMED_BYTES < size
            first = start
            while first < stop:
                walk_block(walk, &blocks[index], first, min(together, stop - first))
                first += together
        start = stop


cdef int walk_rows(Walk* walk, Scratch* scratch) except -1 nogil:
    """Every row meets the trees in their order, so its sum is the same in any batch."""
    cdef const Forest* forest = walk.forest
    cdef Py_ssize_t n_blocks = plan_tiles(walk), n_rows = 1 << walk.row_bits
    cdef Py_ssize_t size = 0 if walk.layout == IN_PLACE else tile_size(walk)
    cdef float* tiles = <float*>reserve(&scratch.tiles, n_blocks * size * sizeof(float))
    if walk.cells.starts != NULL:
        memset(tiles, 0, n_blocks * size * sizeof(float))
    cdef Py_ssize_t n_codes = forest.n_categories * n_rows
    cdef Block* blocks = <Block*>reserve(
        &scratch.blocks, n_blocks * (sizeof(Block) + n_codes * sizeof(int32_t))
    )
    cdef int32_t* codes = <int32_t*>(blocks + n_blocks)
    cdef Py_ssize_t start = walk.start, filled, index
    while start < walk.stop:
        filled = 0
        while filled < n_blocks and start < walk.stop:
            blocks[filled] = Block(
                tiles + filled * size, codes + filled * n_codes, start,
                min(n_rows, walk.stop - start),
            )
            if walk.cells.starts == NULL:
                tile_dense(walk, &blocks[filled])
                if forest.n_categories:
                    take_codes(walk, &blocks[filled])
            else:
                tile_stored(walk, &blocks[filled], False)
            filled += 1
            start += n_rows
        walk_blocks(walk, blocks, filled)
        if walk.cells.starts != NULL:
            for index in range(filled):
                tile_stored(walk, &blocks[index], True)
    return 0


cdef class Router:
    """Valid trees, ready to walk. Each has root, nodes, exact, orders, levels, labels and values.

    With labels, a leaf's label is a class that gets 1, or the complement of a row of `values`.
    Without, the leaf's own number is that row. Outputs hold the rows from `start` to `stop`.
    """

    cdef Forest forest
    cdef Buffer trees, categories
    cdef list kept

    def __cinit__(self, trees, n_codes, Py_ssize_t width):
        cdef Forest* forest = &self.forest
        cdef Py_ssize_t index
        cdef OrderIndex lookups = None
        cdef Tree* view
        trees, columns, numbered = tuple(trees), np.flatnonzero(n_codes), number_categories(n_codes)
        cdef const Codes* codes = <const Codes*>address(numbered, INT32, 2 * len(n_codes))
        self.kept = [trees]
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
            view.is_pure = tree.labels is not None and len(tree.values) == 0
            if view.splits.count == 0:
                view.splits.nodes = &LONE_LEAF
        forest.n_used = forest.n_columns
        n_nodes = sum([len(tree.nodes) for tree in trees])
        forest.is_large = n_nodes * sizeof(Node) > CACHED_FOREST
        if n_nodes < forest.n_columns:
            features = [tree.nodes["feature"] & FEATURE_MASK for tree in trees]
            used = np.unique(np.concatenate([[0], columns, *features])).astype(np.int32)
            forest.n_used = len(used)
            forest.used = <const int32_t*>address(used, INT32, forest.n_used)
            self.kept.append(used)

    def __dealloc__(self):
        release(&self.trees)
        release(&self.categories)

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
        memset(&scratch, 0, sizeof(scratch))
        try:
            with nogil:
                walk_rows(&walk, &scratch)
        finally:
            release_all(&scratch, sizeof(scratch))
        return walk.out
