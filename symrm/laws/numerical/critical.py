"""The critical points of ψ(ω) = ω + rate·Σ p t ω/(ω - t), for points t with weights p.

There ψ' = 1 - load vanishes, where load(ω) = rate·Σ p t²/(t - ω)². Between two points the load is
convex, so it passes through 1 twice, or touches it, or stays above.
"""

import math
from typing import NamedTuple

import numpy as np
from flint import arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.state import current_bits, working_bits
from symrm.laws.discrete import Discrete
from symrm.laws.numerical.sums import CauchySums
from symrm.laws.spectrum import FloatArray


class Critical(NamedTuple):
    """A critical point, or with `branch` -1, 0 or 1 one beside or at a minimum of the load."""

    omega: float
    branch: int | None = None


def critical_points(points: FloatArray, loads: FloatArray, exact: "ExactLoad") -> list[Critical]:
    """Return the critical points in order, a double one twice; `loads` holds rate·p·t²."""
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
    raise AccuracyError(
        "A bulk of this law is narrower than floats resolve at its position. Use a larger ratio, "
        "or leave out the points with the smallest weights."
    )


class ExactLoad:
    """The same sums in balls, from the exact points of a `Discrete` law."""

    def __init__(self, law: Discrete, rate: Expr) -> None:
        self._law, self._rate = law, rate

    def _terms(self) -> list[tuple[arb, arb]]:
        rate, pairs = to_arb(self._rate), zip(self._law.points, self._law.weights, strict=True)
        balls = ((to_arb(point), to_arb(weight)) for point, weight in pairs if point != 0)
        return [(point, rate * weight * point) for point, weight in balls]

    @staticmethod
    def _sums(terms: list[tuple[arb, arb]], omega: arb) -> tuple[arb, arb, arb, arb]:
        """Return ψ, the load and its first two derivatives."""
        first = second = third = fourth = arb(0)
        for point, weight in terms:
            inverse = 1 / (point - omega)
            term = weight * inverse
            first += term
            term *= point * inverse
            second += term
            term *= inverse
            third += term
            fourth += term * inverse
        return omega * (1 - first), second, 2 * third, 6 * fourth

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
        with working_bits(current_bits() + 16 + extra):
            terms = self._terms()
            if critical.branch is not None:
                omega, edge, load, bend, _ = self._newton(terms, omega, minimum=True)
                if critical.branch == 0:
                    return omega, edge
                omega = (omega + critical.branch * (2 * (1 - load) / bend).sqrt()).mid()
            omega, edge, _, _, error = self._newton(terms, omega, minimum=False)
            return omega, edge + arb(0, error.upper())


def exact_edge(exact: ExactLoad, critical: Critical) -> arb:
    return exact.refine(critical)[1]
