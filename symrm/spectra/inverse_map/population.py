"""A population's inverse map in floats: its values, its edges and the solutions of ψ(ω) = z.

On the real line all is written in the shares kept = t/(t − ω) and lost = 1 − kept, which stay in
range at any scale: ψ = ω·(1 − ratio·E[kept]), and ψ′ = 1 − ratio·E[kept²].
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.equations import FirstOrder, HalfPlaneEquations
from symrm.numerics.rounding import ROUNDING
from symrm.numerics.scalar_roots import newton_roots
from symrm.numerics.sums import CauchySums
from symrm.spectra.inverse_map.critical import Load

_LAST_STEP = 1e-14  # relative; a few times the rounding of the sums
_MASS_ROUNDING = 4e-16  # of ratio·mass, where the mass is a rounded fraction
_WORK = 30_000  # entries of a work array that stays in the cache
_FEW_POINTS, _STRIDE = 200, 8  # of more, every eighth is solved first and guides the others
_AT_AN_EDGE = 1e-6  # relative distance from a double root that floats cannot close


class Shares(NamedTuple):
    """Means over t > 0. For ω < 0 each is a sum of positive terms, so none loses digits."""

    lost: Any
    kept: Any
    lost_kept: Any
    kept_squared: Any

    def slope(self, ratio: Any, spare: Any) -> FloatArray:
        """Return ψ′ in the form that does not cancel, given its value `spare` at 0."""
        near = spare + ratio * (self.lost + self.lost_kept)
        return np.where(spare > -1, near, 1 - ratio * self.kept_squared)


def mean_shares(points: Any, weights: Any, omega: Any) -> Shares:
    """Average over atoms; the last axis of `omega` runs along them. It works on SymPy objects."""
    inverse = 1 / (points - omega)
    lost, kept = -omega * inverse, points * inverse
    return Shares(lost @ weights, kept @ weights, (lost * kept) @ weights, kept**2 @ weights)


def many_shares(points: FloatArray, weights: FloatArray, omega: FloatArray) -> Shares:
    """The same for a flat array of any length."""
    if omega.size * points.size < _WORK:
        return mean_shares(points, weights, omega[:, None])
    pieces = np.array_split(omega[:, None], 1 + omega.size * points.size // _WORK)
    return Shares(*np.hstack([mean_shares(points, weights, piece) for piece in pieces]))


def spare_share(ratio: Any, mass: Any) -> FloatArray:
    """Return ψ′(0) = 1 − rank/samples, where `mass` is the share of the points above 0."""
    spare = 1 - ratio * mass
    return np.where((mass != 1) & (np.abs(spare) < _MASS_ROUNDING), 0, spare)


def real_preimages(
    x: FloatArray,
    ratio: FloatArray,
    spare: FloatArray,
    shares: Callable[[FloatArray, np.ndarray], Shares],
    start: FloatArray,
    low: Any = -math.inf,
    high: Any = math.inf,
) -> FloatArray:
    """Solve ψ(ω) = x where ψ rises, for a map of its own in each row.

    `shares` gets some values of ω, and their rows. Newton's next point is (x − ψ + ω·ψ′)/ψ′, in
    which ω·ψ′ − ψ = ratio·ω·E[lost·kept]: so ω keeps its digits however far it falls in one step.
    """
    at_zero = (x == 0) & (spare >= 0)  # ψ(0) = 0, and at a hard edge the step there is 0/0

    def step(omega: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
        means, ratios = shares(omega, rows), ratio[rows]
        ahead = (x[rows] + ratios * omega * means.lost_kept) / means.slope(ratios, spare[rows])
        return ahead, _LAST_STEP * np.abs(ahead)

    return np.where(at_zero, 0, newton_roots(step, np.where(at_zero, math.nan, start), low, high))


@dataclass(frozen=True, eq=False)
class InverseMap:
    """ψ for positive, increasing `points`; what the `weights` lack of 1 lies at 0.

    >>> white = InverseMap(np.ones(1), np.ones(1), 0.25)
    >>> white.critical_points, white.edges
    (array([0.5, 1.5]), array([0.25, 2.25]))
    >>> white.preimage(np.array([2.5, 1.25]))
    array([2.+0.j , 1.+0.5j])
    """

    points: FloatArray
    weights: FloatArray
    ratio: float

    def _moment(self, omega: Any, power: int) -> Any:
        """Return ratio·E[keptᵏ]."""
        kept = -self.points / np.subtract.outer(omega, self.points)
        return self.ratio * kept**power @ self.weights

    def lift(self, omega: Any) -> Any:
        """Return ψ(ω) − ω."""
        return -omega * self._moment(omega, 1)

    def slope(self, omega: Any) -> Any:
        return 1 - self._moment(omega, 2)

    def bend(self, omega: Any) -> Any:
        """Return ψ″(ω)."""
        gaps = np.subtract.outer(omega, self.points)
        return 2 * self.ratio * ((self.points / gaps) ** 2 / gaps) @ self.weights

    @cached_property
    def load(self) -> Load:
        present = self.weights > 0
        return Load(
            self.points[present], (np.sqrt(self.ratio * self.weights) * self.points)[present]
        )

    @cached_property
    def critical_points(self) -> FloatArray:
        """In order. Each two bound the values of ω in one bulk."""
        if self.points.size == 1:
            return self.points + self.load.reaches * [-1, 1]
        found = self.load.critical_points()
        beside = [math.copysign(max(abs(d), math.ulp(t)), d) if d else 0 for t, _, d in found]
        return np.array([critical.omega for critical in found]) + beside

    @cached_property
    def edges(self) -> FloatArray:
        """The ends of the bulks."""
        return self.critical_points + self.lift(self.critical_points)

    def preimage_in_gaps(self, x: FloatArray) -> FloatArray:
        """Return the real ω with ψ(ω) = x and ψ′(ω) ≥ 0, or NaN in a bulk."""
        ends = np.concatenate([[-math.inf], self.critical_points, [math.inf]])
        before, through = (self.edges.searchsorted(x, side) for side in ("left", "right"))
        omega = np.where(before < through, ends[through], math.nan)
        rows = (before == through) & (before % 2 == 0)
        x, low, high = x[rows], ends[before[rows]], ends[before[rows] + 1]
        # Above all points the lift is positive, and below them it is less than ratio·E[t].
        outer = np.where(low == -math.inf, x - self.ratio * (self.points @ self.weights), x)
        start = np.where(np.isfinite(high - low), low / 2 + high / 2, outer)
        ratio = np.full_like(x, self.ratio)
        spare = spare_share(ratio, self.weights.sum())

        def shares(omega: FloatArray, _: np.ndarray) -> Shares:
            return many_shares(self.points, self.weights, omega)

        omega[rows] = real_preimages(x, ratio, spare, shares, start, low, high)
        return omega

    def preimage(self, z: ComplexArray, start: ComplexArray | None = None) -> ComplexArray:
        """Return the ω above the axis with ψ(ω) = z, or its limit from above for a real z.

        `start` is a guess, such as the solution for a similar population.
        """
        z = np.asarray(z, complex)
        if start is None and len(z) > _FEW_POINTS:
            known = np.sort(z)[np.append(np.arange(0, len(z) - 1, _STRIDE), -1)]
            start = np.interp(z.real, known.real, self.preimage(known))
        guess = None if start is None else np.asarray(start, complex)[:, None]
        step, found = solve(_Preimage(self), z, guess)
        omega = step.u[:, 0]
        for at in np.flatnonzero(~found):  # at an edge, where the root is double
            nearest = np.abs(self.edges - z[at]).argmin()
            critical, room = self.critical_points[nearest], _AT_AN_EDGE * self.points[-1]
            if not abs(omega[at] - critical) < room:
                raise AccuracyError(f"The population's equation could not be solved at {z[at]}.")
            omega[at] = critical
        return omega


class _Preimage(HalfPlaneEquations):
    """F = ψ(ω) − z, with ω itself as the value."""

    unknowns = 1

    def __init__(self, psi: InverseMap) -> None:
        pulls = psi.ratio * psi.weights * psi.points
        self._sums = CauchySums(psi.points, np.column_stack([pulls, pulls * psi.points]))
        self._mean_lift = pulls.sum()
        self.scale = psi.points[-1] * (1 + math.sqrt(psi.ratio)) ** 2
        self._strength = psi.ratio * psi.weights.sum()

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        omega = u[:, 0]
        first, second = self._sums(omega, 2)
        kept, load = first[:, 0], second[:, 1]
        # The terms of the sum have both signs; Cauchy and Schwarz bound their sizes.
        sizes = 1 + np.abs(kept) + np.sqrt(self._strength * np.abs(load))
        noise = 2 * ROUNDING * (np.abs(omega) * sizes + np.abs(z)) * (1 + 1j)
        ones, zeros = np.ones_like(u), np.zeros_like(z)
        residual, slope = omega * (1 - kept) - z, 1 - load
        return FirstOrder(
            residual[:, None],
            slope[:, None, None],
            -ones,
            noise[:, None],
            omega,
            ones,
            zeros,
            zeros,
        )

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = z + 1j * self.scale
        return top, (top - self._mean_lift)[:, None]
