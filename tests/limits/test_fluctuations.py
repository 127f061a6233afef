"""Shifts and covariances of traces, against Wick's recursion, closed forms and each other."""

import pickle
import random

import numpy as np
import pytest
import sympy
from scipy.special import iv
from sympy import I, Rational, log, sqrt

import symrm as rm
from symrm.limits.scaling import limit_expressions
from symrm.limits.second_order.contours.integrals import by_contours
from symrm.limits.table import PLANNER

n, t = rm.n, sympy.Symbol("t")
gamma, ridge, kappa = sympy.symbols("gamma lambda kappa", positive=True)
X, Y, Z = rm.Wigner("X"), rm.Wigner("Y"), rm.Wigner("Z", field="complex")
W, V = rm.Wishart("W", 0.5), rm.Wishart("V", 0.5, field="complex")
U, C = rm.Haar("U"), rm.Haar("C", field="complex")
G = rm.Gaussian("G", n, 2 * n) / sqrt(n)
H = rm.Gaussian("H", field="complex") / sqrt(n)
A, B = rm.Invariant("A", [0, 1, 3]), rm.Invariant("B", [-1, 2], field="complex")
P = X * Y + Y * X + X**2


def by_wick(first, second):
    """Return the shift of the first trace, and the covariance of the two."""
    rows, cols = first.shape[0], second.shape[0]
    mean, covariance = rm.expected_trace(first).doit(), rm.trace_cumulant(first, second).doit()
    mean = sympy.cancel(mean)
    shift = at_infinity(rows * (mean - at_infinity(mean)))
    return shift, at_infinity(rows * cols * covariance)


def at_infinity(value):
    return sympy.cancel(value.subs(n, 1 / t)).subs(t, 0)


def in_floats(*matrices, kurtosis=0):
    parts = [limit_expressions(matrix)[matrix] for matrix in matrices]
    found = by_contours(parts, sympy.S(kurtosis), PLANNER)
    return np.array([found.shifts, *found.covariances], dtype=complex)


def table(found):
    return np.array([np.atleast_1d(found.shift), *found.covariance], dtype=complex)


@pytest.mark.parametrize(
    ("matrix", "shift", "variance"),
    [
        ((X - 3).inv(), (sqrt(5) - 3) / 10, Rational(2, 25)),
        (W.log(), -log(2) / 2, 2 * log(2)),
        (P**3, 67, 13_104),
        (P**5, 2_691, 16_724_810),
        (rm.Wishart("W", gamma).log(), log(1 - gamma) / 2, -2 * log(1 - gamma)),
        (U**4, 1, 4),
        (A**3, 0, 0),
    ],
    ids=str,
)
def test_exact_values(matrix, shift, variance):
    found = rm.fluctuations(matrix)
    assert sympy.expand(found.shift - shift) == sympy.expand(found.variance - variance) == 0


@pytest.mark.parametrize(
    ("matrix", "shift", "variance"),
    [
        (X.exp(), (np.cosh(2) - iv(0, 2)) / 2, 2 * iv(0, 2) * iv(1, 2)),
        # The trace of each factor counts with the other's mean, and the rest is randomly rotated.
        (
            X.exp() * Y.exp(),
            (np.cosh(2) - iv(0, 2)) * iv(1, 2),
            4 * iv(0, 2) * iv(1, 2) ** 3 + 2 * (iv(1, 4) / 2 - iv(1, 2) ** 2) ** 2,
        ),
        ((1 + 10 * V).log(), 0, 0.4504671334),
        ((P + 3).log(), 0.0210080183124, 0.6788391454347),
        # 5 - 2(U + 1/U) is 4·|1 - U/2|², so aₖ = -1/(k·2ᵏ).
        ((5 - 2 * (C + C.H)).log(), 0, -2 * np.log(0.75)),
        ((5 - 2 * (U + U.T)).log(), np.log(0.75), -4 * np.log(0.75)),
        # |2 cos θ| has |a₂ⱼ| = 4/(π(4j² - 1)), and Σ j/(4j² - 1)² is 1/8.
        (abs(X), 1 - 2 / np.pi, 8 / np.pi**2),
        (rm.Wishart("W", 1).sqrt(), 0.5 - 2 / np.pi, 4 / np.pi**2),
        # Tr of the pseudo-inverse of X·X*/m is that of the inverse of X*·X/m.
        (rm.Wishart("W", 2).pinv(), 1, 4),
    ],
    ids=str,
)
def test_functions(matrix, shift, variance):
    found = rm.fluctuations(matrix)
    assert (float(found.shift), float(found.variance)) == pytest.approx(
        (shift, variance), abs=1e-10
    )


def test_a_function_times_a_matrix():
    # Given X, it is normal with the variance 2·tr exp(2X). Differences promise eight digits.
    found = rm.fluctuations(X.exp() * Y)
    assert (float(found.shift), float(found.variance)) == pytest.approx((0, iv(1, 4)), abs=1e-8)


@pytest.mark.parametrize("seed", range(16))
def test_polynomials_agree_with_wick(seed):
    rng = random.Random(seed)
    chosen = rng.sample([X, Z, W, V, U, C, G * G.T, H], 2)
    letters = [x for own in chosen for x in (own, own, own.H, own.T, own.H.T)]
    words = [rng.choice([1, -2, I]) * sympy.prod(rng.choices(letters, k=k)) for k in (1, 2, 2)]
    first = sum(words[1:], words[0]) + 1
    first, second = first * rng.choice([first, first.H, first.T]), first.H * rng.choice(letters)
    found = rm.fluctuations(first, second)
    shift, covariance = by_wick(first, second)
    assert sympy.expand(found.shift[0] - shift) == 0
    assert sympy.expand(found.covariance[0, 1] - covariance) == 0


def test_symbols_blocks_and_sizes_agree_with_wick():
    data = rm.Gaussian("D", gamma * n, n) / sqrt(n)
    whole = rm.block([[ridge, data], [data.T, X]])
    found, (shift, variance) = rm.fluctuations(whole**4), by_wick(whole**4, whole**4)
    assert sympy.cancel(found.shift - shift) == sympy.cancel(found.variance - variance) == 0


def test_a_matrix_that_blocks_cut_is_made_of_independent_ones():
    square = rm.Gaussian("S") / sqrt(n)
    blocks, diagonal = (
        rm.block([[X, square], [square.T, Y]]) / sqrt(2),
        rm.block([[W, 0], [0, 0 * W]]),
    )
    cut, made = (rm.fluctuations((x + diagonal) ** 4) for x in (rm.Wigner("K", 2 * n), blocks))
    assert (cut.shift, cut.variance) == (made.shift, made.variance)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_an_invariant_projection_is_that_on_gaussian_vectors(field):
    data = rm.Gaussian("D", n, n / 3, field=field)
    gaussian = data * (data.H * data).inv() * data.H
    invariant = rm.Invariant("A", [0, 0, 1], field=field)
    exact, floats = (rm.fluctuations((x + x.T + X) ** 4) for x in (invariant, gaussian))
    assert table(floats) == pytest.approx(table(exact), rel=1e-9)


@pytest.mark.parametrize(
    ("matrices", "kurtosis"),
    [
        ((P**2, (X + W) ** 4), -2),
        (((Z + Z.T + X) ** 4, Z * X * Z.T), 0),
        (((A + X) ** 4, (A * W * A) ** 2), 1),
        (((B + B.T + A) ** 4, (A * B + B * A) ** 2), 0),
        (((H + H.H + V) ** 4, (G.T * X * G) ** 2), 3),
    ],
    ids=str,
)
def test_contours_agree_with_words(matrices, kurtosis):
    exact = table(rm.fluctuations(*matrices, kurtosis=kurtosis))
    assert in_floats(*matrices, kurtosis=kurtosis) == pytest.approx(exact, rel=1e-9, abs=1e-8)


@pytest.mark.parametrize(
    "matrices",
    [
        ((X**2 + 1).inv() + X**4, (X + 3).log() - X),
        (V * (V + 1) ** -2, V.log() + V**2),
        ((G * G.T + 1).log(), (G * G.T).inv()),
        ((rm.Wishart("W", 4) - 0.5).inv(), (rm.Wishart("W", 4) + 1).log()),
    ],
    ids=str,
)
def test_contours_agree_with_closed_forms(matrices):
    found = rm.fluctuations(*matrices, kurtosis=1)
    assert not any(x.has(sympy.Float) for x in found.variance)
    assert in_floats(*matrices, kurtosis=1) == pytest.approx(table(found), rel=1e-9, abs=1e-10)


@pytest.mark.parametrize(
    "matrices", [(X.exp(), X**2), (V.sqrt(), V.exp()), ((G.T * G).exp(),)], ids=str
)
def test_contours_agree_with_cosine_series(matrices):
    found = rm.fluctuations(*matrices, kurtosis=1)
    assert in_floats(*matrices, kurtosis=1) == pytest.approx(table(found), rel=1e-9, abs=1e-10)


def test_kurtosis_is_that_of_bai_and_silverstein():
    wishart = rm.Wishart("W", gamma)
    found = rm.fluctuations(wishart.log(), wishart, kurtosis=kappa)
    assert sympy.expand(found.shift[0] - log(1 - gamma) / 2 + kappa * gamma / 2) == 0
    assert sympy.expand(found.variance[0] + 2 * log(1 - gamma) - kappa * gamma) == 0
    assert sympy.expand(found.covariance[0, 1] - (2 + kappa) * gamma) == 0
    # With entries ±1, Tr X² is not random and E Tr X⁴ loses 2.
    signs = rm.fluctuations(X**2, X**4, W, kurtosis=-2)
    assert (signs.variance[0], signs.shift[1], signs.variance[2]) == (0, 3, 0)


def test_a_law_does_not_fix_the_fluctuations():
    same_law = rm.Invariant("A", rm.MarchenkoPastur(0.5))
    assert rm.fluctuations(same_law**2).variance == 0
    assert float(rm.fluctuations(same_law.log()).variance) == pytest.approx(0, abs=1e-10)
    assert rm.fluctuations(same_law + W).variance == 1


def test_a_rotation_matters_only_beside_what_it_rotates():
    assert table(rm.fluctuations((X + U * A * U.T).exp())) == pytest.approx(
        table(rm.fluctuations((X + A).exp()))
    )
    matrix = X * U * X * U.T
    assert rm.fluctuations(matrix, X**2).covariance[0, 1] == by_wick(matrix, X**2)[1] == 0
    assert rm.fluctuations(U * X * U.T * Y, X * Y).covariance[0, 1] == 0


def test_a_formula_knows_where_it_holds():
    variance = rm.fluctuations(rm.Wishart("W", gamma).log()).variance
    with pytest.raises(rm.SymrmError):
        variance.subs(gamma, 2)
    resolvent = rm.fluctuations((rm.Wishart("W", gamma) + ridge).inv()).variance
    assert resolvent.subs({gamma: Rational(1, 2), ridge: 1}) == Rational(16, 289)


def test_the_distribution_at_a_finite_size():
    normal = pickle.loads(pickle.dumps(rm.fluctuations(X**2))).at(100)
    assert (normal.mean(), normal.var()) == (101, 4)
    data = rm.Gaussian("D", 100, 200)
    assert rm.fluctuations(data * data.T / 200).at().var() == 1
    assert rm.fluctuations(X**2, X**4).at(10).cov.tolist() == [[4, 16], [16, 72]]


@pytest.mark.parametrize(
    ("matrix", "reason"),
    [
        (X.function(sympy.Heaviside(t)), "too rough"),
        (X.function(sympy.Piecewise((1, abs(t - 0.3) < 1e-6), (0, True))), "too rough"),
        ((X - 1).inv(), "spectrum"),
        ((P + 1).inv(), "spectrum"),
        (rm.Wishart("W", 1).log(), "singular|spectrum"),
        (rm.Wishart("W", 2).log(), "singular|atom|positive"),
        (X.log().exp(), "positive"),
        (abs(X + W) * Y.exp(), "not smooth"),
        (abs(X) * Y, "analytic"),
        ((X + Y).function(sympy.Heaviside(t)), "too rough"),
        (X + 1 / n, "smaller"),
        (G * G.T * n / (n - 1), "smaller"),
        (G.apply(t**2) * G.T, "entrywise"),
    ],
    ids=str,
)
def test_refusals(matrix, reason):
    with pytest.raises(rm.SymrmError, match=reason):
        rm.fluctuations(matrix)


def test_a_kurtosis_that_does_not_settle_it_is_refused():
    with pytest.raises(rm.UnsupportedError, match="depend on"):
        rm.fluctuations(Z * Z.T, kurtosis=1)
    with pytest.raises(rm.InputError, match="at least -2"):
        rm.fluctuations(X**2, kurtosis=-3)


def test_a_product_fluctuates_as_its_self_adjoint_form():
    population = rm.Invariant("S", [1, 2, 5])
    # log det(S·W) is log det W plus a constant.
    for product in (population * W, population.sqrt() * W * population.sqrt()):
        assert table(rm.fluctuations(product.log())) == pytest.approx(
            table(rm.fluctuations(W.log()))
        )
    assert float(rm.fluctuations((W * V.inv()).log()).variance) == pytest.approx(3 * np.log(2))


@pytest.mark.parametrize(
    "matrix", [(X**2 + ridge).log(), (1 + ridge * W).log(), (W - ridge) ** -2, (X**2 + ridge).inv()]
)
def test_symbols_give_the_values_of_numbers(matrix):
    found = rm.fluctuations(matrix)
    values = [complex(x.subs(ridge, 4)) for x in (found.shift, found.variance)]
    assert values == pytest.approx(in_floats(matrix.subs({ridge: 4})).ravel())


def test_expansions_take_what_fluctuations_take():
    mean = rm.expected_trace((X - 3).inv(), order=1).removeO()
    assert sympy.expand(mean - (sqrt(5) - 3) * (Rational(1, 2) + 1 / (10 * n))) == 0
    sixth = rm.trace_cumulant(P**6, P**6, order=2).removeO().coeff(n, -2)
    assert sixth == round(in_floats(P**6)[1, 0].real)
    assert rm.trace_cumulant(A * X, X, order=2).removeO() == Rational(8, 3) / n**2
    both = rm.expected_trace(X**4, W**2, order=1).removeO()
    assert both == rm.expected_trace(X**4, W**2, order=2).removeO() - 10 / n**2
    resolvent = (rm.Wishart("W", gamma) + ridge).inv()
    covariance = rm.trace_cumulant(resolvent, resolvent, order=2).removeO()
    assert covariance.subs({gamma: Rational(1, 2), ridge: 1, n: 1}) == Rational(16, 289)


@pytest.mark.parametrize(
    ("matrix", "beta", "location", "scale"),
    [
        (X + Y, 1, sqrt(8), sqrt(2)),
        (X + Z, 2, sqrt(8), sqrt(2)),
        (Z + Z.T, 1, sqrt(8), sqrt(2)),
        (X**3, 1, 8, 12),
        (rm.Invariant("S", [2]) * rm.Wishart("W", 1), 1, 8, 2 ** (7 / 3)),
    ],
    ids=str,
)
def test_the_largest_eigenvalue(matrix, beta, location, scale):
    top = rm.largest_eigenvalue_law(matrix, n=1000)
    assert top.beta == beta
    assert [float(top.location), 100 * float(top.scale)] == pytest.approx(
        [float(location), float(scale)]
    )


def test_the_largest_eigenvalue_with_a_population_is_that_of_el_karoui():
    from scipy.optimize import brentq

    values = np.array([1.0, 3.0])
    c = brentq(lambda c: np.mean((values * c / (1 - values * c)) ** 2) - 2, 0, 0.33)
    ratios = values * c / (1 - values * c)
    location, scale = (1 + ratios.mean() / 2) / c, (1 + (ratios**3).mean() / 2) ** (1 / 3) / c
    top = rm.largest_eigenvalue_law(rm.Invariant("S", [1, 3]) * W, n=500)
    assert [float(top.location), 100 * float(top.scale)] == pytest.approx([location, scale])


def test_an_edge_that_nearly_coincides_with_another_is_still_single():
    assert rm.largest_eigenvalue_law(P).beta == 1


@pytest.mark.parametrize("matrix", [X**2, -(X**2), rm.Invariant("S", rm.Semicircle())], ids=str)
def test_an_edge_without_tracy_widom_is_refused(matrix):
    with pytest.raises(rm.UnsupportedError, match="one soft edge"):
        rm.largest_eigenvalue_law(matrix)
