"""The variable of activations, the named ones, and forms of them that never overflow."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Max, erf, exp

from symrm.errors import InputError
from symrm.exact.constants import CODE_DIGITS, with_float_constants


class NoMeanError(InputError):
    """An integrand has no Gaussian mean. The message says why, and `Activation` adds the rest."""


class _Variable(sympy.Symbol):
    """A class of its own keeps this symbol apart from any t of the user's."""


t = _Variable("t", real=True)

NAMED: dict[str, Callable[[], Expr]] = {
    "relu": lambda: Max(0, t, evaluate=False),
    "leaky_relu": lambda: Max(t / 100, t, evaluate=False),
    "abs": lambda: sympy.Abs(t),
    "sign": lambda: sympy.sign(t),
    "step": lambda: sympy.Heaviside(t),
    "linear": lambda: t,
    "tanh": lambda: sympy.tanh(t),
    "erf": lambda: erf(t),
    "sin": lambda: sympy.sin(t),
    "cos": lambda: sympy.cos(t),
    "sigmoid": lambda: 1 / (1 + exp(-t)),
    "softplus": lambda: sympy.log(1 + exp(t)),
    "gelu": lambda: t * (1 + erf(t / sympy.sqrt(2))) / 2,
    "silu": lambda: t / (1 + exp(-t)),
    "elu": lambda: sympy.Piecewise((t, t > 0), (exp(t) - 1, True)),
}


class Sigmoid(sympy.Function):
    """1/(1 + exp(−u))."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return self * Sigmoid(-self.args[0])


class Softplus(sympy.Function):
    """log(1 + exp(u))."""

    def fdiff(self, argindex: int = 1) -> Expr:
        return Sigmoid(self.args[0])


def _exponent_beside_one(value: Expr) -> Expr | None:
    """Return u if the value is 1 + exp(u)."""
    constant, rest = value.as_coeff_Add()
    return rest.args[0] if constant == 1 and isinstance(rest, exp) and rest.has(t) else None


def stable_form(expression: Expr) -> Expr:
    """Write 1/(1 + exp(u)) and log(1 + exp(u)) with `Sigmoid` and `Softplus`."""
    rules = {}
    for node in expression.atoms(sympy.Pow, sympy.log):
        if (u := _exponent_beside_one(node.args[0])) is None:
            continue
        if isinstance(node, sympy.log):
            rules[node] = Softplus(u)
        elif node.exp.is_Integer and node.exp < 0:
            rules[node] = Sigmoid(-u) ** -node.exp
    return expression.xreplace(rules)


def plain_form(expression: Expr) -> Expr:
    """Undo `stable_form`."""
    expression = expression.replace(Sigmoid, lambda u: 1 / (1 + exp(-u)))
    return expression.replace(Softplus, lambda u: sympy.log(1 + exp(u)))


@lru_cache(maxsize=256)
def array_function(expression: Expr) -> Callable[[Any], Any]:
    """Compile an expression in t for NumPy arrays."""
    from sympy.printing.numpy import SciPyPrinter

    own = {
        "Sigmoid": lambda u: 1 / (1 + np.exp(-u)),
        "Softplus": lambda u: np.logaddexp(0, u),
    }
    # Naming the printer spares the import of all of NumPy's and SciPy's submodules.
    printer = SciPyPrinter(
        {"fully_qualified_modules": False, "user_functions": {name: name for name in own}}
    )
    formula = with_float_constants(stable_form(expression), CODE_DIGITS)
    return sympy.lambdify(t, formula, modules=[own], printer=printer, docstring_limit=0)
