"""Integrals over the line, in balls, of analytic functions that decay doubly exponentially."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, count

from flint import acb, arb
from sympy import Rational

from symrm.errors import AccuracyError
from symrm.exact.state import working_bits
from symrm.laws.spectrum import Point, Spectrum
from symrm.progress import progress

_MOST_SPLITS = 10


def trapezoid(
    term: Callable[[float], acb],
    bits: int,
    *,
    size: arb | None = None,
    reach: float = 4,
    halvings: int = 14,
) -> tuple[acb, arb]:
    """Return ∫ term and about ∫ |term|, halving the step until the first is good to `bits` bits.

    The bits count from `size`, by default the second integral. Beyond |u| = `reach`, a term must
    fall at least like exp(−c·exp(|u|/2)), for a c that is not tiny.
    """
    step, magnitude = 0.5, arb(0)
    share, farthest = arb(2) ** -bits, max(2 * math.log(200 * bits), reach + 2)

    def half_line(start: float, stride: float) -> Iterator[acb]:
        nonlocal magnitude
        negligible, value = 0, acb(0)
        for index in progress(count(), "Integrating"):
            last, value = value, term(u := start + index * stride)
            grows = abs(u) > reach + 5 and abs(value) > max(abs(last).mid(), magnitude * share)
            if grows or abs(u) > farthest or not value.is_finite():
                raise AccuracyError("The integral diverges, or its integrand is not finite.")
            yield value
            magnitude = (magnitude + abs(value)).mid()
            is_small = abs(value) <= (size or magnitude * step) * share / 64
            negligible = negligible + 1 if is_small else 0
            if negligible >= 2 and abs(u) > reach:
                return

    total = step * sum(chain(half_line(0, step), half_line(-step, -step)), acb(0))
    for _ in range(halvings):
        between = sum(half_line(step / 2, step)) + sum(half_line(-step / 2, -step))
        previous, total = total, (total + step * between) / 2
        step /= 2
        if abs((total - previous).mid()) <= (size or magnitude * step) * share * 64:
            return total, magnitude * step
    raise _NotSettledError("The integral did not reach the digits asked for.")


class _NotSettledError(AccuracyError):
    """The integrand is not smooth enough for the shortest step."""


def density_integrals(
    spectrum: Spectrum,
    function: Callable[[arb], acb],
    low: Point,
    high: Point,
    width: float,
    bits: int,
    splits: int = 0,
) -> list[tuple[acb, arb]]:
    """Return ∫ f and ∫ |f| over parts of an interval, whose ends are approached doubly
    exponentially."""
    is_bounded = low.is_finite and high.is_finite
    with working_bits(bits + 1200):
        length = (high.ball() - low.ball()).mid() if is_bounded else arb(width)

    def term(u: float) -> acb:
        growth = (4 * arb(u / 2).sinh()).exp()
        if is_bounded:
            origin, offset = (low, growth) if u < 0 else (high, -1)
            offset, slope = length * offset / (1 + growth), length * growth / (1 + growth) ** 2
        else:
            origin, slope = low if low.is_finite else high, length * growth
            offset = slope if low.is_finite else -slope
        # The offset must keep its digits beside the end, and Im S beside Re S.
        lost = ((abs(origin.floats[0]) + length) / abs(offset) + abs(offset) / length).log()
        with working_bits(bits + 24 + 64 * math.ceil(float(lost) / 22)):
            x = (origin.ball() + offset).mid()
            value = spectrum.precise_transform(acb(x)).imag.mid() * function(x)
        return value * slope * 2 * arb(u / 2).cosh() / arb.pi()

    try:
        return [trapezoid(term, bits, halvings=bits.bit_length() - 2)]
    except _NotSettledError:
        if splits == _MOST_SPLITS:
            raise AccuracyError(
                "The expectation did not reach the digits asked for. If the function has a kink "
                "or a jump, pass it as a SymPy expression, so that it can be cut there."
            ) from None
    start, direction = (low, 1) if low.is_finite else (high, -1)
    middle = Point(start.value + direction * Rational(float(length) / 2))
    return [
        part
        for ends in ((low, middle), (middle, high))
        for part in density_integrals(spectrum, function, *ends, 2 * width, bits, splits + 1)
    ]
