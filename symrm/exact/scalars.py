"""Fast sums and products of SymPy scalars: lift them to FLINT, work there, and lower the result."""

from collections.abc import Iterable, Sequence
from math import lcm
from operator import sub
from typing import Any

import sympy
from flint import fmpq, fmpq_mpoly
from sympy import Expr

from symrm.exact.expressions import polynomial_expr
from symrm.exact.numbers import from_fmpq, to_fmpq
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import RealRoot

Scalar = Any  # an `fmpq` or an `fmpq_mpoly`; integers mix with both


class Scalars:
    """The ring that some values generate over Q: fractions if it can be, else polynomials.

    Each irreducible factor of a denominator gets a generator for its inverse, so that no sum or
    product needs a gcd.

    Examples
    --------
    >>> c = sympy.Symbol("c")
    >>> scalars = Scalars([1 / (c + 1), c])
    >>> scalars.lower(scalars.lift(1 / (c + 1)) * scalars.lift(c) - 1)
    -1/(c + 1)
    >>> scalars = Scalars([1 / c, 1 / (c + 1), c])
    >>> scalars.lower(scalars.lift(1 / c) * (scalars.lift(1 / (c + 1)) - 1))
    -1/(c + 1)
    """

    def __init__(self, values: Iterable[Expr]) -> None:
        symbolic = {value for value in values if not value.is_Rational}
        self.is_rational = not symbolic
        self.zero: Scalar = fmpq(0)
        self._lifted: dict[Expr, fmpq_mpoly] = {}
        self._relations: list[fmpq_mpoly] = []
        #: Whether denominators stand beside the root of a sum. Products are then sparse, and slow.
        self.is_sparse = False
        if symbolic:
            self._adjoin(symbolic)
        self.one: Scalar = self.zero + 1

    def _adjoin(self, values: set[Expr]) -> None:
        plain = Ring(values)
        while radicands := {g.base for g in plain.generators if _is_root_of_sum(g)} - values:
            plain = Ring(values := values | radicands)
        fractions = {value: plain.fraction(value) for value in values}
        factored = {value: bottom.factor() for value, (_, bottom) in fractions.items()}
        divisors = {str(f): f for _, factors in factored.values() for f, _ in factors}
        inverses = {name: sympy.Dummy() for name in sorted(divisors)}
        roots = _finest_roots(plain.generators)
        # The root of a sum comes before what it holds, so that its power is what gets reduced.
        distinct = sorted(dict.fromkeys(root for root, _ in roots), key=_depth, reverse=True)
        variables = [*inverses.values(), *distinct]
        ring = self._ring = Ring(variables=variables)
        images = [ring.gen(root) ** power for root, power in roots]

        def move(polynomial: fmpq_mpoly) -> fmpq_mpoly:
            if ring.generators == plain.generators:
                return polynomial
            return polynomial.compose(*images, ctx=ring.context)

        self._divisors = [move(divisors[name]) for name in inverses]
        self.zero = ring.context.constant(0)
        for value, (top, _) in fractions.items():
            content, factors = factored[value]
            lifted = move(top) / content
            for factor, power in factors:
                lifted *= ring.gen(inverses[str(factor)]) ** power
            self._lifted[value] = lifted
        self.is_sparse = bool(inverses) and any(map(_is_root_of_sum, distinct))
        if self.is_sparse:  # the squares of a root would pile up beside their own inverses
            pairs = zip(inverses.values(), self._divisors, strict=True)
            self._relations += [ring.gen(inverse) * divisor - 1 for inverse, divisor in pairs]
        for generator in distinct:
            base, exponent = generator.as_base_exp()
            if _is_root_of_sum(generator) and exponent.p == 1 and fractions[base][1] == 1:
                self._relations.append(ring.gen(generator) ** exponent.q - self._lifted[base])
            elif base.is_Rational and exponent.is_Rational:  # a radical such as √2 or i
                self._relations.append(ring.gen(generator) ** exponent.q - to_fmpq(base))
            elif isinstance(generator, RealRoot) and generator.is_AlgebraicNumber:
                terms = enumerate(generator.coefficients)
                self._relations.append(sum(c * ring.gen(generator) ** k for k, c in terms))

    def lift(self, value: Expr) -> Scalar:
        """Return a rational number, or one of the values given at the start, as an element."""
        return self.zero + to_fmpq(value) if value.is_Rational else self._lifted[value]

    def reduce(self, element: Scalar) -> Scalar:
        """Shorten an element by (√2)² = 2 and the like."""
        for relation in self._relations:
            element %= relation
        return element

    def lower(self, element: Scalar) -> Expr:
        """Return an element expanded, over a factored denominator unless that is a monomial."""
        if self.is_rational:
            return from_fmpq(fmpq(element))
        top, ring = self.reduce(self.zero + element), self._ring
        bottom = self.zero + 1  # the part of the denominator that is a monomial
        factors = []
        cleared = []
        for index, divisor in enumerate(self._divisors):
            if (power := top.degrees()[index]) <= 0:
                continue
            parts, top = coefficients_in(top, index), self.zero
            for part in parts:
                top = self.reduce(top * divisor + part)
            cleared.append((divisor, power))
        for divisor, power in cleared:  # a common factor shows only once all inverses are gone
            while power and not (division := divmod(top, divisor))[1]:
                top, power = division[0], power - 1
            if len(divisor) == 1:
                bottom *= divisor**power
            elif power:
                factors.append(ring.to_expr(divisor) ** -int(power))
        if factors:
            return sympy.Mul(ring.to_expr(top), 1 / ring.to_expr(bottom), *factors)
        if bottom == 1:
            return ring.to_expr(top)
        shift = bottom.degrees()
        terms = ((tuple(map(sub, exponents, shift)), number) for exponents, number in top.terms())
        return polynomial_expr(ring.generators, terms)


def _is_root_of_sum(generator: Expr) -> bool:
    return bool(generator.is_Pow and generator.base.is_Add and generator.exp.is_Rational)


def _depth(generator: Expr) -> int:
    return int(sympy.count_ops(generator)) if _is_root_of_sum(generator) else 0


def _finest_roots(generators: Sequence[Expr]) -> list[tuple[Expr, int]]:
    """Write each generator as (root, power), so that c and √c are powers of one and can cancel."""
    parts = []  # as (base, exponent, q) for the q-th root of base**exponent
    for generator in generators:
        base, exponent = generator.as_base_exp()
        share, rest = exponent.as_coeff_Mul(rational=True)
        is_own = base.is_Rational or share.p != 1
        parts.append((generator, sympy.S.One, 1) if is_own else (base, rest, share.q))
    finest: dict[tuple[Expr, Expr], int] = {}
    for base, rest, q in parts:
        finest[base, rest] = lcm(finest.get((base, rest), 1), q)
    return [
        (base ** (rest / finest[base, rest]), finest[base, rest] // q) for base, rest, q in parts
    ]


def term_count(element: Scalar) -> int:
    return len(element) if isinstance(element, fmpq_mpoly) else 1
