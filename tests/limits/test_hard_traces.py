"""Traces that lose positivity when rewritten, have heavy tails, or repeat a factor."""

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from sympy import Rational

import symrm as rm
from symrm import n
from symrm.limits.planner import FORM_FOR_EQUATIONS, FORM_FOR_NUMBERS
from symrm.limits.table import PLANNER


def covariance(spectrum, ratio, name="W"):
    S = rm.Invariant("S", spectrum)
    return S, S.sqrt() * rm.Wishart(name, ratio) * S.sqrt()


def scaling_model(spectrum, samples, features):
    S = rm.Invariant("S", spectrum)
    Z, F = rm.Gaussian("Z", samples * n, n), rm.Gaussian("F", n, features * n)
    return F.T * S.sqrt() * Z.T * Z * S.sqrt() * F / (samples * features * n**2)


def test_a_positive_matrix_plus_a_ridge_has_an_inverse():
    K = scaling_model([1, 10], Rational(1, 2), Rational(1, 2))
    assert float(rm.trace((K + 0.1).inv())) == pytest.approx(1.4560104795114, rel=1e-12)
    assert rm.fixed_point_system((K + 0.1).inv()).equations


@pytest.mark.parametrize(
    ("atoms", "samples", "features", "ridge"), [(30, "1/2", "1/2", 1e-6), (100, "2", "1/4", 1e-3)]
)
def test_the_scaling_law_model_against_its_s_transform(atoms, samples, features, ridge):
    spectrum = np.arange(1, atoms + 1) ** -1.5
    a, b = Rational(samples), Rational(features)

    def degrees(kappa):
        return np.mean(spectrum / (spectrum + kappa))

    # The effective ridge κ solves λ = κ·(1 − df/a)·(1 − df/b), on the branch with df < a, b.
    def ridge_of(kappa):
        return kappa * max(1 - degrees(kappa) / a, 0) * max(1 - degrees(kappa) / b, 0)

    kappa = optimize.brentq(lambda k: float(ridge_of(k)) - ridge, 1e-12, 10, xtol=1e-300)
    value = rm.trace((scaling_model(spectrum, a, b) + ridge).inv())
    assert float(value) == pytest.approx(float(1 - degrees(kappa) / b) / ridge, rel=1e-9)


def test_only_equations_take_a_form_that_loses_positivity():
    inverse = (scaling_model([1, 10], 1, 1) * n**2 + 1).inv()
    forms = (PLANNER.form(question, inverse) for question in (FORM_FOR_NUMBERS, FORM_FOR_EQUATIONS))
    names = [[rule.name for rule, _ in form.steps] for form in forms]
    assert names == [["signed root letters"], ["absorbed roots in series"]]


@pytest.mark.parametrize(("tail", "ratio"), [(0.5, 2), (1.5, 0.5)])
def test_bounded_expressions_need_no_moments(tail, ratio):
    def mean(f):
        return integrate.quad(lambda u: f(u ** (-1 / tail)), 0, 1, epsabs=1e-13)[0]

    kappa = optimize.brentq(lambda k: k - 0.3 - ratio * k * mean(lambda s: s / (s + k)), 0.1, 1e3)
    first, second = (mean(lambda s, k=k: (s / (s + kappa)) ** k) for k in (1, 2))
    S, C = covariance(rm.from_scipy(stats.pareto(tail)), ratio)
    R = (C + 0.3).inv()
    values = [float(rm.trace(x)) for x in (C * R, S * R, S * R * C * R)]
    expected = [first, kappa * first / 0.3, second / (1 - ratio * second)]
    assert values == pytest.approx(expected, rel=1e-10)


def test_a_cauchy_matrix_beside_its_resolvent():
    A, X = rm.Invariant("A", rm.Cauchy()), rm.Wigner("X")
    # Inside the resolvent A acts as i, so S = i(√2 − 1); tr X·R is −S², and (A + X + i)·R is 1.
    assert complex(rm.trace(A * (A + X + 1j).inv())) == pytest.approx(2**0.5 - 1, rel=1e-14)
    with pytest.raises(rm.NoMomentsError):
        rm.trace(A * (X + 3).inv())


def test_twenty_steps_of_gradient_descent():
    S, C = covariance([1, 2, 4], 0.5)
    E = (1 - C / 10) ** 20
    value = rm.trace(E * S * E * S)
    assert float(value) == pytest.approx(0.1558796480916, rel=1e-12)
    exact = value.doit()
    assert exact.is_Rational
    assert float(exact) == pytest.approx(0.1558796480916, rel=1e-12)


def test_rounds_of_distillation_against_the_law():
    _, C = covariance([1, 2, 4], 0.5)
    kept = (C * (C + 0.3).inv()) ** 7
    expected = rm.law(C).expect(lambda t: (1 - (t / (t + 0.3)) ** 7) ** 2 * t)
    assert float(rm.trace((1 - kept) * C * (1 - kept))) == pytest.approx(expected, rel=1e-11)


def test_generations_on_fresh_data_multiply_their_means():
    # Given S the generations are independent, and each has the mean S/(S + κ).
    spectrum, kept = np.array([1, 2, 4]), 1
    for k in range(10):
        S, C = covariance(spectrum, 0.5, f"W{k}")
        kept = C * (C + 0.3).inv() * kept
    kappa = optimize.brentq(
        lambda k: k - 0.3 - k * np.mean(spectrum / (spectrum + k)) / 2, 0.1, 9, xtol=1e-15
    )
    expected = np.mean(spectrum * (spectrum / (spectrum + kappa)) ** 10)
    assert float(rm.trace(S * kept)) == pytest.approx(expected, rel=1e-12)


def retraining_risk(t, masses, generations, ridge):
    """At ratio 1/2, a generation averages P·f(S)·P to another function of S."""
    kappa = optimize.brentq(
        lambda k: k - ridge - k * masses @ (t / (t + k)) / 2, ridge, 9, xtol=1e-18, rtol=1e-15
    )
    kept, noise, f = t / (t + kappa), t / (t + kappa) ** 2, t
    for _ in range(generations):
        f = kept**2 * f + kappa**2 * noise * (masses @ (f * noise)) / (2 - masses @ kept**2)
    return masses @ (f - 2 * t * kept**generations + t)


NODES, WEIGHTS = special.roots_sh_legendre(200)
POWER_LAW = 1 / np.arange(1, 201)


@pytest.mark.parametrize(
    ("law", "points", "masses", "generations", "ridge"),
    [
        ([1, 2, 4], [1, 2, 4], [1 / 3] * 3, 50, 0.3),
        ([0, 1, 3], [0, 1, 3], [1 / 3] * 3, 3, 0.1),
        (POWER_LAW, POWER_LAW, [1 / 200] * 200, 8, 0.001),
        (stats.uniform(1, 1), 1 + NODES, WEIGHTS, 10, 0.3),
        (stats.pareto(1.5), NODES**-2, 3 * NODES**2 * WEIGHTS, 8, 0.3),
    ],
)
def test_the_risk_after_many_generations(law, points, masses, generations, ridge):
    law, kept = rm.from_scipy(law) if hasattr(law, "pdf") else law, 1
    for k in range(generations):
        S, C = covariance(law, 0.5, f"W{k}")
        kept = C * (C + ridge).inv() * kept
    expected = retraining_risk(np.array(points), np.array(masses), generations, ridge)
    assert float(rm.trace((kept - 1).T * S * (kept - 1))) == pytest.approx(expected, rel=1e-11)


def test_a_tiny_ridge_in_a_long_word_sees_the_edge_of_a_density():
    S, ridge = rm.Invariant("S", rm.from_scipy(stats.uniform())), Rational(1, 10**100)
    word = S
    for X in (rm.Wigner(f"X{k}") for k in range(6)):
        word = S * X * word * X * S
    # The word averages to S²/(2·3⁵), and both t² and λ·t²/(t + λ)⁴ integrate to 1/3.
    value = rm.trace((1 + ridge * (S + ridge) ** -4) * word)
    assert float(value) == pytest.approx(1 / 3**6, rel=1e-14)


def test_the_scale_of_a_law_with_tied_roots_comes_out():
    W, D = rm.Wishart("W", 1.6), rm.Invariant("D", [1, 2.5, 6])
    (edges,) = rm.law(1e9 * ((W + D).sqrt() + W)).support()
    without_the_factor = [1.045792371076, 8.027639138321]
    assert [float(x) / 1e9 for x in edges] == pytest.approx(without_the_factor, rel=1e-11)


def test_tiny_ridges_beside_a_power_law_and_a_kernel():
    # The large inverse acts on the kernel of C alone, so the trace goes as 1/ridge.
    S, C = covariance([0, 1], 4)
    B = rm.Invariant("B", np.arange(1.0, 1001) ** -1.5)
    one, other = (
        ridge * float(rm.trace((C + ridge).inv() * S * (C + B + 1e-4).inv()))
        for ridge in (1e-6, 1e-7)
    )
    assert one == pytest.approx(other, rel=1e-5)
