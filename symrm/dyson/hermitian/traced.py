"""The Dyson equation in floats when the constant holds fixed matrices.

The self-energies then see the block traces g of the untraced resolvent. A change dΩ of the numbers
changes g by -tr(G dΩ G), which is no product of traces, so each unknown is differentiated alone.
"""

import numpy as np

from symrm.dyson.fixed.constant import FixedConstant
from symrm.dyson.hermitian.floats import FloatPencil
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.rounding import ROUNDING

_OFF_DIAGONAL = 0.1  # an entry's error is at least this share of those on its diagonal


class TracedEvaluation:
    """It has the members of `Evaluation`."""

    def __init__(
        self, pencil: FloatPencil, u: ComplexArray, z: ComplexArray, fixed: FixedConstant
    ) -> None:
        self._pencil, self.u, self._z, frames = pencil, u, z, pencil.frames
        energy, vectors = frames.matrix(u), frames.floats.vectors
        self.traces = fixed.traces(next(pencil.inverses(energy, z)))
        seen = vectors.conj().T @ self.traces.value @ vectors
        self.residual, self._responses = u.copy(), []
        for term, core in pencil.terms:
            source, target = term.source, term.target
            response = term.self_energy.in_floats(
                core, seen[:, source, source], energy[:, target, target]
            )
            own = frames.coordinates(target, response.value)
            self.residual[:, frames.unknowns_in(target)] -= own
            self._responses.append((term, response))
        self.value = self._output(self.traces.value)

    def _output(self, matrices: np.ndarray) -> np.ndarray:
        weights = self._pencil.weights
        return np.asarray(matrices.diagonal(0, -2, -1)[..., : len(weights)] @ weights)

    def corrected_value(self, slope: ComplexArray) -> ComplexArray:
        return np.full_like(self.value, np.nan)

    @cached_property
    def _slopes(self) -> tuple[ComplexArray, ComplexArray]:
        """The derivatives of F and of g along the second axis: by each unknown, and then by z."""
        return self.slopes_along(np.diag(self._pencil.direction)[None])

    def slopes_along(self, shifts: np.ndarray) -> tuple[ComplexArray, ComplexArray]:
        """The same, with some matrices that are taken from the constant in the place of z."""
        frames, (count, unknowns) = self._pencil.frames, self.u.shape
        ones = np.eye(unknowns + len(shifts), unknowns, dtype=complex)
        vectors, basis = frames.floats.vectors, frames.matrix(ones)
        changes = -vectors @ basis @ vectors.conj().T
        changes[unknowns:] = -shifts
        traces = self.traces.change(changes)
        seen = vectors.conj().T @ traces @ vectors
        slopes = np.tile(ones, (count, 1, 1))
        for term, response in self._responses:
            source, target = term.source, term.target
            total = sum(
                left[..., None, :, :] @ change @ right[..., None, :, :]
                for sandwiches, change in (
                    (response.derivative, seen[:, :, source, source]),
                    (response.feedback, basis[:, target, target]),
                )
                for left, right in sandwiches
            )
            own = frames.coordinates(target, np.reshape(total, (count * len(ones), -1)))
            slopes[:, :, frames.unknowns_in(target)] -= own.reshape(count, len(ones), -1)
        return slopes, traces

    def jacobian(self, real: BoolArray, shift: FloatArray, *, large: bool) -> ComplexArray:
        """Return ∂F/∂u + shift, without its imaginary part where that is only rounding."""
        unknowns = self.u.shape[1]
        matrices = self._slopes[0][:, :-1].swapaxes(1, 2) + shift[:, None, None] * np.eye(unknowns)
        matrices.imag[real] = 0
        return np.asarray(matrices)

    def in_gap(self) -> BoolArray:
        """Tell where F is real."""
        real = (self._z.imag == 0) & ~self.u.imag.any(axis=1)
        for _, response in self._responses:
            real &= response.in_gap
        return real

    def first_order(self, *, large: bool) -> FirstOrder:
        frames, (slopes, traces) = self._pencil.frames, self._slopes
        # Forming Ω rounds each of its terms.
        terms = np.abs(np.column_stack([self.u, self._z]))
        blur = self.traces.noise + ROUNDING * np.einsum("nk,nkij->nij", terms, np.abs(traces))
        sizes = np.abs(frames.floats.vectors)
        seen, noise = sizes.T @ blur @ sizes, ROUNDING * np.abs(self.u)
        for term, response in self._responses:
            block, part = seen[:, term.source, term.source], frames.unknowns_in(term.target)
            error = sum(np.abs(a) @ block @ np.abs(b) for a, b in response.derivative)
            error = error + response.noise + ROUNDING * np.abs(response.value)
            # An entry that vanishes by symmetry takes its unit from the diagonal.
            units = np.sqrt(error.diagonal(0, 1, 2))
            error = np.maximum(error, _OFF_DIAGONAL * units[:, :, None] * units[:, None])
            start = term.target.start
            noise[:, part] += error[:, frames.row[part] - start, frames.col[part] - start]
        in_gap, gradient, drift = self.in_gap(), self._output(traces), slopes[:, -1]
        for array in self.residual, drift, self.value, gradient:
            array.imag[in_gap] = 0
        return FirstOrder(
            residual=self.residual,
            jacobian=self.jacobian(in_gap, np.zeros(len(in_gap)), large=False),
            drift=drift,
            noise=noise * (1 + 1j),
            value=self.value,
            gradient=gradient[:, :-1],
            value_drift=gradient[:, -1],
            value_noise=self._output(blur) * (1 + 1j),
        )
