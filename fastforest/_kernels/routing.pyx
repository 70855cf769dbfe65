"""Walks rows down finished trees. It is compiled once for each instruction set.

Rows are copied a block at a time into a float32 tile, feature by feature. A lane is one row in
one tree. All lanes take a step before any takes the next, so that their cache misses overlap.
Large batches fill the lanes with rows of one tree, and small ones with many trees.
"""
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from .arrays cimport address, optional_address
from .lanes cimport BATCH, LANES, Off, On, add_pair, bit_length, count_bits, floats, lowest_bit, prefetch, switch, word_at
from .memory cimport Buffer, release, release_all, reserve, reserve_zeros
from .nodes cimport EXACT_BIT, FEATURE_MASK, ExactThreshold, Node, exceeds, goes_right, lanes_going_right, needs_exact_value
from .table cimport Cells, Column, Table, code_of, column_at, exact_cell, read_values

import numpy as np

from .formats import EXACT_THRESHOLD, NODE

cdef object INT32 = np.dtype(np.int32), FLOAT64 = np.dtype(np.float64)

cdef enum:
    LANE_BITS = 8
    MAX_LANES = 1 << LANE_BITS
    TILE_BUDGET = 1 << 21  # cells: the more rows meet a tree at once, the less it is fetched
    MIN_TILE_BITS = 2  # a feature shifted by this much has lost its flags
    FEW_ROWS = 4
    LATER_STEPS = 4  # between two looks at which lanes have arrived
    WORDS = MAX_LANES >> 6
    CROWDED_BLOCK = 32
    MIN_CROWD = 4
    MAX_CROWDS = 64  # they share no rows
    MOVING = 2  # in a lane's mark, above its last side

cdef enum Sink:
    SUMS, VALUES, LEAVES

cdef struct Tree:
    const Node* nodes
    const Node* root
    const ExactThreshold* exact
    int32_t n_exact
    int32_t first_steps  # few rows arrive sooner
    const int32_t* orders
    const int32_t* labels
    const double* values

cdef struct Category:
    int32_t column, first_code, n_codes

cdef struct Forest:
    Tree* trees
    Category* categories
    Py_ssize_t n_trees, n_columns, n_categories, width

cdef struct Block:  # of rows
    float* tile
    int32_t* codes  # of the category columns, which each tree reads in its own order
    Py_ssize_t start, count
    bint has_missing

cdef struct Place:
    uint16_t row  # in the tile
    uint16_t lane  # tree by tree, and row by row

cdef struct Crowd:  # rows of a block that are at one node
    const Node* node
    uint64_t rows[WORDS]

cdef struct Lanes:  # those still on their way
    Py_ssize_t count
    const Node* nodes[MAX_LANES + BATCH]
    Place places[MAX_LANES + BATCH]
    uint8_t marks[MAX_LANES + BATCH]
    uintptr_t ends[MAX_LANES + 1]

cdef struct Scratch:
    Buffer tiles, codes, blocks

cdef struct Walk:
    const Forest* forest
    const Cells* cells
    Py_ssize_t start, stop
    int row_bits, tile_bits  # of the rows in a block, and of the tile's rows with their copies
    Sink sink
    void* out
    const uint8_t* in_bag  # a row of bits for each tree; or NULL
    Py_ssize_t bag_bytes

cdef double[6] TWO_CLASSES = [1, 0, 0, 1, 0, 0]  # the values of either class, and of no leaf
cdef int[4] T = [12, 4, 4, 0]


def tune(int i, int v):
    old = T[i]
    T[i] = v
    return old


cdef Node LONE_LEAF
LONE_LEAF.threshold = INFINITY  # and missing values go left too


cdef inline void tile_columns(const Walk* walk, Block* block) noexcept nogil:
    cdef const Cells* cells = walk.cells
    cdef Py_ssize_t step = 1 << walk.tile_bits, i
    cdef Column row
    if cells.columns == NULL and block.count <= FEW_ROWS:
        for i in range(block.count):
            row = cells.first
            row.data, row.stride = row.data + (block.start + i) * row.stride, cells.column_stride
            read_values(row, 0, cells.n_columns, block.tile + i, step)
    else:
        for i in range(cells.n_columns):
            read_values(column_at(cells, i), block.start, block.count, block.tile + i * step, 1)
    cdef int missing = 0
    for i in range(cells.n_columns * step):
        missing |= block.tile[i] != block.tile[i]
    block.has_missing = missing


cdef inline void tile_stored(const Walk* walk, Block* block, bint erase) noexcept nogil:
    cdef const Cells* cells = walk.cells
    cdef Py_ssize_t i
    cdef int64_t entry
    cdef float value = 0
    block.has_missing = False
    for i in range(block.count):
        for entry in range(cells.starts[block.start + i], cells.starts[block.start + i + 1]):
            if not erase:
                read_values(cells.first, entry, 1, &value, 1)
            block.tile[(<size_t>cells.indices[entry] << walk.tile_bits) + i] = value
            block.has_missing |= value != value


cdef inline void take_codes(const Walk* walk, Block* block) noexcept nogil:
    """Keeps the codes aside, and gives each tree of a pass its own copy of the rows."""
    cdef Py_ssize_t n_rows = 1 << walk.row_bits, index, i
    cdef Category category
    cdef float* values
    for index in range(walk.forest.n_categories):
        category = walk.forest.categories[index]
        values = block.tile + (<size_t>category.column << walk.tile_bits)
        for i in range(block.count):
            block.codes[index * n_rows + i] = category.first_code + code_of(
                values[i], category.n_codes
            )
    for index in range(walk.forest.n_columns if walk.tile_bits > walk.row_bits else 0):
        values = block.tile + (index << walk.tile_bits)
        for i in range(n_rows, 1 << walk.tile_bits):
            values[i] = values[i & (n_rows - 1)]


cdef inline bint order_categories(
    const Walk* walk, const Block* block, const Tree* tree, float* tile
) noexcept nogil:
    """Writes each level's place in the tree's order. One without a place counts as missing."""
    cdef Py_ssize_t index, i
    cdef const int32_t* codes
    cdef float* values
    cdef int32_t place, any_place = 0
    for index in range(walk.forest.n_categories):
        values = tile + (<size_t>walk.forest.categories[index].column << walk.tile_bits)
        codes = block.codes + (index << walk.row_bits)
        for i in range(block.count):
            place = tree.orders[codes[i]]
            any_place |= place
            values[i] = place if place >= 0 else NAN
    return any_place < 0


cdef uint32_t exact_side(
    const Walk* walk, const Block* block, const Tree* trees, const Node* node, uint32_t lane
) noexcept nogil:
    cdef const Tree* tree = &trees[lane >> walk.row_bits]
    cdef const ExactThreshold* exact = tree.exact
    cdef Py_ssize_t span = tree.n_exact, half
    while span > 1:
        half = span >> 1
        exact += half if exact[half].node <= node - tree.nodes else 0
        span -= half
    cdef Py_ssize_t row = block.start + (lane & ((1 << walk.row_bits) - 1))
    return exceeds(exact_cell(walk.cells, row, node.feature & FEATURE_MASK), exact.threshold)


cdef inline void take_step(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, bint maybe_missing,
    bint any_exact, bint marks,
) noexcept nogil:
    """A lane above its leaf stays where it is, so no branch or store waits for a comparison."""
    cdef const float* tile = block.tile
    cdef int tile_bits = walk.tile_bits
    cdef Py_ssize_t i, step, side
    cdef const Node* node
    cdef float value
    for i in range(lanes.count):
        node = lanes.nodes[i]
        value = (tile + lanes.places[i].row)[node.feature << tile_bits]
        side = goes_right(node, value, maybe_missing)
        if any_exact and needs_exact_value(node, value):
            side = exact_side(walk, block, trees, node, lanes.places[i].lane)
        step = node.children[side]
        lanes.nodes[i] = node + step
        prefetch(node + step)
        if marks:
            lanes.marks[i] = side + MOVING * (step != 0)


cdef inline void drop_arrivals(Lanes* lanes) noexcept nogil:
    """Notes where each lane is, as its node's address plus a side, and keeps the moving ones."""
    cdef const Node* nodes[BATCH]
    cdef Place places[BATCH]
    cdef uint32_t marks
    cdef Py_ssize_t start = 0, kept = 0, i
    for i in range(lanes.count, lanes.count + BATCH):
        lanes.marks[i], lanes.places[i] = 0, Place(0, MAX_LANES)
    while start < lanes.count:
        marks = word_at(lanes.marks + start)
        for i in range(BATCH):
            nodes[i] = lanes.nodes[start + i]
            places[i] = lanes.places[start + i]
        for i in range(BATCH):
            lanes.ends[places[i].lane] = <uintptr_t>nodes[i] + (marks & 1)
            lanes.nodes[kept], lanes.places[kept] = nodes[i], places[i]
            kept += marks // MOVING & 1
            marks >>= 8
        start += BATCH
    lanes.count = kept


cdef inline void descend(
    const Walk* walk, const Block* block, const Tree* trees, Lanes* lanes, bint maybe_missing,
    const switch* any_exact,
) noexcept nogil:
    cdef int steps = max(1, trees.first_steps - (T[1] if block.count >= CROWDED_BLOCK else 0)), _
    while lanes.count:
        for _ in range(steps - 1):
            take_step(walk, block, trees, lanes, maybe_missing, switch is On, False)
        take_step(walk, block, trees, lanes, maybe_missing, switch is On, True)
        drop_arrivals(lanes)
        steps = T[2]


cdef inline void deliver(
    const Walk* walk, const Block* block, Py_ssize_t index, const uintptr_t* ends
) noexcept nogil:
    """Hands one tree's leaves for a block to the output. An end of 0 is a row in its bag."""
    cdef int32_t leaves[MAX_LANES]
    cdef Tree tree = walk.forest.trees[index]
    cdef Py_ssize_t width = walk.forest.width, first = block.start - walk.start, i, column
    cdef Py_ssize_t count = block.count
    cdef bint has_gaps = walk.in_bag != NULL
    cdef const double* values
    if walk.sink != SUMS:
        first += index * (walk.stop - walk.start)
    for i in range(count):
        leaves[i] = (ends[i] - <uintptr_t>tree.nodes) // sizeof(Node) + (ends[i] & 1)
        leaves[i] *= not has_gaps or ends[i] != 0
        if tree.labels != NULL:
            leaves[i] = tree.labels[leaves[i]]
    cdef double* out = <double*>walk.out + first * width
    if walk.sink == LEAVES:
        for i in range(count):
            (<int32_t*>walk.out)[first + i] = leaves[i] | -(ends[i] == 0)
    elif tree.labels == NULL and width == 1:
        for i in range(count):
            out[i] += tree.values[leaves[i]] * (ends[i] != 0) if has_gaps else tree.values[leaves[i]]
    elif tree.labels != NULL and width == 2:
        for i in range(count):
            column = leaves[i] if ends[i] else 2
            values = <const double*>TWO_CLASSES if column >= 0 else tree.values
            add_pair(out + 2 * i, values + 2 * (column ^ (column >> 31)))
    else:
        for i in range(count):
            if ends[i] == 0:
                continue
            if tree.labels != NULL and leaves[i] >= 0:
                out[i * width + leaves[i]] += 1
                continue
            values = tree.values + (leaves[i] if tree.labels == NULL else ~leaves[i]) * width
            for column in range(width):
                out[i * width + column] += values[column]


cdef inline Crowd all_rows(
    const Walk* walk, const Block* block, Py_ssize_t tree
) noexcept nogil:
    """The block's rows, less those in the tree's bag."""
    cdef Crowd crowd
    cdef Py_ssize_t word, i, left
    cdef const uint8_t* in_bag = walk.in_bag + tree * walk.bag_bytes
    crowd.node = walk.forest.trees[tree].root
    for word in range(WORDS):
        left = min(max(block.count - 64 * word, 0), 64)
        crowd.rows[word] = ~0ULL if left == 64 else (1ULL << left) - 1
    for i in range(0 if walk.in_bag == NULL else (block.count + 7) // 8):
        left = block.start - walk.start + 8 * i
        crowd.rows[i // 8] &= ~(<uint64_t>(in_bag[left >> 3] >> (left & 7)) << (8 * (i % 8)))
    return crowd


cdef inline void join_lanes(Lanes* lanes, const Crowd* crowd, Place first) noexcept nogil:
    cdef Py_ssize_t word, row, count = lanes.count
    cdef uint64_t rows
    for word in range(WORDS):
        rows = crowd.rows[word]
        while rows:
            row = 64 * word + lowest_bit(rows)
            rows &= rows - 1
            lanes.nodes[count] = crowd.node
            lanes.places[count] = Place(first.row + row, first.lane + row)
            count += 1
    lanes.count = count


cdef inline void part_crowds(
    const Walk* walk, const Block* block, Crowd crowd, Place first, Lanes* lanes
) noexcept nogil:
    """While many rows share a node, compares the whole block at once. Then they take lanes."""
    cdef Crowd waiting[MAX_CROWDS]
    cdef Crowd sides[2]
    cdef Py_ssize_t n_waiting = 0, n_words = (block.count + 63) // 64, word, i, side, size
    cdef Py_ssize_t n_vectors = min(64, 1 << walk.row_bits) // LANES
    cdef Py_ssize_t least = max(<Py_ssize_t>MIN_CROWD, block.count // T[0])
    cdef const floats* values
    cdef const Node* node
    cdef uint64_t right
    memset(sides, 0, sizeof(sides))
    while True:
        node = crowd.node
        if node.feature & (1U << EXACT_BIT):
            join_lanes(lanes, &crowd, first)
        else:
            values = <const floats*>(block.tile + first.row + (node.feature << walk.tile_bits))
            for word in range(n_words):
                right = 0
                for i in range(n_vectors):
                    right |= <uint64_t>lanes_going_right(node, values[i]) << (i * LANES)
                values += n_vectors
                sides[0].rows[word] = crowd.rows[word] & ~right
                sides[1].rows[word] = crowd.rows[word] & right
            for side in range(2):
                sides[side].node, size = node + node.children[side], 0
                for word in range(WORDS):
                    size += count_bits(sides[side].rows[word])
                if size >= least and node.children[side]:
                    waiting[n_waiting] = sides[side]
                    n_waiting += 1
                elif size and node.children[side]:
                    join_lanes(lanes, &sides[side], first)
                elif size:
                    end_crowd(lanes.ends + first.lane, &sides[side], <uintptr_t>node + side)
        if n_waiting == 0:
            return
        n_waiting -= 1
        crowd = waiting[n_waiting]


cdef inline void end_crowd(uintptr_t* ends, const Crowd* crowd, uintptr_t end) noexcept nogil:
    cdef Py_ssize_t word
    cdef uint64_t rows
    for word in range(WORDS):
        rows = crowd.rows[word]
        while rows:
            ends[64 * word + lowest_bit(rows)] = end
            rows &= rows - 1


cdef void walk_block(
    const Walk* walk, const Block* block, Py_ssize_t first, Py_ssize_t n_trees
) noexcept nogil:
    cdef Lanes lanes
    cdef const Tree* trees = walk.forest.trees + first
    cdef Py_ssize_t index
    cdef bint maybe_missing = block.has_missing, any_exact = False
    cdef Crowd crowd
    cdef Place place
    lanes.count = 0
    if walk.in_bag != NULL:
        memset(lanes.ends, 0, sizeof(lanes.ends))
    for index in range(n_trees):
        place.lane = index << walk.row_bits
        place.row = place.lane if walk.forest.n_categories else 0
        any_exact |= trees[index].n_exact > 0
        if walk.forest.n_categories:
            maybe_missing |= order_categories(walk, block, &trees[index], block.tile + place.row)
        crowd = all_rows(walk, block, first + index)
        if block.count >= CROWDED_BLOCK:
            part_crowds(walk, block, crowd, place, &lanes)
        else:
            join_lanes(&lanes, &crowd, place)
    if any_exact:
        descend(walk, block, trees, &lanes, maybe_missing, <const On*>NULL)
    else:
        descend(walk, block, trees, &lanes, maybe_missing, <const Off*>NULL)
    for index in range(n_trees):
        deliver(walk, block, first + index, lanes.ends + (index << walk.row_bits))


cdef int walk_rows(Walk* walk, Scratch* scratch) except -1 nogil:
    """Every row meets the trees in their order, so its sum is the same in any batch."""
    cdef const Forest* forest = walk.forest
    cdef int most_bits = min(<int>LANE_BITS, bit_length(TILE_BUDGET // forest.n_columns | 1) - 1)
    walk.row_bits = walk.tile_bits = min(most_bits, bit_length(walk.stop - walk.start - 1))
    cdef Py_ssize_t n_rows = 1 << walk.row_bits, together = MAX_LANES >> walk.row_bits
    if forest.n_categories:
        walk.tile_bits = min(most_bits, walk.row_bits + bit_length(forest.n_trees - 1))
        together = 1 << (walk.tile_bits - walk.row_bits)
    walk.tile_bits = max(walk.tile_bits, <int>MIN_TILE_BITS)
    cdef Py_ssize_t tile_size = forest.n_columns << walk.tile_bits
    cdef Py_ssize_t n_blocks = max(
        <Py_ssize_t>1, min(TILE_BUDGET // tile_size, (walk.stop - walk.start - 1) // n_rows + 1)
    )
    cdef float* tiles = <float*>reserve_zeros(&scratch.tiles, n_blocks * tile_size * sizeof(float))
    cdef Py_ssize_t n_codes = forest.n_categories * n_rows
    cdef Block* blocks = <Block*>reserve(
        &scratch.blocks, n_blocks * (sizeof(Block) + n_codes * sizeof(int32_t))
    )
    cdef int32_t* codes = <int32_t*>(blocks + n_blocks)
    cdef Py_ssize_t start = walk.start, filled, first, index
    while start < walk.stop:
        filled = 0
        while filled < n_blocks and start < walk.stop:
            blocks[filled] = Block(
                tiles + filled * tile_size, codes + filled * n_codes, start,
                min(n_rows, walk.stop - start), False,
            )
            if walk.cells.starts == NULL:
                tile_columns(walk, &blocks[filled])
                if forest.n_categories:
                    take_codes(walk, &blocks[filled])
            else:
                tile_stored(walk, &blocks[filled], False)
            filled += 1
            start += n_rows
        first = 0
        while first < forest.n_trees:
            for index in range(filled):
                walk_block(walk, &blocks[index], first, min(together, forest.n_trees - first))
            first += together
        for index in range(filled if walk.cells.starts != NULL else 0):
            tile_stored(walk, &blocks[index], True)
    return 0


cdef class Router:
    """Valid trees, ready to walk. Each has root, nodes, exact, orders, labels and values.

    With labels, a leaf's label is a class that gets 1, or the complement of a row of `values`.
    Without, the leaf's own number is that row. Outputs hold the rows from `start` to `stop`.
    """

    cdef Forest forest
    cdef Buffer trees, categories
    cdef object kept

    def __cinit__(self, trees, n_codes, Py_ssize_t width):
        cdef Forest* forest = &self.forest
        cdef Py_ssize_t total = 0, index
        self.kept = trees = tuple(trees)
        columns = np.flatnonzero(n_codes)
        forest.n_trees, forest.n_columns = len(trees), len(n_codes)
        forest.n_categories, forest.width = len(columns), width
        forest.trees = <Tree*>reserve(&self.trees, forest.n_trees * sizeof(Tree))
        forest.categories = <Category*>reserve(&self.categories, len(columns) * sizeof(Category))
        for index, column in enumerate(columns):
            forest.categories[index] = Category(column, total, n_codes[column])
            total += forest.categories[index].n_codes
        for index, tree in enumerate(trees):
            view_tree(tree, total, &forest.trees[index])

    def __dealloc__(self):
        release(&self.trees)
        release(&self.categories)

    def add_sums(self, Table table not None, start, stop, out, in_bag=None):
        """Adds the trees' values to `out`, rows x width, leaving out those with the row in bag."""
        self.run(table, start, stop, SUMS, out, in_bag)

    def add_values(self, Table table not None, start, stop, out, in_bag=None):
        """Adds each tree's values to `out`, trees x rows x width."""
        self.run(table, start, stop, VALUES, out, in_bag)

    def find_leaves(self, Table table not None, start, stop, out, in_bag=None):
        """Writes each leaf's number, or its label if there are labels, to `out`, trees x rows."""
        self.run(table, start, stop, LEAVES, out, in_bag)

    cdef int run(
        self, Table table, Py_ssize_t start, Py_ssize_t stop, Sink sink, out, in_bag
    ) except -1:
        cdef const Cells* cells = &table.cells
        cdef Py_ssize_t size = (stop - start) * (1 if sink == SUMS else self.forest.n_trees)
        cdef Walk walk = Walk(&self.forest, cells, start, stop, 0, 0, sink, NULL, NULL, 0)
        cdef Scratch scratch
        if cells.n_columns != self.forest.n_columns or not 0 <= start < stop <= cells.n_rows:
            raise ValueError("the table does not fit the trees")
        if cells.starts != NULL and (self.forest.n_categories or not cells.by_rows):
            raise ValueError("a sparse table must be stored by rows, and hold no categories")
        if sink == LEAVES:
            walk.out = address(out, INT32, size)
        else:
            walk.out = address(out, FLOAT64, size * self.forest.width)
        walk.bag_bytes = (stop - start + 7) // 8
        walk.in_bag = <const uint8_t*>optional_address(
            in_bag, np.uint8, self.forest.n_trees * walk.bag_bytes
        ) if in_bag is not None else NULL
        memset(&scratch, 0, sizeof(scratch))
        try:
            with nogil:
                walk_rows(&walk, &scratch)
        finally:
            release_all(&scratch, sizeof(scratch))
        return 0


cdef int view_tree(source, Py_ssize_t n_codes, Tree* tree) except -1:
    cdef Py_ssize_t n_nodes = len(source.nodes), root = source.root
    tree.nodes = <const Node*>address(source.nodes, NODE, n_nodes) if n_nodes else &LONE_LEAF
    tree.root = tree.nodes + root
    tree.first_steps = max(1, bit_length(n_nodes) - 1)
    tree.n_exact = 0 if source.exact is None else len(source.exact)
    tree.exact = <const ExactThreshold*>optional_address(source.exact, EXACT_THRESHOLD, tree.n_exact)
    tree.orders = <const int32_t*>address(source.orders, INT32, n_codes) if n_codes else NULL
    tree.labels = <const int32_t*>optional_address(source.labels, INT32, n_nodes + 1)
    tree.values = <const double*>address(source.values, FLOAT64, source.values.size)
    return 0
