"""Solutions that lack a few digits in floats: steps with the Jacobian in floats and F in balls.

Among many solutions close together, few need F in balls. Between two of them, F changes by the
integral of its Jacobian. In floats the error of that is in proportion to the distance, so it is
far below the error of F itself.
"""

import numpy as np
from flint import acb

from symrm.exact.state import working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.linear import solve_each, solve_linear
from symrm.numerics.newton.equations import Equations, FirstOrder
from symrm.numerics.newton.step import NewtonStep, as_balls
from symrm.numerics.rounding import ROUNDING

_BITS = 128  # enough for F to keep a float's digits when all of another float's cancel
_AGREEMENT = 5e-12  # relative, of two values of Im S: a twentieth of the promised accuracy
_LONGEST_LAST_STEP = 1e-6  # relative change of Im S whose square is below that agreement
_HOPELESS = 0.01  # a relative change of Im S after which floats cannot even steer the step
_MOST_STEPS = 3


def sharpen(
    equations: Equations, u: ComplexArray, z: acb
) -> tuple[ComplexArray, ComplexArray, acb]:
    """Take one such step at one point. Return the correction, −du/dz and the corrected S."""
    with np.errstate(all="ignore"), working_bits(_BITS):
        local = equations.linearize(u[None], np.array([complex(z)]))
        residual, value = equations.precise(list(as_balls(u)), z)
        sides = np.stack([np.array([residual], complex), local.drift], axis=2)
        move, slope = solve_linear(local.jacobian, sides, local.units(u[None]))[0].T
        return move, slope, value - complex(local.gradient[0] @ move)


def sharp_heights(
    equations: Equations, near: NewtonStep, origin: tuple[float, float], offsets: FloatArray
) -> FloatArray:
    """Return Im S at origin + offsets from solutions in floats, or NaN where they are too rough.

    The origin is the unrounded sum of two floats. All points share the same equations.
    """
    heights, active = np.full(len(offsets), np.nan), np.argsort(np.abs(offsets))
    u, last = near.u[active], near.value.imag[active]
    # A step leaves its length times the error of the Jacobian, which may be as large as that of S.
    # If that is too much, two steps from differently rounded solutions must agree.
    allowed = _AGREEMENT * np.maximum(1, last / near.error.imag[active])
    for _ in range(_MOST_STEPS):
        u, values = _step_together(equations, u, origin, offsets[active])
        change = np.abs(values.imag / last - 1)
        done = (change < allowed) & (change < _LONGEST_LAST_STEP)
        heights[active[done]] = values.imag[done]
        if not (going := ~done & (change < _HOPELESS)).any():
            break
        u, last, active = u[going] * (1 + 4 * ROUNDING), values.imag[going], active[going]
        allowed = np.full(len(u), _AGREEMENT)
    return heights


def _step_together(
    equations: Equations, u: ComplexArray, origin: tuple[float, float], offsets: FloatArray
) -> tuple[ComplexArray, ComplexArray]:
    """Return the new u and S. The points are in order of their distance."""
    nearest, remainder = origin
    x = nearest + (remainder + offsets) + 0j
    slopes = _slopes(equations.linearize(u, x))
    inverses = solve_each(slopes[:, :-1, :-1], np.eye(u.shape[1]) + np.zeros_like(x)[:, None, None])
    # With F and S side by side in `known`, S after the step is a weighted sum of them.
    weights = np.column_stack([-(slopes[:, -1:, :-1] @ inverses)[:, 0], np.ones(len(x))])
    known = np.empty_like(weights)

    def evaluate_in_balls(rows: np.ndarray) -> None:
        with working_bits(_BITS):
            for at in rows:
                point = (acb(nearest) + remainder + offsets[at]).mid()
                residual, value = equations.precise(list(map(acb, u[at])), point)
                known[at] = [*residual, value]

    def carried(start: np.ndarray, stop: np.ndarray) -> ComplexArray:
        """Return F and S at `stop` from their values at `start`, by Simpson's rule."""
        middle = _slopes(equations.linearize((u[start] + u[stop]) / 2, (x[start] + x[stop]) / 2))
        change = np.column_stack([u[stop] - u[start], offsets[stop] - offsets[start]])
        mean = (slopes[start] + 4 * middle + slopes[stop]) / 6
        return known[start] + (mean @ change[..., None])[..., 0]

    # A run of points is halved until Simpson's rule leads from one of its ends to the other.
    low, high = np.array([0]), np.array([len(x) - 1])
    evaluate_in_balls(np.unique([low, high]))
    while (wide := high - low > 1).any():
        # The way back, to the point nearest the origin, is the hardest.
        low, high = low[wide], high[wide]
        found, true = ((weights[low] * f).sum(axis=1) for f in (carried(high, low), known[low]))
        good = np.abs(found.imag / true.imag - 1) < _AGREEMENT
        runs = zip(low[good], high[good], strict=True)
        if inside := [(start, at) for start, stop in runs for at in range(start + 1, stop)]:
            starts, stops = np.transpose(inside)
            known[stops] = carried(starts, stops)
        low, high = low[~good], high[~good]
        evaluate_in_balls(middle := (low + high) // 2)
        low, high = np.append(low, middle), np.append(middle, high)
    moves = (inverses @ known[:, :-1, None])[..., 0]
    return u - moves, (weights * known).sum(axis=1)


def _slopes(local: FirstOrder) -> ComplexArray:
    """Return the derivatives of F and S, in rows, by u and z, in columns."""
    above = np.concatenate([np.asarray(local.jacobian), local.drift[..., None]], axis=2)
    return np.concatenate([above, np.column_stack([local.gradient, local.value_drift])[:, None]], 1)
