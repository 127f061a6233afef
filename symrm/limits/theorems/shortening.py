"""Short forms of the rational functions of a theorem, by greedy search."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

import sympy
from flint import fmpq_mpoly
from sympy import Expr

from symrm.exact.budgets import Budget
from symrm.exact.fields import TERMS, Quotient
from symrm.exact.numbers import from_fmpq
from symrm.exact.rings import coefficients_in
from symrm.limits.theorems.algebra import Algebra, Mean
from symrm.limits.theorems.scalars import Scalars, Trade, generators_in, put

K = TypeVar("K", bound=Hashable)

_MEAN_PRICE = 4  # symbols that the definition of one more mean is worth
_GROWTH = 3  # a form with this many times the terms is not factored to see if it is shorter
_SHORT = 60  # symbols. A longer formula is shortened term by term
_MOST_TERMS = 80  # a longer formula takes long to trade, and stays unreadable
_FEW = Budget(sizes={TERMS: 1_000})  # a search that meets a longer formula is given up
_FEW_TERMS = 2  # a polynomial that has no more is written out


def _terms(value: Quotient) -> int:
    return len(value.top) + len(value.bottom)


def _pieces(value: Quotient, outer: Collection[int], scalars: Scalars) -> list[Quotient]:
    """Split a formula into a term for each of some variables, in which it is linear."""
    pieces, rest = list[fmpq_mpoly](), value.top
    for index in sorted(generators_in(value.top).intersection(outer) - generators_in(value.bottom)):
        without = rest.subs({index: 0})
        pieces, rest = [*pieces, rest - without], without
    return [scalars.field.quotient(top, value.bottom) for top in (*pieces, rest) if top]


def in_best_basis(
    formulas: Mapping[K, Quotient], algebra: Algebra, paid: set[int], outer: Collection[int]
) -> dict[K, Quotient]:
    """Exchange means of the basis for others, while that shortens the formulas.

    The means in `paid` are printed anyway, and the formulas are linear in those in `outer`.
    """
    scalars, others = algebra.scalars, algebra.relations()

    def cost(state: Mapping[K, Quotient], spare: int) -> float:
        means = generators_in(*state.values()) & {*algebra.means, spare} - paid
        pieces = (x for value in state.values() for x in _pieces(value, outer, scalars))
        return sum(map(scalars.cost, pieces)) + _MEAN_PRICE * len(means)

    def exchanges(spare: int) -> Iterator[tuple[float, int, Mean, Trade, dict[K, Quotient]]]:
        held = {key: generators_in(value) for key, value in formulas.items()}
        used = set().union(*held.values()) & algebra.means.keys() - paid
        for mean, value in others.items():
            own = generators_in(value) & algebra.means.keys()
            for index in sorted(own) if own - paid <= used else ():
                equation = (value - scalars.variable(spare)).top
                slope, rest = equation.derivative(index), equation.subs({index: 0})
                if index in used and len(slope) == 1:
                    trade = Trade(index, 1, scalars.field.quotient(-rest, slope))
                    state = {
                        k: put(x, trade) if index in held[k] else x for k, x in formulas.items()
                    }
                    if sum(map(_terms, state.values())) <= limit:
                        yield cost(state, spare), len(mean.word), mean, trade, state

    while True:
        spare, limit = scalars.new(), _GROWTH * sum(map(_terms, formulas.values()))
        best = min(exchanges(spare), key=lambda x: x[:2], default=None)
        if best is None or best[0] >= cost(formulas, spare):
            return dict(formulas)
        _, _, mean, trade, formulas = best
        scalars.example[spare], algebra.means[spare] = scalars.number(others.pop(mean)), mean
        others = {own: put(value, trade) for own, value in others.items()}
        others[algebra.means[trade.generator]] = trade.value


class Shortener:
    """Writes formulas briefly, with the help of some polynomials that vanish."""

    def __init__(
        self,
        scalars: Scalars,
        equations: Iterable[fmpq_mpoly],
        linear: Mapping[int, Quotient],
        means: Collection[int],
    ) -> None:
        self._scalars, self._outer = scalars, [*linear, *means]
        self._sources = [
            trade
            for unknown, side in linear.items()
            for index in sorted(generators_in(side.top).intersection(means))
            if (trade := scalars.solved((side - scalars.variable(unknown)).top, index, False))
        ]
        self._trades = [
            trade
            for equation in (equations if scalars.is_solved else ())
            for index in sorted(generators_in(equation))
            if (trade := scalars.solved(equation, index)) and trade.value
        ]
        self._ones = [x.value / scalars.variable(x.generator) ** x.power for x in self._trades]

    def with_unknowns(self, value: Quotient) -> Quotient:
        """Put a linear unknown in wherever a formula holds the right side of its equation."""
        allowed = set(range(len(self._scalars.generators))) - set(self._outer)
        allowed |= generators_in(value.bottom)
        while True:
            held = generators_in(value)
            forms = (put(value, x) for x in self._sources if x.generator in held)
            whole = (x for x in forms if generators_in(x.bottom) <= allowed)
            best = _FEW.attempt(partial(min, whole, key=_terms, default=value))
            if best is None or _terms(best) >= _terms(value):
                return value
            value = best

    def formula(self, value: Quotient) -> Expr:
        """Return a short formula that has the same value at the true solution."""
        scalars, pieces = self._scalars, _pieces(value, self._outer, self._scalars)
        forms = [[value]] * (len(pieces) == 1 or scalars.cost(value) < _SHORT)
        forms += [pieces] * (len(pieces) != 1)
        traded = ([self._traded(x) for x in form] for form in forms)
        best = min(traded, key=lambda form: sum(scalars.cost(x) + 1 for x in form))
        return sympy.Add(*map(self.nested, best))

    def _traded(self, value: Quotient) -> Quotient:
        cost = self._scalars.cost
        while _terms(value) <= _MOST_TERMS and cost(value) > 1:
            forms = (x for x in self._forms(value) if _terms(x) <= _GROWTH * _terms(value))
            best = _FEW.attempt(partial(min, forms, key=cost, default=value))
            if best is None or cost(best) >= cost(value):
                break
            value = best
        return value

    def _forms(self, value: Quotient) -> Iterator[Quotient]:
        held, known = generators_in(value), self._scalars.polynomial
        factors = [
            (known(factor), int(power) * side)
            for part, side in ((value.top, 1), (value.bottom, -1))
            for factor, power in part.factor()[1]
        ]
        for trade, one in zip(self._trades, self._ones, strict=True):
            if not held.isdisjoint(generators_in(one) - self._scalars.parameters):
                yield from (value * one, value / one)
            for factor, power in factors if trade.generator in held else ():
                if (image := put(factor, trade)) and image is not factor:
                    yield value * (image / factor) ** power
            with suppress(ZeroDivisionError):
                yield put(value, trade)

    def nested(self, value: Quotient) -> Expr:
        """Return a rational function in factors that are positive in the example, or as a sum."""
        scalars, cost = self._scalars, self._scalars.cost
        if len(value.top) > 1 and len(value.bottom) > 1:
            best = min(self._splits(value), key=lambda x: sum(map(cost, x)), default=[value])
            if sum(cost(x) + 1 for x in best) < cost(value):
                return sympy.Add(*map(self.nested, best))
        (above, tops), (below, bottoms) = value.top.factor(), value.bottom.factor()
        number, factors = from_fmpq(above / below), []
        for factor, power in [*tops, *((x, -power) for x, power in bottoms)]:
            if len(factor) > 1 and scalars.number(scalars.polynomial(factor)).real < 0:
                factor, number = -factor, number * (-1) ** int(power % 2)
            factors.append(self._sum(factor) ** int(power))
        return sympy.Mul(number, sympy.Mul(*factors)) if factors else number

    def _splits(self, value: Quotient) -> Iterator[list[Quotient]]:
        quotient = self._scalars.field.quotient
        for index in sorted(generators_in(value.top) - generators_in(value.bottom)):
            generator = value.top.context().gen(index)
            powers = enumerate(coefficients_in(value.top, index))
            parts = [x * generator**k for k, x in powers if x]
            if len(parts) > 1:
                yield [quotient(part, value.bottom) for part in parts]
            if len(parts) > 2:
                yield [quotient(x, value.bottom) for x in (parts[0], value.top - parts[0])]

    def _sum(self, polynomial: fmpq_mpoly) -> Expr:
        """Collect an irreducible polynomial by the variable that makes it shortest."""
        scalars, value = self._scalars, self._scalars.polynomial(polynomial)
        if len(polynomial) > _FEW_TERMS:
            best = min(self._splits(value), key=lambda x: sum(map(scalars.cost, x)) + len(x))
            if sum(map(scalars.cost, best)) + len(best) <= scalars.cost(value):
                return sympy.Add(*map(self.nested, best))
        return scalars.field.ring.to_expr(polynomial)
