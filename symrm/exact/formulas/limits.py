"""Limits and series of formulas whose behaviour depends on the values of their other symbols.

As the ridge falls to 0, tr (W + λ)⁻¹ is finite for γ < 1 and goes like 1/λ for γ > 1. SymPy finds
one power for all values, and takes a coefficient for nonzero unless it cancels in form. So it is
given neither choice: a limit waits for the other values, and sums are tested for cancellation.

`sympy.limit` asks the whole expression for its ``leadterm``, and that is where this module answers.
A trace that is asked as a part of something else refuses, so no other path gives a number.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import sympy
from sympy import Dummy, Expr, Rational, Symbol

from symrm.errors import InputError, UnboundParameterError, UnsupportedError
from symrm.exact.formulas.cases import POLE, Refusal, as_shown
from symrm.exact.formulas.enclosures import value_at
from symrm.exact.formulas.opaque import Deferred, Opaque
from symrm.exact.formulas.removable import limit_at
from symrm.exact.numbers import as_exact
from symrm.exact.rings import factors_of

# A part cancels if this relative change of the leading coefficients moves it by that much.
_NUDGE, _SENSITIVE = Rational(1, 10**13), 1e-3
_SPARE_TERMS = (0, 2, 6)  # of a Taylor polynomial, for when the formula divides by a small part


class Asymptotic(Opaque):
    """A function without a closed form that can tell how it behaves near a point."""

    def leading_term(self, x: Symbol) -> tuple[Expr, Rational, Rational]:
        """Return c, k and a negligible x, if this goes like c·x^k. x > 0 is the only symbol."""
        raise NotImplementedError

    def _eval_as_leading_term(self, x: Symbol, logx: Any = None, cdir: Any = 0) -> Expr:
        raise UnsupportedError(
            "A limit or a series needs a trace, or a formula made from traces by +, -, *, / and "
            "**, but here one stands in something else. Take that of the trace first."
        )


def moving_parts(formula: Expr, x: Symbol) -> list[Asymptotic]:
    """Return the functions without a closed form that depend on x."""
    return list(sympy.ordered(part for part in formula.atoms(Asymptotic) if part.has(x)))


def needs_care(formula: Expr, x: Symbol) -> bool:
    """Tell whether SymPy could get the limit at x = 0 wrong."""
    return bool(moving_parts(formula, x) or _critical_factors(formula, x))


def _critical_factors(formula: Expr, x: Symbol) -> set[Expr]:
    """Return the γ − 1 of each root such as √((γ − 1)² + x), which becomes an absolute value."""
    roots = (p.base for p in formula.atoms(sympy.Pow) if p.base.has(x) and not p.exp.is_integer)
    radicands = [base.xreplace({x: sympy.S.Zero}) for base in roots if base.is_polynomial(x)]
    return {
        factor
        for radicand in radicands
        if radicand.free_symbols and not radicand.has(Opaque)
        for factor, power in factors_of(radicand)[1]
        if power > 1 and not (factor.is_nonnegative or factor.is_nonpositive)
    }


def limit_asked_for(formula: Expr, x: Symbol, options: Mapping[str, Any]) -> Expr:
    """Answer the ``leadterm`` of `sympy.limit`, which gives a side and no ``logx``."""
    if options.keys() != {"cdir"} or options["cdir"] not in (1, -1):
        raise InputError("The leading term of a trace is not available. Use limit or series.")
    t = Dummy("epsilon", positive=True)
    try:
        return _limit(formula.subs(x, options["cdir"] * t), t)
    except InputError as error:  # SymPy would take a ValueError as a reason to try something else
        raise UnsupportedError(str(error)) from error


def _limit(formula: Expr, t: Symbol) -> Expr:
    """Return the limit as t falls to 0. It may hold `Cases`."""
    plain = formula.as_expr()
    others = plain.free_symbols - {t}
    if not needs_care(plain, t):
        return sympy.limit(plain, t, 0)
    if not others:
        return _by_leading_terms(plain, t)
    found = None if plain.has(Opaque) else _by_cases(plain, t)
    return WaitingLimit.of((formula, t), others) if found is None else found


def _by_cases(formula: Expr, t: Symbol) -> Expr | None:
    """Return the limit of a closed form on both sides of its critical value, and at it."""
    (factor, *others), found = _critical_factors(formula, t), limit_at(formula, t, sympy.S.Zero)
    if others or isinstance(found, Refusal) or found.has(POLE):
        return None
    symbol, *others = factor.free_symbols
    if others or not (slope := factor.diff(symbol)).is_number:
        return None
    value = (symbol - factor / slope).expand()
    critical = sympy.limit(formula.xreplace({symbol: value}), t, 0)
    if as_shown(found).xreplace({symbol: value}) == critical:
        return found
    cases = found.args if isinstance(found, sympy.Piecewise) else [(found, True)]
    return sympy.Piecewise((critical, sympy.Eq(symbol, value)), *cases)


class WaitingLimit(Deferred):
    """A limit that is taken once the other symbols have values."""

    @staticmethod
    def _at(subject: tuple[Expr, Symbol], values: dict[Symbol, Expr]) -> Expr:
        formula, t = subject
        exact = {symbol: as_exact(value, str(symbol)) for symbol, value in values.items()}
        formula = formula.subs(exact, simultaneous=True)
        return sympy.limit(formula, t, 0) if formula.free_symbols - {t} else _limit(formula, t)

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        formula, t = self.subject
        return sympy.limit(formula.diff(symbol), t, 0)

    def _eval_is_meromorphic(self, x: Symbol, a: Any) -> bool:
        return True  # which sends `sympy.limit` to the refusal below

    def _eval_as_leading_term(self, x: Symbol, logx: Any = None, cdir: Any = 0) -> Expr:
        raise UnsupportedError(
            f"A limit or a series of a limit is not supported, since it can jump at any value of "
            f"{x}. Give {x} values close to the point."
        )

    def _eval_nseries(self, x: Symbol, *arguments: Any, **options: Any) -> Expr:
        return self._eval_as_leading_term(x)

    def _sympystr(self, printer: Any) -> str:
        return "limit({}, {} → 0)".format(*map(printer._print, self._shown()))

    def _latex(self, printer: Any) -> str:
        return r"\lim_{{{1} \to 0}} \left({0}\right)".format(*map(printer._print, self._shown()))

    def _shown(self) -> tuple[Expr, Symbol]:
        formula, t = self.subject
        name = Symbol("epsilon" + "'" * any(s.name == t.name for s in self.args[1:]), positive=True)
        return formula.as_expr().xreplace({t: name}), name


def _by_leading_terms(formula: Expr, t: Symbol) -> Expr:
    """Put c·t^k for each trace, which is enough unless leading terms cancel."""
    model, coefficients, tiny = _modelled(formula, t)
    _refuse_cancellation(sympy.preorder_traversal(model), coefficients, {t: tiny})
    return sympy.limit(model, t, 0).xreplace(coefficients)


def _modelled(formula: Expr, t: Symbol) -> tuple[Expr, dict[Symbol, Expr], Rational]:
    """Return a formula with c·t^k for each trace, the value of each c, and a negligible t."""
    terms, coefficients, tiny = {}, dict[Symbol, Expr](), sympy.S.One
    for part in moving_parts(formula, t):
        value, power, negligible = part.leading_term(t)
        number, tiny = complex(value), min(tiny, negligible)
        signs = {} if number.imag else {"positive" if number.real > 0 else "negative": True}
        terms[part] = (symbol := Dummy(**signs)) * t**power if value != 0 else value
        coefficients |= {symbol: value} if value != 0 else {}
    return formula.xreplace(terms), coefficients, tiny


def _refuse_cancellation(
    parts: Iterable[Any], coefficients: Mapping[Symbol, Expr], point: Mapping[Symbol, Expr]
) -> None:
    """Refuse parts of a formula that hang on the last digits of the traces in them."""
    rounded = {c: as_exact(value.evalf(17), real=False) for c, value in coefficients.items()}
    # Unequal changes, since equal ones would leave a quotient of two traces alone.
    nudged = {c: x * (1 + _NUDGE * (k + 1) ** 2) for k, (c, x) in enumerate(rounded.items())}
    for part in parts:
        if isinstance(part, Expr) and part.args and part.has(*coefficients):
            try:
                first, second = (value_at(part, {**x, **point}, 30) for x in (rounded, nudged))
                is_stable = abs(first - second) < _SENSITIVE * abs(first)
            except InputError:  # a pole
                is_stable = False
            if not is_stable:
                raise UnsupportedError(
                    "A limit needs the leading term of each sum, but those of the traces in one "
                    "cancel. Write that sum as the trace of one matrix."
                )


def series_of(formula: Expr, x: Symbol, point: Expr, order: int, side: str) -> Expr:
    """Return the series of a formula, from a Taylor polynomial and a remainder for each trace."""
    t, sign = Dummy(positive=True), int(f"{side}1")
    if formula.has(sympy.Piecewise) and point.is_finite:  # only the case on this side counts
        formula = formula.xreplace({x: point + sign * t}).xreplace({t: sign * (x - point)})
    parts = moving_parts(formula, x)
    for spare in _SPARE_TERMS:
        known = {part: part.series(x, point, order + spare, side).removeO() for part in parts}
        rests = {part: Dummy() for part in parts}
        if parts and not spare and formula.free_symbols == {x}:
            _refuse_vanishing_divisors(formula.xreplace({x: point + sign * t}), t)
        model = formula.xreplace(
            {part: known[part] + rests[part] * (x - point) ** (order + spare) for part in parts}
        )
        if not (found := model.series(x, point, order, side)).has(*rests.values()):
            # A coefficient refuses the values at which its trace has no series.
            waiting = (part for part in parts if part.free_symbols - {x})
            if not all(found.has(*known[part].atoms(Opaque)) for part in waiting):
                raise UnboundParameterError(
                    "The order of this formula depends on its other symbols. Give them values, "
                    "or ask for more terms."
                )
            return found
    raise UnsupportedError("This series needs too many terms of the traces in it.")


def _refuse_vanishing_divisors(formula: Expr, t: Symbol) -> None:
    """Sums may cancel in a series, but not where SymPy divides by their first term."""
    model, coefficients, tiny = _modelled(formula, t)
    inner = [
        node.args[0]
        for node in model.atoms(sympy.Pow, sympy.Function)
        if not (node.is_Pow and node.exp.is_Integer and node.exp > 0)
    ]
    nodes = (node for part in inner for node in sympy.preorder_traversal(part))
    _refuse_cancellation(nodes, coefficients, {t: tiny})
