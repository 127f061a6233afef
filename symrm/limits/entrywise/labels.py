"""The Gaussian equivalent of the labels y = σ(Xᵀβ) of a teacher.

The entries of g = Xᵀβ are independent and Gaussian, and the rest of X is independent of them. So a
quadratic form sees y only through its inner products with g and with the column of ones, and y acts
as c₀·1 + c₁·g + b·z for a new Gaussian vector z.
"""

from collections.abc import Sequence
from itertools import dropwhile
from typing import NoReturn

import sympy
from sympy import Expr

from symrm.errors import InputError, UnsupportedError
from symrm.limits.entrywise.activations import Replacer
from symrm.limits.entrywise.conditions import refuse_few_directions, require_many_directions
from symrm.limits.entrywise.given import fixed_beside
from symrm.limits.entrywise.grams import bare_terms, ends_and_weights, has_diagonal, samples_of
from symrm.limits.entrywise.pieces import with_ones_in_pieces
from symrm.limits.entrywise.scales import bulk_trace
from symrm.limits.finite_rank import finite_ranks, refuse_vector_in
from symrm.limits.fixed.model import is_random
from symrm.limits.planner import TRACE, Planner
from symrm.limits.rewriting import holds
from symrm.limits.vectors.forms import ones
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Gaussian, Letter, leaves
from symrm.matrices.expression import (
    Activated,
    Entrywise,
    Matrix,
    Product,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling.sizes import grows


def with_linear_labels(matrix: Matrix, planner: Planner) -> Matrix:
    """Return the expression with each activation of a vector replaced by its equivalent."""
    if not any(map(_is_label, walk(matrix))):
        return matrix
    return with_ones_in_pieces(_Teacher(matrix, planner).replace(matrix), matrix)


def _is_label(node: Matrix) -> bool:
    return isinstance(node, Activated) and 1 in node.shape


class _Teacher(Replacer):
    def __init__(self, whole: Matrix, planner: Planner) -> None:
        super().__init__(whole, planner)
        self._whole = whole
        self._others = [x for x in walk(whole) if isinstance(x, Entrywise) and not _is_label(x)]

    def _replace_node(self, node: Matrix, children: Sequence[Matrix]) -> Matrix:
        return super()._replace_node(node, children) if _is_label(node) else node.rebuild(children)

    def _entries(self, node: Activated, inner: Matrix) -> tuple[Expr, bool]:
        row = inner if inner.shape[0] == 1 else inner.T
        samples, count = samples_of(row, linear=True), row.shape[1]
        is_plain = not (holds(row, Block) or holds(row, Entrywise))
        if not samples or count in finite_ranks(self._whole) or not is_plain:
            refuse_vector_in(node)
        for other in self._others:
            if isinstance(other, Activated) and _may_be_a_row(row, other.matrix):
                _refuse(node, f"may be correlated with single features in {other}")
        for letter in fixed_letters(row):
            if not letter.is_given:
                _refuse(node, f"has no known variance, since {letter} is not specified")
        for term in bare_terms(row):
            factors = term.factors if isinstance(term, Product) else ()
            if rest := list(dropwhile(lambda x: not is_random(x), factors))[1:]:
                inputs = multiply(*rest)  # with few directions, the variance βᵀΣβ is random
                require_many_directions(inputs.T * inputs, self._planner)
        try:
            variance = self._covariance(row, row)
        except InputError:
            return sympy.S.Zero, False
        if variance != 0 and not grows(self._whole):
            for other in self._others:
                self._require_small_share(row, variance, other)
        return variance, False

    def _require_small_share(self, row: Matrix, variance: Expr, other: Entrywise) -> None:
        """Refuse features or a kernel that can learn what is not linear in the labels.

        The teacher's direction has the share 1/d of the variance of d isotropic inputs. It may have
        far more under a covariance, and then it is as if there were few inputs.
        """
        samples, count = ends_and_weights(row)[0], row.shape[1]
        for side in dict.fromkeys(x for child in other.children for x in (child, child.T)):
            if holds(side, Entrywise) or not samples & ends_and_weights(side)[0]:
                continue
            gram = side if has_diagonal(side) else side.T * side
            along = self._planner.answer(TRACE, row * gram * row.T) / (variance * count**2)
            share = along / bulk_trace(gram, self._planner) - 1 / count  # chance gives 1/count
            if share.is_number and share > 0:
                place = f"{other}, along the teacher of {row.T},"
                refuse_few_directions(place, 1 / share, min(other.shape))

    def _equivalent(self, node: Activated, inner: Matrix) -> Matrix:
        centred = super()._equivalent(node, inner)
        if (mean := self.means.pop(node, None)) is None:
            return centred
        seen = [*self._others, *(fixed_beside(self._whole, [node]) if grows(node) else ())]
        if seen:
            _refuse(node, f"has the mean {mean}, which {seen[0]} may see. Subtract it inside apply")
        column = ones(max(node.shape, key=lambda size: size != 1), given=True)
        return centred + mean * (column if node.shape[1] == 1 else column.T)


def _may_be_a_row(row: Matrix, argument: Matrix) -> bool:
    """Tell whether βᵀX may be like one row of W·X. Not for a random β, a new W or XᵀX."""
    own = leaves(row)
    if has_diagonal(argument) or not any(x.is_fixed and 1 in x.shape for x in own.values()):
        return False
    word = split_coefficient(argument)[1]
    factors = word.factors if isinstance(word, Product) else ()
    weights = (x for x in factors if isinstance(x, Letter) and isinstance(x.ensemble, Gaussian))
    shared = [name for name, x in leaves(argument).items() if name in own and not x.is_fixed]
    return bool(shared) and all(x.ensemble.name in own for x in weights)


def _refuse(node: Matrix, finding: str) -> NoReturn:
    raise UnsupportedError(
        f"Labels act as their linear part plus independent noise, but {node} {finding}. "
        f"rm.sample takes the expression as it is."
    )
