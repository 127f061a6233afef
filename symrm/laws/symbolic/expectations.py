"""Expectations with symbols, in the law or in the function."""

from typing import Any

import sympy
from sympy import Expr

from symrm.errors import InputError
from symrm.exact.formulas.formula import bare, guarded, meaning_of, restricted
from symrm.laws.symbolic.logarithms import mean_logarithm
from symrm.laws.value import VARIABLE
from symrm.numerics.functions.reading import as_formula


def symbolic_expectation(law: Any, f: Any) -> Expr | None:
    """Return ∫ f dμ for a rational function plus multiples of logarithms, if it has symbols."""
    try:
        formula = as_formula(f, VARIABLE, "expect")
    except InputError:
        return None
    if not law.free_symbols and not formula.free_symbols - {VARIABLE}:
        return None
    terms = [term.as_independent(VARIABLE, as_Add=False) for term in sympy.Add.make_args(formula)]
    logarithms = [(c, x.args[0]) for c, x in terms if isinstance(x, sympy.log)]
    rest = sympy.Add(*(c * x for c, x in terms if not isinstance(x, sympy.log)))
    if not all(x.is_rational_function(VARIABLE) for x in (rest, *(x for _, x in logarithms))):
        return None
    total = _image(law, rest).moments(1)[0]
    for coefficient, inner in logarithms:
        if (closed := mean_logarithm(image := _image(law, inner))) is None:
            return None
        inverse = _image(image, 1 / VARIABLE).moments(1)[0]
        value = guarded(closed(bare(inverse)), closed(meaning_of(inverse)))
        allowed = image.allowed_values & image.stays_nonnegative
        total += coefficient * restricted(value, allowed, "a positive argument of the logarithm")
    return total


def _image(law: Any, formula: Expr) -> Any:
    return law.pushforward(sympy.Lambda(VARIABLE, formula))
