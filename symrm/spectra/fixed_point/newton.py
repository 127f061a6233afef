"""Newton's method, batched over points and continued from high above the axis down to them.

The same code runs on floats and, through `precise.py`, on arrays of balls.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from flint import acb
from numpy.typing import NDArray

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.linear import solve_linear
from symrm.progress import progress
from symrm.spectra.fixed_point.system import ROUNDING, BoolArray, Equations, System, parts

#: Complex floats, or `acb` objects.
Numbers = NDArray[Any]

_WORK_BYTES = 2**22  # of one stack of Jacobians


@dataclass
class Step:
    """The outcome of one Newton step at each of n points."""

    u: Numbers  # after the correction
    value: Numbers  # S, after the correction
    correction: ComplexArray
    slope: ComplexArray  # du/dz
    derivative: ComplexArray  # dS/dz
    u_error: FloatArray  # what rounding alone does to u
    error: ComplexArray  # of the two parts of S, from rounding alone
    weights: FloatArray  # units in which the unknowns can be compared

    def __getitem__(self, index: Any) -> "Step":
        return Step(*(field[index] for field in vars(self).values()))

    def __setitem__(self, index: Any, other: "Step") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[index] = theirs

    @staticmethod
    def join(steps: list["Step"]) -> "Step":
        fields = zip(*(vars(step).values() for step in steps), strict=True)
        return steps[0] if len(steps) == 1 else Step(*map(np.concatenate, fields))

    def norm(self, vectors: ComplexArray | FloatArray) -> FloatArray:
        return (np.abs(vectors) / self.weights).max(axis=1)


Stepper = Callable[[Numbers, Numbers], Step]


def rough(numbers: Numbers) -> ComplexArray:
    return np.asarray(numbers, complex)


def _real_part(numbers: Numbers) -> Numbers:
    if numbers.dtype == object:
        return np.frompyfunc(lambda ball: acb(ball.real), 1, 1)(numbers)
    return numbers.real.astype(complex)


def batches(equations: Equations, count: int, entries: int | None = None) -> Iterable[slice]:
    """Cut the points into runs whose work arrays, of so many entries each, stay in the cache."""
    entries = entries or equations.unknowns * (40 if equations.is_large else equations.unknowns)
    size = max(1, _WORK_BYTES // (16 * entries))
    runs = [slice(start, start + size) for start in range(0, count, size)]
    return progress(runs, "Newton steps") if len(runs) > 1 else runs


@cache
def _probes(unknowns: int) -> FloatArray:
    """Return patterns of rounding errors: each alone if there are few, else fixed random ones."""
    if unknowns <= 3:
        return np.eye(unknowns)
    return np.random.default_rng(0).choice([-0.4, 0.4], size=(unknowns, 3))


def float_step(equations: Equations, u: ComplexArray, z: ComplexArray, goal: float = 1e-12) -> Step:
    """Take one Newton step in floats, and carry the rounding errors of F over to u and S.

    For large equations, `goal` is the relative accuracy of the step and of the slopes.
    """
    runs = batches(equations, len(z))
    return Step.join([_float_step(equations, u[rows], z[rows], goal) for rows in runs])


def _float_step(equations: Equations, u: ComplexArray, z: ComplexArray, goal: float) -> Step:
    local = equations.linearize(u, z)
    weights = local.units(u)
    probes, goals = _probes(equations.unknowns), np.full((len(z), 3), goal)
    if equations.is_large:  # one rough probe serves for both parts
        excess = np.abs(local.residual / weights).max(axis=1)
        # What the rough solution leaves of F counts as noise; from afar, more steps follow.
        noises = (local.noise.real * (3 + np.fmin(goal * excess, 1e4))[:, None] * probes[:, 0])[
            ..., None
        ]
        if isinstance(equations, System):  # in a gap the slope tells the branch
            goals[~u.imag.any(axis=1), 0] = min(goal, 1e-8)
        goals[:, 1] = np.maximum(goal, 0.01 / excess)
        goals[:, 2] = 0.2
    else:
        halves = local.noise.real[..., None] * probes, local.noise.imag[..., None] * (1j * probes)
        noises = np.concatenate(halves, axis=2)
    sides = np.concatenate([local.drift[..., None], local.residual[..., None], noises], axis=2)
    moves = solve_linear(local.jacobian, sides, weights, goals)
    if equations.is_large:
        moves = np.concatenate([moves, 1j * moves[..., 2:]], axis=2)
    changes = (local.gradient[..., None] * moves).sum(axis=1)
    u_error = np.abs(moves[..., 2:]).sum(axis=2) + 2 * ROUNDING * np.abs(u)
    return Step(
        u=u - moves[..., 1],
        value=local.value - changes[:, 1],
        correction=moves[..., 1],
        slope=-moves[..., 0],
        derivative=local.value_drift - changes[:, 0],
        u_error=np.maximum(u_error, weights / 4) if equations.unknowns > 3 else u_error,
        error=local.value_noise + parts(changes[:, 2:]).sum(axis=1),
        weights=weights,
    )


def correct(
    stepper: Stepper,
    u: Numbers,
    z: Numbers,
    slack: FloatArray | None = None,
    steps: int = 30,
    *,
    valleys: bool = True,
    brisk: bool = False,
) -> tuple[Step, BoolArray]:
    """Iterate while the corrections shrink, and tell where they converged.

    That is, down to the rounding errors, or to what moving z by `slack` would do. With
    `brisk`, a short step is not confirmed by another, which leaves the slopes with fewer digits.
    """
    valleys &= u.shape[1] > 1
    result = step = stepper(u, z)
    converged = np.zeros(len(z), bool)
    active = np.arange(len(z))
    previous = np.full(len(z), np.inf)
    weights = step.weights.copy()
    # Near a hard edge several unknowns follow a narrow valley: a step along it is long, and is
    # followed by short ones back into it. Only the long ones have to shrink.
    longest = step.norm(rough(u)) * valleys
    slope = np.zeros_like(step.slope)  # beside the valley it is meaningless, and never steady
    for remaining in range(steps - 1, -1, -1):
        moved = np.abs(step.correction)
        size = (moved / weights[active]).max(axis=1)
        excess = (moved / step.u_error).max(axis=1)
        setback = ~(size < 0.8 * previous)
        done = excess <= np.where(setback, 1000, 4)
        stalled = setback & ~(size < 0.4 * longest[active])
        longest[active[setback]] = size[setback]
        speed = step.norm(step.slope)
        change = step.norm(step.slope - slope) / speed if valleys else np.zeros(len(size))
        if valleys:
            done &= (
                setback | (change < 1e-4) | (step.norm(step.u_error) < 1e-10 * step.norm(rough(u)))
            )
        if brisk and u.shape[1] > 3:  # what a short step leaves is its square
            length = step.norm(step.u)
            done |= (step.norm(moved) < 3e-9 * length) & (step.norm(step.u_error) < 1e-9 * length)
        if slack is not None:
            done |= (step.norm(moved) <= slack[active] * speed) & (change < 0.1)
        if (noisy := done & setback & (excess > 4)).any():  # more so than the system says
            result.error[active[noisy]] *= excess[noisy]
        converged[active] = done & np.isfinite(step.derivative)
        going = ~(done | stalled)
        if not (remaining and going.any()):
            break
        active, previous, slope = active[going], size[going], step.slope[going]
        u = _bent(step.u[going], step.correction[going]) if valleys else step.u[going]
        result[active] = step = stepper(u, z[active])
    return result, converged


def _bent(u: Numbers, correction: ComplexArray) -> Numbers:
    """Redo a correction in the logarithms of the unknowns, in which a valley is straight."""
    before = rough(u) + correction
    share = np.nan_to_num(correction / before)
    return u + np.where(np.abs(share) < 0.5, before * (np.expm1(-share) + share), 0) * (
        np.abs(share) > 1e-7
    )


def _is_flat(step: Step) -> BoolArray:
    """Tell where the solution cannot be told from a real one."""
    heights = np.abs(rough(step.u).imag)
    if heights.shape[1] > 100:  # the probes leave some entries of the error too small
        return step.norm(heights) <= 8 * step.norm(step.u_error)
    return np.all(heights <= 8 * step.u_error, axis=1)


def _on_true_branch(system: System, step: Step) -> BoolArray:
    """Apply the half-plane conditions; a real solution must enter the half-plane when z does."""
    flat = _is_flat(step)[:, None]
    direction = np.where(flat, step.slope.real, rough(step.u).imag)
    slope_error = 1e-7 * step.norm(step.slope)[:, None] * step.weights
    tolerance = np.where(flat, slope_error, 8 * step.u_error + np.abs(step.correction) / 2)
    return system.is_positive(direction, tolerance)


def _settle_on_axis(stepper: Stepper, step: Step, z: Numbers, converged: BoolArray) -> None:
    """Make solutions in gaps exactly real, and give tiny imaginary parts their own digits."""
    on_axis = converged & (rough(z).imag == 0)
    if (mirrored := on_axis & (rough(step.value).imag < 0)).any():
        for field in step.u, step.value, step.slope, step.derivative:
            field[mirrored] = 2 * _real_part(field[mirrored]) - field[mirrored]
    inexact = rough(step.u).imag.any(axis=1) | step.correction.imag.any(axis=1)
    index = np.flatnonzero(on_axis & inexact & _is_flat(step))
    if not index.size:
        return
    trial, good = correct(stepper, _real_part(step.u[index]), z[index], steps=3, valleys=False)
    step[index[good]] = trial[good]
    doubtful = index[~good]
    step.error[doubtful] += 1j * np.abs(rough(step.value[doubtful]).imag)
    index = index[good & (rough(trial.value).imag != 0)]  # far out in the tail of a bulk
    for _ in range(2 if index.size else 0):
        u, before = step.u[index], rough(step.value[index])
        u = np.where(rough(u).imag.sum(axis=1, keepdims=True) < 0, 2 * _real_part(u) - u, u)
        step[index] = trial = stepper(u, z[index])
        step.error[index] += 1j * np.abs(np.abs(rough(trial.value).imag) - np.abs(before.imag)) / 4
        converged[index] &= np.all(np.abs(trial.correction) <= 8 * trial.u_error, axis=1)


def land(
    system: System,
    stepper: Stepper,
    u: Numbers,
    z: Numbers,
    slack: FloatArray | None = None,
    *,
    brisk: bool = False,
) -> tuple[Step, BoolArray]:
    """Correct a guess, and tell where that gave the true solution."""
    step, converged = correct(stepper, u, z, slack, brisk=brisk)
    _settle_on_axis(stepper, step, z, converged)
    converged &= _on_true_branch(system, step) & system.is_allowed(rough(step.value), rough(z))
    return step, converged


def descend(
    system: System, stepper: Stepper, u: Numbers, top: ComplexArray, z: Numbers, depth: float
) -> tuple[Step, ComplexArray]:
    """Follow the solutions u at `top` along straight lines to z.

    Return the last solutions reached and their offsets from z, which are 0 on arrival. A point
    where the solution is singular is approached to within `depth` times its own size.
    """
    offset = top - rough(z)
    state, alive = land(system, stepper, u, z + offset, 0.05 * top.imag)
    floor = depth * np.where(rough(z) == 0, system.scale, np.abs(rough(z)))
    ratio = np.full(len(z), 0.3)
    power = np.zeros(u.shape)  # the slope goes like offset**power
    ready = np.abs(offset) < 0.1 * rough(z).imag
    failures, patience = np.zeros(len(z)), 50 if u.dtype == object else 20
    for _ in range(600):
        index = np.flatnonzero(alive & (offset != 0))
        if not index.size:
            break
        last, distance = state[index], np.abs(offset[index])
        drowned = last.norm(last.u_error) > distance * last.norm(last.slope)
        final = drowned | (distance < floor[index])
        landing = ready[index] | final
        shrink = np.where(landing, 0, ratio[index])
        order = np.where(landing[:, None], 1, power[index] + 1.000001)
        move = last.slope * offset[index, None] * (shrink[:, None] ** order - 1) / order
        exponent = last.slope * offset[index, None] / rough(last.u)
        graded = (np.abs(exponent - order) < 0.3 * np.abs(order)) & ~landing[:, None]
        move = np.where(graded, rough(last.u) * (shrink[:, None] ** exponent - 1), move)
        target = offset[index] * shrink
        slack = 0.1 * np.abs(target)
        step, good = land(system, stepper, last.u + move, z[index] + target, slack)
        miss = step.norm(rough(step.u - last.u) - move) / step.norm(move)
        good &= (miss < 1.5) | drowned

        bend = step.norm(step.slope - last.slope) / step.norm(last.slope)
        ready[index] = good & (bend < 0.5) & (bend * shrink < 0.25 * (1 - shrink))
        fitted = np.log(np.abs(step.slope / last.slope)) / np.log(shrink)[:, None]
        power[index] = np.where(good[:, None], np.nan_to_num(fitted).clip(-3, 1), power[index] / 2)
        surprise = step.norm(rough(step.u - last.u) - move) / step.norm(step.slope) / np.abs(target)
        boldness = np.where(good, np.where(surprise < 0.3, 2, np.where(surprise < 1, 1.3, 1)), 0.4)
        ratio[index] = np.maximum(ratio[index] ** np.where(landing, 1, boldness), 1e-5)
        failures[index] += ~good
        alive[index] = good | (~final & (ratio[index] < 0.995) & (failures[index] < patience))
        state[index[good]], offset[index[good]] = step[good], target[good]
    return state, offset


def _solve_by_descent(system: System, z: ComplexArray) -> tuple[Step, BoolArray]:
    with np.errstate(all="ignore"):
        top, u = system.start(z)
        step, offset = descend(system, partial(float_step, system), u, top, z, 1e-20)
    return step, offset == 0


def solve(
    system: System, z: ComplexArray, guess: ComplexArray | None = None, *, brisk: bool | None = None
) -> tuple[Step, BoolArray]:
    """Solve in floats, from the guess where that works, and tell where a solution was found.

    A brisk solution, the default with a guess, may have slopes with few digits.
    """
    warm = guess is not None
    brisk = warm if brisk is None else brisk
    with np.errstate(all="ignore"):
        if (guess := system.approach(guess, z)) is None:
            return _solve_by_descent(system, z)
        stepper = partial(float_step, system, goal=1e-3 if brisk else 1e-12)
        step, found = land(system, stepper, guess, z, brisk=brisk)
    if (missing := ~found).any():
        step[missing], found[missing] = (solve if warm else _solve_by_descent)(system, z[missing])
    return step, found


def iterate(system: System, u: ComplexArray, z: ComplexArray) -> ComplexArray:
    """Apply u ← u - F, which converges from anywhere in the half-plane, until Newton can go on."""
    for _ in range(200):
        local = system.linearize(u, z)
        u = u - local.residual
        reach = np.abs(local.drift).max(axis=1) * z.imag / 5 + 4 * np.abs(local.noise).max(axis=1)
        if not (np.abs(local.residual).max(axis=1) > reach).any():
            break
    return u
