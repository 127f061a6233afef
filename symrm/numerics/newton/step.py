"""One Newton step u ← u − J⁻¹F, where J = ∂F/∂u, in floats or in balls.

The same solve gives du/dz = −J⁻¹ ∂F/∂z, and J⁻¹ applied to the rounding errors of F, which says
how many digits u and S can have.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from flint import acb, acb_mat, arb
from numpy.typing import NDArray

from symrm.exact.budgets import spend_steps
from symrm.exact.state import current_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.linear import RESIDUAL_GOAL, solve_linear
from symrm.numerics.newton.equations import Equations, HalfPlaneEquations
from symrm.numerics.rounding import ROUNDING, parts
from symrm.progress import progress

#: Complex floats, or `acb` objects.
Numbers = NDArray[Any]

#: Up to this many unknowns, the rounding error of each equation is followed on its own.
FEW_UNKNOWNS = 3
_PROBES, _PROBE_SIZE = 3, 0.4  # otherwise these random patterns stand in; together, about one error
_WORK_BYTES = 2**22  # of one stack of Jacobians, which then stays in the cache
_KRYLOV_VECTORS = 40  # about as many as an operator needs, in place of its matrix
_ARROW_VECTORS = 12  # and an arrow, with its right-hand sides
# For budgets: so many points cost as much as NumPy's overhead, and F in balls as so many steps.
_POINTS_PER_STEP, _STEPS_PER_RESIDUAL = 30, 3

# The relative residuals that an iterative solve may leave.
_GAP_SLOPE_GOAL = 1e-8  # in a gap, the signs in du/dz tell the branch
_STEP_LEFTOVER = 0.01  # of the step, in units of the noise of F: more accuracy would be lost in it
_NOISE_GOAL = 0.2  # an error bound needs no second digit
_MOST_LEFTOVER = 1e4  # in the same units; a step that leaves more is followed by another anyway


@dataclass
class NewtonStep:
    """The outcome of one Newton step at each of n points."""

    u: Numbers  # after the correction
    value: Numbers  # S, after the correction
    correction: ComplexArray
    slope: ComplexArray  # du/dz
    derivative: ComplexArray  # dS/dz
    u_error: FloatArray  # what rounding alone does to u
    error: ComplexArray  # of the two parts of S, from rounding alone
    weights: FloatArray  # units in which the unknowns can be compared

    def __getitem__(self, index: Any) -> "NewtonStep":
        return NewtonStep(*(field[index] for field in vars(self).values()))

    def __setitem__(self, index: Any, other: "NewtonStep") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[index] = theirs

    @staticmethod
    def join(steps: list["NewtonStep"]) -> "NewtonStep":
        fields = zip(*(vars(step).values() for step in steps), strict=True)
        return steps[0] if len(steps) == 1 else NewtonStep(*map(np.concatenate, fields))

    def norm(self, vectors: ComplexArray | FloatArray) -> FloatArray:
        return (np.abs(vectors) / self.weights).max(axis=1)


#: `float_step` or `ball_step`: takes the equations, u and z.
Stepper = Callable[[Any, Numbers, Numbers], NewtonStep]


def as_floats(numbers: Numbers) -> ComplexArray:
    return np.asarray(numbers, complex)


def as_balls(values: ComplexArray) -> Numbers:
    return np.frompyfunc(acb, 1, 1)(values)


def batches(equations: Equations, count: int, entries: int | None = None) -> Iterable[slice]:
    """Cut the points into runs whose work arrays, of so many entries each, stay in the cache."""
    vectors = _KRYLOV_VECTORS if equations.is_large else equations.unknowns
    vectors = min(vectors, _ARROW_VECTORS) if equations.has_hub else vectors
    size = max(1, _WORK_BYTES // (16 * (entries or equations.unknowns * vectors)))
    runs = [slice(start, start + size) for start in range(0, count, size)]
    return progress(runs, "Newton steps") if len(runs) > 1 else runs


@cache
def _probes(unknowns: int) -> FloatArray:
    """Return patterns of rounding errors: each alone if there are few, else fixed random ones."""
    if unknowns <= FEW_UNKNOWNS:
        return np.eye(unknowns)
    return np.random.default_rng(0).choice([-_PROBE_SIZE, _PROBE_SIZE], size=(unknowns, _PROBES))


def steps_for(points: int) -> float:
    """Return what a `Budget` counts for one step in floats at so many points."""
    return 1 + points / _POINTS_PER_STEP


def float_step(
    equations: Equations, u: ComplexArray, z: ComplexArray, goal: float = RESIDUAL_GOAL
) -> NewtonStep:
    """Take one Newton step in floats, and carry the rounding errors of F over to u and S.

    For large equations, `goal` is the relative accuracy of the step and of the slopes.
    """
    spend_steps(steps_for(len(z)))
    runs = batches(equations, len(z))
    return NewtonStep.join([_float_step(equations.take(r), u[r], z[r], goal) for r in runs])


def _float_step(equations: Equations, u: ComplexArray, z: ComplexArray, goal: float) -> NewtonStep:
    local = equations.linearize(u, z)
    weights = local.units(u)
    probes, goals = _probes(equations.unknowns), np.full((len(z), 3), goal)
    if equations.is_large:  # one probe serves for all, and for both parts
        excess = np.abs(local.residual / weights).max(axis=1)
        # What the iterative solve leaves of F counts as noise.
        leftover = np.fmin(goal * excess, _MOST_LEFTOVER)
        noises = (local.noise.real * (_PROBES + leftover)[:, None] * probes[:, 0])[..., None]
        if isinstance(equations, HalfPlaneEquations):
            goals[~u.imag.any(axis=1), 0] = min(goal, _GAP_SLOPE_GOAL)
        goals[:, 1] = np.maximum(goal, _STEP_LEFTOVER / excess)
        goals[:, 2] = _NOISE_GOAL
    else:
        halves = local.noise.real[..., None] * probes, local.noise.imag[..., None] * (1j * probes)
        noises = np.concatenate(halves, axis=2)
    sides = np.concatenate([local.drift[..., None], local.residual[..., None], noises], axis=2)
    moves = solve_linear(local.jacobian, sides, weights, goals)
    if equations.is_large:
        moves = np.concatenate([moves, 1j * moves[..., 2:]], axis=2)
    changes = (local.gradient[..., None] * moves).sum(axis=1)
    u_error = np.abs(moves[..., 2:]).sum(axis=2) + 2 * ROUNDING * np.abs(u)
    if equations.unknowns > FEW_UNKNOWNS:  # random probes may cancel in an entry
        u_error = np.maximum(u_error, weights / 4)
    return NewtonStep(
        u=u - moves[..., 1],
        value=local.value - changes[:, 1],
        correction=moves[..., 1],
        slope=-moves[..., 0],
        derivative=local.value_drift - changes[:, 0],
        u_error=u_error,
        error=local.value_noise + parts(changes[:, 2:]).sum(axis=1),
        weights=weights,
    )


def largest(balls: Iterable[acb | arb]) -> arb:
    """Return the largest modulus, or 1 if all vanish."""
    return arb(1) if (size := max(abs(ball).mid() for ball in balls)) == 0 else size


def _ball_units(u: Sequence[acb]) -> list[arb]:
    """Return the size of each unknown, with a floor for those that happen to vanish."""
    floor = largest(u) * arb((1, -current_bits() // 4))
    return [(abs(entry) + floor).mid() for entry in u]


def differences(
    function: Callable[[list[acb]], Sequence[acb]], u: list[acb], values: Sequence[acb]
) -> list[list[acb]]:
    """Return the rows of the Jacobian of a function with these values at u.

    Forward differences give them to half the current precision.
    """
    spend_steps(_STEPS_PER_RESIDUAL * (len(u) + 2))
    columns = []
    for index, unit in enumerate(progress(_ball_units(u), "Jacobian")):
        shift = unit * arb((1, -current_bits() // 2))
        moved = function([*u[:index], u[index] + shift, *u[index + 1 :]])
        columns.append([((a - b) / shift).mid() for a, b in zip(moved, values, strict=True)])
    return list(map(list, zip(*columns, strict=True)))


def residual_and_value(equations: Equations, z: acb, u: list[acb]) -> list[acb]:
    """Return F, followed by S."""
    residual, value = equations.precise(u, z)
    return [*residual, value]


def ball_step(equations: HalfPlaneEquations, u: Numbers, z: Numbers) -> NewtonStep:
    """Take one Newton step at one point, trusting half of the current precision."""
    point, unknowns = z[0].mid(), [entry.mid() for entry in u[0]]
    noise = 2.0 ** -(current_bits() // 2)
    residual, value = equations.precise(unknowns, point)
    *jacobian, gradient = differences(
        lambda moved: residual_and_value(equations, point, moved), unknowns, [*residual, value]
    )
    shift = noise * (abs(complex(point)) or noise * equations.scale)
    moved, moved_value = equations.precise(unknowns, point + shift)
    weights = noise * np.fmax(
        np.array(_ball_units(unknowns), float), equations.sizes(as_floats(u))[0]
    )
    signs = np.resize([1, -1, -1], len(weights))  # a pattern of errors with no symmetry
    sides = [
        [a.mid(), ((b - a) / shift).mid(), acb(probe)]
        for a, b, probe in zip(residual, moved, (weights * signs).tolist(), strict=True)
    ]
    solved = acb_mat(jacobian).solve(acb_mat(sides), nonstop=True, algorithm="approx")
    moves, changes = np.array(solved.tolist(), object), (acb_mat([gradient]) * solved).entries()
    error = sum(abs(complex(ball)) for ball in (changes[0], changes[2], noise * value))
    return NewtonStep(
        u=u - moves[:, 0],
        value=np.array([(value - changes[0]).mid()], object),
        correction=as_floats(moves[None, :, 0]),
        slope=-as_floats(moves[None, :, 1]),
        derivative=np.array([complex((moved_value - value) / shift - changes[1])]),
        u_error=np.abs(as_floats(moves[None, :, 2])) + weights,
        error=np.array([error * (1 + 1j)]),
        weights=weights[None],
    )
