"""Integrals of a user's function against a law, to any number of digits."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, pairwise
from typing import Any

import mpmath
import numpy as np
import sympy
from flint import acb, arb
from sympy import Expr, Rational
from sympy.core.relational import Relational

from symrm.errors import AccuracyError, InputError
from symrm.exact.balls import bits_for, to_arb, to_mpc, to_mpf
from symrm.exact.numbers import as_digits, as_exact
from symrm.exact.roots import in_order
from symrm.exact.state import current_bits, mpmath_digits, working_bits
from symrm.laws.base import LawBase
from symrm.laws.symbolic.regions import zeros_of
from symrm.spectra.density_integrals import density_integrals
from symrm.spectra.digits import INTEGRAL_DIGITS
from symrm.spectra.expectation import as_function
from symrm.spectra.spectrum import Point


def precise_expectation(law: LawBase, f: Any, dps: Any) -> Any:
    digits = as_digits(dps)
    INTEGRAL_DIGITS.require(digits)
    spectrum = law.spectrum
    law.require_digits()
    f = f.expr if isinstance(f, sympy.Lambda) else f
    if isinstance(f, Expr):
        f = f.xreplace({number: as_exact(number) for number in f.atoms(sympy.Float)})
    function, kinks = _on_balls(f), _kinks(f)
    pieces = [
        piece
        for stretch in spectrum.stretches()
        for piece in _pieces(law, stretch.left.point, stretch.right.point, kinks)
    ]
    wanted = bits_for(digits)
    for bits in wanted + 24, 2 * wanted + 64:
        with working_bits(bits + 24):
            terms = [function(to_arb(x)) * to_arb(mass) for x, mass in law.exact_atoms.items()]
            if not all(term.is_finite() for term in terms):
                raise InputError("The function is not finite at a point where the law has an atom.")
            parts = [(term, abs(term)) for term in terms]
            parts += [
                p for piece in pieces for p in density_integrals(spectrum, function, *piece, bits)
            ]
            total = sum((value for value, _ in parts), acb(0))
            noise = sum((size for _, size in parts), arb(0)) / 2 ** (bits - 8)
            if abs(total) > noise * 2**wanted:
                break
    else:  # it cancels to twice the digits
        if abs(total) > noise:
            raise AccuracyError("The expectation is too small beside that of |f| for these digits.")
        total = acb(0)
    return to_mpc(total, digits) if abs(total.imag) > noise else to_mpf(total.real, digits)


def _on_balls(f: Any) -> Callable[[arb], acb]:
    if isinstance(f, np.ufunc):
        f = getattr(mpmath, f.__name__.replace("arc", "a"), f)
    function = as_function(f, "mpmath")

    def at(x: arb) -> acb:
        digits = math.ceil(current_bits() * math.log10(2))
        with mpmath_digits(digits):
            try:
                value = function(mpmath.mpf(to_mpf(x, digits)))
            except ZeroDivisionError:
                return acb("nan")
            except (TypeError, AttributeError) as error:
                raise _in_floats() from error
            if isinstance(value, float | complex) and value != np.round(value, 6):
                raise _in_floats()
            return acb(+mpmath.mpmathify(value.item() if isinstance(value, np.generic) else value))

    return at


def _in_floats() -> InputError:
    return InputError(
        "With dps=, expect needs a function that takes and returns mpmath numbers, but this one "
        "works in floats. Write it with mpmath's functions, or as a SymPy expression."
    )


def _kinks(f: Any) -> list[Expr]:
    """Return the points at which an expression may not be smooth; for a callable, just 0."""
    if not (isinstance(f, Expr) and f.free_symbols):
        return [sympy.S.Zero]
    walls = [g.args[0] for g in f.atoms(sympy.Abs, sympy.sign, sympy.Heaviside, sympy.log)]
    walls += [p.base for p in f.atoms(sympy.Pow) if not (p.exp.is_Integer and p.exp > 0)]
    for comparison in f.atoms(Relational, sympy.Max, sympy.Min):
        walls += [a - b for a, b in combinations(comparison.args, 2)]
    return zeros_of(walls, *f.free_symbols)


def _pieces(
    law: LawBase, left: Point, right: Point, kinks: list[Expr]
) -> Iterator[tuple[Point, Point, float]]:
    """Cut a stretch at the kinks and around the law's middle; each piece comes with a scale."""
    width = 0.0
    if not (left.is_finite and right.is_finite):
        centre, width = law.table.centre_and_width
        kinks = in_order({*kinks, *(Rational(centre + k * width) for k in (-2, 2))})
    inside = [p for p in map(Point, kinks) if left.floats[0] < p.floats[0] < right.floats[0]]
    for low, high in pairwise([left, *inside, right]):
        yield low, high, width
