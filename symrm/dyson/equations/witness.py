"""A witness point: one solution of a polynomial system, to many digits.

As in numerical algebraic geometry, it singles out a component. Of the factors of a polynomial that
vanishes there, the one that does is the one that belongs to the solution.
"""

import math
from collections.abc import Mapping
from itertools import accumulate
from operator import mul

from flint import acb, arb, fmpq_mpoly
from sympy import Expr

from symrm.dyson.examples import Values, balls_at
from symrm.errors import NoEquationError
from symrm.exact.budgets import spend
from symrm.exact.fields import Element, Field, Quotient
from symrm.exact.state import working_bits

SINGULAR = "The scalar equations are singular at their solution."
_EVALUATION_WORK, _FACTORING_WORK = 20, 30  # for each term, in the units of `spend`


class Witness:
    """Values for the generators of a field."""

    def __init__(
        self, field: Field, example: Values, unknowns: Mapping[Expr, acb], bits: int
    ) -> None:
        self.bits = bits
        with working_bits(bits):
            lift = balls_at(example)
            self.point = [
                unknowns[g] if g in unknowns else lift(g).mid() for g in field.ring.generators
            ]

    def _sum(self, polynomial: fmpq_mpoly) -> tuple[acb, arb]:
        """Return the value, and the sum of the sizes of the terms."""
        spend(_EVALUATION_WORK * len(polynomial))
        degrees = zip(self.point, polynomial.degrees(), strict=True)
        powers = [list(accumulate([x] * degree, mul, initial=acb(1))) for x, degree in degrees]
        terms = [
            math.prod((powers[i][k] for i, k in enumerate(exponents) if k), start=acb(coefficient))
            for exponents, coefficient in polynomial.terms()
        ]
        return sum(terms, acb(0)), sum(map(abs, terms), arb(0))

    def value(self, element: Element) -> acb:
        with working_bits(self.bits):
            if not isinstance(element, Quotient):
                return acb(element)
            return (self._sum(element.top)[0] / self._sum(element.bottom)[0]).mid()

    def smallness(self, polynomial: fmpq_mpoly) -> arb:
        """Return how much of the terms is left in their sum."""
        with working_bits(self.bits):
            value, size = self._sum(polynomial)
            return (abs(value) / size).mid() if size.mid() > 0 else arb(0)

    def vanishes(self, polynomial: fmpq_mpoly) -> bool:
        return bool(self.smallness(polynomial) < arb(2) ** -(self.bits // 2))

    def own_factor(self, polynomial: fmpq_mpoly) -> fmpq_mpoly:
        """Return the irreducible factor that vanishes here, of a polynomial that does."""
        spend(_FACTORING_WORK * len(polynomial))
        factors = [factor for factor, _ in polynomial.factor()[1]]
        best = min(factors, key=self.smallness, default=None)
        if best is None or not self.vanishes(best):
            raise NoEquationError(SINGULAR)
        return best
