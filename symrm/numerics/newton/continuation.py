"""Predictor and corrector: the true solution is followed from high above the axis down to z.

Near a singular point, u behaves like a power of the offset h from z. So each step multiplies h by
a ratio, and the predictor integrates du/dz ∝ hᵖ with p fitted to the last two slopes.
"""

from functools import partial

import numpy as np

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import RESIDUAL_GOAL
from symrm.numerics.newton.corrector import correct_on_branch
from symrm.numerics.newton.equations import Equations, HalfPlaneEquations
from symrm.numerics.newton.step import NewtonStep, Numbers, Stepper, as_floats, float_step

_FIRST_RATIO = 0.3  # of one offset to the last
_LEAST_RATIO = 1e-5  # a longer step could not be checked against its prediction
_GREATEST_RATIO = 0.995  # a path that needs shorter steps is given up
_MOST_STEPS = 600
_MOST_FAILURES = 20, 50  # on one path in floats, and in balls, which are the last resort
_FIRST_SLACK, _SLACK = 0.05, 0.1  # on the way, u may be that of a point this share of h away
_CLOSE = 0.1  # an offset of this share of Im z is crossed in one step
_POWERS = -3, 1  # the range of p: from a double pole of u to a point where it is flat
_OFF_THE_POLE = 1.000001  # for 1, so that ∫ hᵖ dh has one formula at p = −1 too
_PURE_POWER = 0.3  # how closely h·u′/u must match p + 1 for u itself to count as a power of h
_WORST_MISS = 1.5  # a correction this much longer than the prediction has jumped to another path
# Where no test tells the branch, a correction must be less than moving z by this share of its new
# offset would cause, and in the last step less than the next share of the prediction.
_SURE, _SURE_MISS = 0.25, 0.1
_CAUTION = 6  # and the next step is chosen as if the surprise had been so many times larger
_STRAIGHT = 0.5, 0.25  # relative changes of du/dz, in the last step and in what is left of the path
# The ratio is raised to a power: after a failure, and by how far off the prediction was.
_RETREAT, _SURPRISES, _BOLDNESS = 0.4, np.array([0.3, 1]), np.array([2, 1.3, 1])
_ALMOST = 0.1  # of its height: a path that ends below this would end there from any start
_FLOAT_DEPTH = 1e-20  # relative offsets this small no longer change z
_UNCONFIRMED_GOAL = 1e-3  # for an iterative solve, when the slopes need few digits
_MOST_SWEEPS = 200  # of the plain iteration, which converges quickly high above the axis


def solve(
    equations: HalfPlaneEquations,
    z: ComplexArray,
    guess: ComplexArray | None = None,
    *,
    confirm: bool | None = None,
) -> tuple[NewtonStep, BoolArray]:
    """Solve in floats, from the guess where that works, and tell where a solution was found.

    `confirm` is as in `correct`; it is the default unless there is a guess.
    """
    warm = guess is not None
    confirm = not warm if confirm is None else confirm
    with np.errstate(all="ignore"):
        if (guess := equations.approach(guess, z)) is None:
            return _solve_from_above(equations, z)
        stepper = partial(float_step, goal=RESIDUAL_GOAL if confirm else _UNCONFIRMED_GOAL)
        step, found = correct_on_branch(equations, guess, z, stepper=stepper, confirm=confirm)
    if (missing := ~found).any():
        again = solve if warm else _solve_from_above
        step[missing], found[missing] = again(equations.take(missing), z[missing])
    return step, found


def try_guess(
    equations: HalfPlaneEquations,
    z: ComplexArray,
    guess: ComplexArray,
    goal: float = _UNCONFIRMED_GOAL,
) -> tuple[NewtonStep, BoolArray]:
    """Solve from a guess alone, with no second try where it fails. `goal` is `float_step`'s."""
    with np.errstate(all="ignore"):
        stepper = partial(float_step, goal=goal)
        start = _approached(equations, guess, z)
        return correct_on_branch(equations, start, z, stepper=stepper, confirm=False)


def solve_near(
    equations: HalfPlaneEquations, z: ComplexArray, guess: ComplexArray, reach: FloatArray
) -> tuple[NewtonStep, BoolArray]:
    """Solve from a guess that comes from solutions within `reach` of z.

    Where it fails, it is mostly still fair at that height, from which the way down is short.
    """
    step, found = try_guess(equations, z, guess)
    with np.errstate(all="ignore"):
        if (rows := np.flatnonzero(~found)).size:
            own, top = equations.take(rows), z[rows] + 1j * reach[rows]
            start = _approached(own, guess[rows], top)
            step[rows], offset = descend(own, start, top, z[rows], _FLOAT_DEPTH)
            found[rows] = (offset == 0) & np.isfinite(step.value[rows])
            rows = rows[np.abs(offset) > _ALMOST * reach[rows]]
    if rows.size:
        step[rows], found[rows] = solve(equations.take(rows), z[rows])
    return step, found


def _approached(
    equations: HalfPlaneEquations, guess: ComplexArray, z: ComplexArray
) -> ComplexArray:
    better = equations.approach(guess, z)
    return guess if better is None else better


def _solve_from_above(
    equations: HalfPlaneEquations, z: ComplexArray
) -> tuple[NewtonStep, BoolArray]:
    with np.errstate(all="ignore"):
        top, u = equations.start(z)
        step, offset = descend(equations, u, top, z, _FLOAT_DEPTH)
    return step, offset == 0


def descend(
    equations: HalfPlaneEquations,
    u: Numbers,
    top: ComplexArray,
    z: Numbers,
    depth: float,
    *,
    stepper: Stepper = float_step,
) -> tuple[NewtonStep, ComplexArray]:
    """Follow the solutions u at `top` along straight lines to z.

    Return the last solutions reached and their offsets from z, which are 0 on arrival. A point
    where the solution is singular is approached to within `depth` times its own size.
    """
    goal, correct = as_floats(z), partial(correct_on_branch, stepper=stepper)
    offset = top - goal
    state, alive = correct(equations, u, z + offset, _FIRST_SLACK * top.imag)
    floor = depth * np.where(goal == 0, equations.scale, np.abs(goal))
    ratio, power = np.full(len(z), _FIRST_RATIO), np.zeros(u.shape)
    ready = np.abs(offset) < _CLOSE * goal.imag  # to try the rest of the path in one step
    failures, patience = np.zeros(len(z)), _MOST_FAILURES[u.dtype == object]
    for _ in range(_MOST_STEPS):
        index = np.flatnonzero(alive & (offset != 0))
        if not index.size:
            break
        last, distance = state[index], np.abs(offset[index])
        in_noise = last.norm(last.u_error) > distance * last.norm(last.slope)
        final = in_noise | (distance < floor[index])
        arriving = ready[index] | final
        shrink = np.where(arriving, 0, ratio[index])
        move = predicted_move(as_floats(last.u), last.slope, offset[index], shrink, power[index])
        target = offset[index] * shrink
        step, good = correct(
            equations.take(index), last.u + move, z[index] + target, _SLACK * np.abs(target)
        )
        miss = step.norm(as_floats(step.u - last.u) - move)
        surprise = miss / step.norm(step.slope) / np.abs(target)
        is_near = miss / step.norm(move) < _WORST_MISS
        if not equations.tests_branch:
            is_near &= np.where(arriving, miss / step.norm(move) < _SURE_MISS, surprise < _SURE)
            surprise *= _CAUTION
        good &= is_near | in_noise

        bend = step.norm(step.slope - last.slope) / step.norm(last.slope)
        ready[index] = good & (bend < _STRAIGHT[0]) & (bend * shrink < _STRAIGHT[1] * (1 - shrink))
        fitted = fitted_power(last.slope, step.slope, shrink)
        doubted = power[index] / np.where(arriving, 1, 2)[:, None]  # a last step uses no power
        power[index] = np.where(good[:, None], fitted, doubted)
        boldness = np.where(good, _BOLDNESS[_SURPRISES.searchsorted(surprise, "right")], _RETREAT)
        ratio[index] = np.maximum(ratio[index] ** np.where(arriving, 1, boldness), _LEAST_RATIO)
        failures[index] += ~good
        hopeful = (ratio[index] < _GREATEST_RATIO) & (failures[index] < patience)
        alive[index] = good | (~final & hopeful)
        state[index[good]], offset[index[good]] = step[good], target[good]
    return state, offset


def fitted_power(before: ComplexArray, after: ComplexArray, shrink: FloatArray) -> FloatArray:
    """Return p from the slopes du/dz ∝ hᵖ before and after h was multiplied by `shrink`."""
    return np.nan_to_num(np.log(np.abs(after / before)) / np.log(shrink)[:, None]).clip(*_POWERS)


def predicted_move(
    u: ComplexArray,
    slope: ComplexArray,
    offset: ComplexArray,
    shrink: FloatArray,
    power: FloatArray,
) -> ComplexArray:
    """Return the change of u as h becomes s·h, which is h·u′·(sᵖ⁺¹ − 1)/(p + 1).

    The step to h = 0 is along the tangent. An unknown that is itself a power of h is scaled, so
    that it keeps its relative accuracy as it vanishes.
    """
    shrink, tangent = shrink[:, None], slope * offset[:, None]
    order = np.where(shrink == 0, 1, power + _OFF_THE_POLE)
    exponent = tangent / u
    is_power = (np.abs(exponent - order) < _PURE_POWER * np.abs(order)) & (shrink != 0)
    return np.where(is_power, u * (shrink**exponent - 1), tangent * (shrink**order - 1) / order)


def iterate(equations: Equations, u: ComplexArray, z: ComplexArray) -> ComplexArray:
    """Apply u ← u − F, which converges from anywhere in the half-plane, until Newton can go on.

    That is, until F is what moving z by a fifth of its height would cause, or is rounding.
    """
    for _ in range(_MOST_SWEEPS):
        local = equations.linearize(u, z)
        u = u - local.residual
        reach = np.abs(local.drift).max(axis=1) * z.imag / 5 + 4 * np.abs(local.noise).max(axis=1)
        if not (np.abs(local.residual).max(axis=1) > reach).any():
            break
    return u
