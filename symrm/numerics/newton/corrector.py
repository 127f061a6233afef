"""The corrector: Newton steps from a guess until they converge, and the test of the branch."""

import numpy as np
from flint import acb

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.newton.equations import Equations, HalfPlaneEquations
from symrm.numerics.newton.step import (
    FEW_UNKNOWNS,
    NewtonStep,
    Numbers,
    Stepper,
    as_floats,
    float_step,
)
from symrm.numerics.rounding import ROUNDING

_MOST_STEPS = 30  # convergence from a fair guess takes under ten
_CONTRACTION = 0.8  # a step longer than this share of the last one is a setback
# A step of this many error bounds is rounding: the first always, the second after a setback.
_WITHIN_NOISE, _WITHIN_NOISE_IF_STUCK = 4, 1000
_INDISTINCT = 8  # error bounds within which an imaginary part cannot be told from 0

# Near a hard edge several unknowns follow a narrow *valley* of |F|: a step along it is long, and
# is followed by short ones back into it. Only the long ones have to shrink, by this factor.
_VALLEY_CONTRACTION = 0.4
_STEADY_SLOPE = 1e-4  # relative change of du/dz, which beside the valley is never steady
_WELL_CONDITIONED = 1e-10  # relative error of u below which there is no valley
_LOGARITHMIC = 1e-7, 0.5  # relative steps for which the logarithm matters, and is safe

_SHORT_STEP = 3e-9  # relative; what a step leaves is its square, which is then below an ulp
_SHORT_STEP_ERROR = 1e-9  # the relative error of u up to which that can be relied on
_ROUGHLY_STEADY_SLOPE = 0.1  # enough to turn a slack in z into one in u
_SLOPE_ERROR = 1e-7  # relative; in a gap, smaller entries of du/dz may have either sign
_SLOPE_OVER_U = 1e5  # unless u is this much sharper still
_MANY_UNKNOWNS = 100  # past this, the probes leave some entries of the error bound too small


def correct(
    equations: Equations,
    u: Numbers,
    z: Numbers,
    slack: FloatArray | None = None,
    *,
    stepper: Stepper = float_step,
    steps: int = _MOST_STEPS,
    valleys: bool = True,
    confirm: bool = True,
) -> tuple[NewtonStep, BoolArray]:
    """Iterate while the corrections shrink, and tell where they converged.

    That is, down to the rounding errors, or to what moving z by `slack` would do. Without
    `confirm`, a short step is not followed by another, which leaves the slopes with fewer digits.
    """
    valleys &= u.shape[1] > 1
    result = step = stepper(equations, u, z)
    converged = np.zeros(len(z), bool)
    active = np.arange(len(z))
    previous = np.full(len(z), np.inf)
    weights = step.weights.copy()
    longest = step.norm(as_floats(u)) * valleys
    slope = np.zeros_like(step.slope)
    for remaining in range(steps - 1, -1, -1):
        moved = np.abs(step.correction)
        size = (moved / weights[active]).max(axis=1)
        excess = (moved / step.u_error).max(axis=1)
        setback = ~(size < _CONTRACTION * previous)
        done = excess <= np.where(setback, _WITHIN_NOISE_IF_STUCK, _WITHIN_NOISE)
        stalled = setback & ~(size < _VALLEY_CONTRACTION * longest[active])
        longest[active[setback]] = size[setback]
        speed = step.norm(step.slope)
        change = step.norm(step.slope - slope) / speed if valleys else np.zeros(len(size))
        if valleys:
            is_sharp = step.norm(step.u_error) < _WELL_CONDITIONED * step.norm(as_floats(u))
            done &= setback | (change < _STEADY_SLOPE) | is_sharp
        if not confirm and u.shape[1] > FEW_UNKNOWNS:
            length = step.norm(step.u)
            is_short = step.norm(moved) < _SHORT_STEP * length
            done |= is_short & (step.norm(step.u_error) < _SHORT_STEP_ERROR * length)
        if slack is not None:
            done |= (step.norm(moved) <= slack[active] * speed) & (change < _ROUGHLY_STEADY_SLOPE)
        if (noisy := done & setback & (excess > _WITHIN_NOISE)).any():  # more than the bound says
            result.error[active[noisy]] *= excess[noisy]
        converged[active] = done & np.isfinite(step.derivative)
        going = ~(done | stalled)
        if not (remaining and going.any()):
            break
        active, previous, slope = active[going], size[going], step.slope[going]
        u = _in_logarithms(step.u[going], step.correction[going]) if valleys else step.u[going]
        result[active] = step = stepper(equations.take(active), u, z[active])
    return result, converged


def _in_logarithms(u: Numbers, correction: ComplexArray) -> Numbers:
    """Redo the step v ← v − c as v ← v·exp(−c/v): in the logarithms, a valley is straight."""
    before = as_floats(u) + correction
    share = np.nan_to_num(correction / before)
    least, most = _LOGARITHMIC
    bend = np.where(np.abs(share) < most, before * (np.expm1(-share) + share), 0)
    return u + bend * (np.abs(share) > least)


def correct_on_branch(
    equations: HalfPlaneEquations,
    u: Numbers,
    z: Numbers,
    slack: FloatArray | None = None,
    *,
    stepper: Stepper = float_step,
    confirm: bool = True,
) -> tuple[NewtonStep, BoolArray]:
    """Correct a guess, and tell where that gave the true solution."""
    step, converged = correct(equations, u, z, slack, stepper=stepper, confirm=confirm)
    _settle_on_axis(equations, stepper, step, z, converged)
    converged &= _on_true_branch(equations, step)
    return step, converged & equations.is_allowed(as_floats(step.value), as_floats(z))


def _real_part(numbers: Numbers) -> Numbers:
    if numbers.dtype == object:
        return np.frompyfunc(lambda ball: acb(ball.real), 1, 1)(numbers)
    return numbers.real.astype(complex)


def _seems_real(step: NewtonStep) -> BoolArray:
    """Tell where the solution cannot be told from a real one."""
    heights = np.abs(as_floats(step.u).imag)
    if heights.shape[1] > _MANY_UNKNOWNS:
        return step.norm(heights) <= _INDISTINCT * step.norm(step.u_error)
    return np.all(heights <= _INDISTINCT * step.u_error, axis=1)


def _on_true_branch(equations: HalfPlaneEquations, step: NewtonStep) -> BoolArray:
    """Ask for Im u ≥ 0, or for du/dz ≥ 0: a real solution must enter the half-plane when z does."""
    real = _seems_real(step)[:, None]
    direction = np.where(real, step.slope.real, as_floats(step.u).imag)
    height_error = _INDISTINCT * step.u_error + np.abs(step.correction) / 2
    return equations.is_positive(direction, np.where(real, _slope_error(step), height_error))


def has_definite_slope(equations: HalfPlaneEquations, u: ComplexArray, x: FloatArray) -> BoolArray:
    """Tell where du/dx ≥ 0 or du/dx ≤ 0, as it is on the two branches that meet at a true edge."""
    step = float_step(equations, u, x + 0j)
    slope, error = step.slope.real, _slope_error(step)
    return equations.is_positive(slope, error) | equations.is_positive(-slope, error)


def _slope_error(step: NewtonStep) -> FloatArray:
    share = np.full(len(step.u), _SLOPE_ERROR)
    if step.u.shape[1] <= _MANY_UNKNOWNS:  # then the slope comes from elimination
        error = step.norm(step.u_error + np.abs(step.correction)) / step.norm(as_floats(step.u))
        share = np.fmin(share, _SLOPE_OVER_U * np.maximum(error, ROUNDING))
    return (share * step.norm(step.slope))[:, None] * step.weights


def _settle_on_axis(
    equations: Equations, stepper: Stepper, step: NewtonStep, z: Numbers, converged: BoolArray
) -> None:
    """Make solutions in gaps exactly real, and give tiny imaginary parts their own digits."""
    on_axis = converged & (as_floats(z).imag == 0)
    if (mirrored := on_axis & (as_floats(step.value).imag < 0)).any():
        for field in step.u, step.value, step.slope, step.derivative:
            field[mirrored] = 2 * _real_part(field[mirrored]) - field[mirrored]
        # Where a transform is continued across the axis, the mirror image need be no solution.
        if (rows := np.flatnonzero(mirrored & ~_seems_real(step))).size:
            own = equations.take(rows)
            step[rows], converged[rows] = correct(own, step.u[rows], z[rows], stepper=stepper)
            on_axis &= converged
    inexact = as_floats(step.u).imag.any(axis=1) | step.correction.imag.any(axis=1)
    index = np.flatnonzero(on_axis & inexact & _seems_real(step))
    if not index.size:
        return
    real = _real_part(step.u[index])
    trial, good = correct(
        equations.take(index), real, z[index], stepper=stepper, steps=3, valleys=False
    )
    step[index[good]] = trial[good]
    unsettled = index[~good]
    step.error[unsettled] += 1j * np.abs(as_floats(step.value[unsettled]).imag)
    # Far out in the tail of a bulk, Im u is tiny but not 0. Its equation is then linear: one step
    # solves it, and a second one measures the error.
    index = index[good & (as_floats(trial.value).imag != 0)]
    for _ in range(2 if index.size else 0):
        u, before = step.u[index], as_floats(step.value[index])
        u = np.where(as_floats(u).imag.sum(axis=1, keepdims=True) < 0, 2 * _real_part(u) - u, u)
        step[index] = trial = stepper(equations.take(index), u, z[index])
        change = np.abs(as_floats(trial.value).imag) - np.abs(before.imag)
        step.error[index] += 1j * np.abs(change) / 4
        converged[index] &= np.all(np.abs(trial.correction) <= _INDISTINCT * trial.u_error, axis=1)
