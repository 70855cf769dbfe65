"""Takes 256 rows at a time through the tops of the trees, as sets with a bit for each row.

Each cell is ranked once among its column's thresholds, which gives the set of rows above each
threshold. A split then costs two operations on such sets, however many rows reach it.
"""
from libc.stdint cimport INT32_MIN, int32_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ..base.lanes cimport LANES, all_ints, ints, ints_if_greater, stay_scalar
from .state cimport MAX_LANES, Block, Walk
from .tops cimport (
    ALL_ROWS, COUNTED_DEPTH, EXIT_BITS, FIRST_SPLIT, MAX_EXITS, NO_ROWS, Top, TopColumn, Tops,
    TopSplit, ordered_key,
)

cdef enum:
    SET_BITS = 5
    SET_BYTES = 1 << SET_BITS  # row i is bit i // SET_BYTES of byte i % SET_BYTES
    SET_WORDS = SET_BYTES >> 2
    SEARCHES = 4  # at once, so that their loads overlap

cdef struct Bitset:
    int32_t words[SET_WORDS]

cdef struct Above:  # the rows above each threshold
    uint16_t* numbers  # by place: which of the sets it is
    Bitset* sets


cdef inline ints* parts(const Bitset* rows) noexcept nogil:
    return <ints*>rows.words


cdef inline void unite(Bitset* out, const Bitset* some, const Bitset* others) noexcept nogil:
    cdef int i
    for i in range(SET_WORDS // LANES):
        parts(out)[i] = parts(some)[i] | parts(others)[i]


cdef inline bint read_keys(
    const uint8_t* cells, size_t stride, Py_ssize_t count, uint32_t* keys
) noexcept nogil:
    """Returns whether a value is missing."""
    cdef float values[MAX_LANES]
    cdef uint32_t least = 1
    cdef Py_ssize_t row
    if stride == sizeof(float):
        memcpy(values, cells, count * sizeof(float))
    else:
        for row in range(count):
            memcpy(values + row, cells + row * stride, sizeof(float))
    for row in range(count, MAX_LANES):
        values[row] = values[0]
    for row in range(MAX_LANES):
        keys[row] = ordered_key(values[row])
        least = min(least, keys[row])
    return least == 0


cdef inline void rank_keys(
    const TopColumn* column, const uint32_t* keys, uint16_t* ranks
) noexcept nogil:
    """Counts the thresholds below each key."""
    cdef const uint32_t* tree = column.keys
    cdef size_t depth = column.depth, counted = min(depth, <size_t>COUNTED_DEPTH), first = 0, i, _
    cdef ints sign = all_ints(INT32_MIN), signed_keys, index
    cdef ints bounds[1 << COUNTED_DEPTH]
    cdef uint32_t starts[MAX_LANES]
    cdef size_t at[SEARCHES]
    for i in range(1, 1 << COUNTED_DEPTH):
        bounds[i] = all_ints(tree[i] if i >> counted == 0 else -1) ^ sign
    while first < MAX_LANES:
        signed_keys, index = (<const ints*>(keys + first))[0] ^ sign, all_ints(1 << counted)
        for i in range(1, 1 << COUNTED_DEPTH):
            index = index - ints_if_greater(signed_keys, bounds[i], all_ints(-1), all_ints(0))
        (<ints*>(starts + first))[0] = index
        first += LANES
    first = 0
    while first < MAX_LANES and counted < depth:
        for i in range(SEARCHES):
            at[i] = starts[first + i]
            stay_scalar()
        for _ in range(depth - counted):
            for i in range(SEARCHES):
                at[i] = at[i] + at[i] + (tree[at[i]] < keys[first + i])
                stay_scalar()
        for i in range(SEARCHES):
            starts[first + i] = at[i]
            stay_scalar()
        first += SEARCHES
    for i in range(MAX_LANES):
        ranks[i] = starts[i] - (1 << depth)


cdef inline size_t number_ranks(
    const uint16_t* ranks, size_t count, uint16_t* numbers, size_t first
) noexcept nogil:
    """Numbers the ranks that occur, from `first`. Any other gets the number of the next that does.

    Returns the number after the last.
    """
    cdef uint64_t EACH = 0x0001000100010001ULL, four, sums, next_number = first
    cdef size_t at = 0, i
    memset(numbers, 0, ((count + 4) & ~<size_t>3) * sizeof(uint16_t))
    for i in range(MAX_LANES // 4):
        memcpy(&four, ranks + 4 * i, 8)
        numbers[<uint16_t>four] = numbers[<uint16_t>(four >> 16)] = 1
        numbers[<uint16_t>(four >> 32)] = numbers[four >> 48] = 1
    while at <= count:
        memcpy(&four, numbers + at, 8)
        sums = four * EACH  # of each and those before it
        four = sums - four + next_number * EACH
        memcpy(numbers + at, &four, 8)
        next_number, at = next_number + (sums >> 48), at + 4
    return next_number


cdef inline size_t collect_rows(
    const uint16_t* ranks, size_t count, uint16_t* numbers, Bitset* sets, size_t first
) noexcept nogil:
    """Makes the set of rows at or above each rank, from set `first` on. Returns the next set."""
    cdef size_t last = number_ranks(ranks, count, numbers, first), row, i
    cdef uint16_t owners[MAX_LANES]
    cdef uint64_t four
    for row in range(MAX_LANES):
        owners[row] = numbers[ranks[row]]
        stay_scalar()
    memset(sets + first, 0, (last + 1 - first) * sizeof(Bitset))
    for row in range(MAX_LANES // 4):
        memcpy(&four, owners + 4 * row, 8)
        for i in range(4):
            (<uint8_t*>(sets + <uint16_t>(four >> 16 * i)))[(4 * row & (SET_BYTES - 1)) + i] |= (
                1 << (4 * row >> SET_BITS)
            )
    cdef Bitset rows = sets[last]
    for i in range(last - first):
        unite(&rows, &rows, sets + last - 1 - i)
        sets[last - 1 - i] = rows
    return last + 1


cdef inline size_t add_missing_rows(
    const Tops* tops, const TopColumn* column, const uint32_t* keys, Above above, size_t first,
    size_t count,
) noexcept nogil:
    """Copies a column's `count` sets with those rows in, for thresholds that send them right."""
    cdef Bitset missing
    cdef size_t i
    memset(&missing, 0, sizeof(Bitset))
    for i in range(MAX_LANES):
        (<uint8_t*>&missing)[i & (SET_BYTES - 1)] |= (keys[i] == 0) << (i >> SET_BITS)
    for i in range(first, first + count):
        unite(above.sets + count + i, above.sets + i, &missing)
    for i in range(column.first, column.first + column.count + 1):
        above.numbers[i] += count * tops.missing_right[i]
    return first + 2 * count


cdef inline void find_rows_above(
    const Walk* walk, const Tops* tops, const Block* block, Above above
) noexcept nogil:
    cdef uint32_t keys[MAX_LANES]
    cdef uint16_t ranks[MAX_LANES]
    cdef const TopColumn* column
    cdef size_t first = 0, stop
    cdef Py_ssize_t index
    cdef bint has_missing
    for index in range(tops.n_columns):
        column = tops.columns + index
        has_missing = read_keys(
            <const uint8_t*>block.tile + (<size_t>column.column << walk.column_bits),
            walk.row_bytes, block.count, keys,
        )
        rank_keys(column, keys, ranks)
        stop = collect_rows(ranks, column.count, above.numbers + column.first, above.sets, first)
        if has_missing:
            stop = add_missing_rows(tops, column, keys, above, first, stop - first)
        first = stop


cdef inline void swap_bits(ints* low, ints* high, int shift, int32_t mask) noexcept nogil:
    cdef ints changes = ((low[0] >> shift) ^ high[0]) & all_ints(mask)
    low[0], high[0] = low[0] ^ (changes << shift), high[0] ^ changes


cdef inline void spell_exits(const Bitset* planes, uint8_t* exits) noexcept nogil:
    """From the set of rows for each bit of an exit's number, to a byte for each row."""
    cdef ints bits[EXIT_BITS]
    cdef int part, i
    for part in range(SET_WORDS // LANES):
        for i in range(EXIT_BITS):
            bits[i] = parts(planes + i)[part]
        for i in range(4):
            swap_bits(bits + 2 * i, bits + 2 * i + 1, 1, 0x55555555)
        for i in range(4):
            swap_bits(bits + i + (i & 2), bits + i + (i & 2) + 2, 2, 0x33333333)
        for i in range(4):
            swap_bits(bits + i, bits + i + 4, 4, 0x0F0F0F0F)
        for i in range(EXIT_BITS):
            (<ints*>(exits + i * SET_BYTES))[part] = bits[i]


cdef inline void find_exits(const Top* top, Above above, uint8_t* exits) noexcept nogil:
    """Finds, for each split, the rows that leave the top anywhere to its right.

    Bit k of an exit's number changes at every 2**k-th split, so it is the parity of those sets.
    """
    cdef uint8_t room[(FIRST_SPLIT + MAX_EXITS + 1) * SET_BYTES]
    cdef Bitset* beyond = <Bitset*>(room + (-<size_t>room & (SET_BYTES - 1)))
    cdef Bitset planes[EXIT_BITS]
    cdef Bitset parity
    cdef size_t n_splits = top.n_splits, index
    cdef const Bitset* rows
    cdef TopSplit split
    cdef int bit, i
    memset(beyond + ALL_ROWS, 255, sizeof(Bitset))
    memset(beyond + NO_ROWS, 0, sizeof(Bitset))
    for index in range(n_splits):
        split = top.splits[index]
        rows = above.sets + above.numbers[split.threshold]
        for i in range(SET_WORDS // LANES):
            parts(beyond + FIRST_SPLIT + index)[i] = parts(beyond + split.after)[i] | (
                parts(beyond + split.before)[i] & parts(rows)[i]
            )
    parity = beyond[NO_ROWS]
    for bit in range(EXIT_BITS - 1, -1, -1):
        index = (1 << bit) - 1
        while index < n_splits:
            rows = beyond + FIRST_SPLIT + top.in_order[index]
            for i in range(SET_WORDS // LANES):
                parts(&parity)[i] = parts(&parity)[i] ^ parts(rows)[i]
            index += 2 << bit
        planes[bit] = parity
    spell_exits(planes, exits)
