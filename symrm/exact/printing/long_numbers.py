"""Printing numbers of more than 4,300 digits, which Python refuses because it would be slow.

High moments are that long, and users print them with SymPy. FLINT writes such numbers quickly, so
SymPy's fractions get the hooks that its printers look for. A shorter number does not have them:
all that printed before prints as it did, and Python's own limit stays in force.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from flint import fmpz
from sympy import Rational, Symbol

_LONGEST_SHOWN = 80  # characters of a value in a message


def digits_of(number: int) -> str:
    """Return a whole number of any length in decimal."""
    return str(fmpz(number))


def shown(value: Any, form: Callable[[Any], str] = repr) -> str:
    """Return the beginning of a user's value, for a message."""
    try:
        return form(value)[:_LONGEST_SHOWN]
    except ValueError:
        return "a number with thousands of digits"


def _is_long(number: int) -> bool:
    return 0 < 3 * sys.get_int_max_str_digits() < number.bit_length()  # a digit is over 3 bits


class _LongInteger(int):
    def __repr__(self) -> str:
        return digits_of(int(self))


def printable(number: int) -> int:
    """Return a Python integer that prints, however long it is."""
    return _LongInteger(number) if _is_long(number) else number


def _text(value: Rational, printer: Any) -> str:
    return digits_of(value.p) + (f"/{digits_of(value.q)}" if value.q > 1 else "")


def _latex(value: Rational, printer: Any) -> str:
    try:
        return printer._print_Rational(value)  # symrm's own printer breaks the lines
    except ValueError:
        top = digits_of(abs(value.p))
        return "-" * (value.p < 0) + (
            rf"\frac{{{top}}}{{{digits_of(value.q)}}}" if value.q > 1 else top
        )


def _pretty(value: Rational, printer: Any) -> Any:
    return printer._print(Symbol(_text(value, printer)))


def _code(pattern: str, value: Rational, printer: Any) -> str:
    """Python reads hexadecimal numbers of any length."""
    return pattern.format(hex(value.p), hex(value.q))


def _mpmath_code(value: Rational, printer: Any) -> str:
    return _code(f"({printer._module_format('mpmath.mpf')}({{}})/{{}})", value, printer)


def _hook(method: Callable[[Rational, Any], Any]) -> property:
    def for_long_numbers(value: Rational) -> Callable[[Any], Any]:
        if not (_is_long(value.p) or _is_long(value.q)):
            raise AttributeError
        return partial(method, value)

    return property(for_long_numbers)


def _format(value: Rational, spec: str, usual: Any = Rational.__format__) -> str:
    """From SymPy 1.15 on, an f-string goes round the printers."""
    return usual(value, spec) if spec else str(value)


Rational.__format__ = _format
Rational._sympystr = _hook(_text)
Rational._latex = _hook(_latex)
Rational._pretty = _hook(_pretty)
Rational._sympyrepr = _hook(partial(_code, "Rational({}, {})"))
Rational._pythoncode = Rational._numpycode = _hook(partial(_code, "({}/{})"))
Rational._mpmathcode = _hook(_mpmath_code)
