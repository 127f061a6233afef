"""Guesses from the solutions that a table has already asked for on one side of a point."""

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray

_ORDER = 14


class Solutions:
    """They are interpolated in the root of the distance, in which they are analytic at a fold."""

    def __init__(self) -> None:
        self._known = np.empty(0), np.empty(0, complex)

    def add(self, offsets: FloatArray, u: ComplexArray) -> None:
        roots, solutions = self._known
        roots, first = np.unique(np.append(roots, np.sqrt(np.abs(offsets))), return_index=True)
        self._known = roots, np.concatenate([solutions, u])[first]

    def guess(self, offsets: FloatArray) -> ComplexArray:
        (roots, solutions), t = self._known, np.sqrt(np.abs(offsets))
        if len(roots) < _ORDER:
            return np.full(len(t), np.nan, complex)
        first = (roots.searchsorted(t) - _ORDER // 2).clip(0, len(roots) - _ORDER)
        window = first[:, None] + np.arange(_ORDER)
        nodes = roots[window]
        factors = (t[:, None] - nodes)[:, None] / (nodes[:, :, None] - nodes[:, None])
        factors[:, np.arange(_ORDER), np.arange(_ORDER)] = 1
        return (factors.prod(axis=2) * solutions[window]).sum(axis=1)
