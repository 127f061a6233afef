"""Formulas in symbolic sizes that hold only from some size on."""

from collections.abc import Iterable
from typing import Any

import sympy
from sympy import Expr
from sympy.printing.precedence import PRECEDENCE

from symrm.errors import InputError
from symrm.exact.symbols import n


class Provided(Expr):
    """A formula with the condition on the sizes under which it holds.

    Values that meet the condition give the formula's value, and others an error. Algebra such as
    ``doit``, ``expand`` and ``simplify`` goes on with the bare formula.

    Examples
    --------
    >>> value = Provided(3 / rm.n**2, rm.n >= 3)
    >>> value, value.subs(rm.n, 4), value.doit()
    (3/n**2 if n >= 3, 3/16, 3/n**2)
    """

    is_commutative = True
    precedence = PRECEDENCE["Lambda"]

    def __new__(cls, formula: Any, condition: Any) -> Any:
        if condition == sympy.false:
            raise InputError(
                "This formula holds only under its condition, and these values do not meet it. "
                "Give the matrices whole-number sizes, as in size=2: then the result is the exact "
                "value, or says that the moment is infinite."
            )
        formula = sympy.S(formula)
        return formula if condition == sympy.true else super().__new__(cls, formula, condition)

    def doit(self, **hints: Any) -> Expr:
        return self.args[0].doit(**hints)

    _eval_simplify = _eval_expand_basic = doit

    def getO(self) -> Expr | None:
        return self.args[0].getO()

    def removeO(self) -> Expr:
        return Provided(self.args[0].removeO(), self.args[1])

    def coeff(self, *arguments: Any, **options: Any) -> Expr:
        return Provided(self.args[0].coeff(*arguments, **options), self.args[1])

    def as_numer_denom(self) -> tuple[Expr, Expr]:
        top, bottom = self.args[0].as_numer_denom()
        return Provided(top, self.args[1]), bottom

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return Provided(self.args[0].diff(symbol), self.args[1])

    def _eval_nseries(self, *arguments: Any, **options: Any) -> Expr:
        return self.args[0]._eval_nseries(*arguments, **options)

    def _eval_as_leading_term(self, *arguments: Any, **options: Any) -> Expr:
        return self.args[0].as_leading_term(*arguments, **options)

    def _sympystr(self, printer: Any) -> str:
        return " if ".join(map(printer._print, self.args))

    def _latex(self, printer: Any) -> str:
        return r"\left({} \text{{ if }} {}\right)".format(*map(printer._print, self.args))

    def _pythoncode(self, printer: Any) -> str:
        return str(printer._print(sympy.Piecewise(self.args, (sympy.nan, True))))

    _numpycode = _mpmathcode = _lambdacode = _pythoncode


def provided(formula: Expr, conditions: Iterable[Any]) -> Expr:
    """Return a formula with the strongest of its conditions from `at_least`."""
    bounds: dict[Expr, Expr] = {}
    for size, least in (c.args for c in conditions if c != sympy.true):
        bounds[size] = max(least, bounds.get(size, least))
    return Provided(formula, sympy.And(*(size >= least for size, least in bounds.items())))


def for_large_n(formula: Expr, conditions: Iterable[Any]) -> Expr:
    """Return a formula with what is left of the conditions from `at_least` as n grows."""
    left = []
    for condition in conditions:
        if not condition.has(n):
            left.append(condition)
            continue
        # Sizes and ratios are positive, so only a difference of them can fail to grow.
        slope = sympy.factor(condition.lhs.diff(n))
        gap = sympy.Mul(*(part for part in sympy.Mul.make_args(slope) if not _is_ratio(part)))
        larger, smaller = sympy.S.Zero, sympy.S.Zero
        for term in sympy.Add.make_args(gap.expand()):
            is_negative = term.could_extract_minus_sign()
            larger, smaller = (larger, smaller - term) if is_negative else (larger + term, smaller)
        left.append(smaller < larger if smaller else sympy.true)
    return Provided(formula, sympy.And(*left))


def _is_ratio(factor: Expr) -> bool:
    return bool(factor.as_base_exp()[0].is_Symbol)


def at_least(size: Expr, least: int) -> Any:
    """Return size ≥ least, solved for its symbol if it has only one."""
    if len(size.free_symbols) == 1:
        (symbol,) = size.free_symbols
        slope = size.diff(symbol)
        if slope.is_Rational and slope > 0:
            bound = (least - size.subs(symbol, 0)) / slope
            return sympy.true if symbol == n and bound <= 1 else symbol >= bound
    return sympy.factor_terms(size) >= least
