"""Results that were computed exactly from inexact constants, shown as the floats that they are."""

from typing import Any

import sympy
from sympy import Expr

from symrm.exact.formulas.formula import Formula, guarded, meaning_of
from symrm.exact.symbols import S

_SHORT = 10**6  # a fraction with longer parts came from a float, and not from the model


def in_floats(value: Any) -> Any:
    """Turn a number into a SymPy float; likewise those of a list, or the long ones of a formula.

    Examples
    --------
    >>> in_floats([sympy.pi * S**2, sympy.S.Half])
    [3.14159265358979*S**2, 0.500000000000000]
    """
    if isinstance(value, list):
        return [*map(in_floats, value)]
    if value.is_number:
        return value.evalf()
    shown = long_in_floats(value)
    return guarded(shown, meaning_of(value)) if isinstance(value, Formula) else shown


def long_in_floats(value: Any) -> Any:
    """The same, but a short fraction stays exact: an exponent, say, or an atom at a ridge."""
    if isinstance(value, Expr) and value.is_number:
        is_short = value.is_Rational and max(abs(value.p), value.q) <= _SHORT
        return value if is_short else value.evalf()
    parts = tuple(map(long_in_floats, value.args))
    return value if parts == value.args else value.func(*parts)


def polynomial_in_floats(polynomial: Expr) -> Expr:
    """The same for an equation, whose long denominators were cleared."""
    last = sympy.Poly(polynomial, *sympy.ordered(polynomial.free_symbols)).coeffs()[-1]
    return sympy.collect(in_floats(sympy.expand(polynomial / abs(last))), S)
