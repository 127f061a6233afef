"""The rules that give the trace of a function exactly: logarithms and pseudo-inverses."""

from contextlib import suppress
from functools import partial

import sympy
from sympy import Expr
from sympy.core.relational import Relational
from sympy.logic.boolalg import Boolean

from symrm.dyson.pencils.letters import in_basic_ensembles
from symrm.exact.formulas.cases import Cases, Sign, as_declared
from symrm.exact.formulas.formula import bare, exact_number, guarded, meaning_of
from symrm.exact.formulas.opaque import Opaque
from symrm.laws import Discrete
from symrm.laws.symbolic.expectations import FEW_ATOMS, mean_over_atoms
from symrm.laws.symbolic.logarithms import mean_logarithm
from symrm.laws.value import VARIABLE
from symrm.limits.existence import touches_zero
from symrm.limits.functions.forms import functions_in, gathered, is_function
from symrm.limits.functions.traces import FunctionTrace, function_trace
from symrm.limits.planner import LIMIT_TRACE, Keeps, Plan, Planner, Route, rewriting, rule, same_as
from symrm.limits.positivity import gram_factor, has_ridge, is_plainly_positive
from symrm.limits.rewriting import replaced, split_terms
from symrm.limits.traces.domain import is_invertible
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.matrices.ensembles import Invariant, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Product,
    add,
    is_root,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.expression.functions import LOG
from symrm.numerics.functions.reading import is_black_box

_HIGHEST_DEGREE = 6  # of a rational function that is written out with inverses
_RATIONAL = (
    "Away from 0 the function is rational. So it is written with inverses of its argument F·F*, "
    "or of F*·F, whichever has no kernel."
)


@rule(
    "z and the transform S are rational in one parameter, so the log-determinant, whose derivative "
    "is −S, is elementary. It holds where the inverse below exists."
)
def log_determinant(matrix: Matrix, planner: Planner) -> Route | None:
    coefficient, node = split_coefficient(matrix)
    if not is_function(node) or node.f != LOG or functions_in(node.matrix):
        return None
    law = planner.law(inner := node.matrix)
    is_positive = is_plainly_positive(inner) or has_ridge(inner) or not inner.free_symbols
    if isinstance(law, Discrete) or (formula := mean_logarithm(law)) is None:
        return None
    try:
        plan = planner.required(LIMIT_TRACE, inner.inv())
    except UnboundedInverseError:
        return None

    def combine(inverse: Expr) -> Expr:
        held = partial(function_trace, matrix, frozenset(), planner)
        if inverse.has(Opaque) and not inner.free_symbols:
            return held()
        value = coefficient * formula(bare(inverse))
        if not matrix.free_symbols:
            return exact_number(value)
        # A symbol may be given another sign than it was declared with, or make the inverse fail.
        signs = (Sign(x, "<" if x.is_negative else ">") for x in inner.free_symbols)
        exists = sympy.true if has_ridge(inner) else is_invertible(inner)
        if exists is None or any(isinstance(x, Inverse) for x in walk(inner)):
            exists = Sign(meaning_of(inverse), ">")
        holds = sympy.And(*signs, exists)
        holds &= sympy.true if is_positive else law.stays_nonnegative
        return guarded(value, Cases(coefficient * formula(meaning_of(inverse)), holds, held()))

    return Route(combine, [plan])


@rule("The determinant of a product is the product of the determinants.")
def log_determinant_of_product(matrix: Matrix, planner: Planner) -> Route | None:
    coefficient, node = split_coefficient(matrix)
    if not is_function(node) or node.f != LOG or functions_in(node.matrix):
        return None
    scale, product = split_coefficient(node.matrix)
    if not isinstance(product, Product) or not (scale.is_number and scale.is_positive):
        return None
    powers: dict[Matrix, Expr] = {}
    for base, power in map(split_exponent, product.factors):
        while isinstance(base, Inverse) or is_root(base):
            base, power = base.matrix, sympy.S(power) / (-1 if isinstance(base, Inverse) else 2)
        if base.shape != product.shape or not is_plainly_positive(base):
            return None
        powers[base] = powers.get(base, 0) + power
    if not all(powers.values()):
        return None
    plans = [planner.first(_CLOSED, LIMIT_TRACE, base.log()) for base in powers]
    if any(x is None or isinstance(x.answer, FunctionTrace) for x in plans):
        return None

    def combine(*values: Expr) -> Expr:
        terms = (power * x for power, x in zip(powers.values(), values, strict=True))
        return coefficient * sum(terms, sympy.log(scale))

    return Route(combine, [x for x in plans if x is not None])


@rule("Each log-determinant in the sum has a closed form.")
def sum_of_log_determinants(matrix: Matrix, planner: Planner) -> Route | None:
    coefficient, terms = split_terms(matrix)
    with_functions = [x for x in terms if functions_in(x)]
    if len(terms) < 2 or not with_functions:
        return None
    plans = []
    for term in with_functions:
        plan = planner.first((*_CLOSED, log_determinant_of_product), LIMIT_TRACE, term)
        if plan is None:
            return None
        plans.append(plan)
    try:
        plans += [planner.required(LIMIT_TRACE, x) for x in terms if x not in with_functions]
    except UnboundedInverseError:
        return None
    if any(isinstance(x.answer, FunctionTrace) for x in plans):
        return None  # one value sees how much its terms cancel
    return Route(lambda *values: coefficient * sum(values), plans)


@rule("It is a function of a matrix with few eigenvalues, and is averaged over them.")
def sum_over_atoms(matrix: Matrix, planner: Planner) -> Route | None:
    count = len(functions_in(matrix))
    # With symbols, two functions may cancel at values where neither exists.
    if not count or len(leaves(matrix)) != 1 or (count > 1 and matrix.free_symbols):
        return None
    coefficient, node = split_coefficient(gathered(matrix))
    if not is_function(node) or is_black_box(node.f.formula):
        return None
    law = planner.law(node.matrix)
    if not isinstance(law, Discrete) or len(law.points) > FEW_ATOMS:
        return None
    if matrix.free_symbols:
        value = mean_over_atoms(law, coefficient * node.f.formula)
        if value is None or value.free_symbols != matrix.free_symbols:  # as 0**r is just 0
            return None
        holds = law.allowed_values & as_declared(matrix.free_symbols, strictly=True)
        held = function_trace(matrix, frozenset(), planner)
        return Route(lambda: guarded(value, Cases(value, holds, held)))
    atoms = law.pushforward(sympy.Lambda(VARIABLE, node.f.formula)).exact_atoms.items()
    return Route(lambda: exact_number(coefficient * sympy.Add(*(x * mass for x, mass in atoms))))


_CLOSED = log_determinant, sum_over_atoms


def _away_from_zero(formula: Expr) -> Expr | None:
    """Return the rational function of low degree that a formula is for t ≠ 0, if it is one."""
    tests = [x for x in formula.atoms(sympy.Eq, sympy.Ne) if x.has(VARIABLE)]
    if not all(((x.lhs - x.rhs) / VARIABLE).is_nonzero for x in tests):
        return None
    plain = formula.xreplace({x: sympy.S(isinstance(x, sympy.Ne)) for x in tests})
    powers = (x.exp for x in plain.atoms(sympy.Pow) if x.has(VARIABLE))
    if not plain.is_rational_function(VARIABLE) or any(abs(k) > _HIGHEST_DEGREE for k in powers):
        return None
    degree = max(sympy.degree(x, VARIABLE) for x in sympy.cancel(plain).as_numer_denom())
    return plain if degree <= _HIGHEST_DEGREE else None


def rational_at(formula: Expr, matrix: Matrix) -> Matrix:
    """Return a rational function of a matrix, with one inverse for each factor below the line."""
    constant, factors = sympy.factor(formula).as_independent(VARIABLE, as_Add=False)
    result = constant * matrix**0
    for factor in sympy.Mul.make_args(factors):
        base, power = factor.as_base_exp()
        terms = sympy.Poly(base, VARIABLE).terms()
        result *= add(*(c * matrix**k for (k,), c in terms)) ** power
    return result


def _cases(node: MatrixFunction, matrix: Matrix) -> list[tuple[Matrix | None, Matrix]]:
    """Return rational forms of a matrix, each with what must be invertible for it to hold.

    With A = F·F* and B = F*·F, g(A) is g(0) + F·h(B)·F*, where h(t) = (g(t) − g(0))/t.
    """
    if (plain := _away_from_zero(node.f.formula)) is None:
        return []
    direct = replaced(matrix, {node: rational_at(plain, node.matrix)})
    if plain == node.f.formula and plain.xreplace({VARIABLE: 0}).is_finite:
        return [(None, direct)]
    found: list[tuple[Matrix | None, Matrix]] = [(node.matrix, direct)]
    base, at_zero = in_basic_ensembles(node.matrix), node.f.on_exact(sympy.S.Zero)
    factor = gram_factor(base, lambda x: x.sqrt() if is_plainly_positive(x) else None)
    if factor is not None and not factor.is_square and at_zero.is_finite:
        other = factor.H * factor
        whole = at_zero + factor * rational_at((plain - at_zero) / VARIABLE, other) * factor.H
        marked = MatrixFunction(node.f, base)
        found.append((other, replaced(in_basic_ensembles(matrix), {marked: whole})))
    return found


def _has_moving_atoms(matrix: Matrix) -> bool:
    """One that reaches 0 shows as a pole of an inverse, but A·A⁺ cancels that pole."""
    return any(isinstance(x, Invariant) and x.law.moving_atoms() for x in leaves(matrix).values())


@rule(_RATIONAL)
def rational_function(matrix: Matrix, planner: Planner) -> Route | None:
    nodes = functions_in(matrix)
    if not nodes or any(_away_from_zero(x.f.formula) is None for x in nodes):
        return None
    if not (nodes := functions_in(whole := gathered(matrix))):
        return same_as(planner.plan(LIMIT_TRACE, whole))
    plans: list[tuple[Boolean, Plan[Expr]]] = []
    for inverted, form in _cases(nodes[0], whole):
        if inverted is None or not inverted.free_symbols:
            holds = sympy.S(inverted is None or not touches_zero(inverted, planner))
        elif _has_moving_atoms(inverted) or (holds := is_invertible(inverted)) is None:
            continue
        with suppress(UnboundedInverseError):
            if holds is sympy.true:
                return same_as(planner.required(LIMIT_TRACE, form))
            if holds is not sympy.false:
                plans.append((holds, planner.required(LIMIT_TRACE, form)))

    def combine(*values: Expr) -> Expr:
        meaning = held = function_trace(matrix, frozenset(), planner)
        pairs = [(value, holds) for value, (holds, _) in zip(values, plans, strict=True)]
        for value, holds in reversed(pairs):
            meaning = Cases(meaning_of(value), holds, meaning)
        shown = [(bare(value), holds.replace(Sign, _comparison)) for value, holds in pairs]
        return guarded(sympy.Piecewise(*shown, (held, True)), meaning)

    return Route(combine, [plan for _, plan in plans]) if plans else None


@rewriting(_RATIONAL, keeps=Keeps.FIRST_ORDER)
def rational_form_of_function(matrix: Matrix, planner: Planner) -> Matrix:
    """The same for a law, whose symbols must have values."""
    if matrix.free_symbols or not functions_in(matrix):
        return matrix
    for node in functions_in(whole := gathered(matrix)):
        for inverted, form in _cases(node, whole):
            if inverted is None or not touches_zero(inverted, planner):
                return form
    return matrix


def _comparison(margin: Expr, relation: sympy.core.symbol.Str) -> Boolean:
    top, bottom = margin.as_numer_denom()
    return Relational(top if bottom.is_positive else margin, 0, relation.name)
