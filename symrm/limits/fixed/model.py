"""An expression with fixed matrices, apart from their entries and from the values of its ridges.

The equations depend on neither, so one derivation serves a whole loop over ridges or data sets.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.dyson.fixed.equations import Equations
from symrm.dyson.fixed.values import Representation
from symrm.dyson.fixed.words import Polynomial, expanded
from symrm.dyson.pencils.letters import in_basic_ensembles
from symrm.errors import InputError, UnsupportedError
from symrm.exact.state import cached_property, deep_recursion
from symrm.exact.symbols import n
from symrm.limits.finite_rank import random_sizes_grow
from symrm.limits.fixed.low_rank import refuse_hidden_forms
from symrm.limits.positivity import gram_factor, is_plainly_positive
from symrm.limits.rewriting import rewritten, split_constant
from symrm.limits.scaling import is_own_limit, limit_expressions
from symrm.matrices.blocks import Block, block
from symrm.matrices.ensembles import Ensemble, Haar, Invariant, Isometry, Letter, leaves
from symrm.matrices.expression import (
    Entrywise,
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    Substitution,
    Sum,
    Zero,
    add,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Deterministic, Diagonal, fixed_letters, rooted_names
from symrm.matrices.scalars import Shape
from symrm.matrices.symmetry import is_self_adjoint, self_adjoint_pairs

#: Entries for unspecified matrices. Sizes count only as ratios, so these need not have theirs.
Bindings = tuple[Deterministic, ...]

_FRAMES = 10_000  # a path through a pencil takes about 12 for each row


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Placeholder(Deterministic):
    """A fixed matrix of which only the shape and the symmetry are kept."""

    rows: Expr
    cols: Expr
    symmetry: tuple[bool, bool]  # whether it is self-adjoint, and whether diagonal

    def __init__(
        self, name: str, rows: Expr, cols: Expr, symmetry: tuple[bool, bool], field: str = "real"
    ) -> None:
        self._define(name, field, rows=rows, cols=cols, symmetry=symmetry)

    @property
    def self_adjoint(self) -> bool:  # type: ignore[override]
        return self.symmetry[0]

    @property
    def is_diagonal(self) -> bool:  # type: ignore[override]
        return self.symmetry[1]

    def _shape(self) -> Shape:
        return self.rows, self.cols

    def _parameters(self) -> Iterable[Any]:
        return self.shape

    def _substituted(self, children: Sequence[Matrix], values: Substitution) -> Placeholder:
        return self


def is_random(matrix: Matrix) -> bool:
    return any(isinstance(node, Letter) and not node.is_fixed for node in walk(matrix))


def irrational_part(matrix: Matrix) -> Matrix | None:
    """Return a function of random matrices in an expression, which no pencil holds."""
    functions = (node for node in walk(matrix) if isinstance(node, MatrixFunction | Entrywise))
    return next(filter(is_random, functions), None)


def with_letters(matrix: Matrix, images: Mapping[str, Matrix]) -> Matrix:
    """Put expressions in for some ensembles, by name, and so for their transposes."""

    def image(node: Matrix) -> Matrix:
        if not isinstance(node, Letter) or (own := images.get(node.ensemble.name)) is None:
            return node
        own = own.H.T if node.conjugated else own
        return own.T if node.transposed else own

    return rewritten(matrix, image)


class Model:
    """Some expressions, each as a coefficient times a limit expression in placeholders.

    Attributes
    ----------
    given : dict
        The fixed matrices by name. An invariant matrix is a diagonal one, rotated.
    ridges : dict
        A symbol for the constant term of each inverted random matrix, inner ones first, with the
        constant that it stands for.
    skew : set
        The inverted matrices M whose spectrum may be complex. Unless the model `keeps_inverses`,
        as a theorem does, their inverse is written with M*·M.
    rings : set
        Those of them whose eigenvalues are known to form a ring around 0.
    unit : SymPy expression
        The factor by which the sizes of the limit expressions exceed the true ones.
    """

    def __init__(
        self, matrices: Sequence[Matrix], bindings: Bindings = (), keeps_inverses: bool = False
    ) -> None:
        self.matrices, self._keeps_inverses = tuple(matrices), keeps_inverses
        self.skew, self.rings = set[Matrix](), set[Matrix]()
        self.given = {letter.name: letter for letter in (*fixed_letters(*matrices), *bindings)}
        for matrix in matrices:
            if part := irrational_part(matrix):
                raise UnsupportedError(
                    f"A deterministic equivalent needs an expression that is rational in its "
                    f"random matrices, but {part} is a function of one."
                )
        self.grows = random_sizes_grow(*matrices)
        for matrix in matrices:
            refuse_hidden_forms(matrix, self.given)
        self.given |= {x: self.given[x].without_round_off() for x in rooted_names(*matrices)}
        self.unit = sympy.S.One if self.grows else n
        self.ridges: dict[Symbol, Expr] = {}
        self._inverses: dict[Matrix, Matrix] = {}
        split = [split_coefficient(self._limit(matrix)) for matrix in matrices]
        self.coefficients = [coefficient for coefficient, _ in split]
        limits = (rewritten(x, self._as_resolvent) for _, x in split)
        self.limits = tuple(rewritten(limit, self._with_ridge) for limit in limits)
        for name, leaf in leaves(*self.limits).items():
            if isinstance(leaf, Invariant):
                self.given[name] = Diagonal(name, leaf.law)

    def _limit(self, matrix: Matrix) -> Matrix:
        bare = with_letters(matrix, {x.name: self._placeholder(x) for x in fixed_letters(matrix)})
        bare = rewritten(rewritten(bare, multiplied_out), _by_resolvent_identity)
        parts = limit_expressions(bare, self.grows)
        if not is_own_limit(bare, parts) and not all(x.is_given for x in fixed_letters(matrix)):
            raise InputError(
                f"An unspecified matrix is taken to have a bounded norm, and then a part of "
                f"{matrix} vanishes as n grows. Leave that part out, or let the matrix include "
                f"its normalisation."
            )
        return parts[bare]

    def _placeholder(self, letter: Deterministic) -> Placeholder:
        given = self.given[letter.name]
        symmetry = given.self_adjoint, given.is_diagonal
        return Placeholder(letter.name, *letter.shape, symmetry, given.field)

    def _as_resolvent(self, node: Matrix) -> Matrix:
        """Write M⁻¹ as (M*·M)⁻¹·M*, unless M is a number plus a matrix with a real spectrum.

        The true solution is found by moving that number, which must not cross the spectrum.
        """
        if not (isinstance(node, Inverse) and is_random(node)):
            return node
        rest = split_constant(inner := node.matrix)[1]
        halves = (half for pair in self_adjoint_pairs(rest) for half in pair)
        if is_self_adjoint(rest) or any(gram_factor(half, self._if_positive) for half in halves):
            return node
        self.skew.add(inner)
        return self._without_ring(inner) or self._inverse(inner)

    def _inverse(self, skew: Matrix) -> Matrix:
        return skew.inv() if self._keeps_inverses else (skew.H * skew).inv() * skew.H

    def _without_ring(self, matrix: Matrix) -> Matrix | None:
        """Write (L·U·R + B)⁻¹ as R⁻¹·(1 + U*·A)⁻¹·U*·L⁻¹, with A = L⁻¹·B·R⁻¹, if tr A·A* < 1.

        The eigenvalues then form a ring around 0, where the self-energy of a Haar U is infinite.
        """
        terms = [x for x in (matrix.terms if isinstance(matrix, Sum) else [matrix]) if is_random(x)]
        coefficient, term = split_coefficient(terms[0])
        factors = term.factors if isinstance(term, Product) else (term,)
        k, *others = (k for k, factor in enumerate(factors) if is_random(factor))
        haar = factors[k]
        if others or terms[1:] or not (isinstance(haar, Letter) and type(haar.ensemble) is Haar):
            return None
        if haar.shape != matrix.shape or not all(x.is_square for x in factors):
            return None
        one = Identity(matrix.shape[0])
        left, right = (multiply(one, *own).inv() for own in (factors[:k], factors[k + 1 :]))
        small = left * (matrix - terms[0]) * right / coefficient
        square = small * small.H
        if (space := self._representation(square)) is None or not abs(space.mean(square)) < 1:
            return None
        self.rings.add(matrix)
        return right * self._inverse(one + haar.H * small) * haar.H * left / coefficient

    def _if_positive(self, piece: Matrix) -> Matrix | None:
        """A fixed matrix that still awaits values counts as positive, as in a theorem."""
        if is_random(piece) or not leaves(piece):
            return piece if is_plainly_positive(piece) else None
        if not is_self_adjoint(piece):
            return None
        space = self._representation(piece)
        return piece if space is None or space.value(piece).is_positive() else None

    def _representation(self, piece: Matrix) -> Representation | None:
        """Return that of an expression in fixed matrices, unless it still awaits values."""
        letters = [self.given[name] for name in leaves(piece)]
        if piece.free_symbols or any(x.free_symbols or not x.is_given for x in letters):
            return None
        return Representation(list(expanded(piece)), self.given, self.unit, fine=False)

    def _with_ridge(self, node: Matrix) -> Matrix:
        if not (isinstance(node, Inverse) and is_random(node)):
            return node
        if node not in self._inverses:
            constant, rest = split_constant(node.matrix)
            ridge = _ridge(len(self.ridges))
            self.ridges[ridge], self._inverses[node] = constant, Inverse(rest + ridge)
        return self._inverses[node]

    @property
    def is_numeric(self) -> bool:
        """Whether every matrix has entries, and every symbol a value."""
        letters = self.given.values()
        has_symbols = any(x.free_symbols for x in (*self.matrices, *letters))
        return all(x.is_given for x in letters) and not has_symbols

    def written_inverse(self, ridge: Symbol) -> Matrix:
        """Return the matrix whose constant term a ridge is, as the user wrote it."""
        found = [x.matrix for x in walk(*self.matrices) if isinstance(x, Inverse) and is_random(x)]
        return found[min(list(self.ridges).index(ridge), len(found) - 1)]

    @cached_property
    def derivation(self) -> Derivation:
        return _derivation(self.limits, tuple(self.ridges))


@lru_cache(maxsize=256)
def _ridge(number: int) -> Symbol:
    return sympy.Dummy(f"ridge{number}", real=True)


def multiplied_out(node: Matrix) -> Matrix:
    """Multiply block matrices that are cut alike, so that stacked samples become a sum."""
    factors = node.factors if isinstance(node, Product) else ()
    for k, (left, right) in enumerate(pairwise(factors)):
        if isinstance(left, Block) and isinstance(right, Block) and left.widths == right.heights:
            columns = list(zip(*right.rows, strict=True))
            grid = [[add(*map(multiply, row, column)) for column in columns] for row in left.rows]
            return multiplied_out(multiply(*factors[:k], block(grid), *factors[k + 2 :]))
    return node


def _by_resolvent_identity(node: Matrix) -> Matrix:
    """Write 1 − A·(BA + λ)⁻¹·B, the bias of a regression, as λ·(AB + λ)⁻¹: nothing cancels there.

    A or B may be missing, as in 1 − (C + λ)⁻¹·C.
    """
    if not isinstance(node, Sum):
        return node
    constant, rest = split_constant(node)
    coefficient, product = split_coefficient(rest)
    factors = product.factors if constant != 0 and isinstance(product, Product) else ()
    for k, own in enumerate(factors):
        if isinstance(own, Inverse):
            left, right, scale = factors[:k], factors[k + 1 :], coefficient / constant
            ridge, inverted = split_constant(own.matrix)
            if ridge == 0 or not isinstance(inverted + multiply(*right, *left) * scale, Zero):
                continue
            if not (left and right):
                return own * (constant * ridge)
            # A ridge may vanish with a symbol or as n grows, and then only one inverse exists.
            is_gram = multiply(*right) == multiply(*left).H
            if is_gram and is_random(own) and ridge.is_number and node.shape[0].is_number:
                return Inverse(ridge - multiply(*left, *right) * scale) * (constant * ridge)
    return node


class Derivation:
    """The equations of some limit expressions, and the blocks of their equivalents."""

    def __init__(self, limits: tuple[Matrix, ...], ridges: tuple[Symbol, ...]) -> None:
        self.equations = Equations(ridges)
        suffix = "′" * (1 + max((name.count("′") for name in leaves(*limits)), default=0))
        self.limits = tuple(_in_pencil_letters(limit, suffix) for limit in limits)
        with deep_recursion(_FRAMES):
            found = [self.equations.equivalent(limit) for limit in self.limits]
        self.blocks: list[list[list[Polynomial]]] = [blocks for blocks, _ in found]
        self.sides = [graph.sides for _, graph in found]

    @cached_property
    def traces(self) -> list[Expr]:
        """The normalised trace of each expression, in the unknowns and the means."""
        return [
            sympy.Add(
                *(size / sum(rows) * self.equations.mean(own[k][k]) for k, size in enumerate(rows))
            )
            for own, (rows, _) in zip(self.blocks, self.sides, strict=True)
        ]


_derivation = lru_cache(maxsize=64)(Derivation)


def _in_pencil_letters(limit: Matrix, suffix: str) -> Matrix:
    """Write Wishart matrices in Gaussian ones, and other invariant ones as U·D·U*."""
    limit = in_basic_ensembles(limit, [Haar, Isometry])

    def rotated(leaf: Ensemble) -> Matrix:
        haar = Haar(leaf.name + suffix, leaf.shape[0], field=leaf.field)
        return haar * Placeholder(leaf.name, *leaf.shape, (True, True)) * haar.H

    invariants = (leaf for leaf in leaves(limit).values() if isinstance(leaf, Invariant))
    return with_letters(limit, {leaf.name: rotated(leaf) for leaf in invariants})
