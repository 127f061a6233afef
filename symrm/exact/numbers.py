"""Whatever a user passes as a number becomes an exact SymPy expression here.

`to_sympy` is the one conversion. `as_exact` and its like add the checks on a parameter, and
exact/arrays.py gives the nearest floats of the same values.
"""

import operator
import sys
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

import mpmath
import numpy as np
import sympy
from flint import fmpq, fmpz
from sympy import Expr, Rational, Symbol

from symrm.errors import InputError, UnboundParameterError
from symrm.exact.constants import enclosure, is_proved_zero, settled
from symrm.exact.floats import binary_to_fraction, float_to_fraction
from symrm.exact.precise import PreciseReal
from symrm.exact.printing.long_numbers import shown
from symrm.exact.size_limits import DIGITS, Limit
from symrm.exact.symbols import RESERVED, n

# int, Fraction, Decimal, float, NumPy scalar, mpmath number, or SymPy number, constant or symbol.
ExactLike = Any

EXPONENT = Limit("number_exponent", 1_000_000, "power of ten of a number that is made exact")
_SIGN_BITS = 8  # a ball with any correct bits lies on one side of 0


def as_exact(
    value: ExactLike,
    name: str = "value",
    *,
    real: bool = True,
    allow_size: bool = False,
    allow_reserved: bool = False,
) -> Expr:
    """Return a parameter as a finite SymPy expression without floats.

    `name` is for messages. With ``allow_size`` the expression may hold ``rm.n``, and with
    ``allow_reserved`` a symbol of any name.
    """
    exact = to_sympy(value, name)
    if exact.is_Rational:
        return exact
    if hasattr(type(value), "_require_no_border"):  # a formula that symrm returned
        value._require_no_border(name)
    if exact.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo):
        raise InputError(f"{name} must be finite, but got {shown(value, str)}.")
    if real and exact.is_extended_real is False:
        raise InputError(f"{name} must be real, but got {shown(value, str)}.")
    for symbol in () if allow_reserved else exact.free_symbols:
        if symbol.name in RESERVED and not symbol.is_Dummy and not (allow_size and symbol == n):
            remedy = "Use rm.n itself" if allow_size and symbol.name == "n" else "Rename it"
            raise InputError(
                f"{name} holds a symbol named {symbol.name}, which symrm keeps for "
                f"{RESERVED[symbol.name]} (rm.{symbol.name}). {remedy}."
            )
    return exact


def to_sympy(value: ExactLike, name: str) -> Expr:
    """Return the number that a value stands for, exactly; NaN for a float that is not finite.

    Examples
    --------
    >>> to_sympy(np.float32(0.1), "x"), to_sympy(mpmath.mpf(2) ** -70, "x")
    (1/10, 1/1180591620717411303424)
    """
    if isinstance(value, sympy.Float):
        if value._prec == sys.float_info.mant_dig and value == (nearest := float(value)):
            return to_sympy(nearest, name)
        return _from_binary(value._mpf_, value._prec)
    if isinstance(value, Expr) and value.is_commutative:
        plain = value.as_expr()  # without the guard of a formula that symrm returned
        if plain.is_Atom:
            return plain
        return settled(plain.xreplace({f: to_sympy(f, name) for f in plain.atoms(sympy.Float)}))
    if isinstance(value, int | np.integer | fmpz) and not isinstance(value, bool):
        return sympy.Integer(int(value))
    if isinstance(value, Fraction | fmpq):
        return Rational.from_coprime_ints(int(value.numerator), int(value.denominator))
    if isinstance(value, float | np.floating):
        return to_sympy(float_to_fraction(value), name) if np.isfinite(value) else sympy.nan
    if isinstance(value, Decimal):
        EXPONENT.require(abs(value.adjusted()))
        return to_sympy(Fraction(value), name) if value.is_finite() else sympy.nan
    if isinstance(value, type(mpmath.pi)):
        return _mpmath_constant(value)
    if hasattr(value, "_mpf_") and hasattr(value, "context"):  # of mpmath.mp, or of a clone
        return _from_binary(value._mpf_, value.context.prec)
    if isinstance(value, complex | np.complexfloating) or hasattr(value, "_mpc_"):
        return to_sympy(value.real, name) + sympy.I * to_sympy(value.imag, name)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        refuse_masked(value, name)
        return to_sympy(np.asarray(value)[()], name)
    raise InputError(
        f"{name} must be a number or a SymPy expression, but got the {type(value).__name__} "
        f"{shown(value)}." + (" Text is not evaluated." if isinstance(value, str) else "")
    )


def _from_binary(raw: tuple[int, ...], precision: int) -> Expr:
    negative, mantissa, exponent, length = map(int, raw)
    if not mantissa:  # mpmath marks ±∞ and NaN by their exponents
        return sympy.nan if exponent else sympy.S.Zero
    EXPONENT.require(abs(exponent + length) * 3 // 10)
    fraction = binary_to_fraction(-mantissa if negative else mantissa, exponent, precision)
    return Rational.from_coprime_ints(fraction.numerator, fraction.denominator)


def _mpmath_constant(value: Any) -> Expr:
    known = {
        mpmath.pi.name: sympy.pi,
        mpmath.e.name: sympy.E,
        mpmath.euler.name: sympy.EulerGamma,
        mpmath.catalan.name: sympy.Catalan,
        mpmath.phi.name: (1 + sympy.sqrt(5)) / 2,
        mpmath.ln2.name: sympy.log(2),
        mpmath.ln10.name: sympy.log(10),
        mpmath.degree.name: sympy.pi / 180,
    }
    return known.get(value.name) or _from_binary(value._mpf_, value.context.prec)


def refuse_masked(values: Any, name: str) -> None:
    """Refuse a NumPy array with masked entries, which have no value."""
    # Looking at the class first spares the import of numpy.ma.
    if hasattr(type(values), "recordmask") and np.ma.is_masked(values):
        raise InputError(
            f"{name} has masked entries, which stand for no number. Leave them out, as "
            f".compressed() does, or give them values with .filled()."
        )


def sign(value: Expr) -> int | None:
    """Return the sign of a real expression, or None if it depends on a symbol's value."""
    if value.is_Rational:
        return (value.p > 0) - (value.p < 0)
    if value.args and value.is_number and not value.has(sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
        # SymPy's assumptions take far longer, and rest on digits that may have cancelled.
        ball = enclosure(value, _SIGN_BITS)
        if not ball.is_zero():
            return (1 if ball.real > 0 else -1) if ball.imag.contains(0) else None
        return 0 if (value.equals(0) if value.has(PreciseReal) else is_proved_zero(value)) else None
    if value.is_positive:
        return 1
    if value.is_negative:
        return -1
    return 0 if value.is_zero else None


def largest(*values: ExactLike) -> Expr:
    """Return ``sympy.Max`` of real values, which by itself fails on constants that nearly tie."""
    exact = list(map(sympy.S, values))
    if not all(value.is_number for value in exact) or any(x.has(PreciseReal) for x in exact):
        return sympy.Max(*exact)
    return settled(reduce(lambda a, b: b if sign(settled(b - a)) == 1 else a, exact))


def as_positive(value: ExactLike, name: str) -> Expr:
    """Like `as_exact`, but refuse what cannot be positive. A plain symbol passes."""
    exact = as_exact(value, name)
    if sign(exact) in (-1, 0) or (not exact.is_Rational and exact.is_nonpositive):
        raise InputError(f"{name} must be positive, but got {shown(value, str)}.")
    return exact


def as_nonnegative(value: ExactLike, name: str) -> Expr:
    """Like `as_exact`, but refuse what is negative. A plain symbol passes."""
    exact = as_exact(value, name)
    if sign(exact) == -1:
        raise InputError(f"{name} must not be negative, but got {shown(value, str)}.")
    return exact


def as_count(value: Any, name: str, *, minimum: int = 0) -> int:
    """Return a whole number that is at least `minimum`; 3.0 and 1e6 count as whole."""
    refuse_masked(value, name)
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value):
        raise InputError(f"{name} must be a whole number, but got {shown(value)}.")
    if (count := operator.index(value)) < minimum:
        raise InputError(f"{name} must be at least {minimum}, but got {shown(count)}.")
    return count


def as_digits(dps: Any) -> int:
    """Check a ``dps=`` argument."""
    digits = as_count(dps, "dps", minimum=1)
    DIGITS.require(digits)
    return digits


def as_generator(rng: Any) -> "np.random.Generator":
    """Check an ``rng=`` argument: a seed, a generator, or None for fresh entropy."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"rng must be a whole number from 0 up or a numpy.random.Generator, but got {rng!r}."
        ) from error


def as_substitution(
    values: Any, symbols: Iterable[Symbol], single: ExactLike = None
) -> dict[Symbol, Expr]:
    """Check the arguments of a ``subs`` method against the symbols that are there.

    They are a dict, a list of pairs, or one symbol and its `single` value.
    """
    try:
        values = dict(values if single is None else [(values, single)])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"subs needs a dict from symbols to values, but got {shown(values)}."
        ) from error
    present = set(symbols)
    names = {symbol.name for symbol in present}
    substitution = {}
    for key, value in values.items():
        if key in present:
            exact = substitution[key] = as_exact(value, str(key), real=False)
            if exact.is_number and (broken := sympy.failing_assumptions(exact, **key.assumptions0)):
                wrong = {fact: found for fact, found in broken.items() if found is not None}
                if wrong:
                    raise InputError(
                        f"{key} cannot be {shown(value, str)}: the symbol was declared with "
                        f"assumptions that this value breaks ({', '.join(sorted(wrong))})."
                    )
        elif not isinstance(key, Symbol) or key.name in names:
            raise InputError(
                f"The keys of subs must be the very symbols that were passed in, with the same "
                f"assumptions, but got {key!r}. The symbols here: "
                f"{', '.join(sorted(names)) or 'none'}."
            )
    return substitution


def require_numeric(symbols: Iterable[Symbol], action: str) -> None:
    """Refuse an action, named as the subject of a sentence, while there are symbols."""
    if names := sorted(map(str, symbols)):
        raise UnboundParameterError(
            f"{action} needs numeric parameters, but this still depends on {', '.join(names)}. "
            f"Give each a value first, as in .subs({{{names[0]}: 0.5}})."
        )


def to_fmpq(value: Rational) -> fmpq:
    return fmpq(value.p, value.q)


def from_fmpq(value: fmpq | fmpz) -> Rational:
    # FLINT keeps fractions reduced, and Python's gcd is slow on long ones.
    return Rational.from_coprime_ints(int(value.numerator), int(value.denominator))
