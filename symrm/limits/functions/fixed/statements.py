"""What users get for functions of random matrices beside fixed ones: traces and equivalents."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NoReturn, Self, TypeGuard

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr

from symrm.errors import (
    AccuracyError,
    InputError,
    NoEquationError,
    NotALawError,
    UnsupportedError,
)
from symrm.exact.numbers import as_count, require_numeric
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.laws.operations.pushforward import law_undefined
from symrm.limits.finite_rank import random_sizes_grow
from symrm.limits.fixed.bindings import substituted
from symrm.limits.fixed.equivalent import DeterministicEquivalent, FixedPointSystem
from symrm.limits.fixed.merging import merged
from symrm.limits.fixed.model import Bindings, is_random, with_letters
from symrm.limits.fixed.position import in_random_position
from symrm.limits.functions.fixed.products import Approximation, Resolvents, Shape, resolvents
from symrm.limits.functions.forms import Word, gathered, high_degrees, in_one_argument, products
from symrm.limits.functions.spectra import fractions_of
from symrm.limits.planner import LAW, Planner
from symrm.limits.scaling import displayed, limit_expressions, loses_terms
from symrm.limits.vectors.laws import with_outliers
from symrm.matrices.blocks import Block
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    is_root,
    multiply,
    walk,
)
from symrm.matrices.expression.functions import EXP, ScalarFunction
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling.sizes import DEFAULT_N
from symrm.matrices.scalars import shape_text
from symrm.numerics.poles import FLOAT_BITS, Fractions

_HIGH_POWER = 5  # of a gradient step; the equations of a higher one take seconds to derive
# A result is refused if its error may pass both of these, as for a rational expression.
_RELATIVE_ERROR, _ABSOLUTE_ERROR = 1e-6, 1e-12


def _is_random_function(node: Matrix) -> TypeGuard[MatrixFunction]:
    return isinstance(node, MatrixFunction) and is_random(node)


def _high_powers(matrix: Matrix) -> set[Matrix]:
    return set(filter(is_random, high_degrees(matrix, _HIGH_POWER)))


def has_random_functions(*matrices: Matrix) -> bool:
    """Tell whether the equivalents of some expressions need contour integrals."""
    return any(map(_is_random_function, walk(*matrices))) or any(map(_high_powers, matrices))


@lru_cache(maxsize=16)
def _law(argument: Matrix, grows: bool, bindings: Bindings, planner: Planner) -> Law:
    """Return the law whose support holds every singular point of the argument's equivalent.

    A spike of a given matrix has the share 1/size there, and so a bulk of its own.
    """
    written = displayed(argument) if grows else argument
    names = {x.name for x in fixed_letters(written)}
    own = tuple(x for x in bindings if x.name in names)
    moved = (
        (in_random_position(written, own) or in_random_position(merged(written)))
        if names
        else written
    )
    if moved is not None:
        return planner.law(limit_expressions(moved, grows)[moved])
    if any(size == 1 for letter in fixed_letters(written) for size in letter.shape):
        raise UnsupportedError(
            f"Beside fixed matrices, a function needs an argument without vectors, but got "
            f"{written}. Give the sum of its fixed terms as one array."
        )
    return with_outliers(planner).answer(LAW, with_letters(written, {x.name: x for x in own}))


@dataclass(frozen=True, repr=False)
class _WithFunctions:
    """Expressions that are sums of products, in which each function is a contour integral."""

    matrices: tuple[Matrix, ...]
    bindings: Bindings
    planner: Planner

    def __post_init__(self) -> None:
        _ = self._words  # so that a refusal comes at once

    def __getstate__(self) -> dict[str, Any]:
        return {"matrices": self.matrices, "bindings": self.bindings, "planner": self.planner}

    @cached_property
    def _grows(self) -> bool:
        return random_sizes_grow(*self.matrices)

    def _shown(self, part: Matrix) -> Matrix:
        return displayed(part) if self._grows else part

    @cached_property
    def _limits(self) -> list[Matrix]:
        if not self._grows:
            return list(self.matrices)
        found = [limit_expressions(x, grows=True) for x in self.matrices]
        for parts in found:
            for node in filter(_is_random_function, parts):
                if node.f.may_jump and loses_terms(node.matrix, parts):
                    raise NotALawError(node.f.refusal(node.matrix, "has terms of lower order in n"))
        return [parts[x] for parts, x in zip(found, self.matrices, strict=True)]

    @cached_property
    def _words(self) -> list[list[Word]]:
        found = []
        for limit in self._limits:
            roots = {x for x in walk(limit) if isinstance(x, Inverse | Power) and is_root(x.matrix)}
            whole = gathered(limit, frozenset(_high_powers(limit) | set(filter(is_random, roots))))
            outer = (x for x in walk(whole) if isinstance(x, Inverse | MatrixFunction | Block))
            if inner := [x for y in outer for x in walk(*y.children) if _is_random_function(x)]:
                raise UnsupportedError(
                    f"Beside fixed matrices, {self._shown(inner[0])} can stand inside an inverse "
                    f"only if that is self-adjoint, of a whole size, without symbols and the only "
                    f"random factor of its product; and not inside a block matrix or a function."
                )
            found.append(products(whole, _is_random_function))
        return found

    def _shape(self, word: Word) -> Shape:
        parts = (x.matrix if _is_random_function(x) else (x,) for x in word.factors)
        return Shape(tuple(parts), self._grows, self.bindings)

    def _require_defined(self) -> None:
        """Check each function as written: gathering makes A of exp(log A)."""
        bound = {x.name: x for x in self.bindings}
        for letter in fixed_letters(*self.matrices):
            bound.get(letter.name, letter).require_given("A value of the deterministic equivalent")
        parts = (*self.matrices, *self.bindings)
        require_numeric(set().union(*(x.free_symbols for x in parts)), "A value")
        for node in filter(_is_random_function, walk(*self._limits)):
            argument, formula = in_one_argument(node)
            if argument is not None and node.f != EXP:
                law = _law(argument, self._grows, self.bindings, self.planner)
                if (finding := law_undefined(formula, law)) is not None:
                    raise NotALawError(
                        ScalarFunction(formula).refusal(self._shown(argument), finding)
                    )

    def _total(
        self,
        words: list[Word],
        rational: Callable[[Matrix], Any],
        integral: Callable[[Resolvents, list[Fractions]], Approximation],
        as_array: bool,
    ) -> Any:
        total, error = 0.0, 0.0
        for word in words:
            coefficient = complex(word.coefficient)
            nodes = list(filter(_is_random_function, word.factors))
            if not nodes:
                total = total + coefficient * rational(self._shown(multiply(*word.factors)))
                continue
            found = {}
            for node in dict.fromkeys(nodes):
                law = _law(node.matrix, self._grows, self.bindings, self.planner)
                argument = self._shown(node.matrix)
                found[node] = fractions_of(node, {}, law, FLOAT_BITS, len(nodes), argument)[0]
            sums = [found[node] for node in nodes]
            solved = resolvents(self._shape(word), tuple(x.poles for x in sums), as_array)
            value, own_error = integral(solved, sums)
            total, error = total + coefficient * value, error + abs(coefficient) * own_error
        if not error <= max(_RELATIVE_ERROR * np.abs(total).max(), _ABSOLUTE_ERROR):
            raise AccuracyError(
                f"The deterministic equivalent of {self.matrices[0]} loses too many digits in "
                f"floats: it is far smaller than its factors, or an inverse is nearly singular."
            )
        return total if np.any(np.imag(total)) else np.real(total)

    def numbers(self) -> list[float | complex]:
        """Return the normalised trace of each expression."""
        self._require_defined()

        def rational(matrix: Matrix) -> float | complex:
            return FixedPointSystem((matrix,), self.bindings).numbers()[0]

        totals = (self._total(x, rational, Resolvents.trace, False) for x in self._words)
        return [np.asarray(total).item() for total in totals]

    def subs(self, values: Any, value: Any = None) -> Self:
        """Give values to symbols, and to unspecified matrices an array, eigenvalues or a law."""
        return type(self)(*substituted(self.matrices, self.bindings, values, value), self.planner)

    def _no_equations(self) -> NoReturn:
        raise NoEquationError(
            f"Each function in {self.matrices[0]} is a contour integral, so the unknowns depend on "
            f"its variable z. For their equations, put (A - z).inv() in the place of each f(A)."
        )

    unknowns = equations = values = value = property(_no_equations)
    solve = _no_equations

    def _of_resolvents(self, matrix: Matrix) -> Any:
        raise NotImplementedError

    def _lines(self, latex: bool) -> Iterator[str]:
        """Yield Cauchy's integral for each expression, and then the theorem for each integrand."""
        show: Any = scalar_latex if latex else str
        taken = {str(x) for matrix in self.matrices for x in matrix.free_symbols}
        stem = next(x for x in "zwuv_" if not any(name.startswith(x) for name in taken))
        theorems = {}
        for matrix, words in zip(self.matrices, self._words, strict=True):
            terms = []
            for word in words:
                nodes = list(filter(_is_random_function, word.factors))
                points = sympy.symbols(f"{stem}1:{len(nodes) + 1}", seq=True) if nodes else ()
                product = self._shape(word).at(points)
                theorems[product] = self._of_resolvents(product)
                factor: Expr = word.coefficient * (sympy.I / (2 * sympy.pi)) ** len(nodes)
                factor *= sympy.Mul(*(x.f.on_exact(z) for x, z in zip(nodes, points, strict=True)))
                parts = [
                    (r"\oint " if latex else "∮") * len(nodes),
                    f"({show(factor)})" * (factor != 1),
                ]
                parts += [self._name(product, latex), *(f"d{show(z)}" for z in points)]
                terms.append((r"\," if latex else " ").join(filter(None, parts)))
            yield f"{self._name(matrix, latex)} = {' + '.join(terms)}"
        yield from (x.to_latex() if latex else repr(x) for x in theorems.values())

    def _name(self, matrix: Matrix, latex: bool) -> str:
        return matrix.to_latex() if latex else str(matrix)

    def __repr__(self) -> str:
        return "\n".join(self._lines(latex=False))

    def to_latex(self) -> str:
        """Return the statement as LaTeX, without dollar signs."""
        return r"\begin{gathered}" + r" \\ ".join(self._lines(latex=True)) + r"\end{gathered}"

    def _repr_latex_(self) -> str:
        return f"${self.to_latex()}$"


class FunctionSystem(_WithFunctions):
    """Normalised traces with functions. It prints as contour integrals, and has `numbers`."""

    def _of_resolvents(self, matrix: Matrix) -> FixedPointSystem:
        return FixedPointSystem((matrix,), self.bindings)

    def _name(self, matrix: Matrix, latex: bool) -> str:
        text = super()._name(matrix, latex)
        if matrix.shape == (1, 1):
            return text
        return rf"\operatorname{{tr}}\left[{text}\right]" if latex else f"tr({text})"


class FunctionEquivalent(_WithFunctions):
    """The matrix that an expression with functions averages to. It prints as contour integrals.

    It has `subs`, `to_array` and `to_latex`. If it is 1 × 1, ``float`` gives its value.
    """

    def _of_resolvents(self, matrix: Matrix) -> DeterministicEquivalent:
        return DeterministicEquivalent((matrix,), self.bindings)

    def to_array(self, n: int | None = None) -> NDArray[Any]:
        """Return the equivalent as a dense array; `n` is as for a rational expression."""
        size = DEFAULT_N if n is None else as_count(n, "n", minimum=1)
        self._require_defined()
        array: NDArray[Any] = self._total(
            self._words[0],
            lambda matrix: self._of_resolvents(matrix).to_array(size),
            lambda solved, sums: solved.array(sums, size),
            as_array=True,
        )
        return array

    def __complex__(self) -> complex:
        if (shape := self.matrices[0].shape) != (1, 1):
            raise InputError(
                f"Only a 1 × 1 matrix is a number, but this is {shape_text(shape)}. Use "
                f".to_array(), or rm.trace."
            )
        return complex(self.numbers()[0])

    __float__ = DeterministicEquivalent.__float__


def trace_system(
    matrices: tuple[Matrix, ...], bindings: Bindings, planner: Planner
) -> FixedPointSystem | FunctionSystem:
    """Return the statement for the traces of some expressions with fixed matrices."""
    if has_random_functions(*matrices):
        return FunctionSystem(matrices, bindings, planner)
    return FixedPointSystem(matrices, bindings, planner)
