"""Edges at which ω arrives at an edge e of an ingredient, or turns back too near it for floats.

Where the ingredient's density vanishes faster than linearly, its S' stays finite, so there need
be no turning point at all. Where it vanishes linearly, the turning point is exponentially close.
At a square-root edge with a small coefficient c, as in a high power, it is about c² away.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy
from flint import acb, arb

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb, to_rational
from symrm.exact.precise import ComputedReal
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.scalar_roots import secant_root
from symrm.spectra.spectrum import End, Point

#: ω - Φ(ω, x) and S
Equation = Callable[[Any, Any], tuple[Any, Any]]

_SHALLOW = 10  # a turning point farther than e⁻¹⁰ from the edge is within the reach of floats
_SHORT = 2**40  # a fraction with such a denominator does not match 128 bits by chance
_NOT_FOUND = arb("nan")


def inherited_edge(
    equation: Equation, end: End, outward: float, low: float, high: float
) -> End | None:
    """Return the edge between two points that belongs to an ingredient's end, if there is one.

    `outward` points from that end into its gap, and has the size of the ingredient.
    """
    arguments = equation, end.point.value, end.exponent, outward, low, high
    with working_bits(128):
        x, turns = _search(*arguments)
    if not low < x < high:
        return None
    point = Point(sympy.S.Zero if x.contains(0) else ComputedReal(_edge, *arguments))
    if x.rel_accuracy_bits() > 110:
        with working_bits(128):
            point.floats = float(x), float(x - float(x))
    if turns or (end.exponent is not None and end.exponent <= 1):
        return End(point) if end.exponent == Fraction(1, 2) else End(point, None)
    # Half a whole power keeps the series in √d; a whole one brings logarithms.
    if end.exponent is not None and end.exponent.denominator == 2 and end.root == 1:
        return End(point, end.exponent, 2)
    return End(point, None)


def image_of_infinity(equation: Equation, outward: float, low: float, high: float) -> End | None:
    """Return the point between two at which ω passes through ∞, into an ingredient's tail."""
    arguments = equation, outward, low, high
    with working_bits(128):
        x = _pole(*arguments)
    if not low < x < high:
        return None
    with working_bits(128):
        unit = sympy.Rational(2) ** math.frexp(max(-low, high))[1]
        fraction = unit * (to_rational(x) / unit).limit_denominator(_SHORT)
        is_fraction = x.overlaps(to_arb(fraction))
    return End(Point(fraction if is_fraction else ComputedReal(_pole, *arguments)), None)


def _pole(equation: Equation, outward: float, low: float, high: float) -> arb:
    """Return the x at which Φ(ω, x) = ω, for an ω beyond all digits on the side of the gap."""
    bits = current_bits()
    omega, tolerance = acb(-outward * arb((1, 2 * bits))), max(-low, high) * arb((1, -bits))

    def reciprocal(x: arb) -> arb:
        return (1 / (omega - equation(omega, acb(x))[0])).real.mid()

    with working_bits(8 * bits):  # h(ω) cancels twice the digits of ω, and ω - Φ once more
        root = _root(reciprocal, arb(low), arb(high), absolute=tolerance / 256)
        return arb(root.mid(), tolerance.upper())


def _edge(*arguments: Any) -> arb:
    if not (edge := _search(*arguments)[0]).is_finite():
        low = arguments[-2]
        raise AccuracyError(f"The edge near {low} could not be refined to {current_bits()} bits.")
    return edge


def _root(function: Callable[[arb], arb], before: arb, start: arb, **tolerance: arb) -> arb:
    root = secant_root(function, before, start, **tolerance)
    return _NOT_FOUND if root is None else root


def _search(
    equation: Equation,
    omega: sympy.Expr,
    exponent: Fraction | None,
    outward: float,
    low: float,
    high: float,
) -> tuple[arb, bool]:
    """Return the edge, or NaN, and whether it is a turning point at the current precision."""
    bits, width = current_bits(), high - low
    tolerance = arb(max(abs(low), abs(high))) * arb((1, -bits))
    half_precision = arb((1, -bits // 2 + 4))  # x is stationary at a turning point
    first = arb((1, -bits // 4))  # a root of the distance that lies before any turning point

    def residual(w: arb, x: arb) -> arb:
        return equation(acb(w), acb(x))[0].real.mid()

    def position(w: arb, near: arb) -> arb:
        return _root(lambda x: residual(w, x), near + width, near, absolute=tolerance / 256)

    def beside(share: arb) -> arb:
        return (start + outward * share).mid()

    def stability(share: arb) -> arb:
        """Return ∂F/∂ω at ω = e + share·outward; it is positive in a gap."""
        w, step = beside(share), (outward * share * arb((1, -bits // 2))).mid()
        x = position(w, crossing)
        here = residual(w, x)
        return ((residual(w + step, x) - here) / step).mid()

    with working_bits(bits + 32):
        start = Point(omega).ball().mid()
        # At a square root itself, S is slow to find and only has half the digits.
        nearest = beside(first**2) if exponent == Fraction(1, 2) else start
        outside = (residual(nearest, arb(x)) for x in (low - 2 * width, high + 2 * width))
        if not math.prod(outside) < 0:
            return _NOT_FOUND, False
        crossing = position(nearest, arb(low))
    with working_bits(2 * bits + 32):
        start = Point(omega).ball().mid()
        if exponent == Fraction(1, 2):  # with t² = share, t·∂F/∂ω ≈ t − c/2
            t = _root(lambda t: t * stability(t * t), first, 2 * first, relative=half_precision)
            share = t * t if t > 0 else _NOT_FOUND
        else:
            shallow, deep = arb(_SHALLOW), (abs(outward) / tolerance).log().mid()
            if stability((-deep).exp()) > 0:
                return arb(crossing, tolerance.upper()), False
            if not stability((-shallow).exp()) > 0:
                return _NOT_FOUND, False
            if exponent != 1:  # else ∂F/∂ω is nearly linear in the depth, as S′ is
                while deep - shallow > 0.5:
                    middle = ((shallow + deep) / 2).mid()
                    is_stable = stability((-middle).exp()) > 0
                    shallow, deep = (middle, deep) if is_stable else (shallow, middle)
            depth = _root(lambda d: stability((-d).exp()), shallow, deep, absolute=half_precision)
            share = (-depth).exp()
        if not share.is_finite():
            return _NOT_FOUND, False
        return arb(position(beside(share), crossing), tolerance.upper()), True
