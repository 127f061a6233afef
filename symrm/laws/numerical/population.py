"""Sample covariance and compound Poisson laws of a finite population, in linear time."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import arb
from sympy import Expr

from symrm.exact.numbers import sign
from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.discrete import Discrete
from symrm.laws.law import Law
from symrm.laws.numerical.critical import Critical, ExactLoad, critical_points, exact_edge
from symrm.laws.numerical.dual import Dual
from symrm.laws.numerical.engine import NewtonSpectrum
from symrm.laws.numerical.estimates import transform_noise
from symrm.laws.numerical.newton import solve
from symrm.laws.numerical.scalar import ScalarSystem
from symrm.laws.numerical.subordination import PoissonSystem
from symrm.laws.numerical.sums import CauchySums, Proxies
from symrm.laws.spectrum import ComplexArray, End, FloatArray, Point, Stretch

_EXACT_WORK = 20_000  # up to this many points times edges, every edge is refined in balls


class _RoundedEdge(Point):
    """An edge of a large population, whose exact points are read only when digits are asked for."""

    def __init__(self, value: Expr, first: float, second: float) -> None:
        super().__init__(value)
        nearest = first + second
        self.floats = nearest, math.fsum([first, second, -nearest])

    def ball(self) -> arb:
        return arb(self.floats[0]) + self.floats[1] if current_bits() <= 128 else super().ball()

    def expr(self) -> Expr:
        return sympy.Float(self.floats[0])


class _Edge(NamedTuple):
    end: End
    omega: float


class _FromEdge(ScalarSystem):
    """The equation for δ = ω - ω(edge) at y = z - edge, in floats, free of cancellation.

    It is y = -δ² Σ q/(s - δ), where s = t - ω(edge) and the q = rate·p t²/s² add up to 1.
    """

    def __init__(self, whole: PoissonSystem, points: FloatArray, loads: FloatArray, edge: _Edge):
        self._whole, self._omega = whole, edge.omega
        self.centre, self.scale = whole.centre - edge.end.point.floats[0], whole.scale
        offsets = points - edge.omega
        shares = loads / offsets**2
        # One more Newton step, which may be far below an ulp of ω, matters in a narrow bulk.
        rest = (shares.sum() - 1) / (2 * (shares / offsets).sum() or math.inf)
        if abs(rest) < 4 * math.ulp(edge.omega):
            offsets += rest
            shares = loads / offsets**2
        self._sums = CauchySums(offsets, shares[:, None])
        self.curvature = abs((shares / offsets).sum())

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value, derivative = self._sums(omega.value, 2)[:, :, 0]
        total = omega.chain(value, derivative, transform_noise(value, derivative))
        return -(omega * omega * total) - z, 1 / (-self._omega - omega)

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        return self._whole.level(u + self._omega, x + self._whole.centre - self.centre)


class PopulationSpectrum(NewtonSpectrum):
    """The edges are critical values of the inverse transform, so the axis is not searched."""

    system: PoissonSystem

    def __init__(self, law: Discrete, rate: Expr, *, covariance: bool) -> None:
        super().__init__(PoissonSystem(law, rate, covariance=covariance))
        self._law, self._rate, self._exact = law, rate, ExactLoad(law, rate)
        nonzero = law.point_array != 0
        self._points, self._weights = law.point_array[nonzero], law.weight_array[nonzero]
        self._loads = float(rate) * self._weights * self._points**2
        self._proxies = Proxies(self._points, self._loads)

    @cached_property
    def _is_square(self) -> bool:
        """Whether the non-zero points just fill the rank, which puts a hard edge at 0."""
        if abs(float(self._rate) * self._weights.sum() - 1) > 1e-9:
            return False
        zeros = np.flatnonzero(self._law.point_array == 0)
        return sign(self._rate * (1 - sum(self._law.weights[at] for at in zeros)) - 1) == 0

    @cached_property
    def _edges(self) -> list[_Edge]:
        criticals = critical_points(self._points, self._loads, self._exact)
        omegas = np.array([critical.omega for critical in criticals])
        with np.errstate(all="ignore"):
            value, moment = self.system.part.transforms(Dual.exact(omegas + 0j))
            pulls = self.system.rate.value * moment.value.real
            factors = self.system.factor(Dual.exact(omegas + 0j), value, moment)
        smallest = np.abs(self._points).min()
        cheap = len(self._points) * len(criticals) <= _EXACT_WORK
        edges: dict[Critical, _Edge] = {}
        for critical, pull, factor, noise in zip(
            criticals, pulls, factors.value.real, factors.noise.real, strict=True
        ):
            omega = critical.omega
            near_zero = abs(omega) < 1e-2 * smallest
            if critical in edges:
                continue
            if near_zero and self._is_square and self._is_at_zero(critical):
                end = End(Point(sympy.S.Zero), *_FORMS[True, critical.branch == 0])
                edges[critical] = _Edge(end, 0.0)
                continue
            point = Point(ComputedReal(exact_edge, self._exact, critical))
            if near_zero or critical.branch is not None or abs(factor) < 1e12 * noise:
                with working_bits(400):
                    refined, edge = self._exact.refine(critical)
                omega, point = float(refined), Point(sympy.S.Zero) if edge.contains(0) else point
            elif not cheap:
                terms = (omega, -omega * pull) if abs(pull) < 0.5 else (omega * factor, 0.0)
                point = _RoundedEdge(point.value, *map(float, terms))
            edges[critical] = _Edge(End(point, *_FORMS[False, critical.branch == 0]), omega)
        return [edges[critical] for critical in criticals]

    def _is_at_zero(self, critical: Critical) -> bool:
        if critical.branch is None:
            return abs(critical.omega) < 1e-8 * np.abs(self._points).min()
        with working_bits(400):
            return bool(abs(self._exact.refine(critical)[0]) < 1e-100 * np.abs(self._points).min())

    def stretches(self) -> Sequence[Stretch]:
        ends = [edge.end for edge in self._edges]
        return list(map(Stretch, ends[::2], ends[1::2]))

    def stretch_masses(self) -> FloatArray:
        """A bulk holds the points that its ω passes, and one that passes 0 holds the rest."""
        omegas, rate = np.array([edge.omega for edge in self._edges]), float(self._rate)
        cuts = self._points.searchsorted(omegas)
        masses = np.array([rate * self._weights[a:b].sum() for a, b in cuts.reshape(-1, 2)])
        for index in np.flatnonzero((omegas[::2] < 0) & (omegas[1::2] > 0)):
            others = np.delete(self._weights, slice(cuts[2 * index], cuts[2 * index + 1]))
            masses[index] = 1 - rate * others.sum()
        return masses / rate if self.system.covariance else masses

    @cached_property
    def _positions(self) -> FloatArray:
        return np.array([edge.end.point.floats for edge in self._edges])

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        from_edges = (np.array(origin.floats) - self._positions).sum(axis=1)
        first = 2 * max(int(np.count_nonzero(from_edges[::2] + offsets[0] > 0)) - 1, 0)
        nearer = int(abs(from_edges[first + 1]) < abs(from_edges[first]))
        edge, other = self._edges[first + nearer], self._edges[first + 1 - nearer]
        low, high = sorted([edge.omega, other.omega])  # Re ω rises through a bulk
        local = _FromEdge(self.system, *self._proxies.seen_from(low, high), edge)
        y = from_edges[first + nearer] + offsets
        # As for Marchenko-Pastur, ω runs through half an ellipse.
        share = np.abs(y / (from_edges[first] - from_edges[first + 1])).clip(0, 1)
        with np.errstate(all="ignore"):
            height = np.fmin(np.sqrt(np.abs(y) * (1 - share) / local.curvature), local.scale)
            guess = (other.omega - edge.omega) * share + 1j * height
            known = self._known(origin, offsets)
            closer = known.guess(offsets)[:, 0] - edge.omega
            guess = np.where(closer.imag > 0, closer, guess)
        step, found = solve(local, y + 0j, guess[:, None])
        known.add(offsets[found], step.u[found] + edge.omega)
        factor = 1 / self.system.rate.value if self.system.covariance else 1
        density = step.value.imag * factor / math.pi
        found &= np.abs(edge.omega + step.u[:, 0].real - (low + high) / 2) < high - low
        unsure = ~(found & self._is_sharp(step) & (density > 0))
        density[unsure] = self._precise_density(origin, offsets[unsure], [None] * unsure.sum())
        return density


def poisson_spectrum(law: Law, jump: Law, rate: Expr, *, covariance: bool) -> NewtonSpectrum:
    """Return the engine of a compound Poisson law, or of the sample covariance that matches it."""
    if isinstance(jump, Discrete):
        return PopulationSpectrum(jump, rate, covariance=covariance)
    return NewtonSpectrum(PoissonSystem(jump, rate, covariance=covariance), law.atoms)


# The exponent and root at an edge, by whether it is at ω = 0 and whether it is a cusp.
_FORMS = {
    (False, False): (Fraction(1, 2), 1),
    (False, True): (Fraction(1, 3), 3),
    (True, False): (Fraction(-1, 2), 1),
    (True, True): (Fraction(-1, 3), 3),
}
