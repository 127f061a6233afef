"""Functions known only by their float values: Gaussian quadrature, kinks and derivatives.

The line is cut into panels, halved until a Chebyshev interpolant fits the function on each. To
find narrow bumps, the interpolants are then compared with the function at its landmarks, in every
interval that the input hits with a chance of 2⁻¹⁸, in every one of 2⁻¹³ deviations within eight of
them, and on both sides of the short decimals, where the features in people's code begin and end.
"""

import math
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from symrm.errors import AccuracyError
from symrm.exact.arrays import Floats
from symrm.matrices.activations.formulas import NoMeanError
from symrm.numerics.chebyshev import Piecewise
from symrm.numerics.functions.scan import TAIL, missed_points
from symrm.numerics.panels import PanelFitter, Panels, chebyshev_rule, gauss_panels

ArrayFunction = Callable[[Floats], Floats]

_TERMS = 17  # the Gauss rules that use these panels have 16 nodes
_ROUNDING = 2.0**-50  # of a function's value: a few operations on floats
_NARROWEST = 2.0**-130  # around 0, where the floats never run out; its mass is far below rounding
_FEWEST_ULPS = 4  # in a panel that can still be halved
_MOST_PANELS = 200_000  # a function that needs more is noise
_MOST_SCANS = 50  # each finds one more feature in every panel
_RESOLVED = 0.01  # a panel with a larger relative error may owe its size to a singular point

_REACH = 38.0  # the Gaussian density underflows just beyond
_PANEL_ERROR = 2e-16  # what one panel may add to the error of a mean, relative to √E[σ²]
_NEGLIGIBLE = 1e-13  # a relative error that leaves the promised 1e-12 intact
_SHARP_ULPS, _BOUNDED = 4096, 4  # a pole grows by more than this in the panels narrower than that
_FADED = 1e-14  # the largest share of E[σ²] in an outermost panel

_SCAN_REACH = 8.0  # the Gaussian density is below 1e-14 beyond this
_SCAN_CHANCE, _SCAN_STEP = 2.0**-18, 2.0**-13  # finer than the 1e-5 of `Law.expect`, in 5 ms
_CELL = 1024  # points of the scan that share one polynomial
_NODE_GAPS = 10  # the nodes of a panel leave no gap of a tenth of its width
_DECIMAL_STEPS, _DECIMAL_REACH = 1000, 6  # in each unit of the leading digit; in deviations
_BESIDE = 1e-13  # a decimal's two sides: beyond the rounding of the input, inside any feature

_KINK_WIDTH = 1e-4  # relative to max(1, |t|); a smooth function of order 1 needs no narrower panel
_KINK_RADIUS = 4  # a kink lies within so many widths of the narrowest panel
_SAME_WIDTH = 1.5  # widths differ by powers of 2, so this tells equal from larger
_JUMP = 1e-9  # of the values nearby; across a few ulps, a continuous function changes by less
_SLIVER = 0.02  # a narrower panel would magnify the rounding errors of a derivative
_GRID_RATIO = 1.3  # of the successive first panels in the search for kinks
_FIRST_WIDTH, _FINEST_FIRST = 0.5, -40  # of the first Gaussian panels; at 0, this power of 2
_GRID_START, _GRID_SHIFT = 0.3, np.pi / 50  # put the edges of that search off the round numbers
_NEARBY = np.linspace(-0.5, 0.5, 8)  # where the values beside a jump are taken

_NOISY = (
    "The activation must be piecewise smooth to double precision, but its values look like "
    "noise. Compute it in float64, or pass a SymPy expression."
)


class Marked(NamedTuple):
    """A function, with the points at which its formula shows a feature."""

    values: ArrayFunction
    landmarks: Floats
    unit: float = 1.0  # the user's code gets its input times this


def _size(fit: Panels) -> Floats:
    return np.abs(fit.values).max(axis=1)


def _error(fit: Panels) -> Floats:
    """Return the error beyond what the rounding of arguments and values explains."""
    error = fit.tail(TAIL)
    return np.where(error > fit.noise, error, 0)


def _indivisible(fit: Panels) -> NDArray[np.bool_]:
    return fit.width <= np.maximum(_FEWEST_ULPS * np.spacing(np.abs(fit.low)), _NARROWEST)


def _inside(points: Floats, fit: Panels) -> Floats:
    return points[(fit.low[0] < points) & (points < fit.high[-1])]


def _root_weight(fit: Panels, deviation: float = 1.0) -> Floats:
    """Return the root of the Gaussian weight where it is largest on each panel."""
    return np.exp(-((np.clip(0, fit.low, fit.high) / deviation) ** 2) / 4)


def _norm(fit: Panels, deviation: float = 1.0) -> float:
    """Return the order of √E[σ²]."""
    level = np.abs(fit.coefficients[:, 0]) * np.sqrt(np.minimum(fit.width / deviation, 1))
    resolved = _error(fit) <= _RESOLVED * _size(fit)
    return (level * _root_weight(fit, deviation))[resolved].max(initial=0)


Roughness = Callable[[Panels], NDArray[np.bool_]]


def _finite_values(function: ArrayFunction, points: Floats) -> Floats:
    values = function(points)
    if not (finite := np.isfinite(values)).all():
        raise NoMeanError(f"It is {values[~finite][0]} at t = {points[~finite][0]:.6g}.")
    return values


def _fitter(function: ArrayFunction) -> PanelFitter:
    rule = chebyshev_rule(_TERMS, ends=True)

    def sample(points: Floats) -> tuple[Floats, Floats]:
        low, high, inset = points[:, 0].copy(), points[:, -1].copy(), _NARROWEST / _TERMS**2
        # The ends move in by one ulp, so that a jump just there belongs to neither side.
        points[:, 0] = np.maximum(np.nextafter(low, high), low + inset)
        points[:, -1] = np.minimum(np.nextafter(high, low), high - inset)
        values = _finite_values(function, points)
        # The median slope, since a jump must not pass for a steep slope.
        slope = np.median(np.abs(np.diff(values)) / np.diff(rule.nodes), axis=1) / (high - low)
        noise = _ROUNDING * (np.abs(values).max(axis=1) + slope * np.maximum(-low, high))
        return values, noise[:, None]

    return PanelFitter(rule, sample, _MOST_PANELS, _NOISY)


@cache
def _scan_edges() -> Floats:
    """Return the edges of the scan's cells, in deviations."""
    half = [0.0]
    while half[-1] < _SCAN_REACH:
        density = math.exp(-(half[-1] ** 2) / 2) / math.sqrt(2 * math.pi)
        half.append(half[-1] + _CELL * min(_SCAN_STEP, _SCAN_CHANCE / density))
    return np.union1d(np.negative(half), half)


def _beside_decimals(deviation: float) -> Floats:
    """Return both sides of the decimals that have up to three digits after the first."""
    size = 10.0 ** math.ceil(math.log10(deviation) - 0.5)
    count = int(_DECIMAL_STEPS * _DECIMAL_REACH * deviation / size)
    decimals = np.arange(-count, count + 1) * (size / _DECIMAL_STEPS)
    return np.add.outer(decimals, [-_BESIDE * size, _BESIDE * size]).ravel()


def _missed_points(function: Marked, fit: Panels, deviation: float) -> Floats:
    """Return points that the interpolants miss, and that matter to an input of this width."""
    edges = np.clip(deviation * _scan_edges(), fit.low[0], fit.high[-1])
    edges = np.union1d(edges, np.clip(fit.low, edges[0], edges[-1]))
    wide = np.diff(edges) > _NODE_GAPS * _SCAN_CHANCE * deviation
    extra = np.append(
        function.landmarks, _beside_decimals(deviation * function.unit) / function.unit
    )
    extra = _inside(extra, fit)
    # At a jump itself, or a few ulps from it, the function may take either value.
    panel = np.searchsorted(fit.low, extra, side="right") - 1
    extra = extra[~_indivisible(fit)[panel] & (extra != fit.low[panel])]
    least = _NEGLIGIBLE * _norm(fit, deviation)

    def negligible(points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return least * np.minimum(np.exp((points / deviation) ** 2 / 4), 1 / _NARROWEST)

    return missed_points(
        partial(_finite_values, function.values),
        Piecewise(fit.breaks, fit.coefficients.T.copy()),
        (edges[:-1][wide], np.diff(edges)[wide]),
        _CELL,
        negligible,
        extra,
    )


def _refine_and_scan(
    function: Marked, edges: Floats, too_rough: Roughness, deviations: Iterable[float]
) -> Panels:
    fitter = _fitter(function.values)
    for _ in range(_MOST_SCANS):
        fit = fitter.fit(edges, lambda new: too_rough(new) & ~_indivisible(new))
        missed = [x for size in deviations for x in _missed_points(function, fit, size)]
        if not missed:
            return fit
        edges = np.union1d(fit.breaks, missed)
    raise AccuracyError(_NOISY)


def gaussian_rule(function: Marked) -> tuple[Floats, Floats]:
    """Return nodes and weights for means over a standard normal t of σ, σ² and σ·polynomial."""
    norm = 0.0

    def too_rough(fit: Panels) -> NDArray[np.bool_]:
        nonlocal norm
        size, error = _size(fit) * _root_weight(fit), _error(fit) * _root_weight(fit)
        if not (norm := max(norm, _norm(fit))):
            return error > 0
        return error / norm * fit.width * np.maximum(1, size / norm) > _PANEL_ERROR

    # Panels shrink towards 0, where an activation of a wide input has all its features.
    half = np.concatenate(
        [
            2.0 ** np.arange(_FINEST_FIRST, -1, 2),
            np.arange(1, _REACH / _FIRST_WIDTH + 1) * _FIRST_WIDTH,
        ]
    )
    with np.errstate(over="ignore"):
        edges = np.concatenate([-half[::-1], [0.0], half])
        fit = _refine_and_scan(function, edges, too_rough, [1.0])
        share = (_size(fit) * _root_weight(fit) / (_norm(fit) or 1)) ** 2 * fit.width
    if not max(share[0], share[-1]) <= _FADED:
        raise NoMeanError("It grows about as fast as exp(t²/4), or faster.")
    misfit, height = (
        fit.tail(TAIL) / np.where(_size(fit), _size(fit), 1),
        _size(fit) * _root_weight(fit),
    )
    # A jump leaves an error too, but no more than moving it by an ulp would.
    sharp = fit.width > _SHARP_ULPS * np.maximum(np.spacing(np.abs(fit.low)), _NARROWEST)
    misfit *= height > _BOUNDED * height[sharp].max()
    if not (singular := share * misfit).max() <= _NEGLIGIBLE:
        place = fit.low[singular.argmax()]
        raise NoMeanError(f"Near t = {place:.6g} it has a pole, or a spike too narrow for floats.")
    points, weights = gauss_panels(fit.breaks)
    return points, weights * np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)


def _resolve(function: Marked, edges: Floats, deviations: Iterable[float]) -> Panels:
    """Fit the function to rounding error, relative to its size on the starting panel or near 0."""
    start = _fitter(function.values).measure(edges[:-1], edges[1:])
    size, marks = _size(start), _inside(function.landmarks, start)
    if marks.size:
        heights = np.nan_to_num(np.abs(function.values(marks)), posinf=0)
        np.maximum.at(size, edges.searchsorted(marks) - 1, heights)
    floor = np.maximum(size, size[(start.high > -1) & (start.low < 1)].max())

    def too_rough(fit: Panels) -> NDArray[np.bool_]:
        return _error(fit) > _ROUNDING * floor[np.searchsorted(edges, fit.low, side="right") - 1]

    return _refine_and_scan(function, edges, too_rough, deviations)


def smooth_edges(function: Marked, edges: Floats, deviations: Iterable[float]) -> Floats:
    """Add edges until a polynomial of degree 16 fits between each two, for inputs that wide."""
    return _resolve(function, edges, deviations).breaks


def _grid(reach: float) -> Floats:
    """Return edges that avoid round numbers, where a kink on an edge would go unseen."""
    half = (
        _GRID_RATIO ** np.arange(math.ceil(math.log(reach + 1, _GRID_RATIO)) + 2) - 1 + _GRID_START
    )
    return np.concatenate([-half[::-1], half]) + _GRID_SHIFT


def find_kinks(function: Marked, reach: float) -> tuple[tuple[float, ...], bool]:
    """Return where a function or its first two derivatives jump, and whether it does itself."""
    fit = _resolve(function, _grid(reach), [1.0])
    narrow = np.flatnonzero(fit.width < _KINK_WIDTH * np.maximum(1, np.abs(fit.low)))
    if not narrow.size:
        return (), False
    width = np.concatenate([[np.inf], fit.width, [np.inf]])
    kinks: list[float] = []
    jumps = False
    for index in sorted(narrow, key=lambda i: fit.width[i]):
        if fit.width[index] > _SAME_WIDTH * min(width[index], width[index + 2]):
            continue
        middle, radius = (fit.low[index] + fit.high[index]) / 2, _KINK_RADIUS * fit.width[index]
        if all(abs(middle - kink) > 2 * radius for kink in kinks):
            candidates = (round(float(middle), digits) for digits in range(sys.float_info.dig + 3))
            kinks.append(next((x for x in candidates if abs(x - middle) <= radius), middle) + 0.0)
            below, above = function.values(np.array([middle - radius, middle + radius]))
            nearby = np.abs(function.values(middle + _NEARBY)).max()
            jumps |= bool(_indivisible(fit)[index] and abs(above - below) > _JUMP * nearby)
    return tuple(sorted(map(float, kinks))), jumps


def differentiate(function: Marked, reach: float) -> ArrayFunction:
    """Return the derivative on [−reach, reach], from interpolants between the kinks."""
    kinks, grid = np.array(find_kinks(function, reach)[0]), _grid(reach)
    if kinks.size:
        clear = np.abs(grid[:, None] - kinks).min(axis=1) > _SLIVER
        clear[[0, -1]] = True
        grid = np.union1d(grid[clear], kinks)
    fit = _resolve(function, grid, [1.0])
    significant = np.abs(fit.coefficients) > _ROUNDING / 4 * _size(fit)[:, None]
    slopes = (chebyshev.chebder(fit.coefficients * significant, axis=1).T * 2 / fit.width).copy()
    return Piecewise(fit.breaks, slopes)
