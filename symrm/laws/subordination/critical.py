"""The critical points of ψ(ω) = ω + shift + ωᵏ·strength·Σ p tᵏ/(ω - t).

The sum is over points t with weights p. ψ takes the subordination function ω back to z: with
k = 1 for a population, and with k = 0 when a semicircle is added. Its slope is 1 - load(ω), where
load(ω) = strength·Σ p t²ᵏ/(t - ω)². Between two points the load is convex, so it passes through 1
twice, or touches it, or stays above.
"""

import math
from typing import NamedTuple

import numpy as np
import sympy
from flint import arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.discrete import Discrete
from symrm.numerics.arrays import BoolArray, FloatArray
from symrm.numerics.sums import CauchySums

_TOO_NARROW = (
    "A bulk of this law is narrower than floats resolve at its position. Use a larger ratio or "
    "variance, or leave out the points with the smallest weights."
)


class Critical(NamedTuple):
    """A critical point, or with `branch` -1, 0 or 1 one beside or at a minimum of the load.

    With an `offset`, it lies that far from the faint point `omega`, too near it for one float.
    """

    omega: float
    branch: int | None = None
    offset: float = 0.0


class InverseMap:
    """ψ for the points of a `Discrete` law, in floats and in balls; `power` is k."""

    def __init__(
        self, law: Discrete, strength: Expr, *, power: int, shift: Expr = sympy.S.Zero
    ) -> None:
        self._law, self._strength, self._power, self._shift = law, strength, power, shift
        kept = law.point_array**power != 0
        self.points, self.weights = law.point_array[kept], law.weight_array[kept]
        self.loads = float(strength) * self.weights * self.points ** (2 * power)

    @cached_property
    def _faint(self) -> BoolArray:
        """Which points stand alone, with a load that matters only within a few ulps of them."""
        reach = np.sqrt(self.loads)
        faint = reach < 1e-11 * np.abs(self.points)
        gaps = np.diff(self.points, prepend=-math.inf, append=math.inf)
        return faint & (np.minimum(gaps[1:], gaps[:-1]) > 1e6 * reach[faint].max(initial=0))

    @cached_property
    def _strong_sums(self) -> CauchySums:
        points, loads = self.points[~self._faint], self.loads[~self._faint]
        return CauchySums(points, np.column_stack([loads, loads / points**self._power]))

    def critical_points(self) -> list[Critical]:
        """Return the critical points in order, a double one twice."""
        strong = ~self._faint
        found = (
            _between_poles(self.points[strong], self.loads[strong], self) if strong.any() else []
        )
        if strong.all():
            return found
        # Where the others leave a gap, a faint point opens a bulk that is a semicircle.
        points, loads = self.points[~strong], self.loads[~strong]
        slopes = 1 - self._strong_sums(points, 2)[1, :, 0]
        if (np.abs(slopes) < 1e-4).any() or not loads.all():
            raise AccuracyError(_TOO_NARROW)
        offsets = np.sqrt(loads[slopes > 0] / slopes[slopes > 0])
        for point, offset in zip(points[slopes > 0].tolist(), offsets.tolist(), strict=True):
            found += [Critical(point, None, -offset), Critical(point, None, offset)]
        return sorted(found, key=lambda critical: critical.omega)

    def image_beside_faint(self, critical: Critical) -> tuple[float, float]:
        """Return the centre of a faint point's bulk, and the way from there to this edge."""
        point = critical.omega
        (_, pull), (load, _) = self._strong_sums(np.array([point]), 2)[:, 0].tolist()
        centre = point + float(self._shift) - point**self._power * pull
        return centre, 2 * critical.offset * (1 - load)

    def _terms(self) -> list[tuple[arb, arb]]:
        """Return each t with strength·p·tᵏ."""
        strength, law = to_arb(self._strength), self._law
        pairs = zip(law.points, law.weights, strict=True)
        balls = ((to_arb(t), to_arb(p)) for t, p in pairs if t != 0 or not self._power)
        return [(t, strength * p * t**self._power) for t, p in balls]

    def _sums(self, terms: list[tuple[arb, arb]], omega: arb) -> tuple[arb, arb, arb, arb]:
        """Return ψ, the load and its first two derivatives."""
        first = second = third = fourth = arb(0)
        for point, weight in terms:
            inverse = 1 / (point - omega)
            term = weight * inverse
            first += term
            term *= point * inverse if self._power else inverse
            second += term
            term *= inverse
            third += term
            fourth += term * inverse
        image = omega + to_arb(self._shift) - omega**self._power * first
        return image, second, 2 * third, 6 * fourth

    def _newton(
        self, terms: list[tuple[arb, arb]], omega: arb, *, minimum: bool
    ) -> tuple[arb, ...]:
        """Return ω at a root of load - 1 or at the minimum, the sums there, and the error of ψ."""
        for _ in range(60):
            edge, load, slope, bend = self._sums(terms, omega)
            move = (slope / bend if minimum else (load - 1) / slope).mid()
            reach = (load / bend).sqrt()
            if abs(move) < reach * arb((1, -current_bits() // 2 + 4)):
                return (omega - move).mid(), edge, load, bend, abs(slope) * move**2
            omega = (omega - move).mid()
        raise AccuracyError(f"The edge that belongs to {omega.str(10)} could not be refined.")

    def branches(self, omega: float) -> tuple[int, ...]:
        """Tell whether the minimum of the load near ω gives a gap, a cusp or nothing."""
        with working_bits(800):
            load = self._newton(self._terms(), arb(omega), minimum=True)[2]
            if abs(load - 1) < arb((1, -700)):
                return 0, 0
            return (-1, 1) if load < 1 else ()

    def refine(self, critical: Critical) -> tuple[arb, arb]:
        """Return ω, to half the current precision or better, and an enclosure of ψ(ω)."""
        omega = arb(critical.omega)
        extra = 0 if critical.branch is None else 800 + current_bits()
        if critical.offset:
            extra = 2 * (math.frexp(critical.omega)[1] - math.frexp(critical.offset)[1])
        with working_bits(current_bits() + 16 + extra):
            terms = self._terms()
            if critical.offset:
                omega = (terms[self.points.searchsorted(critical.omega)][0] + critical.offset).mid()
            elif critical.branch is not None:
                omega, edge, load, bend, _ = self._newton(terms, omega, minimum=True)
                if critical.branch == 0:
                    return omega, edge
                omega = (omega + critical.branch * (2 * (1 - load) / bend).sqrt()).mid()
            omega, edge, _, _, error = self._newton(terms, omega, minimum=False)
            return omega, edge + arb(0, error.upper())


def exact_edge(inverse: InverseMap, critical: Critical) -> arb:
    return inverse.refine(critical)[1]


def _between_poles(points: FloatArray, loads: FloatArray, exact: InverseMap) -> list[Critical]:
    # The two neighbours alone keep the load above 1 in all but a few of the intervals.
    roots = np.cbrt(loads)
    wide = np.flatnonzero((roots[:-1] + roots[1:]) ** 1.5 < np.diff(points) * (1 + 1e-6))
    sums = CauchySums(points, loads[:, None])
    padded, reach = np.concatenate([[-math.inf], points, [math.inf]]), np.sqrt(loads)

    def march(poles: np.ndarray, direction: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        start = points[poles] + direction * reach[poles]
        return _march(sums, start, padded[poles + 1 + direction], direction)

    first, first_load, first_bend = march(np.append(wide, len(points) - 1), 1)
    # A double root can be told from two roots, or from none, only with exact numbers.
    close = (np.abs(first_load - 1) < 1e-7) & (first_bend < 1e-3)
    plain = np.flatnonzero(((np.abs(first_load - 1) < 1e-3) & ~close)[:-1])
    second = march(np.append(0, wide[plain] + 1), -1)[0]
    gaps = {
        int(index): [Critical(float(first[index])), Critical(float(end))]
        for index, end in zip(plain, second[1:], strict=True)
    }
    for index in np.flatnonzero(close[:-1]).tolist():
        omega = float(first[index])
        gaps[index] = [Critical(omega, branch) for branch in exact.branches(omega)]
    inner = [point for index in sorted(gaps) for point in gaps[index]]
    return [Critical(float(second[0])), *inner, Critical(float(first[-1]))]


def _march(
    sums: CauchySums, omega: FloatArray, limit: FloatArray, direction: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Apply Newton's method to load**(-1/2) = 1, which is concave, so no root is overshot.

    Return the last points, the loads there and the relative slopes. The load is NaN where the
    minimum was passed well above 1.
    """
    load, bend = np.full(len(omega), math.nan), np.ones(len(omega))
    active = np.flatnonzero(direction * (limit - omega) > 0)
    length = np.where(np.isfinite(limit), np.abs(limit - omega), math.nan)
    with np.errstate(all="ignore"):
        for _ in range(200):
            if not active.size:
                return omega, load, bend
            _, value, third = sums(omega[active], 3)[:, :, 0].real
            if not np.isfinite(third).all():
                break
            slope = -direction * third / value**1.5
            move = (1 - value**-0.5) / slope
            ahead = omega[active] + direction * move
            passed = (slope <= 0) | (direction * (limit[active] - ahead) <= 0)
            flat = (np.abs(value - 1) < 1e-7) & (np.abs(slope) * length[active] < 1e-3)
            arrived = (value < 1 + 1e-14) | (move <= np.abs(omega[active]) * 2e-16)
            load[active] = np.where(passed & ~flat, math.nan, value)
            bend[active] = np.abs(slope) * length[active]
            going = ~(passed | flat | arrived)
            active = active[going]
            omega[active] = ahead[going]
    raise AccuracyError(_TOO_NARROW)
