"""Rational traces as sums of log-determinants on a circle, for which no law is needed.

Tr A is a coefficient of Tr log(A - z) at infinity. The circle must keep well clear of the spectrum,
but not so well that the coefficient is lost in rounding. How well it does shows in the decay of the
Fourier coefficients of S(z) on it.
"""

from typing import NamedTuple

import numpy as np

from symrm.dyson.hermitian.stability import DysonSolution
from symrm.dyson.problem import DysonProblem
from symrm.errors import UnsupportedError
from symrm.limits.second_order.contours.ellipses import Contour, circle, level
from symrm.limits.second_order.letters import corner_size

# For each number of points, the least, the best and the greatest decay from one order to the next.
# Rounding errors grow like 1/decay², and aliasing like decay to the power of the points.
_DECAYS = {16: (0.025, 0.06, 0.11), 6: (0.003, 0.006, 0.01)}
_MANY_POINTS, _FEW_POINTS = _DECAYS
_LARGE = 100  # unknowns, from which six times fewer pairs of points are worth two digits
_MASS = 1e-6  # on the wrong side of a circle, from which the circle counts as cutting the spectrum
_JUMP = 16  # by which such a circle is moved
_TIGHT = 1e-7  # share of its centre below which a radius shrinks no more: the points lose digits
_FIRST_RADIUS, _TRIALS = 32.0, 40


class _Fit(NamedTuple):
    centre: float
    radius: float
    decay: float
    solution: DysonSolution


def contour_for_trace(problem: DysonProblem) -> Contour:
    """Return a rule for Tr A."""
    count = _FEW_POINTS if corner_size(problem) > _LARGE else _MANY_POINTS
    fit = _fitted(problem, count)
    offsets = circle(fit.radius, count)
    return Contour(fit.centre + offsets, -offsets[None] / count, solution=fit.solution)


def rough_extent(problem: DysonProblem) -> tuple[float, float]:
    """Return the `level` c, and (tr (A - c)⁸)^(1/8) or so: mostly above half the norm of A - c."""
    fit = _fitted(problem, _MANY_POINTS)
    return fit.centre, fit.radius * max(fit.decay, _DECAYS[_MANY_POINTS][0])


def _fitted(problem: DysonProblem, count: int) -> _Fit:
    """Return a circle round the spectrum, with the decay and the solution on it."""
    u, outputs = circle(1, count), range(problem.pencil.outputs)
    shares, orders = np.array(problem.pencil.weights, float), np.arange(count // 2 + 1)
    centre, radius, (least, best, most) = 0.0, _FIRST_RADIUS, _DECAYS[count]
    for _ in range(_TRIALS):
        solution = problem.solve(centre + radius * u)
        values = -radius * u * (solution.resolvent[:, outputs, outputs] @ shares)
        mass, *series = (values @ u[:, None] ** orders).real / len(u)  # tr (A - centre)ᵏ/radiusᵏ
        decay = float((np.abs(series) ** (1 / orders[1:])).max())
        if abs(mass - 1) > _MASS:
            radius *= _JUMP
        elif not (least <= decay <= most or (decay < least and radius < _TIGHT * abs(centre))):
            radius *= max(decay / best, 1 / _JUMP)
        elif not centre and (mean := level(series[0], abs(series[1] - series[0] ** 2) ** 0.5)):
            centre, radius = radius * mean, radius / _JUMP
        else:
            return _Fit(centre, radius, decay, solution)
    raise UnsupportedError("Fluctuations need a matrix of a moderate norm. Rescale the expression.")
