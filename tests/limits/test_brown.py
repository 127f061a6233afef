"""Brown measures, against closed forms, against each other and against simulation."""

import json
import pickle
import random

import numpy as np
import pytest
import sympy
from scipy import stats
from scipy.optimize import brentq, minimize_scalar
from sympy import I, Rational, sqrt

import symrm as rm
from symrm.cli import main
from symrm.limits.brown.solved.extremes import View, highest
from symrm.limits.brown.solved.pencil import FromPencil
from symrm.limits.scaling import limit_expressions
from symrm.limits.table import PLANNER

X, Y, U, V = rm.Wigner("X"), rm.Wigner("Y"), rm.Haar("U"), rm.Haar("V")
G, H, K = (rm.Gaussian(name) / sqrt(rm.n) for name in "GHK")
D, P, Q = (
    rm.Invariant(x, rm.Discrete(v)) for x, v in zip("DPQ", [[1, 2], [0, 1], [0, 1]], strict=True)
)
r, a = sympy.symbols("r a", positive=True)
MAIN = rm.brown_measure(X + I * Y**2)


def from_pencil(matrix):
    """Pass over the exact rules."""
    limit = limit_expressions(matrix)[matrix]
    return FromPencil(sympy.S.Zero, limit, PLANNER).named(matrix, PLANNER)


@pytest.mark.parametrize(
    ("matrix", "mass", "radii"),
    [
        (G, r**2, [0.1, 0.999999]),
        (G * H * K, r ** Rational(2, 3), [0.01, 0.7]),
        (G**2, r, [0.3]),
        (X * Y, r, [1e-6, 0.01, 0.999999]),
        (U + V, r**2 / (4 - r**2), [0.1, 1.414]),
        (U * D, (5 * r**2 - 8) / (2 * (r**2 - 1) * (4 - r**2)), [1.27, 1.58]),
        (G * P, r**2 + Rational(1, 2), [0.2, 0.7]),
        (X * Y.inv(), r**2 / (1 + r**2), [0.1, 1000]),
    ],
    ids=str,
)
def test_radial_laws_by_the_s_transform_and_by_the_pencil(matrix, mass, radii):
    mu, z = rm.brown_measure(matrix), np.array(radii) * np.exp(1j)
    masses = [float(mass.subs(r, x)) for x in radii]
    density = [float((mass.diff(r) / (2 * sympy.pi * r)).subs(r, x)) for x in radii]
    assert mu.radial_cdf(radii) == pytest.approx(masses, rel=1e-10)
    assert float(mu.radial_cdf(r).subs(r, radii[0])) == pytest.approx(masses[0])
    assert mu.pdf(z) == pytest.approx(density, rel=1e-9)
    assert from_pencil(matrix).pdf(z) == pytest.approx(density, rel=1e-8)


def test_a_truncated_haar_matrix():
    # A corner with the share α of the rows has F = (1/α − 1)r²/(1 − r²), up to √α.
    corner = rm.Haar("T", rm.n / 3, rm.n)
    mu = rm.brown_measure(corner * U * corner.T)
    assert mu.radii == (0, 1 / sqrt(3))
    assert mu.radial_cdf(r).subs(r, Rational(1, 2)) == Rational(2, 3)


def test_rings_atoms_and_poles():
    ring = rm.brown_measure(U * D)
    assert ring.radii == (sqrt(Rational(8, 5)), sqrt(Rational(5, 2)))
    assert ring.log_potential(0.5) == pytest.approx(np.log(2) / 2)
    assert (from_pencil(U * D).pdf([0, 1.2, 1.3j, 1.6]) > 0).tolist() == [False, False, True, False]
    assert rm.brown_measure(G * P + I).atoms() == {I: Rational(1, 2)}
    assert rm.brown_measure(X * Y).pdf(0) == from_pencil(X * Y).pdf(0) == np.inf
    assert rm.brown_measure(X * Y.inv()).spectral_radius() == sympy.oo
    assert rm.brown_measure(a * G * H).radial_cdf(r).subs({a: 4, r: 1}) == Rational(1, 4)


def test_an_ellipse():
    mu, z = rm.brown_measure(X + I * Y / 2), np.array([0.3 + 0.2j, 1.78, 1.79, 2j])
    assert mu.semi_axes == (4 / sqrt(5), 1 / sqrt(5))
    assert mu.pdf(z) == pytest.approx([5 / (4 * np.pi)] * 2 + [0, 0])
    assert from_pencil(X + I * Y / 2).log_potential(z) == pytest.approx(mu.log_potential(z), 1e-8)
    assert rm.brown_measure(X + I * a * Y).subs(a, 0.5).semi_axes == mu.semi_axes


def test_the_outline_of_a_tilted_ellipse():
    matrix = (2 + I) * (X + I * Y / 2) + 1 - 3 * I
    exact, found = rm.brown_measure(matrix), from_pencil(matrix)
    assert found.spectral_radius() == pytest.approx(exact.spectral_radius(), rel=1e-9)
    assert found.rightmost().real == pytest.approx(complex(exact.rightmost()).real, rel=1e-9)
    (curve,) = found.boundary()
    w = (curve - 1 + 3j) / (2 + 1j)
    assert 5 * (w.real**2 / 16 + w.imag**2) == pytest.approx(1, rel=1e-7)


def test_the_tip_of_a_thin_ellipse():
    matrix = X + I * Y / 100
    polygon = rm.brown_measure(matrix).boundary()[0][np.r_[7:360:20, 7]]  # it misses the tip
    solver = from_pencil(matrix).solver
    tip = highest(solver, [polygon], View(np.real), solver.solve(np.array([3 + 0j])))
    assert tip.real == pytest.approx(200 / 10001**0.5, rel=1e-9)


def test_a_phase_that_turns_the_expression_shows_its_symmetry():
    # It is R-diagonal, so its radius is the root of tr AA* = 1 + 2·2 + 5.
    mu = rm.brown_measure(G + G * G.T * G)
    assert mu.radii == pytest.approx((0, 10**0.5), rel=1e-9)


def test_known_values():
    assert MAIN.pdf(1j) == pytest.approx(0.13926058, abs=1e-8)
    assert MAIN.log_potential(1j) == pytest.approx((np.log(2) - 1) / 2, abs=1e-9)
    ends = 1j * np.array([0.28197167, 0.28197169, 3.54645543, 3.54645545])
    assert (MAIN.pdf(ends) > 0).tolist() == [False, True, True, False]
    assert MAIN.spectral_radius() == pytest.approx(3.54645544, abs=1e-8)

    # With g the transform of Y², the boundary has 1/|g|² − 1/|1 − g|² = 1 and Re z = 2 Im g.
    def half_width(x):
        return brentq(lambda y: 1 / (x * x + y * y) - 1 / ((1 - x) ** 2 + y * y) - 1, 0.1, 1)

    widest = -2 * minimize_scalar(lambda x: -half_width(x), bounds=(-0.4, 0.2)).fun
    assert MAIN.rightmost().real == pytest.approx(widest, abs=1e-8)
    assert pickle.loads(pickle.dumps(MAIN)).pdf(1j) == pytest.approx(0.13926058, abs=1e-8)


@pytest.mark.parametrize(("factor", "shift"), [(1 + 2 * I, 3 - I), (I / 10**4, 1), (-(10**5), 0)])
def test_scaling_and_shifts(factor, shift):
    mu, z = rm.brown_measure(factor * MAIN.matrix + shift), np.array([1j, 0.8 + 0.5j, 3])
    moved, size = complex(factor) * z + complex(shift), abs(complex(factor))
    assert mu.pdf(moved) * size**2 == pytest.approx(MAIN.pdf(z), rel=1e-8)
    assert mu.log_potential(moved) == pytest.approx(MAIN.log_potential(z) + np.log(size), abs=1e-8)


@pytest.mark.parametrize("seed", range(2))
def test_random_polynomials_have_mass_one_and_agree_with_simulation(seed):
    draw = random.Random(seed)
    words = [draw.choice([X, Y]), draw.choice([X * Y, Y * Y, X * X]), G]
    matrix = sum(complex(draw.randint(1, 2), draw.randint(-2, 2)) * word for word in words)
    mu, values = rm.brown_measure(matrix), rm.eigenvalues(matrix, 150, rng=seed)[0]
    x, y = (np.linspace(v.min() - 1, v.max() + 1, 32) for v in (values.real, values.imag))
    grid = x + 1j * y[:, None]
    masses = mu.pdf(grid) * (x[1] - x[0]) * (y[1] - y[0])
    assert masses.sum() == pytest.approx(1, abs=0.04)  # the density jumps within the edge's cells
    assert (masses * abs(grid)).sum() == pytest.approx(abs(values).mean(), rel=0.06)
    assert mu.log_potential(1j) == pytest.approx(np.log(abs(values - 1j)).mean(), abs=0.03)


def test_a_thin_support_keeps_its_digits():
    # The density of X + iB depends on Im z alone (Hall and Ho).
    first, *others = rm.brown_measure(X + I * Y**2 / 1000).pdf(np.array([0, 0.5, 1.9]) + 1e-3j)
    assert others == pytest.approx([first] * 2, rel=1e-8) and first > 1e4


def test_discs_and_draws_from_the_pencil():
    mu = from_pencil(G * P)
    assert mu.atoms() == {0: Rational(1, 2)}
    assert mu.radial_cdf([0, 0.5, 2]) == pytest.approx([0.5, 0.75, 1], abs=1e-9)
    draws = abs(mu.rvs(600, rng=0))
    assert [(draws == 0).mean(), (draws < 0.5).mean()] == pytest.approx([0.5, 0.75], abs=0.08)


@pytest.mark.parametrize(
    ("matrix", "kind", "radius", "mass"),
    [
        ((1 + I) * X, "line", 8**0.5, rm.Semicircle().cdf(0.5**0.5) * 2 - 1),
        (U + 1, "circle", 2, 1 / 3),
        (2 * U * V, "circle", 2, 0),
        ((X + I).inv(), "circle", 1, 1),
        (U + U.H / 2, "curve", 1.5, 1 - 2 * np.arccos(0.375**0.5) / np.pi),
    ],
    ids=str,
)
def test_lines_and_circles(matrix, kind, radius, mass):
    mu = rm.brown_measure(matrix)
    assert (mu.spectral_radius(), mu.radial_cdf(1)) == pytest.approx((radius, mass))
    with pytest.raises(rm.UnsupportedError, match=f"lies on a {kind}"):
        mu.pdf(0)


def test_a_triangular_block_matrix_is_a_mixture():
    mu = rm.brown_measure(rm.block([[G, X], [0, H / 2 + 2]]))
    assert mu.pdf([0, 2, 1.2]) * np.pi == pytest.approx([0.5, 2, 0])
    assert mu.rightmost() == 2.5


def test_one_fixed_matrix_counts_by_its_spectrum():
    # About an atom of mass p, G + 100·D is nearly a disc of radius √p with the density 1/π.
    mu = rm.brown_measure(G + 100 * rm.Diagonal("S", [0, 1], weights=[1, 3]))
    assert mu.pdf([0.49, 0.51, 100.86, 100.87]) * np.pi == pytest.approx([1, 0, 1, 0], abs=1e-3)


def test_refusals():
    with pytest.raises(rm.NotALawError, match="brown_measure"):
        rm.law(X * Y)
    with pytest.raises(rm.UnsupportedError, match="unbounded"):
        rm.brown_measure(G * H.inv()).rightmost()
    with pytest.raises(rm.UnboundParameterError):
        rm.brown_measure(X + I * a * Y**2).boundary()
    with pytest.raises(rm.InputError):
        MAIN.pdf(np.nan)


def test_a_check_tells_right_from_wrong():
    assert rm.check(G, n=60, rng=0).passed
    assert not rm.check(G, rm.brown_measure(1.05 * G), n=60, rng=0).passed
    with pytest.raises(rm.NotALawError, match="complex"):
        rm.check(G, rm.Semicircle(), n=20, rng=0)


def test_the_command(capsys, tmp_path):
    assert main(["brown", "XY", "--at", "i/2", "--json", "--plot", str(tmp_path / "a.png")]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["spectral_radius"], facts["pdf"]) == ("1", {"I/2": "0.31830989"})
    assert (tmp_path / "a.png").stat().st_size


def test_the_density_vanishes_where_two_parts_touch():
    assert from_pencil(G + rm.Invariant("D", rm.Discrete([-1, 1]))).pdf(0) == 0


def test_a_light_part_is_not_overlooked():
    law = rm.Discrete([0, 10], [Rational(9999, 10000), Rational(1, 10000)])
    mu = from_pencil(G + rm.Invariant("D", law))
    rim = brentq(lambda x: 0.9999 / x**2 + 0.0001 / (x - 10) ** 2 - 1, 10.001, 11, xtol=1e-13)
    assert (len(mu.boundary()), mu.spectral_radius()) == (2, pytest.approx(rim, rel=1e-9))


@pytest.mark.parametrize("measure", [rm.brown_measure, from_pencil])
def test_the_hole_of_a_haar_matrix_and_a_projection(measure):
    # It is the disc on which the mean of |z|² and |z − 1|² is below 1.
    mu = measure(U + rm.Invariant("P", rm.Discrete([0, 1])))
    z = 0.5 + (0.75**0.5 - np.array([0.0455, 0.0458, 1e-3, -1e-3])) * np.exp(0.3j)
    assert (mu.pdf(z) > 0).tolist() == [False, False, False, True]


def test_a_ring_whose_hole_closes_with_a_symbol():
    deformed, two = rm.brown_measure(U + a * G), rm.brown_measure(U + a * V)
    for value in (Rational(1, 2), Rational(3, 2)):
        assert deformed.radii[0].subs(a, value) == sqrt(max(0, 1 - value**2))
        assert two.radii[0].subs(a, value) == sqrt(abs(1 - value**2))
    solved = from_pencil(U + G / 2).radial_cdf(1)
    assert float(deformed.radial_cdf(r).subs({a: 0.5, r: 1})) == pytest.approx(solved, abs=1e-8)


@pytest.mark.parametrize(("shift", "value"), [(a, 3), (a - 3, 6)])
def test_a_radius_that_is_infinite_for_some_values_only(shift, value):
    matrix = U * (X + shift) ** -1
    with pytest.raises(rm.UnboundParameterError, match="some values only"):
        rm.brown_measure(matrix).spectral_radius()
    radius = rm.brown_measure(matrix.subs({a: value})).spectral_radius()
    assert float(radius) ** 2 == pytest.approx((3 / 5**0.5 - 1) / 2)  # E[1/(x + 3)²]
    assert rm.brown_measure(a * G * H**-1).spectral_radius() == sympy.oo


def test_radial_formulas_without_a_closed_form_are_refused():
    with pytest.raises(rm.NoEquationError, match="no one closed form"):
        _ = rm.brown_measure(U * (X + a)).radii  # the root that holds for a > 2 is complex below
    with pytest.raises(rm.UnsupportedError, match="No formula"):
        rm.brown_measure((U + a * G) ** -1).radial_cdf(r)


def test_abundances_down_to_zero_leave_a_community_marginally_stable():
    """1 + G/2 has a positive real part, so nothing lies right of 0. L is not invertible."""
    L = rm.Invariant("L", rm.from_scipy(stats.uniform()))
    assert rm.brown_measure(-L * (1 + G / 2)).rightmost() == 0
