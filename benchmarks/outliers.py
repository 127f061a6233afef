"""Outliers, each with its overlap, against one simulation."""

import numpy as np
import sympy

import symrm as rm
from benchmarks.job import Job
from benchmarks.ordinary_inputs import one_simulation

n, (theta, gamma) = rm.n, sympy.symbols("theta gamma", positive=True)
X, Y, u = rm.Wigner("X"), rm.Wigner("Y"), rm.Gaussian("u", n, 1)
A = u * u.T / n
ROOT = (1 + theta * A).sqrt()
FEATURES = (rm.Gaussian("W") * rm.Gaussian("D") / sympy.sqrt(n)).apply("relu")
PROFILE = rm.Wigner("P", variances=lambda x, y: (1 + x) * (1 + y))
COVARIANCE = rm.Fixed("K", 0.6 ** np.abs(np.subtract.outer(range(400), range(400))))
e = rm.Fixed("e", np.ones(400) / 20)


def job(name, matrix, vector=u):
    def call():
        return [x.overlap(vector) for x in rm.outliers(matrix)]

    return Job(f"Outliers of {name}", lambda: call, lambda: one_simulation, "one simulation", 1)


JOBS = [
    job("XY + YX + X² + 4uuᵀ", X * Y + Y * X + X**2 + 4 * A),
    job("a spiked covariance, in symbols", ROOT * rm.Wishart("W", gamma) * ROOT),
    job("ReLU features", FEATURES * FEATURES.T / n),
    job("a variance profile with a spike", PROFILE + 3 * A),
    job("a given 400 × 400 matrix in noise", rm.Wigner("X", 400) + COVARIANCE + 3 * e * e.T, e),
]
