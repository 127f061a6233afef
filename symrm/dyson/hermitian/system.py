"""The Dyson equation of L - z Λ, as the system from which the fixed-point engine reads a law."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from flint import acb

from symrm.dyson.hermitian.edges import inherited_edges
from symrm.dyson.hermitian.equations import FrameEquations
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.hermitian.potential import (
    pencil_potential,
    precise_potential,
    weighted_log_determinant,
)
from symrm.dyson.hermitian.shifts import NO_SOLUTION, ShiftedEquations
from symrm.dyson.linear_algebra import invert, negatives
from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.laws.subordination.parts import centre_and_scale
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import descend
from symrm.numerics.newton.corrector import correct, correct_on_branch
from symrm.numerics.newton.step import FEW_UNKNOWNS, NewtonStep, batches, float_step
from symrm.numerics.potential import Potential, log_below
from symrm.spectra.fixed_point.grid import GridPoint
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import End

DEPTH = 1e-12  # relative; a path that ends above the axis arrives long before it is this near
_HEIGHT_RATIO = 8  # solutions are kept at heights that grow by this factor
_ROUGH_GOAL = 1e-4  # for an iterative solve, where only a starting point is wanted
_WORK_MATRICES = 16  # of the size of E, that a corrected value holds at once
_NARROW = 16  # a narrower E gains nothing from a longer batch, and pays for its fresh memory
_RUNGS, _MOST_RUNGS = 6, 18  # heights, each 8 times the last, at which a constant is sought
_SETTLED_CONSTANT = 1e-13
_NO_RANK = 1e-11  # a relative eigenvalue of Im E below this is rounding


class DysonSystem(FrameEquations, System):
    """`above` is a point above the middle of the law, with the solution there."""

    has_potential = True

    def __init__(
        self,
        frames: Frames,
        known: tuple[float, float, complex, ComplexArray] | None = None,
        *,
        singular: bool = False,
    ) -> None:
        """`known` is the centre, the scale, and a point above the law with a guess there."""
        pencil, unit = frames.pencil, float(frames.units[0] ** 2)
        super().__init__(frames, pencil.outputs, unit, pencil.weights, singular)
        self.parts, self.singular_at_zero = frames.parts, singular
        self.has_balls = self.takes_exact_z = self.has_precise_potential = frames.fixed is None
        self.is_bounded = pencil.is_polynomial and not any(any(x.tails()) for x in self.parts)
        self.may_hide_peaks = self.has_balls  # beside fixed matrices, floats could not resolve one
        # At an edge E moves by a positive matrix, of which S may see very little.
        self.gauge = 1.0 * (frames.row == frames.col) if self.unknowns > FEW_UNKNOWNS else None
        if self.gauge is not None and (lead := self.floats.lead):  # its poles would hide the root
            self.gauge[frames.unknowns_in(lead[0].target)] = 0
        with np.errstate(all="ignore"):
            if known is None:
                z, self.scale = 1j / unit, 1.0
                shift = np.diag(z * (np.arange(pencil.size) < pencil.outputs))
                self.above = z, self._first_solution(ShiftedEquations(frames, shift[None]), z)
                self.centre, self.scale = centre_and_scale(self._transform_at, z)
            else:
                self.centre, self.scale, z, u = known
                self.above = z, self._followed(z, u, z)
        self._starts = {0: self.above}
        #: The chart that serves far from the axis.
        self.main = self

    def _first_solution(self, shifted: ShiftedEquations, z: complex) -> NewtonStep:
        """Solve at z, given the same equation in a form that has a start of its own."""
        point, stepper = np.array([z]), partial(float_step, goal=_ROUGH_GOAL)
        guess = shifted.approach(None, shifted.goals)
        step, found = correct_on_branch(self, guess, point, stepper=stepper, confirm=False)
        return step if found[0] else stepper(self, shifted.solve(confirm=False).u, point)

    def _followed(self, start: complex, u: ComplexArray, z: complex) -> NewtonStep:
        """Return the solution at one point above the axis, given that at another."""
        top, point = np.array([start]), np.array([z])
        stepper = partial(float_step, goal=_ROUGH_GOAL)
        guess = self._iterated(self._carried_down(top, u, point), point)
        step, found = correct_on_branch(self, guess, point, stepper=stepper, confirm=False)
        if found[0]:
            return step
        step, offset = descend(self, u, top, point, DEPTH, stepper=stepper)
        if offset[0] or not np.isfinite(step.value[0]):
            raise AccuracyError(NO_SOLUTION)
        return step

    def _transform_at(self, z: complex) -> complex:
        """Move `above` to z, rising first if that is far, and return S."""
        while self.above[0] != z:
            start, step = self.above
            near = max(abs(z.real - start.real), z.imag) <= _HEIGHT_RATIO * start.imag
            goal = z if near else complex(start.real, _HEIGHT_RATIO * start.imag)
            self.above = goal, self._followed(start, step.u, goal)
        return self.above[1].value[0]

    def _climb(self, count: int) -> None:
        """Keep the solutions at so many heights. Far up the iteration finds them all at once."""
        if (known := len(self._starts)) >= count:
            return
        last, step = self._starts[known - 1]
        z = last.real + 1j * last.imag * float(_HEIGHT_RATIO) ** np.arange(1, count - known + 1)
        guess = self._carried_down(np.full_like(z, last), step.u.repeat(len(z), axis=0), z)
        stepper = partial(float_step, goal=_ROUGH_GOAL)
        steps, found = correct_on_branch(
            self, self._iterated(guess, z), z, stepper=stepper, confirm=False
        )
        for row, higher in enumerate(z.tolist()):
            step = steps[[row]] if found[row] else self._followed(last, step.u, higher)
            self._starts[known + row], last = (higher, step), higher

    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        base = self.above[0]
        reach = np.maximum(np.abs(z - base.real) / (2 * base.imag), 1)
        needed = np.ceil(np.log(reach) / math.log(_HEIGHT_RATIO)).astype(int)
        if self.main is self:
            self._climb(needed.max() + 1)
        else:  # it may not reach so high, and then a longer way leads down from a lower start
            with suppress(AccuracyError):
                self._climb(needed.max() + 1)
            needed = np.minimum(needed, len(self._starts) - 1)
        kept = [self._starts[power] for power in range(needed.max() + 1)]
        tops, u = np.array([top for top, _ in kept]), np.array([step.u[0] for _, step in kept])
        return tops[needed], u[needed]

    def guess_from_above(self, x: FloatArray, heights: FloatArray) -> ComplexArray:
        """The damped iteration is enough, since `approach` goes on from a rough guess."""
        (top, step), z = self.above, x + 0j
        return self._carried_down(np.full_like(z, top), step.u.repeat(len(z), axis=0), z)

    def corrected_value(
        self, u: ComplexArray, slope: ComplexArray, z: ComplexArray
    ) -> tuple[ComplexArray, FloatArray]:
        width, values, defects = self.frames.width, np.empty_like(z), np.empty(len(z))
        for rows in batches(self, len(z), _WORK_MATRICES * width * max(width, _NARROW)):
            local = self.evaluation(u[rows], z[rows])
            values[rows] = local.corrected_value(slope[rows])
            defects[rows] = np.abs(local.residual).max(axis=1) / np.abs(u[rows]).max(axis=1)
        return values, defects

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        (value, error), (constant, doubt) = self.shifted_potential(u, z), self._constant
        return Potential(value - constant, error + doubt)

    def precise_potential(self, u: Sequence[acb], x: float) -> tuple[complex, float]:
        value, error = precise_potential(self.floats, self.ball_equation(acb(x)), u)
        return value - self._constant[0], error + self._constant[1]

    def shifted_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        return pencil_potential(self.floats, self._fixed, u, z)

    @cached_property
    def _constant(self) -> tuple[complex, float]:
        """By how much the pencil's log-determinant exceeds the potential U, and the error of that.

        Far above a law, U = -log S + (1 - S²/S′)/2 up to the third cumulant times S³.
        """
        if self.main is not self:  # the congruence between two charts has the determinant 1
            return self.main._constant
        if (pencil := self.frames.pencil).is_polynomial:  # the generators then have no part in it
            inner = slice(pencil.outputs, None)
            block, sizes = self.floats.constant[None, inner, inner], self.floats.sizes[inner]
            value, error = weighted_log_determinant(block, sizes)
            return value[0] + math.log(self._unit), error[0]
        best, constants = (complex("nan"), math.inf), np.empty(0, complex)
        while best[1] > _SETTLED_CONSTANT and len(constants) < _MOST_RUNGS:
            with suppress(AccuracyError):  # floats may not reach so far
                self._climb(len(constants) + _RUNGS)
            if not (rungs := np.arange(len(self._starts))[len(constants) :][:_RUNGS]).size:
                break
            heights, starts = zip(*(self._starts[rung] for rung in rungs), strict=True)
            step, found = correct(self, NewtonStep.join([*starts]).u, z := np.array(heights))
            value, error = self.shifted_potential(step.u, z)
            far = log_below(1 / step.value) + (1 - step.value**2 / step.derivative) / 2
            constants = np.append(constants, np.where(found, value - far, np.nan))
            # Each difference is about the error of the lower of the two, and bounds the higher's.
            errors = np.abs(np.diff(constants, prepend=np.inf))[rungs] + error
            at = np.nan_to_num(errors, nan=np.inf).argmin()
            if not errors[at] < best[1]:
                break
            best = constants[rungs[at]], errors[at]
            if at < _RUNGS - 1:  # rounding has begun to show
                break
        return best

    def lightest_bulk(self) -> float:
        # A letter may fill only the smallest block. Fixed matrices make weighing too slow.
        return super().lightest_bulk() * self.floats.sizes.min() if self.has_balls else math.inf

    def inherited_edges(self, low: float, high: float, outer: GridPoint) -> list[End]:
        return list(inherited_edges(self, self.centre, low, high, outer)) if self.has_balls else []

    def ranks(self, direction: FloatArray) -> FloatArray:
        # Where the spectra of two blocks overlap, Im E gains rank at the edge of the second.
        values = np.linalg.eigvalsh(self.frames.matrix(direction))
        return np.maximum(values / values[:, -1:], _NO_RANK)

    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        # Each block of G⁻¹ with a negative eigenvalue adds its size, and each generator its count.
        frames, pencil = self.frames, self.frames.pencil
        inverses = self.floats.inverses(energy := frames.matrix(u), x)
        if (fixed := frames.fixed) is None:
            level, whole = self._negative_share(first := next(inverses)), invert(first)
        else:
            level = (
                fixed.total(negatives, first := next(inverses))
                / fixed.sizes[: pencil.outputs].sum()
            )
            whole = first if all(x.is_linear for x in frames.terms) else fixed.traces(first).value
        for term, core in zip(frames.terms, frames.floats.cores, strict=True):
            if not term.is_linear:
                seen = whole if term.self_energy.stand_in is None else invert(next(inverses))
                frame = frames.floats.vectors[:, term.source]
                block = frame.conj().T @ seen @ frame
                own = energy[:, term.target, term.target]
                share = float(term.generator.rows / sum(pencil.sizes[: pencil.outputs]))
                level = level + share * term.self_energy.count(core, block, own)
        return level

    def _negative_share(self, matrices: ComplexArray) -> FloatArray:
        total = np.zeros(len(matrices))
        for size in sorted(set(self.floats.sizes.tolist())):
            rows = np.flatnonzero(self.floats.sizes == size)
            total += size * negatives(matrices[:, rows[:, None], rows])
        return total
