"""Partial fractions Σ w/(t − z) that follow a real function on the support of a measure.

Cauchy's integral over a contour round the support is such a sum. The support is halved until the
Chebyshev series of f on each panel shows that f is analytic and moderate inside a Bernstein
ellipse, and the poles are put on those ellipses. At a step or a kink the contour comes down to the
axis, and the poles crowd towards it (Gopal and Trefethen's lightning method).

The weights come from least squares, so f is needed on the axis alone, and the error ∫ |f − sum| dμ
is measured. The poles depend on the panels only, and so serve many functions.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from flint import acb, arb, arb_mat

from symrm.errors import AccuracyError
from symrm.exact.state import cached_property, working_bits
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.panels import chebyshev_rule

#: The accuracy that least squares reaches in floats, in bits.
FLOAT_BITS = 44

_RADIUS = 3.0  # of the ellipses: a pair of poles gains a factor 9
_GROWTH = 30  # how much larger f may be on an ellipse; the sum cancels by as much
_TERMS = 32  # of the series on a panel: _RADIUS**-_TERMS is a float's rounding
_DECAY = _RADIUS ** -np.arange(_TERMS)
_NOISE = 2e-14  # in the coefficients of that series, relative to the values
_HIDDEN = 2.2  # a pole inside the ellipse of this radius round another panel adds nothing
_CUTS = 0.25, 0.75  # beside a singular end, a panel of ratio 4 just has the radius 3
_SPARE = 4  # bits, by which poles are laid out more densely than the rate alone asks
_POLE_BITS = 8  # of its height; least squares makes up for the rounding
_MOST_PANELS, _MOST_POLES = 400, 600
_WIDE = 1 / 16  # a larger mass counts as 1, so that similar functions get the same poles
_DENSITIES = 1.0, 1.4, 2.0  # of the poles, tried in turn
_SLACK = 16  # by which the measured error may pass the one that the poles were laid out for
_SHORTEST = 2e-15  # relative to its place: floats cannot halve a shorter panel
_INSIDE = 1e-13  # an end is sampled so far inside its panel, since f may jump there


class UndefinedError(AccuracyError):
    """The function has no finite real value at `point`, or is not integrable beside it."""

    def __init__(self, point: float) -> None:
        super().__init__(f"The function is singular at {point:.6g}.")
        self.point = point


class Piece(NamedTuple):
    """An atom, or an interval in which the mass within d of an end is at most about d**power."""

    low: float
    high: float
    power: float = 0.5

    def share(self, low: float, high: float) -> float:
        """Return about the most that an interval holds of this piece."""
        low, high = max(low, self.low), min(high, self.high)
        if (length := self.high - self.low) == 0 or low > high:
            return float(low <= high)
        reach = min(high - self.low, self.high - low)  # from the nearer end
        return (high - low) / reach * (reach / length) ** self.power if reach else 0.0


@dataclass(frozen=True)
class Measure:
    """What is needed of a measure: the pieces of its support, in order."""

    pieces: tuple[Piece, ...]

    def mass(self, low: float, high: float) -> float:
        """Return about the most that an interval holds."""
        share = max(piece.share(low, high) for piece in self.pieces)
        return 1.0 if share > _WIDE else max(share, np.finfo(float).tiny)

    def hull(self, low: float, high: float) -> tuple[float, float] | None:
        """Return the least interval that holds the support in [low, high)."""
        inside = [(a, b) for a, b, _ in self.pieces if a < high and (b > low or a == low)]
        return (max(inside[0][0], low), min(max(b for _, b in inside), high)) if inside else None

    def without_atoms_at(self, points: Sequence[float]) -> "Measure":
        return Measure(tuple(x for x in self.pieces if x.low < x.high or x.low not in points))


class Function(NamedTuple):
    """A real function: on arrays, on balls, and the points where it may change abruptly."""

    on_floats: Callable[[FloatArray], FloatArray]
    on_balls: Callable[[arb], arb]
    breaks: FloatArray  # where it may jump or bend
    peaks: FloatArray


class Panel(NamedTuple):
    """`depth` is log₂ of its mass, and `bits` is the accuracy that f needs on it."""

    low: float
    high: float
    depth: int
    bits: int


class Fractions(NamedTuple):
    """f ≈ Σ 2 Re(weight/(t − pole)) over poles above the axis; `size` is about ∫ |f| dμ."""

    poles: tuple[complex, ...]
    weights: Any  # an array of floats or of balls
    size: float
    layout: "_Layout"


def partial_fractions(f: Function, measure: Measure, bits: int, power: int = 1) -> Fractions:
    """Follow f to so many bits, for use in a product of `power` such functions."""
    panels, size = _panels(f, measure, bits, power)
    breaks, worst = tuple(f.breaks.tolist()), 0.0
    for density in _DENSITIES:
        layout = _layout(panels, breaks, measure, density)
        if len(layout.poles) > _MOST_POLES * max(1, bits / FLOAT_BITS):
            break
        weights, errors = (
            layout.fit(f.on_floats) if bits <= FLOAT_BITS else layout.fit_balls(f.on_balls, bits)
        )
        if errors.max() <= _SLACK * 2.0**-bits * size:
            return Fractions(layout.poles, weights, size, layout)
        worst = layout.points[errors.argmax()]
    raise AccuracyError(
        f"No sum of a few hundred resolvents follows the function near {worst:.6g}: it is too "
        f"rough, or its formula cancels in floats."
    )


def on_same_poles(f: Function, other: Fractions, power: int) -> Fractions | None:
    """Follow f in floats with the poles of a similar function, if those are as good for it.

    f may change abruptly only towards the ends of the panels, where it is looked at too.
    """
    layout, panels = other.layout, other.layout.panels
    values = f.on_floats(np.append(layout.points, layout.ends))
    if not np.isfinite(values).all():
        return None
    values, at_ends = np.split(values, [len(layout.points)])
    depths = np.array([panel.depth for panel in panels])
    typical = layout.means @ np.abs(values)
    size, largest = (typical * 2.0**depths).max(), typical[depths == 0].max(initial=0)
    if (
        not largest
        or (np.abs(at_ends) > _GROWTH * np.repeat(typical, 2) + 2.0**-FLOAT_BITS * size).any()
    ):
        return None
    weights, errors = layout.fit(lambda _: values)
    excess = np.maximum(1, np.abs(values) / largest) ** (power - 1)
    is_close = (errors * excess).max() <= _SLACK / 2 * 2.0**-FLOAT_BITS * size
    return Fractions(layout.poles, weights, size, layout) if is_close else None


class _Look(NamedTuple):
    """What the values of f on an interval show."""

    order: float  # minus the most that it can add to the integral
    low: float
    high: float
    mass: float
    typical: float
    largest: float
    series: FloatArray
    miss: float  # of the series, at the ends and at the peaks of f

    def is_resolved(self, negligible: float) -> bool:
        noise = max(_NOISE * self.largest, negligible)
        bound = _GROWTH * self.largest * _DECAY + noise
        return bool((np.abs(self.series) <= bound).all() and self.miss <= _TERMS * noise)


def _look(f: Function, measure: Measure, low: float, high: float) -> _Look:
    rule, width = chebyshev_rule(_TERMS), high - low
    ends = [low + width * _INSIDE, high - width * _INSIDE]
    if width:
        ends = [max(ends[0], math.nextafter(low, high)), min(ends[1], math.nextafter(high, low))]
    ends += [x for x in (low, high) if Piece(x, x) in measure.pieces]  # exp(−τt) may be 0 beside it
    extra = np.append(ends, f.peaks[(low < f.peaks) & (f.peaks < high)])
    points = np.append(low + width * rule.nodes, extra)
    values = f.on_floats(points)
    mass = measure.mass(low, high)
    if not (is_finite := np.isfinite(values)).all():
        for point in points[~is_finite]:
            if any(a <= point <= b for a, b, _ in measure.pieces):
                raise UndefinedError(point)
        values = np.where(is_finite, values, 0)
    sizes, series = np.abs(values), rule.coefficients(values[None, :_TERMS])[0]
    angles = np.arccos(np.clip(2 * (extra - low) / (width or 1) - 1, -1, 1))
    found = np.cos(np.outer(angles, np.arange(_TERMS))) @ series
    miss = np.abs(found - values[_TERMS:]).max() if is_finite.all() else math.inf
    largest = sizes.max()
    typical = float(sizes[:_TERMS].mean())
    return _Look(-mass * sizes.max(), low, high, mass, typical, largest, series, miss)


def _panels(
    f: Function, measure: Measure, bits: int, power: int
) -> tuple[tuple[Panel, ...], float]:
    """Return panels on which f is analytic or negligible, and about ∫ |f| dμ."""

    def looks(*cuts: float) -> list[_Look]:
        hulls = (measure.hull(low, high) for low, high in pairwise(cuts))
        return [_look(f, measure, *hull) for hull in hulls if hull is not None]

    def parts_of(look: _Look, share: float) -> list[_Look]:
        has_atom = Piece(look.high, look.high) in measure.pieces
        end = math.nextafter(look.high, math.inf) if has_atom else look.high
        return looks(look.low, look.low + share * (look.high - look.low), end)

    def negligible(look: _Look) -> float:
        """The error that f may have there. A large f meets large values of the others."""
        excess = max(1, look.largest / largest) ** (power - 1) if largest else 1
        return 2.0**-bits * size / look.mass / excess

    # At an atom on a break, f has a value of its own.
    whole, measure = measure, measure.without_atoms_at(f.breaks.tolist())
    pending = [_look(f, whole, x.low, x.low) for x in set(whole.pieces) - set(measure.pieces)]
    pending += looks(-math.inf, *f.breaks, math.inf)
    size = largest = 0.0
    kept: list[_Look] = []
    heap = [(look.order, k, look) for k, look in enumerate(pending)]
    heapq.heapify(heap)
    for count in range(len(heap), 2 * _MOST_PANELS, 2):
        if not heap:
            break
        look = heapq.heappop(heap)[2]
        low, high, width = look.low, look.high, look.high - look.low
        if is_resolved := (not width or look.is_resolved(negligible(look))):
            size = max(size, look.mass * look.typical)
            largest = max(largest, look.typical if look.mass == 1 else 0)
        if is_resolved or -look.order / look.mass <= negligible(look):
            kept.append(look)
            continue
        if width < _SHORTEST * max(abs(low), abs(high)) or width < np.finfo(float).tiny ** 0.5:
            raise UndefinedError(low)
        options = (parts_of(look, cut) for cut in _CUTS)
        for parts, wider in zip(options, (-1, 0), strict=True):
            if parts[wider].is_resolved(0):
                break
        else:
            parts = parts_of(look, 1 / 2)
        for k, part in enumerate(parts):
            heapq.heappush(heap, (part.order, count + k, part))
    if heap:
        raise UndefinedError(heap[0][2].low)
    size = size or max(look.mass * look.largest for look in kept)

    def panel(look: _Look) -> Panel:
        share = max(look.largest, size) / (negligible(look) or math.inf)
        needed = 4 * math.ceil(math.log2(max(share, 2)) / 4) if size else 1
        return Panel(look.low, look.high, round(math.log2(look.mass)), min(needed, bits + 4))

    return tuple(sorted(map(panel, kept))), size


class _Layout:
    """Poles, and the points at which a sum is fitted, each with the mass that it stands for."""

    def __init__(
        self,
        panels: Sequence[Panel],
        poles: Sequence[complex],
        points: FloatArray,
        masses: FloatArray,
    ) -> None:
        self.panels, self.poles, self.points, self._masses = panels, tuple(poles), points, masses
        self.ends = np.array([end for panel in panels for end in panel[:2]])

    @cached_property
    def means(self) -> FloatArray:
        """The matrix that takes values at the points to their mean on each panel."""
        inside = (self.ends[::2, None] <= self.points) & (self.points <= self.ends[1::2, None])
        return np.asarray(inside / inside.sum(axis=1, keepdims=True))

    @cached_property
    def _factors(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """The weighted basis, the lengths of its columns, and its pseudo-inverse in two factors."""
        terms = 2 / (self.points[:, None] - np.array(self.poles))
        basis = np.hstack([terms.real, -terms.imag]) * self._masses[:, None]
        lengths = np.tile(np.abs(terms * self._masses[:, None]).max(axis=0), 2)
        left, values, right = np.linalg.svd(basis / lengths, full_matrices=False)
        damped = values / (values**2 + (np.finfo(float).eps * 4) ** 2)
        return basis, lengths, left.T, right.T * damped

    def fit(self, f: Callable[[FloatArray], FloatArray]) -> tuple[ComplexArray, FloatArray]:
        """Return the weights, and the weighted error at each point."""
        basis, lengths, left, right = self._factors
        values = np.nan_to_num(f(self.points), posinf=0, neginf=0) * self._masses
        parts = right @ (left @ values) / lengths
        real, imaginary = np.split(parts, 2)
        return real + 1j * imaginary, np.abs(basis @ parts - values)

    def fit_balls(self, f: Callable[[arb], arb], bits: int) -> tuple[Any, FloatArray]:
        """The same by the normal equations, which take twice the digits."""
        with working_bits(2 * bits + 96):
            rows, lengths = [], self._factors[1].tolist()
            pairs = list(zip(map(arb, self.points.tolist()), self._masses.tolist(), strict=True))
            poles = list(map(acb, self.poles))
            for point, mass in pairs:
                terms = [2 * mass / (point - z) / s for z, s in zip(poles, lengths, strict=False)]
                rows.append([x.real for x in terms] + [-x.imag for x in terms])
            basis = arb_mat(rows).mid()
            values = arb_mat([[f(point) * mass] for point, mass in pairs]).mid()
            gram = basis.transpose() * basis
            for k in range(len(lengths)):
                gram[k, k] += arb(4) ** -(bits + 8)
            parts = gram.mid().solve((basis.transpose() * values).mid(), algorithm="approx").mid()
            errors = np.array([float(abs(x)) for x in (basis * parts - values).entries()])
            real, imaginary = np.split(np.array(parts.entries(), object) / np.array(lengths), 2)
            weights = [acb(a, b).mid() for a, b in zip(real, imaginary, strict=True)]
        return np.array(weights, object), np.nan_to_num(errors, nan=math.inf)


@lru_cache(maxsize=64)
def _layout(
    panels: tuple[Panel, ...], breaks: tuple[float, ...], measure: Measure, density: float
) -> _Layout:
    poles: list[complex] = []
    rows: list[tuple[FloatArray, float]] = []
    wide = [panel for panel in panels if panel.low < panel.high]
    ends = np.array([end for piece in measure.pieces for end in piece[:2]])
    for panel in panels:
        low, high, mass = panel.low, panel.high, 2.0**panel.depth
        if low == high:  # a peak that is negligible on the rest of the support
            gap = np.abs(ends[ends != low] - low).min(initial=abs(low) or np.abs(ends).max() or 1)
            touches = any(other.low <= low <= other.high for other in wide)
            poles.append(complex(low, gap * 2.0 ** -(panel.bits * (2 if touches else 0.5) + 2)))
            rows.append((np.array([low]), mass))
            continue
        count = math.ceil(density * (panel.bits + _SPARE) / (2 * math.log2(_RADIUS)))
        circle = _RADIUS * np.exp(1j * math.pi * (np.arange(count) + 0.5) / count)
        own = (low + high) / 2 + (high - low) / 4 * (circle + 1 / circle)
        for other in wide:
            if other != panel and not any(
                min(low, other.low) < x < max(high, other.high) for x in breaks
            ):
                own = own[_radius(own, other) > _HIDDEN]
        poles += own.tolist()
        rows.append((low + (high - low) * chebyshev_rule(4 * count + 8).nodes, mass))
    points = np.concatenate([x for x, _ in rows])
    masses = np.concatenate([np.full(len(x), mass) for x, mass in rows])
    smooth = measure.without_atoms_at(breaks)
    for left, right in pairwise(wide):
        if any(left.high <= x <= right.low for x in breaks):
            heights, weights = _lightning(left, right, density, smooth)
            poles += ((left.high + right.low) / 2 + 1j * heights).tolist()
            if len(heights) > 1:
                points, masses = _beside_break(left, right, heights, weights, points, masses)
    return _Layout(panels, list(map(_rounded, poles)), points, masses)


def _rounded(pole: complex) -> complex:
    """Return a pole with few bits, at which exact arithmetic is quicker."""
    unit = 2.0 ** (math.frexp(pole.imag)[1] - _POLE_BITS)
    return complex(round(pole.real / unit) * unit, round(pole.imag / unit) * unit)


def _radius(points: ComplexArray, panel: Panel) -> FloatArray:
    """Return the radius of the panel's ellipse through each point."""
    u = (2 * points - panel.low - panel.high) / (panel.high - panel.low)
    return np.abs(u + np.sqrt(u - 1) * np.sqrt(u + 1))


def _lightning(
    left: Panel, right: Panel, density: float, measure: Measure
) -> tuple[FloatArray, FloatArray]:
    """Return the heights of the poles above a break between two panels, and the mass below each.

    The trapezoid rule in log y errs by exp(−π²/step), and lower down less accuracy is needed.
    """
    height, gap = max(x.high - x.low for x in (left, right)), right.low - left.high
    bits, top = max(left.bits, right.bits), 2.0 ** max(left.depth, right.depth)
    found: list[tuple[float, float]] = []
    while height > gap / 8:
        mass = min(top, measure.mass(left.high - height, right.low + height))
        if (needed := bits * math.log(2) + math.log(mass / top)) < 0 or len(found) > _MOST_POLES:
            break
        found.append((height, mass))
        height *= math.exp(-(math.pi**2) / (needed + 2 * _SPARE) / density)
    heights, masses = np.array(found).reshape(-1, 2).T
    return heights, masses


def _beside_break(
    left: Panel,
    right: Panel,
    heights: FloatArray,
    weights: FloatArray,
    points: FloatArray,
    masses: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Add three points on each side for each pole. All that are near stand for little mass."""
    steps = np.arange(len(heights))
    offsets = np.exp(np.interp(np.arange(3 * len(heights) - 2) / 3, steps, np.log(heights)))
    new = np.append(left.high - offsets, right.low + offsets)
    new = new[(left.low < new) & (new < right.high) & ((new < left.high) | (right.low < new))]
    points, masses = np.append(points, new), np.append(masses, np.full(len(new), weights[0]))
    distances = np.maximum(left.high - points, points - right.low)
    near = (distances > 0) & (left.low < points) & (points < right.high)
    masses[near] = np.minimum(masses, np.interp(distances, heights[::-1], weights[::-1]))[near]
    return points, masses
