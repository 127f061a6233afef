"""Functions that act on the eigenvalues of a matrix, each with all that is known of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from sympy import Expr, Rational


@dataclass(frozen=True)
class ScalarFunction:
    """The f of f(A), for a self-adjoint A.

    Attributes
    ----------
    name : str
        The method that applies it, as in ``A.sqrt()``.
    noun : str
        What it is called at the start of a sentence.
    latex : str
        How it is typeset, with ``%s`` for the matrix.
    on_exact, on_floats : callable
        Its value at a SymPy expression, and at each entry of an array.
    needs_positive : bool
        Whether it is defined on [0, ∞) alone.
    is_positive : bool
        Whether its values lie in [0, ∞).
    exponent : Rational or None
        p, if f(t) is t**p. Only then does a factor of A, or its order in n, come out of f(A).
    """

    name: str
    noun: str
    latex: str
    on_exact: Callable[[Expr], Expr]
    on_floats: Callable[[Any], Any]
    needs_positive: bool
    is_positive: bool
    exponent: Rational | None = None

    def refusal(self, matrix: object, finding: str) -> str:
        """Return the message for a matrix that the function is not defined on."""
        kind = "positive" if self.needs_positive else "self-adjoint"
        return f"{self.noun} needs a {kind} matrix, but {matrix} {finding}."


SQRT = ScalarFunction(
    name="sqrt",
    noun="A square root",
    latex="%s^{1/2}",
    on_exact=sympy.sqrt,
    on_floats=np.sqrt,
    needs_positive=True,
    is_positive=True,
    exponent=sympy.S.Half,
)
