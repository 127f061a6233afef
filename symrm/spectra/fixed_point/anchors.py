"""Many solutions close together that lack a few digits in floats, from few residuals in balls.

Between two of them, F changes by the integral of its Jacobian. In floats the error of that is in
proportion to the distance, so it is far below the error of F itself.
"""

import numpy as np
from flint import acb

from symrm.exact.state import working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.linear import solve_each
from symrm.spectra.fixed_point.newton import Step
from symrm.spectra.fixed_point.system import Linearization, System
from symrm.spectra.spectrum import Point

_AGREEMENT = 5e-12


def sharp_heights(system: System, rough: Step, origin: Point, offsets: FloatArray) -> FloatArray:
    """Return Im S at origin + offsets from rough solutions, or NaN where they are too rough."""
    heights, active = np.full(len(offsets), np.nan), np.argsort(np.abs(offsets))
    u, last = rough.u[active], rough.value.imag[active]
    # A step leaves its length times the error of the Jacobian, which may be as large as that of S.
    # If that is too much, two steps from differently rounded solutions must agree.
    allowed = _AGREEMENT * np.maximum(1, last / rough.error.imag[active])
    for _ in range(3):
        u, values = _newton_step(system, u, origin, offsets[active])
        change = np.abs(values.imag / last - 1)
        done = (change < allowed) & (change < 1e-6)
        heights[active[done]] = values.imag[done]
        if not (going := ~done & (change < 0.01)).any():
            break
        u, last, active = u[going] * (1 + 2.0**-51), values.imag[going], active[going]
        allowed = np.full(len(u), _AGREEMENT)
    return heights


def _newton_step(
    system: System, u: ComplexArray, origin: Point, offsets: FloatArray
) -> tuple[ComplexArray, ComplexArray]:
    """Return the new u and S. The points are in order of their distance."""
    nearest, remainder = origin.floats
    x = nearest + (remainder + offsets) + 0j
    slopes = _slopes(system.linearize(u, x))
    inverses = solve_each(slopes[:, :-1, :-1], np.eye(u.shape[1]) + np.zeros_like(x)[:, None, None])
    # With F and S side by side in `known`, S after the step is a weighted sum of them.
    weights = np.column_stack([-(slopes[:, -1:, :-1] @ inverses)[:, 0], np.ones(len(x))])
    known = np.empty_like(weights)

    def anchor(rows: np.ndarray) -> None:
        with working_bits(128):
            for at in rows:
                point = (acb(nearest) + remainder + offsets[at]).mid()
                residual, value = system.precise(list(map(acb, u[at])), point)
                known[at] = [*residual, value]

    def carried(start: np.ndarray, stop: np.ndarray) -> ComplexArray:
        """Return F and S at `stop` from the anchors at `start`, by Simpson's rule."""
        middle = _slopes(system.linearize((u[start] + u[stop]) / 2, (x[start] + x[stop]) / 2))
        change = np.column_stack([u[stop] - u[start], offsets[stop] - offsets[start]])
        mean = (slopes[start] + 4 * middle + slopes[stop]) / 6
        return known[start] + (mean @ change[..., None])[..., 0]

    low, high = np.array([0]), np.array([len(x) - 1])
    anchor(np.unique([low, high]))
    while (wide := high - low > 1).any():
        # The way back, to the point nearest the origin, is the hardest for a run of points.
        low, high = low[wide], high[wide]
        found, true = ((weights[low] * f).sum(axis=1) for f in (carried(high, low), known[low]))
        good = np.abs(found.imag / true.imag - 1) < _AGREEMENT
        runs = zip(low[good], high[good], strict=True)
        if inside := [(start, at) for start, stop in runs for at in range(start + 1, stop)]:
            starts, stops = np.transpose(inside)
            known[stops] = carried(starts, stops)
        low, high = low[~good], high[~good]
        anchor(middle := (low + high) // 2)
        low, high = np.append(low, middle), np.append(middle, high)
    moves = (inverses @ known[:, :-1, None])[..., 0]
    return u - moves, (weights * known).sum(axis=1)


def _slopes(local: Linearization) -> ComplexArray:
    """Return the derivatives of F and S, in rows, by u and z, in columns."""
    assert isinstance(local.jacobian, np.ndarray)
    above = np.concatenate([local.jacobian, local.drift[..., None]], axis=2)
    return np.concatenate([above, np.column_stack([local.gradient, local.value_drift])[:, None]], 1)
