"""Between SymPy numbers, FLINT's balls and the mpmath numbers that users get."""

import math
from functools import lru_cache

import mpmath
from flint import acb, arb
from mpmath import libmp
from sympy import Expr, Rational

from symrm.exact.numbers import to_fmpq
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.state import current_bits, working_bits


def bits_for(digits: int) -> int:
    """Return a precision that gives this many correct digits, with a few bits to spare."""
    return math.ceil(digits * math.log2(10)) + 12


def to_arb(value: Expr) -> arb:
    """Return a real SymPy number at the current precision."""
    if value.is_Rational:
        return arb(to_fmpq(value))
    if isinstance(value, PreciseReal):
        return value.ball()
    return _evaluated(value, current_bits())


@lru_cache(maxsize=4096)
def _evaluated(value: Expr, bits: int) -> arb:
    if value.is_Add or value.is_Mul or (value.is_Pow and value.exp.is_Integer):
        # Balls are far quicker than evalf, which is left with what cancels.
        deep = [] if value.has(PreciseReal) else [4096]
        for guard in (24, 96 + 8 * longest_fraction(value), *deep):
            with working_bits(bits + guard):
                if (ball := _by_arithmetic(value)).rel_accuracy_bits() >= bits:
                    return ball
    digits = libmp.prec_to_dps(bits) + 5
    approximation = value.evalf(digits, maxn=4 * digits + 100)
    if approximation.is_zero:
        return arb(0)
    negative, mantissa, exponent, _ = approximation.as_real_imag()[0]._mpf_
    centre = arb((-int(mantissa) if negative else int(mantissa), int(exponent)))
    return centre * arb(1, (1, -bits))


def sealed_if_cancelling(value: Expr) -> Expr:
    """Let a sum stand as one constant if it cancels so far that SymPy's `float` could be wrong.

    A sum with a `PreciseReal` in it must not be 0.
    """
    if value.is_Add and value.is_number:
        with working_bits(60):
            cancels = _by_arithmetic(value).contains(0)
        with working_bits(4096):
            if cancels and (value.has(PreciseReal) or abs(_by_arithmetic(value)) > 0):
                return ComputedReal(_by_arithmetic, value)
    return value


def longest_fraction(*values: Expr) -> int:
    """Return the most bits that any fraction in these has; it bounds what is likely to cancel."""
    fractions = (part for value in values for part in value.atoms(Rational))
    return max(((part.p * part.q).bit_length() for part in fractions), default=0)


def _by_arithmetic(value: Expr) -> arb:
    if value.is_Add:
        return sum(map(_by_arithmetic, value.args))
    if value.is_Mul:
        return math.prod(map(_by_arithmetic, value.args))
    if value.is_Pow and value.exp.is_Integer:
        return _by_arithmetic(value.base) ** int(value.exp)
    # Parts of a real number need not be real.
    return to_arb(value) if value.is_extended_real else arb("nan")


def to_rational(ball: arb) -> Rational:
    """Return the midpoint of a ball exactly."""
    mantissa, exponent = ball.mid().man_exp()
    return int(mantissa) * Rational(2) ** int(exponent)


def to_acb(value: Expr) -> acb:
    """Return a complex SymPy number at the current precision."""
    if value.is_Rational:
        return acb(to_fmpq(value))
    return acb(*map(to_arb, value.as_real_imag()))


class _Real(mpmath.mpf):
    """An ``mpf`` that prints all its digits, whatever mpmath's global precision is."""

    def __new__(cls, raw: tuple[int, ...], digits: int) -> "_Real":
        number = object.__new__(cls)
        number._mpf_, number.digits = raw, digits
        return number

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._mpf_, self.digits)

    def __str__(self) -> str:
        return libmp.to_str(self._mpf_, self.digits)

    def __repr__(self) -> str:
        return f"mpf('{self}')"


class _Complex(mpmath.mpc):
    def __new__(cls, real: _Real, imag: _Real) -> "_Complex":
        number = object.__new__(cls)
        number._mpc_, number._parts = (real._mpf_, imag._mpf_), (real, imag)
        return number

    real = property(lambda self: self._parts[0])
    imag = property(lambda self: self._parts[1])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._parts

    def __str__(self) -> str:
        return f"({libmp.mpc_to_str(self._mpc_, self.real.digits)})"

    def __repr__(self) -> str:
        return f"mpc(real='{self.real}', imag='{self.imag}')"


def to_mpf(ball: arb, digits: int) -> mpmath.mpf:
    """Return the midpoint of a ball with this many digits, whatever mpmath's precision is."""
    mantissa, exponent = ball.mid().man_exp()
    bits = libmp.dps_to_prec(digits) + 8
    return _Real(libmp.from_man_exp(int(mantissa), int(exponent), bits, "n"), digits)


def to_mpc(ball: acb, digits: int) -> mpmath.mpc:
    return _Complex(to_mpf(ball.real, digits), to_mpf(ball.imag, digits))
