"""Minus the self-energy of one letter, in its frame, as a function of a block H of a resolvent.

A Gaussian letter sees the resolvent of the whole pencil. A letter with a law sees that of the
pencil in which the letter is replaced by a number c, and gives W h(c - (H W)⁻¹), where W is its
core and h(w) = -1/S(w) - w. This is operator-valued subordination.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy
from flint import acb_mat
from sympy import Expr, Rational

from symrm.dyson.hermitian.frames import adjoint
from symrm.dyson.pencils.pencil import Letter
from symrm.exact.balls import to_arb
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import solve_each
from symrm.numerics.rounding import ROUNDING


class Response(NamedTuple):
    """For a stack of blocks H. A change dH changes the value by the sum of left · dH · right."""

    value: ComplexArray
    sandwiches: list[tuple[ComplexArray, ComplexArray]]
    noise: FloatArray
    in_gap: BoolArray | bool = True  # whether a Hermitian H gives a Hermitian value
    keeps_tilt: BoolArray | bool = True  # whether a tiny imaginary part has digits of its own
    feedback: Sequence[tuple[ComplexArray, ComplexArray]] = ()  # sandwiches for the own block of U


def invert(matrices: ComplexArray) -> ComplexArray:
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        return solve_each(matrices, np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape))


def negatives(matrices: ComplexArray) -> FloatArray:
    """Count the negative eigenvalues of Hermitian matrices."""
    for _ in range(4):  # a congruence keeps the signs, and these keep small eigenvalues sharp
        units = np.sqrt(np.abs(matrices).max(axis=-1)) + 1e-150
        matrices = matrices / units[..., None] / units[..., None, :]
    return (np.linalg.eigvalsh(matrices) < 0).sum(axis=-1)


class Rule(ABC):
    """`block` is H, and `own` is the block of U that the letter has at present."""

    #: The number c, or None if the letter sees the whole pencil.
    stand_in: Expr | None = None

    @abstractmethod
    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response: ...

    @abstractmethod
    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        """Return the value, and whether a Hermitian block gives a Hermitian value."""

    def count(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> FloatArray:
        """Return how many more negative eigenvalues the pencil has, in the mean, with a value of
        the letter in the place of its self-energy.
        """
        number = float(self.stand_in or 0)
        values, masses = self._pieces(core, block)
        # Adding D to H⁻¹ gains the negative eigenvalues that [[H, 1], [1, -D]] loses.
        corners = [own + number * core, *((number - t)[:, None, None] * core for t in values.T)]
        one = np.broadcast_to(np.eye(len(core)), block.shape)
        now, *then = (negatives(np.block([[block, one], [one, x + 0 * one]])) for x in corners)
        return (masses * (now[:, None] - np.transpose(then))).sum(axis=1)

    def _pieces(self, core: ComplexArray, block: ComplexArray) -> tuple[FloatArray, FloatArray]:
        """Cut the letter's law where the pencil turns singular; return points and masses."""
        raise NotImplementedError


class Linear(Rule):
    """variance · W H W* - mean · W."""

    def __init__(self, variance: Expr, mean: Expr = sympy.S.Zero) -> None:
        self.variance, self.mean = variance, mean
        self._floats = float(variance), float(mean)

    def respond(self, core: ComplexArray, block: ComplexArray, own: ComplexArray) -> Response:
        variance, mean = self._floats
        left, right = variance * core, core.conj().T
        constant = mean * core
        return Response(
            left @ block @ right - constant, [(left, right)], ROUNDING * np.abs(constant)
        )

    def precise(self, core: acb_mat, block: acb_mat, own: acb_mat) -> tuple[acb_mat, bool]:
        value = core * block * adjoint(core) * to_arb(self.variance)
        return (value - core * to_arb(self.mean) if self.mean else value), True


def identity(size: int) -> acb_mat:
    return acb_mat(size, size, 1)


def gaussian_variance(letter: Letter) -> Expr:
    return letter.cols if letter.kind == "gaussian" else Rational(1)
