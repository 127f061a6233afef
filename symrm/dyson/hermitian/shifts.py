"""The Dyson equation of L - B, for matrices B with (B - B*)/2i ≥ 0.

With i·t added to all of the diagonal of B and t large, the plain iteration converges quickly. From
there the solution is followed to t = 0.
"""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import sympy
from flint import acb, acb_mat

from symrm.dyson.balls import BallEquation
from symrm.dyson.channels import Channels
from symrm.dyson.factors.factor import Generator
from symrm.dyson.hermitian.corners import View, Views
from symrm.dyson.hermitian.equations import FrameEquations
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.linear_algebra import identity, rounded, submatrix
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import AccuracyError, InputError
from symrm.exact.state import current_bits
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.newton.ball_continuation import solve_precisely
from symrm.numerics.newton.continuation import iterate, solve
from symrm.numerics.newton.step import NewtonStep, as_balls

NO_SOLUTION = (
    "The Dyson equation has no solution that Newton's method can follow. This happens when the "
    "expression inverts a singular matrix, or mixes very different scales."
)

_CLEARANCE = 2  # the start is so far above the norm of the constant; the generators have norm ≈ 1
_SEMIDEFINITE = 1e-14  # the rounding in an eigenvalue of Im B, relative to the entries of B
_LEAST_TRACE = 1e-3  # of G, in units of 1/height at the start: a smaller one may be 0 by symmetry


class BallSolution(NamedTuple):
    """G, and the term U σ V of each generator that is not linear."""

    resolvent: acb_mat
    terms: dict[Generator, acb_mat]
    views: Views  # with arrays of balls


class ShiftedEquations(FrameEquations):
    """One equation for each B, whose solution is wanted at its own entry of `goals`.

    The constant holds B - goal, and the goal is above the axis unless B is Hermitian. So a real z
    means what the solvers take it to mean: that the conjugate of a solution is one too.
    """

    scale = 1.0  # of a balanced pencil

    def __init__(self, frames: Frames, shifts: ComplexArray, exact: acb_mat | None = None) -> None:
        """`exact` is a single shift in balls. The frames must leave room for all the shifts."""
        size = frames.pencil.size
        super().__init__(frames, size, 1.0, [sympy.S.One] * size, singular=False)
        balanced = shifts * np.outer(frames.units, frames.units)
        heights = balanced.diagonal(axis1=1, axis2=2).imag
        least = np.where(heights > 0, heights, np.inf).min(axis=1)
        self.goals, self._exact = 1j * np.nan_to_num(least, posinf=0), exact
        constant = self.floats.constant - balanced + self.goals[:, None, None] * np.eye(size)
        self.floats = self.floats._replace(constant=constant)

    def take(self, rows: Any) -> Self:
        some = copy(self)
        some.goals = self.goals[rows]
        some.floats = self.floats._replace(constant=self.floats.constant[rows])
        return some

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        top, u = self._rough_start(z)
        return top, iterate(self, u, top)

    def _rough_start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        fixed = self.frames.fixed.norm if self.frames.fixed else 0
        top = z + 1j * (_CLEARANCE + fixed + np.abs(self.floats.constant).sum(axis=2).max(axis=1))
        return top, -self.evaluation(np.zeros((len(z), self.unknowns), complex), top).residual

    def ball_equation(self, z: acb) -> BallEquation:
        equation, units = super().ball_equation(z - acb(self.goals[0])), self.frames.ball_units
        return replace(equation, constant=equation.constant - units * self._exact * units)

    def solve(self, *, confirm: bool = True) -> NewtonStep:
        step, found = solve(self, self.goals, confirm=confirm)
        if not (found.all() and np.isfinite(step.value).all()):
            raise AccuracyError(NO_SOLUTION)
        return step


def shifted_equations(
    channels: Channels, shifts: ComplexArray, exact: acb_mat | None = None
) -> ShiftedEquations:
    """Return the equations in frames that suit these shifts."""
    heights = np.linalg.eigvalsh((shifts - shifts.conj().swapaxes(1, 2)) / 2j)[:, 0]
    if not (heights >= -_SEMIDEFINITE * np.abs(shifts).max(axis=(1, 2))).all():
        raise InputError(
            f"A shift B needs (B - B*)/2i ≥ 0, but one has the eigenvalue {heights.min():.3g}. "
            f"Below the axis, solve at B* and take the adjoint of the solution."
        )
    return ShiftedEquations(Frames(channels, shifts=shifts), shifts, exact)


def solve_in_balls(channels: Channels, shift: acb_mat, *, roughly: bool = False) -> BallSolution:
    """Solve at the current precision, or `roughly` in floats. A Hermitian B must lie in a gap."""
    equations = shifted_equations(channels, rounded(shift)[None], shift)
    frames, goal = equations.frames, acb(equations.goals[0])
    if not equations.unknowns:
        u, is_real = [], True
    elif roughly:
        step = equations.solve()
        u, is_real = list(as_balls(step.u[0])), step.value[0].imag <= step.error[0].imag
    else:
        floor = _LEAST_TRACE / (_CLEARANCE + np.abs(equations.floats.constant).max())
        u, value, regular = solve_precisely(equations, goal, current_bits(), floor=floor)
        is_real = regular and value.imag == 0
    if goal == 0 and not is_real:
        raise AccuracyError("0 lies in the spectrum of what is inverted, or too near it.")
    equation, energy = equations.ball_equation(goal), frames.ball_matrix(u)
    resolvent, units = equation.resolvent(energy), frames.ball_units
    seen = equation.right * resolvent * equation.left
    views = {}
    for term, coupling in zip(frames.terms, frames.balls().couplings, strict=True):
        own = submatrix(energy, *coupling.target)
        matrices = coupling.core, equation.seen_by(coupling, energy, seen), own
        core, *stacks = (np.array(matrix.tolist(), object) for matrix in matrices)
        views[term.generator] = View(term, core, *(stack[None] for stack in stacks))
    return BallSolution(units * resolvent * units, frames.ball_terms(u), views)


def hermitised_inverse(pencil: Pencil, *, roughly: bool = False) -> BallSolution:
    """Solve the Dyson equation of any numeric pencil L, through [[0, L], [L*, 0]].

    L has a bounded inverse just when 0 lies in a gap of that, where one solution is a limit from
    above.
    """
    size, upper = pencil.size, range(pencil.size)
    lower, zero = range(size, 2 * size), identity(2 * size) * 0
    resolvent, terms, _ = solve_in_balls(Channels(pencil.hermitised()), zero, roughly=roughly)
    corners = {x: submatrix(term, upper, lower) for x, term in terms.items()}
    return BallSolution(submatrix(resolvent, lower, upper), corners, {})
