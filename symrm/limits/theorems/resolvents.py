"""The nonlinear equations of one inverse, with as few unknowns as substitution leaves.

The unknowns are w = tr H between the two edges of each pair, the self-energies σ of Haar matrices,
and the coefficients of the resolvents of fixed matrices. Means depend on those coefficients alone,
so to the other unknowns they are constants.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from math import prod

import numpy as np
from flint import fmpq_mpoly

from symrm.dyson.fixed.graph import Pair
from symrm.dyson.fixed.paths import BlockInverse
from symrm.exact.fields import Quotient
from symrm.limits.theorems.algebra import Algebra, Terms
from symrm.limits.theorems.definitions import distance
from symrm.limits.theorems.scalars import Trade, factors_in, generators_in, put
from symrm.limits.theorems.setting import WrittenGraph

#: "w" or "sigma", and the pair.
Unknown = tuple[str, Pair]

_SAME = 1e-11  # two unknowns that are this close in the example are tried as one
_SPARE_COST, _SPARE_SHARE = 30, 1.5  # one unknown less is worth equations that much longer


def unknowns_of(pairs: list[Pair]) -> list[Unknown]:
    haar = (pair for pair in pairs if pair[0].generator.variance is None)
    return [*(("w", pair) for pair in pairs), *(("sigma", pair) for pair in haar)]


def _changed(image: Callable[[Quotient], Quotient], terms: Terms) -> Terms:
    return {word: own for word, x in terms.items() if (own := image(x))}


class Resolvent:
    """The equations of a diagonal block. Its rows are numbered from 0.

    Attributes
    ----------
    values : dict
        Each unknown of the block, in the variables that are left.
    equations : dict
        A polynomial that vanishes, for each variable that is left.
    origins : dict
        The unknown that each variable stands for, unless it is a coefficient in a resolvent.
    sides : dict
        What each of those equals, before any was eliminated.
    nonzero : set
        Irreducible polynomials that are known not to vanish.
    """

    def __init__(
        self, graph: WrittenGraph, block: int, algebra: Algebra, example: Mapping[Unknown, complex]
    ) -> None:
        self.graph, self._algebra, scalars = graph, algebra, algebra.scalars
        self._scalars, self._place = scalars, {row: k for k, row in enumerate(graph.blocks[block])}
        self._block, self.pairs = block, graph.stages.get((block, block), [])
        unknowns = sorted(unknowns_of(self.pairs), key=lambda x: length_of(graph, x))
        self.origins = {scalars.new(example.get(x, 0.1)): x for x in unknowns}
        # By symmetry, unknowns can be equal up to their sign, or 0. The example suggests which,
        # and then it is so if their equations agree too.
        alike = self._alike() if example else {}
        known = set(algebra.coefficients)
        zeros = [k for k, value in alike.items() if not value and scalars.is_solved]
        while wrong := self._derive(alike):
            alike = {index: other for index, other in alike.items() if index not in wrong}
        self.origins = {index: x for index, x in self.origins.items() if index not in alike}
        # An unknown whose terms cancel is 0, though the equations may not show it.
        hidden = {k for k in zeros if k not in alike and scalars.vanishes(self.sides[k].top)}
        scalars.example[list(hidden)] = 0
        if not all(np.isfinite(scalars.number(x)) for x in algebra.coefficients.values() if hidden):
            raise ZeroDivisionError
        self.nonzero: set[str] = set()
        for pivot in self.inverse.pivots.values():
            self._note_nonzero(*pivot.values())
        used = generators_in(*(x for own in self.inverse.pivots.values() for x in own.values()))
        used |= {scalars.generators.index(x) for x in self._symbols_in_pivots()}
        self.coefficients = [k for k in algebra.coefficients if k in used - known]
        sides = {k: self.sides[k] for k in self.origins}
        sides |= {k: algebra.coefficients[k] for k in self.coefficients}
        self._note_nonzero(*map(scalars.variable, self.coefficients))
        self.equations = {k: self.essential(x - scalars.variable(k)) for k, x in sides.items()}
        while self._eliminate():
            pass

    def _symbols_in_pivots(self) -> set[object]:
        bases = (base for own in self.inverse.pivots.values() for w in own for base, _ in w)
        return set().union(*(x.free_symbols for x in bases)) & set(self._scalars.generators)

    def _alike(self) -> dict[int, Quotient]:
        scalars, found = self._scalars, {}
        values = {index: scalars.example[index] for index in self.origins}
        for index, value in values.items():
            if abs(value) < _SAME**1.5:
                found[index] = scalars.zero
            for other in (k for k in values if k < index and k not in found):
                for sign in (x for x in (1, -1) if index not in found):
                    if abs(value - sign * values[other]) < _SAME * abs(value):
                        found[index] = sign * scalars.variable(other)
        return found

    def _derive(self, alike: dict[int, Quotient]) -> set[int]:
        """Find what each unknown equals, and return those that are not alike after all."""
        scalars = self._scalars
        self.values = {x: alike.get(k, scalars.variable(k)) for k, x in self.origins.items()}
        self.inverse = BlockInverse(self.graph, self._block, self._sigma, self._algebra.arithmetic)
        self.sides = {index: self._side(*unknown) for index, unknown in self.origins.items()}
        images = [Trade(index, 1, side) for index, side in self.sides.items()]
        return {
            index
            for index, value in alike.items()
            if self.sides[index]
            - next((put(value, x) for x in images if x.generator in generators_in(value)), value)
        }

    def _sigma(self, pair: Pair) -> Quotient:
        own = self.values.get(("sigma", pair))
        return self._side("sigma", pair) if own is None else own

    def _side(self, kind: str, pair: Pair) -> Quotient:
        if kind == "w":
            start, end = self._place[pair[0].end], self._place[pair[1].start]
            return self._algebra.mean(self.inverse.entry(start, end))
        w = lambda own: self.values["w", own]  # noqa: E731
        return self.graph.self_energy(pair, w, self._sigma, self._scalars)

    def _note_nonzero(self, *values: Quotient) -> None:
        self.nonzero |= factors_in(*values)

    def _is_nonzero(self, factor: fmpq_mpoly) -> bool:
        if self._scalars.is_solved:
            return not self._scalars.vanishes(factor)
        return str(factor) in self.nonzero or generators_in(factor) <= self._scalars.parameters

    def essential(self, equation: Quotient) -> fmpq_mpoly:
        """Return an equation without the factors that do not vanish."""
        factors = [factor for factor, _ in equation.top.factor()[1]]
        kept = [factor for factor in factors if not self._is_nonzero(factor)]
        return prod(kept or factors, start=self._scalars.one.top)

    def _eliminate(self) -> bool:
        """Remove one unknown, if an equation is linear in it.

        The longest trace goes first, and of equally long ones that which leaves the least.
        """
        # Beside a·Σ + b·T, an unknown that is left stands in the equations of both a and b.
        is_simple = len(set(self.coefficients) - self._algebra.ridges) < 2
        before = self._cost(self.equations)
        room = _SPARE_COST + _SPARE_SHARE * before if is_simple else before
        left = (k for k in reversed(self.origins) if k in self.equations)
        for _, group in groupby(left, lambda k: length_of(self.graph, self.origins[k])):
            if found := [x for index in group if (x := self._without(index, room))]:
                equations, trade = min(found, key=lambda x: self._length(x[0]))
                self.equations = dict(sorted(equations.items()))
                self.rewrite(partial(put, trade=trade))
                return True
        return False

    def _cost(self, equations: Mapping[int, fmpq_mpoly]) -> float:
        return sum(self._scalars.cost(self._scalars.polynomial(x)) for x in equations.values())

    def _length(self, equations: Mapping[int, fmpq_mpoly]) -> tuple[int, float]:
        """The number of terms comes first: it is the same whichever ratios of sizes have names."""
        return sum(map(len, equations.values())), self._cost(equations)

    def _without(self, index: int, room: float) -> tuple[dict[int, fmpq_mpoly], Trade] | None:
        """Return the other equations and the value of an unknown, if they fit the room."""
        scalars = self._scalars

        def price(value: Quotient) -> tuple[bool, int, float]:
            return len(value.bottom) > 1, len(value.top) + len(value.bottom), scalars.cost(value)

        found = ((owner, scalars.solved(x, index)) for owner, x in self.equations.items())
        trades = [(owner, x) for owner, x in found if x is not None and x.power == 1]
        for owner, trade in sorted(trades, key=lambda x: price(x[1].value)):
            slope = self.equations[owner].derivative(index)
            if not all(self._is_nonzero(factor) for factor, _ in slope.factor()[1]):
                continue
            left = {
                owner if k == index else k: x
                if index not in generators_in(x)
                else self.essential(put(scalars.polynomial(x), trade))
                for k, x in self.equations.items()
                if k != owner
            }
            if self._cost(left) <= room:
                return left, trade
        return None

    def in_order(self) -> list[Quotient]:
        """Return the values of the unknowns, in the order of the pairs."""
        return [self.values[unknown] for unknown in unknowns_of(self.pairs)]

    def at_values(self, side: Quotient) -> Quotient:
        """Return a formula in the variables that are left."""
        for index, unknown in self.origins.items():
            if index not in self.equations:
                side = put(side, Trade(index, 1, self.values[unknown]))
        return side

    def factors(self) -> set[str]:
        """Return the irreducible polynomials that the values and the pivots are made of."""
        pivots = (x for pivot in self.inverse.pivots.values() for x in pivot.values())
        return factors_in(*self.values.values(), *pivots)

    def rewrite(self, image: Callable[[Quotient], Quotient]) -> None:
        """Change the values, and the entries of the inverse."""
        self.values = {unknown: image(value) for unknown, value in self.values.items()}
        self.inverse.rewrite(partial(_changed, image))
        for pivot in self.inverse.pivots.values() if not self._scalars.is_solved else ():
            self._note_nonzero(*pivot.values())


def length_of(graph: WrittenGraph, unknown: Unknown) -> tuple[bool, float]:
    """Order unknowns by how briefly they can be written as traces."""
    kind, (e, f) = unknown
    return kind != "w", distance(graph, e.end, f.start)
