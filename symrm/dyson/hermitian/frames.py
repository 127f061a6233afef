"""Frames: the channels of a self-adjoint pencil, in the basis in which floats keep their digits.

The exact factorisation U V of a coefficient can be badly conditioned, and hides that the pencil is
Hermitian. So the pencil is balanced, and the channels are combined into a *frame* F = U·U[I]⁻¹,
where the rows I come from complete pivoting. The coefficient is then F W F′*, with F′ the frame of
the adjoint and the *core* W = U[I]·V[:, I′].

With all frames side by side, the self-energy is F E F*. E has one diagonal block for each frame,
and the unknowns u are its coordinates in a basis of Hermitian matrices: as few as its sparsity and
symmetry allow. A matrix that is cut has one frame for each part, and its core is repeated.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
from flint import acb, acb_mat
from numpy.typing import NDArray

from symrm.dyson.balls import BallEquation, Coupling
from symrm.dyson.channels import Channels
from symrm.dyson.examples import balls_at, dense_balls
from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.self_energy import SelfEnergy
from symrm.dyson.factors.uncovered import Uncovered
from symrm.dyson.fixed.constant import FixedConstant
from symrm.dyson.linear_algebra import adjoint, closure, direct_sum, on_diagonal, rounded, submatrix
from symrm.dyson.pencils.pencil import Pencil
from symrm.exact.balls import to_acb
from symrm.exact.state import cached_property, current_bits, working_bits
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray

Indices = NDArray[np.intp]
Pivots = tuple[tuple[int, ...], tuple[int, ...]]  # rows and columns

_ALL = slice(None)
_PIVOT_BITS = 400  # enough to tell the entries that vanish after elimination from those that do not
_COSTLY, _CHART_GROWTH = 30, 1.2  # unknowns from which fewer pay; how many more a chart may get
_FLOAT_BITS = 128  # from which the frames are rounded


@dataclass(frozen=True)
class Term:
    """One generator: block `target` of E depends on block `source` of F* G F, through its core."""

    generator: Generator
    self_energy: SelfEnergy
    target: slice
    source: slice
    rows: tuple[int, ...]
    cols: tuple[int, ...]

    @property
    def is_linear(self) -> bool:
        return self.generator.is_linear


class FloatMatrices(NamedTuple):
    """The coefficient of a term is vectors[:, target] · core · vectors[:, source]*."""

    constant: ComplexArray
    vectors: ComplexArray
    cores: list[ComplexArray]


class BallMatrices(NamedTuple):
    """The same, with one coupling for each term."""

    equation: BallEquation
    couplings: list[Coupling]


class Basis(NamedTuple):
    """New basis vectors for the balanced pencil, with weights that make some the better pivots."""

    vectors: ComplexArray
    weights: FloatArray


def _balance(pencil: Pencil, equal: int) -> FloatArray:
    """Return powers of 2, equal on so many first rows, that bring the entries near 1.

    Their logarithms d minimise Σ (d[i] + d[j] + log |entry|)² over all entries.
    """
    equations, logs = [], []
    group = np.maximum(np.arange(pencil.size) - equal + 1, 0)
    unit = np.eye(group[-1] + 1)
    for generator in None, *pencil.coefficients:
        matrix = np.abs(pencil.array(generator)) * (generator.factor.magnitude if generator else 1)
        rows, cols = np.nonzero(matrix)
        equations.append(unit[group[rows]] + unit[group[cols]])
        logs.append(-np.log2(matrix[rows, cols]))
    powers = np.linalg.lstsq(np.concatenate(equations), np.concatenate(logs))[0]
    return 2.0 ** np.round(powers[group])


def _pivots(matrix: acb_mat, rank: int) -> Pivots:
    """Return the rows and columns of a well-conditioned submatrix, by complete pivoting."""
    rest = {
        (i, j): entry
        for i, row in enumerate(matrix.tolist())
        for j, entry in enumerate(row)
        if not entry.contains(0)
    }
    rows, cols = list[int](), list[int]()
    while rest and len(rows) < rank:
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


class Frames:
    """Unknown p stands for phase[p] at (row[p], col[p]) of E, and its conjugate opposite.

    Room is left for the entries of some `shifts` of the constant, and not only for z Λ.
    """

    def __init__(
        self, channels: Channels, basis: Basis | None = None, shifts: ComplexArray | None = None
    ) -> None:
        self.channels, self.pencil, self.basis = channels, channels.pencil, basis
        self.units = _balance(self.pencil, self.pencil.outputs if shifts is None else 1)
        with working_bits(_PIVOT_BITS + channels.guard_bits):
            pivots = self._all_pivots()
        self._shared = self._shared_rows(pivots)
        blocks, self.width = {}, len(self._shared)
        for generator, (_, cols) in pivots.items():
            if self._shared and generator.is_linear:
                blocks[generator] = slice(0, len(self._shared))
            else:
                start = self.width
                self.width += len(cols) * len(generator.factor.shares)
                blocks[generator] = slice(start, self.width)
        self.terms = [
            Term(x, self._self_energy(x), blocks[x], blocks[x.adjoint], *pivots[x]) for x in pivots
        ]
        self.parts = [part for term in self.terms if (part := term.self_energy.part) is not None]
        with working_bits(_FLOAT_BITS):
            equation, couplings = self.balls()
        cores = [rounded(coupling.core) for coupling in couplings]
        self.floats = FloatMatrices(rounded(equation.constant), rounded(equation.left), cores)
        with working_bits(_FLOAT_BITS):
            #: What the rounding of the constant has left out.
            self.remainder = rounded(equation.constant - acb_mat(self.floats.constant.tolist()))
        shifts = np.zeros((1, 1, 1), complex) if shifts is None else shifts
        links = shifts.any(axis=0)
        #: The fixed matrices in the constant, if there are any.
        self.fixed = (
            FixedConstant(self.pencil, self.units, links) if self.pencil.has_fixed else None
        )
        #: Whether G is symmetric, so that E is.
        self.is_real = np.array_equal(shifts, shifts.swapaxes(1, 2)) and not any(
            matrix.imag.any() for matrix in (*self.floats[:2], *cores)
        )
        if self.fixed is not None:
            self.is_real, links = self.is_real and self.fixed.is_real, links | self.fixed.pattern
        self._number_unknowns(self._pattern((self.floats.constant != 0) | links))

    def _self_energy(self, generator: Generator) -> SelfEnergy:
        own = generator.factor.self_energy(generator)
        return Uncovered(own) if self.pencil.has_fixed and own.stand_in is not None else own

    @cached_property
    def has_thin_tails(self) -> bool:
        """Whether a law has a tail, or a density that vanishes faster than a square root."""
        ends = (end for part in self.parts for end in part.ends)
        is_thin = any(end.exponent is None or end.exponent > 0.5 for end in ends)
        return is_thin and self.fixed is None  # whose traces keep no digits of such a density

    @property
    def ball_units(self) -> acb_mat:
        """The congruence D for which D L D is the balanced pencil."""
        return acb_mat(np.diag(self.units).tolist())

    def _congruence(self, *, weighted: bool = False) -> acb_mat:
        """Return C such that C* L C is the balanced pencil in the chosen basis."""
        if self.basis is None:
            return self.ball_units
        vectors, weights = self.basis
        vectors = vectors * 2.0 ** np.round(np.log2(weights)) if weighted else vectors
        return self.ball_units * acb_mat(vectors.tolist())

    def _factors(self, generator: Generator, change: acb_mat) -> tuple[acb_mat, acb_mat]:
        """Return C* U and V C, with the layers of a cut matrix arranged as its blocks are."""
        own, rows, lift = self.channels.of(generator), range(self.pencil.size), balls_at({})
        layers = self.channels.layers[: len(generator.factor.shares)]
        us = [adjoint(change) * dense_balls(layer.u, rows, own, lift) for layer in layers]
        vs = [(dense_balls(layer.v, own, rows, lift) * change).transpose() for layer in layers]
        u, v = (acb_mat([row for x in side for row in x.tolist()]) for side in (us, vs))
        return u, v.transpose()

    def _all_pivots(self) -> dict[Generator, Pivots]:
        pivots, change = dict[Generator, Pivots](), self._congruence(weighted=True)
        for generator in self.pencil.stacked:
            if generator not in pivots and self.channels.of(generator):
                u, v = self._factors(generator, change)
                rows, cols = _pivots(u * v, u.ncols())
                pivots[generator.adjoint] = cols, rows
                pivots[generator] = (cols if generator == generator.adjoint else rows), cols
        return {generator: both for generator, both in pivots.items() if both[0]}

    def _shared_rows(self, pivots: dict[Generator, Pivots]) -> tuple[int, ...]:
        """Return the rows of one frame for all linear generators, if that has fewer unknowns."""
        linear = [generator for generator in pivots if generator.is_linear]
        rows = [{i for i, _ in self.pencil.stacked[generator]} for generator in linear]
        support = sorted(set().union(*rows))
        apart = sum(math.comb(len(pivots[generator][0]) + 1, 2) for generator in linear)
        # Only the pairs of rows that one generator reaches are unknowns, until the basis changes.
        pairs = {pair for own in rows for pair in combinations_with_replacement(sorted(own), 2)}
        is_near = math.comb(len(support) + 1, 2) < _CHART_GROWTH * apart
        is_fewer = _COSTLY < len(pairs) < apart and is_near
        if self.basis is not None:
            support = np.flatnonzero(self.basis.vectors[support].any(axis=0)).tolist()
        return tuple(support) if is_fewer or math.comb(len(support) + 1, 2) < apart else ()

    def balls(self) -> BallMatrices:
        """Return the matrices at the current precision."""
        return _balls(self, current_bits())

    def _make_balls(self) -> BallMatrices:
        size, change, columns = self.pencil.size, self._congruence(), range(self.width)
        vectors, couplings = acb_mat(size, self.width), []
        for column, row in enumerate(self._shared):
            vectors[row, column] = 1
        for term in self.terms:
            u, v = self._factors(term.generator, change)
            is_shared, channels = self._shared and term.is_linear, range(u.ncols())
            spanning = u * submatrix(v, channels, self._shared if is_shared else term.cols)
            rank, parts = range(spanning.ncols()), len(term.generator.factor.shares)
            core = submatrix(spanning, self._shared if is_shared else term.rows, rank)
            if not is_shared:
                # This is the identity on the pivots and modest elsewhere, so it loses no digits.
                frame = spanning * core.inv()
                for column, (part, k) in enumerate(product(range(parts), rank), term.target.start):
                    for row in range(size):
                        vectors[row, column] = frame[part * size + row, k]
                core = direct_sum(*[core] * parts)
            target, source = columns[term.target], columns[term.source]
            couplings.append(Coupling((target, target), (source, source), term.self_energy, core))
        constant = dense_balls(self.pencil.constant, range(size), range(size), to_acb)
        equation = BallEquation(adjoint(change) * constant * change, vectors, adjoint(vectors))
        return BallMatrices(equation, couplings)

    def _pattern(self, constant: BoolArray) -> BoolArray:
        """Return the entries of E that the equation can make non-zero, by running it on truths."""
        vectors, pattern = self.floats.vectors != 0, np.zeros((self.width, self.width), bool)
        while True:
            grown = pattern.copy()
            seen = vectors.T @ closure(constant | vectors @ pattern @ vectors.T) @ vectors
            for term, core in zip(self.terms, self.floats.cores, strict=True):
                links, block = core != 0, seen[term.source, term.source]
                if (parts := len(term.generator.factor.shares)) > 1:
                    block = np.kron(
                        np.eye(parts, dtype=bool), on_diagonal(block, parts).any(axis=0)
                    )
                reach = block @ links.T
                grown[term.target, term.target] |= links @ (
                    reach if term.is_linear else closure(reach)
                )
            if np.array_equal(pattern, grown):
                return pattern
            pattern = grown

    def _number_unknowns(self, pattern: BoolArray) -> None:
        row, col = np.nonzero(np.triu(pattern | pattern.T))
        phase = np.ones(len(row), complex)
        if not self.is_real:
            twice = np.flatnonzero(row != col)
            row, col = np.append(row, row[twice]), np.append(col, col[twice])
            phase = np.append(phase, np.full(len(twice), 1j))
        order = np.argsort(row, kind="stable")
        self.row, self.col, self.phase = row[order], col[order], phase[order]
        # Where each entry of E finds its real and its imaginary unknown; the last stands for 0.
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
        """Return E for each row of unknowns."""
        padded = np.concatenate([u, np.zeros((len(u), 1), u.dtype)], axis=1)
        result = padded.take(self._sources[0], axis=1)
        if self.is_real:
            return result
        return result + padded.take(self._sources[1], axis=1) * (1j - 2j * np.tri(self.width))

    def ball_matrix(self, u: Sequence[acb]) -> acb_mat:
        result = acb_mat(self.width, self.width)
        for value, i, j, phase in zip(u, *self._basis(), strict=True):
            result[i, j] += value * phase
            if i != j:
                result[j, i] += value * phase.conjugate()
        return result

    def ball_terms(self, u: Sequence[acb]) -> dict[Generator, acb_mat]:
        """Return U σ V = -F E F* for each generator that is not linear, in the given pencil.

        Block (i, j) of a matrix that is cut gets Uᵢ σ Vⱼ; those on the diagonal are the real ones.
        """
        vectors = acb_mat(np.diag(1 / self.units).tolist()) * self.balls().equation.left
        energy, found = self.ball_matrix(u), {}
        for term in (term for term in self.terms if not term.is_linear):
            columns, rank = range(self.width)[term.target], len(term.cols)
            slots = [columns[start : start + rank] for start in range(0, len(columns), rank)]
            own = submatrix(energy, slots[0], slots[0])
            sides = [submatrix(vectors, range(self.pencil.size), slot) for slot in slots]
            for (i, left), (j, right) in product(enumerate(sides), repeat=2):
                found[term.generator.block(i, j)] = -left * own * adjoint(right)
        return found

    def coordinates(self, block: slice, matrices: ComplexArray) -> ComplexArray:
        """Return the unknowns that belong to one diagonal block of E."""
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
        self,
        left: ComplexArray,
        right: ComplexArray,
        rows: Indices,
        cols: Indices,
        some: Indices | slice = _ALL,
    ) -> ComplexArray:
        """Return entries (rows, cols) of left · B · right, for `some` matrices B of the basis."""
        row, col = self.row[some], self.col[some]
        weight = np.where(row == col, 0.5, self.phase[some])
        right = right.transpose(0, 2, 1)
        result = (left[:, :, row] * weight).take(rows, axis=1)
        result *= right[:, :, col].take(cols, axis=1)
        other = (left[:, :, col] * weight.conj()).take(rows, axis=1)
        other *= right[:, :, row].take(cols, axis=1)
        result += other
        return result

    def derivatives(
        self, block: slice, left: ComplexArray, right: ComplexArray, some: Indices | slice = _ALL
    ) -> ComplexArray:
        """Return the coordinates in one block of left · B · right, for `some` B of the basis."""
        part = self.unknowns_in(block)
        row, col = self.row[part] - block.start, self.col[part] - block.start
        upper = self.images(left, right, row, col, some)
        if self.is_real:
            return upper
        phase = self.phase[part, None] / 2
        return upper * phase.conj() + self.images(left, right, col, row, some) * phase


@lru_cache(maxsize=12)
def _balls(frames: Frames, bits: int) -> BallMatrices:
    with working_bits(bits + frames.channels.guard_bits):
        return frames._make_balls()
