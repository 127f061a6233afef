"""The Dyson equation in Gaussian letters alone: one inversion between two sparse linear maps."""

import numpy as np

from symrm.laws.spectrum import ComplexArray
from symrm.limits.dyson_layout import Layout
from symrm.limits.dyson_letters import gaussian_variance, invert

_MOST_ENTRIES = 2**22  # of a map, before its zeros are dropped


class _SparseMap:
    """Multiplies each row of its argument by the matrix; SciPy's take too long to import."""

    def __init__(self, matrix: ComplexArray) -> None:
        kept = matrix != 0
        kept[:, 0] |= ~kept.any(axis=1)
        rows, self._columns = np.nonzero(kept)
        self._entries = matrix[kept]
        self._starts = np.flatnonzero(np.diff(rows, prepend=-1))
        self.terms = len(rows)

    def __call__(self, vectors: ComplexArray) -> ComplexArray:
        terms = vectors.take(self._columns, axis=1)
        terms *= self._entries
        if self.terms == len(self._starts):
            return terms
        return np.add.reduceat(terms, self._starts, axis=1)


class GaussianMaps:
    """The unknowns give the self-energy, and G gives new unknowns."""

    def __init__(self, layout: Layout) -> None:
        frames = layout.floats.frames
        self._size = size = len(frames)
        rows, cols = np.divmod(np.arange(size**2), size)
        self._energy = _SparseMap(
            -layout.images(frames[None], frames.conj().T[None], rows, cols)[0]
        )
        response = np.zeros((len(layout.row), size, size), complex)
        for term, core in zip(layout.terms, layout.floats.cores, strict=True):
            part, start = layout.unknowns_in(term.target), term.target.start
            side = core @ frames[:, term.source].conj().T
            left, right = side[layout.row[part] - start], side[layout.col[part] - start].conj()
            variance = float(gaussian_variance(term.letter))
            left = left * (variance * layout.phase[part, None].conj())
            response[part] += left[:, :, None] * right[:, None]
        response = (response + response.conj().transpose(0, 2, 1)) / 2
        if layout.is_real:  # then G is symmetric
            response = np.triu(response) + np.triu(response, 1)
        self._response = _SparseMap(response.reshape(len(response), -1))

    @classmethod
    def if_quicker(cls, layout: Layout) -> "GaussianMaps | None":
        size = layout.pencil.size
        if layout.parts or len(layout.row) * size**2 > _MOST_ENTRIES:
            return None
        maps = cls(layout)
        return maps if maps._energy.terms + maps._response.terms < 200 + size**3 / 3 else None

    def residual(
        self, u: ComplexArray, constant: ComplexArray, shifts: ComplexArray
    ) -> tuple[ComplexArray, ComplexArray]:
        """Return F and G, with a row of shifts taken off the constant's diagonal at each point."""
        pencils = self._energy(u)
        pencils += constant.ravel()
        pencils[:, :: self._size + 1] -= shifts
        whole = invert(pencils.reshape(len(u), self._size, self._size))
        return u - self._response(whole.reshape(len(u), -1)), whole
