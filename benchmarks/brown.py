"""The Brown density of X + iY² beside a damped fixed point, which is smoothed by its η."""

import numpy as np

import symrm as rm
from benchmarks.job import Job

GRID = (np.linspace(-2, 2, 100) + 1j * np.linspace(0, 4, 100)[:, None]).ravel()


def ours():
    import scipy.spatial  # noqa: F401

    X, Y, measure = rm.Wigner("X"), rm.Wigner("Y"), rm.brown_measure
    return lambda: measure(X + 1j * Y**2).pdf(GRID)


def damped_fixed_point(eta=1e-3, tolerance=1e-8):
    """Iterate on the doubled pencil of [[X − z, iY], [Y, −1]], and take differences on the grid."""

    def doubled(a):
        a = np.array(a, complex)
        return np.block([[0 * a, a], [a.conj().swapaxes(-1, -2), 0 * a]])

    corner = np.diag([1, 0])
    letters = doubled(corner), doubled([[0, 1j], [1, 0]])
    self_energy = sum(np.kron(a.T, a) for a in letters)
    constant = doubled(np.diag([0, -1]) - GRID[:, None, None] * corner) - 1j * eta * np.eye(4)
    g, rows = np.tile(1j * np.eye(4), (len(GRID), 1, 1)), np.arange(len(GRID))
    while rows.size:
        energy = (g[rows].reshape(-1, 16) @ self_energy).reshape(-1, 4, 4)
        step = (np.linalg.inv(constant[rows] - energy) - g[rows]) / 2
        g[rows] += step
        rows = rows[np.abs(step).max(axis=(1, 2)) > tolerance]
    by_y, by_x = np.gradient(g[:, 2, 0].reshape(100, 100), 4 / 99)
    return -(by_x + 1j * by_y).real.ravel() / (2 * np.pi)


JOBS = [
    Job(
        "Brown density of X + iY², 100 × 100 points, to 1e-8",
        ours,
        lambda: damped_fixed_point,
        "damped fixed point at η = 1e-3",
        2,
    )
]
