"""Exact values put into a formula: its cases are decided, and a 0/0 becomes its limit."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import sympy
from flint import acb, arb
from mpmath import libmp
from sympy import Dummy, Expr, Symbol
from sympy.logic.boolalg import Boolean, BooleanFunction

from symrm.exact.formulas.cases import (
    BRANCHING,
    Cases,
    DomainError,
    PoleError,
    Refusal,
    Sign,
    Unassumed,
    as_declared,
    as_shown,
    branches,
    comparison,
    first_branching,
    like,
    within,
)
from symrm.exact.formulas.enclosures import FAR, sign_at, value_at
from symrm.exact.formulas.opaque import Call, Opaque
from symrm.exact.formulas.removable import NO_LIMIT, limit_at
from symrm.exact.numbers import from_fmpq
from symrm.exact.precise import ComputedReal
from symrm.exact.rings import Ring
from symrm.exact.state import current_bits

Values = Mapping[Symbol, Expr]

_LARGEST_EXPANDED = 1000  # past this, a power or a factorial is left as written
_LONGEST_GAMMA = 4  # past this, SymPy writes an incomplete gamma function as a long sum
_EXAMPLES = (sympy.Rational(1, 101), sympy.Integer(101))  # a small value and a large one
_BETA = sympy.betainc_regularized
_GAMMAS = (sympy.gamma, sympy.loggamma, sympy.lowergamma, sympy.uppergamma)


class _Singular(Exception):
    """A denominator vanishes."""


def substitute(formula: Expr, values: Values) -> Expr:
    """Put exact values in, all at once, or raise `DomainError`.

    Examples
    --------
    >>> a, b = sympy.symbols("a b")
    >>> substitute((sympy.sqrt(a) - sympy.sqrt(b)) / (a - b), {a: b})
    1/(2*sqrt(b))
    """
    try:
        result = _directly(formula, values)
    except _Singular:
        result = _through_limits(formula, values)
    if isinstance(result, Refusal):
        raise result.error()
    return result


def only_in(meaning: Any, symbols: set[Symbol]) -> Any:
    """Take other symbols, on which the value does not depend, out of the conditions.

    A condition counts as met if an example shows that some values of those symbols meet it.
    """
    if meaning.free_symbols <= symbols or not meaning.args:
        return meaning
    if not isinstance(meaning, Cases):
        return meaning.func(*(only_in(part, symbols) for part in meaning.args))
    formula, condition, otherwise = meaning.args

    def for_some(part: Boolean) -> Boolean:
        others, found = part.free_symbols - symbols, sympy.false
        for size in _EXAMPLES:
            if found is not sympy.true:
                found |= _decided(part, {s: -size if s.is_nonpositive else size for s in others})
        return found

    if not otherwise.free_symbols <= symbols:
        otherwise = Refusal("needs values of the signs that it was derived for")
    known = sympy.And(*map(for_some, sympy.And.make_args(condition)))
    return Cases(only_in(formula, symbols), known, otherwise)


def is_singular(formula: Expr, values: Values) -> bool:
    """Tell whether these values take a limit."""
    with suppress(_Singular):
        _directly(formula, values)
        return False
    return True


def _directly(formula: Expr, values: Values) -> Expr:
    if any(value.is_infinite for value in values.values()):
        raise _Singular
    return _put(formula, values)


def _put(node: Expr, values: Values) -> Expr:
    if node.is_Symbol or values.keys().isdisjoint(node.free_symbols):
        return values.get(node, node)
    if isinstance(node, BRANCHING):
        found = []
        for value, condition in branches(node):
            if (when := _decided(condition, values)) is not sympy.false:
                found.append((_put(value, values), when))
            if when is sympy.true:
                break
        return like(node, found)
    if any(isinstance(x, sympy.Lambda) or not isinstance(x, Expr) for x in node.args):
        return _finite(node.xreplace(values))  # it binds symbols of its own
    arguments = [_put(argument, values) for argument in node.args]
    if refusals := [x for x in arguments if isinstance(x, Refusal)]:
        return refusals[0]
    if node.is_Pow and arguments[1].is_negative and _vanishes(arguments[0]):
        raise _Singular
    # A factor that vanishes with a trace's own symbol may hide its pole, at some values of others.
    if node.is_Mul and 0 in arguments and any(map(_may_be_infinite, node.args, arguments)):
        return NO_LIMIT
    if _is_huge(node.func, arguments):
        kept = node.func(*arguments, **({} if node.func is _BETA else {"evaluate": False}))
        return Unexpanded(kept) if kept.is_number else kept
    result = _binomial_sum(*arguments) if node.func is _BETA else node.func(*arguments)
    return (
        result.result() if isinstance(result, Call) and not result.free_symbols else _finite(result)
    )


def _may_be_infinite(before: Expr, after: Expr) -> bool:
    changed = after.atoms(Opaque) - before.atoms(Opaque)
    return any(part.free_symbols and not isinstance(part, Call) for part in changed)


def _finite(value: Expr) -> Expr:
    if value is sympy.nan or value is sympy.zoo:
        raise _Singular
    return value


def _vanishes(value: Expr) -> bool:
    if value.has(Unassumed) and not value.has(*BRANCHING):
        value = as_shown(value)
    if value.is_Mul or (value.is_Pow and value.exp.is_positive):
        return any(map(_vanishes, value.args if value.is_Mul else [value.base]))
    if not value.is_Add or value.has(Opaque, *BRANCHING):
        return bool(value == 0)
    return sign_at(value) == 0 if value.is_number else not Ring([value]).fraction(value)[0]


def _decided(condition: Boolean, values: Values) -> Boolean:
    """Put values into a condition."""
    if values.keys().isdisjoint(condition.free_symbols):
        return condition
    if isinstance(condition, sympy.And | sympy.Or):
        parts = []
        for part in sorted(condition.args, key=lambda x: x.has(Call)):
            parts.append(_decided(part, values))
            if parts[-1] is condition.zero:
                break
        return condition.func(*parts)
    if isinstance(condition, BooleanFunction):
        return condition.func(*(_decided(part, values) for part in condition.args))
    margin, signs = comparison(condition)
    finite = {s: from_fmpq(FAR) * sympy.sign(x) if x.is_infinite else x for s, x in values.items()}
    try:
        if all(finite.get(symbol, symbol).is_number for symbol in margin.free_symbols):
            given = {symbol: finite[symbol] for symbol in margin.free_symbols}
            with suppress(PoleError):
                return sympy.S(sign_at(margin, given) in signs)
            beside = {symbol: x + from_fmpq(1 / FAR) for symbol, x in given.items()}
            return sympy.S(sign_at(margin, beside) in signs)
        if isinstance(condition, Sign):
            margin = substitute(margin, finite)
            return Sign(sympy.S.Zero if _vanishes(margin) else margin, condition.args[1])
        return condition.func(*(substitute(side, finite) for side in condition.args))
    except DomainError:  # as in SymPy, what has no value meets no condition
        return sympy.false


def _through_limits(formula: Expr, values: Values) -> Expr:
    """Put the values in one at a time, each as a limit if need be."""
    is_finite = not any(x.is_infinite for x in values.values())
    is_number = is_finite and all(values.get(s, s).is_number for s in formula.free_symbols)
    if is_number:  # this refuses a limit that depends on the direction
        value_at(formula, values, 53)
    fresh = {symbol: Dummy(**symbol.assumptions0) for symbol in values}
    result = _put(formula, fresh)
    for symbol in sorted(values, key=lambda s: (values[s] == 0, sympy.default_sort_key(s))):
        try:
            result = _directly(result, {fresh[symbol]: values[symbol]})
        except _Singular:
            result = _by_cases(result, fresh[symbol], values[symbol])
    if is_number and isinstance(result, Refusal):
        if isinstance(ball := value_at(formula, values, 53), acb):
            return NO_LIMIT
        given = tuple(values.items())
        return sympy.S.Zero if ball.is_zero() else ComputedReal(_enclosure, formula, given)
    return result


def _enclosure(formula: Expr, values: tuple[tuple[Symbol, Expr], ...]) -> arb:
    return value_at(formula, dict(values), current_bits())


def _by_cases(formula: Expr, symbol: Symbol, value: Expr) -> Expr:
    """Take the limit in each case of a formula."""
    if isinstance(formula, Refusal):
        return formula
    if (node := first_branching(formula)) is None:
        with suppress(_Singular):
            return _directly(formula, {symbol: value})
        is_below = value == -sympy.oo or (value == 0 and symbol.is_nonpositive)
        limit = limit_at(as_shown(formula), symbol, value, -1 if is_below else 1)
        return within(limit, as_declared(limit.free_symbols), "values with the declared signs")
    found = []
    for option, condition in branches(node):
        if (when := _decided(condition, {symbol: value})) is not sympy.false:
            case = option if isinstance(option, Refusal) else formula.xreplace({node: option})
            found.append((_by_cases(case, symbol, value), when))
        if when is sympy.true:
            break
    return like(node, found)


def as_number(ball: Any, bits: int) -> Expr:
    """Return a ball as a SymPy float of this precision, or as a complex sum of two."""
    if not ball.is_finite():
        return sympy.S(float(ball))

    def rounded(part: arb) -> Expr:
        if part.contains(0):
            return sympy.S.Zero
        mantissa, exponent = map(int, part.mid().man_exp())
        return sympy.Float._new(libmp.from_man_exp(mantissa, exponent, bits, "n"), bits)

    return rounded(ball.real) + sympy.I * rounded(ball.imag)


class Unexpanded(sympy.UnevaluatedExpr):
    """A number such as Γ(500001), which evaluates without its million digits being written."""

    is_commutative = True
    is_real = True

    def _eval_evalf(self, prec: int) -> Expr:
        return as_number(value_at(self, {}, prec + 4), prec)


def _is_huge(function: Any, arguments: list[Expr]) -> bool:
    if function is _BETA:
        return bool((total := arguments[0] + arguments[1]).is_number and total > _LARGEST_EXPANDED)
    if (
        function is sympy.Pow
        and arguments[0].is_number
        and arguments[0] not in (0, 1, -1, sympy.pi)
    ):
        return bool(arguments[1].is_Rational and abs(arguments[1]) > _LARGEST_EXPANDED)
    largest = _LARGEST_EXPANDED if function is sympy.gamma else _LONGEST_GAMMA
    return function in _GAMMAS and bool(arguments[0].is_Rational and arguments[0] > largest)


def _binomial_sum(a: Expr, b: Expr, low: Expr, high: Expr) -> Expr:
    """Write the incomplete beta function as the finite sum that it is for whole a and b."""
    if not (a.is_Integer and b.is_Integer):
        return _BETA(a, b, low, high)
    count = int(a + b - 1)
    terms = range(int(a), count + 1)
    return sympy.Add(*(math.comb(count, k) * high**k * (1 - high) ** (count - k) for k in terms))
