"""The self-energies of a pencil with profiles, as functions of G at the nodes.

A generator's coefficient is F·C, with orthonormal columns F, and its self-energy is F E F*. The
unknowns are the coordinates of each E at each node, in a basis of Hermitian matrices; one
coordinate at all the nodes is a *slot*. So u is real in a gap, and Im E is positive in a bulk.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.self_energy import Response, SelfEnergy
from symrm.dyson.linear_algebra import invert
from symrm.dyson.pencils.reduction import as_rows
from symrm.dyson.profiles.cells import Side
from symrm.dyson.profiles.pencil import ProfiledPencil
from symrm.exact import sparse
from symrm.exact.fields import Field
from symrm.exact.size_limits import Limit
from symrm.numerics.arrays import ComplexArray

SLOTS = Limit("profile_unknowns", 500, "number of unknowns at each position of a profile")

_SIMPLER = "Each function in an inverse or a law takes some hundred."


class Term(NamedTuple):
    """The self-energy Σ uₖ·putₖ of one generator, whose slot k is fed by tr(takeₖ·G)."""

    generator: Generator
    slots: slice
    put: np.ndarray
    take: np.ndarray
    kernel: np.ndarray  # transposed; for a generator that is not linear, the weights of its mean
    basis: np.ndarray = np.empty(0)  # of the matrices E
    law: SelfEnergy | None = None  # the map of a generator that is not linear
    core: np.ndarray = np.empty(0)  # C·F

    def matrix(self, u: np.ndarray) -> np.ndarray:
        """Return E from its coordinates, which lie along the last axis."""
        return np.tensordot(u, self.basis, 1)

    def coordinates(self, matrices: np.ndarray) -> np.ndarray:
        return np.tensordot(matrices, self.basis.T, 2)


def _hermitian_basis(size: int, is_real: bool) -> np.ndarray:
    one = np.eye(size)
    pairs = [np.outer(one[i], one[j]) / 2**0.5 for i, j in combinations(range(size), 2)]
    skew = [] if is_real else [1j * (x - x.T) for x in pairs]
    return np.array([*map(np.diag, one), *(x + x.T for x in pairs), *skew])


def _combined(weights: np.ndarray, arrays: np.ndarray) -> np.ndarray:
    """Return Σ weightₖ·arrayₖ, with the weights along the last axis. BLAS is slow for one term."""
    if len(arrays) == 1:
        return np.multiply.outer(weights[..., 0], arrays[0])
    return np.tensordot(weights, arrays, 1)


class Coupling:
    """The self-energies of a self-adjoint pencil, at the nodes of a side."""

    #: Whether the unknowns are real in a gap.
    is_hermitian = True

    def __init__(self, model: ProfiledPencil, side: Side) -> None:
        self.side, self.pencil = side, model.pencil
        self.terms, size = self._terms(model), model.pencil.size
        none = np.zeros((0, size, size), complex)
        self.put = np.concatenate([none, *(term.put for term in self.terms)])
        self.take = np.concatenate([none, *(term.take for term in self.terms)])
        self.shape = len(self.put), len(side.weights)
        self._kernels = [np.ascontiguousarray(term.kernel, complex) for term in self.terms]
        self._sizes = [np.abs(term.kernel) for term in self.terms]
        self.is_positive = all((term.kernel >= 0).all() for term in self.terms)

    def _terms(self, model: ProfiledPencil) -> list[Term]:
        arrays, terms, count = {x: self.pencil.array(x) for x in model.random}, list[Term](), 0
        is_real = self.side.is_real and not any(a.imag.any() for a in arrays.values())
        for generator, array in arrays.items():
            frame = self._frame(generator, array.real if is_real else array)
            rank = frame.shape[1]
            SLOTS.require(count + (rank * (rank + 1) // 2 if is_real else rank**2), _SIMPLER)
            basis, rest = _hermitian_basis(rank, is_real), frame.conj().T @ array
            slots, count = slice(count, count + len(basis)), count + len(basis)
            put, law = frame @ basis @ frame.conj().T, None
            if (variance := generator.variance) is None:
                take, kernel = put, self.side.mean(generator)
                law = generator.factor.self_energy(generator)
            else:
                take = float(variance) * rest.conj().T @ basis @ rest
                kernel = self.side.kernel(generator).T
            terms.append(Term(generator, slots, put, take, kernel, basis, law, rest @ frame))
        return terms

    def _frame(self, generator: Generator, array: np.ndarray) -> np.ndarray:
        entries = self.pencil.coefficients[generator]
        rows = sorted({i for i, _ in entries})
        rank = len(sparse.rank_factors(as_rows(entries, Field(entries.values())))[1])
        frame = np.eye(len(array))[:, rows]
        return frame if rank == len(rows) else frame @ np.linalg.svd(array[rows])[0][:, :rank]

    @property
    def norm(self) -> float:
        """A bound on that of the pencil."""
        total = self.side.norm
        for term in self.terms:
            size = np.linalg.norm(self.pencil.array(term.generator), 2)
            if term.law is None:
                variance = float(term.generator.variance or 0) * term.kernel.sum(axis=0).max()
                total += 2 * size * variance**0.5
            else:
                total += 2 * size * term.generator.factor.magnitude
        return float(total) or 1.0

    def energy(self, u: np.ndarray) -> ComplexArray:
        """Return the self-energy at each node, from arrays that end in (slot, node)."""
        return _combined(u.mT, self.put)

    def traces(self, matrices: np.ndarray, against: np.ndarray) -> np.ndarray:
        """Return tr(againstₖ·matrix), in arrays that end in (k, node)."""
        size = self.pencil.size**2
        flat = matrices.reshape(*matrices.shape[:-2], size)
        return _combined(flat, against.T.reshape(size, len(against))).mT

    def integrated(self, values: np.ndarray, *, absolute: bool = False) -> np.ndarray:
        """Apply each kernel to its slots. Those of a generator that is not linear get the mean."""
        result = np.empty_like(values)
        for term, kernel in zip(
            self.terms, self._sizes if absolute else self._kernels, strict=True
        ):
            own = values[..., term.slots, :]
            result[..., term.slots, :] = (own.reshape(-1, len(kernel)) @ kernel).reshape(
                *own.shape[:-1], -1
            )
        return result

    def cavities(self, u: np.ndarray, means: np.ndarray) -> Iterator["Cavity"]:
        """Yield what each generator that is not linear sees, given the `integrated` traces."""
        for term in self.terms:
            if term.law is not None:
                block, own = (
                    term.matrix(means[:, term.slots, 0]),
                    term.matrix(u[:, term.slots] @ term.kernel),
                )
                excess = own + float(term.law.stand_in or 0) * term.core
                series = invert(np.eye(len(term.core)) + block @ excess)
                yield Cavity(term, term.law, series @ block, own, excess, series)


class Cavity(NamedTuple):
    """The mean g of a block of G, with a number c in the place of the generator.

    The generator is free from all the others together, so it sees nothing else of G. With
    δ = E + c·core and T = (1 + g δ)⁻¹, the cavity is T g.
    """

    term: Term
    law: SelfEnergy
    seen: ComplexArray
    own: ComplexArray
    excess: ComplexArray
    series: ComplexArray

    def response(self) -> tuple[Response, ComplexArray, ComplexArray]:
        """Return the new E, and the derivatives of its coordinates by those of g and of E."""
        term, seen = self.term, self.seen[:, None]
        found = self.law.in_floats(term.core, self.seen, self.own)
        after = np.eye(len(term.core)) - self.excess @ self.seen
        moves = self.series[:, None] @ term.basis @ after[:, None], -seen @ term.basis @ seen
        pairs = [[x[..., None, :, :] for x in pair] for pair in found.derivative]
        sums = (np.asarray(sum(a @ x @ b for a, b in pairs)) for x in moves)
        by_block, by_own = map(term.coordinates, sums)
        return found, by_block, by_own
