"""The pencil of an expression with fixed matrices, as a graph whose vertices are its rows.

With H = (−L)⁻¹, entry (j, k) of H sums the paths from row j to row k, and the expression is the
entry from a source to a sink. A fixed matrix is the weight of an edge. So is a random generator,
which the Dyson equation replaces: each pair (e, f) of an edge of x and an edge of x* gives way to
one edge from the start of e to the end of f, with the weight σ(e, f).
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Blocks, FreeFactor, Generator
from symrm.dyson.factors.kinds import KINDS
from symrm.dyson.fixed.words import Corner, Polynomial, expanded, plus, times
from symrm.dyson.pencils.assembly import Builder
from symrm.dyson.pencils.blocks import diagonal_blocks
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import UnsupportedError
from symrm.exact.size_limits import Limit
from symrm.matrices.ensembles import Haar, Isometry, Letter
from symrm.matrices.expression import Entrywise, Identity, Matrix, MatrixFunction

PAIRS = Limit("fixed_pairs", 300, "number of pairs of random factors beside fixed matrices")


@dataclass(frozen=True)
class HaarFactor(FreeFactor):
    """A Haar matrix, `size` × `width`, and its adjoint.

    Their alternating cumulants give σ = (cols·w − rows·σ·w·σ)/`longer`, where rows and cols are
    those of the generator, and `longer` is the longer side.
    """

    width: Expr
    longer: Expr

    @classmethod
    def read(cls, letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
        if len(heights) * len(widths) > 1:
            raise UnsupportedError(
                f"Beside fixed matrices, block matrices must not cut a side of the size of the "
                f"randomly rotated {letter.ensemble.name}. Multiply the blocks out."
            )
        rows, cols = (heights[0], widths[0])[:: -1 if letter.transposed else 1]
        is_wide = isinstance(letter.ensemble, Isometry) and not letter.ensemble.tall
        factor = cls.of(letter, rows, cols, cols if is_wide else rows)
        return {(0, 0): (sympy.S.One, Generator(factor, letter.transposed))}

    def shape(self, generator: Generator) -> tuple[Expr, Expr]:
        return (self.width, self.size) if generator.starred else (self.size, self.width)

    def adjoint(self, generator: Generator) -> Generator:
        return Generator(self, not generator.starred)


class Edge(NamedTuple):
    """The entry weight·generator of the pencil."""

    start: int
    end: int
    weight: Expr
    generator: Generator


Pair = tuple[Edge, Edge]


def haar_shares(edge: Edge) -> tuple[Expr, Expr]:
    """Return the rows and the columns of a Haar matrix, as shares of its longer side."""
    haar = edge.generator.factor
    assert isinstance(haar, HaarFactor)
    rows, cols = haar.shape(edge.generator)
    return rows / haar.longer, cols / haar.longer


class Graph(Builder):
    """The graph of a limit expression in Wigner, Gaussian, Haar and fixed matrices.

    Attributes
    ----------
    sources, sinks : range
        The rows for the parts of the two sides of the expression.
    fixed : dict
        For each row, the entries of K by their columns.
    blocks, block_of : list
        The rows of each diagonal block, in triangular order, and the block of each row.
    variances : dict
        That of each generator, or None for a Haar matrix.
    pairs : dict
        For each row, the pairs that start in it and whose σ is not 0 for want of a path.
    stages : dict
        The pairs, by the places of their two edges. A place is the number of the diagonal block
        that an edge lies in, or the edge if it leads from one to another.
    """

    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix, _read_leaf)
        self.fixed: dict[int, dict[int, Polynomial]] = defaultdict(dict)
        self.sources, self.sinks = (self.new_rows(size) for size in matrix.shape)
        self.sides = tuple(tuple(self.parts_of(size)) for size in matrix.shape)
        for rows, size in zip((self.sources, self.sinks), matrix.shape, strict=True):
            self.place(Identity(size), rows, rows, sympy.S.NegativeOne)
        self.place(matrix, self.sources, self.sinks, sympy.S.One)
        edges = []
        for generator, entries in self.entries.items():
            for (i, j), value in entries.items():
                if generator is None:
                    self._add_fixed(i, j, {(): value})
                elif value != 0:
                    edges.append(Edge(i, j, value, generator))
        links = [(i, j) for i, row in self.fixed.items() for j in row] + [e[:2] for e in edges]
        shape = Pencil(tuple(self.sizes), 0, dict.fromkeys(links, sympy.S.One), {})
        self.blocks = diagonal_blocks(shape)
        self.block_of = {row: k for k, rows in enumerate(self.blocks) for row in rows}
        self.edges = sorted(edges, key=lambda edge: edge[:2])
        self.variances = {edge.generator: edge.generator.variance for edge in edges}
        self._find_pairs()
        self.stages: dict[tuple[Hashable, ...], list[Pair]] = {}
        for row in sorted(self.pairs):
            for pair in self.pairs[row]:
                self.stages.setdefault(tuple(map(self.place_of, pair)), []).append(pair)

    def place(self, node: Matrix, rows: range, cols: range, factor: Expr) -> None:
        if not (node.is_fixed or isinstance(node, MatrixFunction | Entrywise)):
            return super().place(node, rows, cols, factor)
        heights, widths = (tuple(self.parts_of(size)) for size in node.shape)
        for (i, row), (j, col) in product(enumerate(rows), enumerate(cols)):
            own = Corner(node, (i, j), (heights, widths)) if len(rows) * len(cols) > 1 else node
            self._add_fixed(row, col, times({(): factor}, expanded(own)))
        return None

    def _add_fixed(self, row: int, col: int, value: Polynomial) -> None:
        self.fixed[row][col] = plus([self.fixed[row].get(col, {}), value])

    def _find_pairs(self) -> None:
        """Add the pairs with a path between their edges, which open more paths, until none do."""
        self.pairs: dict[int, list[Pair]] = defaultdict(list)
        following = {row: set(self.fixed[row]) for row in range(len(self.sizes))}
        self._reach = {row: 1 << row for row in following}  # sets of rows, as bits
        waiting = [(e, f) for e in self.edges for f in self.partners(e)]
        count = -1
        while count < (count := sum(map(len, self.pairs.values()))):
            PAIRS.require(count)
            before = None
            while before != self._reach:
                before = dict(self._reach)
                for row in reversed(following):
                    for col in following[row]:
                        self._reach[row] |= self._reach[col]
            joined = [(e, f) for e, f in waiting if self.has_path(e.end, f.start)]
            waiting = [(e, f) for e, f in waiting if not self.has_path(e.end, f.start)]
            for e, f in joined:
                self.pairs[e.start].append((e, f))
                following[e.start].add(f.end)

    def place_of(self, edge: Edge) -> Hashable:
        """Return the block that an edge lies in, or the edge if it leads from one to another."""
        block = self.block_of[edge.start]
        return block if block == self.block_of[edge.end] else edge

    def form_of(self, block: int) -> Hashable:
        """Describe a diagonal block apart from the numbers of its rows and the names of generators.

        Blocks of one form have the same equations, as the resolvents of two like samples do.
        """
        index = {row: k for k, row in enumerate(self.blocks[block])}
        fixed = frozenset(
            (index[i], index[j], frozenset(entry.items()))
            for i in index
            for j, entry in self.fixed[i].items()
            if j in index
        )
        edges = [e for e in self.edges if self.place_of(e) == block]

        def form(e: Edge) -> Hashable:
            partners = tuple(k for k, f in enumerate(edges) if f.generator == e.generator.adjoint)
            variance = self.variances[e.generator]
            law = haar_shares(e) if variance is None else variance
            return index[e.start], index[e.end], e.weight, law, partners

        return fixed, tuple(self.sizes[row] for row in index), tuple(map(form, edges))

    def partners(self, edge: Edge) -> Iterator[Edge]:
        """Yield the edges of the adjoint generator."""
        adjoint = edge.generator.adjoint
        return (other for other in self.edges if other.generator == adjoint)

    def self_energy(
        self,
        pair: Pair,
        w: Callable[[Pair], Any],
        sigma: Callable[[Pair], Any],
        number: Callable[[Expr], Any],
        *,
        to_solve: bool = False,
    ) -> Any:
        """Return σ for a pair, in any arithmetic; w is the trace of H between its edges.

        It is the variance times w for Gaussian entries, and w − σ·w·σ for a Haar matrix. That has
        false solutions which cross the true one, so the form `to_solve` is w − σ·σ·w.
        """
        e, f = pair
        if (variance := self.variances[e.generator]) is not None:
            return number(variance) * w(pair)
        rows, cols = map(number, haar_shares(e))
        share, second, third = (cols, sigma, w) if to_solve else (rows, w, sigma)
        value = cols * w(pair)
        for a in (a for first, a in self.pairs[e.start] if first == e):
            for b in self.partners(a):
                if self.has_path(a.end, b.start) and self.has_path(b.end, f.start):
                    weight = share * number(a.weight) * number(b.weight)
                    value -= weight * sigma((e, a)) * second((a, b)) * third((b, f))
        return value

    def has_path(self, start: int, end: int) -> bool:
        return bool(self._reach[start] >> end & 1)


def _read_leaf(letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
    kind = (
        HaarFactor if isinstance(letter.ensemble, Haar | Isometry) else KINDS[type(letter.ensemble)]
    )
    return kind.read(letter, heights, widths)
