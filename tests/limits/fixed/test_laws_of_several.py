"""Laws with several fixed matrices, against block matrices, scalar equations and samples."""

import pickle

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import symrm as rm

P, n = 24, rm.n
INDEX = np.arange(P)
S = rm.Fixed("S", 0.5 ** abs(INDEX[:, None] - INDEX))
T = rm.Fixed("T", 0.3 ** abs(INDEX[:, None] - INDEX) * np.outer(1 + INDEX / P, 1 + INDEX / P))
A = rm.Fixed("A", np.random.default_rng(0).standard_normal((P, 36)) / 8)
X, W, Z = rm.Wigner("X", P), rm.Wishart("W", 0.5, P), rm.Gaussian("Z", P, 36) / 6
D, E, Y = rm.Diagonal("D", [1, 2], n), rm.Diagonal("E", [3, 0], n), rm.Wigner("Y")


def pooled(first, second):
    one, two = rm.Gaussian("Z1", first, P) * S.sqrt(), rm.Gaussian("Z2", second, P) * T.sqrt()
    return (one.T * one + two.T * two) / (first + second)


def as_blocks(*values):
    return rm.block([[values[0] * rm.Identity(n / 2), 0], [0, values[1] * rm.Identity(n / 2)]])


def test_two_diagonals_are_a_block_matrix():
    mu, nu = rm.law(D * Y * D + E), rm.law(as_blocks(1, 2) * Y * as_blocks(1, 2) + as_blocks(3, 0))
    assert mu.moments(6) == nu.moments(6)
    assert_allclose(np.array(mu.support(), float), np.array(nu.support(), float), rtol=1e-12)
    x = np.linspace(-6, 7, 14)
    assert_allclose(mu.pdf(x), nu.pdf(x), rtol=1e-8)
    assert_allclose(mu.cdf(x), nu.cdf(x), rtol=1e-8)
    assert mu.expect(np.cos) == pytest.approx(nu.expect(np.cos), rel=1e-8)
    assert pickle.loads(pickle.dumps(mu)).pdf(1) == pytest.approx(mu.pdf(1))


def test_symbols_wait_for_their_values():
    a = sympy.Symbol("a", positive=True)
    mu = rm.law(a * D * Y * D + E)
    assert mu.moments(2) == [sympy.Rational(3, 2), 25 * a**2 / 4 + sympy.Rational(9, 2)]
    assert mu.subs(a, 1).pdf(1) == pytest.approx(rm.law(D * Y * D + E).pdf(1))


@pytest.mark.parametrize(
    ("matrix", "atoms"),
    [
        (pooled(12, 6), {0: sympy.Rational(1, 4)}),
        (pooled(16, 8), {}),
        ((A + Z).T * (A + Z), {0: sympy.Rational(1, 3)}),
        (T * S.sqrt() * W * S.sqrt(), {}),
        (E * Y * E / 4 + D, {2: sympy.Rational(1, 2)}),
        (S * rm.Invariant("B", [-1, 1], P) * S + T + X, {}),
    ],
    ids=["singular", "hard edge", "signal", "product", "atom in a bulk", "invariant"],
)
def test_the_density_and_the_atoms_add_up_to_the_transform(matrix, atoms):
    mu, z = rm.law(matrix), 1 + 0.5j
    assert mu.atoms() == atoms
    direct = complex(rm.trace((matrix - z).inv()))
    assert mu.expect(lambda t: 1 / (t - z)) == pytest.approx(direct, rel=1e-8)


def test_the_distribution_function_counts_eigenvalues():
    matrix = (pooled(36, 12) + 0.3).inv()
    sampled = np.sort(rm.eigenvalues(matrix, trials=40, rng=0).ravel())
    levels = np.array([0.2, 0.5, 0.8])
    assert_allclose(rm.law(matrix).cdf(np.quantile(sampled, levels)), levels, atol=0.5 / P)


def test_an_expression_without_a_random_matrix():
    assert rm.law(D * E + D).atoms() == {2: sympy.S.Half, 4: sympy.S.Half}
    values = np.sort(np.linalg.eigvals(rm.sample(S * T)).real)
    assert_allclose(np.array(list(rm.law(S * T).atoms()), float), values)


def test_functions_along_the_diagonal():
    F, G = rm.Diagonal("F", lambda x: 1 + x), rm.Diagonal("G", lambda x: 1 - x)
    assert rm.law(Y + F + G).pdf(2.5) == pytest.approx(rm.Semicircle().pdf(0.5))
    # In the middle of the uniform law, S = i·y with y = 2·arctan(1/(2·variance·y)).
    y = np.pi * rm.law(Y / 1000 + F).pdf(1.5)
    assert y == pytest.approx(2 * np.arctan(0.5e6 / y), rel=1e-10)
    with pytest.raises(rm.SymrmError, match="does not settle"):
        rm.law(Y / 1000 + F + 2 * G).pdf(2.5)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (T * (X + S).inv() * T + S, "0 lies in the spectrum"),
        ((S - T).sqrt() * X * (S - T).sqrt() + S, "S - T has the eigenvalue"),
        (rm.Fixed("B", size=P) * X * rm.Fixed("B", size=P) + S, "entries of B"),
        ((S - T) * X, "is neither"),
    ],
    ids=range(4),
)
def test_refusals(matrix, message):
    with pytest.raises(rm.SymrmError, match=message):
        rm.law(matrix)


def test_the_distribution_function_needs_no_table():
    mu = rm.law(S * X * S + T)
    assert 0 < mu.cdf(1) < 1 and not mu.spectrum.knows_support


def test_an_atom_where_floats_give_out_close_to_the_axis():
    # A term of rank 20 leaves 20 of the 40 eigenvalues at 2.
    frame, index = rm.Haar("V", 60, 20), np.arange(60)
    kernel, projection = rm.Fixed("K", 0.6 ** abs(index[:, None] - index)), frame * frame.T
    matrix = projection * kernel * projection + 2 * rm.Diagonal("E", [0, 1, 1], 60)
    assert rm.law(matrix).atoms() == {2: sympy.Rational(1, 3)}


@pytest.mark.parametrize("values", [[0, 1], [0] + [1] * 39, [1, 2]], ids=["half", "light", "none"])
def test_an_atom_beside_a_steep_hard_edge(values):
    # The factors are in general position, so the product has the least of their ranks.
    G, inner = rm.Gaussian("G", n, n) / sympy.sqrt(n), [0, 1, 2, 3] if values == [0, 1] else [1, 2]
    B = rm.Diagonal("D", values, n) * G * rm.Diagonal("E", inner, n) * G
    kernel = sympy.Rational(values.count(0), len(values))
    assert rm.law(B**2 * (B**2).T)._atoms_at([0.0]) == ({0: kernel} if kernel else {})


def test_a_function_along_the_one_diagonal():
    assert rm.law(rm.Diagonal("D", lambda x: x**2, n)).cdf(0.25) == pytest.approx(0.5, rel=1e-10)
    # Silverstein's equation, for the uniform population: S = ∫ dt/(t·(1 - γ - γ·z·S) - z).
    z = 0.3 + 0.2j
    S = complex(rm.law(rm.Diagonal("D", lambda x: x, n) * rm.Wishart("W", 0.5)).stieltjes(z))
    slope = 0.5 - 0.5 * z * S
    assert pytest.approx(np.log(1 - slope / z) / slope, rel=1e-10) == S


def test_a_diagonal_plus_a_triangle_has_the_brown_measure_of_the_diagonal():
    triangle = rm.Gaussian("T", variances=lambda x, y: x <= y) / sympy.sqrt(n)
    measure = rm.brown_measure(rm.Diagonal("D", lambda x: x, n) + triangle)
    assert measure.radial_cdf(0.3) == pytest.approx(0.3, abs=1e-8)


def test_a_function_along_the_diagonal_that_takes_only_arrays():
    step = rm.Diagonal("D", lambda x: 1 + (x > 0.5).astype(float), n)
    listed = rm.Diagonal("D", [1, 2], n)
    assert rm.law(Y + step).pdf(1.2) == pytest.approx(rm.law(Y + listed).pdf(1.2))


def test_a_function_along_the_diagonal_may_hold_symbols():
    slope = sympy.Symbol("a", positive=True)
    ramp = rm.Diagonal("D", lambda x: slope * x, n)
    assert rm.trace((Y * ramp) ** 2).subs(slope, 3) == pytest.approx(9 / 4)
    assert rm.law(Y + ramp).subs(slope, 3).moment(2) == pytest.approx(1 + 3)


@pytest.mark.parametrize(("count", "deviation"), [(48, 2.14), (65, 1.61)])
def test_no_gap_between_evenly_spaced_bulks_is_lost(count, deviation):
    """The tops of the bulks are level, so from one to another the density looks flat."""
    values = np.arange(count)
    spaced = rm.Diagonal("A", np.repeat(values, 4))
    scales = rm.Diagonal("B", np.repeat(1 + 1e-4 * (values % 2), 4))
    found = rm.law(spaced + deviation * scales * rm.Wigner("X", 4 * count) * scales).support()
    wanted = rm.free_add(rm.Discrete(list(range(count))), rm.Semicircle() * deviation).support()
    assert_allclose(np.array(found, float), np.array(wanted, float), atol=1e-3)
