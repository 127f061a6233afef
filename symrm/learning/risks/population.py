"""The spectrum of the inputs' covariance, as nodes and weights."""

from typing import Any

import numpy as np
import sympy
from numpy.polynomial import chebyshev
from sympy import Expr

from symrm.errors import InputError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.laws.discrete import Discrete, as_population
from symrm.spectra.inverse_map.critical import Load
from symrm.spectra.table_rules import positive_rule

_NODES = 16
_AT_THE_EDGE = 1e-9  # nearer than this share, the rounding of the edge spoils the seventh digit


class Population:
    """What the user passed as ``population=``."""

    def __init__(self, given: Any, shares: Floats | None = None) -> None:
        self.is_white = given is None
        given = given if shares is None else Discrete(given, shares)
        self.law = as_population(1 if given is None else given)

    @cached_property
    def rule(self) -> tuple[Floats, Floats, float]:
        """Nodes and weights that stand for the positive eigenvalues, and the mass of those."""
        if self.is_white:
            return np.ones(1), np.ones(1), 1.0
        require_numeric(self.law.free_symbols, "A risk in floats")
        points, weights, mass = positive_rule(self.law.table)
        return *condensed(points, weights), mass

    def saddles(self, ratios: Floats) -> tuple[Floats, Floats]:
        """Return how far below the least node ψ has its maximum, and that maximum.

        It is the lower edge of the positive eigenvalues of the sample covariance.
        """
        points, weights, _ = self.rule
        gap = Load(points, np.sqrt(weights) * points).lowest_distances(ratios)
        offsets = points - points.min() + gap[:, None]
        return gap, (points.min() - gap) ** 2 * ratios * (points / offsets**2 @ weights)

    def require_stable(self, ratios: Floats, ridges: Floats) -> None:
        """Refuse a negative ridge that reaches the spectrum, where the risk is infinite."""
        if not (negative := ridges < 0).any() or not self.rule[0].size:
            return
        distinct, rows = np.unique(ratios[negative], return_inverse=True)
        edges = self.saddles(distinct)[1][rows]
        if (beyond := ridges[negative] <= -(1 - _AT_THE_EDGE) * edges).any():
            first = beyond.argmax()
            raise InputError(
                f"A negative ridge must lie above minus the least positive eigenvalue of the "
                f"sample covariance, which is {edges[first]:.6g} at the ratio "
                f"{distinct[rows[first]]:.6g}, but got {ridges[negative][first]:.6g}."
            )

    def exact_atoms(self, most: float) -> dict[Expr, Expr] | None:
        """Return the non-zero atoms, if they are few and there is nothing else."""
        if not self.law.free_symbols and len(positive_rule(self.law.table)[0]) > most:
            return None
        atoms = self.law.atoms()
        if len(atoms) > most or sympy.cancel(sympy.Add(*atoms.values())) != 1:
            return None
        return {point: mass for point, mass in atoms.items() if point != 0}

    def quantiles(self, levels: Floats) -> Floats:
        return np.ones_like(levels) if self.is_white else self.law.ppf(levels)


def condensed(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Replace crowds of points by their Gauss rules.

    In each crowd the distance from the least point varies by a factor 3 at most. The risks'
    integrands have their poles to the left of that point or high above, so no digit is lost.
    """
    if points.size <= 2 * _NODES:
        return points, weights
    order = np.argsort(points)
    points, weights = points[order], weights[order]
    with np.errstate(divide="ignore"):
        levels = np.floor(np.log(points - points[0]) / np.log(3))
    cuts = np.flatnonzero(levels[1:] != levels[:-1]) + 1
    rules = [*map(_gauss_rule, np.split(points, cuts), np.split(weights, cuts))]
    nodes, masses = np.hstack(rules)
    return nodes, masses


def _gauss_rule(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Golub and Welsch: the nodes are the eigenvalues of t on the polynomials of low degree."""
    if points.size <= 2 * _NODES or points[0] == points[-1]:
        return points, weights
    width = points[-1] - points[0]
    shares = (points - points[0]) / width
    polynomials = chebyshev.chebvander(2 * shares - 1, _NODES - 1)
    basis = np.linalg.qr(np.sqrt(np.maximum(weights, 0))[:, None] * polynomials)[0]
    nodes, vectors = np.linalg.eigh(basis.T @ (shares[:, None] * basis))
    return points[0] + width * np.maximum(nodes, 0), weights.sum() * vectors[0] ** 2
