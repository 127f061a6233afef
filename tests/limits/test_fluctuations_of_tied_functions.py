"""Functions beside or inside others, against second-order freeness and exact identities."""

import numpy as np
import pytest
from scipy.special import iv

import symrm as rm

X, Y, Z = rm.Wigner("X"), rm.Wigner("Y"), rm.Wigner("Z", field="complex")
W = rm.Wishart("W", 0.5)


def numbers(matrix, **options):
    found = rm.fluctuations(matrix, **options)
    return float(found.shift), float(found.variance)


@pytest.mark.parametrize(
    ("first", "second", "pairings"),
    [((X + W).exp(), Y.exp(), 2), ((W + 0.1).log(), Z.exp(), 1)],
    ids=str,
)
def test_independent_factors(first, second, pairings):
    # The trace of each factor counts with the other's mean, and the rest is randomly rotated.
    (a, b), (aa, bb) = ([float(rm.trace(x**k)) for x in (first, second)] for k in (1, 2))
    (shift_a, variance_a), (shift_b, variance_b) = numbers(first), numbers(second)
    variance = b**2 * variance_a + a**2 * variance_b + pairings * (aa - a**2) * (bb - b**2)
    assert numbers(first * second) == pytest.approx((b * shift_a + a * shift_b, variance), rel=1e-7)


def test_functions_that_share_a_matrix():
    # The series of both functions, up to the order 1e-8 of the terms that are left out.
    first, second = (X + Y) / 64, X / 64
    series = (1 + first + first**2 / 2 + first**3 / 6) * (
        1 + second + second**2 / 2 + second**3 / 6
    )
    found = numbers(first.exp() * second.exp(), kurtosis=1)
    assert found[1] == pytest.approx(numbers(series, kurtosis=1)[1], rel=1e-6)


def test_a_function_inside_another():
    series = sum((X / 32) ** k / [1, 1, 2, 6, 24][k] for k in range(5))
    found = numbers(((X / 32).exp() + Y + 2).log())
    assert found == pytest.approx(numbers((series + Y + 2).log()), rel=1e-7)


def test_an_outer_function_of_a_sum_of_two():
    # Tr (A + Y)² = Tr A² + 2·Tr A·Y + Tr Y², whose terms are uncorrelated.
    shift, variance = (np.cosh(4) - iv(0, 4)) / 2 + 1, 4 * iv(0, 4) * iv(1, 4) + 4 * iv(1, 4) + 4
    square = (X.exp() + Y).function(lambda t: t**2)
    assert numbers(square) == pytest.approx((shift, variance), rel=1e-7)


def test_functions_beside_two_fixed_matrices():
    D, E = rm.Diagonal("D", [1, 3], rm.n), rm.Diagonal("E", [2, 1, 4], rm.n)
    small = W / 128
    series = 1 + small + small**2 / 2 + small**3 / 6
    found = numbers(small.exp() * D * small.exp() * E)
    assert found == pytest.approx(numbers(series * D * series * E), rel=1e-3)


def test_the_top_of_a_tied_function():
    series = sum((X / 32) ** k / [1, 1, 2, 6, 24][k] for k in range(5))
    found, other = (
        rm.largest_eigenvalue_law(x + Y * X * Y, n=500) for x in ((X / 32).exp(), series)
    )
    assert found.beta == other.beta == 1
    assert float(found.scale) == pytest.approx(float(other.scale), rel=1e-6)


SMALL = 1e-6


@pytest.mark.parametrize(
    ("matrix", "shift", "variance"),
    [
        ((SMALL * (X + Y)).exp() * (SMALL * X).exp(), 5 / 2, 10),
        ((SMALL * X).exp() * (1 + SMALL * Y), 1 / 2, 4),
        (((SMALL * X).exp() + SMALL * Y + 2).log(), 1 / 18, 4 / 9),
        ((1 + SMALL * (X + rm.Invariant("S", rm.Semicircle()))).inv(), 1, 2),
    ],
)
def test_nearly_constant_functions(matrix, shift, variance):
    # From the Taylor series: Tr X has the variance 2, and Tr X² the shift 1.
    assert np.divide(numbers(matrix), SMALL**2) == pytest.approx([shift, variance], rel=1e-4)


def test_a_variance_that_is_lost_in_rounding_is_refused():
    D, E = rm.Diagonal("D", [1, 3], rm.n), rm.Diagonal("E", [2, 1, 4, 5, 7, 8, 9], rm.n)
    for matrix in (D + SMALL * X).exp() * E, (D + E + SMALL * X / 10).inv():
        with pytest.raises(rm.AccuracyError, match="too small"):
            rm.fluctuations(matrix)


def test_an_antisymmetric_factor():
    U = rm.Haar("U")
    assert numbers(X.exp() * (U - U.T)) == (0, 0)
    # i·[Y, Z] is complex, centred and free from X, with the second moment 2.
    variance = -2 * (iv(1, 4) / 2 - iv(1, 2) ** 2)
    assert numbers(X.exp() * (Y * Z - Z * Y)) == pytest.approx((0, variance), rel=1e-8)
