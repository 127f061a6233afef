"""The rational functions in which a theorem is derived, and one numerical example of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy
from flint import fmpq_mpoly
from sympy import Expr, Symbol

from symrm.exact.fields import Field, Quotient
from symrm.exact.numbers import sign
from symrm.exact.rings import coefficients_in

_VANISHING = 1e-11  # of the sum of its terms' sizes, a polynomial is 0 in the example
_GENERATOR = re.compile(r"x(\d+)")  # how FLINT prints one


class OutOfVariablesError(Exception):
    """A FLINT ring cannot grow, so the derivation starts again with a larger one."""


class Trade(NamedTuple):
    """The identity generator**power = value, which holds at the true solution."""

    generator: int
    power: int
    value: Quotient


@cache
def _variable(number: int) -> Symbol:
    return sympy.Dummy(f"v{number:03}")


class Scalars:
    """Rational functions of the parameters, and of variables that are handed out by number.

    Attributes
    ----------
    example : array
        A value for each generator. If `is_solved`, these solve all equations.
    trades : list of Trade
        Each nonlinear equation, solved for one generator. Without those generators the rest are
        independent, so what is equal at the true solution has one form.
    """

    def __init__(self, values: Iterable[Expr], count: int) -> None:
        values = set(values)
        self._roots, self._squares = _without_roots(values)
        variables = [_variable(k) for k in range(count)]
        self.field = Field([*map(self._rational, values), *variables], rationalises=False)
        self.generators = self.field.ring.generators
        self._spare = [self.field.ring.index(x) for x in reversed(variables)]
        self.parameters = set(range(len(self.generators))) - set(self._spare)
        self.zero, self.one = self.field.zero, self.field.one
        self.trades: list[Trade] = []
        self._lifted: dict[Expr, Quotient] = {}
        self._costs: dict[str, float] = {}
        self.example, self.is_solved = self._example(), False

    def _rational(self, value: Expr) -> Expr:
        roots = (x for x in value.atoms(sympy.Pow) if x.base in self._roots and _is_root(x))
        return value.xreplace({x: self._roots[x.base] ** (2 * x.exp) for x in roots}).xreplace(
            self._squares
        )

    def _example(self) -> np.ndarray:
        draws = np.random.default_rng(0).uniform(0.3, 0.7, len(self.generators))
        pairs = list(zip(self.generators, draws, strict=True))
        symbols = {x: draw * (sign(x) or 1) for x, draw in pairs if x.is_Symbol}
        values = ((sympy.S(x.xreplace(symbols)), draw) for x, draw in pairs)
        return np.array([complex(x) if x.is_number else draw for x, draw in values], complex)

    def __call__(self, value: Expr) -> Quotient:
        if value not in self._lifted:
            self._lifted[value] = self.field(self._rational(value))
        return self._lifted[value]

    def restored(self, value: Expr) -> Expr:
        """Return a formula in the user's own symbols and roots."""
        return value.xreplace({root: sympy.sqrt(base) for base, root in self._roots.items()})

    def new(self, example: complex = 0) -> int:
        """Return the number of an unused variable."""
        if not self._spare:
            raise OutOfVariablesError
        self.example[self._spare[-1]] = example
        return self._spare.pop()

    def release(self, variables: Iterable[int]) -> None:
        self._spare += variables

    def variable(self, index: int) -> Quotient:
        return self.polynomial(self.field.ring.context.gen(index))

    def polynomial(self, polynomial: fmpq_mpoly) -> Quotient:
        return self.field.quotient(polynomial)

    def _terms(self, polynomial: fmpq_mpoly) -> np.ndarray:
        used = sorted(generators_in(polynomial))
        powers, numbers = term_arrays(polynomial, used)
        return np.asarray(numbers * np.prod(self.example[used] ** powers, axis=-1))

    def number(self, value: Quotient) -> complex:
        """Return the value in the example."""
        with np.errstate(all="ignore"):
            return complex(self._terms(value.top).sum() / self._terms(value.bottom).sum())

    def vanishes(self, polynomial: fmpq_mpoly) -> bool:
        """Tell whether a polynomial is 0 in the example."""
        terms = self._terms(polynomial)
        return bool(abs(terms.sum()) <= _VANISHING * abs(terms).sum())

    def canonical(self, value: Quotient) -> Quotient:
        for trade in self.trades:
            value = put(value, trade)
        return value

    def add_trade(self, trade: Trade) -> None:
        self.trades = [*(own._replace(value=put(own.value, trade)) for own in self.trades), trade]

    def solved(self, polynomial: fmpq_mpoly, index: int, is_checked: bool = True) -> Trade | None:
        """Solve for a generator, or its square, if a polynomial that vanishes is linear in it."""
        first, *others = coefficients_in(polynomial, index) or [polynomial]
        if not 1 <= len(others) <= 2 or (len(others) == 2 and others[0]):
            return None
        if is_checked and self.is_solved and self.vanishes(others[-1]):
            return None
        return Trade(index, len(others), self.field.quotient(-first, others[-1]))

    def cost(self, value: Quotient) -> float:
        """Return about the number of symbols in the factored form."""
        return self._cost(value.top) + self._cost(value.bottom)

    def _cost(self, polynomial: fmpq_mpoly) -> float:
        if (key := str(polynomial)) not in self._costs:
            parts = polynomial.factor()[1] if len(polynomial) > 1 else [(polynomial, 1)]
            texts = ((str(factor), len(factor), power) for factor, power in parts)
            self._costs[key] = sum(
                text.count("x") + (text.count("^") + (power > 1)) / 4 + terms * (terms > 1)
                for text, terms, power in texts
            )
        return self._costs[key]


def generators_in(*values: Quotient | fmpq_mpoly) -> set[int]:
    parts = (f"{x.top} {x.bottom}" if isinstance(x, Quotient) else str(x) for x in values)
    return set(map(int, _GENERATOR.findall(" ".join(parts))))


def term_arrays(polynomial: fmpq_mpoly, used: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the exponents of some generators in each term, and the coefficients."""
    powers = np.array([[int(x[k]) for k in used] for x in polynomial.monoms()], int)
    numbers = np.array([float(x) for x in polynomial.coeffs()])
    return powers.reshape(len(numbers), len(used)), numbers


def factors_in(*values: Quotient) -> set[str]:
    parts = (part for value in values for part in (value.top, value.bottom))
    return {str(factor) for part in parts for factor, _ in part.factor()[1]}


def put(value: Quotient, trade: Trade) -> Quotient:
    """Return a rational function with a trade's value in the place of its generator."""
    return value.put(trade.generator, trade.value, trade.power)


def _is_root(power: Expr) -> bool:
    return bool(power.exp.is_Rational and power.exp.q == 2)


def _without_roots(values: set[Expr]) -> tuple[dict[Expr, Symbol], dict[Symbol, Expr]]:
    """Return a symbol t for each √(x + a), and the value t² − a that x then has."""
    powers = (x for value in values for x in value.atoms(sympy.Pow))
    bases = {x.base for x in powers if _is_root(x) and x.free_symbols}
    roots: dict[Expr, Symbol] = {}
    squares: dict[Symbol, Expr] = {}
    for base in sympy.ordered(bases):
        held = set().union(*(x.free_symbols for x in squares.values()))
        for symbol in sympy.ordered(base.free_symbols - squares.keys() - held):
            if (slope := base.diff(symbol)).is_Rational and base.is_polynomial():
                roots[base] = root = sympy.Dummy(f"root{len(roots)}", positive=True)
                rest = base.xreplace({symbol: sympy.S.Zero}).xreplace(squares)
                squares[symbol] = (root**2 - rest) / slope
                break
    return roots, squares
