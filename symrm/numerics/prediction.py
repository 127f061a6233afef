"""Guesses from the solutions that are known on one side of a point, by rational interpolation."""

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray

_WINDOW, _STRIDE = 14, 4  # of the runs of known points that serve together


class Predictor:
    """Interpolates in the root of the distance, in which solutions are analytic at a fold.

    All unknowns share their poles, so the barycentric weights can be those with which the known
    solutions most nearly cancel (Pradovera's minimal rational interpolation).
    """

    def __init__(self, offsets: FloatArray, u: ComplexArray) -> None:
        self._roots, first = np.unique(np.sqrt(np.abs(offsets)), return_index=True)
        self._u, self._weights = u[first], dict[int, ComplexArray]()

    def with_more(self, offsets: FloatArray, u: ComplexArray) -> "Predictor":
        return Predictor(np.append(self._roots**2, offsets), np.concatenate([self._u, u]))

    def midpoints(self, offsets: FloatArray) -> FloatArray:
        """Return a new point for each gap between the known ones that holds some of these."""
        t = np.sqrt(np.abs(offsets))
        bounds = np.array([0, *self._roots, 1.5 * t.max(initial=0)])
        after = np.unique(self._roots.searchsorted(t)) + 1
        return np.sign(offsets[:1]) * ((bounds[after - 1] + bounds[after]) / 2) ** 2

    def __call__(self, offsets: FloatArray) -> tuple[ComplexArray, ComplexArray]:
        """Return u and du/dx from the best weights and from the next best, along a first axis."""
        t, unknowns = np.sqrt(np.abs(offsets)), self._u.shape[1]
        width = min(_WINDOW, unknowns + 3, len(self._roots))
        u, slope = np.full((2, 2, len(t), unknowns), np.nan, complex)
        if width < 3:
            return u, slope
        starts = (self._roots.searchsorted(t) - (width - _STRIDE) // 2) // _STRIDE * _STRIDE
        starts = starts.clip(0, len(self._roots) - width)
        for start in set(starts.tolist()):
            rows, known = starts == start, self._u[start : start + width]
            if start not in self._weights:
                self._weights[start] = np.linalg.svd(np.linalg.qr(known.T, "r"))[2][:-3:-1].conj()
            gaps = t[rows, None] - self._roots[start : start + width]
            terms = self._weights[start][:, None] / gaps
            terms /= terms.sum(axis=2, keepdims=True)
            rates = terms * (terms / gaps).sum(axis=2, keepdims=True) - terms / gaps
            u[:, rows], slope[:, rows] = terms @ known, rates @ known
        return u, slope * (t / (2 * offsets))[:, None]
