"""Polynomials expanded into words."""

import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.size_limits import Limit
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Identity,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    Zero,
    fold,
    walk,
)

WORDS = Limit("words", 200_000, "number of words in an expanded polynomial")

Word = tuple[Letter, ...]
Words = dict[Word, Expr]

_POLYNOMIAL = Letter | Identity | Zero | Sum | Product | Scaled | Power


def is_polynomial(matrix: Matrix) -> bool:
    """Tell whether there is no inverse, square root, entrywise function or block."""
    return all(isinstance(node, _POLYNOMIAL) for node in walk(matrix))


def expand(matrix: Matrix) -> Words:
    """Return a polynomial as a dict from words to non-zero coefficients; () is the identity.

    Examples
    --------
    >>> X, Y = rm.Wigner("X"), rm.Wigner("Y")
    >>> expand((X + 2) * Y - 1)
    {(X, Y): 1, (Y,): 2, (): -1}
    """
    for node in walk(matrix):
        if not isinstance(node, _POLYNOMIAL):
            raise UnsupportedError(f"This needs a polynomial, but {node} is not one.")
    words: Words = fold(matrix, _expand_node)
    return words


def _expand_node(node: Matrix, children: list[Words]) -> Words:
    match node:
        case Letter():
            return {(node,): sympy.S.One}
        case Identity():
            return {(): sympy.S.One}
        case Scaled():
            return _product([{(): node.coefficient}, children[0]])
        case Product():
            return _product(children)
        case Power():
            return _product(children * node.exponent)
    return _collect([term for child in children for term in child.items()])


def _product(factors: list[Words]) -> Words:
    words = factors[0]
    for factor in factors[1:]:
        WORDS.require(len(words) * len(factor))
        words = _collect([(u + v, a * b) for u, a in words.items() for v, b in factor.items()])
    return words


def _collect(terms: list[tuple[Word, Expr]]) -> Words:
    words: Words = {}
    for word, coefficient in terms:
        words[word] = words[word] + coefficient if word in words else coefficient
    expanded = ((word, c if c.is_Atom else sympy.expand(c)) for word, c in words.items())
    return {word: coefficient for word, coefficient in expanded if coefficient != 0}
