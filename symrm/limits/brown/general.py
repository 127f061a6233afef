"""The Brown measure of any rational expression, from the Dyson equation of its doubled pencil."""

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.hermitian.plane import PlaneProblem, PlaneSolution
from symrm.dyson.pencils.letters import small_pencil
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.limits.brown import outline
from symrm.limits.brown.atoms import atoms_of
from symrm.limits.brown.density import from_neighbours, is_accurate
from symrm.limits.brown.integrals import disc_masses, mass_to_the_right, potentials
from symrm.limits.brown.measure import BrownMeasure
from symrm.limits.existence import touches_zero
from symrm.limits.planner import Planner
from symrm.limits.scaling import displayed
from symrm.matrices.ensembles import Invariant, leaves
from symrm.matrices.expression import Inverse, Matrix, walk
from symrm.matrices.sampling import sample
from symrm.numerics.arrays import ComplexArray, FloatArray

_SAMPLE_ROWS = 200  # of the one matrix whose eigenvalues say where to look
_OFF_CURVE = 1e-6  # relative; a support that is thinner counts as a curve
_FEW = 16  # of them; most lie within the support, so one of these does
_ON_ATOM = 1e-4  # relative distance of a sampled eigenvalue; a Jordan block spreads its rounding
_FAR, _FAR_POINTS = 30, 64  # a circle this many times wider than the sample, and the points on it
_LEAK = 1e-9  # the mass beyond that circle that is more than rounding
_ACROSS = 1e-7  # relative; S is compared this far to either side of a sampled eigenvalue
_LEAST_JUMP = 1e-2  # of S, relative; it is 2π times the mass per length
_OUTWARDS = 0.02  # of a chord, so that its middle is outside a convex boundary
_MISSING = 0.02  # the mass that the polygons of a boundary may lack, or have in excess
_BEYOND = 1e-2  # relative; from so far past an extreme point, the mass is counted
_OVERLOOKED = 1e-7  # a mass there that is more than the error of its integral
_NEIGHBOUR, _LEAST_PROPOSALS = 5, 3000  # for the width of each kernel; for the bound on the ratio
_LEAST_ACCEPTED = 0.005  # the share of the proposals below which drawing is given up
_MISSING_IN_DRAWS = 6  # standard errors


class FromPencil(BrownMeasure):
    """The measure of centre + `rest`. All work is done for `rest`, where it loses no digits."""

    kind = "from the Dyson equation of its doubled pencil"

    def __init__(self, centre: Expr, rest: Matrix, planner: Planner) -> None:
        self._centre, self._rest, self._planner = centre, rest, planner

    def _require_numeric(self) -> None:
        require_numeric(self.free_symbols, f"The Brown measure of {self.matrix}")

    @cached_property
    def _problem(self) -> PlaneProblem:
        self._require_numeric()
        return PlaneProblem(small_pencil(self._rest))

    def _solve(self, z: ComplexArray) -> PlaneSolution:
        return self._problem.solve(z - complex(self._centre))

    @cached_property
    def _atoms(self) -> dict[Expr, Expr]:
        self._require_numeric()
        return atoms_of(self._rest, self._planner)

    def atoms(self) -> dict[Expr, Expr]:
        return {point + self._centre: mass for point, mass in self._atoms.items()}

    @property
    def _spread_mass(self) -> float:
        return float(1 - sum(self._atoms.values(), sympy.S.Zero))

    @cached_property
    def _sample(self) -> ComplexArray:
        """Some eigenvalues of `rest`, off the atoms. They only guide the search."""
        self._require_numeric()
        sides = [float(side / n) for node in walk(self._rest) for side in node.shape]
        size = round(max(_SAMPLE_ROWS / max(sides), 2 / min(sides)))
        values = np.linalg.eigvals(sample(displayed(self._rest), size, rng=0)).astype(complex)
        near = _ON_ATOM * np.quantile(np.abs(values), 0.9)
        atoms = np.array(list(self._atoms), complex)
        return np.asarray(values[(np.abs(values[:, None] - atoms) > near).all(axis=1)])

    @cached_property
    def _scale(self) -> float:
        return float(np.median(np.abs(self._sample))) if self._spread_mass else 1.0

    def _singular(self) -> UnsupportedError:
        return UnsupportedError(
            f"Some of the Brown measure of {self.matrix} lies on curves, or on pieces too small to "
            f"find, so its density and its boundary are not known. Sample it with `eigenvalues`."
        )

    def density(self, z: ComplexArray) -> FloatArray:
        if not self.has_density:
            raise self._singular()
        if not (solution := self._solve(z)).inside.any():
            self._require_spread()
        density, rough = solution.density, ~is_accurate(solution)
        if rough.any():
            on_atom = np.isin(z, self.atom_arrays()[0])
            density[on_atom], rough = np.inf, rough & ~on_atom
        if rough.any():
            density[rough] = from_neighbours(self._problem, solution[rough], self._scale)
        if (lost := np.isnan(density)).any():
            raise AccuracyError(
                f"The density of the Brown measure of {self.matrix} could not be found to 8 digits "
                f"at {z[lost][0]:.12g}, which may lie next to a pole, an atom or the boundary."
            )
        return density

    @cached_property
    def has_density(self) -> bool:  # type: ignore[override]
        """S jumps across a curve that has a mass, and eigenvalues on it stand in a row."""
        if not self._spread_mass:
            return True
        points = self._sample
        nearest = np.argsort(np.abs(points[:, None] - points), axis=1)[:, 1:3]
        first, second = np.angle(points[nearest] - points[:, None]).T
        rows = np.argsort(np.abs(np.sin(first - second)))[:_FEW]
        across = 1j * np.exp(1j * first[rows]) * _ACROSS * self._scale
        sides = self._problem.solve(np.append(points[rows] + across, points[rows] - across))
        jumps = np.abs(np.subtract(*sides.transform.reshape(2, -1)))
        slopes = (np.abs(sides.derivative) + np.pi * sides.density).reshape(2, -1).sum(axis=0)
        smooth = 2 * np.abs(across) * slopes + _LEAST_JUMP / self._scale
        return not (jumps > smooth)[sides.found.reshape(2, -1).all(axis=0)].any()

    @cached_property
    def _is_spread(self) -> bool:
        """Whether any mass has a density. The sample is moved, since it may lie on a curve."""
        some = self._sample[:: 1 + len(self._sample) // _FEW]
        return bool(self._problem.solve(some + _OFF_CURVE * self._scale * np.exp(1j)).inside.any())

    def _require_spread(self) -> None:
        if self._spread_mass and not self._is_spread:
            raise self._singular()

    def transform(self, z: ComplexArray) -> ComplexArray:
        self._require_spread()
        points, masses = self.atom_arrays()
        return np.asarray(self._solve(z).transform - (1 / (points - z[:, None])) @ masses)

    def potential(self, z: ComplexArray) -> FloatArray:
        if not all(x.is_linear for x in self._problem.pencil.coefficients):
            return self._along_rays(z)
        solution = self._solve(z)
        values = solution.log_determinant + self._constant
        if (lost := ~(solution.found & np.isfinite(values))).any():
            values[lost] = self._along_rays(z[lost])
        return values

    @cached_property
    def _constant(self) -> float:
        """What the determinant of the pencil lacks of the potential."""
        far = np.array([complex(self._centre) + _FAR * self._scale * np.exp(1j)])
        return float((self._along_rays(far) - self._solve(far).log_determinant)[0])

    def _along_rays(self, z: ComplexArray) -> FloatArray:
        (points, masses), values = self.atom_arrays(), np.full(len(z), -np.inf)
        if (off := ~np.isin(z, points)).any():
            middle = complex(self._centre) + self._scale * np.exp(1j) / _FAR  # off any axis
            values[off] = potentials(self.transform, self._spread_mass, z[off], middle, self._scale)
            values[off] += np.log(np.abs(z[off, None] - points)) @ masses
        return values

    @cached_property
    def is_bounded(self) -> bool:
        """An unbounded matrix can have a bounded support, as X⁻¹GX has."""
        laws = (x.law for x in leaves(self._rest).values() if isinstance(x, Invariant))
        has_tail = any(not np.isfinite(np.array(law.support(), float)).all() for law in laws)
        inverted = (node.matrix for node in walk(self._rest) if isinstance(node, Inverse))
        if has_tail or not any(touches_zero(x, self._planner) for x in inverted):
            return not has_tail
        angles = 2 * np.pi * (np.arange(_FAR_POINTS) + 0.5) / _FAR_POINTS
        far = _FAR * np.abs(self._sample).max() * np.exp(1j * angles)
        solution = self._problem.solve(far)
        return not solution.inside.any() and abs(np.mean(far * solution.transform) + 1) < _LEAK

    @cached_property
    def _curves(self) -> list[ComplexArray]:
        if not self._spread_mass:
            return []
        if not (self.has_density and self._is_spread):
            raise self._singular()
        problem, bounded = self._problem, self.is_bounded
        window = outline.Window.around(self._sample, bounded=bounded)
        found = outline.survey(problem, window, bounded=bounded)
        if not (curves := outline.curves(problem, found)):
            raise self._singular()
        if bounded:
            if abs(self._enclosed(curves) - self._spread_mass) > _MISSING:
                raise self._singular()
            reach = np.abs(np.concatenate(curves) - window.centre).max() * (1 + _MISSING)
            self._require_within(window.centre + complex(self._centre), reach)
        return curves

    def _require_within(self, centre: complex, radius: float) -> None:
        """A light part of the support may have had no eigenvalue in the sample."""
        (mass,) = disc_masses(lambda z: self.transform(centre + z), np.array([radius]))
        if self._spread_mass - mass > _OVERLOOKED:
            raise self._singular()

    def _enclosed(self, curves: list[ComplexArray]) -> float:
        """Return the mass −∮ S dz/2πi within the curves, by the midpoint rule, just outside."""
        steps = np.concatenate([np.diff(curve) for curve in curves])
        middles = np.concatenate([curve[1:] for curve in curves]) - steps * (0.5 - _OUTWARDS * 1j)
        return float(abs(self.transform(middles + complex(self._centre)) @ steps) / (2 * np.pi))

    def boundary(self) -> list[ComplexArray]:
        return [curve + complex(self._centre) for curve in self._curves]

    def _farthest(self, *, rightwards: bool) -> complex:
        points, centre = list(self.atom_arrays()[0]), complex(self._centre)
        height = np.real if rightwards else lambda z: np.abs(z + centre)
        if self._curves:
            origin = None if rightwards else -centre
            points.append(outline.farthest(self._problem, self._curves, origin) + centre)
        return complex(max(points, key=lambda z: height(z - centre)))

    def spectral_radius(self) -> float:
        if not self.is_bounded:
            return np.inf
        radius = abs(self._farthest(rightwards=False))
        if self._spread_mass:
            self._require_within(0, radius + _BEYOND * self._scale)
        return radius

    def rightmost(self) -> complex:
        if not self.is_bounded:
            raise self.unbounded()
        point, mass, scale = self._farthest(rightwards=True), self._spread_mass, self._scale
        beyond = point + _BEYOND * scale
        if mass and mass_to_the_right(self.transform, mass, beyond, scale) > _OVERLOOKED:
            raise self._singular()
        return point

    def typical_points(self) -> ComplexArray:
        return self._sample + complex(self._centre)

    def draws(self, count: int, rng: np.random.Generator) -> ComplexArray:
        points, masses = self.atom_arrays()
        choice = rng.choice(len(points) + 1, count, p=[*masses, self._spread_mass])
        values, spread = np.append(points, 0)[choice], choice == len(points)
        if spread.any():
            values[spread] = self._by_rejection(int(spread.sum()), rng) + complex(self._centre)
        return np.asarray(values)

    def _by_rejection(self, count: int, rng: np.random.Generator) -> ComplexArray:
        """Propose points from a kernel h²/π(h² + r²)² about each sampled eigenvalue.

        The bound on the ratio of the densities is the largest one met, so the draws are off only
        on a set with a mass of about 1 in the number of proposals.
        """
        centres = self._sample
        widths = np.sort(np.abs(centres[:, None] - centres), axis=1)[:, _NEIGHBOUR]
        points, ratios, levels = np.zeros(0, complex), np.zeros(0), np.zeros(0)
        while (accepted := points[levels * ratios.max(initial=0) < ratios]).size < count:
            kernel, size = rng.integers(len(centres), size=_LEAST_PROPOSALS), _LEAST_PROPOSALS
            distance = widths[kernel] * np.sqrt(1 / (1 - rng.random(size)) - 1)
            new = centres[kernel] + distance * np.exp(2j * np.pi * rng.random(size))
            squares = np.abs(new[:, None] - centres) ** 2
            proposal = np.mean((widths / (widths**2 + squares)) ** 2, axis=1) / np.pi
            points, levels = np.append(points, new), np.append(levels, rng.random(size))
            ratios = np.append(ratios, self._problem.solve(new).density / proposal)
            error = _MISSING_IN_DRAWS * ratios.std() / np.sqrt(len(ratios))
            if abs(ratios.mean() - self._spread_mass) > error:
                raise self._singular()
            if ratios.mean() < _LEAST_ACCEPTED * ratios.max():
                raise UnsupportedError(
                    f"The Brown measure of {self.matrix} has parts too thin to draw from. Sample "
                    f"it with `eigenvalues`."
                )
        return accepted[:count]
