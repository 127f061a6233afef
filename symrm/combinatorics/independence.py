"""The expectation of a product of polynomials in independent, or in free, variables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import prod
from operator import mul
from typing import NamedTuple

from symrm.combinatorics.cumulants import convert_scalars
from symrm.combinatorics.polynomials import Factor, Monomial
from symrm.combinatorics.values import TERMS, expected_total
from symrm.combinatorics.words import Word, WorkCount
from symrm.exact.scalars import Scalar, Scalars, term_count

Marginals = Mapping[str, list[Scalar]]  # the moments of each variable, from order 1


class IndependentMoments:
    """Called with a word of indices into `factors`, gives the expectation of their product."""

    def __init__(self, factors: Sequence[Factor], marginals: Marginals, scalars: Scalars) -> None:
        self._factors = [[(word, scalars.lift(c)) for word, c in factor] for factor in factors]
        self._marginals, self._effort = marginals, WorkCount()
        self._product = cache(self._multiply_out)

    def _multiply_out(self, word: Word) -> dict[Monomial, Scalar]:
        if not word:
            return {(): 1}
        head, factor = self._product(word[:-1]), self._factors[word[-1]]
        self._effort.spend(2 * len(head) * len(factor), 2 * len(word))
        terms: dict[Monomial, Scalar] = defaultdict(int)
        for left, a in head.items():
            for right, b in factor:
                terms[tuple(sorted(left + right))] += a * b
        return terms

    def __call__(self, word: Word) -> Scalar:
        return sum(
            prod((self._marginals[x][monomial.count(x) - 1] for x in set(monomial)), start=c)
            for monomial, c in self._product(tuple(sorted(word))).items()
        )


# A step of a path: the variable read ("" for a constant term), its weight, and how far it leads.
_Step = tuple[str, Scalar, int]
_END = "the end"  # stands for the variable that follows the whole product


class _Span(NamedTuple):
    """Sums over the paths between two states, each by a variable x."""

    chains: dict[str, list[Scalar]]  # by j: the ways to mark j letters x, first and last included
    pieces: dict[str, Scalar]  # the Boolean cumulant of the paths that start with x
    gaps: dict[str, Scalar]  # the ways to cut the paths into pieces, none of which starts with x


class FreeMoments:
    """The same for free variables, in polynomial time.

    The monomials of the product are the paths through a chain of states. A moment is a sum over
    the ways to cut a path into pieces, of products of their Boolean cumulants. By subordination,
    that of a piece which starts with x is Σ_j β_j(x)·(its chains of j letters x), where a chain
    weighs the product of the gaps between its letters. Spans that read the same are done once.
    """

    def __init__(self, factors: Sequence[Factor], marginals: Marginals, scalars: Scalars) -> None:
        self._scalars, self._effort = scalars, WorkCount()
        self._states = [self._steps(factor) for factor in factors]
        self._cumulants = {
            name: convert_scalars(moments, "boolean", scalars, to_moments=False)
            for name, moments in marginals.items()
        }
        self._spans: dict[tuple[int, Word, int, bool], _Span] = {}

    def _steps(self, factor: Factor) -> list[list[_Step]]:
        """Return the steps out of each state of a factor; a state is what is left to read."""
        endings = {word[i:]: None for word, _ in factor for i in range(1, len(word))}
        place = {word: i for i, word in enumerate([*sorted(endings, key=len, reverse=True), ()], 1)}
        first = [("".join(word[:1]), self._scalars.lift(c), place[word[1:]]) for word, c in factor]
        return [first, *([(w[0], 1, place[w[1:]] - i)] for w, i in place.items() if w)]

    def __call__(self, word: Word) -> Scalar:
        # A state is the position of a factor and an index within it.
        states = [(i, q) for i, factor in enumerate(word) for q in range(len(self._states[factor]))]
        steps = [*(self._states[word[i]][q] for i, q in states), [(_END, 1, 0)]]
        states.append((len(word), 0))
        self._effort.spend(len(states) ** 2 // 2)
        spans: list[dict[int, _Span]] = [{} for _ in states]  # by start, then stop
        terms: list[int] = []
        for stop, (j, last) in enumerate(states):
            spans[stop][stop] = _Span({}, {}, {letter: 1 for letter, _, _ in steps[stop] if letter})
            for start in reversed(range(stop)):
                i, first = states[start]
                key = (first, word[i : j + 1], last, j == len(word))
                if key not in self._spans:
                    self._spans[key] = self._span(start, stop, steps[start], spans)
                spans[start][stop] = self._spans[key]
            terms.append(
                max([*terms[-1:], *map(term_count, spans[0][stop].gaps.values())], default=0)
            )
            TERMS.require(expected_total(terms, len(states)) / 4)  # later letters may add none
        return spans[0][len(steps) - 1].gaps.get(_END, 0)

    def _span(
        self, start: int, stop: int, steps: list[_Step], spans: list[dict[int, _Span]]
    ) -> _Span:
        chains: dict[str, list[Scalar]] = defaultdict(list)
        pieces: dict[str, Scalar] = {}
        work = stop - start
        for letter, weight, jump in steps:
            after = start + jump
            if after == stop and letter:
                _add_multiple(chains[letter], 0, weight, [1])
            elif after == stop:
                pieces[letter] = weight
            for mark in range(after, stop):
                gap = spans[after][mark].gaps.get(letter)
                if gap and (rest := spans[mark][stop].chains.get(letter)):
                    _add_multiple(chains[letter], 1, weight * gap, rest)
                    work += len(rest)
        for letter, chain in chains.items():
            if piece := sum(map(mul, self._cumulants[letter], chain)):
                pieces[letter] = self._scalars.reduce(piece)

        gaps: dict[str, Scalar] = defaultdict(int)
        for cut in range(start + 1, stop + 1):
            for first, piece in (pieces if cut == stop else spans[start][cut].pieces).items():
                for letter, rest in spans[cut][stop].gaps.items():
                    if letter != first:
                        gaps[letter] += piece * rest
        TERMS.require(sum(map(term_count, gaps.values())))
        self._effort.spend(work)
        return _Span(chains, pieces, gaps)


def _add_multiple(sums: list[Scalar], shift: int, factor: Scalar, terms: list[Scalar]) -> None:
    sums += [0] * (shift + len(terms) - len(sums))
    for index, term in enumerate(terms, shift):
        if term:
            sums[index] += factor * term
