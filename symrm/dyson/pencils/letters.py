"""From a limit expression to pencils in free letters."""

from collections.abc import Iterator, Sequence
from itertools import count, product

import sympy
from sympy import Expr

from symrm.dyson.pencils.assembly import LeafReader, assemble
from symrm.dyson.pencils.pencil import Letter, Pencil
from symrm.dyson.pencils.reduction import reduce_pencil
from symrm.exact.symbols import n
from symrm.laws import Discrete, MarchenkoPastur, Semicircle
from symrm.matrices import ensembles
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Wigner, Wishart, leaves
from symrm.matrices.expression import Inverse, Matrix, fold, walk
from symrm.matrices.symmetry import is_self_adjoint


def small_pencil(matrix: Matrix) -> Pencil:
    """Return a small pencil of a limit expression, self-adjoint if the expression is."""
    return reduced(in_basic_ensembles(matrix), _read_leaf)


def plain_pencil(matrix: Matrix) -> Pencil:
    """Return the pencil that follows the text of a limit expression."""
    return assemble(in_basic_ensembles(matrix), _read_leaf)[0]


def reduced(matrix: Matrix, read_leaf: LeafReader) -> Pencil:
    """Assemble and reduce a pencil, self-adjoint if the expression is."""
    self_adjoint = is_self_adjoint(matrix)
    if self_adjoint and matrix != matrix.H and any(isinstance(x, Inverse) for x in walk(matrix)):
        matrix = (matrix + matrix.H) / 2
    return reduce_pencil(*assemble(matrix, read_leaf), self_adjoint)


def fresh_names(matrix: Matrix, stem: str) -> Iterator[str]:
    """Yield names like `stem` that no ensemble of the expression has."""
    taken = leaves(matrix)
    return (name for k in count() if (name := stem + "′" * k) not in taken)


def free_name(letter: ensembles.Letter) -> str:
    """Name the free letter behind a leaf: a complex matrix and its conjugate are free."""
    conjugate = letter.ensemble.is_complex and letter.transposed != letter.conjugated
    return letter.ensemble.name + "\0" * conjugate


def in_basic_ensembles(matrix: Matrix) -> Matrix:
    """Leave Wigner, Gaussian and invariant matrices only, and as few of the last as can be."""
    if all(isinstance(leaf, Wigner | Gaussian) for leaf in leaves(matrix).values()):
        return matrix
    stand_ins: dict[str, Matrix] = {}
    names = fresh_names(matrix, "R")

    def rewrite(node: Matrix, children: list[Matrix]) -> Matrix:
        if not isinstance(node, ensembles.Letter):
            return node.rebuild(children)
        leaf, name = node.ensemble, free_name(node)
        if isinstance(leaf, Wishart | Invariant):
            if name not in stand_ins:
                own = _from_gaussians(leaf, leaf.name if name == leaf.name else next(names))
                stand_ins[name] = own or node
            return stand_ins[name]
        if isinstance(leaf, Haar):
            if name not in stand_ins:  # two free reflections of trace 0 multiply to a Haar unitary
                left, right = (Invariant(next(names), Discrete([-1, 1]), leaf.size) for _ in "lr")
                stand_ins[name] = left * right
            return stand_ins[name].T if node.transposed else stand_ins[name]
        return node

    basic: Matrix = fold(matrix, rewrite)
    return basic


def _from_gaussians(leaf: Wishart | Invariant, name: str) -> Matrix | None:
    law = MarchenkoPastur(leaf.ratio) if isinstance(leaf, Wishart) else leaf.law
    if isinstance(law, MarchenkoPastur):
        data = Gaussian(name, leaf.size, leaf.size / law.ratio)
        return data * data.T * (law.variance * law.ratio * n / leaf.size)
    if (
        isinstance(law, Semicircle)
        and law.variance.is_Rational
        and sympy.sqrt(law.variance).is_Rational
    ):
        return sympy.sqrt(law.variance) * Wigner(name, leaf.size) + law.centre
    return None


def _read_leaf(
    node: ensembles.Letter, heights: Sequence[Expr], widths: Sequence[Expr]
) -> dict[tuple[int, int], tuple[Expr, Letter]]:
    leaf, name, one = node.ensemble, free_name(node), sympy.S.One
    is_whole = len(heights) == len(widths) == 1
    if isinstance(leaf, Invariant):
        parts = () if is_whole else tuple(heights)
        whole = Letter(name, "law", heights[0], widths[0], leaf.law, parts=parts)
        places = product(range(len(heights)), range(len(widths)))
        return {(i, j): (one, whole.block(i, j)) for i, j in places}
    blocks = {}
    for i, rows in enumerate(heights):
        for j, cols in enumerate(widths):
            is_wigner = isinstance(leaf, Wigner)
            starred = i > j if is_wigner else node.transposed
            own = name if is_whole else f"{name}\0{(j, i) if starred else (i, j)}"
            if is_wigner and i == j:
                share = one if is_whole else sympy.sqrt(rows / sum(heights))
                blocks[i, j] = share, Letter(own, "semicircular", rows, cols)
            else:
                share = 1 / sympy.sqrt(sum(heights)) if is_wigner else one
                blocks[i, j] = share, Letter(own, "gaussian", rows, cols, starred=starred)
    return blocks
