"""The first grid, which reaches outwards until it holds all the mass or meets a tail."""

import math
from contextlib import suppress
from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy
from flint import acb

from symrm.errors import AccuracyError
from symrm.spectra.fixed_point.grid import (
    LEVEL_ROUNDING,
    VALUE_ERROR,
    Grid,
    GridPoint,
    Interval,
    SingularPoint,
    extrapolate,
    unresolved,
)
from symrm.spectra.fixed_point.power_laws import (
    DEPTH,
    STEEPEST_END,
    extrapolated_end,
    has_form,
    measured_end,
    solve_in_balls,
)
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End, Point

# All of these are in units of the law's scale.
_FIRST_GRID = np.linspace(-3.3, 3.3, 25) + math.pi / 100  # shifted off all round numbers
_FAR = 1e4  # from here on a density is taken to follow its tail's power law, which is then checked
_FARTHEST = 1e100  # S' ≈ 1/x² and its products must stay within the floats
_STEEPENING = 1.1  # of the exponent in one stride, as for exp(−x**(1/24))
_FIRST_STRIDE, _STRIDE = 2.5, 10  # factors between steps outwards; most laws end after the first


def cover_line(grid: Grid) -> tuple[list[Interval], list[SingularPoint]]:
    """Return the intervals of a first grid, and the points −∞ and +∞ with their tails, if any."""
    system = grid.system
    even = system.centre + system.scale * _FIRST_GRID[:: 3 if system.is_large else 1]
    own = system.first_grid()
    middle = grid.take(even if own is None else own)
    outwards, known = (middle[:1], middle[-1:]), system.tails()
    tails: dict[int, End | None] = {}  # by side: 0 is the left, 1 the right
    while len(tails) < 2:
        low, high = outwards[0][-1].level, outwards[1][-1].level
        if known is None and abs(high - low - 1) < LEVEL_ROUNDING * (1 + abs(low)):
            break
        for side in sorted({0, 1} - set(tails)):
            last = outwards[side][-1]
            reach = last.x - system.centre
            far = abs(reach) > _FAR * system.scale and not system.is_bounded
            if known is not None and known[side] is not None:
                if last.underflows or ((far or own is not None) and not last.in_gap):
                    tails[side] = known[side]
            elif known is not None:
                if abs(last.level - side) < LEVEL_ROUNDING:
                    tails[side] = None
            elif far and last.in_gap:
                if math.isnan(high - low):  # the other side has a tail, so the mass says nothing
                    tails[side] = None
            elif far and last.underflows:
                tails[side] = End(Point((2 * side - 1) * sympy.oo), None)
            elif far and (tail := _measured_tail(system, outwards[side])) is not None:
                tails[side] = tail
            if side not in tails:
                if abs(reach) > _FARTHEST * system.scale:
                    raise unresolved(last.x)
                x = system.centre + (_STRIDE if len(outwards[side]) > 2 else _FIRST_STRIDE) * reach
                is_thin = far and _is_thin(system, outwards[side])
                outwards[side].extend(found := _further(grid, last, x, is_thin=is_thin))
                if not found:
                    tails[side] = End(Point((2 * side - 1) * sympy.oo), None)
    outer = [*pairwise(outwards[0][::-1]), *pairwise(outwards[1])]
    intervals = [Interval(*ends) for ends in pairwise(middle)]
    intervals += [Interval(*ends, system.centre) for ends in outer]
    return intervals, [
        SingularPoint(-math.inf, None, tails.get(0)),
        SingularPoint(math.inf, tails.get(1), None),
    ]


def _further(grid: Grid, last: GridPoint, x: float, *, is_thin: bool) -> list[GridPoint]:
    """Solve at x. A thin tail is followed only until it underflows, or until floats fail."""
    guess = extrapolate(last, grid.system.centre, x)
    if not is_thin:
        return grid.take(np.array([x]), guess)
    with suppress(AccuracyError):
        grid.system.start(np.array([x + 0j]))  # the points in between may need it
        return grid.take(np.array([x]), guess, within=VALUE_ERROR)
    return []


def _is_thin(system: System, outwards: list[GridPoint], least: float = STEEPEST_END) -> bool:
    """Tell whether an ingredient's tail makes the density fall like exp(−xᵖ) at the last points.

    It must by then fall faster than x to the power −`least`.
    """
    if len(outwards) < 2 or outwards[-1].in_gap or not any(any(x.tails()) for x in system.parts):
        return False
    before, last = (-point.exponent(system.centre) for point in outwards[-2:])
    return last > max(before * _STEEPENING, least)


def _measured_tail(system: System, outwards: list[GridPoint]) -> End | None:
    """Return the end at infinity, or None if the bulk may stop somewhere beyond these points."""
    reach = outwards[-1].x - system.centre
    side = 1 if reach > 0 else -1
    infinity = Point(side * sympy.oo)
    if system.unknowns > 1:
        before, last = (-point.exponent(system.centre) for point in outwards[-2:])
        end = extrapolated_end(infinity, before, last)
        has_tails = any(any(part.tails()) for part in system.parts)
        if _is_thin(system, outwards, least=0):  # a high power of a letter thins out only slowly
            return None
        if end.exponent is not None and has_tails:
            # An ingredient's own tail brings logarithms, and is slow in balls; floats go far.
            return end if abs(reach) > _FAR**2 * system.scale else None
        if end.exponent is not None and has_form(system, end, outwards, Fraction(1)):
            return end
        if abs(reach) < _FAR**2 * system.scale:
            return None
    far = solve_in_balls(system, acb(side * system.scale / DEPTH))
    return None if far.in_gap else measured_end(infinity, -far.exponent(0))
