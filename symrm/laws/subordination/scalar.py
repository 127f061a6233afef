"""Systems with one unknown ω, the argument of an ingredient's transform."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import acb
from sympy import Expr

from symrm.exact.balls import to_arb
from symrm.laws.subordination.parts import Part
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.dual import Dual
from symrm.numerics.newton.continuation import iterate
from symrm.numerics.newton.equations import FirstOrder
from symrm.spectra.fixed_point.grid import GridPoint
from symrm.spectra.fixed_point.inherited import image_of_infinity, inherited_edge
from symrm.spectra.fixed_point.system import System, Tails
from symrm.spectra.spectrum import End

_OMEGA, _Z = np.eye(2)[:, :, None]
_NARROW_PAIR = 1e-6  # of the law's extent; a turning point that floats resolve is found before
_ALMOST_AT_EDGE = 1e-6  # relative; past a turning point this near, the curve is mostly the edge's
_NEAR_ROOT = 1e-3  # relative: from farther off a square root, floats find the turning point
_FAR = 1e5  # times its size, where an ingredient acts as its mean, and h has digits left
_START_SLOPE = 0.1  # far from the law, so little of the distance keeps the map contracting


def start_above(system: System, z: ComplexArray) -> ComplexArray:
    """Return points so high above z that iterating ω ← Φ(ω) converges in a few steps."""
    return z + 1j * np.hypot(2 * system.scale, (z.real - system.centre) * _START_SLOPE)


class Constant:
    """An exact number, to be used beside floats or balls."""

    def __init__(self, exact: Expr) -> None:
        self.exact, self.value = exact, float(exact)

    def like(self, number: Any) -> Any:
        return self.value if isinstance(number, Dual) else to_arb(self.exact)


class ScalarSystem(System):
    """ω = Φ(ω, z), written once for floats, with derivatives and rounding errors, and for balls."""

    unknowns = 1

    @abstractmethod
    def equation(self, omega: Any, z: Any) -> tuple[Any, Any]:
        """Return ω - Φ(ω, z) and S, for `Dual` arrays or for balls."""

    @abstractmethod
    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        """Return ω far above the axis."""

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        residual, value = self.equation(Dual(u[:, 0], _OMEGA), Dual(z, _Z))
        slopes, gradient = (np.broadcast_to(x.partials, (2, len(z))) for x in (residual, value))
        return FirstOrder(
            residual=residual.value[:, None],
            jacobian=slopes[0][:, None, None],
            drift=slopes[1][:, None],
            noise=residual.noise[:, None],
            value=value.value,
            gradient=gradient[0][:, None],
            value_drift=gradient[1],
            value_noise=value.noise,
        )

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        residual, value = self.equation(u[0], z)
        return [residual], value

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top = start_above(self, z)
        return top, iterate(self, self._first_guess(top)[:, None], top)

    def tails(self) -> Tails:
        return self.parts[0].tails()

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        return u[:, 0]

    def views(self) -> list[tuple[Part, "ScalarSystem"]]:
        """Return each ingredient, with the system whose unknown is its argument."""
        return [(self.parts[0], self)]

    def inherited_edges(self, low: float, high: float, outer: GridPoint) -> list[End]:
        edges = (
            inherited_edge(view.equation, end, outward, low, high)
            if end.point.is_finite
            else image_of_infinity(view.equation, outward, low, high)
            for part, view in self.views()
            for index, end in enumerate(part.ends)
            for outward in [part.scale * (1 if index % 2 else -1)]
            if self._is_near(part, end, outer) and view._may_inherit(end, outward, low, high)
        )
        return [edge for edge in edges if edge is not None]

    def _is_near(self, part: Part, end: End, outer: GridPoint) -> bool:
        """Tell whether ω is near a square-root end of its ingredient, or the end is no such one."""
        if end.exponent != 1 / 2 or not end.point.is_finite:
            return True
        omega = self.argument(self.parts.index(part), outer.u[None], np.array([outer.x]))[0]
        edge = end.point.floats[0]  # that of a high power lies far beyond the scale of its core
        return not abs(omega - edge) > _NEAR_ROOT * max(abs(edge), part.scale)

    def _may_inherit(self, end: End, outward: float, low: float, high: float) -> bool:
        """Tell whether a search in balls is worth its time.

        A density that vanishes faster than linearly may leave no turning point. Any other soft
        edge leaves one, which floats find unless ω is then almost at the edge.
        """
        if not end.point.is_finite:  # Φ(∞, x) must pass through ∞, and Φ otherwise rises with x
            far = np.full(2, -_FAR * outward + 0j)
            shift = self.equation(Dual.exact(far), Dual.exact(np.array([low, high]) + 0j))[0].value
            return bool(shift[0].real < shift[1].real)
        is_thin = end.exponent is None or end.exponent > 1
        if end.exponent is not None and end.exponent <= 0:
            return False
        if high - low < _NARROW_PAIR * math.hypot(self.scale, low - self.centre):
            return True
        if end.exponent == 1:  # its form is best measured, once the pair is that narrow
            return False
        edge = end.point.floats[0]
        if is_thin:  # ω must pass the edge between two points around these
            x = np.array([3 * low - 2 * high, 3 * high - 2 * low]) + 0j
            return not np.prod(self.linearize(np.full((2, 1), edge + 0j), x).residual.real) > 0
        distance = math.copysign(_ALMOST_AT_EDGE * max(abs(edge), abs(outward)), outward)
        x = np.array([2 * low - high, 2 * high - low]) + 0j
        local = self.linearize(np.full((2, 1), edge + distance + 0j), x)
        is_stable = (np.asarray(local.jacobian).real > 0).all()
        return bool(is_stable and np.prod(local.residual.real) < 0)
