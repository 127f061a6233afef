"""What users get for fixed matrices: a deterministic equivalent, and a system for some traces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from symrm.dyson.fixed.words import Polynomial
from symrm.errors import InputError
from symrm.exact.numbers import as_count
from symrm.exact.state import cached_property
from symrm.limits.fixed.bindings import substituted
from symrm.limits.fixed.model import Bindings, Model
from symrm.limits.fixed.numbers import Solution
from symrm.limits.fixed.theorem import Theorem, trace_latex
from symrm.matrices.blocks import block
from symrm.matrices.expression import Matrix
from symrm.matrices.sampling.sizes import DEFAULT_N
from symrm.matrices.scalars import shape_text


@dataclass(frozen=True, repr=False)
class _Statement:
    """Some expressions, and the scalar equations that their equivalents share."""

    matrices: tuple[Matrix, ...]
    bindings: Bindings = ()

    def __post_init__(self) -> None:
        _ = self._model.derivation  # so that a refusal comes at once

    def __getstate__(self) -> dict[str, Any]:
        return {"matrices": self.matrices, "bindings": self.bindings}

    @cached_property
    def _model(self) -> Model:
        return Model(self.matrices, self.bindings)

    @property
    def _formulas(self) -> Sequence[Expr]:
        return ()

    @property
    def _polynomials(self) -> Sequence[Polynomial]:
        return ()

    def _claims(self, latex: bool) -> list[tuple[str, Expr | Matrix]]:
        raise NotImplementedError

    @cached_property
    def _theorem(self) -> Theorem:
        return Theorem(self._model, self._formulas, self._polynomials)

    @cached_property
    def _solution(self) -> Solution:
        coefficients = [x for own in self._polynomials for x in own.values()]
        words = [word for own in self._polynomials for word in own]
        return Solution(self._model, [*self._formulas, *coefficients], words)

    @property
    def unknowns(self) -> tuple[Symbol, ...]:
        """The scalar unknowns."""
        return tuple(self._theorem.equations)

    @property
    def equations(self) -> tuple[sympy.Eq, ...]:
        """One equation for each unknown. A normalised trace in it is a symbol named ``tr(…)``."""
        return tuple(sympy.Eq(*pair, evaluate=False) for pair in self._theorem.equations.items())

    def subs(self, values: Any, value: Any = None) -> Self:
        """Give values to symbols, and to unspecified matrices an array, eigenvalues or a law."""
        return type(self)(*substituted(self.matrices, self.bindings, values, value))

    def solve(self) -> dict[Symbol, float | complex]:
        """Return the unknowns at the true solution."""
        solution, definitions = self._solution, self._theorem.definitions
        return {name: _plain(solution.number(own)) for name, own in definitions.items()}

    def __repr__(self) -> str:
        claims = "\n".join(f"{left} ≈ {right}" for left, right in self._claims(latex=False))
        lines = (f"  {name} = {side}" for name, side in self._theorem.equations.items())
        return "\n".join([claims + ", where" * bool(self.unknowns), *lines])

    def to_latex(self) -> str:
        """Return the statement as LaTeX, without dollar signs."""
        latex = self._theorem.latex
        lines = [rf"{left} &\asymp {latex(right)}" for left, right in self._claims(latex=True)]
        lines += [f"{latex(name)} &= {latex(x)}" for name, x in self._theorem.equations.items()]
        return r"\begin{aligned}" + r" \\ ".join(lines) + r"\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"${self.to_latex()}$"


def _plain(value: complex) -> float | complex:
    return value if value.imag else value.real


class DeterministicEquivalent(_Statement):
    """The matrix that an expression averages to. It prints as a theorem.

    It has `unknowns`, `equations`, `solve`, `subs`, `to_array` and `to_latex`. If it is 1 × 1, as a
    quadratic form is, ``float`` gives its value.
    """

    @property
    def _polynomials(self) -> Sequence[Polynomial]:
        return [entry for row in self._model.derivation.blocks[0] for entry in row]

    def _grid(self, entry: Any) -> list[list[Any]]:
        derivation = self._model.derivation
        heights, widths = derivation.sides[0]
        return [
            [entry(own, (rows, cols)) for own, cols in zip(row, widths, strict=True)]
            for row, rows in zip(derivation.blocks[0], heights, strict=True)
        ]

    def _claims(self, latex: bool) -> list[tuple[str, Expr | Matrix]]:
        (matrix,), (coefficient,) = self.matrices, self._model.coefficients
        grid = self._grid(lambda own, shape: self._theorem.matrix(own, coefficient, shape))
        return [(matrix.to_latex() if latex else str(matrix), block(grid))]

    def to_array(self, n: int | None = None) -> NDArray[Any]:
        """Return the equivalent as a dense array.

        `n` is the value of ``rm.n``, by default 500. It is not needed if arrays fix the sizes.
        """
        size = DEFAULT_N if n is None else as_count(n, "n", minimum=1)
        solution, coefficient = self._solution, _plain(complex(self._model.coefficients[0]))
        grid = self._grid(lambda own, shape: solution.array(own, shape, size))
        return coefficient * np.block(grid)

    def __complex__(self) -> complex:
        if (shape := self.matrices[0].shape) != (1, 1):
            raise InputError(
                f"Only a 1 × 1 matrix is a number, but this is {shape_text(shape)}. Use "
                f".to_array(), or rm.trace."
            )
        return complex(TraceSystem(self.matrices, self.bindings).numbers()[0])

    def __float__(self) -> float:
        if (value := complex(self)).imag:
            raise InputError(f"The value {value} is not real. Use complex().")
        return value.real


class TraceSystem(_Statement):
    """Normalised traces as formulas in `unknowns` that solve `equations`.

    It also has `subs`, `solve`, `numbers` and `to_latex`.
    """

    @property
    def _formulas(self) -> Sequence[Expr]:
        pairs = zip(self._model.coefficients, self._model.derivation.traces, strict=True)
        return [coefficient * trace for coefficient, trace in pairs]

    @property
    def values(self) -> tuple[Expr, ...]:
        """The formula for each trace."""
        return tuple(map(self._theorem.formula, self._formulas))

    @property
    def value(self) -> Expr:
        """The formula for the first trace."""
        return self.values[0]

    def numbers(self) -> list[float | complex]:
        """Return the value of each trace."""
        solution, traces = self._solution, self._model.derivation.traces
        pairs = zip(self._model.coefficients, traces, strict=True)
        return [_plain(complex(factor) * solution.number(trace)) for factor, trace in pairs]

    def _claims(self, latex: bool) -> list[tuple[str, Expr | Matrix]]:
        def name(matrix: Matrix) -> str:
            text = matrix.to_latex() if latex else str(matrix)
            return text if matrix.shape == (1, 1) else trace_latex(text) if latex else f"tr({text})"

        return list(zip(map(name, self.matrices), self.values, strict=True))
