"""Random draws of rows. A bag is its distinct units in ascending order, and how often each came."""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from .arrays cimport address, optional_address
from .hashing cimport as_fraction, next_below, next_word, substream
from .lanes cimport BATCH, stay_scalar
from .memory cimport allocate
from .sorting cimport item, key_of, sort_items

import numpy as np

cdef object empty = np.empty
cdef object INT32 = np.dtype(np.int32)

cdef enum:
    SORTED_SHARE = 16  # with fewer draws than units / 16, sorting them beats counting
    SMALL_BAG = 2048  # drawn in less time than it takes to hand the GIL over
    DRAWN_AHEAD = 128  # so that the cache misses of their counts overlap

cdef struct Urn:
    uint32_t n_units
    const double* shares  # Walker's alias table, or NULL for equal chances
    const int32_t* aliases


def tree_seed(uint64_t forest_seed, uint64_t index):
    """A 32-bit seed that depends on nothing but the forest's seed and the tree's index."""
    return substream(forest_seed, index) >> 32


def alias_table(chances):
    """Walker's table for drawing in proportion to positive `chances`, in constant time a draw."""
    cdef Py_ssize_t count = len(chances), i, n_small = 0, first_large = count
    shares_array = np.asarray(chances / np.mean(chances), np.float64)
    aliases_array = np.arange(count, dtype=np.int32)
    waiting_array = np.empty(count, np.int32)
    cdef double* shares = <double*>address(shares_array, np.float64, count)
    cdef int32_t* aliases = <int32_t*>address(aliases_array, np.int32, count)
    cdef int32_t* waiting = <int32_t*>address(waiting_array, np.int32, count)
    cdef int32_t small, large
    with nogil:
        for i in range(count):
            if shares[i] < 1:
                waiting[n_small] = i
                n_small += 1
            else:
                first_large -= 1
                waiting[first_large] = i
        while n_small > 0 and first_large < count:
            n_small -= 1
            small, large = waiting[n_small], waiting[first_large]
            aliases[small] = large
            shares[large] -= 1 - shares[small]
            if shares[large] < 1:
                first_large += 1
                waiting[n_small] = large
                n_small += 1
    return shares_array, aliases_array


def draw_bag(uint64_t seed, int32_t n_units, int32_t n_draws, bint replace, table=None):
    """Draws from `n_units`, with equal chances or by an `alias_table`. Returns (units, counts)."""
    cdef Urn urn = Urn(n_units, NULL, NULL)
    if n_units < 1 or n_draws < 1 or (n_draws > n_units and not replace):
        raise ValueError(f"cannot draw {n_draws} of {n_units} units")
    if table is not None:
        urn.shares = <const double*>optional_address(table[0], np.float64, n_units)
        urn.aliases = <const int32_t*>optional_address(table[1], np.int32, n_units)
    cdef Py_ssize_t room = <Py_ssize_t>(n_draws if is_few(&urn, n_draws) else n_units) + BATCH
    cdef Py_ssize_t found
    bag = empty((2, room), INT32)
    cdef int32_t* units = <int32_t*>address(bag, INT32, 2 * room)
    if max(n_units, n_draws) <= SMALL_BAG:
        found = draw(&urn, seed, n_draws, replace, units, units + room)
    else:
        with nogil:
            found = draw(&urn, seed, n_draws, replace, units, units + room)
    # Blocks of one size are reused from tree to tree. Trimmed ones left 100 MB of holes.
    bag = bag[:, :found] if 2 * found > room else bag[:, :found].copy()
    return bag[0], bag[1]


cdef inline bint is_few(const Urn* urn, Py_ssize_t n_draws) noexcept nogil:
    return n_draws < urn.n_units // SORTED_SHARE


cdef inline uint32_t next_unit(const Urn* urn, uint64_t* stream) noexcept nogil:
    cdef uint32_t unit = next_below(stream, urn.n_units)
    if urn.shares == NULL:
        return unit
    cdef uint32_t alias = urn.aliases[unit]
    return unit if as_fraction(next_word(stream)) < urn.shares[unit] else alias


cdef Py_ssize_t draw(
    const Urn* urn, uint64_t seed, Py_ssize_t n_draws, bint replace, int32_t* units, int32_t* counts
) except -1 nogil:
    """Returns how many units were drawn."""
    cdef uint64_t stream = substream(~seed, 0)
    if is_few(urn, n_draws):
        return draw_few(urn, stream, n_draws, replace, units, counts)
    if replace:
        return draw_many(urn[0], stream, n_draws, units, counts)
    return select_many(urn, stream, n_draws, units, counts)


cdef Py_ssize_t draw_many(
    Urn urn, uint64_t stream, Py_ssize_t n_draws, int32_t* units, int32_t* counts
) noexcept nogil:
    """Counts each unit's draws, and then closes the gaps."""
    cdef uint32_t drawn[DRAWN_AHEAD]
    cdef int32_t batch[BATCH]
    cdef Py_ssize_t i, size, start = 0, found = 0
    memset(counts, 0, (<size_t>urn.n_units + BATCH) * sizeof(int32_t))
    while n_draws:
        size = min(n_draws, <Py_ssize_t>DRAWN_AHEAD)
        for i in range(size):
            drawn[i] = next_unit(&urn, &stream)
            stay_scalar()
        for i in range(size):
            counts[drawn[i]] += 1
        n_draws -= size
    while start < urn.n_units:
        for i in range(BATCH):
            batch[i] = counts[start + i]
        for i in range(BATCH):
            units[found], counts[found] = start + i, batch[i]
            found += batch[i] != 0
        start += BATCH
    return found


cdef Py_ssize_t select_many(
    const Urn* urn, uint64_t stream, Py_ssize_t n_draws, int32_t* units, int32_t* counts
) noexcept nogil:
    """Takes each unit with the chance that the draws left have among the units left."""
    cdef Py_ssize_t i, found = 0
    for i in range(urn.n_units):
        units[found], counts[found] = i, 1
        found += next_below(&stream, urn.n_units - i) < n_draws - found
    return found


cdef Py_ssize_t draw_few(
    const Urn* urn, uint64_t stream, Py_ssize_t n_draws, bint replace, int32_t* units,
    int32_t* counts,
) except -1 nogil:
    """Sorts the draws. Without replacement, repeats are drawn again until none is left."""
    cdef uint64_t* items = <uint64_t*>allocate(2 * n_draws * sizeof(uint64_t))
    cdef Py_ssize_t i, found = 0
    while True:
        for i in range(n_draws):
            items[i] = item(units[i] if i < found else next_unit(urn, &stream), 0)
        sort_items(items, items + n_draws, n_draws)
        found = 0
        for i in range(n_draws):
            if i == 0 or items[i] != items[i - 1]:
                units[found], counts[found] = key_of(items[i]), 0
                found += 1
            counts[found - 1] += 1
        if replace or found == n_draws:
            free(items)
            return found


def mark_rows(rows, Py_ssize_t start, bits):
    """Sets bit `row - start` of `bits`, lowest bit first, for each of the rows."""
    cdef Py_ssize_t count = len(rows), size = len(bits), i
    cdef const int32_t* row = <const int32_t*>address(rows, INT32, count)
    cdef uint8_t* out = <uint8_t*>address(bits, np.uint8, size)
    cdef size_t at
    with nogil:
        for i in range(count):
            at = row[i] - start
            if at >> 3 < <size_t>size:
                out[at >> 3] |= 1 << (at & 7)
