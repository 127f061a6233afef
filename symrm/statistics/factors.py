"""Variables whose noise has a variance of its own: the model of a correlation matrix.

The covariance is L·Lᵀ + Ψ, with few factors in L and a diagonal Ψ. Dividing each variable by √ψ
makes the noise white, whatever the units. Standardising does not: it leaves less noise in the
variables that hold more signal.
"""

from typing import Any, NamedTuple

import numpy as np

from symrm.errors import InputError
from symrm.exact.arrays import Floats
from symrm.exact.numbers import as_count
from symrm.statistics.measurements import LEAST_ROWS, as_data, as_spectrum
from symrm.statistics.principal_axes import principal_axes

_ASYMMETRY = 1e-5  # of the correlations in a matrix that was rounded or is in single precision
_SAME_COLUMN = 7  # decimals to which the standardised values of a repeated column agree
_LEAST_NOISE = 1e-8  # of a variable's variance; the likelihood can be highest at none
_SETTLED = 0.02  # standard errors of a variance, by which the last step moves any
_MOST_STEPS = 200


class Root(NamedTuple):
    """A matrix Y for which YᵀY is the sample covariance, and the degrees of freedom."""

    matrix: Floats
    samples: int


def covariance_root(value: Any, samples: int | None) -> Root:
    """Read a symmetric matrix as a covariance or correlation matrix, and any other as data."""
    matrix = as_data(value, "The matrix")
    if _is_symmetric(matrix):
        if samples is None:
            raise InputError(
                "A covariance or correlation matrix does not show how many samples it is from. "
                "Pass samples=, or the data themselves."
            )
        samples = as_count(samples, "samples", minimum=LEAST_ROWS)
        deviations = np.sqrt(np.abs(matrix.diagonal()))
        units = np.where(deviations > 0, deviations, 1)
        values, vectors = np.linalg.eigh(matrix / units / units[:, None])
        if np.asarray(value).dtype == np.float32:
            values = values.astype(np.float32)
        values, _, samples = as_spectrum(values, samples, None)
        return Root((vectors[:, ::-1] * np.sqrt(values)).T[values > 0] * deviations, samples)
    if samples not in (None, len(matrix), len(matrix) - 1):
        raise InputError(
            f"The matrix is not symmetric, so it is read as data with a sample in each of its "
            f"{len(matrix)} rows, but samples is {samples}. Leave samples out, and transpose the "
            f"data if the samples are in columns."
        )
    shifted = matrix - matrix[0]  # which makes a constant column exactly 0
    return Root((shifted - shifted.mean(axis=0)) / (len(matrix) - 1) ** 0.5, len(matrix) - 1)


def _is_symmetric(matrix: Floats) -> bool:
    if matrix.shape[0] != matrix.shape[1]:
        return False
    deviations = np.sqrt(np.abs(matrix.diagonal()))
    return bool((np.abs(matrix - matrix.T) <= _ASYMMETRY * np.outer(deviations, deviations)).all())


class FactorModel:
    """The spectrum of a covariance matrix whose variables are divided by their noise.

    Constant columns and multiples of a column say nothing, and are left out.
    """

    def __init__(self, root: Root) -> None:
        self._variances = np.sum(root.matrix**2, axis=0)
        varies = self._variances > 0
        standard = root.matrix[:, varies] / np.sqrt(self._variances[varies])
        rounded = standard.round(_SAME_COLUMN)
        signs = np.sign(rounded[(rounded != 0).argmax(axis=0), range(rounded.shape[1])])
        _, distinct, self._copies = np.unique(
            rounded * signs + 0.0, axis=1, return_index=True, return_inverse=True
        )
        standard = standard[:, distinct]
        self.dimension, self.samples = distinct.size, root.samples
        if self.dimension < 3:
            raise InputError(
                f"Telling a factor from noise takes at least 3 different columns that vary, but "
                f"there are {self.dimension}. Two columns share a factor if they are correlated, "
                f"which scipy.stats.pearsonr tests. rm.clean_covariance works with any number."
            )
        # The fit needs only YᵀY, which the triangle of Y = QR has in no more rows than columns.
        self._root = np.asarray(np.linalg.qr(standard, mode="r"))
        self._noise = np.ones(self.dimension)
        self._values, self._axes = principal_axes(self._root)

    @property
    def values(self) -> Floats:
        """The eigenvalues from the largest down, as many as the sizes allow to be positive."""
        missing = max(min(self.dimension, self.samples) - self._values.size, 0)
        return np.pad(self._values[::-1], (0, missing))

    @property
    def noise_variances(self) -> Floats:
        """The ψ of each of the given columns, in its own units."""
        variances = self._variances.copy()
        variances[variances > 0] *= self._noise[self._copies.ravel()]
        return variances

    def fit(self, count: int) -> None:
        """Estimate Ψ for this many factors, by maximum likelihood.

        At the maximum, what the leading eigenvectors u leave of each rescaled variable is what
        they leave of white noise, 1 − Σ u² (Lawley and Maxwell). Each step makes that true for the
        present eigenvectors.
        """
        for _ in range(_MOST_STEPS):
            squares = self._axes**2
            left = squares[:, :-count] @ self._values[:-count]
            share = np.maximum(1 - squares[:, -count:].sum(axis=1), _LEAST_NOISE)
            before, self._noise = self._noise, np.maximum(self._noise * left / share, _LEAST_NOISE)
            self._values, self._axes = principal_axes(self._root / np.sqrt(self._noise))
            # A variable that a factor all but explains hardly matters to the rest.
            moved = np.abs(np.log(self._noise / before)) * share
            if moved.max() < _SETTLED * (2 / self.samples) ** 0.5:
                return
