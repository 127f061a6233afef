"""The law of an expression whose functions, square roots among them, are tied to the rest of it.

Each function gives way to a rational one, so that the Dyson equation applies. Floats come from
one such approximant, which a coarser one confirms; more digits come from finer ones.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr

from symrm.errors import NoEquationError, UnsupportedError
from symrm.exact.balls import to_acb
from symrm.exact.numbers import require_numeric
from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.engine import (
    Work,
    unbounded_work,
)
from symrm.laws.law import Law
from symrm.laws.points import merged
from symrm.limits.functions.forms import functions_in, gathered, is_function
from symrm.limits.functions.tied.approximant_law import (
    MAGNIFIED,
    Approximant,
)
from symrm.limits.functions.tied.approximants import (
    outer_functions,
    refined,
)
from symrm.limits.functions.tied.magnitude import octaves
from symrm.limits.functions.tied.spectrum import TiedSpectrum, moved_stretches
from symrm.limits.functions.tied.traces import tied_trace
from symrm.limits.functions.traces import function_trace
from symrm.limits.laws.matrix_law import LawOfMatrix
from symrm.limits.planner import LIMIT_TRACE, Planner
from symrm.limits.rewriting import simplified
from symrm.limits.scaling import displayed
from symrm.matrices.expression import Matrix
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.curves.curve import Curve
from symrm.spectra.derived.affine import MovedSpectrum
from symrm.spectra.spectrum import Point, Spectrum, Stretch

_FEW_OCTAVES = 10  # further from 1, the size of an expression is taken out before it is solved
_EDGE_DIGITS = 13  # those that the first of the approximants secures


class TiedLaw(LawOfMatrix):
    """For a self-adjoint limit expression."""

    has_approximants = True

    def __init__(self, matrix: Matrix, planner: Planner) -> None:
        super().__init__(gathered(matrix) if functions_in(matrix) else matrix, planner)

    def _equation_work(self) -> Work:
        return unbounded_work("would need square roots that pair off")

    def _find_curve(self) -> Curve:
        node = next(iter(outer_functions(self.matrix)))
        raise NoEquationError(
            f"An equation needs a rational expression, or square roots that pair off, but {self!r} "
            f"has the {'function' if is_function(node) else 'root'} {displayed(node)}, and in "
            f"general the transform is then not algebraic. The density, support, moments and "
            f"transforms work all the same."
        )

    def _numerical(self) -> Spectrum:
        return self._scaled(self._floats)

    @cached_property
    def precise_spectrum(self) -> Spectrum:
        return self._scaled(_InDigits(self._floats))

    @cached_property
    def _unit(self) -> Expr:
        """Turning points of a pencil with many poles are found only near the scale 1."""
        power = octaves(self.matrix)
        return sympy.Integer(2) ** (power if abs(power) > _FEW_OCTAVES else 0)

    def _scaled(self, spectrum: Spectrum) -> Spectrum:
        return spectrum if self._unit == 1 else _Scaled(spectrum, self._unit, sympy.S.Zero)

    @cached_property
    def _floats(self) -> TiedSpectrum:
        """The spectrum of the expression over its `_unit`."""
        require_numeric(self.free_symbols, "Evaluating a law")
        return TiedSpectrum(simplified(self.matrix / self._unit), self.planner, repr(self))

    def _find_atoms(self) -> dict[Expr, Expr]:
        own = self._floats.confirmed

        def position(x: Expr) -> Expr:
            if (exact := own.exact_point(x)) is not None:
                return exact
            if x in own.to_bits(own.bits - MAGNIFIED).exact_atoms:
                return x
            return ComputedReal(_limit_point, _atom_points, own, float(x))

        return merged((self._unit * position(x), mass) for x, mass in own.exact_atoms.items())

    def exact_moments(self, count: int) -> list[Expr]:
        # The work for the highest order serves the lower ones.
        return [self._trace(self.matrix**order) for order in range(count, 0, -1)][::-1]

    def _trace(self, matrix: Matrix) -> Expr:
        if functions_in(matrix) and matrix.free_symbols:  # it may have a closed form
            return self.planner.answer(LIMIT_TRACE, matrix)
        if functions_in(matrix):
            return function_trace(matrix, frozenset(), self.planner)
        return tied_trace(matrix, self.planner)

    def support(self) -> list[tuple[Expr, Expr]]:
        require_numeric(self.free_symbols, "The support of a law without an equation")
        return super().support()

    def _exact_edge(self, point: Point) -> Expr:
        is_exact = not point.value.has(ComputedReal)
        return point.expr() if is_exact else sympy.Float(point.floats[0], _EDGE_DIGITS)

    def mean(self) -> Any:
        return super().mean() if self.free_symbols else np.float64(self.exact_moments(1)[0])

    def var(self) -> Any:
        if self.free_symbols:
            return super().var()
        centred = self.matrix - sympy.Rational(self.mean())
        return np.float64(self._trace(centred**2))


def _atom_points(law: Law) -> list[Point]:
    return [Point(position) for position in law.exact_atoms]


def _edge_points(law: Law) -> list[Point]:
    return [end.point for s in law.spectrum.stretches() for end in (s.left, s.right)]


def _limit_point(points: Callable[[Law], list[Point]], law: Approximant, near: float) -> arb:
    """Return the limit of the approximants' nearest point, to the current precision."""

    def nearest(bits: int) -> acb:
        found = min(points(law.to_bits(bits)), key=lambda x: abs(x.floats[0] - near))
        with working_bits(bits + 8):
            return acb(found.ball().mid())

    bits = current_bits()
    return refined(nearest, bits, f"The point near {near}").real * arb(1, (1, -bits))


class _Scaled(MovedSpectrum):
    """By a power of two. Digits are left to the base, which refines its approximant for them."""

    def stretches(self) -> Sequence[Stretch]:
        stretches = super().stretches()
        for point, before in self._before.items():  # floats need no digits of an edge
            point.floats = before.floats[0] * self._factor, before.floats[1] * self._factor
        return stretches

    def enclosure(self, z: Expr, bits: int) -> acb:
        value = self._base.enclosure(z / self._scale, bits)
        with working_bits(2 * bits):
            return value / to_acb(self._scale)


class _InDigits(Spectrum):
    """The same spectrum, with a finer approximant for each precision."""

    def __init__(self, floats: TiedSpectrum) -> None:
        self._floats, self.accuracy = floats, floats.accuracy
        self.has_digits = floats.confirmed.dyson.has_digits

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        return self._floats.transform(z)

    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        return self._floats.density(origin, offsets)

    def precise_transform(self, z: acb) -> acb:
        raise UnsupportedError(
            f"The functions in {displayed(self._floats.tied)} are tied to the rest of it, so "
            f"its distribution function and quantiles come in floats alone. Leave out dps=."
        )

    def enclosure(self, z: Expr, bits: int) -> acb:
        @cache
        def at(own: int) -> acb:
            with working_bits(own + 16):
                spectrum = self._floats.confirmed.to_bits(own).spectrum
                return spectrum.precise_transform(to_acb(z).mid()).mid()

        subject = f"The transform at {z}"
        value = refined(at, bits, subject)
        if z.is_real and not value.imag.is_zero():
            return acb(value.real, refined(lambda own: acb(at(own).imag), bits, subject).real)
        return value

    @cached_property
    def _stretches(self) -> list[Stretch]:
        def limit(point: Point) -> Point:
            if not point.value.has(ComputedReal):
                return point
            law, near = self._floats.confirmed, point.floats[0]
            true = Point(ComputedReal(_limit_point, _edge_points, law, near))
            true.floats = point.floats
            return true

        return moved_stretches(self._floats.stretches(), limit)

    def stretches(self) -> Sequence[Stretch]:
        return self._stretches
