"""Which trace an unknown is: an entry of the inverse of a pencil, as an expression."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

import sympy
from sympy import Expr

from symrm.dyson.fixed.graph import Edge
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.limits.fixed.model import is_random, multiplied_out
from symrm.limits.rewriting import rewritten
from symrm.limits.theorems.setting import Placement, WrittenGraph
from symrm.matrices.blocks import block
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Product,
    Zero,
    add,
    cancel_root,
    multiply,
    scale,
    split_coefficient,
    split_exponent,
)

PATHS = Limit("theorem_paths", 2_000, "number of terms in the trace that an unknown stands for")

_SOURCE, _SINK = -1, -2
_FIXED_STEP = 0.1  # beside a random letter, a fixed one adds little to a trace's difficulty


def distance(graph: WrittenGraph, start: int, end: int) -> float:
    """Return about the number of random letters on the shortest path through an inverse."""
    seen, pending = set(), [(0.0, start, start in graph.inverted)]
    while pending:
        length, row, has_passed = heappop(pending)
        if row == end and has_passed:
            return length
        if (row, has_passed) not in seen:
            seen.add((row, has_passed))
            steps = [(_FIXED_STEP, col) for col in graph.fixed[row]]
            for step, col in steps + [(1, x.end) for x in graph.edges if x.start == row]:
                heappush(pending, (length + step, col, has_passed or col in graph.inverted))
    return 0


def _selector(sizes: Sequence[Expr], part: int) -> Matrix:
    """Return the rows of the identity that belong to one part of a side."""
    own = sizes[part]
    if len(sizes) == 1:
        return Identity(own)
    return block([[Identity(own) if k == part else Zero(own, x) for k, x in enumerate(sizes)]])


def _links(
    graph: WrittenGraph, placed: Placement, marks: set[int], inverses: dict[int, Placement]
) -> Iterator[tuple[int, int, Matrix]]:
    """Yield the edges of a piece. It stays whole unless it is cut, or holds a marked row.

    `inverses` gets the matrix that is inverted in each row.
    """
    node, is_whole = placed.node, len(placed.rows) * len(placed.cols) == 1
    if placed.rows == placed.cols:
        inverses |= {row: placed for row in placed.rows if row not in inverses}
    if placed.parts and not (is_whole and marks.isdisjoint(placed.inner)):
        for part in placed.parts:
            yield from _links(graph, part, marks, inverses)
        return
    heights, widths = (graph.parts_of(size) for size in node.shape)
    for i, row in enumerate(placed.rows):
        for j, col in enumerate(placed.cols):
            if not isinstance(node, Identity):
                own = multiply(_selector(heights, i), node, _selector(widths, j).T)
                yield row, col, scale(placed.factor, own)
            elif i == j:
                yield row, col, scale(placed.factor, Identity(heights[i]))


def links(
    graph: WrittenGraph, marks: set[int], inverses: dict[int, Placement]
) -> list[tuple[int, int, Matrix]]:
    """Return the edges of a graph as expressions, with no row of `marks` inside one."""
    return [x for own in graph.placements for x in _links(graph, own, marks, inverses)]


def entry(graph: WrittenGraph, start: int, end: int) -> list[Matrix]:
    """Return the products that add up to the paths between two rows."""
    inverses: dict[int, Placement] = {}
    edges = links(graph, {start, end}, inverses)
    first, last = (Identity(graph.sizes[row] * n) for row in (start, end))
    edges += [(_SOURCE, start, first), (end, _SINK, last)]

    def joined(row: int) -> tuple[int, Matrix | None]:
        """The rows of an inverse that is cut count as one, of which each selects a part."""
        if row not in graph.inverted or len((placed := inverses[row]).rows) == 1:
            return row, None
        parts = graph.parts_of(placed.node.shape[0])
        return placed.rows[0], _selector(parts, placed.rows.index(row))

    paths: dict[int, dict[int, list[Matrix]]] = defaultdict(lambda: defaultdict(list))
    for row, col, piece in edges:
        (row, before), (col, after) = joined(row), joined(col)
        piece = piece if before is None else multiply(before.T, piece)
        paths[row][col].append(piece if after is None else multiply(piece, after))
    rows = [joined(start)[0]]
    for row in rows:
        rows += [col for col in paths[row] if col >= 0 and col not in rows]
    paths = {row: paths[row] for row in (_SOURCE, *rows)}
    for row in sorted(rows, key=lambda row: (row in graph.inverted, -row)):
        out = paths.pop(row)
        loops = out.pop(row, [])
        pivot = (inverses[row].node if row in graph.inverted else -add(*loops)).inv()
        for own in (x for x in paths.values() if row in x):
            entering = own.pop(row)
            for col, leaving in out.items():
                PATHS.require(len(own[col]) + len(entering) * len(leaving))
                own[col] += [multiply(x, pivot, y) for x in entering for y in leaving]
    return paths[_SOURCE][_SINK]


def edge_letter(graph: WrittenGraph, edge: Edge) -> Matrix:
    """Return the letter of an edge that is not cut."""
    pending = list(graph.placements)
    for placed in pending:
        pending += placed.parts
        node, generator = placed.node, edge.generator
        if isinstance(node, Letter) and (*placed.rows, *placed.cols) == edge[:2]:
            form = node.ensemble.name, node.transposed
            if form == (generator.factor.name, generator.starred):
                return node
    raise AssertionError("each edge has been placed")


def rotated(product: Matrix) -> tuple[Expr, Matrix | None]:
    """Return c and a product B that ends in an inverse, with tr(product) = c·tr(B).

    B is None for a multiple of the identity.
    """
    coefficient, rest = split_coefficient(product)
    factors = rest.factors if isinstance(rest, Product) else (rest,)
    bases = (split_exponent(x)[0] for x in factors)
    ends = [k + 1 for k, x in enumerate(bases) if isinstance(x, Inverse) and is_random(x)]
    if isinstance(rest, Identity):
        return coefficient, None
    cut = ends[-1] if ends else len(factors)
    own = rewritten(multiply(*factors[cut:], *factors[:cut]), cancel_root)
    factor, own = split_coefficient(rewritten(own, multiplied_out))
    return sympy.cancel(coefficient * factor * own.shape[0] / rest.shape[0]), own
