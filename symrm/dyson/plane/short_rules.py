"""Functions along a diagonal, integrated by a short rule wherever that is enough."""

from collections.abc import Callable

import numpy as np

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray

_AGREEMENT = 1e-8  # relative; the finer of the two rules errs by far less


class ShortRules(PlaneSolver):
    """`long` takes the points at which `short` and the still shorter `check` disagree.

    All three have the same unknowns.
    """

    is_dear = True

    def __init__(self, short: PlaneSolver, check: PlaneSolver, long: PlaneSolver) -> None:
        self._short, self._check, self._long = short, check, long

    def _is_confirmed(self, own: PlaneSolution) -> BoolArray:
        other = self._check.continued(own, own.z)
        tolerance = _AGREEMENT + own.error + other.error

        def agree(read: Callable[[PlaneSolution], np.ndarray]) -> BoolArray:
            return np.asarray(np.abs(read(own) - read(other)) <= tolerance * np.abs(read(own)))

        return own.found & other.found & agree(lambda x: x.transform) & agree(lambda x: x.density)

    def solve(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        own = self._short.solve(z, near)
        if (rows := ~self._is_confirmed(own)).any():
            own[rows] = self._long.solve(z[rows], own[own.found] if own.found.any() else None)
        return own

    def continued(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        own = self._short.continued(start, z)
        if (rows := own.found & ~self._is_confirmed(own)).any():
            own[rows] = self._long.continued(start[rows], z[rows])
        return own

    def log_determinant(self, solution: PlaneSolution) -> FloatArray:
        return self._long.log_determinant(solution)
