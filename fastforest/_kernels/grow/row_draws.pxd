"""Draws units, which are rows or groups of rows, from one pool, and counts each one's draws."""
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from ..base.hashing cimport as_fraction, next_below, next_word
from ..base.lanes cimport BATCH, stay_scalar
from ..base.memory cimport allocate
from ..base.sorting cimport item, key_of, sort_items

cdef enum:
    SORTED_SHARE = 16  # with fewer draws than units / 16, sorting them beats counting
    DRAWN_AHEAD = 128  # so that the cache misses of their counts overlap
    FREE = -1  # as many repeats as chance gives
    PATIENCE = 64  # tries a unit, after which chances are made equal so that the draw must end

cdef struct Pool:  # the units to draw from
    uint32_t n_units
    const double* shares  # Walker's alias table, or NULL for equal chances
    const int32_t* aliases

cdef struct Request:
    Pool pool
    uint64_t stream
    Py_ssize_t n_draws
    Py_ssize_t repeats  # of those draws, or FREE


cdef inline bint is_few(const Pool* pool, Py_ssize_t n_draws) noexcept nogil:
    return n_draws < pool.n_units // SORTED_SHARE


cdef inline uint32_t next_unit(const Pool* pool, uint64_t* stream) noexcept nogil:
    cdef uint32_t unit = next_below(stream, pool.n_units)
    if pool.shares == NULL:
        return unit
    cdef uint32_t alias = pool.aliases[unit]
    return unit if as_fraction(next_word(stream)) < pool.shares[unit] else alias


cdef inline void draw_ahead(
    const Pool* pool, uint64_t* stream, Py_ssize_t size, uint32_t* drawn
) noexcept nogil:
    """As `next_unit` for each, but the alias table's cache misses overlap too."""
    cdef double fractions[DRAWN_AHEAD]
    cdef uint32_t unit, keeps
    cdef Py_ssize_t i
    if pool.shares == NULL:
        for i in range(size):
            drawn[i] = next_below(stream, pool.n_units)
            stay_scalar()
        return
    for i in range(size):
        drawn[i] = next_below(stream, pool.n_units)
        fractions[i] = as_fraction(next_word(stream))
    for i in range(size):
        unit = drawn[i]
        keeps = -<uint32_t>(fractions[i] < pool.shares[unit])
        drawn[i] = (unit & keeps) | (<uint32_t>pool.aliases[unit] & ~keeps)


cdef inline bint sorts_draws(const Request* request) noexcept nogil:
    return request.repeats <= 0 and is_few(&request.pool, request.n_draws)


cdef inline Py_ssize_t draw_units(Request request, int32_t* units, int32_t* counts) except -1 nogil:
    """Returns how many units were drawn."""
    cdef bint replace = request.repeats < 0
    if sorts_draws(&request):
        return draw_few(request.pool, request.stream, request.n_draws, replace, units, counts)
    count_draws(request, counts)
    return close_gaps(request.pool.n_units, units, counts)


cdef inline void count_draws(Request request, int32_t* counts) noexcept nogil:
    """Counts each unit's draws."""
    cdef Py_ssize_t n_draws = request.n_draws, repeats = request.repeats
    if repeats == 0 and request.pool.shares == NULL:
        select_units(request.pool.n_units, request.stream, n_draws, counts)
        return
    memset(counts, 0, <size_t>request.pool.n_units * sizeof(int32_t))
    if repeats < 0:
        count_free_draws(request.pool, request.stream, n_draws, counts)
    else:
        count_fixed_draws(request.pool, request.stream, n_draws - repeats, repeats, counts)


cdef inline void count_free_draws(
    Pool pool, uint64_t stream, Py_ssize_t n_draws, int32_t* counts
) noexcept nogil:
    cdef uint32_t drawn[DRAWN_AHEAD]
    cdef Py_ssize_t i, size
    while n_draws:
        size = min(n_draws, <Py_ssize_t>DRAWN_AHEAD)
        draw_ahead(&pool, &stream, size, drawn)
        for i in range(size):
            counts[drawn[i]] += 1
        n_draws -= size


cdef inline void count_fixed_draws(
    Pool pool, uint64_t stream, Py_ssize_t n_new, Py_ssize_t repeats, int32_t* counts
) noexcept nogil:
    """A bootstrap that passes over new units, or over repeats, once it has enough of them."""
    cdef int64_t patience = PATIENCE * (<int64_t>n_new + repeats + pool.n_units)
    cdef uint32_t drawn[DRAWN_AHEAD]
    cdef Py_ssize_t i, size, n_fresh
    cdef int32_t count, is_new, is_repeat
    while min(n_new, repeats) >= BATCH:  # no draw of these can be one too many
        size, n_fresh = min(n_new, repeats, <Py_ssize_t>DRAWN_AHEAD), 0
        draw_ahead(&pool, &stream, size, drawn)
        for i in range(size):
            count = counts[drawn[i]]
            counts[drawn[i]] = count + 1
            n_fresh += count == 0
        n_new -= n_fresh
        repeats -= size - n_fresh
    while n_new | repeats:
        size = min(2 * (n_new + repeats), <Py_ssize_t>DRAWN_AHEAD)
        draw_ahead(&pool, &stream, size, drawn)
        for i in range(size):
            count = counts[drawn[i]]
            is_new, is_repeat = (count == 0) & (n_new > 0), (count != 0) & (repeats > 0)
            counts[drawn[i]] = count + (is_new | is_repeat)
            n_new -= is_new
            repeats -= is_repeat
        patience -= size
        if patience < 0:
            pool.shares = NULL


cdef inline void select_units(
    uint32_t n_units, uint64_t stream, Py_ssize_t n_draws, int32_t* counts
) noexcept nogil:
    """Takes each unit with the chance that the draws left have among the units left."""
    cdef Py_ssize_t i
    for i in range(n_units):
        counts[i] = next_below(&stream, n_units - i) < n_draws
        n_draws -= counts[i]


cdef inline Py_ssize_t close_gaps(
    Py_ssize_t n_units, int32_t* units, int32_t* counts
) noexcept nogil:
    """Lists the units that have a count, and returns how many. Both have `BATCH` more room."""
    cdef int32_t batch[BATCH]
    cdef Py_ssize_t i, start = 0, found = 0
    memset(counts + n_units, 0, BATCH * sizeof(int32_t))
    while start < n_units:
        for i in range(BATCH):
            batch[i] = counts[start + i]
        for i in range(BATCH):
            units[found], counts[found] = start + i, batch[i]
            found += batch[i] != 0
        start += BATCH
    return found


cdef inline Py_ssize_t draw_few(
    Pool pool, uint64_t stream, Py_ssize_t n_draws, bint replace, int32_t* units,
    int32_t* counts,
) except -1 nogil:
    """Sorts the draws. Without replacement, repeats are drawn again until none is left."""
    cdef uint64_t* items = <uint64_t*>allocate(2 * n_draws * sizeof(uint64_t))
    cdef Py_ssize_t i, found = 0, patience = PATIENCE
    while True:
        patience -= 1
        if patience == 0:
            pool.shares = NULL
        for i in range(n_draws):
            items[i] = item(units[i] if i < found else next_unit(&pool, &stream), 0)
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
