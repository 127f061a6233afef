"""Guesses from the solutions that are known on one side of a point.

They are interpolated in t = √|offset|, in which a solution is analytic at a square-root edge.
"""

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray

_WINDOW, _STRIDE = 14, 4  # of the runs of known points that serve together
_FEWEST = 3  # known points from which two sets of weights can be had
_BEYOND = 1.5  # the gap past the last known point ends at this multiple of the farthest t asked for


class Predictor:
    """For many unknowns: u(t) ≈ Σ wₖuₖ/(t − tₖ) / Σ wₖ/(t − tₖ).

    All unknowns share their poles, so the weights w can be those that make |Σ wₖuₖ| least: the last
    singular vector of the known solutions (Pradovera's minimal rational interpolation).
    """

    def __init__(self, offsets: FloatArray, u: ComplexArray) -> None:
        self._roots, first = np.unique(np.sqrt(np.abs(offsets)), return_index=True)
        self._u, self._weights = u[first], dict[int, ComplexArray]()

    def with_more(self, offsets: FloatArray, u: ComplexArray) -> "Predictor":
        return Predictor(np.append(self._roots**2, offsets), np.concatenate([self._u, u]))

    def midpoints(self, offsets: FloatArray) -> FloatArray:
        """Return a new point for each gap between the known ones that holds some of these."""
        t = np.sqrt(np.abs(offsets))
        bounds = np.array([0, *self._roots, _BEYOND * t.max(initial=0)])
        after = np.unique(self._roots.searchsorted(t)) + 1
        return np.sign(offsets[:1]) * ((bounds[after - 1] + bounds[after]) / 2) ** 2

    def __call__(self, offsets: FloatArray) -> tuple[ComplexArray, ComplexArray]:
        """Return u and du/dx from the best weights and from the next best, along a first axis."""
        t, unknowns = np.sqrt(np.abs(offsets)), self._u.shape[1]
        width = min(_WINDOW, unknowns + _FEWEST, len(self._roots))
        u, slope = np.full((2, 2, len(t), unknowns), np.nan, complex)
        if width < _FEWEST:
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


class ScalarPredictor:
    """One unknown leaves the weights undetermined, so this takes Lagrange's polynomial."""

    def __init__(self) -> None:
        self._known = np.empty(0), np.empty(0, complex)

    def add(self, offsets: FloatArray, u: ComplexArray) -> None:
        roots, solutions = self._known
        roots, first = np.unique(np.append(roots, np.sqrt(np.abs(offsets))), return_index=True)
        self._known = roots, np.concatenate([solutions, u])[first]

    def guess(self, offsets: FloatArray) -> ComplexArray:
        (roots, solutions), t = self._known, np.sqrt(np.abs(offsets))
        if len(roots) < _WINDOW:
            return np.full(len(t), np.nan, complex)
        first = (roots.searchsorted(t) - _WINDOW // 2).clip(0, len(roots) - _WINDOW)
        window = first[:, None] + np.arange(_WINDOW)
        nodes = roots[window]
        factors = (t[:, None] - nodes)[:, None] / (nodes[:, :, None] - nodes[:, None])
        factors[:, np.arange(_WINDOW), np.arange(_WINDOW)] = 1
        return (factors.prod(axis=2) * solutions[window]).sum(axis=1)
