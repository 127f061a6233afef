"""The numbers of a model whose matrices have entries and whose symbols have values."""

from __future__ import annotations

import cmath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from symrm.dyson.fixed.refinement import OutOfReachError, Refinement
from symrm.dyson.fixed.solver import Solver, UnboundedError
from symrm.dyson.fixed.values import Evaluation, Representation, Value, representations
from symrm.dyson.fixed.words import Polynomial, Word, expanded
from symrm.errors import AccuracyError, InputError, NoMomentsError
from symrm.exact.numbers import require_numeric
from symrm.exact.size_limits import MEMORY
from symrm.exact.symbols import n
from symrm.limits.fixed.concentration import require_concentration
from symrm.limits.fixed.model import Model, is_random
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.rewriting import split_constant
from symrm.matrices.ensembles import Gaussian, Letter, leaves
from symrm.matrices.expression import (
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    fold,
    is_root,
    walk,
)
from symrm.matrices.fixed import Fixed, fixed_letters
from symrm.matrices.symmetry import is_self_adjoint
from symrm.numerics.rounding import ROUNDING

# A result is refused if the bound on its error passes both of these. The absolute one is in units
# of the expression's size, and is for results that vanish, such as an odd moment.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-6, 1e-12
_QUADRATURE_ERROR = 1e-8  # between the coarse rule and the fine one, whose own error is far less
_SINGULAR = 0.01  # the relative error of an inverse that rounding alone has made possible
_NO_RIDGE = 1e3  # a guess at the condition number of what is inverted without a ridge
_NEAR_POLE = "too near a pole that the equations of a Haar matrix have in a gap"


class Solution:
    """The solved equations that some formulas in the unknowns and the means need."""

    def __init__(self, model: Model, formulas: Sequence[Expr], words: Iterable[Word] = ()) -> None:
        _require_numbers(model)
        self.model, equations = model, model.derivation.equations
        symbols = set().union(*map(equations.means.symbols_in, formulas))
        symbols.update(s for word in words for base, _ in word for s in base.free_symbols)
        self.stages = equations.needed_for(symbols)
        sides = [
            side
            for stage in self.stages
            for own in (stage.equations, stage.resolvents, stage.guesses)
            for side in own.values()
        ]
        held = equations.means.held_by(sympy.Tuple(*formulas, *sides))
        self._fixed_parts = _fixed_parts(model.derivation.limits)
        self._groups = [[equations.means.words[mean]] for mean in held]
        self._groups += [[*expanded(part), *_bases(part)] for part in self._fixed_parts]
        self.solver = self._solved(fine=True)
        self._refinements: dict[Solver, list[Refinement]] = {}
        is_quadrature = any(space.is_quadrature for space in self.solver.spaces.values())
        self._coarse = self._solved(fine=False) if is_quadrature else None

    @property
    def solvers(self) -> list[Solver]:
        """The solver, and after it the one with the coarse rule if there is a quadrature."""
        return [self.solver, *filter(None, [self._coarse])]

    def _solved(self, fine: bool) -> Solver:
        model = self.model
        spaces = representations(self._groups, model.given, model.unit, fine)
        ridges = {ridge: complex(value) for ridge, value in model.ridges.items()}
        solver = Solver(model.derivation.equations.means, spaces, ridges, self._norm)
        with np.errstate(all="ignore"):
            for part in self._fixed_parts:
                self._require_defined(part, solver)
        try:
            for stage in self.stages:
                solver.solve(stage)
        except UnboundedError as error:
            inverted = model.written_inverse(error.ridge)
            skewed = (x for x in fixed_letters(inverted) if x.is_square and not x.self_adjoint)
            hole = "" if has_real_spectrum(inverted) else ", or is enclosed by it"
            hole += "" if error.is_certain else f", or is {_NEAR_POLE}"
            raise NoMomentsError(
                f"A deterministic equivalent needs bounded inverses, but 0 lies in the spectrum "
                f"of {inverted}{hole}. Add a ridge."
                + "".join(f" The fixed matrix {x} is not symmetric." for x in skewed)
            ) from None
        return solver

    def number(self, formula: Expr) -> complex:
        """Return a formula at the solution, or refuse it if too few digits are certain."""
        value, error = self.solver.number(formula)
        if cmath.isfinite(value) and not error <= _RELATIVE_ERROR * abs(value):
            error = min(error, self.solver.sharper_error(formula))
        is_refined = cmath.isfinite(value) and not self._is_accurate(formula, value, error)
        if is_refined:
            value, error = self._refined(self.solver, formula)
        if not self._is_accurate(formula, value, error):
            pole = "" if all(x.is_gaussian for x in self.stages) else f", or 0 is {_NEAR_POLE}"
            raise AccuracyError(
                f"The deterministic equivalent of {self.model.matrices[0]} loses too many digits "
                f"in floats: an inverse is singular or nearly so{pole}. Take a larger ridge."
            )
        if error <= _RELATIVE_ERROR * abs(value) and formula in self.model.derivation.traces:
            require_concentration(self.model, self.solver, formula, value)
        if self._coarse is not None:
            coarse, noise = (
                self._refined(self._coarse, formula) if is_refined else self._coarse.number(formula)
            )
            if not abs(coarse - value) <= _QUADRATURE_ERROR * abs(value) + error + noise:
                raise AccuracyError(
                    f"An integral along the diagonal does not settle for {self.model.matrices[0]}, "
                    f"and may diverge. Give the diagonal matrices a whole size or a list of values."
                )
        return complex(*(part if abs(part) > error else 0 for part in (value.real, value.imag)))

    def _is_accurate(self, formula: Expr, value: complex, error: float) -> bool:
        return cmath.isfinite(value) and (
            error <= _RELATIVE_ERROR * abs(value)
            or error <= _ABSOLUTE_ERROR * self._usual_size(formula)
        )

    def _refined(self, solver: Solver, formula: Expr) -> tuple[complex, float]:
        """Return a formula from balls, or NaN. Its error counts what rounding the data does."""
        with suppress(OutOfReachError):
            if solver not in self._refinements:
                self._refinements[solver] = [Refinement(solver, is_shaken=x) for x in (False, True)]
            (value, error), (moved, noise) = (x.number(formula) for x in self._refinements[solver])
            return value, error + noise + abs(moved - value) + ROUNDING * abs(value)
        return cmath.nan, cmath.inf

    def require_resolvents(self) -> None:
        """Refuse a solution at infinity, which a Haar matrix has inside a ring of eigenvalues."""
        for stage in self.stages:
            for trace in stage.resolvents.values():
                self.number(trace)

    def _usual_size(self, formula: Expr) -> float:
        """Return what a trace would be if nothing cancelled, with each inverse at its least."""
        derivation = self.model.derivation
        if any(rows != cols for rows, cols in derivation.sides):
            return 1.0
        limits = (
            x for x, own in zip(derivation.limits, derivation.traces, strict=True) if own == formula
        )
        return max((self._size(limit, self.solver, is_bound=False) for limit in limits), default=1)

    def array(self, polynomial: Polynomial, shape: tuple[Expr, Expr], size: int) -> NDArray[Any]:
        """Return a polynomial as a dense matrix; `size` is the value of n."""
        model, solver = self.model, self.solver
        unit = n / size if model.grows else model.unit
        space = Representation(list(polynomial), model.given, unit, fine=True, is_whole=True)
        rows, cols = (len(space.space(side).positions) for side in shape)
        MEMORY.require(8 * rows * cols, "Take a trace or a quadratic form in its place.")
        names = leaves(*(base for word in polynomial for base, _ in word))
        at = Evaluation(model.derivation.equations.means, dict.fromkeys(names, space), solver.known)
        with np.errstate(all="ignore"):
            for coefficient in polynomial.values():
                self.number(coefficient)
                at.define(coefficient, solver.solution(coefficient))
            value = at.polynomial(polynomial, shape, space)
        if not np.max(value.doubt) < _SINGULAR:
            raise AccuracyError(f"An inverse in {model.matrices[0]} is singular, or nearly so.")
        return space.in_standard_basis(value, shape)

    def _value(self, part: Matrix, solver: Solver) -> Value:
        return solver.solution.matrix(part, solver.spaces[next(iter(leaves(part)))])

    def _is_positive(self, part: Matrix, solver: Solver) -> bool:
        given = self.model.given[part.ensemble.name] if isinstance(part, Letter) else None
        if isinstance(given, Fixed) and given.entries and given.entries.is_definite:
            return True
        return is_self_adjoint(part) and self._value(part, solver).is_positive()

    def _require_defined(self, part: Matrix, solver: Solver) -> None:
        """Check each root and inverse as written, since it may cancel in the equations."""
        if isinstance(part, MatrixFunction):
            if not (is_root(part) and self._is_positive(part.matrix, solver)):
                self._value(part, solver)
        elif isinstance(part, Inverse) and not np.max(self._value(part, solver).doubt) < _SINGULAR:
            raise InputError(
                f"An inverse needs an invertible matrix, but {part.matrix} is singular, or too "
                f"near it for floats. Add a ridge."
            )

    def _norm(self, ridge: Symbol, solver: Solver) -> float:
        """Return a rough bound on the norm of what a ridge is added to."""
        inverted = _inverted(self.model.derivation.limits, ridge)
        return self._size(inverted, solver, is_bound=True) or 1.0

    def _size(self, matrix: Matrix, solver: Solver, *, is_bound: bool) -> float:
        """Return a rough norm. That of an inverse is too large if `is_bound`, and else small."""

        def norm(node: Matrix, parts: list[float]) -> float:
            if is_root(node):
                return float(parts[0] ** 0.5)
            if node in self._fixed_parts:
                value = self._value(node, solver)
                sizes = abs(value.array[0])
                if value.is_diagonal:
                    return float(sizes.max())
                return float((sizes.sum(axis=0).max() * sizes.sum(axis=1).max()) ** 0.5)
            match node:
                case Letter() if isinstance(node.ensemble, Gaussian):
                    return float(sum(float(size / n) ** 0.5 for size in node.shape))
                case Letter() | Identity():
                    return 2.0  # that of a Wigner matrix
                case Scaled():
                    return abs(complex(node.coefficient.xreplace(self.model.ridges))) * parts[0]
                case Product():
                    return float(np.prod(parts))
                case Power():
                    return float(parts[0] ** node.exponent)
                case Inverse() if not is_bound:
                    return 1 / parts[0]
                case Inverse():
                    own = abs(complex(split_constant(node.matrix)[0].xreplace(self.model.ridges)))
                    return 1 / own if own else _NO_RIDGE / parts[0]
            return sum(parts)

        return float(fold(matrix, norm))


def _require_numbers(model: Model) -> None:
    action = "A value of the deterministic equivalent"
    for letter in model.given.values():
        letter.require_given(action)
    parts = (*model.matrices, *model.given.values())
    require_numeric(set().union(*(part.free_symbols for part in parts)), action)
    sides = {
        (size, count): letter
        for letter in fixed_letters(*model.matrices)
        if isinstance(given := model.given[letter.name], Fixed)
        for size, count in zip(letter.shape, given.shape, strict=True)
    }
    values_of_n = {count * n / size: x for (size, count), x in sides.items() if size.has(n)}
    wrong = [x for (size, count), x in sides.items() if size.is_number and size != count]
    if wrong or len(values_of_n) > 1:
        found = wrong or values_of_n.values()
        shapes = (f"{x} is {x.shape}, with entries of {model.given[x.name].shape}" for x in found)
        raise InputError(f"The entries do not fit the sizes: {'; '.join(shapes)}.")


@lru_cache(maxsize=64)
def _fixed_parts(limits: tuple[Matrix, ...]) -> list[Matrix]:
    """Return the fixed letters, and the functions and inverses that hold no other letters."""
    kinds = (x for x in walk(*limits) if isinstance(x, Letter | MatrixFunction | Inverse))
    return [part for part in kinds if leaves(part) and not is_random(part)]


def _bases(part: Matrix) -> list[Word]:
    return [word for child in part.children for word in expanded(child)]


@lru_cache(maxsize=256)
def _inverted(limits: tuple[Matrix, ...], ridge: Symbol) -> Matrix:
    """Return the matrix that a ridge is added to."""
    splits = (split_constant(x.matrix) for x in walk(*limits) if isinstance(x, Inverse))
    return next(rest for constant, rest in splits if constant == ridge)
