"""Functions of symbols that have no closed form, and are computed once the symbols have values."""

from collections.abc import Hashable, Iterable
from typing import Any

import sympy
from sympy import Expr, Symbol
from sympy.core.expr import AtomicExpr

from symrm.exact.precise import Unordered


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


class Deferred(Expr):
    """A real quantity of a `subject`. Substituting for its parameters calls `_at`."""

    is_commutative = True

    def __new__(cls, sealed: Sealed, *values: Expr) -> Expr:
        if values == sealed.parameters:
            return super().__new__(cls, sealed, *values)
        changes = dict(zip(sealed.parameters, map(sympy.S, values), strict=True))
        return cls._at(sealed.subject, changes)

    @classmethod
    def of(cls, subject: Hashable, parameters: Iterable[Symbol]) -> Expr:
        ordered = tuple(sorted(parameters, key=sympy.default_sort_key))
        return cls(Sealed(subject, ordered), *ordered)

    @property
    def subject(self) -> Any:
        return self.args[0].subject

    @staticmethod
    def _at(subject: Any, values: dict[Symbol, Expr]) -> Expr:
        raise NotImplementedError

    def _pretty(self, printer: Any) -> Any:
        return printer._print(Symbol(str(self)))
