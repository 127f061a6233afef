"""Linear families of block matrices M = Σ cₖ Pₖ, and the traces that the Dyson equation needs.

These are tₖ = tr M⁻¹Pₖ, and tr M⁻¹PₖM⁻¹Pₗ = -∂tₖ/∂cₗ. Each Pₖ fills one block of M. If they all
commute, the traces are sums over *cells*, their joint eigenvalues; otherwise M is inverted.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, combinations, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np

from symrm.dyson.fixed.values import Array
from symrm.dyson.linear_algebra import add_multiple, invert_large
from symrm.exact.size_limits import MEMORY
from symrm.matrices.sampling.dense import without_noise
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.rounding import ROUNDING, UNDERFLOW

_ENTRIES = 2**17  # of the matrices that are inverted together; more would leave the cache
_SHARE = 0.01  # of Tr M⁻¹M; the traces of a smaller term would lose more than four digits
_COMMUTES = 1e-12  # a relative commutator that the rounding of roots and products explains
_DIAGONAL = 1e-10  # relative, off the diagonal; a trace changes by its square over a gap


class Member(NamedTuple):
    """One Pₖ: its block in M, and its entries, which are flat if it is diagonal."""

    row: int
    col: int
    array: Array


class Traces(NamedTuple):
    """The tₖ at each point, the traces with two Pₖ, and the rounding errors of the tₖ."""

    first: ComplexArray
    second: ComplexArray
    noise: FloatArray


class Family(ABC):
    """The first `varied` members are those whose traces are wanted.

    A trace is normalised by the size of the first block. Each method takes a row of cₖ for each
    point. The members are written in the orthonormal `basis`, if there is one.
    """

    def __init__(
        self, members: Sequence[Member], varied: int, entries: int, basis: Array | None
    ) -> None:
        self.members, self.varied, self.basis = members, varied, basis
        self._run = max(1, _ENTRIES // entries)
        self._is_real = not any(np.iscomplexobj(member.array) for member in members)

    def _in_runs(self, function: Callable[[Array], Any], weights: ComplexArray) -> list[Any]:
        """Apply a function to M at a few points at a time, in real arithmetic where it can."""
        runs = (weights[at : at + self._run] for at in range(0, len(weights), self._run))
        return [function(x.real if self._is_real and not x.imag.any() else x) for x in runs]

    def traces(self, weights: ComplexArray) -> Traces:
        return Traces(*map(np.concatenate, zip(*self._in_runs(self._traces, weights), strict=True)))

    def total(self, function: Callable[[Array], Array], weights: ComplexArray) -> Array:
        """Return, per row, a function of M that adds up over direct sums, as log det does."""

        def of_run(own: Array) -> Array:
            matrices = np.nan_to_num(self._matrix(own))
            values = function(matrices.reshape(-1, *matrices.shape[-2:]))
            return self._total(values.reshape(*matrices.shape[:-2], *values.shape[1:]))

        return np.concatenate(self._in_runs(of_run, weights))

    def inverse(self, weights: ComplexArray) -> Array:
        """Return M⁻¹, laid out as `block` reads it."""
        return np.concatenate(self._in_runs(lambda own: _inverted(self._matrix(own)), weights))

    def commuting(self) -> "Family":
        """Return a family of commuting matrices that is like this one, if one is known."""
        return self

    @abstractmethod
    def block(self, inverse: Array, row: int, col: int) -> Array:
        """Return one block at each point, which is flat if it is diagonal."""

    @abstractmethod
    def _matrix(self, weights: Array) -> Array: ...

    @abstractmethod
    def _total(self, values: Array) -> Array:
        """Normalise something that adds up over the matrices of `_matrix`, as a trace does."""

    @abstractmethod
    def _traces(self, weights: Array) -> Traces: ...


class Cells(Family):
    """All the members are diagonal, so M is one small matrix for each cell."""

    def __init__(
        self, members: Sequence[Member], varied: int, shares: FloatArray, basis: Array | None = None
    ) -> None:
        self._size, self._shares = 1 + max(member.row for member in members), shares
        super().__init__(members, varied, len(shares) * self._size**2, basis)
        self._values = np.array([np.broadcast_to(x.array, shares.shape) for x in members])
        self._places = np.array([x.row * self._size + x.col for x in members])

    def _summed(self, weights: Array, values: Array) -> Array:
        shape = len(weights), len(self._shares), self._size, self._size
        blocks = [self._places == place for place in range(self._size**2)]
        return np.stack([weights[:, own] @ values[own] for own in blocks], axis=2).reshape(shape)

    def _matrix(self, weights: Array) -> Array:
        return self._summed(weights, self._values)

    def _total(self, values: Array) -> Array:
        return np.asarray((values.swapaxes(1, -1) * self._shares).sum(axis=-1))

    def block(self, inverse: Array, row: int, col: int) -> Array:
        return inverse[:, :, row, col]

    def _traces(self, weights: Array) -> Traces:
        inverse = _inverted(self._matrix(weights))
        sizes, terms = np.abs(inverse), self._summed(np.abs(weights), np.abs(self._values))
        blur = sizes * terms * sizes if self._size == 1 else sizes @ terms @ sizes
        rows, cols = np.divmod(self._places[: self.varied], self._size)
        weighted = self._values[: self.varied] * self._shares
        inverse, blur = (np.ascontiguousarray(np.moveaxis(x, 1, 3)) for x in (inverse, blur))
        first = (inverse[:, cols, rows] * weighted).sum(axis=2) + 0j
        noise = (blur[:, cols, rows] * np.abs(weighted)).sum(axis=2)
        second = np.empty((*first.shape, self.varied), complex)
        for k, (row, col) in enumerate(zip(rows, cols, strict=True)):
            pairs = inverse[:, cols[: k + 1], row] * inverse[:, col, rows[: k + 1]]
            found = (pairs * self._values[: k + 1]) @ weighted[k]
            second[:, k, : k + 1] = second[:, : k + 1, k] = found
        return Traces(first, second, ROUNDING * noise)


class Dense(Family):
    """M is formed and inverted. Its blocks have so many rows each."""

    def __init__(
        self, members: Sequence[Member], varied: int, counts: list[int], basis: Array | None = None
    ) -> None:
        self._sides = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        self._size, self._counts = sum(counts), counts
        MEMORY.require(16 * (varied + 2) * self._size**2, "The fixed matrices are too large.")
        super().__init__(members, varied, self._size**2, basis)
        dense = [k for k, member in enumerate(members) if member.array.ndim == 2]
        self._transposes = {k: members[k].array.T.reshape(1, -1) for k in dense}
        # A product with the last dense member can be spared, unless it is constant and needs none.
        self._spared = dense[-1] if dense and dense[-1] < varied else None

    def commuting(self) -> Family:
        if not _are_square(self.members, self._counts):
            return self
        basis, count = _shared_basis([x.array for x in self.members]), self._counts[0]
        members = [
            x._replace(array=np.vecdot(basis.T, _times(x.array, basis[None])[0].T))
            for x in self.members
        ]
        return Cells(members, self.varied, np.full(count, 1 / count))

    def _matrix(self, weights: Array) -> Array:
        kind = np.result_type(weights, float if self._is_real else complex)
        matrix = np.zeros((len(weights), self._size, self._size), kind)
        for weight, (row, col, array) in zip(weights.T, self.members, strict=True):
            block = self.block(matrix, row, col)
            if array.ndim == 1:
                np.einsum("nii->ni", block)[:] += weight[:, None] * array
            else:
                add_multiple(block, weight, array)
        return matrix

    def _total(self, values: Array) -> Array:
        return values / self._counts[0]

    def block(self, inverse: Array, row: int, col: int) -> Array:
        return inverse[:, self._sides[row], self._sides[col]]

    def _squares(self, rows: Array) -> FloatArray:
        """Return the squared norm of each row in each block."""
        return np.stack([np.vecdot(rows[..., x], rows[..., x]).real for x in self._sides], axis=-1)

    def _traces(self, weights: Array) -> Traces:
        inverse, members = invert_large(matrix := self._matrix(weights)), self.members
        first = np.stack([self._trace(k, inverse) for k in range(len(members))], axis=1)
        shares, last = np.abs(weights * first), self._spared
        if last is None or not (shares[:, last] > _SHARE * shares.max(axis=1)).all():
            second, norms = self._with_products(inverse, range(self.varied))
        else:
            # Σ cₗ Pₗ M⁻¹ = 1 gives the product with one member from those with the others.
            others, row = [k for k in range(len(members)) if k != last], members[last].row
            second, norms = self._with_products(inverse, others)
            for k in (*others, last):
                rest = (weights * second[:, k]).sum(axis=1)
                second[:, k, last] = second[:, last, k] = (first[:, k] - rest) / weights[:, last]
            sizes = np.abs(weights) * [x.row == row for x in members]
            bound = (sizes[..., None] * norms).sum(axis=1) + np.diag(self._counts)[row] ** 0.5
            norms[:, last] = bound / sizes[:, last, None]
        # Elimination is as if each block of M had errors of its own size, with random signs.
        starts = [side.start for side in self._sides]
        blur = np.matmul(
            *(np.sqrt(np.add.reduceat(self._squares(x), starts, 1)) for x in (matrix, inverse))
        )
        noise = np.vecdot(norms, blur.mT[:, [x.row for x in members]]) * 2 * ROUNDING
        kept = slice(self.varied)
        found = first[:, kept], second[:, kept, kept], noise[:, kept] / self._size**0.5
        return Traces(*map(self._total, found))

    def _trace(self, k: int, inverse: Array) -> ComplexArray:
        row, col, array = self.members[k]
        blocks = self.block(inverse, col, row)
        if array.ndim == 1:
            return np.asarray(blocks.diagonal(0, 1, 2) @ array, complex)
        entries = np.ascontiguousarray(blocks).reshape(len(blocks), -1, 1)
        return np.asarray(_times(self._transposes[k], entries)[:, 0, 0], complex)

    def _with_products(self, inverse: Array, wanted: Iterable[int]) -> tuple[Array, FloatArray]:
        """Return Tr M⁻¹PₖM⁻¹Pₗ and the norms of the blocks of PₖM⁻¹, for some members; else 0.

        PₖM⁻¹ is D·Q for a diagonal D. The diagonal members of one block share their Q.
        """
        sides, groups, parts = self._sides, defaultdict[Hashable, list[int]](list), []
        for k in wanted:
            row, col, array = self.members[k]
            groups[(row, col) if array.ndim == 1 else k].append(k)
        second = np.zeros((len(inverse), len(self.members), len(self.members)), complex)
        norms = np.zeros((*second.shape[:2], len(sides)))
        for own in groups.values():
            row, col, array = self.members[own[0]]
            product, scales = inverse[:, sides[col]], np.ones((1, len(array)))
            if array.ndim == 1:
                scales = np.array([self.members[k].array for k in own])
            else:
                product = _times(array, product)
            norms[:, own] = np.sqrt(np.abs(scales) ** 2 @ self._squares(product))
            parts.append((np.array(own), sides[row], scales, product))
        for (ks, a, d, left), (js, b, e, right) in combinations_with_replacement(parts, 2):
            found = d @ (left[..., b] * right[..., a].mT) @ e.T
            second[:, ks[:, None], js] = second[:, js, ks[:, None]] = found
        return second, norms


def family_of(members: Sequence[Member], varied: int, counts: list[int]) -> Family:
    """Return the family of some matrices, in a basis that makes all or one of them diagonal."""
    dense = [x.array for x in members if x.array.ndim == 2]
    if not dense or not _are_square(members, counts):
        return Dense(members, varied, counts)
    arrays = [x.array for x in members if np.ptp(x.array) != 0 or x.array.ndim == 2]
    commute = _commute(arrays)
    if not commute and len(dense) < len(arrays):
        return Dense(members, varied, counts)
    varying = [x.array for x in members[:varied] if x.array.ndim == 2]
    basis = _shared_basis(arrays if commute else (varying or dense)[:1])
    members = [x._replace(array=_in_basis(x.array, basis)) for x in members]
    if any(x.array.ndim == 2 for x in members):
        return Dense(members, varied, counts, basis)
    return Cells(members, varied, np.full(counts[0], 1 / counts[0]), basis)


def _are_square(members: Sequence[Member], counts: list[int]) -> bool:
    return len({*counts, *(side for x in members for side in x.array.shape)}) == 1


def _shared_basis(arrays: Sequence[Array]) -> Array:
    """Return the eigenvectors of a sum, whose irrational weights make no eigenvalues equal."""
    mixture = sum(_square(x) / (_size(x) * (k + np.pi)) for k, x in enumerate(arrays))
    return np.linalg.eigh(mixture + np.conj(mixture).T)[1]


def _commute(arrays: Sequence[Array]) -> bool:
    """Try each commutator on a vector."""
    vector = np.random.default_rng(0).standard_normal((1, len(arrays[0]), 1))
    return all(
        _norm(_times(a, _times(b, vector)) - _times(b, _times(a, vector)))[0]
        <= _COMMUTES * _size(a) * _size(b) * _norm(vector)[0]
        for a, b in combinations(arrays, 2)
    )


def _in_basis(array: Array, basis: Array) -> Array:
    """Return a matrix in another basis, flat if it is diagonal there."""
    if array.ndim == 1 and np.ptp(array) == 0:
        return array
    moved = basis.conj().T @ _times(array, basis[None])[0]
    diagonal = moved.diagonal()
    if np.abs(moved - np.diag(diagonal)).max() > _DIAGONAL * np.abs(diagonal).max():
        return np.asarray(moved)
    is_real = np.abs(diagonal.imag).max() <= _COMMUTES * np.abs(diagonal).max()
    return np.asarray(without_noise(diagonal.real[None])[0] if is_real else diagonal.copy())


def _square(array: Array) -> Array:
    return np.diag(array) if array.ndim == 1 else array


def _size(array: Array) -> float:
    """Return the root mean square of the singular values."""
    return float(np.linalg.norm(array) / len(array) ** 0.5) + UNDERFLOW


def _norm(matrices: Array) -> FloatArray:
    return np.asarray(np.sqrt(np.vecdot(matrices, matrices).real.sum(axis=1)))


def _times(array: Array, matrices: Array) -> Array:
    """Multiply from the left. A real matrix takes real and imaginary parts in one real product."""
    if array.ndim == 1:
        return np.asarray(array[:, None] * matrices)
    if np.isrealobj(array) and np.iscomplexobj(matrices):
        return np.asarray(array @ matrices.view(float)).view(complex)
    return np.asarray(array @ matrices)


def _inverted(matrices: Array) -> Array:
    if matrices.shape[-1] == 1:
        return np.asarray(1 / matrices)
    if matrices.shape[-1] == 2:  # LAPACK's overhead for each matrix is ten times this
        (a, b), (c, d) = np.moveaxis(matrices, (-2, -1), (0, 1))
        return np.moveaxis(np.array([[d, -b], [-c, a]]) / (a * d - b * c), (0, 1), (-2, -1))
    return invert_large(matrices.reshape(-1, *matrices.shape[-2:])).reshape(matrices.shape)
