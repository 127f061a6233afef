"""What Newton's method needs of equations F(u, z) = 0 and of a quantity S(u, z) read from them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from flint import acb

from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import Matrices
from symrm.numerics.rounding import ROUNDING, UNDERFLOW


class FirstOrder(NamedTuple):
    """F and S to first order, for n points and d unknowns. Noise is as in `rounding.py`."""

    residual: ComplexArray  # F, (n, d)
    jacobian: Matrices  # ∂F/∂u, (n, d, d)
    drift: ComplexArray  # ∂F/∂z, (n, d)
    noise: ComplexArray  # of F, (n, d)
    value: ComplexArray  # S, (n,)
    gradient: ComplexArray  # ∂S/∂u, (n, d)
    value_drift: ComplexArray  # ∂S/∂z, (n,)
    value_noise: ComplexArray  # of S, (n,)

    def units(self, u: ComplexArray) -> FloatArray:
        """Return units in which the unknowns can be compared."""
        return np.abs(self.noise) + ROUNDING * np.abs(u) + UNDERFLOW


class Equations(ABC):
    """F and S, in floats and in balls. F has the units of u, and is real where all else is."""

    unknowns: int
    #: Whether the Jacobian is an `Operator`.
    is_large = False
    #: Whether it is an `Arrow`, once there are enough unknowns for that to pay.
    has_hub = False

    @abstractmethod
    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        """Evaluate at n points; where that is not possible the entries are not finite."""

    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        """Return F and S at one point, at the current precision. Only steps in balls need it."""
        raise NotImplementedError

    def take(self, rows: Any) -> Self:
        """Return the equations of some points of a batch; `rows` is a NumPy index.

        Override this if each point has data of its own besides z, such as a matrix-valued shift.
        The solvers then keep the rows of that data, of u and of z together.
        """
        return self


class HalfPlaneEquations(Equations):
    """For Im z > 0 just one solution has a positive imaginary part: the true branch."""

    #: The distance in z over which the solution changes, away from its singular points.
    scale: float
    #: Whether `is_positive` tells the true branch. If not, only the path from above does.
    tests_branch = True

    @abstractmethod
    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return points high above z, and solutions there good enough for Newton's method."""

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> ComplexArray | None:
        """Improve a guess, or make one, if there is a way that is cheaper than full steps."""
        return u

    def sizes(self, u: ComplexArray) -> FloatArray:
        """Return the size of each unknown, or for one that happens to vanish, what it could be."""
        return np.abs(u)

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        """Tell which rows could be the imaginary part of a solution."""
        return np.all(direction >= -tolerance, axis=1)

    def is_allowed(self, value: ComplexArray, z: ComplexArray) -> BoolArray | bool:
        """Apply any further condition on S that the true solution meets."""
        return True
