"""Keys that need no sort and no table: a value's float32, in order, less its last bit.

Random cuts use them for columns of many values. Close values share a key, and NaN is key 0.
"""
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from .sorting cimport ordered_word

cdef enum:
    LOWEST_FLOAT_KEY = 0x003FFFFF  # of the infinities
    HIGHEST_FLOAT_KEY = 0x7FC00000


cdef inline int32_t float_key(double value) noexcept nogil:
    return ordered_word(value, 0) >> 1 if value == value else 0


cdef inline float top_of_key(int32_t key) noexcept nogil:
    """The greatest float32 with this key, which must lie between the infinities'."""
    cdef uint32_t bits = 2 * <uint32_t>key + 1
    cdef float value
    bits -= bits == 0x7FFFFFFF  # -0.0 has the key of 0.0
    bits ^= <uint32_t>(<int32_t>~bits >> 31) | 0x80000000U
    memcpy(&value, &bits, 4)
    return value
