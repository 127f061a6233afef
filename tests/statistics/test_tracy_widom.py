import math
import pickle

import mpmath
import numpy as np
import pytest
from flint import arb
from scipy.integrate import solve_ivp
from scipy.special import airy

import symrm as rm
from symrm.exact.state import working_bits
from symrm.statistics.fredholm import _by_determinants, _state
from symrm.statistics.noise_model import TRACY_WIDOM_MOMENTS


def test_published_values():
    digits = [str(rm.TracyWidom(1).cdf(s, dps=25)) for s in (0, 2)]
    assert digits == ["0.8319080662029519274622194", "0.989597571084826992073197"]
    assert rm.TracyWidom(1).cdf(1) == pytest.approx(0.9514212369115507347956186, rel=1e-14)
    assert rm.TracyWidom(2).sf(4) == pytest.approx(4.957912153e-8, rel=1e-9, abs=0)
    assert rm.TracyWidom(4).mean() == pytest.approx(-2.306884893241, rel=1e-12)
    for beta, moments in TRACY_WIDOM_MOMENTS.items():
        assert rm.TracyWidom(beta).cumulants(2) == pytest.approx(moments, abs=1e-4)


def test_against_painleve_by_runge_kutta():
    def rates(s, y):
        q, slope, _, u_slope, _ = y
        return slope, s * q + 2 * q**3, u_slope, q * q, -q

    grid = np.linspace(6.3, -3, 14)
    start = [*airy(14.0)[:2], 0, 0, 0]
    _, _, u, _, m = solve_ivp(rates, (14, -3), start, "DOP853", grid, rtol=1e-13, atol=1e-35).y
    for beta, log_cdf in ((1, -(u + m) / 2), (2, -u)):
        assert rm.TracyWidom(beta).sf(grid) == pytest.approx(-np.expm1(log_cdf), rel=1e-9, abs=0)
    assert rm.TracyWidom(4).cdf(grid / 2**0.5) == pytest.approx(np.exp(-u / 2) * np.cosh(m / 2))


def test_far_tails_follow_their_expansions():
    x = 20.0
    constant = 2 ** (1 / 24) * math.exp(mpmath.zeta(-1, derivative=1))
    left = constant * math.exp(-(x**3) / 12) / x**0.125 * (1 + 3 / (64 * x**3))
    assert rm.TracyWidom(2).cdf(-x) == pytest.approx(left, rel=1e-7, abs=0)
    with mpmath.workdps(20):
        scaled = mpmath.quad(lambda t: mpmath.airyai(90 + t) / mpmath.airyai(90), [0, 1, 6])
        right = float(scaled * mpmath.airyai(90) / 2)
    assert rm.TracyWidom(1).sf(90) == pytest.approx(right, rel=1e-12, abs=0)


def test_the_left_series_meets_the_determinants():
    # With dps= the point is taken from determinants, in floats from the series.
    law = rm.TracyWidom(2)
    assert law.cdf(-14.2) == pytest.approx(float(law.cdf(-14.2, dps=15)), rel=1e-12, abs=0)


@pytest.mark.parametrize("beta", [1, 2, 4])
def test_the_methods_agree_with_each_other(beta):
    law, x = rm.TracyWidom(beta), np.linspace(-4.5, 3, 31)
    assert law.cdf(x) + law.sf(x) == pytest.approx(1, abs=1e-14)
    assert (law.cdf(x + 1e-5) - law.cdf(x - 1e-5)) / 2e-5 == pytest.approx(law.pdf(x), abs=1e-9)
    levels = np.array([1e-200, 1e-5, 0.3, 0.5, 0.99])
    assert law.cdf(law.ppf(levels)) == pytest.approx(levels, rel=1e-12, abs=0)
    assert law.pdf(0.3) == law.pdf([0.3])[0]
    draws = law.rvs(20_000, rng=0)
    assert abs(draws.mean() - law.mean()) < 4 * (law.var() / draws.size) ** 0.5


def test_expectations_and_precise_quantiles():
    law = rm.TracyWidom(2, 10, 0.5)
    assert law.expect(lambda x: x**2) == pytest.approx(law.moments(2)[1], rel=1e-12)
    assert law.expect(lambda x: x > 9.7) == pytest.approx(law.sf(9.7), rel=1e-12)
    narrow = law.expect(lambda x: 0.123456 < x < 0.123457)
    assert narrow == pytest.approx(1e-6 * law.pdf(0.1234565), rel=1e-7, abs=0)
    standard = rm.TracyWidom(1)
    assert abs(standard.ppf(standard.cdf(2, dps=25), dps=20) - 2) < 1e-19


def test_types_and_bad_input():
    law = pickle.loads(pickle.dumps(rm.TracyWidom(1)))
    values = law.cdf([-np.inf, -1e300, np.nan, 1e300, np.inf])
    np.testing.assert_array_equal(values, [0, 0, np.nan, 1, 1])
    assert law.sf(np.empty((0, 2))).shape == (0, 2)
    assert law.ppf([0, 1]).tolist() == [-np.inf, np.inf]
    assert law.plot().get_lines()
    for call in (lambda: rm.TracyWidom(3), lambda: law.ppf(2), lambda: rm.TracyWidom(1, 0, -1)):
        with pytest.raises(rm.InputError):
            call()
    with pytest.raises(rm.SizeLimitError):
        law.cdf(0, dps=5000)


def test_johnstones_constants():
    law = rm.largest_eigenvalue_law(rm.Wishart("W", 1), n=100)
    assert str(law.location.evalf(25)) == "3.979974874213239909468960"
    assert str(law.scale.evalf(25)) == "0.1167654492178312651003844"
    assert rm.largest_eigenvalue_law(rm.Wishart("W", 1)).subs({rm.n: 100}) == law


@pytest.mark.parametrize("field", ["real", "complex"])
def test_centring_against_simulation(field):
    data = rm.Gaussian("X", 3 * rm.n, rm.n, field=field)
    wigner, wishart = rm.Wigner("A", field=field), rm.Wishart("W", 0.25, field=field)
    for matrix in (3 * wigner - 1, wishart, data * data.H / rm.n):
        law = rm.largest_eigenvalue_law(matrix, n=100, second_order=True)
        levels = np.sort(law.cdf(rm.largest_eigenvalue(matrix, n=100, trials=2000, rng=0)))
        # Sampling error alone stays below 0.044 with probability 0.999.
        assert np.abs(levels - np.linspace(0, 1, 2000)).max() < 0.05


def test_other_matrices_are_refused():
    with pytest.raises(rm.UnsupportedError):
        rm.largest_eigenvalue_law(rm.Wigner("A") ** 2)
    with pytest.raises(rm.UnsupportedError):  # a hard edge
        rm.largest_eigenvalue_law(-rm.Wishart("W", 1))


@pytest.mark.parametrize("s", [-7, 3])
def test_continuation_from_the_right_agrees_with_the_determinants(s):
    with working_bits(400):
        pairs = zip(_state(arb(s), 140), _by_determinants(arb(s), 150), strict=True)
        assert all(abs(ours / theirs - 1).mid() < 2.0**-140 for ours, theirs in pairs)


def test_expect_refuses_digits():
    with pytest.raises(rm.UnsupportedError, match="floats only"):
        rm.TracyWidom(1).expect(abs, dps=20)
