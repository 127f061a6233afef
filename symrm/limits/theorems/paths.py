"""The entries of H between diagonal blocks, and the linear equations that they lead to."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import partial

from symrm.dyson.fixed.graph import Pair
from symrm.dyson.fixed.paths import BlockInverse, Paths
from symrm.exact.fields import Quotient
from symrm.limits.theorems.algebra import Algebra, Terms
from symrm.limits.theorems.resolvents import Resolvent, Unknown, length_of, unknowns_of
from symrm.limits.theorems.setting import WrittenGraph

#: Takes what some variables equal, the unknowns that they are, and how many may be left.
Solve = Callable[[dict[int, Quotient], list[Unknown], list[Resolvent]], list[Quotient]]


class LinearStages(Paths[Terms]):
    """The entries of H for one graph, whose diagonal blocks have been derived."""

    def __init__(
        self, graph: WrittenGraph, algebra: Algebra, blocks: Mapping[int, Resolvent], solve: Solve
    ) -> None:
        super().__init__(graph, algebra.arithmetic._replace(number=self._number))
        self._graph, self._algebra, self._blocks, self._solve = graph, algebra, blocks, solve
        self._scalars = algebra.scalars
        self._values: dict[Unknown, Quotient] = {}
        for block, resolvent in blocks.items():
            own = unknowns_of(graph.stages.get((block, block), []))
            self._values.update(zip(own, resolvent.in_order(), strict=True))

    def sigma(self, pair: Pair) -> Quotient:
        return self._value("sigma", pair)

    def inverse(self, block: int) -> BlockInverse[Terms]:
        return self._blocks[block].inverse

    def _number(self, value: object) -> Quotient:
        return self._scalars.canonical(self._scalars(value))

    def _value(self, kind: str, pair: Pair) -> Quotient:
        if (kind, pair) not in self._values:
            places = tuple(map(self._graph.place_of, pair))
            blocks = [self._blocks[x] for x in places if isinstance(x, int)]
            is_gaussian = pair[0].generator.variance is not None
            # w depends on itself only between two blocks, and a Haar σ beside any block.
            if (len(blocks) == 2) if kind == "w" else (blocks and not is_gaussian):
                self._solve_stage(places, blocks)
            else:
                self._values[kind, pair] = self._side(kind, pair)
        return self._values[kind, pair]

    def _solve_stage(self, places: tuple[Hashable, ...], blocks: list[Resolvent]) -> None:
        """The pairs that join the same two places depend on each other, linearly."""
        graph, scalars = self._graph, self._scalars
        unknowns = unknowns_of(graph.stages[places])
        unknowns = [x for x in unknowns if len(blocks) == 2 or x[0] == "sigma"]
        unknowns.sort(key=lambda x: length_of(graph, x))
        variables = [scalars.new() for _ in unknowns]
        self._values.update(zip(unknowns, map(scalars.variable, variables), strict=True))
        sides = {k: self._side(*x) for k, x in zip(variables, unknowns, strict=True)}
        for pair in graph.stages[places]:
            self._values.pop(("sigma", pair), None)
        self._values.update(zip(unknowns, self._solve(sides, unknowns, blocks), strict=True))
        self.forget(places)
        scalars.release(variables)

    def _side(self, kind: str, pair: Pair) -> Quotient:
        if kind == "w":
            return self._algebra.mean(self.between(pair[0].end, pair[1].start))
        w = partial(self._value, "w")
        return self._graph.self_energy(pair, w, self.sigma, self._number)
