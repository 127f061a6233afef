"""Laws with one hard point, which must not hold up the others."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import stats

import symrm as rm
from symrm.exact.budgets import Budget
from symrm.limits.laws.expression_law import ExpressionLaw
from symrm.limits.table import PLANNER
from symrm.spectra import pointwise

X, Y = rm.Wigner("X"), rm.Wigner("Y")


@pytest.fixture
def no_table(monkeypatch):
    monkeypatch.setattr(pointwise, "_TABLE_STEPS", np.inf)


@pytest.mark.parametrize(
    ("matrix", "density", "top"),
    [
        (X**10 + Y, 0.190430671649, 1024),
        (rm.Wishart("W", 2) ** 4 + X, 0.202112211341, (1 + 2**0.5) ** 8),
    ],
)
def test_a_high_power_passes_its_edge_on(matrix, density, top):
    law = rm.law(matrix)
    right = law.spectrum.stretches()[-1].right.point.value
    assert law.pdf(1) == pytest.approx(density, abs=1e-12)
    # To first order in the semicircle, the edge moves by ∫ dμ(t)/(top − t).
    power = rm.law(matrix - (Y if top == 1024 else X))
    assert float(right) - top == pytest.approx(-power.stieltjes(top * (1 + 1e-15)), rel=1e-4)


def test_an_inherited_square_root_edge_has_all_its_digits():
    law = rm.free_add(rm.MarchenkoPastur(0.5), rm.Semicircle(1e-8))
    inherited = law._numerical().stretches()[-1].right.point.value
    assert abs(inherited.evalf(60) - law.support()[-1][1].evalf(60)) < 1e-55


@pytest.mark.parametrize(
    "make",
    [
        lambda: rm.free_add(rm.from_scipy(stats.t(3)), rm.Semicircle()),
        lambda: rm.SampleCovariance(np.linspace(1, 10, 100), 2).pushforward(lambda t: 3 - t / 2),
        lambda: rm.law(X * Y * X * Y * X + Y**3 + X),
    ],
)
def test_points_alone_agree_with_the_table(make):
    law, x = make(), np.array([-1.5, 0.3, 1, 2.5, 2.99])
    masses = (pointwise.mass_beside(law.spectrum, x, above=side) for side in (False, True))
    found = pointwise.density(law.spectrum, x), *masses
    table = law.table
    expected = table.density(x), *(table.mass_beside(x, above=side) for side in (False, True))
    assert_allclose(found, expected, rtol=1e-10, equal_nan=False)


def test_singular_points_and_far_tails_wait_for_the_table(no_table):
    law = rm.SampleCovariance(np.linspace(1, 10, 100), 2)
    top = float(law.support()[0][1])
    assert (law.pdf(0), law.cdf(0), law.cdf(-1), law.cdf(2 * top)) == (0, 0.5, 0, 1)
    assert law.sf(top - 1e-6) == pytest.approx(law.pdf(top - 1e-6) * 1e-6 / 1.5, rel=1e-6)


def test_a_density_beside_hard_edges_away_from_zero():
    A, H = rm.Invariant("A", [1, 2]), rm.Invariant("H", [-1, 1])
    matrix = rm.block([[A * H * A, 0.3 * H], [0.3 * H, H]])
    law, sampled = rm.law(matrix), rm.eigenvalues(matrix, n=200, trials=2, rng=0)
    low, high = law.cdf([2.4999, 2.5001])
    assert law.pdf(2.5) == pytest.approx((high - low) / 2e-4, rel=1e-6)
    assert low == pytest.approx((sampled < 2.5).mean(), abs=0.005)


def test_an_edge_at_zero_where_the_jumps_vanish_linearly():
    jump = rm.from_scipy(stats.beta(2, 2.5, scale=4))
    mu = rm.FreePoisson(sympy.Rational(1, 3), jump)
    assert mu.expect(lambda t: t * t) == pytest.approx(float(mu.moments(2)[1]), rel=1e-10)


def test_many_points_get_the_table_that_a_few_did_without():
    law = rm.free_add(rm.from_scipy(stats.triang(0.3)), rm.Semicircle(0.1))
    x = np.linspace(0.05, 0.95, 1000)
    alone = law.pdf(x[::333]), law.cdf(x[::333])
    assert "table" not in vars(law)
    law.pdf(x), law.cdf(x)
    tabulated = Budget(steps=1).attempt(lambda: (law.pdf(x[::333]), law.cdf(x[::333])))
    assert_allclose(tabulated, alone, rtol=1e-12)


def test_a_long_product_at_a_hard_edge(no_table):
    assert rm.FussCatalan(30).pdf(0) == np.inf


def test_the_transform_of_a_long_product_at_zero():
    """The means of 1/t multiply, and that of this Wishart law is 2."""
    wisharts = [rm.MarchenkoPastur(0.5)] * 8
    flat, vanishing = (rm.from_scipy(stats.beta(a, 2)) for a in (1, 2))
    assert np.isinf(rm.free_multiply(flat, *wisharts).stieltjes(0))
    assert rm.free_multiply(vanishing, *wisharts).stieltjes(0) == pytest.approx(768, rel=1e-10)


def test_the_slope_of_a_long_product_at_zero():
    law = rm.free_multiply(*[rm.MarchenkoPastur(0.02)] * 26)
    slopes = law.spectrum.transform(np.array([0, -1e-20, 1e-12, 1e-11j]))[1]
    assert_allclose(slopes, law.expect(lambda t: t**-2), rtol=1e-9)


def test_a_hard_edge_is_singular_and_a_zero_of_the_transform_is_not():
    zero = np.zeros(1)
    at_edge = rm.free_add(rm.Discrete([0, 1]), rm.Discrete([0, 3]))._numerical()
    in_gap = rm.free_add(rm.Discrete([-3, 3]), rm.Semicircle())._numerical()
    assert np.isnan(pointwise.density(at_edge, zero))
    assert pointwise.density(in_gap, zero) == 0
    assert pointwise.mass_beside(in_gap, zero, above=False) == pytest.approx(0.5, rel=1e-13)


def test_quantiles_where_a_segment_ends_with_hardly_any_mass():
    exponential = rm.from_scipy(stats.uniform()).pushforward(lambda t: -sympy.log(t))
    levels = np.array([1e-100, 1e-9, 0.5, 0.9, 1 - 1e-7, 1])
    assert_allclose(exponential.ppf(levels), stats.expon.ppf(levels), rtol=1e-9)
    assert_allclose(exponential.isf(levels), stats.expon.isf(levels), rtol=1e-9)
    assert exponential.median() == pytest.approx(np.log(2), rel=1e-12)


def _edges(spectrum):
    return [end.point.rough for each in spectrum.stretches() for end in (each.left, each.right)]


def test_narrow_bulks_beside_an_atom_do_not_count_as_part_of_it():
    wide = rm.Discrete(
        [sympy.Rational(1504, 3), sympy.Rational(1508, 3)], [5 / sympy.S(6), 1 / sympy.S(6)]
    )
    law = rm.free_add(wide, rm.Discrete([0, 1, 3], [0.4, 0.3, 0.3]) * 3e-8)
    assert_allclose(_edges(law._numerical()), np.array(law.support(), float).ravel(), rtol=1e-14)


def test_a_soft_edge_near_an_atom_of_a_letter_is_not_moved_onto_it():
    wide, narrow = rm.Discrete([500, 501]), rm.Discrete([0, 4e-6, 12e-6], [0.4, 0.3, 0.3])
    pencil = ExpressionLaw(rm.Invariant("A", wide) + rm.Invariant("B", narrow), PLANNER).dyson
    assert_allclose(_edges(pencil), _edges(rm.free_add(wide, narrow).spectrum), rtol=1e-14)


def test_a_block_matrix_in_one_uniform_letter():
    """Each eigenvalue t of the letter gives t times the golden ratio, and -t over it."""
    B, golden = rm.Invariant("B", rm.from_scipy(stats.uniform())), (1 + 5**0.5) / 2
    law = rm.law(rm.block([[0, B], [B, B]]))
    assert_allclose(np.array(law.support(), float), [[-1 / golden, golden]], rtol=1e-14)
    assert_allclose(law.ppf([0.1, 0.6]), [-0.8 / golden, 0.2 * golden], rtol=1e-10)
