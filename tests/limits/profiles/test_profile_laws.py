"""Laws with variance profiles, against closed forms, block matrices and the vector equation."""

import pickle

import numpy as np
import pytest
import sympy
from sympy import Rational, factorial, sqrt

import symrm as rm

n, (a, b) = rm.n, sympy.symbols("a b", positive=True)
X, S = rm.Wigner("X"), rm.Invariant("S", [1, 3])
K = rm.Wigner("K", variances=[[1, 4], [4, Rational(1, 4)]])
T = rm.Gaussian("T", variances=lambda x, y: x > y) / sqrt(n)
POINTS = np.array([-1.3, 0.2, 0.9, 1.7])


def by_iteration(variances, means, z):
    """Return the mean of g, where 1/g = means − z − (the variances times g)."""
    g = np.full(len(variances), 1j)
    for _ in range(400):
        g = (g + 1 / (means - z - variances @ g / len(g))) / 2
    return g.mean()


def test_a_product_profile():
    law = rm.law(rm.Wigner("P", variances=lambda x, y: (1 + x) * (1 + y)))
    assert law.pdf(0) == pytest.approx(np.log(2) / np.pi, rel=1e-9)
    assert law.moments(4) == [0, Rational(9, 4), 0, Rational(21, 2)]


def test_a_band():
    law = rm.law(rm.Wigner("B", variances=lambda x, y: abs(x - y) < 0.5))
    assert law.moments(4) == [0, Rational(3, 4), 0, Rational(7, 6)]
    # The moments come from sums over paths, and the density from the equation.
    series = sum((-1) ** k * m / factorial(2 * k) for k, m in enumerate(law.moments(12)[1::2], 1))
    assert law.expect(np.cos) == pytest.approx(1 + float(series), rel=1e-8)


def test_a_periodic_band_has_a_semicircle():
    band = rm.Wigner("B", variances=lambda x, y: np.minimum(abs(x - y), 1 - abs(x - y)) < 0.25)
    assert rm.law(band).pdf(POINTS) == pytest.approx(rm.Semicircle(0.5).pdf(POINTS), abs=1e-8)


@pytest.fixture(scope="module")
def triangle():
    return rm.law(T * T.T)


def test_a_triangle(triangle):
    law = triangle
    assert law.moments(5) == [k**k / factorial(k + 1) for k in range(1, 6)]
    assert np.array(law.support(), float) == pytest.approx(np.array([[0, np.e]]), rel=1e-9)
    assert (law.cdf(np.e), law.pdf(np.e)) == pytest.approx((1, 0), abs=1e-7)
    # The law with these moments has its density in closed form, along a parameter.
    v = np.array([0.5, 1.5, 2.5])
    x = np.sin(v) / v * np.exp(v / np.tan(v))
    assert law.pdf(x) == pytest.approx(np.sin(v) * np.exp(-v / np.tan(v)) / np.pi, rel=1e-8)


def test_an_array_beside_a_diagonal_solves_the_vector_equation():
    rng = np.random.default_rng(0)
    table, means = rng.random((20, 20)), rng.normal(size=5)
    matrix = rm.Wigner("A", variances=table + table.T) + rm.Diagonal("D", means, n)
    expected = by_iteration(table + table.T, means.repeat(4), 0.3 + 0.4j)
    assert rm.law(matrix).stieltjes(0.3 + 0.4j) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "model",
    [lambda k: k * X + X * k, lambda k: k + rm.Wishart("W", 0.5)],
    ids=["anticommutator", "Wishart"],
)
def test_steps_agree_with_a_block_matrix(model):
    side, (first, last) = (
        2 * rm.Gaussian("G", n / 2, n / 2) / sqrt(n),
        (rm.Wigner(name, n / 2) / sqrt(2) for name in "AB"),
    )
    blocks = rm.law(model(rm.block([[first, side], [side.T, last / 2]])))
    assert rm.law(model(K)).pdf(POINTS) == pytest.approx(blocks.pdf(POINTS), abs=1e-8)


def test_row_variances_are_a_population():
    data = rm.Gaussian("Z", n, n / 2, variances=[[1], [3]], field="complex")
    law, expected = rm.law(2 * data * data.H / n), rm.SampleCovariance([1, 3], 2)
    assert law.atoms() == {0: Rational(1, 2)}
    assert law.cdf([1, 4]) == pytest.approx(expected.cdf([1, 4]), abs=1e-8)
    assert np.array(law.support(), float) == pytest.approx(np.array(expected.support(), float))


def test_a_hard_edge_beside_an_invariant_matrix():
    own = rm.Wigner("K", variances=[[1, 2], [2, 0.25]])
    ((left, right),) = (law := rm.law(own * S * own)).support()
    assert left == 0 and law.cdf(float(right) * 0.999) == pytest.approx(1, abs=1e-4)


def test_a_pattern_of_zeros_gives_an_atom():
    star = rm.Wigner("A", variances=[[0, 1, 1], [1, 0, 0], [1, 0, 0]])
    assert rm.law(star).atoms() == {0: Rational(1, 3)}


def test_a_low_rank_leaves_a_part_of_each_atom_of_a_diagonal():
    # Each third of the rows loses the rank of the columns that reach it: a tenth, or a fifth.
    data = rm.Gaussian("Z", n, n / 5, variances=[[1, 0], [1, 1]])
    law = rm.law(data * data.T / n + rm.Diagonal("D", [5, -5, 10], n))
    assert law.atoms() == {5: Rational(7, 30), -5: Rational(2, 15), 10: Rational(2, 15)}


def test_symbols_and_constants():
    groups = rm.Wigner("A", variances=[[a, b], [b, a]])
    assert sympy.expand(rm.trace(groups**4) - (a + b) ** 2 / 2) == 0
    law = pickle.loads(pickle.dumps(rm.law(groups))).subs({a: 1, b: 3})
    assert law.pdf(1) == pytest.approx(rm.Semicircle(2).pdf(1))
    assert rm.law(rm.Wigner("A", variances=np.zeros((30, 30)))).atoms() == {0: 1}


def test_quantiles_and_integrals_beside_a_mass_below_all_floats(triangle):
    law, v = triangle, np.array([0.3, 2, 2.8])  # Dykema and Haagerup's parameter
    levels = 1 - v / np.pi + np.sin(v) ** 2 / (np.pi * v)
    assert law.ppf(levels) == pytest.approx(np.sin(v) / v * np.exp(v / np.tan(v)), rel=1e-8)
    assert law.expect(lambda t: t + t**2) == pytest.approx(1 / 2 + 2 / 3, rel=1e-8)
    assert law.rvs(size=4000, rng=0).mean() == pytest.approx(1 / 2, abs=0.04)
    with pytest.raises(rm.AccuracyError, match="nearly constant"):
        law.expect(np.log)  # it is −∞


def test_monotone_images_of_a_triangle(triangle):
    v = np.array([0.3, 2, 2.8])
    levels = 1 - v / np.pi + np.sin(v) ** 2 / (np.pi * v)
    x = np.sin(v) / v * np.exp(v / np.tan(v))
    roots, falling = triangle.pushforward(sqrt), triangle.pushforward(lambda t: -sympy.log(t))
    assert roots.cdf([-1, 0, *np.sqrt(x), 2]) == pytest.approx([0, 0, *levels, 1], abs=1e-8)
    assert (2 * roots).ppf(levels) == pytest.approx(2 * np.sqrt(x), rel=1e-8)
    assert falling.sf(-np.log(x)) == pytest.approx(levels, abs=1e-8)
    assert falling.ppf(1 - levels) == pytest.approx(-np.log(x), rel=1e-8)
    with pytest.raises(rm.AccuracyError, match="do not resolve"):
        roots.ppf(0.01)


def test_hard_edges_away_from_zero():
    B = rm.Wigner("B", variances=[[0, 1], [1, 0]])
    law = rm.law(B + rm.Diagonal("D", [5, 6], n))
    x = law.ppf([0.6, 0.9])  # (x − 5)(x − 6) is a squared singular value of the corner
    assert x.min() > 6
    assert rm.MarchenkoPastur(1).cdf(2 * (x - 5) * (x - 6)) == pytest.approx([0.2, 0.8], abs=1e-8)


def test_atoms_inside_a_bulk():
    corner = rm.Wigner("C", variances=[[1, 0, 0], [0, 0, 0], [0, 0, 0]])
    atoms = rm.law(corner + rm.Diagonal("D", [0, 0.37, -0.5], n)).atoms()
    assert atoms == {Rational(-1, 2): Rational(1, 3), Rational(37, 100): Rational(1, 3)}


def test_a_support_that_needs_too_fine_a_mesh_is_refused():
    Z = rm.Gaussian("Z", n, 2 * n, variances=lambda x, y: x * y)
    with pytest.raises(rm.AccuracyError, match="support"):
        rm.law(Z * Z.T / n).support()


def test_a_profile_that_is_written_in_sympy():
    X = rm.Wigner("X", variances=lambda x, y: sympy.cos(x - y))
    assert float(rm.trace(X**2)) == pytest.approx(2 - 2 * np.cos(1), rel=1e-9)
