"""Exact fluctuations of several matrices, against published formulas and the contour integrals."""

import numpy as np
import pytest
import sympy
from sympy import Rational, log, sqrt

import symrm as rm
from symrm.limits.scaling import limit_expressions
from symrm.limits.second_order.contours.integrals import by_contours
from symrm.limits.table import PLANNER

n = rm.n
a, b, rho = sympy.symbols("a b rho", positive=True)
X, Y, Z = rm.Wigner("X"), rm.Wigner("Y"), rm.Wigner("Z", field="complex")
W, V, K = rm.Wishart("W", 0.5), rm.Wishart("V", 0.25), rm.Wishart("K", 3, field="complex")
S, G = rm.Invariant("S", [1, 3]), rm.Gaussian("G", 2 * n, n) / sqrt(n)
C, F = S.sqrt() * W * S.sqrt(), rm.Wishart("W", a) * rm.Wishart("V", b).inv()


def in_floats(*matrices, kurtosis=0):
    parts = [limit_expressions(matrix)[matrix] for matrix in matrices]
    found = by_contours(parts, sympy.S(kurtosis), PLANNER)
    return np.array([found.shifts, *found.covariances], dtype=complex)


@pytest.mark.parametrize(
    "matrices",
    [
        ((X + W + 3).log(), (X + W + 4) ** -2 + (X + W) ** 3),
        ((X + Z + 4).inv(), ((X + Z) ** 2 + 1).log()),
        ((W * V.inv()).log(), W * V.inv(), (W * V.inv() + 1).inv()),
        ((C + 1).inv() * C, C.log()),
        ((G * S * G.T + 1).log(),),
        ((S + X + K + 3).log(),),
        ((S + X / 4 - 2).inv(),),  # between two bulks
        ((W.inv() + X + 3).log(),),
    ],
    ids=str,
)
def test_exact_values_agree_with_contours(matrices):
    found = rm.fluctuations(*matrices, kurtosis=1)
    exact = sympy.Matrix([np.atleast_1d(found.shift).tolist(), *found.covariance.tolist()])
    assert not exact.has(sympy.Float)
    assert np.array(exact, complex) == pytest.approx(in_floats(*matrices, kurtosis=1), abs=1e-9)


def test_log_determinants_of_products_add_up():
    found = rm.fluctuations(F.log())
    assert found.variance.as_expr() == -2 * log((a - 1) * (b - 1))
    assert found.shift.as_expr() == log((a - 1) / (b - 1)) / 2


@pytest.mark.parametrize("matrix", [(1 + rho * F).log(), (a * X + b * Y + 5 + rho).inv()], ids=str)
def test_symbols_give_the_values_of_numbers(matrix):
    found, values = rm.fluctuations(matrix), {a: Rational(3, 2), b: Rational(1, 4), rho: 2}
    numbers = [float(x.subs(values)) for x in (found.shift, found.variance)]
    assert numbers == pytest.approx(in_floats(matrix.subs(values)).ravel())


def test_a_formula_refuses_a_singular_denominator():
    with pytest.raises(rm.SymrmError):
        rm.fluctuations(F).variance.subs({a: Rational(1, 2), b: 2})


def test_a_pole_in_the_spectrum_is_refused():
    with pytest.raises(rm.SymrmError):
        rm.fluctuations((X + W).function(1 / (sympy.Symbol("t") - 1)))


def test_a_symbolic_edge_is_that_of_the_density():
    exact = rm.largest_eigenvalue_law(F).subs({a: Rational(1, 2), b: Rational(1, 4), n: 1000})
    # W·(W + V)⁻¹ is F/(1 + F), but its edge is read off the density.
    other, top = rm.largest_eigenvalue_law(W * (W + V).inv(), n=1000), exact.location
    assert [float(other.location), float(other.scale)] == pytest.approx(
        [float(top / (1 + top)), float(exact.scale / (1 + top) ** 2)]
    )


def test_a_symbolic_edge_knows_the_atom_beyond_it():
    with pytest.raises(rm.SymrmError, match="no atom"):
        rm.largest_eigenvalue_law(-rm.Wishart("W", a)).subs({a: 2})


def test_a_function_may_take_the_lower_edge_to_the_top():
    top = rm.largest_eigenvalue_law((X - 1) ** 2, n=1000)
    assert [float(top.location), float(top.scale)] == pytest.approx([9, 0.06])


def test_values_for_the_symbols_of_the_matrices_and_the_kurtosis():
    kappa, wishart = sympy.Symbol("kappa"), rm.Wishart("W", a)
    found = rm.fluctuations(wishart, rho * X, kurtosis=kappa).subs({a: 0.5, kappa: 1}).subs(rho, 3)
    assert found.at(10).cov.tolist() == [[1.5, 0], [0, 18]]
    with pytest.raises(rm.SymrmError):
        rm.fluctuations(wishart.log()).subs(a, 2)


def test_the_likelihood_ratio_test_of_two_covariances():
    # Bai, Jiang, Yao and Zheng's statistic. The discriminant at its pole is a perfect square.
    y1, y2 = sympy.symbols("y1 y2", positive=True)
    F = rm.Wishart("A", y1) * rm.Wishart("B", y2).inv()
    found = rm.fluctuations((y1 + y2 * F).log() - y2 / (y1 + y2) * F.log())
    for a, b in (0.2, 0.5), (0.7, 0.1):
        terms = np.log([1 - a, 1 - b, (a + b - a * b) / (a + b)])
        shift = terms @ [-b / (a + b), -a / (a + b), 1] / 2
        variance = -2 * terms @ [(b / (a + b)) ** 2, (a / (a + b)) ** 2, -1]
        values = [float(x.subs({y1: a, y2: b})) for x in (found.shift, found.variance)]
        assert values == pytest.approx([shift, variance], rel=1e-12)


def test_a_square_discriminant_of_either_sign():
    theta, X = sympy.Symbol("theta", positive=True), rm.Wigner("X")
    variance = rm.fluctuations((X + theta + 1 / theta).inv()).variance
    for value in 3, sympy.Rational(1, 3):  # 2/(z² - 4)²
        assert variance.subs(theta, value) == sympy.Rational(81, 2048)


def test_a_log_determinant_does_not_see_the_population():
    y, kappa = sympy.symbols("y kappa", positive=True)
    W, root = rm.Wishart("W", y), rm.Fixed("Sigma").sqrt()
    for matrix in root * W * root, root.inv() ** 2 * W, rm.Diagonal("D", [1, 3], rm.n) * W:
        found = rm.fluctuations(matrix.log(), kurtosis=kappa)
        assert sympy.expand(found.variance - y * kappa + 2 * sympy.log(1 - y)) == 0
    with pytest.raises(rm.SymrmError):
        rm.fluctuations((rm.Diagonal("D", [0, 3], rm.n) * rm.Wishart("W", 0.5)).log())


def test_the_statistics_of_two_samples_have_formulas():
    A, B = rm.Wishart("A", 0.5), rm.Wishart("B", 0.25)
    root = (A + B).inv().sqrt()
    statistics = B.log() - (A + B).log(), A * (A + B).inv(), A * B.inv()
    found = rm.fluctuations(*statistics, kurtosis=1)
    assert not any(x.has(rm.LimitTrace, sympy.Float) for x in found.covariance.flat)
    limits = [limit_expressions(x)[x] for x in statistics]
    other = by_contours(limits, sympy.S.One, PLANNER)
    assert found.covariance.astype(float) == pytest.approx(np.array(other.covariances, float))
    assert found.shift.astype(float) == pytest.approx(np.array(other.shifts, float))
    assert rm.fluctuations(root * A * root).variance == sympy.Rational(64, 845)
    # These do depend on the basis.
    for matrix in (A + B).log() - B.log() / 2, A * (A + B + 1).inv(), A * B * (A + B).inv():
        assert rm.fluctuations(matrix).variance.has(rm.LimitTrace)
