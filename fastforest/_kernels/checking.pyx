"""Checks stored trees before any other kernel follows their indices."""
from libc.stdint cimport int32_t, int64_t, uint32_t

from .arrays cimport address
from .memory cimport Buffer, release, reserve
from .nodes cimport EXACT_BIT, FEATURE_MASK, MISSING_RIGHT_BIT, ExactThreshold, Node

import numpy as np

from .formats import EXACT_THRESHOLD, NODE

cdef struct Extent:  # one tree's part of arrays that hold all trees
    int64_t root, n_splits, n_exact, n_labels, n_values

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


cdef const char* fault_in_splits(
    const Node* nodes, const ExactThreshold* exact, const Extent* extent, const int32_t* n_codes,
    uint32_t n_columns,
) noexcept nogil:
    cdef uint32_t flags = (1U << EXACT_BIT) | (1U << MISSING_RIGHT_BIT), bad = 0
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


cdef bint labels_fit(const int32_t* labels, const Extent* extent, int32_t width) noexcept nogil:
    cdef int32_t lowest = -extent.n_values, bad = 0
    cdef int64_t i
    for i in range(extent.n_labels):
        bad |= (labels[i] < lowest) | (labels[i] >= width)
    return not bad


def check_trees(extents, nodes, exact, labels, n_codes, int32_t width):
    """Raises ValueError unless walking each tree stays inside its arrays and ends at a leaf.

    `extents` has a row a tree, in [0, 2**30]: its root, and how many nodes, exact thresholds,
    labels and rows of values it has. The other arrays hold the trees' parts end to end.
    """
    cdef Py_ssize_t n_trees = len(extents), index = 0
    cdef const Extent* extent = <const Extent*>address(extents, np.int64, 5 * n_trees)
    _, n_nodes, n_exact, n_labels, _ = extents.sum(axis=0)
    cdef const Node* node = <const Node*>address(nodes, NODE, n_nodes)
    cdef const ExactThreshold* cut = <const ExactThreshold*>address(exact, EXACT_THRESHOLD, n_exact)
    cdef const int32_t* label = <const int32_t*>address(labels, np.int32, n_labels)
    cdef uint32_t n_columns = len(n_codes)
    cdef const int32_t* codes = <const int32_t*>address(n_codes, np.int32, n_columns)
    cdef const char* fault = NULL
    cdef Buffer scratch = Buffer(NULL, 0, 0)
    cdef Branch* queue = <Branch*>reserve(&scratch, (extents[:, 1].max() + 1) * sizeof(Branch))
    with nogil:
        while index < n_trees:
            fault = fault_in_splits(node, cut, extent, codes, n_columns)
            if not forms_tree(node, extent.n_splits, extent.root, queue) or (
                extent.root and not extent.n_splits
            ):
                fault = b"the nodes do not form a tree"
            if not labels_fit(label, extent, width):
                fault = b"a leaf has no such class or value"
            if fault != NULL:
                break
            node, cut, label = node + extent.n_splits, cut + extent.n_exact, label + extent.n_labels
            extent, index = extent + 1, index + 1
    release(&scratch)
    if fault != NULL:
        raise ValueError(f"in tree {index}, {fault.decode()}")
