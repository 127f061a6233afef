"""Fixed quadrature rules for a law, which serve a whole family of integrands."""

from collections.abc import Callable

import numpy as np

from symrm.exact.arrays import Floats
from symrm.numerics.panels import gauss_panels
from symrm.spectra.segments import Segment
from symrm.spectra.table import DensityTable

_NODES = 16  # on a panel of ratio 3, they integrate 1/(t + κ) to a float's digits
_RATIO, _LOG_RATIO = 3.0, 1.11  # the second is a little more than log 3
_LEAST_BREAKS = 5  # in each segment
# Panels shrink towards an end by this many factors of 3: to 1e-17 of the segment beside an edge,
# where floats end, and to 1e-67 beside 0 or ∞, where the integrands can still change.
_LEVELS_AT_EDGE, _LEVELS_AT_SCALE = 36, 140


def _cells(segment: Segment) -> Floats:
    return np.union1d(segment.cells, [segment.start, segment.stop])


def table_rule(
    table: DensityTable, terms: int, breaks_of: Callable[[Segment], Floats] = _cells
) -> tuple[Floats, Floats]:
    """Return the atoms, and then Gauss's rule between some breaks in each segment of the table."""
    positions, masses, continuous = table.atoms
    parts = [(positions, masses)]
    for segment in table.segments if continuous else ():
        nodes, lengths = gauss_panels(breaks_of(segment), terms)
        weights = segment.weight(nodes) * lengths * table.normaliser
        parts += [(segment.position(segment.distance(nodes)), weights), segment.lump()]
    points, weights = np.hstack(parts)
    return points, weights


def _graded(segment: Segment) -> Floats:
    """No panel spans more than a factor 3, so 1/(t + κ) and exp(−τt) are smooth at every scale."""
    breaks = np.union1d(segment.cells, np.linspace(segment.start, segment.stop, _LEAST_BREAKS))
    if segment.start == 0:
        power = round(-np.log2(segment.distance(0.5)))  # distance = variable**power
        is_at_scale = segment.tail or segment.origin.floats[0] == 0
        levels = _LEVELS_AT_SCALE if is_at_scale else _LEVELS_AT_EDGE
        breaks = np.union1d(breaks, breaks[1] / _RATIO ** np.arange(levels // power))
    while True:
        logs = np.log(segment.position(segment.distance(breaks[1:])))
        if not (wide := np.abs(np.diff(logs)) > _LOG_RATIO).any():
            return breaks
        breaks = np.union1d(breaks, (breaks[1:-1] + breaks[2:])[wide] / 2)


def positive_rule(table: DensityTable) -> tuple[Floats, Floats, float]:
    """Return nodes and weights for all of a law on [0, ∞) but its atom at 0, and their mass."""
    positions, masses, _ = table.atoms
    dropped = np.flatnonzero(positions <= 0)
    points, weights = np.delete(table_rule(table, _NODES, _graded), dropped, axis=1)
    return points, weights, 1 - masses[dropped].sum()
