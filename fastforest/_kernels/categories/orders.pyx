"""Builds the tables of orders.pxd, and repeats a tree's choice of hidden rows."""
from libc.stdint cimport uint64_t

from ..base.arrays cimport address
from ..base.lanes cimport bit_length
from ..base.memory cimport release, reserve, reserve_zeros
from .hiding cimport hide_levels

import numpy as np

from ..base.formats import ORDER

cdef object INT32 = np.dtype(np.int32)

cdef enum:
    # A table by level is quicker, and is used while it is at most this many times the order's size
    # (plus 8). So the trees of merged forests take room only for the levels that they know.
    SPARSEST = 8


cdef class OrderIndex:
    """Owns the tables of one tree."""

    def __dealloc__(self):
        release(&self.lookups)
        release(&self.tables)


cdef inline int hash_bits(Py_ssize_t size, Py_ssize_t n_levels) noexcept nogil:
    """Of a hash table that is at most half full; or 0 for a table by level."""
    return 0 if n_levels <= SPARSEST * (size + 8) else bit_length(2 * size - 1)


cdef inline Py_ssize_t table_size(Py_ssize_t size, Py_ssize_t n_levels) noexcept nogil:
    cdef int bits = hash_bits(size, n_levels)
    return <Py_ssize_t>2 << bits if bits else n_levels


cdef void fill_table(
    Lookup* lookup, const Lookup* first_order, const int32_t* codes, Py_ssize_t size,
    Py_ssize_t n_levels, int32_t stand_in, int32_t offset,
) noexcept nogil:
    cdef int bits = hash_bits(size, n_levels)
    cdef Py_ssize_t i
    cdef int32_t level
    lookup.shift = 32 - bits if bits else 0
    for i in range(table_size(size, n_levels)):
        lookup.table[i] = EMPTY if bits and i % 2 == 0 else offset + stand_in
    for i in range(size):
        level = codes[i] if lookup == first_order else place_in(first_order, codes[i])
        if bits:
            slot_of(lookup, level)[0] = level
            slot_of(lookup, level)[1] = offset + i
        else:
            lookup.table[level] = offset + i


cdef OrderIndex index_orders(tree, const Codes* codes, Py_ssize_t n_categories):
    """For a valid tree. None if it has no orders."""
    if tree.orders is None:
        return None
    cdef OrderIndex index = OrderIndex.__new__(OrderIndex)
    cdef Py_ssize_t n_orders = len(tree.orders), n_listed = len(tree.levels), n_later = 0
    cdef const Order* orders = <const Order*>address(tree.orders, ORDER, n_orders)
    cdef const int32_t* levels = <const int32_t*>address(tree.levels, INT32, n_listed)
    cdef Py_ssize_t total = 0, first = 0, n_levels, head = 0, i, at
    for i in range(n_orders):
        head = head if orders[i].column == orders[head].column else i
        n_levels = codes[orders[i].column].count if head == i else orders[head].size
        total += table_size(orders[i].size, n_levels)
        n_later += head != i
    cdef Lookup* lookups = <Lookup*>reserve_zeros(
        &index.lookups, (n_categories + n_later) * sizeof(Lookup)
    )
    cdef int32_t* table = <int32_t*>reserve(
        &index.tables, (total + (n_listed if n_later else 0)) * sizeof(int32_t)
    )
    cdef int32_t* lookup_at = table + total if n_later else NULL
    cdef Lookup* later = lookups + n_categories
    cdef Lookup* first_order
    cdef Lookup* lookup
    head = 0
    for i in range(n_orders):
        head = head if orders[i].column == orders[head].column else i
        n_levels = codes[orders[i].column].count if head == i else orders[head].size
        first_order = lookup = lookups + codes[orders[i].column].category
        if head != i:
            lookup, later = later, later + 1
            for at in range(first, first + orders[i].size):
                lookup_at[at] = lookup - lookups
        lookup.table = table
        fill_table(
            lookup, first_order, levels + first, orders[i].size, n_levels, orders[i].stand_in,
            0 if head == i else first,
        )
        table, first = table + table_size(orders[i].size, n_levels), first + orders[i].size
    index.orders = Orders(lookups, lookup_at)
    return index


def with_hidden_levels(codes, Py_ssize_t n_codes, uint64_t seed, int32_t column):
    """A column's codes as the tree of this seed saw them, for its bag's rows in ascending order.

    A tree of classes takes its rows class by class, and a relabeler may sort them too. They must
    then come in that order.
    """
    seen, scratch = np.array(codes, INT32), np.empty(n_codes, INT32)
    if len(seen) and not 0 <= seen.min() <= seen.max() < n_codes:
        raise IndexError("a code is out of range")
    hide_levels(
        <int32_t*>address(seen, INT32, len(seen)), len(seen), n_codes, seed, column,
        <int32_t*>address(scratch, INT32, n_codes),
    )
    return seen
