"""Weighted sums of the residuals of the treatment w and of the outcome y, and their line."""
from libc.math cimport NAN

cdef enum:
    WIDTH = 5  # the doubles in `Moments`

cdef struct Moments:
    double weight, w, y, ww, wy

cdef struct Line:  # the least-squares fit of y on w
    double mean_w, mean_y
    double squares  # of w about its mean
    double slope  # NaN if w does not vary


cdef inline void add_moments(Moments* total, const Moments* part) noexcept nogil:
    total.weight += part.weight
    total.w += part.w
    total.y += part.y
    total.ww += part.ww
    total.wy += part.wy


cdef inline Line fit_line(const Moments* sums) noexcept nogil:
    cdef double mean_w = sums.w / sums.weight, squares = sums.ww - mean_w * sums.w
    cdef bint varies = squares > 1e-10 * sums.ww  # by more than rounding
    cdef double slope = (sums.wy - mean_w * sums.y) / squares if varies else NAN
    return Line(mean_w, sums.y / sums.weight, squares, slope)


cdef inline double squares_about(const Moments* part, const Line* line) noexcept nogil:
    """The part's sum of (w - mean_w)**2."""
    return part.ww - line.mean_w * (2 * part.w - line.mean_w * part.weight)


cdef inline double pull_on(const Moments* part, const Line* line) noexcept nogil:
    """The part's sum of (w - mean_w) * (y - the line). Over the line's own rows it is 0."""
    cdef double products = (
        part.wy - line.mean_w * part.y - line.mean_y * (part.w - line.mean_w * part.weight)
    )
    return products - line.slope * squares_about(part, line)
