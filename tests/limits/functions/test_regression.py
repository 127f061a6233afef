"""Principal component regression and gradient descent, against their scalar equations."""

import numpy as np
import pytest
import sympy
from scipy.integrate import quad

import symrm as rm

Sigma, W = rm.Invariant("Sigma", rm.Discrete([1, 2, 4])), rm.Wishart("W", 0.5)
C = Sigma.sqrt() * W * Sigma.sqrt()
t = sympy.Symbol("t", positive=True)


def test_the_variance_of_principal_component_regression():
    # Ledoit and Péché: an eigenvector at x sees Σ as x/|1 − γ − γ·x·S(x)|².
    law = rm.law(C)
    wanted, _ = quad(
        lambda x: law.pdf(x) / abs(0.5 - 0.5 * x * law.stieltjes(x)) ** 2,
        1,
        float(law.support()[-1][1]),
        epsabs=1e-11,
    )
    P = C.function(lambda x: x > t)
    as_written = rm.trace((P * C * P).pinv() * Sigma)
    as_one_function = rm.trace(C.function(lambda x: np.where(x > t, 1 / x, 0)) * Sigma)
    for value in as_written, as_one_function, rm.trace((P * C * P).subs(t, 1).pinv() * Sigma):
        assert float(value.subs(t, 1)) == pytest.approx(wanted, rel=1e-9)


def test_the_inverse_of_a_step_that_misses_the_spectrum():
    value = rm.trace((C.function(lambda x: x > 0.01) * C).inv() * Sigma)
    assert float(value) == pytest.approx(2, rel=1e-12)  # tr W⁻¹


def test_more_steps_than_a_power_can_hold():
    D = Sigma.sqrt() * rm.Wishart("V", 2) * Sigma.sqrt()
    steps = (1 - D / 30) ** 100_000
    # They leave the projection on the kernel, where κ = 2 gives κ²·df₂/(1 − γ·df₂) = 58/25.
    assert float(rm.trace(steps * Sigma * steps * Sigma)) == pytest.approx(58 / 25, rel=1e-12)


def test_a_product_that_repeats_is_a_power():
    period = (-C).exp() * Sigma
    wanted = rm.law(period).pdf(1.5) / 3
    for square in period * period, period**2:
        assert rm.law(square).pdf(2.25) == pytest.approx(wanted, rel=1e-10)


def test_a_long_word_of_resolvents_is_the_exact_trace():
    # With a case that never holds, the resolvent goes through the grid of poles.
    R = (C + 1).inv()
    g = C.function(lambda x: np.where(x > -1, 1 / (x + 1), 0))
    assert float(rm.trace(g * Sigma * g * Sigma**2 * g * Sigma)) == pytest.approx(
        float(rm.trace(R * Sigma * R * Sigma**2 * R * Sigma)), rel=1e-11
    )


def test_check_takes_a_trace_with_a_step_as_its_claim():
    matrix = rm.Wishart("W", 0.5).function(lambda x: x > 1) * Sigma
    assert rm.check(matrix, rm.trace(matrix), n=60, rng=0).passed


def test_a_high_moment_from_one_pencil():
    # With the function 1/t, behind a case that never holds, there is an exact value.
    X, Y = rm.Wigner("X"), rm.Wigner("Y")
    A = X + Y + 4
    found = rm.trace((X * A.function(lambda x: np.where(x > 0, 1 / x, 0)) * X) ** 4)
    assert float(found) == pytest.approx(float(rm.trace((X * A.inv() * X) ** 4)), rel=1e-11)


def test_the_equivalent_of_a_population_with_a_root():
    array = rm.deterministic_equivalent((C + 1).inv()).to_array(3)
    assert np.trace(array).real / 3 == pytest.approx(float(rm.trace((C + 1).inv())), rel=1e-12)


def test_moments_of_a_pseudo_inverse_on_both_sides_of_one():
    mean, second = rm.law(rm.Wishart("W", t).pinv()).moments(2)
    assert [mean.subs(t, 3), second.subs(t, 3)] == [sympy.Rational(1, 6), sympy.Rational(1, 8)]
    assert mean.subs(t, sympy.S.Half) == 2


def test_a_tied_root_beside_a_function():
    X, Y, A = rm.Wigner("X"), rm.Wigner("Y"), W + Sigma
    decay = (-W - Y).exp()
    found = rm.trace((A.sqrt() + X) * decay * (A.sqrt() + X))
    assert float(found) == pytest.approx(float(rm.trace(decay * (A + 1))), rel=1e-11)
    found = rm.trace(A.sqrt().inv() * decay)
    wanted = rm.trace(A.function(lambda x: np.where(x > 0.5, x**-0.5, 0)) * decay)
    assert float(found) == pytest.approx(float(wanted), rel=1e-11)


def test_the_slope_of_a_curve_in_time():
    flow = (-t * C).exp()
    value = rm.trace(flow * Sigma * flow * Sigma)
    step = sympy.Rational(1, 10**4)
    wanted = (float(value.subs(t, 1 + step)) - float(value.subs(t, 1 - step))) / float(2 * step)
    assert float(value.diff(t).subs(t, 1)) == pytest.approx(wanted, rel=1e-7)
    assert float(value.subs(t, t**2).diff(t).subs(t, 1)) == pytest.approx(2 * wanted, rel=1e-7)


def test_a_source_condition_on_data():
    def risk(S, C):
        return float(rm.trace(S**0.4 * (-C).exp() * S * (-C).exp()))

    S = rm.Diagonal("S", np.array([1.0, 2, 4]), 60)
    Z = rm.Gaussian("Z", 120, 60) * S.sqrt()
    assert risk(S, Z.T * Z / 120) == pytest.approx(risk(Sigma, C), rel=1e-10)


def test_a_slope_needs_the_function_itself_to_exist():
    shift = sympy.Symbol("s", real=True)
    slope = rm.trace((C + shift).log() * Sigma).diff(shift)
    wanted = float(rm.trace((C + 1).inv() * Sigma))
    assert float(slope.subs(shift, 1)) == pytest.approx(wanted, rel=1e-11)
    for derivative in slope, slope.diff(shift):
        with pytest.raises(rm.NotALawError, match="logarithm"):
            float(derivative.subs(shift, -50))


def test_a_long_flow_leaves_the_kernel():
    # Only the atom at 0 sees the function. Half of the dimensions are in the kernel.
    wide, other = rm.Wishart("W", 2), rm.Wigner("X")
    value = rm.trace((-(10**20) * wide).exp() * other * (-(10**20) * wide).exp() * other)
    assert float(value) == pytest.approx(1 / 4, rel=1e-11)
    assert abs(sympy.N(value, 20) - sympy.Rational(1, 4)) < 1e-19


def test_a_function_beside_the_white_part_of_its_argument():
    W, root = rm.Wishart("W", 0.5), rm.Wishart("V", 0.25).sqrt()  # the roots do not pair off
    product, rng = (-root * W * root).exp() * W, np.random.default_rng(0)
    draws = [np.trace(rm.sample(product, n=200, rng=rng)) / 200 for _ in range(5)]
    assert float(rm.trace(product)) == pytest.approx(np.mean(draws), abs=3e-3)
