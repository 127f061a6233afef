"""Deep products, long sums, large mixtures and long tables."""

import math
import pickle

import numpy as np
import pytest
import sympy
from scipy import special, stats
from sympy import Rational

import symrm as rm
from symrm.numerics.linear import Arrow, with_hub

n = rm.n


def assert_has_its_moments(mu, point):
    """The moments come from series, which share nothing with the solver."""
    for order, moment in enumerate(mu.moments(2), 1):
        assert mu.expect(lambda t, k=order: t**k) == pytest.approx(float(moment), rel=1e-10)
    assert mu.stieltjes(point) == pytest.approx(mu.expect(lambda t: 1 / (t - point)), rel=1e-9)


def test_a_hundred_equal_projections():
    factor = rm.Discrete([0, Rational(100, 99)], [Rational(1, 100), Rational(99, 100)])
    mu = rm.free_multiply(*[factor] * 100)
    assert mu.pdf(1) == pytest.approx(0.1873219245794, rel=1e-12)
    assert mu.support() == [(0, Rational(100, 99) ** 100)]
    assert mu.atoms() == {0: Rational(1, 100)}
    assert mu.pdf(float(mu.support()[0][1])) == math.inf


@pytest.mark.parametrize(("k", "accuracy"), [(32, 1e-12), (600, 1e-10)])
def test_fuss_catalan_laws_against_their_parametric_form(k, accuracy):
    angles = np.array([0.05, 0.3, 0.6]) * np.pi / (k + 1)
    first, middle, last = np.sin(angles), np.sin(k * angles), np.sin((k + 1) * angles)
    x = last / first * (last / middle) ** k
    mu = rm.FussCatalan(k)
    assert mu.pdf(x) == pytest.approx(first**2 / (np.pi * middle) * (middle / last) ** k, accuracy)
    assert mu.support() == [(0, Rational((k + 1) ** (k + 1), k**k))]
    # Near 0, the mass below x is about x^(1/(k + 1))·sin(a)/a, with a = π/(k + 1).
    assert mu.cdf(1e-300) == pytest.approx(1e-300 ** (1 / (k + 1)), rel=0.01)
    assert mu.ppf(mu.cdf(x)) == pytest.approx(x, rel=1e-8)


def test_a_product_of_sixty_gaussian_matrices():
    product = math.prod(rm.Gaussian(f"G{k}", n, n) / sympy.sqrt(n) for k in range(60))
    mu = rm.law(product * product.T)
    assert mu.support() == [(0, Rational(61**61, 60**60))]
    assert mu.pdf(2) == pytest.approx(rm.FussCatalan(60).pdf(2), rel=1e-10)


def test_a_jacobian_with_layers_of_several_widths():
    slopes = rm.Discrete([0.5, 1, 1.3])
    jacobian = rm.Gaussian("W", n, n) / sympy.sqrt(n)
    for k, width in enumerate([2, 1, 3, 2]):
        inputs = jacobian.shape[0]
        weights = rm.Gaussian(f"W{k}", width * n, inputs) / sympy.sqrt(inputs)
        jacobian = weights * rm.Invariant(f"D{k}", slopes, inputs) * jacobian
    mu = rm.law(jacobian * jacobian.T)
    assert mu.atoms() == {0: Rational(1, 2)}
    assert mu.moments(1) == [slopes.moments(2)[1] ** 4]
    assert_has_its_moments(mu, -0.5 + 0.1j)


def test_many_unequal_factors():
    factors = [rm.Discrete([1 - Rational(k, 400), 1 + Rational(k, 300)]) for k in range(20, 60)]
    assert_has_its_moments(rm.free_multiply(*factors, rm.MarchenkoPastur(0.1)), 1 + 1j)


def test_a_long_product_keeps_gaps_and_atoms():
    light = rm.Discrete([1, 2], [Rational(199, 200), Rational(1, 200)])
    mu = rm.free_multiply(rm.Discrete([0, 1, 50]), *[light] * 30)
    kept = Rational(1, 3) - Rational(30, 200)
    assert mu.atoms() == {0: Rational(1, 3), 1: kept, 50: kept}
    assert mu.cdf(20) == pytest.approx(2 / 3, rel=1e-10)
    assert_has_its_moments(mu, 20 + 0j)


def test_a_long_product_agrees_with_its_equation_to_many_digits():
    mu = rm.free_multiply(*[rm.MarchenkoPastur(0.5)] * 26)
    value = sympy.Rational(str(mu.stieltjes(-1, dps=40)))
    moment = 1 - value  # M = 1 + zS, and z = (1 − 1/M)·(1 − M/2)²⁶
    assert abs((1 - 1 / moment) * (1 - moment / 2) ** 26 + 1) < 1e-36
    assert mu.stieltjes(0) == pytest.approx(2.0**26, rel=1e-12)


def test_an_edge_of_a_long_product_pickles():
    edge = rm.free_multiply(*[rm.Discrete([0.5, 1.5])] * 30).support()[0][1]
    digits = edge.evalf(30)
    assert pickle.loads(pickle.dumps(edge)).evalf(30) == digits


def test_a_sum_of_three_hundred_wishart_matrices():
    mu = rm.free_add(*(rm.MarchenkoPastur(Rational(k, 200)) for k in range(1, 301)))
    assert_has_its_moments(mu, 300 + 1j)


def test_a_long_sum_of_every_kind_of_term():
    terms = [rm.Discrete([0, 1, 2 + Rational(k, 50)]) for k in range(50)]
    others = rm.Semicircle(2, 1), rm.MarchenkoPastur(2), rm.MarchenkoPastur(0.3)
    mu = rm.free_add(*terms, *terms[:3], *others, rm.Discrete([0, 200]))
    assert len(mu.support()) == 2
    assert_has_its_moments(mu, 60 + 1j)


def test_an_arrow_is_solved_as_its_matrix_is():
    rng = np.random.default_rng(0)
    diagonal, column, row = rng.normal(size=(3, 2, 20)) + 1j
    arrow = with_hub(diagonal, column, row, np.ones(2))
    assert isinstance(arrow, Arrow)
    arrow = arrow.bordered(rng.normal(size=(2, 21)), rng.normal(size=(2, 22)))
    sides = rng.normal(size=(2, 22, 3))
    assert np.asarray(arrow) @ arrow.solve(sides) == pytest.approx(sides)


def test_the_quantiles_of_a_large_mixture():
    parts = [rm.MarchenkoPastur(Rational(k, 12)) for k in range(1, 17)]
    parts += [rm.Semicircle(1, 20), rm.Discrete([0.5]), rm.Discrete([30]), rm.Discrete([31])]
    mu = rm.mixture(parts)
    levels = np.array([0.1, 0.4, 0.79, 0.82, 0.85 - 1e-9])
    x = mu.ppf(levels)
    assert np.mean([part.cdf(x) for part in parts], axis=0) == pytest.approx(levels, rel=1e-11)
    top = float(parts[15].support()[0][1])
    assert mu.ppf([0, 0.01, mu.cdf(0.5) - 0.01, 0.85, 0.9, 0.93, 1]) == pytest.approx(
        [0, 0, 0.5, top, 22, 30, 31], rel=1e-15
    )
    assert mu.expect(lambda t: t * t) == pytest.approx(float(mu.moments(2)[1]), rel=1e-11)


def test_a_mixture_of_closed_forms_needs_no_table_in_its_bulk():
    parts = [rm.MarchenkoPastur(Rational(k, 8)) for k in range(1, 19)]
    parts += [rm.Semicircle(1, 20), 1 - 2 * rm.Semicircle(1, 10)]
    mu, levels = rm.mixture(parts), np.array([0.01, 0.4, 0.7, 0.97])
    low, high = mu.ppf(levels), mu.isf(levels[:-1])
    assert "table" not in vars(mu)
    assert np.mean([part.cdf(low) for part in parts], axis=0) == pytest.approx(levels, rel=1e-11)
    assert np.mean([x.sf(high) for x in parts], axis=0) == pytest.approx(levels[:-1], rel=1e-11)
    assert mu.ppf([0.05, 0.1, 0.95]) == pytest.approx([-15, 0, 6.25], rel=1e-15)


def test_a_large_mixture_with_a_heavy_tail():
    parts = [rm.Cauchy(), *(rm.Semicircle(1, k) for k in range(16))]
    mu = rm.mixture(parts)
    assert mu.ppf([0, 1e-12, 1]) == pytest.approx([-np.inf, -1e12 / 17 / np.pi, np.inf], rel=1e-10)
    assert mu.sf(mu.ppf(1 - 2.0**-30)) == pytest.approx(2.0**-30, rel=1e-10)


def test_a_long_symbolic_table_has_narayana_numbers():
    gamma = sympy.Symbol("gamma", positive=True)
    mu = rm.MarchenkoPastur(gamma)
    table = rm.cumulant_table(mu, 60, kind="free")
    assert table["free"][-1] == gamma**59
    narayana = (math.comb(60, k) * math.comb(60, k + 1) // 60 * gamma**k for k in range(60))
    assert mu.moments(60)[-1] == sympy.Add(*narayana)


def test_deep_random_features():
    mu = rm.RandomFeatures([(1, Rational(99, 100))] * 24, 0.5, 1)
    assert mu.support()[0][0] > 0
    assert_has_its_moments(mu, 1 + 1j)


def test_a_network_of_a_hundred_layers():
    mu = rm.RandomFeatures("tanh", 0.5, 1, depth=100)
    nodes, weights = special.roots_hermitenorm(300)
    variance, spread = 1.0, 2.0  # of the n × n Gram matrix: its mean, and its variance at mean 1
    for _ in range(100):
        values, masses = np.tanh(math.sqrt(variance) * nodes), weights / weights.sum()
        variance = masses @ values**2
        spread = ((masses @ (nodes * values)) ** 2 / variance) ** 2 * spread + 2
    moments = [variance, variance**2 * (1 + spread) / 2]
    assert [float(x) for x in mu.moments(2)] == pytest.approx(moments, rel=1e-11)
    far = 1e4j  # S(z) = −1/z − m₁/z² − m₂/z³ − …
    assert (far * (far * mu.stieltjes(far) + 1)).real == pytest.approx(-variance, rel=1e-6)
    assert pickle.loads(pickle.dumps(mu)) == mu


def test_a_short_product_with_a_thin_tailed_factor():
    factors = rm.from_scipy(stats.expon()), rm.MarchenkoPastur(0.5), rm.Discrete([1, 2])
    mu = rm.free_multiply(*factors)
    assert mu.expect(lambda t: t * t) == pytest.approx(float(mu.moments(2)[1]), rel=1e-10)


def test_a_long_product_whose_ranks_are_equal_in_disguise():
    rank = sympy.sqrt(2) - 1
    jump = rm.Discrete([0, 1, 2], [1 - rank, rank / 2, rank / 2])
    mu = rm.free_multiply(rm.MarchenkoPastur(rank + 2), jump, *[rm.MarchenkoPastur(0.1)] * 25)
    assert float(mu.atoms()[0]) == pytest.approx(2 - 2**0.5, rel=1e-15)
    assert mu.support()[0][0] == 0
    assert_has_its_moments(mu, 1 + 1j)


def test_the_density_of_a_deep_network_at_its_rounded_edge():
    mu = rm.RandomFeatures([(1, Rational(9, 10))] * 7, 0.5, 1)
    edge = float(mu.support()[-1][1])
    with rm.size_limits(ball_unknowns=2):  # as at a depth past 50
        inside, at_edge = mu.pdf([edge * (1 - 1e-6), edge])
    assert 0 <= at_edge < inside * 1e-4  # it falls as a square root
