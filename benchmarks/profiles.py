"""The density of a Wigner matrix with a variance profile."""

import numpy as np

import symrm as rm
from benchmarks.job import Job

SIDE, POINTS = 100, np.linspace(-2.5, 2.5, 1000)
_RANDOM, _PLACES = np.random.default_rng(0).random((SIDE, SIDE)), np.linspace(0, 1, SIDE)
PROFILES = {
    "random": _RANDOM + _RANDOM.T,
    "banded": 4 * np.exp(-8 * abs(_PLACES - _PLACES[:, None])) * (0.5 + np.outer(_PLACES, _PLACES)),
}


def density(variances):
    return rm.law(rm.Wigner("X", variances=variances)).pdf(POINTS)


def damped_fixed_point(variances, height=1e-6, tolerance=1e-8):
    """Iterate 1/g = −z − variances·g at all points at once, and drop those that have settled."""
    z, kernel = POINTS[:, None] + 1j * height, (variances / SIDE).astype(complex)
    g, rows = np.full((len(z), SIDE), 1j), np.arange(len(z))
    while rows.size:
        step = (-1 / (z[rows] + g[rows] @ kernel) - g[rows]) / 2
        g[rows] += step
        rows = rows[np.abs(step).max(axis=1) > tolerance]
    return g.imag.mean(axis=1) / np.pi


JOBS = [
    Job(
        f"A {name} 100 × 100 variance profile, 1,000 points",
        lambda own=own: lambda: density(own),
        lambda own=own: lambda: damped_fixed_point(own),
        "damped fixed point at Im z = 1e-6",
        2,
    )
    for name, own in PROFILES.items()
]
