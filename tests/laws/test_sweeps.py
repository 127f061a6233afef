"""Densities at many points, found without the support and without a table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sympy import Rational

import symrm as rm
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.problem import DysonProblem

X, Y, Z = map(rm.Wigner, "XYZ")
W, A = rm.Wishart("W", 2), rm.Invariant("A", rm.Discrete([-3, 0.5, 4]))
SOME = rm.Discrete(np.linspace(1, 3, 40))


def swept(spectrum, x):
    with np.errstate(all="ignore"):
        return spectrum.swept_density(x)


@pytest.mark.parametrize(
    ("matrix", "low", "high"),
    [
        (X * Y * Z + Z * Y * X + X * X * Y + Y * X * X, -9, 9),
        (A + (X * A * Y + Y * A * X) / 20 + X / 5, -5, 6),  # three bulks
        (W * X * W + W * Y * Y * W + W, -30, 90),  # an atom at 0, inside the bulk
        (Y * (1 + X * X).inv() * Y + X / 3, -1, 4),
    ],
)
def test_a_pencil_needs_no_support_for_a_thousand_densities(matrix, low, high):
    law, x = rm.law(matrix), np.linspace(low, high, 1000) + 1e-3
    found = swept(law.dyson, x)
    assert not law.dyson.knows_support
    assert np.isnan(found).sum() < 10
    known = np.flatnonzero(~np.isnan(found))
    # The points on both sides of each edge, and some others.
    changes = np.flatnonzero(np.diff(found[known] > 0))
    rows = known[np.r_[changes, changes + 1, 5 : len(known) : 110]]
    assert_allclose(found[rows], law.pdf(x[rows], dps=16).astype(float), rtol=1e-11, atol=0)


@pytest.mark.parametrize(
    ("make", "x"),
    [
        (lambda: rm.free_add(SOME, SOME * 2), np.linspace(2, 10, 600)),
        (lambda: rm.SampleCovariance(SOME, 3), np.linspace(-1, 20, 600)),
        (lambda: rm.free_multiply(*[rm.MarchenkoPastur(1)] * 30), np.geomspace(1e-40, 200, 600)),
        (lambda: rm.mixture([rm.Semicircle(), rm.free_power(SOME, 3)]), np.linspace(-3, 9.1, 600)),
    ],
)
def test_other_laws_are_swept_too(make, x):
    law = make()
    found = swept(law.spectrum, x)
    assert np.isnan(found).sum() < 5
    assert_allclose(law.pdf(x), law.table.density(x), rtol=1e-10, atol=0)


def test_a_sweep_agrees_with_a_closed_form():
    # For free semicircles, XY + YX has the density of Nica and Speicher.
    x = np.random.default_rng(0).uniform(-4, 4, 700)
    inside = x**2 < (11 + 5 * 5**0.5) / 2
    t = np.abs(x[inside])
    h = np.cbrt((18 * t**2 + 1) / 27 + np.sqrt(t**2 * (1 + 11 * t**2 - t**4) / 27))
    expected = np.zeros_like(x)
    expected[inside] = 3**0.5 / (2 * np.pi * t) * (h - (3 * t**2 + 1) / (9 * h))
    spectrum = DysonProblem(small_pencil(X * Y + Y * X)).spectrum()
    assert_allclose(swept(spectrum, x), expected, rtol=1e-10, atol=0)


def test_an_edge_inside_a_bulk_keeps_ten_digits():
    # The blocks hardly mix, and both interpolants miss the narrow one in the same way.
    matrix = rm.block([[X, Z / 10**8], [Z / 10**8, Y / 30 + 0.5]])
    x = np.linspace(0.4 + 1 / 15, 0.61 + 1 / 15, 3000)
    narrow = 30 * np.sqrt(np.maximum(4 - (30 * (x - 0.5)) ** 2, 0))
    expected = (np.sqrt(4 - x**2) + narrow) / (4 * np.pi)
    assert_allclose(swept(DysonProblem(small_pencil(matrix)).spectrum(), x), expected, rtol=2e-11)


def test_a_point_beside_a_cusp_keeps_ten_digits():
    matrix, x = rm.Invariant("B", rm.Discrete([-1, 1])) + 1.0001 * X, np.linspace(-0.1, 0.11, 5000)
    found = swept(DysonProblem(small_pencil(matrix)).spectrum(), x)
    known = ~np.isnan(found)
    assert known.sum() > 4990
    assert_allclose(found[known], rm.law(matrix).table.density(x[known]), rtol=1e-10)


def test_points_at_all_of_which_the_density_underflows():
    law = rm.free_add(rm.from_scipy(stats.norm()), rm.Semicircle())
    assert not law.pdf(np.linspace(50, 100, 100)).any()


def test_a_narrow_bulk_between_two_nodes_is_not_taken_for_a_gap():
    light = rm.Invariant("B", rm.Discrete([0, 10.3], [0.9999, 0.0001]))
    law = rm.law(light + (X * light * X + X) / 5 + (X * Y + Y * X) / 20)
    x = np.linspace(-3, 40, 4000)
    found, expected = law.pdf(x), law.table.density(x)
    assert 0 < np.count_nonzero(expected[x > 9]) < 20
    assert_allclose(found, expected, rtol=1e-10, atol=0)


@pytest.mark.parametrize(
    ("make", "low", "high"),
    [
        (lambda: rm.law(X * Y + Y * X + X), -5, 5),  # several solutions lie above the axis
        (lambda: rm.free_add(rm.Discrete([10**6, 10**6 + 3]), rm.Semicircle()), 999_997, 1_000_006),
        (lambda: rm.free_add(rm.Discrete([0, 1]), rm.Discrete([0, 2, 5])), -0.1, 7),
    ],
)
def test_a_curve_needs_no_table_for_a_thousand_densities(make, low, high):
    law, x = make(), np.linspace(low, high, 1000)
    found = swept(law.spectrum, x)
    changes = np.flatnonzero(np.diff(found > 0))
    rows = np.r_[changes, changes + 1, 5:1000:40]
    assert not np.isnan(found).any()
    exact = law.pdf([Rational(point) for point in x[rows]], dps=16).astype(float)
    assert_allclose(found[rows], exact, rtol=1e-13, atol=0)


def test_a_pencil_with_inverses_keeps_the_entries_of_its_expression():
    inverse = (1 + X * X + Y * Y).inv()
    pencil = small_pencil(inverse * Y * X + X * Y * inverse + X * inverse**2 * X)
    entries = {abs(value) for matrix in pencil.matrices for value in matrix.values()}
    assert entries <= {1, 2}


def test_interpolated_corrections_keep_ten_digits_at_every_point():
    # Some predictions of this law have a spurious pole between two samples.
    letter = rm.Invariant("B", rm.Discrete([-1, 0.5, 2]))
    half = letter * Y * X + X * letter**2 * X + Y * letter
    law, x = rm.law(X + half + half.T), np.linspace(-14, 34, 2000)
    assert_allclose(swept(law.dyson, x), law.table.density(x), rtol=2e-11, atol=0)


def test_a_table_resolves_faint_ripples():
    # Each eigenvalue leaves one, and they fade towards the lower edge.
    points, ratio = 1 / np.arange(1.0, 201), 0.01
    law = rm.SampleCovariance(rm.Discrete(points), ratio)
    x = np.linspace(0.0053, 0.0075, 400)
    omega = -1 / (ratio * law.stieltjes(x + 1e-12j) - (1 - ratio) / x)
    for _ in range(4):  # Newton's method on Silverstein's equation
        terms = points / (omega[:, None] - points)
        slope = 1 - ratio * (terms**2).mean(axis=1)
        omega -= (omega * (1 + ratio * terms.mean(axis=1)) - x) / slope
    assert_allclose(law.table.density(x), (-1 / omega).imag / (ratio * np.pi), rtol=4e-11)
