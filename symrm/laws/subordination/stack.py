"""Many ingredients of one system, evaluated together."""

from collections.abc import Sequence

import numpy as np

from symrm.laws.subordination.parts import DiscretePart, Part, discrete_transforms
from symrm.numerics.arrays import ComplexArray
from symrm.numerics.dual import Dual

_FEW_POINTS = 16  # up to here a part's sum costs less than the call to it, so they share one


class Stack:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        small = {
            at: part
            for at, part in enumerate(parts)
            if isinstance(part, DiscretePart) and len(part.points) <= _FEW_POINTS
        }
        self._together = list(small)
        self._alone = [at for at in range(len(parts)) if at not in small]
        # Indexed by point and part. A short part is filled up with points of no weight.
        most = max((len(part.points) for part in small.values()), default=0)
        self._points, self._weights = np.zeros((2, most, len(small)))
        for column, part in enumerate(small.values()):
            self._points[:, column] = part.points[-1]
            self._points[: len(part.points), column] = part.points
            self._weights[: len(part.points), column] = part.weights
        self._sizes = np.array([part.size for part in small.values()])

    def shifts(self, w: ComplexArray) -> Dual:
        """Return h = −1/S − w of each part at its own column of w, with the slopes."""
        if not self._alone:
            return self._summed(w) if self._together else Dual(w, w)
        found = np.empty((3, *w.shape), complex)
        for at in self._alone:
            shift = self._parts[at].shift(Dual.exact(w[:, at]))
            found[:, :, at] = shift.value, shift.partials[0], shift.noise
        if self._together:
            shift = self._summed(w[:, self._together])
            found[:, :, self._together] = shift.value, shift.partials, shift.noise
        return Dual(*found)

    def _summed(self, w: ComplexArray) -> Dual:
        inverse = 1 / (self._points[:, None] - w)
        first = inverse * self._weights[:, None]
        second, points = first * inverse, self._points[:, None]
        sums = [terms.sum(axis=0) for terms in (first, first * points, second, second * points)]
        value, moment = discrete_transforms(variable(w), sums, self._sizes, self._points[0] < 0)
        return -moment / value


def variable(values: ComplexArray) -> Dual:
    """Return an array without error, in which each entry is a variable of its own."""
    found = Dual(values, 1.0)
    found.noise = 0
    return found
