"""E[f(t)] for a standard normal t, as a SymPy value: a closed form, or a constant of its own."""

from functools import lru_cache
from typing import Any

import sympy
from flint import arb
from sympy import Expr, Symbol
from sympy.core.expr import AtomicExpr

from symrm.exact.balls import to_mpf
from symrm.matrices.activations.closed_forms import closed_form
from symrm.matrices.activations.formulas import t
from symrm.matrices.activations.precise import precise_mean


class _Integrand(AtomicExpr):
    """An expression in t, sealed so that nothing that walks an outer expression meets that t."""

    is_commutative = True
    is_number = True
    formula: Expr

    def __new__(cls, formula: Expr) -> "_Integrand":
        sealed = super().__new__(cls)
        sealed.formula = formula
        return sealed

    def __getnewargs__(self) -> tuple[Expr]:
        return (self.formula,)

    def _hashable_content(self) -> tuple[Expr]:
        return (self.formula,)

    def _sympystr(self, printer: Any) -> str:
        return printer._print(self.formula)

    @property
    def parameters(self) -> tuple[Symbol, ...]:
        return tuple(sorted(self.formula.free_symbols - {t}, key=sympy.default_sort_key))


class GaussianMean(Expr):
    """A Gaussian mean without a closed form: a real constant like π, or a function of parameters.

    Its arguments are the sealed integrand and the parameters, so substitution works as usual.
    """

    is_commutative = True
    is_real = True

    def __new__(cls, integrand: _Integrand, *values: Expr) -> Expr:
        if values == integrand.parameters:
            return super().__new__(cls, integrand, *values)
        changes = dict(zip(integrand.parameters, map(sympy.S, values), strict=True))
        return gaussian_mean(integrand.formula.xreplace(changes))

    def _eval_evalf(self, prec: int) -> Expr | None:
        if not self.is_number:
            return None
        value = to_mpf(_ball(self.args[0].formula, prec + 8), prec // 3 + 5)
        return sympy.Float(value, precision=prec)

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.args[0].formula)}]"

    def _latex(self, printer: Any) -> str:
        return rf"\mathbb{{E}}\left[{printer._print(self.args[0].formula)}\right]"

    def _pretty(self, printer: Any) -> Any:
        return printer._print(Symbol(str(self)))


@lru_cache(maxsize=1024)
def _known_balls(integrand: Expr) -> dict[int, arb]:
    return {}


def _ball(integrand: Expr, bits: int) -> arb:
    known = _known_balls(integrand)
    best = max(tuple(known), default=0)
    if best < bits:
        # Callers raise their precision in small steps, to about 200 bits for a law in floats;
        # going further at once spares most of them.
        best = max(bits + 16, best * 3 // 2, 224)
        known[best] = precise_mean(integrand, best)
    return known[best]


@lru_cache(maxsize=1024)
def gaussian_mean(integrand: Expr) -> Expr:
    """Return E[integrand] for a standard normal t. An `InputError` says why there is none.

    Examples
    --------
    >>> gaussian_mean(abs(t))
    sqrt(2)/sqrt(pi)
    >>> mean = gaussian_mean(sympy.tanh(t) ** 2)
    >>> mean, mean.evalf(25)
    (E[tanh(t)**2], 0.3942944903978411744164598)
    """
    if (value := closed_form(integrand)) is not None:
        return value
    factor, integrand = integrand.as_independent(t, as_Add=False)
    sealed = _Integrand(integrand)
    if not sealed.parameters and _ball(integrand, 53).is_zero():
        return sympy.S.Zero
    return factor * GaussianMean(sealed, *sealed.parameters)
