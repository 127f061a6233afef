"""The true branch to any precision: refined from floats, or followed down in balls if they fail."""

import math
from typing import Any

import numpy as np
from flint import acb

from symrm.errors import AccuracyError
from symrm.exact.state import working_bits
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.newton.continuation import descend, solve
from symrm.numerics.newton.corrector import correct_on_branch
from symrm.numerics.newton.equations import HalfPlaneEquations
from symrm.numerics.newton.refinement import BALL_UNKNOWNS, Solution, polish
from symrm.numerics.newton.step import NewtonStep, as_balls, as_floats, ball_step, float_step

_PRECISIONS = 256, 512, 1024, 1900  # half of the last must still be in the range of floats
_FLOAT_RANGE = 1100  # bits; an error is kept as a float, so it cannot show more
# Each pair is a relative error of S, and a size of S times the scale below which it counts as 0.
_FULL_FLOAT = 1e-17, 1e-30  # less than an ulp
_SIMPLE_SOLUTION = 1e-25, 1e-100  # so sharp that the solution is no multiple one
_FAIR_START = 1e-5  # the relative error of u in floats from which refinement converges
_SURE_BRANCH = 1e-12  # and that below which it cannot reach the other solution at an edge
_STAGE, _FLOAT_STAGES = 0.01, 7  # the ratio of heights at which that is checked, and how often
_SAME_SLOPE = 0.1  # relative; those two solutions have opposite slopes
_ARRIVED = 1e-60  # a height, over the scale, at which S would be steady if it had a finite limit
_UNSTEADY = 0.01  # the least exponent of the height that counts as a power
_NO_PART = 1e-9  # a share of an infinite S that is rounding


def follow(
    equations: HalfPlaneEquations, z: acb, precision: int, *guesses: Any
) -> tuple[NewtonStep, float]:
    """Solve at one point in balls, from the first of the guesses that works, if any.

    Return the last solution reached, and how far above z it is.
    """
    BALL_UNKNOWNS.require(equations.unknowns, f"Floats lose all digits near {complex(z):.17g}.")
    point = np.array([z], object)
    with np.errstate(all="ignore"), working_bits(precision):
        for u in (as_balls(np.array([guess])) for guess in guesses if guess is not None):
            step, found = correct_on_branch(equations, u, point, stepper=ball_step)
            if found[0]:
                return step, 0
        (top, u), depth = _lowest_start(equations, as_floats(point)), 2.0 ** -(precision // 2)
        step, offset = descend(equations, as_balls(u), top, point, depth, stepper=ball_step)
    return step, abs(offset[0])


def _lowest_start(
    equations: HalfPlaneEquations, z: ComplexArray
) -> tuple[ComplexArray, ComplexArray]:
    """Return a point on the way down to z and u there, as low as floats go with a fair error."""
    top, u = equations.start(z)
    for _ in range(_FLOAT_STAGES):
        lower = z + (top - z) * _STAGE
        step, (offset,) = descend(equations, u, top, lower, _STAGE)
        if offset or not _has_error_below(step, _FAIR_START):
            break
        top, u = lower, step.u
    return top, u


def solve_roughly(
    equations: HalfPlaneEquations, z: acb, near: NewtonStep | None = None
) -> NewtonStep:
    """Return a solution and its derivatives to the precision of floats, however hard z is."""
    (share, floor), reached = _FULL_FLOAT, math.inf
    for precision in _PRECISIONS:
        step, height = follow(equations, z, precision, near and near.u[0])
        value, error = complex(step.value[0]), step.error[0].real
        if not height and error < share * (abs(value.imag) or abs(value) + floor / equations.scale):
            return step
        if height > _STAGE * reached:  # it is not for lack of digits that the path ends
            break
        reached = height or math.inf
    raise _no_convergence(z)


def solve_precisely(
    equations: HalfPlaneEquations,
    z: acb,
    bits: int,
    near: NewtonStep | None = None,
    hint: list[acb] | None = None,
    floor: float = 0.0,
) -> Solution:
    """Return the solution at z, for Im z >= 0.

    `near` is the one in floats, if it is at hand, and `hint` is one at a point close by.
    """
    if near is None and hint is None:
        step, found = solve(equations, np.array([complex(z)]))
        near = step if found[0] else None
    if near is not None and _has_error_below(near, _FAIR_START):
        solution = polish(equations, list(as_balls(near.u[0])), z, bits, floor=floor)
        if solution is not None and _stayed_on_branch(equations, solution, z, near):
            return solution
    share, least = _SIMPLE_SOLUTION
    for precision in _PRECISIONS:
        step, height = follow(equations, z, precision, hint, near and near.u[0])
        u, value = list(step.u[0]), step.value[0]
        size, change = abs(complex(value)), height * abs(step.derivative[0])
        if not height and step.error[0].real < share * size + least / equations.scale:
            solution = polish(equations, u, z, bits)
            if solution is not None and solution.value.imag >= 0:
                return solution
        # If S − S(z) goes like heightᵖ, it is `change`/p. This allows for p down to 1/4.
        error = 4 * (change + step.error[0].real)
        if error < size * 2.0 ** -min(bits, _FLOAT_RANGE):
            return Solution(u, value if value.imag > error else acb(value.real), regular=False)
        if height and height < _ARRIVED * equations.scale and change > _UNSTEADY * size:
            # S itself behaves like a power of the height: it vanishes, or it is infinite.
            limit = acb(0) if size * equations.scale < 1 else _infinite(complex(value))
            return Solution(u, limit, regular=False)
    raise _no_convergence(z)


def _has_error_below(step: NewtonStep, share: float) -> bool:
    return bool(step.norm(step.u_error)[0] < share * step.norm(step.u)[0])


def _stayed_on_branch(
    equations: HalfPlaneEquations, solution: Solution, z: acb, near: NewtonStep
) -> bool:
    """Beside an edge, a float solution can be refined into its unstable twin."""
    if solution.value.imag != 0 or _has_error_below(near, _SURE_BRANCH):
        return bool(solution.value.imag >= 0)
    with np.errstate(all="ignore"):
        step = float_step(equations, np.array([solution.u], complex), np.array([z], complex))
        steady = step.norm(step.slope - near.slope) < _SAME_SLOPE * step.norm(near.slope)
    return bool(steady[0])


def _no_convergence(z: acb) -> AccuracyError:
    return AccuracyError(
        f"The transform was needed at {complex(z):.17g}, but Newton's method did not converge "
        "there to the digits asked for. The point may be a singular one of the law."
    )


def _infinite(direction: complex) -> acb:
    size = abs(direction)
    re, im = (
        math.copysign(math.inf, part) if abs(part) > _NO_PART * size else 0
        for part in (direction.real, direction.imag)
    )
    return acb(re, im)
