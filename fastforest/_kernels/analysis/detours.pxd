"""Finds the leaves that a block of rows reach when each group of columns is permuted in turn.

Each row takes its permuted values from the next row, its donor. A row walks down once, and where
the donor's value first turns the other way for a group, a detour starts. Other groups leave its
leaf as it is. Walks step together, so that their cache misses overlap.
"""
from libc.stdint cimport int32_t, uint8_t, uintptr_t
from libc.string cimport memcpy

from ..base.lanes cimport (
    LANES, Off, On, advance_pointers, as_floats, floats, gather_words, ints, prefetch, stay_scalar,
    switch, transpose_records,
)
from ..base.memory cimport Buffer, extend
from ..base.nodes cimport (
    FEATURE_MASK, Node, Nodes, flagged_lanes, lanes_going_right, lanes_needing_lookups, lanes_steps,
)
from ..trees.sides cimport CellSource, Splits, looked_up_side, place_of, sparse_cell, splits_on

cdef enum:
    BLOCK_ROWS = 128  # of a few dozen columns stay in the L1 cache
    N_DETOURS = 512  # step together; with fewer, the last long walks run nearly alone
    STEPS = 3  # between checks for detours that have ended, which stay where they are
    PREFETCHED_COLUMNS = 64  # the whole of a row this short is likely to be read

cdef struct Detour:
    uintptr_t turn  # a node's address plus the side taken there
    int32_t group, place  # of the row in its block

cdef struct Walker:
    CellSource source
    Splits splits
    const int32_t* groups  # of each column

cdef struct RowBlock:
    const int32_t* rows  # and the last one's donor
    Py_ssize_t count
    const float* values
    size_t starts[BLOCK_ROWS + 1]  # of each row in `values`
    uintptr_t ends[BLOCK_ROWS]  # each row's last turn when nothing is permuted


cdef inline Py_ssize_t leaf_after(const Walker* walker, uintptr_t last_turn) noexcept nogil:
    return (last_turn - <uintptr_t>walker.splits.nodes) // sizeof(Node) + (last_turn & 1)


cdef inline ints sides_at(
    const Walker* walker, const RowBlock* block, const Node** at, const Nodes* nodes,
    const size_t* places, const switch* is_sparse,
) noexcept nogil:
    """For a vector of walks, all bits set where the row at that place goes right."""
    cdef size_t cells[LANES]
    cdef floats values
    cdef int i
    for i in range(LANES):
        cells[i] = at[i].feature & FEATURE_MASK
        if switch is On:
            (<float*>&values)[i] = sparse_cell(&walker.source, block.rows[places[i]], cells[i])
        else:
            cells[i] += block.starts[places[i]]
        stay_scalar()
    if switch is Off:
        values = as_floats(gather_words(<const uint8_t*>block.values, cells, 1, sizeof(float)))
    cdef ints right = lanes_going_right(nodes, values)
    cdef unsigned unsure = flagged_lanes(lanes_needing_lookups(nodes, values))
    cdef int32_t sides[LANES]
    if not unsure:
        return right
    (<ints*>sides)[0] = right
    for i in range(LANES):
        if unsure >> i & 1:
            sides[i] = -looked_up_side(
                walker.source.cells, &walker.splits, at[i], (<float*>&values)[i],
                block.rows[places[i]],
            )
    return (<ints*>sides)[0]


cdef inline int32_t group_at(const Walker* walker, const Node* node) noexcept nogil:
    return walker.groups[node.feature & FEATURE_MASK]


cdef inline void locate_rows(const Walker* walker, RowBlock* block, float* tile) noexcept nogil:
    """Rows with categories are copied to `tile`, with their levels in the tree's first orders."""
    cdef const CellSource* source = &walker.source
    cdef Py_ssize_t width = source.n_columns, place, column
    block.values = source.matrix
    for place in range(block.count + 1):
        block.starts[place] = block.rows[place] * width
        if width <= PREFETCHED_COLUMNS:
            for column in range(0, width, 16):
                prefetch(source.matrix + block.starts[place] + column)
        prefetch(source.matrix + block.starts[place] + width - 1)
    if walker.splits.orders.lookups == NULL:
        return
    block.values = tile
    for place in range(block.count + 1):
        memcpy(tile + place * width, source.matrix + block.starts[place], width * sizeof(float))
        block.starts[place] = place * width
    for column in range(width):
        if source.codes[column].count and splits_on(&walker.splits, source.codes[column].category):
            for place in range(block.count + 1):
                tile[place * width + column] = place_of(
                    &walker.splits, source.codes[column], tile[place * width + column]
                )


cdef inline int find_detours(
    const Walker* walker, RowBlock* block, Buffer* found, const switch* is_sparse
) except -1 nogil:
    """Walks the rows as they are, and lists each turn that a donor would take the other way."""
    cdef const Node* at[BLOCK_ROWS + LANES]
    cdef size_t places[BLOCK_ROWS + LANES]
    cdef size_t donors[LANES]
    cdef int32_t sides[BLOCK_ROWS + LANES]
    cdef int32_t others[BLOCK_ROWS + LANES]
    cdef int32_t steps[BLOCK_ROWS + LANES]
    cdef Py_ssize_t count = block.count, i, first, kept, step
    cdef size_t place, side, other
    cdef const Node* node
    cdef Detour* detour
    cdef Nodes nodes
    cdef ints right
    for i in range(count):
        at[i], places[i] = walker.splits.nodes + walker.splits.root, i
    while count:
        for i in range(count, count + LANES):  # spare walks fill the last vector
            at[i], places[i] = walker.splits.nodes, 0
        first = 0
        while first < count:
            transpose_records(<const void**>at + first, <ints*>&nodes)
            for i in range(LANES):
                donors[i] = places[first + i] + 1
                stay_scalar()
            right = sides_at(walker, block, at + first, &nodes, places + first, is_sparse)
            (<ints*>(sides + first))[0] = -right
            (<ints*>(steps + first))[0] = lanes_steps(&nodes, right)
            right = sides_at(walker, block, at + first, &nodes, donors, is_sparse)
            (<ints*>(others + first))[0] = -right
            first += LANES
        detour, kept = <Detour*>extend(found, count * sizeof(Detour)), 0
        for i in range(count):
            node, place, step, side, other = at[i], places[i], steps[i], sides[i], others[i]
            prefetch(node + step)
            block.ends[place] = <uintptr_t>node + side
            detour.turn, detour.place = <uintptr_t>node + other, place
            at[kept], places[kept] = node + step, place
            detour, kept = detour + (side ^ other), kept + (step != 0)
        count, found.used = kept, <char*>detour - found.data
    return 0


cdef inline Py_ssize_t keep_first_detours(
    const Walker* walker, Detour* detours, Py_ssize_t count, char* visits
) noexcept nogil:
    """Of each row and group. `visits` has a byte for each such pair."""
    cdef Py_ssize_t kept = 0, i
    cdef char* visit
    for i in range(count):
        detours[i].group = group_at(walker, <const Node*>(detours[i].turn & ~1))
    for i in range(count):
        visits[<size_t>detours[i].group * BLOCK_ROWS + detours[i].place] = 0
    for i in range(count):
        visit = visits + <size_t>detours[i].group * BLOCK_ROWS + detours[i].place
        detours[i].group, visit[0] = detours[i].group | -visit[0], 1
    for i in range(count):
        detours[kept] = detours[i]
        kept += detours[i].group >= 0
    return kept


cdef inline void step_detours(
    const Walker* walker, const RowBlock* block, const Node** at, Detour** going,
    Py_ssize_t count, int32_t* sides, int32_t* steps, const switch* is_sparse,
) noexcept nogil:
    """Each reads its donor where the node's column is in its group, and else its own row."""
    cdef size_t places[LANES]
    cdef Py_ssize_t first = 0, i
    cdef const Detour* detour
    cdef Nodes nodes
    cdef ints right
    while first < count:
        transpose_records(<const void**>at + first, <ints*>&nodes)
        for i in range(LANES):
            detour = going[first + i]
            places[i] = <size_t>detour.place + (group_at(walker, at[first + i]) == detour.group)
            stay_scalar()
        right = sides_at(walker, block, at + first, &nodes, places, is_sparse)
        (<ints*>(sides + first))[0] = -right
        (<ints*>(steps + first))[0] = lanes_steps(&nodes, right)
        advance_pointers(at + first, lanes_steps(&nodes, right))
        first += LANES
    for i in range(count):
        prefetch(at[i])


cdef inline void follow_detours(
    const Walker* walker, const RowBlock* block, Detour* detours, Py_ssize_t n_detours,
    const switch* is_sparse,
) noexcept nogil:
    """Moves each detour's turn on to its last."""
    cdef const Node* at[N_DETOURS + LANES]
    cdef Detour* going[N_DETOURS + LANES]
    cdef int32_t sides[N_DETOURS + LANES]
    cdef int32_t steps[N_DETOURS + LANES]
    cdef Py_ssize_t count = 0, i, kept, _
    cdef const Node* node
    for i in range(n_detours):
        node = <const Node*>(detours[i].turn & ~1)
        at[count], going[count] = node + node.children[detours[i].turn & 1], detours + i
        count += at[count] != node
    while count:
        for i in range(count, count + LANES):
            at[i], going[i] = walker.splits.nodes, detours
        for _ in range(STEPS):
            step_detours(walker, block, at, going, count, sides, steps, is_sparse)
        kept = 0
        for i in range(count):
            going[i].turn = <uintptr_t>at[i] + sides[i]
            at[kept], going[kept] = at[i], going[i]
            kept += steps[i] != 0
        count = kept
