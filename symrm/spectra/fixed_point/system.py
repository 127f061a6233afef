"""Equations F(u, z) = 0 whose solution gives a Stieltjes transform S(u, z)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from flint import acb
from numpy.typing import NDArray

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.linear import Operator
from symrm.spectra.spectrum import End

if TYPE_CHECKING:
    from symrm.spectra.fixed_point.grid import GridPoint

Tails = tuple[End | None, End | None]
BoolArray = NDArray[np.bool_]

#: The relative error of one rounding.
ROUNDING = 2.0**-53


class Linearization(NamedTuple):
    """F and S to first order, for n points and d unknowns.

    A noise is a complex number whose parts bound the rounding errors of the two parts of a value.
    """

    residual: ComplexArray  # F, (n, d)
    jacobian: ComplexArray | Operator  # ∂F/∂u, (n, d, d)
    drift: ComplexArray  # ∂F/∂z, (n, d)
    noise: ComplexArray  # of F, (n, d)
    value: ComplexArray  # S, (n,)
    gradient: ComplexArray  # ∂S/∂u, (n, d)
    value_drift: ComplexArray  # ∂S/∂z, (n,)
    value_noise: ComplexArray  # of S, (n,)

    def units(self, u: ComplexArray) -> FloatArray:
        """Return units in which the unknowns can be compared."""
        return np.abs(self.noise) + ROUNDING * np.abs(u) + 1e-300


class Equations(ABC):
    """F and S, in floats and in balls. F has the units of u, and is real where all else is."""

    unknowns: int
    #: Whether the Jacobian is an `Operator`.
    is_large = False

    @abstractmethod
    def linearize(self, u: ComplexArray, z: ComplexArray) -> Linearization:
        """Evaluate at n points; where that is not possible the entries are not finite."""

    @abstractmethod
    def precise(self, u: Sequence[acb], z: acb) -> tuple[list[acb], acb]:
        """Return F and S at one point, at the current precision."""


class System(Equations):
    """Equations of a law: for Im z > 0 just one solution has a positive imaginary part."""

    #: Roughly where the law lies, and how wide it is.
    centre: float
    scale: float
    #: The laws that it is built from.
    parts: Sequence[Any] = ()
    #: Whether 0 is known to be a singular point, or close to one.
    singular_at_zero = False
    #: Weights of a sum of unknowns that shows each edge more plainly than S does, if there are any.
    gauge: FloatArray | None = None

    @abstractmethod
    def start(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return points high above z, and solutions there good enough for Newton's method."""

    def approach(self, u: ComplexArray | None, z: ComplexArray) -> ComplexArray | None:
        """Improve a guess, or make one, if there is a way that is cheaper than full steps."""
        return u

    def corrected_value(
        self, u: ComplexArray, slope: ComplexArray, z: ComplexArray
    ) -> ComplexArray:
        """Return S to second order in the errors of u and du/dz, or NaN if that takes a solve."""
        return np.full_like(z, np.nan)

    def is_positive(self, direction: FloatArray, tolerance: FloatArray) -> BoolArray:
        """Tell which rows could be the imaginary part of a solution."""
        return np.all(direction >= -tolerance, axis=1)

    def is_allowed(self, value: ComplexArray, z: ComplexArray) -> BoolArray | bool:
        """Apply any further condition on S that the true solution meets."""
        return True

    @abstractmethod
    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        """Return the distribution function, up to a constant, from solutions in gaps.

        It is the imaginary part of the logarithmic potential, which in a gap only counts signs.
        So no bulk, however small, can hide between two points of the same level. It is NaN
        where a solution is real only because the density is below the range of floats.
        """

    def ranks(self, direction: FloatArray) -> FloatArray:
        """Return positive numbers that jump between rows if an edge inside a bulk lies between."""
        return np.empty((len(direction), 0))

    def tails(self) -> Tails | None:
        """Return the ends at -∞ and +∞, if the support reaches them; None if that is not known.

        A system that knows its tails also has the level 0 far to the left.
        """
        return None

    def inherited_edges(self, low: float, high: float, outer: "GridPoint") -> list[End]:
        """Return points between the two where an ingredient's argument meets one of its edges.

        `outer` is the solution at the one that lies in a gap.
        """
        return []


def parts(value: ComplexArray) -> ComplexArray:
    """Return |Re| + i |Im|."""
    return np.abs(np.ascontiguousarray(value, complex).view(float)).view(complex)


def spread(noise: ComplexArray, factor: ComplexArray) -> ComplexArray:
    """Return the noise of a noisy number times an exact factor."""
    return noise * np.abs(factor.real) + 1j * noise.conjugate() * np.abs(factor.imag)
