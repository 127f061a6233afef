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


def test_too_many_moments_are_refused_before_the_first():
    W, X = rm.Wishart("W", 1), rm.Wigner("X")
    law = rm.law((W + rm.Invariant("S", [1, 2, 5]) + 1).inv() + X * W * X)
    with pytest.raises(rm.SizeLimitError, match="601 as the number of rows"):
        law.moments(100)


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
