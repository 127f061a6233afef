"""A profile that was computed, and is known by its values at the nodes of a mesh."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from symrm.dyson.profiles.mesh import Mesh
from symrm.matrices.given import Given
from symrm.matrices.profiles.lines import Line
from symrm.matrices.profiles.profile import Profile
from symrm.numerics.arrays import FloatArray
from symrm.numerics.panels import gauss_rule

_RESOLVED = 1e-10  # of the largest value: the last terms of Legendre's series on each panel


@dataclass(frozen=True, repr=False)
class Tabulated(Profile):
    """A polynomial on each pair of panels. With one column, it is a function of the row alone."""

    mesh: Mesh
    values: Given

    @property
    def is_stepped(self) -> bool:  # type: ignore[override]
        return self.mesh.terms == 1

    @property
    def lines(self) -> frozenset[Line]:
        zero, one = Fraction(0), Fraction(1)
        rows = [Line(one, zero, Fraction(x)) for x in self.mesh.breaks[1:-1]]
        return frozenset(rows + [x.transposed for x in rows if self.values.shape[1] > 1])

    def at(self, x: FloatArray, y: FloatArray) -> FloatArray:
        shape = np.broadcast_shapes(np.shape(x), np.shape(y))
        (rows, i), (cols, j) = (np.unique(t, return_inverse=True) for t in (x, y))
        table = self.mesh.interpolated(self.values.array.T, rows).T
        if table.shape[1] == 1:
            return np.broadcast_to(table[i, 0], shape)
        return np.asarray(self.mesh.interpolated(table, cols)[i, j])

    def __call__(self, x: FloatArray) -> FloatArray:
        """So one column can be the values of a diagonal matrix."""
        return self.at(x, x)

    def __repr__(self) -> str:
        return "<computed profile>"


def is_resolved(mesh: Mesh, values: FloatArray) -> bool:
    """Tell whether a function of two positions is a polynomial on each pair of panels."""
    if mesh.terms == 1:
        return True
    panels = np.array([values, values.T]).reshape(-1, mesh.terms)
    tails = gauss_rule(mesh.terms).coefficients(panels)[:, -2:]
    return bool(np.abs(tails).max() <= _RESOLVED * np.abs(values).max())
