"""The matrix Dyson equation of a self-adjoint pencil, as a system for Newton's method."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from flint import acb, acb_mat
from sympy import Rational

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.size_limits import Limit
from symrm.laws.numerical.anderson import MANY_UNKNOWNS, accelerate, glide
from symrm.laws.numerical.newton import Step, descend, float_step, iterate, land
from symrm.laws.numerical.parts import centre_and_scale
from symrm.laws.numerical.system import ROUNDING, BoolArray, Linearization, System
from symrm.laws.spectrum import ComplexArray, FloatArray
from symrm.limits.dyson_degeneracy import may_hide_detail
from symrm.limits.dyson_gaussian import GaussianMaps
from symrm.limits.dyson_layout import Layout, Term, adjoint, submatrix
from symrm.limits.dyson_letters import (
    Linear,
    Rule,
    gaussian_variance,
    identity,
    invert,
    negatives,
    rule_for,
)
from symrm.limits.pencil import Pencil

UNKNOWNS = Limit("dyson_unknowns", 2500, "number of unknowns in the Dyson equation")

_RUNG = 8  # solutions are kept at heights that grow by this factor


class DysonSystem(System):
    """U = Σ rule(V* G V) over the letters, where G⁻¹ = constant - z Λ - V U V*."""

    def __init__(self, pencil: Pencil) -> None:
        self.layout = layout = Layout(pencil)
        self.parts = tuple(layout.parts.values())
        self.unknowns = len(layout.row)
        UNKNOWNS.require(self.unknowns, "Moments and simulation do not need this equation.")
        self.rules = [rule_for(term.letter, layout.parts.get(term.letter)) for term in layout.terms]
        self._has_tails = any(any(part.tails()) for part in self.parts)
        self._groups = _grouped(layout, self.rules)
        self._maps = GaussianMaps.if_quicker(layout)
        self._constant = layout.floats.constant
        self._unit = float(layout.units[0] ** 2)
        self._direction = self._unit * (np.arange(pencil.size) < pencil.outputs)
        self._weights = self._unit * np.array(pencil.weights, float)
        self._sizes = np.array(pencil.sizes, float) / float(sum(pencil.sizes[: pencil.outputs]))
        with np.errstate(all="ignore"):
            self._anchor = self._first_solution(1j / self._unit)
            self.centre, self.scale = centre_and_scale(self._move_anchor, self._anchor[0])
        self._rungs = {0: self._anchor}
        self.examine_closely = may_hide_detail(layout)

    def _first_solution(self, z: complex) -> tuple[complex, Step]:
        """Solve with a large imaginary number on the whole diagonal, and let that go to 0."""
        self.scale = 1.0
        damped = copy.copy(self)
        damped._constant = self._constant - z * np.diag(self._direction)
        damped._direction = np.ones_like(self._direction)
        top = np.array([1j * (2 + np.abs(damped._constant).sum(axis=1).max())])
        u = iterate(damped, np.zeros((1, self.unknowns), complex), top)
        step = damped._walk(top[0], u, 0j)
        return z, self._walk(z, step.u, z)

    def _walk(self, start: complex, u: ComplexArray, z: complex) -> Step:
        stepper, top, point = partial(float_step, self), np.array([start]), np.array([z])
        if self.unknowns >= MANY_UNKNOWNS:
            guess = accelerate(self, glide(self, top, u, point), point, 1e-12)[0]
            step, found = land(self, stepper, guess, point, brisk=True)
            if found[0]:
                return step
        step, offset = descend(self, stepper, u, top, point, 1e-12)
        if offset[0] or not np.isfinite(step.value[0]):
            raise AccuracyError(
                "The Dyson equation has no solution that Newton's method can follow. This happens "
                "when the expression inverts a singular matrix, or mixes very different scales."
            )
        return step

    def _move_anchor(self, z: complex) -> complex:
        while self._anchor[0] != z:
            start, step = self._anchor
            near = max(abs(z.real - start.real), z.imag) <= _RUNG * start.imag
            goal = z if near else complex(start.real, _RUNG * start.imag)
            self._anchor = goal, self._walk(start, step.u, goal)
        return self._anchor[1].value[0]

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        base = self._anchor[0]
        reach = np.maximum(np.abs(z - base.real) / (2 * base.imag), 1)
        needed = np.ceil(np.log(reach) / math.log(_RUNG)).astype(int)
        for rung in range(len(self._rungs), needed.max() + 1):
            below, step = self._rungs[rung - 1]
            above = complex(below.real, _RUNG * below.imag)
            self._rungs[rung] = above, self._walk(below, step.u, above)
        rungs = [self._rungs[rung] for rung in range(needed.max() + 1)]
        tops, u = np.array([top for top, _ in rungs]), np.array([step.u[0] for _, step in rungs])
        return tops[needed], u[needed]

    def _pencils(self, u: np.ndarray, z: np.ndarray) -> Iterator[ComplexArray]:
        """Yield G⁻¹, then the same for each letter with a stand-in."""
        layout, frames = self.layout, self.layout.floats.frames
        fixed = self._constant - z[:, None, None] * np.diag(self._direction)
        energy = layout.matrix(u)
        blocks = [energy]
        for term, rule, core in zip(layout.terms, self.rules, layout.floats.cores, strict=True):
            if rule.stand_in is not None:
                blocks.append(energy.astype(complex))
                blocks[-1][:, term.target, term.target] = -float(rule.stand_in) * core
        for block in blocks:
            yield fixed - frames @ block @ frames.conj().T

    def residual(self, u: ComplexArray, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        layout, frames = self.layout, self.layout.floats.frames
        outputs = np.arange(len(self._weights))
        if self._maps is not None:
            residual, whole = self._maps.residual(u, self._constant, z[:, None] * self._direction)
            return residual, whole[:, outputs, outputs] @ self._weights
        inverses = map(invert, self._pencils(u, z))
        whole, residual = next(inverses), u.copy()
        framed, energy = frames.conj().T @ whole @ frames, layout.matrix(u)
        for term, rule, core in self._groups:
            seen = framed if rule.stand_in is None else frames.conj().T @ next(inverses) @ frames
            own = energy[:, term.target, term.target]
            value = rule.respond(core, seen[:, term.source, term.source], own).value
            residual[:, layout.unknowns_in(term.target)] -= layout.coordinates(term.target, value)
        return residual, whole[:, outputs, outputs] @ self._weights

    def linearize(self, u: ComplexArray, z: ComplexArray) -> Linearization:
        layout, frames = self.layout, self.layout.floats.frames
        moved = z[:, None, None] * np.diag(self._direction)
        sizes = np.abs(self._constant) + np.abs(moved)
        resolvents = (
            _Resolvent(m, sizes + np.abs(self._constant - moved - m), frames, self._direction)
            for m in self._pencils(u, z)
        )
        whole, energy = next(resolvents), layout.matrix(u)
        residual, drift, noise = u.copy(), np.zeros_like(u), ROUNDING * np.abs(u)
        jacobian = np.zeros((len(z), self.unknowns, self.unknowns), complex)
        in_gap = (z.imag == 0) & ~u.imag.any(axis=1) & (not self._constant.diagonal().imag.any())
        keeps_tilt = np.full(len(z), layout.is_real and self._has_tails)
        for term, rule, core in self._groups:
            seen = whole if rule.stand_in is None else next(resolvents)
            source, target, part = term.source, term.target, layout.unknowns_in(term.target)
            response = rule.respond(core, seen.framed[:, source, source], energy[:, target, target])
            rate, error = np.zeros_like(response.value), response.noise
            for left, right in response.sandwiches:
                sides = left @ seen.framed[:, source], seen.framed[:, :, source] @ right
                jacobian[:, part] -= layout.derivatives(target, *sides)
                rate = rate + left @ seen.rate[:, source, source] @ right
                squares = np.abs(left) ** 2 @ seen.variance[:, source, source] @ np.abs(right) ** 2
                error = error + ROUNDING * np.sqrt(squares)
            # An entry that vanishes by symmetry takes its unit from the diagonal.
            units = np.sqrt(
                np.diagonal(error + ROUNDING * np.abs(response.value), axis1=1, axis2=2)
            )
            error = np.maximum(error, 0.1 * units[:, :, None] * units[:, None])
            if rule.stand_in is not None:
                jacobian[:, part, part], select = 0, np.eye(layout.width)[target]
                for left, right in response.feedback:
                    jacobian[:, part] -= layout.derivatives(target, left @ select, select.T @ right)
            residual[:, part] -= layout.coordinates(target, response.value)
            drift[:, part] -= layout.coordinates(target, rate)
            noise[:, part] += error[
                :, layout.row[part] - target.start, layout.col[part] - target.start
            ]
            in_gap &= response.in_gap
            keeps_tilt &= response.keeps_tilt
        jacobian.reshape(len(z), -1)[:, :: self.unknowns + 1] += 1
        outputs = np.arange(len(self._weights))
        gradient = self._weights @ layout.images(whole.right, whole.left, outputs, outputs)
        value = whole.inverse[:, outputs, outputs] @ self._weights
        value_drift = whole.full_rate[:, outputs, outputs] @ self._weights
        value_noise = ROUNDING * np.sqrt(whole.full_variance[:, outputs, outputs]) @ self._weights
        if in_gap.any():
            for array in residual, jacobian, drift, value, gradient, value_drift:
                array.imag[in_gap] = 0
        units = np.full(len(z), 1 + 1j)
        if keeps_tilt.any():
            # In a thin tail all imaginary parts are tiny, and their errors are in proportion.
            tilt = (np.abs(u.imag) + np.abs(residual.imag)).max(axis=1) / np.abs(u).max(axis=1)
            share = np.fmin(tilt * (4 + np.abs(np.log(tilt + 1e-320)) / 16), 1)
            units.imag = np.where(keeps_tilt & (z.imag == 0), share, 1)
        return Linearization(
            residual,
            jacobian,
            drift,
            noise * units[:, None],
            value,
            gradient,
            value_drift,
            value_noise * units,
        )

    def _ball_resolvent(self, energy: acb_mat, z: acb) -> acb_mat:
        constant, frames, _ = self.layout.balls()
        matrix = constant - frames * energy * adjoint(frames)
        for i in range(len(self._weights)):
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

    def ranks(self, direction: FloatArray) -> FloatArray:
        # Where the spectra of two blocks overlap, Im U gains rank at the edge of the second.
        values = np.linalg.eigvalsh(self.layout.matrix(direction))
        return np.maximum(values / values[:, -1:], 1e-11)

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        # Each block of G⁻¹ with a negative eigenvalue adds its size. A letter with a law adds the
        # mean change in that count when its self-energy gives way to a value of the letter.
        layout = self.layout
        pencils = self._pencils(u, x)
        level, energy = self._negative_share(next(pencils)), layout.matrix(u)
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
        for size in np.unique(self._sizes):
            rows = np.flatnonzero(self._sizes == size)
            total += size * negatives(matrices[:, rows[:, None], rows])
        return total


def _grouped(layout: Layout, rules: list[Rule]) -> list[tuple[Term, Rule, ComplexArray]]:
    """Return the letters' terms; a small pencil's Gaussian letters act as one, in fewer calls."""
    groups = list(zip(layout.terms, rules, layout.floats.cores, strict=True))
    blocks = {term.target.start for term in layout.terms}
    if layout.parts or len(blocks) < len(groups) or layout.width > 24 or len(groups) < 2:
        return groups
    joint, whole = np.zeros((layout.width, layout.width), complex), slice(0, layout.width)
    for term, _, core in groups:
        joint[term.target, term.source] = core * math.sqrt(gaussian_variance(term.letter))
    return [(replace(groups[0][0], target=whole, source=whole), Linear(Rational(1)), joint)]


def _replaced(energy: acb_mat, term: Term, block: acb_mat) -> acb_mat:
    result = acb_mat(energy)
    for i, row in enumerate(block.tolist(), term.target.start):
        for j, entry in enumerate(row, term.target.start):
            result[i, j] = entry
    return result


class _Resolvent:
    """A stack of inverses G, with V* G V, its rate of change in z and its squared noise."""

    def __init__(
        self, matrices: ComplexArray, sizes: np.ndarray, frames: ComplexArray, direction: np.ndarray
    ) -> None:
        self.inverse = inverse = invert(matrices)
        self.right, self.left = inverse @ frames, frames.conj().T @ inverse
        self.framed = self.left @ frames
        self.rate = (self.left * direction) @ self.right
        self.full_rate = (inverse * direction) @ inverse
        # Elimination also spills errors into entries that are 0.
        errors = 4 * sizes**2 + 1e-4 * np.eye(len(frames))
        squares = np.abs(inverse) ** 2
        self.full_variance = squares @ errors @ squares + squares
        weights = np.abs(frames) ** 2
        self.variance = weights.T @ self.full_variance @ weights
