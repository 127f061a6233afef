"""Integrals over the line, in balls, of analytic functions that decay doubly exponentially.

For those the trapezoid rule h·Σ f(kh) has an error like exp(−c/h), so each halving of h doubles
the digits, and the difference of two sums bounds the error of the coarser one.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain, count

from flint import acb, arb

from symrm.errors import AccuracyError
from symrm.progress import progress

_FIRST_STEP = 0.5
_MARGIN = 64  # a term is dropped this far below the goal; two sums may differ this far above it
_SLOWEST_DECAY = 200  # 1/c: past |u| = 2·log(bits/c), a term that is not negligible never will be
_GROWING = 5  # this far past the reach, a term that still grows shows divergence


def trapezoid(
    term: Callable[[float], acb],
    bits: int,
    *,
    size: arb | None = None,
    least_size: arb | int = 0,
    reach: float = 4,
    halvings: int = 14,
) -> tuple[acb, arb]:
    """Return ∫ term and about ∫ |term|, halving the step until the first is good to `bits` bits.

    The bits count from `size`, by default the second integral or, if larger, `least_size`.
    Beyond |u| = `reach`, a term must fall at least like exp(−c·exp(|u|/2)), for a c that is
    not tiny.
    """
    step, magnitude = _FIRST_STEP, arb(0)
    share, farthest = arb(2) ** -bits, max(2 * math.log(_SLOWEST_DECAY * bits), reach + 2)

    def goal() -> arb:
        return (size or (magnitude * step).max(least_size)) * share

    def half_line(start: float, stride: float) -> Iterator[acb]:
        nonlocal magnitude
        negligible, value = 0, acb(0)
        for index in progress(count(), "Integrating"):
            last, value = value, term(u := start + index * stride)
            grows = abs(u) > reach + _GROWING and abs(value) > max(
                abs(last).mid(), magnitude * share
            )
            if grows or abs(u) > farthest or not value.is_finite():
                raise AccuracyError("The integral diverges, or its integrand is not finite.")
            yield value
            magnitude = (magnitude + abs(value)).mid()
            is_small = abs(value) <= goal() / _MARGIN
            negligible = negligible + 1 if is_small else 0
            if negligible >= 2 and abs(u) > reach:
                return

    total = step * sum(chain(half_line(0, step), half_line(-step, -step)), acb(0))
    for _ in range(halvings):
        between = sum(half_line(step / 2, step)) + sum(half_line(-step / 2, -step))
        previous, total = total, (total + step * between) / 2
        step /= 2
        if abs((total - previous).mid()) <= goal() * _MARGIN:
            return total, magnitude * step
    raise NotSettledError("The integral did not reach the digits asked for.")


class NotSettledError(AccuracyError):
    """The integrand is not smooth enough for the shortest step."""
