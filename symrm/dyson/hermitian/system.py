"""The matrix Dyson equation of a self-adjoint pencil, as a system for Newton's method."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from flint import acb, acb_mat

from symrm.dyson.factors.invariant import rule_for
from symrm.dyson.factors.self_energy import identity, invert, negatives
from symrm.dyson.hermitian.edges import inherited_edges
from symrm.dyson.hermitian.floats import Evaluation, FloatPencil
from symrm.dyson.hermitian.frames import Layout, Term, adjoint, submatrix
from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.size_limits import Limit
from symrm.laws.subordination.parts import centre_and_scale
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import solve_linear
from symrm.numerics.newton.continuation import descend, iterate
from symrm.numerics.newton.corrector import correct_on_branch
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.newton.step import NewtonStep, batches, float_step
from symrm.spectra.fixed_point.grid import GridPoint
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End

UNKNOWNS = Limit("dyson_unknowns", 2500, "number of unknowns in the Dyson equation")

#: From this many unknowns on, the Jacobian is applied to vectors and not formed.
MANY_UNKNOWNS = 150

_RUNG = 8  # solutions are kept at heights that grow by this factor


class DysonSystem(System):
    """U = Σ rule(V* G V) over the letters, where G⁻¹ = constant - z Λ - V U V*."""

    def __init__(
        self,
        layout: Layout,
        known: tuple[float, float, complex, ComplexArray] | None = None,
        *,
        singular: bool = False,
    ) -> None:
        """`known` is the centre, the scale, and a point above the law with a guess there."""
        self.layout = layout
        self.parts = tuple(layout.parts.values())
        self.unknowns = len(layout.row)
        UNKNOWNS.require(self.unknowns, "Moments and simulation do not need this equation.")
        self.rules = [rule_for(term.letter, layout.parts.get(term.letter)) for term in layout.terms]
        self._floats = FloatPencil.of(layout, self.rules)
        self.singular_at_zero = singular
        # Elimination is far safer beside a hard edge, and a thin tail needs it for its digits.
        self.is_large = (
            self.unknowns >= MANY_UNKNOWNS * (4 if singular else 1) and not self._floats.has_tails
        )
        # At an edge U moves by a positive matrix, of which S may see very little.
        self.gauge = 1.0 * (layout.row == layout.col) if self.unknowns > 3 else None
        self._unit = float(layout.units[0] ** 2)
        with np.errstate(all="ignore"):
            if known is None:
                self.anchor = self._first_solution(1j / self._unit)
                self.centre, self.scale = centre_and_scale(self._move_anchor, self.anchor[0])
            else:
                self.centre, self.scale, z, u = known
                self.anchor = z, self._walk(z, u, z)
        self._rungs = {0: self.anchor}

    def _first_solution(self, z: complex) -> tuple[complex, NewtonStep]:
        """Solve with a large imaginary number on the whole diagonal, and let that go to 0."""
        self.scale, floats = 1.0, self._floats
        constant = floats.constant - z * np.diag(floats.direction)
        self._floats = floats._replace(constant=constant, direction=np.ones(len(constant)))
        top = np.array([1j * (2 + np.abs(constant).sum(axis=1).max())])
        u = iterate(self, np.zeros((1, self.unknowns), complex), top)
        step, self._floats = self._walk(top[0], u, 0j), floats
        return z, step

    def _walk(self, start: complex, u: ComplexArray, z: complex) -> NewtonStep:
        stepper, top, point = partial(float_step, goal=1e-4), np.array([start]), np.array([z])
        guess = self._newton(self._glide(top, u, point), point)
        step, found = correct_on_branch(self, guess, point, stepper=stepper, confirm=False)
        if found[0]:
            return step
        step, offset = descend(self, u, top, point, 1e-12, stepper=stepper)
        if offset[0] or not np.isfinite(step.value[0]):
            raise AccuracyError(
                "The Dyson equation has no solution that Newton's method can follow. This happens "
                "when the expression inverts a singular matrix, or mixes very different scales."
            )
        return step

    def _move_anchor(self, z: complex) -> complex:
        while self.anchor[0] != z:
            start, step = self.anchor
            near = max(abs(z.real - start.real), z.imag) <= _RUNG * start.imag
            goal = z if near else complex(start.real, _RUNG * start.imag)
            self.anchor = goal, self._walk(start, step.u, goal)
        return self.anchor[1].value[0]

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        base = self.anchor[0]
        reach = np.maximum(np.abs(z - base.real) / (2 * base.imag), 1)
        needed = np.ceil(np.log(reach) / math.log(_RUNG)).astype(int)
        for rung in range(len(self._rungs), needed.max() + 1):
            below, step = self._rungs[rung - 1]
            above = complex(below.real, _RUNG * below.imag)
            self._rungs[rung] = above, self._walk(below, step.u, above)
        rungs = [self._rungs[rung] for rung in range(needed.max() + 1)]
        tops, u = np.array([top for top, _ in rungs]), np.array([step.u[0] for _, step in rungs])
        return tops[needed], u[needed]

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> ComplexArray:
        u = self._glide(*self.start(z), z) if u is None else u
        u = np.concatenate([self._newton(u[rows], z[rows]) for rows in batches(self, len(z))])
        if not self._floats.has_tails:
            u.imag[(z.imag == 0) & (np.abs(u.imag).max(axis=1) < 1e-8 * np.abs(u).max(axis=1))] = 0
        return u

    def _glide(self, top: ComplexArray, u: ComplexArray, z: ComplexArray) -> ComplexArray:
        """Carry solutions at `top` roughly to z by the damped iteration, without Jacobians."""
        for share in 0.6 ** np.arange(1, 15):
            u = u - 0.8 * Evaluation(self._floats, u, z + share * (top - z)).residual
        return u

    def _newton(self, guess: ComplexArray, z: ComplexArray) -> ComplexArray:
        """Take steps without slopes and error bounds. Where they do not settle, keep the guess.

        While F is large, a shift of the Jacobian bends them towards the damped iteration, which
        converges from afar and only to the true solution.
        """
        result, u, active = guess.copy(), guess, np.arange(len(z))
        plain = not (self.singular_at_zero or self._floats.has_tails)
        for _ in range(20):
            local = Evaluation(self._floats, u, z[active])
            units = self._sizes(u) + np.abs(local.residual)
            defect = np.sqrt(np.mean(np.abs(local.residual / units) ** 2, axis=1))
            goals = np.maximum(defect, 1e-11 / defect).clip(1e-5, 0.03)[:, None]
            # In a long batch, Arnoldi's method pays with fewer unknowns too.
            large = self.is_large or (plain and u.size * self.unknowns > 40_000)
            jacobian = local.jacobian(local.in_gap(), defect, large=large)
            move = solve_linear(jacobian, local.residual[..., None], units, goals)[..., 0]
            u, length = u - move, np.abs(move / units).max(axis=1)
            done = length < 3e-5
            result[active[done]] = u[done]
            if not (going := ~done & (length < 100)).any():
                break
            u, active = u[going], active[going]
        return result

    def _sizes(self, u: ComplexArray) -> FloatArray:
        """Return the size of each unknown, or that which the diagonal of U suggests for it."""
        roots = np.sqrt(np.abs(self.layout.matrix(u).diagonal(axis1=1, axis2=2)))
        return np.abs(u) + roots[:, self.layout.row] * roots[:, self.layout.col] + 1e-300

    def corrected_value(
        self, u: ComplexArray, slope: ComplexArray, z: ComplexArray
    ) -> ComplexArray:
        values = [
            Evaluation(self._floats, u[rows], z[rows]).corrected_value(slope[rows])
            for rows in batches(self, len(z), self.layout.width**2 * 16)
        ]
        return np.concatenate(values)

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        return Evaluation(self._floats, u, z).linearization(large=self.is_large)

    def float_resolvent(self, u: ComplexArray, z: ComplexArray) -> ComplexArray:
        return invert(next(self._floats.inverses(self.layout.matrix(u), z)))

    def _ball_resolvent(self, energy: acb_mat, z: acb) -> acb_mat:
        constant, frames, _ = self.layout.balls()
        matrix = constant - frames * energy * adjoint(frames)
        for i in range(self.layout.pencil.outputs):
            matrix[i, i] -= z * self._unit
        return matrix.mid().solve(identity(matrix.nrows()), nonstop=True, algorithm="approx")

    def resolvent(self, u: Sequence[acb], z: acb) -> acb_mat:
        """Return G of the balanced pencil."""
        return self._ball_resolvent(self.layout.ball_matrix(list(u)), z)

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        layout = self.layout
        _, frames, cores = layout.balls()
        energy = layout.ball_matrix(list(u))
        whole = self._ball_resolvent(energy, z)
        residual = list(u)
        in_gap = all(entry.imag == 0 for entry in (*u, z))
        for term, rule, core in zip(layout.terms, self.rules, cores, strict=True):
            seen = whole
            if rule.stand_in is not None:
                seen = self._ball_resolvent(
                    _replaced(energy, term, -core * to_arb(rule.stand_in)), z
                )
            frame = submatrix(frames, range(layout.pencil.size), range(layout.width)[term.source])
            own = submatrix(energy, *[range(layout.width)[term.target]] * 2)
            value, hermitian = rule.precise(core, adjoint(frame) * seen * frame, own)
            start = layout.unknowns_in(term.target).start
            for index, entry in enumerate(layout.ball_coordinates(term.target, value), start):
                residual[index] -= entry
            in_gap &= hermitian
        shares = enumerate(layout.pencil.weights)
        value = sum(whole[i, i] * to_arb(share) for i, share in shares) * self._unit
        if in_gap:
            return [acb(entry.real) for entry in residual], acb(value.real)
        return residual, value

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        finite = np.isfinite((direction + tolerance).sum(axis=1))
        values = np.linalg.eigvalsh(self.layout.matrix(np.where(finite[:, None], direction, 0)))
        slack = 2 * np.linalg.norm(tolerance, axis=1) + 1e-13 * values[:, -1]
        return finite & (values[:, 0] >= -slack)

    def inherited_edges(self, low: float, high: float, outer: GridPoint) -> list[End]:
        return list(inherited_edges(self, low, high, outer))

    def ranks(self, direction: FloatArray) -> FloatArray:
        # Where the spectra of two blocks overlap, Im U gains rank at the edge of the second.
        values = np.linalg.eigvalsh(self.layout.matrix(direction))
        return np.maximum(values / values[:, -1:], 1e-11)

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        # Each block of G⁻¹ with a negative eigenvalue adds its size. A letter with a law adds the
        # mean change in that count when its self-energy gives way to a value of the letter.
        layout = self.layout
        pencils = self._floats.inverses(energy := layout.matrix(u), x)
        level = self._negative_share(next(pencils))
        unit = float(sum(layout.pencil.sizes[: layout.pencil.outputs]))
        for term, rule, core in zip(layout.terms, self.rules, layout.floats.cores, strict=True):
            if rule.stand_in is not None:
                frame, own = (
                    layout.floats.frames[:, term.target],
                    energy[:, term.target, term.target],
                )
                change = rule.count(core, frame.conj().T @ invert(next(pencils)) @ frame, own)
                level = level + float(term.letter.rows) / unit * change
        return level

    def _negative_share(self, matrices: ComplexArray) -> FloatArray:
        total = np.zeros(len(matrices))
        for size in np.unique(self._floats.sizes):
            rows = np.flatnonzero(self._floats.sizes == size)
            total += size * negatives(matrices[:, rows[:, None], rows])
        return total


def _replaced(energy: acb_mat, term: Term, block: acb_mat) -> acb_mat:
    result = acb_mat(energy)
    for i, row in enumerate(block.tolist(), term.target.start):
        for j, entry in enumerate(row, term.target.start):
            result[i, j] = entry
    return result
