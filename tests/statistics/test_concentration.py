import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy import optimize, stats
from sympy import Rational, exp, oo, pi, sqrt

import symrm as rm

lam, t, v = sympy.symbols("lambda t v", positive=True)


def test_volumes_of_small_balls():
    known = {0: 1, 1: 2, 2: pi, 3: 4 * pi / 3, 10: pi**5 / 120, 15: 256 * pi**7 / 2027025}
    assert {p: rm.ball_volume(p) for p in known} == known
    np.testing.assert_allclose(rm.ball_volume([2, 3], 2), [4 * np.pi, 32 * np.pi / 3], rtol=1e-15)
    assert rm.ball_volume(1, 0.5, log=True, dps=20) == 0
    assert sympy.simplify(rm.ball_volume(v + 2) / rm.ball_volume(v)) == 2 * pi / (v + 2)


def test_volumes_in_a_million_dimensions():
    p = 10**6
    expected = p / 2 * math.log(math.pi) - math.lgamma(p / 2 + 1)
    assert rm.ball_volume([p], log=True)[0] == pytest.approx(expected, rel=1e-14)
    assert float(mpmath.log(rm.ball_volume(p, dps=20))) == pytest.approx(expected, rel=1e-14)
    assert len(str(rm.ball_volume(p, 242))) < 100
    ratio = (rm.ball_volume(p, 242) / rm.ball_volume(p, 242, asymptotic=True)).evalf(20)
    assert float(1 - ratio) == pytest.approx(1 / (6 * p), rel=1e-6)  # Stirling's next term


@pytest.mark.parametrize(
    ("probability", "point", "expected"),
    [
        (rm.equator_tail(101).cdf, 0.2, "0.9582066179905991307240763"),
        (rm.angle_tail(100).cdf, 0.2, "0.9550652747873695873294027"),
        (rm.norm_tail(100).sf, 2, "0.004563419666259232010355943"),
        (rm.binomial_tail(25, 1 / 6).sf, 17.5, "1.424400188396548347360152e-9"),
        (rm.binomial_tail(100, 1 / 6).sf, 70, "4.571804343043949771986044e-32"),
    ],
)
def test_exact_probabilities(probability, point, expected):
    assert mpmath.nstr(probability(point, dps=30), 25) == expected
    assert probability(point) == pytest.approx(float(expected), rel=1e-14, abs=0)
    exact = probability(Rational(str(point)))
    assert float(exact.evalf(20)) == pytest.approx(float(expected), rel=1e-14, abs=0)


@pytest.mark.parametrize("p", [2, 7, 320, 10**6])
def test_tails_agree_with_simulation_and_stay_under_their_bounds(p):
    tails = [rm.shell_tail(p), rm.equator_tail(p), rm.angle_tail(p), rm.binomial_tail(p, 0.3)]
    tails += [rm.norm_tail(p), rm.norm_tail(p, squared=True)]
    tails += [rm.maximum_tail(p)] if p < 100 else []
    for tail in tails:
        points = np.quantile(tail.rvs(1000, rng=1), [0.2, 0.7, 0.99])
        table = tail.compare([*points, 1.5 * points[-1]], trials=20_000, rng=2)
        noise = np.sqrt(table.exact * (1 - table.exact) / 20_000)
        assert np.all(np.abs(table.simulated - table.exact) <= 4.5 * noise + 1e-4), tail
        np.testing.assert_allclose(tail.cdf(table.t) + table.exact, 1, rtol=1e-14)
        assert not any((bound < table.exact).any() for bound in table.bounds.values()), tail


def test_far_tails_and_tiny_thresholds_keep_their_digits():
    assert rm.shell_tail(3).cdf(1e-20) == pytest.approx(3e-20, rel=1e-14, abs=0)
    far = 2 * stats.norm.sf(31)
    assert rm.norm_tail(1).sf(30) == pytest.approx(far, rel=1e-12, abs=0)
    assert rm.maximum_tail(1).sf(31) == pytest.approx(far, rel=1e-12, abs=0)
    assert rm.norm_tail(10**9).sf(2) == pytest.approx(2 * stats.norm.sf(2 * 2**0.5), rel=1e-6)
    for p in (999, 1001, 19_999):  # around the change of method
        points = np.array([1, 300, 700])
        outside = stats.chi2.sf(p + points, p) + stats.chi2.cdf(p - points, p)
        np.testing.assert_allclose(rm.norm_tail(p, squared=True).sf(points), outside, rtol=1e-11)
        binomial = stats.binom.sf(p // 2 + points - 301, p, 0.5)
        np.testing.assert_allclose(
            rm.binomial_tail(p, 0.5).sf(p // 2 + points - 300), binomial, rtol=1e-11
        )
    np.testing.assert_equal(rm.angle_tail(5).sf([-1, 0, 1, 2, np.nan]), [1, 1, 0, 0, np.nan])
    np.testing.assert_equal(rm.norm_tail(5).sf([-np.inf, np.inf]), [1, 0])


def test_the_dice_of_exercise_10():
    markov, chebyshev, chernoff, _ = rm.binomial_tail(rm.n, 1 / 6).bounds
    assert markov(7 * rm.n / 10) == Rational(5, 21)
    assert chebyshev(7 * rm.n / 10) == 125 / (256 * rm.n)
    assert float(chernoff(7 * rm.n / 10).subs(rm.n, 1)) == pytest.approx(0.6242365884156453)
    optimised = rm.chernoff_bound(exp((exp(lam) - 1) / 6), terms=25)
    assert optimised(17.5) == pytest.approx(0.6242365884156453**25, rel=1e-13, abs=0)


@pytest.mark.parametrize(
    ("mgf", "below", "point"),
    [
        (1 / (1 - lam) ** 2, 1, 30),  # finite again past its pole
        (exp(-lam) / sqrt(1 - 2 * lam), 0.5, 4),
        (sympy.cosh(lam), 50, 2),
        (1 / (1 - lam**2), 1, 5),
        ((5 + exp(lam)) / 6, 50, 2),
    ],
)
def test_chernoff_in_closed_form_and_by_search(mgf, below, point):
    objective = sympy.lambdify(lam, 3 * sympy.log(mgf) - lam * point)
    best = optimize.minimize_scalar(objective, bounds=(0, below), options={"xatol": 1e-10})
    bound = rm.chernoff_bound(mgf, terms=3)
    assert bound(point) == pytest.approx(math.exp(best.fun), rel=1e-9, abs=0)
    assert float(bound(point, dps=20)) == pytest.approx(bound(point), rel=1e-13, abs=0)


def test_chernoff_at_other_scales_and_at_the_top_of_the_support():
    for scale in (1e-9, 1e9):
        bound = rm.chernoff_bound(1 / (1 - scale * lam))
        assert bound(5 * scale) == pytest.approx(5 * math.exp(-4), rel=1e-13)
    coins = rm.chernoff_bound(sympy.cosh(lam), terms=4)
    np.testing.assert_allclose(coins([0, 4, 5]), [1, 1 / 16, 0], rtol=1e-14)
    assert [coins(sympy.Integer(x)) for x in (4, 5)] == [Rational(1, 16), 0]
    restricted = rm.chernoff_bound(exp(4 * lam**2), terms=10, below=0.25)
    np.testing.assert_allclose(restricted([4, 80]), np.exp([-0.1, -17.5]), rtol=1e-13)
    assert restricted(sympy.Integer(80)) == exp(-Rational(35, 2))


def test_chernoff_without_a_closed_form():
    uniform = rm.chernoff_bound(sympy.sinh(lam) / lam, terms=2)
    assert 1 / 8 < uniform(1) < rm.hoeffding_bound(1 / 3, terms=2)(1)
    with pytest.raises(rm.NoEquationError):
        uniform(t)
    with pytest.raises(rm.InputError, match="below="):
        rm.chernoff_bound(sympy.gamma(1 - lam))
    assert rm.chernoff_bound(sympy.gamma(1 - lam), below=1)(3) > stats.gumbel_r.sf(3)


def test_chernoff_with_a_pole_that_depends_on_a_symbol():
    geometric = (1 - v) / (1 - v * exp(lam))
    with pytest.raises(rm.InputError, match="below="):
        rm.chernoff_bound(geometric, lam)
    formula = rm.chernoff_bound(geometric, lam, below=-sympy.log(v))(5)
    assert float(formula.subs(v, 0.5)) == pytest.approx(
        rm.chernoff_bound(geometric.subs(v, 0.5))(5)
    )


def test_chernoff_with_symbols_of_either_sign():
    a, m = sympy.symbols("a m")
    for mgf in (1 / (1 - a * lam), exp(a * lam + m * lam**2)):
        formula = rm.chernoff_bound(mgf, lam)(t)
        for values in ({a: -2, m: 3}, {a: 2, m: 3}):
            expected = rm.chernoff_bound(mgf.subs(values))(3)
            assert float(formula.subs({**values, t: 3})) == pytest.approx(expected, 1e-13, 0)


def test_a_formula_stays_true_outside_the_range():
    assert rm.net_bound(v, v)(1).subs(v, 100) == 1
    assert rm.chernoff_bound(lambda x: exp(5 * x + x**2))(t).subs(t, 1) == 1


def test_bounds_know_their_range():
    theorem = rm.norm_tail(1).bounds[1]
    with pytest.raises(rm.InputError, match="0 ≤ t ≤ 1"):
        theorem(16)
    squared = rm.norm_tail(1, squared=True)
    assert 2 * math.exp(-16) < squared.sf(16) < squared.bounds[1](16)  # the Gaussian form fails
    table = rm.operator_norm_tail(4, 9).compare([3, 6, 30], trials=500, rng=0)
    np.testing.assert_equal(np.isnan(table.bounds["ε-net"]), [True, True, False])
    assert table.simulated[1] < table.bounds["Lipschitz"][1]
    assert "–" in repr(table)
    assert len(table.plot().lines) >= 3
    assert rm.markov_bound(1)(0) == math.inf


def test_bounds_take_symbols_and_lists():
    assert rm.hoeffding_bound(ranges=[(0, 1), (0, v)])(t) == exp(
        -(t**2) / (v**2 / 2 + Rational(1, 2))
    )
    assert rm.lipschitz_bound(v)(1) == 2 * exp(-1 / (2 * v**2))
    assert rm.talagrand_bound(v, 2, constant=2, magnitude=3)(t) == v * exp(-(t**2) / 18)
    assert pickle.loads(pickle.dumps(rm.norm_tail(9))).sf(1) == rm.norm_tail(9).sf(1)


def test_gaussian_moments_and_norms():
    law = stats.norm(0.5, 3)
    assert float(rm.gaussian_moment(7, 0.5, 9)) == pytest.approx(law.moment(7))
    absolute = rm.gaussian_moment(2.5, 0.5, 9, absolute=True)
    assert float(absolute) == pytest.approx(law.expect(lambda x: abs(x) ** 2.5))
    k = sympy.Symbol("k", integer=True, nonnegative=True)
    assert [rm.gaussian_moment(k).subs(k, j) for j in (5, 6)] == [0, 15]
    assert mpmath.nstr(rm.expected_norm(100, dps=30), 25) == "9.975031639551050872085264"
    assert mpmath.nstr(rm.expected_norm(10, oo, dps=27), 25) == "1.880715693821160451180838"
    assert rm.expected_norm(1, math.inf) == pytest.approx(float(rm.expected_norm(1, 1)), rel=1e-14)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.ball_volume(-1),
        lambda: rm.ball_volume([2, 2.5]),
        lambda: rm.ball_volume(3, -1),
        lambda: rm.angle_tail(1),
        lambda: rm.binomial_tail(5, 1.5),
        lambda: rm.markov_bound(-1),
        lambda: rm.markov_bound(1)(-1),
        lambda: rm.markov_bound(1)("1"),
        lambda: rm.hoeffding_bound(ranges=(1, 0)),
        lambda: rm.chernoff_bound(2 * exp(lam**2)),
        lambda: rm.chernoff_bound(exp(v * lam**2)),
        lambda: rm.norm_tail(v).compare(),
        lambda: rm.maximum_tail(10**9).compare(),
        lambda: rm.Tail(lambda trials, rng: [1.0]).compare(),
    ],
)
def test_bad_input(call):
    with pytest.raises(rm.InputError):
        call()


@pytest.mark.parametrize("dimension", [3, 100, 10**6])
def test_arrays_agree_with_single_points(dimension):
    spread = np.append(np.geomspace(1e-9, 20, 12), [0, np.nan])
    for tail, points in [
        (rm.angle_tail(dimension), spread / dimension**0.5),
        (rm.maximum_tail(dimension), spread),
        (rm.norm_tail(min(dimension, 1000)), spread),
        (rm.binomial_tail(dimension, 0.5), dimension / 2 + spread * dimension**0.5 / 2),
    ]:
        for function in (tail.sf, tail.cdf):
            expected = pytest.approx([*map(function, points)], rel=1e-12, abs=0, nan_ok=True)
            assert function(points) == expected


def test_the_mean_maximum_in_closed_form_and_far_out():
    with mpmath.workdps(45):
        assert abs(rm.expected_norm(2, math.inf, dps=40) - 2 / mpmath.sqrt(mpmath.pi)) < 1e-39
    gumbel = stats.norm.isf(0.5e-30)
    assert rm.expected_norm(10**30, math.inf) == pytest.approx(gumbel + 0.5772 / gumbel, rel=1e-4)
