"""A finished tree's orders of levels, and the tables that find a level's place in them.

A row's cell is replaced by its place in the column's first order, so that most splits compare it
like a number. A split that is flagged as reordered looks that place up in a later order.
"""
from libc.math cimport NAN
from libc.stdint cimport int32_t, uint32_t

from ..base.memory cimport Buffer

cdef enum:
    MAX_LISTED = 0x7F800000  # levels in a tree's orders: a position's bits are a finite float32
    EMPTY = -1  # the level of an unused slot

cdef struct Order:  # lists `size` codes in the tree's levels, after those of the order before
    int32_t column, size
    int32_t stand_in  # the place of any code that it does not list, or -1 to count it as missing

cdef struct Codes:  # of one column
    int32_t count  # 0 unless it is a category
    int32_t category  # its number among those

cdef struct Lookup:
    # Indexed by level or, where most levels have no entry, a hash table of (level, entry).
    # A first order turns a code into its place. A later one turns that place into a position in
    # the tree's levels. NULL if no split uses the column.
    int32_t* table
    size_t shift  # of the hash; 0 if there is none

cdef struct Orders:
    const Lookup* lookups  # each category's first order, and then the later ones
    const int32_t* lookup_at  # by position in the tree's levels; NULL without later orders


cdef class OrderIndex:
    cdef Orders orders
    cdef Buffer lookups, tables


cdef OrderIndex index_orders(tree, const Codes* codes, Py_ssize_t n_categories)


cdef inline int32_t* slot_of(const Lookup* lookup, int32_t level) noexcept nogil:
    """The pair that has this level, or the empty one that would."""
    cdef uint32_t at = <uint32_t>level * 0x9E3779B9U >> lookup.shift
    while lookup.table[2 * <size_t>at] != level and lookup.table[2 * <size_t>at] != EMPTY:
        at = (at + 1) & (0xFFFFFFFFU >> lookup.shift)
    return lookup.table + 2 * <size_t>at


cdef inline int32_t place_in(const Lookup* lookup, int32_t level) noexcept nogil:
    return slot_of(lookup, level)[1] if lookup.shift else lookup.table[level]


cdef inline float first_place(const Lookup* lookup, int32_t code) noexcept nogil:
    cdef int32_t place = place_in(lookup, code)
    return place if place >= 0 else NAN


cdef inline uint32_t reordered_side(const Orders* orders, int32_t cut, float place) noexcept nogil:
    """1 for right. `cut` is the position, in the tree's levels, of the last one that goes left."""
    cdef const Lookup* lookup = &orders.lookups[orders.lookup_at[cut]]
    return place_in(lookup, <int32_t>place) > cut
