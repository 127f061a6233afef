"""Functions that act on the eigenvalues of a matrix. All that is known of one is its formula."""

from dataclasses import dataclass

import sympy
from sympy import Expr, Symbol

from symrm.laws.value import VARIABLE
from symrm.numerics.arrays import FloatArray
from symrm.numerics.functions.reading import composed, real_values

_CONTINUOUS = (
    *(sympy.exp, sympy.log, sympy.Abs, sympy.erf, sympy.erfc),
    *(sympy.sin, sympy.cos, sympy.tan, sympy.asin, sympy.acos, sympy.atan),
    *(sympy.sinh, sympy.cosh, sympy.tanh, sympy.asinh, sympy.acosh, sympy.atanh),
)


@dataclass(frozen=True)
class ScalarFunction:
    """The f of f(A), as a formula in `VARIABLE` that may hold parameters."""

    formula: Expr

    @property
    def free_symbols(self) -> set[Symbol]:
        return set(self.formula.free_symbols) - {VARIABLE}

    @property
    def name(self) -> str | None:
        """The method that applies it, as in ``A.sqrt()``, if it has one of its own."""
        return _NAMED[self][0] if self in _NAMED else None

    @property
    def noun(self) -> str:
        """What it is called at the start of a sentence."""
        if self in _NAMED:
            return _NAMED[self][1]
        if self.exponent is not None:
            return f"The power {self.exponent}"
        return f"The function {self.formula.xreplace({VARIABLE: self.argument})}"

    @property
    def argument(self) -> Symbol:
        """A symbol to show it with, whose name no parameter has."""
        return Symbol(next(x for x in "txuv_" if x not in map(str, self.free_symbols)), real=True)

    @property
    def exponent(self) -> Expr | None:
        """p, if f(t) is t**p."""
        base, exponent = self.formula.as_base_exp()
        return exponent if base == VARIABLE and not exponent.has(VARIABLE) else None

    @property
    def degree(self) -> Expr | None:
        """p, if f(c·t) = c**p·f(t) for c > 0. Only then does the order in n come out of f(A)."""
        return {ABS: sympy.S.One, PINV: sympy.S.NegativeOne}.get(self, self.exponent)

    @property
    def needs_positive(self) -> bool:
        """Whether it is plainly defined on [0, ∞) alone."""
        return self == LOG or (self.exponent is not None and self.exponent.is_integer is False)

    @property
    def is_positive(self) -> bool:
        """Whether its values plainly lie in [0, ∞)."""
        return self != LOG and (self.needs_positive or bool(self.formula.is_nonnegative))

    @property
    def may_jump(self) -> bool:
        """Whether it holds a call that is not known to be continuous where it is finite."""
        calls = (x for x in self.formula.atoms(sympy.Function) if x.has(VARIABLE))
        return not all(isinstance(x, _CONTINUOUS) for x in calls)

    def on_exact(self, value: Expr) -> Expr:
        return composed(self.formula, value, VARIABLE)

    def on_floats(self, values: FloatArray) -> FloatArray:
        """Return its value at each entry of an array; NaN where it has no real one."""
        return real_values(self.formula, VARIABLE, values)

    def refusal(self, matrix: object, finding: str) -> str:
        """Return the message for a matrix that the function is not defined on."""
        kind = "a positive matrix" if self.needs_positive else "real eigenvalues at which it exists"
        return f"{self.noun} needs {kind}, but {matrix} {finding}."


SQRT = ScalarFunction(sympy.sqrt(VARIABLE))
EXP = ScalarFunction(sympy.exp(VARIABLE))
LOG = ScalarFunction(sympy.log(VARIABLE))
ABS = ScalarFunction(sympy.Abs(VARIABLE))
PINV = ScalarFunction(sympy.Piecewise((0, sympy.Eq(VARIABLE, 0)), (1 / VARIABLE, True)))

_NAMED = {
    SQRT: ("sqrt", "A square root"),
    EXP: ("exp", "An exponential"),
    LOG: ("log", "A logarithm"),
    ABS: ("abs", "An absolute value"),
    PINV: ("pinv", "A pseudo-inverse"),
}
