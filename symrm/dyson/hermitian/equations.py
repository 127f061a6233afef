"""The Dyson equation in frames, as Newton's method takes it: F(u, z) = u - Φ(u, z).

Φ maps the matrices with a positive imaginary part into themselves when Im z > 0, and has just one
fixed point there (Helton, Rashid Far and Speicher). The damped iteration finds it from anywhere.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
from flint import acb, acb_mat
from sympy import Expr

from symrm.dyson.balls import BallEquation
from symrm.dyson.hermitian.floats import Evaluation, FloatPencil
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.hermitian.traced import TracedEvaluation
from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.size_limits import Limit
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import cholesky, keep_freed_memory, solve_linear
from symrm.numerics.newton.equations import FirstOrder, HalfPlaneEquations
from symrm.numerics.newton.step import batches
from symrm.numerics.rounding import UNDERFLOW

UNKNOWNS = Limit("dyson_unknowns", 2500, "number of unknowns in the Dyson equation")

#: From this many unknowns on, the Jacobian is applied to vectors and not formed.
MANY_UNKNOWNS = 150
_SAFER_BY_ELIMINATION = 4  # beside a hard edge, that bound is so many times higher
_MANY_ENTRIES = 80_000  # in a batch of Jacobians: Arnoldi's method then pays for smaller ones too,
_SOME_UNKNOWNS = 20  # down to this size

_HEIGHTS = 0.6 ** np.arange(1, 15)  # shares of the way down; one damped step is taken at each
_FEWEST_HEIGHTS = 4  # well above the axis, the rest of them lead nowhere
_ROUGH_HEIGHT = 0.01  # times the scale; on the axis, a real guess could not lead into a bulk
_DAMPING = 0.8  # a full step would oscillate near the axis
_MOST_STEPS = 20  # of the implicit iteration; a guess that needs more is left to continuation
_SETTLED, _RUNAWAY = 3e-5, 100  # relative steps: a Newton step leaves 1e-9; no hope is left
_LINEAR_GOALS = 1e-5, 0.03  # for an iterative solve: single precision will do; some gain is sure
_FINAL_DEFECT = 1e-11  # no solve is sharper than it takes to leave this relative residual
_REAL = 1e-8  # on the axis, a relative Im u below this is what the iteration has left
_SEMIDEFINITE = 1e-13  # the rounding in an eigenvalue of Im E, relative to the largest


class FrameEquations(HalfPlaneEquations):
    """G⁻¹ = constant - z·diag(direction) - F E F*, and S = unit·Σ weights[i]·G[i, i]."""

    def __init__(
        self, frames: Frames, rows: int, unit: float, weights: Sequence[Expr], singular: bool
    ) -> None:
        """`direction` is `unit` on so many first rows. With `singular`, 0 is near a hard edge."""
        self.frames, self.unknowns = frames, len(frames.row)
        UNKNOWNS.require(self.unknowns, "Moments and simulation do not need this equation.")
        keep_freed_memory()
        direction = np.where(np.arange(frames.pencil.size) < rows, unit, 0.0)
        self.floats = FloatPencil.of(frames, direction, weights)
        self._unit, self._weights, self._singular = unit, weights, singular
        self._fixed = frames.fixed
        # Elimination is far safer beside a hard edge, and a thin tail needs it for its digits.
        many = MANY_UNKNOWNS * (_SAFER_BY_ELIMINATION if singular else 1)
        self.is_large = self.unknowns >= many and not (frames.has_thin_tails or frames.fixed)

    def evaluation(
        self, u: ComplexArray, z: ComplexArray, *, eliminate: bool = False
    ) -> Evaluation | TracedEvaluation:
        if self._fixed is None:
            return Evaluation(self.floats, u, z, eliminate=eliminate)
        return TracedEvaluation(self.floats, u, z, self._fixed)

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        return self.evaluation(u, z, eliminate=True).first_order(large=self.is_large)

    def ball_equation(self, z: acb) -> BallEquation:
        """Return the equation of the balanced pencil at one point."""
        if self.frames.fixed is not None:
            raise AccuracyError(
                f"Several fixed matrices are solved in floats, which near {complex(z):.6g} give "
                f"too few digits. Points further from the edges and atoms still work."
            )
        equation = self.frames.balls().equation
        constant = acb_mat(equation.constant)
        for i in np.flatnonzero(self.floats.direction).tolist():
            constant[i, i] -= z * self._unit
        return BallEquation(constant, equation.left, equation.right)

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        frames, equation, residual = self.frames, self.ball_equation(z), list(u)
        resolvent = equation.resolvent(energy := frames.ball_matrix(u))
        in_gap = all(entry.imag == 0 for entry in (*u, z))
        seen = equation.right * resolvent * equation.left
        for term, coupling in zip(frames.terms, frames.balls().couplings, strict=True):
            value, is_hermitian = equation.response(coupling, energy, seen)
            start = frames.unknowns_in(term.target).start
            for index, entry in enumerate(frames.ball_coordinates(term.target, value), start):
                residual[index] -= entry
            in_gap &= is_hermitian
        shares = enumerate(self._weights)
        value = sum(resolvent[i, i] * to_arb(share) for i, share in shares) * self._unit
        if in_gap:
            return [acb(entry.real) for entry in residual], acb(value.real)
        return residual, value

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        finite, one = np.isfinite((direction + tolerance).sum(axis=1)), np.eye(self.frames.width)
        matrices = self.frames.matrix(np.where(finite[:, None], direction, 0))
        bounds = np.abs(self.frames.matrix(np.where(finite[:, None], tolerance, 0)))
        slack = 2 * np.linalg.norm(tolerance, axis=1, keepdims=True)
        if not self.is_large:  # beside an atom one entry is huge, and must not excuse the others
            roots = np.sqrt(bounds.diagonal(axis1=1, axis2=2) + UNDERFLOW)
            slack = np.fmin(slack, 4 * roots * (bounds / roots[:, None]).sum(axis=2))  # Gershgorin
        matrices = matrices + np.where(finite[:, None], slack, 0)[..., None] * one
        if finite.all() and cholesky(matrices) is not None:
            return finite  # as it mostly is, and far quicker than eigenvalues
        values = np.linalg.eigvalsh(matrices)
        return finite & (values[:, 0] >= -_SEMIDEFINITE * values[:, -1])

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> ComplexArray:
        u = self._first_guess(z) if u is None else u
        runs = batches(self, len(z))
        u = np.concatenate([self.take(rows)._iterated(u[rows], z[rows]) for rows in runs])
        if not self.frames.has_thin_tails:
            seems_real = np.abs(u.imag).max(axis=1) < _REAL * np.abs(u).max(axis=1)
            u.imag[(z.imag == 0) & seems_real] = 0
        return u

    def _first_guess(self, z: ComplexArray) -> ComplexArray:
        """Where fixed matrices need dense inverses, solve first as if they commuted."""
        top, u = self._rough_start(z)
        if self._fixed is None or self._fixed.commuting is self._fixed:
            return self._carried_down(top, u, z)
        rough, above = copy(self), z + 1j * _ROUGH_HEIGHT * self.scale
        rough._fixed = self._fixed.commuting
        return rough._iterated(rough._carried_down(top, u, above), above)

    def _rough_start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """As `start`, but only the damped iteration has to go on from it."""
        return self.start(z)

    def _carried_down(self, top: ComplexArray, u: ComplexArray, z: ComplexArray) -> ComplexArray:
        """Carry solutions at `top` roughly to z by the damped iteration u ← u - damping·F."""
        needed = np.count_nonzero((z.imag / np.abs(top - z)).min() < _HEIGHTS)
        for share in _HEIGHTS[: max(needed, _FEWEST_HEIGHTS)]:
            u = u - _DAMPING * self.evaluation(u, z + share * (top - z)).residual
        return u

    def _iterated(self, guess: ComplexArray, z: ComplexArray) -> ComplexArray:
        """Improve a guess by u ← u - (J + δ)⁻¹ F, with δ the relative size of F.

        This is pseudo-transient continuation: the damped iteration while F is large, and Newton's
        method at the end, but without its slopes and error bounds. Where it does not settle, the
        guess is kept.
        """
        result, u, active = guess.copy(), guess, np.arange(len(z))
        is_hard = self._singular or self.frames.has_thin_tails or self.floats.lead
        is_plain = not (is_hard or self.unknowns < _SOME_UNKNOWNS)
        for _ in range(_MOST_STEPS):
            local = self.take(active).evaluation(u, z[active], eliminate=True)
            units = self.sizes(u := local.u) + np.abs(local.residual)
            defect = np.sqrt(np.mean(np.abs(local.residual / units) ** 2, axis=1))
            goals = np.maximum(defect, _FINAL_DEFECT / defect).clip(*_LINEAR_GOALS)[:, None]
            large = self.is_large or (is_plain and u.size * self.unknowns > _MANY_ENTRIES)
            jacobian = local.jacobian(local.in_gap(), defect, large=large)
            move = solve_linear(jacobian, local.residual[..., None], units, goals)[..., 0]
            u, length = u - move, np.abs(move / units).max(axis=1)
            done = length < _SETTLED
            result[active[done]] = u[done]
            if not (going := ~done & (length < _RUNAWAY)).any():
                break
            u, active = u[going], active[going]
        return result

    def sizes(self, u: ComplexArray) -> FloatArray:
        """Return the size of each unknown, plus that which the diagonal of E suggests for it."""
        roots = np.sqrt(np.abs(self.frames.matrix(u).diagonal(axis1=1, axis2=2)))
        return np.abs(u) + roots[:, self.frames.row] * roots[:, self.frames.col] + UNDERFLOW
