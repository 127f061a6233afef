"""What users get for fixed matrices: a deterministic equivalent, and a system for some traces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Self

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Symbol

from symrm.errors import InputError, NoEquationError
from symrm.exact.numbers import as_count, require_numeric
from symrm.exact.state import cached_property
from symrm.limits.fixed.bindings import substitution
from symrm.limits.fixed.model import Bindings, Model
from symrm.limits.fixed.numbers import Solution
from symrm.limits.gaussian_equivalence import equivalent_for_entries, equivalent_for_trace
from symrm.limits.planner import TRACE, Planner
from symrm.limits.positivity import has_real_spectrum
from symrm.limits.theorems.forms import (
    Formulas,
    at_values,
    random_theorem,
    refuse_low_ranks,
    require_inverses,
)
from symrm.limits.theorems.means import Mean
from symrm.limits.theorems.printing import Page, Statement
from symrm.limits.theorems.theorem import Theorem, theorem_of
from symrm.matrices.ensembles import Haar, Isometry, leaves
from symrm.matrices.expression import Inverse, Matrix, holds_fixed, walk
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling.sizes import DEFAULT_N
from symrm.matrices.scalars import shape_text

_DIGITS = 20  # of an exact trace, so that a formula in several keeps those of a float


@dataclass(frozen=True, repr=False)
class _Statement:
    """Some expressions, and the scalar equations that their equivalents share."""

    matrices: tuple[Matrix, ...]
    bindings: Bindings = ()
    planner: Planner | None = None
    #: The statement that `subs` made this one from, and the values; the unknowns stay the same.
    source: tuple[_Statement, dict[Symbol, Expr]] | None = field(default=None, compare=False)

    _inner = ("matrices", "bindings", "planner", "source", "derived")
    _equivalent = staticmethod(equivalent_for_trace)

    def __post_init__(self) -> None:
        if not self._is_random:
            _ = self._model  # so that a refusal comes at once

    def __getstate__(self) -> dict[str, Any]:
        return {x.name: getattr(self, x.name) for x in fields(self)}

    @property
    def _is_random(self) -> bool:
        """Whether the rules for traces without fixed matrices apply."""
        return False

    @cached_property
    def _rational(self) -> tuple[Matrix, ...]:
        """The expressions, with Gaussian equivalents for their activations and kernels."""
        if (planner := self.planner) is None:
            return self.matrices
        return tuple(self._equivalent(x, planner) for x in self.matrices)

    @cached_property
    def _model(self) -> Model:
        return Model(self._rational, self.bindings)

    @cached_property
    def _theorem(self) -> Theorem | Formulas:
        if not self._is_random:
            refuse_low_ranks(self.matrices)
            if self._model.skew and self._model.is_numeric:
                Solution(self._model, []).require_resolvents()
        if self.source is None:
            return self._derive()
        if self.planner is not None and self._is_random:
            require_inverses(self.matrices, self.planner)
        source, values = self.source
        if not self._is_random and len(self._model.rings) > len(source._model.rings):
            return self._derive()
        return at_values(source._theorem, values) or self._derive()

    def _derive(self) -> Theorem | Formulas:
        raise NotImplementedError

    def _with_means(self, formula: Expr) -> Expr:
        traces = self._theorem.traces
        held = formula.free_symbols & traces.keys()
        around = partial(Mean.around, bindings=self.bindings, planner=self.planner, evaluate=_trace)
        return formula.xreplace({symbol: around(traces[symbol]) for symbol in held})

    @property
    def unknowns(self) -> tuple[Symbol, ...]:
        """The scalar unknowns.

        Examples
        --------
        >>> rm.fixed_point_system((rm.Fixed("A") + rm.Wigner("X") + 3).inv()).unknowns
        (kappa,)
        """
        return tuple(self._theorem.equations)

    @property
    def equations(self) -> tuple[sympy.Eq, ...]:
        """One equation for each unknown. A trace in it takes ``subs``, ``evalf`` and ``doit``.

        Examples
        --------
        >>> rm.fixed_point_system((rm.Fixed("A") + rm.Wigner("X") + 3).inv()).equations
        (Eq(kappa, 3 - tr((A + kappa)**-1)),)
        """
        pairs = self._theorem.equations.items()
        return tuple(sympy.Eq(x, self._with_means(side), evaluate=False) for x, side in pairs)

    @property
    def definitions(self) -> dict[Symbol, Expr]:
        """What each unknown is the limit of, in traces of the random matrices.

        Examples
        --------
        >>> rm.fixed_point_system((rm.Fixed("A") + rm.Wigner("X") + 3).inv()).definitions
        {kappa: 3 - tr((A + X + 3)**-1)}
        """
        return {x: self._with_means(own) for x, own in self._theorem.definitions.items()}

    def subs(self, values: Any, value: Any = None) -> Self:
        """Give values to symbols, and entries to unspecified matrices.

        Parameters
        ----------
        values : dict, symbol or matrix
            A matrix, or its name, takes an array, a list of eigenvalues, a law or an expression.
        value : optional
            The value, if `values` is one symbol or matrix.

        Returns
        -------
        FixedPointSystem or DeterministicEquivalent
            The same statement in the same unknowns. It is derived anew only for an expression, or
            if the values make it divide by 0, as a ridge of 0 may, or put 0 inside a ring of
            eigenvalues.

        Examples
        --------
        >>> system = rm.fixed_point_system((rm.Fixed("A") + rm.Wigner("X") + 3).inv())
        >>> round(system.subs("A", [0, 1]).numbers()[0], 6)
        0.322728
        """
        matrices, bindings, known = substitution(self.matrices, self.bindings, values, value)
        source = None if known is None else (self, known)
        return type(self)(matrices, bindings, self.planner, source)

    def solve(self) -> dict[Symbol, float | complex]:
        """Return the unknowns at the true solution; the equations have others too.

        Returns
        -------
        dict
            A float, or a complex number, for each unknown.

        Examples
        --------
        >>> rm.fixed_point_system((rm.Wigner("X") + 2.5).inv()).solve()
        {g1: 0.5}
        """
        _require_values(self.matrices, self.bindings)
        definitions, traces = self._theorem.definitions, self._theorem.traces
        if missing := [str(x) for x in self.unknowns if x not in definitions]:
            raise NoEquationError(
                f"solve finds each unknown from the trace that it is, but no such trace is known "
                f"for {', '.join(missing)}. The traces themselves still evaluate, with rm.trace."
            )
        held = set().union(*(own.free_symbols for own in definitions.values()))
        wanted = {x: matrix for x, matrix in traces.items() if x in held}
        values = _traces(list(wanted.values()), self.bindings, self.planner)
        numbers = {x: value.evalf(_DIGITS) for x, value in zip(wanted, values, strict=True)}
        found = {x: complex(own.xreplace(numbers)) for x, own in definitions.items()}
        if infinite := [str(x) for x, value in found.items() if not np.isfinite(value)]:
            raise NoEquationError(
                f"A trace in the denominator of {', '.join(infinite)} is 0 at these values, so the "
                f"equations hold only as a limit. Change a ridge a little, or use numbers()."
            )
        return {x: _plain(value) for x, value in found.items()}

    @cached_property
    def _page(self) -> Page:
        theorem = self._theorem
        values = [
            sympy.Symbol("(too long to write out)") if x is None else x for x in theorem.values
        ]
        claims = list(zip(self.matrices, values, strict=True))
        parts = theorem.equations, theorem.definitions, theorem.traces, theorem.legend
        return Page(Statement(claims, *parts, self._possible_rings()))

    def _possible_rings(self) -> list[Matrix]:
        """Return the inverted matrices whose Haar matrices may yet put 0 in a hole."""
        if self._is_random or self._model.is_numeric or not self._model.skew - self._model.rings:
            return []
        inverted = (x.matrix for x in walk(*self._rational) if isinstance(x, Inverse))
        found = [x for x in inverted if _holds_haar(x) and not has_real_spectrum(x)]
        return [x for k, x in enumerate(found) if x.H not in found[:k]]

    def __repr__(self) -> str:
        return self._page.text()

    def to_latex(self) -> str:
        r"""Return the statement as LaTeX for amsmath, without dollar signs.

        Returns
        -------
        str
            An ``aligned`` environment, broken into lines that fit a page.

        Examples
        --------
        >>> print(rm.fixed_point_system(rm.Wigner("X")**4).to_latex())
        \begin{aligned}
        &\operatorname{tr}\left[X^{4}\right] \asymp 2
        \end{aligned}
        """
        return self._page.latex()

    def _repr_latex_(self) -> str:
        return f"${self.to_latex()}$"


def _holds_haar(matrix: Matrix) -> bool:
    return any(isinstance(x, Haar | Isometry) for x in leaves(matrix).values())


def _require_values(matrices: Sequence[Matrix], bindings: Bindings) -> None:
    action = "A solution of the equations"
    for letter in {x.name: x for x in (*fixed_letters(*matrices), *bindings)}.values():
        letter.require_given(action)
    require_numeric(set().union(*(x.free_symbols for x in (*matrices, *bindings))), action)


def _traces(matrices: Sequence[Matrix], bindings: Bindings, planner: Planner | None) -> list[Expr]:
    """Return normalised traces: exact without fixed matrices, and else from one solution."""
    shared = tuple(x for x in matrices if planner is None or holds_fixed(x))
    own = tuple(letter for letter in bindings if letter.name in leaves(*shared))
    numbers = FixedPointSystem(shared, own).numbers() if shared else []
    found = dict(zip(shared, map(sympy.S, numbers), strict=True))
    return [planner.answer(TRACE, x) if planner and x not in found else found[x] for x in matrices]


def _trace(matrix: Matrix, bindings: Bindings, planner: Planner | None) -> Expr:
    return _traces([matrix], bindings, planner)[0]


def _plain(value: complex) -> float | complex:
    return value if value.imag else value.real


class DeterministicEquivalent(_Statement):
    """The matrix that an expression averages to. It prints as a theorem.

    It has `unknowns`, `equations`, `solve`, `subs`, `to_array` and `to_latex`. If it is 1 × 1, as a
    quadratic form is, ``float`` gives its value.
    """

    _equivalent = staticmethod(equivalent_for_entries)

    def _derive(self) -> Theorem:
        return theorem_of(self._rational, self.bindings, False)

    @cached_property
    def _solution(self) -> Solution:
        entries = [entry for row in self._model.derivation.blocks[0] for entry in row]
        words = [word for own in entries for word in own]
        return Solution(self._model, [x for own in entries for x in own.values()], words)

    def _grid(self, entry: Any) -> list[list[Any]]:
        derivation = self._model.derivation
        heights, widths = derivation.sides[0]
        return [
            [entry(own, (rows, cols)) for own, cols in zip(row, widths, strict=True)]
            for row, rows in zip(derivation.blocks[0], heights, strict=True)
        ]

    def to_array(self, n: int | None = None) -> NDArray[Any]:
        """Return the equivalent as a dense array.

        Parameters
        ----------
        n : int, default 500
            The value of ``rm.n``. It is not needed if arrays fix the sizes.

        Returns
        -------
        ndarray
            Of the shape of the expression.

        Examples
        --------
        >>> rm.deterministic_equivalent((rm.Wigner("X") + 2.5).inv()).to_array(n=2).round(6)
        array([[0.5, 0. ],
               [0. , 0.5]])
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
        return complex(FixedPointSystem(self._rational, self.bindings).numbers()[0])

    def __float__(self) -> float:
        if (value := complex(self)).imag:
            raise InputError(f"The value {value} is not real. Use complex().")
        return value.real


class FixedPointSystem(_Statement):
    """Normalised traces as formulas in `unknowns` that solve `equations`.

    It prints as a theorem. `rm.fixed_point_system` makes one.

    Examples
    --------
    >>> W = rm.Wishart("W", 2)
    >>> system = rm.fixed_point_system([(W + 1).inv(), W * (W + 1).inv()])
    >>> system.values
    (g1, g1/(2*g1 + 1))
    """

    @classmethod
    def derived(cls, matrices: tuple[Matrix, ...], planner: Planner) -> Self:
        """Return a system whose equations have been found, so that a refusal comes at once."""
        system = cls(matrices, (), planner)
        _ = system._theorem
        return system

    @property
    def _is_random(self) -> bool:
        return self.planner is not None and not any(map(holds_fixed, self.matrices))

    def _derive(self) -> Theorem | Formulas:
        if self.planner is not None and self._is_random:
            return random_theorem(self.matrices, self.planner)
        return theorem_of(self._rational, self.bindings, True)

    @property
    def values(self) -> tuple[Expr | None, ...]:
        """The formula for each trace, or None if it is too long to write out.

        Examples
        --------
        >>> rm.fixed_point_system([rm.Wigner("X")**2, rm.Wigner("X")**4]).values
        (1, 2)
        """
        return tuple(None if x is None else self._with_means(x) for x in self._theorem.values)

    @property
    def value(self) -> Expr | None:
        """The formula for the first trace.

        Examples
        --------
        >>> rm.fixed_point_system((rm.Fixed("A") + rm.Wigner("X") + 3).inv()).value
        tr((A + kappa)**-1)
        """
        return self.values[0]

    def numbers(self) -> list[float | complex]:
        """Return the value of each trace.

        Returns
        -------
        list
            Floats, or complex numbers.

        Examples
        --------
        >>> rm.fixed_point_system((rm.Wigner("X") + 2.5).inv()).numbers()
        [0.5]
        """
        if self._is_random:
            _require_values(self.matrices, ())
            return [_plain(complex(_trace(x, (), self.planner))) for x in self.matrices]
        traces = self._model.derivation.traces
        pairs = zip(self._model.coefficients, traces, strict=True)
        solution = Solution(self._model, traces)
        return [_plain(complex(factor) * solution.number(trace)) for factor, trace in pairs]
