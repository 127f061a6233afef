"""Edges at which ω arrives at an edge of an ingredient, or turns back too near it for floats.

Where the ingredient's density vanishes faster than linearly, its S' stays finite, so there need
be no turning point at all. Where it vanishes linearly, the turning point is exponentially close.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import sympy
from flint import acb, arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.precise import ComputedReal
from symrm.exact.state import current_bits, working_bits
from symrm.spectra.spectrum import End, Point

#: ω - Φ(ω, x) and S
Equation = Callable[[Any, Any], tuple[Any, Any]]


def inherited_edge(
    equation: Equation, end: End, outward: float, low: float, high: float
) -> End | None:
    """Return the edge between two points that belongs to an ingredient's end, if there is one.

    `outward` points from that end into its gap, and has the size of the ingredient.
    """
    arguments = equation, end.point.value, outward, low, high
    with working_bits(128):
        x, turns = _search(*arguments)
    if not low < x < high:
        return None
    point = Point(sympy.S.Zero if x.contains(0) else ComputedReal(_edge, *arguments))
    if turns or (end.exponent is not None and end.exponent <= 1):
        return End(point) if end.exponent == Fraction(1, 2) else End(point, None)
    # Half a whole power keeps the series in √d; a whole one brings logarithms.
    if end.exponent is not None and end.exponent.denominator == 2 and end.root == 1:
        return End(point, end.exponent, 2)
    return End(point, None)


def _edge(equation: Equation, omega: Expr, outward: float, low: float, high: float) -> arb:
    if not (edge := _search(equation, omega, outward, low, high)[0]).is_finite():
        raise AccuracyError(f"The edge near {low} could not be refined to {current_bits()} bits.")
    return edge


def _secant(function: Callable[[arb], arb], before: arb, after: arb, tolerance: arb) -> arb:
    first = function(before)
    for _ in range(40):
        second = function(after)
        move = (second * (after - before) / (second - first)).mid()
        before, after, first = after, (after - move).mid(), second
        if not abs(move) > tolerance:
            return after
    return arb("nan")


def _search(
    equation: Equation, omega: Expr, outward: float, low: float, high: float
) -> tuple[arb, bool]:
    """Return the edge, or NaN, and whether it is a turning point at the current precision."""
    bits, width = current_bits(), high - low
    tolerance = arb(max(abs(low), abs(high))) * arb((1, -bits))

    def residual(w: arb, x: arb) -> arb:
        return equation(acb(w), acb(x))[0].real.mid()

    def position(w: arb, near: arb) -> arb:
        return _secant(lambda x: residual(w, x), near + width, near, tolerance / 256)

    def stability(depth: arb) -> arb:
        """Return ∂F/∂ω at the distance exp(-depth) from the end; it is positive in a gap."""
        distance = (outward * (-depth).exp()).mid()
        w, step = (start + distance).mid(), distance * arb((1, -bits // 2))
        x = position(w, crossing)
        return ((residual(w + step, x) - residual(w - step, x)) / (2 * step)).mid()

    with working_bits(bits + 32):
        start = to_arb(omega).mid()
        if not residual(start, arb(low - 2 * width)) * residual(start, arb(high + 2 * width)) < 0:
            return arb("nan"), False
        crossing = position(start, arb(low))
    with working_bits(2 * bits + 32):
        start = to_arb(omega).mid()
        shallow, deep = arb(10), (abs(outward) / tolerance).log().mid()
        if stability(deep) > 0:
            return arb(crossing, tolerance.upper()), False
        if not stability(shallow) > 0:
            return arb("nan"), False
        while deep - shallow > 0.5:
            middle = ((shallow + deep) / 2).mid()
            shallow, deep = (middle, deep) if stability(middle) > 0 else (shallow, middle)
        depth = _secant(stability, shallow, deep, arb((1, -bits // 2 + 4)))
        edge = position((start + outward * (-depth).exp()).mid(), crossing)
    return arb(edge, tolerance.upper()), True
