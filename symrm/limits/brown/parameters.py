"""The ways to write an expression as f(B), for one matrix B and a complex function f."""

from collections.abc import Iterator

import sympy
from sympy import Expr

from symrm.laws.value import VARIABLE
from symrm.limits.rewriting import as_function, split_constant
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    add,
    identical,
    multiply,
    split_coefficient,
    walk,
)


def is_unitary(matrix: Matrix) -> bool:
    return matrix.is_square and identical(matrix * matrix.H, Identity(matrix.shape[0]))


def as_functions(matrix: Matrix) -> Iterator[tuple[Matrix, Expr]]:
    """Yield B and f, for an expression that is not constant.

    Sums and products are stored flat, so B may be only some of the terms or factors of a node.
    """
    base, formula = as_function(matrix, VARIABLE)
    assert base is not None
    yield base, formula
    for inner in dict.fromkeys(inner_parts(base)):
        known = {inner: VARIABLE} | ({inner.H: 1 / VARIABLE} if is_unitary(inner) else {})
        if inner != base and (own := in_terms_of(base, known)) is not None:
            yield inner, formula.xreplace({VARIABLE: own})


def inner_parts(matrix: Matrix) -> Iterator[Matrix]:
    """Yield those that an expression may be a function of, the innermost first."""
    for node in walk(matrix):
        if node.shape == matrix.shape and isinstance(node, Letter | Sum | Product):
            yield split_coefficient(split_constant(node)[1])[1]


def in_terms_of(node: Matrix, known: dict[Matrix, Expr]) -> Expr | None:
    """Return a formula for a node, if those of some commuting parts are enough for one."""
    if node in known or isinstance(node, Identity):
        return known.get(node, sympy.S.One)
    for part, value in known.items():
        if isinstance(node, Sum) and isinstance(part, Sum):
            weight, word = split_coefficient(part.terms[0])
            share = sum(c for c, x in map(split_coefficient, node.terms) if x == word) / weight
            rest = [x for x in node.terms if x not in [share * term for term in part.terms]]
            if len(rest) + len(part.terms) == len(node.terms):
                other = in_terms_of(add(*rest), known) if rest else sympy.S.Zero
                return None if other is None else share * value + other
        run = part.factors if isinstance(part, Product) else ()
        if run and isinstance(node, Product) and node.factors[: len(run)] == run:
            other = in_terms_of(multiply(*node.factors[len(run) :]), known)
            return None if other is None else value * other
    children = node.children
    if isinstance(node, Product):
        children = (node.factors[0], multiply(*node.factors[1:]))
    values = [own for child in children if (own := in_terms_of(child, known)) is not None]
    if len(values) < len(children):
        return None
    match node:
        case Sum():
            return sympy.Add(*values)
        case Product():
            return sympy.Mul(*values)
        case Scaled():
            return node.coefficient * values[0]
        case Power() | Inverse():
            return values[0] ** (node.exponent if isinstance(node, Power) else -1)
        case MatrixFunction():
            return node.f.on_exact(values[0])
    return None
