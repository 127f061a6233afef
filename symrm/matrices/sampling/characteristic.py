"""All eigenvalues of a large tridiagonal model, as roots of its characteristic polynomial.

LAPACK's QR sweeps are serial, one division after another. The polynomial instead can be evaluated
at many points at once, and between quantiles of the limiting law that hold a few roots it is
an exponential times a gentle wave, which a short Chebyshev series gives to full accuracy.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from symrm.exact.arrays import Floats
from symrm.numerics.scalar_roots import newton_roots

_ROOTS_PER_PANEL = 16
_NODES = 56
_LAST_STEP = 1e-9  # of Newton's method, which leaves about its square
_STRIDE = 8  # steps of the recurrence taken as one polynomial; each costs about a bit
_RUN = 16  # strides between two rescalings
_POINTS_AT_ONCE = 4096
_PANELS_AT_ONCE = 32
_TINY = 1e-300  # keeps the logarithm finite where a node is a root
_CELLS = 50  # in a panel, times the root of the size
_CURVATURE = 1e3  # a generous bound on p″/p′ in a panel, for the error after Newton's last step
_ROOT_ERROR = 2e-13  # about what LAPACK has at these sizes
_MOST_DOUBTFUL = 0.02  # the share of roots past which bisection costs more than LAPACK


@np.errstate(all="ignore")  # what goes wrong fails the tests at the end
def characteristic_roots(diagonal: Floats, off_diagonal: Floats, ratio: float = 0) -> Floats | None:
    """Return the eigenvalues of a model that fills [-2, 2], or None if any is in doubt.

    They follow the Marchenko–Pastur law with this ratio, moved there: at 0, the semicircle.
    """
    size = len(diagonal)
    centres, radii = _panels(size, ratio)
    nodes = chebyshev.chebpts1(_NODES)
    points = (centres + radii * nodes[:, None]).ravel()
    values, logs = _characteristic(diagonal, off_diagonal, points)
    values, logs = values.reshape(_NODES, -1), logs.reshape(_NODES, -1)
    slopes = nodes @ (logs + np.log(np.abs(values) + _TINY)) / (nodes @ nodes)
    logs = logs - logs[0] - slopes * nodes[:, None]
    waves = values * np.exp(logs - logs.max(axis=0))
    series = np.linalg.solve(chebyshev.chebvander(nodes, _NODES - 1), waves)

    # The chance that two roots share a cell is then a few per cent for β = 1, at any size.
    grid = np.linspace(-1, 1, int(_CELLS * np.sqrt(size)))
    on_grid = chebyshev.chebvander(grid, _NODES - 1).T
    found = [
        _sign_changes(series, on_grid, start) for start in range(0, len(centres), _PANELS_AT_ONCE)
    ]
    panel, cell, share = map(np.concatenate, zip(*found, strict=True))
    if len(panel) != size:  # two roots in one cell, or one far outside
        return None
    low, high = grid[cell], grid[cell + 1]
    own, derivative = series[:, panel], chebyshev.chebder(series)[:, panel]
    moves, slopes = np.empty((2, size))

    def step(t: Floats, rows: np.ndarray) -> tuple[Floats, float]:
        basis = chebyshev.chebvander(t, _NODES - 1).T
        slopes[rows] = np.einsum("kr,kr->r", derivative[:, rows], basis[:-1])
        moves[rows] = np.einsum("kr,kr->r", own[:, rows], basis) / slopes[rows]
        return t - moves[rows], _LAST_STEP

    t = newton_roots(step, low + (high - low) * share, low, high)
    errors = radii[panel] * (np.abs(own[-3:]).sum(axis=0) / np.abs(slopes) + _CURVATURE * moves**2)
    roots = np.asarray(centres[panel] + radii[panel] * t)
    # Close pairs lose digits. The count of sign changes fixes their indices, for bisection.
    doubtful = np.flatnonzero(~((low <= t) & (t <= high) & (errors < _ROOT_ERROR)))
    if len(doubtful) > size * _MOST_DOUBTFUL:
        return None
    roots[doubtful] = [kth_eigenvalue(diagonal, off_diagonal, k) for k in doubtful.tolist()]
    return roots


def _sign_changes(series: Floats, on_grid: Any, start: int) -> tuple[Any, Any, Floats]:
    """Return the panel and the cell of each sign change, and where in the cell a chord crosses."""
    sampled = series[:, start : start + _PANELS_AT_ONCE].T @ on_grid
    panel, cell = np.nonzero(np.diff(sampled > 0, axis=1))
    left, right = sampled[panel, cell], sampled[panel, cell + 1]
    return start + panel, cell, left / (left - right)


def kth_eigenvalue(diagonal: Floats, off_diagonal: Floats, k: int) -> float:
    """Return one eigenvalue by bisection, in linear time."""
    from scipy.linalg import eigvalsh_tridiagonal

    return float(eigvalsh_tridiagonal(diagonal, off_diagonal, "i", (k, k))[0])


def _panels(size: int, ratio: float) -> tuple[Floats, Floats]:
    """Return the centres and radii of intervals of equal mass, and some more beyond the edges."""
    angles = np.linspace(0, np.pi, 4 * size)
    root, middles = np.sqrt(ratio), (angles[1:] + angles[:-1]) / 2
    mass = np.append(0, np.cumsum(np.sin(middles) ** 2 / (1 + ratio - 2 * root * np.cos(middles))))
    levels = np.linspace(0, mass[-1], size // _ROOTS_PER_PANEL + 1)
    # The outermost interval is long for its mass, so it is cut further, on the edge's own scale.
    inner = -2 * np.cos(np.interp(levels[1:-1], mass, angles))
    steps = size ** (-2 / 3) * np.array([-10, -5, -1, 3, 6])
    lower, upper = (2 + (1 + side * root) ** (4 / 3) * steps for side in (-1, 1))
    borders = np.concatenate([-lower[::-1], inner, upper])
    return (borders[1:] + borders[:-1]) / 2, np.diff(borders) / 2


def _characteristic(
    diagonal: Floats, off_diagonal: Floats, points: Floats
) -> tuple[Floats, Floats]:
    """Return v and s with det(x - T) = v·exp(s) at each point."""
    # Powers of x would cancel far from the diagonal entries, so each run has its own origin.
    runs = (np.arange(len(diagonal)) + -len(diagonal) % _STRIDE) // (_STRIDE * _RUN)
    origins = np.bincount(runs, diagonal) / np.bincount(runs)
    transfers = _transfer_polynomials(diagonal - origins[runs], off_diagonal)
    values, exponents = np.empty_like(points), np.zeros(len(points), dtype=int)
    for start in range(0, len(points), _POINTS_AT_ONCE):
        part = slice(start, start + _POINTS_AT_ONCE)
        powers = np.ones((_STRIDE + 1, len(points[part])))
        state = np.zeros((2, powers.shape[1]))
        state[0] = 1
        for run, origin in enumerate(origins):
            for k in range(_STRIDE):
                powers[k + 1] = powers[k] * (points[part] - origin)
            for transfer in transfers[run * _RUN : (run + 1) * _RUN]:
                entries = (transfer @ powers).reshape(2, 2, -1)
                entries *= state
                state = entries[:, 0] + entries[:, 1]
            exponents[part] += (shift := np.frexp(np.abs(state).max(axis=0))[1])
            state = np.ldexp(state, -shift)
        values[part] = state[0]
    return values, (exponents - exponents[0]) * np.log(2)


def _transfer_polynomials(diagonal: Floats, off_diagonal: Floats) -> Floats:
    """Return the 2 × 2 matrices that take (pₖ, pₖ₋₁) a stride further, by powers of x."""
    # pₖ₊₁ = (x - dₖ)pₖ - eₖ₋₁²pₖ₋₁. Steps with pₖ₊₁ = pₖ fill up the first stride.
    filler = -len(diagonal) % _STRIDE
    leading, constant, previous = (
        np.concatenate([np.full(filler, fill), steps]).reshape(-1, _STRIDE).T[:, :, None, None]
        for fill, steps in (
            (0.0, np.ones_like(diagonal)),
            (1.0, -diagonal),
            (0.0, np.append(0, -(off_diagonal**2))),
        )
    )
    top, bottom = np.zeros((2, leading.shape[1], 2, _STRIDE + 1))
    top[:, 0, 0] = bottom[:, 1, 0] = 1
    for a, b, c in zip(leading, constant, previous, strict=True):
        top, bottom = a * np.roll(top, 1, axis=2) + b * top + c * bottom, top
    return np.concatenate([top, bottom], axis=1)
