"""The first terms of an expansion in 1/n, which the fluctuations give without Wick's recursion."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import sympy
from sympy import Expr

from symrm.errors import SizeLimitError, SymrmError, UnsupportedError
from symrm.exact.symbols import n
from symrm.finite.expansion import expand_in_size
from symrm.finite.validity import for_large_n
from symrm.limits.second_order.question import first_order, like_data, solved, without_fixed
from symrm.matrices.expression import Entrywise, Matrix, walk
from symrm.matrices.words import is_polynomial


def first_terms(
    matrices: Sequence[Matrix], order: int, by_wick: Callable[[], Expr], is_covariance: bool = False
) -> Expr:
    """Return a mean up to 1/n, or a covariance up to 1/n².

    Wick's recursion is slower for polynomials. For the rest it comes first, since it is exact.
    At whole sizes, the result is the sum of those terms.
    """

    def from_limits() -> Expr:
        return (_covariance if is_covariance else _mean)(matrices, order)

    if not has_n(matrices):
        return from_limits()
    if without_fixed(matrices) is not None and all(map(is_polynomial, matrices)):
        with suppress(SymrmError):  # such as for terms of lower order in n
            if not (found := from_limits().as_expr()).has(sympy.Float):
                return for_large_n(expand_in_size(found, order), [])
    try:
        return by_wick()
    except (UnsupportedError, SizeLimitError):
        if any(isinstance(node, Entrywise) for node in walk(*matrices)):
            raise
    return from_limits() + sympy.Order(n ** -(order + 1), (n, sympy.oo))


def has_n(matrices: Sequence[Matrix]) -> bool:
    return any(size.has(n) for node in walk(*matrices) for size in node.shape)


def _mean(matrices: Sequence[Matrix], order: int) -> Expr:
    limits, corrections = [], []
    for matrix in matrices:
        (plain,), found = solved((matrix,), sympy.S.Zero)  # it refuses what has no expansion
        limits.append(like_data(first_order(plain), (matrix,)))
        corrections.append(order * found.shifts[0] / matrix.shape[0])
    terms = (x * sympy.prod(limits[:k] + limits[k + 1 :]) for k, x in enumerate(corrections))
    return sum(terms, sympy.prod(limits))


def _covariance(matrices: Sequence[Matrix], order: int) -> Expr:
    first, second = matrices
    found = solved(tuple(dict.fromkeys(matrices)), sympy.S.Zero)[1].covariances[0][-1]
    return found / (first.shape[0] * second.shape[0]) if order == 2 else sympy.S.Zero
