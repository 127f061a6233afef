"""The trace of an expression whose square roots are tied to the rest of it."""

from functools import partial

from flint import acb

from symrm.exact.balls import to_acb
from symrm.exact.state import working_bits
from symrm.limits.approximants import approximant, refined
from symrm.limits.rooted_law import approximant_law
from symrm.limits.scaling import displayed
from symrm.limits.trace_numbers import without_equations
from symrm.matrices.expression import Matrix, split_coefficient, split_exponent
from symrm.matrices.symmetry import is_self_adjoint


def rooted_trace(matrix: Matrix, bits: int) -> acb:
    """Return the trace of a limit expression without symbols."""
    return refined(partial(_of_approximant, matrix), bits, f"The trace of {displayed(matrix)}")


def _of_approximant(matrix: Matrix, bits: int) -> acb:
    coefficient, rest = split_coefficient(matrix)
    base, exponent = split_exponent(rest)
    if exponent > 2 and is_self_adjoint(base):  # one pencil serves all the powers
        with working_bits(bits + 16):
            return to_acb(coefficient) * approximant_law(base, bits).moment(exponent, bits)
    return without_equations(approximant(matrix, bits), bits, in_layers=True)
