"""Single points of a law at which floats, or the simplest model of an edge, fail."""

import numpy as np
import pytest
import sympy
from scipy import stats
from sympy import Rational

import symrm as rm
from symrm.exact.budgets import Budget


def test_a_tail_runs_out_at_each_zero_of_the_other_terms_transform():
    # 1/x + 1/(x - 1) + 1/(x - 3) = 0, moved by the mean of the gamma law.
    law = rm.free_add(rm.Discrete([0, 1, 3]), rm.from_scipy(stats.gamma(2, scale=0.1)))
    *bounded, (_, top) = law.support()
    assert top == sympy.oo
    for (_, found), sign in zip(bounded, (-1, 1), strict=True):
        exact = (4 + sign * sympy.sqrt(7)) / 3 + Rational(1, 5)
        assert abs(sympy.N(found - exact, 40)) < 1e-35
    product = rm.free_multiply(rm.Discrete([0, 1, 81]), rm.from_scipy(stats.gamma(2, scale=0.1)))
    assert product.support()[0][1] == Rational(81, 205)


def test_a_tail_runs_out_at_a_pole_of_the_self_energy():
    # The Schur complement is A - U (B - x)⁻¹ U*/9 - x, a free sum, so the same rule holds for it.
    A, U = rm.Invariant("A", rm.from_scipy(stats.gamma(2))), rm.Haar("U")
    law = rm.law(rm.block([[A, U / 3], [U.H / 3, rm.Invariant("B", [-1, -3])]]))
    x = sympy.Symbol("x")
    transform = sympy.together(sum(1 / (1 / (9 * (x - b)) - x + 2) for b in (-1, -3)))
    zeros = sympy.Poly(sympy.numer(transform), x).nroots(n=40)
    for _, edge in law.support()[:-1]:
        assert min(abs(edge.evalf(30) - zero) for zero in zeros) < 1e-25
    assert len(law.support()) == 3


def test_an_edge_beneath_a_tail_that_underflows():
    A, B = rm.Wishart("A", Rational(1, 4)), rm.Invariant("B", rm.from_scipy(stats.gamma(2)))
    law = rm.law(A**6 + B / 1000)
    assert law.support()[-1][1] == sympy.oo
    # So little noise only shifts the law by its mean, up to its variance.
    assert law.pdf(100.002) == pytest.approx(rm.law(A**6).pdf(100), rel=1e-7)


def test_the_mirror_image_of_a_continued_solution_is_no_bulk():
    A, C = rm.Invariant("A", [1, 2, 3]), rm.Invariant("C", rm.from_scipy(stats.beta(2, 3)))
    law = rm.law(rm.block([[A, 2 * C], [2 * C, rm.Wigner("B")]]))
    (_, low), (high, _) = law.support()[-2:]
    assert low < 2.82 < high
    assert law.stieltjes(2.82 + 1e-9j).imag < 1e-7


def test_a_hard_edge_with_a_logarithm_in_a_later_term():
    A, B = rm.Wishart("A", 1), rm.Invariant("B", rm.from_scipy(stats.uniform()))
    law = rm.law(matrix := B * (A + B + 0.1).inv() * B)
    ((left, right),) = Budget(steps=1000).attempt(law.support)
    assert left == 0
    assert float(right) == pytest.approx(rm.eigenvalues(matrix, n=200, rng=0).max(), rel=0.03)


def test_the_distribution_function_in_a_narrow_bulk_needs_no_table():
    # The block matrix is (B + εW) ⊕ (B - εW).
    B, W, noise = rm.Invariant("B", [1, 2, 3, 5]), rm.Wigner("W"), Rational(1, 10**6)
    law = rm.law(rm.block([[B, noise * W], [noise * W, B]]))
    x = 3 + np.array([-7e-7, 2e-7])
    found = Budget(steps=150).attempt(lambda: law.cdf(x))
    scalar = rm.free_add(rm.Discrete([1, 2, 3, 5]), rm.Semicircle(variance=noise**2))
    assert found == pytest.approx([float(scalar.cdf(Rational(at), dps=15)) for at in x], rel=1e-12)


def test_an_edge_beside_a_pole_of_the_self_energy_gets_a_chart():
    A, B = rm.Wishart("A", Rational(1, 2)), rm.Wigner("B")
    law = rm.law(rm.block([[A, 100 * A * B], [100 * B * A, B]]))
    (_, edge), _ = Budget(steps=2000).attempt(law.support)
    inside, outside = law.stieltjes(float(edge) * np.array([1 - 1e-5, 1 + 1e-5]) + 1e-18j).imag
    assert inside > 0.1 and outside < 1e-6
    assert law.cdf(0.1) == pytest.approx(0.5, rel=1e-10)


def test_a_chart_that_wears_out_beside_an_atom_is_renewed():
    A, B = rm.Wishart("A", 2), rm.Wishart("B", 1)
    law = rm.law(rm.block([[0, A * B / 1000], [B * A / 1000, A]]))
    (_, gap), (hard, _), _ = Budget(steps=3000).attempt(law.support)
    assert hard == 0 and law.atoms() == {0: Rational(1, 4)}
    # Just the n/2 eigenvalues that the rank of A B allows are negative.
    assert law.cdf(float(gap) / 2) == pytest.approx(0.25, rel=1e-10)


def test_an_atom_does_not_excuse_a_false_solution_beside_it():
    # On the range of B the matrix is positive, and B has a kernel of a third.
    A, B = rm.Invariant("A", [2, 4, 10]), rm.Wishart("B", Rational(3, 2))
    law = rm.law(B * A**4 * B + 2 * B)
    (low, _), _ = Budget(steps=2000).attempt(law.support)
    assert low > 0 and law.atoms() == {0: Rational(1, 3)}


def test_a_hard_edge_that_floats_approach_from_one_side_only():
    A = rm.Invariant("A", rm.from_scipy(stats.uniform()))
    B = rm.Invariant("B", rm.from_scipy(stats.gamma(2)), field="complex")
    matrix = rm.block([[0, A * B], [B * A, B]])
    edges = np.array(rm.law(matrix).support(), float)
    sampled = rm.eigenvalues(matrix, n=200, rng=0).reshape(-1, 1)
    assert edges[0, 0] == -np.inf and edges[-1, 1] == np.inf  # as B is unbounded
    assert ((edges[:, 0] <= sampled) & (sampled <= edges[:, 1])).any(axis=1).all()


def test_the_top_edge_of_a_high_power_hardly_feels_noise():
    law = rm.law(rm.Wishart("A", Rational(4, 5)) ** 12 + rm.Wigner("B"))
    top = float(Budget(steps=1500).attempt(law.support)[-1][1])
    assert top == pytest.approx((1 + 0.8**0.5) ** 24, rel=1e-10)
