"""A trace as a sum of linear statistics Tr f(B), each of a self-adjoint rational expression B."""

from collections import defaultdict
from dataclasses import dataclass

import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.laws.value import VARIABLE
from symrm.limits.rewriting import holds, split_constant
from symrm.limits.scaling import displayed
from symrm.limits.second_order.letters import without_wisharts
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    fold,
    is_root,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import LOG, ScalarFunction
from symrm.matrices.symmetry import is_self_adjoint

_ITSELF = ScalarFunction(VARIABLE)


@dataclass(frozen=True)
class Statistic:
    """Tr f(matrix), for a real function and a limit expression that has a `self_adjoint_form`."""

    f: ScalarFunction
    matrix: Matrix

    @property
    def shown(self) -> Matrix:
        return displayed(self.matrix)

    @property
    def form(self) -> Matrix:
        found = self_adjoint_form(self.matrix)
        assert found is not None
        return found

    def __str__(self) -> str:
        return str(MatrixFunction(self.f, self.shown))


def self_adjoint_form(matrix: Matrix) -> Matrix | None:
    """Return a self-adjoint rational expression with the same eigenvalues, apart from zeros.

    A product may be turned round, so S·X·X* and √S·X·X*·√S both give X*·S·X.
    """
    plain = without_wisharts(matrix)
    coefficient, rest = split_coefficient(plain)
    factors = list(rest.factors) if isinstance(rest, Product) else [rest]
    if len(factors) > 2 and factors[0] == factors[-1] and is_root(root := factors[0]):
        factors = [root.matrix, *factors[1:-1]]
    turned = (coefficient * multiply(*factors[k:], *factors[:k]) for k in range(len(factors)))
    return next(filter(_is_argument, turned), None)


def as_statistics(matrix: Matrix) -> dict[Statistic, Expr]:
    """Return statistics and coefficients that add up to the random part of a trace."""
    found: dict[Statistic, Expr] = defaultdict(lambda: sympy.S.Zero)
    outer, rest = split_coefficient(matrix)
    for term in rest.terms if isinstance(rest, Sum) else (rest,):
        inner, own = split_coefficient(term)
        for statistic, coefficient in _of_term(own) if leaves(own) else ():
            found[statistic] += outer * inner * coefficient
    return dict(found)


def _of_term(term: Matrix) -> list[tuple[Statistic, Expr]]:
    one, is_rational = sympy.S.One, not holds(term, MatrixFunction)
    if isinstance(term, MatrixFunction) and term.f == LOG and _is_argument(term.matrix):
        return [(Statistic(LOG, term.matrix), one)]
    if not (is_rational and holds(term, Inverse)):  # an inverse may be singular close by
        for node in walk(term):  # the innermost has the smallest pencil
            formula = _as_formula(term, node) if node.is_square else sympy.nan
            if formula.has(sympy.nan, sympy.I):
                continue
            if _is_argument(node) or (not is_rational and self_adjoint_form(node) is not None):
                return [(Statistic(ScalarFunction(formula), node), one)]
    if not is_rational:
        raise UnsupportedError(
            f"Fluctuations need each term with a function to be a function of one self-adjoint "
            f"rational expression, as in (X + Y).exp(), but {displayed(term)} is not."
        )
    if is_self_adjoint(term):
        return [(Statistic(_ITSELF, term), one)]
    found = [(Statistic(_ITSELF, term + term.H), one / 2)]
    if term.H != term.T:  # else the trace is real
        found.append((Statistic(_ITSELF, sympy.I * (term.H - term)), sympy.I / 2))
    return found


def _is_argument(matrix: Matrix) -> bool:
    return bool(leaves(matrix)) and not holds(matrix, MatrixFunction) and is_self_adjoint(matrix)


def _as_formula(matrix: Matrix, argument: Matrix) -> Expr:
    """Return f with matrix = f(argument); it holds NaN if there is none."""
    offset, core = split_constant(argument)

    def combine(node: Matrix, parts: list[Expr]) -> Expr:
        if node.shape == argument.shape and (own := split_constant(node))[1] == core:
            return VARIABLE + own[0] - offset
        if any(part.has(sympy.nan) for part in parts):
            return sympy.nan
        match node:
            case Identity():
                return sympy.S.One
            case Sum() | Product():
                return sympy.Add(*parts) if isinstance(node, Sum) else sympy.Mul(*parts)
            case Scaled():
                return node.coefficient * parts[0]
            case Power() | Inverse():
                return parts[0] ** (node.exponent if isinstance(node, Power) else -1)
            case MatrixFunction():
                return node.f.on_exact(parts[0])
        return sympy.nan

    formula: Expr = fold(matrix, combine)
    return formula
