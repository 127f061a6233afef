"""The entries of H, as sums over the paths of a graph whose random edges have given way to numbers.

They are polynomials in words of fixed matrices. The coefficients are SymPy formulas for the
solver (`equations.py`), and rational functions for a printed theorem (`limits/theorems/`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import sympy
from sympy import Expr

from symrm.dyson.fixed.graph import Graph, Pair
from symrm.dyson.fixed.words import Polynomial, Word

T = TypeVar("T", bound=Mapping[Word, Any])


class Arithmetic(NamedTuple, Generic[T]):
    """What sums over paths need. `number` makes a coefficient, and `pivot` takes x to (−x)⁻¹."""

    number: Callable[[Expr], Any]
    plus: Callable[[Iterable[Any]], T]
    times: Callable[..., T]
    pivot: Callable[[T], T]

    def lifted(self, polynomial: Polynomial) -> T:
        return self.plus([{word: self.number(x) for word, x in polynomial.items()}])


def _steps(
    graph: Graph,
    row: int,
    is_wanted: Callable[[int], bool],
    sigma: Callable[[Pair], Any],
    arithmetic: Arithmetic[T],
) -> Iterator[tuple[int, T]]:
    """Yield the edges from a row to some others: the fixed ones, and one for each pair."""
    for col, entry in graph.fixed[row].items():
        if is_wanted(col):
            yield col, arithmetic.lifted(entry)
    for e, f in graph.pairs[row]:
        if is_wanted(f.end):
            weight = arithmetic.number(e.weight) * arithmetic.number(f.weight) * sigma((e, f))
            if step := arithmetic.plus([{(): weight}]):
                yield f.end, step


class BlockInverse(Generic[T]):
    """The entries of H in a diagonal block, by Gaussian elimination. Its rows count from 0."""

    def __init__(
        self, graph: Graph, block: int, sigma: Callable[[Pair], Any], arithmetic: Arithmetic[T]
    ) -> None:
        self._arithmetic = _, plus, times, pivot_of = arithmetic
        place, zero = {row: k for k, row in enumerate(graph.blocks[block])}, plus([])
        # The rows of inverses go last, and of these the outer ones, so that the pivots are the
        # inverted matrices as they were written.
        rows: dict[int, dict[int, T]] = {}
        for row in sorted(place, key=lambda row: (row in graph.inverted, -row)):
            own = rows.setdefault(place[row], {})
            for col, step in _steps(graph, row, place.__contains__, sigma, arithmetic):
                own[place[col]] = plus([own.get(place[col], zero), step])
        self._rank = {row: k for k, row in enumerate(rows)}
        self.pivots: dict[int, T] = {}
        self._out: dict[int, dict[int, T]] = {}
        self._in: dict[int, dict[int, T]] = {}
        for row in self._rank:
            self._out[row] = out = rows.pop(row)
            self.pivots[row] = pivot = pivot_of(out.pop(row, zero))
            self._in[row] = {i: own.pop(row) for i, own in rows.items() if row in own}
            for i, entering in self._in[row].items():
                for j, leaving in out.items():
                    rows[i][j] = plus([rows[i].get(j, zero), times(entering, pivot, leaving)])
        self.entry = cache(self._entry)

    def _entry(self, i: int, j: int) -> T:
        number, plus, times, _ = self._arithmetic
        if self._rank[i] > self._rank[j]:
            before = plus(times(self.entry(i, k), x) for k, x in self._in[j].items())
            return times(before, self.pivots[j])
        after = [times(x, self.entry(k, j)) for k, x in self._out[i].items()]
        return times(self.pivots[i], plus([*after, {(): number(sympy.S.One)} if i == j else {}]))

    def rewrite(self, image: Callable[[T], T]) -> None:
        """Change each entry of the factorisation."""
        for table in (self.pivots, *self._out.values(), *self._in.values()):
            table.update({key: image(entry) for key, entry in table.items()})
        self.entry.cache_clear()


class Paths(ABC, Generic[T]):
    """The entries of H for one graph, each derived when it is first needed."""

    def __init__(self, graph: Graph, arithmetic: Arithmetic[T]) -> None:
        self.graph, self._arithmetic = graph, arithmetic
        self._entries: dict[tuple[int, int], T] = {}

    @abstractmethod
    def sigma(self, pair: Pair) -> Any:
        """Return the number that takes the place of a pair; its stage is derived on demand."""

    @abstractmethod
    def inverse(self, block: int) -> BlockInverse[T]:
        """Return the entries in one diagonal block."""

    def tidied(self, entry: T) -> T:
        return entry

    def between(self, start: int, end: int) -> T:
        """Return the sum of the paths from one row to another."""
        graph, (_, plus, times, _) = self.graph, self._arithmetic
        if not graph.has_path(start, end):
            return plus([])
        if (start, end) not in self._entries:
            rows = graph.blocks[block := graph.block_of[start]]
            if end in rows:
                entry = self.inverse(block).entry(rows.index(start), rows.index(end))
            else:
                exits = (row for row in rows if graph.has_path(start, row))
                entry = plus(times(self.between(start, x), self._leaving(x, end)) for x in exits)
            self._entries[start, end] = self.tidied(entry)
        return self._entries[start, end]

    def _leaving(self, row: int, end: int) -> T:
        """Return the sum of the paths whose first edge leaves the block of their start."""
        graph, (_, plus, times, _) = self.graph, self._arithmetic

        def leads_on(col: int) -> bool:
            return graph.block_of[col] != graph.block_of[row] and graph.has_path(col, end)

        steps = _steps(graph, row, leads_on, self.sigma, self._arithmetic)
        return plus(times(step, self.between(col, end)) for col, step in steps)

    def forget(self, places: tuple[Hashable, ...]) -> None:
        """Drop the entries between the places of a stage, which hold its provisional symbols."""
        self._entries = {
            ends: entry
            for ends, entry in self._entries.items()
            if tuple(self.graph.block_of[row] for row in ends) != places
        }
