"""Several fixed matrices, against sums over their entries and against routes without them."""

import random

import numpy as np
import pytest
import sympy
from scipy.optimize import fixed_point

import symrm as rm
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.second_order.contours.integrals import by_contours
from symrm.limits.table import PLANNER

P, RNG, n = 12, np.random.default_rng(3), rm.n
a, b = (x @ x.T / (2 * P) for x in RNG.standard_normal((2, P, 2 * P)))
A, B, X = rm.Fixed("A", a), rm.Fixed("B", b), rm.Wigner("X", P)
W = rm.Wishart("W", 0.5, size=P)


def table(*matrices, kurtosis=0):
    found = rm.fluctuations(*matrices, kurtosis=kurtosis)
    return np.array([np.atleast_1d(found.shift), *found.covariance], dtype=float)


def test_the_kurtosis_counts_by_the_diagonals():
    # Tr A·W is a sum of 2P independent quadratic forms, each divided by 2P.
    expected = [[np.trace(x @ y) + np.diag(x) @ np.diag(y) for y in (a, b)] for x in (a, b)]
    assert table(A * W, B * W, kurtosis=2)[1:] == pytest.approx(np.array(expected) / P)


def test_a_function_beside_two_diagonals_is_its_series_in_blocks():
    Y, D, E = rm.Wigner("Y"), rm.Diagonal("D", [1, 3], n), rm.Diagonal("E", [0, 1, 2], n)
    small = (Y + D) / 1000
    series = table((small + small**2 / 2 + small**3 / 6) * E)
    assert table(small.exp() * E) == pytest.approx(series, rel=1e-4)


@pytest.mark.parametrize("e", [[0, 3], [0, 1, 3]], ids=["in blocks", "uncut"])
def test_diagonals_agree_with_dense_matrices(e):
    def both(first, second):
        return table((first * W * first + X + second + 3).log(), kurtosis=1)

    d = [1, 2]
    dense = (rm.Fixed(x, np.diag(np.repeat(y, P // len(y)))) for x, y in (("D", d), ("E", e)))
    assert both(*dense) == pytest.approx(both(rm.Diagonal("D", d, P), rm.Diagonal("E", e, P)))


def test_a_doubly_correlated_channel():
    # The variance is -log(1 - ρ²·the two mean squares), at the solution of two scalar equations.
    r, t = np.linalg.eigvalsh(a), np.linalg.eigvalsh(b)
    own = fixed_point(
        lambda x: np.mean([r / (1 + 5 * x[1] * r), t / (1 + 5 * x[0] * t)], 1), [1, 1]
    )
    squares = np.mean((r / (1 + 5 * own[1] * r)) ** 2) * np.mean((t / (1 + 5 * own[0] * t)) ** 2)
    channel = A.sqrt() * rm.Gaussian("Z", P, P, field="complex") * B.sqrt() / sympy.sqrt(P)
    found = table((1 + 5 * channel * channel.H).log())
    assert found.ravel() == pytest.approx([0, -np.log(1 - 25 * squares)])


def test_a_rotated_fixed_matrix_is_an_invariant_one():
    rotation, invariant = rm.Haar("U", P), rm.Invariant("I", np.linalg.eigvalsh(b), P)
    assert table((A + rotation * B * rotation.T + 1).log()) == pytest.approx(
        table((A + invariant + 1).log())
    )


def test_a_weighted_resolvent_agrees_with_the_ellipse():
    sample = A.sqrt() * W * A.sqrt()
    at_pole = table(B * sample * (sample + 4) ** -2)
    # With an absolute value, the same function is no longer seen to be rational.
    assert at_pole == pytest.approx(table(B * sample * abs(sample + 4) ** -2), rel=1e-6)


def test_the_variance_term_of_ridge_regression():
    sample = A.sqrt() * W * A.sqrt()
    R = (sample + 0.01).inv()
    # The first product is far smaller than its factors, and those in the second are not.
    assert table(R * sample * B) == pytest.approx(table(-0.01 * R * B), rel=1e-8)


def test_the_variance_term_with_a_tiny_ridge():
    data = A.sqrt() * rm.Gaussian("Z", P, 2 * P)
    sample = data * data.T / (2 * P)
    ridgeless = table(sample.inv() * B)
    assert table((sample + 1e-9) ** -2 * sample * B) == pytest.approx(ridgeless, rel=1e-6)


def test_a_weighted_resolvent_with_a_large_ridge():
    # It is -Tr W·B/ridge², up to a constant and a share of 1/ridge.
    variance = table(1e12 * (W + A + 1e6).inv() * B)[1, 0]
    assert variance == pytest.approx(np.trace(b @ b) / P, rel=1e-4)


def test_a_term_of_rank_one_counts():
    v = rm.Fixed("v", np.ones(64) / 8)
    found = rm.fluctuations((rm.Wigner("X", 64) + 3 * v * v.T) ** 2)
    # It is Tr X² + 6·v*Xv + 9.
    assert (found.at().mean(), found.at().var()) == pytest.approx((64 + 1 + 9, 4 + 72 / 64))


@pytest.mark.parametrize(
    ("matrix", "reason"),
    [
        (X + rm.Fixed("K", size=P) * A, "entries of K"),
        ((A * X * A + B).inv(), "bounded inverses"),
        (rm.Wigner("X") + rm.Gaussian("u", n, 1) * rm.Gaussian("u", n, 1).T / n, "fixed size 1"),
    ],
    ids=range(3),
)
def test_refusals(matrix, reason):
    with pytest.raises(rm.SymrmError, match=reason):
        rm.fluctuations(matrix)


@pytest.mark.parametrize("seed", range(6))
def test_words_agree_with_contours(seed):
    rng, draws = random.Random(seed), np.random.default_rng(seed).standard_normal((4, 6, 6)) / 3
    C, K = rm.Fixed("C", draws[0] + 1), rm.Fixed("K", draws[1] + 1j * draws[2])
    D, J = rm.Diagonal("D", [1, 2, 4], 6), rm.Fixed("J", draws[3][:, :3])
    G, kurtosis = rm.Gaussian("G", 6, 3) / sympy.sqrt(6), int(seed not in (1, 2))
    kinds = [rm.Wigner("Z", 6, field="complex"), rm.Haar("U", 6), rm.Invariant("S", [0, 1], 6)]
    kinds += [rm.Gaussian("H", 6, 6, field="complex") / 2, G * J.T, G * G.T]
    x = kinds[seed]
    first, second = (
        a * x * b * x.H + c * x
        for a, b, c in (rng.sample([C, C.T, K, K.H, D], 3) for _ in range(2))
    )
    found = rm.fluctuations(first, second, kurtosis=kurtosis)
    expected = by_contours(limits_with_fixed(first, second), sympy.S(kurtosis), PLANNER)
    assert np.array([found.shift, *found.covariance], complex) == pytest.approx(
        np.array([expected.shifts, *expected.covariances], complex), rel=1e-7, abs=1e-7
    )
