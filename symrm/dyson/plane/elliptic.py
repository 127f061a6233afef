"""M + E for an elliptic or Wigner matrix E with tr E² = τ, from M + G for a circular one.

If G has the variance of E and S is the transform of M + G, then z = λ − τ·S(λ) carries the measure
of M + G to that of M + E, whose transform at z is S(λ) (Zhong).
"""

from dataclasses import replace

import numpy as np

from symrm.dyson.plane.deformed import Deformed
from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver, nearest_of
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.rounding import ROUNDING

_SETTLED = 1e-12  # of the size of the noise: a Newton step after which nothing changes
_ROUNDS = 100
_SHRINK, _GROW = 0.25, 2  # the share of Newton's step, after one that failed or succeeded


class Elliptic(PlaneSolver):
    def __init__(self, circular: Deformed, square: complex) -> None:
        self.circular, self._square = circular, square

    def image(self, z: ComplexArray) -> ComplexArray:
        """Return λ − τ·S(λ) for points on or outside the boundary of M + G."""
        return z - self._square * self.circular.outer_transform(z)

    def _slopes(self, at: PlaneSolution) -> tuple[ComplexArray, ComplexArray, FloatArray]:
        """Return a and b in dz = a·dλ + b·dλ̄, and the Jacobian."""
        a, b = 1 - self._square * at.derivative, self._square * np.pi * at.density
        return a, b, np.abs(a) ** 2 - np.abs(b) ** 2

    def solve(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        """Find λ by Newton's method. A step that leaves the image no nearer to z is shortened."""
        guess = 0 if near is None else near.transform[nearest_of(near.z, z)]
        at, shares = self.circular.solve(z + self._square * guess), np.ones(len(z))
        least = _SETTLED * self.circular.radius
        for _ in range(_ROUNDS):
            gap, (a, b, jacobian) = z - at.z + self._square * at.transform, self._slopes(at)
            step = (a.conj() * gap - b * gap.conj()) / jacobian
            noise = 16 * ROUNDING * np.abs(z) / jacobian
            if not (rows := np.flatnonzero(shares * np.abs(step) > least + noise)).size:
                break
            trial = self.circular.solve(at.z[rows] + shares[rows] * step[rows])
            is_nearer = np.abs(z[rows] - trial.z + self._square * trial.transform) < abs(gap[rows])
            at[rows[is_nearer]] = trial[is_nearer]
            shares[rows] = np.minimum(shares[rows] * np.where(is_nearer, _GROW, _SHRINK), 1)
        error = np.fmax(at.error + ROUNDING, np.abs(gap) / self.circular.radius) / jacobian
        return replace(
            at,
            z=z.copy(),
            found=np.abs(step) < _SETTLED**0.75 * (self.circular.radius + np.abs(z)),
            derivative=(at.derivative * a.conj() + np.pi * at.density * b.conj()) / jacobian,
            density=at.density / jacobian,
            error=error,
        )

    def continued(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        solution = self.solve(z)
        solution.found &= solution.inside == start.inside
        return solution

    def log_determinant(self, solution: PlaneSolution) -> FloatArray:
        shift = self._square * solution.transform
        own = self.circular.log_determinant(replace(solution, z=solution.z + shift))
        return np.asarray(own + (shift * solution.transform).real / 2)
