"""E[f(t)] for a standard normal t, as a SymPy value: a closed form, or a constant of its own."""

from functools import lru_cache
from typing import Any

import sympy
from flint import arb
from sympy import Expr, Symbol

from symrm.exact.constants import sealed_if_cancelling
from symrm.exact.formulas.opaque import Deferred
from symrm.exact.precise import PreciseReal
from symrm.exact.state import FLOAT_BITS, current_bits, working_bits
from symrm.matrices.activations.closed_forms import closed_form
from symrm.matrices.activations.formulas import t
from symrm.matrices.activations.precise import precise_mean

# Floats and their tables ask for up to the first, and exact edges for the second, in small steps.
_TABLE_BITS, _EDGE_BITS = 144, 288
_GROWTH = 1.25  # each new integration gains this factor in bits, so that few are needed


class _PrintsAsMean:
    subject: Any

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.subject)}]"

    def _latex(self, printer: Any) -> str:
        return rf"\operatorname{{E}}\left[{printer._print(self.subject)}\right]"


class GaussianMean(_PrintsAsMean, PreciseReal):
    """The Gaussian mean of its `subject`, without a closed form: a real constant like π."""

    def __new__(cls, subject: Expr) -> "GaussianMean":
        mean = super().__new__(cls)
        mean.subject = subject
        return mean

    def __getnewargs__(self) -> tuple[Expr]:
        return (self.subject,)

    _hashable_content = __getnewargs__

    def _compute(self) -> arb:
        bits, known = current_bits(), self._known.rel_accuracy_bits() if self._known else 0
        least = _TABLE_BITS if bits <= _TABLE_BITS else _EDGE_BITS
        return precise_mean(self.subject, max(bits, int(known * _GROWTH), least))


class ParametricMean(_PrintsAsMean, Deferred):
    """The same while the integrand has parameters."""

    is_real = True

    @staticmethod
    def _at(subject: Expr, values: dict[Symbol, Expr]) -> Expr:
        return gaussian_mean(subject.xreplace(values))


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
        return sealed_if_cancelling(value)
    factor, integrand = integrand.as_independent(t, as_Add=False)
    if parameters := integrand.free_symbols - {t}:
        return factor * ParametricMean.of(integrand, parameters)
    mean = GaussianMean(integrand)
    with working_bits(FLOAT_BITS):
        return sympy.S.Zero if mean.ball().is_zero() else factor * mean
