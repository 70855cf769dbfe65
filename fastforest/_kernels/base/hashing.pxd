"""Seeded random numbers. A stream is one 64-bit word, so each tree and node can have its own."""
from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t mix(uint64_t word) noexcept nogil:
    """The SplitMix64 finaliser: every input bit reaches every output bit."""
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL
    return word ^ (word >> 31)


cdef inline uint64_t substream(uint64_t seed, uint64_t index) noexcept nogil:
    return mix(seed + (index + 1) * 0x9E3779B97F4A7C15ULL)


cdef inline uint64_t next_word(uint64_t* stream) noexcept nogil:
    stream[0] += 0x9E3779B97F4A7C15ULL
    return mix(stream[0])


cdef inline uint32_t next_below(uint64_t* stream, uint32_t limit) noexcept nogil:
    """Uniform below `limit`: the top of a 64 by 32-bit product, so the bias is under 2**-32."""
    cdef uint64_t word = next_word(stream)
    return ((word >> 32) * limit + (((word & 0xFFFFFFFFU) * limit) >> 32)) >> 32


cdef inline double as_fraction(uint64_t word) noexcept nogil:
    """Uniform in [0, 1)."""
    return <double><long long>(word >> 11) / 9007199254740992.0


cdef inline double next_normal(uint64_t* stream) noexcept nogil:
    """Nearly normal, from four uniforms: no libm call, whose last bit varies by machine."""
    cdef uint64_t word = next_word(stream)
    cdef long long total = (
        (word & 0xFFFF) + (word >> 16 & 0xFFFF) + (word >> 32 & 0xFFFF) + (word >> 48)
    )
    return (total + as_fraction(mix(word)) - 131070.5) / 37837.227
