"""Risks with given covariances, a signal vector and a negative ridge."""

import pickle

import numpy as np
import pytest
import sympy
from sympy import Rational

import symrm as rm

P = 60
LAGS = np.abs(np.subtract.outer(range(P), range(P)))
SCALES = np.linspace(0.5, 1.5, P)
SIGMA, TEST = 0.6**LAGS, 0.3**LAGS * np.outer(SCALES, SCALES)
BETA = np.cos(np.arange(P) / 3) / 4
GIVEN = {"covariance": SIGMA, "test_covariance": TEST, "signal": BETA}


def fields(risk):
    return np.array([risk.bias, risk.variance, risk.training_error], float)


def test_published_values():
    i = np.arange(1.0, 201)
    risk = rm.ridge_risk(2, 0.001, covariance=i**-1.5, signal=1 / i / np.linalg.norm(1 / i))
    assert risk.bias == pytest.approx(8.96869165993e-5, rel=1e-10)
    S, T = rm.Diagonal("S", [1, 2, 4], 2 * rm.n), rm.Diagonal("T", [4, 1, 0.5], 2 * rm.n)
    risk = rm.ridge_risk(2, 0.3, covariance=S, test_covariance=T)
    assert risk.variance == pytest.approx(0.5284929564359, rel=1e-12)
    found = risk.simulate(60, rng=0)
    assert abs(found.total - risk.total) < 4 * found.standard_error


@pytest.mark.parametrize("samples", [30, 120])
def test_against_the_traces_of_the_model(samples):
    S, T = rm.Fixed("S", SIGMA), rm.Fixed("T", TEST)
    Z = rm.Gaussian("Z", samples, P) * S.sqrt()
    C = Z.T * Z / samples
    R, ratio = (C + 0.2).inv(), P / samples
    risk = rm.ridge_risk(ratio, 0.2, covariance=S, test_covariance=T, signal=rm.Fixed("b", BETA))
    assert risk.bias == pytest.approx(0.04 * float(rm.trace(BETA @ R @ T @ R @ BETA)), rel=1e-9)
    assert risk.variance == pytest.approx(ratio * float(rm.trace(T * R * C * R)), rel=1e-9)
    gram = float(rm.trace((Z * Z.T / samples + 0.2).inv()))
    assert risk.effective_ridge == pytest.approx(1 / gram, rel=1e-9)


@pytest.mark.parametrize(("ratio", "ridge"), [(0.25, -0.02), (3, -0.05), (2, 0), (1, 0.1)])
def test_against_simulation(ratio, ridge):
    risk = rm.gradient_flow_risk(ratio, [0.3, 2, np.inf], ridge, noise=0.2, **GIVEN)
    found = pickle.loads(pickle.dumps(risk)).simulate(trials=60, rng=0)
    assert (abs(found.total - risk.total) < 4 * found.standard_error + risk.total / P).all()
    assert found.training_error == pytest.approx(risk.training_error, rel=0.15, abs=1e-12)


@pytest.mark.parametrize(("ratio", "ridge"), [(0.25, -0.05), (3, -0.1), (2, 0), (1, 0), (0.5, 2)])
def test_the_two_paths_of_the_flow_agree(ratio, ridge):
    """A test covariance that is the covariance takes the double integral."""
    times = [0, 1e-4, 0.1, 3, 500, 1e6]
    plain = rm.gradient_flow_risk(ratio, times, ridge, covariance=SIGMA)
    tested = rm.gradient_flow_risk(ratio, times, ridge, covariance=SIGMA, test_covariance=SIGMA)
    assert fields(tested) == pytest.approx(fields(plain), rel=1e-9, abs=1e-13)
    if ratio != 1:
        late = rm.gradient_flow_risk(ratio, 1e9, ridge, **GIVEN)
        assert fields(late) == pytest.approx(
            fields(rm.ridge_risk(ratio, ridge, **GIVEN)), abs=1e-11
        )


def test_a_singular_covariance_loses_the_signal_outside_its_range():
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 6)))[0]
    covariance = basis * [0, 0, 0, 1, 2, 3] @ basis.T
    for rounded in covariance, covariance.astype(np.float32):
        given = {"covariance": rounded, "test_covariance": np.eye(6), "signal": 2 * basis[:, 0]}
        for risk in rm.ridge_risk(1, **given), rm.gradient_flow_risk(1, 1e4, **given):
            assert (risk.bias, risk.variance) == pytest.approx((4, 11 / 18), rel=1e-5)


def test_a_negative_ridge():
    law = rm.MarchenkoPastur(0.25)
    risk = rm.ridge_risk(0.25, -0.2)
    assert risk.variance == pytest.approx(0.25 * float(law.expect(lambda t: t / (t - 0.2) ** 2)))
    for ratio, population in (Rational(1, 4), None), (4, [1, 2, 7]):
        exact = rm.ridge_risk(ratio, Rational(-1, 5), population=population)
        rounded = rm.ridge_risk(float(ratio), -0.2, population=population)
        assert fields(exact) == pytest.approx(fields(rounded))
        assert float(exact.effective_ridge) == pytest.approx(rounded.effective_ridge)


def test_the_effective_ridge():
    gamma, ridge = sympy.symbols("gamma lambda", positive=True)
    kappa = rm.ridge_risk(gamma, ridge).effective_ridge
    assert (
        sympy.simplify(kappa.subs(gamma, 2) - ridge - 2 * (1 - 1 / (1 + kappa.subs(gamma, 2)))) == 0
    )
    assert list(rm.ridge_risk([0.5, 3]).effective_ridge) == pytest.approx([0, 2])
    assert "effective_ridge=2" in repr(rm.ridge_risk(Rational(3)))
    for penalty in 0, Rational(1, 3):
        exact = rm.random_features_risk((3, 1), Rational(2), Rational(1, 2), penalty)
        rounded = rm.random_features_risk((3, 1), 2, 0.5, float(penalty))
        assert float(exact.effective_ridge) == pytest.approx(rounded.effective_ridge)


def test_a_diagonal_function_is_the_limit_of_its_values():
    limit = rm.ridge_risk(2, 0.1, covariance=rm.Diagonal("S", lambda x: 1 + x**2))
    finite = rm.ridge_risk(2, 0.1, covariance=rm.Diagonal("S", lambda x: 1 + x**2, 10**4))
    assert fields(limit) == pytest.approx(fields(finite), rel=1e-7)


def test_strengths_still_broadcast_beside_a_law():
    risk = rm.ridge_risk(2, signal=[1, 3], population=rm.Discrete([1, 4]))
    assert risk.bias[1] == pytest.approx(3 * rm.ridge_risk(2, population=[1, 4]).bias)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"population": [1, 2], "signal": [1, 0]}, "ambiguous"),
        ({"population": SIGMA}, "covariance="),
        ({"population": [1, 2], "test_covariance": [1, 2]}, "covariance="),
        ({"covariance": SIGMA, "signal": [1, 2]}, "60 for covariance and 2 for signal"),
        ({"covariance": SIGMA, "signal": TEST}, "vector"),
        ({"covariance": np.triu(SIGMA)}, "covariance must be real and symmetric"),
        ({"covariance": SIGMA[:5]}, "square"),
        ({"covariance": [1, -1]}, "covariance must not have a negative"),
        ({"test_covariance": [[1, 2], [2, 1]]}, "test_covariance must not have a negative"),
        ({"covariance": [1, np.nan]}, "covariance must be finite"),
        ({"covariance": [1, 2], "signal": [1, np.nan]}, "signal must be finite"),
        ({"covariance": np.ma.array(SIGMA, mask=LAGS == 1)}, "masked"),
        ({"covariance": rm.Fixed("S")}, "unspecified"),
        ({"covariance": rm.Wishart("W", 0.5)}, "random"),
        ({"ridge": -0.25}, "which is 0.25"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(rm.InputError, match=words):
        rm.ridge_risk(0.25, **arguments)
    with pytest.raises(rm.InputError, match=words):
        rm.gradient_flow_risk(0.25, 1, **arguments)


def test_one_negative_direction_in_a_large_test_covariance_is_found():
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((300, 300)))[0]
    values = np.r_[-1e-3, np.linspace(1, 2, 299)]
    with pytest.raises(rm.InputError, match="negative variance"):
        rm.ridge_risk(2, 0.1, covariance=np.ones(300), test_covariance=basis * values @ basis.T)
