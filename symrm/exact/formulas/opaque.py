"""Functions of symbols that have no closed form, and are computed once the symbols have values."""

import pickle
from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np
import sympy
from sympy import Expr, Symbol
from sympy.core.expr import AtomicExpr

from symrm.exact.numbers import as_exact
from symrm.exact.precise import Unordered
from symrm.progress import progress


class Sealed(AtomicExpr):
    """Holds any object, so that nothing that walks an outer expression meets its symbols."""

    is_commutative = True
    is_number = True
    subject: Any
    parameters: tuple[Symbol, ...]

    def __new__(cls, subject: Hashable, parameters: tuple[Symbol, ...] = ()) -> "Sealed":
        sealed = super().__new__(cls)
        sealed.subject, sealed.parameters = subject, parameters
        return sealed

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.subject, self.parameters

    def _hashable_content(self) -> tuple[Any, ...]:
        return (Unordered(self.subject),)

    def _sympystr(self, printer: Any) -> str:
        return "…"


class Opaque(Expr):
    """A function that only symrm can evaluate. Its arguments are a `Sealed` and the values."""

    is_commutative = True

    @property
    def subject(self) -> Any:
        return self.args[0].subject

    def _code(self, printer: Any, function: str) -> str:
        held = pickle.dumps((type(self), self.args[0]))
        arguments = [repr(held), *map(printer._print, self.args[1:])]
        return f"{printer._module_format(f'{__name__}.{function}')}({', '.join(arguments)})"

    def _pythoncode(self, printer: Any) -> str:
        return self._code(printer, "on_arrays")

    _numpycode = _pythoncode

    def _mpmathcode(self, printer: Any) -> str:
        return self._code(printer, "on_mpmath_numbers")

    def _pretty(self, printer: Any) -> Any:
        return printer._print(Symbol(str(self)))


_unpickled = lru_cache(maxsize=16)(pickle.loads)


def _called(held: bytes, values: Iterable[Any]) -> Expr:
    kind, sealed = _unpickled(held)
    return kind(sealed, *(as_exact(value, "A value") for value in values))


def on_arrays(held: bytes, *values: Any) -> Any:
    """Evaluate an `Opaque` on numbers or arrays, in code that ``sympy.lambdify`` wrote."""

    def one(*numbers: Any) -> complex:
        return np.nan if any(x != x for x in numbers) else complex(_called(held, numbers))

    points = np.broadcast(0, *values)
    found = np.array([one(*x[1:]) for x in progress(points, "Values", points.size)], complex)
    return (found if found.imag.any() else found.real).reshape(points.shape)[()]


def on_mpmath_numbers(held: bytes, *values: Any) -> Any:
    """The same at mpmath's precision."""
    return _called(held, values)._to_mpmath(mpmath.mp.prec, allow_ints=False)


class Deferred(Opaque):
    """A real quantity of a `subject`. Substituting for its parameters calls `_at`."""

    def __new__(cls, sealed: Sealed, *values: Expr) -> Expr:
        if values == sealed.parameters:
            return super().__new__(cls, sealed, *values)
        changes = dict(zip(sealed.parameters, map(sympy.S, values), strict=True))
        return cls._at(sealed.subject, changes)

    @classmethod
    def of(cls, subject: Hashable, parameters: Iterable[Symbol]) -> Expr:
        ordered = tuple(sorted(parameters, key=sympy.default_sort_key))
        return cls(Sealed(subject, ordered), *ordered)

    @staticmethod
    def _at(subject: Any, values: dict[Symbol, Expr]) -> Expr:
        raise NotImplementedError
