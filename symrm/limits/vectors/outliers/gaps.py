"""The real transform of a law in the gaps of its support, and the numbers that it defines."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from flint import acb, arb, fmpq_poly
from mpmath import libmp
from sympy import Expr, oo

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.numbers import to_fmpq
from symrm.exact.precise import ComputedReal
from symrm.exact.roots import real_roots
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.laws.law import Law
from symrm.numerics.scalar_roots import bracketed_root
from symrm.spectra.spectrum import End

FLOAT_BITS = 53

_EQUAL_BITS = 340  # numbers that agree to these 100 digits count as equal
_ESTIMATE_ERROR = 1e-10  # relative, of what floats give for a position or an overlap
_QUICK_DIGITS = 1e-12  # an engine whose floats are less accurate iterates, and is slow in balls
_FLOAT_RANGE = 1e100  # S′ falls like the squared distance from the support, which must be a float
_APART = 1e-6  # of |x|: nearer to an end, the rounding of x costs S′ its digits
_SAME_END = 1e-11  # relative: an end of a gap and one of the density, which floats have parted
_WIDE = 1e-3  # of an edge's position: a gap and a bulk this wide leave room for steps in floats
_STEPS = 1e-8 * 4.0 ** np.arange(3)  # from a soft edge, in widths; their roots double
_PER_BIT = 0.69  # just below log 2, so that a point of the gap stays apart from its end
_FARTHEST = 3000  # the logarithm of a distance past which, towards 0 or ∞, no root is sought


def compare(first: Expr, second: Expr) -> int:
    """Order two numbers or infinities."""
    if first == second:
        return 0
    if {first, second} & {oo, -oo} or (first.is_Rational and second.is_Rational):
        return 1 if first == oo or second == -oo or (second != oo and first > second) else -1
    for bits in (FLOAT_BITS, _EQUAL_BITS):
        with working_bits(bits):
            if not (difference := to_arb(first) - to_arb(second)).contains(0):
                return 1 if difference > 0 else -1
    return 0


def _with_error(function: Callable[..., arb], *arguments: Hashable) -> arb:
    rough = function(*arguments).mid()
    with working_bits(current_bits() + 32):
        fine = function(*arguments).mid()
        return fine + arb(0, abs(fine - rough).upper() + abs(fine) * arb(2) ** -current_bits())


def computed(function: Callable[..., arb], *arguments: Hashable) -> Expr:
    """Return the non-zero number that a function approaches as the precision grows."""
    return ComputedReal(_with_error, function, *arguments)


class _Estimated(ComputedReal):
    """A number that floats give at once to ten digits; only more than those take long."""

    @cached_property
    def _estimate(self) -> arb:
        with working_bits(FLOAT_BITS):
            function: Any = self.arguments[1]
            return function(*self.arguments[2:]).mid() * arb(1, _ESTIMATE_ERROR)

    def ball(self) -> arb:
        return self._estimate if current_bits() <= FLOAT_BITS else super().ball()

    def __float__(self) -> float:
        return float(self._estimate)

    def _digits(self) -> tuple[str, str]:
        text = libmp.to_str(libmp.from_float(float(self)), 13, strip_zeros=False, max_fixed=9)
        digits, _, exponent = text.partition("e")
        return digits[:-3], exponent


def _with_digits(law: Law, function: Callable[..., arb], *arguments: Hashable) -> arb:
    law.require_digits()
    return _with_error(function, *arguments)


@lru_cache(maxsize=16)
def has_density(law: Law) -> bool:
    return bool(law.exact_support())


def has_digits(law: Law) -> bool:
    return not has_density(law) or (law.spectrum.has_digits and not law.rests_on_floats)


def is_numerical(law: Law) -> bool:
    """Tell whether a law's digits beyond a float's are slow to find, or are not there at all."""
    return not has_digits(law) or (has_density(law) and law.spectrum.accuracy > _QUICK_DIGITS)


def first_in_floats(law: Law, function: Callable[..., arb], *arguments: Hashable) -> Expr:
    """Like `computed`, for a function of a law that uses floats at `FLOAT_BITS` and below."""
    return _Estimated(_with_digits, law, function, *arguments)


def estimated(law: Law, function: Callable[..., arb], *arguments: Hashable) -> Expr:
    """Return such a number with all its digits at once, if those are quick to find."""
    if is_numerical(law):
        return first_in_floats(law, function, *arguments)
    return computed(function, *arguments)


def as_root(number: Expr, polynomial: Expr, variable: sympy.Symbol) -> Expr:
    """Return the exact form of a number that is a root of a polynomial over Q, else the number."""
    coefficients = sympy.Poly(polynomial, variable).all_coeffs()[::-1]
    if not all(coefficient.is_Rational for coefficient in coefficients) or not polynomial:
        return number
    roots = real_roots(fmpq_poly([to_fmpq(coefficient) for coefficient in coefficients]))
    with working_bits(64):
        near = [root for root in roots if to_arb(root).overlaps(to_arb(number))]
    return near[0] if len(near) == 1 else number


def in_lowest_terms(value: Expr) -> Expr:
    """Clear square roots from the denominators of a number that has just one or two of them."""
    roots = {power for power in value.atoms(sympy.Pow) if not power.exp.is_Integer}
    if value.is_Rational or len(roots) > 2 or not all(a.is_Rational for a in value.atoms()):
        return value
    top, bottom = map(sympy.expand, sympy.together(value).as_numer_denom())
    return sympy.expand(top * sympy.radsimp(1 / bottom))


@lru_cache(maxsize=16)
def _atom_balls(law: Law, bits: int) -> list[tuple[arb, arb]]:
    return [(to_arb(position), to_arb(mass)) for position, mass in law.exact_atoms.items()]


@dataclass(frozen=True)
class Gap:
    """An open interval without any mass of the law."""

    law: Law
    left: Expr
    right: Expr

    def holds(self, x: Expr) -> bool:
        return compare(self.left, x) < 0 < compare(self.right, x)

    def point(self, u: arb) -> arb:
        """Map the real line onto the gap, so that distances to its ends keep their digits."""
        bits = current_bits()
        with working_bits(2 * bits + 32 if bits > FLOAT_BITS else FLOAT_BITS):
            ends = [to_arb(end).mid() for end in (self.left, self.right) if end not in (oo, -oo)]
        with working_bits(2 * bits + 32):
            if len(ends) == 2:
                return (ends[0] + (ends[1] - ends[0]) / (1 + (-u).exp())).mid()
            end, side = ends[0], 1 if self.right == oo else -1
            return (end + side * (side * u).exp() * (1 if end == 0 else abs(end.mid()))).mid()

    def transform(self, x: arb) -> tuple[arb, arb]:
        """Return S and S'."""
        bits = current_bits()
        if not has_density(self.law):
            with working_bits(2 * bits + 32):
                terms = [(mass, 1 / (t - x)) for t, mass in _atom_balls(self.law, 2 * bits + 32)]
                return sum(m * r for m, r in terms), sum(m * r * r for m, r in terms)
        distance = min(abs(x - to_arb(e)).mid() for e in (self.left, self.right) if e.is_finite)
        is_in_range = 1 / _FLOAT_RANGE < distance < _FLOAT_RANGE
        if bits <= FLOAT_BITS and is_in_range and distance > _APART * abs(x):
            value, slope = self.law.spectrum.transform(np.array([complex(x)]))
            return arb(value[0].real), arb(slope[0].real)
        return self._precise_transform(x)

    def _precise_transform(self, x: arb) -> tuple[arb, arb]:
        """S(x + ih) = S(x) + ih·S'(x) + O(h²)."""
        if not self.law.spectrum.has_digits:
            raise AccuracyError(
                f"This spike needs the transform at {float(x):.12g} to more digits than floats "
                f"give there, but {self.law!r} is known in floats alone. Use its quantiles, as an "
                f"array of eigenvalues."
            )
        bits = current_bits()
        with working_bits(2 * bits + 32):
            distance = min(abs(x - to_arb(e)).mid() for e in (self.left, self.right) if e.is_finite)
            step = (distance / 2 ** (bits // 2)).mid()
            value = self.law.spectrum.precise_transform(acb(x.mid(), step))
            return value.real.mid(), value.imag.mid() / step

    def end(self, side: int) -> End | None:
        """Return the end of the density that bounds the gap on the left (−1) or on the right."""
        x = self.left if side < 0 else self.right
        stretches = self.law.spectrum.stretches() if has_density(self.law) else ()
        ends = [stretch.right if side < 0 else stretch.left for stretch in stretches]
        nearest = min(ends, key=lambda end: abs(end.point.floats[0] - float(x)), default=None)
        is_there = nearest and abs(nearest.point.floats[0] - float(x)) <= _SAME_END * abs(float(x))
        return nearest if is_there else None

    def transform_at_end(self, side: int) -> arb:
        """Return the limit of S at an end of the density where it is finite."""
        bits, end = current_bits(), self.end(side)
        assert end is not None
        (near, remainder), spectrum = end.point.floats, self.law.spectrum
        size = min(float(self.right) - float(self.left), self.law.table.centre_and_width[1])
        if bits <= FLOAT_BITS and end.exponent == Fraction(1, 2) and size > _WIDE * abs(near):
            from scipy.interpolate import KroghInterpolator

            # S is analytic in the root of the distance, so cubics in that lead to the end.
            x = near - side * size * _STEPS
            root = np.sqrt(np.abs(x - near - remainder))
            value, slope = (part.real for part in spectrum.transform(x + 0j))
            fine, rough = (
                KroghInterpolator(
                    root[k].repeat(2), np.c_[value, -2 * side * root * slope][k].ravel()
                )(0)
                for k in ([0, 1], [1, 2])
            )
            if abs(fine - rough) < _ESTIMATE_ERROR * abs(fine):
                return arb(float(fine))
        if not spectrum.has_digits:
            return arb(spectrum.transform(np.array([near + 0j]))[0][0].real)
        # On the end itself sheets meet; this near to it, S has the same digits.
        depth = math.ceil((bits + 8) / min(end.exponent or 0.5, 1))
        with working_bits(depth + 64 + max(math.frexp(near / size)[1], 0)):
            point = acb(end.point.ball() - side * arb(size) / 2**depth).mid()
        with working_bits(bits + 16):
            return spectrum.precise_transform(point).real

    def crossing(self, function: Callable[[arb], arb]) -> arb:
        """Return where an increasing function passes 0, or the end that it comes nearest at."""

        def at(u: arb) -> arb:
            return function(self.point(u)).mid()

        bits = current_bits()
        near, near_value = arb(0), at(arb(0))
        side, end = (-1, self.left) if near_value > 0 else (1, self.right)
        reach = _PER_BIT * bits + (0 if end.is_finite and end != 0 else _FARTHEST)
        while True:
            far = arb(side * min(2 * abs(float(near)) + 1, reach))
            if (far_value := at(far)) * near_value <= 0:
                return self.point(bracketed_root(at, near, far, (near_value, far_value)))
            if abs(float(far)) >= reach:
                return to_arb(end)
            near, near_value = far, far_value


@lru_cache(maxsize=16)
def gaps(law: Law) -> tuple[Gap, ...]:
    """Return the gaps from left to right, the two unbounded ones included."""
    intervals, pieces = law.exact_support(), [(atom, atom) for atom in law.exact_atoms]
    for left, right in intervals:
        pieces = [p for p in pieces if compare(p[1], left) < 0 or compare(p[0], right) > 0]
        index = sum(compare(piece[0], left) < 0 for piece in pieces)
        pieces.insert(index, (left, right))
    ends = [-oo, *(end for piece in pieces for end in piece), oo]
    pairs = zip(ends[::2], ends[1::2], strict=True)
    return tuple(Gap(law, left, right) for left, right in pairs if left != right)
