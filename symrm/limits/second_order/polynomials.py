"""The fluctuations of polynomials, exactly.

Words in the generators stand here for the orthogonal basis of their free product: a run xᵏ of an
invariant matrix is its monic orthogonal polynomial, Gaussian letters are Wick ordered, and a Haar
matrix is never next to its adjoint. The trace of such a word is a sum of *cyclic* words, which are
ordered in that way across their two ends too. With |w|² for the squared norm of a word,

    Cov(Tr w, Tr v) → |w|² · (the number of rotations of v, and of vᵀ, that equal w*),
    E Tr w → |u|² if w is u followed by its entrywise conjugate, and else 0.

These are the terms tr Tᵐ/m of the stability operator's -log det(1 - T), one word at a time.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from math import prod

import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.pencils.assembly import assemble
from symrm.dyson.pencils.pencil import Pencil
from symrm.exact.scalars import Scalar, Scalars
from symrm.exact.size_limits import Limit
from symrm.laws import Discrete, Law
from symrm.limits.second_order.letters import (
    SecondOrder,
    cut_alike,
    kurtosis_weights,
    read_leaf,
    without_wisharts,
)
from symrm.matrices.expression import Matrix
from symrm.matrices.words import degree

Words = dict[str, Scalar]  # one character for each generator

WORDS = Limit("orthogonal_words", 1_000_000, "number of words in the fluctuations of a polynomial")


def of_polynomials(
    matrices: Sequence[Matrix], kurtosis: Expr, kind: "type[Basis] | None" = None
) -> SecondOrder:
    """Return the second order of limit expressions without inverses and functions."""
    matrices = cut_alike([without_wisharts(matrix) for matrix in matrices])
    pencils = [assemble(matrix, read_leaf)[0] for matrix in matrices]
    longest = max(degree(matrix, lambda leaf: hasattr(leaf, "law")) for matrix in matrices)
    basis = (kind or Basis)(pencils, longest, kurtosis)
    traces, lower = [basis.trace(pencil) for pencil in pencils], basis.lower
    return SecondOrder(
        [lower(basis.shift(trace)) for trace in traces],
        [[lower(basis.covariance(a, b)) for b in traces] for a in traces],
    )


class Basis:
    """The orthogonal words in the generators of some pencils."""

    def __init__(
        self,
        pencils: Sequence[Pencil],
        longest: int,
        kurtosis: Expr,
        constants: Iterable[Expr] = (),
    ) -> None:
        own = [x for pencil in pencils for x in pencil.coefficients]
        generators = dict.fromkeys(z for x in own for y in (x, x.adjoint) for z in (y, y.conjugate))
        self.code = code = {x: chr(k) for k, x in enumerate(generators)}
        self.adjoint = {ord(code[x]): code[x.adjoint] for x in code}
        self.conjugate = {ord(code[x]): code[x.conjugate] for x in code}
        laws = {x: _recurrence(x.factor.law, longest) for x in code if x.factor.law}
        linear = [x for x in code if x.is_linear]
        self.scalars = Scalars(
            [
                kurtosis,
                *constants,
                *(v for pencil in pencils for entries in pencil.matrices for v in entries.values()),
                *(v for x in linear for v in (x.variance, *kurtosis_weights(x))),
                *(v for pairs in laws.values() for pair in pairs for v in pair),
            ]
        )
        lift = self.scalars.lift
        self.variance = {code[x]: lift(x.variance) for x in linear}
        self.recurrence = {code[x]: [(lift(a), lift(b)) for a, b in laws[x]] for x in laws}
        self.fourth = {
            least(code[x] + code[x.adjoint]): [
                lift(kurtosis) * lift(w) for w in kurtosis_weights(x)
            ]
            for x in linear
        }

    def lower(self, value: Scalar) -> Expr:
        return self.scalars.lower(value)

    def trace(self, pencil: Pencil) -> Words:
        """Return the random part of the trace of a pencil's Schur complement, in cyclic words."""
        steps: dict[int, list[tuple[int, Generator | None, Scalar]]] = defaultdict(list)
        for generator, entries in ((None, pencil.constant), *pencil.coefficients.items()):
            for (i, j), value in entries.items():
                if i != j or i < pencil.outputs:  # the rest of the diagonal is -1
                    steps[i].append((j, generator, self.scalars.lift(value)))
        total: Words = {}
        for output in range(pencil.outputs):
            # Each row is a sum over later ones, and at last over the output itself.
            columns: dict[int, Words] = {k: {} for k in range(pencil.outputs)}
            columns[output] = {"": self.scalars.one}
            pending = [output]
            while pending:
                if missing := [j for j, _, _ in steps[pending[-1]] if j not in columns]:
                    pending.append(missing[0])
                    continue
                row, found = pending.pop(), Words()
                for j, x, value in steps[row]:
                    _add(found, self.times(self.code[x], columns[j]) if x else columns[j], value)
                WORDS.require(len(found), "Ask for a lower power.")
                columns[row] = found
            _add(total, columns[output], 1)
        return self._cyclic(total)

    def times(self, x: str, words: Words) -> Words:
        """Multiply by a generator from the left."""
        if x in self.recurrence:  # x·pₖ = pₖ₊₁ + aₖ·pₖ + bₖ·pₖ₋₁
            found: Words = defaultdict(int)
            for word, c in words.items():
                run = len(word) - len(word.lstrip(x))
                a, b = self.recurrence[x][run]
                found[word] += a * c
                if run:
                    found[word[1:]] += b * c
                if self.recurrence[x][run + 1][1] != 0:  # else pₖ₊₁ vanishes at all the atoms
                    found[x + word] += c
            return found
        partner = self.adjoint[ord(x)]
        if x not in self.variance:
            return {w[1:] if w[:1] == partner else x + w: c for w, c in words.items()}
        found = {x + word: c for word, c in words.items()}
        _add(found, {w[1:]: c for w, c in words.items() if w[:1] == partner}, self.variance[x])
        return found

    def _cyclic(self, words: Words) -> Words:
        """Multiply the last letters of each word into its first ones."""
        found: Words = defaultdict(int)
        while words:
            shorter: Words = defaultdict(int)
            for word, c in words.items():
                if word and (joined := self.across_ends(word)) is not None:
                    _add(shorter, joined, c)
                if word and (joined is None or word[-1] in self.variance):  # Wick order keeps both
                    found[least(word)] += c
            words = shorter
        return dict(found)

    def across_ends(self, word: str) -> Words | None:
        """Return what the last letter times the first one gives; None if they are orthogonal."""
        last = word[-1]
        if last in self.recurrence and not word.strip(last):
            return {}  # a function of a given spectrum is not random
        if word[0] != self.adjoint[ord(last)]:
            return None
        if last in self.recurrence:
            return self._turned(word)
        return {word[1:-1]: self.variance.get(last, self.scalars.one)} if len(word) > 1 else {}

    def _turned(self, word: str) -> Words:
        """Return pₖ(x)·u for the word u·pₖ(x)."""
        x = word[-1]
        rest = word.rstrip(x)
        before, current = Words(), {rest: self.scalars.one}
        for a, b in self.recurrence[x][: len(word) - len(rest)]:
            following = self.times(x, current)
            _add(following, current, -a)
            _add(following, before, -b)
            before, current = current, following
        return current

    def norm(self, word: str) -> Scalar:
        """Return |w|², for a word that does not start in the middle of a run."""
        norm: Scalar = prod(v ** word.count(x) for x, v in self.variance.items() if v != 1)
        for x, run in groupby(word) if self.recurrence else ():
            norm *= prod(b for _, b in self.recurrence.get(x, [])[1 : len(list(run)) + 1])
        return norm

    def shift(self, trace: Words) -> Scalar:
        total = sum(trace.get(pair * 2, 0) * weights[1] for pair, weights in self.fourth.items())
        for word, c in trace.items():
            half = word[: len(word) // 2]
            if word == half + half.translate(self.conjugate):
                total += c * self.norm(half)
        return total

    def covariance(self, first: Words, second: Words) -> Scalar:
        total = sum(first.get(w, 0) * second.get(w, 0) * v[0] for w, v in self.fourth.items())
        for word, c in first.items():
            partners = word[::-1].translate(self.adjoint), word.translate(self.conjugate)
            if (other := sum(second.get(least(partner), 0) for partner in partners)) != 0:
                rotations = len(word) // (word + word).find(word, 1)
                total += c * other * self.norm(word) * rotations
        return total


def least(word: str) -> str:
    """Return the first of the rotations of a word; it starts where a run does."""
    twice, size, low = word + word, len(word), min(word)
    return min([twice[k : k + size] for k, x in enumerate(word) if x == low])


def _add(total: Words, words: Words, factor: Scalar) -> None:
    for word, c in words.items() if factor != 0 else ():
        total[word] = total.get(word, 0) + factor * c


def _recurrence(law: Law, count: int) -> list[tuple[Expr, Expr]]:
    """Return aₖ and bₖ up to k = count, by Chebyshev's algorithm on the integrals of pₖ·xʲ."""
    zero = sympy.S.Zero
    current = [sympy.S.One, *law.exact_moments(2 * count)]
    before, pairs = [zero] * len(current), list[tuple[Expr, Expr]]()
    for k in range(count + 1):
        if isinstance(law, Discrete) and k == len(law.points):
            break
        b = sympy.cancel(current[k] / before[k - 1]) if k else zero
        if k == count:
            return [*pairs, (zero, b)]
        a = sympy.cancel(current[k + 1] / current[k] - (before[k] / before[k - 1] if k else 0))
        pairs.append((a, b))
        terms: Iterable[tuple[Expr, ...]] = zip(current[1:], current, before, strict=False)
        before, current = current, [sympy.cancel(up - a * own - b * low) for up, own, low in terms]
    return [*pairs, (zero, zero)]
