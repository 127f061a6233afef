"""Polynomials in fixed matrices and their resolvents, and a small basis for their traces.

For G = (Σ cᵢ·wᵢ)⁻¹ the identity Σ cᵢ·G·wᵢ = 1 removes the highest word beside G. What is left is a
normal form, in which linear relations between traces show. A trace that those met before do not
give becomes a new variable.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, reduce
from typing import NamedTuple

import sympy
from sympy import Expr

from symrm.dyson.fixed.paths import Arithmetic
from symrm.dyson.fixed.words import (
    WORDS,
    Word,
    as_matrix,
    expanded,
    family,
    needs_entries,
    normal_form,
    rank,
)
from symrm.exact.fields import Quotient
from symrm.exact.symbols import n
from symrm.limits.theorems.scalars import Scalars, generators_in
from symrm.matrices.expression import Matrix, Sum

Terms = dict[Word, Quotient]


class Mean(NamedTuple):
    """The normalised trace of a word, or else the word itself."""

    word: Word
    is_traced: bool = True


@lru_cache(maxsize=16_384)
def _joined(*words: Word) -> Word:
    return normal_form(factor for word in words for factor in word)


def total(terms: Iterable[tuple[Word, Quotient]]) -> Terms:
    found: Terms = {}
    for word, value in terms:
        found[word] = found[word] + value if word in found else value
    WORDS.require(len(found))
    return {word: value for word, value in found.items() if value}


def plus(polynomials: Iterable[Terms]) -> Terms:
    return total(term for polynomial in polynomials for term in polynomial.items())


def times(*polynomials: Terms) -> Terms:
    def product(left: Terms, right: Terms) -> Terms:
        return total((_joined(v, w), a * b) for v, a in left.items() for w, b in right.items())

    return reduce(product, polynomials)


class Algebra:
    """The resolvents and the means of one theorem.

    Attributes
    ----------
    coefficients : dict
        What each variable in a resolvent stands for.
    ridges : set
        Those of them that are a constant term, as κ is in Σ + κ.
    means : dict
        The mean that each variable of the basis stands for.
    """

    def __init__(self, scalars: Scalars, unit: Expr, example: Callable[[Word], complex]) -> None:
        self.scalars, self._unit, self._example = scalars, unit, example
        self.coefficients: dict[int, Quotient] = {}
        self.ridges: set[int] = set()
        self.means: dict[int, Mean] = {}
        self._values: dict[Mean, Quotient] = {}
        self._normal: dict[Mean, Terms] = {}
        #: In echelon form: a word, a combination of words in which it has the weight 1, its value.
        self._rows: dict[bool, list[tuple[Word, Terms, Quotient]]] = {
            is_traced: [((), {(): scalars.one}, scalars.one)] for is_traced in (False, True)
        }

    @property
    def arithmetic(self) -> Arithmetic[Terms]:
        def pivot(loops: Terms) -> Terms:
            return self.inverse({word: -x for word, x in loops.items()})

        return Arithmetic(self.scalars, plus, times, pivot)

    def inverse(self, terms: Terms) -> Terms:
        """Invert a polynomial. A sum is scaled to Σ + κ, or to a·Σ + b·T + a known constant."""
        scalars = self.scalars
        if not terms:
            raise ZeroDivisionError
        words = sorted(terms, key=_height)
        if len(words) == 1 and all(base.is_square for base, _ in words[0]):
            inverted = normal_form((base, -power) for base, power in reversed(words[0]))
            return {inverted: 1 / terms[words[0]]}

        def is_known(value: Quotient) -> bool:
            return generators_in(value) <= scalars.parameters

        scale = scalars.one
        if sum(map(bool, words)) == 1:
            scale = terms[words[-1]]
        elif not any(map(is_known, terms.values())):
            scale = terms[words[0]]
        sides = {}
        for word in words:
            if is_known(value := terms[word] / scale):
                sides[word] = scalars.field.to_factored(value)
            else:
                sides[word] = scalars.generators[index := self._coefficient(value)]
                self.ridges |= set() if word else {index}
        size = words[-1][0][0].shape[0]
        return {((as_matrix(sides, (size, size)), -1),): 1 / scale}

    def _coefficient(self, value: Quotient) -> int:
        index = next((k for k, own in self.coefficients.items() if not own - value), None)
        if index is None:
            self.coefficients[index := self.scalars.new(self.scalars.number(value))] = value
        return index

    def mean(self, terms: Terms, is_traced: bool = True) -> Quotient:
        """Return the normalised trace of a polynomial, or the polynomial, in the basis."""
        parts = (value * self._value(Mean(word, is_traced)) for word, value in terms.items())
        return sum(parts, self.scalars.zero)

    def _value(self, mean: Mean) -> Quotient:
        if mean not in self._values:
            factor, own = self._rotated(mean)
            if own != mean:
                value = factor * self._value(own)
            else:
                rest, value = self._in_basis(mean)
                # A denominator such as κ₁ − κ₂ would be 0 where two ridges meet.
                if rest or len(value.bottom) > 1:
                    index = self.scalars.new(self._example(mean.word) if mean.is_traced else 0)
                    self.means[index], known = mean, value
                    value = self.scalars.variable(index)
                    for word in sorted(rest, key=_height)[-1:]:
                        row = {other: x / rest[word] for other, x in rest.items()}
                        self._rows[mean.is_traced].append((word, row, (value - known) / rest[word]))
            self._values[mean] = value
        return self.scalars.canonical(self._values[mean])

    def _in_basis(self, mean: Mean) -> tuple[Terms, Quotient]:
        """Return the words that the basis does not give, and the value of the others."""
        rest, value = self._normal_form(mean), self.scalars.zero
        for word, row, known in self._rows[mean.is_traced]:
            if weight := rest.get(word):
                rest, value = plus([rest, times({(): -weight}, row)]), value + weight * known
        return rest, value

    def relations(self) -> dict[Mean, Quotient]:
        """Return the other means that were met, and that the basis gives."""
        found = {}
        for mean in [x for x in self._normal if x.word and x not in self.means.values()]:
            rest, value = self._in_basis(mean)
            if not rest and len(value.bottom) == 1:
                found[mean] = self.scalars.canonical(value)
        return found

    def _normal_form(self, mean: Mean) -> Terms:
        factor, own = self._rotated(mean)
        if own not in self._normal:
            lower = next(self._reductions(own), None)
            self._normal[own] = (
                {own.word: self.scalars.one}
                if lower is None
                else plus(
                    times({(): value}, self._normal_form(own._replace(word=word)))
                    for word, value in lower.items()
                )
            )
        return times({(): factor}, self._normal[own])

    def _reductions(self, mean: Mean) -> Iterator[Terms]:
        """Yield the word as a sum of lower ones, for each highest word beside its resolvent."""
        word = mean.word
        for at, (base, power) in enumerate(word):
            if power > -1 or (highest := _highest(base)) is None:
                continue
            terms = self.arithmetic.lifted(expanded(base))
            scale = terms.pop(highest)
            rule = {((base, 1),): 1 / scale} | {own: -x / scale for own, x in terms.items()}
            before, own, after = word[:at], word[at : at + 1], word[at + 1 :]
            if mean.is_traced and self._share(base.shape[0], word[0][0].shape[0]) is not None:
                share = self._share(base.shape[0], word[0][0].shape[0])
                rule, before = times({(): self.scalars(share)}, rule), _joined(after, before)
                sides = [((), before), (before, ())]
            else:
                sides = [(before, after)]
            for left, right in sides:
                # A factor that commutes with the resolvent may stand on either side of it.
                if (rest := _without(_joined(own, right), highest, base)) is not None:
                    yield total((_joined(left, own, x, rest), y) for x, y in rule.items())
                elif (rest := _without((left + own)[::-1], highest[::-1], base)) is not None:
                    yield total((_joined(rest[::-1], x, own, right), y) for x, y in rule.items())

    def _share(self, size: Expr, other: Expr) -> Expr | None:
        """Return the ratio of two sides, if a trace may be rotated from one to the other."""
        if size == other:
            return sympy.S.One
        return None if self._unit in (size, other) or (size / other).has(n) else size / other

    def _rotated(self, mean: Mean) -> tuple[Quotient, Mean]:
        """Return the first of the rotations and transposes of a trace, with its factor."""
        word, factor = mean.word, sympy.S.One
        while word and mean.is_traced:
            size = word[0][0].shape[0]
            least, own = next(x for x in _rotations(word) if self._share(x[1], size) is not None)
            factor *= self._share(own, size)
            if least == word:
                break
            word = least
        return self.scalars(factor), mean._replace(word=word)


@lru_cache(maxsize=4096)
def _rotations(word: Word) -> list[tuple[Word, Expr]]:
    """Return the words with the same trace, shortest first, each with its size."""
    forms = [word]
    if not any(needs_entries(x) or (x.children and x != x.T) for x, _ in word):
        forms.append(tuple((base.T, power) for base, power in reversed(word)))
    found = ((_joined(x[k:], x[:k]), x[k][0].shape[0]) for x in forms for k in range(len(x)))
    return sorted(found, key=lambda x: (len(x[0]), [(rank(base), -p) for base, p in x[0]]))


def _height(word: Word) -> tuple[float, list[tuple[tuple[int, str], float]]]:
    """Order words by their degree and their letters, as no rotation and no product changes."""
    degrees: dict[tuple[int, str], float] = defaultdict(float)
    for base, power in word:
        degrees[rank(base)] += abs(float(power))
    return sum(degrees.values()), sorted(degrees.items(), reverse=True)


@lru_cache(maxsize=1024)
def _highest(base: Matrix) -> Word | None:
    """Return the one highest word of a polynomial."""
    words = sorted(expanded(base), key=_height) if isinstance(base, Sum) else []
    if len(words) < 2 or any(power < 0 for word in words for _, power in word):
        return None
    return words[-1] if _height(words[-1]) > _height(words[-2]) else None


def _without(word: Word, start: Word, resolvent: Matrix) -> Word | None:
    """Return w if the word is a power of the resolvent times start·w."""
    rest = list(word)
    del rest[next(k for k, (base, _) in enumerate(rest) if base == resolvent)]
    for letter, power in start:
        for at, (base, own) in enumerate(rest):
            if base == letter and own >= power:
                rest[at : at + 1] = [(base, own - power)] * (own > power)
                break
            if family(base) != family(letter):
                return None
        else:
            return None
    return tuple(rest)
