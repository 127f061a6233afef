"""Points at which S follows a power law: hard edges, cusps, atoms and tails."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import sympy
from flint import acb, arb, fmpq

from symrm.errors import AccuracyError
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.arrays import FloatArray
from symrm.numerics.newton.ball_continuation import solve_roughly
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.refinement import polish
from symrm.numerics.newton.step import as_floats
from symrm.spectra.fixed_point.grid import Grid, GridPoint, continued
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End, Point

#: The exponent at a singular point is measured at this distance, in units of the law's scale.
#: Even the next term of a series in d**(1/12) has fallen to 0.001 there.
DEPTH = 1e-36
#: With a higher exponent, the density underflows before that.
STEEPEST_END = 6

_MOST_ROOT = 12  # with larger denominators, some fraction is near any exponent
_MOST_EXPONENT = 100  # beyond it the density falls faster than any power
_MEASURED_ERROR = 0.002  # of an exponent at `DEPTH`
_MOST_DRIFT = 0.1  # an exponent that moves more in a decade has not begun to converge
_EXTRAPOLATED_ERROR, _DRIFT_ERROR = 0.003, 1.5  # absolute, and in units of the drift

_PREDICTION_ERROR = 1e-23  # a series that predicts S this well leaves no room for finer detail
_MOST_NODES, _NODES_PER_PART, _TRIALS = 20, 4, 3  # of that prediction
_SLOWEST_SERIES = 0.3  # of its error, over that two nodes before; a logarithm gains less
_GUESS_ERROR = 1e-4  # a solution in floats that is worse is not refined
_NODE_BITS, _BITS_PER_PART = 130, 16  # divided differences lose about half of them

_MULTIPLES = np.array([1.0, 2.0, 4.0])  # of the offset, at which `locate` looks
_NEAR_ZERO = 0.5  # of the offset; the point itself is some thirty times nearer
_SAFETY = 30  # the error of a zero, over the difference between two estimates of it
_FASTEST_GAIN = 1e-12  # in one round: f/f' is in floats
_SLOWEST_GAIN = 0.05  # a round that gains less is a setback
_MOST_SETBACKS = 10


def solve_in_balls(system: System, x: acb) -> GridPoint:
    """Return the solution at a real point that need not be a float; its level is not found."""
    step = solve_roughly(system, x)
    u, value, nearest = as_floats(step.u), complex(step.value[0]), float(x.real)
    return GridPoint(
        nearest,
        u[0],
        step.slope[0],
        value,
        complex(step.derivative[0]),
        math.nan if value.imag else 0.0,
    )


def measured_end(point: Point, exponent: float) -> End:
    """Return the end for an exponent measured very close to it, if that is a simple fraction."""
    if abs(exponent) < _MOST_EXPONENT:
        simple = Fraction(exponent).limit_denominator(_MOST_ROOT)
        if abs(simple - exponent) < _MEASURED_ERROR:
            return End(point, simple, simple.denominator)
    return End(point, None)


def extrapolated_end(point: Point, earlier: float, exponent: float) -> End:
    """Return the end for exponents measured a decade apart, on their way to a fraction."""
    drift = exponent - earlier
    for denominator in range(1, _MOST_ROOT + 1) if abs(drift) < _MOST_DRIFT else ():
        simple = Fraction(round(exponent * denominator), denominator)
        if abs(simple - exponent - drift) < _EXTRAPOLATED_ERROR + _DRIFT_ERROR * abs(drift):
            return End(point, simple, simple.denominator)
    return End(point, None)


def has_form(system: System, end: End, approach: Sequence[GridPoint], power: Fraction) -> bool:
    """Tell whether S is d**power times a series in d**(1/root), past points that approach the end.

    Detail at a distance δ that floats cannot reach adds about δ/d to that series. So values with
    many digits rule it out from afar, if a polynomial through some of them predicts the next.
    """
    if not system.has_balls:
        return True
    # Where floats do not last for ten more halvings, shorter steps from further out may do.
    for back in range(min(len(approach) - 1, _TRIALS if end.point.is_finite else 1)):
        found = _is_series(system, end, approach[: len(approach) - back], power, 2**back)
        if found is not None:
            return found
    return False


def _is_series(
    system: System, end: End, approach: Sequence[GridPoint], power: Fraction, parts: int
) -> bool | None:
    """Take that test at `parts` points for each halving of d; None if floats fail too soon."""
    finite, (before, last), start = end.point.is_finite, approach[-2:], approach[-1]
    origin = end.point if finite else Point(sympy.S.Zero)
    nodes: list[arb] = []
    differences: list[acb] = []  # divided, and each ends at the last node
    misses: list[float] = []
    least = _PREDICTION_ERROR / 100**parts  # closer points show less of a δ/d
    bits = _NODE_BITS + _BITS_PER_PART * (parts - 1)
    for step in range(1, _MOST_NODES + 1 + _NODES_PER_PART * parts):
        first = start.x - origin.floats[0]
        offset = first * 2.0 ** ((-step if finite else step) / parts)
        x = origin.floats[0] + offset
        near, found = solve(
            system, np.array([x + 0j]), continued(before, last, origin.floats[0], x)
        )
        before, last = last, last._replace(x=x, u=near.u[0], slope=near.slope[0])
        if not (found[0] and abs(near.error[0]) < _GUESS_ERROR * abs(near.value[0])):
            return None
        with working_bits(2 * bits):
            share = arb(offset) / first if finite else arb(first) / offset
            u = list(map(acb, near.u[0]))
            exact = polish(system, u, origin.plus(offset), bits, imaginary=False)
            if exact is None:
                return None
            t = share.root(end.root)
            row = [exact.value / share ** fmpq(*power.as_integer_ratio())]
            for node, difference in zip(nodes[::-1], differences, strict=True):
                row.append((row[-1] - difference) / (t - node))
            misses.append(float(abs(math.prod((t - s for s in nodes), start=row[-1] / row[0]))))
        if step > 3 and not least < misses[-1] < _SLOWEST_SERIES * misses[-3]:
            return misses[-1] <= least
        nodes, differences = [*nodes, t], row
    return False


def _zeros(growths: Sequence[float], offset: float) -> FloatArray:
    """Return where two lines through f/f' at `_MULTIPLES` of an offset vanish, in that unit."""
    with np.errstate(all="ignore"):
        line = 1 / (np.array(growths) * offset)
        return _MULTIPLES[:-1] - line[:-1] * np.diff(_MULTIPLES) / np.diff(line)


def may_locate(system: System, near: GridPoint, offset: float) -> bool:
    """Tell whether floats leave hope for `locate`, which is slow to fail amid finer detail."""
    points = Grid(system, []).take(near.x + offset * _MULTIPLES, within=_GUESS_ERROR)
    if len(points) < len(_MULTIPLES):
        return True
    zeros = _zeros([point.growth for point in points], offset)
    return len({point.in_gap for point in points}) == 1 and bool((np.abs(zeros) < _NEAR_ZERO).all())


def locate(system: System, near: float, offset: float) -> arb:
    """Return the singular point within a fraction of `offset` of `near`, at the current precision.

    On the side of the offset, f/f' is linear in x and vanishes at the point, where f is the
    density or, in a gap, S. Each round moves as much closer as three values agree on that line.
    """
    bits = current_bits()
    with working_bits(bits + 100):
        point, steps, setbacks, in_gap = arb(near), _MULTIPLES, 0, None
        while setbacks < _MOST_SETBACKS:
            nearby = [solve_in_balls(system, acb((point + offset * k).mid())) for k in steps]
            in_gap = nearby[-1].in_gap if in_gap is None else in_gap
            zeros = _zeros([each.growth for each in nearby], offset)
            error = max(_SAFETY * abs(zeros[1] - zeros[0]), _FASTEST_GAIN)
            setbacks += not error < _SLOWEST_GAIN
            if any(each.in_gap != in_gap for each in nearby) or not abs(zeros[0]) < 10:
                offset, setbacks = 8 * offset, setbacks + 1
                continue
            point += arb(offset) * zeros[0]
            offset *= 4 * min(error, _SLOWEST_GAIN)
            if abs(offset) < abs(near) * 2.0**-bits and error < _SLOWEST_GAIN:
                return arb(point.mid(), abs(offset) / 4)
    raise AccuracyError(f"The singular point near {near} could not be located to {bits} bits.")
