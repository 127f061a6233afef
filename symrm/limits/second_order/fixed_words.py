"""The fluctuations of polynomials beside given fixed matrices, by the words of `polynomials.py`.

A run of fixed matrices is one letter of a word: their product less its mean, so that it has the
trace 0. Such letters are not orthogonal. So two words are correlated whenever their *skeletons*
match, which show only where a fixed letter stands, and each pair of those gives a factor tr D·E.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import cast

import numpy as np
import sympy
from sympy import Expr, Rational

from symrm.dyson.factors.fixed import FixedFactor
from symrm.dyson.fixed.values import Array
from symrm.dyson.pencils.pencil import Pencil
from symrm.exact.scalars import Scalar
from symrm.exact.size_limits import MEMORY
from symrm.limits.second_order.polynomials import WORDS, Basis, Words, least
from symrm.numerics.arrays import FloatArray

_FIXED = chr(0x10FFFF)  # any fixed letter, in a skeleton
_ONE = ""  # the identity, in the place of a fixed letter


class FixedBasis(Basis):
    """The traces of fixed matrices are floats, which the words take as exact numbers."""

    def __init__(self, pencils: Sequence[Pencil], longest: int, kurtosis: Expr) -> None:
        is_real = all(x.is_real for own in pencils for x in own.factors if x.is_fixed)
        super().__init__(pencils, longest, kurtosis, constants=[] if is_real else [sympy.I])
        given = {self.code[x]: x for own in pencils for x in own.coefficients if x.factor.is_fixed}
        factors = {key: cast(FixedFactor, x.factor) for key, x in given.items()}
        # A diagonal matrix is flat, and its entries have these shares in a trace.
        self.arrays = {key: factors[key].entries(x) for key, x in given.items()}
        self.shares = {key: x.weights for key, x in factors.items() if self.arrays[key].ndim == 1}
        self.skeleton = dict[int, str]()
        self.kurtosis = kurtosis
        self._split, self._paired = cache(self._centred_product), cache(self._trace_of_pair)

    def lower(self, value: Scalar) -> Expr:
        exact = super().lower(value)
        return sympy.expand(exact).evalf()

    def times(self, x: str, words: Words) -> Words:
        if x not in self.arrays:
            return super().times(x, words)
        found: Words = defaultdict(int)
        for word, c in words.items():
            head = word[:1] if word[:1] in self.arrays else _ONE
            (letter, mean), rest = self._split(x, head), word[len(head) :]
            found[letter + rest] += c
            if mean != 0:
                found[rest] += c * mean
        return found

    def across_ends(self, word: str) -> Words | None:
        if word[-1] not in self.arrays:
            return super().across_ends(word)
        if len(word) == 1:
            return {}
        return (
            self.times(word[-1], {word[:-1]: self.scalars.one}) if word[0] in self.arrays else None
        )

    def _centred_product(self, x: str, y: str) -> tuple[str, Scalar]:
        """Return a new letter for x·y less its mean, and that mean."""
        array = self.arrays[x] if y == _ONE else _product(self.arrays[x], self.arrays[y])
        MEMORY.require(array.nbytes * len(self.arrays), "Ask for a lower power.")
        letter, mean = chr(len(self.code) + len(self.skeleton)), 0j
        if array.ndim == 1:
            self.shares[letter] = self.shares[x]
            array = array - (mean := (array * self.shares[x]).sum())
        elif len(array) == array.shape[1]:
            array = array - (mean := array.diagonal().mean()) * np.eye(len(array))
        self.arrays[letter], self.skeleton[ord(letter)] = array, _FIXED
        return letter, self._exact(mean)

    def _trace_of_pair(self, x: str, y: str, how: str) -> Scalar:
        """Return the trace of x times y itself, its "transpose" or its "diagonal"."""
        a, b = (self.arrays.get(key, np.ones(1)) for key in (x, y))
        if a.ndim == b.ndim == 2 and how != "diagonal":
            b = b if how == "transpose" else b.T
            return self._exact((a * b).sum() / len(a))
        entries = (a if a.ndim == 1 else a.diagonal()) * (b if b.ndim == 1 else b.diagonal())
        shares: FloatArray | None = self.shares.get(x, self.shares.get(y))
        return self._exact(entries.mean() if shares is None else entries @ shares)

    def _exact(self, value: complex) -> Scalar:
        lift = self.scalars.lift
        real = lift(Rational(value.real))
        return real + lift(sympy.I) * lift(Rational(value.imag)) if value.imag else real

    def _pairing(self, first: str, second: str, how: str) -> Scalar:
        pairs = zip(first, second, strict=True)
        return prod(self._paired(x, y, how) for x, y in pairs if x in self.arrays)

    def shift(self, trace: Words) -> Scalar:
        total: Scalar = 0
        for word, c in trace.items():
            half, other = word[: len(word) // 2], word[len(word) // 2 :]
            if half.translate(self.skeleton | self.conjugate) == other.translate(self.skeleton):
                total += c * self.norm(half) * self._pairing(half, other, "transpose")
        for pair, weights in self.fourth.items() if self.kurtosis != 0 else ():
            for c, (d, e, dd, ee) in self._gaps(trace, 2 * pair):
                means = self._paired(d, dd, "diagonal") * self._paired(e, ee, "diagonal")
                total += c * weights[1] * means
        return total

    def covariance(self, first: Words, second: Words) -> Scalar:
        alike: dict[str, list[tuple[str, Scalar]]] = defaultdict(list)
        for word, c in second.items():
            for turned in (word[k:] + word[:k] for k in range(len(word))):
                alike[turned.translate(self.skeleton)].append((turned, c))
        total, pairs = cast(Scalar, 0), 0
        for word, c in first.items():
            partners = (word[::-1], self.adjoint, "itself"), (word, self.conjugate, "transpose")
            for own, images, how in partners:
                others = alike[own.translate(self.skeleton | images)]
                WORDS.require(pairs := pairs + len(others), "Ask for a lower power.")
                total += (
                    c * self.norm(word) * sum(b * self._pairing(own, x, how) for x, b in others)
                )
        for pair, weights in self.fourth.items() if self.kurtosis != 0 else ():
            theirs = list(self._gaps(second, pair))
            for a, (d, e) in self._gaps(first, pair):
                for b, (dd, ee) in theirs:
                    means = self._paired(d, dd, "diagonal") * self._paired(e, ee, "diagonal")
                    total += a * b * weights[0] * means
        return total

    def _gaps(self, trace: Words, random: str) -> Iterator[tuple[Scalar, list[str]]]:
        """Yield the words with just these random letters, as the fixed one after each of them.

        A word that can be turned into that order in several ways is shared among those.
        """
        for word, c in trace.items():
            places = [k for k, x in enumerate(word) if x not in self.arrays]
            if (letters := "".join(word[k] for k in places)) and least(letters) == random:
                after = (word[(k + 1) % len(word)] for k in places)
                gaps = [x if x in self.arrays else _ONE for x in after]
                turns = [k for k in range(len(gaps)) if letters[k:] + letters[:k] == random]
                share = self.scalars.lift(Rational(1, len(turns)))
                yield from ((c * share, gaps[k:] + gaps[:k]) for k in turns)


def _product(a: Array, b: Array) -> Array:
    if a.ndim == b.ndim == 2:
        return np.asarray(a @ b)
    return np.asarray(a[:, None] * b if b.ndim == 2 else a * b)
