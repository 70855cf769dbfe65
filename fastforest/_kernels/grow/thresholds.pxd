"""Places a threshold between two neighbouring values: in float32 where that is good enough."""
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, isinf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..base.table cimport Exact

cdef enum:
    # A gap of 2**-19 of the values is 16 float32 steps or more, so rounding leaves the threshold
    # near its place.
    GAP_BITS = 19


cdef inline float round_down(double value) noexcept nogil:
    cdef float rounded = <float>value
    cdef int32_t bits
    memcpy(&bits, &rounded, 4)
    bits += (rounded > value) * (1 if bits < 0 else -1)
    memcpy(&rounded, &bits, 4)
    return rounded


cdef inline double between(double below, double above, double fraction) noexcept nogil:
    """In [below, above). Every finite value is nearer to a finite one than to an infinity."""
    cdef double value = below * (1 - fraction) + above * fraction
    if below <= value < above:
        return value
    if above == INFINITY:
        return 0 if below == -INFINITY else max(below, <double>FLT_MAX)
    return below


cdef inline bint float32_suffices(double below, double above) noexcept nogil:
    cdef float low = <float>below, high = <float>above
    if not low < high:
        return False
    if low == below and high == above:
        return True
    if (isinf(low) and not isinf(below)) or (isinf(high) and not isinf(above)):
        return False
    return above - below >= max(abs(below), abs(above), 1e-37) / (1 << GAP_BITS)


cdef inline float float32_threshold(double below, double above, double fraction) noexcept nogil:
    """Rounded down, it parts float32 values as the unrounded one would, as in scikit-learn."""
    return round_down(between(<float>below, <float>above, fraction))


cdef inline Exact exact_threshold(Exact below, Exact above, double fraction) noexcept nogil:
    if below.value == above.value:
        return Exact(below.value, between(below.residual, above.residual, fraction))
    return Exact(between(below.value, above.value, fraction), INFINITY)
