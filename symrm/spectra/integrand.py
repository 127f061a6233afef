"""The function of an expectation, as a user passes it: a formula, a condition or a callable."""

import math
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Rational
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from symrm.errors import InputError, SymrmError
from symrm.exact.arrays import as_numbers
from symrm.exact.formulas.formula import Formula, guarded, holds_guard, meaning_of
from symrm.exact.numbers import require_numeric, to_sympy
from symrm.exact.printing.long_numbers import shown
from symrm.exact.state import mpmath_digits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.functions.landmarks import Landmarks, landmarks, on_floats
from symrm.numerics.functions.tracing import as_number, is_condition, traced

VARIABLE = sympy.Dummy("t", real=True)
_STEP = sympy.Dummy("step", positive=True)
_BESIDE = Rational(1, 10**100)  # a condition that holds this near an atom holds right up to it
_SPARE_DIGITS = 60  # for constants that a callable computes, beyond twice the digits wanted
_TYPED_DIGITS = 12  # a float with more digits was rounded from another number, such as π
_PROBES = 32  # points at which a traced formula is compared with its callable
_AGREEMENT = 1e-6  # the two may round differently; another function differs by far more
_NOISE = 1e-9  # of the largest value: where terms cancel, as in (1 − cos t)/t², they differ more
_WITHOUT_CLOSED_FORM = "An expectation without a closed form"


class Integrand:
    """A function of one variable, with its `formula` in `VARIABLE` if that is known."""

    def __init__(self, f: Any, digits: int | None = None) -> None:
        if isinstance(f, sympy.Lambda) and len(f.variables) == 1:
            require_numeric(f.free_symbols, _WITHOUT_CLOSED_FORM)
            f = f.expr
        f = f.as_expr() if isinstance(f, sympy.Poly) else f
        self.is_callable = not (is_condition(f) or isinstance(f, Expr))
        self.formula: Expr | None
        if not self.is_callable:
            self.formula = _in_variable(as_number(f))
            self.function = _on_floats(self.formula)
        elif callable(f):
            with mpmath_digits(2 * (digits or 0) + _SPARE_DIGITS):
                self.formula, self.function = traced(f, VARIABLE, symbols=True), f
            if self.formula is not None:
                require_numeric(self.formula.free_symbols - {VARIABLE}, _WITHOUT_CLOSED_FORM)
        else:
            raise InputError(f"expect needs a function or a SymPy expression, but got {shown(f)}.")
        self._takes_arrays, self._gives_expressions = True, False

    def __call__(self, x: FloatArray) -> ComplexArray:
        """Return the values on a flat array: NaN where there is none."""
        if not self.is_callable and self.formula is not None and self.formula.is_number:
            return np.full(x.shape, as_numbers(self.formula, "The function"))
        if self._takes_arrays:
            try:
                values = self.function(x.copy())
                values = values.filled(math.nan) if hasattr(values, "recordmask") else values
                if np.shape(values) == x.shape:
                    return as_numbers(values, "The value of the function")
            except (TypeError, ValueError, AttributeError, IndexError):
                pass
            self._takes_arrays = False  # it was written for one number at a time
        values = as_numbers([self._at(point) for point in x], "The value of the function")
        if values.shape != x.shape:
            raise InputError("The function must return one number for each point.")
        return values

    def _at(self, point: np.float64) -> Any:
        try:
            value = self.function(point)
        except SymrmError:
            raise
        except (ValueError, ArithmeticError):  # as math.log raises at 0
            return math.nan
        self._gives_expressions |= isinstance(value, Expr)
        return value

    @property
    def has_rounded_constants(self) -> bool:
        """Whether a callable computes with floats such as ``np.pi``, which have no more digits."""
        floats = (
            self.formula.atoms(sympy.Float) if self.is_callable and self.formula is not None else ()
        )
        exact = (to_sympy(x, "f") for x in floats if x._prec <= sys.float_info.mant_dig)
        return any(len(str(abs(x.p)).rstrip("0")) > _TYPED_DIGITS for x in exact)

    def landmarks(self, grid: FloatArray) -> Landmarks:
        """Return where the function may change abruptly, given a sorted grid on the support.

        A traced formula is dropped here, unless it gives the callable's values.
        """
        if self.formula is not None:
            found = landmarks(self.formula, VARIABLE, grid)
            inside = found.points[(grid[0] < found.points) & (found.points < grid[-1])]
            # Between two landmarks, since at a jump the two may round to different sides.
            probes = np.append(_some(grid), _some(inside[:-1] / 2 + inside[1:] / 2))
            # A constant may be what the code returns for anything that it does not know.
            found.is_complete &= not (self.is_callable and self.formula.is_number)
            if not self.is_callable or self._agrees(self.formula, probes):
                if self._gives_expressions:  # SymPy takes milliseconds for each point
                    self.function, self._takes_arrays = _on_floats(self.formula), True
                return found
        self.formula = None
        return Landmarks(is_complete=False)

    def _agrees(self, formula: Expr, probes: FloatArray) -> bool:
        with np.errstate(all="ignore"):
            own, found = self(probes), _on_floats(formula)(probes)
            size = np.abs(own).max(initial=0, where=np.isfinite(own))
            return not (np.abs(own - found) > _AGREEMENT * np.abs(own) + _NOISE * size).any()

    @property
    def exact_formula(self) -> Expr | None:
        """The formula, without floats."""
        return None if self.formula is None else _without_floats(self.formula)


def _some(points: FloatArray) -> FloatArray:
    return points[:: max(1, len(points) // _PROBES)]


def _in_variable(formula: Expr) -> Expr:
    if len(formula.free_symbols) > 1 or isinstance(formula, sympy.Lambda):
        raise InputError(f"expect needs an expression in one symbol, but got {formula}.")
    if any(not hasattr(x, "_imp_") for x in formula.atoms(AppliedUndef, sympy.DiracDelta)):
        raise InputError(f"expect needs a function with a value at each point, but got {formula}.")
    formula = formula.xreplace(dict.fromkeys(formula.free_symbols, VARIABLE))
    return formula if formula.has(sympy.Float) else _without_floats(formula)


def _without_floats(formula: Expr) -> Expr:
    plain = to_sympy(formula, "The function")
    return guarded(plain, meaning_of(formula)) if holds_guard(formula) else plain


def _on_floats(formula: Expr) -> Callable[[Any], Any]:
    if holds_guard(formula):  # a result of symrm's, such as a trace, evaluates itself
        return sympy.lambdify(VARIABLE, guarded(formula), "math", docstring_limit=0)
    return on_floats(formula, VARIABLE)


@lru_cache(maxsize=64)
def value_at_atom(formula: Expr | None, position: Expr, sides: tuple[int, ...]) -> Expr:
    """Return a formula's value or, for want of one, its limit from the sides where the law lives.

    Examples
    --------
    >>> value_at_atom(VARIABLE * sympy.log(VARIABLE), sympy.S.Zero, (1,))
    0
    """
    if isinstance(formula, Formula):  # it takes its own limits, and refuses outside its domain
        if _is_finite(value := formula.subs(VARIABLE, position)):
            return value
    elif formula is not None:
        if _is_finite(value := _attempt(lambda: formula.subs(VARIABLE, position))):
            return value
        limits = {_attempt(lambda s=side: _limit(formula, position, s)) for side in sides}
        if len(limits) == 1 and _is_finite(value := limits.pop()):
            return value
    remedy = "If it has a limit there, pass it as a SymPy expression."
    raise InputError(
        f"The function is not finite at {float(position):g}, where the law has an atom"
        + (f". {remedy}" if formula is None else ", and has no finite limit there.")
    )


def _limit(formula: Expr, position: Expr, side: int) -> Expr:
    beside = {VARIABLE: position + side * _BESIDE}
    branch = formula.xreplace({c: c.xreplace(beside) for c in formula.atoms(Relational)})
    return sympy.limit(branch.xreplace({VARIABLE: position + side * _STEP}), _STEP, 0, "+")


def _attempt(compute: Callable[..., Expr]) -> Expr:
    try:
        return compute()
    except (ValueError, TypeError, NotImplementedError, sympy.PoleError):  # SymPy gives up
        return sympy.nan


def _is_finite(value: Expr) -> bool:
    undefined = sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds, sympy.Limit
    return bool(value.is_number and not value.has(*undefined))
