"""Square-root edges: where x, as a function of S along the real solutions, turns back."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import sympy
from flint import acb, arb

from symrm.errors import AccuracyError
from symrm.exact.precise import ComputedReal
from symrm.exact.state import current_bits, working_bits
from symrm.laws.numerical.newton import correct, float_step
from symrm.laws.numerical.precise import polish
from symrm.laws.numerical.samples import Sample
from symrm.laws.numerical.system import ROUNDING, Equations, Linearization, System
from symrm.laws.spectrum import ComplexArray, Point


class _Inverted(Equations):
    """The same equations with x among the unknowns and S given, which is regular at a fold."""

    def __init__(self, system: System) -> None:
        self._system, self.unknowns = system, system.unknowns + 1

    def linearize(self, u: ComplexArray, z: ComplexArray) -> Linearization:
        local = self._system.linearize(u[:, :-1], u[:, -1])
        jacobian = np.empty((len(z), self.unknowns, self.unknowns), complex)
        jacobian[:, :-1, :-1], jacobian[:, :-1, -1] = local.jacobian, local.drift
        jacobian[:, -1, :-1], jacobian[:, -1, -1] = local.gradient, local.value_drift
        last = np.zeros_like(u)
        last[:, -1] = 1
        return Linearization(
            residual=np.column_stack([local.residual, local.value - z]),
            jacobian=jacobian,
            drift=-last,
            noise=np.column_stack([local.noise, local.value_noise]),
            value=u[:, -1],
            gradient=last,
            value_drift=np.zeros_like(z),
            value_noise=ROUNDING * np.abs(u[:, -1]) + 0j,
        )

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        residual, value = self._system.precise(u[:-1], u[-1])
        return [*residual, value - z], u[-1]


def _may_be_fold(gap: Sample, bulk: Sample) -> bool:
    """Near a fold 1/S'² is linear, and the density grows away from it like a square root."""
    return (
        not bulk.is_faded and (bulk.derivative**2).real < 0 and bulk.growth * (bulk.x - gap.x) > 0.3
    )


def _fits(fold: Sample, gap: Sample, bulk: Sample) -> bool:
    """Tell whether S - S(edge) is the same square root on both sides."""
    if not min(gap.x, bulk.x) < fold.x < max(gap.x, bulk.x):
        return False
    inner, outer = (sample.value - fold.value for sample in (bulk, gap))
    return (
        abs(2 * (bulk.x - fold.x) * bulk.growth - 1) < 0.3
        and abs(2 * (gap.x - fold.x) * gap.derivative - outer) < 0.3 * abs(outer)
        and abs(inner**2 * (gap.x - fold.x) - outer**2 * (bulk.x - fold.x))
        < 0.7 * abs(inner**2 * (gap.x - fold.x))
    )


def find_folds(
    system: System, pairs: Sequence[tuple[Sample, Sample]]
) -> list[tuple[Sample, Point] | None]:
    """Return the fold between each sample in a gap and its neighbour in a bulk, if there is one."""
    found: list[tuple[Sample, Point] | None] = [None] * len(pairs)
    tried = [index for index, pair in enumerate(pairs) if _may_be_fold(*pair)]
    if not tried:
        return found
    gaps, bulks = zip(*(pairs[index] for index in tried), strict=True)
    x, u, slope, s, derivative, _ = (np.array(column).real for column in zip(*gaps, strict=True))
    inner_x, inner_derivative = np.array([(b.x, b.derivative) for b in bulks]).T
    # The secant method on dx/dS = 0, from the zero of the line through the values of 1/S'².
    rate = 1 / derivative
    share = 1 / (1 - ((derivative / inner_derivative) ** 2).real)
    move = 2 * share * (inner_x.real - x) * derivative
    state, tangent = np.column_stack([u, x]), np.column_stack([slope * rate[:, None], rate])
    reach, depth = np.abs(move), np.abs(move * rate) / 2
    active, done = np.arange(len(tried)), np.zeros(len(tried), bool)
    stepper = partial(float_step, _Inverted(system))
    with np.errstate(all="ignore"):
        for _ in range(16):
            s[active] += move
            guess = state[active] + tangent[active] * move[:, None]
            step, good = correct(
                stepper, guess + 0j, s[active] + 0j, 1e-4 * move**2 / reach[active]
            )
            state[active], tangent[active] = step.u.real, step.slope.real
            previous, last_move = rate[active], move
            rate[active] = step.derivative.real
            move = np.nan_to_num(last_move * rate[active] / (previous - rate[active]), posinf=0)
            good &= ~step.u.imag.any(axis=1) & (np.abs(move) < 2 * reach[active])
            blur = step.error.real / depth[active]
            done[active] = good & (np.abs(move) <= (1e-9 + 8 * blur) * reach[active])
            going = good & ~done[active]
            active, move = active[going], move[going]
            if not active.size:
                break
    for row in np.flatnonzero(done):
        edge, unknowns = float(state[row, -1]), state[row, :-1]
        fold = Sample(edge, unknowns + 0j, unknowns * math.nan, complex(s[row]), math.nan, math.nan)
        if _fits(fold, gaps[row], bulks[row]):
            level = system.level(unknowns[None], state[row, -1:])[0]
            arguments = system, tuple(state[row].tolist()), float(s[row]), float(reach[row])
            point = _point(arguments, may_be_zero=abs(edge) < 1e-12 * abs(edge - gaps[row].x))
            found[tried[row]] = fold._replace(level=level), point
    return found


def _point(arguments: tuple, *, may_be_zero: bool) -> Point:
    with working_bits(600):
        if may_be_zero and _refine(*arguments).contains(0):
            return Point(sympy.S.Zero)
    return Point(ComputedReal(_refine, *arguments))


def _refine(system: System, state: tuple[float, ...], value: float, reach: float) -> arb:
    """Return the edge as the vertex of a parabola through three values of x(S).

    `reach` is a change of S over which the parabola is known to be a fair picture.
    """
    bits, equations = current_bits(), _Inverted(system)
    u, s, shift = [acb(entry) for entry in state], arb(value), arb(reach * 1e-13)
    size = arb(abs(state[-1]) or system.scale)
    with working_bits(bits + 128):
        for _ in range(bits.bit_length() + 6):
            half = max(abs(shift).mid(), reach * arb((1, -bits // 3 - 8)))
            heights = []
            for side in -1, 1, 0:
                solution = polish(equations, u, acb((s + side * half).mid()), bits + 48)
                if solution is None:
                    break
                u = solution.u
                heights.append(solution.value.real)
            else:
                before, after, middle = heights
                bend = before + after - 2 * middle
                shift = (half * (before - after) / (2 * bend)).mid()
                edge = middle + (after - before) * shift / (4 * half)
                error = 8 * abs(bend) / half**2 * (abs(shift) + half) ** 3 / reach
                if error < size * arb((1, -bits)):
                    return arb(edge.mid(), (size * arb((1, -bits))).upper())
                s, shift = (s + shift).mid(), (abs(shift) + half) ** 2 / reach
                continue
            break
    raise AccuracyError(f"The edge near {state[-1]} could not be refined to {bits} bits.")
