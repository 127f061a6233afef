"""What is known of a Brown measure at some points, and who finds it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray


@dataclass
class PlaneSolution:
    """The solution at some points z. An index picks some of them, as for an array."""

    z: ComplexArray
    u: ComplexArray
    slopes: ComplexArray  # of u, by Re z and by Im z
    found: BoolArray  # if not, the rest is that of the least η reached
    inside: BoolArray
    transform: ComplexArray
    derivative: ComplexArray  # ∂S/∂z
    density: FloatArray
    margin: FloatArray  # positive outside, it passes through 0 at the boundary
    depth: FloatArray  # positive inside, it falls to 0 at the boundary
    error: FloatArray  # relative, of u and of the density; NaN if far from any solution
    height: FloatArray  # the η of u: 0, but in some holes and where nothing was found

    def __getitem__(self, index: Any) -> "PlaneSolution":
        return PlaneSolution(*(field[index] for field in vars(self).values()))

    def __setitem__(self, index: Any, other: "PlaneSolution") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[index] = theirs

    @staticmethod
    def join(parts: list["PlaneSolution"]) -> "PlaneSolution":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return PlaneSolution(*map(np.concatenate, fields))

    @property
    def outside(self) -> BoolArray:
        return ~self.inside & (self.found | (self.margin > 0))


def nearest_of(known: ComplexArray, z: ComplexArray) -> np.ndarray:
    """Return the index of the known point that is nearest to each z."""
    from scipy.spatial import KDTree

    tree, asked = (np.column_stack([x.real, x.imag]) for x in (known, z))
    return np.asarray(KDTree(tree, balanced_tree=False).query(asked)[1])


class PlaneSolver(ABC):
    """Its methods take finite points, of which there is at least one."""

    #: Whether the points of a call cost far more than the call itself.
    is_dear = False

    @abstractmethod
    def solve(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        """Solve, perhaps with the help of solutions nearby."""

    def locate(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        """The same, but S and the density may be left out inside the support."""
        return self.solve(z, near)

    @abstractmethod
    def continued(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        """Carry solutions to points nearby. Nothing is found across the boundary."""

    @abstractmethod
    def log_determinant(self, solution: PlaneSolution) -> FloatArray:
        """Return the potential less a constant, or NaN where no formula gives it."""
