"""Checks stored trees before any other kernel follows their indices."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ..base.arrays cimport address
from ..base.lanes cimport word_at
from ..base.nodes cimport (
    EXACT_BIT, FEATURE_MASK, MISSING_RIGHT_BIT, REORDERED_BIT, ExactThreshold, Node,
)
from ..categories.orders cimport MAX_LISTED, Order
from ..trees.compact cimport CompactNode, expand_nodes, read_split

import numpy as np

from ..base.formats import COMPACT_NODE, EXACT_THRESHOLD, NODE, ORDER

cdef struct Extent:  # one tree's part of arrays that hold all trees
    int64_t root, n_splits, n_exact, n_labels, n_values, n_impurities, n_orders, n_levels
    int64_t column_bits

cdef struct Branch:
    uint32_t node, low, high  # the splits from low up to high must hang from the node


cdef bint forms_tree(
    const Node* nodes, uint32_t n_splits, uint32_t root, Branch* queue
) noexcept nogil:
    """The rule of `structure.preorder`, breadth first so that no jump depends on the shape.

    Each split lies in its parent's range and divides it, so at most `n_splits` are queued.
    """
    cdef Py_ssize_t head = 0, tail = n_splits > 0
    cdef uint32_t node, low, high, left, right
    cdef bint has_left, has_right
    queue[0] = Branch(root, 0, n_splits)
    while head < tail:
        node, low, high = queue[head].node, queue[head].low, queue[head].high
        head += 1
        if node - low >= high - low:
            return False
        left, right = nodes[node].children[0], nodes[node].children[1]
        has_left, has_right = node != low, node + 1 != high
        if (has_left ^ (left != 0)) | (has_right ^ (right != 0)):
            return False
        queue[tail] = Branch(node + left, low, node)
        tail += has_left
        queue[tail] = Branch(node + right, node + 1, high)
        tail += has_right
    return True


cdef bint expands(const CompactNode* compact, const Extent* extent, Node* nodes) noexcept nogil:
    """Whether it can fill `nodes`. If those then form a tree, so do the compact ones."""
    cdef uint32_t count = extent.n_splits, position, number, bad = 0
    cdef int column_bits = extent.column_bits
    cdef Node split
    for position in range(count):
        number = read_split(compact, column_bits, position, &split)
        bad |= (number >= count) | (<uint32_t>split.children[1] == count)
        bad |= (<uint32_t>split.children[0] == position) | (<uint32_t>split.children[1] == position)
    if bad or (count and read_split(compact, column_bits, 0, &split) != extent.root):
        return False
    memset(nodes, 255, count * sizeof(Node))  # no tree has such a node, should a number be skipped
    expand_nodes(compact, column_bits, count, nodes)
    return True


cdef const char* fault_in_splits(
    const Node* nodes, const ExactThreshold* exact, const Extent* extent, const int32_t* n_codes,
    uint32_t n_columns,
) noexcept nogil:
    cdef uint32_t flags = 1U << EXACT_BIT | 1U << MISSING_RIGHT_BIT, bad = 0
    flags |= <uint32_t>(extent.n_orders > 0) << REORDERED_BIT
    cdef int64_t n_flagged = 0, previous = -1, i
    cdef const Node* node
    for i in range(extent.n_splits):
        bad |= ((nodes[i].feature & ~flags) >= n_columns) | (
            nodes[i].threshold != nodes[i].threshold
        )
        n_flagged += nodes[i].feature >> EXACT_BIT & 1
    if bad:
        return b"a split has no such column, or no threshold"
    if n_flagged != extent.n_exact:
        return b"the exact thresholds and the splits that need them differ in number"
    for i in range(extent.n_exact):
        if not previous < exact[i].node < extent.n_splits:
            return b"the exact thresholds are out of order"
        previous = exact[i].node
        node = &nodes[previous]
        if (
            not node.feature >> EXACT_BIT & 1
            or n_codes[node.feature & FEATURE_MASK]
            or node.threshold != <float>exact[i].threshold.value
            or exact[i].threshold.residual != exact[i].threshold.residual
        ):
            return b"an exact threshold does not match its split"
    return NULL


cdef const char* fault_in_orders(
    const Order* orders, const int32_t* levels, const Extent* extent, const int32_t* n_codes,
    uint32_t n_columns, int32_t* later_columns,
) noexcept nogil:
    """Also writes, for each of the levels, the column if its order is a later one; or else -1."""
    cdef int64_t first = 0, head = 0, i, at
    cdef uint32_t bad = 0
    cdef Order order
    for i in range(extent.n_orders):
        order = orders[i]
        if <uint32_t>order.column >= n_columns or order.column < orders[head].column:
            return b"the orders of levels are not by column"
        head = head if order.column == orders[head].column else i
        if not 0 < order.size <= min(<int64_t>n_codes[order.column], extent.n_levels - first):
            return b"an order has too few or too many levels"
        if not -1 <= order.stand_in < order.size or (
            head != i and min(order.stand_in, orders[head].stand_in) < 0
        ):
            return b"an order has no place for an unknown level"
        for at in range(first, first + order.size):
            bad |= <uint32_t>levels[at] >= <uint32_t>n_codes[order.column]
            later_columns[at] = order.column if head != i else -1
        first += order.size
    if bad or first != extent.n_levels or first > MAX_LISTED:
        return b"an order lists a level that is not there"
    return NULL


cdef bint splits_have_orders(
    const Node* nodes, const Order* orders, const Extent* extent, const int32_t* n_codes,
    const int32_t* later_columns, uint8_t* is_ordered,
) noexcept nogil:
    """`is_ordered` has a zero for each column, and is left so."""
    cdef int32_t column
    cdef uint32_t cut, bad = 0
    cdef int64_t i
    for i in range(extent.n_orders):
        is_ordered[orders[i].column] = True
    for i in range(extent.n_splits):
        column = nodes[i].feature & FEATURE_MASK
        bad |= (n_codes[column] > 0) != is_ordered[column]
        if nodes[i].feature >> REORDERED_BIT & 1:
            cut = word_at(<const uint8_t*>&nodes[i].threshold)
            bad |= cut >= extent.n_levels or later_columns[cut] != column
    for i in range(extent.n_orders):
        is_ordered[orders[i].column] = False
    return not bad


def check_trees(extents, compact_nodes, nodes, exact, orders, levels, n_codes):
    """Raises ValueError unless walking each tree stays inside its arrays and ends at a leaf.

    `extents` has an `Extent` a tree, in [0, 2**31). The other arrays hold the trees' parts end to
    end.
    """
    cdef Py_ssize_t n_trees = len(extents), index = 0
    cdef const Extent* extent = <const Extent*>address(extents, np.int64, 9 * n_trees)
    _, n_splits, n_exact, _, _, _, n_orders, n_levels, _ = extents.sum(axis=0)
    _, most_nodes, _, _, _, _, _, most_levels, _ = extents.max(axis=0)
    n_full = extents[extents[:, -1] == 0, 1].sum()
    cdef const Node* full = <const Node*>address(nodes, NODE, n_full)
    cdef const CompactNode* compact = <const CompactNode*>address(
        compact_nodes, COMPACT_NODE, n_splits - n_full
    )
    cdef const ExactThreshold* cut = <const ExactThreshold*>address(exact, EXACT_THRESHOLD, n_exact)
    cdef const Order* order = <const Order*>address(orders, ORDER, n_orders)
    cdef const int32_t* level = <const int32_t*>address(levels, np.int32, n_levels)
    cdef uint32_t n_columns = len(n_codes)
    cdef const int32_t* codes = <const int32_t*>address(n_codes, np.int32, n_columns)
    cdef bint has_categories = n_codes.any()
    cdef const char* fault = NULL
    room = np.empty((most_nodes + 1, 3), np.uint32), np.empty(most_levels, np.int32)
    flags, expanded = np.zeros(n_columns, np.uint8), np.empty(most_nodes, NODE)
    cdef Node* scratch = <Node*>address(expanded, NODE, most_nodes)
    cdef const Node* node
    cdef Branch* queue = <Branch*>address(room[0], np.uint32, room[0].size)
    cdef int32_t* later_columns = <int32_t*>address(room[1], np.int32, most_levels)
    cdef uint8_t* is_ordered = <uint8_t*>address(flags, np.uint8, n_columns)
    with nogil:
        while index < n_trees:
            node = <const Node*>scratch if extent.column_bits else full
            if (
                (extent.column_bits and not expands(compact, extent, scratch))
                or not forms_tree(node, extent.n_splits, extent.root, queue)
                or (extent.root and not extent.n_splits)
            ):
                fault = b"the nodes do not form a tree"
                break
            fault = fault_in_splits(node, cut, extent, codes, n_columns)
            if fault == NULL:
                fault = fault_in_orders(order, level, extent, codes, n_columns, later_columns)
            if fault == NULL and has_categories and not splits_have_orders(
                node, order, extent, codes, later_columns, is_ordered
            ):
                fault = b"a split on a category has no such order"
            if fault != NULL:
                break
            if extent.column_bits:
                compact += extent.n_splits
            else:
                full += extent.n_splits
            order, level = order + extent.n_orders, level + extent.n_levels
            cut, extent, index = cut + extent.n_exact, extent + 1, index + 1
    if fault != NULL:
        raise ValueError(f"in tree {index}, {fault.decode()}")
