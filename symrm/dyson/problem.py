"""The Dyson problem of a pencil: one factorisation, and every way in which it is solved."""

from collections.abc import Callable

import numpy as np
from flint import acb, acb_mat
from numpy.typing import ArrayLike
from sympy import Expr

from symrm.dyson.channels import Channels
from symrm.dyson.equations.moments import exact_moments
from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.equations.series import DysonSeries
from symrm.dyson.examples import Values
from symrm.dyson.hermitian.basis import first_system
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.hermitian.shifts import (
    BallSolution,
    hermitised_inverse,
    shifted_equations,
    solve_in_balls,
)
from symrm.dyson.hermitian.spectrum import Atoms, DysonSpectrum
from symrm.dyson.hermitian.stability import (
    DysonSolution,
    covariance,
    mean_shift,
    stability_operator,
)
from symrm.dyson.hermitian.traced_spectrum import TracedSpectrum
from symrm.dyson.inverses.cores import Cores
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.errors import InputError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import ComplexArray
from symrm.spectra.fixed_point.engine import NewtonSpectrum


class DysonProblem:
    """The equation G = (K - B - η(G))⁻¹ of a pencil with the constant K, at shifts B.

    `channels.py` states it. A number z as a shift stands for z Λ, which is z on the outputs.

    Examples
    --------
    >>> from symrm.dyson.pencils.letters import small_pencil
    >>> problem = DysonProblem(small_pencil(rm.Wigner("X")))
    >>> problem.moments(4)
    [0, 1, 0, 2]
    >>> at_3 = problem.solve([3])
    >>> [round(float(x.real.item()), 9) for x in (at_3.resolvent, problem.stability(at_3))]
    [-0.381966011, 0.854101966]
    """

    def __init__(self, pencil: Pencil) -> None:
        self.pencil = pencil

    @cached_property
    def channels(self) -> Channels:
        return Channels(self.pencil)

    # In exact arithmetic, with symbols too.

    def series(self, order: int | None = None) -> DysonSeries:
        """Return G as a series in 1/z, good up to an order or for all. It needs a polynomial."""
        return DysonSeries(self.channels, order)

    def moments(self, count: int) -> list[Expr]:
        """Return the moments of orders 1 to `count` of a polynomial."""
        return exact_moments(self.channels, count)

    def scalar_equations(self, target: Entries, example: Values) -> ScalarEquations:
        """Return Σ target[i, j]·G[i, j] in few unknowns, on the branch of an example."""
        return ScalarEquations(self.cores, target, example)

    # In balls, for any pencil with a bounded inverse.

    @cached_property
    def cores(self) -> Cores:
        """The equations of the diagonal blocks, from whose solutions the rest of G follows."""
        return Cores(self.channels)

    def inverse_in_balls(self) -> BallSolution:
        """Solve a numeric pencil whole, as a corner of a self-adjoint one; `cores` is quicker."""
        return hermitised_inverse(self.pencil)

    # For a numeric, self-adjoint pencil.

    def solve(self, shifts: ArrayLike) -> DysonSolution:
        """Solve in floats at numbers, or at matrices, with a semidefinite imaginary part.

        On the axis the solution is the limit from above.
        """
        self._require_self_adjoint()
        given, size = np.asarray(shifts, complex), self.pencil.size
        if given.ndim == 1:
            given = given[:, None, None] * np.diag(np.arange(size) < self.pencil.outputs)
        if given.shape[1:] != (size, size) or not given.size or not np.isfinite(given).all():
            raise InputError(
                f"Shifts are a list of finite numbers or of {size} × {size} matrices, but got an "
                f"array of the shape {given.shape}."
            )
        return DysonSolution.of(shifted_equations(self.channels, given))

    def solve_in_balls(self, shift: acb | acb_mat) -> BallSolution:
        """Solve at one shift, to the current precision. On the axis it must lie in a gap."""
        self._require_self_adjoint()
        if isinstance(shift, acb):
            shift = (
                acb_mat(np.diag(1 * (np.arange(self.pencil.size) < self.pencil.outputs)).tolist())
                * shift
            )
        return solve_in_balls(self.channels, shift)

    @staticmethod
    def stability(first: DysonSolution, second: DysonSolution | None = None) -> ComplexArray:
        """Return the stability operator at one solution, or between two, of any two problems."""
        return stability_operator(first, first if second is None else second)

    @staticmethod
    def covariance(first: DysonSolution, second: DysonSolution) -> ComplexArray:
        """Return the covariance of the two values of Tr log(L - B), for the pencils' own factors.

        `in_basic_ensembles` keeps second order only for Wishart matrices: it changes that of Haar
        matrices, and of invariant ones with the law of a Wigner or a Wishart matrix.
        """
        return covariance(first, second)

    @staticmethod
    def mean_shift(solution: DysonSolution) -> ComplexArray:
        """Return the term of order 1 in the mean of Tr log(L - B); as for `covariance`."""
        return mean_shift(solution)

    def spectrum(self, atoms: Atoms = None, are_all: Callable[[], bool] = bool) -> DysonSpectrum:
        """Return the law that the pencil stands for; pass its atoms if they are known."""
        if self.pencil.has_fixed:
            return TracedSpectrum(self._frames, atoms)
        return DysonSpectrum(self._frames, atoms, are_all)

    def plain_spectrum(self) -> NewtonSpectrum:
        """Return the same for points far from hard edges, without their bases, which take long."""
        return NewtonSpectrum(first_system(self._frames))

    @property
    def unknowns(self) -> int:
        """The number of unknowns that `spectrum` solves for."""
        return len(self._frames.row)

    @cached_property
    def _frames(self) -> Frames:
        return Frames(self.channels)

    def _require_self_adjoint(self) -> None:
        if not self.pencil.is_self_adjoint:
            raise InputError("Shifts need a self-adjoint pencil. Solve its hermitised() form.")
