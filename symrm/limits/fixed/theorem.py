"""The equations of a model as a paper states them: named unknowns, traces, effective ridges."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

import sympy
from sympy import Expr, Symbol

from symrm.dyson.fixed.words import Polynomial, as_matrix, expanded, substituted, tidy
from symrm.exact.printing.typesetting import latex_name
from symrm.limits.fixed.model import Model
from symrm.matrices.expression import Matrix


class Theorem:
    """Formulas and polynomials of a model, with the equations that they need.

    Attributes
    ----------
    equations : dict
        The right side for each unknown.
    definitions : dict
        Each unknown in those that the solver has.
    """

    def __init__(
        self, model: Model, formulas: Sequence[Expr], polynomials: Sequence[Polynomial] = ()
    ) -> None:
        self._model, self._means = model, model.derivation.equations.means
        scalars = [*formulas, *(x for own in polynomials for x in own.values())]
        symbols = set().union(*map(self._means.symbols_in, scalars))
        symbols.update(s for own in polynomials for w in own for x, _ in w for s in x.free_symbols)
        stages = model.derivation.equations.needed_for(symbols)
        self._values: dict[Symbol, Expr] = dict(model.ridges)
        self._taken = {str(s) for matrix in model.matrices for s in matrix.free_symbols}
        self._taken |= set(model.given)
        self._latex: dict[Symbol, str] = {}
        self._sides: dict[Symbol, Expr] = {}
        self.definitions: dict[Symbol, Expr] = {}
        nonlinear = [stage for stage in stages if stage.resolvents]
        ridges = self._names("kappa", len(nonlinear) > 1)
        traces = self._names("delta", sum(len(stage.equations) for stage in nonlinear) > 1)
        others = self._names("u", True)
        for stage in stages:
            own = dict(stage.equations)
            if not (stage.resolvents and self._by_effective_ridge(own, ridges)):
                names = {x: next(traces if stage.resolvents else others) for x in own}
                self._values |= names
                self.definitions |= {name: unknown for unknown, name in names.items()}
                self._sides |= {names[x]: self._substituted(side) for x, side in own.items()}
        self.equations = {name: self._shown(side) for name, side in self._sides.items()}

    def _names(self, stem: str, numbered: bool) -> Iterator[Symbol]:
        names = (f"{stem}{k or ''}" for k in count(int(numbered)))
        return (Symbol(name) for name in names if name not in self._taken)

    def _substituted(self, formula: Expr) -> Expr:
        return tidy(self._means.substituted(formula, self._values))

    def _by_effective_ridge(self, sides: dict[Symbol, Expr], names: Iterator[Symbol]) -> bool:
        """Write an inverted a·Σ + b as a·(Σ + κ), and make κ the unknown if it is the only one."""
        if len(sides) != 1:
            return False
        ((unknown, raw),) = sides.items()
        words = (self._means.words[mean] for mean in self._means.held_by(self._substituted(raw)))
        bases = {base for word in words for base, _ in word if unknown in base.free_symbols}
        terms = dict(expanded(bases.pop())) if len(bases) == 1 else {}
        if len(terms) != 2 or () not in terms:
            return False
        ratio = sympy.cancel(terms.pop(()) / terms.popitem()[1])
        top, bottom = sympy.fraction(ratio)
        if max(sympy.degree(top, unknown), sympy.degree(bottom, unknown)) != 1:
            return False
        ridge = next(names)
        relation = top - ridge * bottom
        self._values[unknown] = tidy(-relation.subs(unknown, 0) / relation.diff(unknown))
        self.definitions[ridge] = ratio.xreplace(self.definitions)
        equation = tidy(ratio.xreplace({unknown: self._substituted(raw)}))
        self._sides[ridge] = equation if bottom.has(unknown) else sympy.expand_mul(equation)
        return True

    def formula(self, formula: Expr) -> Expr:
        """Return a formula in the named unknowns, with a symbol that reads tr(…) for each mean."""
        return self._shown(self._substituted(formula))

    def matrix(self, polynomial: Polynomial, coefficient: Expr, shape: tuple[Expr, Expr]) -> Matrix:
        """Return a multiple of a polynomial as an expression in the named unknowns."""
        marks = {word: sympy.Dummy() for word in polynomial}
        values = {marks[word]: self._substituted(coefficient * x) for word, x in polynomial.items()}
        named = substituted(marks, self._values)
        return as_matrix(
            {w: self._shown(tidy(x.xreplace(values))) for w, x in named.items()}, shape
        )

    def _shown(self, formula: Expr) -> Expr:
        symbols = {}
        for mean in self._means.held_by(formula):
            word = self._means.words[mean]
            size = word[0][0].shape[0]
            matrix = as_matrix({word: sympy.S.One}, (size, size))
            is_scalar, latex = size == self._model.unit, matrix.to_latex()
            symbols[mean] = symbol = Symbol(f"({matrix})" if is_scalar else f"tr({matrix})")
            self._latex[symbol] = latex if is_scalar else trace_latex(latex)
        return formula.xreplace(symbols)

    def latex(self, value: Expr | Matrix) -> str:
        """Typeset a formula or an expression."""
        if isinstance(value, Matrix):
            text, means = value.to_latex(), value.free_symbols & self._latex.keys()
            for symbol in sorted(means, key=lambda x: -len(x.name)):
                text = text.replace(latex_name(symbol.name), self._latex[symbol])
            return text
        names = {symbol: latex_name(symbol.name) for symbol in value.free_symbols}
        return str(sympy.latex(value, symbol_names=names | self._latex))


def trace_latex(matrix: str) -> str:
    return rf"\operatorname{{tr}}\left[{matrix}\right]"
