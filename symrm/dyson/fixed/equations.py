"""The scalar equations of a pencil with fixed matrices, derived for any entries.

For Gaussian entries σ(e, f) is the variance times the normalised trace of H between the edges e
and f. The pairs whose edges lie in the same two diagonal blocks depend on each other, and form a
*stage*. Inside one block, which is an inverse, a stage is not linear; between two it is.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial

import sympy
from sympy import Expr, Symbol

from symrm.dyson.fixed.graph import Graph, Pair
from symrm.dyson.fixed.paths import Arithmetic, BlockInverse, Paths
from symrm.dyson.fixed.stability import Stability
from symrm.dyson.fixed.words import (
    Means,
    Polynomial,
    inverse,
    is_short,
    plus,
    tidy,
    times,
)
from symrm.matrices.expression import Matrix

_SHORT = 40  # nodes. A formula this short is written out wherever it is used; a longer one is named


@dataclass(frozen=True)
class Stage:
    """Unknowns that are found together, once those of the earlier stages are known.

    Attributes
    ----------
    equations : dict
        The formula that each unknown equals.
    resolvents : dict
        For the ridge of each inverse in the block, outermost first, its normalised trace. It is
        empty if the stage is linear.
    guesses : dict
        The unknowns when every σ on the right is 0. For a positive ridge that is an upper bound,
        from which Newton's method descends.
    is_gaussian : bool
        Whether all its generators are, so that the true solution is an attracting one.
    stability : Stability
        The test of a solution, unless the stage is linear.
    """

    equations: Mapping[Symbol, Expr]
    resolvents: Mapping[Symbol, Expr] = field(default_factory=dict)
    guesses: Mapping[Symbol, Expr] = field(default_factory=dict)
    is_gaussian: bool = True
    stability: Stability | None = None


class Equations:
    """The stages of some expressions, which share the unknowns that they have in common.

    `ridges` are symbols, each the constant term of one inverted sum; inner ones come first.
    """

    def __init__(self, ridges: tuple[Symbol, ...]) -> None:
        self.ridges, self.means = ridges, Means()
        self.stages: list[Stage] = []
        #: The means that have turned out to be unknowns.
        self.named: dict[Symbol, Expr] = {}
        self._known: dict[Hashable, list[Expr]] = {}

    def equivalent(self, matrix: Matrix) -> tuple[list[list[Polynomial]], Graph]:
        """Return the blocks of the deterministic equivalent of a limit expression."""
        paths = _Stages(graph := Graph(matrix), self)
        for block in range(len(graph.blocks)):  # an inverse has to exist, even if nothing reads it
            for pair in graph.stages.get((block, block), []):
                paths.sigma(pair)
        return [[paths.between(j, k) for k in graph.sinks] for j in graph.sources], graph

    def mean(self, polynomial: Polynomial) -> Expr:
        return tidy(self.means.of(polynomial).xreplace(self.named))

    def needed_for(self, symbols: set[Symbol]) -> list[Stage]:
        """Return the stages that these symbols depend on, and those of the inverses."""
        kept, wanted = [], set(symbols)
        for stage in reversed(self.stages):
            if stage.resolvents or not wanted.isdisjoint(stage.equations):
                kept.append(stage)
                wanted = wanted.union(*map(self.means.symbols_in, stage.equations.values()))
        return kept[::-1]

    def remembered(self, key: Hashable, find: Callable[[], list[Expr]]) -> list[Expr]:
        """Derive a stage only once: an inverse that occurs twice has two equal blocks."""
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def add_linear(self, sides: dict[Symbol, Expr]) -> list[Expr]:
        """Add a linear stage, and return what its symbols stand for."""
        places = {symbol: sympy.Symbol(f" {k}") for k, symbol in enumerate(sides)}
        key = tuple(side.xreplace(places) for side in sides.values())
        return self.remembered(key, partial(self._add_linear, sides))

    def _add_linear(self, sides: dict[Symbol, Expr]) -> list[Expr]:
        values, left = self._shortened(sides)
        left = {unknown: self._collected(side, list(left)) for unknown, side in left.items()}
        if len(left) == 1:
            ((unknown, side),) = left.items()
            solved = tidy(side.xreplace({unknown: 0})) / tidy(1 - side.diff(unknown))
            if is_short(solved, _SHORT):
                return [tidy(value.xreplace({unknown: solved})) for value in values]
            left = {unknown: solved}
        self.stages += [Stage(left)] if left else []
        return values

    def _collected(self, side: Expr, unknowns: list[Symbol]) -> Expr:
        """Write a linear formula as a sum of its terms, and its constant as one of means.

        Their coefficients are then short enough to factor, which spares a small ridge the
        cancellation of terms of the size 1/ridge.
        """
        constant, terms = _linear_terms(side, unknowns)
        rest, means = _linear_terms(constant, held := self.means.held_by(constant))
        is_linear = all(x.free_symbols.isdisjoint(held) for x in means.values())
        if is_linear and len(held) > 1:
            constant = sympy.Add(rest, *(x * mean for mean, x in means.items()))
        return sympy.Add(constant, *(x * unknown for unknown, x in terms.items()))

    def add_inverse(
        self, graph: Graph, block: int, sides: dict[Symbol, Expr], resolvents: dict[Symbol, Expr]
    ) -> list[Expr]:
        """Add the stage of a diagonal block, and return what its symbols stand for."""
        means = self.means
        values, left = self._shortened(sides)
        guesses, zero = {}, dict.fromkeys(sides, sympy.S.Zero)
        scaled = {}
        for unknown, side in left.items():
            factor, rest = side.as_independent(*left, *means.words, as_Add=False)
            if rest not in means.words:
                factor = sympy.S.One
            # The unknown becomes the bare mean.
            left[unknown], scaled[unknown] = side / factor, factor * unknown
            with suppress(ZeroDivisionError):
                guesses[unknown] = means.substituted(sides[unknown], zero) / factor
        left = {own: means.substituted(side, scaled) for own, side in left.items()}
        values = [tidy(value.xreplace(scaled)) for value in values]
        final = dict(zip(sides, values, strict=True))
        ridges = (ridge for ridge in reversed(self.ridges) if ridge in resolvents)
        resolvents = {ridge: means.substituted(resolvents[ridge], final) for ridge in ridges}
        self.named |= {side: unknown for unknown, side in left.items() if side in means.words}
        pairs = graph.stages[block, block]
        is_gaussian = all(e.generator.is_linear for e, _ in pairs)
        stability = Stability(graph, block, dict(zip(pairs, values, strict=True)), _ARITHMETIC)
        self.stages.append(Stage(left, resolvents, guesses, is_gaussian, stability))
        return values

    def _shortened(self, sides: dict[Symbol, Expr]) -> tuple[list[Expr], dict[Symbol, Expr]]:
        """Eliminate multiples of other unknowns, and those with short formulas.

        Return each symbol in terms of those that are left, and the equations of these.
        """
        values, left = list(sides), dict(sides)
        while found := next(self._eliminable(left), None):
            unknown, value = found
            del left[unknown]
            left = {
                own: tidy(self.means.substituted(side, {unknown: value}))
                if unknown in self.means.symbols_in(side)
                else side
                for own, side in left.items()
            }
            values = [tidy(own.xreplace({unknown: value})) for own in values]
        return values, left

    def _eliminable(self, sides: dict[Symbol, Expr]) -> Iterator[tuple[Symbol, Expr]]:
        seen: dict[Expr, Expr] = {}
        for unknown, side in sides.items():
            factor, rest = side.as_independent(*sides, *self.means.words, as_Add=False)
            if rest in seen and side != 0:
                yield unknown, factor * seen[rest]
            elif factor.is_number and side != 0:
                seen[rest] = unknown / factor
        # Those without means go first, so that the unknowns that are left are traces.
        for unknown, side in sorted(sides.items(), key=lambda x: len(self.means.held_by(x[1]))):
            inner = self.means.symbols_in(sympy.Add(*self.means.held_by(side)))
            is_explicit = unknown not in side.free_symbols and inner.isdisjoint(sides)
            if is_explicit and is_short(side, _SHORT):
                yield unknown, side


def _linear_terms(value: Expr, symbols: list[Symbol]) -> tuple[Expr, dict[Symbol, Expr]]:
    """Return a formula where some symbols are 0, and its derivatives by them."""
    wanted = set(symbols)

    @cache
    def slopes(part: Expr) -> dict[Symbol, Expr]:
        """Find all derivatives in one pass; SymPy's `diff` takes a slow one for each symbol."""
        if part.is_Atom:
            return {part: sympy.S.One} if part in wanted else {}
        terms: dict[Symbol, list[Expr]] = defaultdict(list)
        for k, own in enumerate(part.args):
            if not (inner := slopes(own)):
                continue
            if part.is_Pow:
                outer = part.exp * own ** (part.exp - 1)
            else:
                outer = sympy.Mul(*part.args[:k], *part.args[k + 1 :]) if part.is_Mul else 1
            for symbol, slope in inner.items():
                terms[symbol].append(slope * outer)
        return {symbol: sympy.Add(*own) for symbol, own in terms.items()}

    constant = tidy(value.xreplace(dict.fromkeys(symbols, sympy.S.Zero)))
    return constant, {x: tidy(slopes(value).get(x, sympy.S.Zero)) for x in symbols}


def _pivot(loops: Polynomial) -> Polynomial:
    return inverse(plus([{word: -tidy(x) for word, x in loops.items()}]))


_ARITHMETIC = Arithmetic(sympy.S, plus, times, _pivot)


class _Stages(Paths[Polynomial]):
    """Adds the stages of one graph to some equations, as its paths come to need them."""

    def __init__(self, graph: Graph, equations: Equations) -> None:
        super().__init__(graph, _ARITHMETIC)
        self._equations = equations
        self._sigmas: dict[Pair, Expr] = {}
        self._inverses: dict[int, BlockInverse[Polynomial]] = {}

    def sigma(self, pair: Pair) -> Expr:
        if pair not in self._sigmas:
            first, last = places = tuple(map(self.graph.place_of, pair))
            pairs = self.graph.stages[places]
            if isinstance(first, int) and first == last:
                form = self.graph.form_of(first)
                found = self._equations.remembered(form, partial(self._inside, first))
                self._inverses.pop(first, None)
            else:
                found = self._equations.add_linear(self._sides(pairs))
            self._sigmas.update(zip(pairs, found, strict=True))
            self.forget(places)
        return self._sigmas[pair]

    def inverse(self, block: int) -> BlockInverse[Polynomial]:
        if block not in self._inverses:
            self._inverses[block] = BlockInverse(self.graph, block, self.sigma, _ARITHMETIC)
        return self._inverses[block]

    def tidied(self, entry: Polynomial) -> Polynomial:
        return {word: own for word, value in entry.items() if (own := tidy(value)) != 0}

    def _sides(self, pairs: list[Pair]) -> dict[Symbol, Expr]:
        """Give the pairs symbols, and return what each of these equals."""

        @cache
        def w(pair: Pair) -> Expr:
            return self._equations.mean(self.between(pair[0].end, pair[1].start))

        self._sigmas |= {pair: sympy.Dummy("sigma") for pair in pairs}
        side = partial(self.graph.self_energy, w=w, sigma=self.sigma, number=sympy.S, to_solve=True)
        return {self._sigmas[x]: side(x) for x in pairs}

    def _inside(self, block: int) -> list[Expr]:
        graph, equations = self.graph, self._equations
        pairs = graph.stages[block, block]
        sides, resolvents = self._sides(pairs), dict[Symbol, Expr]()
        for row in graph.blocks[block]:
            constant = graph.fixed[row].get(row, {}).get((), sympy.S.Zero)
            for ridge in constant.free_symbols & set(equations.ridges):
                share = graph.sizes[row] * equations.mean(self.between(row, row))
                resolvents[ridge] = resolvents.get(ridge, 0) + share
        return equations.add_inverse(graph, block, sides, resolvents)
