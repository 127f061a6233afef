"""A solved measure that no rotation about its centre changes. One ray then shows all of it."""

from collections.abc import Callable

import numpy as np
from sympy import Expr

from symrm.dyson.plane.solution import PlaneSolution
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.state import cached_property
from symrm.limits.brown.invariance import turns_with_a_phase
from symrm.limits.brown.measure import TURN, BrownMeasure
from symrm.limits.brown.solved.general import Solved
from symrm.limits.brown.solved.outline import crossings
from symrm.limits.brown.solved.survey import LIGHTEST, SMALLEST
from symrm.limits.planner import Planner
from symrm.limits.rewriting import split_constant
from symrm.matrices.expression import Matrix
from symrm.numerics.arrays import ComplexArray, FloatArray

_STEPS = 48  # along the ray
# So near the rim, the two sides are still told apart, though a path to one point can get stuck.
_BESIDE = 1 + np.array([-1e-6, -3e-7, -1e-7, 1e-6])
_BEYOND = 1.0137  # it keeps the steps off the rim, on which a point of the guide may lie
_ROUNDS = 40  # in which it is made longer, or steps are halved


def with_symmetry(measure: Solved, matrix: Matrix, planner: Planner) -> BrownMeasure:
    """Name the measure of an expression, and use its symmetry if a phase turns it."""
    measure = measure.named(matrix, planner)
    is_round = turns_with_a_phase(split_constant(matrix)[1])
    return Circles(measure).named(matrix, planner) if is_round else measure


class Circles(BrownMeasure):
    def __init__(self, solved: Solved) -> None:
        self._solved = solved

    @property
    def kind(self) -> str:
        return f"symmetric under rotations about {self._solved.centre}"

    @property
    def has_density(self) -> bool:  # type: ignore[override]
        return self._solved.has_density

    @property
    def is_bounded(self) -> bool:
        return self._solved.is_bounded

    def no_density(self) -> UnsupportedError:
        return self._solved.no_density()

    def atoms(self) -> dict[Expr, Expr]:
        return self._solved.atoms()

    def _on_ray(
        self, function: Callable[[ComplexArray], np.ndarray], z: ComplexArray
    ) -> np.ndarray:
        centre = complex(self._solved.centre)
        radii, places = np.unique(np.abs(z - centre), return_inverse=True)
        return np.asarray(function(centre + radii)[places])

    def density(self, z: ComplexArray) -> FloatArray:
        return self._on_ray(self._solved.density, z)

    def potential(self, z: ComplexArray) -> FloatArray:
        return self._on_ray(self._solved.potential, z)

    def transform(self, z: ComplexArray) -> ComplexArray:
        turn = np.exp(-1j * np.angle(z - complex(self._solved.centre)))
        return np.asarray(self._on_ray(self._solved.tracing(), z) * turn)

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        if self._solved.centre != 0:
            return self.mass_by_flux(self.transform, radii)
        masses = np.full(len(radii), 1 - self._solved.spread_mass)
        if (rows := radii > 0).any():
            masses[rows] -= radii[rows] * self.transform(radii[rows] + 0j).real
        return masses

    def typical_points(self) -> ComplexArray:
        return self._solved.typical_points()

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        return self._solved.draws(count, rng)

    @cached_property
    def _circles(self) -> tuple[float, ...]:
        """The radii of the circles that bound the support, in rising order."""
        solved = self._solved
        if not solved.spread_mass:
            return ()
        reach = np.abs(solved.guide).max() * _BEYOND
        points = np.append(SMALLEST, np.arange(1, _STEPS + 1) / _STEPS) * reach + 0j
        for _ in range(_ROUNDS):
            found = solved.solver.locate(points)
            is_out, masses = found.outside, -(points * found.transform).real
            # Outside, the mass of the disc is constant: a change shows a ring in between.
            hides = is_out[1:] & is_out[:-1] & (np.abs(np.diff(masses)) > LIGHTEST)
            is_short = self.is_bounded and not (is_out[-1] and masses[-1] > 1 - LIGHTEST)
            more = [*(points[1:] + points[:-1])[hides] / 2, *[2 * points[-1]] * is_short]
            if not more:
                return self._ends(found[found.found | is_out])
            points = np.sort(np.append(points, more))
        raise AccuracyError(f"Some of the Brown measure of {self.matrix} lies on too thin a ring.")

    def _ends(self, ray: PlaneSolution) -> tuple[float, ...]:
        """Return where a ray enters and leaves the support, and confirm the last place."""
        solver, is_out = self._solved.solver, ray.outside
        lost = AccuracyError(f"The rim of the Brown measure of {self.matrix} was not found.")
        if not ray.inside.any():
            raise lost
        if not (steps := np.flatnonzero(is_out[1:] != is_out[:-1])).size:
            return ()
        outer, inner = np.where(is_out[steps], [steps, steps + 1], [steps + 1, steps])
        ends = crossings(solver, self._solved.confirmed(ray[outer]), ray.z[inner])
        ends = np.where(np.isnan(ends), ray.z[inner], ends)
        if is_out[-1]:
            *within, beyond = solver.locate(ends[-1] * _BESIDE).inside
            if beyond or not any(within):
                raise lost
        return tuple(ends.real.tolist())

    def boundary(self) -> list[ComplexArray]:
        circle = np.exp(1j * (TURN % TURN[-1]))
        return [complex(self._solved.centre) + r * circle for r in self._circles[::-1]]

    def spectral_radius(self) -> float:
        return abs(complex(self._solved.centre)) + self.radii[1]

    @property
    def radii(self) -> tuple[float, float]:
        """The inner and the outer radius of the support."""
        ends = self._circles if self.is_bounded else (*self._circles, np.inf)
        return (ends[0] if ends and len(ends) % 2 == 0 else 0.0), max(ends, default=0.0)

    def rightmost(self) -> complex:
        if not self.is_bounded:
            raise self.unbounded()
        return complex(self._solved.centre) + self.radii[1]
