"""What moments and cumulants are made of: reading them, and giving results back in kind."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from itertools import islice
from typing import Any

import mpmath
import numpy as np
from mpmath import libmp
from sympy import Expr, Float, Rational, S

from symrm.errors import AccuracyError, InputError
from symrm.exact.balls import SPARE_BITS, showing_digits
from symrm.exact.numbers import ExactLike, as_exact
from symrm.exact.printing.long_numbers import shown
from symrm.exact.size_limits import Limit

_FEWEST_DIGITS = 3

LENGTH = Limit("list_length", 1_000_000, "length of a list of moments or variables")
TERMS = Limit("formula_terms", 300_000, "number of terms in formulas for moments or cumulants")


def expected_total(totals: Sequence[int], stages: int) -> float:
    """Estimate, rather too low, where a running count of terms will be after all its stages.

    Such counts grow like a power of the stage or faster, so the last doubling shows the least.
    """
    done, last = len(totals), totals[-1]
    if last < 1000 or done < 8 or not totals[done // 2]:
        return last
    power = math.log(last / totals[done // 2]) / math.log(done / (done // 2 + 1))
    return max(last, last * (stages / done) ** min(power, 20) / 2)


def as_kind(kind: Any, allowed: Collection[str], name: str = "kind") -> str:
    """Return one of the allowed kinds; "Boolean" is as good as "boolean"."""
    if isinstance(kind, str) and (clean := kind.strip().lower()) in allowed:
        return clean
    raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, but got {kind!r}.")


def as_list(values: Any, name: str) -> list[Any]:
    """Return the items of an ordered collection."""
    if not isinstance(values, str | bytes | Mapping | Set):
        try:
            items = iter(values)
        except TypeError:
            pass
        else:
            found: list[Any] = []
            while some := list(islice(items, 10_000)):  # an iterator may never end
                found += some
                LENGTH.require(len(found), "The count was stopped there.")
            return found
    raise InputError(f"{name} must be a list, but got the {type(values).__name__} {shown(values)}.")


def as_value(value: ExactLike, name: str) -> Expr:
    """Return a moment or cumulant exactly. There is no equation here, so any symbol will do."""
    return as_exact(value, name, real=False, allow_reserved=True)


def is_estimate(value: ExactLike) -> bool:
    """Tell a SymPy Float of under 15 digits, as laws give for moments found by quadrature."""
    return isinstance(value, Float) and value._prec < sys.float_info.mant_dig


def compute_in_kind(
    compute: Callable[[list[Expr]], list[Expr]], given: list[ExactLike], exact: list[Expr]
) -> list[Any]:
    """Run an exact computation, and give its results the type and the digits that they deserve."""
    results = compute(exact)
    estimates = [i for i, value in enumerate(given) if is_estimate(value)]
    if not estimates:
        return list(map(rounding_like(given), results))
    errors = [S.Zero] * len(results)
    for i in estimates:  # move each in its last digit, and add up what that does
        moved = exact[i] * (1 + Rational(1, 10 ** libmp.prec_to_dps(given[i]._prec)))
        shifted = compute([*exact[:i], moved, *exact[i + 1 :]])
        errors = [e + abs(new - old) for e, new, old in zip(errors, shifted, results, strict=True)]
    return list(map(_significant, results, errors))


def _significant(value: Expr, error: Expr) -> Expr:
    if error == 0:
        return value
    if not (value.is_number and error.is_number):
        raise InputError("Approximate moments cannot be mixed with symbols. Give those values.")
    ratio = float(abs(value) / error)
    if ratio < 10**_FEWEST_DIGITS:
        raise AccuracyError(
            f"A result is {value.evalf(3)!s} ± {error.evalf(1)!s}: the moments are known to only a "
            f"few digits, which cancel. Use a lower order, a centred law, or exact moments."
        )
    return value.evalf(int(math.log10(min(ratio * 1.01, 1e14))))


def rounding_like(given: Iterable[ExactLike]) -> Callable[[Expr], Any]:
    """Return what rounds an exact result to the inexact type among the given numbers, if any."""
    values = list(given)
    if any(isinstance(value, Expr) and not value.is_Rational for value in values):
        return lambda exact: exact
    is_complex = any(isinstance(v, complex | np.complexfloating | mpmath.mpc) for v in values)
    if precise := [value for value in values if isinstance(value, mpmath.mpf | mpmath.mpc)]:
        parts = (part for value in precise for part in (value.real, value.imag))
        bits = max(mpmath.mp.prec, *(part._mpf_[3] for part in parts))
        return lambda exact: _to_mpmath(exact, bits, is_complex)
    if is_complex:
        return lambda x: complex(*map(_to_float, x.as_real_imag())) if x.is_number else x
    if any(isinstance(value, float | np.floating) for value in values):
        return lambda exact: _to_float(exact) if exact.is_Rational else exact
    return lambda exact: exact


def _to_mpmath(exact: Expr, bits: int, is_complex: bool) -> Any:
    parts = exact.as_real_imag() if is_complex else (exact,)
    if not all(part.is_Rational for part in parts):
        return exact
    raw = tuple(libmp.from_rational(part.p, part.q, bits, "n") for part in parts)
    if bits > mpmath.mp.prec:  # mpmath would print it cut short
        return showing_digits(raw, libmp.prec_to_dps(bits - SPARE_BITS))
    return mpmath.mp.make_mpc(raw) if is_complex else mpmath.mp.make_mpf(raw[0])


def _to_float(exact: Expr) -> float:
    bits = exact.p.bit_length() - exact.q.bit_length()
    if exact.p and not sys.float_info.min_exp <= bits < sys.float_info.max_exp - 1:
        raise AccuracyError(
            f"A result is about 1e{bits * 0.30103:.0f}, outside the range of floats. "
            f"Pass fractions or mpmath numbers instead."
        )
    return exact.p / exact.q
