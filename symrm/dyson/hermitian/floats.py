"""The Dyson equation in floats at many points: its residual, its derivatives and its rounding.

With H = F* G F, a change dE changes H by H dE H, and a change dz by F* G Λ G F. The derivatives of
the self-energies carry both on to the residual. Rounding errors take the same way, as variances.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.self_energy import Linear, Response, Sandwiches
from symrm.dyson.hermitian.frames import Frames, Term
from symrm.dyson.linear_algebra import invert
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import LongStack, Operator, cached_runs
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.rounding import ROUNDING

_JOINT_WIDTH = 20  # up to this, NumPy's cost for each call outweighs that of the zeros in a core
_ROWS_PER_SANDWICH = 3  # in a block so large, taking each alone is quicker than joining them
# The variance that elimination spills into entries that are 0; after a refinement, and without.
_REFINED_SPILL, _SPILL = 1e-32, 1e-4
_LARGE = 1e3  # an entry of G that turns that spill into ten roundings
_OFF_DIAGONAL = 0.1  # an entry's error is at least this share of those on its diagonal
_SHORT_STEP = 2e-7  # relative to Im S; its square is far below the accuracy of a density
_TAIL_ROUNDINGS = 4  # in a tiny imaginary part, and one more for each so many powers of e:
_TAIL_EXPONENT = 16  # it is an exponential, which magnifies the error of its argument
_LEAST_TILT = 1e-320  # keeps the logarithm of a real solution's tilt finite


class FloatPencil(NamedTuple):
    """G⁻¹ = constant - z·diag(direction) - F E F*, and S is the diagonal of G times `weights`."""

    frames: Frames
    terms: list[tuple[Term, ComplexArray]]  # each with its core
    constant: ComplexArray  # one matrix, or one for each point
    direction: FloatArray
    sizes: FloatArray  # of the blocks, in units of that of the whole expression
    weights: FloatArray
    is_framed: bool  # or else F is the identity, as one frame for all generators often is

    @staticmethod
    def of(frames: Frames, direction: FloatArray, shares: Sequence[Expr]) -> "FloatPencil":
        pencil, weights = frames.pencil, direction[: len(shares)] * np.array(shares, float)
        sizes = np.array(pencil.sizes, float) / float(sum(pencil.sizes[: pencil.outputs]))
        constant, vectors, _ = frames.floats
        is_framed = not np.array_equal(vectors, np.eye(pencil.size))
        return FloatPencil(frames, _joined(frames), constant, direction, sizes, weights, is_framed)

    @property
    def shares(self) -> FloatArray:
        """For each row of E, the size of the block that it acts on."""
        return self.sizes[np.abs(self.frames.floats.vectors).argmax(axis=0)]

    @property
    def lead(self) -> tuple[Term, ComplexArray] | None:
        """The term whose self-energy is no good unknown for Newton's method, if there is one.

        It has a pole between any two atoms of its law, while G is smooth there. But it depends
        only on the other terms, so it can be eliminated.
        """
        terms = (each for each in self.terms if each[0].self_energy.has_many_poles)
        return next(terms, None) if len(self.terms) > 1 else None

    def shifted(self, z: np.ndarray) -> ComplexArray:
        """Return constant - z·diag(direction), whose entries keep their digits as they cancel.

        For `direction` holds powers of 2, and the remainder of the constant is added last.
        """
        return self.constant - z[:, None, None] * np.diag(self.direction) + self.frames.remainder

    def inverses(self, energy: ComplexArray, z: np.ndarray) -> Iterator[ComplexArray]:
        """Yield G⁻¹, then the inverse of the cavity of each generator with a stand-in."""
        fixed = self.shifted(z)
        yield self.inverse(fixed, energy)
        for term, core in self.terms:
            if term.self_energy.stand_in is not None:
                yield self.inverse(fixed, _with_stand_in(energy, term, core))

    def inverse(self, shifted: ComplexArray, energy: ComplexArray) -> ComplexArray:
        vectors = self.frames.floats.vectors
        return shifted - (vectors @ energy @ vectors.conj().T if self.is_framed else energy)


def _with_stand_in(energy: ComplexArray, term: Term, core: ComplexArray) -> ComplexArray:
    other = energy.astype(complex)
    other[:, term.target, term.target] = -float(cast(Expr, term.self_energy.stand_in)) * core
    return other


def _joined(frames: Frames) -> list[tuple[Term, ComplexArray]]:
    """Return the terms with their cores; in a small pencil, linear ones act as one."""
    terms = [
        (
            x if frames.has_thin_tails else replace(x, self_energy=x.self_energy.without_tails()),
            core,
        )
        for x, core in zip(frames.terms, frames.floats.cores, strict=True)
    ]
    blocks = {term.target.start for term in frames.terms if term.is_linear}
    if len(blocks) < len(terms) or frames.width > _JOINT_WIDTH or len(terms) < 2:
        return terms
    joint, whole = np.zeros((frames.width, frames.width), complex), slice(0, frames.width)
    for term, core in terms:
        joint[term.target, term.source] = core * math.sqrt(cast(Expr, term.generator.variance))
    return [
        (replace(terms[0][0], self_energy=Linear(sympy.S.One), target=whole, source=whole), joint)
    ]


class _Resolvent:
    """A stack of inverses G, with F* G and F* G F."""

    def __init__(self, pencil: FloatPencil, matrices: ComplexArray) -> None:
        vectors, self._pencil, self._matrices = pencil.frames.floats.vectors, pencil, matrices
        self.whole = invert(matrices)
        # Small entries need digits too: beside large ones, and in a tail, which is steep.
        self._is_refined = pencil.frames.has_thin_tails or (np.abs(self.whole) > _LARGE).any()
        if self._is_refined:
            self.whole += self.whole @ (np.eye(len(vectors)) - matrices @ self.whole)
        self.left = self.framed = self.whole
        if pencil.is_framed:
            self.left = vectors.conj().T @ self.whole
            self.framed = self.left @ vectors

    def right(self) -> ComplexArray:
        frames = self._pencil.frames
        return self.left.swapaxes(1, 2) if frames.is_real else self.whole @ frames.floats.vectors

    def variance(self, z: ComplexArray) -> FloatArray:
        """Return the squared errors of G, in units of one rounding, from dG = -G d(G⁻¹) G."""
        constant = self._pencil.shifted(z)
        sizes = np.abs(constant) + np.abs(constant - self._matrices)
        squares = np.abs(self.whole) ** 2
        # Elimination also spills errors into entries that are 0.
        spill = _REFINED_SPILL if self._is_refined else _SPILL
        return squares @ (4 * sizes**2 + spill * np.eye(constant.shape[-1])) @ squares + squares


class _Dependence(NamedTuple):
    """A change of E changes one block by left·dE·right, put between each pair of `outer`."""

    target: slice
    left: ComplexArray
    right: ComplexArray
    outer: tuple[ComplexArray, ComplexArray] | None

    @staticmethod
    def of(
        target: slice, left: ComplexArray, right: ComplexArray, outer: Sandwiches
    ) -> "_Dependence":
        if len(outer) == 1:
            return _Dependence(target, outer[0][0] @ left, right @ outer[0][1], None)
        lefts, rights = (np.stack(side, axis=1) for side in zip(*outer, strict=True))
        return _Dependence(target, left, right, (lefts, rights))

    def matrices(self, frames: Frames, rows: slice) -> ComplexArray:
        left, right = self.left[rows], self.right[rows]
        if self.outer is None:
            return frames.derivatives(self.target, left, right)
        lefts, rights = (side[rows] for side in self.outer)
        count, terms, size, inner = lefts.shape
        if size >= terms * _ROWS_PER_SANDWICH:
            # A stand-in hides the generator's own unknowns.
            live = np.flatnonzero(left[:, :, frames.row].any(axis=(0, 1)))
            columns = sum(
                frames.derivatives(self.target, lefts[:, k] @ left, right @ rights[:, k], live)
                for k in range(terms)
            )
            matrices = np.zeros((*np.shape(columns)[:2], len(frames.row)), complex)
            matrices[..., live] = columns
            return matrices
        joined = lefts.reshape(count, -1, size * inner).swapaxes(1, 2) @ rights.reshape(
            count, -1, inner * size
        )
        joined = joined.reshape(count, size, inner, inner, size).transpose(0, 2, 3, 1, 4)
        maps = frames.coordinates(self.target, joined.reshape(-1, size, size))
        changes = frames.images(left, right, *np.divmod(np.arange(inner**2), inner))
        return maps.reshape(count, inner**2, -1).swapaxes(1, 2) @ changes


class Evaluation:
    """F and S at some points; derivatives and errors are found on request."""

    def __init__(
        self, pencil: FloatPencil, u: ComplexArray, z: ComplexArray, *, eliminate: bool = False
    ) -> None:
        """With `eliminate`, all is taken at `self.u`, where the leading term is solved exactly."""
        self._pencil, self._given, self.u, self._z = pencil, u, u, z
        frames, energy, shifted = pencil.frames, pencil.frames.matrix(u), pencil.shifted(z)
        self._responses: list[tuple[Term, _Resolvent, Response]] = []
        if lead := pencil.lead if eliminate else None:
            self.u, target = u.copy(), lead[0].target
            value = self._respond(*lead, shifted, energy).value
            self.u[:, frames.unknowns_in(target)] = frames.coordinates(target, value)
            self.u.imag[self.in_gap()] = 0
            energy = frames.matrix(self.u)
        self._resolvent = _Resolvent(pencil, pencil.inverse(shifted, energy))
        for each in pencil.terms:
            if each is not lead:
                self._respond(*each, shifted, energy)
        self.residual = self.u.copy()
        for term, _, response in self._responses:
            own = frames.coordinates(term.target, response.value)
            self.residual[:, frames.unknowns_in(term.target)] -= own
        self.value = self._output(self._resolvent.whole)

    def _respond(
        self, term: Term, core: ComplexArray, shifted: ComplexArray, energy: ComplexArray
    ) -> Response:
        pencil, source, target = self._pencil, term.source, term.target
        if term.self_energy.stand_in is None:
            seen = self._resolvent
        else:
            seen = _Resolvent(pencil, pencil.inverse(shifted, _with_stand_in(energy, term, core)))
        block, own = seen.framed[:, source, source], energy[:, target, target]
        self._responses.append(
            (term, seen, response := term.self_energy.in_floats(core, block, own))
        )
        return response

    def _output(self, matrices: np.ndarray) -> np.ndarray:
        weights = self._pencil.weights
        return matrices.diagonal(axis1=1, axis2=2)[:, : len(weights)] @ weights

    def corrected_value(self, slope: ComplexArray) -> ComplexArray:
        """Return S after a Newton step, from du/dz and without taking it; NaN if it is long.

        With the residual R, u is exact for the constant less F R F*. The equation is a
        gradient, so S responds to that as G does to z: by the trace of dG/dz · F R F*.
        """
        pencil, seen, frames = self._pencil, self._resolvent, self._pencil.frames
        outputs = len(pencil.weights)
        defect = frames.matrix(self.residual) * pencil.shares
        terms = (seen.framed @ frames.matrix(slope)) * (seen.framed @ defect).swapaxes(1, 2)
        for term, other, _ in self._responses:
            if other is not seen:
                terms[:, term.target, term.target] = 0
        direct = (seen.right()[:, :outputs] @ defect) * seen.left[:, :, :outputs].swapaxes(1, 2)
        step = terms.sum(axis=(1, 2)) + direct.sum(axis=(1, 2)) * pencil.direction[0]
        return np.where(np.abs(step) < _SHORT_STEP * self.value.imag, self.value - step, np.nan)

    def _dependences(self) -> Iterator[_Dependence]:
        for term, seen, response in self._responses:
            left, right = seen.framed[:, term.source], seen.framed[:, :, term.source]
            if seen is not self._resolvent:  # the stand-in hides the generator's own block
                own = np.eye(left.shape[2])[term.target]
                left = left * ~own.any(axis=0)
                if response.feedback:
                    own = np.broadcast_to(own, left.shape)
                    yield _Dependence.of(term.target, own, own.swapaxes(1, 2), response.feedback)
            yield _Dependence.of(term.target, left, right, response.derivative)

    def jacobian(
        self, real: BoolArray, shift: FloatArray, *, large: bool
    ) -> ComplexArray | LongStack | Operator:
        """Return ∂F/∂u + shift, without its imaginary part where that is only rounding."""
        frames, dependences = self._pencil.frames, list(self._dependences())
        count, unknowns = self.u.shape

        def dense(rows: slice) -> ComplexArray:
            matrices = np.zeros((len(real[rows]), unknowns, unknowns), complex)
            for dependence in dependences:
                matrices[:, frames.unknowns_in(dependence.target)] -= dependence.matrices(
                    frames, rows
                )
            matrices.reshape(len(matrices), -1)[:, :: unknowns + 1] += 1 + shift[rows, None]
            matrices.imag[real[rows]] = 0
            return matrices

        if not large:
            is_short = len(cached_runs(count, unknowns**2)) == 1
            return dense(slice(None)) if is_short else LongStack(dense, count, unknowns)
        blocks = {term.target.start: term.target for term in frames.terms}.values()
        some_real = real.any()

        @cache
        def factors(dtype: np.dtype) -> tuple[ComplexArray, ComplexArray, list[ComplexArray]]:
            lefts = np.concatenate(
                [dependence.left for dependence in dependences], axis=1, dtype=dtype
            )
            rights = [dependence.right.astype(dtype)[:, None] for dependence in dependences]
            return (1 + shift[:, None, None]).astype(dtype), lefts[:, None], rights

        def apply(vectors: ComplexArray) -> ComplexArray:
            diagonal, lefts, rights = factors(vectors.dtype)
            result = (vectors * diagonal).reshape(-1, unknowns)
            changes = frames.matrix(vectors.reshape(-1, unknowns))
            changes = changes.reshape(count, -1, frames.width, frames.width)
            halves = np.empty((*changes.shape[:2], *lefts.shape[2:]), vectors.dtype)
            for block in blocks:
                np.matmul(lefts[..., block], changes[..., block, block], out=halves[..., block])
            start = 0
            for (target, left, _, outer), right in zip(dependences, rights, strict=True):
                change = halves[:, :, start : (start := start + left.shape[1])] @ right
                if outer is not None:
                    change = (outer[0][:, None] @ change[:, :, None] @ outer[1][:, None]).sum(2)
                change = change.reshape(-1, *change.shape[2:])
                result[:, frames.unknowns_in(target)] -= frames.coordinates(target, change)
            images = result.reshape(vectors.shape)
            if some_real:
                images.imag[real] = 0
            return images

        return Operator(apply, dense)

    def in_gap(self) -> BoolArray:
        """Tell where F is real."""
        real = (self._z.imag == 0) & ~self._given.imag.any(axis=1)
        for _, _, response in self._responses:
            real &= response.in_gap
        return real

    def first_order(self, *, large: bool) -> FirstOrder:
        pencil, frames, u, z = self._pencil, self._pencil.frames, self.u, self._z
        drift, noise = np.zeros_like(u), ROUNDING * np.abs(u)
        own_noise, steepness = np.zeros((2, *u.shape))
        resolves_tails = np.full(len(z), frames.is_real and pencil.frames.has_thin_tails)
        squares, whole = np.abs(frames.floats.vectors) ** 2, self._resolvent
        whole_variance = whole.variance(z)
        for term, seen, response in self._responses:
            source, target, part = term.source, term.target, frames.unknowns_in(term.target)
            variance = whole_variance if seen is whole else seen.variance(z)
            variance = squares[:, source].T @ variance @ squares[:, source]
            change = (seen.left[:, source] * pencil.direction) @ seen.right()[:, :, source]
            rate, error = np.zeros_like(response.value), np.zeros(response.value.shape)
            rows, cols = frames.row[part] - target.start, frames.col[part] - target.start
            for left, right in response.derivative:
                rate += left @ change @ right
                error = error + ROUNDING * np.sqrt(
                    np.abs(left) ** 2 @ variance @ np.abs(right) ** 2
                )
                if pencil.frames.has_thin_tails:
                    steep = np.abs(left) @ np.sqrt(variance) @ np.abs(right.imag)
                    steepness[:, part] += ROUNDING * steep[:, rows, cols]
            # An entry that vanishes by symmetry takes its unit from the diagonal.
            units = np.sqrt((error + ROUNDING * np.abs(response.value)).diagonal(axis1=1, axis2=2))
            error = np.maximum(error, _OFF_DIAGONAL * units[:, :, None] * units[:, None])
            drift[:, part] -= frames.coordinates(target, rate)
            noise[:, part] += error[:, rows, cols]
            own_noise[:, part] = np.broadcast_to(response.noise, error.shape)[:, rows, cols]
            resolves_tails &= response.resolves_tails
        outputs = np.arange(len(pencil.weights))
        gradient = pencil.weights @ frames.images(whole.right(), whole.left, outputs, outputs)
        value_drift = self._output((whole.whole[:, outputs] * pencil.direction) @ whole.whole)
        residual, value, in_gap = self.residual, self.value, self.in_gap()
        if u is not self._given:  # along the tangents, so that the step lands as one from self.u
            back, operator = self._given - u, self.jacobian(in_gap, np.zeros(len(z)), large=True)
            assert isinstance(operator, Operator)
            residual = residual + operator.apply(back[:, None])[:, 0]
            value = value + (gradient * back).sum(axis=1)
        if in_gap.any():
            for array in residual, drift, value, gradient, value_drift:
                array.imag[in_gap] = 0
        value_noise = ROUNDING * self._output(np.sqrt(whole_variance)) * (1 + 1j)
        errors = (noise + own_noise) * (1 + 1j)
        if (kept := resolves_tails & (z.imag == 0)).any():
            # In a thin tail all imaginary parts are tiny, and their errors are in proportion.
            heights = np.abs(u.imag) + np.abs(residual.imag)
            tilt = heights.max(axis=1) / np.abs(u).max(axis=1)
            growth = _TAIL_ROUNDINGS + np.abs(np.log(tilt + _LEAST_TILT)) / _TAIL_EXPONENT
            tilted = np.fmin(noise * (tilt * growth)[:, None] + steepness, errors.real)
            errors.imag[kept] = tilted[kept]
            tilt = np.fmin(tilt, 2 * (np.abs(gradient) * heights).sum(axis=1) / np.abs(value))
            value_noise.imag[kept] *= np.fmin(tilt * growth, 1)[kept]
        jacobian, noise = self.jacobian(in_gap, np.zeros(len(z)), large=large), errors
        return FirstOrder(
            residual, jacobian, drift, noise, value, gradient, value_drift, value_noise
        )
