"""The first samples, which reach outwards until they hold all the mass or meet a tail."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy
from flint import acb

from symrm.spectra.fixed_point.grid import (
    Grid,
    GridPoint,
    Interval,
    SingularPoint,
    extrapolate,
    unresolved,
)
from symrm.spectra.fixed_point.power_laws import (
    DEPTH,
    extrapolated_end,
    has_form,
    measured_end,
    sample_exactly,
)
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End, Point

_GRID = np.linspace(-3.3, 3.3, 25) + math.pi / 100  # in units of the scale, off all round numbers
_FAR = 1e4


def cover_line(grid: Grid) -> tuple[list[Interval], list[SingularPoint]]:
    """Return pairs of neighbouring samples, and a mark for each tail."""
    system = grid.system
    grid = grid.take(system.centre + system.scale * _GRID[:: 3 if system.is_large else 1])
    ladders, known = (grid[:1], grid[-1:]), system.tails()
    tails: dict[int, End | None] = {}
    while len(tails) < 2:
        low, high = ladders[0][-1].level, ladders[1][-1].level
        if known is None and abs(high - low - 1) < 1e-14 * (1 + abs(low)):
            break
        for side in sorted({0, 1} - set(tails)):
            last = ladders[side][-1]
            reach = last.x - system.centre
            far = abs(reach) > _FAR * system.scale
            if known is not None and known[side] is not None:
                if last.underflows or (far and not last.in_gap):
                    tails[side] = known[side]
            elif known is not None:
                if abs(last.level - side) < 1e-14:
                    tails[side] = None
            elif far and last.in_gap:
                if math.isnan(high - low):
                    tails[side] = None
            elif far and last.underflows:
                tails[side] = End(Point((2 * side - 1) * sympy.oo), None)
            elif far and (tail := _measured_tail(system, ladders[side])) is not None:
                tails[side] = tail
            if side not in tails:
                if abs(reach) > 1e100 * system.scale:
                    raise unresolved(last.x)
                x = system.centre + (10 if len(ladders[side]) > 2 else 2.5) * reach
                ladders[side].extend(grid.take(np.array([x]), extrapolate(last, system.centre, x)))
    outer = [*pairwise(ladders[0][::-1]), *pairwise(ladders[1])]
    pairs = [Interval(*pair) for pair in pairwise(grid)] + [
        Interval(*pair, system.centre) for pair in outer
    ]
    marks = (
        SingularPoint(-math.inf, None, tails.get(0)),
        SingularPoint(math.inf, tails.get(1), None),
    )
    return pairs, list(marks)


def _measured_tail(system: System, ladder: list[GridPoint]) -> End | None:
    """Return the end at infinity, or None if the bulk may stop somewhere beyond the ladder."""
    side = 1 if ladder[-1].x > system.centre else -1
    infinity = Point(side * sympy.oo)
    if system.unknowns > 1:
        end = extrapolated_end(infinity, *(-s.growth * (s.x - system.centre) for s in ladder[-2:]))
        if end.exponent is not None and any(any(part.tails()) for part in system.parts):
            # An ingredient's own tail brings logarithms, and is slow in balls; floats go far.
            return end if abs(ladder[-1].x - system.centre) > _FAR**2 * system.scale else None
        if end.exponent is not None and has_form(system, end, ladder[-1], Fraction(1)):
            return end
        if abs(ladder[-1].x - system.centre) < _FAR**2 * system.scale:
            return None
    far = sample_exactly(system, acb(side * system.scale / DEPTH))
    return None if far.in_gap else measured_end(infinity, -far.growth * far.x)
