"""The mean of a rational function under a law, as it stands in the equations of a trace."""

from functools import reduce
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol

from symrm.exact.formulas.opaque import Deferred
from symrm.exact.numbers import as_exact
from symrm.exact.printing.typesetting import scalar_latex
from symrm.laws import Discrete, Law
from symrm.laws.value import substituted
from symrm.limits.traces.numbers import as_float, evaluate
from symrm.matrices.ensembles import Invariant

EIGENVALUE = sympy.Dummy("t", real=True)


class _Mean(NamedTuple):
    name: str  # of the matrix
    law: Law
    integrand: Expr


def average(name: str, law: Law, integrand: Expr) -> Expr:
    """Return the mean of a function of `EIGENVALUE`."""
    if not integrand.has(EIGENVALUE):
        return integrand
    symbols = (integrand.free_symbols - {EIGENVALUE}) | law.free_symbols
    return Average.of(_Mean(name, law, integrand), symbols)


class Average(Deferred):
    """E[f(A)] over the eigenvalues of A. ``doit`` writes it out if they are finitely many."""

    @staticmethod
    def _at(subject: _Mean, values: dict[Symbol, Expr]) -> Expr:
        exact = {symbol: as_exact(x, str(symbol), real=False) for symbol, x in values.items()}
        return average(subject.name, *(substituted(part, exact) for part in subject[1:]))

    def doit(self, **hints: Any) -> Expr:
        _, law, integrand = self.subject
        if not isinstance(law, Discrete):
            return self
        terms = zip(law.points, law.weights, strict=True)
        return sympy.Add(*(mass * integrand.xreplace({EIGENVALUE: t}) for t, mass in terms))

    def _eval_evalf(self, prec: int) -> Expr | None:
        if self.free_symbols:
            return None
        name, law, integrand = self.subject
        matrix = Invariant(name, law)
        top, bottom = (
            reduce(lambda total, c: total * matrix + c, part.all_coeffs(), 0 * matrix)
            for part in (sympy.Poly(x, EIGENVALUE) for x in integrand.as_numer_denom())
        )
        return as_float(evaluate(top * bottom.inv(), {}, prec + 8), prec)

    def _shown(self) -> Expr:
        return self.subject.integrand.xreplace({EIGENVALUE: Symbol(self.subject.name)})

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self._shown())}]"

    def _latex(self, printer: Any) -> str:
        return rf"\operatorname{{E}}\left[{scalar_latex(self._shown())}\right]"
