"""Rational functions that can be divided and tested for zero, also when they hold √2 or i."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from math import lcm
from operator import add, mul
from typing import Any

import sympy
from flint import fmpq, fmpq_mpoly, fmpz
from sympy import Expr

from symrm.exact.budgets import spend
from symrm.exact.numbers import from_fmpq, to_fmpq
from symrm.exact.rings import Ring, _split_power, coefficients_in
from symrm.exact.size_limits import Limit

TERMS = Limit("fraction_terms", 4_000, "number of terms in one rational function")

Element = Any  # an `fmpq` if the field has no generators, else a `Quotient`
Lift = Callable[[Expr], Element]  # a `Field` is one

_SMOOTH_BITS = 16  # prime factors of a radicand are looked for up to this size, which is quick
# The work that is charged to a budget, in units of one term of a polynomial sum: for making any
# quotient, and for each term in a gcd, a substitution, a factorisation, and a factored expression.
_OVERHEAD, _GCD_WORK, _PUT_WORK, _FACTOR_WORK, _EXPRESSION_WORK = 8, 3, 10, 20, 100


def _radical(generator: Expr) -> tuple[Expr, int] | None:
    """Return b and k if the generator is the k-th root of b."""
    base, exponent = generator.as_base_exp()
    return (base, exponent.q) if exponent.is_Rational and exponent.p == 1 < exponent.q else None


def prime_roots(generator: Expr) -> list[Expr]:
    """Write √6 as √2·√3, so that the generators are independent."""
    radical = _radical(generator)
    if radical is None or not radical[0].is_Integer or radical[0] < 2:
        return [generator]
    # SymPy's partial factorisation depends on what it has factored before.
    factors = fmpz(int(radical[0])).factor_smooth(_SMOOTH_BITS)
    return [sympy.root(int(p), radical[1]) for p, count in factors for _ in range(count)]


class Field:
    """The field that some variables and values generate over Q.

    Examples
    --------
    >>> import sympy
    >>> root = sympy.sqrt(2)
    >>> field = Field([root])
    >>> field.to_expr(1 / field(1 + root)), bool(field(root) * field(root) - 2)
    (-1 + sqrt(2), False)
    """

    def __init__(
        self, values: Iterable[Expr] = (), variables: Sequence[Expr] = (), rationalises: bool = True
    ) -> None:
        """If it `rationalises`, no denominator keeps a square root, but it may get much longer."""
        generators: set[Expr] = set()
        pending = [value for value in set(values) if not value.is_Rational]
        while pending:
            found = {root for g in Ring(pending).generators for root in prime_roots(g)}
            pending = [radical[0] for g in found - generators if (radical := _radical(g))]
            generators |= found
        # The roots of one number are all powers of its finest one.
        roots = {g: radical for g in generators if (radical := _radical(g))}
        orders = {b: lcm(*(k for own, k in roots.values() if own == b)) for b, _ in roots.values()}
        self.radicals = {
            g: (sympy.root(base, orders[base]), orders[base] // k) for g, (base, k) in roots.items()
        }
        generators = generators - set(roots) | {finest for finest, _ in self.radicals.values()}
        # A radical comes before what is under it, so that its relation leads with its power.
        radicals = sorted(filter(_radical, generators), key=lambda g: (-sympy.count_ops(g), str(g)))
        self.ring = Ring(generators, [*variables, *radicals])
        self.variables = len(variables)
        self.is_rational = not self.ring.generators
        self._unit = self.ring.context.constant(1)
        self._relations: list[fmpq_mpoly] = []
        self._square_roots: list[int] = []
        self.has_relations = bool(radicals)
        for generator in reversed(radicals):
            base, exponent = generator.as_base_exp()
            under = self(base)
            self._relations.insert(
                0, under.bottom * self.ring.gen(generator) ** exponent.q - under.top
            )
            if rationalises and exponent.q == 2 and under.bottom.is_constant():
                self._square_roots.insert(0, self.ring.index(generator))
        self.zero, self.one = self(sympy.S.Zero), self(sympy.S.One)

    def __call__(self, value: Expr) -> Element:
        if value.is_Rational:
            number = to_fmpq(value)
            return number if self.is_rational else Quotient(self, self._unit * number, self._unit)
        if value.is_Add or value.is_Mul:
            return reduce(add if value.is_Add else mul, map(self, value.args))
        generator, exponent = _split_power(value)
        if exponent != 1:
            return self(generator) ** exponent
        powers = (self.radicals.get(root, (root, 1)) for root in prime_roots(generator))
        return self.quotient(reduce(mul, (self.ring.gen(root) ** k for root, k in powers)))

    def reduced(self, polynomial: fmpq_mpoly) -> fmpq_mpoly:
        """Shorten a polynomial by (√2)² = 2 and the like."""
        for relation in self._relations:
            polynomial %= relation
        return polynomial

    def quotient(
        self,
        top: fmpq_mpoly,
        bottom: fmpq_mpoly | None = None,
        gcd: Callable[[], fmpq_mpoly] | None = None,
    ) -> "Quotient":
        """Return top/bottom in lowest terms. `gcd` finds their common factor from smaller parts."""
        bottom = self._unit if bottom is None else bottom
        given = top, bottom
        # In a function of the variables, roots are left alone: else common factors go unseen.
        is_reduced = self.has_relations and not any(
            degree > 0 for part in (top, bottom) for degree in part.degrees()[: self.variables]
        )
        if is_reduced:
            top, bottom = self.reduced(top), self.reduced(bottom)
        spend(_OVERHEAD + (len(top) + len(bottom)) * (1 if bottom.is_one() else _GCD_WORK))
        if bottom.is_one():
            return Quotient(self, top, bottom)
        TERMS.require(len(top) + len(bottom))
        for index in self._square_roots if is_reduced else ():
            if bottom.degrees()[index] == 1:
                conjugate = 2 * coefficients_in(bottom, index)[0] - bottom
                if norm := self.reduced(bottom * conjugate):
                    top, bottom = self.reduced(top * conjugate), norm
        if not bottom:
            raise ZeroDivisionError
        common = gcd() if gcd and top and (top, bottom) == given else top.gcd(bottom)
        common *= bottom.leading_coefficient()
        return Quotient(self, top / common, bottom / common)

    def to_expr(self, element: Element) -> Expr:
        if not isinstance(element, Quotient):
            return from_fmpq(fmpq(element))
        return self.ring.to_expr(element.top) / self.ring.to_expr(element.bottom)

    def to_factored(self, element: Element, at: Mapping[Expr, Expr] | None = None) -> Expr:
        """Like `to_expr`, but factored; each factor is positive `at` these values, if it can be."""
        if not isinstance(element, Quotient) or not element:
            return self.to_expr(element)
        spend(_EXPRESSION_WORK * (len(element.top) + len(element.bottom)))
        (above, tops), (below, bottoms) = element.top.factor(), element.bottom.factor()
        powers = [*tops, *((factor, -power) for factor, power in bottoms)]
        number, factors = from_fmpq(above / below), []
        for polynomial, power in powers:
            factor = self.ring.to_expr(polynomial)
            if at and (value := factor.xreplace(at)).is_Rational and value < 0 and factor.is_Add:
                factor, number = -factor, number * (-1) ** int(power % 2)
            factors.append(factor ** int(power))
        return sympy.Mul(number, *factors)


class Quotient:
    """An element of a `Field`. Integers and `fmpq` mix with it."""

    __slots__ = ("_length", "bottom", "field", "top")

    def __init__(self, field: Field, top: fmpq_mpoly, bottom: fmpq_mpoly) -> None:
        self.field, self.top, self.bottom = field, top, bottom
        self._length: int | None = None

    @property
    def length(self) -> int:
        """The number of terms in the factored form."""
        if self._length is None:
            spend(_FACTOR_WORK * (len(self.top) + len(self.bottom)))
            parts = self.top.factor()[1] + self.bottom.factor()[1]
            self._length = sum(len(factor) for factor, _ in parts)
        return self._length

    def put(self, index: int, value: "Quotient", power: int = 1) -> "Quotient":
        """Put a value in for a power of one generator."""
        sides = [coefficients_in(side, index) for side in (self.top, self.bottom)]
        if not (degree := (max(map(len, sides)) - 1) // power):
            return self
        spend(_PUT_WORK * (len(self.top) + len(self.bottom)))
        generator = self.top.context().gen(index)
        powers = [value.top**k * value.bottom ** (degree - k) for k in range(degree + 1)]
        top, bottom = (
            sum(
                (x * generator ** (k % power) * powers[k // power] for k, x in enumerate(own) if x),
                self.field.zero.top,
            )
            for own in sides
        )
        return self.field.quotient(top, bottom)

    def __bool__(self) -> bool:
        return not self.top.is_zero()

    def __neg__(self) -> "Quotient":
        return Quotient(self.field, -self.top, self.bottom)

    def __add__(self, other: Element) -> "Quotient":
        if not isinstance(other, Quotient):
            return Quotient(self.field, self.top + self.bottom * other, self.bottom)
        if self.bottom == other.bottom:
            return self.field.quotient(self.top + other.top, self.bottom)
        shared = self.bottom.gcd(other.bottom)
        own, others = self.bottom / shared, other.bottom / shared
        top = self.top * others + other.top * own
        return self.field.quotient(top, self.bottom * others, lambda: top.gcd(shared))

    __radd__ = __add__

    def __sub__(self, other: Element) -> "Quotient":
        return self + -other

    def __rsub__(self, other: Element) -> "Quotient":
        return -self + other

    def __mul__(self, other: Element) -> "Quotient":
        if not isinstance(other, Quotient):
            return self.field.quotient(self.top * other, self.bottom)
        return self.field.quotient(
            self.top * other.top,
            self.bottom * other.bottom,
            lambda: self.top.gcd(other.bottom) * other.top.gcd(self.bottom),
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Element) -> "Quotient":
        if not isinstance(other, Quotient):
            return self * (1 / fmpq(other))
        return self.field.quotient(self.top * other.bottom, self.bottom * other.top)

    def __rtruediv__(self, other: Element) -> "Quotient":
        return self.field.quotient(self.bottom * other, self.top)

    def __pow__(self, exponent: int) -> "Quotient":
        base = self if exponent >= 0 else 1 / self
        return self.field.quotient(base.top ** abs(exponent), base.bottom ** abs(exponent))
