"""Converts a valid tree's nodes to the form of compact.pxd, and back."""
from ..base.arrays cimport address
from ..base.lanes cimport bit_length
from ..base.nodes cimport FEATURE_MASK

import numpy as np

from ..base.formats import COMPACT_NODE, NODE

cdef object empty = np.empty


def column_bits_for(Py_ssize_t n_splits, Py_ssize_t n_columns):
    """The bits that a compact node gives to its column, or 0 if the tree does not fit."""
    cdef int bits = max(1, bit_length(n_columns - 1))
    return bits if n_splits <= 1 << (LEFT_LEAF_BIT - bits) else 0


def compact(nodes, int32_t root, int column_bits):
    cdef int32_t count = len(nodes), position, number = root, left
    result = empty(count, COMPACT_NODE)
    cdef const Node* full = <const Node*>address(nodes, NODE, count)
    cdef CompactNode* out = <CompactNode*>address(result, COMPACT_NODE, count)
    cdef const Node* node
    with nogil:
        for position in range(count):
            if position:  # of the two children that meet here, one is a split and one is a leaf
                left = full[position].children[0]
                number = position + left + ((full[position - 1].children[1] - 1) & ~(left >> 31))
            node = full + number
            out[position] = CompactNode(
                node.threshold,
                node.feature & (FLAGS | FEATURE_MASK) | <uint32_t>number << column_bits
                | (node.children[0] == 0) << LEFT_LEAF_BIT
                | (node.children[1] == 0) << RIGHT_LEAF_BIT,
            )
    result.flags.writeable = False
    return result


def expand(splits, int column_bits):
    cdef Py_ssize_t count = len(splits)
    nodes = empty(count, NODE)
    cdef const CompactNode* source = <const CompactNode*>address(splits, COMPACT_NODE, count)
    cdef Node* out = <Node*>address(nodes, NODE, count)
    with nogil:
        expand_nodes(source, column_bits, count, out)
    nodes.flags.writeable = False
    return nodes
