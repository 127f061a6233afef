"""Newton's method in balls, from a solution with a few digits to one with any number.

It is the chord method: a Jacobian, at first the one in floats, serves for as long as the steps
that are left cost less than a new one from differences.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from flint import acb, acb_mat, arb

from symrm.exact.size_limits import Limit
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.arrays import FloatArray
from symrm.numerics.linear import Matrices, solve_linear
from symrm.numerics.newton.equations import Equations
from symrm.numerics.newton.step import differences, largest, residual_and_value

BALL_UNKNOWNS = Limit("ball_unknowns", 50, "number of unknowns in a solution without floats")

#: Takes u; returns F, which may be followed by other values.
Function = Callable[[list[acb]], Sequence[acb]]
#: Takes u; returns the rows of ∂F/∂u.
Jacobian = Callable[[list[acb]], list[list[acb]]]
#: Applies an approximate inverse of the Jacobian.
Solver = Callable[[Sequence[acb]], list[acb]]

_GUARD_BITS = 64, 256, 1200  # tried in turn; the last covers the whole range of floats
_BELOW_FLOATS = 1100  # bits: 2⁻¹¹⁰⁰ is less than any float
_SMALLEST_UNIT = 10_000  # an unknown is measured against itself, plus the largest over this
_SLOW, _SETBACK = 0.01, 0.5  # ratios of a step to the last: time for a new Jacobian; no progress
_LONG_STEP = 1  # relative to the start; a Jacobian says nothing of a point that is further away
_MOST_SETBACKS = 2  # from a solution in floats; with more, it is no simple one
_COLUMNS_PER_STEP = 4  # a given Jacobian costs two steps, and one more for so many columns
_NEARLY_REAL = 10**6  # |Re S/Im S| past which the steps' rate says nothing of Im S


class Solution(NamedTuple):
    """The unknowns and S at one point. At a singular point S is the limit from above."""

    u: list[acb]
    value: acb
    regular: bool = True


class _Iterate(NamedTuple):
    u: list[acb]
    values: Sequence[acb]  # of the function at u
    correction: list[acb]
    size: arb  # of the correction, relative to u
    rate: arb | None  # that size over the last one


class _Chord:
    """The iteration for one function. It keeps its Jacobian from one precision to the next."""

    def __init__(
        self,
        function: Function,
        solver: Solver | None,
        *,
        renews: bool = True,
        jacobian: Jacobian | None = None,
    ) -> None:
        self._jacobian = jacobian
        self._function, self._solver, self._renews = function, solver, renews

    def iterates(self, u: list[acb], bits: int, patience: int) -> Iterator[_Iterate]:
        """Yield the points on the way to so many bits; stop after that many setbacks.

        A short correction shows that a zero is near only if its Jacobian was taken nearby. So the
        point after a long step is not yielded, and gets a Jacobian of its own.
        """
        floor, last, count = largest(u) / _SMALLEST_UNIT, None, len(u)
        units = [(abs(entry) + floor).mid() for entry in u]
        cost = count if self._jacobian is None else 2 + count // _COLUMNS_PER_STEP
        has_strayed = False
        for _ in range(60 + 20 * patience + current_bits() // 8):  # only a slow step gains < 8 bits
            values = self._function(u)
            self._solver = self._solver or self._new_solver(u, values)
            correction = self._solver(values[:count])
            size = _relative_size(correction, units)
            rate = size / last if last is not None and size.is_finite() else None
            if not has_strayed:
                yield _Iterate(u, values, correction, size, rate)
            is_slow = rate is not None and _is_slow(size, rate, bits, cost)
            if has_strayed or is_slow or not size.is_finite():
                patience -= rate is None or not rate < _SETBACK
                if patience < 0 or not values[-1].is_finite() or not self._renews:
                    return
                self._solver = self._new_solver(u, values)
                correction = self._solver(values[:count])
            u = [(entry - move).mid() for entry, move in zip(u, correction, strict=True)]
            last = size if size.is_finite() else None
            has_strayed = _relative_size(correction, units) > _LONG_STEP

    def _new_solver(self, u: list[acb], values: Sequence[acb]) -> Solver:
        rows = self._jacobian(u) if self._jacobian else differences(self._function, u, values)
        rows = rows[: len(u)]
        if len(u) > BALL_UNKNOWNS.value:  # elimination in balls would cost more than all else
            return float_solver(np.array([rows], complex), np.ones((1, len(u))))
        jacobian = acb_mat(rows)

        def apply(side: Sequence[acb]) -> list[acb]:
            column = acb_mat([[entry.mid()] for entry in side])
            return jacobian.solve(column, nonstop=True, algorithm="approx").entries()

        return apply


def _relative_size(step: Sequence[acb], units: Sequence[arb]) -> arb:
    return max(abs(move / unit).mid() for move, unit in zip(step, units, strict=True))


def _is_slow(size: arb, rate: arb, bits: int, cost: int) -> bool:
    """Tell whether the steps left at this rate cost more than two Jacobians, of `cost` steps."""
    if not rate < _SLOW:
        return True
    return float((size.log() + bits * math.log(2)) / -rate.log()) > 2 * (cost + 2)


def float_solver(jacobian: Matrices, units: FloatArray) -> Solver:
    """Return the solver of a stack of one Jacobian in floats; `units` is as in `solve_linear`."""

    def apply(side: Sequence[acb]) -> list[acb]:
        # Each part is scaled into the range of floats on its own: one may be far the smaller.
        halves = [entry.real for entry in side], [entry.imag for entry in side]
        sizes = [largest(half) for half in halves]
        columns = [
            [float(x / size) for x in half] for half, size in zip(halves, sizes, strict=True)
        ]
        solved = solve_linear(jacobian, np.transpose(columns)[None] + 0j, units)[0].tolist()
        return [acb(re) * sizes[0] + acb(im) * acb(0, sizes[1]) for re, im in solved]

    return apply


def find_zero(
    function: Function,
    u: list[acb],
    bits: int,
    *,
    floor: float = 0.0,
    solver: Solver | None = None,
    jacobian: Jacobian | None = None,
    patience: int = _MOST_SETBACKS,
) -> list[acb] | None:
    """Return a zero of F near u, or None if the steps fail to shrink more than `patience` times.

    In the last step no entry has moved by more than 2⁻ᵇⁱᵗˢ times the largest, or times `floor`.
    The current precision must leave room for that. `solver` spares the first Jacobian, and
    `jacobian` the differences.
    """
    with np.errstate(all="ignore"):
        for at in _Chord(function, solver, jacobian=jacobian).iterates(u, bits, patience):
            bound = largest([*at.u, arb(floor)]) * arb((1, -bits))
            # One entry that has run off must not excuse the others; `size` has the start's units.
            if at.size < _LONG_STEP and all(abs(move).mid() < bound for move in at.correction):
                return [(x - move).mid() for x, move in zip(at.u, at.correction, strict=True)]
    return None


def polish(
    equations: Equations,
    u: list[acb],
    z: acb,
    bits: int,
    *,
    imaginary: bool = True,
    floor: float = 0.0,
) -> Solution | None:
    """Refine a solution until S has this many bits; None if it is no simple one close by.

    With `imaginary`, Im S must have them by itself; an S below `floor` counts as that large.
    """
    is_sharp = partial(_is_sharp, bits=bits, imaginary=imaginary, floor=floor)
    with np.errstate(all="ignore"):
        start = np.array([u], complex)
        local = equations.linearize(start, np.array([z], complex))
        chord = _Chord(
            partial(residual_and_value, equations, z),
            float_solver(local.jacobian, local.units(start)),
            renews=len(u) <= BALL_UNKNOWNS.value,
        )
        for guard in _GUARD_BITS:
            with working_bits(bits + guard):
                if (found := _converged(chord, u, bits, is_sharp)) is None:
                    return None
                u, value, error = found
                if is_sharp(value, error):
                    return Solution(u, value.mid())
    # What is still lost in the rounding here, as S(0) of a symmetric law is, is below all floats.
    return Solution(u, acb(0)) if abs(value) < arb((1, -bits - _BELOW_FLOATS)) else None


def _converged(
    chord: _Chord, start: list[acb], bits: int, is_sharp: Callable[[acb, acb], bool]
) -> tuple[list[acb], acb, acb] | None:
    """Return u, S and its error, once S is sharp or the current precision is used up."""
    last = acb(0)
    for u, (*_, value), _, size, rate in chord.iterates(start, bits, _MOST_SETBACKS):
        error = value - value.mid()
        if size == 0:
            return u, value, error
        if rate is not None:
            # With linear convergence, what is left is about the last change times the rate.
            is_nearly_real = 0 < abs(value.imag) * _NEARLY_REAL < abs(value.real)
            error += (value - last).mid() * (1 if is_nearly_real else (4 * rate).min(arb(1)))
            if size < arb((1, -bits)) and is_sharp(value, error):
                return u, value, error
            if not rate < _SETBACK and size < arb((1, -current_bits() // 2)):
                return u, value, error
        last = value
    return None


def _is_sharp(value: acb, error: acb, bits: int, imaginary: bool, floor: float) -> bool:
    share, value = arb((1, -bits)), value if abs(value) > floor else acb(floor, floor)
    return bool(abs(error).upper() <= share * abs(value.mid())) and (
        not imaginary or bool(abs(error.imag).upper() <= share * abs(value.imag.mid()))
    )
