"""Outliers against closed forms, and against scalar equations that are solved here."""

import pickle

import numpy as np
import pytest
import sympy
from scipy.optimize import brentq
from sympy import I, Rational, sqrt

import symrm as rm

n, HALF = rm.n, Rational(1, 2)
theta, gamma, tau = sympy.symbols("theta gamma tau", positive=True)
X, Y, W = rm.Wigner("X"), rm.Wigner("Y"), rm.Wishart("W", HALF)
u, v = rm.Gaussian("u", n, 1), rm.Gaussian("v", n, 1)
A, B = u * u.T / n, v * v.T / n


def listed(matrix, *vectors):
    return [
        (x.position, x.multiplicity, *(x.overlap(own) for own in vectors))
        for x in rm.outliers(matrix)
    ]


def numbers(matrix, *vectors):
    return np.array(listed(matrix, *vectors), float)


def is_same(formula, expected):
    return sympy.simplify(formula.as_expr() - expected) == 0


def test_spikes_of_a_wigner_matrix():
    """θ + 1/θ with the overlap 1 − 1/θ², for |θ| > 1."""
    assert listed(X + 2 * A - 3 * B, u, v) == [
        (Rational(-10, 3), 1, 0, Rational(8, 9)),
        (Rational(5, 2), 1, Rational(3, 4), 0),
    ]
    assert listed(X + 2 * A + 2 * B, u + v) == [(Rational(5, 2), 2, Rational(3, 4))]
    assert listed(X + A) == listed(X - A / 2) == listed(X) == []
    assert rm.law(X + 2 * A - 3 * B) == rm.Semicircle()


@pytest.mark.parametrize("strength", [1 + Rational(1, 10**9), sympy.pi, 10**9])
def test_strengths_near_the_threshold_and_far_from_it(strength):
    (found,) = rm.outliers(X + strength * A)
    assert is_same(found.position, strength + 1 / sympy.S(strength))


def test_several_columns_and_vectors_that_overlap():
    few = rm.Gaussian("V", n, 3)
    found = listed(X + few * rm.Diagonal("T", [2, 2, -4]) * few.T / n, few)
    assert found == [(Rational(-17, 4), 1, Rational(5, 16)), (Rational(5, 2), 2, HALF)]
    strengths = np.linalg.eigvalsh([[5, 2], [2, 2]])  # 6, and 1 at the threshold
    found = numbers(X + 3 * A + 2 * (u + v) * (u + v).T / n)
    assert found == pytest.approx(np.array([[strengths[1] + 1 / strengths[1], 1]]))


def test_complex_vectors():
    own = rm.Gaussian("w", n, 1, field="complex")
    wigner = rm.Wigner("H", field="complex")
    assert listed(wigner + 2 * own * own.H / n, own, own.H.T) == [(5 * HALF, 1, Rational(3, 4), 0)]
    found = listed(wigner + 2 * I * (u * v.T - v * u.T) / n, u - I * v)
    assert found == [(-5 * HALF, 1, 0), (5 * HALF, 1, Rational(3, 4))]


def test_terms_inside_an_expression():
    found = numbers(2 * A * X + 2 * X * A + X**2)
    assert found[:, 0] == pytest.approx([-0.951941016, 4.201941016], abs=1e-9)
    root = (1 + 4 * A).sqrt()
    assert [x.position for x in rm.outliers(root * X * root)] == [-5 * HALF, 5 * HALF]
    assert listed((X + 2 * A + 3).inv(), u) == [(Rational(2, 11), 1, Rational(3, 4))]
    assert listed((X + 2 * A).exp()) == [(sympy.exp(5 * HALF), 1)]
    assert listed((X + 2 * A) ** 2, u) == [(Rational(25, 4), 1, Rational(3, 4))]


def test_the_spiked_covariance_in_symbols():
    """Baik, Ben Arous and Péché's threshold, and Paul's overlap."""
    root = (1 + theta * A).sqrt()
    (top,) = rm.outliers(root * rm.Wishart("W", gamma) * root)
    assert top.condition == (theta > sqrt(gamma))
    assert is_same(top.position, (1 + theta) * (1 + gamma / theta))
    assert is_same(top.overlap(u), (1 - gamma / theta**2) / (1 + gamma / theta))
    with pytest.raises(rm.SymrmError, match="no outlier"):
        top.position.subs({theta: HALF, gamma: 1})


def test_signal_plus_noise():
    """The singular values and both overlaps of Benaych-Georges and Nadakuditi, at the ratio c."""
    c, y = HALF, rm.Gaussian("y", 2 * n, 1)
    data = rm.Gaussian("Z", n, 2 * n) / sqrt(2 * n) + theta * u * y.T / (n * sqrt(2))
    square = (1 + theta**2) * (c + theta**2) / theta**2
    (left,), (right,) = rm.outliers(data * data.T), rm.outliers(data.T * data)
    assert is_same(left.position, square) and is_same(right.position, square)
    assert float(left.condition.lts) == pytest.approx(0.5**0.25)
    assert is_same(left.overlap(u), 1 - c * (1 + theta**2) / (theta**2 * (theta**2 + c)))
    assert is_same(right.overlap(y), 1 - (c + theta**2) / (theta**2 * (theta**2 + 1)))
    both = rm.block([[0, data], [data.T, 0]]).subs(theta, 2)
    value = sqrt(square.subs(theta, 2))
    assert listed(both) == [(-value, 1), (value, 1)]


def test_conditions():
    real = sympy.Symbol("r", real=True)
    assert rm.outliers(X + real * A)[0].condition == (real > 1) | (real < -1)
    assert rm.outliers(tau * X + theta * A)[0].condition == (theta > tau)
    (found,) = rm.outliers(rm.Wishart("W", 2) + theta * A)  # above the bulk, or between it and 0
    assert found.condition == (theta > 2 + sqrt(2)) | (theta < 2 - sqrt(2))
    assert is_same(found.position, theta * (theta - 1) / (theta - 2))


def test_positions_without_a_closed_form():
    points = np.array([1, 2, 3])
    found = rm.outliers(rm.Invariant("D", points) + theta * A)
    assert len({str(x.position) for x in found}) == 3
    values, vectors = np.linalg.eigh(np.diag(points) + 2 / 3)
    assert [float(x.position.subs(theta, 2)) for x in found] == pytest.approx(values)
    overlaps = [float(x.overlap(u).subs(theta, 2)) for x in found]
    assert overlaps == pytest.approx(vectors.sum(axis=0) ** 2 / 3)


@pytest.mark.parametrize(
    "bulk", [X + rm.Invariant("D", [-3, 3]), X * Y + Y * X, rm.Wishart("V", 3), X + W], ids=str
)
@pytest.mark.parametrize("strength", [Rational(1, 3), 4, -5])
def test_additive_spike_agrees(bulk, strength):
    expected = rm.additive_spike(strength, rm.law(bulk))
    found = rm.outliers(bulk + strength * A)
    assert [float(x.position) for x in found] == pytest.approx([*map(float, expected.outliers)])
    if expected.detached:
        extreme = found[-1 if strength > 0 else 0]
        assert float(extreme.overlap(u)) == pytest.approx(float(expected.overlap))


@pytest.mark.parametrize("eigenvalue", [1, 8, 14, 40])  # below, between, within and above the bulks
def test_spike_agrees(eigenvalue):
    expected = rm.spike(eigenvalue, Rational(1, 20), [3, 15])
    population = rm.Diagonal("S", [eigenvalue] + [3] * 200 + [15] * 200)
    root = population.sqrt()
    found = numbers(root * rm.Wishart("W", Rational(1, 20), 401) * root, np.eye(401)[0])
    own = [[float(expected.position), 1, float(expected.overlap)]] if expected.detached else []
    assert found == pytest.approx(np.array(own), rel=2 / 400)  # the spike's place is in the bulk


@pytest.mark.parametrize("kind", [rm.Diagonal, rm.Invariant])
def test_a_symbol_as_the_spike_of_a_spectrum(kind):
    (top,) = rm.outliers(kind("S", [theta] + [tau] * 99, 100) * rm.Wishart("W", 2, 100))
    assert is_same(top.position, theta * (1 + 2 * tau / (theta - tau)))


def test_terms_that_grow():
    found = listed(X + u * u.T / sqrt(n) - v * v.T, u)
    assert found == [(-n, 1, 0), (sqrt(n), 1, 1)]
    assert listed(X + u * v.T + v * u.T, u) == [(-n, 1, HALF), (n, 1, HALF)]
    # Off the line of u the second term is 3·B; a cross term of the order √n leaves −4·B.
    found = listed(X + u * u.T + 3 * (u + v) * (u + v).T / n, v)
    assert found == [(Rational(10, 3), 1, Rational(8, 9)), (n, 1, 0)]
    found = listed(X + u * u.T + 2 * (u * v.T + v * u.T) / sqrt(n))
    assert found == [(Rational(-17, 4), 1), (n, 1)]
    # A compression leaves an eigenvalue at each zero of the transform.
    assert listed(rm.Invariant("D", [1, 3]) + u * u.T) == [(2, 1), (n, 1)]
    assert listed((W + u * u.T).sqrt()) == [(sqrt(n), 1)]
    assert listed((W + u * u.T + 1).inv(), u) == [(0, 1, 1)]


# Given vectors and matrices

SIZE = 120
FLAT, UPPER = np.ones(SIZE) / SIZE**0.5, (np.arange(SIZE) < SIZE / 2) / (SIZE / 2) ** 0.5
e, h, NOISE = rm.Fixed("e", FLAT), rm.Fixed("h", UPPER), rm.Wigner("X", SIZE)


def test_given_vectors_are_exact():
    assert listed(NOISE + 2 * np.outer(FLAT, FLAT), FLAT) == [(5 * HALF, 1, Rational(3, 4))]
    levels = rm.Diagonal("D", [-2, 2], SIZE)
    # The spike moves one eigenvalue of D to ω = 1, and X that to ω + tr (ω − D)⁻¹.
    assert listed(NOISE + levels + 3 * h * h.T, h) == [(Rational(2, 3), 1, Rational(4, 9))]
    assert [x[0] for x in listed(NOISE + levels + 3 * e * e.T)] == [
        Rational(-2, 3),
        Rational(13, 3),
    ]


def test_a_row_and_a_column_of_their_own():
    """The Schur complement gives x = 1 + 4/ω at x = ω + 1/ω."""
    expected = np.sort(np.roots([1, -1, -3]))
    found = numbers(rm.block([[NOISE, 2 * e], [2 * e.T, 1]]))
    assert found[:, 0] == pytest.approx(expected + 1 / expected)


def test_beside_a_dense_matrix():
    dense = 0.6 ** np.abs(np.subtract.outer(*[np.arange(SIZE)] * 2))
    points, spike = np.linalg.eigvalsh(dense), 3 * np.outer(FLAT, FLAT)
    values, vectors = np.linalg.eigh(dense + spike)
    omega = values[-1]
    position = omega + np.mean(1 / (omega - points))
    overlap = (vectors[:, -1] @ FLAT) ** 2 * (1 - np.mean((omega - points) ** -2.0))
    fixed = rm.Fixed("K", dense)
    (top,) = rm.outliers(NOISE + fixed + theta * e * e.T)
    found = [float(x.subs(theta, 3)) for x in (top.position, top.overlap(e))]
    assert found == pytest.approx([position, overlap], rel=1e-9)
    edge = brentq(lambda x: np.mean((x - points) ** -2.0) - 1, points[-1] + 1e-6, 9)
    threshold = 1 / (FLAT @ np.linalg.solve(edge * np.eye(SIZE) - dense, FLAT))
    assert float(top.condition.lts) == pytest.approx(threshold, rel=1e-5)
    sample = (fixed + 3 * e * e.T) * rm.Wishart("W", HALF, SIZE)
    expected = omega * (1 + np.mean(points / (omega - points)) / 2)
    assert numbers(sample) == pytest.approx(np.array([[expected, 1]]), rel=1e-9)


def test_beside_a_profile():
    variances = np.array([[1, 2], [2, 0.5]])

    def transforms(x):
        g = np.zeros(2)
        for _ in range(200):
            g = 1 / (x - variances @ g / 2)
        return g

    given = rm.Wigner("P", SIZE, variances=variances) + 3 * h * h.T
    for matrix, vector, shares in (
        (rm.Wigner("P", variances=variances) + 3 * A, u, [0.5, 0.5]),
        (given, h, [1, 0]),
    ):
        x = brentq(lambda x, shares=shares: 3 * transforms(x) @ shares - 1, 3, 5, xtol=1e-13)
        slope = (transforms(x - 1e-5) - transforms(x + 1e-5)) @ shares / 2e-5
        assert numbers(matrix, vector) == pytest.approx(np.array([[x, 1, 1 / (9 * slope)]]))


def test_a_profile_with_equal_sums_acts_as_a_constant_one():
    """The first has an atom at 0, near which the small eigenvalues of K are lost in floats."""
    noise = rm.Gaussian("Z", SIZE, 60, variances=[[1, 3], [3, 1]]) / sqrt(2 * SIZE)
    data = noise + 2 * e * rm.Fixed("g", np.ones(60) / 60**0.5).T
    found = numbers(rm.block([[0, data], [data.T, 0]]))
    assert found[:, 0] == pytest.approx([-((45 / 8) ** 0.5), (45 / 8) ** 0.5])
    y, noise = rm.Gaussian("y", 2 * n, 1), rm.Gaussian("Z", 2 * n, n, variances=[[1, 3], [3, 1]])
    data = noise / sqrt(4 * n) + sqrt(2) * y * u.T / n
    assert numbers(data.T * data, u) == pytest.approx(np.array([[45 / 8, 1, 31 / 36]]))
    low, high = rm.outliers(noise * noise.T / (2 * n) + theta * y * y.T / (2 * n))
    ends = [float(low.condition.gts), float(high.condition.lts)]
    assert ends == pytest.approx([2 - 2**0.5, 2 + 2**0.5], rel=1e-5)


def test_an_outlier_pickles():
    (top,) = pickle.loads(pickle.dumps(rm.outliers(X + 2 * A)))
    assert top.overlap(X * u) == Rational(3, 16)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rm.outliers(X + u * v.T / n), "self-adjoint"),
        (lambda: rm.outliers(u.T * u / n), "size grows"),
        (lambda: rm.outliers((X + 2 * A - 5 * HALF).inv()), "outlier at 0"),
        (lambda: rm.outliers((X + 2 * A).exp() + Y), "no finite rank"),
        (lambda: rm.outliers((W + u * u.T).log()), "power of n"),
        (lambda: rm.outliers(X + 2 * A)[0].overlap(0 * u), "not 0"),
        (lambda: rm.outliers(X + 2 * A)[0].overlap(X), "needs a vector"),
        (lambda: rm.outliers((1 + 2 * A) * W)[0].overlap(u), "self-adjoint"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(rm.SymrmError, match=message):
        call()


def test_an_arrow_matrix():
    """Its outliers solve x - 1 = 4·G(x), and the last coordinate has the weight 1/(1 - 4·G′)."""
    arrow = rm.block([[X, 2 * u / sqrt(n)], [2 * u.T / sqrt(n), 1]])
    e = rm.Fixed("e", np.ones(100) / 10)
    whole = rm.block([[rm.Wigner("X", 100), 2 * e], [2 * e.T, 1]])
    for matrix, last in (arrow, rm.block([[0 * u], [1]])), (whole, np.eye(101)[-1]):
        found = np.array(listed(matrix, last), float)
        x = (1 + np.array([-2, 2]) * 13**0.5) / 3
        weights = 1 / (2 * abs(x) / np.sqrt(x**2 - 4) - 1)
        np.testing.assert_allclose(found, np.transpose([x, [1, 1], weights]))
    assert rm.law(arrow) == rm.Semicircle()
    assert rm.trace(arrow**2) == 1
    assert rm.sample(arrow, n=3).shape == (4, 4)
    D = rm.Diagonal("D", [0, 1], n)
    bordered = rm.block([[X + D, 0], [0, 30 * rm.Identity(1)]]) ** 2
    assert rm.trace(bordered) == Rational(3, 2)
    with pytest.raises(rm.InputError, match="grow together"):
        rm.deterministic_equivalent(bordered)


def test_spikes_that_only_singular_values_or_a_sum_show():
    size, index = 40, np.arange(40)
    e = np.ones(size) / size**0.5
    data = (
        rm.Gaussian("Z", 2 * size, size) @ np.linalg.cholesky(np.eye(size) + 8 * np.outer(e, e)).T
    )
    spike = rm.spike(9, HALF)
    found = np.array(listed(data.T * data / (2 * size), e), float)
    np.testing.assert_allclose(found, [[9 * (1 + 1 / 16), 1, float(spike.overlap)]])
    wide = np.diag(np.linspace(-30, 30, size)) + 0.5 ** abs(index[:, None] - index)
    (top,) = rm.outliers(rm.Wigner("X", size) + (wide + 2 * np.outer(e, e)) - rm.Fixed("B", wide))
    assert (top.position, top.overlap(e)) == (Rational(5, 2), Rational(3, 4))


def test_symbols_inside_a_resolvent():
    root = (1 + theta * A).sqrt()
    spiked = root * rm.Wishart("W", gamma) * root
    (top,) = rm.outliers(spiked * (spiked + tau).inv())
    position = (1 + theta) * (1 + gamma / theta)
    values = {theta: 3, gamma: 2, tau: 5}
    assert top.position.subs(values) == (position / (position + tau)).subs(values)
    assert top.overlap(u).subs(values) == Rational(9 - 2, 3 * (3 + 2))
    assert top.condition == (theta > sqrt(gamma))


def test_a_threshold_beside_irrational_forms():
    # The forms of the inverse hold √17, which hides repeated roots from a factorisation over Q.
    model = (W + 1 + theta * A).inv() + X / 10
    (low,) = rm.outliers(model)
    threshold = float(low.condition.rhs)
    counts = [len(rm.outliers(model.subs({theta: round(k * threshold, 3)}))) for k in (0.99, 1.01)]
    assert counts == [0, 1]


def test_a_constant_quotient_has_no_outlier():
    (top,) = rm.outliers((W + theta * A + tau) * (W + theta * A + 1).inv())
    assert [bool(top.condition.subs({theta: 9, tau: x})) for x in (0.5, 1, 2)] == [1, 0, 1]


@pytest.mark.parametrize("kind", [rm.Diagonal, rm.Invariant])
def test_a_spike_puts_no_outlier_into_a_gap_of_its_own_spectrum(kind):
    """A spike t lies at t − S(t)/16, for the Stieltjes transform S of the other eigenvalues."""
    spiked = kind("S", [1] * 200 + [5] * 199 + [12], 400)
    (top,) = rm.outliers(rm.Wigner("X", 400) / 4 + spiked)
    assert float(top.position) == pytest.approx(12 + (1 / 11 + 1 / 7) / 32, abs=2e-5)
