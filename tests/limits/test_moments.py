"""Exact moments of polynomials, where they come from residues."""

import pytest
import sympy
from sympy import I, sqrt

import symrm as rm


def test_square_roots_and_i_in_the_coefficients():
    def polynomial(x, y, z):
        return x * y * x + sqrt(6) * z * x * z + I * (y * z - z * y) + y * y / (1 + sqrt(3))

    symbols = sympy.symbols("x y z", commutative=False)
    laws = dict.fromkeys(symbols, rm.Semicircle())
    wanted = rm.mixed_moment([polynomial(*symbols)] * 3, laws, kind="free")
    found = rm.law(polynomial(*map(rm.Wigner, "XYZ"))).moments(24)[2]
    assert abs(sympy.N(found, 50) - sympy.N(wanted, 50)) < 1e-45


def test_many_moments_of_a_resolvent_with_symbols():
    ratio, ridge = sympy.symbols("gamma lambda", positive=True)
    last = rm.law((rm.Wishart("W", ratio) + ridge).inv()).moments(12)[-1]
    for value in 0.5, 3:
        expected = rm.MarchenkoPastur(value).expect(lambda x: (x + 2) ** -12)
        assert float(last.subs({ratio: value, ridge: 2})) == pytest.approx(expected, rel=1e-10)


def test_moments_past_the_last_closed_form_still_have_values():
    ridge = sympy.Symbol("lambda", positive=True)
    X, W = rm.Wigner("X"), rm.Wishart("W", 0.5)
    matrix = (W + rm.Invariant("A", [1, 2, 5]) + ridge).inv() + X * W * X
    last = rm.law(matrix).moments(9)[-1]
    expected = float(rm.trace(matrix.subs({ridge: 1}) ** 9))
    assert float(last.subs(ridge, 1)) == pytest.approx(expected, rel=1e-12)


def test_long_formulas_with_roots_are_refused_early():
    ratio = sympy.Symbol("gamma", positive=True)
    law = rm.law((rm.Wishart("W", ratio) + 1).inv() + rm.Wigner("X"))
    with pytest.raises(rm.SizeLimitError, match="products of terms"):
        law.moments(50)


def test_moments_of_many_fractions_are_exact():
    points = [sympy.Rational(k % 7 - 3, k) for k in range(1, 40)]
    weights = [sympy.Rational(k, 780) for k in range(1, 40)]
    law = rm.Discrete(points, weights)
    moments = law.moments(12)
    pairs = list(zip(points, weights, strict=True))
    assert moments == [sum(w * t**j for t, w in pairs) for j in range(1, 13)]
    m1, m2, m3 = moments[:3]
    assert law.free_cumulants(12)[2] == m3 - 3 * m1 * m2 + 2 * m1**3


def test_denominators_without_a_root_meet_no_limit_on_products():
    ratio = sympy.Symbol("gamma", positive=True)
    with rm.size_limits(formula_products=100):
        last = rm.law(rm.Wishart("W", ratio).inv()).free_cumulants(12)[-1]
    assert sympy.cancel(last - sympy.catalan(11) * ratio**11 / (1 - ratio) ** 23) == 0
