"""The order in which blocks of rows meet trees. Each row meets them first to last, so its sum is
the same in any batch.

A large batch fills the lanes with rows of one tree, and a small one with many trees.
"""
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memset

from ..base.lanes cimport LANE_NUMBERS, LANES, all_ints, bit_length, stay_scalar
from ..base.memory cimport CACHE_LINE, Buffer, reserve
from ..trees.compact cimport leaf_link, root_link
from ..trees.sides cimport Splits
from .arrivals cimport vector_at
from .bitsets cimport Above, Bitset, find_exits, find_rows_above
from .outputs cimport add_to_lone_row, add_whole_trees, write_outputs
from .prefetching cimport plan_prefetch, split_bytes
from .state cimport IN_BAG, IN_PLACE, MAX_LANES, SUMS, Block, Forest, Lanes, Tree, Walk
from .steps cimport descend
from .tiles cimport order_categories, take_codes, tile_dense, tile_size, tile_stored
from .tops cimport Top, Tops
from .zeros cimport WORD_BITS, follow_zeros

cdef enum:
    TREE_BYTES = 1 << 15  # of trees that meet the blocks together
    WARMED_FOREST = 1 << 23  # bytes that one batch leaves in the last cache for the next

cdef struct Scratch:
    Buffer tiles, blocks, exits, numbers, sets

cdef struct Batch:  # blocks that are held at once, and the trees that they now meet
    Block* blocks
    Py_ssize_t n_blocks, first_tree, stop_tree
    const Tops* tops  # of those trees, or NULL
    uint8_t* exits  # from the tops: blocks x trees x MAX_LANES


cdef inline void start_lanes(
    const Walk* walk, const Block* block, Py_ssize_t tree, int32_t first_id, Lanes* lanes
) noexcept nogil:
    """Puts a block's rows at a tree's root. Those in its bag have arrived."""
    cdef const Splits* splits = &walk.forest.trees[tree].splits
    cdef const void* nodes = splits.nodes
    cdef int32_t root = root_link(splits.count, splits.root, splits.column_bits)
    cdef Py_ssize_t first = lanes.count, n_rows = block.count, row = 0, i
    cdef int32_t* links = lanes.links + first
    cdef bint is_one_tree = walk.together == 1
    if walk.forest.n_categories:
        order_categories(walk, block, walk.forest.trees + tree, block.tile + first_id)
    while row < n_rows:
        vector_at(links, row)[0] = all_ints(root)
        vector_at(lanes.ids, first + row)[0] = all_ints(first_id + row) + LANE_NUMBERS
        if not is_one_tree:
            for i in range(LANES):
                lanes.splits[first + row + i] = nodes
        row += LANES
    lanes.count = first + n_rows
    if walk.cells.starts != NULL and walk.row_bits >= WORD_BITS:
        lanes.n_steps += follow_zeros(walk, block, splits, root, links) * LANES
    cdef const uint8_t* in_bag = walk.in_bag
    if in_bag != NULL:
        in_bag += tree * walk.bag_bytes
        for row in range(n_rows):
            i = block.start - walk.start + row
            links[row] |= leaf_link(IN_BAG) & -(in_bag[i >> 3] >> (i & 7) & 1)


cdef inline void start_lone_row(const Tree* trees, Py_ssize_t n_trees, Lanes* lanes) noexcept nogil:
    """As `start_lanes` for one row, without the set-up for each tree."""
    cdef const Splits* splits
    cdef Py_ssize_t index
    for index in range(n_trees):
        splits = &trees[index].splits
        lanes.links[index] = root_link(splits.count, splits.root, splits.column_bits)
        lanes.ids[index], lanes.splits[index] = index, splits.nodes
        stay_scalar()
    lanes.count = n_trees


cdef inline int walk_from_roots(
    const Walk* walk, const Block* block, Py_ssize_t first, Py_ssize_t n_trees, Lanes* lanes
) except -1 nogil:
    cdef const Tree* trees = walk.forest.trees + first
    cdef Py_ssize_t index
    cdef bint are_all_at_roots = walk.in_bag == NULL and walk.cells.starts == NULL
    cdef int n_steps = bit_length(trees.splits.count)  # few rows arrive sooner
    if walk.row_bits == 0 and walk.in_bag == NULL and not walk.forest.n_categories:
        start_lone_row(trees, n_trees, lanes)
    else:
        lanes.count = 0
        for index in range(n_trees):
            start_lanes(walk, block, first + index, index << walk.row_bits, lanes)
    if walk.forest.has_lone_leaves or not are_all_at_roots:
        n_steps = 0
    descend(walk, block, trees, lanes, n_steps)
    if walk.stop - walk.start == 1 and walk.output == SUMS and walk.in_bag == NULL:
        add_to_lone_row(walk, trees, n_trees, lanes.leaves)
        return 0
    for index in range(n_trees):
        write_outputs(walk, block, first + index, lanes.leaves + (index << walk.row_bits))
    return 0


cdef inline int walk_from_top(
    const Walk* walk, const Batch* batch, Py_ssize_t at, Py_ssize_t index, Lanes* lanes
) except -1 nogil:
    cdef const Block* block = batch.blocks + at
    cdef const Tree* tree = walk.forest.trees + index
    cdef Py_ssize_t number = index - batch.first_tree, count = block.count, row
    cdef const Top* top = batch.tops.tops + number
    cdef const uint8_t* exits = batch.exits + (at * batch.tops.n_trees + number) * MAX_LANES
    if top.n_splits == tree.splits.count:
        for row in range(count):
            lanes.leaves[row] = exits[row]
    else:
        lanes.count = 0
        start_lanes(walk, block, index, 0, lanes)
        for row in range(count):
            lanes.links[row] = top.exits[exits[row]]
        descend(walk, block, tree, lanes, 0)
    write_outputs(walk, block, index, lanes.leaves)
    return 0


cdef inline int walk_batch(Walk* walk, const Batch* batch, Lanes* lanes) except -1 nogil:
    """Takes as many trees as fit the cache, and walks every block through them before going on."""
    cdef const Tree* trees = walk.forest.trees
    cdef Py_ssize_t start = batch.first_tree, together = walk.together, n_rows = 1 << walk.row_bits
    cdef Py_ssize_t stop, first, later, block, size
    cdef bint is_warmed = batch.blocks.start > walk.start and walk.forest.size < WARMED_FOREST
    cdef bint reads_ahead
    while start < batch.stop_tree:
        stop, size = start, 0
        while (
            stop < batch.stop_tree and (size < TREE_BYTES or (stop - start) & (together - 1))
            and trees[stop].splits.column_bits == trees[start].splits.column_bits
        ):
            size, stop = size + split_bytes(trees + stop), stop + 1
        reads_ahead = walk.forest.is_large and together == 1 and (
            size <= (stop - start) * batch.n_blocks * n_rows * CACHE_LINE
        )
        walk.is_cold = walk.forest.is_large and not reads_ahead and not is_warmed
        for block in range(batch.n_blocks):
            first = start
            while first < stop:
                later = first + stop - start
                if reads_ahead and later < walk.forest.n_trees:
                    plan_prefetch(trees + later, block, batch.n_blocks, n_rows, lanes)
                if batch.tops != NULL:
                    walk_from_top(walk, batch, block, first, lanes)
                else:
                    walk_from_roots(
                        walk, batch.blocks + block, first, min(together, stop - first), lanes
                    )
                first += together
        start = stop
    return 0


cdef inline int walk_tops(Walk* walk, Batch* batch, Scratch* scratch, Lanes* lanes) except -1 nogil:
    """Finds where each row leaves each top, and goes on from there."""
    cdef const Tops* tops = batch.tops
    cdef bint adds_at_once = tops.leaf_values != NULL and walk.output == SUMS
    cdef Py_ssize_t size = tops.n_trees * MAX_LANES, index, tree
    cdef Above above = Above(
        <uint16_t*>reserve(&scratch.numbers, tops.n_places * sizeof(uint16_t)),
        <Bitset*>reserve(&scratch.sets, tops.n_bitsets * sizeof(Bitset)),
    )
    batch.first_tree, batch.stop_tree = tops.first_tree, tops.first_tree + tops.n_trees
    batch.exits = <uint8_t*>reserve(&scratch.exits, size * (1 if adds_at_once else batch.n_blocks))
    cdef uint8_t* exits = batch.exits
    for index in range(batch.n_blocks):
        find_rows_above(walk, tops, batch.blocks + index, above)
        for tree in range(tops.n_trees):
            find_exits(tops.tops + tree, above, exits + tree * MAX_LANES)
        if adds_at_once:
            add_whole_trees(walk, batch.blocks + index, tops, exits)
        else:
            exits += size
    return 0 if adds_at_once else walk_batch(walk, batch, lanes)


cdef inline int walk_rows(
    Walk* walk, const Tops* groups, Py_ssize_t n_groups, Scratch* scratch
) except -1 nogil:
    """`groups` are the tops of all the trees, if the walk is to use them."""
    cdef const Forest* forest = walk.forest
    cdef Py_ssize_t n_blocks = walk.n_blocks, n_rows = 1 << walk.row_bits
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
    cdef Batch batch
    cdef Lanes lanes
    lanes.n_steps = 0
    memset(lanes.upcoming, 0, sizeof(lanes.upcoming))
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
        batch = Batch(blocks, filled, 0, forest.n_trees, NULL, NULL)
        if n_groups == 0:
            walk_batch(walk, &batch, &lanes)
        for index in range(n_groups):
            batch.tops = groups + index
            walk_tops(walk, &batch, scratch, &lanes)
        if walk.cells.starts != NULL:
            for index in range(filled):
                tile_stored(walk, &blocks[index], True)
    return 0
