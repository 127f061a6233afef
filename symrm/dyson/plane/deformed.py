"""M + L·G·R for a circular or a Haar matrix G and given ones.

With the singular values s of B = L⁻¹(M - z)R⁻¹, the doubled equation is a scalar one for t = VW:

| G        | mean 1/(s² + t) | The potential, less a constant       |
|----------|-----------------|--------------------------------------|
| circular | 1               | ½ mean log(s² + t) - ½ t             |
| Haar     | 1/(1 + t)       | ½ mean log(s² + t) - ½ log(1 + t)    |

So the support is where f = mean 1/s² is at least 1, and for a Haar matrix also mean s². In the hole
that this leaves, t is infinite. S and the density are derivatives of the potential.
"""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver
from symrm.exact.state import cached_property
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.rounding import ROUNDING
from symrm.numerics.scalar_roots import newton_roots
from symrm.progress import progress

_ENTRIES = 2**16  # of the work arrays, which then stay in the cache
_SETTLED = 1e-9  # a relative Newton step in t that leaves its square
_CONDITION = 1e-11 / ROUNDING  # the cancellation that a sum over pairs of eigenvectors may have
_SILENT = 1e-50  # relative; it stands for a zero of L·R, and its root for the least distance there
_NEAREST = 1e-100  # an s² below this is a pole of f, and still has a square


class Deformed(PlaneSolver):
    """A subclass knows the singular values. The one unknown u is t."""

    #: Those of M, with their shares. Each component of the support holds one.
    eigenvalues: ComplexArray
    weights: FloatArray
    #: The spectral radius of L·G·R.
    radius: float
    is_haar: bool
    #: For each eigenvalue, whether no noise reaches it. It is then an atom, and its s is infinite.
    is_silent: BoolArray

    @abstractmethod
    def _mean_inverse_square(self, z: ComplexArray) -> FloatArray:
        """Return f."""

    @abstractmethod
    def _paraboloid(self) -> tuple[complex, float, float]:
        """Return the c, a and b with mean s² = a + b·|z - c|²."""

    @abstractmethod
    def _squares(self, z: ComplexArray) -> FloatArray:
        """Return s², with a row for each point."""

    @abstractmethod
    def _inside(self, z: ComplexArray) -> ComplexArray:
        """Return t, S, ∂S/∂z, the density and its error, as five rows."""

    @cached_property
    def hole(self) -> tuple[complex, float] | None:
        """The centre and the radius of the disc that a Haar matrix leaves empty."""
        centre, least, rise = self._paraboloid() if self.is_haar else (0, 1, 1)
        return (centre, ((1 - least) / rise) ** 0.5) if least < 1 else None

    @cached_property
    def circular(self) -> "Deformed":
        """The solver for circular noise, whose support only lacks that hole."""
        twin = copy(self)
        twin.is_haar, twin.hole = False, None
        return twin

    def _in_runs(self, function: Callable[..., Any], z: ComplexArray, entries: int) -> Any:
        runs = np.array_split(z, min(len(z), 1 + len(z) * entries // _ENTRIES))
        return np.concatenate([function(run) for run in progress(runs, "Points")], axis=-1)

    def _outside(self, z: ComplexArray) -> ComplexArray:
        poles = 1 / (self.eigenvalues - z[:, None])
        return np.array(
            [self._mean_inverse_square(z), poles @ self.weights, poles**2 @ self.weights]
        )

    def outer_transform(self, z: ComplexArray) -> ComplexArray:
        """Return S as it is where t = 0."""
        return np.asarray(1 / (self.eigenvalues - z[:, None]) @ self.weights)

    def locate(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        with np.errstate(all="ignore"):
            f, transform, derivative = self._in_runs(self._outside, z, len(self.weights))
            margin = -np.log(np.fmin(f.real, 1 / _NEAREST))  # f itself can be as steep as |z|^(-2N)
        u, slopes = np.zeros((len(z), 1), complex), np.zeros((len(z), 1, 2), complex)
        if self.hole:
            hole = (to_rim := 1 - np.abs(z - self.hole[0]) / self.hole[1]) > 0
            margin = np.maximum(margin, to_rim)
            u[hole], transform[hole], derivative[hole] = 1 / _NEAREST, 0, 0
        inside, zero = margin <= 0, np.zeros(len(z))
        transform[inside] = derivative[inside] = np.nan
        return PlaneSolution(
            *(z.copy(), u, slopes, np.ones(len(z), bool), inside, transform, derivative),
            *(zero.copy(), margin, -margin, zero.copy(), zero),
        )

    def solve(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        found = self.locate(z)
        if (rows := found.inside).any():
            with np.errstate(all="ignore"):
                values = self._in_runs(self._inside, z[rows], self._entries)
            t, transform, derivative, density, error = values
            found.u[rows, 0], found.transform[rows] = t, transform
            found.derivative[rows], found.density[rows] = derivative, density.real
            found.error[rows] = np.nan_to_num(error.real, nan=np.inf)
        return found

    def continued(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        solution = self.locate(z)
        solution.found = solution.inside == start.inside
        return solution

    @property
    def _entries(self) -> int:
        return len(self.weights)

    def _stiffness(self, d: FloatArray) -> FloatArray:
        """Return how fast the left side of the equation falls below the right, as t grows."""
        return np.asarray((d - self.is_haar * (d @ self.weights)[:, None]) ** 2 @ self.weights)

    def _height(self, squares: FloatArray) -> FloatArray:
        """Return t. The reciprocal of the mean is concave, so Newton's method rises to it."""
        least = squares.min(axis=1)

        def step(t: FloatArray, rows: np.ndarray) -> tuple[FloatArray, FloatArray]:
            d = 1 / (squares[rows] + t[:, None])
            mean = d @ self.weights
            excess = (1 - squares[rows]) * d @ self.weights if self.is_haar else mean - 1
            ahead = np.maximum(t + mean * excess / self._stiffness(d), 0)
            return ahead, _SETTLED * (t + least[rows])

        return newton_roots(step, (self.weights - squares).max(axis=1).clip(0))

    def _logarithms(self, z: ComplexArray, t: FloatArray) -> FloatArray:
        return np.asarray(np.log(self._squares(z) + t))

    def log_determinant(self, solution: PlaneSolution) -> FloatArray:
        def of(rows: np.ndarray) -> FloatArray:
            t = solution.u[rows].real
            logs = self._logarithms(solution.z[rows], t) @ self.weights
            return np.asarray(logs - (np.log1p(t) if self.is_haar else t)[:, 0])

        return np.asarray(self._in_runs(of, np.arange(len(solution.z)), self._entries) / 2)


class Commuting(Deformed):
    """M has the eigenvalues `values`, where L·R has the moduli `scales`."""

    def __init__(
        self, values: ComplexArray, scales: FloatArray, weights: FloatArray, *, is_haar: bool
    ) -> None:
        self.is_haar = is_haar
        cells, places = np.unique(np.column_stack([values, scales]), axis=0, return_inverse=True)
        self.weights = np.asarray(np.bincount(places.ravel(), weights), float)
        self.radius = float(scales**2 @ weights) ** 0.5
        self.eigenvalues, self.is_silent = cells[:, 0] + 0j, cells[:, 1] == 0
        self._inverse = 1 / cells[:, 1].real.clip(_SILENT * self.radius) ** 2
        self._least = np.where(self.is_silent, 1 / _SILENT, _NEAREST)

    def _squares(self, z: ComplexArray) -> FloatArray:
        gaps = self.eigenvalues - z[:, None]
        return np.asarray((gaps.real**2 + gaps.imag**2) * self._inverse + self._least)

    def _paraboloid(self) -> tuple[complex, float, float]:
        shares = self._inverse * self.weights
        centre = complex(np.average(self.eigenvalues, weights=shares))
        return centre, float(self._squares(np.array([centre]))[0] @ self.weights), shares.sum()

    def _mean_inverse_square(self, z: ComplexArray) -> FloatArray:
        return 1 / self._squares(z) @ self.weights

    def _inside(self, z: ComplexArray) -> ComplexArray:
        t = self._height(squares := self._squares(z))
        d, mean = 1 / (squares + t[:, None]), self.weights
        terms = (self.eigenvalues - z[:, None]).conj() * self._inverse * d
        pull, stiffness = terms * d @ mean, self._stiffness(d)
        spread = t * (d**2 @ (self._inverse * mean * ~self.is_silent))
        density = (spread + np.abs(pull) ** 2 / stiffness) / np.pi
        error = ROUNDING * (d @ mean) / np.sqrt(stiffness)
        return np.array([t, terms @ mean, terms**2 @ mean - pull**2 / stiffness, density, error])


class NotCommuting(Deformed):
    """Inside, each point takes one singular value decomposition."""

    def __init__(
        self, mean: np.ndarray, left: np.ndarray, right: np.ndarray, *, is_haar: bool
    ) -> None:
        from scipy.linalg import schur

        self.is_haar, self.is_silent = is_haar, np.zeros(len(mean), bool)
        self._triangle, basis = schur(mean, output="complex")
        self._left, self._right = basis.conj().T @ left, right @ basis
        self.eigenvalues, self.weights = (
            self._triangle.diagonal(),
            np.full(len(mean), 1 / len(mean)),
        )
        self.radius = float(np.linalg.norm(right @ left)) / len(mean) ** 0.5
        self._given = mean, left, right

    @cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        """The constant and the slope in B = constant - z·slope."""
        mean, before, after = self._given[0], *map(np.linalg.inv, self._given[1:])
        return before @ mean @ after, before @ after

    @property
    def _entries(self) -> int:
        return self._triangle.size

    @cached_property
    def _overlaps(self) -> ComplexArray | None:
        """The O for which f = r*·O·r with r = 1/(eigenvalues - z), if the eigenvectors allow."""
        values, vectors = np.linalg.eig(self._triangle)
        if (values != self.eigenvalues).any() or not np.linalg.cond(vectors) < _CONDITION:
            return None
        first, second = self._right @ vectors, np.linalg.solve(vectors, self._left)
        return np.asarray(first.conj().T @ first * (second.conj() @ second.T) / len(values))

    def _mean_inverse_square(self, z: ComplexArray) -> FloatArray:
        f, due = np.full(len(z), np.inf), ~np.isin(z, self.eigenvalues)
        if (overlaps := self._overlaps) is not None:
            poles = 1 / (self.eigenvalues - z[due, None])
            f[due] = np.vecdot(poles, poles @ overlaps.T).real
            sizes = np.sqrt(np.abs(poles) ** 2 @ overlaps.diagonal().real)
            due[due] = ~(sizes**2 < _CONDITION * f[due])
        for k in np.flatnonzero(due):
            f[k] = self._by_substitution(z[k])
        return f

    def _paraboloid(self) -> tuple[complex, float, float]:
        constant, slope = self._line
        size, length = len(slope), np.linalg.norm(slope)
        centre = complex(np.vdot(slope, constant) / length**2)
        least = np.linalg.norm(constant - centre * slope)
        return centre, float(least**2 / size), float(length**2 / size)

    def _by_substitution(self, z: complex) -> float:
        from scipy.linalg import solve_triangular

        shifted = self._triangle - z * np.eye(len(self._triangle))
        inverse = self._right @ solve_triangular(shifted, self._left, check_finite=False)
        return float(np.nan_to_num(np.linalg.norm(inverse) ** 2 / len(inverse), nan=np.inf))

    def _squares(self, z: ComplexArray) -> FloatArray:
        return np.linalg.svdvals(self._line[0] - z[:, None, None] * self._line[1]) ** 2

    def _inside(self, z: ComplexArray) -> ComplexArray:
        left, s, right = np.linalg.svd(self._line[0] - z[:, None, None] * self._line[1])
        t, mean = self._height(s**2 + _NEAREST), self.weights
        d, slope = 1 / (s**2 + t[:, None]), left.mT.conj() @ self._line[1] @ right.mT.conj()
        terms = slope.diagonal(0, 1, 2) * s * d
        pull, stiffness = terms * d @ mean, self._stiffness(d)
        spread = t * np.einsum("ni,nij,nj->n", d * mean, np.abs(slope) ** 2, d)
        bend = np.einsum("ni,nij,nj->n", s * d * mean, slope * slope.mT, s * d)
        density = (spread + np.abs(pull) ** 2 / stiffness) / np.pi
        error = ROUNDING * s[:, 0] * np.sqrt(d[:, -1])  # each s is off by a rounding of the largest
        error += ROUNDING * (d @ mean) / np.sqrt(stiffness)
        return np.array([t, terms @ mean, bend - pull**2 / stiffness, density, error])


class WithKernel(NotCommuting):
    """L or R is singular, so K = R(M - z)⁻¹L stands for B⁻¹, and its singular values σ for 1/s.

    The first term of the potential is then mean log |eigenvalue - z| + ½ mean log(1 + tσ²). These
    cancel near an eigenvalue of M, and so that must not be far from normal.
    """

    @cached_property
    def _ports(self) -> tuple[ComplexArray, ComplexArray, ComplexArray]:
        """The eigenvalues of M, and R and L in the basis of its eigenvectors."""
        mean, left, right = self._given
        values, vectors = np.linalg.eig(mean)
        return values, right @ vectors, np.linalg.solve(vectors, left)

    def _transfer(self, z: ComplexArray, power: int = 1) -> ComplexArray:
        """Return R(M - z)⁻ᵏL."""
        values, right, left = self._ports
        gaps = values - z[:, None, None]
        return np.asarray(right / np.where(gaps == 0, ROUNDING * self.radius, gaps) ** power @ left)

    def _paraboloid(self) -> tuple[complex, float, float]:
        return 0, np.inf, np.inf

    def _squares(self, z: ComplexArray) -> FloatArray:
        return 1 / (np.linalg.svdvals(self._transfer(z)) ** 2 + _NEAREST)

    def _logarithms(self, z: ComplexArray, t: FloatArray) -> FloatArray:
        gaps = np.abs(self._ports[0] - z[:, None])
        is_far = gaps.min(axis=1, keepdims=True) * _CONDITION > self.radius
        return np.log(np.where(is_far, gaps, np.nan) ** 2) + np.log1p(t / self._squares(z))

    def _inside(self, z: ComplexArray) -> ComplexArray:
        left, s, right = np.linalg.svd(self._transfer(z))
        t, mean = self._height(1 / (s**2 + _NEAREST)), self.weights
        slope, second = (left.mT.conj() @ self._transfer(z, k) @ right.mT.conj() for k in (2, 3))
        e, poles = 1 / (1 + t[:, None] * s**2), 1 / (self._ports[0] - z[:, None])
        terms, stiffness = slope.diagonal(0, 1, 2) * s * e, self._stiffness(s**2 * e)
        pull = terms * e @ mean
        spread = t * np.einsum("ni,nij,nj->n", e * mean, np.abs(slope) ** 2, e)
        bend = t**2 * np.einsum("ni,nij,nj->n", s * e * mean, slope * slope.mT, s * e)
        bend += (poles**2 - 2 * t[:, None] * second.diagonal(0, 1, 2) * s * e) @ mean
        density = (spread + np.abs(pull) ** 2 / stiffness) / np.pi
        sizes = np.linalg.norm(self._ports[1], axis=0) * np.linalg.norm(self._ports[2], axis=1)
        error = ROUNDING * (np.abs(poles) ** 2 @ sizes) * np.sqrt(t / density)
        error += ROUNDING * (s**2 * e @ mean) / np.sqrt(stiffness)
        transform = (poles - t[:, None] * terms) @ mean
        return np.array([t, transform, bend - pull**2 / stiffness, density, error])
