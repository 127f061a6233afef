"""Functions and activations of matrices with variance profiles."""

import math

import numpy as np
import pytest
import sympy
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss
from sympy import sqrt

import symrm as rm

n, T, D = rm.n, sympy.Symbol("t"), rm.Diagonal("D", [1, 3], rm.n)
# Its halves are semicircular, with the variances 1 and 2, and each meets one value of D.
HALVES = rm.Wigner("K", variances=[[2, 0], [0, 4]])
PARTS = (rm.Semicircle(1), 1), (rm.Semicircle(2), 3)
W, X = rm.Gaussian("W", n, n / 2), rm.Gaussian("X", n / 2, 2 * n)


def features(weights, data, activation):
    return (weights * data / sqrt(n / 2)).apply(activation)


def resolvent(matrix):
    return (matrix * matrix.T / n + 1).inv()


def test_a_function_inside_an_inverse():
    expected = sum(law.expect(d / (sympy.exp(T) + d)) for law, d in PARTS) / 2
    assert float(rm.trace((HALVES.exp() + D).inv() * D)) == pytest.approx(expected, rel=1e-8)


def test_a_function_inside_a_law():
    expected = sum(law.pdf(np.log(4 - d)) / (4 - d) for law, d in PARTS) / 2
    assert rm.law(HALVES.exp() + D).pdf(4) == pytest.approx(expected, rel=1e-8)


def test_two_functions_in_a_product():
    expected = sum(law.expect(sympy.exp(T) * sympy.cos(T)) * d**2 for law, d in PARTS)
    found = rm.trace(HALVES.exp() * D * HALVES.function(sympy.cos) * D)
    assert float(found) == pytest.approx(expected / 2, rel=1e-8)


def test_complex_resolvents_beside_an_invariant_matrix():
    # For a free S, tr(A·S·B·S) = tr(A·B)·(tr S)² + tr A·tr B·Var S.
    z, w, law, s = 1 + 2j, 3 + 1j, rm.law(HALVES), rm.Invariant("S", [1, 3])
    a, b = law.stieltjes(z), law.stieltjes(w)
    found = rm.trace((HALVES - z).inv() * s * (HALVES - w).inv() * s)
    assert complex(found) == pytest.approx(4 * (a - b) / (z - w) + a * b, rel=1e-8)


def test_a_shifted_hard_edge():
    z = rm.Gaussian("Z", variances=[[2, 0], [0, 2]])
    law, plain = rm.law(z * z.T / n + sympy.pi), rm.MarchenkoPastur(1) + sympy.pi
    assert law.ppf(0.01) == pytest.approx(plain.ppf(0.01), rel=1e-9)
    assert law.cdf(3.2) == pytest.approx(plain.cdf(3.2), rel=1e-8)
    assert law.expect(sympy.log) == pytest.approx(plain.expect(sympy.log), rel=1e-8)


def test_a_profile_along_the_other_diagonal_has_no_atom():
    assert rm.law(rm.Wigner("P", variances=lambda x, y: x + y < 1)).atoms() == {}


def test_relu_carries_the_variances_of_the_samples_outside():
    data = rm.Gaussian("X", n / 2, 2 * n, variances=[[1, 9]])
    outside = features(W, X, "relu") * rm.Diagonal("E", [1, 3], 2 * n)
    for model in resolvent, lambda x: (x * x.T / n + 1).log():
        found, expected = (rm.trace(model(x)) for x in (features(W, data, "relu"), outside))
        assert float(found) == pytest.approx(float(expected), rel=1e-8)


def test_profiles_of_both_factors_that_split_the_network():
    weights = rm.Gaussian("W", n, n / 2, variances=[[2, 0], [0, 4]])
    data = rm.Gaussian("X", n / 2, 2 * n, variances=[[1, 0], [0, 3]])
    w, x = rm.Gaussian("W", n / 2, n / 4), rm.Gaussian("X", n / 4, n)
    halves = (rm.trace(resolvent(features(w, sqrt(v) * x, "tanh"))) for v in (2, 12))
    found = rm.trace(resolvent(features(weights, data, "tanh")))
    assert float(found) == pytest.approx(sum(map(float, halves)) / 2, rel=1e-8)


def test_an_activation_of_a_band():
    band = rm.Wigner("B", variances=lambda x, y: abs(x - y) < 0.5)
    cubes = (sqrt(n) * band).apply(lambda t: t**3) / sqrt(n)
    assert float(rm.trace(cubes**4)) == pytest.approx(15**2 * 7 / 6, rel=1e-8)
    assert float(rm.trace(cubes * band)) == pytest.approx(3 * 3 / 4, rel=1e-8)


def test_smooth_profiles_of_both_factors_against_a_sample():
    weights = rm.Gaussian("W", n, n / 2, variances=lambda x, y: 1 + 3 * x * y)
    data = rm.Gaussian("X", n / 2, 2 * n, variances=lambda x, y: 0.5 + x + 2 * y)
    model = resolvent(features(weights, data, "tanh"))
    sampled = np.trace(rm.sample(model, n=400, rng=0)) / 400
    assert float(rm.trace(model)) == pytest.approx(sampled, rel=3e-3)


@pytest.mark.parametrize(
    ("ask", "reason"),
    [
        (lambda f: rm.trace((f("relu") * f("relu").T / n) ** 2), "centred"),
        (lambda f: rm.outliers(f("relu") * f("relu").T / n), "odd"),
        (lambda f: rm.trace(f("tanh") * f("sin").T / n), "uncorrelated"),
    ],
)
def test_what_an_activation_refuses(ask, reason):
    data = rm.Gaussian("X", n / 2, 2 * n, variances=[[1, 9]])
    with pytest.raises(rm.UnsupportedError, match=reason):
        ask(lambda activation: features(W, data, activation))


def test_a_steep_activation_at_large_variances():
    # sinh(s·t) has the mean square (exp(2s²) − 1)/2.
    f = rm.Gaussian("G", variances=[[1, 0], [0, 16]]).apply(sympy.sinh)
    found = [rm.trace(f * f.T * rm.Diagonal("P", x, n) / n) for x in ([1, 0], [0, 1])]
    assert list(map(float, found)) == pytest.approx(np.expm1([2, 32]) / 8, rel=1e-8)


def test_means_that_vary_from_entry_to_entry_are_refused():
    mask = np.random.default_rng(0).random((60, 60)) < 0.5
    with pytest.raises(rm.UnsupportedError, match="low rank"):
        rm.law((f := rm.Gaussian("G", 60, 60, variances=1.0 * mask).apply("relu")) * f.T / 60)


def test_the_root_of_an_indefinite_matrix_is_refused():
    with pytest.raises(rm.NotALawError, match="negative eigenvalues"):
        rm.law(HALVES.sqrt() * D * HALVES.sqrt())
    assert rm.law((HALVES + 3).sqrt() * D * (HALVES + 3).sqrt()).moments(1) == [6]


def test_a_function_inside_a_block():
    # The blocks commute, so each eigenvalue t of K gives a matrix 2 × 2.
    found = rm.trace((rm.block([[HALVES.exp(), D], [D, HALVES]]) + 7).inv())
    a, b = sympy.exp(T) + 7, T + 7
    expected = sum(law.expect((a + b) / (a * b - d**2)) for law, d in PARTS) / 4
    assert float(found) == pytest.approx(expected, rel=1e-8)


def test_a_second_moment_counts_the_means_of_features():
    # The entries have the variances [[3/2, 5/2], [7/2, 11/2]], and relu keeps half of each.
    weights = rm.Gaussian("W", n, n / 2, variances=[[1, 2], [3, 4]])
    f = features(weights, rm.Gaussian("X", n / 2, 2 * n, variances=[[1, 1], [1, 2]]), "relu")
    assert float(rm.trace(f * f.T / n)) == pytest.approx(13 / 4, rel=1e-8)
    assert float(rm.trace(f * f.T * D / n)) == pytest.approx((4 + 3 * 9) / 4, rel=1e-8)


def test_an_activation_of_a_triangular_factor():
    # The entries of the row at x have the variance x.
    lower = rm.Gaussian("L", variances=lambda x, y: x > y) / sqrt(n)
    f = (lower * rm.Gaussian("X")).apply("tanh")
    (g, masses), (x, lengths) = hermegauss(150), leggauss(40)
    squares = np.tanh(np.sqrt((x[:, None] + 1) / 2) * g) ** 2 @ masses / masses.sum()
    assert float(rm.trace(f * f.T / n)) == pytest.approx(squares @ lengths / 2, rel=1e-8)


def test_a_free_function_inside_an_inverse():
    # By subordination the free term acts as a number a, and the other as b, with a + b = 1/g.
    angles = np.pi * np.arange(1, 60) / 60
    t, masses = 2 * np.cos(angles), np.sin(angles) ** 2 / 30
    a, halves = 1.0, np.exp(np.outer([1, np.sqrt(2)], t))
    for _ in range(100):
        b = 1 / (1 / (halves + a) @ masses).mean() - a
        a = 1 / (1 / (np.exp(t) + b) @ masses) - b
    found = rm.trace((HALVES.exp() + rm.Wigner("Y").exp()).inv() * D)
    assert float(found) == pytest.approx([0.5, 1.5] @ (1 / (halves + a) @ masses), rel=1e-8)


def test_a_polynomial_in_a_block_that_holds_a_function():
    whole = rm.block([[HALVES.exp(), D], [D, rm.Wigner("Y")]])
    expected = sum(law.expect((sympy.exp(T) + 1) ** 2) + 2 * d**2 + 2 for law, d in PARTS) / 4
    assert float(rm.trace((whole + 1) ** 2)) == pytest.approx(expected, rel=1e-8)


def test_a_function_counts_the_outlier_of_a_given_spike():
    """It is against the Taylor series, whose terms are traces of polynomials."""
    noise = rm.Wigner("P", 40, variances=[[1, 2], [2, 0.5]])
    spiked = noise + rm.Diagonal("S", [8] + [1] * 39)
    weight = rm.Diagonal("D", [2, 1], 40)
    scaled = (spiked / 80).exp()
    series = sum((spiked / 80) ** k / math.factorial(k) for k in range(1, 6)) + 1
    for factor in 1, weight:
        wanted = float(rm.trace(series * factor))
        assert float(rm.trace(scaled * factor)) == pytest.approx(wanted, rel=1e-8)
    step = spiked.function(lambda t: t > 6)
    assert float(rm.trace(step)) == pytest.approx(1 / 40)
