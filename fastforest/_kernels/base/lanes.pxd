"""Declarations of lanes.h, and the operations that floats and doubles share."""
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "lanes.h" nogil:
    enum:
        LANES  # floats or ints in a vector
        WIDE_LANES  # doubles in a vector

    # Cython takes these for scalars, which gives them the arithmetic operators.
    ctypedef float floats
    ctypedef double doubles
    ctypedef int ints
    ctypedef uint64_t double_bits
    ctypedef struct double_pair:  # moved as one
        pass

    const ints LANE_NUMBERS
    floats all_floats(double)
    doubles all_doubles(double)
    ints all_ints(int32_t)

    floats floats_if_greater "if_greater"(floats a, floats b, floats then, floats otherwise)
    doubles doubles_if_greater "if_greater"(doubles a, doubles b, doubles then, doubles otherwise)
    doubles doubles_if_ints_greater "if_greater"(ints a, ints b, doubles then, doubles otherwise)
    ints ints_if_equal "if_equal"(ints a, ints b, ints then, ints otherwise)
    ints ints_if_greater "if_greater"(ints a, ints b, ints then, ints otherwise)
    ints ints_if_floats_greater "if_greater"(floats a, floats b, ints then, ints otherwise)
    ints ints_if_doubles_greater "if_greater"(doubles a, doubles b, ints then, ints otherwise)
    ints ints_if_floats_equal "if_equal"(floats a, floats b, ints then, ints otherwise)
    ints ints_unless_greater "unless_greater"(ints a, ints b, ints value)
    floats floats_unless_greater "unless_greater"(ints a, ints b, floats value)
    doubles doubles_unless_greater "unless_greater"(ints a, ints b, doubles value)

    floats larger_floats(floats, floats)
    doubles larger_doubles(doubles, doubles)
    floats smaller_floats(floats, floats)
    doubles smaller_doubles(doubles, doubles)
    ints larger_ints(ints, ints)
    ints smaller_ints(ints, ints)
    doubles square_roots(doubles)
    float largest_float(floats)
    int32_t largest_int(ints)
    int32_t smallest_int(ints)
    int32_t total_int(ints)

    # Comparisons that give one bit a lane.
    unsigned floats_at_least "lanes_at_least"(floats, floats)
    unsigned doubles_at_least "wide_lanes_at_least"(doubles, doubles)
    unsigned ints_at_least "lanes_at_least"(ints, ints)
    unsigned ints_equal "lanes_equal"(ints, ints)
    int lowest_bit(uint64_t)
    int count_bits(unsigned)
    # Stores the lanes that have a bit, side by side. It may write a whole vector.
    void store_kept(int32_t* to, ints source, unsigned bits)

    double_bits bits_of(doubles)
    doubles from_bits(double_bits)
    floats floats_of(ints)  # the same numbers
    floats as_floats(ints)  # the same bits
    # Each lane has a record of four words. Fills one vector with each word.
    void transpose_records(const void** records, ints* words)
    void transpose_pairs(const void** records, ints* words)  # the same for two words
    ints word_from(ints low, ints high, int bit)  # the 32 bits that start at that bit of `low`
    void advance_pointers(const void* pointers, ints steps)  # each lane's, by so many elements
    ints widen_keys(const int32_t*)
    # The words at base + indices[lane * step] * scale.
    ints gather_words(const uint8_t* base, const size_t* indices, size_t step, size_t scale)
    ints gather_by_id "gather_words"(const uint8_t*, const uint32_t*, size_t step, size_t scale)
    int32_t word_at(const uint8_t*)
    ints gather_by_half "gather_words"(const uint8_t*, const uint16_t*, size_t step, size_t scale)
    double_pair pair_of(double first, double second)
    double_pair pair_sum(double_pair, double_pair)
    doubles firsts_of(const double_pair* pairs)  # of WIDE_LANES pairs
    doubles seconds_of(const double_pair* pairs)
    void add_pair(double* to, const double* source)
    void set_quad(double* to, double, double, double, double)
    void add_quad(double* to, const double* source)
    void stay_scalar()  # in a loop over rows, whose fields cost more to shuffle than vectors save
    void prefetch(const void*)
    int bit_length(uint32_t)
    bint cpu_has_avx2()

cdef enum:
    PADDING = 8  # the widest vector: arrays are padded to a multiple of it in every build
    # Where speculative store bypass is off, as on most cloud machines, a load waits until all
    # earlier stores know their addresses. So a loop whose stores go where its loads say does a
    # batch of loads and then a batch of stores. That made such loops 2 to 4 times as fast.
    BATCH = 4

ctypedef fused reals:
    floats
    doubles

# A pointer argument of type `switch` is never read: its type compiles a branch in or out.
cdef struct On:
    char unused

cdef struct Off:
    char unused

ctypedef fused switch:
    On
    Off


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + PADDING - 1) & -PADDING


cdef inline int lanes_in(const reals* like) noexcept nogil:
    if reals is floats:
        return LANES
    else:
        return WIDE_LANES


cdef inline reals spread(const reals* like, double value) noexcept nogil:
    if reals is floats:
        return all_floats(value)
    else:
        return all_doubles(value)


cdef inline double lane(const reals* vectors, Py_ssize_t index) noexcept nogil:
    if reals is floats:
        return (<const float*>vectors)[index]
    else:
        return (<const double*>vectors)[index]


cdef inline void set_lane(reals* vectors, Py_ssize_t index, double value) noexcept nogil:
    if reals is floats:
        (<float*>vectors)[index] = <float>value
    else:
        (<double*>vectors)[index] = value


cdef inline reals larger(reals a, reals b) noexcept nogil:
    if reals is floats:
        return larger_floats(a, b)
    else:
        return larger_doubles(a, b)


cdef inline reals smaller(reals a, reals b) noexcept nogil:
    if reals is floats:
        return smaller_floats(a, b)
    else:
        return smaller_doubles(a, b)


cdef inline reals if_greater(reals a, reals b, reals then, reals otherwise) noexcept nogil:
    if reals is floats:
        return floats_if_greater(a, b, then, otherwise)
    else:
        return doubles_if_greater(a, b, then, otherwise)


cdef inline ints ints_if_below(reals a, reals b, ints then, ints otherwise) noexcept nogil:
    """A double's lane covers two ints, as in `keys_beside`."""
    if reals is floats:
        return ints_if_floats_greater(b, a, then, otherwise)
    else:
        return ints_if_doubles_greater(b, a, then, otherwise)


cdef inline reals unless_greater(ints a, ints b, reals value) noexcept nogil:
    """`value` in the lanes where a <= b, and zero in the others."""
    if reals is floats:
        return floats_unless_greater(a, b, value)
    else:
        return doubles_unless_greater(a, b, value)


cdef inline unsigned at_least(reals a, reals b) noexcept nogil:
    if reals is floats:
        return floats_at_least(a, b)
    else:
        return doubles_at_least(a, b)


cdef inline ints keys_beside(const reals* like, const int32_t* keys) noexcept nogil:
    """One key for each lane of `like`."""
    if reals is floats:
        return (<const ints*>keys)[0]
    else:
        return widen_keys(keys)


cdef inline double largest(reals vector) noexcept nogil:
    cdef double top = lane(&vector, 0)
    cdef int i
    if reals is floats:
        return largest_float(vector)
    else:
        for i in range(1, WIDE_LANES):
            top = max(top, lane(&vector, i))
        return top
