"""What an engine must supply about a law with numeric parameters; all else follows from it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import acb, arb
from numpy.typing import NDArray
from sympy import Expr

FloatArray = NDArray[np.float64]
ComplexArray = NDArray[np.complex128]


class Point(ABC):
    """A point of the extended real line, known to any precision."""

    @abstractmethod
    def ball(self) -> arb:
        """Return a finite point at the current precision."""

    @abstractmethod
    def expr(self) -> Expr:
        """Return the SymPy number that users see."""

    @property
    @abstractmethod
    def floats(self) -> tuple[float, float]:
        """The nearest float and the remainder, so that distances to the point keep their digits."""


@dataclass(frozen=True)
class End:
    """One end of a stretch, and how the density behaves there.

    At distance d from a finite end the density is d**exponent * h(d**(1/root)), with h analytic
    and h(0) > 0. At an infinite end the same holds with d = 1/|x|. A square-root edge is
    (1/2, 1), a cusp (1/3, 3), a Cauchy tail (2, 1). An exponent of None means that no such form
    is known (logarithms, Gaussian tails), which is slower but never wrong.
    """

    point: Point
    exponent: Fraction | None = Fraction(1, 2)
    root: int = 1


@dataclass(frozen=True)
class Stretch:
    """An open interval on which the density is analytic and positive."""

    left: End
    right: End


class Spectrum(ABC):
    """The transform and the density of one law."""

    #: Relative accuracy promised for floats. An engine's own values are ten times as good.
    accuracy: float

    @abstractmethod
    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        """Return S and S' on a flat array with Im z >= 0; on the axis, the limits from above."""

    @abstractmethod
    def precise_transform(self, z: acb) -> acb:
        """Return S at the midpoint of z, for Im z >= 0, to about the current precision.

        Callers that need certain digits raise the precision until two results agree. In a gap of
        the real axis the imaginary part is exactly 0.
        """

    @abstractmethod
    def stretches(self) -> Sequence[Stretch]:
        """Return the stretches in order. Neighbours that touch share one `Point` object."""

    @abstractmethod
    def density(self, origin: Point, offsets: FloatArray) -> FloatArray:
        """Return the density at origin + offsets, a sum that is not rounded, inside one stretch."""
