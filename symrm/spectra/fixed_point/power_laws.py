"""Points at which S follows a power law other than a fold's: hard edges, cusps, atoms, tails."""

import math
from fractions import Fraction

import numpy as np
import sympy
from flint import acb, arb, fmpq

from symrm.errors import AccuracyError
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.refinement import polish
from symrm.numerics.newton.step import as_floats
from symrm.spectra.fixed_point.grid import GridPoint, extrapolate
from symrm.spectra.fixed_point.precise import solve_roughly
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End, Point

#: A singular point is examined at this distance, in units of the law's scale.
DEPTH = 1e-36


def sample_exactly(system: System, x: acb) -> GridPoint:
    """Return the sample at a real point that need not be a float; its level is not found."""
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
    if abs(exponent) < 100:
        simple = Fraction(exponent).limit_denominator(12)
        if abs(simple - exponent) < 0.002:
            return End(point, simple, simple.denominator)
    return End(point, None)


def extrapolated_end(point: Point, earlier: float, exponent: float) -> End:
    """Return the end for two exponents on their way to a fraction, as they are for a pencil."""
    drift = exponent - earlier
    for denominator in range(1, 13) if abs(drift) < 0.1 else ():
        simple = Fraction(round(exponent * denominator), denominator)
        if abs(simple - exponent - drift) < 0.003 + 1.5 * abs(drift):
            return End(point, simple, simple.denominator)
    return End(point, None)


def has_form(system: System, end: End, start: GridPoint, power: Fraction, parts: int = 1) -> bool:
    """Tell whether S is d**power times a series in d**(1/root) from the sample up to the end.

    Detail at a distance δ that floats cannot reach adds about δ/d to that series. So values with
    many digits rule it out from afar, if a polynomial through some of them predicts the next.
    They are taken at `parts` points for each halving of d.
    """
    finite, sample = end.point.is_finite, start
    origin = end.point if finite else Point(sympy.S.Zero)
    nodes: list[arb] = []
    differences: list[acb] = []  # divided, and each ends at the last node
    misses: list[float] = []
    least = 1e-23 / 100**parts  # closer points show less of a δ/d
    for step in range(1, 25):
        first = start.x - origin.floats[0]
        offset = first * 2.0 ** ((-step if finite else step) / parts)
        x = origin.floats[0] + offset
        near, found = solve(system, np.array([x + 0j]), extrapolate(sample, origin.floats[0], x))
        sample = sample._replace(x=x, u=near.u[0], slope=near.slope[0])
        if not (found[0] and abs(near.error[0]) < 1e-4 * abs(near.value[0])):
            return False
        with working_bits(256):
            share = arb(offset) / first if finite else arb(first) / offset
            u = list(map(acb, near.u[0]))
            if (exact := polish(system, u, origin.plus(offset), 130, imaginary=False)) is None:
                return False
            t = share.root(end.root)
            row = [exact.value / share ** fmpq(*power.as_integer_ratio())]
            for node, difference in zip(nodes[::-1], differences, strict=True):
                row.append((row[-1] - difference) / (t - node))
            misses.append(float(abs(math.prod((t - s for s in nodes), start=row[-1] / row[0]))))
        if step > 3 and not least < misses[-1] < misses[-3]:
            return misses[-1] <= least
        nodes, differences = [*nodes, t], row
    return False


def locate(system: System, near: float, offset: float) -> arb:
    """Return the singular point within a fraction of `offset` of `near`, at the current precision.

    On the side of the offset, f/f' is linear in x and vanishes at the point, where f is the
    density or, in a gap, S. Each round moves as much closer as three values agree on that line.
    """
    bits = current_bits()
    with working_bits(bits + 100):
        point, steps, setbacks, in_gap = arb(near), np.array([1.0, 2.0, 4.0]), 0, None
        while setbacks < 10:
            samples = [sample_exactly(system, acb((point + offset * k).mid())) for k in steps]
            in_gap = samples[-1].in_gap if in_gap is None else in_gap
            with np.errstate(all="ignore"):
                line = 1 / np.array([sample.growth * offset for sample in samples])
                zeros = steps[:-1] - line[:-1] * np.diff(steps) / np.diff(line)
            doubt = max(30 * abs(zeros[1] - zeros[0]), 1e-12)
            setbacks += not doubt < 0.05
            if any(sample.in_gap != in_gap for sample in samples) or not abs(zeros[0]) < 10:
                offset, setbacks = 8 * offset, setbacks + 1
                continue
            point += arb(offset) * zeros[0]
            offset *= 4 * min(doubt, 0.05)
            if abs(offset) < abs(near) * 2.0**-bits and doubt < 0.05:
                return arb(point.mid(), abs(offset) / 4)
    raise AccuracyError(f"The singular point near {near} could not be located to {bits} bits.")
