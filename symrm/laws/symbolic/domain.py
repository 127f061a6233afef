"""The formulas of a law as users get them: right at any allowed values, and refused at others."""

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.errors import NoMomentsError
from symrm.exact.formulas.cases import Sign, Unassumed, as_shown, within
from symrm.exact.formulas.enclosures import value_at
from symrm.exact.formulas.formula import guarded, meaning_of, restricted, where_nonzero
from symrm.exact.formulas.opaque import Call
from symrm.exact.state import working_bits
from symrm.exact.symbols import z
from symrm.laws.base import LawBase, law_at

_AGREEING_BITS = 40  # two branches of a formula differ by far more, away from where they meet


def _need(law: LawBase) -> str:
    return f"parameters that {type(law).__name__ if len(repr(law)) > 80 else repr(law)} can have"


def of_parameters(law: LawBase, value: Any) -> Any:
    """Guard a formula in the law's symbols, such as an edge, or each in a list of them."""
    if not law.free_symbols:
        return value
    need, values = _need(law), value if isinstance(value, list) else [value]
    found = [restricted(formula, law.allowed_values, need) for formula in values]
    return found if isinstance(value, list) else found[0]


def of_atoms(law: LawBase) -> dict[Expr, Expr]:
    """Guard the masses, which were found for atoms of the parts in general position."""
    atoms = law.exact_atoms
    ties = law.ties() if atoms and law.free_symbols else set()
    advice = "elsewhere, use subs on the law itself"
    return {x: of_parameters(law, where_nonzero(mass, ties, advice)) for x, mass in atoms.items()}


def at_point(
    law: LawBase,
    formula: Expr,
    point: Expr,
    *,
    tidy: Callable[[Expr], Expr] = lambda shown: shown,
    is_real: bool = False,
) -> Expr:
    """Put a symbolic point into a formula in z. What is shown may use its declared sign."""
    exact = meaning_of(point)
    meaning = formula.xreplace({z: Unassumed(exact)})
    if is_real:
        meaning = within(meaning, Sign(exact, "real"), "a real point")
    meaning = within(meaning, law.allowed_values, _need(law))
    return guarded(tidy(as_shown(formula).xreplace({z: point.as_expr()})), meaning)


def of_moments(law: LawBase, values: list[Expr], method: str) -> list[Expr]:
    """Guard what a method such as `exact_moments` gave.

    Moments that are no polynomials come from inverses. These can diverge, or change their branch,
    while the law is still a law, so the law itself confirms each value.
    """
    if not law.free_symbols:
        return values
    symbols = tuple(sympy.ordered(law.free_symbols))
    if law.allowed_values.has(Call):
        values = [
            value
            if value.is_polynomial()
            else restricted(
                value,
                Sign(Call.of(_is_confirmed, law, method, order, value, symbols, at=symbols), ">"),
                "values at which the moments are finite, and on the side of the spectrum that it "
                "was derived for",
            )
            for order, value in enumerate(values, 1)
        ]
    return list(of_parameters(law, values))


def _is_confirmed(
    law: LawBase, method: str, order: int, formula: Expr, symbols: tuple[Symbol, ...], *at: Expr
) -> int:
    values = dict(zip(symbols, at, strict=True))
    if (example := law_at(law, values, closed=True)) is None:
        return 0
    try:
        wanted = getattr(example, method)(order)[-1]
    except NoMomentsError:
        return 0
    own, found = value_at(formula.as_expr(), values, 53), value_at(wanted, {}, 53)
    with working_bits(53):
        return int(abs(own - found) * 2**_AGREEING_BITS <= abs(found))
