"""The trace of an expression with fixed matrices: a float, or a `FixedTrace` that awaits values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol

from symrm.errors import SymrmError, UnboundParameterError, UnsupportedError
from symrm.exact.formulas.opaque import Deferred
from symrm.exact.numbers import as_substitution
from symrm.limits.fixed.bindings import substituted
from symrm.limits.fixed.equivalent import FixedPointSystem
from symrm.limits.fixed.model import Bindings
from symrm.limits.fixed.position import has_exact_spectrum, in_random_position
from symrm.limits.functions.fixed.statements import FunctionSystem, trace_system
from symrm.limits.planner import TRACE, Planner
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix
from symrm.matrices.fixed import fixed_letters

# SymPy's classes, since its operators would hand the work back to the operand.
_ARITHMETIC: dict[str, Callable[[Expr, Expr], Expr]] = {
    "__add__": sympy.Add,
    "__radd__": sympy.Add,
    "__mul__": sympy.Mul,
    "__rmul__": sympy.Mul,
    "__sub__": lambda a, b: sympy.Add(a, sympy.Mul(-1, b)),
    "__truediv__": lambda a, b: sympy.Mul(a, sympy.Pow(b, -1)),
    "__rtruediv__": lambda a, b: sympy.Mul(b, sympy.Pow(a, -1)),
    "__pow__": sympy.Pow,
}


def fixed_trace(matrix: Matrix, planner: Planner, bindings: Bindings = ()) -> Expr:
    """Return the normalised trace of the deterministic equivalent."""
    is_exact = bindings and has_exact_spectrum(bindings[0])
    if is_exact and (moved := in_random_position(matrix, bindings)):
        return planner.answer(TRACE, moved)
    system = trace_system((matrix,), bindings, planner)
    terms = _Terms((matrix,), bindings, planner)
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
        return _held(name)(self, other)

    return operation


def _held(name: str) -> Callable[..., Expr]:
    """Do arithmetic so that the result is a `FixedFormula` while a matrix is unspecified."""

    def operation(*operands: Any) -> Expr:
        if not all(isinstance(x, Expr | Number) for x in operands):
            return NotImplemented
        bare = [x.subject if isinstance(x, FixedFormula) else sympy.S(x) for x in operands]
        return FixedFormula.around(_ARITHMETIC[name](*bare))

    return operation


def _is_scalar(value: Any) -> bool:
    is_trace = isinstance(value, Expr) and value.has(FixedTrace, FixedFormula)
    return not (is_trace or isinstance(value, Matrix))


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
    a number. Sums, products, quotients and powers of such traces work alike.
    """

    is_number = False
    _op_priority = Expr._op_priority + 1
    __add__, __radd__ = _linear("__add__", _plus), _linear("__radd__", _plus)
    __mul__, __rmul__ = _linear("__mul__", _times), _linear("__rmul__", _times)
    __sub__ = _linear("__sub__", lambda terms, other: _plus(terms, -other))
    __truediv__ = _linear("__truediv__", _over)
    __rtruediv__, __pow__ = _held("__rtruediv__"), _held("__pow__")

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

    def system(self) -> FixedPointSystem | FunctionSystem:
        """Return the scalar equations, with a formula for each trace in the sum."""
        return trace_system(*self.subject)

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

    def _eval_is_meromorphic(self, x: Symbol, a: Any) -> bool:
        return True  # which sends `sympy.limit` to the refusal below

    def _eval_as_leading_term(self, x: Symbol, logx: Any = None, cdir: Any = 0) -> Expr:
        if not self.has(x):
            return self
        raise UnsupportedError(
            "A trace with fixed matrices gives floats, and has no limit of its own. Give the "
            "symbol values close to the point, or use Invariant for matrices in random position."
        )

    def _sympystr(self, printer: Any) -> str:
        text = "the sum of\n" * (len(self.subject.matrices) > 1) + repr(self.system())
        return text if printer._print_level <= 1 else f"[{' '.join(text.split())}]"

    def _latex(self, printer: Any) -> str:
        text = r"\text{the sum of }" * (len(self.subject.matrices) > 1) + self.system().to_latex()
        return text if printer._print_level <= 1 else rf"\left[{text}\right]"


class FixedFormula(Deferred):
    """A formula in several `FixedTrace`, whose ``subs`` takes what theirs does."""

    is_number = False
    _op_priority = FixedTrace._op_priority + 1
    __add__ = __radd__ = _held("__add__")
    __mul__ = __rmul__ = _held("__mul__")
    __sub__, __pow__ = _held("__sub__"), _held("__pow__")
    __truediv__, __rtruediv__ = _held("__truediv__"), _held("__rtruediv__")
    __neg__, __rsub__ = FixedTrace.__neg__, FixedTrace.__rsub__
    _eval_derivative = FixedTrace._eval_derivative

    @classmethod
    def around(cls, formula: Expr) -> Expr:
        waits = any(trace.subject.unspecified for trace in formula.atoms(FixedTrace))
        is_bare = isinstance(formula, FixedTrace) or not waits
        return formula if is_bare else cls.of(formula, formula.free_symbols)

    @staticmethod
    def _at(subject: Expr, values: Mapping[Any, Any]) -> Expr:
        images = {trace: trace.subs(values) for trace in subject.atoms(FixedTrace)}
        scalars = {key: value for key, value in values.items() if key in subject.free_symbols}
        images |= as_substitution(scalars, subject.free_symbols)
        return FixedFormula.around(subject.xreplace(images))

    def subs(self, values: Any, value: Any = None, **options: Any) -> Expr:
        """Give values to symbols, and to unspecified matrices an array, eigenvalues or a law."""
        return self._at(self.subject, dict(values if value is None else [(values, value)]))

    def __float__(self) -> float:
        return float(next(x for x in self.subject.atoms(FixedTrace) if x.subject.unspecified))

    def _sympystr(self, printer: Any) -> str:
        return str(printer._print(self.subject))

    _latex = _sympystr
