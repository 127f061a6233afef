"""Integrals in ball arithmetic, by Gauss's rule with a proved error bound on each panel.

Arb's own integrator does the same, but computes its nodes in one call, which at thousands of
digits takes many seconds and cannot be interrupted.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache

from flint import acb, arb

from symrm.exact.state import current_bits, working_bits
from symrm.progress import progress

# With its flag set, such a function is not finite on a ball on which it is not analytic.
BallFunction = Callable[[acb, bool], acb]

_ELLIPSES = (2.5, 4.0, 8.0, 32.0, 2.0**10, 2.0**20)  # the sums ρ of their semi-axes
_SLOW_BITS = 1000  # from here on, an integral is long enough for a progress bar
_GAUSS_CONSTANT = 4.3  # 64/15, rounded up
_BITS_PER_NODE, _FEW_NODES = 3, 8  # a panel that needs more nodes than that is cheaper in halves
_GUARD_BITS = 64  # for the rounding of a sum over thousands of nodes
_LARGEST_EXPONENT = 10**9  # a bound beyond it is useless anyway, and would overflow a float


def integral(function: BallFunction, start: arb, stop: arb, tolerance: arb) -> acb:
    """Enclose an integral, to the absolute `tolerance` on each panel if that can be reached."""
    parts = _panel_integrals(function, start, stop, tolerance)
    return sum(progress(parts, "panels") if current_bits() > _SLOW_BITS else parts, acb(0))


def _panel_integrals(
    function: BallFunction, start: arb, stop: arb, tolerance: arb
) -> Iterator[acb]:
    bits, pending, count = current_bits(), [(start, stop, 0)], 0
    while pending:
        left, right, depth = pending.pop()
        centre, half, count = (left + right) / 2, (right - left) / 2, count + 1
        value = 2 * half * function(acb(left.union(right)), False)
        if not (value.is_finite() and value.rad() <= tolerance):
            if (fine := _by_gauss(function, centre, half, tolerance)) is not None:
                value = fine
            elif depth < 4 * bits and count < 2 * bits**2 and left < centre.mid() < right:
                pending += [(centre.mid(), right, depth + 1), (left, centre.mid(), depth + 1)]
                continue
        yield value
        if not value.is_finite():
            return


def _by_gauss(function: BallFunction, centre: arb, half: arb, tolerance: arb) -> acb | None:
    """With |f| ≤ M on the ellipse ρ, n nodes err by at most 64·M/(15·(ρ − 1)·ρ^(2n − 1))."""
    bits, best = current_bits(), None
    for rho in _ELLIPSES:
        box = acb(arb(0, (rho + 1 / rho) / 2), arb(0, (rho - 1 / rho) / 2))
        if not (values := function(centre + half * box, True)).is_finite():
            break
        bound = (
            (values.abs_upper() * half * (_GAUSS_CONSTANT * rho / (rho - 1))).upper().max(tolerance)
        )
        needed = _log2(bound / tolerance) / (2 * math.log2(rho))
        if best and needed >= best[0]:
            break
        best = needed, rho, bound
    if not best or best[0] > bits / _BITS_PER_NODE + _FEW_NODES:
        return None
    needed, rho, bound = best
    # Nodes are costly, so their number is rounded up to one of 2, 4, 6, 8, 12, 16, 24, …
    unit = 2 ** max(int(needed).bit_length() - 3, 0)
    pairs = unit * max(math.ceil(needed / 2 / unit), 1)
    nodes, total = _nodes(pairs, bits), acb(0)
    # Far out the integrand is tiny, and needs fewer bits.
    useful = int(_log2(bound / tolerance * (1 + abs(centre) / half)))
    with working_bits(min(bits, useful + _GUARD_BITS)):
        for node, weight in nodes:
            step = half * node
            total += weight * (
                function(acb(centre - step), False) + function(acb(centre + step), False)
            )
    error = arb(0, (bound / arb(rho) ** (4 * pairs)).upper())
    return half * total + acb(error, error)


def _log2(value: arb) -> float:
    mantissa, exponent = value.upper().man_exp()
    return math.log2(int(mantissa)) + int(min(exponent, _LARGEST_EXPONENT))


@lru_cache(maxsize=64)
def _nodes(pairs: int, bits: int) -> list[tuple[arb, arb]]:
    return [arb.legendre_p_root(2 * pairs, k, weight=True) for k in range(pairs)]
