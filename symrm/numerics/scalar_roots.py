"""Roots of functions of one variable: many at once in floats, or one in balls.

For one root in floats without a derivative, call SciPy's `brentq`. Its vectorised methods are
many times slower than `newton_roots`, and importing them takes longer than most of our jobs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb

from symrm.errors import AccuracyError
from symrm.exact.state import current_bits
from symrm.numerics.arrays import FloatArray

#: An `arb` or an `acb`.
Ball = Any

_MOST_FLOAT_STEPS = 2200  # enough halvings to cross the whole range of floats
_MOST_BALL_STEPS = 60  # the digits grow geometrically, so more would be no convergence
_NOISY_BITS = 12  # the last bits of a bracketed root are left to rounding


def newton_roots(
    step: Callable[[FloatArray, np.ndarray], tuple[FloatArray, Any]],
    start: FloatArray,
    low: Any = -math.inf,
    high: Any = math.inf,
) -> FloatArray:
    """Return a root of each of several monotone functions, by Newton's method within brackets.

    `step` takes points and their indices in `start`. It returns the next points x − f(x)/f′(x),
    in whatever form keeps their digits, and the lengths of a step that count as convergence. A next
    point that is NaN says that there is no root, and is returned.

    The direction of each step narrows the bracket, and a step that leaves it becomes a bisection.

    >>> squares = np.array([4.0, 9.0])
    >>> newton_roots(lambda x, rows: ((x + squares[rows] / x) / 2, 1e-9), np.ones(2), low=0)
    array([2., 3.])
    """
    x = np.array(start, float)
    roots, rows = x.copy(), np.arange(len(x))
    for _ in range(_MOST_FLOAT_STEPS):
        if not rows.size:
            return roots
        ahead, tolerance = step(x, rows)
        going = np.abs(ahead - x) > tolerance
        low, high = np.where(ahead > x, x, low), np.where(ahead < x, x, high)
        if (outside := going & ((ahead <= low) | (ahead >= high))).any():
            with np.errstate(invalid="ignore"):
                ahead = np.where(outside, low / 2 + high / 2, ahead)
            going &= (high - low > tolerance) & (low < ahead) & (ahead < high)
        roots[rows] = x = ahead
        if not going.all():
            rows, x, low, high = rows[going], x[going], low[going], high[going]
    raise AccuracyError(f"Newton's method did not converge near {x[0]:.17g}.")


def newton_root(
    step: Callable[[Ball], tuple[Ball, Any]], x: Ball, steps: int = _MOST_BALL_STEPS
) -> Ball | None:
    """Return a root in balls, real or complex, or None if Newton's method does not settle.

    `step` returns f(x)/f′(x), and the length of it that counts as convergence; a NaN gives up.
    The result is a midpoint, after that last step.
    """
    for _ in range(steps):
        move, tolerance = step(x)
        if not (x := (x - move.mid()).mid()).is_finite():
            break
        if abs(move).mid() <= tolerance:
            return x
    return None


def polynomial_root(polynomial: Any, x: Ball, scale: Any = 0) -> Ball | None:
    """The same for a polynomial, until a step is lost in its own rounding or that of `scale`."""
    slope, floor = polynomial.derivative(), (scale * arb((1, -current_bits()))).mid()

    def step(x: Ball) -> tuple[Ball, arb]:
        move = polynomial(x) / slope(x)
        return move, (4 * move.rad() + abs(x) * arb((1, -current_bits())) + floor).mid()

    return newton_root(step, x)


def secant_root(
    function: Callable[[Ball], Ball],
    before: Ball,
    start: Ball,
    *,
    absolute: Any = 0,
    relative: Any = 0,
    reach: Any = math.inf,
) -> Ball | None:
    """Like `newton_root`, with the slope of the last two points, and these tolerances.

    It gives up farther than `reach` from the start.
    """
    last = before, function(before)

    def step(x: Ball) -> tuple[Ball, Any]:
        nonlocal last
        (previous, old), new = last, function(x)
        last = x, new
        move = 0 * x if new.contains(0) else (new.mid() * (x - previous) / (new - old).mid()).mid()
        if not abs(x - move - start) < reach:
            move = arb("nan")
        return move, (absolute + relative * abs(x)).mid()

    return newton_root(step, start)


def bracketed_root(
    function: Callable[[arb], arb],
    a: arb,
    b: arb,
    values: tuple[arb, arb] | None = None,
    *,
    bits: int | None = None,
) -> arb:
    """Return a zero between a and b, to so many bits of 1 + |x|; by default, nearly all.

    `values` are those at a and b, of opposite signs. This is Ridders' method, which at least halves
    the bracket: with m in the middle, it tries m ± (m − a)·f(m)/√(f(m)² − f(a)·f(b)).
    """
    at_a, at_b = values or (function(a).mid(), function(b).mid())
    previous, tolerance = a, arb(2) ** -(bits or current_bits() - _NOISY_BITS)
    for _ in range(2 * current_bits()):
        if at_a == 0 or at_b == 0:
            return a if at_a == 0 else b
        at_middle = function(middle := ((a + b) / 2).mid()).mid()
        share = at_middle / (at_middle**2 - at_a * at_b).sqrt() * (1 if at_a > at_b else -1)
        x = (middle + (middle - a) * share).mid()
        if abs(x - previous).mid() < tolerance * (1 + abs(x)):
            return x
        at_x, previous = function(x).mid(), x
        if at_x * at_middle < 0:
            a, at_a, b, at_b = middle, at_middle, x, at_x
        elif at_x * at_a < 0:
            b, at_b = x, at_x
        else:
            a, at_a = x, at_x
    raise AccuracyError(f"The search for a root between {a.str(10)} and {b.str(10)} failed.")
