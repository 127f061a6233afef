"""Where a Brown measure is hard to find, the answer is right or refused."""

import numpy as np
import pytest
import sympy
from sympy import I

import symrm as rm

X, Y, U, V = rm.Wigner("X"), rm.Wigner("Y"), rm.Haar("U"), rm.Haar("V")
G, W = rm.Gaussian("G") / sympy.sqrt(rm.n), rm.Wishart("W", 0.5)


@pytest.mark.parametrize(
    "matrix", [G + I * G.T, G + sympy.exp(I) * G.T, X * Y + I * Y * X], ids=str
)
def test_a_turned_self_adjoint_matrix_lies_on_a_line(matrix):
    with pytest.raises(rm.UnsupportedError, match="lies on a line"):
        rm.brown_measure(matrix).pdf(0)


def test_mass_partly_on_a_line_has_no_density():
    with pytest.raises(rm.UnsupportedError, match="lies on curves"):
        rm.brown_measure(X * (Y + 1)).pdf(0.3j)


def test_discs_for_a_sum_of_words_in_haar_matrices():
    moduli = abs(rm.eigenvalues(matrix := U * U + V + U * V, 150, rng=0))
    expected = [(moduli <= r).mean() for r in (1, 1.5)]
    assert rm.brown_measure(matrix).radial_cdf([1, 1.5]) == pytest.approx(expected, abs=0.03)


def test_the_density_keeps_its_digits_up_to_the_boundary():
    # G² + G has the eigenvalues w² + w, with w uniform on the unit disc.
    w = (1 - np.array([1e-7, 1e-9, 1e-12, -1e-9])) * np.exp(0.5j)
    expected = (abs(w) < 1) / (np.pi * abs(2 * w + 1) ** 2)
    assert rm.brown_measure(G * G + G).pdf(w * w + w) == pytest.approx(expected, rel=1e-8)


def test_draws_follow_a_thin_tail():
    # Far out, the mass of a disc is that of the Cauchy matrix alone.
    draws = rm.brown_measure(G + rm.Invariant("C", rm.Cauchy())).rvs(400, rng=0)
    assert (abs(draws) > 5).mean() == pytest.approx(2 * np.arctan(1 / 5) / np.pi, abs=0.05)


def test_a_hole_far_smaller_than_a_cell():
    # At 0 the mean of 1/|d − z|² is just below 1/σ², and beside 0 it grows like |z|².
    roots = np.exp(2j * np.pi * np.arange(5) / 5)
    _, hole = rm.brown_measure(0.9999 * G + rm.Diagonal("D", roots, rm.n)).boundary()
    assert abs(hole).max() < 0.02
    assert (0.9999**2 / abs(hole[:, None] - roots) ** 2).mean(axis=1) == pytest.approx(1, abs=1e-9)


def test_a_light_curve_is_not_overlooked():
    small = rm.n / 500
    first, second = (
        rm.block([[x, 0], [0, y]]) for x, y in [(G, rm.Wigner("Z", small)), (X, rm.Identity(small))]
    )
    with pytest.raises(rm.UnsupportedError, match="lies on curves"):
        rm.brown_measure(first * second).pdf(0.3j)


def test_a_cusp_is_no_curve():
    assert rm.brown_measure((X + I) * Y).pdf(1j) > 0


@pytest.mark.parametrize(
    "matrix",
    [
        X + Y + I * (X + Y) ** 2,
        U * V + (U * V).H / 2,
        W * (X + I * X**2) * W.inv(),
        X.exp() + I * X,
    ],
    ids=str,
)
def test_functions_of_one_normal_matrix_lie_on_curves(matrix):
    mu, values = rm.brown_measure(matrix), rm.eigenvalues(matrix, 100, rng=0)[0]
    assert mu.kind == "on a curve"
    assert mu.radial_cdf(1.2) == pytest.approx((abs(values) < 1.2).mean(), abs=0.04)


def test_a_matrix_that_is_self_adjoint_by_unitarity():
    p = (5 + 12 * I) / 13
    law = rm.law(I * (2 * p * (p - U * V).inv() - 1))
    assert law.pdf(1) == pytest.approx(1 / (2 * np.pi))  # Cauchy's


def test_a_short_curve_inside_the_support_is_not_overlooked():
    few, most = (rm.Diagonal(x, v, weights=[1, 4]) for x, v in [("P", [1, 0]), ("Q", [0, 1])])
    noise = rm.Gaussian("G") / sympy.sqrt(rm.n)
    mu = rm.brown_measure(few * (rm.Wigner("X") / 100 + 0.3) * few + most * noise * most)
    with pytest.raises(rm.UnsupportedError, match="lies on curves"):
        mu.pdf(0.5j)
    assert mu.pdf(0.5j, without_curves=True) == pytest.approx(1 / np.pi, rel=1e-8)
