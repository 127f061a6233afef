"""The self-energy of one generator, as a numerical map with its derivative.

The generator's coefficient in the pencil is F W F′, and W is called its *core*. The map takes the
block H = F′ G F of a resolvent, and returns E such that the self-energy is F E F′. For a generator
with the R-transform R that is E = -W R(-H W).

An R-transform may have many branches. So a generator may instead ask for the resolvent of the
pencil in which a number c stands in for it, its *cavity*, of which E is a one-valued function.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from flint import acb_mat
from sympy import Expr

from symrm.dyson.linear_algebra import adjoint
from symrm.exact.balls import to_arb
from symrm.laws.subordination.parts import Part
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.potential import Potential

#: The linear map X ↦ Σ left · X · right.
Sandwiches = Sequence[tuple[ComplexArray, ComplexArray]]


class Response(NamedTuple):
    """E and its derivative, for a stack of blocks H."""

    value: ComplexArray
    derivative: Sandwiches  # by H
    noise: FloatArray | float = 0.0  # the rounding errors that it adds to those of H
    in_gap: BoolArray | bool = True  # whether a Hermitian H gives a Hermitian value
    resolves_tails: BoolArray | bool = True  # whether a tiny imaginary part has digits of its own
    feedback: Sandwiches = ()  # the derivative by `own`


class SelfEnergy(ABC):
    """In each method `block` is H, and `own` is the E that the generator has at present."""

    #: The number c, or None if the generator sees the resolvent of the whole pencil.
    stand_in: Expr | None = None
    #: The generator's law, if the map goes by its transform. A pencil inherits its edges and tails.
    part: Part | None = None
    #: Whether E has poles all along the axis, and does not depend on `own`.
    has_many_poles = False

    def without_tails(self) -> "SelfEnergy":
        """Return the same, or a quicker one in which a tiny imaginary part may lose its digits."""
        return self

    @abstractmethod
    def in_floats(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response: ...

    @abstractmethod
    def in_balls(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        """Return E, and whether a Hermitian block gives a Hermitian value."""

    @abstractmethod
    def count(
        self, core: ComplexArray, block: ComplexArray, own: ComplexArray
    ) -> FloatArray | float:
        """Return what the generator adds to the number of negative eigenvalues, in a gap.

        That is how many more the pencil has, per row of the generator, than it has with E in the
        generator's place. It gives the distribution function there; a constant does no harm.
        """

    def log_determinant(
        self, core: ComplexArray, block: ComplexArray, own: ComplexArray
    ) -> Potential:
        """Return what a generator that is not linear adds to the log-determinant, at any point.

        As for `count`, that is per row, beside the pencil with E in its place, and up to a
        constant. Without it, the distribution function comes from the table of the density.
        """
        return Potential(np.full(len(block), np.nan, complex), np.full(len(block), np.inf))


class Linear(SelfEnergy):
    """E = variance · W H W*."""

    def __init__(self, variance: Expr) -> None:
        self._variance, self._float = variance, float(variance)

    def in_floats(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        left, right = self._float * core, core.conj().T
        return Response(left @ block @ right, [(left, right)])

    def in_balls(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        return core * block * adjoint(core) * to_arb(self._variance), True

    def count(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> float:
        return 0.0
