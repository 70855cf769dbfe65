"""Gauss-Legendre quadrature with the same bits on every platform.

SciPy's points come from LAPACK, whose last bits depend on the processor. These are found with
twice the digits of a double, and then rounded.
"""

import math
from decimal import ROUND_HALF_EVEN, Context, Decimal, localcontext
from functools import cache

import numpy as np

PRECISION = Context(prec=38, rounding=ROUND_HALF_EVEN, traps=[])
CONVERGED = Decimal("1e-30")


@cache
def gauss_legendre(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in (0, 1) and weights that integrate polynomials of degree below 2 * n_points."""
    points, weights = np.empty(n_points), np.empty(n_points)
    with localcontext(PRECISION):
        for i in range((n_points + 1) // 2):  # the roots are symmetric about zero
            root, step = Decimal(math.cos(math.pi * (i + 0.75) / (n_points + 0.5))), Decimal(1)
            while abs(step) > CONVERGED:  # Newton's method
                value, slope = _legendre(n_points, root)
                step = value / slope
                root -= step
            points[i], points[-1 - i] = float((1 - root) / 2), float((1 + root) / 2)
            weights[i] = weights[-1 - i] = float(1 / ((1 - root * root) * slope * slope))
    return points, weights


def _legendre(degree: int, x: Decimal) -> tuple[Decimal, Decimal]:
    """The Legendre polynomial and its derivative, by Bonnet's recursion."""
    previous, value = Decimal(1), x
    for k in range(2, degree + 1):
        previous, value = value, ((2 * k - 1) * x * value - (k - 1) * previous) / k
    return value, degree * (x * value - previous) / (x * x - 1)
