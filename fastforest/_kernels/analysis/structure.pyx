"""Passes over the shape of one finished tree: listing it, and deriving what it does not store.

Nodes are listed in preorder, splits and leaves together, as scikit-learn numbers them.
"""
from libc.math cimport M_LN2, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from ..base.arrays cimport address, optional_address
from ..base.memory cimport Buffer, extend, release
from ..base.nodes cimport Node

import numpy as np

from ..base.formats import ABSOLUTE, NODE, SQUARED

cdef struct Visit:
    int32_t node  # a split, or the complement of a leaf
    int32_t low, high  # the splits that its branch must consist of
    int32_t parent, depth


def preorder(nodes, int32_t root):
    """Returns (sources, rights, depth). Raises ValueError unless the nodes form a tree.

    A source is a split's index or the complement of a leaf's. A split's left child comes next;
    `rights` has its right child, and -1 for a leaf.
    """
    cdef Py_ssize_t n_splits = len(nodes), size = 2 * n_splits + 1
    cdef const Node* splits = <const Node*>address(nodes, NODE, n_splits)
    sources, rights = np.empty(size, np.int32), np.empty(size, np.int32)
    cdef int32_t* source = <int32_t*>address(sources, np.int32, size)
    cdef int32_t* right = <int32_t*>address(rights, np.int32, size)
    cdef Buffer stack = Buffer(NULL, 0, 0)
    cdef int32_t depth
    try:
        with nogil:
            depth = list_preorder(splits, n_splits, root, source, right, &stack)
    finally:
        release(&stack)
    if depth < 0 or (n_splits == 0 and root != 0):
        raise ValueError("the nodes do not form a tree")
    return sources, rights, depth


cdef int32_t list_preorder(
    const Node* splits, int32_t n_splits, int32_t root, int32_t* sources, int32_t* rights,
    Buffer* stack,
) except -2 nogil:
    """Each split must lie in its parent's range and divide it, so each is met exactly once."""
    cdef Visit visit = Visit(root if n_splits else ~0, 0, n_splits, -1, 0)
    cdef int32_t at = 0, depth = 0, node
    while True:
        if visit.parent >= 0:
            rights[visit.parent] = at
        while visit.low < visit.high:
            node = visit.node
            if not visit.low <= node < visit.high:
                return -1
            if (splits[node].children[0] == 0) != (visit.low == node):
                return -1
            if (splits[node].children[1] == 0) != (visit.high == node + 1):
                return -1
            visit.depth += 1
            (<Visit*>extend(stack, sizeof(Visit)))[0] = Visit(
                <unsigned>node + splits[node].children[1], node + 1, visit.high, at, visit.depth
            )
            visit.node, visit.high = <unsigned>node + splits[node].children[0], node
            sources[at] = node
            at += 1
        sources[at], rights[at] = ~visit.low, -1
        at += 1
        depth = max(depth, visit.depth)
        if stack.used == 0:
            return depth
        stack.used -= sizeof(Visit)
        visit = (<Visit*>(stack.data + stack.used))[0]


cdef inline double deviance_of(double weight, double mean, double overall) noexcept nogil:
    return weight * mean * log(mean / overall) if mean > 0 and overall > 0 else 0


cdef inline double join_sums(
    const double* left, double left_weight, double* right, double right_weight, Py_ssize_t width,
    bint squared,
) noexcept nogil:
    """Leaves the parent's sums in `right`, and returns the drop in weighted impurity."""
    cdef double weight = left_weight + right_weight, gain = 0, left_mean, right_mean
    cdef double left_unit = 1 / left_weight, right_unit = 1 / right_weight
    cdef Py_ssize_t column
    for column in range(width):
        left_mean, right_mean = left[column] * left_unit, right[column] * right_unit
        right[column] += left[column]
        if squared:
            gain += (left_mean - right_mean) ** 2
        else:
            gain += deviance_of(left_weight, left_mean, right[column] / weight)
            gain += deviance_of(right_weight, right_mean, right[column] / weight)
    return gain * (left_weight / weight * right_weight) if squared else max(gain, 0.0)


cdef inline double class_impurity(
    const double* shares, Py_ssize_t width, bint squared
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t column
    for column in range(width):
        if squared:
            total += shares[column] * (1 - shares[column])
        else:
            total -= deviance_of(1, shares[column], 1)
    return total


def fold_up(
    sources, rights, int32_t depth, labels, stored, impurities, weights, counts, int criterion,
    bint of_classes, values, places,
):
    """Derives each split's statistics from its children's, and returns (impurities, gains).

    `weights` (of at most 1 in all) and `counts` are in preorder, with the leaves' filled in.
    `places` has each node's row of `values` to fill, or -1. `stored` and `impurities` are the
    tree's own. Impurity is summed over outputs.
    """
    cdef Py_ssize_t size = len(sources), n_leaves = size // 2 + 1, width = stored.shape[1]
    cdef const int32_t* source = <const int32_t*>address(sources, np.int32, size)
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    labels = None if labels is None else np.asarray(labels, np.int32)
    cdef const int32_t* label = <const int32_t*>optional_address(labels, np.int32, n_leaves)
    cdef const double* value = <const double*>address(stored, np.float64, stored.size)
    cdef const double* kept = <const double*>optional_address(impurities, np.float64, len(stored))
    cdef double* weight = <double*>address(weights, np.float64, size)
    cdef int32_t* count = <int32_t*>address(counts, np.int32, size)
    cdef double* filled = <double*>address(values, np.float64, len(values) * width)
    cdef const int32_t* place = <const int32_t*>address(places, np.int32, size)
    cdef double* out
    if places.max() >= len(values):
        raise IndexError("a place is out of range")
    results, pending = np.zeros((2, size)), np.empty((depth + 2) * width)
    cdef double* impurity = <double*>address(results, np.float64, 2 * size)
    cdef double* gain = impurity + size
    cdef double* top = <double*>address(pending, np.float64, pending.size)
    cdef bint squared = criterion == SQUARED, has_medians = criterion == ABSOLUTE
    cdef double unit = 1 / M_LN2 if of_classes and not squared else 1, children
    cdef Py_ssize_t at, row, column
    with nogil:
        for at in range(size - 1, -1, -1):
            out = filled + place[at] * width if place[at] >= 0 else NULL
            if source[at] < 0:
                row = ~source[at] if label == NULL else ~label[~source[at]]
                top += width
                if row >= 0:
                    memcpy(top, value + row * width, width * sizeof(double))
                    if of_classes:
                        impurity[at] = unit * class_impurity(top, width, squared)
                    elif kept != NULL:
                        impurity[at] = kept[row]
                else:
                    memset(top, 0, width * sizeof(double))
                    top[~row] = 1
                if out != NULL:
                    memcpy(out, top, width * sizeof(double))
                for column in range(width):
                    top[column] *= weight[at]
            else:
                weight[at] = weight[at + 1] + weight[right[at]]
                count[at] = <unsigned>count[at + 1] + count[right[at]]
                children = weight[at + 1] * impurity[at + 1]
                children += weight[right[at]] * impurity[right[at]]
                top -= width
                if has_medians:
                    row = n_leaves + source[at]
                    if out != NULL:
                        memcpy(out, value + row * width, width * sizeof(double))
                    impurity[at] = kept[row] if kept != NULL else 0
                    gain[at] = max(weight[at] * impurity[at] - children, 0.0)
                else:
                    gain[at] = unit * join_sums(
                        top + width, weight[at + 1], top, weight[right[at]], width, squared
                    )
                    impurity[at] = (children + gain[at]) / weight[at]
                    if out != NULL:
                        for column in range(width):
                            out[column] = top[column] / weight[at]
    return results[0], results[1]


def worthwhile_splits(rights, gains, double cost):
    """Marks the splits of the branch that gains most when each split has a `cost`."""
    cdef Py_ssize_t size = len(rights), at
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    profits, keeps = np.array(gains, np.float64), np.zeros(size, bool)
    cdef double* profit = <double*>address(profits, np.float64, size)
    cdef uint8_t* keep = <uint8_t*>address(keeps, bool, size)
    with nogil:
        for at in range(size - 1, -1, -1):
            if right[at] >= 0:
                profit[at] = max(profit[at] - cost + profit[at + 1] + profit[right[at]], 0.0)
        keep[0] = profit[0] > 0
        for at in range(size):
            if keep[at]:
                keep[at + 1], keep[right[at]] = profit[at + 1] > 0, profit[right[at]] > 0
    return keeps


def path_lengths(rights):
    """For each node in preorder, the nodes from the root down to it."""
    cdef Py_ssize_t size = len(rights), at
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    lengths = np.ones(size, np.int32)
    cdef int32_t* length = <int32_t*>address(lengths, np.int32, size)
    with nogil:
        for at in range(size):
            if right[at] >= 0:
                length[at + 1] = length[right[at]] = length[at] + 1
    return lengths


def trace_paths(rights, leaves, places, nodes, int64_t first):
    """Writes the path to each row's leaf, numbered from `first`, at the row's place in `nodes`.

    All are in preorder, and `nodes` must have the room.
    """
    cdef Py_ssize_t count = len(leaves), size = len(rights), row, at, leaf, past
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    cdef const int64_t* ends = <const int64_t*>address(leaves, np.int64, count)
    cdef const int64_t* place = <const int64_t*>address(places, np.int64, count)
    cdef int64_t* all_paths = <int64_t*>address(nodes, np.int64, len(nodes))
    cdef int64_t* path
    with nogil:
        for row in range(count):
            at, leaf, path = 0, ends[row], all_paths + place[row]
            while at >= 0:
                path[0], past = first + at, right[at]
                at, path = past if leaf >= past else at + 1, path + 1
