"""Formulas that cancel past the reach of floats, against scalar equations in mpmath."""

import mpmath
import numpy as np
import pytest

import symrm as rm

P, SAMPLES = 200, 100
INDEX = np.arange(1.0, P + 1)
VALUES, SIGNAL = INDEX**-1.5, 1 / INDEX


def projected_bias(features, ridge):
    """Take ridge regression with the covariance A = √Σ·F·Fᵀ·√Σ, and then κ/(A + κ) ≍ t/(Σ + t)."""
    values = np.array([mpmath.mpf(x) for x in VALUES])

    def excess(t):
        df = sum(values / (values + t))
        return t * max(1 - df / features, 0) * max(1 - df / SAMPLES, 0) - ridge

    low, high = mpmath.mpf(0), mpmath.mpf(1)
    for _ in range(70):
        t = (low + high) / 2
        low, high = (low, t) if excess(t) > 0 else (t, high)
    shares = values / (values + t)
    df1, df2 = sum(shares), sum(shares**2)
    slope = (features - df1) / (features - df2)  # of log t by log κ
    bias = t * sum(SIGNAL**2 * shares * (1 - slope * shares))
    return bias / (1 - (df1 - slope * (df1 - df2)) / SAMPLES)


@pytest.mark.parametrize("ridge", [1e-4, 1e-8])
@pytest.mark.parametrize("features", [50, 100, 400])
def test_the_bias_of_ridge_regression_on_random_projections(features, ridge):
    D = rm.Diagonal("D", VALUES)
    Z, F = rm.Gaussian("Z", SAMPLES, P) * D.sqrt(), rm.Gaussian("F", P, features) / features**0.5
    C = Z.T * Z / SAMPLES
    Q = F * (F.T * C * F + ridge).inv() * F.T
    found = rm.trace(SIGNAL @ (1 - C * Q) @ D @ (1 - Q * C) @ SIGNAL)
    with mpmath.workdps(30):
        assert float(found) == pytest.approx(float(projected_bias(features, ridge)), rel=1e-10)
