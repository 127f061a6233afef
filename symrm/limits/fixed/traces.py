"""The trace of an expression with fixed matrices: a float, or a `FixedTrace` that awaits values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol

from symrm.errors import SymrmError, UnboundParameterError, UnsupportedError
from symrm.exact.formulas.opaque import Deferred
from symrm.limits.fixed.bindings import substituted
from symrm.limits.fixed.equivalent import TraceSystem
from symrm.limits.fixed.model import Bindings
from symrm.limits.fixed.position import has_exact_spectrum, in_random_position
from symrm.limits.planner import TRACE, Planner
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix
from symrm.matrices.fixed import fixed_letters


def fixed_trace(matrix: Matrix, planner: Planner, bindings: Bindings = ()) -> Expr:
    """Return the normalised trace of the deterministic equivalent."""
    is_exact = bindings and has_exact_spectrum(bindings[0])
    if is_exact and (moved := in_random_position(matrix, bindings)):
        return planner.answer(TRACE, moved)
    system, terms = TraceSystem((matrix,), bindings), _Terms((matrix,), bindings, planner)
    if terms.unspecified or terms.symbols:
        return terms.waiting()
    value = complex(system.numbers()[0])
    return sympy.Float(value.real) + (sympy.I * value.imag if value.imag else 0)


class _Terms(NamedTuple):
    """The sum of the normalised traces of some matrices."""

    matrices: tuple[Matrix, ...]
    bindings: Bindings
    planner: Planner

    @property
    def unspecified(self) -> list[str]:
        bound = {letter.name for letter in self.bindings}
        letters = fixed_letters(*self.matrices)
        return [x.name for x in letters if not (x.is_given or x.name in bound)]

    @property
    def symbols(self) -> set[Symbol]:
        return set().union(*(part.free_symbols for part in (*self.matrices, *self.bindings)))

    def at(self, values: Any, single: Any = None) -> Expr:
        matrices, bindings = substituted(self.matrices, self.bindings, values, single)
        if (terms := _Terms(matrices, bindings, self.planner)).unspecified:
            return terms.waiting()
        held = ((x, tuple(own for own in bindings if own.name in leaves(x))) for x in matrices)
        return sympy.Add(*(fixed_trace(x, self.planner, own) for x, own in held))

    def waiting(self) -> Expr:
        return FixedTrace.of(self, self.symbols)


def _linear(name: str, combine: Callable[[Any, Any], Any]) -> Callable[..., Expr]:
    """Keep a linear combination one `FixedTrace`, since SymPy's own subs takes no matrices."""

    def operation(self: FixedTrace, other: Any) -> Expr:
        if (terms := self.subject).unspecified:
            with suppress(SymrmError):
                if matrices := combine(terms, other):
                    return _Terms(tuple(matrices), terms.bindings, terms.planner).waiting()
        return getattr(Expr, name)(self, other)

    return operation


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, Matrix) and not (isinstance(value, Expr) and value.has(FixedTrace))


def _times(terms: _Terms, factor: Any) -> list[Matrix] | None:
    return [matrix * factor for matrix in terms.matrices] if _is_scalar(factor) else None


def _over(terms: _Terms, divisor: Any) -> list[Matrix] | None:
    return [matrix / divisor for matrix in terms.matrices] if _is_scalar(divisor) else None


def _plus(terms: _Terms, other: Any) -> list[Matrix] | None:
    if _is_scalar(other):
        return [terms.matrices[0] + other, *terms.matrices[1:]]
    is_alike = isinstance(other, FixedTrace) and other.subject.bindings == terms.bindings
    return [*terms.matrices, *other.subject.matrices] if is_alike else None


class FixedTrace(Deferred):
    """A trace with fixed matrices that still has symbols or unspecified matrices.

    It prints as the theorem that gives it. ``subs`` takes values for the symbols, and for an
    unspecified matrix an array, a list of eigenvalues or a law; once nothing is left, the result is
    a number. Sums and multiples of such traces work alike.
    """

    is_number = False
    _op_priority = Expr._op_priority + 1
    __add__, __radd__ = _linear("__add__", _plus), _linear("__radd__", _plus)
    __mul__, __rmul__ = _linear("__mul__", _times), _linear("__rmul__", _times)
    __sub__ = _linear("__sub__", lambda terms, other: _plus(terms, -other))
    __truediv__ = _linear("__truediv__", _over)

    def __neg__(self) -> Expr:
        return self * -1

    def __rsub__(self, other: Any) -> Expr:
        return -self + other

    @staticmethod
    def _at(subject: _Terms, values: Mapping[Symbol, Expr]) -> Expr:
        return subject.at(values)

    def subs(self, values: Any, value: Any = None, **options: Any) -> Expr:
        """Give values to symbols, and to unspecified matrices an array, eigenvalues or a law."""
        return self.subject.at(values, value)

    def system(self) -> TraceSystem:
        """Return the scalar equations, with a formula for each trace in the sum."""
        return TraceSystem(self.subject.matrices, self.subject.bindings)

    def __float__(self) -> float:
        names = [*self.subject.unspecified, *sorted(map(str, self.free_symbols))]
        raise UnboundParameterError(
            f"A number needs values for {', '.join(names)}. Give them with .subs first."
        )

    def _eval_derivative(self, symbol: Symbol) -> Expr:
        raise UnsupportedError(
            "A trace with fixed matrices has no derivative of its own. Differentiate the "
            "expression: the derivative of an inverse R by its ridge is -R**2."
        )

    def _sympystr(self, printer: Any) -> str:
        text = "the sum of\n" * (len(self.subject.matrices) > 1) + repr(self.system())
        return text if printer._print_level <= 1 else f"[{' '.join(text.split())}]"

    def _latex(self, printer: Any) -> str:
        text = r"\text{the sum of }" * (len(self.subject.matrices) > 1) + self.system().to_latex()
        return text if printer._print_level <= 1 else rf"\left[{text}\right]"
