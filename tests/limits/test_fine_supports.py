"""Supports with edges that floats hardly see: beside tails, poles, tiny ridges and many atoms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sympy import Rational, oo

import symrm as rm
from symrm import n
from symrm.exact.budgets import Budget

X, GAMMA = rm.Wigner("X"), rm.Invariant("G", rm.from_scipy(stats.gamma(2)))


def support_in(steps, matrix):
    return np.array(Budget(steps=steps).attempt(rm.law(matrix).support), float)


def test_the_far_end_of_a_tail_can_be_an_edge():
    """As G grows without bound, (G + B + 1)⁻¹ + B sinks to the least value of B, or just above."""
    B = rm.Invariant("B", [1, 2])
    matrix = (GAMMA + B + 1).inv() + B
    law = rm.law(matrix)
    (low, _), (second, _) = support_in(1500, matrix)
    sampled = rm.eigenvalues(matrix, n=200, rng=0)
    assert 1 < low < sampled.min() and 2 < second < sampled[sampled > 2].min()
    assert law.pdf(low - 1e-3) == 0 < law.pdf(low + 3e-3)


def test_the_tail_of_a_block_of_functions_ends_at_their_limit():
    """The eigenvalues of [[t, 1], [1, 1/2]] rise to ∞ and to 1/2, from those at t = 0."""
    one, root = 1 + 0 * GAMMA, np.sqrt(17)
    found = support_in(1500, rm.block([[GAMMA, one], [one, one / 2]]))
    assert_allclose(found, [[(1 - root) / 4, 0.5], [(1 + root) / 4, np.inf]], rtol=1e-13)


def test_a_tiny_ridge_does_not_hide_an_edge():
    """On the kernel of A + B the resolvent is 1e4, which dwarfs the root in the self-energy."""
    A, B = rm.Wishart("A", Rational(3, 2)), rm.Wishart("B", 4)
    matrix = (A + B + 1e-4).inv() * B * (A + B + 1e-4).inv()
    ((low, _),) = support_in(600, matrix)
    sampled = rm.eigenvalues(matrix, n=400, rng=0)
    assert sampled[sampled > 1e-4].min() == pytest.approx(low, rel=0.1)
    outside, inside = rm.law(matrix).spectrum.estimate(low + np.array([-1e-9, 1e-9]) + 0j)[0].imag
    assert outside == 0 < inside


def test_a_linear_edge_far_from_the_bulk():
    """An eigenvalue t of the population far above the rest moves up by ratio·mean."""
    population = rm.from_scipy(stats.beta(2, 3)).pushforward(lambda t: 1 / (t + Rational(1, 10**5)))
    mean = integrate.quad(lambda t: stats.beta(2, 3).pdf(t) / (t + 1e-5), 0, 1, points=[1e-4])[0]
    high = rm.law(rm.Invariant("P", population) * rm.Wishart("W", 0.25)).support()[-1][1]
    assert float(high) - 1e5 == pytest.approx(mean / 4, rel=1e-3)


def test_the_gap_between_two_strongly_coupled_blocks():
    """[[a, cX], [cX, 1]] has no eigenvalue between a and 1, whatever c is."""
    matrix = rm.block([[rm.Invariant("A", np.linspace(0.1, 0.11, 30)), 100 * X], [100 * X, 1]])
    (_, low), (high, _) = rm.law(matrix).support()
    assert 0.1 < low < 0.11 and high == 1


def test_an_edge_at_a_pole_of_the_self_energy():
    A, B = rm.Invariant("A", [1, 2, 4]), rm.Wishart("B", 2)
    law = rm.law(1j * (A * B - B * A) + 0.3 * A)
    (_, low), (high, _) = np.array(Budget(steps=2500).attempt(law.support), float)
    below = law.cdf([low + 1e-3, high - 1e-3])
    assert below[0] == pytest.approx(below[1], abs=1e-9) == pytest.approx(2 / 3, abs=1e-9)
    assert law.pdf(high - 1e-3) == 0 < law.pdf(high + 1e-3)


def test_each_light_atom_keeps_its_own_bulk():
    """Each atom t is spread to t² X + t on its own eigenspace, which has the share 1/60."""
    t = 1 / np.arange(1.0, 61)
    B = rm.Invariant("B", t)
    law = rm.law(B * X * B / 100 + B)
    low, high = np.array(Budget(steps=1500).attempt(law.support), float).T
    assert_allclose((high - low)[::-1], 4 * t**2 / 100 / np.sqrt(60), rtol=0.01)
    assert_allclose(law.spectrum.stretch_masses(), 1 / 60, rtol=1e-12)


def test_a_narrow_bulk_beside_a_constant_block_keeps_its_digits():
    """The upper eigenvalue of [[0, s], [s, 1]] is x, where s² = x (x - 1)."""
    W, c = rm.Invariant("W", rm.Semicircle(mean=3)), Rational(1, 10**4)
    spectrum = rm.law(rm.block([[0, c * W], [c * W, 1]])).dyson
    x = 1 + np.array([4e-8, 9e-8, 2e-7])
    s = np.sqrt(x * (x - 1)) * 1e4
    density = np.sqrt(4 - (s - 3) ** 2) / (4 * np.pi) * (2 * x - 1) * 1e8 / (2 * s)
    value, _, error = spectrum.estimate(x + 0j)
    assert_allclose(value.imag / np.pi, density, rtol=1e-12)
    assert (error.imag < 1e-12 * value.imag).all()


def test_an_atom_exactly_on_an_edge():
    law = rm.law(rm.block([[X, 0], [0, rm.Diagonal("D", [2, 3], size=n)]]))
    assert law.support() == [(-2, 2)] and law.atoms() == {2: Rational(1, 4), 3: Rational(1, 4)}
    assert law.cdf(2) == 0.75 and law.ppf(0.6) == 2


def test_a_high_power_keeps_its_small_eigenvalues():
    A, B = rm.Invariant("A", [1, 3, 4]), rm.Wishart("B", Rational(3, 2))
    law, sampled = rm.law(B * A**12 * B + B), rm.eigenvalues(B * A**12 * B + B, n=150, rng=0)
    x = np.array([1e2, 1e4, 1e6, 1e7])
    assert len(Budget(steps=1500).attempt(law.support)) == 1
    assert_allclose(law.cdf(x), (sampled.reshape(-1, 1) <= x).mean(axis=0), atol=0.015)
    assert law.moment(1) == pytest.approx(
        float(Rational(1 + 3**12 + 4**12, 3) * Rational(5, 2) + 1), rel=1e-14
    )


@pytest.mark.parametrize("coupling", [Rational(1, 30), Rational(1, 1000)])
def test_blocks_that_hardly_mix_end_on_the_true_branch(coupling):
    """The law is symmetric. Just past its edge, the equations turn on a false branch too."""
    Z = rm.Wigner("Z", field="complex")
    law = rm.law(rm.block([[X, coupling * X * Z], [coupling * Z * X, X]]))
    ((low, high),) = np.array(law.support(), float)
    assert low == pytest.approx(-high, rel=1e-14)
    assert law.pdf(high + 1e-11) == 0 < law.pdf(high - 1e-11)


def test_a_tail_that_thins_out_slowly():
    """The density falls like exp(-x^(1/8)), which for many decades looks like a power."""
    B = rm.Wishart("B", Rational(1, 4))
    law = rm.law(B * GAMMA**8 * B + 10 * B)
    ((low, high),) = law.support()
    assert low > 2.5 and high == oo  # 10·B alone begins at 2.5
    assert law.pdf(float(low) - 1e-4) == 0 < law.pdf(float(low) + 1e-4)


def test_blocks_that_hardly_mix_turn_on_the_true_branch_within_a_tail():
    Y, N = rm.Wigner("Y"), rm.Invariant("N", rm.from_scipy(stats.norm()))
    law = rm.law(rm.block([[X + N / 20, X * Y / 30], [Y * X / 30, X + N / 20]]))
    low, high = (stretch.left.point.rough for stretch in law.spectrum.stretches()[1:])
    assert low == pytest.approx(-high, rel=1e-12)


def test_a_bulk_below_the_spacing_of_floats_is_not_dropped():
    """A third of the mass lies within 0.001 of 10¹², where floats are 0.0001 apart."""
    A, B = rm.Invariant("A", [1, 2, 10]), rm.Invariant("B", np.arange(1.0, 21) ** -0.5)
    law = rm.law(A**12 + B / 1000)
    with pytest.raises(rm.AccuracyError, match="finer than floats"):
        law.support()
    assert law.cdf(3e4) == pytest.approx(2 / 3, rel=1e-10)
    with pytest.raises(rm.AccuracyError, match="finer than floats"):
        rm.law(10**10 * A + (X * B + B * X) / 10**6).support()


def test_many_edges_beside_poles_of_the_self_energy():
    """XA + AX + 100A has a bulk for each of the larger eigenvalues a of A, close to 100a."""
    values = np.arange(1.0, 101) ** -0.5
    A = rm.Invariant("A", values)
    edges = support_in(2500, X * A + A * X + 100 * A)
    sampled = rm.eigenvalues(X * A + A * X + 100 * A, n=400, rng=0).ravel()
    middles = (edges[1:, 0] + edges[:-1, 1]) / 2
    above = (sampled > middles[-20:, None]).sum(axis=1)
    assert above.tolist() == list(range(80, 0, -4))
    law = rm.law(X * A + A * X + 100 * A)
    assert_allclose(law.sf(middles[-20:]), above / 400, rtol=1e-10)
    # To first order a bulk is a semicircle of variance 4a²/100.
    assert edges[-1, 1] - edges[-1, 0] == pytest.approx(0.8, rel=0.01)
