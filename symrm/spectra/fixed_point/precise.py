"""Solutions to any precision: refined from floats, or followed down in balls where floats fail."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from flint import acb, acb_mat, arb

from symrm.errors import AccuracyError
from symrm.exact.size_limits import Limit
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.linear import solve_linear
from symrm.spectra.fixed_point.newton import (
    Numbers,
    Step,
    descend,
    float_step,
    land,
    rough,
    solve,
)
from symrm.spectra.fixed_point.system import Equations, System

Solver = Callable[[list[acb]], list[acb]]

BALL_UNKNOWNS = Limit("ball_unknowns", 50, "number of unknowns in a solution without floats")

_PRECISIONS = 256, 512, 1024, 1900  # half of the last must still be in the range of floats


class Solution(NamedTuple):
    """The unknowns and S at one point. At a singular point S is the limit from above."""

    u: list[acb]
    value: acb
    regular: bool = True


def _largest(balls: Sequence[acb | arb]) -> arb:
    return max(abs(ball).mid() for ball in balls)


def _size(balls: Sequence[acb | arb]) -> arb:
    return arb(1) if (largest := _largest(balls)) == 0 else largest


def _units(u: Sequence[acb]) -> list[arb]:
    """Return the size of each unknown, with a floor for those that happen to vanish."""
    floor = _size(u) * arb((1, -current_bits() // 4))
    return [(abs(entry) + floor).mid() for entry in u]


def _differences(
    equations: Equations, u: list[acb], z: acb, residual: list[acb], value: acb
) -> tuple[acb_mat, list[acb]]:
    """Return ∂F/∂u and ∂S/∂u to half the current precision."""
    columns, gradient = [], []
    for index, unit in enumerate(_units(u)):
        shift = unit * arb((1, -current_bits() // 2))
        moved, moved_value = equations.precise([*u[:index], u[index] + shift, *u[index + 1 :]], z)
        columns.append([((a - b) / shift).mid() for a, b in zip(moved, residual, strict=True)])
        gradient.append(((moved_value - value) / shift).mid())
    return acb_mat(columns).transpose(), gradient


def _ball_solver(jacobian: acb_mat) -> Solver:
    def apply(side: list[acb]) -> list[acb]:
        column = acb_mat([[entry.mid()] for entry in side])
        return jacobian.solve(column, nonstop=True, algorithm="approx").entries()

    return apply


def _float_solver(equations: Equations, u: ComplexArray, z: ComplexArray) -> Solver:
    local = equations.linearize(u, z)
    jacobian, units = local.jacobian, local.units(u)

    def apply(side: list[acb]) -> list[acb]:
        # Each part is scaled into the range of floats on its own: one may be far the smaller.
        halves = [entry.real for entry in side], [entry.imag for entry in side]
        sizes = [_size(half) for half in halves]
        columns = [
            [float(x / size) for x in half] for half, size in zip(halves, sizes, strict=True)
        ]
        solved = solve_linear(jacobian, np.transpose(columns)[None] + 0j, units)[0].tolist()
        return [acb(re) * sizes[0] + acb(im) * acb(0, sizes[1]) for re, im in solved]

    return apply


def _is_sharp(value: acb, error: acb, bits: int, imaginary: bool, floor: float) -> bool:
    share, value = arb((1, -bits)), value if abs(value) > floor else acb(floor, floor)
    return bool(abs(error).upper() <= share * abs(value.mid())) and (
        not imaginary or bool(abs(error.imag).upper() <= share * abs(value.imag.mid()))
    )


def polish(
    equations: Equations,
    u: list[acb],
    z: acb,
    bits: int,
    *,
    imaginary: bool = True,
    floor: float = 0.0,
) -> Solution | None:
    """Refine a solution until S has this many bits; None if it is no simple one close by.

    With `imaginary`, Im S must have them by itself; an S below `floor` counts as that large.
    The Jacobian in floats serves for as long as
    that is cheaper than a new one.
    """
    is_sharp = partial(_is_sharp, bits=bits, imaginary=imaginary, floor=floor)
    with np.errstate(all="ignore"):
        solver = _float_solver(equations, np.array([u], complex), np.array([z], complex))
        for guard in 64, 256, 1200:
            with working_bits(bits + guard):
                u, value, error, solver = _iterate(equations, u, z, bits, solver, is_sharp)
                if error is None:
                    return None
                if is_sharp(value, error):
                    return Solution(u, value.mid())
    # What is still lost in the rounding here, as S(0) of a symmetric law is, is below all floats.
    return Solution(u, acb(0)) if abs(value) < arb((1, -bits - 1100)) else None


def sharpen(
    equations: Equations, u: ComplexArray, z: acb
) -> tuple[ComplexArray, ComplexArray, acb]:
    """Take a Newton step from floats with F in balls.

    Return the correction, -du/dz and the corrected S.
    """
    with np.errstate(all="ignore"), working_bits(128):
        local = equations.linearize(u[None], np.array([complex(z)]))
        residual, value = equations.precise(list(_balls(u)), z)
        sides = np.stack([np.array([residual], complex), local.drift], axis=2)
        move, slope = solve_linear(local.jacobian, sides, local.units(u[None]))[0].T
        return move, slope, value - complex(local.gradient[0] @ move)


def _iterate(
    equations: Equations,
    u: list[acb],
    z: acb,
    bits: int,
    solver: Solver,
    is_sharp: Callable[[acb, acb], bool],
) -> tuple[list[acb], acb, acb | None, Solver]:
    """Iterate until S is sharp or the current precision is used up; no error means failure."""
    precision, floor = current_bits(), _size(u) / 10_000
    units = [(abs(entry) + floor).mid() for entry in u]
    last_size, last_value, setbacks = None, acb(0), 0
    for _ in range(60 + precision // 8):
        residual, value = equations.precise(u, z)
        correction = solver(residual)
        size = _largest([entry / unit for entry, unit in zip(correction, units, strict=True)])
        error = value - value.mid()
        if size == 0:
            return u, value, error, solver
        rate = size / last_size if last_size is not None else None
        if rate is not None and size.is_finite():
            # The rate is that of the largest parts, and says nothing of a tiny Im S.
            is_flat = 0 < abs(value.imag) * 10**6 < abs(value.real)
            error += (value - last_value).mid() * (1 if is_flat else (4 * rate).min(arb(1)))
            if size < arb((1, -bits)) and is_sharp(value, error):
                return u, value, error, solver
            if not rate < 0.5 and size < arb((1, -precision // 2)):
                return u, value, error, solver
        if not size.is_finite() or (rate is not None and _is_slow(size, rate, bits, len(u))):
            setbacks += rate is None or not rate < 0.5
            if setbacks > 2 or not value.is_finite() or len(u) > BALL_UNKNOWNS.value:
                break
            solver = _ball_solver(_differences(equations, u, z, residual, value)[0])
            correction = solver(residual)
        u = [(entry - move).mid() for entry, move in zip(u, correction, strict=True)]
        last_size, last_value = size if size.is_finite() else None, value
    return u, value, None, solver


def _is_slow(size: arb, rate: arb, bits: int, unknowns: int) -> bool:
    """Tell whether going on at this rate costs more than a new Jacobian."""
    if not rate < 0.01:
        return True
    return float((size.log() + bits * math.log(2)) / -rate.log()) > 2 * unknowns + 4


def _ball_step(system: System, u: Numbers, z: Numbers) -> Step:
    """Take one Newton step at one point, trusting half of the current precision."""
    point, unknowns = z[0].mid(), [entry.mid() for entry in u[0]]
    noise = 2.0 ** -(current_bits() // 2)
    residual, value = system.precise(unknowns, point)
    jacobian, gradient = _differences(system, unknowns, point, residual, value)
    shift = noise * (abs(complex(point)) or noise * system.scale)
    moved, moved_value = system.precise(unknowns, point + shift)
    weights = noise * np.array(_units(unknowns), float)
    signs = np.resize([1, -1, -1], len(weights))
    sides = [
        [a.mid(), ((b - a) / shift).mid(), acb(probe)]
        for a, b, probe in zip(residual, moved, (weights * signs).tolist(), strict=True)
    ]
    solved = jacobian.solve(acb_mat(sides), nonstop=True, algorithm="approx")
    moves, changes = np.array(solved.tolist(), object), (acb_mat([gradient]) * solved).entries()
    error = sum(abs(complex(ball)) for ball in (changes[0], changes[2], noise * value))
    return Step(
        u=u - moves[:, 0],
        value=np.array([(value - changes[0]).mid()], object),
        correction=rough(moves[None, :, 0]),
        slope=-rough(moves[None, :, 1]),
        derivative=np.array([complex((moved_value - value) / shift - changes[1])]),
        u_error=np.abs(rough(moves[None, :, 2])) + weights,
        error=np.array([error * (1 + 1j)]),
        weights=weights[None],
    )


def _balls(values: ComplexArray) -> Numbers:
    return np.frompyfunc(acb, 1, 1)(values)


def follow(system: System, z: acb, precision: int, *guesses: Any) -> tuple[Step, float]:
    """Solve at one point in balls, from the first of the guesses that works, if any.

    Return the last solution reached, and how far above z it is.
    """
    BALL_UNKNOWNS.require(system.unknowns, f"Floats lose all digits near {complex(z):.17g}.")
    stepper = partial(_ball_step, system)
    point = np.array([z], object)
    with np.errstate(all="ignore"), working_bits(precision):
        for guess in (guess for guess in guesses if guess is not None):
            step, found = land(system, stepper, _balls(np.array([guess])), point)
            if found[0]:
                return step, 0
        top, u = system.start(rough(point))
        step, offset = descend(system, stepper, _balls(u), top, point, 2.0 ** -(precision // 2))
    return step, abs(offset[0])


def solve_roughly(system: System, z: acb, near: Step | None = None) -> Step:
    """Return a solution and its derivatives to the precision of floats, however hard z is."""
    for precision in _PRECISIONS:
        step, height = follow(system, z, precision, near and near.u[0])
        value, error = complex(step.value[0]), step.error[0].real
        if not height and error < 1e-17 * (abs(value.imag) or abs(value) + 1e-30 / system.scale):
            return step
    raise _no_convergence(z)


def solve_precisely(
    system: System,
    z: acb,
    bits: int,
    near: Step | None = None,
    hint: list[acb] | None = None,
    floor: float = 0.0,
) -> Solution:
    """Return the solution at z, for Im z >= 0.

    `near` is the one in floats, if it is at hand, and `hint` is one at a point close by.
    """
    if near is None and hint is None:
        step, found = solve(system, np.array([complex(z)]))
        near = step if found[0] else None
    if near is not None and near.norm(near.u_error)[0] < 1e-5 * near.norm(near.u)[0]:
        solution = polish(system, list(_balls(near.u[0])), z, bits, floor=floor)
        if solution is not None and _stayed_on_branch(system, solution, z, near):
            return solution
    for precision in _PRECISIONS:
        step, height = follow(system, z, precision, hint, near and near.u[0])
        u, value = list(step.u[0]), step.value[0]
        size, change = abs(complex(value)), height * abs(step.derivative[0])
        if not height and step.error[0].real < 1e-25 * size + 1e-100 / system.scale:
            solution = polish(system, u, z, bits)
            if solution is not None and solution.value.imag >= 0:
                return solution
        doubt = 4 * (change + step.error[0].real)
        if doubt < size * 2.0 ** -min(bits, 1100):
            return Solution(u, value if value.imag > doubt else acb(value.real), regular=False)
        if height and height < 1e-60 * system.scale and change > size / 100:
            # S behaves like a power of the height: it vanishes, or it is infinite.
            limit = acb(0) if size * system.scale < 1 else _infinite(complex(value))
            return Solution(u, limit, regular=False)
    raise _no_convergence(z)


def _stayed_on_branch(system: System, solution: Solution, z: acb, near: Step) -> bool:
    """Beside a fold, a float solution can be refined into its unstable twin."""
    if solution.value.imag != 0 or near.norm(near.u_error)[0] < 1e-12 * near.norm(near.u)[0]:
        return bool(solution.value.imag >= 0)
    with np.errstate(all="ignore"):
        step = float_step(system, np.array([solution.u], complex), np.array([z], complex))
        steady = step.norm(step.slope - near.slope) < 0.1 * step.norm(near.slope)
    return bool(steady[0])


def _no_convergence(z: acb) -> AccuracyError:
    return AccuracyError(
        f"The transform was needed at {complex(z):.17g}, but Newton's method did not converge "
        "there to the digits asked for. The point may be a singular one of the law."
    )


def _infinite(direction: complex) -> acb:
    size = abs(direction)
    re, im = (
        math.copysign(math.inf, part) if abs(part) > 1e-9 * size else 0
        for part in (direction.real, direction.imag)
    )
    return acb(re, im)
