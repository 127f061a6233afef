"""Given entries as they really come: with round-off, of a hidden low rank, skewed, or very long."""

import gc
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import symrm as rm
from symrm.matrices import retention

P = 40
INDEX = np.arange(P)
KERNEL = 0.6 ** abs(INDEX[:, None] - INDEX)
S, T = rm.Fixed("S", KERNEL), rm.Diagonal("T", np.linspace(0.5, 2, P))
X, W = rm.Wigner("X", P), rm.Wishart("W", 0.5, P)
DATA = np.random.default_rng(0).standard_normal((15, P))
UNIT = DATA[0] / np.linalg.norm(DATA[0])
LINE = np.outer(UNIT, UNIT)


def readings(covariance):
    root = rm.Fixed("Sigma", covariance).sqrt()
    C = root * W * root
    return [
        rm.trace((C + 0.1).inv()),
        rm.trace(T * (C + 1e-9).inv()),
        rm.law(C).cdf(1),
        rm.law(C + T).cdf(2),
        rm.expected_trace(C * T * C),
        rm.sample(C, rng=0)[0, 1] / 1000 + 1,  # a root turns an error ε into √ε
    ]


@pytest.mark.parametrize("rounded", [np.float32, lambda x: x.round(7)], ids=["single", "decimals"])
def test_round_off_in_a_singular_covariance_is_no_fault(rounded):
    exact = np.cov(DATA.T)
    assert np.linalg.eigvalsh(rounded(exact).astype(float))[0] < -1e-8
    assert_allclose(*(np.array(readings(x), float) for x in (rounded(exact), exact)), rtol=1e-6)


def test_a_negative_variance_past_round_off_is_refused():
    with pytest.raises(rm.InputError, match=r"Sigma has the eigenvalue -0\.001"):
        readings(np.cov(DATA.T) - 0.001 * np.eye(P))


@pytest.mark.parametrize(
    "line",
    [
        LINE,
        LINE.astype(np.float32),
        LINE + 1e-9 * np.eye(P),
        rm.Fixed("F", KERNEL + LINE) - S,
        rm.Diagonal("E", 1.0 * (INDEX == 0)),
    ],
    ids=["array", "single", "jitter", "difference", "diagonal"],
)
def test_an_outer_product_hides_no_square_of_a_form(line):
    """E (uᵀXu)² is 2/P, of which a deterministic equivalent would see a half."""
    for question in rm.trace, rm.deterministic_equivalent:
        with pytest.raises(rm.SymrmError, match="quadratic forms"):
            question(UNIT @ X @ line @ X @ UNIT * P)


def test_a_spectrum_that_decays_is_no_low_rank():
    fast = rm.Diagonal("F", 0.1**INDEX)
    assert rm.trace(fast * W * fast * W) > 0


def test_the_inverse_of_a_matrix_without_a_real_spectrum():
    """A circular or a Haar part that leaves the Neumann series convergent averages out."""
    skew = np.triu(KERNEL) + 2 * np.eye(P)
    G, U = rm.Gaussian("G", P, P) / np.sqrt(P), rm.Haar("U", P)
    for noise in G, U * T:
        found = rm.deterministic_equivalent((noise + skew).inv()).to_array()
        assert_allclose(found, np.linalg.inv(skew), atol=1e-10)
    square = np.trace(np.linalg.inv(skew @ skew.T)) / P
    inverse = (G + skew).inv()
    assert float(rm.trace(inverse * inverse.T)) == pytest.approx(square / (1 - square))
    with pytest.raises(rm.SymrmError, match="0 lies in the spectrum"):
        rm.trace((4 * G + skew).inv())


def test_an_indefinite_matrix_times_a_wigner_matrix():
    """Each term of the series but the first holds tr D, which is 0."""
    D = rm.Fixed("D", (KERNEL - np.eye(P)) / 4)
    assert float(rm.trace(T * (D * X + 3).inv())) == pytest.approx(1.25 / 3)


def test_long_diagonals_take_a_few_copies():
    size = 10**5
    values = 1 + np.cos(np.arange(size)) ** 2
    data = rm.Gaussian("Z", 2 * size, size) * rm.Diagonal("S", values).sqrt()
    C = data.T * data / (2 * size)
    rm.trace(T * (S.sqrt() * W * S.sqrt() + 1).inv())  # loads the modules
    tracemalloc.start()
    found = rm.trace(values @ (C + 1).inv() @ values), rm.law(C).stieltjes(-1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kappa = brentq(lambda x: x - 1 - x * np.mean(values / (values + x)) / 2, 1, 3, xtol=1e-14)
    resolvent = kappa / (values + kappa)
    assert_allclose(np.array(found, complex), [resolvent @ values**2, resolvent.mean()], rtol=1e-9)
    assert peak < 40 * values.nbytes


def test_any_factor_of_a_covariance_serves():
    """Where the samples also occur without their factor, it must stay: tr L·Lᵀ is not (tr L)²."""
    L, Z = np.linalg.cholesky(KERNEL), rm.Gaussian("Z", P, P)
    for sandwich in lambda F: F @ W @ F.T, lambda F: F @ Z.T @ Z @ F.T / P:
        found, expected = (rm.trace(T * (sandwich(F) + 1).inv()) for F in (L, S.sqrt()))
        assert found == pytest.approx(expected, rel=1e-12)
    assert float(rm.trace(Z @ L @ Z.T / P)) == pytest.approx(np.trace(L) / P)


def test_a_loop_over_data_sets_does_not_keep_them(monkeypatch):
    monkeypatch.setattr(retention, "_BYTES", 3 * KERNEL.nbytes)
    seen = []
    for shift in range(12):
        covariance = rm.Fixed("Sigma", KERNEL + shift / 7 * np.eye(P))
        rm.trace(T * (covariance.sqrt() * W * covariance.sqrt() + 1).inv())
        seen.append(weakref.ref(covariance.entries))
    gc.collect()
    assert sum(own() is not None for own in seen[1:]) <= 4
    assert rm.Fixed("again", covariance.entries.array).entries is covariance.entries


@pytest.mark.parametrize("scale", [1, 1e-20])
def test_two_groups_at_a_tiny_ridge(scale):
    """The second covariance is the first under another name, which takes the dense route."""
    ridge, test = 1e-9, np.diag(np.linspace(0.5, 2, P)) * scale
    x, y = (
        rm.Gaussian("x", 12, P) * S.sqrt(),
        rm.Gaussian("y", 8, P) * rm.Fixed("G", 2 * KERNEL).sqrt(),
    )
    C = (x.T * x + y.T * y / 2) / 20
    R = (C + ridge).inv()
    risk = rm.ridge_risk(2, ridge, covariance=KERNEL, test_covariance=test, signal=UNIT)
    miss = (R * C - 1) @ UNIT
    found = rm.trace(miss.T @ test @ miss), 2 * rm.trace(test @ R * C * R)
    assert_allclose(np.array(found, float), [risk.bias, risk.variance], rtol=1e-9)
    with pytest.raises(rm.AccuracyError, match="too many digits"):
        rm.trace(test @ (R - ridge * R * R))


@pytest.mark.parametrize("ridge", [1e-6, 1e-8])
def test_two_groups_at_the_interpolation_threshold(ridge):
    """With equal covariances, the variance is df₂/(N - df₂) at the effective ridge."""
    x = rm.Gaussian("x", 25, P) * S.sqrt()
    y = rm.Gaussian("y", 15, P) * rm.Fixed("G", 2 * KERNEL).sqrt()
    C = (x.T * x + y.T * y / 2) / P
    R, values = (C + ridge).inv(), np.linalg.eigvalsh(KERNEL)
    kappa = brentq(lambda k: k * np.mean(k / (values + k)) - ridge, 0, 1, xtol=1e-20)
    gap = np.mean(kappa * (2 * values + kappa) / (values + kappa) ** 2)
    assert float(rm.trace(S * R * C * R)) == pytest.approx(1 / gap - 1, rel=1e-6)


def test_a_decaying_spectrum_is_refused_only_on_both_sides_of_a_random_matrix():
    decay, first = (INDEX + 1.0) ** -2, np.eye(P)[0]
    rotation = np.linalg.eigh(KERNEL)[1]
    for D, e in (np.diag(decay), first), (rotation * decay @ rotation.T, rotation[:, 0]):
        D = rm.Fixed("D", D)
        for matrix in P * (e @ X @ D @ X @ e), X * D * X * D:
            with pytest.raises(rm.InputError, match="does not concentrate"):
                rm.trace(matrix)
        for matrix in e @ X @ T @ X @ e, X * D * X * T, (X + D) ** 4, (D * W) ** 2:
            exact = float(rm.expected_trace(matrix))
            assert float(rm.trace(matrix)) == pytest.approx(exact, rel=4 / P)


@pytest.mark.parametrize("values", [(INDEX + 1.0) ** -4, 1 + 1000 * (INDEX == 0)])
def test_the_error_of_a_sample_covariance_is_not_given_as_half_of_its_mean(values):
    """E Tr (C − D)² is ((Tr D)² + Tr D²)/samples, and the equivalent has only the first term."""
    D = rm.Diagonal("D", values)
    Z = rm.Gaussian("Z", 100, P) * D.sqrt()
    error = (Z.T * Z / 100 - D) ** 2
    exact = (values.sum() ** 2 + values @ values) / (100 * P)
    assert float(rm.expected_trace(error)) == pytest.approx(exact)
    with pytest.raises(rm.InputError, match="does not concentrate"):
        rm.trace(error)


def test_data_frames_and_products_of_lists():
    frame = pd.DataFrame(KERNEL)
    assert X @ frame == X @ KERNEL
    assert frame + X == KERNEL + X
    assert np.prod([X, S]) == X * S


def test_an_inverse_whose_eigenvalues_form_a_ring():
    """The Neumann series in U*·B has free terms, which are orthogonal."""
    U = rm.Haar("U", P)
    R = (U + S / 10).inv()
    assert float(rm.trace(R * U)) == pytest.approx(1)
    assert float(rm.trace(R * R.T)) == pytest.approx(1 / (1 - np.sum(KERNEL**2) / 100 / P))
    assert float(rm.trace((2 * T * U + 0.1).inv() * S * U)) == pytest.approx(
        np.mean(0.5 / np.linspace(0.5, 2, P))
    )
    with pytest.raises(rm.NoMomentsError, match="spectrum"):
        rm.trace((U + S).inv())


def test_the_risk_of_the_minimum_variance_portfolio():
    """The ones lie along the top eigenvector, where the inverse is far below its usual size."""
    covariance, ones = 0.9 ** abs(INDEX[:, None] - INDEX), np.ones(P)
    Sigma = rm.Fixed("Sigma", covariance)
    returns = rm.Gaussian("Z", 2 * P, P) * Sigma.sqrt()
    R = (returns.T * returns / (2 * P)).inv()
    risk = (ones @ R @ Sigma @ R @ ones) * (ones @ R @ ones).inv() ** 2
    assert float(rm.trace(risk)) == pytest.approx(2 / np.linalg.inv(covariance).sum())


def test_the_bias_of_kernel_regression_with_a_power_law():
    k = np.arange(1.0, 2001)
    covariance, signal = rm.Diagonal("Sigma", k**-1.5), k**-0.25
    x = rm.Gaussian("Z", 300, 2000) * covariance.sqrt()
    miss = (1 - x.T * (x * x.T / 300 + 1e-6).inv() * x / 300) @ signal
    risk = rm.ridge_risk(2000 / 300, 1e-6, covariance=covariance, signal=signal)
    assert float(rm.trace(miss.T * covariance * miss)) == pytest.approx(risk.bias, rel=1e-9)


def test_ranks_add_up_to_the_kernel_of_a_law():
    def gram(name, samples, covariance):
        data = rm.Gaussian(name, samples, P) * rm.Fixed(name.upper(), covariance).sqrt()
        return data.T * data / samples

    singular, decay = np.cov(DATA.T), np.diag((INDEX + 1.0) ** -4)
    for jitter in 0, 1e-8:
        law = rm.law(gram("x", 12, KERNEL) + (singular + jitter * np.eye(P)))
        ((position, mass),) = law.atoms().items()
        assert float(position) == pytest.approx(jitter, abs=1e-13)
        assert P * mass == P - 12 - 14
        assert law.cdf(1e-6) == pytest.approx(float(mass))
    pooled = gram("x", 12, decay) + gram("y", 20, decay**1.1)
    assert P * rm.law(pooled).atoms()[0] == P - 12 - 20


@pytest.mark.parametrize("ridge", [0.05, -0.01])
def test_large_covariances_whose_diagonals_are_a_poor_guess(ridge):
    size, samples = 110, 400
    distance = abs(np.subtract.outer(range(size), range(size)))
    both, delta, C = (0.9**distance, (-0.5) ** distance), np.zeros(2), 0
    for name, covariance in zip("xy", both, strict=True):
        data = rm.Gaussian(name, samples, size) * rm.Fixed(name.upper(), covariance).sqrt()
        C += data.T * data / samples
    for _ in range(30):
        R = np.linalg.inv(np.tensordot(1 / (1 + delta), both, 1) + ridge * np.eye(size))
        delta = np.tensordot(both, R) / samples
    assert_allclose(rm.deterministic_equivalent((C + ridge).inv()).to_array(), R, atol=1e-11)
