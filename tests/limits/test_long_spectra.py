"""Floats do not wait for an exact fraction of thousands of digits, and refusals come at once."""

import math

import numpy as np
import pytest
import sympy

import symrm as rm


def test_a_polynomial_of_high_degree_in_a_long_spectrum():
    eigenvalues = 1 / np.arange(1.0, 1001)
    S, X = rm.Invariant("S", eigenvalues), rm.Wigner("X")
    value = rm.trace(S**5 * X * S**6 * X)
    assert isinstance(value, rm.LimitTrace)
    assert float(value) == pytest.approx(np.mean(eigenvalues**5) * np.mean(eigenvalues**6), 1e-13)
    assert value.doit() == rm.trace(S**5) * rm.trace(S**6)


def test_too_many_moments_are_refused():
    W, X = rm.Wishart("W", 1), rm.Wigner("X")
    law = rm.law((W + rm.Invariant("S", [1, 2, 5]) + 1).inv() + X * W * X)
    with pytest.raises(rm.SizeLimitError, match="1,000 as the order"):
        law.moments(1000)


def test_copies_of_a_residual_layer_are_one_factor():
    depth = 100
    layers = (1 + rm.Gaussian(f"G{k}", rm.n, rm.n) / sympy.sqrt(depth * rm.n) for k in range(depth))
    J = math.prod(layers)
    law, s = rm.law(J * J.T), sympy.Rational(1, depth)
    # Means multiply, and relative variances add.
    mean, spread = (1 + s) ** depth, depth * (2 * s + s**2) / (1 + s) ** 2
    assert law.moments(2) == [mean, mean**2 * (1 + spread)]
    assert len(law.product_form.laws) <= 2  # the innermost layer is F·F*, and the others are F*·F


def test_a_long_product_without_a_real_spectrum_is_refused():
    with pytest.raises(rm.NotALawError, match="self-adjoint"):
        rm.law(math.prod(rm.Wishart(f"W{k}", 0.5) for k in range(100)))


def test_nested_inverses_get_their_atoms_from_their_parts():
    M = rm.Invariant("A", rm.Discrete([1, 2], [0.9, 0.1]))
    position = sympy.S.One
    for k in range(12):
        M, position = (M + rm.Wishart(f"W{k}", 20) + 1).inv(), 1 / (position + 1)
    assert rm.law(M).atoms() == {position: sympy.Rational(9, 10) - sympy.Rational(12, 20)}


def test_the_resolvent_of_a_long_sum_has_its_closed_form():
    total = sum(rm.Wishart(f"W{k}", 0.5) for k in range(300))
    value = rm.trace((total + 1).inv())
    # The sum is 300 times a Wishart matrix of ratio 1/600.
    assert sympy.expand(value**2 / 2 + sympy.Rational(601, 2) * value - 1) == 0
    ridge = sympy.Symbol("lambda", positive=True)
    formula = rm.trace((total + ridge).inv())
    assert sympy.expand(formula.subs(ridge, 1) - value) == 0
    assert float(formula.subs(ridge, 1e-9)) == pytest.approx(2 / 599, rel=1e-10)


def test_the_resolvent_of_a_deep_product_against_its_s_transform():
    J = math.prod(rm.Gaussian(f"G{k}", rm.n, rm.n) / sympy.sqrt(rm.n) for k in range(60))
    C, X = J * J.T, rm.Wigner("X")
    g = float(rm.trace((C + 1).inv()))
    assert g**61 + g == pytest.approx(1, rel=1e-13)
    assert float(rm.trace(C * (C + 1).inv() * X**2)) == pytest.approx(1 - g, rel=1e-13)


def test_a_part_that_recurs_outside_its_inverse_is_not_replaced():
    X, Y = rm.Wigner("X"), rm.Wigner("Y")
    P = X * Y + Y * X
    R = (P**4 + 1).inv()
    assert "large parts" in rm.explain(R, "trace").rules
    assert "large parts" not in rm.explain(R * X * Y, "trace").rules
    assert float(rm.trace(R)) == pytest.approx(rm.law(P).expect(lambda t: 1 / (t**4 + 1)), 1e-10)
    assert float(rm.trace(R * P**3 * X * Y)) == pytest.approx((1 - float(rm.trace(R))) / 2, 1e-12)


def test_a_part_is_not_replaced_where_its_law_costs_more_than_the_inverse():
    W, S = rm.Wishart("W", 0.5), rm.Invariant("S", [1, 2, 4])
    for part in (W * S * W * S * W + W, W**4 + S, (W * S) ** 4 * W + W * S * W):
        assert "large parts" not in rm.explain((part + 1).inv(), "trace").rules


def test_a_long_sum_of_copies_is_a_free_power():
    pairs = [(rm.Wigner(f"X{k}"), rm.Wigner(f"Y{k}")) for k in range(100)]
    law = rm.law(sum(X * Y + Y * X for X, Y in pairs))
    poisson = rm.FreePoisson(200, rm.Discrete([-1, 1]))  # XY + YX is a difference of free squares
    assert law.pdf(3) == pytest.approx(poisson.pdf(3), rel=1e-10)


def test_high_moments_of_an_inverse_come_from_the_transform():
    W, X, A = rm.Wishart("W", 0.5), rm.Wigner("X"), rm.Invariant("A", [1, 2, 5])
    matrix = (W + A + 1).inv() + X * W * X
    moments = rm.law(matrix).moments(30)
    assert float(moments[6]) == pytest.approx(float(rm.trace(matrix**7)), rel=1e-13)
    assert float(moments[29]) == pytest.approx(rm.law(matrix).expect(lambda t: t**30), rel=1e-9)


def test_exact_moments_of_millions_of_digits_are_refused_at_once():
    with pytest.raises(rm.SizeLimitError, match="bits"):
        rm.Discrete(1 / np.arange(1.0, 1001)).moments(300)
    x = sympy.Rational(1, 10**400)  # a few long fractions add up quickly
    assert rm.Discrete([x, 1]).moments(280)[-1] == (1 + x**280) / 2


def test_distillation_with_a_power_law_against_one_function():
    S = rm.Invariant("S", 1 / np.arange(1.0, 1001))
    C = S.sqrt() * rm.Wishart("W", 0.5) * S.sqrt()
    kept = C * (C + 0.001).inv()
    one, other = (
        rm.trace(kept**3 * S * kept**3),
        rm.trace(C.function(lambda t: (t / (t + 0.001)) ** 6) * S),
    )
    assert float(one) == pytest.approx(float(other), rel=1e-10)


def test_many_steps_on_fresh_data_against_their_recursion():
    t, steps = np.array([1.0, 2, 4]), 60
    S = rm.Invariant("S", [1, 2, 4])
    E = math.prod(1 - S.sqrt() * rm.Wishart(f"W{k}", 2) * S.sqrt() / 10 for k in range(steps))
    f = t  # a step averages (1 − C/10)·f(S)·(1 − C/10) to another function of S
    for _ in range(steps):
        f = (1 - t / 10) ** 2 * f + 2 * t * np.mean(t * f) / 100
    assert float(rm.trace(E.T * S * E)) == pytest.approx(f.mean(), rel=1e-12)


def test_the_kernel_of_a_pooled_covariance_with_a_long_spectrum():
    S = rm.Invariant("S", np.arange(1.0, 1001) ** -1.5)
    pooled = S.sqrt() * rm.Wishart("V", 4) * S.sqrt() + rm.Wishart("W", 4)
    with pytest.raises(rm.NotALawError, match="atom of mass 1/2 at 0"):
        rm.trace(pooled.inv() * S)


def test_the_ridgeless_bias_of_pooled_data_against_its_two_equations():
    t, ridge = np.array([1.0, 2, 4]), sympy.Symbol("lambda", positive=True)
    S = rm.Invariant("S", [1, 2, 4])
    pooled = S.sqrt() * rm.Wishart("V", 4) * S.sqrt() + rm.Wishart("W", 3)
    bias = sympy.limit(ridge * rm.trace((pooled + ridge).inv() * S), ridge, 0)
    # The projection on the kernel acts as (1 + aS + b)⁻¹, where each source takes up its own rank.
    a = b = 1.0
    for _ in range(200):
        kernel = 1 / (1 + a * t + b)
        a, b = 1 / (4 * np.mean(t * kernel)), 1 / (3 * np.mean(kernel))
    assert float(bias) == pytest.approx(np.mean(t * kernel), rel=1e-13)


@pytest.mark.parametrize("side", [2, 1j, 0])
def test_a_block_matrix_in_one_long_spectrum_has_only_atoms(side):
    t = 1 / np.arange(1.0, 101)
    B = rm.Invariant("B", t)
    matrix = rm.block([[(B + 1).inv(), side * B**2], [(side * B**2).H, 1]])
    small = np.array([[1 / (t + 1), side * t**2], [np.conj(side) * t**2, 1 + 0 * t]])
    values = np.sort(np.linalg.eigvalsh(small.transpose(2, 0, 1)).ravel())
    law = rm.law(matrix)
    atoms = sorted((float(x), mass) for x, mass in law.atoms().items())
    found = [x for x, mass in atoms for _ in range(200 * mass)]
    assert law.support() == [] and found == pytest.approx(values, rel=1e-12)
    assert law.cdf(0.9) == pytest.approx(np.mean(values <= 0.9), rel=1e-12)
    assert float(law.moments(2)[1]) == pytest.approx(np.mean(values**2), rel=1e-12)


def test_a_unitary_matrix_that_only_turns_a_block_drops_out():
    A, U, C = rm.Invariant("A", 1 / np.arange(1.0, 31)), rm.Haar("U"), rm.Invariant("C", [-1, 1])
    for matrix in (
        rm.block([[0, C / 2], [C / 2, A]]),
        rm.block([[A, U], [U.H, 1]]),
        rm.block([[0, A * C], [C * A, 1]]),
    ):
        sampled = np.sort(rm.eigenvalues(matrix, n=30, rng=0).ravel())
        assert sorted(map(float, rm.law(matrix).atoms())) == pytest.approx(sampled, abs=1e-12)
    assert "turned blocks" not in rm.explain(rm.block([[A, U], [U.H, A]])).rules
