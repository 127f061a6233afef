"""Functions times matrices, Haar matrices beside others, and kinks, against exact routes."""

import numpy as np
import pytest
import sympy
from scipy.special import iv

import symrm as rm
from symrm.limits.scaling import limit_expressions
from symrm.limits.second_order.contours.integrals import by_contours
from symrm.limits.table import PLANNER

n, t = rm.n, sympy.Symbol("t")
X, Y, Z = rm.Wigner("X"), rm.Wigner("Y"), rm.Wigner("Z", field="complex")
U, C = rm.Haar("U"), rm.Haar("C", field="complex")
W, S = rm.Wishart("W", 0.5), rm.Invariant("S", [1, 2, 3, 4, 6])


def table(*matrices, kurtosis=0):
    found = rm.fluctuations(*matrices, kurtosis=kurtosis)
    return np.array([np.atleast_1d(found.shift), *found.covariance], dtype=complex)


def in_floats(*matrices, kurtosis=0):
    parts = [limit_expressions(matrix)[matrix] for matrix in matrices]
    found = by_contours(parts, sympy.S(kurtosis), PLANNER)
    return np.array([found.shifts, *found.covariances], dtype=complex)


@pytest.mark.parametrize(
    "matrices",
    [((U + U.T + X) ** 4, U * U), ((C + C.H + X) ** 4, C**2), ((X + U * X * U.T) ** 4,)],
    ids=str,
)
def test_three_reflections_fluctuate_as_a_haar_matrix(matrices):
    assert in_floats(*matrices) == pytest.approx(table(*matrices), rel=1e-9, abs=1e-8)


@pytest.mark.parametrize("haar", [U, C], ids=["real", "complex"])
def test_a_truncated_haar_matrix_agrees_with_words(haar):
    first = rm.block([[rm.Identity(n / 4), 0], [0, 0 * rm.Identity(3 * n / 4)]])
    # Only the spectrum of the projection counts, and the words of an invariant one are exact.
    cut, whole = (table(x * haar * x * haar.H) for x in (first, rm.Invariant("P", [1, 0, 0, 0])))
    assert cut == pytest.approx(whole, abs=1e-10)


def test_a_cut_projection_is_that_on_gaussian_vectors():
    data = rm.Gaussian("D", n, n / 3)
    steps = rm.block([[rm.Identity(n / 4), 0], [0, 3 * rm.Identity(3 * n / 4)]])
    projections = rm.Invariant("P", [0, 0, 1]), data * (data.T * data).inv() * data.T
    invariant, gaussian = (table((x + steps + X) ** 4) for x in projections)
    assert invariant == pytest.approx(gaussian, rel=1e-9)


def test_a_function_times_a_matrix():
    # Given X, Tr f(X)·Y is normal with the variance 2 tr f(X)².
    assert table(X.exp() * Y).ravel() == pytest.approx([0, iv(1, 4)], rel=1e-9)
    assert table(X.function(t**3 + t) * Y * X, kurtosis=1) == pytest.approx(
        table((X**3 + X) * Y * X, kurtosis=1), rel=1e-8
    )


def test_the_atoms_count_beside_another_matrix():
    wide = rm.Wishart("W", 4)
    # Its kernel has the share 3/4, so the projection onto that has the variance 2·3/4 against Y.
    kernel = wide.function(sympy.Piecewise((1, t < 0.5), (0, True)))
    assert table(kernel * Y).ravel() == pytest.approx([0, 1.5], abs=1e-8)


def test_a_population_times_a_resolvent():
    sample = S.sqrt() * W * S.sqrt()
    # Both are Tr (W + 1/S)⁻¹.
    assert table(S * (sample + 1).inv()) == pytest.approx(table((W + S.inv()).inv()), rel=1e-8)
    assert rm.fluctuations(S * sample**2).variance == rm.fluctuations(S**2 * W * S * W).variance


def test_kinks_of_several_matrices():
    assert in_floats(abs(X + Y)).ravel() == pytest.approx(
        [np.sqrt(2) * (1 - 2 / np.pi), 16 / np.pi**2]
    )
    # Kinks in different arguments are correlated too, and so is a smooth function.
    both = abs(X), (-2 * X).function(sympy.Max(t - 1, 0)), X.exp()
    assert in_floats(*both, kurtosis=1) == pytest.approx(table(*both, kurtosis=1), rel=1e-7)


def test_the_edge_beside_a_haar_matrix():
    top = rm.largest_eigenvalue_law(X + U * X * U.T, n=1000)
    assert (top.beta, float(top.location), float(top.scale)) == pytest.approx(
        (1, 8**0.5, 2**0.5 / 100)
    )
