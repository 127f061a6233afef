"""Fixed quadrature rules for a law on [0, ∞), which serve a whole family of integrands."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import legendre

from symrm.exact.arrays import Floats
from symrm.laws.law import Law


def gauss_panels(breaks: Floats) -> tuple[Floats, Floats]:
    """Return the nodes and weights of Gauss's rule on each panel between the breaks."""
    nodes, weights = legendre.leggauss(16)
    half = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def _graded_rules(law: Law) -> Iterator[tuple[Floats, Floats]]:
    """Yield nodes and weights for each piece of the continuous part of a law on [0, ∞).

    No panel spans more than a factor 3, so they integrate 1/(t + κ) and exp(−τt) at every scale.
    """
    for segment in law.table.segments:
        breaks = np.union1d(segment.cells, np.linspace(segment.start, segment.stop, 5))
        if segment.start == 0:
            power = round(-np.log2(segment.distance(0.5)))  # distance = variable**power
            levels = 140 if segment.tail or segment.origin.floats[0] == 0 else 36
            breaks = np.union1d(breaks, breaks[1] / 3.0 ** np.arange(levels // power))
        while True:
            logs = np.log(segment.position(segment.distance(breaks[1:])))
            if not (wide := np.abs(np.diff(logs)) > 1.11).any():
                break
            breaks = np.union1d(breaks, (breaks[1:-1] + breaks[2:])[wide] / 2)
        nodes, lengths = gauss_panels(breaks)
        weights = segment.weight(nodes) * lengths * law.table.normaliser
        yield segment.position(segment.distance(nodes)), weights


def positive_rule(law: Law) -> tuple[Floats, Floats, float]:
    """Return nodes and weights for all of the law above 0, atoms included, and its mass there."""
    positions, masses, continuous = law.atom_arrays
    kept = positions > 0
    pieces = [(positions[kept], masses[kept]), *(_graded_rules(law) if continuous else ())]
    points, weights = np.hstack(pieces)
    return points, weights, 1 - masses[~kept].sum()
