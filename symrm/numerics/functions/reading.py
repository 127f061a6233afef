"""A user's real function of one variable, as a formula that may hold other symbols."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Symbol
from sympy.core.function import AppliedUndef
from sympy.utilities.lambdify import implemented_function

from symrm.errors import InputError
from symrm.exact.numbers import to_sympy
from symrm.exact.printing.long_numbers import shown
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.landmarks import on_floats
from symrm.numerics.functions.tracing import as_number, is_condition, traced

# Points of all ordinary sizes, at which a traced formula is compared with its callable.
_PROBES = np.outer([-1, 1], np.geomspace(1.1e-3, 1.3e3, 16)).ravel()
_AGREEMENT = 1e-6  # the two may round differently; another function differs by far more
_REAL = 1e-13  # an imaginary part below this share of the value is rounding


def as_formula(f: Any, variable: Symbol, caller: str) -> Expr:
    """Return f(variable), without floats. A callable with no formula stays a black box in it.

    Examples
    --------
    >>> as_formula(lambda x: np.exp(-0.5 * x) * (x > 1), sympy.Symbol("t", real=True), "f")
    Piecewise((exp(-t/2), t > 1), (0, True))
    """
    if isinstance(f, sympy.Lambda) and len(f.variables) == 1:
        formula = as_number(f(variable))
    elif is_condition(f) or (isinstance(f, Expr) and not isinstance(f, sympy.Lambda)):
        if len(f.free_symbols) > 1:
            raise InputError(f"{f} has several symbols; pass a function, such as lambda t: t + c.")
        formula = as_number(f).xreplace(dict.fromkeys(f.free_symbols, variable))
    elif callable(f):
        formula = _of_callable(f, variable)
    else:
        raise InputError(f"{caller} needs a function or a SymPy expression, but got {shown(f)}.")
    unknown = [x for x in formula.atoms(AppliedUndef, sympy.DiracDelta) if not hasattr(x, "_imp_")]
    if unknown or formula.has(sympy.I):
        found = formula.xreplace({variable: Symbol("t")})
        raise InputError(f"{caller} needs a function with real values, but got {found}.")
    exact = to_sympy(formula, "The function")
    return sympy.piecewise_fold(exact) if exact.has(sympy.Piecewise) else exact


def composed(outer: Expr, inner: Expr, variable: Symbol) -> Expr:
    """Return outer(inner), case by case, so that no case is evaluated where it does not hold."""
    whole = sympy.piecewise_fold(inner) if inner.has(sympy.Piecewise) else inner
    if isinstance(whole, sympy.Piecewise):
        return sympy.Piecewise(*((composed(outer, x, variable), holds) for x, holds in whole.args))
    return outer.xreplace({variable: inner})


def is_black_box(formula: Expr) -> bool:
    """Tell whether a part of a formula is known only by its values in floats."""
    return bool(formula.atoms(AppliedUndef))


def real_values(formula: Expr, variable: Symbol, points: FloatArray) -> FloatArray:
    """Return a formula at each point of an array; NaN where it has no real value."""
    with np.errstate(all="ignore"):
        return real_part(np.broadcast_to(on_floats(formula, variable)(points), np.shape(points)))


def real_part(values: Any) -> FloatArray:
    """Return an array as floats, with NaN for what is not real."""
    is_real = np.abs(np.imag(values)) <= _REAL * np.abs(values)
    return np.where(is_real, np.real(values), np.nan).astype(float)


def _of_callable(f: Callable[[Any], Any], variable: Symbol) -> Expr:
    if (formula := traced(f, variable, symbols=True)) is None:
        with suppress(Exception):  # users' code may fail in any way on a symbol
            if isinstance(value := as_number(f(variable)), Expr) and value.free_symbols:
                return value
    elif formula.free_symbols - {variable}:  # it has no numbers to compare with
        return formula
    else:
        own, found = _called(f, _PROBES), real_values(formula, variable, _PROBES)
        with np.errstate(all="ignore"):
            differs = np.abs(own - found) > _AGREEMENT * (np.abs(own) + _AGREEMENT)
        if not differs.any():
            return formula
    return _black_box(f)(variable)


@lru_cache(maxsize=64)  # so that one callable is one function
def _black_box(f: Callable[[Any], Any]) -> Any:
    name = getattr(f, "__name__", "")
    # The printer of code would take the name of a function that it knows for that function.
    return implemented_function(f"{name}_" if name.isidentifier() else "f", partial(_called, f))


def _called(f: Callable[[Any], Any], points: Any) -> FloatArray:
    def at(point: float) -> complex:
        try:
            value = f(point)
            return complex(bool(value) if is_condition(value) else value)
        except (ValueError, ArithmeticError):  # as math.log raises at 0
            return np.nan
        except (TypeError, AttributeError) as error:  # it wants an array, as x.astype does
            raise InputError(
                f"A function must give one number for a number, but raised: {error}. With symbols "
                f"in it, write it with SymPy's functions."
            ) from error

    with np.errstate(all="ignore"):
        return real_part(np.vectorize(at, [complex])(np.asarray(points, float)))
