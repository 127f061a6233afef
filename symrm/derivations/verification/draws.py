"""A limit with fixed matrices beside drawn matrices, which share nothing with any solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sympy
from sympy import Basic, Eq, Expr, MatrixSymbol, Symbol

from symrm.derivations.derivation import Step
from symrm.derivations.verification.checks import definitions
from symrm.exact.numbers import sign
from symrm.exact.symbols import S, n
from symrm.finite.notation import NormalisedTrace
from symrm.limits.fixed.model import with_letters
from symrm.limits.theorems.means import Mean, with_scalars
from symrm.matrices.ensembles import Gaussian, leaves
from symrm.matrices.expression import Identity, Matrix, add, multiply, walk
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.sampling import sample

_SHORTEST_SIDE = 200
_ROUNDING = 1e-8  # what floats may do to the inverse of a pencil above its spectrum
_MARGIN = 6  # a normalised trace of one draw is off by about 1/size of itself


@dataclass(frozen=True)
class OnDraws:
    """Test a scalar equation with each trace taken of a drawn matrix, to about 3%.

    Symbols and unspecified matrices get examples, and `point` lies above the spectrum.
    """

    model: Matrix
    point: Symbol
    resolvent: MatrixSymbol
    meanings: tuple[tuple[Basic, Matrix], ...] = ()  # of the symbols for fixed matrices

    def __call__(self, equation: Eq, earlier: Sequence[Step]) -> bool:
        draws = _Draws(self, definitions(earlier))
        left, right = (complex(draws.number(side)) for side in equation.args)
        return bool(abs(left - right) <= _MARGIN / draws.side * max(abs(left), abs(right)))


@dataclass(frozen=True)
class HasCorner:
    """Test on a draw that the inverse of a displayed pencil begins with a matrix."""

    draws: OnDraws
    corner: Matrix

    def __call__(self, equation: Eq, earlier: Sequence[Step]) -> bool:
        draws = _Draws(self.draws, {})
        corner, inverse = draws.sample(self.corner), draws.inverse(equation.rhs)
        error = abs(np.block(inverse)[: len(corner), : len(corner)] - corner).max()
        return bool(error <= _ROUNDING * abs(corner).max())


@dataclass(frozen=True)
class HasBlockTraces:
    """Test L⁻¹ ≈ K⁻¹ on the blocks whose traces, taken of a drawn L⁻¹, stand in K."""

    draws: OnDraws
    traces: tuple[tuple[tuple[int, int], Symbol], ...]

    def __call__(self, equation: Eq, earlier: Sequence[Step]) -> bool:
        if not all(isinstance(side, sympy.Inverse) for side in equation.args):
            return False
        shown = {step.equation.lhs: step.equation.rhs for step in earlier}
        drawn = _Draws(self.draws, {}).inverse(shown[equation.lhs.arg])
        means = {(i, j): drawn[i][j].diagonal().mean() for (i, j), _ in self.traces}
        draws = _Draws(self.draws, {x: _exact(means[place]) for place, x in self.traces})
        fixed = draws.inverse(shown[equation.rhs.arg])
        # A trace that vanishes in the limit is judged by the size of the entries in its block.
        return all(
            abs(fixed[i][j].diagonal().mean() - mean) * draws.side
            <= _MARGIN * np.linalg.norm(drawn[i][j]) / len(drawn[i][j]) ** 0.5
            for (i, j), mean in means.items()
        )


class _Draws:
    def __init__(self, check: OnDraws, defined: dict[Basic, Basic]) -> None:
        symbols = sorted(check.model.free_symbols - {n}, key=str)
        examples = (sympy.Rational(k + 2, 2 * k + 5) for k in range(len(symbols)))
        self._values = {x: own * (sign(x) or 1) for x, own in zip(symbols, examples, strict=True)}
        self._model, self._defined, rng = check.model, defined, np.random.default_rng(0)
        self._examples: dict[str, Matrix] = {}
        for letter in fixed_letters(model := check.model.subs(self._values)):
            if not letter.is_given and letter.self_adjoint:
                values = partial(_wave, rng.uniform(3, 9))
                self._examples[letter.name] = Diagonal(letter.name, values, letter.shape[0])
            elif not letter.is_given:
                own = Gaussian(letter.name, *letter.shape, field=letter.field)
                self._examples[letter.name] = own / sympy.sqrt(letter.shape[0])
        sides = [side for leaf in leaves(model).values() for side in leaf.shape]
        least = min((float(x / n) for x in sides if x.has(n)), default=1)
        self._n = round(_SHORTEST_SIDE / least)
        array = self.sample(check.model)
        self.side, mean = min(len(array), _SHORTEST_SIDE), array.diagonal().mean().real
        spread = abs((array * array.T).sum().real / len(array) - mean**2) ** 0.5
        self._values[check.point] = _exact(complex(mean, max(spread, abs(mean) / self.side) or 1))
        resolvent = (check.model - self._values[check.point]).inv()
        self._values[S], self._short = self._trace(resolvent), {str(check.resolvent): resolvent}
        self._meanings = {**dict(check.meanings), check.resolvent: resolvent}

    def sample(self, matrix: Matrix) -> Any:
        own = {x: self._values[x] for x in matrix.free_symbols & self._model.free_symbols - {n}}
        others = {x: self.number(x) for x in matrix.free_symbols - own.keys() - {n}}
        matrix = with_letters(with_scalars(matrix, others).subs(own), self._examples)
        grows = any(side.has(n) for node in walk(matrix) for side in node.shape)
        return sample(matrix, n=self._n if grows else None, rng=0)

    def inverse(self, pencil: Any) -> list[list[Any]]:
        """Return the blocks of the inverse of a pencil, whose entries each have a `subject`."""
        grid = [[self.sample(x.subject) for x in row] for row in pencil.tolist()]
        cuts = np.cumsum([len(row[0]) for row in grid])[:-1]
        return [np.hsplit(row, cuts) for row in np.vsplit(np.linalg.inv(np.block(grid)), cuts)]

    def _trace(self, matrix: Matrix) -> Expr:
        return _exact(self.sample(matrix).diagonal().mean())

    def number(self, formula: Any) -> Expr:
        if formula not in self._values:
            if isinstance(formula, NormalisedTrace):
                value = self._trace(self._matrix(formula.args[0]))
            elif isinstance(formula, Mean):
                value = self._trace(with_letters(formula.subject.matrix, self._short))
            elif formula in self._defined:
                value = self.number(self._defined[formula])
            elif formula.args:
                value = _exact(complex(formula.func(*map(self.number, formula.args))))
            else:
                value = formula
            self._values[formula] = value
        return self._values[formula]

    def _matrix(self, formula: Any) -> Matrix:
        if formula in self._meanings:
            return self._meanings[formula]
        if formula in self._defined:
            return self._matrix(self._defined[formula])
        if isinstance(formula, sympy.Identity):
            return Identity(self._model.shape[0])
        if isinstance(formula, sympy.Inverse):
            return self._matrix(formula.arg).inv()
        if isinstance(formula, sympy.MatAdd):
            return add(*map(self._matrix, formula.args))
        factor, matrices = formula.as_coeff_matrices()
        found: Matrix = multiply(*map(self._matrix, matrices)) * self.number(factor)
        return found


def _wave(frequency: float, position: Any) -> Any:
    """Return a positive diagonal. Two of them are far from free, so a wrong pairing shows."""
    return 1 + 0.75 * np.cos(frequency * position)


def _exact(value: complex) -> Expr:
    return sympy.Rational(value.real) + sympy.I * sympy.Rational(value.imag)
