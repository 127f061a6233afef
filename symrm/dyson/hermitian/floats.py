"""The Dyson equation in floats at many points: its residual, its derivatives and its rounding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from sympy import Rational

from symrm.dyson.factors.invariant import gets_faint
from symrm.dyson.factors.self_energy import Linear, Rule, gaussian_variance, invert
from symrm.dyson.hermitian.frames import Layout, Term
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import Operator
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.rounding import ROUNDING

Group = tuple[Term, Rule, ComplexArray]
Sandwiches = Sequence[tuple[ComplexArray, ComplexArray]]


class FloatPencil(NamedTuple):
    """G⁻¹ = constant - z·diag(direction) - V U V*, and S is the diagonal of G times `weights`."""

    layout: Layout
    groups: list[Group]
    constant: ComplexArray
    direction: FloatArray
    sizes: FloatArray  # of the blocks, in units of that of the whole expression
    weights: FloatArray
    has_tails: bool

    @staticmethod
    def of(layout: Layout, rules: list[Rule]) -> "FloatPencil":
        pencil = layout.pencil
        direction = layout.units[0] ** 2 * (np.arange(pencil.size) < pencil.outputs)
        sizes = np.array(pencil.sizes, float) / float(sum(pencil.sizes[: pencil.outputs]))
        weights = (direction * sizes)[: pencil.outputs]
        has_tails = any(map(gets_faint, layout.parts))
        groups, constant = _grouped(layout, rules), layout.floats.constant
        return FloatPencil(layout, groups, constant, direction, sizes, weights, has_tails)

    def inverses(self, energy: ComplexArray, z: np.ndarray) -> Iterator[ComplexArray]:
        """Yield G⁻¹, then the same for each letter with a stand-in."""
        frames = self.layout.floats.frames
        fixed = self.constant - z[:, None, None] * np.diag(self.direction)
        yield fixed - frames @ energy @ frames.conj().T
        for term, rule, core in self.groups:
            if rule.stand_in is not None:
                other = energy.astype(complex)
                other[:, term.target, term.target] = -float(rule.stand_in) * core
                yield fixed - frames @ other @ frames.conj().T


def _grouped(layout: Layout, rules: list[Rule]) -> list[Group]:
    """Return the letters' terms; a small pencil's Gaussian letters act as one, in fewer calls."""
    groups = list(zip(layout.terms, rules, layout.floats.cores, strict=True))
    blocks = {term.target.start for term in layout.terms}
    if layout.parts or len(blocks) < len(groups) or layout.width > 20 or len(groups) < 2:
        return groups
    joint, whole = np.zeros((layout.width, layout.width), complex), slice(0, layout.width)
    for term, _, core in groups:
        joint[term.target, term.source] = core * math.sqrt(gaussian_variance(term.letter))
    return [(replace(groups[0][0], target=whole, source=whole), Linear(Rational(1)), joint)]


class _Resolvent:
    """A stack of inverses G, with G V, V* G and V* G V."""

    def __init__(self, pencil: FloatPencil, matrices: ComplexArray) -> None:
        frames, self._pencil, self._matrices = pencil.layout.floats.frames, pencil, matrices
        self.whole = invert(matrices)
        if pencil.has_tails:  # a tail is steep, so small entries need their own digits too
            self.whole += self.whole @ (np.eye(len(frames)) - matrices @ self.whole)
        self.left = frames.conj().T @ self.whole
        self.framed = self.left @ frames

    def right(self) -> ComplexArray:
        layout = self._pencil.layout
        return self.left.swapaxes(1, 2) if layout.is_real else self.whole @ layout.floats.frames

    def variance(self, z: ComplexArray) -> FloatArray:
        """Return the squared errors of G, in units of one rounding."""
        constant, moved = self._pencil.constant, z[:, None, None] * np.diag(self._pencil.direction)
        sizes = np.abs(constant) + np.abs(moved) + np.abs(constant - moved - self._matrices)
        # Elimination also spills errors into entries that are 0.
        squares, spill = np.abs(self.whole) ** 2, 1e-32 if self._pencil.has_tails else 1e-4
        return squares @ (4 * sizes**2 + spill * np.eye(len(constant))) @ squares + squares


class _Channel(NamedTuple):
    """A change of U changes one block by left·dU·right, put between each pair of `outer`."""

    target: slice
    left: ComplexArray
    right: ComplexArray
    outer: tuple[ComplexArray, ComplexArray] | None

    @staticmethod
    def of(target: slice, left: ComplexArray, right: ComplexArray, outer: Sandwiches) -> "_Channel":
        if len(outer) == 1:
            return _Channel(target, outer[0][0] @ left, right @ outer[0][1], None)
        lefts, rights = (np.stack(side, axis=1) for side in zip(*outer, strict=True))
        return _Channel(target, left, right, (lefts, rights))

    def matrices(self, layout: Layout, rows: slice) -> ComplexArray:
        left, right = self.left[rows], self.right[rows]
        if self.outer is None:
            return layout.derivatives(self.target, left, right)
        lefts, rights = (side[rows] for side in self.outer)
        count, _, size, inner = lefts.shape
        joined = lefts.reshape(count, -1, size * inner).swapaxes(1, 2) @ rights.reshape(
            count, -1, inner * size
        )
        joined = joined.reshape(count, size, inner, inner, size).transpose(0, 2, 3, 1, 4)
        maps = layout.coordinates(self.target, joined.reshape(-1, size, size))
        changes = layout.images(left, right, *np.divmod(np.arange(inner**2), inner))
        return maps.reshape(count, inner**2, -1).swapaxes(1, 2) @ changes


class Evaluation:
    """F and S at some points; derivatives and errors are found on request."""

    def __init__(self, pencil: FloatPencil, u: ComplexArray, z: ComplexArray) -> None:
        self._pencil, self._u, self._z = pencil, u, z
        layout, energy = pencil.layout, pencil.layout.matrix(u)
        resolvents = (_Resolvent(pencil, matrices) for matrices in pencil.inverses(energy, z))
        self._resolvent = next(resolvents)
        self.residual, self._letters = u.copy(), []
        for term, rule, core in pencil.groups:
            seen = self._resolvent if rule.stand_in is None else next(resolvents)
            source, target = term.source, term.target
            response = rule.respond(core, seen.framed[:, source, source], energy[:, target, target])
            self.residual[:, layout.unknowns_in(target)] -= layout.coordinates(
                target, response.value
            )
            self._letters.append((term, seen, response))
        self.value = self._output(self._resolvent.whole)

    def _output(self, matrices: np.ndarray) -> np.ndarray:
        weights = self._pencil.weights
        return matrices.diagonal(axis1=1, axis2=2)[:, : len(weights)] @ weights

    def corrected_value(self, slope: ComplexArray) -> ComplexArray:
        """Return S after a Newton step, from du/dz and without taking it; NaN if it is long.

        u solves the equation of the pencil whose constant is less by V F V*. The equation is a
        gradient, so S responds to that as G does to z: by the trace of dG/dz · V F V*.
        """
        pencil, seen, layout = self._pencil, self._resolvent, self._pencil.layout
        outputs = len(pencil.weights)
        sizes = pencil.sizes[np.abs(layout.floats.frames).argmax(axis=0)]
        defect = layout.matrix(self.residual) * sizes
        terms = (seen.framed @ layout.matrix(slope)) * (seen.framed @ defect).swapaxes(1, 2)
        for term, other, _ in self._letters:
            if other is not seen:
                terms[:, term.target, term.target] = 0
        direct = (seen.right()[:, :outputs] @ defect) * seen.left[:, :, :outputs].swapaxes(1, 2)
        step = terms.sum(axis=(1, 2)) + direct.sum(axis=(1, 2)) * pencil.direction[0]
        return np.where(np.abs(step) < 2e-7 * self.value.imag, self.value - step, np.nan)

    def _channels(self) -> Iterator[_Channel]:
        for term, seen, response in self._letters:
            left, right = seen.framed[:, term.source], seen.framed[:, :, term.source]
            if seen is not self._resolvent:  # the stand-in hides the letter's own block
                own = np.eye(left.shape[2])[term.target]
                left = left * ~own.any(axis=0)
                if response.feedback:
                    own = np.broadcast_to(own, left.shape)
                    yield _Channel.of(term.target, own, own.swapaxes(1, 2), response.feedback)
            yield _Channel.of(term.target, left, right, response.sandwiches)

    def jacobian(
        self, real: BoolArray, shift: FloatArray, *, large: bool
    ) -> ComplexArray | Operator:
        """Return ∂F/∂u + shift, without its imaginary part where that is only rounding."""
        layout, channels = self._pencil.layout, list(self._channels())
        count, unknowns = self._u.shape

        def dense(rows: slice) -> ComplexArray:
            matrices = np.zeros((len(real[rows]), unknowns, unknowns), complex)
            for channel in channels:
                matrices[:, layout.unknowns_in(channel.target)] -= channel.matrices(layout, rows)
            matrices.reshape(len(matrices), -1)[:, :: unknowns + 1] += 1 + shift[rows, None]
            matrices.imag[real[rows]] = 0
            return matrices

        if not large:
            return dense(slice(None))
        blocks = {term.target.start: term.target for term in layout.terms}.values()
        some_real = real.any()

        @cache
        def factors(dtype: np.dtype) -> tuple[ComplexArray, ComplexArray, list[ComplexArray]]:
            lefts = np.concatenate([channel.left for channel in channels], axis=1, dtype=dtype)
            rights = [channel.right.astype(dtype)[:, None] for channel in channels]
            return (1 + shift[:, None, None]).astype(dtype), lefts[:, None], rights

        def apply(vectors: ComplexArray) -> ComplexArray:
            diagonal, lefts, rights = factors(vectors.dtype)
            result = (vectors * diagonal).reshape(-1, unknowns)
            changes = layout.matrix(vectors.reshape(-1, unknowns))
            changes = changes.reshape(count, -1, layout.width, layout.width)
            halves = np.empty((*changes.shape[:2], *lefts.shape[2:]), vectors.dtype)
            for block in blocks:
                np.matmul(lefts[..., block], changes[..., block, block], out=halves[..., block])
            start = 0
            for (target, left, _, outer), right in zip(channels, rights, strict=True):
                change = halves[:, :, start : (start := start + left.shape[1])] @ right
                if outer is not None:
                    change = (outer[0][:, None] @ change[:, :, None] @ outer[1][:, None]).sum(2)
                change = change.reshape(-1, *change.shape[2:])
                result[:, layout.unknowns_in(target)] -= layout.coordinates(target, change)
            images = result.reshape(vectors.shape)
            if some_real:
                images.imag[real] = 0
            return images

        return Operator(apply, dense)

    def in_gap(self) -> BoolArray:
        """Tell where F is real."""
        real = (self._z.imag == 0) & ~self._u.imag.any(axis=1)
        for _, _, response in self._letters:
            real &= response.in_gap
        return real & (not self._pencil.constant.diagonal().imag.any())

    def linearization(self, *, large: bool) -> FirstOrder:
        pencil, layout, u, z = self._pencil, self._pencil.layout, self._u, self._z
        drift, noise = np.zeros_like(u), ROUNDING * np.abs(u)
        own_noise, steepness = np.zeros((2, *u.shape))
        keeps_tilt = np.full(len(z), layout.is_real and pencil.has_tails)
        squares, whole = np.abs(layout.floats.frames) ** 2, self._resolvent
        whole_variance = whole.variance(z)
        for term, seen, response in self._letters:
            source, target, part = term.source, term.target, layout.unknowns_in(term.target)
            variance = whole_variance if seen is whole else seen.variance(z)
            variance = squares[:, source].T @ variance @ squares[:, source]
            change = (seen.left[:, source] * pencil.direction) @ seen.right()[:, :, source]
            rate, error = np.zeros_like(response.value), np.zeros(response.value.shape)
            rows, cols = layout.row[part] - target.start, layout.col[part] - target.start
            for left, right in response.sandwiches:
                rate += left @ change @ right
                error = error + ROUNDING * np.sqrt(
                    np.abs(left) ** 2 @ variance @ np.abs(right) ** 2
                )
                if pencil.has_tails:
                    steep = np.abs(left) @ np.sqrt(variance) @ np.abs(right.imag)
                    steepness[:, part] += ROUNDING * steep[:, rows, cols]
            # An entry that vanishes by symmetry takes its unit from the diagonal.
            units = np.sqrt((error + ROUNDING * np.abs(response.value)).diagonal(axis1=1, axis2=2))
            error = np.maximum(error, 0.1 * units[:, :, None] * units[:, None])
            drift[:, part] -= layout.coordinates(target, rate)
            noise[:, part] += error[:, rows, cols]
            own_noise[:, part] = np.broadcast_to(response.noise, error.shape)[:, rows, cols]
            keeps_tilt &= response.keeps_tilt
        outputs = np.arange(len(pencil.weights))
        gradient = pencil.weights @ layout.images(whole.right(), whole.left, outputs, outputs)
        value_drift = self._output((whole.whole[:, outputs] * pencil.direction) @ whole.whole)
        residual, value, in_gap = self.residual, self.value, self.in_gap()
        if in_gap.any():
            for array in residual, drift, value, gradient, value_drift:
                array.imag[in_gap] = 0
        value_noise = ROUNDING * self._output(np.sqrt(whole_variance)) * (1 + 1j)
        errors = (noise + own_noise) * (1 + 1j)
        if (kept := keeps_tilt & (z.imag == 0)).any():
            # In a thin tail all imaginary parts are tiny, and their errors are in proportion.
            heights = np.abs(u.imag) + np.abs(residual.imag)
            tilt = heights.max(axis=1) / np.abs(u).max(axis=1)
            growth = 4 + np.abs(np.log(tilt + 1e-320)) / 16
            tilted = np.fmin(noise * (tilt * growth)[:, None] + steepness, errors.real)
            errors.imag[kept] = tilted[kept]
            tilt = np.fmin(tilt, 2 * (np.abs(gradient) * heights).sum(axis=1) / np.abs(value))
            value_noise.imag[kept] *= np.fmin(tilt * growth, 1)[kept]
        jacobian, noise = self.jacobian(in_gap, np.zeros(len(z)), large=large), errors
        return FirstOrder(
            residual, jacobian, drift, noise, value, gradient, value_drift, value_noise
        )
