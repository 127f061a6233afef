"""The door: whatever a user passes as a parameter becomes an exact SymPy expression here."""

import math
import operator
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np
import sympy
from flint import fmpq, fmpz
from sympy import Expr, Rational, Symbol

from symrm.errors import InputError, UnboundParameterError
from symrm.exact.size_limits import DIGITS
from symrm.exact.symbols import RESERVED, n

# int, Fraction, Decimal, float, NumPy scalar, mpmath number, or SymPy number, constant or symbol.
ExactLike = Any


def float_to_fraction(value: float | np.floating[Any]) -> Fraction:
    """Return the decimal that a float prints as, or the simple fraction that it stands for.

    Examples
    --------
    >>> float_to_fraction(0.1), float_to_fraction(1 / 3)
    (Fraction(1, 10), Fraction(1, 3))
    """
    decimal = Decimal(str(value))
    printed = Fraction(decimal)
    if len(decimal.as_tuple().digits) >= 15:
        simple = printed.limit_denominator(10**6)
        if float(simple) == value:
            return simple
    return printed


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
    exact = _convert(value, name)
    if exact.is_Rational:
        return exact
    if exact.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo):
        raise InputError(f"{name} must be finite, but got {value}.")
    if real and exact.is_extended_real is False:
        raise InputError(f"{name} must be real, but got {value}.")
    for symbol in () if allow_reserved else exact.free_symbols:
        if symbol.name in RESERVED and not symbol.is_Dummy and not (allow_size and symbol == n):
            remedy = "Use rm.n itself" if allow_size and symbol.name == "n" else "Rename it"
            raise InputError(
                f"{name} holds a symbol named {symbol.name}, which symrm keeps for "
                f"{RESERVED[symbol.name]} (rm.{symbol.name}). {remedy}."
            )
    return exact


def _convert(value: ExactLike, name: str) -> Expr:
    if isinstance(value, sympy.Float):
        return _convert(mpmath.mp.make_mpf(value._mpf_), name)
    if isinstance(value, Expr) and value.is_commutative:
        if value.is_Atom:
            return value
        return value.xreplace({f: _convert(f, name) for f in value.atoms(sympy.Float)})
    if isinstance(value, int | np.integer | fmpz) and not isinstance(value, bool):
        return sympy.Integer(int(value))
    if isinstance(value, Fraction | fmpq):
        return Rational(int(value.numerator), int(value.denominator))
    if isinstance(value, float | np.floating):
        return _convert(float_to_fraction(value), name) if math.isfinite(value) else sympy.nan
    if isinstance(value, Decimal):
        return _convert(Fraction(value), name) if value.is_finite() else sympy.nan
    if isinstance(value, mpmath.mpf):
        return _from_mpf(value, name)
    if isinstance(value, type(mpmath.pi)):
        return (
            sympy.pi
            if value is mpmath.pi
            else sympy.E
            if value is mpmath.e
            else _from_mpf(+value, name)
        )
    if isinstance(value, complex | np.complexfloating | mpmath.mpc):
        return _convert(value.real, name) + sympy.I * _convert(value.imag, name)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _convert(value[()], name)
    raise InputError(
        f"{name} must be a number or a SymPy expression, but got the {type(value).__name__} "
        f"{repr(value)[:80]}." + (" Text is not evaluated." if isinstance(value, str) else "")
    )


def _from_mpf(value: mpmath.mpf, name: str) -> Expr:
    if not mpmath.isfinite(value):
        return sympy.nan
    if value == float(value):
        return _convert(float(value), name)
    # A number of more than 53 bits is the shortest decimal within its last bit or so.
    bits = max(value._mpf_[3], 53)
    return _convert(Decimal(mpmath.libmp.to_str(value._mpf_, _printed_digits(value, bits))), name)


def _printed_digits(value: mpmath.mpf, bits: int) -> int:
    short = mpmath.libmp.prec_to_dps(bits)
    rounded = mpmath.libmp.from_str(mpmath.libmp.to_str(value._mpf_, short), bits, "n")
    return short if rounded == value._mpf_ else short + 3


def sign(value: Expr) -> int | None:
    """Return the sign of a real expression, or None if it depends on a symbol's value."""
    if value.is_Rational:
        return (value.p > 0) - (value.p < 0)
    if value.is_Add and value.is_number:  # the assumptions take far longer to say the same
        with suppress(sympy.PrecisionExhausted):
            if (rough := value.evalf(5, maxn=40, strict=True)).is_Float and rough:
                return 1 if rough > 0 else -1
    if value.is_positive:
        return 1
    if value.is_negative:
        return -1
    if value.is_zero or (value.is_number and value.equals(0)):
        return 0
    return None


def as_positive(value: ExactLike, name: str) -> Expr:
    """Like `as_exact`, but refuse what cannot be positive. A plain symbol passes."""
    exact = as_exact(value, name)
    if sign(exact) in (-1, 0) or (not exact.is_Rational and exact.is_nonpositive):
        raise InputError(f"{name} must be positive, but got {value}.")
    return exact


def as_nonnegative(value: ExactLike, name: str) -> Expr:
    """Like `as_exact`, but refuse what is negative. A plain symbol passes."""
    exact = as_exact(value, name)
    if sign(exact) == -1:
        raise InputError(f"{name} must not be negative, but got {value}.")
    return exact


def as_count(value: Any, name: str, *, minimum: int = 0) -> int:
    """Return a whole number that is at least `minimum`; 3.0 and 1e6 count as whole."""
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value):
        raise InputError(f"{name} must be a whole number, but got {repr(value)[:80]}.")
    if (count := operator.index(value)) < minimum:
        raise InputError(f"{name} must be at least {minimum}, but got {count}.")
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
            f"subs needs a dict from symbols to values, but got {repr(values)[:80]}."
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
                        f"{key} cannot be {value}: the symbol was declared with assumptions that "
                        f"this value breaks ({', '.join(sorted(wrong))})."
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
