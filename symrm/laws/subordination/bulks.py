"""Laws whose ω has an explicit inverse with finitely many poles, in time linear in their number.

The edges are critical values of that inverse, so the axis is not searched.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import sympy
from flint import arb
from sympy import Expr

from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.subordination.scalar import ScalarSystem
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.prediction import ScalarPredictor
from symrm.numerics.sums import CauchySums, Proxies
from symrm.spectra.fixed_point.engine import NewtonSpectrum
from symrm.spectra.fixed_point.estimates import transform_noise
from symrm.spectra.inverse_map.critical import Critical
from symrm.spectra.inverse_map.exact import ExactInverseMap, exact_edge
from symrm.spectra.spectrum import End, Point, Stretch

_EXACT_WORK = 20_000  # up to this many points times edges, every edge is refined in balls
_TWO_FLOATS = 128  # bits; up to this precision an edge may be read as the sum of two floats
_NARROWEST = 1e-25  # relative width of a bulk whose edges two floats still keep apart
#: Enough to find an edge that cancels in floats, and to tell it from 0.
EDGE_BITS = 400


class _RoundedEdge(Point):
    """An edge for which the exact points are read only when digits are asked for."""

    def __init__(self, value: Expr, first: float, second: float) -> None:
        super().__init__(value)
        nearest = first + second
        self.floats = nearest, math.fsum([first, second, -nearest])

    def ball(self) -> arb:
        return (
            arb(self.floats[0]) + self.floats[1]
            if current_bits() <= _TWO_FLOATS
            else super().ball()
        )

    def expr(self) -> Expr:
        return sympy.Float(self.floats[0])


class BulkEnd(NamedTuple):
    """An end of a bulk, where ω is the unrounded sum of the two floats."""

    end: End
    omega: float
    offset: float = 0.0


class _FromEdge(ScalarSystem):
    """The equation for δ = ω - ω(edge) at y = z - edge, in floats, free of cancellation.

    It is y = -δ² Σ q/(s - δ), where s = t - ω(edge) and the q = load/s² add up to 1.
    """

    def __init__(
        self,
        whole: ScalarSystem,
        poles: tuple[FloatArray, FloatArray],
        edge: BulkEnd,
        value: Callable[[float, Any], Any],
    ) -> None:
        self._edge, self._value, (points, loads) = edge, value, poles
        self.centre, self.scale = whole.centre - edge.end.point.floats[0], whole.scale
        offsets = points - edge.omega - edge.offset
        shares = loads / offsets / offsets
        # One more Newton step, which may be far below an ulp of ω, matters in a narrow bulk.
        rest = (shares.sum() - 1) / (2 * (shares / offsets).sum() or math.inf)
        if abs(rest) < 4 * math.ulp(edge.omega):
            offsets += rest
            shares = loads / offsets / offsets
        self._sums = CauchySums(offsets, shares[:, None])
        self.curvature = abs((shares / offsets).sum())

    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        value, derivative = self._sums(omega.value, 2)[:, :, 0]
        total = omega.chain(value, derivative, transform_noise(value, derivative))
        return -(omega * omega * total) - z, self._value(self._edge.omega, omega)

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        return z

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        return np.full_like(x, math.nan)  # it is used inside a bulk only


class BulkSpectrum(NewtonSpectrum):
    system: ScalarSystem

    def __init__(self, system: ScalarSystem, inverse: ExactInverseMap) -> None:
        super().__init__(system)
        self._inverse = inverse
        self._proxies = Proxies(inverse.points, inverse.load.numerators)
        self._predictors_of_omega: dict[tuple[Point, bool], ScalarPredictor] = {}

    @abstractmethod
    def _value(self, omega: float, step: Any) -> Any:
        """Return S at ω + step, but for a term that is real on the axis."""

    @abstractmethod
    def _images(self, omegas: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return two floats that add up to ψ(ω), and where rounding leaves too few digits."""

    def _special_edge(self, critical: Critical) -> BulkEnd | None:
        return None

    @cached_property
    def _edges(self) -> list[BulkEnd]:
        inverse = self._inverse
        criticals = inverse.critical_points
        with np.errstate(all="ignore"):
            images = self._images(np.array([critical.omega for critical in criticals]))
        cheap = len(inverse.points) * len(criticals) <= _EXACT_WORK
        edges: dict[Critical, BulkEnd] = {}
        for critical, first, second, cancels in zip(criticals, *images, strict=True):
            if critical in edges:
                continue
            if special := self._special_edge(critical):
                edges[critical] = special
                continue
            omega, point = critical.omega, Point(ComputedReal(exact_edge, inverse, critical))
            if critical.offset:
                if not cheap or abs(critical.offset) < _NARROWEST * abs(omega):
                    point = _RoundedEdge(point.value, *inverse.image_beside_light(critical))
            elif cancels or critical.branch is not None:
                with working_bits(EDGE_BITS):
                    refined, edge = inverse.refine(critical)
                omega, point = float(refined), Point(sympy.S.Zero) if edge.contains(0) else point
            elif not cheap:
                point = _RoundedEdge(point.value, float(first), float(second))
            end = End(point, Fraction(1, 3), 3) if critical.branch == 0 else End(point)
            edges[critical] = BulkEnd(end, omega, critical.offset)
        return [edges[critical] for critical in criticals]

    def stretches(self) -> Sequence[Stretch]:
        ends = [edge.end for edge in self._edges]
        return list(map(Stretch, ends[::2], ends[1::2]))

    @cached_property
    def _passed(self) -> list[slice]:
        """For each bulk, the points that its ω passes."""
        omegas = [
            math.nextafter(e.omega, math.inf) if e.offset > 0 else e.omega for e in self._edges
        ]
        return [slice(*cuts) for cuts in self._inverse.points.searchsorted(omegas).reshape(-1, 2)]

    def stretch_masses(self) -> FloatArray:
        return np.array([self._inverse.weights[passed].sum() for passed in self._passed])

    @cached_property
    def _positions(self) -> FloatArray:
        return np.array([edge.end.point.floats for edge in self._edges])

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        from_edges = (np.array(origin.floats) - self._positions).sum(axis=1)
        first = 2 * max(int(np.count_nonzero(from_edges[::2] + offsets[0] > 0)) - 1, 0)
        nearer = int(abs(from_edges[first + 1]) < abs(from_edges[first]))
        edge, other = self._edges[first + nearer], self._edges[first + 1 - nearer]
        # Re ω rises through a bulk.
        poles = self._proxies.seen_from(*sorted([edge.omega, other.omega]))
        local = _FromEdge(self.system, poles, edge, self._value)
        y = from_edges[first + nearer] + offsets
        across = (other.omega - edge.omega) + (other.offset - edge.offset)
        # As for the semicircle, ω runs through half an ellipse.
        share = np.abs(y / (from_edges[first] - from_edges[first + 1])).clip(0, 1)
        with np.errstate(all="ignore"):
            height = np.fmin(np.sqrt(np.abs(y) * (1 - share) / local.curvature), local.scale)
            side = origin, bool(offsets[0] > 0)
            known = self._predictors_of_omega.setdefault(side, ScalarPredictor())
            closer = known.guess(offsets)
            guess = np.where(closer.imag > 0, closer, across * share + 1j * height)
        step, found = solve(local, y + 0j, guess[:, None])
        known.add(offsets[found], step.u[found, 0])
        density = step.value.imag / math.pi
        found &= np.abs(step.u[:, 0].real - across / 2) < abs(across)
        unsure = ~(found & self._is_sharp(step) & (density > 0))
        density[unsure] = self._precise_density(origin, offsets[unsure], [None] * unsure.sum())
        return density
