"""Densities straight from the Dyson equation, against equations and exact moments."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import acb
from numpy.testing import assert_allclose
from scipy import stats

import symrm as rm
from symrm.dyson.hermitian import equations
from symrm.limits.laws.expression_law import ExpressionLaw
from symrm.limits.table import PLANNER
from symrm.numerics.newton.continuation import solve
from symrm.spectra.fixed_point.grid import Grid
from symrm.spectra.fixed_point.power_laws import has_form
from symrm.spectra.spectrum import End, Point

X, Y = rm.Wigner("X"), rm.Wigner("Y")
P = rm.Invariant("P", rm.Discrete([0, 1], [0.7, 0.3]))
Q = rm.Invariant("Q", rm.Discrete([0, 1]))
A = rm.Invariant("A", rm.Discrete([1, 2, 5]))
W = rm.Wishart("W", 2)


def by_dyson(matrix):
    law = ExpressionLaw(matrix, PLANNER)
    law.__dict__["spectrum"] = law.dyson
    return law


def test_the_main_example():
    law = by_dyson(X * Y + Y * X + X**2)
    ends = np.array(law.support(), float)
    assert_allclose(ends, [[-1.7538885828934648, 5.9529403070635950]], rtol=1e-15)
    assert abs(law.pdf(1, dps=50) - rm.law(X * Y + Y * X + X**2).pdf(1, dps=50)) < 1e-49


@pytest.mark.parametrize(
    ("matrix", "known"),
    [
        (X * Y * Y * X, lambda: rm.FussCatalan(2)),
        (X.inv(), lambda: rm.Semicircle().pushforward(lambda t: 1 / t)),
        (1e-9 * W, lambda: rm.MarchenkoPastur(2, 1e-9)),
    ],
    ids=["hard edge", "tails", "atom"],
)
def test_known_laws(matrix, known):
    law, known = by_dyson(matrix), known()
    x = known.ppf([1e-6, 0.6, 0.9, 1 - 1e-9])
    assert_allclose(law.pdf(x), known.pdf(x), rtol=1e-10)
    assert_allclose(law.cdf(x), known.cdf(x), rtol=1e-10)


@pytest.mark.parametrize(
    "matrix",
    [A * X * A + Y, sympy.I * (X * Y - Y * X) + X, 1e9 * (X * W * X + W), P * Q + Q * P],
    ids=["three atoms", "complex", "rectangular", "edge inside a bulk"],
)
def test_moments_of_the_density(matrix):
    law = by_dyson(matrix)
    moments = np.array(law.moments(4), float)
    for order in 2, 4:
        assert law.expect(lambda t, k=order: t**k) == pytest.approx(moments[order - 1], rel=1e-10)


def test_unknowns_that_vanish_by_symmetry():
    H, B = rm.Haar("H"), rm.Invariant("B", rm.Arcsine())
    law = by_dyson(B * H + H.T * B + H * B * B * H.T)
    series = -sum(float(m) / 100j ** (k + 1) for k, m in enumerate([1, *law.moments(10)]))
    assert law.stieltjes(100j) == pytest.approx(series, rel=1e-10)


@pytest.mark.parametrize("matrix", [X * Y * X + Y + X, sympy.I * (X * Q - Q * X) + Y])
def test_the_route_for_many_unknowns(monkeypatch, matrix):
    x = np.linspace(-5, 5, 7)
    expected = by_dyson(matrix).pdf(x)
    monkeypatch.setattr(equations, "MANY_UNKNOWNS", 1)
    law = by_dyson(matrix)
    assert_allclose(law.pdf(x), expected, rtol=1e-10)
    assert law.dyson.system.is_large


def test_a_thin_tail_inside_an_expression():
    N = rm.Invariant("N", rm.from_scipy(stats.norm()))
    law = rm.law(N * X + X * N + X)
    assert law.expect(lambda t: t**4) == pytest.approx(float(law.moments(4)[3]), rel=1e-10)
    in_balls = law.dyson.precise_transform(acb(20)).imag  # about 1e-78
    assert law.pdf(20) == pytest.approx(float(in_balls) / np.pi, rel=1e-10, abs=0)


def test_singular_values_of_a_polynomial():
    Z = rm.Wigner("Z")
    p = X + Z * X + X * Z + X * Y * Z
    law = rm.law(p * p.T)
    assert law.support()[0][0] == 0
    assert law.expect(lambda t: t**2) == pytest.approx(float(law.moments(2)[1]), rel=1e-10)
    assert law.pdf(1e-20) == pytest.approx(law.pdf(1e-40) / 1e10, rel=1e-10)


@pytest.mark.parametrize(("shift", "is_plain"), [(0, True), (1e-14, False), (1e-27, False)])
def test_detail_beside_a_hard_edge_is_seen_from_afar(shift, is_plain):
    system = by_dyson(X * Y * Y * X + X * X).dyson.system
    edge = End(Point(sympy.Rational(str(shift))), Fraction(-1, 2), 2)
    sample = Grid(system, []).take(np.array([2, 1]) * 1e-5)
    assert has_form(system, edge, sample, edge.exponent) == is_plain


@pytest.mark.parametrize(
    "matrix", [sympy.I * (X * Y - Y * X) + X * W * X, A * X * A + P * X + X * P + W * X * W]
)
def test_the_operator_is_the_jacobian(matrix):
    system, z = by_dyson(matrix).dyson.system, np.array([1j, 2 + 0.1j])
    u = solve(system, z)[0].u
    with np.errstate(all="ignore"):
        dense, system.is_large = system.linearize(u, z).jacobian, True
        applied = system.linearize(u, z).jacobian.apply(u[:, None])
    assert_allclose(applied[:, 0], (dense @ u[..., None])[..., 0], atol=1e-12)


@pytest.mark.parametrize(
    "matrix", [sympy.I * (X * Y - Y * X) + X * W * X, A * X * A + P * X + X * P + W * X * W]
)
def test_the_corrected_value_is_exact_to_second_order(matrix):
    system, z = by_dyson(matrix).dyson.system, np.array([1j, 2 + 0.1j, 0.5])
    step = solve(system, z)[0]
    u = step.u * (1 + 1e-9 * np.random.default_rng(0).normal(size=step.u.shape))
    with np.errstate(all="ignore"):
        assert_allclose(system.corrected_value(u, step.slope, z)[0], step.value, rtol=1e-13)


def test_a_weak_root_inside_a_bulk():
    law, x = by_dyson(X * Y * X + X), np.array([-1e-12, 1e-7, 0.3])
    assert_allclose(law.pdf(x), rm.law(X * Y * X + X).pdf(x), rtol=1e-10)


def test_the_node_beside_an_edge():
    law = by_dyson(X * W * Y * X + X * Y * W * X + Y * X + X * Y + X)
    x = law.ppf([1e-9, 1 - 1e-9])
    exact = [float(law.pdf(sympy.Rational(point), dps=15)) for point in x]
    assert_allclose(law.pdf(x), exact, rtol=2e-11)


def test_correlated_canonical_correlations():
    first, noise = (rm.Gaussian(name, rm.n, 4 * rm.n) for name in "FE")
    second = first / 2 + noise
    matrix = (first * first.T).inv() * first * second.T * (second * second.T).inv()
    matrix *= second * first.T
    law, sampled = rm.law(matrix), rm.eigenvalues(matrix, n=150, rng=0)[0]
    assert_allclose(law.cdf(sampled), (np.arange(150) + 0.5) / 150, atol=0.03)


def test_a_hard_edge_beneath_an_atom_where_floats_end_early():
    first, noise = (rm.Gaussian(name, rm.n, 3 * rm.n) for name in "FE")
    second = first / 5 + noise
    matrix = (first * first.T).inv() * first * second.T * (second * second.T).inv()
    matrix *= second * first.T
    ((low, high),) = rm.law(matrix).support()
    assert low == 0
    assert float(high) == pytest.approx(rm.eigenvalues(matrix, n=200, rng=0).max(), abs=0.02)


def test_hard_edges_close_to_zero_get_a_basis_of_their_own():
    # The kernel of C meets each eigenspace of A with nothing to spare, at 1/10 and at 1/8.
    C, A = rm.Wishart("C", 2), rm.Invariant("A", [1, 3]) + 7
    assert rm.law((C + A).inv() + C).support()[0] == (Fraction(1, 10), Fraction(1, 8))


def test_a_function_of_one_haar_matrix_is_one_of_an_angle():
    U = rm.Haar("U")
    mu = rm.law((U**3 + U.T**3) / 3 + sympy.I * (U - U.T))
    angles = np.linspace(0, 2 * np.pi, 10**5)
    top = (2 * np.cos(3 * angles) / 3 - 2 * np.sin(angles)).max()
    assert_allclose(np.array(mu.support(), float), [[-top, top]], 1e-8)


def test_a_soft_edge_at_zero_and_hard_edges_away_from_it():
    two, half = rm.Invariant("two", [1, 3]), rm.Wishart("half", 0.5)
    assert rm.law(half.inv() * two + two * half.inv()).support()[0][0] == 0
    singular = rm.Wishart("singular", 2)
    matrix = (singular + two) ** 2 + singular
    assert_allclose(rm.law(matrix).expect(lambda t: t), float(rm.trace(matrix)), rtol=1e-10)
