"""The exact limit of a formula where a denominator vanishes, with its other symbols left as such.

Each root and function becomes its Taylor polynomial in the distance t, with an unknown remainder.
What is left is a rational function of t, whose lowest terms give the limit if no remainder is in
them.
"""

from collections.abc import Mapping

import sympy
from flint import fmpq_mpoly
from sympy import Dummy, Expr, Symbol

from symrm.exact.fields import Field
from symrm.exact.formulas.cases import NOT_REAL, POLE, Cases, Refusal, Sign, within
from symrm.exact.formulas.enclosures import sign_at
from symrm.exact.formulas.opaque import Opaque
from symrm.exact.rings import Ring, coefficients_in, factored, factors_of

_LENGTHS = (2, 3, 5, 9, 17)  # of the Taylor polynomials; a pole of order k takes k + 1 terms
_RAMIFICATIONS = (1, 2, 4)  # a square root at a zero is a series in √t

NO_LIMIT = Refusal("needs all its values at once where it is 0/0")


class _TooShort(Exception):
    """A remainder has come to the front."""


class _NoSeries(Exception):
    """A part is no Laurent series in t."""


class _UnknownSign(Exception):
    """The sign of the argument matters, as that of γ - 1 does in √((γ - 1)² + t)."""


def limit_at(formula: Expr, symbol: Symbol, value: Expr, side: int = 1) -> Expr:
    """Return the limit of a formula without cases; it is a `Refusal` wherever none was found.

    Examples
    --------
    >>> a, x = sympy.symbols("a x")
    >>> limit_at((sympy.sqrt(a + x) - sympy.sqrt(a)) / x, x, sympy.S.Zero)
    1/(2*sqrt(a))
    """
    t = Dummy("t", positive=True)
    for power in _RAMIFICATIONS:
        near = side / t**power if value.is_infinite else value + side * t**power
        try:
            return _by_signs(formula.xreplace({symbol: near}), t, {})
        except _NoSeries:
            continue
    return NO_LIMIT


def _by_signs(formula: Expr, t: Symbol, signs: Mapping[Expr, int]) -> Expr:
    for length in _LENGTHS:
        try:
            return _Expansion(t, length, signs).limit(formula)
        except _TooShort:
            continue
        except _UnknownSign as unknown:
            (factor,) = unknown.args
            above, below = (_by_signs(formula, t, {**signs, factor: s}) for s in (1, -1))
            if above == below:
                return within(above, Sign(factor, "real"), f"a real {factor}")
            if isinstance(above, Refusal):
                return Cases(below, Sign(factor, "<="), above)
            if isinstance(below, Refusal):
                return Cases(above, Sign(factor, ">="), below)
            return sympy.Piecewise((above, factor >= 0), (below, True))
    return NO_LIMIT


class _Expansion:
    def __init__(self, t: Symbol, length: int, signs: Mapping[Expr, int]) -> None:
        self._t, self._length, self._signs = t, length, signs
        self._remainders: list[Symbol] = []
        self._known: dict[Expr, Expr] = {}
        self._divisors: list[Expr] = []  # with roots, so they may vanish unseen

    def limit(self, formula: Expr) -> Expr:
        order, coefficient = self._leading(self._rational(formula), up_to=0)
        if order < 0:
            return POLE
        value = sympy.S.Zero if order else coefficient
        return Cases(value, sympy.And(*(Sign(x, "!=") for x in self._divisors)), NO_LIMIT)

    def _rational(self, node: Expr) -> Expr:
        """Return an expression as a rational function of t and the remainders."""
        if node == self._t or not node.has(self._t):
            return node
        if node not in self._known:
            if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
                self._known[node] = node.func(*map(self._rational, node.args))
            else:
                self._known[node] = self._taylor(node)
        return self._known[node]

    def _taylor(self, node: Expr) -> Expr:
        moving = [x for x in node.args if x.has(self._t)]
        if len(moving) > 1 or not isinstance(moving[0], Expr) or isinstance(node, Opaque):
            raise _NoSeries
        t, argument, x = self._t, self._rational(moving[0]), Dummy()
        order, first = self._leading(argument)
        if isinstance(node, sympy.Abs | sympy.sign):
            return self._sign(first) * (argument if isinstance(node, sympy.Abs) else 1)
        if node.is_Pow and node.exp.is_Rational:
            if not (order * node.exp).is_Integer:
                raise _NoSeries
            if first == 0:
                return first**node.exp
            scale = self._root(first, node.exp) * t ** (order * node.exp)
            function, centre, step = x**node.exp, sympy.S.One, argument / (first * t**order) - 1
        else:
            scale, function = sympy.S.One, node.func(*(x if a in moving else a for a in node.args))
            centre = first if order == 0 else sympy.S.Zero
            step = argument - centre
            if order < 0 or not isinstance(node, sympy.Function | sympy.Pow):
                raise _NoSeries
        slopes = [function]
        while len(slopes) < self._length:
            slopes.append(slopes[-1].diff(x) / len(slopes))
        total = sympy.Add(*(slope.subs(x, centre) * step**k for k, slope in enumerate(slopes)))
        if total.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.Subs):
            raise _NoSeries
        self._remainders.append(Dummy("r"))
        return scale * (total + self._remainders[-1] * t**self._length)

    def _root(self, value: Expr, exponent: Expr) -> Expr:
        """Return a power; squares leave a square root, so that what cancels is seen to."""
        if value.is_number or exponent.q != 2:
            return value**exponent
        inside, factors = factors_of(value)
        outside = sympy.S.One
        for factor, power in factors:
            if power // 2:
                outside *= (factor * (self._sign(factor) if power // 2 % 2 else 1)) ** (power // 2)
            inside *= factor ** (power % 2)
        return (outside * sympy.sqrt(inside.expand())) ** exponent.p

    def _sign(self, value: Expr) -> int:
        if value.is_number and (sign := sign_at(value)) != NOT_REAL:
            return sign
        if value.is_number:
            raise _NoSeries
        if value.is_nonnegative or value.is_nonpositive:
            return 1 if value.is_nonnegative else -1
        if value not in self._signs:
            raise _UnknownSign(value)
        return self._signs[value]

    def _leading(self, function: Expr, up_to: int | None = None) -> tuple[int, Expr]:
        """Return the power of t that a rational function goes like, and its coefficient.

        Past the power `up_to`, all that is found is that it is higher.
        """
        if function.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
            raise _NoSeries
        ring = Ring([function], [self._t])
        top, bottom = ring.fraction(function)
        below, divisor = self._lowest(bottom, ring, None)
        above, coefficient = self._lowest(top, ring, None if up_to is None else below + up_to)
        if divisor == 0:
            raise _NoSeries
        if not divisor.is_number and not divisor.is_polynomial():
            self._divisors.append(divisor)
        quotient = coefficient / divisor
        return above - below, quotient.expand() if quotient.is_number else factored(quotient)

    def _lowest(self, polynomial: fmpq_mpoly, ring: Ring, up_to: int | None) -> tuple[int, Expr]:
        for order, part in enumerate(coefficients_in(polynomial, 0) if polynomial else ()):
            if up_to is not None and order > up_to:
                break
            field = Field([coefficient := ring.to_expr(part)])
            coefficient = field.to_expr(field(coefficient))
            if coefficient.has(*self._remainders):
                raise _TooShort
            if sign_at(coefficient) if coefficient.is_number else coefficient != 0:
                return order, coefficient
        return (0 if up_to is None else up_to + 1), sympy.S.Zero
