"""One small numerical example of a theorem, at ridges so large that plain iteration solves it.

It tells which factor of an equation holds at the true solution, and what may be divided by.

Each side has a few coordinates of one weight, and a last one that takes the rest of its size. A
rectangular matrix is 0 on that, so Tr A·B = Tr B·A holds for sides of any sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from sympy import Expr

from symrm.dyson.fixed.graph import Edge, Pair
from symrm.dyson.fixed.words import Corner, Polynomial, Word, expanded, family
from symrm.exact.symbols import n
from symrm.limits.theorems.scalars import Scalars
from symrm.limits.theorems.setting import WrittenGraph
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import Entrywise, Matrix, MatrixFunction
from symrm.numerics.arrays import ComplexArray

_SIDE = 5  # fewer coordinates would give the traces of short words relations of their own
_SWEEPS, _SETTLED = 50, 1e-14


class Witness:
    """Values for the fixed matrices, beside those that `scalars` has for the numbers."""

    def __init__(self, scalars: Scalars, sizes: Sequence[Expr]) -> None:
        self._scalars, self._rng = scalars, np.random.default_rng(0)
        self._weight = min(abs(self._number(size)) for size in sizes) / _SIDE
        self._drawn = cache(self._draw)

    def _number(self, value: Expr) -> complex:
        return self._scalars.number(self._scalars(value.xreplace({n: 1}) + 0 * n))

    def _draw(self, base: Matrix) -> ComplexArray:
        array = self._rng.uniform(-0.3, 0.3, (_SIDE, _SIDE)) + 0j
        array[-1] = array[:, -1] = 0
        if not base.is_square:
            return array + np.diag([1] * (_SIDE - 1) + [0])
        diagonal = np.diag(self._rng.uniform(0.5, 1.5, _SIDE))
        if family(base) == "diagonal":
            return diagonal + 0j
        return np.asarray(diagonal + (array @ array.T if base == base.H else array))

    def _base(self, base: Matrix) -> ComplexArray:
        match base:
            case Letter() if base != base.ensemble:
                own = self._drawn(base.ensemble)
                return own.T if base.transposed else own
            case MatrixFunction():  # any function will do
                own = self._polynomial(expanded(base.matrix))
                return np.asarray(own @ own / 2 + self._drawn(base)[-1, -1] * np.eye(_SIDE))
            case Letter() | Corner() | Entrywise():
                return self._drawn(base)
        return self._polynomial(expanded(base))

    def _word(self, word: Word) -> ComplexArray:
        factors = [np.eye(_SIDE, dtype=complex)]
        for base, power in word:
            values, vectors = np.linalg.eig(self._base(base))
            factors.append(vectors * values ** float(power) @ np.linalg.pinv(vectors))
        return np.asarray(reduce(np.matmul, factors))

    def _polynomial(self, polynomial: Polynomial) -> ComplexArray:
        terms = (self._number(value) * self._word(word) for word, value in polynomial.items())
        return np.asarray(sum(terms, np.zeros((_SIDE, _SIDE), complex)))

    def _weights(self, size: Expr) -> ComplexArray:
        share = self._weight / self._number(size)
        return np.array([share] * (_SIDE - 1) + [1 - (_SIDE - 1) * share])

    def mean(self, word: Word) -> complex:
        """Return the normalised trace of a word."""
        with np.errstate(all="ignore"):
            try:
                return complex(self._word(word).diagonal() @ self._weights(word[0][0].shape[0]))
            except np.linalg.LinAlgError:
                return complex("nan")

    def solve(
        self, graph: WrittenGraph, block: int, ridge: float
    ) -> dict[tuple[str, Pair], complex] | None:
        """Return w and σ for the pairs in a diagonal block, or None if the iteration is slow.

        The ridge is added to each inverted matrix.
        """
        place = {row: k for k, row in enumerate(graph.blocks[block])}
        if not (pairs := graph.stages.get((block, block))):
            return {}
        constant = np.zeros((len(place), _SIDE, len(place), _SIDE), complex)
        for row, i in place.items():
            for col in place.keys() & graph.fixed[row].keys():
                constant[i, :, place[col]] = self._polynomial(graph.fixed[row][col])
            constant[i, :, i] += ridge * (row in graph.inverted) * np.eye(_SIDE)
        number: Callable[[Expr], Any] = cache(self._number)
        weights = {e: self._weights(graph.sizes[e.end]) for e, _ in pairs}
        w, sigma = (dict.fromkeys(pairs, 0j) for _ in "wσ")

        def trace(e: Edge, f: Edge) -> complex:
            return complex(inverse[place[e.end], :, place[f.start]].diagonal() @ weights[e])

        for _ in range(_SWEEPS):
            pencil = constant.copy()
            for (e, f), value in sigma.items():
                weight = number(e.weight) * number(f.weight) * value
                pencil[place[e.start], :, place[f.end]] += weight * np.eye(_SIDE)
            flat = pencil.reshape(len(place) * _SIDE, -1)
            inverse = np.linalg.inv(-flat).reshape(pencil.shape)
            w, old = {pair: trace(*pair) for pair in pairs}, sigma
            sigma = {x: graph.self_energy(x, w.__getitem__, old.__getitem__, number) for x in w}
            sizes = [abs(x) for x in sigma.values()]
            floor = _SETTLED * max(sizes, default=0) / 100
            if all(abs(sigma[x] - old[x]) <= _SETTLED * abs(old[x]) + floor for x in pairs):
                return {("w", x): w[x] for x in w} | {("sigma", x): sigma[x] for x in w}
        return None
