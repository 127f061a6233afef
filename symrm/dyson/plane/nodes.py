"""The doubled equation of a pencil with variance profiles, at the nodes of its side."""

from copy import copy
from itertools import combinations
from typing import Any, Self

import numpy as np

from symrm.dyson.factors.factor import Generator
from symrm.dyson.linear_algebra import closure
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.plane.doubled import Doubled, Expansion
from symrm.dyson.profiles.cells import Side
from symrm.dyson.profiles.coupling import Coupling, Term
from symrm.dyson.profiles.equations import NodeEquations, NodeEvaluation
from symrm.dyson.profiles.pencil import ProfiledPencil
from symrm.exact.size_limits import Limit
from symrm.numerics.arrays import ComplexArray, FloatArray

UNKNOWNS = Limit("brown_profile_unknowns", 1_000, "number of unknowns of a profile in the plane")


class _Coupling(Coupling):
    """No column of a frame mixes the two halves of the pencil, so that V, W and g stay apart."""

    # A derivative by η is imaginary where u is real.
    is_hermitian = False

    def __init__(self, model: ProfiledPencil, side: Side, plain: Pencil) -> None:
        self._plain = plain
        super().__init__(model, side)

    def _terms(self, model: ProfiledPencil) -> list[Term]:
        """Drop the variances from cells to others that never lead back: they move no eigenvalue."""
        terms = super()._terms(model)
        if not self.side.is_local or any(x.law for x in terms):
            return terms
        own = (x for x in model.random if x in self._plain.coefficients)
        reach = closure(np.any([self.side.kernel(x) != 0 for x in own], axis=0))
        return [term._replace(kernel=term.kernel * (reach & reach.T)) for term in terms]

    def _frame(self, generator: Generator, array: np.ndarray) -> np.ndarray:
        frame, columns = super()._frame(generator, array), []
        for half in np.split(np.eye(len(array)), 2):
            vectors, lengths, _ = np.linalg.svd(half @ frame, full_matrices=False)
            columns.append(half.T @ vectors[:, lengths > 0.5])  # each length is 0 or 1
        return np.hstack(columns)


class _Equations(NodeEquations):
    """Each point has its own shift."""

    def take(self, rows: Any) -> Self:
        some = copy(self)
        some.shift = self.shift[rows]
        return some

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> Any:
        return u


class _Evaluation(NodeEvaluation):
    def expansion(self, directions: ComplexArray, readings: ComplexArray) -> Expansion:
        coupling, u = self._coupling, self._u
        weights, (points, count) = coupling.side.weights, u.shape
        # Beside dense matrices, G between a node and itself is not the whole of a block.
        moved = self._sandwich(np.concatenate([directions, readings])[None, :, None])
        slopes = np.empty((points, count + 2, count + 3), complex)
        slopes[:, :-2, :-3] = self._formed()
        drift = self._fed(coupling.traces(moved[:, :3], coupling.take))
        slopes[:, :-2, -3:] = -drift.reshape(points, 3, -1).mT
        gradient = coupling.traces(moved[:, 3:], coupling.put) * weights
        slopes[:, -2:, :-3] = gradient.reshape(points, 2, -1)
        slopes[:, -2:, -3:] = (coupling.traces(moved[:, :3], readings) @ weights).mT
        traces = np.tensordot(self._resolvent, weights, (1, 0))
        return Expansion(u - self._image.reshape(u.shape), traces, slopes)


class AtNodes(Doubled):
    """`model` holds the doubled form of `pencil`, whose rows were multiplied by `unit`."""

    def __init__(self, pencil: Pencil, unit: float, model: ProfiledPencil, side: Side) -> None:
        super().__init__(pencil, np.full(2 * pencil.size, unit))
        side.is_real = False  # the shifts are not
        self.coupling = coupling = _Coupling(model, side, pencil)
        slots, nodes = coupling.shape
        UNKNOWNS.require(slots * nodes, "Give the profile fewer cells.")
        halves = (np.abs(x).sum(axis=(1, 2)) > 0 for x in _diagonal_blocks(coupling.put))
        self.sides = np.repeat(1.0 * next(halves) - next(halves), nodes)
        pairs = []
        for term in coupling.terms:
            own = range(term.slots.start, term.slots.start + len(term.core))
            pairs += [*zip(own, own, strict=True), *[*combinations(own, 2)] * 2]
        self.diagonals = (np.transpose(pairs)[..., None] * nodes + np.arange(nodes)).reshape(2, -1)
        self.entries = max(4 * (slots * nodes) ** 2, side.entries)
        # A dense side counts each coordinate of a block, where a mesh takes its mean.
        if not side.is_local:
            self.readings[0] = self.directions[0] * np.triu(np.ones_like(self.readings[0]))

    def equations(self, z: ComplexArray) -> NodeEquations:
        equations = _Equations(self.coupling, np.ones(2 * self.pencil.size), self.shifts(z))
        equations.is_large = False
        return equations

    def expansion(self, z: ComplexArray, u: ComplexArray, height: FloatArray) -> Expansion:
        local = _Evaluation(self.equations(z), u, 1j * height)
        return local.expansion(self.directions, self.readings)

    def log_determinant(self, z: ComplexArray, u: ComplexArray, height: FloatArray) -> FloatArray:
        coupling, side = self.coupling, self.coupling.side
        energy = self.equations(z).whole_energy(u, 1j * height)
        traces = coupling.traces(side.resolvents(energy).diagonal * side.shares, coupling.put)
        products = (u.reshape(traces.shape) * traces).sum(axis=1) @ side.weights
        return np.asarray((side.log_determinant(energy).value + products / 2).real)


def _diagonal_blocks(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    half = matrices.shape[1] // 2
    return matrices[:, :half, :half], matrices[:, half:, half:]
