"""The trace of an expression whose square roots are tied to the rest of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import sympy
from flint import acb, arb
from sympy import Expr, Symbol

from symrm.exact.balls import to_acb
from symrm.exact.size_limits import size_limits
from symrm.exact.state import working_bits
from symrm.limits.approximant_law import approximant_law
from symrm.limits.approximants import approximant, outer_roots, refined
from symrm.limits.charts import ROWS
from symrm.limits.rewriting import holds
from symrm.limits.trace_numbers import evaluate
from symrm.limits.trace_quantities import Show, Trace
from symrm.limits.trace_values import LimitTrace
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    Scaled,
    SquareRoot,
    split_coefficient,
    split_exponent,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint

_LEAST_BITS = 64  # enough to print, so that one value serves all but requests for digits


def rooted_trace(matrix: Matrix) -> Expr:
    """Return the trace of a limit expression, as a number of any precision."""
    if not matrix.free_symbols and _value(matrix, _LEAST_BITS).is_zero():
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
        return _value(matrix, max(bits - 8, _LEAST_BITS))

    def text(self, show: Show) -> str:
        return self.of.text(show)


@lru_cache(maxsize=64)
def _value(matrix: Matrix, bits: int) -> acb:
    value = refined(partial(_of_approximant, matrix), bits, Trace(matrix).text(str))
    with working_bits(bits + 16):
        return value * arb(1, (1, -bits))


def _of_approximant(matrix: Matrix, bits: int) -> acb:
    coefficient, rest = split_coefficient(matrix)
    with working_bits(bits + 32):
        return (to_acb(coefficient) * _unscaled(rest, bits)).mid()


def _unscaled(matrix: Matrix, bits: int) -> acb:
    """Solve for each pole alone where that is quick, and else take a moment of one pencil's law."""
    base, exponent = split_exponent(matrix)
    roots = outer_roots(matrix)
    is_nested = any(
        holds(roots[x].radicand if x in roots else x, SquareRoot)
        for x in walk(matrix)
        if isinstance(x, Inverse) or x in roots
    )
    if not is_nested and (exponent <= 2 or not is_self_adjoint(base)):
        with size_limits(trace_rows=4 * ROWS.value):  # most of them are joined to few others
            return evaluate(approximant(matrix, bits), {}, bits + 8)
    if (root := roots.get(matrix)) is not None:
        constant, terms = root.fractions(bits)
        transform = approximant_law(root.radicand, bits)._spectrum.precise_transform
        return sum((to_acb(w) * transform(to_acb(-s).mid()) for w, s in terms), to_acb(constant))
    if is_self_adjoint(base):
        return approximant_law(base, bits).moment(exponent, bits)
    real = approximant_law(matrix + matrix.H, bits).moment(1, bits) / 2
    if not any(x.coefficient.has(sympy.I) for x in walk(matrix) if isinstance(x, Scaled)):
        return real
    return real + acb(0, 0.5) * approximant_law(sympy.I * (matrix.H - matrix), bits).moment(1, bits)
