"""The unknowns of a pencil's Dyson equation: as few as its ranks, sparsity and symmetry allow.

The pencil is balanced, and minus the sum of its self-energies is written V U V*. The columns of V
are frames that span the letters' coefficients, U has one diagonal block for each frame, and the
unknowns are the coordinates of U in a basis of Hermitian matrices. A matrix that is cut has one
frame for each part, side by side, and its core is repeated along the diagonal.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from flint import acb, acb_mat
from numpy.typing import NDArray

from symrm.dyson.pencils.pencil import Letter, Pencil
from symrm.exact.balls import to_acb
from symrm.exact.state import current_bits, working_bits
from symrm.laws.subordination.parts import Part, as_part
from symrm.numerics.arrays import ComplexArray, FloatArray

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Term:
    """One letter: block `target` of U depends on block `source` of V* G V, through its core."""

    letter: Letter
    target: slice
    source: slice
    rows: tuple[int, ...]
    cols: tuple[int, ...]


class Matrices(NamedTuple):
    """In floats or in balls. A letter's coefficient is V[:, target] · core · V[:, source]*."""

    constant: Any
    frames: Any
    cores: list


class Basis(NamedTuple):
    """New basis vectors for the balanced pencil, with weights that make some the better pivots."""

    vectors: ComplexArray
    weights: FloatArray


def _balance(pencil: Pencil, parts: dict[Letter, Part]) -> FloatArray:
    """Return powers of 2, equal on the outputs, by which a congruence brings entries near 1."""
    equations, logs = [], []
    group = np.maximum(np.arange(pencil.size) - pencil.outputs + 1, 0)
    unit = np.eye(group[-1] + 1)
    for letter in None, *pencil.coefficients:
        size = 1.0
        if letter is not None and letter.kind != "semicircular":
            size = (
                parts[letter.whole].size
                if letter.law is not None
                else float(letter.rows * letter.cols) ** 0.25
            )
        matrix = np.abs(pencil.array(letter)) * size
        rows, cols = np.nonzero(matrix)
        equations.append(unit[group[rows]] + unit[group[cols]])
        logs.append(-np.log2(matrix[rows, cols]))
    powers = np.linalg.lstsq(np.concatenate(equations), np.concatenate(logs))[0]
    return 2.0 ** np.round(powers[group])


def _pivots(matrix: acb_mat) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the rows and columns of a largest invertible submatrix, by complete pivoting."""
    rest = {
        (i, j): entry
        for i, row in enumerate(matrix.tolist())
        for j, entry in enumerate(row)
        if not entry.contains(0)
    }
    rows, cols = [], []
    while rest:
        i, j = max(rest, key=lambda position: rest[position].abs_upper())
        column = {k: entry / rest[i, j] for (k, at), entry in rest.items() if at == j}
        row = {k: entry for (at, k), entry in rest.items() if at == i}
        for k, factor in column.items():
            for at, entry in row.items():
                rest[k, at] = rest.get((k, at), 0) - factor * entry
        rest = {position: entry for position, entry in rest.items() if not entry.contains(0)}
        rows.append(i)
        cols.append(j)
    return tuple(sorted(rows)), tuple(sorted(cols))


def _closure(links: Mask) -> Mask:
    """Return where the inverse of a matrix with these entries can differ from 0."""
    reach = links | np.eye(len(links), dtype=bool)
    for _ in range(len(links).bit_length()):
        reach = reach @ reach
    return reach


def submatrix(matrix: acb_mat, rows: range | tuple, cols: range | tuple) -> acb_mat:
    return acb_mat(len(rows), len(cols), [matrix[i, j] for i in rows for j in cols])


def adjoint(matrix: acb_mat) -> acb_mat:
    return matrix.conjugate().transpose()


def repeated(matrix: acb_mat, count: int) -> acb_mat:
    """Return the block-diagonal matrix with so many copies of a square one."""
    size = matrix.nrows()
    result = acb_mat(count * size, count * size)
    for start, i, j in product(range(0, count * size, size), range(size), range(size)):
        result[start + i, start + j] = matrix[i, j]
    return result


def diagonal(matrices: np.ndarray, count: int) -> np.ndarray:
    """Return the diagonal blocks, along a new first axis."""
    grid = matrices.reshape(*matrices.shape[:-2], count, -1, count, matrices.shape[-1] // count)
    return np.einsum("...kikj->k...ij", grid)


def _in_floats(matrix: acb_mat) -> ComplexArray:
    parts = (part for entry in matrix.entries() for part in (entry.real, entry.imag))
    entries = np.array([0.0 if part.contains(0) else float(part) for part in parts])
    return entries.view(complex).reshape(matrix.nrows(), matrix.ncols())


class Layout:
    """Unknown p stands for phase[p]·E(row[p], col[p]) plus its adjoint, once on the diagonal."""

    def __init__(self, pencil: Pencil, basis: Basis | None = None) -> None:
        self.pencil, self.basis = pencil, basis
        self.parts = {x: as_part(x.law) for x in pencil.stacked if x.law is not None}
        self.units = _balance(pencil, self.parts)
        with working_bits(400):
            pivots = self._all_pivots()
        # Gaussian letters of high rank share one frame if that leaves fewer unknowns.
        gaussian = [letter for letter in pivots if letter.law is None]
        support = sorted({i for letter in gaussian for i, _ in pencil.coefficients[letter]})
        if basis is not None:
            support = np.flatnonzero(basis.vectors[support].any(axis=0)).tolist()
        apart = sum(math.comb(len(pivots[letter][0]) + 1, 2) for letter in gaussian)
        self._shared = tuple(support) if math.comb(len(support) + 1, 2) < apart else ()
        blocks, self.width = {}, len(self._shared)
        for letter, (_, cols) in pivots.items():
            if self._shared and letter.law is None:
                blocks[letter] = slice(0, len(self._shared))
            else:
                blocks[letter] = slice(self.width, self.width + len(cols) * len(letter.shares))
                self.width = blocks[letter].stop
        self.terms = [Term(x, blocks[x], blocks[x.adjoint], *pivots[x]) for x in pivots]
        with working_bits(128):
            constant, frames, cores = self.balls()
        self.floats = Matrices(
            _in_floats(constant), _in_floats(frames), list(map(_in_floats, cores))
        )
        self.is_real = not any(m.imag.any() for m in (*self.floats[:2], *self.floats.cores))
        self._choose_basis()

    def _balanced(self, letter: Letter | None, *, weighted: bool = False) -> acb_mat:
        pencil = self.pencil
        units = self.units.tolist() * (1 if letter is None else len(letter.shares))
        matrix = acb_mat(len(units), len(units))
        entries = pencil.constant if letter is None else pencil.stacked[letter]
        for (i, j), value in entries.items():
            matrix[i, j] = to_acb(value) * (units[i] * units[j])
        if self.basis is None:
            return matrix
        vectors, weights = self.basis
        vectors = vectors * 2.0 ** np.round(np.log2(weights)) if weighted else vectors
        change = repeated(acb_mat(vectors.tolist()), len(units) // pencil.size)
        return adjoint(change) * matrix * change

    def _all_pivots(self) -> dict[Letter, tuple[tuple[int, ...], tuple[int, ...]]]:
        pivots: dict[Letter, tuple[tuple[int, ...], tuple[int, ...]]] = {}
        for letter in self.pencil.stacked:
            if letter not in pivots:
                rows, cols = _pivots(self._balanced(letter, weighted=True))
                pivots[letter.adjoint] = cols, rows
                pivots[letter] = (rows if letter.kind == "gaussian" else cols), cols
        return {letter: both for letter, both in pivots.items() if both[0]}

    def balls(self) -> Matrices:
        return _balls(self, current_bits())

    def _make_balls(self) -> Matrices:
        size = self.pencil.size
        frames, cores = acb_mat(size, self.width), []
        for column, row in enumerate(self._shared):
            frames[row, column] = 1
        for term in self.terms:
            matrix = self._balanced(term.letter)
            if self._shared and term.letter.law is None:
                cores.append(submatrix(matrix, self._shared, self._shared))
                continue
            count, core = len(term.letter.shares), submatrix(matrix, term.rows, term.cols)
            # This frame is the identity on the pivots and modest elsewhere, so it loses no digits.
            frame = submatrix(matrix, range(count * size), term.cols) * core.inv()
            for column, (part, source) in enumerate(product(range(count), range(len(term.cols)))):
                for row in range(size):
                    frames[row, term.target.start + column] = frame[part * size + row, source]
            cores.append(repeated(core, count))
        return Matrices(self._balanced(None), frames, cores)

    def _choose_basis(self) -> None:
        """Keep the entries of U that the equation can make non-zero."""
        constant, frames = self.floats.constant != 0, self.floats.frames != 0
        pattern, grown = None, np.zeros((self.width, self.width), bool)
        while not np.array_equal(pattern, grown):  # type: ignore[arg-type]
            pattern = grown.copy()
            inner = frames.T @ _closure(constant | frames @ pattern @ frames.T) @ frames
            for term, core in zip(self.terms, self.floats.cores, strict=True):
                links, block = core != 0, inner[term.source, term.source]
                if (parts := len(term.letter.shares)) > 1:
                    block = np.kron(np.eye(parts, dtype=bool), diagonal(block, parts).any(axis=0))
                reach = block @ links.T
                grown[term.target, term.target] |= links @ (
                    _closure(reach) if term.letter.law is not None else reach
                )
        row, col = np.nonzero(np.triu(grown | grown.T))
        phase = np.ones(len(row), complex)
        if not self.is_real:
            twice = np.flatnonzero(row != col)
            row, col = np.append(row, row[twice]), np.append(col, col[twice])
            phase = np.append(phase, np.full(len(twice), 1j))
        order = np.argsort(row, kind="stable")
        self.row, self.col, self.phase = row[order], col[order], phase[order]
        # Where each entry of U finds its real and its imaginary unknown; the last stands for 0.
        self._sources = np.full((2, self.width, self.width), len(row))
        kind, index = (self.phase != 1).astype(int), np.arange(len(row))
        self._sources[kind, self.row, self.col] = self._sources[kind, self.col, self.row] = index
        self._places: dict[tuple[int, int], tuple[slice, Indices, Indices]] = {}

    def _place(self, block: slice) -> tuple[slice, Indices, Indices]:
        """Return a block's unknowns, and their flat places in it and in its transpose."""
        if (key := (block.start, block.stop)) not in self._places:
            part, size = slice(*self.row.searchsorted(key).tolist()), block.stop - block.start
            row, col = self.row[part] - block.start, self.col[part] - block.start
            self._places[key] = part, row * size + col, col * size + row
        return self._places[key]

    def unknowns_in(self, block: slice) -> slice:
        return self._place(block)[0]

    def matrix(self, u: np.ndarray) -> np.ndarray:
        """Return U for each row of unknowns."""
        padded = np.concatenate([u, np.zeros((len(u), 1), u.dtype)], axis=1)
        result = padded.take(self._sources[0], axis=1)
        if self.is_real:
            return result
        return result + padded.take(self._sources[1], axis=1) * (1j - 2j * np.tri(self.width))

    def ball_matrix(self, u: list[acb]) -> acb_mat:
        result = acb_mat(self.width, self.width)
        for value, i, j, phase in zip(u, *self._basis(), strict=True):
            result[i, j] += value * phase
            if i != j:
                result[j, i] += value * phase.conjugate()
        return result

    def energies(self, u: list[acb]) -> dict[Letter, acb_mat]:
        """Return the self-energy of each letter with a law, in the pencil as it was given.

        Block (i, j) of a matrix that is cut gets Uᵢ σ Vⱼ; those on the diagonal are the real ones.
        """
        frames = acb_mat(np.diag(1 / self.units).tolist()) * self.balls().frames
        energy, found = self.ball_matrix(u), {}
        for term in (term for term in self.terms if term.letter.law is not None):
            columns, rank = range(self.width)[term.target], len(term.cols)
            slots = [columns[start : start + rank] for start in range(0, len(columns), rank)]
            own = submatrix(energy, slots[0], slots[0])
            sides = [submatrix(frames, range(self.pencil.size), slot) for slot in slots]
            for (i, left), (j, right) in product(enumerate(sides), repeat=2):
                found[term.letter.block(i, j)] = -left * own * adjoint(right)
        return found

    def coordinates(self, block: slice, matrices: ComplexArray) -> ComplexArray:
        """Return the unknowns that belong to one diagonal block of U."""
        part, upper, lower = self._place(block)
        flat = matrices.reshape(len(matrices), -1)
        if self.is_real:
            return flat.take(upper, axis=1)
        phase = self.phase[part] / 2
        return flat.take(upper, axis=1) * phase.conj() + flat.take(lower, axis=1) * phase

    def ball_coordinates(self, block: slice, matrix: acb_mat) -> list[acb]:
        entries, start = matrix.tolist(), block.start
        basis = zip(*(column[self.unknowns_in(block)] for column in self._basis()), strict=True)
        if self.is_real:
            return [entries[i - start][j - start] for i, j, _ in basis]
        return [
            (entries[i - start][j - start] / phase + entries[j - start][i - start] * phase) / 2
            for i, j, phase in basis
        ]

    def _basis(self) -> tuple[list[int], list[int], list[complex]]:
        return self.row.tolist(), self.col.tolist(), self.phase.tolist()

    def images(
        self, left: ComplexArray, right: ComplexArray, rows: Indices, cols: Indices
    ) -> ComplexArray:
        """Return entries (rows, cols) of left · B · right, for each matrix B of the basis."""
        weight = np.where(self.row == self.col, 0.5, self.phase)
        right = right.transpose(0, 2, 1)
        result = (left[:, :, self.row] * weight).take(rows, axis=1)
        result *= right[:, :, self.col].take(cols, axis=1)
        other = (left[:, :, self.col] * weight.conj()).take(rows, axis=1)
        other *= right[:, :, self.row].take(cols, axis=1)
        result += other
        return result

    def derivatives(self, block: slice, left: ComplexArray, right: ComplexArray) -> ComplexArray:
        """Return the coordinates in one block of left · B · right, for each B of the basis."""
        part = self.unknowns_in(block)
        row, col = self.row[part] - block.start, self.col[part] - block.start
        upper = self.images(left, right, row, col)
        if self.is_real:
            return upper
        phase = self.phase[part, None] / 2
        return upper * phase.conj() + self.images(left, right, col, row) * phase


@lru_cache(maxsize=12)
def _balls(layout: Layout, bits: int) -> Matrices:
    return layout._make_balls()
