"""A Brown measure that is solved point by point: its density, boundary, potential and draws."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.limits.brown.integrals import Transform, polygon_mass, potentials
from symrm.limits.brown.invariance import turns_with_a_phase
from symrm.limits.brown.measure import Height, Searched
from symrm.limits.brown.solved import outline
from symrm.limits.brown.solved.density import ACCURACY, from_neighbours, is_accurate
from symrm.limits.brown.solved.draws import Kernels, Proposal, by_rejection, tails
from symrm.limits.brown.solved.extremes import View, highest
from symrm.limits.brown.solved.singular import LIGHTEST_CURVE, has_circle, has_curve
from symrm.limits.brown.solved.survey import LIGHTEST, Survey, Window
from symrm.limits.planner import Planner
from symrm.matrices.expression import Matrix
from symrm.numerics.arrays import ComplexArray, FloatArray

_ON_ATOM = 1e-4  # relative distance of a sampled eigenvalue; a Jordan block spreads its rounding
FAR = 30  # times the scale: a distance at which the measure looks like a point
_FEW = 16  # sampled eigenvalues; most lie within the support, so one of these does
_OFF_CURVE = 1e-6  # relative; a support that is thinner counts as a curve
# Points of a grid in each direction: for a boundary, for one whose points are dear, and for less.
_SIDE, _DEAR_SIDE, _ROUGH_SIDE = 41, 23, 13
_WIDENINGS = 40  # a window is doubled so often at most, until it holds all the mass
_ROUNDED = 1e-12  # masses in floats that lack so much of 1 are all there is
_BEYOND = 1e-6  # relative; two quadratures agree on an extreme point to half of this
_MISSING = 0.02  # the mass that the polygons of a boundary may lack, or have in excess


class Solved(Searched):
    """The measure of centre + `rest`. All work is done for `rest`, where it loses no digits."""

    _inner = "centre", "confirmed", "guide", "scale", "solver", "spread_mass", "tracing"

    def __init__(self, centre: Expr, rest: Matrix, planner: Planner) -> None:
        self.centre, self._rest, self._planner = centre, rest, planner

    # What a subclass supplies, for `rest` with values for all symbols.

    @abstractmethod
    def _make_solvers(self) -> Sequence[PlaneSolver]:
        """Return the solver and, if it rests on a quadrature, one with a coarser rule."""

    @abstractmethod
    def _find_atoms(self) -> dict[Expr, Expr]: ...

    @abstractmethod
    def _make_draws(self) -> np.ndarray:
        """Return a stack of sampled matrices."""

    @abstractmethod
    def _is_known_to_have_density(self) -> bool:
        """Tell whether a theorem says that no curve has a mass."""

    def _has_free_normal_term(self) -> bool:
        """Tell whether it has a density unless it lies on one line or circle, as X + B or U + B."""
        return False

    def _require_numeric(self) -> None:
        require_numeric(self.free_symbols, f"The Brown measure of {self.matrix}")

    @cached_property
    def _solvers(self) -> Sequence[PlaneSolver]:
        self._require_numeric()
        return self._make_solvers()

    @property
    def solver(self) -> PlaneSolver:
        return self._solvers[0]

    def confirmed(self, solution: PlaneSolution) -> PlaneSolution:
        """Refuse a solution that a coarser quadrature does not repeat."""
        for other in self._solvers[1:]:
            rough = other.solve(solution.z)
            is_off = np.abs(rough.transform - solution.transform) > ACCURACY / self.scale
            is_off |= np.abs(rough.density - solution.density) > ACCURACY * solution.density
            if (is_off := is_off & is_accurate(rough) & is_accurate(solution)).any():
                raise self._too_quick(solution.z[is_off][0] + complex(self.centre))
        return solution

    def _too_quick(self, where: complex) -> AccuracyError:
        return AccuracyError(
            f"A function along a diagonal, or a profile, varies too quickly for the Brown "
            f"measure of {self.matrix} at {where:.6g}. Give an array of its values."
        )

    def _solve(self, z: ComplexArray) -> PlaneSolution:
        return self.confirmed(self.solver.solve(z - complex(self.centre)))

    @cached_property
    def _atoms(self) -> dict[Expr, Expr]:
        self._require_numeric()
        return self._find_atoms()

    @property
    def _own_atoms(self) -> tuple[ComplexArray, FloatArray]:
        """The points and the masses for `rest`."""
        return np.array(list(self._atoms), complex), np.array(list(self._atoms.values()), float)

    def atoms(self) -> dict[Expr, Expr]:
        return {point + self.centre: mass for point, mass in self._atoms.items()}

    @property
    def spread_mass(self) -> float:
        rest = 1 - sum(self._atoms.values(), sympy.S.Zero)
        return 0.0 if rest.is_Float and abs(rest) < _ROUNDED else float(rest)

    @cached_property
    def _draws(self) -> np.ndarray:
        return self._make_draws()

    @cached_property
    def _eigenvalues(self) -> ComplexArray:
        return np.linalg.eigvals(self._draws).ravel().astype(complex)

    @cached_property
    def _sample(self) -> ComplexArray:
        """Some eigenvalues of `rest`, off the atoms."""
        self._require_numeric()
        values = self._eigenvalues
        distances = np.abs(values[:, None] - self._own_atoms[0]).min(axis=1, initial=np.inf)
        if self._atoms:
            values = values[distances > _ON_ATOM * np.quantile(distances, 1 - self.spread_mass / 2)]
        if self.spread_mass and len(values) < 2:
            raise self._incomplete()
        return np.asarray(values)

    @property
    def guide(self) -> ComplexArray:
        """Points in and about the support of `rest`. They only say where to look first."""
        return self._sample

    @cached_property
    def scale(self) -> float:
        return float(np.median(np.abs(self.guide))) if self.spread_mass else 1.0

    def _incomplete(self) -> AccuracyError:
        return AccuracyError(
            f"Some of the Brown measure of {self.matrix} lies on pieces too small to find. Sample "
            f"it with `eigenvalues`."
        )

    def no_density(self) -> UnsupportedError:
        if self._is_spread:
            return super().no_density()
        return self.only_on_curves("on curves", "`boundary` gives the curves.")

    def density(self, z: ComplexArray) -> FloatArray:
        if not self.spread_mass:
            return np.zeros(len(z))
        solution = self._solve(z)
        density, rough = solution.density, ~is_accurate(solution)
        if rough.any():
            on_atom = np.isin(z, self.atom_arrays()[0])
            density[on_atom], rough = np.inf, rough & ~on_atom
        if rough.any():
            density[rough] = from_neighbours(self.solver, solution[rough], self.scale)
        if (lost := np.isnan(density)).any():
            raise AccuracyError(
                f"The density of the Brown measure of {self.matrix} could not be found to 8 digits "
                f"at {z[lost][0]:.12g}, which may lie next to a pole, an atom or the boundary."
            )
        return density

    @cached_property
    def has_density(self) -> bool:  # type: ignore[override]
        self._require_numeric()
        if self._is_known_to_have_density() or not self.spread_mass:
            return True
        if not self._is_spread or self._has_free_normal_term():
            return self._is_spread
        if turns_with_a_phase(self._rest):
            return not has_circle(self.solver, np.abs(self.guide).max(), self.scale)
        return not has_curve(self.solver, self._rough_survey, self._sample, self.scale)

    @cached_property
    def _is_spread(self) -> bool:
        """Whether any mass has a density. The sample is moved, since it may lie on a curve."""
        if self._is_known_to_have_density() or not self.spread_mass:
            return True
        some = self.guide[:: 1 + len(self.guide) // _FEW]
        return bool(self.solver.locate(some + _OFF_CURVE * self.scale * np.exp(1j)).inside.any())

    def tracing(self) -> Transform:
        """Return S without the atoms, as a function that is quick on repeated calls."""
        if not self.spread_mass:
            return lambda z: 0 * z
        transform = self._transform(self.solver)
        return lambda z: transform(z - complex(self.centre))

    def _transform(self, solver: PlaneSolver, known: PlaneSolution | None = None) -> Transform:
        """The same for `rest`. Each call starts from the solutions of earlier ones."""
        points, masses = self._own_atoms

        def transform(z: ComplexArray) -> ComplexArray:
            nonlocal known
            found = self.confirmed(solver.solve(z, known))
            known = found if known is None else PlaneSolution.join([known, found])
            return np.asarray(found.transform - (1 / (points - z[:, None])) @ masses)

        return transform

    def disc_mass(self, radii: FloatArray) -> FloatArray:
        return self.mass_by_flux(self.tracing(), radii)

    def potential(self, z: ComplexArray) -> FloatArray:
        if not self.spread_mass:
            return self._along_rays(z)
        values = self.solver.log_determinant(self._solve(z))
        if np.isfinite(values).any():
            values += self._constant
        if (lost := ~np.isfinite(values)).any():
            values[lost] = self._along_rays(z[lost])
        return values

    @cached_property
    def _constant(self) -> float:
        """What the determinant of the pencil lacks of the potential."""
        far = np.array([complex(self.centre) + FAR * self.scale * np.exp(1j)])
        return float((self._along_rays(far) - self.solver.log_determinant(self._solve(far)))[0])

    def _along_rays(self, z: ComplexArray) -> FloatArray:
        (points, masses), values = self.atom_arrays(), np.full(len(z), -np.inf)
        if (off := ~np.isin(z, points)).any():
            middle = complex(self.centre) + self.scale * np.exp(1j) / FAR  # off any axis
            values[off] = potentials(self.tracing(), self.spread_mass, z[off], middle, self.scale)
            values[off] += np.log(np.abs(z[off, None] - points)) @ masses
        return values

    @property
    def _outlined(self) -> PlaneSolver:
        """The solver whose support is outlined."""
        return self.solver

    @property
    def _lightest(self) -> float:
        """The least mass of a component that is sought. About the ends of a curve S is rough."""
        return LIGHTEST if self.has_density else LIGHTEST_CURVE

    @cached_property
    def _windows(self) -> list[tuple[Window, PlaneSolution]]:
        """Ever wider ones, with rough grids. The sample may have missed a light part."""

        def with_grid(window: Window) -> tuple[Window, PlaneSolution]:
            return window, self._outlined.locate(window.grid(_ROUGH_SIDE))

        first = Window.around(self.guide, bounded=self.is_bounded, is_spread=self._is_spread)
        windows = [with_grid(first)]
        if not self.is_bounded:
            return windows
        for _ in range(_WIDENINGS):
            window, grid = windows[-1]
            places = window.places(grid.z[grid.inside])
            if (np.maximum(np.abs(places.real), np.abs(places.imag)) > 1 - 1 / _ROUGH_SIDE).any():
                windows.pop()  # the support reaches its rim
            elif self._holds_all(window, grid):
                return windows if len(windows) == 1 else [*windows, with_grid(window.doubled())]
            windows.append(with_grid(window.doubled()))
        raise self._incomplete()

    def _holds_all(self, window: Window, grid: PlaneSolution) -> bool:
        mass = polygon_mass(self._transform(self._outlined, grid), window.corners)
        return self.spread_mass - mass < LIGHTEST / 10

    def _survey_of(self, first: PlaneSolution) -> Survey:
        """Join a grid on the first window with those on the wider ones."""
        (window, _), *wider = self._windows
        solution = PlaneSolution.join([first, *(grid for _, grid in wider)])
        return Survey(window, solution, self._own_atoms)

    @property
    def _rough_survey(self) -> Survey:
        return self._survey_of(self._windows[0][1])

    @cached_property
    def _survey(self) -> Survey:
        (window, rough), side = self._windows[0], _DEAR_SIDE if self._outlined.is_dear else _SIDE
        first = self._survey_of(self._outlined.locate(window.grid(side), rough))
        first = replace(first, lightest=self._lightest)
        seeds = self.guide if self.has_density else self.guide[:0]  # a curve has no solution
        if not (found := first.refined(self._outlined, seeds)).is_complete():
            raise self._incomplete()
        return found

    @cached_property
    def _curves(self) -> list[ComplexArray]:
        if not self.spread_mass:
            return []
        curves, mass = outline.curves(self._outlined, self._survey)
        if self.is_bounded and abs(mass - self.spread_mass) > _MISSING:
            raise self._incomplete()
        return curves

    def _image(self, z: ComplexArray) -> ComplexArray:
        """Return the points of the measure that belong to points of the outline."""
        return z + complex(self.centre)

    def boundary(self) -> list[ComplexArray]:
        return [self._image(curve) for curve in self._curves]

    def highest(self, height: Height) -> complex:
        points = np.append(self.atom_arrays()[0], self._tips())
        if curves := self._curves:
            near = self._survey.solution[self._survey.solution.outside]
            view, has_curves = View(height, self._image), not self.has_density
            top = highest(self._outlined, curves, view, near, has_curves=has_curves)
            points = np.append(points, self._image(np.array([top])))
        best = complex(points[height(points).argmax()])
        if self.spread_mass and self._solvers[1:]:
            self._confirm_extreme(best, View(height).upwards(best, _BEYOND * self.scale))
        return best

    def _tips(self) -> ComplexArray:
        """Return points of the support at which it may be too thin for an outline."""
        return np.zeros(0, complex)

    def _confirm_extreme(self, z: complex, up: complex) -> None:
        """Both quadratures must leave a point just beyond z outside, by a like margin."""
        beyond = np.array([z - complex(self.centre) + _BEYOND * self.scale * up])
        fine, coarse = (solver.locate(beyond) for solver in self._solvers)
        is_like = fine.outside & (np.abs(coarse.margin - fine.margin) < fine.margin / 2)
        if (fine.found & coarse.found & ~is_like).any():
            raise self._too_quick(z)

    def typical_points(self) -> ComplexArray:
        return self._sample + complex(self.centre)

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        def spread(size: int) -> ComplexArray:
            return self._by_rejection(size, rng) + complex(self.centre)

        return self.draws_beside_atoms(spread, count, rng)

    def _by_rejection(self, count: int, rng: np.random.Generator) -> ComplexArray:
        if not self.has_density:
            raise UnsupportedError(
                f"Drawing needs a density, but some of the Brown measure of {self.matrix} lies on "
                f"curves. Sample it with `eigenvalues`."
            )
        window = Window.around(self._sample, bounded=self.is_bounded)
        proposals: list[Proposal] = [Kernels(self._sample, window)]
        if not self.is_bounded:
            proposals += tails(self._sample, self.scale)
        found = by_rejection(
            lambda z: self.solver.solve(z).density, self.spread_mass, proposals, count, rng
        )
        if found is None:
            raise UnsupportedError(
                f"The Brown measure of {self.matrix} has parts too thin to draw from. Sample it "
                f"with `eigenvalues`."
            )
        return found
