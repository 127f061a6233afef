"""Between SymPy numbers, FLINT's balls and the mpmath numbers that users get."""

import math

import mpmath
from flint import acb, arb
from mpmath import libmp
from sympy import Expr

from symrm.exact.numbers import to_fmpq
from symrm.exact.precise import PreciseReal
from symrm.exact.state import current_bits


def bits_for(digits: int) -> int:
    """Return a precision that gives this many correct digits, with a few bits to spare."""
    return math.ceil(digits * math.log2(10)) + 12


def to_arb(value: Expr) -> arb:
    """Return a real SymPy number at the current precision."""
    if value.is_Rational:
        return arb(to_fmpq(value))
    if isinstance(value, PreciseReal):
        return value.ball()
    bits = current_bits()
    digits = libmp.prec_to_dps(bits) + 5
    approximation = value.evalf(digits, maxn=4 * digits + 100)
    if approximation.is_zero:
        return arb(0)
    negative, mantissa, exponent, _ = approximation.as_real_imag()[0]._mpf_
    centre = arb((-int(mantissa) if negative else int(mantissa), int(exponent)))
    return centre * arb(1, (1, -bits))


def to_acb(value: Expr) -> acb:
    """Return a complex SymPy number at the current precision."""
    if value.is_Rational:
        return acb(to_fmpq(value))
    return acb(*map(to_arb, value.as_real_imag()))


def to_mpf(ball: arb, digits: int) -> mpmath.mpf:
    """Return the midpoint of a ball with this many digits, whatever mpmath's precision is."""
    mantissa, exponent = ball.mid().man_exp()
    raw = libmp.from_man_exp(int(mantissa), int(exponent), libmp.dps_to_prec(digits), "n")
    return mpmath.mp.make_mpf(raw)


def to_mpc(ball: acb, digits: int) -> mpmath.mpc:
    parts = to_mpf(ball.real, digits)._mpf_, to_mpf(ball.imag, digits)._mpf_
    return mpmath.mp.make_mpc(parts)
