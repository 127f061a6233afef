"""Numbers keep their value on the way in and on the way out."""

import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from scipy import stats
from sympy import Rational, cos, cosh, log, pi, sin, sqrt

import symrm as rm
from symrm.exact.arrays import as_floats
from symrm.exact.numbers import as_exact

TINY = log(cosh(Rational(1, 10**30)))  # 5e-61, which SymPy takes for 0
ZERO = sqrt(2) + sqrt(3) - sqrt(5 + 2 * sqrt(6))
ONE = sin(1) ** 2 + cos(1) ** 2
MASKED = np.ma.array([1, 999], mask=[0, 1])
SC = rm.Semicircle()


def close(value, rel=1e-12):
    return pytest.approx(value, rel=rel, abs=0)


@pytest.mark.parametrize("gap", [30, 45, 50, 52, 100])
def test_an_mpmath_point_keeps_its_bits(gap):
    with mpmath.workdps(50):
        x = 2 - mpmath.mpf(2) ** -gap
        wanted = mpmath.sqrt(4 - x * x) / (2 * mpmath.pi)
        assert abs(SC.pdf(x, dps=30) / wanted - 1) < 1e-29
    assert as_exact(x) == 2 - Rational(1, 2**gap)  # also once the precision is back down
    assert SC.pdf(x) == close(float(wanted))


def test_mpmath_numbers_that_were_rounded_from_short_ones():
    with mpmath.workdps(50):
        tenth, third, binary = mpmath.mpf("0.1"), mpmath.mpf(1) / 3, mpmath.mpf(0.1)
        assert as_exact(binary) == Rational(0.1)
    assert (as_exact(tenth), as_exact(third)) == (Rational(1, 10), Rational(1, 3))
    assert as_exact(mpmath.mp.clone().mpf("1e-400")) == Rational(1, 10**400)
    assert as_exact(sympy.Float(2, 50) - sympy.Float(2, 50) ** -50) == 2 - Rational(1, 2**50)
    assert as_exact(mpmath.euler) == sympy.EulerGamma
    with pytest.raises(rm.SizeLimitError):
        as_exact(mpmath.mpf("1e1000000000"))


def test_exact_points_are_not_rounded_onto_an_edge_or_an_atom():
    gap = Fraction(1, 10**20)
    assert SC.pdf([0, 2 - gap]) == close([1 / math.pi, 1e-10 / math.pi])
    assert SC.sf(2 - gap) == close(2e-30 / (3 * math.pi))
    assert rm.Discrete([0, 1]).cdf(1 - gap) == 0.5
    assert rm.Discrete([0, 1]).stieltjes(1 - gap) == close(5e19)
    assert rm.Discrete([0, 2**60]).cdf(np.array([2**60 - 1, 2**60])).tolist() == [0.5, 1]
    assert rm.Discrete([0, 1]).ppf(Fraction(1, 2) + Fraction(1, 10**17)) == 1


def test_constants_that_cancel():
    assert rm.Semicircle(TINY).pdf(0) == close(math.sqrt(2) * 1e30 / math.pi)
    assert float(rm.Semicircle(TINY).support()[0][1]) == close(math.sqrt(2) * 1e-30)
    assert rm.MarchenkoPastur(1).pdf(TINY) == close(math.sqrt(2) * 1e30 / math.pi)
    assert float(rm.trace((TINY * rm.Wigner("X")) ** 2)) == close(25e-122)
    assert rm.Discrete([0, TINY, -TINY]).cdf(0) == close(2 / 3)
    assert rm.nngp("linear", [[TINY]]) == close(np.array([[25e-122]]))
    assert str(rm.Semicircle(TINY).moments(2)[1]) == str(TINY)
    assert SC.expect(TINY * 1.0 * rm.z**2) == close(5e-61)
    assert rm.as_activation(TINY * sympy.Symbol("t"))(1.0) == close(5e-61)
    inside_bessel = sympy.besselj(1, TINY)
    assert float(as_exact(inside_bessel)) == close(2.5e-61)


def test_fractions_in_disguise():
    assert rm.Discrete([0, ZERO]).atoms() == {0: 1}
    assert rm.Discrete([pi, pi * ONE, 3, log(8) / log(2)]).atoms() == {
        3: Rational(1, 2),
        pi: Rational(1, 2),
    }
    coin = rm.Discrete([0, 1], [sin(1) ** 2, cos(1) ** 2])
    assert rm.compress(coin, sin(1) ** 2).atoms().keys() == {0}
    assert rm.Wigner("X") + sqrt(2) + sqrt(3) - sqrt(5 + 2 * sqrt(6)) == rm.Wigner("X")
    assert rm.MarchenkoPastur(ONE).atoms() == {}
    assert rm.MarchenkoPastur(ONE).support() == [(0, 4)]
    with pytest.raises(rm.InputError, match="positive"):
        rm.MarchenkoPastur(ZERO)
    with pytest.raises(rm.SymrmError):
        rm.Semicircle(1 / (ONE - 1))
    with pytest.raises(rm.AccuracyError, match="cannot prove"):
        rm.Semicircle(cosh(sympy.exp(-(10**4))) - 1)


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.longdouble])
def test_floats_of_any_width_meet_themselves(kind):
    few, many = np.array([0.1, 0.7], kind), np.linspace(0.1, 0.9, 100).astype(kind)
    for points in few, many:
        levels = np.arange(1, len(points) + 1) / len(points)
        for law in rm.Discrete(points), rm.Discrete(list(points)):
            assert law.cdf(points) == close(levels)
    assert rm.Discrete(few).cdf([few[0], 0.9, few[1]]).tolist() == [0.5, 1, 1]
    assert rm.Discrete(few).cdf(few, dps=5).tolist() == [0.5, 1]
    assert np.isinf(rm.Discrete(few).stieltjes(few[1]))


@pytest.mark.parametrize(("kind", "bits"), [(np.float16, np.uint16), (np.float32, np.uint32)])
def test_narrow_floats_are_the_decimals_that_they_print_as(kind, bits):
    generator = np.random.default_rng(0)
    values = generator.integers(np.iinfo(bits).max, size=3000, dtype=bits).view(kind)
    usual = generator.normal(size=3000) * 10.0 ** generator.integers(-3, 4, 3000)
    values = np.concatenate([values[np.isfinite(values)], usual.astype(kind)])
    assert as_floats(values, "x").tolist() == [float(str(x)) for x in values]


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.gradient_descent([[1.0], [2.0]], MASKED, 0.1),
        lambda: rm.gradient_descent([[1], [2]], MASKED, Rational(1, 10)),
        lambda: rm.ntk("relu", MASKED.reshape(2, 1)),
        lambda: rm.ntk("relu", [MASKED, MASKED]),
        lambda: rm.Discrete(MASKED),
        lambda: rm.Discrete(list(MASKED)),
        lambda: rm.Discrete([1, 2], MASKED / 1000),
        lambda: rm.SampleCovariance(np.ma.masked_greater(np.linspace(1, 2, 100), 1.5), 0.5),
        lambda: rm.Semicircle(np.ma.masked),
        lambda: SC.pdf(MASKED),
        lambda: SC.pdf(MASKED, dps=20),
        lambda: SC.stieltjes(MASKED),
        lambda: SC.moments(np.ma.array(2, mask=True)),
        lambda: rm.as_activation("relu")(MASKED),
        lambda: rm.moments_to_cumulants(MASKED, kind="free"),
        lambda: rm.ridge_risk(MASKED),
    ],
)
def test_masked_entries_are_refused(call):
    with pytest.raises(rm.InputError, match="masked"):
        call()


def test_a_mask_that_hides_nothing_is_no_obstacle():
    assert rm.Discrete(np.ma.array([1.0, 2.0])) == rm.Discrete([1, 2])


def test_print_options_have_no_say():
    with np.printoptions(legacy="1.13", precision=2):
        assert len(rm.Discrete(np.array([1, 1 + 1e-13])).atoms()) == 2
        assert len(rm.Discrete(np.float32(1) + np.arange(100, dtype="f") * 2**-23).atoms()) == 100


def test_infinite_shape_parameters():
    assert rm.from_scipy(stats.t(np.inf)).moments(4) == [0, 1, 0, 3]
    assert rm.from_scipy(stats.truncexpon(np.inf, scale=2)).moments(2) == [2, 8]
    assert rm.from_scipy(stats.truncnorm(0, np.inf)).mean() == close(math.sqrt(2 / math.pi))
    for law in stats.f(5, np.inf), stats.gamma(np.inf), stats.poisson(np.inf), stats.pareto(np.inf):
        with pytest.raises(rm.InputError):
            rm.from_scipy(law)


def test_results_show_and_keep_their_digits():
    density, transform = SC.pdf(0, dps=50), SC.stieltjes(1j, dps=50)
    text = "0.31830988618379067153776752674502872406891929148091"
    assert (str(density), f"{density}", repr(density)) == (text, text, f"mpf('{text}')")
    assert f"{density:.40f}" == text[:41] + "9"
    assert "0.61803398874989484820458683436563811772030917980576" in f"{transform}"
    assert repr(rm.moments_to_cumulants([density], kind="free")[0]).startswith(f"mpf('{text[:48]}")
    assert abs(sympy.sympify(density) * pi.evalf(60) - 1) < 1e-49


def test_an_exact_edge_through_lambdify():
    edge = rm.SampleCovariance([3, 15], 0.2).support()[0][0]
    function, polynomial = (
        sympy.lambdify(rm.z, f, "mpmath") for f in (edge + rm.z, edge.polynomial)
    )
    for digits in 80, 300:
        with mpmath.workdps(digits):
            assert abs(polynomial(function(0))) < mpmath.mpf(10) ** (8 - digits)


def test_numbers_of_thousands_of_digits():
    limit = sys.get_int_max_str_digits()
    density = SC.pdf(0, dps=5000)
    assert SC.pdf(density) == close(SC.pdf(1 / math.pi))
    with mpmath.workdps(5010):
        assert abs(as_exact(density)._to_mpmath(16700) * mpmath.pi - 1) < mpmath.mpf(10) ** -4999
    moment = rm.MarchenkoPastur(0.123456789).moments(600)[-1]
    assert str(moment).endswith("/1" + "0" * (9 * 599))
    for text in repr([moment * rm.z]), sympy.latex(moment), repr(rm.Semicircle(moment)):
        assert len(text) > 10_000
    assert f"{moment}" == str(moment) and f"{moment.numerator * sympy.S.One}" in str(moment)
    assert sympy.lambdify([], moment)() == close(float(moment))
    assert len(str(rm.count_partitions(10_000, noncrossing=True))) == 6015
    with pytest.raises(rm.InputError, match="positive"):
        rm.MarchenkoPastur(-(10**5000))
    assert sys.get_int_max_str_digits() == limit


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.ntk("tanh", np.array([[1.0, 0.1], [0.3, 2]])),
        lambda: rm.from_scipy(stats.norm()).cdf([-50.0, 1]),
        lambda: rm.TracyWidom(1).sf([1.0, 500]),
        lambda: rm.gradient_descent([[1.0]], [1.0], 0.1).iterate(10**5),
        lambda: rm.gradient_flow_risk(0.5, 1e4).total,
        lambda: rm.as_activation(lambda x: np.clip(x, -1, 2.5)).kinks,
    ],
)
def test_numpys_error_settings_have_no_say(call):
    with np.errstate(all="raise"):
        found = call()
        assert set(np.geterr().values()) == {"raise"}
    assert np.array_equal(found, call())


def test_threads_leave_mpmaths_precision_alone():
    def work(k):
        variances = [sympy.erf(Rational(k + 1, j)) + sympy.zeta(j) for j in (3, 5, 7)]
        return [rm.Semicircle(v).pdf(0, dps=30) for v in variances]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert mpmath.mp.prec == 53
    with mpmath.workdps(40):
        wanted = 1 / (mpmath.pi * mpmath.sqrt(mpmath.erf(mpmath.mpf(8) / 7) + mpmath.zeta(7)))
        assert abs(found[-1][-1] / wanted - 1) < 1e-29


def test_a_sampler_may_call_symrm_from_the_threads_of_an_executor():
    def entries(shape, rng):
        return rm.Discrete([-1, 1]).rvs(shape, rng=rng)

    with ThreadPoolExecutor(2) as pool:
        found = rm.eigenvalues(rm.Wigner("X"), 200, 3, rng=0, entries=entries, executor=pool)
    assert found.shape == (3, 200)


def test_public_functions_pickle():
    assert pickle.loads(pickle.dumps(rm.free_add)) is rm.free_add
    assert pickle.loads(pickle.dumps(rm.law)) is rm.law


def test_a_formula_for_a_moment_refuses_a_tail_that_is_too_heavy():
    from sympy.stats import Pareto

    index = sympy.Symbol("a", positive=True)
    variance = rm.cumulant_table(Pareto("x", 1, index), 2)["classical"][1]
    assert variance.subs(index, 3) == Rational(3, 4)
    with pytest.raises(rm.SymrmError, match="a > 2"):
        variance.subs(index, 1.5)


def test_training_is_not_followed_into_rounding_errors():
    x = np.column_stack([np.linspace(-1, 1, 40), np.ones(40)])
    flow = rm.kernel_training("erf", x, np.sign(x[:, 0]))
    assert 0 < flow.loss(1e6) < flow.loss(1)
    with pytest.raises(rm.AccuracyError, match="earlier time"):
        flow.loss()  # the kernel is definite, so the true loss is 0
