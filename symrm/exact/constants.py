"""The true value of a SymPy constant, however far its terms cancel.

SymPy's `evalf` guards against cancellation in a sum, but not inside a function: it gives 0 for
log(cosh(10⁻³⁰)). Here a constant is evaluated in ball arithmetic, which shows what was lost, and
the precision is raised until the ball is narrow.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy
from flint import acb, arb, fmpq
from mpmath import libmp
from sympy import Expr, Rational

from symrm.errors import AccuracyError
from symrm.exact.formulas.opaque import Sealed
from symrm.exact.precise import ComputedReal, PreciseReal
from symrm.exact.state import FLOAT_BITS, current_bits, working_bits

#: A constant that is written into code with these digits is read back as its nearest float.
CODE_DIGITS = 20

# A constant that is not 0 cancels by a few times the length of its fractions, as cosh(ε) − 1 does.
_BITS_PER_FRACTION_BIT = 8
# Beyond that, this many bits (1,200 digits) are spent before a constant is suspected to be 0.
_DEEPEST_BITS = 4096
_GUARD_BITS = 24  # cover the rounding of an expression in which nothing cancels
# Fractions with denominators up to 2⁴⁰ are recognised. One comes this close by chance once in 2⁴⁸.
_RECOGNITION_BITS, _LARGEST_DENOMINATOR = 128, 2**40
_FLOAT_ERROR = 1e-14  # SymPy's own float of a constant may be this far off, at most

# The functions that Arb has under SymPy's name and with its branches.
IN_ARB: dict[type, Callable[[acb], acb]] = {
    getattr(sympy, name): getattr(acb, name)
    for family in (
        ("exp", "log", "sin", "cos", "tan", "cot", "sec", "csc", "asin", "acos", "atan"),
        ("sinh", "cosh", "tanh", "coth", "sech", "csch", "asinh", "acosh", "atanh"),
        ("erf", "erfc", "erfi", "gamma"),
    )
    for name in family
} | {sympy.Abs: lambda ball: acb(abs(ball))}

_COSTLY_BITS = 400  # in place of the deepest, if each digit takes an integration
_GUARD_DIGITS = 5  # for SymPy's evalf, whose last digits may be off
_HARMLESS_BITS = 8  # SymPy's own guard bits cover a loss of so many


def ball_of(value: Expr) -> acb:
    """Enclose a constant at the current precision. The ball is wide if its terms cancel."""
    if value.is_Rational:
        return acb(fmpq(value.p, value.q))
    if isinstance(value, PreciseReal):
        return acb(value.ball())
    if value is sympy.I:
        return acb(0, 1)
    if value is sympy.pi:
        return acb.pi()
    if value.is_Add:
        return sum(map(ball_of, value.args))
    if value.is_Mul:
        return math.prod(map(ball_of, value.args))
    if value.is_Pow:
        base, exponent = ball_of(value.base), value.exp
        if exponent.is_Rational and exponent.q == 2:
            base, exponent = base.sqrt(), 2 * exponent
        return base ** (int(exponent) if exponent.is_Integer else ball_of(exponent))
    if value.func in IN_ARB:
        return IN_ARB[value.func](ball_of(value.args[0]))
    return _by_evalf(value, current_bits())


@lru_cache(maxsize=1024)
def _by_evalf(value: Expr, bits: int) -> acb:
    """Leave one function to SymPy, after taking what cancels out of its arguments."""
    digits = libmp.prec_to_dps(bits) + _GUARD_DIGITS
    if value.is_Function and all(isinstance(x, Expr) and x.is_finite for x in value.args):
        value = value.func(*(_as_float(x, 2 * bits) for x in value.args), evaluate=False)
    parts = value.evalf(digits, maxn=libmp.prec_to_dps(4 * bits + _COSTLY_BITS)).as_real_imag()
    if not all(part.is_Float or part.is_zero for part in parts):
        return acb("nan")
    return acb(*(arb(part._to_mpmath(bits + _GUARD_BITS)) * arb(1, (1, -bits)) for part in parts))


def _as_float(value: Expr, bits: int) -> Expr:
    if value.is_Integer or not (ball := enclosure(value, bits)).imag.contains(0):
        return value
    return _midpoint(ball.real, bits)


def _midpoint(ball: arb, bits: int) -> Expr:
    mantissa, exponent = ball.mid().man_exp()
    return sympy.Float._new(libmp.from_man_exp(int(mantissa), int(exponent), bits, "n"), bits)


@lru_cache(maxsize=4096)
def enclosure(value: Expr, bits: int) -> acb:
    """Enclose a constant to this many bits; it is exactly 0 if it cancels beyond all reach.

    Examples
    --------
    >>> tiny = sympy.log(sympy.cosh(Rational(1, 10**30)))
    >>> float(enclosure(tiny, 60).real)
    5e-61
    """
    with working_bits(bits + _GUARD_BITS):
        if (ball := ball_of(value)).rel_accuracy_bits() >= bits:
            return ball
    likely = 4 * _GUARD_BITS + _BITS_PER_FRACTION_BIT * longest_fraction(value)
    deepest = 3 * bits + _COSTLY_BITS if value.has(PreciseReal) else _DEEPEST_BITS
    for guard in likely, likely + deepest:
        with working_bits(bits + guard):
            if (ball := ball_of(value)).rel_accuracy_bits() >= bits:
                return ball
    if ball.is_finite() and ball.contains(0):
        return acb(0)
    raise AccuracyError(
        f"The constant {value} could not be evaluated: it may be undefined. Simplify it."
    )


def longest_fraction(*values: Expr) -> int:
    """Return the most bits that any fraction in these has; it bounds what is likely to cancel."""
    fractions = (part for value in values for part in value.atoms(Rational))
    return max(((part.p * part.q).bit_length() for part in fractions), default=0)


def is_proved_zero(value: Expr) -> bool:
    """Tell whether SymPy finds the identity by which a constant vanishes."""
    return bool(sympy.simplify(value) == 0 or value.equals(0))


def settled(value: Expr) -> Expr:
    """Return an expression whose constants SymPy evaluates rightly, and that hides no fraction.

    Examples
    --------
    >>> settled(sympy.pi * (sympy.sin(1) ** 2 + sympy.cos(1) ** 2))
    pi
    """
    rest = value.as_coeff_Mul(rational=True)[1] if value.is_Mul else value
    if not rest.args or (rest.is_Pow and rest.base.is_Atom and rest.exp.is_Rational):
        return value
    arguments = [settled(argument) for argument in value.args]
    if any(new is not old for new, old in zip(arguments, value.args, strict=True)):
        value = value.func(*arguments)
    if not (isinstance(value, Expr) and value.args and value.is_number):
        return value
    if value.has(PreciseReal, Sealed, sympy.oo, -sympy.oo, sympy.zoo, sympy.nan):
        return value
    return value if (better := _better_form(value)) is None else better


@lru_cache(maxsize=4096)
def _better_form(value: Expr) -> Expr | None:
    ball = enclosure(value, _RECOGNITION_BITS)
    if not ball.imag.contains(0):
        return None
    fraction = _fraction_within(ball.real)
    if fraction is not None and enclosure(value - fraction, 1).is_zero():
        if is_proved_zero(value - fraction):
            return fraction
        if fraction == 0 or not value.is_Function:  # erf(100) is plainly what it says
            raise AccuracyError(
                f"The constant {value} agrees with {fraction} to over a thousand digits, but "
                f"SymPy cannot prove them equal. If they are, write {fraction}."
            )
    with working_bits(FLOAT_BITS):
        if ball_of(value).rel_accuracy_bits() >= FLOAT_BITS - _HARMLESS_BITS:
            return None
        if abs(acb(value.evalf()._to_mpmath(FLOAT_BITS)) - ball) <= _FLOAT_ERROR * abs(ball):
            return None
    return Cancelling(_real_ball, value)


def _fraction_within(ball: arb) -> Rational | None:
    if ball.is_zero():
        return sympy.S.Zero
    mantissa, exponent = map(int, ball.mid().man_exp())
    if abs(exponent + mantissa.bit_length()) > _DEEPEST_BITS:
        return None
    fraction = (mantissa * Fraction(2) ** exponent).limit_denominator(_LARGEST_DENOMINATOR)
    with working_bits(2 * _RECOGNITION_BITS):
        return (
            Rational(fraction) if ball.overlaps(arb(fmpq(*fraction.as_integer_ratio()))) else None
        )


def with_float_constants(expression: Expr, digits: int) -> Expr:
    """Evaluate the largest constant parts of a formula, so that no compiled code has to."""
    if expression.is_Atom and not isinstance(expression, PreciseReal):
        return expression
    if isinstance(expression, Expr) and expression.is_number and expression.is_finite is not False:
        bits = libmp.dps_to_prec(digits)
        ball = enclosure(expression, bits)
        imaginary = 0 if ball.imag.contains(0) else sympy.I * _midpoint(ball.imag, bits)
        return _midpoint(ball.real, bits) + imaginary
    arguments = [with_float_constants(argument, digits) for argument in expression.args]
    return expression if tuple(arguments) == expression.args else expression.func(*arguments)


def _real_ball(value: Expr) -> arb:
    return enclosure(value, current_bits()).real


class Cancelling(ComputedReal):
    """A constant that SymPy would evaluate wrongly. It prints as it was written."""

    def _written(self, printer: Any, brackets: str) -> str:
        (value,) = self.arguments
        text = printer._print(value)
        return text if isinstance(value, sympy.Function) else brackets % text

    def _sympystr(self, printer: Any) -> str:
        return self._written(printer, "(%s)")

    def _latex(self, printer: Any) -> str:
        return self._written(printer, r"\left(%s\right)")


def sealed_if_cancelling(value: Expr) -> Expr:
    """Let a sum stand as one constant if it cancels so far that SymPy's `float` could be wrong.

    A sum with a `PreciseReal` in it must not be 0.
    """
    if value.is_Add and value.is_number:
        with working_bits(FLOAT_BITS):
            cancels = ball_of(value).contains(0)
        if cancels and (value.has(PreciseReal) or not enclosure(value, 1).is_zero()):
            return ComputedReal(_real_ball_as_is, value)
    return value


def _real_ball_as_is(value: Expr) -> arb:
    return ball_of(value).real
