"""Values at hard places, against closed forms and published figures."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from scipy import integrate, stats
from sympy import Rational

import symrm as rm

SC, MP = rm.Semicircle(), rm.MarchenkoPastur


def close(expected, rel=1e-12):
    return pytest.approx(expected, rel=rel, abs=0)


def signs_plus_semicircle(a):
    return rm.free_add(rm.Discrete([-a, a]), SC)


def test_semicircle_against_its_formulas():
    x = np.linspace(-2, 2, 101)
    assert SC.pdf(x) == close(np.sqrt((2 - x) * (2 + x)) / (2 * np.pi))
    assert SC.cdf(x) == pytest.approx(stats.semicircular(scale=2).cdf(x), abs=1e-14)
    z = np.add.outer(np.linspace(-5, 5, 41), 1j * np.array([-3, -1e-9, 0, 1e-3, 0.5, 1e6]))
    assert SC.stieltjes(z) == close(-2 / (z + np.sqrt(z - 2) * np.sqrt(z + 2)))
    assert SC.cauchy(3) == close(0.3819660112501)


def test_edges_and_tails_keep_their_digits():
    assert SC.pdf(2 - 1e-15) == close(1.06060883912e-8, 1e-11)
    assert SC.cdf(-2 + 1e-12) == close(2.122348893523e-19)
    assert SC.sf(2 - 1e-12) == close(2.122348893523e-19)
    assert MP(1).cdf(1e-200) == close(2e-100 / math.pi)
    assert MP(1).ppf(2e-100 / math.pi) == close(1e-200)
    assert rm.Cauchy().sf(1e50) == close(1e-50 / math.pi)
    assert rm.Cauchy().ppf(1e-20) == close(-1e20 / math.pi)


def test_real_points_off_the_support():
    assert MP(0.5).stieltjes([10, 1e8, -1, 0]) == close(
        [-0.111847269288, -1.00000001e-8, 0.5615528128088, 2]
    )
    values = signs_plus_semicircle(3).stieltjes([0, 0.5, 6])
    assert values.dtype == float
    assert values == close([0, 0.06509854141961, -0.2381000466545])


def test_the_branch_of_products():
    assert rm.FussCatalan(2).pdf(-1) == 0
    assert rm.free_multiply(*[MP(1)] * 3).pdf([1, 256 / 27 + 1]) == close([0.1368777991756, 0])
    four = rm.free_multiply(*[MP(1)] * 4)
    assert integrate.quad(four.pdf, 1, 5**5 / 4**4)[0] == close(four.sf(1), 1e-8)
    assert four.equation() == rm.FussCatalan(4).equation()


def test_atoms_count_everywhere_but_in_the_density():
    law = MP(2)
    assert law.cdf([-1e-300, 0, 0.1, 1]) == close([0, 0.5, 0.5, 0.5 + 1 / (2 * math.pi)])
    assert law.stieltjes(-1e-9) == close(500000000.5)
    assert law.pdf(0) == 0
    assert np.isinf(law.stieltjes(0))
    assert law.ppf([0, 0.3, 0.5, 1]) == close([0, 0, 0, 3 + 2 * math.sqrt(2)])
    assert law.expect(lambda t: t == 0) == 0.5
    draws = law.rvs(40_000, rng=0)
    assert abs(draws.mean() - 1) < 4 * math.sqrt(2 / 40_000)
    assert abs((draws == 0).mean() - 0.5) < 4 * math.sqrt(0.25 / 40_000)
    assert rm.Discrete([0.3, 1]).cdf(0.3) == 0.5  # though the float is below 3/10


def test_an_atom_inside_the_density():
    law = rm.mixture([SC, rm.Discrete([1])], [0.75, 0.25])
    below = 0.75 * SC.cdf(1)
    assert law.cdf([1 - 1e-14, 1, 1.5]) == close([below, below + 0.25, 0.25 + 0.75 * SC.cdf(1.5)])
    assert law.ppf([0.375 / 2, below + 0.1, 0.95]) == close([SC.ppf(0.25), 1, SC.ppf(0.7 / 0.75)])
    assert law.pdf(1) == close(0.75 * SC.pdf(1))
    assert law.pdf(1, dps=20) == close(0.75 * SC.pdf(1))
    assert law.support() == [(-2, 2)]


def test_hard_edge():
    law = MP(1)
    assert law.cdf(1) == close(1 / 3 + math.sqrt(3) / (2 * math.pi))
    assert law.pdf(0) == law.pdf(0, dps=20) == math.inf
    assert law.atoms() == {}
    assert law.stieltjes(-1e-9) == close(31622.27660564)
    assert MP(1 + 1e-15).atoms() == {0: Rational(1, 10**15 + 1)}


def test_cusp_and_tiny_gap():
    cusp = signs_plus_semicircle(1)
    assert cusp.pdf([0, 1e-9]) == close([0, 2.756644477109e-4])
    assert len(cusp.support()) == 1
    (_, left), (right, _) = signs_plus_semicircle(1.0001).support()
    assert [float(left), float(right)] == close([-1.088598608e-6, 1.088598608e-6], 1e-9)
    nearly = signs_plus_semicircle(0.9999)
    x = [0, 1e-9, 1e-6, 1e-3, 1]
    assert nearly.pdf(x) == close(nearly.pdf(x, dps=20).astype(float))


def test_supports():
    law = rm.SampleCovariance(rm.Discrete([1, 100, 10000], [0.5, 0.25, 0.25]), 0.1)
    edges = [0.56395903, 1.4355035, 68.807829, 131.24138, 7090.3024, 13414.849]
    assert np.array(law.support(), float).ravel() == close(edges, 5e-8)
    assert rm.SampleCovariance([1, 1], 0.5).equation() == MP(0.5).equation()
    assert rm.Semicircle(1e24).pdf(0) == close(1e-12 / math.pi)
    assert rm.Semicircle(mean=1e8).support() == [(10**8 - 2, 10**8 + 2)]
    assert rm.Semicircle(0).atoms() == SC.pushforward(lambda t: 0 * t).atoms() == {0: 1}


@pytest.mark.parametrize(
    ("population", "ratio", "edges"),
    [
        ([3, 15], 0.2, "1.169537894400702006692250 4.652343117391229966817521 "
         "7.437545767698829082865084 26.34057322050923894362515"),
        ([1, 2], 1, "0 6.532952096412179864887932"),
        ([1, 2], 1 / 400, "0.9282102547198699228547484 1.069277166423938244822844 "
         "1.863673794748307909711528 2.146338784107883922610880"),
    ],
)  # fmt: skip
def test_edges_to_25_digits(population, ratio, edges):
    found = [edge for pair in rm.SampleCovariance(population, ratio).support() for edge in pair]
    for edge, reference in zip(found, edges.split(), strict=True):
        assert abs(edge.evalf(40) - Rational(reference)) < 1e-23


def test_digits():
    with mpmath.workdps(70):
        x = mpmath.mpf(1) / 10
        density = mpmath.sqrt(4 - x**2) / (2 * mpmath.pi)
        mass = 0.5 + x * density / 2 + mpmath.asin(x / 2) / mpmath.pi
        assert abs(SC.pdf(0.1, dps=60) - density) < 1e-60
        assert abs(SC.cdf(0.1, dps=40) - mass) < 1e-40
        assert abs(SC.ppf(mass, dps=30) - x) < 1e-31
        assert abs(SC.cauchy(3, dps=60) - (3 - mpmath.sqrt(5)) / 2) < 1e-60
        assert abs(SC.stieltjes(2, dps=30) + 1) < 1e-30
        tail = SC.sf(2 - Rational(1, 10**30), dps=20)
        assert abs(tail * 3 * mpmath.pi / 2 * 10**45 - 1) < 1e-20
    assert str(MP(0.25).cdf(1, dps=25)) == "0.5533900812753360991683177"
    two = rm.SampleCovariance([3, 15], 0.2)
    assert str(two.pdf(15, dps=25)) == "0.03382250242050916105094608"
    assert two.cdf(6, dps=25) == 0.5
    assert two.pdf(two.support()[0][0], dps=25) == 0
    assert float(two.ppf(0.5, dps=20)) == two.ppf(0.5) == float(two.support()[0][1])
    assert MP(2).ppf(0.25, dps=20) == 0


def test_types():
    law = MP(0.5)
    assert law.pdf(np.array([1, 2])) == close([0.4210843993478, 0.2105421996739])
    for method in (law.pdf, law.cdf, law.sf, law.ppf, law.stieltjes):
        assert isinstance(method(1), float | complex)
        assert method([1.0]).shape == (1,)
        assert method(np.empty((0, 3))).shape == (0, 3)
        assert np.isnan(method(math.nan))
        assert mpmath.isnan(method(math.nan, dps=20))
    assert law.pdf([-np.inf, np.inf]).tolist() == [0, 0]
    assert law.cdf([-np.inf, np.inf]).tolist() == law.sf([np.inf, -np.inf]).tolist() == [0, 1]
    assert law.pdf(Rational(1, 2)) == law.pdf(0.5)
    assert law.rvs((2, 3), rng=1).tolist() == law.rvs((2, 3), rng=1).tolist()
    for bad in (
        lambda: law.pdf("1"),
        lambda: law.pdf(1j),
        lambda: law.ppf(1.5),
        lambda: law.rvs(-1),
    ):
        with pytest.raises(rm.InputError):
            bad()


def test_expect():
    x = sympy.Symbol("x")
    assert MP(0.5).expect(lambda t: 1 / t) == close(2)
    assert MP(1).expect(math.log) == close(-1)
    assert SC.expect(abs) == SC.expect(abs(x)) == close(8 / (3 * math.pi))
    assert SC.expect(lambda t: t > 0.7) == close(SC.sf(0.7))
    assert SC.expect(lambda t: np.exp(1j * t)).real == close(float(mpmath.besselj(1, 2)))
    assert rm.Cauchy().expect(lambda t: 1 / (1 + t**2)) == close(0.5)
    for law, f in [(rm.Cauchy(), abs), (MP(1), lambda t: 1 / t), (MP(2), np.log), (SC, np.log)]:
        with pytest.raises(rm.SymrmError):
            law.expect(f)


def test_digits_far_inside_one_float_of_an_edge():
    law = rm.mixture([SC, rm.Discrete([5])])
    expected = 1e-50 / (2 * math.pi)
    assert law.pdf(2 - Rational(1, 10**100), dps=15) == close(expected)
    assert law.stieltjes(5 - Rational(1, 10**100), dps=15) == close(0.5e100)


def test_digits_at_a_point_that_is_very_near_an_edge():
    step = sympy.Rational(1, 10**200)
    law = rm.MarchenkoPastur(0.5)
    low, high = law.support()[0]
    exact = sympy.sqrt(step * (high - low)) / (sympy.pi * high)
    assert abs(sympy.Float(law.pdf(high - step, dps=40), 40) / exact.evalf(50) - 1) < 1e-38


def test_floats_follow_the_sheet_where_several_solutions_are_complex():
    X, Y = rm.Wigner("X"), rm.Wigner("Y")
    law = rm.law(X + X * Y + Y * X)
    x = np.linspace(-4.7, 4.7, 41)
    assert law.pdf(x) == pytest.approx(law.pdf(x, dps=16).astype(float), rel=1e-12)


@pytest.mark.parametrize(
    ("law", "f", "exact"),
    [
        (rm.MarchenkoPastur(1), np.log, -1),
        (rm.MarchenkoPastur(2), lambda t: t**2, 3),
        (rm.Semicircle(), sympy.Symbol("x"), 0),
        (rm.Semicircle(mean=1), abs(sympy.Symbol("x") - 1), 8 / (3 * sympy.pi)),
        (rm.Cauchy(), lambda t: 1 / (t - 1j), sympy.I / 2),
    ],
)
def test_expect_to_many_digits(law, f, exact):
    with mpmath.workdps(30):
        assert abs(law.expect(f, dps=20) - mpmath.mpmathify(sympy.N(exact, 30))) < 1e-20


def test_expect_refuses_digits_that_it_cannot_give():
    with pytest.raises(rm.InputError, match="mpmath"):
        rm.MarchenkoPastur(0.5).expect(lambda t: math.log(float(t)), dps=20)
    with pytest.raises(rm.AccuracyError, match="diverges"):
        rm.MarchenkoPastur(1).expect(lambda t: 1 / t, dps=5)


def test_digits_of_the_cdf_just_beside_an_atom():
    law = rm.mixture([rm.Semicircle(), rm.Discrete([0])], [0.5, 0.5])
    assert law.cdf(-sympy.Rational(1, 10**40), dps=5) == pytest.approx(0.25, rel=1e-5)


def test_digits_of_a_tiny_tail():
    step = sympy.Rational(1, 10**60)
    found = rm.Semicircle().sf(2 - step, dps=20)
    assert abs(sympy.Float(found, 20) * 10**90 / (2 / (3 * sympy.pi)).evalf(30) - 1) < 1e-19
