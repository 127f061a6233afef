"""Fluctuations and top edges with fixed matrices, rotations and increasing functions."""

import numpy as np
import pytest
import sympy
from scipy import stats

import symrm as rm

X, U, W = rm.Wigner("X"), rm.Haar("U"), rm.Wishart("W", 0.5)
S, D = rm.Invariant("S", [1, 3]), rm.Diagonal("D", [1, 3], rm.n)


def test_a_given_covariance_only_moves_the_limit_of_a_log_determinant():
    entries = 0.5 ** np.abs(np.subtract.outer(range(40), range(40)))
    root = rm.Fixed("C", entries).sqrt()
    found = rm.fluctuations((root * rm.Wishart("W", 0.5, size=40) * root).log())
    mean = np.linalg.slogdet(entries)[1] + 40 * (np.log(2) - 1) - np.log(2) / 2
    assert (found.at().mean(), found.at().var()) == pytest.approx((mean, 2 * np.log(2)))


def test_a_diagonal_matrix_in_a_polynomial():
    # Tr D·X·D·X is Σ dᵢdⱼxᵢⱼ², and the diagonal of X has twice the variance.
    found = rm.fluctuations(D * X * D * X)
    assert (found.limit, found.shift, found.variance) == (4, 5, 4 * 5**2)
    assert rm.expected_trace(D * X * D * X, order=1).removeO() == 4 + 5 / rm.n


def test_a_diagonal_population_feels_the_kurtosis_by_its_entries():
    # Tr D·W is a weighted sum of squares; a rotated population has (tr S)² in place of tr D².
    assert rm.fluctuations(D * W, kurtosis=2).variance == (2 + 2) * 5 / sympy.S(2)
    assert rm.fluctuations(S * W, kurtosis=2).variance == (2 * 5 + 2 * 4) / sympy.S(2)


def test_two_diagonal_matrices_keep_their_joint_spectrum():
    other = rm.Diagonal("E", [2, 0], weights=[1, 3])
    assert rm.fluctuations(D * other * X).variance == 2 * 2**2 / sympy.S(4)


@pytest.mark.parametrize("field", ["real", "complex"])
def test_contours_agree_with_cyclic_words_on_a_cut_matrix(field):
    matrix = D + rm.Wigner("Z", field=field)
    exact = rm.fluctuations(matrix**2, matrix**4, kurtosis=1)
    found = rm.fluctuations(matrix**2, matrix**4, matrix.exp(), kurtosis=1)
    assert found.shift[:2].astype(float) == pytest.approx(exact.shift.astype(float))
    assert found.covariance[:2, :2].astype(float) == pytest.approx(exact.covariance.astype(float))


def test_a_letter_may_be_cut_in_one_trace_and_whole_in_another():
    # Cov(Tr D·W, Tr W) is (2 + kurtosis)·γ·tr D, and log det D·W is log det W plus a constant.
    assert rm.fluctuations(D * W, W, kurtosis=1).covariance[0, 1] == 3
    found = rm.fluctuations((D * W).log(), W.log(), kurtosis=1).covariance.astype(float)
    assert found == pytest.approx(np.full((2, 2), 2 * np.log(2) + 0.5))


def test_a_rotated_invariant_matrix_is_an_independent_copy():
    found = rm.fluctuations((S + U * S * U.T).log()).at(20)
    sampled = np.log(rm.eigenvalues(S + U * S * U.T, n=20, trials=500, rng=0)).sum(axis=1)
    assert stats.kstest(sampled, found.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("matrix", "error", "reason"),
    [
        # Its shift is -log(2)/2.
        (rm.Invariant("E", rm.from_scipy(stats.expon())), rm.UnsupportedError, "unbounded"),
        ((rm.Fixed("A") + X).exp(), rm.UnboundParameterError, "entries of A"),
    ],
)
def test_what_would_be_wrong_is_refused(matrix, error, reason):
    with pytest.raises(error, match=reason):
        rm.fluctuations(matrix)


def test_a_symbolic_pole_keeps_off_the_atom():
    gamma, t = sympy.symbols("gamma t")
    variance = rm.fluctuations((rm.Wishart("W", gamma) - t).inv()).variance
    with pytest.raises(rm.SymrmError, match="smooth"):
        variance.subs({gamma: 2, t: 0})


@pytest.mark.parametrize(
    ("matrix", "edge", "width"),
    [
        (-W, -((1 - 0.5**0.5) ** 2), 0.5**0.5 * (1 - 0.5**0.5) ** (4 / 3)),
        (W.sqrt(), 1 + 0.5**0.5, 0.5**0.5 * (1 + 0.5**0.5) ** (1 / 3) / 2),
        ((U * X * U.T).exp(), np.exp(2), np.exp(2)),
    ],
)
def test_other_edges_of_classical_matrices(matrix, edge, width):
    top = rm.largest_eigenvalue_law(matrix, n=1000)
    assert (top.beta, float(top.location), float(top.scale)) == pytest.approx(
        (1, edge, width / 100)
    )


def test_a_spike_has_no_tracy_widom_law():
    population = rm.Diagonal("C", [*np.linspace(1, 2, 99), 20])
    with pytest.raises(rm.UnsupportedError, match="outliers"):
        rm.largest_eigenvalue_law(population * rm.Wishart("W", 0.5, size=100))


def test_a_spike_has_tracy_widom_only_well_below_its_threshold():
    def top(strength):
        spike = rm.Invariant("S", [strength] + [0] * 199, 200)
        return rm.largest_eigenvalue_law(rm.Wigner("X", 200) + spike)

    weak = top(0.5)
    assert [float(weak.location), float(weak.scale)] == pytest.approx([2, 200 ** (-2 / 3)], 0.01)
    for strength in 1, 1.2, 3:
        with pytest.raises(rm.UnsupportedError, match="outlier"):
            top(strength)


@pytest.mark.parametrize("size", [20, 40])
def test_a_spiked_population_with_a_kurtosis(size):
    """For the effective ridge κ and d = γ·mean (t/(t + κ))², the variance is k·d − 2·log(1 − d)."""
    values, kappa = np.array([5] + [1] * (size - 1)), 1.0
    for _ in range(60):
        kappa = 1 + kappa * np.mean(values / (values + kappa)) / 2
    second = np.mean((values / (values + kappa)) ** 2) / 2
    covariance = rm.Diagonal("S", values.tolist()) * rm.Wishart("W", 0.5, size=size)
    found = rm.fluctuations((covariance + 1).log(), kurtosis=3)
    assert float(found.variance) == pytest.approx(3 * second - 2 * np.log(1 - second))
    limit = np.mean(np.log(1 + values / kappa)) + 2 * (np.log(kappa) - 1 + 1 / kappa)
    assert float(found.limit) == pytest.approx(limit)
