"""Sampling, against the dense matrices that one would write in NumPy."""

import numpy as np

import symrm as rm
from benchmarks.job import Job


def ours(draw, matrix, n, trials=1):
    def side():
        import scipy.linalg  # noqa: F401

        return lambda: draw(matrix(), n, trials, rng=0)

    return side


def goe(n, rng):
    entries = rng.standard_normal((n, n))
    return (entries + entries.T) / np.sqrt(2 * n)


def wishart(n, rng):
    data = rng.standard_normal((n, 2 * n))
    return data @ data.T / (2 * n)


def polynomial(n, rng):
    x, y = goe(n, rng), goe(n, rng)
    return x @ y + y @ x + x @ x


def dense(sampler, n, trials=1):
    def side():
        rng = np.random.default_rng(0)
        return lambda: [np.linalg.eigvalsh(sampler(n, rng)) for _ in range(trials)]

    return side


def wigner():
    return rm.Wigner("X")


def parsed():
    return rm.parse("XY + YX + X^2")


PEER = "dense `numpy.linalg.eigvalsh`"
JOBS = [
    Job(
        "Eigenvalues of a Wigner matrix, n = 2,000",
        ours(rm.eigenvalues, wigner, 2000),
        dense(goe, 2000),
        PEER,
        10,
    ),
    Job(
        "Eigenvalues of a Wishart matrix, n = 2,000",
        ours(rm.eigenvalues, lambda: rm.Wishart("W", 0.5), 2000),
        dense(wishart, 2000),
        PEER,
    ),
    Job(
        "Largest eigenvalue of a Wigner matrix, n = 2,000",
        ours(rm.largest_eigenvalue, wigner, 2000),
        dense(goe, 2000),
        PEER,
    ),
    Job("Eigenvalues of a Wigner matrix, n = 20,000", ours(rm.eigenvalues, wigner, 20_000)),
    Job(
        "Eigenvalues of XY + YX + X², n = 1,000",
        ours(rm.eigenvalues, parsed, 1000),
        dense(polynomial, 1000),
        PEER,
    ),
    Job(
        "The same at n = 5, 10,000 trials",
        ours(rm.eigenvalues, parsed, 5, 10_000),
        dense(polynomial, 5, 10_000),
        PEER,
    ),
]
