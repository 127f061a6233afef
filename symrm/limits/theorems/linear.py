"""Linear fixed-point equations u = A·u + b over the field of a theorem."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from symrm.exact.budgets import Budget
from symrm.exact.fields import TERMS, Quotient
from symrm.limits.theorems.scalars import Scalars

# One more unknown is better than longer equations, until there are so many that none can be read.
_PRINTABLE, _MOST_KEPT = Budget(sizes={TERMS: 600}), 4


class Row(NamedTuple):
    """constant + Σ slopes[k]·(variable k)."""

    constant: Quotient
    slopes: dict[int, Quotient]

    @classmethod
    def of(cls, side: Quotient, variables: Sequence[int], scalars: Scalars) -> Row:
        quotient = scalars.field.quotient
        slopes = {k: quotient(x, side.bottom) for k in variables if (x := side.top.derivative(k))}
        return cls(quotient(side.top.subs(dict.fromkeys(slopes, 0)), side.bottom), slopes)

    def key(self, variables: Sequence[int]) -> Hashable:
        """Describe the row apart from the numbers of its variables."""
        parts = (self.constant, *(self.slopes.get(k) for k in variables))
        return tuple((x and f"{x.top}/{x.bottom}") or "" for x in parts)

    def at(self, values: Mapping[int, Quotient]) -> Quotient:
        return sum((slope * values[k] for k, slope in self.slopes.items()), self.constant)

    def cost(self, scalars: Scalars) -> float:
        return sum(map(scalars.cost, (self.constant, *self.slopes.values())))

    def solved(self, index: int) -> Row:
        """Return the same equation for this variable, with it on the left alone."""
        if index not in self.slopes:
            return self
        factor = 1 / (1 - self.slopes[index])
        others = {k: slope * factor for k, slope in self.slopes.items() if k != index}
        return Row(self.constant * factor, others)

    def put(self, index: int, row: Row) -> Row:
        if index not in self.slopes:
            return self
        slopes = dict(self.slopes)
        weight = slopes.pop(index)
        for k, slope in row.slopes.items():
            slopes[k] = slopes[k] + weight * slope if k in slopes else weight * slope
        return Row(self.constant + weight * row.constant, {k: x for k, x in slopes.items() if x})


def eliminated(
    rows: Mapping[int, Row], traces: Sequence[int], count: int, known: set[str], scalars: Scalars
) -> tuple[dict[int, Row], dict[int, Row]]:
    """Return at most `count` equations that are left, and the others in the order of removal.

    The last of the `traces` goes first, unless its pivot brings a denominator that is not `known`.
    A few more are left if removing them makes the others too long.
    """
    core, others = dict(rows), {}

    def price(index: int) -> tuple[bool, float]:
        if (loop := core[index].slopes.get(index)) is None:
            return False, 0
        factors = (x for x, _ in (1 - loop).top.factor()[1] if len(x) > 1 and str(x) not in known)
        terms = sum(map(len, factors))
        return bool(terms) and index in traces, terms

    def without(index: int) -> tuple[Row, dict[int, Row]]:
        row = core[index].solved(index)
        return row, {k: own.put(index, row) for k, own in core.items() if k != index}

    kept: set[int] = set()
    while prices := {index: price(index) for index in reversed(core) if index not in kept}:
        if len(core) <= count and all(is_dear for is_dear, _ in prices.values()):
            break
        is_dear = min(prices.values())[0]
        index = min(prices, key=lambda k: prices[k][0] if is_dear else prices[k])
        may_keep = traces and len(kept) < _MOST_KEPT
        if found := _PRINTABLE.attempt(partial(without, index)) if may_keep else without(index):
            others[index], core = found
        else:
            kept.add(index)
    return core, others


def solution(rows: Mapping[int, Row], scalars: Scalars) -> dict[int, Quotient]:
    values: dict[int, Quotient] = {}
    for index, row in reversed(eliminated(rows, (), 0, set(), scalars)[1].items()):
        values[index] = row.at(values)
    return values
