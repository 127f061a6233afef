"""Equations F(u, z) = 0 whose solution gives a Stieltjes transform S(u, z)."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from flint import acb

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.equations import HalfPlaneEquations
from symrm.numerics.potential import Potential
from symrm.spectra.spectrum import End

if TYPE_CHECKING:
    from symrm.spectra.fixed_point.grid import GridPoint

Tails = tuple[End | None, End | None]


class System(HalfPlaneEquations):
    """The equations of a law, whose width is about `scale`."""

    #: Roughly where the law lies.
    centre: float
    #: The laws that it is built from.
    parts: Sequence[Any] = ()
    #: Whether 0 is known to be a singular point, or close to one.
    singular_at_zero = False
    #: Whether the support is known to be bounded, however far it reaches.
    is_bounded = False
    #: Whether `precise` works. If not, edges and their power laws are what floats show.
    has_balls = True
    #: Weights of a sum of unknowns that shows each edge more plainly than S does, if there are any.
    gauge: FloatArray | None = None
    #: Whether its error bounds hold at z itself, and not only at some point within rounding.
    takes_exact_z = False
    #: Whether it has a formula for `log_potential`, and one for `precise_potential`.
    has_potential = has_precise_potential = False
    #: Whether a part of the mass can sit inside a bulk and hardly mix with it, as a block can.
    may_hide_peaks = False

    def guess_from_above(self, x: FloatArray, heights: FloatArray) -> ComplexArray:
        """Return guesses for real points, some of which may be singular, from small heights."""
        return solve(self, x + 1j * heights, confirm=False)[0].u

    def corrected_value(
        self, u: ComplexArray, slope: ComplexArray, z: ComplexArray
    ) -> tuple[ComplexArray, FloatArray]:
        """Return S to second order in the errors of u and du/dz, or NaN if that takes a solve.

        With it comes the *defect*: by how much u misses its equations, relative to its size.
        """
        return np.full_like(z, np.nan), np.full(len(z), np.nan)

    @abstractmethod
    def level(self, u: FloatArray, x: FloatArray) -> FloatArray:
        """Return the distribution function, up to a constant, from solutions in gaps.

        It is the imaginary part of the logarithmic potential, which in a gap only counts signs.
        So no bulk, however small, can hide between two points of the same level. It is NaN
        where a solution is real only because the density is below the range of floats.
        """

    def log_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        """Return ∫ log(t − z) dμ(t) from solutions, by a formula that is stationary in u."""
        raise NotImplementedError

    def precise_potential(self, u: Sequence[acb], x: float) -> tuple[complex, float]:
        """Return the same and its error at one point, from a solution in balls."""
        raise NotImplementedError

    def shifted_potential(self, u: ComplexArray, z: ComplexArray) -> Potential:
        """Return the same up to a constant, which may be the dearest part."""
        return self.log_potential(u, z)

    def lightest_bulk(self) -> float:
        """Return the least mass that an atom of an ingredient gives a bulk, if weighing works."""
        masses = (part.lightest_atom for part in self.parts if self.has_potential)
        return min(masses, default=math.inf)

    def argument(self, index: int, u: ComplexArray, x: FloatArray) -> ComplexArray:
        """Return ω at which these solutions take the transform of one of `parts`, or NaN."""
        return np.full(len(x), np.nan, complex)

    def ranks(self, direction: FloatArray) -> FloatArray:
        """Return positive numbers that jump between rows if an edge inside a bulk lies between."""
        return np.empty((len(direction), 0))

    def first_grid(self) -> FloatArray | None:
        """Return points that lead far into each tail, if an even grid about `centre` would not."""
        return None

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
