"""The guard on formulas: right numbers inside the domain, refusals outside, and plain algebra."""

import math
import pickle

import mpmath
import numpy as np
import pytest
import sympy
from sympy import Rational, lambdify, log, sqrt

import symrm as rm
from symrm.exact.formulas.formula import guarded

a, b, d, gamma, ridge, x = sympy.symbols("a b d gamma lambda x", positive=True)
HALF = Rational(1, 2)
W, W1, W2 = rm.Wishart("W", gamma), rm.Wishart("W1", HALF), rm.Wishart("W2", HALF)


def close(value, tolerance=1e-12):
    return pytest.approx(value, rel=tolerance, abs=0)


@pytest.fixture(scope="module")
def squared():
    return rm.trace((W + ridge) ** -2)


def test_a_closed_form_that_cancels(squared):
    # The moments of W⁻¹ give the series in the ridge: m₋₂ - 2λ·m₋₃.
    values, wanted = {gamma: 0.3, ridge: 1e-9}, 0.7**-3 - 2e-9 * 1.3 * 0.7**-5
    assert wanted == pytest.approx(2.9154519)
    for found in (
        squared.subs(values),
        squared.subs(gamma, 0.3).subs(ridge, 1e-9),
        squared.subs(ridge, 1e-9).subs(gamma, 0.3),
        squared.xreplace(values),
        squared.evalf(subs=values),
        squared.evalf().subs(values),
        (0.5 * squared + 1).subs(values) * 2 - 2,
        math.exp(log(squared).subs(values)),
        sqrt(squared).evalf(subs=values) ** 2,
        sympy.simplify(squared).subs(values),
        sympy.Matrix([squared]).subs(values)[0],
        pickle.loads(pickle.dumps(squared)).subs(values),
    ):
        assert float(found) == close(wanted)
    assert float(squared.subs({gamma: HALF, ridge: Rational(1, 10**200)})) == 8


@pytest.mark.parametrize("modules", [None, "numpy", "scipy", "math", "mpmath"])
def test_lambdify_where_a_closed_form_cancels(squared, modules):
    function = lambdify((gamma, ridge), squared, modules)
    assert function(0.5, 1e-8) == close(8 - 96e-8 + 1056e-16, 1e-14)
    assert function(0.5, 0) == 8 and function(0.5, 1e100) == close(1e-200)
    assert math.isnan(function(2, 0)) and math.isnan(function(-1, 1))


def test_mpmath_gets_its_working_precision(squared):
    with mpmath.workdps(60):
        found = lambdify(ridge, squared.subs(gamma, HALF), "mpmath")(mpmath.mpf(10) ** -25)
        assert abs(found - (8 - 96 * mpmath.mpf(10) ** -25 + 1056 * mpmath.mpf(10) ** -50)) < 1e-58


def test_arrays_agree_with_single_points(squared):
    function = lambdify((gamma, ridge), squared.diff(ridge))
    ratios, ridges = np.array([[0.3], [1], [2.5]]), np.append(np.logspace(-14, 14, 29), 0)
    singly = np.vectorize(function)(ratios, ridges)
    np.testing.assert_allclose(function(ratios, ridges), singly, rtol=1e-12)
    assert singly[0, -1] == close(-2 * 1.3 / 0.7**5) and np.isnan(singly[1:, -1]).all()


def test_equal_weights_are_no_zero_over_zero():
    value = rm.trace((W1 + b * W2).inv() * W2)
    assert value.subs(b, 1) == HALF
    assert lambdify(b, value)(np.linspace(0.1, 2, 20))[9] == close(0.5)


def test_equal_ridges_are_no_zero_over_zero():
    value, wanted = rm.trace((W1 + a).inv() * (W1 + b).inv()), rm.trace((W1 + b) ** -2)
    assert value.subs({a: 1.0, b: 1.0}) == close(0.348874687627165)
    assert value.subs({a: 1, b: 1}) == value.subs(a, 1).subs(b, 1) == wanted.subs(b, 1)
    assert sympy.simplify(value.subs(a, b) - wanted) == 0


def test_a_ridge_of_zero():
    value = rm.trace((W + ridge).inv())
    assert value.subs({gamma: HALF, ridge: 0}) == 2
    assert sympy.simplify(value.subs(ridge, 0) - 1 / (1 - gamma)) == 0
    assert value.subs(ridge, sympy.oo) == 0
    for steps in ([{gamma: 2, ridge: 0}], [{ridge: 0}, {gamma: 2}], [{gamma: 1}, {ridge: 0}]):
        with pytest.raises(rm.InputError, match="finite"):
            value.subs(steps[0]).subs(steps[-1])


def test_infinite_arguments():
    assert lambdify(x, guarded(sqrt(x**2 + x) - x))(np.inf) == 0.5
    assert np.isnan(lambdify(x, guarded(1 + log(x)))(np.inf))


def test_a_formula_that_is_one_symbol():
    data = rm.Gaussian("G", a * rm.n, rm.n)
    share = rm.trace(data.T * (data * data.T).inv() * data)
    assert share == a and share.subs(a, HALF) == HALF and sympy.Poly(share, a).degree() == 1
    assert np.isnan(lambdify(a, share)(2))
    assert rm.Wishart("W", share.as_expr()) == rm.Wishart("W", a)
    with pytest.raises(rm.InputError, match="cannot keep that condition"):
        rm.Wishart("W", share)
    for formula in share, 2 * share, pickle.loads(pickle.dumps(share)):
        with pytest.raises(rm.InputError, match="spectrum"):
            formula.subs(a, 2)


def test_a_limit_that_depends_on_the_direction_is_refused():
    with pytest.raises(rm.InputError, match="0/0"):
        guarded(a / (a + b)).subs({a: 0, b: 0})


def test_an_inverse_that_does_not_exist():
    value = rm.trace(W.inv())
    for formula in value, 2 * value + 1, value.diff(gamma), log(value), sympy.factor(value):
        with pytest.raises(rm.InputError, match="0 outside the spectrum of W, but got gamma = 2"):
            formula.subs(gamma, 2)
    curve = lambdify(gamma, value)(np.linspace(-1, 2, 13))
    assert np.isnan(curve).tolist() == [True] * 4 + [False] * 4 + [True] * 5


def test_the_other_side_of_the_spectrum():
    value = rm.trace((W + ridge).inv())
    assert value.subs({gamma: 0.5, ridge: -5}) == close((math.sqrt(10.25) - 4.5) / 5)
    with pytest.raises(rm.InputError, match="real"):
        value.subs({gamma: 0.5, ridge: -2 + 1j})
    with pytest.raises(rm.SymrmError, match="spectrum"):
        value.subs({gamma: 0.5, ridge: -1})


def test_weingarten_functions_in_small_dimensions():
    value = rm.weingarten([2, 1, 1], d)
    assert (2 * value).subs(d, 2) / 2 == Rational(1, 180)
    wanted = [float(rm.weingarten([2, 1, 1], size)) for size in range(1, 12)]
    assert lambdify(d, value)(np.arange(1, 12)) == close(wanted)
    # E|u₁₁|⁴ = 2/(d(d + 1)), though each term has a pole at d = 1.
    assert (2 * rm.weingarten([1, 1], d) + 2 * rm.weingarten([2], d)).subs(d, 1) == 1


def test_results_do_not_come_from_the_cache_of_the_plain_formula():
    value, plain = rm.trace(W.inv()), 1 / (1 - gamma)
    assert (3 * sympy.sin(plain)).subs(gamma, 2) == -3 * sympy.sin(1)
    with pytest.raises(rm.InputError):
        (3 * sympy.sin(value)).subs(gamma, 2)
    assert (3 * sympy.sin(plain)).subs(gamma, 2) == -3 * sympy.sin(1)


@pytest.mark.parametrize(
    "action",
    [
        str,
        sympy.srepr,
        sympy.latex,
        sympy.pretty,
        sympy.ccode,
        sympy.simplify,
        sympy.factor,
        sympy.expand,
        sympy.apart,
        sympy.cancel,
        sympy.fraction,
        lambda v: v.diff(gamma, 2),
        lambda v: v.series(gamma, 0, 3),
        lambda v: sympy.limit(v, gamma, sympy.oo),
        lambda v: sympy.solve(v + 1, gamma),
        lambda v: sympy.integrate(v, gamma),
        lambda v: (v.func, v.args, v.free_symbols, v.equals(1), isinstance(v, sympy.Pow)),
        lambda v: sympy.Matrix([1, 2]) * v,
    ],
)
def test_algebra_is_that_of_the_plain_formula(action):
    assert action(rm.trace(W.inv())) == action(1 / (1 - gamma))


def test_formulas_of_laws():
    law = rm.MarchenkoPastur(gamma)
    assert law.support()[0][0].subs(gamma, 1 + 1e-12) == close(0.25e-24, 1e-11)
    assert rm.Semicircle().stieltjes(x).subs(x, -1e12) == close(1e-12)
    assert lambdify((gamma, x), law.pdf(x))(0.25, [-1, 1]) == close([0, math.sqrt(15) / 2 / np.pi])
    assert law.pdf(x).subs({gamma: 1, x: 0}) == sympy.oo  # a hard edge
    assert rm.Arcsine(-a, a).pdf(x).subs(x, a).subs(a, 2) == sympy.oo
    inverse_mean = law.pushforward(lambda t: 1 / t).moments(1)[0]
    assert inverse_mean.subs(gamma, HALF) == 2
    for formula, values in [
        (inverse_mean, {gamma: 2}),
        (law.atoms()[0], {gamma: -1}),
        (rm.Discrete([0, 2], [1 - a, a]).moments(1)[0], {a: 2}),
        (rm.KestenMcKay(a).stieltjes(x), {a: HALF, x: 9}),
    ]:
        with pytest.raises(rm.InputError, match="needs"):
            formula.subs(values)


def test_the_transform_of_an_inverse_below_the_axis():
    law = rm.MarchenkoPastur(gamma).pushforward(lambda t: 1 / (t + a))
    wanted = rm.MarchenkoPastur(0.5).expect(lambda t: 1 / (1 / (t + 1) - 5 + 0.2j))
    assert complex(law.stieltjes(x).subs({gamma: 0.5, a: 1, x: 5 - 0.2j})) == close(wanted, 1e-10)


def test_formulas_of_risks_and_spikes():
    risk = rm.ridge_risk(gamma, ridge, noise=a).total
    ratios = np.linspace(0.25, 3, 12)
    for noise in 0, 1:
        found = lambdify((gamma, ridge, a), risk)(ratios, 0, noise)
        assert found == pytest.approx(rm.ridge_risk(ratios, noise=noise).total)
    assert risk.subs(ridge, 0).subs(gamma, 1).subs(a, 1) == sympy.oo
    for formula in risk.diff(ridge), rm.ridge_risk(gamma).total.diff(gamma):
        assert np.isnan(lambdify((gamma, ridge, a), formula)(1, 0, 1))  # no slope at the peak
    assert rm.spike(1 + a, gamma).overlap.subs({a: 0.5 + 1e-13, gamma: 0.25}) == close(8e-13 / 3)
    assert (
        rm.spike(a, gamma, [1, 2]).position.subs({a: 3, gamma: 1})
        == rm.spike(3, 1, [1, 2]).position
    )
    for formula in rm.spike_from_outlier(x, 1).eigenvalue, risk.subs({gamma: -x, ridge: 1, a: 1}):
        with pytest.raises(rm.InputError):
            formula.subs(x, 1)


def test_expectations_keep_their_condition():
    value = 2 * rm.expected_trace(W.inv()) + 1
    assert value.subs({gamma: 0.5, rm.n: 10}) == close(49 / 9)
    assert np.isnan(lambdify((gamma, rm.n), value)([0.5, 2], [1, 10])).all()


@pytest.mark.parametrize("name", ["doit", "cancel", "together", "radsimp", "ratsimp", "powsimp"])
def test_each_rewriting_method_keeps_the_guard(squared, name):
    rewritten = getattr(squared, name)()
    assert rewritten == getattr(squared.as_expr(), name)()
    assert rewritten.subs({gamma: 0.5, ridge: 1e-12}) == close(8 - 96e-12)


def test_replace_puts_numbers_in_as_subs_does(squared):
    assert squared.replace(ridge, 1e-12).replace(gamma, 0.5) == close(8 - 96e-12)


def test_an_array_of_one_number_is_read_as_that_number(squared):
    narrow = squared.subs({gamma: np.array(0.3, np.float32), ridge: 0})
    assert narrow == close(1 / 0.7**3)
    with pytest.raises(rm.InputError, match="masked"):
        squared.subs(gamma, np.ma.array(0.3, mask=True))


def test_a_formula_that_becomes_a_number_keeps_its_other_cases():
    at_zero = rm.MarchenkoPastur(gamma).pdf(x).subs(x, 0)
    assert [at_zero.subs(gamma, value) for value in (HALF, 1, 2)] == [0, sympy.oo, 0]
    assert "density" in sympy.latex(at_zero)


@pytest.mark.parametrize("rewrite", [sympy.simplify, sympy.expand, sympy.factor])
def test_a_condition_that_is_no_longer_shown_still_holds(rewrite):
    value = rewrite(rm.expected_trace(W1.inv() ** 2))
    assert "if" not in str(value)
    assert value.subs(rm.n, 4) == Rational(112, 3)
    with pytest.raises(rm.InputError, match="condition"):
        value.subs(rm.n, 2)  # the bare formula is −24 there


def test_the_imaginary_part_of_a_transform_keeps_the_guard():
    # Far away S(z) = -1/z, so Im S(x + ia) = a/x².
    height = sympy.im(rm.MarchenkoPastur(HALF).stieltjes(x + sympy.I * a))
    assert height.subs({x: 1e15, a: 1}) == close(1e-30)
    assert lambdify((x, a), height)(1, 1e-20) == close(math.sqrt(7) / 2)


def test_an_expectation_keeps_the_guard_of_its_formula():
    first, second = (rm.trace((W1 + ridge) ** -power) for power in (1, 2))
    assert rm.Discrete([1e-12]).expect(second) == close(8 - 96e-12)
    assert float(rm.Discrete([1e-30]).expect(2.5 * second, dps=20)) == close(20)
    assert rm.Discrete([-5]).expect(first) == close(rm.MarchenkoPastur(HALF).stieltjes(5))
    with pytest.raises(rm.SymrmError):
        rm.Discrete([-1]).expect(first)


def test_a_closed_form_found_by_doit_gives_exact_values():
    population = rm.Invariant("S", [1, b])
    value = (2 * rm.trace((population * W + ridge).inv())).subs(b, 1).doit()
    assert value.subs({gamma: 1, ridge: 1}).expand() == sqrt(5) - 1
