"""Rational traces as sums of log-determinants on a circle, for which no law is needed.

Tr A is a coefficient of Tr log(A - z) at infinity. The circle must keep well clear of the spectrum,
but not so well that the coefficient is lost in rounding. How well it does shows in the decay of the
Fourier coefficients of S(z) on it.
"""

import numpy as np

from symrm.dyson.hermitian.stability import DysonSolution
from symrm.dyson.problem import DysonProblem
from symrm.errors import UnsupportedError
from symrm.limits.second_order.contours.ellipses import Contour, circle
from symrm.limits.second_order.letters import corner_size

# For each number of points, the least, the best and the greatest decay from one order to the next.
# Rounding errors grow like 1/decay², and aliasing like decay to the power of the points.
_DECAYS = {16: (0.025, 0.06, 0.11), 6: (0.003, 0.006, 0.01)}
_MANY_POINTS, _FEW_POINTS = _DECAYS
_LARGE = 100  # unknowns, from which six times fewer pairs of points are worth two digits
_MASS = 1e-6  # on the wrong side of a circle, from which the circle counts as cutting the spectrum
_JUMP = 16  # by which such a circle is moved
_FIRST_RADIUS, _TRIALS = 32.0, 30


def contour_for_trace(problem: DysonProblem) -> Contour:
    """Return a rule for Tr A."""
    count = _FEW_POINTS if corner_size(problem) > _LARGE else _MANY_POINTS
    radius, _, solution = _fitted(problem, count)
    points = circle(radius, count)
    return Contour(points, -points[None] / count, solution=solution)


def rough_norm(problem: DysonProblem) -> float:
    """Return (tr A⁸)^(1/8) or so, which is mostly above half of the norm of A."""
    radius, decay, _ = _fitted(problem, _MANY_POINTS)
    return radius * decay


def _fitted(problem: DysonProblem, count: int) -> tuple[float, float, DysonSolution]:
    """Return the radius of a circle round the spectrum, the decay and the solution on it."""
    u, outputs = circle(1, count), range(problem.pencil.outputs)
    shares, orders = np.array(problem.pencil.weights, float), np.arange(count // 2 + 1)
    radius, (least, best, most) = _FIRST_RADIUS, _DECAYS[count]
    for _ in range(_TRIALS):
        solution = problem.solve(radius * u)
        values = -radius * u * (solution.resolvent[:, outputs, outputs] @ shares)
        mass, *series = (values @ u[:, None] ** orders).real / len(u)
        decay = float((np.abs(series) ** (1 / orders[1:])).max())
        if abs(mass - 1) > _MASS:
            radius *= _JUMP
        elif least <= decay <= most:
            return radius, decay, solution
        else:
            radius *= max(decay / best, 1 / _JUMP)
    raise UnsupportedError("Fluctuations need a matrix of a moderate norm. Rescale the expression.")
