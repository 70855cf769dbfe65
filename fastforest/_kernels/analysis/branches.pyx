"""What SHAP needs to know of a tree's branches. `sources` and `rights` are from `preorder`."""
from libc.stdint cimport int32_t

from ..base.arrays cimport address
from ..base.nodes cimport FEATURE_MASK, Node

import numpy as np

from ..base.formats import NODE


def most_features(tree, sources, rights, Py_ssize_t n_columns):
    """The most distinct features on any path."""
    cdef Py_ssize_t size = len(sources), at, top = 0, distinct = 0, most = 0
    expanded = tree.nodes
    cdef const Node* nodes = <const Node*>address(expanded, NODE, size // 2)
    cdef const int32_t* source = <const int32_t*>address(sources, np.int32, size)
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    numbers = np.zeros(n_columns + size, np.int32)
    cdef int32_t* uses = <int32_t*>address(numbers, np.int32, numbers.size)
    cdef int32_t* path = uses + n_columns
    cdef int32_t* use
    with nogil:
        for at in range(size):
            while top and source[at - 1] < 0 and right[path[top - 1]] != at:
                top -= 1
                use = uses + (nodes[source[path[top]]].feature & FEATURE_MASK)
                use[0] -= 1
                distinct -= use[0] == 0
            if source[at] >= 0:
                use = uses + (nodes[source[at]].feature & FEATURE_MASK)
                distinct += use[0] == 0
                use[0] += 1
                path[top], most = at, max(most, distinct)
                top += 1
    return most


def branch_weights(tree, sources, rights):
    """The training weight under each node, in preorder."""
    cdef Py_ssize_t size = len(sources), at
    cdef const int32_t* source = <const int32_t*>address(sources, np.int32, size)
    cdef const int32_t* right = <const int32_t*>address(rights, np.int32, size)
    leaves, weights = np.require(tree.weights, np.float64, ["C", "A"]), np.empty(size)
    cdef const double* leaf = <const double*>address(leaves, np.float64, size // 2 + 1)
    cdef double* weight = <double*>address(weights, np.float64, size)
    with nogil:
        for at in range(size - 1, -1, -1):
            weight[at] = leaf[~source[at]] if source[at] < 0 else weight[at + 1] + weight[right[at]]
    return weights
