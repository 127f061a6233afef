"""The equations of some expressions: first those of the inverses, then the linear ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from operator import truediv
from typing import NamedTuple

import numpy as np
import sympy
from flint import fmpq_mpoly
from sympy import Expr

from symrm.exact.budgets import Budget
from symrm.exact.fields import TERMS, Quotient
from symrm.limits.theorems.algebra import Algebra, Terms
from symrm.limits.theorems.definitions import entry, rotated
from symrm.limits.theorems.linear import Row, eliminated, solution
from symrm.limits.theorems.paths import LinearStages
from symrm.limits.theorems.resolvents import Resolvent, Unknown
from symrm.limits.theorems.scalars import Scalars, Trade, generators_in, put
from symrm.limits.theorems.setting import Setting, WrittenGraph
from symrm.limits.theorems.witness import Witness
from symrm.matrices.expression import Matrix, add, scale

_RIDGES = 4.0 ** np.arange(1, 12)  # for the example, until its iteration settles quickly
_SOLVED_OUT = 70  # symbols. One linear unknown with a formula this short is written out
_SMALL = Budget(sizes={TERMS: 2_000})  # for a solution that is only compared with others


class Equation(NamedTuple):
    """A nonlinear one: a polynomial that vanishes, and what the unknown equalled at first."""

    polynomial: fmpq_mpoly
    side: Quotient | None


class TooFewSymbolsError(Exception):
    """An equation has no symbol to be solved for, so what it makes equal would go unseen."""


def _joins_inverses(graph: WrittenGraph) -> bool:
    """Tell whether it has a linear stage between two inverses."""
    return any(a != b and isinstance(a, int) and isinstance(b, int) for a, b in graph.stages)


class Derivation:
    """The equivalents of some expressions, over one field.

    Attributes
    ----------
    blocks : list
        For each expression, the blocks of its equivalent.
    nonlinear, linear : dict
        The equation, and the right side, of each variable that is an unknown.
    traces : dict
        The limit expression whose trace an unknown is.
    origins : dict
        The graph and the pair of a linear unknown that is no bare trace.
    solutions : dict
        The linear unknowns written out, unless that is far too long.
    """

    def __init__(self, setting: Setting, variables: int, may_stretch: bool) -> None:
        self.setting, graphs = setting, setting.graphs
        values = [x for graph in graphs for x in graph.scalars()]
        values += [*setting.model.coefficients, *setting.constants.values(), *setting.ridges]
        self.scalars = scalars = Scalars(values, variables)
        self._witness = Witness(scalars, [size for graph in graphs for size in graph.sizes])
        self.algebra = Algebra(scalars, setting.model.unit, self._witness.mean)
        self.nonlinear: dict[int, Equation] = {}
        self.linear: dict[int, Quotient] = {}
        self.traces: dict[int, Matrix] = {}
        self.origins: dict[int, tuple[WrittenGraph, Unknown]] = {}
        self._stages: dict[Hashable, list[Quotient]] = {}
        self.solutions: dict[int, Quotient] = {}
        forms = [[graph.form_of(k) for k in range(len(graph.blocks))] for graph in graphs]
        places: dict[Hashable, tuple[WrittenGraph, int]] = {}
        for graph, own in zip(graphs, forms, strict=True):
            places |= {form: (graph, k) for k, form in enumerate(own) if form not in places}
        examples = self._examples(list(places.values()))
        self.resolvents = {
            form: Resolvent(*place, self.algebra, example)
            for (form, place), example in zip(places.items(), examples, strict=True)
        }
        for resolvent in self.resolvents.values():
            self._name_traces(resolvent)
        self._make_canonical()
        is_free = scalars.is_solved and len(scalars.trades) < len(self.nonlinear)
        if is_free and may_stretch and any(map(_joins_inverses, graphs)):
            raise TooFewSymbolsError
        self.blocks: list[list[list[Terms]]] = []
        for graph, own in zip(graphs, forms, strict=True):
            blocks = {k: self.resolvents[form] for k, form in enumerate(own)}
            paths = LinearStages(graph, self.algebra, blocks, partial(self._solve, graph))
            self.blocks.append([[paths.between(j, k) for k in graph.sinks] for j in graph.sources])

    def _examples(self, places: list[tuple[WrittenGraph, int]]) -> list[dict[Unknown, complex]]:
        """Solve the example. Where an inverse needs a ridge for that, it shows symmetries alone."""
        scalars, has_ridges = self.scalars, self.setting.has_ridges
        generators = [x for x in self.setting.ridges if x in scalars.generators]
        ridges = [scalars.generators.index(x) for x in generators]
        start = scalars.example[ridges]
        for factor in _RIDGES:
            scalars.example[ridges], found = start * factor, []
            with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
                for place in places:
                    if (own := self._witness.solve(*place, 0 if has_ridges else factor)) is None:
                        break
                    found.append(own)
                else:
                    scalars.is_solved = has_ridges
                    return found
        return [{} for _ in places]

    def trace_of(self, graph: WrittenGraph, unknown: Unknown) -> tuple[Expr, Expr, Matrix | None]:
        """Return a, b and A such that w = a + b·tr(A)."""
        e, f = unknown[1]
        products = entry(graph, e.end, f.start)
        terms = [rotated(product) for product in products]
        constant = sympy.Add(*(factor for factor, own in terms if own is None))
        traced = [(factor, own) for factor, own in terms if own is not None]
        if len(traced) > 1:
            whole = [x for x in products if rotated(x)[1] is not None]
            return constant, sympy.S.One, add(*whole)
        return (constant, *traced[0]) if traced else (constant, sympy.S.Zero, None)

    def _as_trace(self, graph: WrittenGraph, unknown: Unknown, index: int) -> Trade | None:
        """Return the variable of an unknown in a new one, which is a bare trace."""
        scalars = self.scalars
        constant, factor, matrix = self.trace_of(graph, unknown)
        if unknown[0] != "w" or matrix is None:
            return None
        try:
            shift, slope = scalars(constant), scalars(factor)
        except KeyError:  # a root that the field does not hold in this form
            shift, slope, matrix = scalars.zero, scalars.one, scale(factor, matrix) + constant
        own = scalars.new(scalars.number((scalars.variable(index) - shift) / slope))
        self.traces[own] = matrix
        return Trade(index, 1, shift + slope * scalars.variable(own))

    def _name_traces(self, resolvent: Resolvent) -> None:
        scalars = self.scalars
        equations = {k: scalars.polynomial(x) for k, x in resolvent.equations.items()}
        sides = {
            k: resolvent.at_values(resolvent.sides[k]) for k in equations.keys() & resolvent.sides
        }
        for index in [k for k in equations if k in resolvent.origins]:
            if trade := self._as_trace(resolvent.graph, resolvent.origins[index], index):
                own = next(reversed(self.traces))
                resolvent.rewrite(partial(put, trade=trade))
                back = scalars.solved((trade.value - scalars.variable(index)).top, own)
                assert back is not None
                sides[index] = put(back.value, Trade(index, 1, sides[index]))
                equations, sides = (
                    {own if k == index else k: put(x, trade) for k, x in table.items()}
                    for table in (equations, sides)
                )
        for index, equation in equations.items():
            self.nonlinear[index] = Equation(resolvent.essential(equation), sides.get(index))

    def _make_canonical(self) -> None:
        """Solve each nonlinear equation for a ridge, a mean or a parameter."""
        scalars = self.scalars
        ridges = {k for k in scalars.parameters if scalars.generators[k] in self.setting.ridges}
        symbols = {k for k in scalars.parameters if scalars.generators[k].is_Symbol}
        polynomials = (x.polynomial for x in self.nonlinear.values())
        for polynomial in sorted(polynomials, key=len) if scalars.is_solved else ():
            factors = scalars.canonical(scalars.polynomial(polynomial)).top.factor()[1]
            for factor in [x for x, _ in factors if scalars.vanishes(x)][:1]:
                wanted = sorted(generators_in(factor) & (symbols | self.algebra.means.keys()))
                trades = [own for k in wanted if (own := scalars.solved(factor, k))]
                scores = [
                    (len(x.value.bottom) > 1, x.generator not in ridges, scalars.cost(x.value))
                    for x in trades
                ]
                if trades:
                    scalars.add_trade(trades[scores.index(min(scores))])
        for resolvent in self.resolvents.values():
            resolvent.rewrite(scalars.canonical)

    def _solve(
        self,
        graph: WrittenGraph,
        sides: dict[int, Quotient],
        unknowns: list[Unknown],
        blocks: list[Resolvent],
    ) -> list[Quotient]:
        """Return the solution of linear equations, in no more new unknowns than an inverse has."""
        rows = {index: Row.of(side, list(sides), self.scalars) for index, side in sides.items()}
        key = tuple(row.key(list(sides)) for row in rows.values())
        if key not in self._stages:
            count = max(len(x.equations) for x in blocks) if len(blocks) == 2 else 0
            if count > 1 and any(x.coefficients for x in blocks):  # one for each random matrix
                count = max(count, len({e.generator.factor for _, (e, _) in unknowns}))
            known = set().union(*(x.factors() for x in blocks))
            origins = dict(zip(sides, unknowns, strict=True))
            traces = [k for k in rows if origins[k][0] == "w"]
            core, others = eliminated(rows, traces, count, known, self.scalars)
            values = self._core_values(graph, core, origins)
            for index, row in reversed(others.items()):
                values[index] = row.at(values)
            self._stages[key] = [values[index] for index in sides]
        return self._stages[key]

    def _core_values(
        self,
        graph: WrittenGraph,
        core: dict[int, Row],
        origins: dict[int, Unknown],
    ) -> dict[int, Quotient]:
        scalars = self.scalars
        solved = _SMALL.attempt(partial(solution, core, scalars)) or {}
        room = max(_SOLVED_OUT, sum(row.cost(scalars) for row in core.values()) / 2)
        if len(solved) == len(core) and sum(map(scalars.cost, solved.values())) <= room:
            return solved
        values, new = {}, {}
        for index in core:
            if index in solved and (multiples := list(self._multiples(solved[index]))):
                values[index] = multiples[0]
                continue
            if (trade := self._as_trace(graph, origins[index], index)) is None:
                self.origins[own := scalars.new()] = graph, origins[index]
                trade = Trade(index, 1, scalars.variable(own))
            values[index] = scalars.canonical(trade.value)
            (new[index],) = generators_in(trade.value) - scalars.parameters
            if index in solved:
                self.solutions[new[index]] = self._for(new[index], values[index], solved[index])
        for index, own in new.items():
            scalars.example[own] = 0
            self.linear[own] = self._for(own, values[index], core[index].at(values))
        return values

    def _for(self, index: int, left: Quotient, right: Quotient) -> Quotient:
        """Solve a + b·x = right for the x on the left."""
        shift = put(left, Trade(index, 1, self.scalars.zero))
        return (right - shift) * self.scalars.variable(index) / (left - shift)

    def _multiples(self, value: Quotient) -> Iterator[Quotient]:
        """Yield a solution as a multiple of an earlier unknown, with no sum in the factor."""
        if not value:
            yield value
        for index, other in self.solutions.items():
            is_like = (len(value.top), len(value.bottom)) == (len(other.top), len(other.bottom))
            ratio = is_like and other and _SMALL.attempt(partial(truediv, value, other))
            if ratio and len(ratio.top) == len(ratio.bottom) == 1:
                yield ratio * self.scalars.variable(index)
