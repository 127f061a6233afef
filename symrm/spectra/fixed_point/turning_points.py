"""Turning points: where the stability operator is singular, and x as a function of S turns back.

Near one, x − x₀ ≈ c·(S − S₀)², so S has a square root there and 1/S'² is linear in x. Most are
soft edges. One may also lie inside a bulk, where two spectra overlap, or be moved off the axis by
the far tail of an ingredient. Where a system has a gauge, that takes the place of S here.
"""

import math
from collections.abc import Sequence
from copy import copy
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
import sympy
from flint import acb, arb

from symrm.errors import AccuracyError
from symrm.exact.precise import ComputedReal
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import Arrow, Operator
from symrm.numerics.newton.corrector import correct, has_definite_slope
from symrm.numerics.newton.equations import Equations, FirstOrder
from symrm.numerics.newton.mixed_precision import sharpen
from symrm.numerics.newton.refinement import polish
from symrm.numerics.newton.step import float_step
from symrm.numerics.rounding import ROUNDING
from symrm.spectra.fixed_point.grid import GridPoint
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import Point

# A bare square root has the exponent 1/2, and meets the other tests exactly.
_LEAST_EXPONENT = 0.3  # of the density, at the inner point
_MOST_TWIST = 0.3  # the imaginary part of the zero of 1/S'², in units of the interval
_COEFFICIENT_MISMATCH = 0.7  # between the values of c from the two sides
_SLOPE_MISMATCH = 0.3  # between 2(x − x₀)·S' and S − S₀
_VALUE_MISMATCH = 0.35  # the same for both sides together, with x₀ only estimated
_MOST_RISES = 3  # S further than this many times 2(x − x₀)·S' from the inner value has a pole

_HIDDEN_ROOT = 0.3  # |Im u′/u′| of a sum, over that of its best term
_BESIDE = 1e-5  # of the way to the outer point: where the level of a turning point is read
_OFF_AXIS = 1e-13  # a relative Im x₀ above this is more than rounding
_AT_ZERO = 1e-12  # a turning point this near 0, beside its interval, is tested for being 0 exactly

_SAME_GUESS = 0.7  # relative, between the moves to the edge that its two sides suggest
_MOST_SECANT_STEPS = 16
_SECANT_TOLERANCE = 1e-9  # in S; x is stationary there, so its error is the square of this
# A secant step needs x(S) only to a share of its own length. For few unknowns, steps are cheap
# enough to let that share shrink with the step.
_SLACK, _SHRINKING_SLACK, _FEW_UNKNOWNS = 0.003, 1e-3, 4
_CLOSE_PAIR = 1e-3  # relative; between points so near, a failure is worth a try without any slack
_LINEAR_GOALS = 1e-11, 1e-3  # the range of relative errors asked of an iterative linear solver

# Tables measure distances from an edge, so they need it to more than the precision of a float.
_EDGE_ERROR, _EDGE_ERROR_IF_LARGE = 1e-20, 3e-17
_LARGE = 90  # unknowns, from which on a refinement in balls takes seconds
_QUICK_BITS = 80  # a float is asked for with up to so many, which hold guard bits
_STEP_ERROR = 1e-10  # relative, of a Newton step whose Jacobian is in floats
_LONGEST_STEP = 1e-11  # relative; the square of a longer one would show
_FIRST_SPACING = 1e-13  # of the parabola's nodes, beside the reach: about the error of S in floats


class _Inverted(Equations):
    """The same equations with S given and x unknown, which are regular at a turning point.

    With `real`, the imaginary part that a far tail leaks into them is dropped. `gauges` has a row
    for each point.
    """

    def __init__(self, system: System, gauges: FloatArray | None, *, real: bool) -> None:
        self.system, self.unknowns, self.real = system, system.unknowns + 1, real
        self.is_large, self.has_hub, self._gauges = system.is_large, system.has_hub, gauges

    def take(self, rows: Any) -> Self:
        some = copy(self)
        some._gauges = None if self._gauges is None else self._gauges[rows]
        return some

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        local = self.system.linearize(u[:, :-1], u[:, -1])
        if (gauges := self._gauges) is not None:
            local = local._replace(
                value=(u[:, :-1] * gauges).sum(axis=1),
                gradient=gauges + 0j,
                value_drift=np.zeros_like(z),
                value_noise=(local.noise * gauges).sum(axis=1),
            )
        last = np.zeros_like(u)
        last[:, -1] = 1
        return FirstOrder(
            residual=self._kept(np.column_stack([local.residual, local.value - z])),
            jacobian=self._bordered(local),
            drift=-last,
            noise=self._kept(np.column_stack([local.noise, local.value_noise])),
            value=self._kept(u[:, -1]),
            gradient=last,
            value_drift=np.zeros_like(z),
            value_noise=ROUNDING * np.abs(u[:, -1]) + 0j,
        )

    def _kept(self, numbers: ComplexArray) -> ComplexArray:
        return numbers.real + 0j if self.real else numbers

    def _bordered(self, local: FirstOrder) -> ComplexArray | Operator | Arrow:
        inner, row = local.jacobian, np.column_stack([local.gradient, local.value_drift])
        if isinstance(inner, Arrow):
            return Arrow(*map(self._kept, vars(inner.bordered(local.drift, row)).values()))

        def dense(rows: slice) -> ComplexArray:
            block = inner.dense(rows) if isinstance(inner, Operator) else inner
            upper = np.concatenate([block, local.drift[rows, :, None]], axis=2)
            return self._kept(np.concatenate([upper, row[rows, None]], axis=1))

        if not isinstance(inner, Operator):
            return dense(slice(None))

        def apply(vectors: ComplexArray) -> ComplexArray:
            upper = inner.apply(vectors[..., :-1]) + vectors[..., -1:] * local.drift[:, None]
            return self._kept(np.concatenate([upper, vectors @ row[..., None]], axis=2))

        return Operator(apply, dense)

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        residual, value = self.system.precise(u[:-1], u[-1])
        if self._gauges is not None:
            gauge = self._gauges[0]
            value = sum(u[i] * float(gauge[i]) for i in np.flatnonzero(gauge).tolist())
        residual = [*residual, value - z]
        return [acb(entry.real) for entry in residual] if self.real else residual, u[-1]


class TurningPoint(NamedTuple):
    solution: GridPoint
    point: Point
    height: float  # how far a tail moves it off the axis


def _gauges(gauge: FloatArray, inners: Sequence[GridPoint], *, real: bool) -> FloatArray:
    """Return the gauge for each point in a bulk: the system's, or a single one of its terms.

    The slope of a bare square root is imaginary there. A term with a large real slope, as a tiny
    ridge brings, would hide the root in the sum.
    """
    slopes, gauges = np.array([inner.slope for inner in inners]), np.tile(gauge, (len(inners), 1))
    whole, terms = (np.nan_to_num(np.abs(x.imag / np.abs(x))) for x in (slopes @ gauge, slopes))
    terms *= gauge > 0
    rows = np.flatnonzero(real & (whole < _HIDDEN_ROOT * terms.max(axis=1)))
    gauges[rows] = np.arange(len(gauge)) == terms[rows].argmax(axis=1)[:, None]
    return gauges


def _gauged(points: Sequence[GridPoint], gauges: FloatArray) -> list[GridPoint]:
    values = (np.array([point.u for point in points]) * gauges).sum(axis=1).tolist()
    slopes = (np.array([point.slope for point in points]) * gauges).sum(axis=1).tolist()
    rows = zip(points, values, slopes, strict=True)
    return [GridPoint(p.x, p.u, p.slope, value, slope, p.level) for p, value, slope in rows]


def _share(outer: GridPoint, inner: GridPoint) -> complex:
    """Return where between the two the line through their values of 1/S'² vanishes."""
    return inner.derivative**2 / (inner.derivative**2 - outer.derivative**2 or math.nan)


def _may_turn(outer: GridPoint, inner: GridPoint, *, real: bool) -> bool:
    share = _share(outer, inner)
    if not real:
        return 0 < share.real < 1 and abs(share.imag) < _MOST_TWIST
    if not 0 < share.real < 1 or inner.underflows or not inner.exponent(outer.x) > _LEAST_EXPONENT:
        return False
    # Seen from each side, S − S₀ is 2(x − x₀)·S′, and both must lead to about the same S₀.
    width = inner.x - outer.x
    before, after = -2 * share.real * outer.derivative, 2 * (1 - share.real) * inner.derivative
    mismatch = (inner.value - outer.value) / width - (after - before)
    return abs(mismatch) < _VALUE_MISMATCH * (abs(before) + abs(after))


def _fits(turning: GridPoint, *sides: GridPoint) -> bool:
    """Tell whether S − S₀ is the same square root on both sides."""
    distances = [side.x - turning.x for side in sides]
    if not distances[0] * distances[1] < 0:
        return False
    rises = [side.value - turning.value for side in sides]
    first, second = (rise**2 / distance for rise, distance in zip(rises, distances, strict=True))
    return abs(first - second) < _COEFFICIENT_MISMATCH * max(abs(first), abs(second)) and all(
        abs(2 * distance * side.derivative - rise) < _SLOPE_MISMATCH * abs(rise)
        for side, distance, rise in zip(sides, distances, rises, strict=True)
    )


def find_turning_points(
    system: System, pairs: Sequence[tuple[GridPoint, GridPoint]], *, real: bool
) -> list[TurningPoint | None]:
    """Return the turning point between the two of each pair, if there is one.

    With `real`, the first of each pair is in a gap or a far tail, and the second in a bulk.
    """
    if not pairs or system.gauge is None:
        return _find(system, pairs, None, real=real)
    inners = [inner for _, inner in pairs]
    found = _find(system, pairs, gauges := _gauges(system.gauge, inners, real=real), real=real)
    # Beside a pole of the unknowns they grow towards the edge, and only S shows its root.
    rows = [
        row
        for row, inner in enumerate(_gauged(inners, gauges))
        if real and found[row] is None and inner.exponent(pairs[row][0].x) < -_LEAST_EXPONENT
    ]
    others = _find(system, [pairs[row] for row in rows], None, real=real)
    for row, other in zip(rows, others, strict=True):
        found[row] = other
    return found


def _find(
    system: System,
    pairs: Sequence[tuple[GridPoint, GridPoint]],
    gauges: FloatArray | None,
    *,
    real: bool,
) -> list[TurningPoint | None]:
    found: list[TurningPoint | None] = [None] * len(pairs)
    outers, inners = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if gauges is not None:
        pairs = list(zip(_gauged(outers, gauges), _gauged(inners, gauges), strict=True))
    tried = [index for index, pair in enumerate(pairs) if _may_turn(*pair, real=real)]
    if not tried:
        return found
    equations = _Inverted(system, gauges, real=real).take(tried)
    own = [pairs[index] for index in tried]
    states, values, reaches = _converge(equations, own, slack=True)
    # In a valley of |F|, a slack that is small for u may still spoil dx/dS.
    is_close = [abs(inner.x - outer.x) < _CLOSE_PAIR * abs(outer.x) for outer, inner in own]
    if system.unknowns > 1 and (lost := np.flatnonzero(np.isnan(states[:, -1]) & is_close)).size:
        again = _converge(equations.take(lost), [own[row] for row in lost], slack=False)
        states[lost], values[lost], reaches[lost] = again
    u, x = states[:, :-1], states[:, -1].real
    is_real = np.abs(states[:, -1].imag) <= _OFF_AXIS * (np.abs(x) + system.scale)
    solutions = {
        row: GridPoint(float(x[row]), u[row], u[row] * math.nan, value, math.nan, math.nan)
        for row, value in enumerate(values.tolist())
    }
    if not (rows := [k for k in solutions if is_real[k] and _fits(solutions[k], *own[k])]):
        return found
    local = system.linearize(u[rows], x[rows] + 0j)
    heights = np.abs(local.residual.imag).max(axis=1) / np.abs(local.drift).max(axis=1)
    is_true, levels = np.ones(len(rows), bool), np.full(len(rows), math.nan)
    if real:
        is_true, levels = _beside(system, u[rows], x[rows], [own[row][0] for row in rows])
    for at, row in compress(enumerate(rows), is_true):
        solution, outer, inner = solutions[row], own[row][0], inners[tried[row]]
        # The unknowns may also turn back at a pole of S, which is a hard edge.
        rise = abs(2 * (inner.x - solution.x) * inner.derivative) + inner.value.imag
        if gauges is None or abs(local.value[at] - inner.value) < _MOST_RISES * rise:
            state = tuple(states[row].tolist())
            arguments = equations.take([row]), state, solution.value, float(reaches[row])
            point = _point(arguments, depth=abs(solution.x - outer.x))
            height = float(heights[at]) if real and not outer.in_gap else 0.0
            found[tried[row]] = TurningPoint(solution._replace(level=levels[at]), point, height)
    return found


def _beside(
    system: System, u: ComplexArray, x: FloatArray, outers: Sequence[GridPoint]
) -> tuple[BoolArray, FloatArray]:
    """Tell which turning points are on the true branch, and return the levels of those by a gap.

    Two blocks that hardly mix, and end close together, also turn where one is on its false branch.
    """
    # At the point itself du/dx has no sign. Beside it u moves as the root of x does.
    u = (u + _BESIDE * (np.array([outer.u for outer in outers]) - u)).real
    x = x + _BESIDE**2 * (np.array([outer.x for outer in outers]) - x)
    levels = np.full(len(x), math.nan)
    if rows := [row for row, outer in enumerate(outers) if outer.in_gap]:
        levels[rows] = system.level(u[rows], x[rows])
    if system.unknowns == 1:
        return np.ones(len(x), bool), levels
    return has_definite_slope(system, u + 0j, x), levels


def _converge(
    equations: _Inverted, pairs: Sequence[tuple[GridPoint, GridPoint]], *, slack: bool
) -> tuple[ComplexArray, ComplexArray, FloatArray]:
    """Apply the secant method to dx/dS = 0.

    Return the unknowns and S at each turning point (NaN on failure), and how far S had to move.
    """
    columns = list(zip(*(outer for outer, _ in pairs), strict=True))[:5]
    x, u, slope, s, derivative = (
        (np.real if equations.real else np.array)(c) + 0j for c in columns
    )
    rate = 1 / derivative
    move = 2 * derivative * np.array([_share(a, b).real * (b.x - a.x) for a, b in pairs])
    state, tangent = np.column_stack([u, x]), np.column_stack([slope * rate[:, None], rate])
    reach, depth = np.abs(move), np.abs(move * rate) / 2
    active, done = np.arange(len(pairs)), np.zeros(len(pairs), bool)
    bend = np.zeros_like(state)  # half the second derivative by S
    if equations.real:  # the first step then leads to the better guess from inside the bulk
        edge, value = _from_inside([inner for _, inner in pairs])
        rows = np.flatnonzero(np.abs((value - s) / move - 1) < _SAME_GUESS)
        move[rows] = (value - s)[rows]
        bend[rows] = ((edge - state) / move[:, None] - tangent)[rows] / move[rows, None]
    for _ in range(_MOST_SECANT_STEPS):
        s[active] += move
        guess = state[active] + (tangent[active] + bend[active] * move[:, None]) * move[:, None]
        share = np.abs(move) / reach[active]
        is_cheap = equations.unknowns <= _FEW_UNKNOWNS
        room = slack * np.abs(move) * (_SHRINKING_SLACK * share if is_cheap else _SLACK)
        stepper = partial(float_step, goal=np.clip(share.min() ** 2 / 100, *_LINEAR_GOALS))
        own = equations.take(active)
        step, good = correct(
            own, guess, s[active], room, stepper=stepper, valleys=not slack, confirm=not slack
        )
        bend[active] = (step.slope - tangent[active]) / (2 * move[:, None])
        state[active], tangent[active] = step.u, step.slope
        move *= step.derivative / (rate[active] - step.derivative)
        rate[active] = step.derivative
        good &= np.abs(move) < 2 * reach[active]
        noise = step.error.real / depth[active]
        done[active] = good & (np.abs(move) <= (_SECANT_TOLERANCE + 8 * noise) * reach[active])
        ended = active[last := done[active]]
        s[ended] += move[last]
        state[ended] += tangent[ended] * move[last, None]
        going = good & ~last
        active, move = active[going], move[going]
        if not active.size:
            break
    return np.where(done[:, None], state, np.nan), s, reach


def _from_inside(inners: Sequence[GridPoint]) -> tuple[FloatArray, FloatArray]:
    """Guess u with x, and S, at the edges: (Im S)² and the real parts are smooth up to them."""
    x, u, slope, s, derivative = map(np.array, list(zip(*inners, strict=True))[:5])
    back = -s.imag / (2 * derivative.imag)
    edge = np.column_stack([u.real + slope.real * back[:, None], x + back])
    return edge, s.real + derivative.real * back


def _point(arguments: tuple, depth: float) -> Point:
    """`depth` is the change of x that goes with the reach."""
    equations, (*u, x), *rest = arguments
    if not equations.system.has_balls:
        return Point(sympy.S.Zero if abs(x.real) < _AT_ZERO * depth else ComputedReal(arb, x.real))
    with working_bits(600):  # from 0 itself, the tolerance is set by the scale of the law
        if abs(x.real) < _AT_ZERO * depth and _refine(equations, (*u, 0j), *rest).contains(0):
            return Point(sympy.S.Zero)
    return _SoftEdge(arguments, depth)


class _SoftEdge(Point):
    """Its floats take a step in balls, which waits until a table needs them."""

    def __init__(self, arguments: tuple, depth: float) -> None:
        super().__init__(ComputedReal(_edge, depth, *arguments))
        self._arguments, self._depth, self.rough = arguments, depth, arguments[1][-1].real

    @cached_property
    def floats(self) -> tuple[float, float]:
        return _quick_floats(self._depth, *self._arguments) or Point(self.value).floats


def _edge(depth: float, equations: _Inverted, *arguments: Any) -> arb:
    """Return x₀ at the current precision. A float need not pay for the parabola."""
    if current_bits() <= _QUICK_BITS and (found := _quick_floats(depth, equations, *arguments)):
        return (arb(found[0]) + found[1]) * arb(1, _edge_error(equations))
    return _refine(equations, *arguments)


def _edge_error(equations: _Inverted) -> float:
    return _EDGE_ERROR if equations.unknowns < _LARGE else _EDGE_ERROR_IF_LARGE


def _quick_floats(
    depth: float, equations: _Inverted, state: tuple[complex, ...], value: complex, reach: float
) -> tuple[float, float] | None:
    """Return x₀ to well below an ulp, if one residual in balls gives that.

    x is stationary in S there, so the rounding of S hardly matters.
    """
    u = np.array(state)
    move, slope, _ = sharpen(equations, u, acb(value))
    x, rest = state[-1].real, -float(move[-1].real)
    # The vertex is lower by slope² over twice the curvature, which is about 2·depth/reach².
    error = 4 * abs(slope[-1] * reach) ** 2 / depth + _STEP_ERROR * abs(rest)
    is_short = np.abs(move).max() < _LONGEST_STEP * np.abs(u).max()
    if not (is_short and error < _edge_error(equations) * min(abs(x), depth)):
        return None
    return x + rest, math.fsum([x, rest, -(x + rest)])


def _refine(equations: _Inverted, state: tuple[complex, ...], value: complex, reach: float) -> arb:
    """Return x₀ as the vertex of a parabola through three values of x(S).

    `reach` is a change of S over which the parabola is known to be a fair picture.
    """
    bits = current_bits()
    u, s, shift = [acb(entry) for entry in state], acb(value), acb(reach * _FIRST_SPACING)
    tolerance = arb(abs(state[-1]) or equations.system.scale) * arb((1, -bits))
    with working_bits(bits + 128):
        for _ in range(bits.bit_length() + 6):
            half = max(abs(shift).mid(), reach * arb((1, -bits // 3 - 8)))
            heights = []
            for side in -1, 1, 0:
                solution = polish(equations, u, (s + side * half).mid(), bits + 48, imaginary=False)
                if solution is None:
                    raise AccuracyError(f"The edge near {state[-1].real} could not be refined.")
                u = solution.u
                heights.append(solution.value)
            before, after, middle = heights
            bend = before + after - 2 * middle
            shift = (half * (before - after) / (2 * bend)).mid()
            edge = middle + (after - before) * shift / (4 * half)
            if 8 * abs(bend) / half**2 * (abs(shift) + half) ** 3 / reach < tolerance:
                return arb(edge.real.mid(), tolerance.upper())
            s, shift = (s + shift).mid(), (abs(shift) + half) ** 2 / reach
    raise AccuracyError(f"The edge near {state[-1].real} could not be refined to {bits} bits.")
