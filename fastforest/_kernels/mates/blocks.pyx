"""The nearest rows of queries whose leaves are too large to tally, a block of rows at a time.

In a block, each leaf is a mask with a bit for each row that it lacks. Adding a query's masks, with
a plane of bits for each binary digit, counts the trees that part it from all those rows at once.
Its smallest leaves go first, and the block is left once every row is too far to be among the best.

The same sum over a summary, whose bits stand for runs of rows, first rules out whole blocks.
"""
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from ..base.arrays cimport Cancel, address, poll
from ..base.lanes cimport LANES, all_ints, bit_length, ints, ints_equal, lowest_bit
from ..base.memory cimport Buffer, release_all, reserve, reserve_zeros
from ..base.sorting cimport index_of, item, key_of, sort_items
from .best_rows cimport WHOLE, Found, as_share, keep_best, offer_row, take_found
from .index cimport Index, Mates, leaf_rows

import numpy as np

cdef enum:
    BLOCK_ROWS = 512  # a mask is a cache line
    WORDS = BLOCK_ROWS >> 6
    VECTORS = BLOCK_ROWS / (32 * LANES)
    RUN_BITS = 5  # a bit of a summary stands for 32 rows, so it covers 32 blocks
    STEP = 8  # masks that are added before any carry goes past the third plane
    NO_ROWS = 0  # the mask of a leaf that the block lacks
    ALL_ROWS = 1  # the mask that pads a query to whole steps

cdef union Mask:
    ints[VECTORS] vectors
    uint64_t[WORDS] words
    uint16_t[1 << RUN_BITS] blocks  # in a summary

cdef struct Scratch:
    Buffer masks, opened, summary_masks, summary_opened, queries, keys, order, best
    Found found

cdef struct Query:
    Mask wanted  # the runs of the summary that may hold a better row
    uint32_t* keys  # of its leaves, from the smallest up
    uint32_t* spares  # for shares: the spare key of each one's tree
    uint64_t* best
    int32_t n_leaves, own_row, home

cdef struct Scan:
    const Index* index
    const int32_t* indexed  # leaves, rows x trees
    Py_ssize_t top_k, n_planes
    bint as_shares
    int run_bits  # 0 for a block
    Py_ssize_t first_row, n_masks
    Mask* masks
    uint32_t* mask_of  # by a leaf's key
    uint32_t* opened  # the key of each mask


cdef inline size_t leaf_key(const Index* index, Py_ssize_t tree, int32_t leaf) noexcept nogil:
    """A number for each leaf of the forest. Any that a tree lacks get the tree's spare one."""
    cdef size_t n_leaves = index.firsts[tree + 1] - index.firsts[tree] - 1
    return index.firsts[tree] + min(<size_t>leaf, n_leaves)


cdef inline Py_ssize_t count_steps(Py_ssize_t n_leaves) noexcept nogil:
    return (n_leaves + STEP - 1) // STEP


cdef void list_keys(
    const Scan* scan, const int32_t* leaves, uint64_t* order, Query* query
) noexcept nogil:
    cdef const Index* index = scan.index
    cdef Py_ssize_t count = 0, tree, i
    for tree in range(index.n_trees):
        order[count] = item(leaf_rows(index, tree, leaves[tree]).count, tree)
        count += leaves[tree] >= 0
    sort_items(order, order + count, count)
    query.n_leaves = count
    for i in range(count):
        tree = index_of(order[i])
        query.spares[i] = leaf_key(index, tree, -1)
        query.keys[i] = leaf_key(index, tree, leaves[tree])
    for i in range(count, STEP * count_steps(count)):
        query.keys[i] = query.spares[i] = index.firsts[index.n_trees]


cdef int reserve_masks(Scan* scan, Buffer* masks, Buffer* opened) except -1 nogil:
    cdef Py_ssize_t n_trees = scan.index.n_trees
    cdef Py_ssize_t count = min((BLOCK_ROWS << scan.run_bits) * n_trees, scan.index.firsts[n_trees])
    scan.n_masks = ALL_ROWS + 1
    scan.masks = <Mask*>reserve(masks, (scan.n_masks + count) * sizeof(Mask))
    scan.opened = <uint32_t*>reserve(opened, (scan.n_masks + count) * sizeof(uint32_t))
    memset(scan.masks + NO_ROWS, 0xFF, sizeof(Mask))
    memset(scan.masks + ALL_ROWS, 0, sizeof(Mask))
    scan.mask_of[scan.index.firsts[n_trees]], scan.first_row = ALL_ROWS, -1
    return 0


cdef void make_masks(Scan* scan, Py_ssize_t first_row) noexcept nogil:
    """Of the block, or the summary, that starts at this row."""
    cdef Py_ssize_t n_trees = scan.index.n_trees, row, tree, bit, i
    cdef const int32_t* leaves = scan.indexed + first_row * n_trees
    cdef size_t key
    for i in range(ALL_ROWS + 1, scan.n_masks):
        scan.mask_of[scan.opened[i]] = NO_ROWS
    scan.first_row, scan.n_masks = first_row, ALL_ROWS + 1
    for row in range(min(<Py_ssize_t>BLOCK_ROWS << scan.run_bits, scan.index.n_rows - first_row)):
        bit = row >> scan.run_bits
        for tree in range(n_trees):
            key = leaf_key(scan.index, tree, leaves[row * n_trees + tree])
            if scan.mask_of[key] == NO_ROWS:
                scan.mask_of[key], scan.opened[scan.n_masks] = scan.n_masks, key
                scan.masks[scan.n_masks] = scan.masks[NO_ROWS]
                scan.n_masks += 1
            scan.masks[scan.mask_of[key]].words[bit >> 6] &= ~(1ULL << (bit & 63))


cdef inline ints add_bits(ints* plane, ints a, ints b) noexcept nogil:
    """Adds two bits to each of the plane's, and returns the carries."""
    cdef ints odd = a ^ b, carries = (a & b) | (plane[0] & odd)
    plane[0] ^= odd
    return carries


cdef inline ints add_four(ints* planes, const Mask** masks, Py_ssize_t part) noexcept nogil:
    """Adds to two planes, and returns the carries."""
    cdef ints first = add_bits(planes, masks[0].vectors[part], masks[1].vectors[part])
    cdef ints second = add_bits(planes, masks[2].vectors[part], masks[3].vectors[part])
    return add_bits(planes + 1, first, second)


cdef inline bint is_empty(const Mask* mask) noexcept nogil:
    cdef ints bits = mask.vectors[0]
    cdef Py_ssize_t part
    for part in range(1, VECTORS):
        bits |= mask.vectors[part]
    return ints_equal(bits, all_ints(0)) == (1 << LANES) - 1


cdef inline void add_step(
    const Scan* scan, const Mask** masks, Mask* planes, Mask* near
) noexcept nogil:
    """Adds STEP masks to the counts. A row whose count overflows is no longer near."""
    cdef ints[3] low
    cdef ints carries, first
    cdef Py_ssize_t part, i
    for part in range(VECTORS):
        for i in range(3):
            low[i] = planes[i].vectors[part]
        first = add_four(low, masks, part)
        carries = add_bits(low + 2, first, add_four(low, masks + 4, part))
        for i in range(3):
            planes[i].vectors[part] = low[i]
        for i in range(3, scan.n_planes):
            carries = add_bits(&planes[i].vectors[part], carries, all_ints(0))
        near.vectors[part] &= ~carries


cdef inline uint32_t count_misses(
    const Scan* scan, const Query* query, bint among_shared_trees, uint32_t most, Mask* planes,
    Mask* near,
) noexcept nogil:
    """Counts the query's leaves that each row is not in, and keeps near those with up to `most`.

    The counts start so high that they overflow past that. Returns where they start.
    """
    cdef const Mask* masks[STEP]
    cdef const Mask* has_leaf
    cdef Mask[STEP] elsewhere
    cdef uint32_t start = (1U << scan.n_planes) - 1 - most
    cdef Py_ssize_t step, part, i
    for i in range(scan.n_planes):
        planes[i] = scan.masks[NO_ROWS if start >> i & 1 else ALL_ROWS]
    for step in range(count_steps(query.n_leaves)):
        for i in range(STEP):
            masks[i] = scan.masks + scan.mask_of[query.keys[step * STEP + i]]
        if among_shared_trees:
            for i in range(STEP):
                has_leaf = scan.masks + scan.mask_of[query.spares[step * STEP + i]]
                for part in range(VECTORS):
                    elsewhere[i].vectors[part] = masks[i].vectors[part] & has_leaf.vectors[part]
                masks[i] = &elsewhere[i]
        add_step(scan, masks, planes, near)
        if is_empty(near):
            break
    return start


cdef inline uint32_t take_least(
    const Scan* scan, const Mask* planes, Mask* near, Mask* least
) noexcept nogil:
    """Moves the rows with the least count from `near` to `least`, and returns that count."""
    cdef Mask lower
    cdef uint32_t count = 0
    cdef Py_ssize_t part, i
    least[0] = near[0]
    for i in range(scan.n_planes - 1, -1, -1):
        for part in range(VECTORS):
            lower.vectors[part] = least.vectors[part] & ~planes[i].vectors[part]
        if is_empty(&lower):
            count |= 1U << i
        else:
            least[0] = lower
    for part in range(VECTORS):
        near.vectors[part] ^= least.vectors[part]
    return count


cdef inline void offer_rows(
    const Scan* scan, uint64_t* best, const Mask* mask, uint32_t count
) noexcept nogil:
    cdef uint64_t rows
    cdef Py_ssize_t i
    for i in range(WORDS):
        rows = mask.words[i]
        while rows and count > key_of(best[0]):
            offer_row(best, scan.top_k, count, scan.first_row + 64 * i + lowest_bit(rows))
            rows &= rows - 1


cdef inline int32_t most_misses(const Scan* scan, const Query* query) noexcept nogil:
    """In how many trees a better row can be in another leaf. -1 if there can be none."""
    cdef int64_t worst = key_of(query.best[0])
    if not scan.as_shares or query.n_leaves == 0:
        return query.n_leaves - worst - 1
    return (WHOLE - worst) * query.n_leaves // WHOLE - (worst == WHOLE)


cdef inline void offer_by_count(const Scan* scan, const Query* query, Mask* near) noexcept nogil:
    cdef Mask[32] planes
    cdef Mask least
    cdef uint32_t most = most_misses(scan, query), shared
    cdef uint32_t start = count_misses(scan, query, False, most, planes, near)
    while not is_empty(near):
        shared = query.n_leaves - (take_least(scan, planes, near, &least) - start)
        if shared <= key_of(query.best[0]):
            return
        offer_rows(scan, query.best, &least, shared)


cdef inline void offer_by_share(const Scan* scan, const Query* query, Mask* near) noexcept nogil:
    """Rows are taken by how often they are in another leaf, and then by how often in none."""
    cdef Mask[32] apart, missed
    cdef Mask equals, least
    cdef uint32_t n_leaves = query.n_leaves, most = most_misses(scan, query), n_apart, shared
    cdef uint32_t first_apart = count_misses(scan, query, True, most, apart, near)
    cdef uint32_t first_missed = count_misses(scan, query, False, n_leaves - 1, missed, near)
    while not is_empty(near):
        n_apart = take_least(scan, apart, near, &equals) - first_apart
        while not is_empty(&equals):
            shared = n_leaves - (take_least(scan, missed, &equals, &least) - first_missed)
            if as_share(shared, shared + n_apart) <= key_of(query.best[0]):
                break
            offer_rows(scan, query.best, &least, as_share(shared, shared + n_apart))


cdef inline void scan_block(Scan* scan, Py_ssize_t block, const Query* query) noexcept nogil:
    cdef Mask near = scan.masks[NO_ROWS]
    cdef Py_ssize_t row = query.own_row - block * BLOCK_ROWS
    if most_misses(scan, query) < 0:
        return
    if scan.first_row != block * BLOCK_ROWS:
        make_masks(scan, block * BLOCK_ROWS)
    if 0 <= row < BLOCK_ROWS:
        near.words[row >> 6] ^= 1ULL << (row & 63)
    if scan.as_shares:
        offer_by_share(scan, query, &near)
    else:
        offer_by_count(scan, query, &near)


cdef inline void choose_runs(Scan* summary, Py_ssize_t block, Query* query) noexcept nogil:
    """A row misses at least those of the query's leaves that its whole run lacks."""
    cdef Mask[32] planes
    cdef int32_t most = most_misses(summary, query)
    query.wanted = summary.masks[ALL_ROWS if most < 0 else NO_ROWS]
    if most < 0:
        return
    if summary.first_row != block * BLOCK_ROWS:
        make_masks(summary, block * BLOCK_ROWS)
    count_misses(summary, query, summary.as_shares, most, planes, &query.wanted)


cdef int scan_all(
    Scan* scan, Scan* summary, Query* queries, Py_ssize_t n_queries, const int32_t* cancelled
) except -1 nogil:
    cdef Py_ssize_t block, place, i
    for i in range(n_queries):
        scan_block(scan, queries[i].home, queries + i)
    for block in range((scan.index.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
        place = block % (1 << RUN_BITS)
        for i in range(n_queries):
            if place == 0:
                choose_runs(summary, block, queries + i)
            if queries[i].wanted.blocks[place] and block != queries[i].home:
                scan_block(scan, block, queries + i)
        poll(cancelled)
    return 0


def scan_rows(
    Mates mates not None, indexed, asked, homes, Py_ssize_t top_k, bint are_own, bint as_shares,
    Cancel cancel not None,
):
    """Returns (lengths, rows, counts), as `nearest_rows` does.

    `homes` ascends, and has an indexed row for each query, whose block is scanned first, as one
    likely to hold near rows. With `are_own` it is the query itself, and no mate.
    """
    cdef Scan scan, summary
    cdef Scratch scratch
    cdef const Index* index = &mates.index
    cdef Py_ssize_t n_queries = len(asked), n_trees = index.n_trees, i
    cdef Py_ssize_t n_keys = STEP * count_steps(n_trees), n_leaves = index.firsts[n_trees]
    cdef const int32_t* leaves = <const int32_t*>address(asked, np.int32, n_queries * n_trees)
    cdef const int32_t* home = <const int32_t*>address(homes, np.int32, n_queries)
    cdef Query* queries
    cdef uint32_t* keys
    cdef uint64_t* best
    cdef uint64_t* order
    if top_k < 1 or n_leaves >> 32 or not 0 <= homes.min() <= homes.max() < index.n_rows:
        raise ValueError("the queries do not fit the index")
    mask_of = np.zeros((2, n_leaves + 1), np.uint32)
    scan.index, scan.top_k, scan.as_shares = index, top_k, as_shares
    scan.indexed = <const int32_t*>address(indexed, np.int32, index.n_rows * n_trees)
    scan.mask_of = <uint32_t*>address(mask_of, np.uint32, mask_of.size)
    scan.n_planes, scan.run_bits = max(3, bit_length(n_trees)), 0
    summary = scan
    summary.run_bits, summary.mask_of = RUN_BITS, scan.mask_of + n_leaves + 1
    memset(&scratch, 0, sizeof(scratch))
    try:
        with nogil:
            reserve_masks(&scan, &scratch.masks, &scratch.opened)
            reserve_masks(&summary, &scratch.summary_masks, &scratch.summary_opened)
            queries = <Query*>reserve(&scratch.queries, n_queries * sizeof(Query))
            keys = <uint32_t*>reserve(&scratch.keys, 2 * n_queries * n_keys * sizeof(uint32_t))
            order = <uint64_t*>reserve(&scratch.order, 2 * n_trees * sizeof(uint64_t))
            best = <uint64_t*>reserve_zeros(&scratch.best, n_queries * top_k * sizeof(uint64_t))
            for i in range(n_queries):
                queries[i].keys, queries[i].best = keys + i * n_keys, best + i * top_k
                queries[i].spares = queries[i].keys + n_queries * n_keys
                queries[i].home = home[i] // BLOCK_ROWS
                queries[i].own_row = home[i] if are_own else -1
                list_keys(&scan, leaves + i * n_trees, order, queries + i)
            scan_all(&scan, &summary, queries, n_queries, &cancel.requested)
            for i in range(n_queries):
                keep_best(queries[i].best, top_k, &scratch.found)
        return take_found(&scratch.found)
    finally:
        release_all(&scratch, sizeof(scratch))
