"""The generators of an expression, read in a way that keeps its fluctuations.

`dyson/pencils/letters.py` exchanges ensembles that have the same limit. Here a Wishart matrix is
written as the product that defines it, and a Haar matrix as one with the same second order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Blocks, FreeFactor, Generator, is_conjugate
from symrm.dyson.factors.kinds import KINDS
from symrm.dyson.pencils.assembly import common_parts
from symrm.dyson.pencils.letters import reduced
from symrm.dyson.problem import DysonProblem
from symrm.errors import UnsupportedError
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.symbols import n
from symrm.laws import Discrete
from symrm.laws.value import VARIABLE
from symrm.limits.rewriting import holds, replaced, rewritten, without_conjugations
from symrm.limits.scaling import redefined
from symrm.matrices.blocks import Block, block
from symrm.matrices.ensembles import Gaussian, Haar, Invariant, Letter, Wishart, leaves
from symrm.matrices.expression import Identity, Matrix, MatrixFunction, is_root, multiply, walk
from symrm.matrices.expression.notation import Notation
from symrm.matrices.scalars import Shape
from symrm.matrices.symmetry import is_self_adjoint

_REAL = 1e-9  # share of a result below which its imaginary part is rounding
_SIGNS = Discrete([-1, 1])
_TEXT = "Tr({})", "shift of {}", "Var {}", "Cov({}, {})"
_LATEX = (
    r"\operatorname{{Tr}}\left({}\right)",
    r"\text{{shift of }} {}",
    r"\operatorname{{Var}} {}",
    r"\operatorname{{Cov}}\left({}, {}\right)",
)


@dataclass(frozen=True, eq=False, repr=False)
class Traces(Matrix):
    """Some limit expressions side by side, with the kurtosis of their independent entries."""

    matrices: tuple[Matrix, ...]
    kurtosis: Expr

    @property
    def children(self) -> tuple[Matrix, ...]:
        return self.matrices

    @property
    def symbols(self) -> set[sympy.Symbol]:
        return set(self.kurtosis.free_symbols).union(*(x.free_symbols for x in self.matrices))

    def rebuild(self, children: Sequence[Matrix]) -> Matrix:
        return Traces(tuple(children), self.kurtosis)

    def _shape(self) -> Shape:
        return self.matrices[0].shape

    def written(self, notation: Notation, parts: list[str]) -> str:
        return ", ".join(parts)


class SecondOrder(NamedTuple):
    """The limits of the means of some Tr A - size·limit, and of their covariances, unconjugated."""

    shifts: Sequence[Expr]
    covariances: Sequence[Sequence[Expr]]
    condition: Any = sympy.true  # on the symbols

    @staticmethod
    def of(shifts: Any, covariances: Any) -> "SecondOrder":
        """Take arrays of floats, and drop the imaginary parts that are only rounding."""

        def floats(values: Any) -> list[Expr]:
            kept = (complex(x) if abs(x.imag) > _REAL * abs(x) else float(x.real) for x in values)
            return [sympy.sympify(x, strict=True) for x in kept]

        return SecondOrder(floats(shifts), [floats(row) for row in covariances])


def cumulant_text(matrices: Sequence[Matrix], show: Callable[[object], str]) -> str:
    """Name the shift of one trace, or the covariance of two."""
    trace, *forms = _LATEX if show is scalar_latex else _TEXT
    form = forms[len(matrices) + len(set(matrices)) - 2]
    return form.format(*(trace.format(show(x)) for x in matrices))


@dataclass(frozen=True)
class HaarFactor(FreeFactor):
    """A Haar matrix and its adjoint. It has no self-energy: it is for words, and is never cut."""

    @classmethod
    def read(cls, letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
        return {(0, 0): (sympy.S.One, Generator(cls.of(letter, heights[0]), letter.transposed))}

    def adjoint(self, generator: Generator) -> Generator:
        return Generator(self, not generator.starred)


def read_leaf(letter: Letter, heights: Sequence[Expr], widths: Sequence[Expr]) -> Blocks:
    ensemble = letter.ensemble
    kind = HaarFactor if isinstance(ensemble, Haar) else KINDS[type(ensemble)]
    return kind.read(letter, heights, widths)


def without_wisharts(matrix: Matrix) -> Matrix:
    """Write each Wishart matrix of a limit expression as X·X*/samples.

    An invariant matrix with one eigenvalue becomes that number.
    """

    def written(node: Matrix) -> Matrix:
        law = getattr(node.ensemble, "law", None) if isinstance(node, Letter) else None
        if isinstance(law, Discrete) and len(law.points) == 1:
            return law.points[0] * node**0
        if not (isinstance(node, Letter) and isinstance(own := node.ensemble, Wishart)):
            return node
        data = Gaussian(own.name, own.size, own.samples, field=own.field)
        square = data * data.H * (n / own.samples)
        return square.T if node.transposed else square

    return rewritten(matrix, written)


def without_haars(matrix: Matrix) -> Matrix:
    """Write each Haar matrix of a self-adjoint expression as a product of three reflections.

    These are free and have the trace 0. Second order depends only on which cyclic words are
    rotations of each other, and a product of three is no power of another word and no rotation of
    its own inverse, just like U. A product of two is one, so it has only the limit of U.
    """

    def written(node: Matrix) -> Matrix:
        if not (isinstance(node, Letter) and isinstance(own := node.ensemble, Haar)):
            return node
        names = (f"{own.name}[reflection {k}]" for k in range(3))
        product = multiply(*(Invariant(x, _SIGNS, own.size, field=own.field) for x in names))
        product = product.H.T if node.conjugated else product
        return product.T if node.transposed else product

    found = rewritten(matrix, written)
    # A symmetry that rests on U·U* = 1 is no longer seen.
    return found if found == matrix or is_self_adjoint(found) else (found + found.H) / 2


@lru_cache(maxsize=8)
def dyson_problem(form: Matrix) -> DysonProblem:
    """Return the problem of a self-adjoint rational expression without Wishart matrices."""
    return DysonProblem(reduced(without_haars(form), read_leaf))


def corner_size(*problems: DysonProblem) -> int:
    """Return the number of rows of the stability operator of one problem, or between two."""
    first, last = problems[0], problems[-1]
    shared = first.pencil.coefficients.keys() & last.pencil.coefficients.keys()
    random = (x for x in shared if not x.factor.is_fixed)
    return sum(len(first.channels.of(x)) * len(last.channels.of(x)) for x in random)


def is_cut(matrix: Matrix, kind: Any) -> bool:
    """Tell whether block matrices cut an ensemble of some kind."""
    parts = common_parts(matrix)
    sides = (x.shape[0] for x in leaves(matrix).values() if isinstance(x, kind))
    return any(len(parts.get(size, ())) > 1 for size in sides)


def with_function_letters(matrix: Matrix) -> Matrix:
    """Write f(S), for an invariant S, as an invariant matrix if S is no longer needed beside it.

    After a root it is not: it is the square of the new matrix.
    """
    found = matrix
    for node in walk(matrix):
        if isinstance(node, MatrixFunction) and isinstance(own := node.matrix, Invariant):
            others = leaves(replaced(matrix, {node: redefined(own, name=f"f({own})")}))
            if own.name not in others or is_root(node):
                letters = (x for x in walk(matrix) if isinstance(x, Letter) and x.ensemble == own)
                law = own.law.pushforward(sympy.Lambda(VARIABLE, node.f.formula))
                images: dict[Matrix, Matrix] = {x: redefined(x, law=law) ** 2 for x in letters}
                found = replaced(found, images | {node: redefined(own, law=law)})
    return found


def without_idle_rotations(matrix: Matrix) -> Matrix:
    """Drop U from U·K·U*, if the matrices in K are invariant under U and occur nowhere else.

    One invariant matrix may occur elsewhere too: its eigenvalues are not random, so its rotation
    is an independent copy.
    """
    letters = [x for x in walk(matrix) if isinstance(x, Letter)]
    rotations: dict[Matrix, Matrix] = {x: x**0 for x in letters if isinstance(x.ensemble, Haar)}
    if not rotations or holds(matrix, Block) or any(map(is_conjugate, letters)):
        return matrix
    if len({x.ensemble.field for x in letters}) > 1:
        return matrix
    # A matrix that also occurs outside the rotation is left beside its free copy.
    own, moved = leaves(matrix), without_conjugations(matrix)
    copies, count = leaves(moved), sum(isinstance(x, Haar) for x in own.values())
    if any(isinstance(x, Haar) for x in copies.values()):
        return matrix
    if len(copies) == len(own) - count:
        return replaced(matrix, rotations)
    stems = [name.rstrip("′") for name in copies]
    repeated = [own.get(stem) for stem in set(stems) if stems.count(stem) > 1]
    return moved if count == len(repeated) == 1 and isinstance(repeated[0], Invariant) else matrix


def cut_alike(matrices: Sequence[Matrix]) -> list[Matrix]:
    """Cut each letter into the same blocks in all expressions, so that they share generators."""
    if _differently_cut(matrices) is None:
        return list(matrices)
    parts = common_parts(Traces(tuple(matrices), sympy.S.Zero))

    def one(size: Expr) -> Matrix:
        return diagonal_blocks([Identity(part) for part in parts.get(size, [size])])

    letters: list[Matrix] = [x for x in walk(*matrices) if isinstance(x, Letter)]
    images = {x: one(x.shape[0]) * x * one(x.shape[1]) for x in letters}
    found = [replaced(matrix, images) for matrix in matrices]
    if (name := _differently_cut(found)) is not None:
        raise UnsupportedError(
            f"A covariance needs {name} to be cut into the same blocks in each trace. "
            f"Write it in blocks everywhere."
        )
    return found


def diagonal_blocks(blocks: Sequence[Matrix]) -> Matrix:
    return block([[x if i == j else 0 for j in range(len(blocks))] for i, x in enumerate(blocks)])


def _differently_cut(matrices: Sequence[Matrix]) -> str | None:
    found: dict[str, list[list[Expr]]] = {}
    for matrix in matrices:
        parts = common_parts(matrix)
        for name, leaf in leaves(matrix).items():
            cuts = [list(parts.get(size, [size])) for size in leaf.shape]
            if found.setdefault(name, cuts) != cuts:
                return name
    return None


def kurtosis_weights(generator: Generator) -> tuple[Expr, Expr]:
    """Return what a unit of kurtosis adds to Var Tr x·x* and to E Tr (x·x*)², for a linear x."""
    if generator == generator.adjoint:  # each entry occurs twice
        return sympy.Integer(2), sympy.S.One
    return generator.rows * generator.cols, generator.rows * generator.cols
