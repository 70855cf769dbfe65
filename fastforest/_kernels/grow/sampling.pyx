"""Random draws of rows. A bag is its distinct units in ascending order, and how often each came."""
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.stdlib cimport free

from ..base.arrays cimport address, optional_address
from ..base.hashing cimport as_fraction, next_word, substream
from ..base.lanes cimport BATCH
from ..base.memory cimport allocate
from ..base.sorting cimport index_of, item, key_of, sort_items
from .row_draws cimport (
    FREE, SORTED_SHARE, Pool, Request, close_gaps, count_draws, draw_units, is_few, sorts_draws,
)

import numpy as np

cdef object empty = np.empty
cdef object INT32 = np.dtype(np.int32)

cdef enum:
    SMALL_BAG = 2048  # drawn in less time than it takes to hand the GIL over
    STRIDE = 32  # values skipped at a time by `count_up_to`
    THINNING_STREAM = 0x7FFFFFFF  # the strata's are numbered from 1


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
    cdef Pool pool = Pool(n_units, NULL, NULL)
    if n_units < 1 or n_draws < 1 or (n_draws > n_units and not replace):
        raise ValueError(f"cannot draw {n_draws} of {n_units} units")
    if table is not None:
        pool.shares = <const double*>optional_address(table[0], np.float64, n_units)
        pool.aliases = <const int32_t*>optional_address(table[1], np.int32, n_units)
    cdef Py_ssize_t room = <Py_ssize_t>(n_draws if is_few(&pool, n_draws) else n_units) + BATCH
    cdef Py_ssize_t found
    cdef Request request = Request(pool, substream(~seed, 0), n_draws, FREE if replace else 0)
    bag = empty((2, room), INT32)
    cdef int32_t* units = <int32_t*>address(bag, INT32, 2 * room)
    if max(n_units, n_draws) <= SMALL_BAG:
        found = draw_units(request, units, units + room)
    else:
        with nogil:
            found = draw_units(request, units, units + room)
    return units_and_counts(bag, found, room)


cdef tuple units_and_counts(bag, Py_ssize_t found, Py_ssize_t room):
    # Blocks of one size are reused from tree to tree. Trimmed ones left 100 MB of holes.
    bag = bag[:, :found] if 2 * found > room else bag[:, :found].copy()
    return bag[0], bag[1]


cdef class StratifiedDraws:
    """Draws bags stratum by stratum. The arrays are those of `Strata`.

    A unit's position is its place in the order of the strata, in which `table` joins their tables.
    """

    cdef Py_ssize_t n_units, n_draws, n_strata
    cdef bint replace, is_sorted
    cdef object arrays
    cdef const int32_t* listed
    cdef const int32_t* starts
    cdef const double* totals
    cdef const int32_t* repeats
    cdef const double* shares
    cdef const int32_t* aliases
    cdef const int32_t* positions  # of each unit, unless the draws are sorted
    cdef const int32_t* gaps  # otherwise: how many units that are not listed precede each that is

    def __init__(
        self, int32_t n_units, int32_t n_draws, bint replace, listed, sizes, draws, repeats,
        table=None,
    ):
        starts = np.array([0, *sizes.cumsum(dtype=np.int64).tolist(), n_units], INT32)
        ascending, totals = np.sort(listed), draws.cumsum()
        if not (
            n_draws > 0
            and len(sizes)
            and sizes.min() > 0
            and starts[len(sizes)] == len(listed) < n_units
            and 0 <= ascending.min() <= ascending.max() < n_units
            and (np.diff(ascending) > 0).all()
            and draws.min() >= 0
            and totals.max() < 2.0**32
        ):
            raise ValueError(f"cannot draw {n_draws} of {n_units} units from these strata")
        self.n_units, self.n_draws, self.n_strata = n_units, n_draws, len(sizes) + 1
        self.replace, self.is_sorted = replace, n_draws < n_units // SORTED_SHARE
        self.listed = <const int32_t*>address(listed, INT32, len(listed))
        self.starts = <const int32_t*>address(starts, INT32, self.n_strata + 1)
        self.totals = <const double*>address(totals, np.float64, self.n_strata)
        self.repeats = <const int32_t*>address(repeats, INT32, self.n_strata)
        if table is not None:
            self.shares = <const double*>address(table[0], np.float64, n_units)
            self.aliases = <const int32_t*>address(table[1], INT32, n_units)
        if self.is_sorted:
            places = ascending - np.arange(len(listed), dtype=INT32)
            self.gaps = <const int32_t*>address(places, INT32, len(listed))
        else:
            places = np.ones(n_units, INT32)
            places[listed] = 0
            places = places.cumsum(dtype=INT32) + np.int32(len(listed) - 1)
            places[listed] = np.arange(len(listed), dtype=INT32)
            self.positions = <const int32_t*>address(places, INT32, n_units)
        self.arrays = listed, starts, totals, repeats, table, places

    def draw(self, uint64_t seed):
        """Returns (units, counts)."""
        cdef Py_ssize_t found, room = (self.n_draws if self.is_sorted else self.n_units) + BATCH
        bag = empty((2, room), INT32)
        cdef int32_t* units = <int32_t*>address(bag, INT32, 2 * room)
        if max(self.n_units, self.n_draws) <= SMALL_BAG:
            found = self.fill(seed, units, units + room)
        else:
            with nogil:
                found = self.fill(seed, units, units + room)
        return units_and_counts(bag, found, room)

    cdef Py_ssize_t fill(self, uint64_t seed, int32_t* units, int32_t* counts) except -1 nogil:
        if self.is_sorted:
            return self.draw_and_sort(seed, units, counts)
        cdef Py_ssize_t k, i, taken = 0
        cdef Request request
        for k in range(self.n_strata):  # `units` holds the counts by position for now
            request = self.request(seed, k, &taken)
            count_draws(request, units + self.starts[k])
        for i in range(self.n_units):
            counts[i] = units[self.positions[i]]
        return close_gaps(self.n_units, units, counts)

    cdef Request request(self, uint64_t seed, Py_ssize_t k, Py_ssize_t* taken) noexcept nogil:
        """What to draw from stratum k, after `taken` draws. One offset rounds all the totals."""
        cdef Request request
        cdef Py_ssize_t start = self.starts[k], size = self.starts[k + 1] - start
        cdef Py_ssize_t total = self.n_draws
        cdef double offset = <double>(substream(~seed, 0) >> 44) / (1 << 20)  # adds exactly
        if k + 1 < self.n_strata:
            total = min(total, <Py_ssize_t>(self.totals[k] + offset))
        request.n_draws, request.repeats = total - taken[0], self.repeats[k]
        if not self.replace:
            request.n_draws, request.repeats = min(request.n_draws, size), 0
        elif request.repeats >= 0:
            request.repeats = min(request.repeats, request.n_draws - 1)
            request.repeats = max(0, request.n_draws - size, request.repeats)
        taken[0] += request.n_draws
        request.pool, request.stream = Pool(size, NULL, NULL), substream(~seed, k + 1)
        if self.shares != NULL:
            request.pool.shares, request.pool.aliases = self.shares + start, self.aliases + start
        return request

    cdef Py_ssize_t draw_and_sort(
        self, uint64_t seed, int32_t* units, int32_t* counts
    ) except -1 nogil:
        cdef uint64_t* items = <uint64_t*>allocate(2 * self.n_draws * sizeof(uint64_t))
        cdef Py_ssize_t k, i, taken = 0, found = 0
        try:
            for k in range(self.n_strata):
                found += self.draw_items(k, self.request(seed, k, &taken), items + found)
            sort_items(items, items + found, found)
            for i in range(found):
                units[i], counts[i] = key_of(items[i]), index_of(items[i])
        finally:
            free(items)
        return found

    cdef Py_ssize_t draw_items(
        self, Py_ssize_t k, Request request, uint64_t* items
    ) except -1 nogil:
        """Writes an item of (unit, count) for each unit drawn from stratum k."""
        if request.n_draws == 0:
            return 0
        cdef bint is_listed = k + 1 < self.n_strata
        cdef Py_ssize_t i, found, passed = 0, n_listed = self.starts[self.n_strata - 1]
        cdef Py_ssize_t room = request.pool.n_units + BATCH
        if sorts_draws(&request):
            room = request.n_draws
        cdef int32_t* places = <int32_t*>allocate(2 * room * sizeof(int32_t))
        cdef int32_t* counts = places + room
        try:
            found = draw_units(request, places, counts)
            for i in range(found):
                if is_listed:
                    items[i] = item(self.listed[self.starts[k] + places[i]], counts[i])
                else:
                    passed = count_up_to(self.gaps, n_listed, places[i], passed)
                    items[i] = item(places[i] + passed, counts[i])
        finally:
            free(places)
        return found


cdef inline Py_ssize_t count_up_to(
    const int32_t* ascending, Py_ssize_t size, int32_t limit, Py_ssize_t count
) noexcept nogil:
    """How many of the values are at most `limit`, given that `count` of them are."""
    while count + STRIDE <= size and ascending[count + STRIDE - 1] <= limit:
        count += STRIDE
    while count < size and ascending[count] <= limit:
        count += 1
    return count


def thin_rows(uint64_t seed, rows, draws, shares):
    """Keeps each of a bag's rows with the chance that `shares` has for it. Returns both lists."""
    cdef Py_ssize_t count = len(rows), size = len(shares), i, found = 0
    cdef const int32_t* row = <const int32_t*>address(rows, INT32, count)
    cdef const int32_t* drawn = <const int32_t*>address(draws, INT32, count)
    cdef const float* share = <const float*>address(shares, np.float32, size)
    cdef uint64_t stream = substream(~seed, THINNING_STREAM)
    bag = empty((2, count), INT32)
    cdef int32_t* kept = <int32_t*>address(bag, INT32, 2 * count)
    with nogil:
        for i in range(count):
            if <size_t>row[i] < <size_t>size:
                kept[found], kept[count + found] = row[i], drawn[i]
                found += as_fraction(next_word(&stream)) < share[row[i]]
    return units_and_counts(bag, found, count)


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
