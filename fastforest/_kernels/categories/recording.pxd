"""Keeps, in a finished tree, the orders that its splits use, whatever order they were drawn in."""
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from ..base.memory cimport Buffer, extend, reserve
from ..base.nodes cimport FEATURE_MASK, REORDERED_BIT, Node
from ..base.sorting cimport index_of, item, sort_items
from ..node.state cimport Workspace, borrow_items
from .hiding cimport UNKNOWN
from .ordering cimport DrawnOrder
from .orders cimport MAX_LISTED, Order

cdef struct Scope:  # an order; those of a column nest, as the nodes that drew them do
    DrawnOrder* order
    int32_t parent  # the one that it replaced, or -1
    int32_t first  # whether a split uses it; after `keep_order`, its start in the tree's levels

cdef struct Reordered:  # a split, and the later order that it cuts
    int32_t node, scope


cdef inline int32_t* levels_of(DrawnOrder* order) noexcept nogil:
    return <int32_t*>(order + 1)


cdef inline Py_ssize_t list_scopes(Workspace* work) except -1 nogil:
    """Fills `buffers.scopes` by column and then by first row. Parents were drawn first."""
    cdef Buffer* drawn = &work.buffers.drawn_orders
    cdef DrawnOrder* order = <DrawnOrder*>drawn.data
    cdef Py_ssize_t count = 0, i
    work.buffers.order_list.used = work.buffers.scopes.used = 0
    while <char*>order < drawn.data + drawn.used:
        (<DrawnOrder**>extend(&work.buffers.order_list, sizeof(DrawnOrder*)))[0] = order
        order, count = <DrawnOrder*>(levels_of(order) + order.size), count + 1
    cdef DrawnOrder** orders = <DrawnOrder**>work.buffers.order_list.data
    cdef uint64_t* items = borrow_items(work, 2 * count)
    for i in range(count):
        items[i] = item(orders[i].start, i)
    sort_items(items, items + count, count)
    for i in range(count):
        items[i] = item(orders[index_of(items[i])].column, index_of(items[i]))
    sort_items(items, items + count, count)
    cdef Scope* scopes = <Scope*>extend(&work.buffers.scopes, count * sizeof(Scope))
    for i in range(count):
        scopes[i] = Scope(orders[index_of(items[i])], -1, False)
    return count


cdef inline int32_t enclosing(const Scope* scopes, int32_t at, int32_t row) noexcept nogil:
    """The innermost scope that holds `row`. `at` is its column's last that starts before it."""
    while scopes[at].order.stop <= row:
        at = scopes[at].parent
    return at


cdef inline void turn_to_codes(Scope* scopes, int32_t at) noexcept nogil:
    """Replaces an order's places in its parent by codes. UNKNOWN, if listed, is the stand-in."""
    cdef DrawnOrder* order = scopes[at].order
    scopes[at].parent = enclosing(scopes, at - 1, order.start)
    cdef const int32_t* codes = levels_of(scopes[scopes[at].parent].order)
    cdef int32_t place
    for place in range(order.size):
        levels_of(order)[place] = codes[levels_of(order)[place]]
        if levels_of(order)[place] == UNKNOWN:
            order.stand_in = place


cdef inline int keep_order(Workspace* work, Scope* scope) except -1 nogil:
    cdef Buffer* levels = &work.buffers.finished.levels
    cdef DrawnOrder* order = scope.order
    if levels.used // sizeof(int32_t) + order.size > MAX_LISTED:
        with gil:
            raise ValueError("A tree's orders list too many levels. Lower max_samples.")
    scope.first = levels.used // sizeof(int32_t)
    memcpy(extend(levels, order.size * 4), levels_of(order), order.size * 4)
    (<Order*>extend(&work.buffers.finished.orders, sizeof(Order)))[0] = Order(
        order.column, order.size, order.stand_in
    )
    return 0


cdef inline Py_ssize_t find_reordered(
    Scope* scopes, Py_ssize_t n_scopes, const Node* nodes, Py_ssize_t n_nodes,
    const int32_t* positions, int32_t* latest, Reordered* found,
) noexcept nogil:
    """Lists the splits that lie under later orders, and marks those orders as used.

    `latest` has, for each column with later orders, the last that starts before the split in hand.
    """
    cdef Py_ssize_t count = 0, i
    cdef int32_t at
    for i in range(n_nodes):
        at = latest[nodes[i].feature & FEATURE_MASK]
        if at < 0:
            continue
        while (
            at + 1 < n_scopes and scopes[at + 1].parent >= 0
            and scopes[at + 1].order.start < positions[i]
        ):
            latest[nodes[i].feature & FEATURE_MASK] = at = at + 1
        at = enclosing(scopes, at, positions[i])
        found[count], scopes[at].first = Reordered(i, at), True
        count += scopes[at].parent >= 0
    return count


cdef inline int record_orders(
    Workspace* work, Node* nodes, Py_ssize_t n_nodes, const int32_t* positions
) except -1 nogil:
    """Also points each split of a later order at its cut. The splits' `positions` ascend."""
    cdef Py_ssize_t n_scopes = list_scopes(work), n_columns = work.problem.coded.n_features, i
    cdef Scope* scopes = <Scope*>work.buffers.scopes.data
    cdef int32_t* latest = <int32_t*>reserve(
        &work.buffers.reordered, 2 * n_columns * sizeof(int32_t) + n_nodes * sizeof(Reordered)
    )
    cdef int32_t* is_split = <int32_t*>memset(latest + n_columns, 0, n_columns * sizeof(int32_t))
    cdef Reordered* found = <Reordered*>(is_split + n_columns)
    cdef Py_ssize_t n_found = 0
    cdef bint has_later = False
    cdef int32_t column, cut
    memset(latest, 0xFF, n_columns * sizeof(int32_t))
    for i in range(n_nodes):
        is_split[nodes[i].feature & FEATURE_MASK] = True
    for i in range(n_scopes):
        column = scopes[i].order.column
        if i and column == scopes[i - 1].order.column:
            turn_to_codes(scopes, i)
            latest[column], has_later = i - 1 if latest[column] < 0 else latest[column], True
        else:
            scopes[i].first = is_split[column]  # even a later order is reached through the first
    if has_later:
        n_found = find_reordered(scopes, n_scopes, nodes, n_nodes, positions, latest, found)
    for i in range(n_scopes):
        if scopes[i].first:
            keep_order(work, &scopes[i])
    for i in range(n_found):
        cut = scopes[found[i].scope].first + <int32_t>nodes[found[i].node].threshold
        memcpy(&nodes[found[i].node].threshold, &cut, sizeof(cut))
        nodes[found[i].node].feature |= 1U << REORDERED_BIT
    return 0
