"""The statistics that compare complex eigenvalues with a Brown measure."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symrm.exact.arrays import Floats
from symrm.limits import BrownMeasure
from symrm.verify.comparison import Statistic

_LEVELS = np.array([0.2, 0.4, 0.6, 0.75, 0.9])  # the shares of the eigenvalues nearer the middle
_REACHES = 0.7, 1.5  # each gives a point within that distance, and one beyond
_GOLDEN_ANGLE = 2.399963229728653  # spreads the points evenly, and off any axis of symmetry
_POTENTIAL_ERROR = 1e-6


def potential_statistics(measure: BrownMeasure, rows: NDArray[Any]) -> list[Statistic]:
    """Return the mean of log |z − eigenvalue| at some points z. The potential fixes a measure."""
    middle = complex(np.median(rows.real), np.median(rows.imag))
    distances = np.abs(rows - middle).ravel()
    # Eigenvalues on an atom in the middle would leave no distance.
    apart = distances[distances > _POTENTIAL_ERROR * np.quantile(distances, _LEVELS[-1])]
    radii = np.outer(np.quantile(apart if apart.size else 1, _LEVELS), _REACHES).ravel()
    points = middle + radii * np.exp(1j * _GOLDEN_ANGLE * np.arange(1, len(radii) + 1))
    return [
        Statistic(f"potential at {z:.2g}", partial(_potential, z), value, 1, _POTENTIAL_ERROR)
        for z, value in zip(points, measure.log_potential(points).tolist(), strict=True)
    ]


def _potential(z: complex, rows: NDArray[Any]) -> Floats:
    return np.asarray(np.log(np.abs(rows - z)).mean(axis=1))
