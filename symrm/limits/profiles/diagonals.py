"""The values of fixed diagonal matrices, and of functions of them, as profiles of the row alone."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.profiles.tabulated import Tabulated
from symrm.errors import InputError, UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.laws import Law
from symrm.limits.rewriting import holds, on_scalars
from symrm.matrices.blocks import Block
from symrm.matrices.expression import Entrywise, Matrix
from symrm.matrices.fixed import Deterministic, Diagonal, Fixed, fixed_letters, midpoints
from symrm.matrices.given import Given
from symrm.matrices.profiles.lines import ROW, as_fraction
from symrm.matrices.profiles.profile import Called, Profile, Steps, Surface, middles
from symrm.matrices.profiles.reading import as_surface
from symrm.numerics.functions.landmarks import on_floats
from symrm.numerics.functions.reading import as_formula, is_black_box, real_part


def is_diagonal(part: Matrix) -> bool:
    """Tell whether an expression in fixed matrices is plainly real and diagonal."""
    letters = fixed_letters(part)
    has_others = holds(part, Block) or holds(part, Entrywise)
    return not has_others and all(x.is_diagonal and not x.is_complex for x in letters)


def along_diagonal(part: Matrix) -> Profile:
    """Return the values of such an expression."""
    letters = fixed_letters(part)
    profiles = list(map(_of_letter, letters))
    if not part.children:
        return profiles[0]
    symbols = tuple(sympy.Dummy(real=True) for _ in letters)
    formula = on_scalars(part, {x.name: s for x, s in zip(letters, symbols, strict=True)})
    if all(isinstance(own, Steps) for own in profiles):
        return _on_steps(part, formula, dict(zip(symbols, profiles, strict=True)))
    if all(isinstance(own, Surface) or own.is_exact for own in profiles):
        return Surface(formula.xreplace(dict(zip(symbols, map(_formula, profiles), strict=True))))
    return Called(partial(_composed, on_floats(formula, symbols), profiles))


def _composed(function: Callable[..., Any], profiles: list[Profile], x: Any, y: Any) -> Any:
    return function(*(own.at(x, y) for own in profiles))


def _formula(profile: Any) -> Expr:
    if isinstance(profile, Surface):
        return profile.formula
    conditions = [*(sympy.Rational(cut) > ROW for cut in profile.cuts[0]), True]
    return sympy.Piecewise(*zip((row[0] for row in profile.values), conditions, strict=True))


def _on_steps(part: Matrix, formula: Expr, steps: dict[Any, Any]) -> Steps:
    ends = (*sorted({cut for own in steps.values() for cut in own.cuts[0]}), Fraction(1))
    positions = middles([Fraction(0), *ends])
    if all(own.is_exact for own in steps.values()):
        values = [
            formula.xreplace({s: x.branch(t, t) for s, x in steps.items()}) for t in positions
        ]
        if not any(x.is_real is False or x.has(sympy.nan) for x in values):
            return Steps(tuple((x,) for x in values), ends)
    else:
        t = np.array(positions, float)
        with np.errstate(all="ignore"):
            array = real_part(_composed(on_floats(formula, tuple(steps)), [*steps.values()], t, t))
        if np.isfinite(array).all():
            return Steps(Given(array[:, None], False), ends)
    raise InputError(f"{part} has entries that are infinite or not real.")


def _of_letter(letter: Deterministic) -> Profile:
    if isinstance(letter, Fixed):
        assert letter.entries is not None
        return Steps(Given(letter.entries.array[:, None], False))
    assert isinstance(letter, Diagonal)
    values: Any = letter.values
    if isinstance(values, Tabulated):
        return values
    if isinstance(values, Law) and not values.support():
        atoms = values.atoms()
        return _listed(tuple(atoms), tuple(atoms.values()), letter.name)
    if letter.is_listed:
        return _listed(values, letter.weights, letter.name)
    if letter.size.is_number:
        return Steps(Given(letter.at(midpoints(int(letter.size)))[:, None], False))
    if not isinstance(values, Law) and not is_black_box(
        formula := as_formula(values, ROW, letter.name)
    ):
        return as_surface(formula, f"The values of {letter.name}")
    own = Called(partial(_at, letter))
    try:
        _ = own.lines
    except UnsupportedError:
        raise UnsupportedError(
            f"Beside a variance profile, a diagonal matrix needs a list of values, a formula or a "
            f"smooth function, but {letter.name} has none. List its values, or write an Invariant "
            f"if it is in random position."
        ) from None
    return own


def _at(letter: Diagonal, x: Any, y: Any) -> Any:
    return letter.at(x.ravel()).reshape(x.shape)


def _listed(values: Any, weights: Any, name: str) -> Steps:
    is_data = isinstance(values, Given)
    table = Given(values.array[:, None], False) if is_data else tuple((x,) for x in values)
    if weights is None:
        return Steps(table)
    shares = sympy.Tuple(*getattr(weights, "array", weights))
    require_numeric(shares.free_symbols, f"Beside a variance profile, the weights of {name}")
    if not (is_data or all(share.is_Rational for share in shares)):
        table = Given(np.array(table, float), False)
    sums = list(accumulate(map(as_fraction, shares)))
    return Steps(table, tuple(end / sums[-1] for end in sums))
