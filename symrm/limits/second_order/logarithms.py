"""Identities of determinants, which hold at every size and for any entries."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, permutations

import sympy

from symrm.laws import Discrete
from symrm.limits.one_fixed import spectrum_of
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.rewriting import replaced, split_terms
from symrm.matrices.ensembles import Letter, Wishart, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    add,
    fold,
    is_root,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import LOG

# How a matrix changes as A and B become M·A·M* and M·B·M*. Each side gets the factor M or M* (1),
# or the inverse of the other (-1). So A·B⁻¹ is of the kind (1, -1), and keeps its eigenvalues.
Kind = tuple[int, int]
_LIKE_A, _CONSTANT = (1, 1), (0, 0)


def without_fixed_factors(matrix: Matrix) -> Matrix:
    """Drop positive fixed factors from each log-determinant, as in log det √Σ·W·√Σ.

    They add a constant to the trace.
    """

    def shorter(term: Matrix) -> Matrix:
        coefficient, own = split_coefficient(term)
        if not (isinstance(own, MatrixFunction) and own.f == LOG):
            return term
        scale, product = split_coefficient(own.matrix)
        factors = product.factors if isinstance(product, Product) else ()
        kept = [x for x in factors if not _is_positive_fixed(x)]
        if not kept or any(x.shape != own.shape for x in factors if x not in kept):
            return term  # the determinant of X*·Σ·X is no product, unless X is square
        rest = scale * multiply(*kept)
        return coefficient * own.rebuild([rest]) if is_plainly_positive(rest) else term

    outer, terms = split_terms(matrix)
    found = tuple(map(shorter, terms))
    return matrix if found == tuple(terms) else outer * add(*found)


def _is_positive_fixed(factor: Matrix) -> bool:
    """An unspecified matrix is taken to be positive, as under a root."""
    if is_root(factor) or isinstance(factor, Inverse | Power):
        return _is_positive_fixed(factor.children[0])
    if not (isinstance(factor, Letter) and factor.is_fixed and factor.ensemble.self_adjoint):
        return False
    law = spectrum_of(factor.ensemble)
    if isinstance(law, Discrete):
        return all(x.is_positive for x in law.points)
    return not getattr(factor.ensemble, "is_given", True)


def in_fisher_matrices(matrices: Sequence[Matrix]) -> Iterator[tuple[Matrix, ...]]:
    """Yield the expressions with A·B⁻¹ for A and 1 for B, if that keeps their traces.

    It does for the statistics of two samples that no change of basis moves, such as Wilks's
    log det B - log det(A + B) and Pillai's Tr A·(A + B)⁻¹.
    """
    letters = list(leaves(*matrices).values())
    is_pair = len(letters) == 2 and all(isinstance(x, Wishart) for x in letters)
    if is_pair and all(x in letters for x in walk(*matrices) if isinstance(x, Letter)):
        for a, b in permutations(letters) if all(map(_keeps_its_trace, matrices)) else ():
            yield tuple(replaced(x, {a: a * b.inv(), b: b**0}) for x in matrices)


def _keeps_its_trace(matrix: Matrix) -> bool:
    determinants = sympy.S.Zero  # the power of det M·M*
    for coefficient, term in map(split_coefficient, split_terms(matrix)[1]):
        is_logarithm = isinstance(term, MatrixFunction) and term.f == LOG
        if is_logarithm and fold(term.children[0], _kind) == _LIKE_A:
            determinants += coefficient
        elif (kind := fold(term, _kind)) is None or sum(kind):
            return False
    return bool(sympy.cancel(determinants) == 0)


def _kind(node: Matrix, parts: list[Kind | None]) -> Kind | None:
    kinds = [x for x in parts if x is not None and x != _CONSTANT]
    if isinstance(node, Letter):
        return _LIKE_A
    if None in parts or not kinds:
        return None if None in parts else _CONSTANT
    (left, _), (_, right) = kinds[0], kinds[-1]
    match node:
        case Scaled():
            return left, right
        case Inverse():
            return -right, -left
        case Product():
            return None if any(a[1] + b[0] for a, b in pairwise(kinds)) else (left, right)
        case Sum() if len(set(kinds)) == 1 and len(kinds) == len(parts):
            return left, right
        case Sum() | Power() | MatrixFunction() if len(set(kinds)) == 1 and left == -right:
            return left, right
    return None
