"""Points and their weights: checked, made exact, and merged where equal."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Rational

from symrm.errors import InputError, NotALawError
from symrm.exact.arrays import as_array, as_floats
from symrm.exact.balls import to_arb
from symrm.exact.constants import settled
from symrm.exact.numbers import as_exact, sign
from symrm.exact.printing.long_numbers import shown
from symrm.exact.rings import factored
from symrm.exact.state import working_bits
from symrm.numerics.arrays import FloatArray

_FEW = 64  # more floats than this are made exact only when an exact result needs them
_EQUAL_BITS = 1024  # positions that agree this far are one number, written in two ways
_ULPS = 8  # by which typed or normalised weights may miss 1, besides one for each addition
_SUM_ERROR = 1e-12  # the same for many floats: the promised accuracy


def merged(pairs: Iterable[tuple[Expr, Expr]]) -> dict[Expr, Expr]:
    """Add up the masses at equal positions, however those are written."""
    masses: dict[Expr, Expr] = {}
    for position, mass in pairs:
        position = settled(position)  # a sum of two positions may be a fraction in disguise
        masses[position] = masses[position] + mass if position in masses else mass
    numbers = [position for position in masses if position.is_number]
    if all(position.is_Rational for position in numbers):
        return masses
    with working_bits(_EQUAL_BITS):
        balls = sorted(((to_arb(p), p) for p in numbers), key=lambda pair: pair[0].mid())
        kept_ball, kept = balls[0]
        for ball, position in balls[1:]:
            if ball.overlaps(kept_ball):
                kept, dropped = sorted([kept, position], key=sympy.count_ops)
                masses[kept] += masses.pop(dropped)
            else:
                kept_ball, kept = ball, position
    return masses


def as_items(values: Any, name: str) -> Any:
    """Return a flat array whose entries are the numbers that were passed."""
    is_array = hasattr(values, "__array__") and not isinstance(values, np.generic)
    if isinstance(values, str | bytes) or not (is_array or np.iterable(values)):
        raise InputError(f"{name} must be a list of numbers, but got {shown(values)}.")
    array = as_array(values if is_array else list(values), name)
    if (np.squeeze(array) if is_array else array).ndim > 1:
        raise InputError(
            f"{name} must be a flat list, but got the shape {array.shape}. A matrix with "
            f"given entries is not supported. Its eigenvalues alone serve only if its eigenvectors "
            f"are in uniformly random position to all else."
        )
    return array.ravel()


def many_floats(items: Any, name: str) -> FloatArray | None:
    """Return the items as float64, if they are many and that loses nothing."""
    is_float = items.dtype.kind == "f" and items.itemsize <= 8
    return as_floats(items, name) if is_float and len(items) > _FEW else None


def as_weights(weights: Any, count: int) -> list[Expr]:
    """Return exact weights that sum to 1. Floats may miss 1 by their rounding."""
    if weights is None:
        return [Rational(1, count)] * count
    items = as_items(weights, "weights")
    _require_length(items, count)
    exact = [as_exact(weight, "A weight") for weight in items]
    for weight in exact:
        if sign(weight) == -1:
            raise NotALawError(f"Weights must not be negative, but got {weight}.")
    total = sum(exact, sympy.S.Zero)
    if total == 1 or sign(factored(total - 1)) == 0:
        return exact
    floats = [np.finfo(type(w)).eps for w in items if isinstance(w, float | np.floating)]
    if total.is_number and floats and abs(float(total) - 1) <= (_ULPS + count) * max(floats):
        return [weight / total for weight in exact]
    raise _wrong_total(total)


def _require_length(weights: Sized, count: int) -> None:
    if len(weights) != count:
        raise InputError(f"There must be {count} weights, one for each, but got {len(weights)}.")


def _wrong_total(total: Any) -> NotALawError:
    text = f"{float(total):.15g}" if not getattr(total, "free_symbols", None) else total
    return NotALawError(f"Weights must sum to 1, but they sum to {text}. Divide them by their sum.")


def merged_floats(points: FloatArray, shares: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    """Return the distinct points in order, and numbers in proportion to their weights."""
    if shares is not None:
        _require_length(shares, len(points))
        if shares.min() < 0:
            raise NotALawError(f"Weights must not be negative, but got {shares.min()}.")
        if abs(shares.sum() - 1) > _SUM_ERROR:
            raise _wrong_total(shares.sum())
    distinct, places = np.unique(points + 0.0, return_inverse=True)
    totals = np.bincount(places, shares).astype(float)
    return distinct[totals > 0], totals[totals > 0]
