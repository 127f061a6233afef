"""Panels on (0, 1) with Gauss's nodes, on which a profile becomes a matrix, and their refinement.

If all the profiles are stepped, each panel is a cell with one node, and nothing is approximated.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from symrm.dyson.profiles.pencil import ProfiledPencil, Window
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property
from symrm.matrices.profiles.lines import Line
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.panels import gauss_panels, gauss_rule
from symrm.numerics.rounding import UNDERFLOW

NODES = Limit("profile_nodes", 2_000, "number of cells or nodes along the side of a profile")

#: Two results agree if they differ by this share of their size. Ten times as much is promised.
AGREEMENT = 1e-9

# A kink of G is passed on by each slanted line, one derivative smoother. Past so many steps, or
# so many panels, it is left to the refinement.
_GENERATIONS, _FIRST_PANELS = 8, 40
_SAME_BREAK = 1e-14  # breaks this close are one, which rounding has parted
_MOST_ROUNDS = 24
_MOST_FAILURES = 3  # meshes without a solution, after which a point counts as singular
_ROUGHEST = 1 / 30  # panels are split from this share of the greatest roughness up
_NEGLIGIBLE = 1e-8  # a function this small beside the largest may be mere rounding
_SHORTEST = 1e-13  # the nodes of a shorter panel are not distinct floats


@dataclass(frozen=True)
class Mesh:
    """Each panel between the `breaks` has `terms` nodes."""

    breaks: tuple[float, ...]
    terms: int

    @cached_property
    def _rule(self) -> tuple[FloatArray, FloatArray]:
        return gauss_panels(np.array(self.breaks), self.terms)

    @property
    def nodes(self) -> FloatArray:
        return self._rule[0]

    @property
    def weights(self) -> FloatArray:
        return self._rule[1]

    def _basis(self, panel: Any, t: FloatArray) -> FloatArray:
        """Return Lagrange's polynomials of a panel, along a new last axis."""
        breaks = np.array(self.breaks)
        local = 2 * (t - breaks[panel]) / (breaks[panel + 1] - breaks[panel]) - 1
        return legvander(local, self.terms - 1) @ gauss_rule(self.terms).to_coefficients.T

    def interpolated(self, values: Any, t: FloatArray) -> Any:
        """Carry functions from the nodes, along the last axis, to other positions."""
        panel = np.searchsorted(self.breaks[1:-1], t, "right")
        return (self._by_panel(values)[..., panel, :] * self._basis(panel, t)).sum(axis=-1)

    def _by_panel(self, values: Any) -> Any:
        return values.reshape(*values.shape[:-1], len(self.breaks) - 1, self.terms)

    def kernel(self, window: Window) -> FloatArray:
        """Return the matrix of f ↦ ∫ s(t, u) f(u) du.

        That is Gauss's rule, but where a slanted line crosses a pair of panels. There it is
        Galerkin's projection, integrated over the pieces between the lines, which has the same
        order of accuracy and keeps the matrix symmetric under the weights.
        """
        matrix = window.variances(self.nodes[:, None], self.nodes) * self.weights
        slanted = [line for line in window.lines if line.a and line.b]
        if not slanted:
            return matrix
        lines, breaks = np.array(slanted, float), np.array(self.breaks)
        a, b, c = lines.T[:, :, None, None]
        sides = a * breaks[:, None] + b * breaks - c
        corners = np.array([x[:, :, part] for x in (sides[:, 1:], sides[:, :-1]) for part in _ENDS])
        crosses = (corners.min(axis=0) < 0) & (corners.max(axis=0) > 0)
        for i, j in np.argwhere(crosses.any(axis=0)).tolist():
            rows, cols = (slice(k * self.terms, (k + 1) * self.terms) for k in (i, j))
            integrals = self._projected(window, lines[crosses[:, i, j]], i, j)
            matrix[rows, cols] = integrals / self.weights[rows, None]
        return matrix

    def _projected(self, window: Window, lines: FloatArray, i: int, j: int) -> FloatArray:
        """Return ∬ p(t) s(t, u) q(u) for Lagrange's polynomials p of panel i and q of panel j."""
        ends, rims, rule = (
            self.breaks[i : i + 2],
            self.breaks[j : j + 2],
            gauss_rule(self.terms + 2),
        )
        turns = crossings([*map(Line._make, lines), *(Line._make((0, 1, u)) for u in rims)])
        inside = np.clip([*ends, *turns], ends[0], ends[1])
        t, weights = gauss_panels(np.unique(inside), len(rule.nodes))
        heights = (lines[:, 2] - lines[:, 0] * t[:, None]) / lines[:, 1]
        cuts = np.sort(np.hstack([heights.clip(rims[0], rims[1]), np.tile(rims, (len(t), 1))]))
        lengths = np.diff(cuts)[..., None]
        # An empty piece lies on a line, where the profile need not be defined.
        u = np.where(
            lengths > 0, cuts[:, :-1, None] + lengths * rule.nodes, self.nodes[j * self.terms]
        )
        masses = window.variances(t[:, None, None], u) * lengths * rule.weights
        inner = np.einsum("tkq,tkqb->tb", masses, self._basis(j, u))
        return np.asarray((self._basis(i, t) * weights[:, None]).T @ inner)

    def split(self, functions: ComplexArray) -> tuple[float, ...]:
        """Return more breaks, where some rows of functions are far from polynomials."""
        values, widths = self._by_panel(functions), np.diff(self.breaks)
        tails = np.abs(gauss_rule(self.terms).coefficients(values)[..., -2:]).sum(axis=-1)
        sizes = np.abs(values).max(axis=-1)
        sizes = sizes + _NEGLIGIBLE * np.median(sizes.max(axis=1), axis=1)[:, None, None]
        roughness = (tails / (sizes + UNDERFLOW)).max(axis=1) * np.sqrt(widths)
        is_smooth = roughness < _ROUGHEST * roughness.max(axis=1, keepdims=True)
        breaks = list(self.breaks)
        for k in np.flatnonzero(~is_smooth.all(axis=0) & (widths > _SHORTEST)).tolist():
            low, high = self.breaks[k : k + 2]
            # Layers form at the two ends, where a profile tends to vanish.
            shares = [0.5, *[0.125] * (low == 0 != high - 1), *[0.875] * (high == 1 != low + 1)]
            breaks += [low + share * (high - low) for share in shares]
        return tuple(sorted(breaks))


_ENDS = slice(1, None), slice(-1)


def crossings(lines: Iterable[Line]) -> Iterator[Any]:
    """Yield the x at which each two lines meet."""
    for first, second in combinations(lines, 2):
        if determinant := first.a * second.b - second.a * first.b:
            yield (first.c * second.b - second.c * first.b) / determinant


def first_breaks(model: ProfiledPencil) -> tuple[float, ...]:
    """Return the points at which G may jump or have a kink."""
    return breaks_between(model.windows)


def breaks_between(windows: Iterable[Window]) -> tuple[float, ...]:
    """Return those of any function that is built from integrals against these profiles."""
    breaks, slanted = {Fraction(0), Fraction(1)}, set[Line]()
    for window in windows:
        upright = (line for line in window.lines if not line.b)
        breaks.update(line.c if line.a == 1 else line.c / line.a for line in upright)
        own = [line for line in window.lines if line.a and line.b]
        breaks.update(t for t in crossings(own) if 0 < t < 1)
        slanted.update(own)
    for generation in range(_GENERATIONS):
        images = {line.transposed.height(u) for line in slanted for u in breaks}
        more = breaks | {t for t in images if 0 < t < 1}
        if len(more) > _FIRST_PANELS and generation:
            break
        breaks = more
    ordered = sorted(map(float, breaks))
    return (*(low for low, high in pairwise(ordered) if high - low > _SAME_BREAK), 1.0)


class Approximation(NamedTuple):
    """What a mesh gives for some cases, with a row for each. It is NaN where there is no result."""

    values: ComplexArray  # (case, number)
    allowance: FloatArray  # (case, number): how far another mesh may differ
    functions: ComplexArray  # (case, function, node): those that have to be resolved


def refined(
    breaks: tuple[float, ...],
    terms: tuple[int, int],
    count: int,
    compute: Callable[[Mesh, np.ndarray], Approximation],
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Split panels until a coarse and a fine rule on them agree, for each of so many cases.

    The last call of `compute` for a case is the one with the fine rule. Return for which cases
    that is good, and the last breaks.
    """
    is_good, failures, cases = np.zeros(count, bool), np.zeros(count), np.arange(count)
    for _ in range(_MOST_ROUNDS):
        meshes = [Mesh(breaks, own) for own in terms]
        coarse, fine = (compute(mesh, cases) for mesh in meshes)
        is_good[cases] = (np.abs(coarse.values - fine.values) <= fine.allowance).all(axis=1)
        failures[cases] += np.isnan(fine.values).any(axis=1)
        going = ~is_good[cases] & (failures[cases] < _MOST_FAILURES)
        if not going.any():
            break
        finer = meshes[1].split(fine.functions[going])
        if finer == breaks or (len(finer) - 1) * terms[1] > NODES.value:
            break
        breaks, cases = finer, cases[going]
    return is_good, breaks
