"""Unknown moments and cumulants as SymPy functions: E(t1*t2), phi(a*b*a), kappa(t1, t2)."""

from numbers import Integral
from typing import Any

import sympy
from sympy import Expr


def unknown_cumulant(*variables: Any) -> Expr:
    return _scalar("kappa", *map(_as_argument, variables))


def unknown_moment(*variables: Any, kind: str) -> Expr:
    factors = list(map(_as_argument, variables))
    if kind == "classical":
        return _scalar("E", sympy.Mul(*factors))
    in_order = (sympy.Symbol(str(f), commutative=False) if f.is_commutative else f for f in factors)
    return _scalar("phi", sympy.Mul(*in_order))


def _scalar(name: str, *arguments: Expr) -> Expr:
    """Apply a function whose value commutes, even if its arguments do not."""
    if all(argument.is_commutative for argument in arguments):
        return sympy.Function(name)(*arguments)
    return sympy.Function(name, commutative=True)(*arguments)


def _as_argument(variable: Any) -> Expr:
    if isinstance(variable, Integral):
        return sympy.Symbol(f"t{variable}")
    return variable if isinstance(variable, Expr) else sympy.Symbol(str(variable))
