import decimal

import pytest
from numpy.testing import assert_allclose
from scipy.special import roots_sh_legendre

from fastforest.explain._quadrature import gauss_legendre


@pytest.mark.parametrize("n_points", [1, 2, 3, 8, 41, 150])
def test_the_rule_is_scipys_and_integrates_its_highest_power(n_points):
    points, weights = gauss_legendre(n_points)
    assert_allclose((points, weights), roots_sh_legendre(n_points), rtol=1e-9)
    assert weights @ points ** (2 * n_points - 1) == pytest.approx(0.5 / n_points, rel=1e-13)


def test_the_rule_is_rounded_correctly_whatever_the_callers_decimal_context():
    with decimal.localcontext(prec=60):
        offset = decimal.Decimal("0.15").sqrt()
        expected = [float(decimal.Decimal("0.5") + side * offset) for side in (-1, 0, 1)]
    with decimal.localcontext(prec=3, traps=[decimal.Inexact, decimal.FloatOperation]):
        points, weights = gauss_legendre.__wrapped__(3)
    assert (points.tolist(), weights.tolist()) == (expected, [5 / 18, 8 / 18, 5 / 18])
