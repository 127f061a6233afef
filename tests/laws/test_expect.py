"""Expectations see every feature of a function, however narrow, and take limits at atoms."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from scipy import special, stats
from sympy import Max, Piecewise, Rational, exp, log

import symrm as rm
from symrm.numerics.functions.landmarks import landmarks

t = sympy.Symbol("t")
SC, MP = rm.Semicircle(), rm.MarchenkoPastur
AT = Rational(3141, 10007)  # no short decimal
PEAK = math.sqrt(4 - AT**2) / (2 * math.pi)


def close(value, rel=1e-12):
    return pytest.approx(value, rel=rel, abs=0)


def semicircle_mass(low, high):
    with mpmath.workdps(80):
        a, b = (Rational(str(x))._to_mpmath(270) for x in (low, high))
        areas = [x * mpmath.sqrt(4 - x * x) / 4 + mpmath.asin(x / 2) for x in (a, b)]
        return (areas[1] - areas[0]) / mpmath.pi


def opaque(function):
    return lambda x: function(np.asarray(x, float))


def windows(a, b):
    return [
        lambda x: (x > a) & (x < b),
        lambda x: 1.0 if a < x < b else 0.0,
        lambda x: float(a < x < b),
        lambda x: np.where(np.abs(x - (a + b) / 2) < (b - a) / 2, 1, 0),
        lambda x: np.heaviside(x - a, 0) - (x > b).astype(float),
        lambda x: Piecewise((1, (x > a) & (x < b)), (0, True)),
        Piecewise((1, (t > a) & (t < b)), (0, True)),
        (t - a) * (t - b) < 0,
        sympy.Heaviside(t - a) * sympy.Heaviside(b - t),
    ]


@pytest.mark.parametrize("window", [*windows(0.299, 0.301), opaque(windows(0.299, 0.301)[0])])
def test_a_window(window):
    assert SC.expect(window) == close(float(semicircle_mass(0.299, 0.301)))


@pytest.mark.parametrize("window", windows(2.0**-2, 2.0**-2 + 2.0**-30))
def test_a_far_narrower_window(window):
    # Floats are the decimals that they print as, which moves an end by up to 3e-17.
    assert SC.expect(window) == close(2.0**-30 * SC.pdf(0.25), 1e-7)


@pytest.mark.parametrize(
    ("low", "width"), [(AT, 10**6), (AT, 10**12), (AT, 10**30), (0, 10**25), (-2, 10**20)]
)
def test_exact_ends_give_all_digits(low, width):
    high = low + Rational(1, width)
    window, wanted = (t > low) & (t < high), semicircle_mass(low, high)
    assert SC.expect(window) == close(float(wanted))
    with mpmath.workdps(30):
        assert abs(SC.expect(window, dps=20) / wanted - 1) < 1e-19


def test_a_thousand_bins():
    law, edges = MP(0.5), np.linspace(0, 3, 1001)
    bins = [
        law.expect(lambda x, a=a, b=b: (x >= a) & (x < b))
        for a, b in zip(edges[::25], edges[1::25], strict=False)
    ]
    assert bins == pytest.approx(np.diff(law.cdf(edges))[::25], rel=1e-9, abs=1e-15)
    index = sympy.floor(t * 1000 / 3)
    assert law.expect(index) == close(np.diff(law.cdf(edges)) @ np.arange(1000))


def test_windows_in_tails():
    wanted = math.atan(1 / 10101) / math.pi
    for window in (*windows(100, 101), opaque(windows(100, 101)[0])):
        assert rm.Cauchy().expect(window) == close(wanted)
    normal = rm.from_scipy(stats.norm())
    assert normal.expect((t > 20) & (t < 21)) == close(special.ndtr(-20) - special.ndtr(-21), 1e-10)


@pytest.mark.parametrize("law", [SC, MP(1), MP(3), rm.Cauchy(), rm.Semicircle(1, 1000)])
def test_a_black_box_is_seen_on_the_stated_mass(law):
    top = 1 - float(sum(law.atoms().values()))
    for level in 1 - top * np.random.default_rng(0).uniform(0.001, 1, 4):
        a, b = law.ppf([level, level + 1e-5])
        window = opaque(lambda x, a=a, b=b: (x > a) & (x < b))
        assert law.expect(window) == close(1e-5, 1e-7)


@pytest.mark.parametrize(
    ("shape", "area"),
    [
        (lambda u: exp(-(u**2)), math.sqrt(math.pi)),
        (lambda u: Max(0, 1 - abs(u)), 1),
    ],
)
def test_narrow_peaks(shape, area):
    assert SC.expect(shape((t - AT) * 10**9)) == close(area * PEAK / 10**9, 1e-11)


def test_narrow_peaks_of_callables():
    for peak in (
        lambda x: np.exp(-(((x - 0.31) / 5e-7) ** 2)),
        lambda x: math.exp(-4e12 * (x - 0.31) ** 2),
    ):
        assert SC.expect(peak) == close(5e-7 * math.sqrt(math.pi) * SC.pdf(0.31), 1e-10)


def test_break_points_without_a_closed_form():
    window = abs(t + sympy.sin(t) - 1) < Rational(1, 10**9)
    with mpmath.workdps(40):
        ends = [
            mpmath.findroot(lambda x, s=s: x + mpmath.sin(x) - 1 - s / 10**9, 0.5)
            for s in (mpmath.mpf(-1), mpmath.mpf(1))
        ]
        wanted = semicircle_mass(*ends)
        assert abs(SC.expect(window, dps=20) / wanted - 1) < 1e-19
    assert SC.expect(window) == close(float(wanted))


def test_digits_of_callables_with_windows():
    with mpmath.workdps(30):
        found = SC.expect(lambda x: 1 if 0.299 < x < 0.301 else 0, dps=20)
        assert abs(found / semicircle_mass(0.299, 0.301) - 1) < 1e-19
    with pytest.raises(rm.AccuracyError, match="SymPy expression"):
        SC.expect(lambda x: int(0.299 < float(x) < 0.301), dps=20)
    with pytest.raises(rm.InputError, match="floats"):
        SC.expect(lambda x: np.pi * np.exp(x), dps=30)


@pytest.mark.parametrize(
    "f",
    [t * log(t), lambda x: x * np.log(x), lambda x: x * math.log(x), lambda x: x * mpmath.log(x)],
)
def test_the_limit_at_an_atom(f):
    assert MP(2).expect(f) == close(0.25 + math.log(2))


def test_more_limits_at_atoms():
    assert abs(MP(2).expect(t * log(t), dps=17) - (Rational(1, 4) + log(2))).evalf(30) < 1e-17
    assert rm.Discrete([0, sympy.pi]).expect(sympy.sin(t) / t) == close(0.5)
    assert rm.Discrete([0, 1]).expect(-t * log(t) - (1 - t) * log(1 - t)) == 0
    root = sympy.sqrt(2)
    assert rm.Discrete([root]).expect((t**2 - 2) / (t - root)) == close(2 * math.sqrt(2))
    assert rm.Discrete([0, 1]).expect(abs(t) / t) == 1
    for f in log(t), 1 / t, sympy.sin(1 / t), opaque(lambda x: x * np.log(x)):
        with pytest.raises(rm.InputError, match="atom"):
            MP(2).expect(f)
    with pytest.raises(rm.InputError, match="atom"):
        rm.Discrete([-1, 0, 1]).expect(abs(t) / t)


def test_singular_points_inside_the_support():
    assert SC.expect(log(abs(t - 1))) == close(-0.25)
    wanted = math.sqrt(2) * special.beta(0.25, 1.5) / math.pi
    assert rm.Semicircle(1, 1).expect(1 / sympy.sqrt(abs(t - 1))) == close(float(wanted))
    for f in 1 / abs(t - AT), opaque(lambda x: 1 / np.abs(x - 0.3)), 1 / (t - 1):
        with pytest.raises(rm.AccuracyError):
            SC.expect(f)


def test_a_function_that_reduces_its_argument_is_called_on_each_point():
    assert rm.Discrete([1, -3]).expect(lambda x: np.linalg.norm(x) ** 2) == close(5)


def test_a_loop_is_not_followed_for_ever():
    def descent(x):
        w = 0
        for _ in range(200):
            w = w - 0.1 * (x * w - 1)
        return w

    assert MP(0.5).expect(descent) == close(MP(0.5).expect((1 - (1 - t / 10) ** 200) / t))


def test_narrow_features_of_activations():
    centre, width = 0.123456789, 1e-8
    a, b = centre - width, centre + width
    mass = (b - a) * stats.norm.pdf(centre)
    for window in windows(a, b)[1:4:2]:
        assert float(rm.as_activation(window).mean()) == close(mass, 1e-7)
        assert rm.nngp(window, [[1.0]]) == close(np.array([[mass]]), 1e-7)
    bump = exp(-(((t - centre) / width) ** 2))
    for activation in bump, lambda x: np.exp(-(((x - centre) / width) ** 2)):
        wanted = width * math.sqrt(math.pi / 2) * stats.norm.pdf(centre)
        assert rm.nngp(activation, [[1.0]]) == close(np.array([[wanted]]), 1e-7)
        assert float(rm.as_activation(activation).second_moment()) == close(wanted, 1e-7)


def test_a_black_box_beside_a_steep_end():
    window = opaque(lambda x: (x > 1e-30) & (x < 1.1e-30))
    assert rm.from_scipy(stats.beta(0.05, 1)).expect(window) == close(
        10**-1.5 * (1.1**0.05 - 1), 1e-10
    )


def test_a_sum_over_atoms_that_diverges():
    geometric = rm.from_scipy(stats.geom(0.5))
    assert geometric.expect(1.5**t) == close(3)
    with pytest.raises(rm.AccuracyError, match="infinite"):
        geometric.expect(2**t)


def test_functions_that_scipy_lacks():
    assert rm.Discrete([2, 4]).expect(sympy.polylog(t, 1 / t)) == close(
        float(mpmath.polylog(2, 0.5) + mpmath.polylog(4, 0.25)) / 2
    )


def test_a_callable_is_never_replaced_by_a_formula_that_differs():
    golden = (math.sqrt(5) - 1) / 2
    assert SC.expect(lambda x: np.imag(1 / (x - 1j))) == close(golden)
    assert SC.expect(lambda x: (1 / (x - 1j)).imag) == close(golden)

    def choosy(x):
        return (x > 0.299) & (x < 0.301) if isinstance(x, np.ndarray) else 0

    assert SC.expect(lambda x: x * x if isinstance(x, np.ndarray) else 0) == close(1)
    assert SC.expect(choosy) == close(float(semicircle_mass(0.299, 0.301)))


def test_an_edge_in_a_condition_and_under_a_root_is_one_break_point():
    law, x = rm.MarchenkoPastur(0.5), sympy.Symbol("x", real=True)
    assert len(landmarks(law.pdf(x), x, np.linspace(-1, 4, 11)).breaks) == 3  # the edges and 0

    def density(x):
        return mpmath.sqrt(3 * x - x**2 - 0.25) / (mpmath.pi * x)

    edges = [1.5 - mpmath.sqrt(2), 1.5 + mpmath.sqrt(2)]
    wanted = mpmath.quad(lambda x: density(x) * mpmath.log(density(x)), edges).real
    assert law.expect(sympy.log(law.pdf(x))) == pytest.approx(float(wanted), rel=1e-12)
