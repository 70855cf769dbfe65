"""exp and log by arithmetic alone, because each platform's own round differently."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy


cdef inline double exponential(double x) noexcept nogil:
    """With x = k ln 2 + r it is 2**k exp(r). Beyond ±700, x counts as ±700."""
    x = min(x, 700.0) if x > -700 else -700
    cdef int k = <int>(x * 1.4426950408889634 + 1024.5) - 1024
    cdef double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    cdef double square = r * r, power
    # Padé's approximant of degree 6, which errs by 2e-19 while r is within ±ln(2) / 2.
    cdef double even = 665280 + square * (75600 + square * (840 + square))
    cdef double odd = r * (332640 + square * (10080 + square * 42))
    cdef int64_t bits = <int64_t>(k + 1023) << 52
    memcpy(&power, &bits, sizeof(double))
    return power * (1 + 2 * odd / (even - odd))


cdef inline double logarithm(double x) noexcept nogil:
    """With a normal x = m 2**k and m near 1, it is k ln 2 + 2 atanh((m - 1) / (m + 1))."""
    cdef int64_t bits, k
    cdef double m, series = 0
    cdef int term
    memcpy(&bits, &x, sizeof(double))
    k = (bits + <int64_t>0x00095F619980C433 >> 52) - 1023  # the sum carries where m passes sqrt(2)
    bits -= k * (<int64_t>1 << 52)
    memcpy(&m, &bits, sizeof(double))
    cdef double ratio = (m - 1) / (m + 1), square = ratio * ratio
    for term in range(10):
        series = series * square + 2.0 / (19 - 2 * term)
    return k * 0.6931471805599453 + ratio * series
