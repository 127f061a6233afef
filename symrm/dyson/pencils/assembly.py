"""A pencil read off an expression, with one row for each place between two factors.

It is sparse and follows the text of the expression, but is neither small nor self-adjoint.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Blocks, Generator
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import UnsupportedError
from symrm.exact.numbers import sign
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.matrices import ensembles
from symrm.matrices.blocks import Block
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    split_exponent,
    walk,
)

ROWS = Limit("pencil_rows", 2_000, "number of rows of a pencil before it is reduced")

# Gives the blocks of a leaf, when its sides are cut in parts.
LeafReader = Callable[[ensembles.Letter, Sequence[Expr], Sequence[Expr]], Blocks]


def assemble(matrix: Matrix, read_leaf: LeafReader) -> tuple[Pencil, list[int]]:
    """Return a pencil of a square matrix, and those of its rows that hold an inverse."""
    builder = Builder(matrix, read_leaf)
    outputs = builder.new_rows(matrix.shape[0])
    builder.place(matrix, outputs, outputs, sympy.S.One)
    kept = {
        generator: {position: value for position, value in entries.items() if value != 0}
        for generator, entries in builder.entries.items()
    }
    constant = kept.pop(None, {})
    coefficients = {
        generator: entries for generator, entries in kept.items() if generator and entries
    }
    return Pencil(tuple(builder.sizes), len(outputs), constant, coefficients), builder.inverted


class Builder:
    """The rows and the entries of a pencil, while its expression is being placed."""

    def __init__(self, matrix: Matrix, read_leaf: LeafReader) -> None:
        self.sizes: list[Expr] = []
        self.inverted: list[int] = []
        self.entries: dict[Generator | None, dict[tuple[int, int], Expr]] = defaultdict(dict)
        self._read_leaf = read_leaf
        self._parts = common_parts(matrix)

    def new_rows(self, size: Expr) -> range:
        start = len(self.sizes)
        self.sizes += [part.xreplace({n: sympy.S.One}) for part in self.parts_of(size)]
        ROWS.require(len(self.sizes))
        return range(start, len(self.sizes))

    def parts_of(self, size: Expr) -> Sequence[Expr]:
        return self._parts.get(size, (size,))

    def _add(self, generator: Generator | None, row: int, col: int, value: Expr) -> None:
        entries = self.entries[generator]
        entries[row, col] = entries[row, col] + value if (row, col) in entries else value

    def place(self, node: Matrix, rows: range, cols: range, factor: Expr) -> None:
        """Add factor·node to these rows and columns of the Schur complement."""
        match node:
            case Zero():
                pass
            case Identity():
                for row, col in zip(rows, cols, strict=True):
                    self._add(None, row, col, factor)
            case ensembles.Letter():
                heights, widths = ([self.sizes[i] for i in side] for side in (rows, cols))
                for (i, j), (value, generator) in self._read_leaf(node, heights, widths).items():
                    self._add(generator, rows[i], cols[j], factor * value)
            case Scaled():
                self.place(node.matrix, rows, cols, factor * node.coefficient)
            case Sum():
                for term in node.terms:
                    self.place(term, rows, cols, factor)
            case Block():
                tall, wide = self._ranges(rows, node.heights), self._ranges(cols, node.widths)
                for line, own_rows in zip(node.rows, tall, strict=True):
                    for entry, own_cols in zip(line, wide, strict=True):
                        self.place(entry, own_rows, own_cols, factor)
            case Product() | Power() | Inverse():
                self._place_product(node, rows, cols, factor)
            case _:
                raise UnsupportedError(
                    f"A pencil needs a rational expression, but {node} is not one."
                )

    def _ranges(self, indices: range, sizes: Sequence[Expr]) -> list[range]:
        ends = accumulate((len(self.parts_of(size)) for size in sizes), initial=0)
        return [indices[start:stop] for start, stop in pairwise(ends)]

    def _place_product(self, node: Matrix, rows: range, cols: range, factor: Expr) -> None:
        # A new row with -K on the diagonal puts K⁻¹ between what enters it and what leaves it.
        entering: Matrix | None = None
        for part in node.factors if isinstance(node, Product) else (node,):
            base, exponent = split_exponent(part)
            for _ in range(exponent):
                if entering is not None or isinstance(base, Inverse):
                    middle, identity = self.new_rows(base.shape[0]), Identity(base.shape[0])
                    self.place(identity if entering is None else entering, rows, middle, factor)
                    inner = base.matrix if isinstance(base, Inverse) else identity
                    self.place(inner, middle, middle, sympy.S.NegativeOne)
                    self.inverted += middle if isinstance(base, Inverse) else ()
                    rows, factor = middle, sympy.S.One
                entering = None if isinstance(base, Inverse) else base
        self.place(Identity(node.shape[1]) if entering is None else entering, rows, cols, factor)


def common_parts(matrix: Matrix) -> dict[Expr, Sequence[Expr]]:
    """Cut each size that a block matrix divides, so finely that all the divisions agree."""
    blocks = (node for node in walk(matrix) if isinstance(node, Block))
    sides = {side for b in blocks for side in zip(b.shape, (b.heights, b.widths), strict=True)}
    cuts: dict[Expr, set[Expr]] = defaultdict(set)
    count = -1
    while count < (count := sum(map(len, cuts.values()))):
        ROWS.require(count)
        for size, parts in sides:
            for start, part in zip(accumulate(parts, initial=0), parts, strict=False):
                cuts[size] |= {sympy.expand(start + cut) for cut in (0, *cuts[part])} - {0}
                for cut in list(cuts[size]):
                    if _is_before(start, cut) and _is_before(cut, start + part):
                        cuts[part].add(sympy.expand(cut - start))
    ordered = {
        size: sorted(own, key=lambda cut: sum(_is_before(other, cut) for other in own))
        for size, own in cuts.items()
    }
    return {
        size: [sympy.expand(stop - start) for start, stop in pairwise([0, *own, size])]
        for size, own in ordered.items()
    }


def _is_before(left: Expr, right: Expr) -> bool:
    gap = sympy.expand(right - left)
    order = sign(gap.xreplace({s: sympy.Dummy(positive=True) for s in gap.free_symbols}))
    if order is None:
        raise UnsupportedError(
            f"Block matrices cut one side at {left} and at {right}, and which comes first depends "
            f"on the parameters. Give those values first."
        )
    return order == 1
