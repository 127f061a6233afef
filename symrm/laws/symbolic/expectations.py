"""Expectations with symbols, in the law or in the function."""

from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.errors import InputError, NoMomentsError
from symrm.exact.formulas.cases import Sign, as_declared
from symrm.exact.formulas.formula import bare, guarded, meaning_of, restricted
from symrm.exact.formulas.opaque import Call
from symrm.exact.rings import factored
from symrm.laws.base import law_at
from symrm.laws.symbolic.logarithms import mean_logarithm
from symrm.laws.value import VARIABLE
from symrm.numerics.functions.reading import as_formula, is_black_box

FEW_ATOMS = 12  # a longer sum is no formula to read
_POINT = sympy.Dummy("w", real=True)


def symbolic_expectation(law: Any, f: Any) -> Expr | None:
    """Return ∫ f dμ for a rational function plus multiples of logarithms, if it has symbols."""
    try:
        formula = as_formula(f, VARIABLE, "expect")
    except InputError:
        return None
    if not law.free_symbols and not formula.free_symbols - {VARIABLE}:
        return None
    if (value := mean_over_atoms(law, formula)) is not None:
        allowed = law.allowed_values & as_declared(value.free_symbols, strictly=True)
        return restricted(guarded(value, value), allowed, "the declared signs, and a valid law")
    terms = [term.as_independent(VARIABLE, as_Add=False) for term in sympy.Add.make_args(formula)]
    logarithms = [(c, x.args[0]) for c, x in terms if isinstance(x, sympy.log)]
    rest = sympy.Add(*(c * x for c, x in terms if not isinstance(x, sympy.log)))
    if not all(x.is_rational_function(VARIABLE) for x in (rest, *(x for _, x in logarithms))):
        return None
    total = _mean_of_rational(law, rest)
    for coefficient, inner in logarithms:
        if (closed := mean_logarithm(image := _image(law, inner))) is None:
            return None
        inverse = _mean_of_rational(image, 1 / VARIABLE)
        value = guarded(closed(bare(inverse)), closed(meaning_of(inverse)))
        allowed = image.allowed_values & image.stays_nonnegative & Sign(meaning_of(inverse), ">")
        total += coefficient * restricted(value, allowed, "a positive argument of the logarithm")
    return total


def _mean_of_rational(law: Any, formula: Expr) -> Expr:
    """Where a pole lies in the support for some values, the formula holds for the others."""
    try:
        return _image(law, formula).moments(1)[0]
    except NoMomentsError:
        poles = sympy.Poly(sympy.denom(factored(formula)), VARIABLE).factor_list()[1]
        if any(factor.degree() > 1 for factor, _ in poles) or not poles:
            raise
    value, rest, allowed = sympy.S.Zero, formula, law.allowed_values
    transform, symbols = bare(law.stieltjes(_POINT)), {*law.free_symbols, *formula.free_symbols}
    own = tuple(sympy.ordered(symbols - {VARIABLE}))
    for factor, order in poles:
        # The principal part of g/(t − p)ᵏ is the Taylor term k − 1 of g(w)/(t − w) at w = p.
        pole = -factor.TC() / factor.LC()
        regular = factored(formula * (VARIABLE - pole) ** order).xreplace({VARIABLE: _POINT})
        own_value, part = (
            (regular * x).diff(_POINT, order - 1).subs(_POINT, pole) / sympy.factorial(order - 1)
            for x in (transform, 1 / (VARIABLE - _POINT))
        )
        value, rest = value + own_value, rest - part
        allowed &= Sign(Call.of(_is_outside, law, own, pole, at=own), ">")
    value += bare(_image(law, factored(rest)).moments(1)[0])
    return restricted(value, allowed, "poles outside the support")


def _is_outside(law: Any, symbols: tuple[Symbol, ...], point: Expr, *values: Expr) -> int:
    found: Any = law_at(law, dict(zip(symbols, values, strict=True)), closed=True)
    x = point.subs(dict(zip(symbols, values, strict=True)))
    if found is None or x in found.exact_atoms:
        return -1
    return -1 if x.is_real and any(a <= x <= b for a, b in found.support()) else 1


def mean_over_atoms(law: Any, formula: Expr) -> Expr | None:
    """Return Σ mass·f(position) over a few atoms, if the signs of the symbols make it real."""
    if formula.is_rational_function(VARIABLE) or is_black_box(formula):
        return None
    if len(points := getattr(law, "points", ())) not in range(1, FEW_ATOMS + 1):
        return None
    terms = [formula.xreplace({VARIABLE: x}) * law.exact_atoms[x] for x in points]
    return sympy.Add(*terms) if all(x.is_real for x in terms) else None


def _image(law: Any, formula: Expr) -> Any:
    return law.pushforward(sympy.Lambda(VARIABLE, formula))
