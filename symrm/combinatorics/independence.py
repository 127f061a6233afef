"""The expectation of a product of polynomials in independent, or in free, variables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import prod

from symrm.combinatorics.cumulants import convert_scalars
from symrm.combinatorics.polynomials import Factor, Monomial
from symrm.combinatorics.values import TERMS
from symrm.combinatorics.words import Budget, Word
from symrm.exact.scalars import Scalar, Scalars, term_count

Marginals = Mapping[str, list[Scalar]]  # the moments of each variable, from order 1


class IndependentMoments:
    """Called with a word of indices into `factors`, gives the expectation of their product."""

    def __init__(self, factors: Sequence[Factor], marginals: Marginals, scalars: Scalars) -> None:
        self._factors = [[(word, scalars.lift(c)) for word, c in factor] for factor in factors]
        self._marginals, self._budget = marginals, Budget()
        self._product = cache(self._multiply_out)

    def _multiply_out(self, word: Word) -> dict[Monomial, Scalar]:
        if not word:
            return {(): 1}
        head, factor = self._product(word[:-1]), self._factors[word[-1]]
        self._budget.spend(len(head) * len(factor))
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


# A step of a path: the variable read (None for a constant term), its weight, and where it leads.
_Step = tuple[str | None, Scalar, int]
# Of all the paths between two states: their moment, and for each variable x and each j ≥ 1 the
# sum over the ways to mark j letters x, with the moments of the gaps around the marks multiplied.
_Span = tuple[Scalar, dict[str, list[Scalar]]]


class FreeMoments:
    """The same for free variables, in polynomial time.

    The monomials of the product are the paths through a chain of states. Mixed free cumulants
    vanish, so the block of a path's first letter x holds only letters x, and it cuts the rest of
    the path into gaps, which are shorter paths. Spans that read the same are worked out once.
    """

    def __init__(self, factors: Sequence[Factor], marginals: Marginals, scalars: Scalars) -> None:
        self._scalars, self._budget = scalars, Budget()
        self._states = [self._chain(factor) for factor in factors]
        self._cumulants = {}
        for name, moments in marginals.items():
            cumulants = convert_scalars(moments, "free", scalars, to_moments=False)
            while cumulants and not cumulants[-1]:
                cumulants.pop()
            self._cumulants[name] = cumulants
        self._spans: dict[tuple[int, Word, int], _Span] = {}

    def _chain(self, factor: Factor) -> list[list[_Step]]:
        """Return the steps out of each state of a factor; a step leads that many states on."""
        endings = {word[i:]: None for word, _ in factor for i in range(1, len(word))}
        place = {word: i for i, word in enumerate([*sorted(endings, key=len, reverse=True), ()], 1)}
        first: list[_Step] = [
            (word[0] if word else None, self._scalars.lift(c), place[word[1:]])
            for word, c in factor
        ]
        return [first, *([(w[0], 1, place[w[1:]] - i)] for w, i in place.items() if w)]

    def __call__(self, word: Word) -> Scalar:
        # A state is the position of a factor and an index within it.
        states = [(i, q) for i, factor in enumerate(word) for q in range(len(self._states[factor]))]
        steps = [self._states[word[i]][q] for i, q in states]
        states.append((len(word), 0))
        if known := self._spans.get((0, word, 0)):
            return known[0]
        self._budget.spend(len(states) ** 2 // 8)
        entries: dict[tuple[int, int], _Span] = {}
        for stop, (j, last) in enumerate(states):
            entries[stop, stop] = (1, {})
            for start in reversed(range(stop)):
                i, first = states[start]
                key = (first, word[i : j + bool(last)], last)
                if key not in self._spans:
                    self._spans[key] = self._span(start, stop, steps, entries)
                entries[start, stop] = self._spans[key]
        return entries[0, len(steps)][0]

    def _span(
        self, start: int, stop: int, steps: list[list[_Step]], entries: dict[tuple[int, int], _Span]
    ) -> _Span:
        moment: Scalar = 0
        marked: dict[str, list[Scalar]] = defaultdict(list)
        for here in range(start, stop):
            if not (gap := entries[start, here][0]):
                continue
            for letter, weight, jump in steps[here]:
                if here + jump > stop:
                    continue
                rest_moment, rest_marked = entries[here + jump, stop]
                if letter is None:
                    moment += weight * rest_moment if here == start else 0
                    continue
                cumulants = self._cumulants[letter]
                rests = [rest_moment, *rest_marked.get(letter, ())]
                self._budget.spend(len(rests))
                if here == start:
                    moment += weight * sum(k * r for k, r in zip(cumulants, rests, strict=False))
                sums, lead = marked[letter], gap * weight
                sums += [0] * (min(len(rests), len(cumulants) - 1) - len(sums))
                for count, rest in enumerate(rests[: len(sums)]):
                    if rest:
                        sums[count] += lead * rest
        TERMS.require(term_count(moment))
        return moment, marked
