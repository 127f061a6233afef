"""The spectrum of the inputs' covariance, as nodes and weights."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import legendre
from sympy import Expr

from symrm.exact.arrays import Floats
from symrm.exact.numbers import require_numeric
from symrm.laws import Law
from symrm.laws.discrete import as_population


def gauss_panels(breaks: Floats) -> tuple[Floats, Floats]:
    """Return the nodes and weights of Gauss's rule on each panel between the breaks."""
    nodes, weights = legendre.leggauss(16)
    half = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def graded_rules(law: Law) -> Iterator[tuple[Floats, Floats]]:
    """Yield nodes and weights for each piece of the continuous part of a law on [0, ∞).

    No panel spans more than a factor 3, so they integrate 1/(t + κ) and exp(−τt) at every scale.
    """
    for chart in law._table.charts:
        breaks = np.union1d(chart.cells, np.linspace(chart.start, chart.stop, 5))
        if chart.start == 0:
            power = round(
                -np.log2(chart.distance(0.5))
            )  # the distance is this power of the variable
            levels = 140 if chart.tail or chart.origin.floats[0] == 0 else 36
            breaks = np.union1d(breaks, breaks[1] / 3.0 ** np.arange(levels // power))
        while True:
            logs = np.log(chart.position(chart.distance(breaks[1:])))
            if not (wide := np.abs(np.diff(logs)) > 1.11).any():
                break
            breaks = np.union1d(breaks, (breaks[1:-1] + breaks[2:])[wide] / 2)
        nodes, lengths = gauss_panels(breaks)
        weights = chart.weight(nodes) * lengths * law._table.normaliser
        yield chart.position(chart.distance(nodes)), weights


class Population:
    """What the user passed as ``population=``."""

    def __init__(self, given: Any) -> None:
        self.is_white = given is None
        self.law = as_population(1 if given is None else given)

    @cached_property
    def rule(self) -> tuple[Floats, Floats, float]:
        """The positive eigenvalues, their weights, and the sum of those."""
        if self.is_white:
            return np.ones(1), np.ones(1), 1.0
        require_numeric(self.law.free_symbols, "A risk in floats")
        positions, masses, continuous = self.law._atom_arrays
        kept = positions > 0
        pieces = [(positions[kept], masses[kept]), *(graded_rules(self.law) if continuous else ())]
        points, weights = np.hstack(pieces)
        return points, weights, 1 - masses[~kept].sum()

    def exact_atoms(self, most: int) -> dict[Expr, Expr] | None:
        """Return the non-zero atoms, if they are few and there is nothing else."""
        if not self.law.free_symbols and len(self.rule[0]) > most:
            return None
        atoms = self.law.atoms()
        if len(atoms) > most or sympy.cancel(sympy.Add(*atoms.values())) != 1:
            return None
        return {point: mass for point, mass in atoms.items() if point != 0}

    def quantiles(self, levels: Floats) -> Floats:
        return np.ones_like(levels) if self.is_white else self.law.ppf(levels)
