"""The test that tells the true solution of a stage from the others, on the axis and off it.

With any solution, the inverse of the pencil is a series of orthogonal terms H·x·H·x⋯H. Each term's
mean square comes from the one before by a positive map. The series converges, and its mean is then
H, just if the spectral radius of that map is below 1. In a bulk it tends to 1.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.factor import Generator
from symrm.dyson.fixed.graph import Graph, Pair, haar_shares
from symrm.dyson.fixed.paths import Arithmetic, BlockInverse
from symrm.dyson.fixed.values import Array, Evaluation
from symrm.dyson.fixed.words import Polynomial
from symrm.exact.state import cached_property
from symrm.numerics.arrays import FloatArray


class Stability:
    """That map for one diagonal block, whose σ are given as formulas.

    It acts on matrices Y whose rows and columns are edges of one generator.
    """

    def __init__(
        self,
        graph: Graph,
        block: int,
        sigmas: Mapping[Pair, Expr],
        arithmetic: Arithmetic[Polynomial],
    ) -> None:
        self._graph, self._block, self._sigmas, self._arithmetic = graph, block, sigmas, arithmetic
        self._edges = [e for e in graph.edges if graph.place_of(e) == block]
        self._generators = list(dict.fromkeys(e.generator for e in self._edges))
        self._edges.sort(key=lambda e: self._generators.index(e.generator))

    @cached_property
    def _entries(self) -> dict[Pair, Polynomial]:
        """W(e, f): the weight of e, times H from its end to the start of f."""
        rows, times = self._graph.blocks[self._block], self._arithmetic.times
        inverse = BlockInverse(self._graph, self._block, self._sigmas.__getitem__, self._arithmetic)
        return {
            (e, f): times({(): e.weight}, inverse.entry(rows.index(e.end), rows.index(f.start)))
            for e, f in product(self._edges, repeat=2)
        }

    def radius(self, at: Evaluation, count: int) -> FloatArray:
        """Return the spectral radius at so many points, or infinity."""
        own = self._generators
        fixed = np.block([[self._through_fixed(at, count, g, h) for h in own] for g in own])
        step = self._through_random(at, count) @ fixed
        radius = np.full(count, np.inf)
        rows = np.isfinite(step).all(axis=(1, 2))
        radius[rows] = abs(np.linalg.eigvals(step[rows])).max(axis=1)
        return radius

    def _through_fixed(self, at: Evaluation, count: int, g: Generator, h: Generator) -> Array:
        """Return the part of Y ↦ tr W·Y·W* that leads from h to g.

        Between a Haar matrix and its adjoint W is centred, since the two cancel around a number.
        """
        rows, cols = ([e for e in self._edges if e.generator == x] for x in (g, h))
        is_centred = self._graph.variances[g] is None and h == g.adjoint
        entries = [self._entries[pair] for pair in product(rows, cols)]
        gram = at.gram(entries, count, is_centred=is_centred)
        gram = gram.reshape(count, len(rows), len(cols), len(rows), len(cols))
        return gram.swapaxes(2, 3).reshape(count, len(rows) ** 2, len(cols) ** 2)

    def _through_random(self, at: Evaluation, count: int) -> Array:
        """Return the map Y ↦ v·Q·Y·Q* + (1/v − 1)·σQ·Y·(σQ)*, with Q = 1 − σ².

        For a Haar matrix, v is the share of its columns. For a Gaussian one it is the variance,
        and σ counts as 0.
        """
        edges, variances = self._edges, self._graph.variances
        sigma = np.zeros((count, len(edges), len(edges)), complex)
        v = np.empty((count, len(edges), 1), complex)
        for i, e in enumerate(edges):
            variance = variances[e.generator]
            v[:, i, 0] = at(haar_shares(e)[1] if variance is None else variance).value
            for j, f in enumerate(edges if variance is None else ()):
                sigma[:, i, j] = at(e.weight * self._sigmas.get((e, f), sympy.S.Zero)).value
        first, second = np.nonzero([[e.generator == f.generator for f in edges] for e in edges])

        def sandwich(x: Array) -> Array:
            return np.asarray(x[:, first[:, None], first] * x[:, second[:, None], second].conj())

        q, v = np.eye(len(edges)) - sigma @ sigma, v[:, first]
        return np.asarray(v * sandwich(q) + (1 / v - 1) * sandwich(sigma @ q))
