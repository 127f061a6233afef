"""Traces, deterministic equivalents and samples with variance profiles, and what is refused."""

import numpy as np
import pytest
import sympy
from scipy.linalg import sqrtm
from scipy.special import lambertw
from sympy import sqrt

import symrm as rm

n, SIZE = rm.n, 12
W, D = rm.Wishart("W", 0.5), rm.Diagonal("D", [1, 3], n)
K = rm.Wigner("K", variances=[[1, 2], [2, 0.25]])
ROWS = rm.Gaussian("Z", n, 2 * n, variances=[[1], [3]])
PROFILED, PLAIN = ROWS * ROWS.T / (2 * n), D.sqrt() * W * D.sqrt()  # these have one law
T = rm.Gaussian("T", variances=lambda x, y: x > y) / sqrt(n)


@pytest.mark.parametrize(
    "model",
    [
        lambda c: (c + 0.1).inv() * D * (c + 0.1).inv() * c,
        lambda c: (c + 1).inv() * rm.Invariant("S", [1, 2]) * (c + 1).inv(),
        lambda c: (c + 1).log(),
        lambda c: (-c).exp() * D * (-c).exp(),
    ],
    ids=["resolvents", "invariant", "logarithm", "exponentials"],
)
def test_row_variances_have_the_traces_of_a_population(model):
    assert float(rm.trace(model(PROFILED))) == pytest.approx(float(rm.trace(model(PLAIN))), 1e-8)


def test_the_resolvent_of_a_triangle():
    # Σ (−1)ᵏ·kᵏ/(k + 1)! is continued by Lambert's function.
    expected = 1 / lambertw(1).real - 1
    assert float(rm.trace((T * T.T + 1).inv())) == pytest.approx(expected, rel=1e-8)


def test_a_resolvent_solves_the_equations_of_rows_and_columns():
    table = np.random.default_rng(1).random((4, 6))
    data, rows = rm.Gaussian("Z", 20, 30, variances=table), np.ones(4)
    for _ in range(200):
        rows = 1 / (0.5 + table @ (1 / (1 + 2 / 3 * rows @ table / 4)) / 6)
    found = rm.deterministic_equivalent((data * data.T / 30 + 0.5).inv()).to_array()
    assert found == pytest.approx(np.diag(rows.repeat(5)), rel=1e-9)


def test_a_dense_matrix_beside_a_profile():
    lags = abs(np.arange(SIZE) - np.arange(SIZE)[:, None])
    a, scales = 0.5**lags, np.repeat([1, 3], SIZE // 2)
    data = rm.Gaussian("Z", SIZE, 2 * SIZE, variances=[[1], [3]])
    own = rm.Fixed("A", a) * data
    root = rm.Fixed("R", sqrtm(a * scales @ a))
    models = own * own.T / (2 * SIZE), root * rm.Wishart("W", 0.5, size=SIZE) * root
    found, expected = (
        rm.deterministic_equivalent((c + 1).inv() @ a @ (c + 1).inv()).to_array() for c in models
    )
    assert found == pytest.approx(expected, abs=1e-9)


def test_a_function_has_an_equivalent():
    found, expected = (rm.deterministic_equivalent((-c).exp()) for c in (PROFILED, PLAIN))
    assert found.to_array(n=4) == pytest.approx(expected.to_array(n=4), abs=1e-9)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_samples_have_the_variances(field):
    table = np.array([[1, 0, 4], [9, 2, 0]])
    found = rm.sample(rm.Gaussian("Z", 200, 300, variances=table, field=field), rng=0)
    means = (abs(found) ** 2).reshape(2, 100, 3, 100).mean(axis=(1, 3))
    assert means == pytest.approx(table, rel=0.06)  # four standard errors


def test_a_check_sees_the_profile():
    options = {"n": 120, "rng": 0}
    assert rm.check(K**4, rm.trace(K**4), **options).passed
    assert not rm.check(K**4, 0.95 * rm.trace(K**4), **options).passed


def test_a_brown_measure_sees_the_profile():
    table = np.array([[1, 4], [0.25, 2]])
    found = rm.brown_measure(rm.Gaussian("G", variances=table) / sqrt(n)).spectral_radius()
    assert float(found) ** 2 == pytest.approx(np.linalg.eigvals(table / 2).max())


def test_an_outlier_sees_the_profile():
    u = rm.Gaussian("u", n, 1)
    (outlier,) = rm.outliers(K + 3 * u * u.T / n)
    assert rm.law(K).stieltjes(float(outlier.position)) == pytest.approx(-1 / 3)


@pytest.mark.parametrize(
    "ask",
    [
        rm.derive,
        rm.fixed_point_system,
        rm.gaussian_equivalent,
        lambda k: rm.expected_trace(k * T),
        lambda k: rm.trace_cumulant(k, T),
        lambda k: rm.fluctuations(T * T.T),
        lambda k: rm.largest_eigenvalue_law(T * T.T),
        lambda k: rm.law(abs(k) + D).pdf(1),
    ],
)
def test_no_question_ignores_a_profile(ask):
    with pytest.raises(rm.UnsupportedError, match="variance profile"):
        ask(K)


def test_a_kernel_does_not_ignore_a_profile():
    gram = ROWS.T * ROWS / n
    for kernel in rm.hadamard(gram, gram), gram.apply("tanh"):
        with pytest.raises(rm.UnsupportedError):
            rm.law(kernel)


@pytest.mark.parametrize(
    ("variances", "reason"),
    [
        ([[1, -1], [-1, 1]], "not be negative"),
        (lambda x, y: x + y - sympy.S.Half, "not negative"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        (np.ma.array([[1, 2], [2, 1]], mask=np.eye(2)), "masked"),
        ([[1, 2], [3, 1]], "symmetric"),
        (lambda x, y: x > y, "symmetric"),
        ([1, 2], "rows and columns"),
        (np.ones((60, 60)), "does not fit"),
        (np.eye(50), "about 1 of 50"),
    ],
    ids=range(9),
)
def test_bad_variances_are_refused_by_name(variances, reason):
    with pytest.raises(rm.InputError, match=f"variances of A .*{reason}"):
        rm.law(rm.Wigner("A", 50, variances=variances))


def test_a_singular_inverse_is_refused():
    with pytest.raises(rm.NoMomentsError, match="bounded inverses"):
        rm.trace((K - 1).inv())


@pytest.mark.parametrize("field", ["real", "complex"])
def test_steps_have_exact_means_at_finite_size(field):
    steps = np.array([[1, 2, 0], [2, 1, 3], [0, 3, 5]])
    x = rm.Wigner("X", 3, variances=steps, field=field)
    rows = steps.sum(axis=1) + (field == "real") * steps.diagonal()
    assert np.allclose(rm.expected_matrix(x * x).to_array(), np.diag(rows / 3))
    assert rm.expected_trace(x * x) == sympy.Rational(int(rows.sum()), 9)


def test_steps_have_fluctuations():
    # Tr Z·Zᵀ is a sum of independent squares, each with the variance 2·s².
    assert float(rm.fluctuations(PROFILED).variance) == pytest.approx((1 + 9) / 2, rel=1e-10)
    assert rm.fluctuations(K**2).variance == 4 * sympy.Rational(16 + 2 * 64 + 1, 64)


def test_steps_with_an_empty_corner_have_fluctuations():
    # The eigenvalues are ± the singular values of a square matrix of the side n/2.
    bipartite = rm.Wigner("K", variances=[[0, 2], [2, 0]])
    assert rm.fluctuations(bipartite**2).variance == 8


@pytest.mark.parametrize("size", [40, 100])
def test_an_inverse_outside_a_spectrum_in_the_plane_with_many_cells(size):
    """There the noise drops out, whatever its profile."""
    noise = rm.Gaussian("H", size, size, variances=[[1, 3], [0.5, 2]]) / size**0.5
    values = np.linspace(-1, 3, size)
    shifted = noise + rm.Diagonal("D", values)
    for z in 14, 3 + 4j:
        found = complex(rm.trace((shifted - z).inv()))
        assert found == pytest.approx(np.mean(1 / (values - z)), rel=1e-10)
