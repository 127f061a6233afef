"""Functions known only by their float values: Gaussian quadrature, kinks and derivatives.

The line is cut into panels, halved until a Chebyshev interpolant fits the function on each. The
nodes include both ends of a panel, so a kink or a jump cannot hide between two of them. A narrow
bump can, so the interpolants are then compared with the function at many more points: in every
interval that the input hits with a chance of 2⁻¹⁸, in every one of 2⁻¹³ deviations within eight of
them, and on both sides of the short decimals, where the features in people's code begin and end.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from symrm.errors import AccuracyError
from symrm.exact.arrays import Floats
from symrm.matrices.activations.formulas import NoMeanError
from symrm.numerics.chebyshev import Piecewise
from symrm.numerics.panels import gauss_panels

ArrayFunction = Callable[[Floats], Floats]

_DEGREE = 16
_ROUNDING = 2.0**-50
_NARROWEST = 2.0**-130
_MOST_PANELS = 200_000
_REACH = 38.0  # the Gaussian density underflows just beyond
_SCAN_REACH = 8.0  # and it is below 1e-14 beyond this
_SCAN_CHANCE, _SCAN_STEP = 2.0**-18, 2.0**-13
_CELL = 1024  # points of the scan that share one polynomial
_NOISY = (
    "The activation must be piecewise smooth to double precision, but its values look like "
    "noise. Compute it in float64, or pass a SymPy expression."
)


@cache
def _interpolation() -> tuple[Floats, Floats]:
    """Return the nodes on [0, 1] and the matrix from values to Chebyshev coefficients."""
    nodes = chebyshev.chebpts2(_DEGREE + 1)
    return (nodes + 1) / 2, np.linalg.inv(chebyshev.chebvander(nodes, _DEGREE)).T.astype(float)


class _Fit(NamedTuple):
    left: Floats
    right: Floats
    coefficients: Floats
    size: Floats
    error: Floats  # beyond what the rounding of arguments and values explains

    @property
    def width(self) -> Floats:
        return self.right - self.left

    @property
    def indivisible(self) -> NDArray[np.bool_]:
        return self.width <= np.maximum(4 * np.spacing(np.abs(self.left)), _NARROWEST)

    @property
    def edges(self) -> Floats:
        return np.append(self.left, self.right[-1])

    def root_weight(self, deviation: float = 1.0) -> Floats:
        """Return the root of the Gaussian weight where it is largest on each panel."""
        return np.exp(-((np.clip(0, self.left, self.right) / deviation) ** 2) / 4)

    def norm(self, deviation: float = 1.0) -> float:
        """Return the order of √E[σ²]. A rough panel may owe its size to a singular point."""
        level = np.abs(self.coefficients[:, 0]) * np.sqrt(np.minimum(self.width / deviation, 1))
        return (level * self.root_weight(deviation))[self.error <= 0.01 * self.size].max(initial=0)

    def where(self, index: NDArray[np.intp | np.bool_]) -> "_Fit":
        return _Fit(*(field[index] for field in self))


def _finite_values(function: ArrayFunction, points: Floats) -> Floats:
    values = function(points)
    if not (finite := np.isfinite(values)).all():
        raise NoMeanError(f"It is {values[~finite][0]} at t = {points[~finite][0]:.6g}.")
    return values


def _fit(function: ArrayFunction, left: Floats, right: Floats) -> _Fit:
    nodes, to_coefficients = _interpolation()
    points = left[:, None] + (right - left)[:, None] * nodes
    # The ends move in by one ulp, so that a jump just there belongs to neither side.
    points[:, 0] = np.maximum(np.nextafter(left, right), left + _NARROWEST / 256)
    points[:, -1] = np.minimum(np.nextafter(right, left), right - _NARROWEST / 256)
    values = _finite_values(function, points)
    coefficients = values @ to_coefficients
    size = np.abs(values).max(axis=1)
    # The median slope, since a jump must not pass for a steep slope.
    slope = np.median(np.abs(np.diff(values)) / np.diff(nodes), axis=1) / (right - left)
    noise = _ROUNDING * (size + slope * np.maximum(-left, right))
    error = np.abs(coefficients[:, -3:]).max(axis=1)
    return _Fit(left, right, coefficients, size, np.where(error > noise, error, 0))


def _refine(
    function: ArrayFunction, edges: Floats, too_rough: Callable[[_Fit], NDArray[np.bool_]]
) -> _Fit:
    fit, done, count = _fit(function, edges[:-1], edges[1:]), [], 0
    while (split := too_rough(fit) & ~fit.indivisible).any():
        done.append(fit.where(~split))
        if (count := count + int(split.sum())) > _MOST_PANELS:
            raise AccuracyError(_NOISY)
        left, right = fit.left[split], fit.right[split]
        middle = (left + right) / 2
        fit = _fit(function, np.concatenate([left, middle]), np.concatenate([middle, right]))
    whole = _Fit(*map(np.concatenate, zip(*done, fit, strict=True)))
    return whole.where(np.argsort(whole.left))


@cache
def _scan_cells() -> tuple[Floats, Floats, Floats]:
    """Return the cells' edges in deviations, the places in one, and the map from nodes to those."""
    half = [0.0]
    while half[-1] < _SCAN_REACH:
        density = math.exp(-(half[-1] ** 2) / 2) / math.sqrt(2 * math.pi)
        half.append(half[-1] + _CELL * min(_SCAN_STEP, _SCAN_CHANCE / density))
    places = (np.arange(_CELL) + 0.5) / _CELL
    spread = _interpolation()[1] @ chebyshev.chebvander(2 * places - 1, _DEGREE).T
    return np.union1d(np.negative(half), half), places, spread


def _beside_decimals(deviation: float) -> Floats:
    """Return a row for each side of the decimals that have up to three digits after the first."""
    size = 10.0 ** math.ceil(math.log10(deviation) - 0.5)
    count = int(1000 * 6 * deviation / size)
    decimals = np.arange(-count, count + 1) * (size / 1000)
    return decimals[:, None] + [-1e-13 * size, 1e-13 * size]


def _missed_points(function: ArrayFunction, fit: _Fit, deviation: float, unit: float) -> Floats:
    """Return points that the interpolants miss. The user's code gets its input times `unit`."""
    fitted, matters = Piecewise(fit.edges, fit.coefficients.T.copy()), 1e-13 * fit.norm(deviation)
    expected = 100 * np.abs(fit.coefficients[:, -3:]).max(axis=1) + 1e-13 * fit.size
    expected[fit.indivisible] = np.inf

    def worst(points: Floats, values: Floats) -> Floats:
        misfit = np.abs(_finite_values(function, points) - values)
        places = np.arange(len(points)), misfit.argmax(axis=1)
        points, misfit = points[places], misfit[places]
        panels = np.searchsorted(fit.left, points, side="right") - 1
        missed = misfit * np.exp(-((points / deviation) ** 2) / 4) > matters
        missed &= misfit > expected[panels]
        return points[missed][np.unique(panels[missed], return_index=True)[1]]

    decimals = _beside_decimals(deviation * unit) / unit
    decimals = decimals[(fit.left[0] < decimals[:, 0]) & (decimals[:, 1] < fit.right[-1])]
    found = [worst(decimals, fitted(decimals))]
    edges, places, spread = _scan_cells()
    edges = np.clip(deviation * edges, fit.left[0], fit.right[-1])
    edges = np.union1d(edges, np.clip(fit.left, edges[0], edges[-1]))
    wide = np.diff(edges) > 10 * _SCAN_CHANCE * deviation  # the nodes have covered the others
    left, width = edges[:-1][wide, None], np.diff(edges)[wide, None]
    at_nodes = fitted(left + width * (_interpolation()[0] * (1 - 2e-9) + 1e-9))
    for rows in (slice(k, k + 16) for k in range(0, len(left), 16)):
        points = left[rows] + width[rows] * (places * (1 - 2e-9) + 1e-9)
        found.append(worst(points, at_nodes[rows] @ spread))
    return np.concatenate(found)


def _refine_and_scan(
    function: ArrayFunction,
    edges: Floats,
    too_rough: Callable[[_Fit], NDArray[np.bool_]],
    deviations: Iterable[float],
    unit: float = 1.0,
) -> _Fit:
    for _ in range(50):
        fit = _refine(function, edges, too_rough)
        missed = [x for size in deviations for x in _missed_points(function, fit, size, unit)]
        if not missed:
            return fit
        edges = np.union1d(fit.edges, missed)
    raise AccuracyError(_NOISY)


def gaussian_rule(function: ArrayFunction, unit: float = 1.0) -> tuple[Floats, Floats]:
    """Return nodes and weights for means over a standard normal t of σ, σ² and σ·polynomial."""
    norm = 0.0

    def too_rough(fit: _Fit) -> NDArray[np.bool_]:
        nonlocal norm
        size, error = fit.size * fit.root_weight(), fit.error * fit.root_weight()
        if not (norm := max(norm, fit.norm())):
            return error > 0
        return error / norm * fit.width * np.maximum(1, size / norm) > 2e-16

    # Panels shrink towards 0, where an activation of a wide input has all its features.
    half = np.concatenate([2.0 ** np.arange(-40, -1, 2), np.arange(0.5, _REACH + 0.25, 0.5)])
    with np.errstate(over="ignore"):
        edges = np.concatenate([-half[::-1], [0.0], half])
        fit = _refine_and_scan(function, edges, too_rough, [1.0], unit or 1.0)
        share = (fit.size * fit.root_weight() / (norm or 1)) ** 2 * fit.width
    if not max(share[0], share[-1]) <= 1e-14:
        raise NoMeanError("It grows about as fast as exp(t²/4), or faster.")
    misfit = np.abs(fit.coefficients[:, -3:]).max(axis=1) / np.where(fit.size, fit.size, 1)
    if not (singular := share * misfit).max() <= 1e-13:
        place = fit.left[singular.argmax()]
        raise NoMeanError(f"Near t = {place:.6g} it has a pole, or a spike too narrow for floats.")
    points, weights = gauss_panels(fit.edges)
    return points, weights * np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)


def _resolve(function: ArrayFunction, edges: Floats, deviations: Iterable[float]) -> _Fit:
    """Fit the function to rounding error, relative to its size on the starting panel or near 0."""
    start = _fit(function, edges[:-1], edges[1:])
    floor = np.maximum(start.size, start.size[(start.right > -1) & (start.left < 1)].max())

    def too_rough(fit: _Fit) -> NDArray[np.bool_]:
        return fit.error > _ROUNDING * floor[np.searchsorted(edges, fit.left, side="right") - 1]

    return _refine_and_scan(function, edges, too_rough, deviations)


def smooth_edges(function: ArrayFunction, edges: Floats, deviations: Iterable[float]) -> Floats:
    """Add edges until a polynomial of degree 16 fits between each two, for inputs that wide."""
    return _resolve(function, edges, deviations).edges


def _grid(reach: float) -> Floats:
    """Return edges that avoid round numbers, where a kink on an edge would go unseen."""
    half = 1.3 ** np.arange(np.ceil(np.log(reach + 1) / np.log(1.3)) + 2) - 0.7
    return np.concatenate([-half[::-1], half]) + np.pi / 50


def find_kinks(function: ArrayFunction, reach: float) -> tuple[tuple[float, ...], bool]:
    """Return where a function or its first two derivatives jump, and whether it does itself."""
    fit = _resolve(function, _grid(reach), [1.0])
    narrow = np.flatnonzero(fit.width < 1e-4 * np.maximum(1, np.abs(fit.left)))
    if not narrow.size:
        return (), False
    width = np.concatenate([[np.inf], fit.width, [np.inf]])
    kinks: list[float] = []
    jumps = False
    for index in sorted(narrow, key=lambda i: fit.width[i]):
        if fit.width[index] > 1.5 * min(width[index], width[index + 2]):
            continue
        middle, radius = (fit.left[index] + fit.right[index]) / 2, 4 * fit.width[index]
        if all(abs(middle - kink) > 2 * radius for kink in kinks):
            candidates = (round(float(middle), digits) for digits in range(18))
            kinks.append(next((x for x in candidates if abs(x - middle) <= radius), middle) + 0.0)
            below, above = function(np.array([middle - radius, middle + radius]))
            nearby = np.abs(function(middle + np.linspace(-0.5, 0.5, 8))).max()
            jumps |= bool(fit.indivisible[index] and abs(above - below) > 1e-9 * nearby)
    return tuple(sorted(map(float, kinks))), jumps


def differentiate(function: ArrayFunction, reach: float) -> ArrayFunction:
    """Return the derivative on [−reach, reach], from interpolants between the kinks."""
    kinks, grid = np.array(find_kinks(function, reach)[0]), _grid(reach)
    if kinks.size:  # a sliver of a panel would magnify rounding errors
        clear = np.abs(grid[:, None] - kinks).min(axis=1) > 0.02
        clear[[0, -1]] = True
        grid = np.union1d(grid[clear], kinks)
    fit = _resolve(function, grid, [1.0])
    significant = np.abs(fit.coefficients) > _ROUNDING / 4 * fit.size[:, None]
    slopes = (chebyshev.chebder(fit.coefficients * significant, axis=1).T * 2 / fit.width).copy()
    return Piecewise(fit.edges, slopes)
