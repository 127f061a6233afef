import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from scipy.integrate import quad
from sympy import Max, Min, Piecewise, Rational, asin, exp, pi, sqrt

import symrm as rm
from symrm.matrices.activations.formulas import NAMED

x, a, b = sympy.symbols("x a b")


def gaussian_quad(function, kinks=()):
    value = quad(
        lambda t: function(t) * math.exp(-t * t / 2), -14, 14, points=[0, *kinks], epsrel=1e-13
    )
    return value[0] / math.sqrt(2 * math.pi)


def as_black_box(activation):
    return rm.as_activation(lambda t: activation(np.asarray(t, float)))


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("ReLU", (Rational(1, 2) - 1 / (2 * pi), Rational(1, 4))),
        ("erf", (2 * asin(Rational(2, 3)) / pi, 4 / (3 * pi))),
        (np.sin, ((1 - exp(-2)) / 2, exp(-1))),
        (x**2 - 1, (2, 0)),
        (lambda t: t**3 - 3 * t, (6, 0)),
        (abs, (1 - 2 / pi, 0)),
        ("sign", (1, 2 / pi)),
        (x**2 + x - 1, (3, 1)),
        (0.5 * x + 7, (Rational(1, 4), Rational(1, 4))),
    ],
)
def test_closed_forms(activation, expected):
    assert rm.theta(activation) == expected


def test_digits_without_a_closed_form():
    first, second = rm.theta("tanh")
    assert str(first.evalf(25)) == "0.3942944903978411744164598"
    # Stein's identity: E[t tanh t] = E[1 − tanh² t].
    assert abs(second.evalf(120) - ((1 - first) ** 2).evalf(120)) < sympy.Float(10) ** -118
    assert first.is_positive
    assert (first - second).is_positive
    assert pickle.loads(pickle.dumps(first)) == first
    assert sympy.latex(first).startswith(r"\operatorname{E}")


def test_symmetry_gives_exact_values():
    assert rm.as_activation("tanh").mean() == 0
    assert rm.as_activation("sigmoid").mean(3) == Rational(1, 2)
    assert [rm.theta(name)[1] for name in ("softplus", "silu", "gelu")] == [Rational(1, 4)] * 3


FORMULAS = [
    *NAMED,
    Min(2, Max(x - Rational(1, 3), 0)),
    Piecewise((x**2, x > 1), (sympy.sin(x), x > -0.7), (-1, True)),
    Max(0, sympy.erf(x - 1)),
    Max(-3, Min(1, 2 * sympy.tanh(x))),
    x * sympy.erf(x - 1) + exp(-(x**2)),
]


@pytest.mark.parametrize("formula", FORMULAS, ids=str)
def test_exact_and_float_routes_agree_with_scipy(formula):
    sigma, variance = rm.as_activation(formula), Rational(9, 4)
    box = as_black_box(sigma)
    kinks = [kink / 1.5 for kink in sigma.kinks]
    expected = [
        gaussian_quad(lambda t, h=h: sigma(1.5 * t) * h(t), kinks)
        for h in (lambda t: 1, lambda t: t, lambda t: (t * t - 1) / 2**0.5)
    ]
    first = gaussian_quad(lambda t: (sigma(1.5 * t) - expected[0]) ** 2, kinks)
    for route in (sigma, box):
        found = [*route.hermite_coefficients(2, variance), *route.theta(variance)]
        assert [*map(float, found)] == pytest.approx(
            [*expected, first, expected[1] ** 2], rel=1e-12, abs=1e-14
        )
    assert box.kinks == pytest.approx(sigma.kinks, abs=1e-6)
    assert box.has_jumps == sigma.has_jumps
    points = np.linspace(-5.01, 5, 101)
    assert box.derivative(points) == pytest.approx(sigma.derivative(points), abs=1e-10)


def test_a_jump_anywhere_in_a_callable():
    for edge in np.random.default_rng(0).uniform(-4, 4, 10):
        tail = math.erfc(edge / 2**0.5) / 2
        expected = tail * (1 - tail), math.exp(-(edge**2)) / (2 * math.pi)
        found = rm.theta(lambda t, edge=edge: t > edge)
        assert [*map(float, found)] == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("variance", [1e-18, 1e18])
def test_extreme_variances(variance):
    tanh = rm.as_activation("tanh")
    limit = (variance, variance) if variance < 1 else (1, 2 / math.pi)
    exact = [*map(float, tanh.theta(variance))]
    assert exact == pytest.approx(limit, rel=1e-8, abs=0)
    assert [*map(float, as_black_box(tanh).theta(variance))] == pytest.approx(exact, 1e-12, 0)


@pytest.mark.parametrize(
    "formula",
    [Max(x, a * x), Max(0, x - a), sympy.tanh(a * x), Max(a, Min(b, x)), sympy.sin(a * x + b)],
)
def test_parameters_commute_with_substitution(formula):
    for values in ({a: Rational(1, 5), b: 2}, {a: 3, b: 4}):
        later = [float(value.subs(values)) for value in rm.theta(formula)]
        assert later == pytest.approx([*map(float, rm.theta(formula.subs(values)))], rel=1e-13)


def test_the_variable_can_be_named():
    t = sympy.Symbol("t", real=True)
    assert rm.theta(sympy.Lambda(a, t * a)) == (t**2, t**2)
    with pytest.raises(rm.InputError, match="Lambda"):
        rm.theta(a * b)


def test_singular_and_unsolved_formulas():
    logarithm = rm.as_activation(sympy.log(abs(x)))
    assert float(logarithm.second_moment()) == pytest.approx(
        math.pi**2 / 8 + (np.euler_gamma + math.log(2)) ** 2 / 4, rel=1e-14
    )
    with mpmath.workdps(30):
        steps = sum(k * (mpmath.ncdf(4 * k + 4) - mpmath.ncdf(4 * k)) for k in range(-5, 5))
    assert float(rm.as_activation(sympy.floor(x / 4)).mean()) == pytest.approx(float(steps))


def test_scalar_callables_and_exact_degeneracy():
    assert float(rm.theta(lambda t: max(t, 0.0))[1]) == pytest.approx(0.25, rel=1e-13)
    first, second = rm.theta(lambda t: 3 * np.asarray(t, float) + 1)
    assert first == second
    assert rm.theta(lambda t: np.cos(t))[1] == 0


def test_values():
    relu = rm.as_activation("relu")
    assert relu == rm.as_activation(Max(0, x)) == pickle.loads(pickle.dumps(relu))
    assert len({relu, rm.as_activation("Re-LU"), rm.as_activation(np.cbrt)}) == 2
    assert pickle.loads(pickle.dumps(rm.as_activation(np.cbrt)))(8) == 2
    assert relu(np.ones((2, 0))).shape == (2, 0)
    assert rm.as_activation("softplus")([-800, 800]).tolist() == [0, 800]
    assert rm.as_activation("silu").derivative([-800, 800]).tolist() == [0, 1]
    assert rm.as_activation("abs").mean(2) == 2 / sqrt(pi)


@pytest.mark.parametrize(
    "activation",
    [
        1 / x,
        exp(x**2 / 4),
        sympy.log(x),
        sympy.tan(x),
        Piecewise((x, x > 0)),
        np.log,
        np.tan,
        lambda t: np.exp(t * t / 4),
    ],
)
def test_no_finite_variance(activation):
    with pytest.raises(rm.InputError, match="finite variance"):
        rm.theta(activation)


@pytest.mark.parametrize(
    "activation", ["__import__('os')", 3, None, lambda t: t - np.mean(t), lambda s, t: s]
)
def test_not_an_activation(activation):
    with pytest.raises(rm.InputError):
        rm.theta(activation)


@pytest.mark.parametrize("left, width", [(0.31, 0.01), (-2.4567, 2e-4), (1e-3, 1.3e-4)])
def test_a_narrow_bump_in_a_callable_is_found(left, width):
    from scipy.stats import norm

    sigma = rm.as_activation(lambda x: x + 100.0 * ((left < x) & (x < left + width)))
    mass = norm.cdf(left + width) - norm.cdf(left)
    assert float(sigma.mean()) == pytest.approx(100 * mass, rel=1e-10)


def test_a_mean_without_a_closed_form_goes_through_lambdify():
    x = sympy.Symbol("x")
    assert sympy.lambdify(x, x * rm.theta("tanh")[0])(1.0) == pytest.approx(0.3942944903978412)


@pytest.mark.parametrize(
    "left, width, variance", [(0.2718281, 1.1e-5, 1), (-1.237, 1e-7, 1), (3e8, 10, 1e18)]
)
def test_a_bump_of_small_chance_or_at_a_short_decimal_is_found(left, width, variance):
    deviation = variance**0.5
    sigma = rm.as_activation(lambda x: x / deviation + ((left < x) & (x < left + width)))
    mass = width * math.exp(-((left + width / 2) ** 2) / 2 / variance) / (2 * math.pi) ** 0.5
    assert float(sigma.mean(variance)) == pytest.approx(mass / deviation, rel=1e-6)


def test_an_odd_formula_with_kinks_has_the_mean_zero():
    assert rm.as_activation(x / (1 + abs(x))).mean() == 0
    with pytest.raises(rm.InputError, match="finite variance"):
        rm.theta(sympy.tanh(x) / (1 - abs(x)))


def test_too_many_digits_are_refused():
    with pytest.raises(rm.SizeLimitError, match="mean_digits"):
        rm.theta("tanh")[0].evalf(9000)


@pytest.mark.parametrize(
    "formula, variance", [("elu", 900), ("elu", 1e9), (Max(0, x - 20), 1), (Min(0, x + 20), 1)]
)
def test_closed_forms_keep_their_digits_in_far_tails(formula, variance):
    sigma = rm.as_activation(formula)
    expected = [*map(float, as_black_box(sigma).theta(variance))]
    assert [*map(float, sigma.theta(variance))] == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_closed_form_that_cancels_by_hundreds_of_digits():
    from scipy import integrate, special

    # Far to the left of its rise, erf(t - 30) is -1 + erfc(30 - t).
    def square(x):
        return np.exp(2 * np.log(special.erfc(30 - x)) - x * x / 2) / np.sqrt(2 * np.pi)

    wanted = integrate.quad(square, 15, 40, epsabs=0, epsrel=1e-11)[0]
    found = rm.theta(sympy.erf(sympy.Symbol("x") - 30))[0]
    assert float(found) == pytest.approx(wanted, rel=1e-9, abs=0)
