"""Exact real roots of polynomials whose coefficients are integers or constants such as π."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import sympy
from flint import acb, acb_poly, arb, arb_poly, fmpq_mpoly, fmpq_poly, fmpz_poly
from sympy import Expr, Rational

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.constants import longest_fraction, settled
from symrm.exact.precise import PreciseReal
from symrm.exact.rings import Ring, coefficients_in, factored, factors_of
from symrm.exact.state import FLOAT_BITS, current_bits, working_bits
from symrm.exact.symbols import z

_READABLE = 10**6  # with larger coefficients, nested radicals say less than the digits do
_LONGEST_RADICAND = 4096  # bits; SymPy looks for the square factors of a radicand, which is slow
# The bits that are added in turn to tell apart the roots of a polynomial, or to order numbers.
# Each step costs several times the last, and what agrees to the last is taken for an identity.
_ISOLATING_BITS, _ORDERING_BITS = (24, 96, 256, 1024, 4096), (60, 256, 1024, 8192)

# From the constant term up. The polynomial is irreducible, so it has simple roots.
Coefficients = tuple[int, ...] | tuple[Expr, ...]

_NEWTON_LOSS = 16  # bits that evaluating a polynomial near its root may cost
_INNER_PRECISION = 8  # Arb may raise its own precision by this factor before it gives up


class RealRoot(PreciseReal):
    """A real root of an irreducible polynomial: exact, and quick to evaluate.

    ``polynomial`` is that polynomial in ``rm.z``, and ``index`` counts its real roots from the
    left, starting at 0. ``root.rewrite(sympy.CRootOf)`` gives SymPy's own form.
    """

    coefficients: Coefficients
    index: int

    def __new__(cls, coefficients: Coefficients, index: int) -> "RealRoot":
        root = super().__new__(cls)
        root.coefficients, root.index = coefficients, index
        return root

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.coefficients, self.index

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.is_AlgebraicNumber, self.index, len(self.coefficients), *self.coefficients

    @property
    def polynomial(self) -> Expr:
        return sympy.Add(*(c * z**power for power, c in enumerate(self.coefficients)))

    @property
    def is_AlgebraicNumber(self) -> bool:  # with the next method, for sympy.minimal_polynomial
        return isinstance(self.coefficients[0], int)

    def minpoly_of_element(self) -> sympy.Poly:
        return sympy.Poly(self.coefficients[::-1], z)

    def _eval_is_algebraic(self) -> bool | None:
        return self.is_AlgebraicNumber or None

    def _eval_is_rational(self) -> bool | None:
        return False if self.is_AlgebraicNumber else None

    def rewrite(self, *args: Any, **hints: Any) -> Expr:
        if args == (sympy.CRootOf,) and self.is_AlgebraicNumber:
            return sympy.CRootOf(self.polynomial, self.index)
        return self

    def _compute(self) -> arb:
        if self._known is not None:
            # Interval Newton: the root stays inside, and the digits double.
            polynomial = ball_polynomial(self.coefficients)
            derivative, enclosure = polynomial.derivative(), self._known
            while not (slope := derivative(enclosure)).contains(0):
                narrower = enclosure.mid() - polynomial(enclosure.mid()) / slope
                if narrower.rel_accuracy_bits() >= current_bits() - _NEWTON_LOSS:
                    return narrower
                if not narrower.rad() * 4 < enclosure.rad():
                    break
                enclosure = narrower
        return _isolate(self.coefficients)[0][self.index]


def roots_near(roots: list[Expr], ball: arb) -> list[Expr]:
    """Drop the roots that are already known to lie outside a ball; none is refined for it."""
    known = (root._known if isinstance(root, RealRoot) else to_arb(root) for root in roots)
    return [root for root, at in zip(roots, known, strict=True) if at is None or at.overlaps(ball)]


def ball_polynomial(coefficients: Coefficients) -> arb_poly:
    return arb_poly([arb(c) if isinstance(c, int) else to_arb(c) for c in coefficients])


def _isolate(coefficients: Coefficients) -> tuple[list[arb], list[acb]]:
    """Return enclosures of the real roots, in order, and of the roots above the axis."""
    if isinstance(coefficients[0], int):
        roots = [root for root, _ in fmpz_poly(list(coefficients)).complex_roots()]
    else:
        roots = _isolate_with_constants(coefficients)
    real = sorted((root.real for root in roots if root.imag.contains(0)), key=arb.mid)
    return real, [root for root in roots if root.imag > 0]


def _isolate_with_constants(coefficients: Coefficients) -> list[acb]:
    bits = current_bits()
    for extra in _ISOLATING_BITS:
        with working_bits(bits + 2 * extra):
            polynomial = acb_poly(ball_polynomial(coefficients))
            if polynomial[polynomial.degree()].contains(0) or polynomial[0].contains(0):
                continue
            # The tolerance is absolute, so it is set by the smallest root.
            smallest = 1 / acb_poly(polynomial.coeffs()[::-1]).root_bound()
            try:
                roots = polynomial.roots(
                    tol=smallest.mid() / 2 ** (bits + extra),
                    maxprec=_INNER_PRECISION * current_bits(),
                )
            except ValueError:
                continue
            # A ball on the axis holds a real root, unless its mirror image meets another ball.
            on_axis = [root for root in roots if root.imag.contains(0)]
            if all(sum(r.conjugate().overlaps(other) for other in roots) == 1 for r in on_axis):
                return roots
    raise AccuracyError(
        "The roots of a polynomial could not be told apart: its constants seem to satisfy a hidden "
        "identity. Simplify the parameters, or give them as decimals."
    )


def irreducible_roots(coefficients: Coefficients) -> tuple[list[Expr], list[acb]]:
    """Return the real roots in order, and enclosures of the roots above the axis."""
    if len(coefficients) == 2:
        constant, slope = coefficients
        return [Rational(-constant, slope) if isinstance(slope, int) else -constant / slope], []
    with working_bits(FLOAT_BITS):
        enclosures, upper = _isolate(coefficients)
    roots = [RealRoot(coefficients, index) for index in range(len(enclosures))]
    for root, enclosure in zip(roots, enclosures, strict=True):
        root._known = enclosure
    return roots, upper


def univariate(polynomial: fmpq_mpoly, ring: Ring, index: int = 0) -> Coefficients:
    """Return the coefficients in one generator, when the others that occur are constants."""
    scale = math.lcm(*(int(c.q) for c in polynomial.coeffs()))
    parts = coefficients_in(polynomial * scale, index)
    if all(part.is_constant() for part in parts):
        return tuple(int(part.leading_coefficient().p) for part in parts)
    return tuple(ring.to_expr(part) for part in parts)


def real_roots(polynomial: fmpz_poly | fmpq_poly) -> list[Expr]:
    """Return the distinct real roots in order, as rationals, radicals or `RealRoot`.

    Examples
    --------
    >>> real_roots(fmpz_poly([-2, 0, 1]) * fmpz_poly([-1, -1, 0, 0, 0, 1]))
    [-sqrt(2), 1.1673039782614186…, sqrt(2)]
    """
    factors = fmpq_poly(polynomial).numer().factor()[1]
    roots = [r for f, _ in factors for r in irreducible_roots(tuple(map(int, f.coeffs())))[0]]
    return [in_radicals(root) for root in in_order(roots)]


def in_order(numbers: Iterable[Expr]) -> list[Expr]:
    """Sort real numbers that are known to be distinct."""
    numbers = list(numbers)
    for bits in _ORDERING_BITS:
        with working_bits(bits):
            pairs = sorted(((to_arb(x), x) for x in numbers), key=lambda pair: pair[0].mid())
            if all(low < high for (low, _), (high, _) in pairwise(pairs)):
                return [number for _, number in pairs]
    raise AccuracyError(
        "Two numbers agree to thousands of digits, so their order is unknown. Simplify the "
        "parameters, so that equal values are written in the same way."
    )


def in_radicals(number: Expr) -> Expr:
    """Write a root of a quadratic, or of a quadratic in (z − c)², with square roots."""
    if not isinstance(number, RealRoot) or len(number.coefficients) not in (3, 5):
        return number
    coefficients = [sympy.sympify(c, strict=True) for c in number.coefficients]
    if longest_fraction(*coefficients) > _LONGEST_RADICAND:
        return number
    if len(coefficients) == 3:
        candidates = quadratic_roots(coefficients)
    elif number.is_AlgebraicNumber and max(map(abs, coefficients)) < _READABLE:
        centre = -coefficients[3] / (4 * coefficients[4])
        centred = number.minpoly_of_element().to_field().shift(centre).all_coeffs()[::-1]
        if centred[1] != 0:
            return number
        squares = [square for square in quadratic_roots(centred[::2]) if square.is_positive]
        candidates = [centre + sign * sympy.sqrt(square) for square in squares for sign in (1, -1)]
    else:
        return number
    return settled(in_order(candidates)[number.index])


def quadratic_roots(coefficients: Sequence[Expr]) -> list[Expr]:
    """Return both roots of a quadratic, with the square factors taken out of the radical."""
    constant, linear, leading = coefficients
    centre = -linear / (2 * leading)
    square = centre**2 - constant / leading
    if square.is_Rational:
        radius = sympy.sqrt(square)
        return [centre - radius, centre + radius]
    outside, inside = split_squares(square)
    radius, centre = outside * sympy.sqrt(inside), factored(centre)
    return [centre - radius, centre + radius]


def split_squares(value: Expr) -> tuple[Expr, Expr]:
    """Write a rational function as outside²·inside, with no square left inside."""
    content, factors = (value, []) if value.is_Rational else factors_of(value)
    outside = sympy.sqrt(abs(content)).as_coeff_Mul(rational=True)[0] or sympy.S.One
    inside = sympy.Mul(content / outside**2, *(factor for factor, power in factors if power % 2))
    return sympy.Mul(outside, *(factor ** (power // 2) for factor, power in factors)), inside
