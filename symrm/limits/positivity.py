"""Expressions that are positive by their form, and their factors P = F·F*."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import product

import sympy

from symrm.dyson.examples import example_values
from symrm.errors import InputError
from symrm.exact.numbers import sign
from symrm.limits.rewriting import split_constant, ties
from symrm.matrices.blocks import block
from symrm.matrices.ensembles import Invariant, Letter, Wishart
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    multiply,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint, self_adjoint_pairs

_ORDINARY = 8  # examples; with so many, a ratio falls on both sides of 1
_EXTREME = sympy.Integer(10**6)  # a factor that takes a symbol past any constant that people write


def gram_factor(
    matrix: Matrix, of_piece: Callable[[Matrix], Matrix | None] = lambda piece: None
) -> Matrix | None:
    """Return F with matrix = F·F*, if the form shows one; `of_piece` is asked where it does not."""
    match matrix:
        case Identity():
            return matrix
        case Scaled(coefficient, rest) if sign(coefficient) == 1:
            factor = gram_factor(rest, of_piece)
            return factor and factor * sympy.sqrt(coefficient)
        case Sum(terms):
            parts = [gram_factor(term, of_piece) for term in terms]
            return None if None in parts else block([parts])
        case Inverse(rest):
            factor = gram_factor(rest, of_piece)
            return factor and matrix * factor
        case Power(base, exponent) if base == base.H and exponent % 2 == 0:
            return base ** (exponent // 2)
        case Power(base, exponent):
            factor = gram_factor(base, of_piece) if exponent % 2 else None
            return factor and base ** (exponent // 2) * factor
        case Product(factors) if factors[0] == factors[-1].H:
            middle = multiply(Identity(factors[0].shape[1]), *factors[1:-1])
            factor = gram_factor(middle, of_piece)
            return factor and factors[0] * factor
    return of_piece(matrix)


def examples(matrix: Matrix) -> Iterator[Matrix]:
    """Yield the expression at ordinary values of its symbols, then with each in turn extreme."""
    ordinary = list(example_values(matrix, _ORDINARY))
    yield from map(matrix.subs, ordinary)
    for values in ordinary[:1]:
        for symbol, factor in product(values, (_EXTREME, 1 / _EXTREME, -_EXTREME)):
            with suppress(InputError):
                yield matrix.subs({**values, symbol: values[symbol] * factor})


def is_plainly_positive(matrix: Matrix) -> bool:
    """Tell whether the form of an expression makes it positive semidefinite."""

    def stand_in(piece: Matrix) -> Matrix | None:
        leaf = piece.ensemble if isinstance(piece, Letter) else piece
        if isinstance(leaf, Invariant):
            return piece if leaf.law.is_nonnegative() else None
        if isinstance(leaf, MatrixFunction):
            return piece if leaf.f.is_positive and is_self_adjoint(leaf.matrix) else None
        return piece if isinstance(leaf, Wishart) else None

    return gram_factor(matrix, stand_in) is not None


def has_ridge(matrix: Matrix) -> bool:
    """Tell whether an expression is a positive constant plus a product of two positive matrices."""
    constant, rest = split_constant(matrix)
    if sign(constant) != 1:
        return False
    pairs = self_adjoint_pairs(rest)
    return is_plainly_positive(rest) or any(all(map(is_plainly_positive, p)) for p in pairs)


def inverses_are_resolvents(matrix: Matrix) -> bool:
    """Tell whether each inverse with symbols is of a constant plus a matrix with a real spectrum.

    Such an inverse is one algebraic function in all its gaps. Others are not: the trace of
    (U - a)⁻¹ is 0 inside the unit circle and -1/a outside, and neither formula shows the circle.
    """
    inverted = (x.matrix for x in walk(matrix) if isinstance(x, Inverse) and x.free_symbols)
    return all(map(has_real_spectrum, inverted))


def has_real_spectrum(matrix: Matrix) -> bool:
    """Tell whether, apart from a constant, it is self-adjoint or that times a positive matrix."""
    rest = split_constant(matrix)[1]
    halves = (half for pair in self_adjoint_pairs(rest) for half in pair)
    return is_self_adjoint(rest) or any(map(is_plainly_positive, halves))


def is_plainly_diagonalizable(matrix: Matrix) -> bool:
    """Tell whether a matrix with a real spectrum is self-adjoint, or has two free halves.

    Tied halves can give Jordan blocks: diag(1, 0) times a swap is nilpotent.
    """
    rest = split_constant(matrix)[1]
    return is_self_adjoint(rest) or any(not ties(a) & ties(b) for a, b in self_adjoint_pairs(rest))


@lru_cache(maxsize=32)
def inverses_have_ridges(matrix: Matrix) -> bool:
    """Tell whether every inverse is bounded for all positive values of the symbols."""
    unsigned = (symbol for symbol in matrix.free_symbols if sign(symbol) is None)
    with suppress(InputError):
        positive = matrix.subs({symbol: sympy.Dummy(positive=True) for symbol in unsigned})
        return all(has_ridge(x.matrix) for x in walk(positive) if isinstance(x, Inverse))
    return False
