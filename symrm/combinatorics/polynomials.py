"""Reading a polynomial in random variables, as a sum of products of short polynomials.

Products and powers are not multiplied out, so (a + b)**40 stays forty factors.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import reduce
from itertools import chain
from typing import Any

import sympy
from sympy import Expr, Symbol

from symrm.combinatorics.values import TERMS, as_value
from symrm.combinatorics.words import LETTERS
from symrm.errors import InputError

Monomial = tuple[str, ...]  # the names of the variables, in order
Factor = tuple[tuple[Monomial, Expr], ...]  # distinct monomials with their coefficients
Product = tuple[Factor, ...]


def factors_of(polynomial: Any) -> Sequence[Any]:
    return polynomial if isinstance(polynomial, list | tuple) else [polynomial]


class PolynomialReader:
    """Reads polynomials, and remembers the variables that it meets.

    A variable is a symbol that does not commute or whose name is in `names`; without `names`,
    every symbol is one. Other symbols are parameters.
    """

    def __init__(self, names: Collection[str] | None, commuting: bool) -> None:
        self._names, self._commuting = names, commuting
        self.variables: dict[str, Symbol] = {}
        self.numbers: list[Any] = []  # as they were given

    def read(self, polynomial: Any) -> list[Product]:
        """Return the products that add up to an expression, a word, or a list of factors."""
        expressions = list(chain.from_iterable(map(self._expressions, factors_of(polynomial))))
        if len(expressions) == 1:
            return [self._factors(term) for term in sympy.Add.make_args(expressions[0])]
        return [tuple(chain.from_iterable(map(self._factors, expressions)))]

    def as_product(self, terms: Sequence[Product]) -> Product:
        """Return a sum of products as one product, which takes multiplying out if there are two."""
        if len(terms) == 1:
            return terms[0]
        return (self._collect([t for term in terms for t in reduce(self._multiply, term)]),)

    def _expressions(self, part: Any) -> list[Expr]:
        if isinstance(part, str):
            return self._word(part)
        if not isinstance(part, Expr):
            self.numbers.append(part)
            return [as_value(part, "Each factor that is not a SymPy expression or a word")]
        if random := [symbol for symbol in part.free_symbols if hasattr(symbol, "pspace")]:
            raise InputError(
                f"This needs a polynomial in symbols, but {random[0]} is a sympy.stats variable. "
                f"Put a symbol in its place, and give the variable as that symbol's marginal."
            )
        found = {symbol for symbol in part.free_symbols if self._is_variable(symbol)}
        commuting = sorted(symbol.name for symbol in found if symbol.is_commutative)
        if commuting and len(found) > 1 and not self._commuting and not _is_linear(part, found):
            raise InputError(
                f"Free variables do not commute, but SymPy has already reordered "
                f"{', '.join(commuting)} in {part}. Make them with "
                f'symbols("{" ".join(commuting)}", commutative=False), or pass a list of factors.'
            )
        self.variables |= {symbol.name: symbol for symbol in found}
        return [part]

    def _word(self, text: str) -> list[Expr]:
        known = sorted(self._names or (), key=len, reverse=True)
        names = "|".join([*(rf"{re.escape(name)}(?!\d)" for name in known), r"[^\W\d_]\d*"])
        token = re.compile(rf"[\s*]*({names})\s*(?:(?:\^|\*\*)\s*([0-9]{{1,9}}))?\s*")
        powers, position = [], 0
        while position < len(text):
            if not (match := token.match(text, position)):
                raise InputError(
                    f'Text must be a word such as "a b a^2 b", but got {text[:80]!r}. Write other '
                    f'polynomials in symbols from sympy.symbols("a b", commutative=False).'
                )
            name, position = match[1], match.end()
            symbol = self.variables.setdefault(name, Symbol(name, commutative=self._commuting))
            powers.append(symbol ** int(match[2] or 1))
        return powers

    def _is_variable(self, symbol: Expr) -> bool:
        if not symbol.is_commutative or self._names is None:
            return isinstance(symbol, Symbol)
        return isinstance(symbol, Symbol) and symbol.name in self._names

    def _is_constant(self, expression: Expr) -> bool:
        return not any(symbol.name in self.variables for symbol in expression.atoms(Symbol))

    def _factors(self, expression: Expr) -> Product:
        if not self._is_constant(expression):
            if expression.is_Mul:
                return tuple(chain.from_iterable(map(self._factors, expression.args)))
            if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
                LETTERS.require(int(expression.exp))
                return self._factors(expression.base) * int(expression.exp)
        return (self._expand(expression),)

    def _expand(self, expression: Expr) -> Factor:
        if self._is_constant(expression):
            return (((), as_value(expression, "Each coefficient")),)
        if expression.is_Symbol:
            return (((expression.name,), sympy.S.One),)
        if not expression.is_Add:
            raise InputError(
                f"This needs a polynomial in {', '.join(sorted(self.variables))}, but it holds "
                f"{expression}. Only sums, products and positive whole powers can be used."
            )
        return self.as_product(list(map(self._factors, expression.args)))[0]

    def _multiply(self, left: Factor, right: Factor) -> Factor:
        TERMS.require(len(left) * len(right))
        return self._collect([(u + v, a * b) for u, a in left for v, b in right])

    def _collect(self, terms: list[tuple[Monomial, Expr]]) -> Factor:
        coefficients = defaultdict(list)
        for monomial, coefficient in terms:
            coefficients[tuple(sorted(monomial)) if self._commuting else monomial].append(
                coefficient
            )
        return tuple((monomial, sympy.Add(*parts)) for monomial, parts in coefficients.items())


def _is_linear(expression: Expr, variables: set[Symbol]) -> bool:
    """Tell whether this is a linear form or a power of one, where no order can have been lost."""
    form = expression.base if expression.is_Pow else expression
    terms = (term.as_independent(*variables, as_Add=False)[1] for term in sympy.Add.make_args(form))
    return all(term.is_Symbol or term == 1 for term in terms)
