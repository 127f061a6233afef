"""The law of an expression with tied functions, beside several fixed matrices."""

from symrm.dyson.hermitian.spectrum import DysonSpectrum
from symrm.dyson.hermitian.traced_spectrum import TracedSpectrum
from symrm.dyson.problem import DysonProblem
from symrm.errors import UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.state import cached_property
from symrm.limits.fixed.law import FixedLaw
from symrm.limits.fixed.model import irrational_part, is_random
from symrm.limits.functions.fixed.inverses import tied_limit
from symrm.limits.functions.tied.spectrum import TiedSpectrum
from symrm.limits.planner import Planner, Route, rule
from symrm.matrices.blocks import Block
from symrm.matrices.expression import Entrywise, Matrix, MatrixFunction, holds_fixed, walk
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.symmetry import is_self_adjoint
from symrm.spectra.spectrum import Spectrum


@rule(
    "Its functions are tied to the rest, and a rational function that follows it on the spectrum "
    "stands for each. The diagonal matrices stay untraced in the constant of that one pencil."
)
def tied_beside_fixed(matrix: Matrix, planner: Planner) -> Route | None:
    """No later rule knows fixed matrices, so this one takes or refuses what is left."""
    if not holds_fixed(matrix):
        return None
    for letter in (letters := fixed_letters(matrix)):
        letter.require_given("A law")
    functions = (x for x in walk(matrix) if isinstance(x, MatrixFunction) and is_random(x))
    if (
        not all(x.is_diagonal for x in letters)
        or not all(is_self_adjoint(x.matrix) for x in functions)
        or any(isinstance(x, Block | Entrywise) for x in walk(matrix))
    ):
        raise UnsupportedError(
            f"{matrix} holds {irrational_part(matrix)}, which is tied to it. In a law with several "
            f"fixed matrices, that needs a self-adjoint argument, diagonal matrices and no blocks. "
            f"Ask for traces of its powers, or of its inverse."
        )
    return Route(lambda: TiedFixedLaw(matrix, planner))


class TiedFixedLaw(FixedLaw):
    """Each function gives way to a rational one, as for a `TiedLaw`. Samples show the atoms."""

    has_approximants = True

    @cached_property
    def _floats(self) -> TiedSpectrum:
        require_numeric(self.free_symbols, "Evaluating a law")
        limit, planner = tied_limit(self.matrix, self.planner)
        return TiedSpectrum(
            limit, planner, repr(self), lambda: self._first_atoms, TracedSpectrum.accuracy
        )

    def _numerical(self) -> Spectrum:
        return self._floats

    @cached_property
    def problem(self) -> DysonProblem:
        return self._floats.confirmed.problem

    @cached_property
    def dyson(self) -> DysonSpectrum:
        return self._floats.confirmed.dyson
