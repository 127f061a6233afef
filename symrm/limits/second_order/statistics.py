"""A trace as a sum of statistics Tr f(A) and Tr f(A)·B, for self-adjoint A and B."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

import sympy
from sympy import Expr

from symrm.laws.value import VARIABLE
from symrm.limits.functions.forms import gathered
from symrm.limits.positivity import has_ridge
from symrm.limits.rewriting import holds, split_constant, split_terms
from symrm.limits.scaling import displayed
from symrm.limits.second_order.fixed import fixed_parts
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
    add,
    fold,
    is_root,
    multiply,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.expression.functions import LOG, ScalarFunction
from symrm.matrices.symmetry import is_self_adjoint

ITSELF = ScalarFunction(VARIABLE)


@dataclass(frozen=True)
class Statistic:
    """Tr f(matrix), for a real function and a limit expression that has a `self_adjoint_form`.

    Or Tr f(matrix)·times, where both are self-adjoint, and rational unless f is `ITSELF`.
    """

    f: ScalarFunction
    matrix: Matrix
    times: Matrix | None = None

    @property
    def shown(self) -> Matrix:
        return displayed(self.matrix)

    @property
    def is_tied(self) -> bool:
        """Whether it holds functions besides f, for which rational ones have to stand."""
        return any(holds(x, MatrixFunction) for x in (self.form, self.times) if x is not None)

    @property
    def form(self) -> Matrix:
        if self.times is not None:  # which stops a product from being turned round
            return without_wisharts(self.matrix)
        found = self_adjoint_form(self.matrix, is_rational=False)
        assert found is not None
        return found

    def __str__(self) -> str:
        if self.f != ITSELF:
            return str(MatrixFunction(self.f, self.shown))
        return str(self.shown if self.times is None else self.shown * displayed(self.times))


Terms = list[tuple[Statistic, Expr]]


def is_polynomial(matrix: Matrix) -> bool:
    return not (holds(matrix, Inverse) or holds(matrix, MatrixFunction))


def self_adjoint_form(matrix: Matrix, *, is_rational: bool = True) -> Matrix | None:
    """Return a self-adjoint expression with the same eigenvalues, apart from zeros.

    A product may be turned round, so S·X·X* and √S·X·X*·√S both give X*·S·X.
    """
    plain = without_wisharts(matrix)
    coefficient, rest = split_coefficient(plain)
    factors = list(rest.factors) if isinstance(rest, Product) else [rest]
    if len(factors) > 2 and factors[0] == factors[-1] and is_root(root := factors[0]):
        factors = [root.matrix, *factors[1:-1]]
    turned = [coefficient * multiply(*factors[k:], *factors[:k]) for k in range(len(factors))]
    others = () if is_rational else filter(is_self_adjoint, [*turned, plain])
    return next(chain(filter(_is_argument, turned), others), None)


def as_statistics(matrix: Matrix, *, in_pairs: bool = True) -> dict[Statistic, Expr]:
    """Return statistics and coefficients that add up to the random part of a trace.

    `in_pairs` lets a rational product beside fixed matrices be split into two factors.
    """
    found: dict[Statistic, Expr] = defaultdict(lambda: sympy.S.Zero)
    for outer, term in _random_terms(matrix):
        for statistic, coefficient in _of_term(term, in_pairs):
            found[statistic] += outer * coefficient
    return dict(found)


def are_tied(matrices: Sequence[Matrix]) -> bool:
    """Tell whether some term has functions in several places, or one inside another."""
    return any(x.is_tied for matrix in matrices for x in as_statistics(matrix))


def as_determinants(matrix: Matrix) -> dict[Statistic, Expr] | None:
    """Return the same with only Tr A and Tr log A, if each term is rational or a logarithm."""
    found: dict[Statistic, Expr] = defaultdict(lambda: sympy.S.Zero)
    for outer, term in _random_terms(matrix):
        if logarithms := _as_logarithms(term):
            for logarithm, sign in logarithms:
                found[logarithm] += sign * outer
        elif holds(term, MatrixFunction):
            return None
        else:
            for part, coefficient in _parts(term, term):
                found[Statistic(ITSELF, part)] += outer * coefficient
    return dict(found)


def _random_terms(matrix: Matrix) -> list[tuple[Expr, Matrix]]:
    outer, terms = split_terms(matrix)
    return [(outer * inner, own) for inner, own in map(split_coefficient, terms) if leaves(own)]


def _as_logarithms(term: Matrix) -> Terms:
    """Read Tr log A, or Tr log(c + A·B⁻¹) as Tr log(c·B + A) - Tr log B for a positive B."""
    if not (isinstance(term, MatrixFunction) and term.f == LOG):
        return []
    if _is_argument(term.matrix):
        return [(Statistic(LOG, term.matrix), sympy.S.One)]
    constant, rest = split_constant(term.matrix)
    scale, rest = split_coefficient(rest)
    for first, second in _splits(rest) if rest.shape == term.shape else ():
        if isinstance(second, Inverse) and second.shape == term.shape and has_ridge(second.matrix):
            pair = constant * second.matrix + scale * first, second.matrix
            if all(map(_is_argument, pair)):
                return [(Statistic(LOG, x), sympy.S(k)) for x, k in zip(pair, (1, -1), strict=True)]
    return []


def _of_term(term: Matrix, in_pairs: bool) -> Terms:
    one, is_rational = sympy.S.One, not holds(term, MatrixFunction)
    if logarithms := _as_logarithms(term):
        return logarithms
    if not (is_rational and holds(term, Inverse)):  # an inverse may be singular close by
        for node, formula in as_functions(term):
            if _is_argument(node) or (not is_rational and self_adjoint_form(node) is not None):
                return [(Statistic(ScalarFunction(formula), node), one)]
    if is_rational:  # beside fixed matrices, the pencil of the whole has much more to invert
        return (_as_pair(term) if in_pairs and fixed_parts(term) else None) or _as_whole(term)
    if found := _as_weighted(term):
        return found
    statistics = {} if (expanded := _multiplied_out(term)) is None else as_statistics(expanded)
    if statistics and not any(x.is_tied for x in statistics):
        return list(statistics.items())
    return _as_tied(gathered(term))


def _as_tied(term: Matrix) -> Terms:
    """Keep an outer function if there is one, since its poles would multiply the inner ones."""
    for node, formula in as_functions(term):
        if not _is_moebius(formula) and self_adjoint_form(node, is_rational=False) is not None:
            return [(Statistic(ScalarFunction(formula), node), sympy.S.One)]
    return _as_pair(term) or _as_whole(term)


def _is_moebius(formula: Expr) -> bool:
    parts = (x.as_poly(VARIABLE) for x in formula.as_numer_denom())
    return all(x is not None and x.degree() <= 1 for x in parts)


def _as_whole(term: Matrix) -> Terms:
    return [(Statistic(ITSELF, part), c) for part, c in _parts(term, term)]


def _splits(term: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
    """Yield the ways to turn a product round into two factors."""
    base, exponent = split_exponent(term)
    factors = list(base.factors) * exponent if isinstance(base, Product) else []
    for start, count in product(range(len(factors)), range(1, len(factors))):
        turned = factors[start:] + factors[:start]
        yield multiply(*turned[:count]), multiply(*turned[count:])


def _as_pair(term: Matrix) -> Terms | None:
    """Return Tr A·B for a self-adjoint A. Unlike A·B + B·A, it needs the pencil of A only once."""

    def cost(pair: tuple[Matrix, Matrix]) -> int:
        return 0 if is_self_adjoint(pair[1]) else len(str(pair[1]))

    pairs = (x for x in _splits(term) if not is_polynomial(x[0]) and is_self_adjoint(x[0]))
    if (best := min(pairs, key=cost, default=None)) is None:
        return None
    return [(Statistic(ITSELF, best[0], x), c) for x, c in _parts(best[1], term)]


def _as_weighted(term: Matrix) -> Terms | None:
    """Return Tr f(A)·B for a rational A and B."""
    for head, tail in _splits(term):
        for node, formula in () if holds(tail, MatrixFunction) else as_functions(head):
            if _is_argument(node):
                f = ScalarFunction(formula)
                return [(Statistic(f, node, x), c) for x, c in _parts(tail, term)]
    return None


def _parts(matrix: Matrix, term: Matrix) -> list[tuple[Matrix, Expr]]:
    """Split a factor into self-adjoint parts, as far as they count in the trace of a term."""
    if is_self_adjoint(matrix):
        return [(matrix, sympy.S.One)]
    found = [] if is_self_adjoint(sympy.I * matrix) else [(matrix + matrix.H, sympy.S.Half)]
    if term.H != term.T:  # else the trace is real
        found.append((sympy.I * (matrix.H - matrix), sympy.I / 2))
    return found


def _multiplied_out(term: Matrix) -> Matrix | None:
    """Distribute a product over its first sum that holds a function."""
    factors = term.factors if isinstance(term, Product) else ()
    for k, factor in enumerate(factors):
        if isinstance(factor, Sum) and holds(factor, MatrixFunction):
            return add(*(multiply(*factors[:k], x, *factors[k + 1 :]) for x in factor.terms))
    return None


def _is_argument(matrix: Matrix) -> bool:
    return bool(leaves(matrix)) and not holds(matrix, MatrixFunction) and is_self_adjoint(matrix)


def as_functions(matrix: Matrix) -> Iterator[tuple[Matrix, Expr]]:
    """Yield each part A with a real f such that matrix = f(A). The innermost comes first."""
    for node in walk(matrix):
        if node.shape == matrix.shape and leaves(node):
            formula = as_formula(matrix, node)
            if not formula.has(sympy.nan, sympy.I):
                yield node, formula


def as_formula(matrix: Matrix, argument: Matrix) -> Expr:
    """Return f with matrix = f(argument); it holds NaN if there is none."""
    offset, weights = _linear(argument)
    run = argument.factors if isinstance(argument, Product) else (argument,)

    def combine(node: Matrix, parts: list[Expr]) -> Expr:
        constant, own = _linear(node)
        if own.keys() == weights.keys():
            slopes = {sympy.cancel(own[x] / weights[x]) for x in own}
            if len(slopes) == 1:
                return constant + slopes.pop() * (VARIABLE - offset)
        if isinstance(node, Product):  # it may hold the argument as a run of factors
            parts, start = list(parts), 0
            while start < len(parts):
                if node.factors[start : (stop := start + len(run))] == run:
                    parts[start:stop], start = [VARIABLE, *[sympy.S.One] * (len(run) - 1)], stop - 1
                start += 1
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


def _linear(matrix: Matrix) -> tuple[Expr, dict[Matrix, Expr]]:
    """Return the multiple of the identity in a sum, and the coefficients of its other terms."""
    constant, rest = split_constant(matrix)
    outer, terms = split_terms(rest)
    return constant, {base: outer * c for c, base in map(split_coefficient, terms)}
