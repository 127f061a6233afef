"""Functions known only by their float values: Gaussian quadrature, kinks and derivatives.

The line is cut into panels, halved until a Chebyshev interpolant fits the function on each. The
nodes include both ends of a panel, so a kink or a jump cannot hide between two of them. A narrow
bump can, so the interpolants are then compared with the function on a far finer grid.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.typing import NDArray

from symrm.errors import AccuracyError
from symrm.laws.chebyshev import Piecewise
from symrm.matrices.activations.formulas import NoMeanError

Floats = NDArray[np.float64]
ArrayFunction = Callable[[Floats], Floats]

_DEGREE = 16
_ROUNDING = 2.0**-50
_NARROWEST = 2.0**-130
_MOST_PANELS = 200_000
_REACH = 38.0  # the Gaussian density underflows just beyond
_SCAN_REACH = 8.0  # and it is below 1e-14 beyond this
_SCAN_STEP = 2.0**-14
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
def _scan_grid(count: int) -> tuple[Floats, Floats]:
    """Return evenly spread points in [0, 1], and the Chebyshev polynomials there."""
    places = (np.arange(count) + 0.5) / count
    return places, chebyshev.chebvander(2 * places - 1, _DEGREE).T.copy()


def _missed_points(function: ArrayFunction, fit: _Fit, norm: float) -> Floats:
    """Return the worst point of each panel on which the interpolant has missed something."""
    counts = 2.0 ** np.ceil(np.log2(fit.width / _SCAN_STEP))
    counts[(fit.right < -_SCAN_REACH) | (fit.left > _SCAN_REACH) | fit.indivisible] = 0
    missed = [np.empty(0)]
    for count in np.unique(counts[counts > 4]):
        part, (places, basis) = fit.where(counts == count), _scan_grid(int(count))
        points = part.left[:, None] + part.width[:, None] * places
        misfit = np.abs(_finite_values(function, points) - part.coefficients @ basis)
        worst = np.arange(len(points)), misfit.argmax(axis=1)
        expected = 100 * np.abs(part.coefficients[:, -3:]).max(axis=1) + 1e-13 * part.size
        matters = misfit[worst] * np.exp(-(points[worst] ** 2) / 4) > 1e-13 * norm
        missed.append(points[worst][matters & (misfit[worst] > expected)])
    return np.concatenate(missed)


def gaussian_rule(function: ArrayFunction) -> tuple[Floats, Floats]:
    """Return nodes and weights for means over a standard normal t of σ, σ² and σ·polynomial."""
    norm = 0.0

    def root_weight(fit: _Fit) -> Floats:
        return np.exp(-(np.clip(0, fit.left, fit.right) ** 2) / 4)

    def too_rough(fit: _Fit) -> NDArray[np.bool_]:
        nonlocal norm
        size, error = fit.size * root_weight(fit), fit.error * root_weight(fit)
        typical = np.abs(fit.coefficients[:, 0]) * root_weight(fit) * np.sqrt(fit.width)
        # A rough panel may owe its size to one point near a singularity.
        trusted = typical[fit.error <= 0.01 * fit.size]
        norm = max(norm, trusted.max(initial=0.0))
        if not norm:
            return error > 0
        return error / norm * fit.width * np.maximum(1, size / norm) > 2e-16

    # Panels shrink towards 0, where an activation of a wide input has all its features.
    half = np.concatenate([2.0 ** np.arange(-40, -1, 2), np.arange(0.5, _REACH + 0.25, 0.5)])
    with np.errstate(over="ignore"):
        edges = np.concatenate([-half[::-1], [0.0], half])
        for _ in range(50):
            fit = _refine(function, edges, too_rough)
            if not (missed := _missed_points(function, fit, norm)).size:
                break
            edges = np.unique([*fit.left, _REACH, *missed])
        else:
            raise AccuracyError(_NOISY)
        share = (fit.size * root_weight(fit) / (norm or 1)) ** 2 * fit.width
    if not max(share[0], share[-1]) <= 1e-14:
        raise NoMeanError("It grows about as fast as exp(t²/4), or faster.")
    misfit = np.abs(fit.coefficients[:, -3:]).max(axis=1) / np.where(fit.size, fit.size, 1)
    if not (singular := share * misfit).max() <= 1e-13:
        raise NoMeanError(f"It is too singular near t = {fit.left[singular.argmax()]:.6g}.")
    nodes, weights = legendre.leggauss(_DEGREE + 4)
    points = (fit.left[:, None] + fit.width[:, None] * (nodes + 1) / 2).ravel()
    weights = (fit.width[:, None] * weights / 2).ravel()
    return points, weights * np.exp(-(points**2) / 2) / np.sqrt(2 * np.pi)


def _resolve(function: ArrayFunction, edges: Floats) -> _Fit:
    """Fit the function to rounding error, relative to its size on the starting panel or near 0."""
    start = _fit(function, edges[:-1], edges[1:])
    floor = np.maximum(start.size, start.size[(start.right > -1) & (start.left < 1)].max())

    def too_rough(fit: _Fit) -> NDArray[np.bool_]:
        return fit.error > _ROUNDING * floor[np.searchsorted(edges, fit.left, side="right") - 1]

    return _refine(function, edges, too_rough)


def smooth_edges(function: ArrayFunction, edges: Floats) -> Floats:
    """Add edges until a polynomial of degree 16 fits the function between each two."""
    return np.append(_resolve(function, edges).left, edges[-1])


def _grid(reach: float) -> Floats:
    """Return edges that avoid round numbers, where a kink on an edge would go unseen."""
    half = 1.3 ** np.arange(np.ceil(np.log(reach + 1) / np.log(1.3)) + 2) - 0.7
    return np.concatenate([-half[::-1], half]) + np.pi / 50


def find_kinks(function: ArrayFunction, reach: float) -> tuple[tuple[float, ...], bool]:
    """Return where a function or its first two derivatives jump, and whether it does itself."""
    fit = _resolve(function, _grid(reach))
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
    fit = _resolve(function, grid)
    significant = np.abs(fit.coefficients) > _ROUNDING / 4 * fit.size[:, None]
    slopes = (chebyshev.chebder(fit.coefficients * significant, axis=1).T * 2 / fit.width).copy()
    return Piecewise(np.append(fit.left, fit.right[-1]), slopes)
