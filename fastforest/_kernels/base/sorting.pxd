"""Stable sorts of items: a 32-bit key in the high half of a word, an index in the low half."""
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from .lanes cimport BATCH, LANES, all_ints, bit_length, ints, ints_if_greater

cdef enum:
    COUNTED_ITEMS = 64  # up to here, comparing all pairs costs less than the radix passes
    DIGIT_BITS = 11  # 2,048 write positions still fit the L1 cache

cdef struct Digit:
    uint32_t low
    int shift
    uint32_t mask


cdef inline uint64_t item(uint32_t key, uint32_t index) noexcept nogil:
    return <uint64_t>key << 32 | index


cdef inline uint32_t key_of(uint64_t item) noexcept nogil:
    return item >> 32


cdef inline uint32_t index_of(uint64_t item) noexcept nogil:
    return <uint32_t>item


cdef inline void sort_items(uint64_t* items, uint64_t* spare, Py_ssize_t count) noexcept nogil:
    """Sorts by key. `spare` has room for `count` items."""
    if count > COUNTED_ITEMS:
        radix_sort(items, spare, count)
    elif count > 1:
        sort_by_counting(items, spare, count)


cdef inline void sort_by_counting(
    uint64_t* items, uint64_t* spare, Py_ssize_t count
) noexcept nogil:
    """An item's place is the number of smaller keys, plus the equal ones placed already."""
    cdef int32_t keys[COUNTED_ITEMS + BATCH * LANES]
    cdef int32_t places[COUNTED_ITEMS + BATCH * LANES]
    cdef uint8_t taken[COUNTED_ITEMS]
    cdef ints smaller[BATCH]
    cdef Py_ssize_t start = 0, i
    cdef int part
    for part in range(BATCH):
        (<ints*>(keys + count))[part] = all_ints(0)
    for i in range(count):
        keys[i], spare[i], taken[i] = key_of(items[i]) ^ 0x80000000U, items[i], 0
    while start < count:
        for part in range(BATCH):
            smaller[part] = all_ints(0)
        for i in range(count):
            for part in range(BATCH):
                smaller[part] -= ints_if_greater(
                    (<ints*>(keys + start))[part], all_ints(keys[i]), all_ints(-1), all_ints(0)
                )
        for part in range(BATCH):
            (<ints*>(places + start))[part] = smaller[part]
        start += BATCH * LANES
    for i in range(count):
        items[places[i] + taken[places[i]]] = spare[i]
        taken[places[i]] += 1


cdef inline uint32_t digit_of(uint64_t item, Digit digit) noexcept nogil:
    return (key_of(item) - digit.low) >> digit.shift & digit.mask


cdef inline void count_digits(
    const uint64_t* items, Py_ssize_t count, Digit digit, uint32_t* counts
) noexcept nogil:
    cdef uint32_t digits[BATCH]
    cdef Py_ssize_t i
    while count >= BATCH:
        for i in range(BATCH):
            digits[i] = digit_of(items[i], digit)
        for i in range(BATCH):
            counts[digits[i]] += 1
        items += BATCH
        count -= BATCH
    for i in range(count):
        counts[digit_of(items[i], digit)] += 1


cdef inline void scatter_items(
    const uint64_t* items, Py_ssize_t count, Digit digit, uint32_t* starts, uint64_t* out
) noexcept nogil:
    cdef uint64_t batch[BATCH]
    cdef uint32_t places[BATCH]
    cdef Py_ssize_t i
    while count >= BATCH:
        for i in range(BATCH):
            batch[i] = items[i]
        for i in range(BATCH):
            places[i] = starts[digit_of(batch[i], digit)]
            starts[digit_of(batch[i], digit)] = places[i] + 1
        for i in range(BATCH):
            out[places[i]] = batch[i]
        items += BATCH
        count -= BATCH
    for i in range(count):
        out[starts[digit_of(items[i], digit)]] = items[i]
        starts[digit_of(items[i], digit)] += 1


cdef inline void radix_sort(uint64_t* items, uint64_t* spare, Py_ssize_t count) noexcept nogil:
    """Least significant digit first, over only the bits in which the keys differ."""
    cdef uint32_t starts[1 << DIGIT_BITS]
    cdef uint32_t low = key_of(items[0]), high = low, mask, total
    cdef uint64_t* source = items
    cdef Py_ssize_t i
    cdef int shift = 0, bits, width
    for i in range(count):
        low = min(low, key_of(items[i]))
        high = max(high, key_of(items[i]))
    bits = bit_length(high - low)
    if bits == 0:
        return
    width = min(<int>DIGIT_BITS, bit_length(count) + 1)
    width = 1 + (bits - 1) // (1 + (bits - 1) // width)
    mask = (1 << width) - 1
    while shift < bits:
        memset(starts, 0, sizeof(uint32_t) << width)
        count_digits(source, count, Digit(low, shift, mask), starts)
        total = 0
        for i in range(mask + 1):
            total += starts[i]
            starts[i] = total - starts[i]
        scatter_items(source, count, Digit(low, shift, mask), starts, spare)
        source, spare = spare, source
        shift += width
    if source != items:
        memcpy(items, source, count * sizeof(uint64_t))


cdef inline uint32_t ordered_word(double value, int word) noexcept nogil:
    """Unsigned words that order as `value` does: its float32, then its own two halves."""
    cdef float rounded = <float>value + <float>0.0  # adding zero merges -0.0 with 0.0
    cdef uint32_t short_bits
    cdef uint64_t bits
    if word == 0:
        memcpy(&short_bits, &rounded, 4)
        return short_bits ^ (<uint32_t>(<int32_t>short_bits >> 31) | 0x80000000U)
    value += 0.0
    memcpy(&bits, &value, 8)
    bits = ~bits if bits >> 63 else bits | 0x8000000000000000ULL
    return bits >> 32 if word == 1 else <uint32_t>bits


cdef inline void sort_by_value(
    uint64_t* items, uint64_t* spare, Py_ssize_t count, const double* values, int word, int words
) noexcept nogil:
    """Sorts by values[index], none of them NaN, on ordered words from `word` up to `words`.

    One word is enough for values that float32 holds, and three for any.
    """
    cdef Py_ssize_t i, start = 0
    for i in range(count):
        items[i] = item(ordered_word(values[index_of(items[i])], word), index_of(items[i]))
    sort_items(items, spare, count)
    if word + 1 == words:
        return
    for i in range(1, count + 1):
        if i == count or key_of(items[i]) != key_of(items[start]):
            if i - start > 1:
                sort_by_value(items + start, spare, i - start, values, word + 1, words)
            start = i
