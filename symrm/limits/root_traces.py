"""The trace of an expression whose square roots are tied to the rest of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import sympy
from flint import acb, arb
from sympy import Expr, Symbol

from symrm.exact.balls import to_acb
from symrm.exact.state import working_bits
from symrm.limits.approximant_law import approximant_law
from symrm.limits.approximants import approximant, outer_roots, refined
from symrm.limits.rewriting import holds
from symrm.limits.trace_numbers import evaluate
from symrm.limits.trace_quantities import Show, Trace
from symrm.limits.trace_values import LimitTrace
from symrm.matrices.expression import Matrix, SquareRoot, split_coefficient, split_exponent, walk
from symrm.matrices.symmetry import is_self_adjoint


def rooted_trace(matrix: Matrix) -> Expr:
    """Return the trace of a limit expression, as a number of any precision."""
    if not matrix.free_symbols and _value(matrix, 64).is_zero():
        return sympy.S.Zero
    return LimitTrace.of(RootedTrace(Trace(matrix)))


@dataclass(frozen=True)
class RootedTrace:
    """What a `LimitTrace` stands for when it has values but no equations."""

    of: Trace

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self.of.symbols

    def value(self, values: Sequence[Expr], bits: int) -> acb:
        from symrm.limits.dispatch import require_defined

        matrix = self.of.at(values)
        if values:
            require_defined({node: node for node in walk(matrix)})
        return _value(matrix, max(bits, 64))

    def text(self, show: Show) -> str:
        return self.of.text(show)


@lru_cache(maxsize=64)
def _value(matrix: Matrix, bits: int) -> acb:
    value = refined(partial(_of_approximant, matrix), bits, Trace(matrix).text(str))
    with working_bits(bits + 16):
        return value * arb(1, (1, -bits))


def _of_approximant(matrix: Matrix, bits: int) -> acb:
    coefficient, rest = split_coefficient(matrix)
    base, exponent = split_exponent(rest)
    root = outer_roots(rest).get(rest)
    with working_bits(bits + 32):
        if exponent > 2 and is_self_adjoint(base):  # one pencil serves all the powers
            return to_acb(coefficient) * approximant_law(base, bits).moment(exponent, bits)
        if root is not None and holds(root.radicand, SquareRoot):  # so it does all the poles
            constant, terms = root.fractions(bits)
            transform = approximant_law(root.radicand, bits)._spectrum.precise_transform
            values = (to_acb(weight) * transform(to_acb(-shift).mid()) for weight, shift in terms)
            return (to_acb(coefficient) * sum(values, to_acb(constant))).mid()
        return evaluate(approximant(matrix, bits), {}, bits + 8).mid()
