"""Points that show every part of a support: a grid, refined wherever something may hide.

The points are joined into triangles. A triangle is split if its corners are outside and yet it has
a mass, which is -∮ S dz/2πi; if the depth has a low local minimum at a corner, as beside a hole; or
if it meets a curve of the boundary that has few points.
"""

from dataclasses import dataclass, replace

import numpy as np

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray

_MARGIN = 0.15  # the share of its width by which a window exceeds the eigenvalues, on each side
_OFF_CENTRE = 0.0137  # of a cell; it keeps the grid off axes of symmetry, where S may be singular
_THINNEST = 1e-6  # a window is at least this share of its length wide
_ABOUT_CURVES = 0.1  # the same if all mass lies on curves, close to which points are dear
_TAIL = 0.1  # the window of an unbounded support is three times as wide as all but these tails
_FLAT = 1e-6  # relative; in a hole S may be constant but for rounding
LIGHTEST = 1e-6  # the mass of a component that is still sought
SMALLEST = 1e-5  # of the window: a triangle this small is not split
_TINY = 10  # a triangle so near that size has been split for as long as it could be
_RIM = 0.96  # of the widest window; beyond that lies its outermost row of points
_CLOSE = 4  # a side may be so many times longer than its distance from the support
_FEWEST_POINTS = 24  # on a curve
_STRAY = 0.05  # the share of the points, next to the boundary, that may have no solution
_MOST_POINTS, _MOST_ROUNDS = 40_000, 30


@dataclass(frozen=True)
class Window:
    """The rectangle of the points centre + x·first + y·second, with |x| and |y| at most 1."""

    centre: complex
    first: complex
    second: complex

    @staticmethod
    def around(points: ComplexArray, *, bounded: bool, is_spread: bool = True) -> "Window":
        """Return a window along the principal axes of some eigenvalues."""
        middle = complex(np.median(points.real), np.median(points.imag))
        turn = np.exp(0.5j * np.angle(((points - middle) ** 2).sum())) if bounded else 1
        turned = (points - middle) / turn
        levels = [0, 1, _TAIL, 1 - _TAIL]
        low, high, first, last = np.quantile([turned.real, turned.imag], levels, axis=1)
        if not bounded:
            low, high = np.maximum(low, 2 * first - last), np.minimum(high, 2 * last - first)
        least = _THINNEST if is_spread else _ABOUT_CURVES
        sides = np.maximum((high - low) / 2, least * (high - low).max()) * (1 + 2 * _MARGIN)
        centre = middle + turn * complex(*(low + high)) / 2
        return Window(centre, turn * sides[0], 1j * turn * sides[1])

    @property
    def corners(self) -> ComplexArray:
        """In the positive sense."""
        return self.at(np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]))

    def at(self, places: ComplexArray) -> ComplexArray:
        return np.asarray(self.centre + places.real * self.first + places.imag * self.second)

    def places(self, z: ComplexArray) -> ComplexArray:
        """Return x + iy."""
        moves = z - self.centre
        return np.asarray((moves / self.first).real + 1j * (moves / self.second).real)

    def grid(self, side: int) -> ComplexArray:
        """Its rim bulges a little, so that no triangle there is flat."""
        steps = np.linspace(-1, 1, side)
        x, y = np.meshgrid(steps, steps)
        x[1::2, 1:-1] += 0.5 / side
        bulged = x * (1 + (1 - y**2) / side) + 1j * y * (1 + (1 - x**2) / side)
        return self.at(bulged.ravel() + 2 * _OFF_CENTRE * (1 + 1j) / side)

    def doubled(self) -> "Window":
        return Window(self.centre, 2 * self.first, 2 * self.second)


@dataclass(frozen=True)
class Survey:
    """The solution at the corners of some triangles. `atoms` are points and masses."""

    window: Window
    solution: PlaneSolution
    atoms: tuple[ComplexArray, FloatArray]
    lightest: float = LIGHTEST

    @cached_property
    def places(self) -> ComplexArray:
        return self.window.places(self.solution.z)

    @cached_property
    def triangulation(self):  # type: ignore[no-untyped-def]
        from scipy.spatial import Delaunay

        return Delaunay(np.column_stack([self.places.real, self.places.imag]))

    @cached_property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The start and the end of the three sides of each triangle, in the positive sense."""
        starts = self.triangulation.simplices
        return starts, np.roll(starts, -1, axis=1)

    @cached_property
    def _spread(self) -> tuple[ComplexArray, ComplexArray]:
        """S and ∂S/∂z without the atoms."""
        (points, masses), own = self.atoms, self.solution
        poles = 1 / (points - own.z[:, None])
        return own.transform - poles @ masses, own.derivative - poles**2 @ masses

    @cached_property
    def is_clear(self) -> BoolArray:
        """For each side, whether it lies outside: its ends do, and S follows its derivative.

        S jumps across a strip of the support that no point has hit.
        """
        (a, b), (values, slopes), z = self.sides, self._spread, self.solution.z
        is_out, changes = self.solution.outside, (z[b] - z[a]) * slopes[[a, b]]
        miss = np.abs(values[b] - values[a] - changes.mean(axis=0))
        flat = _FLAT * np.abs(values[is_out]).max(initial=0)
        return np.asarray(is_out[a] & is_out[b] & (miss <= np.abs(changes).max(axis=0) + flat))

    @cached_property
    def chains(self) -> list[np.ndarray]:
        """For each curve, the sides that it crosses: rows of outer end, other end and triangle.

        The outside is on one hand of all. A closed curve ends with its first side.
        """
        starts, is_clear = self.sides[0], self.is_clear
        following: dict[tuple[int, int], tuple[int, int, int]] = {}
        for k, j in np.argwhere(self.solution.outside[starts] & ~is_clear).tolist():
            outer, other, third = np.roll(starts[k], -j).tolist()
            if not is_clear[k, j - 1]:
                following[outer, other] = outer, third, k
            elif not is_clear[k, j - 2]:
                following[outer, other] = third, other, k
            else:  # a strip ends in this triangle
                following[outer, other] = other, outer, k
        reached, chains = {own[:2] for own in following.values()}, []
        for side in sorted(following, key=reached.__contains__):  # open curves from their starts
            chain = []
            while side in following:
                outer, inner, k = following.pop(side)
                chain.append((*side, k))
                side = outer, inner
            if chain:
                chains.append(np.array([*chain, (*side, chain[-1][2])]))
        return chains

    def _integrals(self, a: np.ndarray, b: np.ndarray) -> ComplexArray:
        """Return ∫ S dz along sides that lie outside, by Hermite's rule."""
        (values, slopes), step = self._spread, self.solution.z[b] - self.solution.z[a]
        return np.asarray(
            step * (values[a] + values[b]) / 2 + step**2 * (slopes[a] - slopes[b]) / 12
        )

    def enclosed(self, chains: list[np.ndarray]) -> float:
        """Return the mass within closed curves, along the outer ends of the sides they cross."""
        total = sum(self._integrals(chain[:-1, 0], chain[1:, 0]).sum() for chain in chains)
        return float(abs(total) / (2 * np.pi))

    def masses(self) -> FloatArray:
        """Return those of the triangles with all corners outside, or else 0.

        Hermite's rule says nothing of a long triangle close beside the support. Those on
        the rim are passed over, since splitting them only leaves slivers.
        """
        from scipy.spatial import KDTree

        (a, b), z = self.sides, self.solution.z
        step, integrals = z[b] - z[a], self._integrals(a, b)
        reach = np.maximum(np.abs(self.places.real), np.abs(self.places.imag))
        is_out = self.solution.found[a] & self.is_clear & (reach[a] < _RIM * reach.max())
        crosses = self.solution.outside[a] & self.solution.outside[b] & ~self.is_clear
        support = np.append(z[self.solution.inside], (z[a] + step / 2)[crosses])
        known, asked = (np.column_stack([x.real, x.imag]) for x in (support, z))
        distances = KDTree(known).query(asked)[0]
        is_out &= np.abs(step) < _CLOSE * distances[a].min(axis=1, keepdims=True)
        return np.where(is_out.all(axis=1), np.abs(integrals.sum(axis=1)) / (2 * np.pi), 0)

    def is_complete(self) -> bool:
        """Tell whether no mass hides in a tiny triangle, and only stray points have no solution."""
        lengths = np.abs(np.subtract(*(self.places[ends] for ends in self.sides))).max(axis=1)
        hidden = self.masses()[lengths < _TINY * SMALLEST]
        is_lost = ~(self.solution.found | self.solution.outside)
        return bool(hidden.max(initial=0) <= self.lightest and is_lost.mean() < _STRAY)

    def beside_hollows(self) -> BoolArray:
        """Tell which triangles touch a local minimum of the depth that is low beside its rise."""
        (a, b), own = self.sides, self.solution
        depth = np.where(own.inside & own.found, own.depth, 0)
        lowest, highest = np.full(len(depth), np.inf), np.zeros(len(depth))
        np.minimum.at(lowest, a, depth[b])
        np.maximum.at(highest, a, depth[b])
        return np.asarray(((depth > 0) & (depth <= lowest) & (2 * depth < highest))[a].any(axis=1))

    def on_short_curves(self) -> BoolArray:
        """A lone point without a solution is no component."""
        marked, own = np.zeros(len(self.sides[0]), bool), self.solution
        for chain in self.chains:
            marked[chain[:, 2]] |= len(chain) <= _FEWEST_POINTS and own.found[chain[:, 1]].any()
        return marked

    def midpoints(self, marked: BoolArray) -> ComplexArray:
        """Return those of the sides of some triangles. A short side waits for the long ones."""
        a, b = (ends[marked] for ends in self.sides)
        lengths = np.abs(self.solution.z[a] - self.solution.z[b])
        is_long = 2 * lengths > lengths.max(axis=1, keepdims=True)
        is_long &= np.abs(self.places[a] - self.places[b]) > SMALLEST
        return np.unique((self.solution.z[a] + self.solution.z[b])[is_long] / 2)

    def unseen(self, seeds: ComplexArray) -> ComplexArray:
        """Return one of some points for each triangle that is not all inside."""
        places, corners = self.window.places(seeds), self.sides[0]
        where = self.triangulation.find_simplex(np.column_stack([places.real, places.imag]))
        is_new = np.abs(self.places[corners[where]] - places[:, None]).min(axis=1) > SMALLEST
        is_new &= (where >= 0) & self.solution.outside[corners[where]].any(axis=1)
        return np.asarray(seeds[is_new][np.unique(where[is_new], return_index=True)[1]])

    def with_points(self, solver: PlaneSolver, z: ComplexArray) -> "Survey":
        if len(z) + len(self.places) > _MOST_POINTS:
            raise AccuracyError(
                "The support of this Brown measure has too many pieces, or too thin ones, to be "
                "outlined. Sample it with `eigenvalues`."
            )
        more = solver.locate(z, self.solution)
        return replace(self, solution=PlaneSolution.join([self.solution, more]))

    def refined(self, solver: PlaneSolver, seeds: ComplexArray) -> "Survey":
        """Split triangles until none hides anything. The seeds are likely to lie in the support."""
        found = self
        for _ in range(_MOST_ROUNDS):
            if not (points := found.unseen(seeds)).size:
                marked = (found.masses() > self.lightest) | found.beside_hollows()
                points = found.midpoints(marked | found.on_short_curves())
            if not points.size:
                break
            found = found.with_points(solver, points)
        return found
