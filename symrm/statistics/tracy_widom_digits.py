"""Values, quantiles and moments of the standard Tracy–Widom laws, with a check on their digits."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import count

import numpy as np
from flint import arb
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.state import working_bits
from symrm.numerics.scalar_roots import newton_root
from symrm.statistics.fredholm import tracy_widom_values
from symrm.statistics.tracy_widom_floats import tail_quantile


def _confirmed(compute: Callable[[int], arb], bits: int) -> arb:
    """Return a value once two discretisations agree on it."""
    previous = None
    for more in (12, 32, 96):
        with working_bits(2 * bits + 200):
            value = compute(bits + more)
            if previous is not None and abs(value - previous) <= abs(value) * arb(2) ** -bits:
                return value
        previous = value
    raise AccuracyError(f"The Tracy–Widom law did not settle to {bits} bits near {previous}.")


def precise_value(beta: int, name: str, x: Expr, bits: int) -> arb:
    if abs(x) > 10**100:
        raise AccuracyError("With dps=, the Tracy–Widom laws need a point within ±1e100.")

    def compute(precision: int) -> arb:
        with working_bits(precision + 4 * max(math.frexp(float(x))[1], 0) + 20):
            return getattr(tracy_widom_values(beta, to_arb(x), precision), name)

    return _confirmed(compute, bits)


def precise_quantile(beta: int, level: Expr, bits: int) -> arb:
    name, mass, direction = ("cdf", level, 1) if 2 * level < 1 else ("sf", 1 - level, -1)

    def compute(precision: int) -> arb:
        target = to_arb(mass).log()
        start = arb(tail_quantile(beta, name, np.array([max(float(target), -700.0)]))[0])

        def step(x: arb) -> tuple[arb, arb]:
            values = tracy_widom_values(beta, x, precision)
            tail = getattr(values, name)
            move = direction * (tail.log() - target) * tail / values.pdf
            return move, arb(2) ** (-precision * 2 // 3)

        if (x := newton_root(step, start, steps=200)) is None:  # the start may be far up the tail
            raise AccuracyError("The quantile of the Tracy–Widom law did not converge.")
        return x

    return _confirmed(compute, bits)


@lru_cache(maxsize=32)
def standard_moments(beta: int, order: int, bits: int) -> tuple[arb, ...]:
    """Return the moments from order 0. On an entire density the trapezoidal rule is exponential."""
    with working_bits(bits + 64):
        step = arb(2) ** -math.ceil(math.log2(bits / 8))
        fine, coarse = [arb(0)] * (order + 1), [arb(0)] * (order + 1)
        largest = arb(0)
        for direction in (1, -1):
            for k in count(int(direction < 0)):
                x = direction * k * step
                density = tracy_widom_values(beta, x, bits).pdf
                terms = [density * x**power * step for power in range(order + 1)]
                fine = [total + term for total, term in zip(fine, terms, strict=True)]
                if k % 2 == 0:
                    coarse = [total + 2 * term for total, term in zip(coarse, terms, strict=True)]
                largest = largest.max(abs(terms[-1]).mid())
                if abs(x) > 3 and max(density, abs(terms[-1]) / largest) < arb(2) ** -bits:
                    break
        # Halving the step at least gains half as many digits again.
        tolerance = arb(2) ** (-2 * bits // 3)
        if not all(abs(a - b) < abs(a) * tolerance for a, b in zip(fine, coarse, strict=True)):
            raise AccuracyError("The moments of the Tracy–Widom law did not converge.")
        return tuple(fine)
