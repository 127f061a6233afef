"""Formulas in a few algebraic numbers, which stand as symbols until they are written out."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import sympy
from flint import fmpq_poly
from sympy import Dummy, Expr

from symrm.exact.balls import to_arb
from symrm.exact.numbers import from_fmpq
from symrm.exact.rings import Ring, coefficients_in, factored, factors_of
from symrm.exact.roots import real_roots, univariate
from symrm.exact.state import working_bits

_DEGREE = 40  # of a number that is still written as the root of its own polynomial
_BITS = 400  # at which that root is told from the others


class Radicals:
    """Square roots of formulas, and real roots of polynomials over Q."""

    def __init__(self) -> None:
        self._roots: dict[Expr, Dummy] = {}  # a symbol for the square root of each radicand
        self._squares: dict[Expr, Dummy] = {}  # and for each |p|, whose conjugates may vanish
        self._numbers: dict[Dummy, tuple[Expr, Expr]] = {}  # the value, and a polynomial in it

    def root(self, radicand: Expr, positive: Expr = sympy.S.One) -> Expr:
        """Return what stands for a root. That of a square may get its sign from `positive`."""
        content, factors = factors_of(radicand) if radicand.free_symbols else (radicand, [])
        if not sympy.sqrt(content).is_Rational or any(power % 2 for _, power in factors):
            return self._roots.setdefault(radicand, Dummy())
        root = sympy.sqrt(content) * sympy.Mul(*(x ** (power // 2) for x, power in factors))
        for side, known in product((1, -1), (1, positive)):
            if factored(side * root / known).is_nonnegative:
                return side * root
        return self._squares.setdefault(sympy.sqrt(root**2), Dummy())

    def number(self, value: Expr, polynomial: Expr, variable: Dummy) -> Expr:
        """Return what stands for a real root of an irreducible polynomial."""
        if value.is_Rational:
            return value
        symbol = Dummy()
        self._numbers[symbol] = value, polynomial.xreplace({variable: symbol})
        return symbol

    def tidied(self, parts: Sequence[Expr]) -> Expr:
        """Add up rational functions and multiples of logarithms, with no root in a denominator."""
        logarithms = sympy.Add(*(x for x in parts if x.has(sympy.log)))
        rest = sympy.Add(*(x for x in parts if not x.has(sympy.log)))
        shorter = {x: sympy.log(self._written(x.args[0])) for x in logarithms.atoms(sympy.log)}
        return self._written(rest) + logarithms.xreplace(shorter).xreplace(self._values)

    @property
    def _values(self) -> dict[Expr, Expr]:
        roots = {symbol: sympy.sqrt(radicand) for radicand, symbol in self._roots.items()}
        roots |= {symbol: value for value, symbol in self._squares.items()}
        return roots | {symbol: value for symbol, (value, _) in self._numbers.items()}

    def _as_root(self, value: Expr) -> Expr:
        """Write a rational function of the numbers as one number, if its degree is moderate."""
        own = {x: self._numbers[x][1] for x in self._numbers if value.has(x)}
        ring, found = Ring([value], variables=[Dummy(), *own]), factored(value)
        found = found.xreplace(self._values)
        top, bottom = ring.fraction(value)
        symbols = value.free_symbols - own.keys()
        if own and symbols and not ring.to_expr(bottom).has(*symbols):  # as for a kurtosis
            terms = sympy.Poly(ring.to_expr(top), *sympy.ordered(symbols))
            parts = {k: self._as_root(x / ring.to_expr(bottom)) for k, x in terms.terms()}
            return sympy.Add(
                *(x * sympy.Monomial(k).as_expr(*terms.gens) for k, x in parts.items())
            )
        if not own or ring.parameters or sympy.prod(map(sympy.degree, own.values())) > _DEGREE:
            return found
        equation = ring.context.gen(0) * bottom - top
        for index, polynomial in enumerate(own.values(), 1):
            equation = equation.resultant(ring.fraction(polynomial)[0], index)
        roots = real_roots(fmpq_poly(list(univariate(equation, ring))))
        with working_bits(_BITS):
            ball = to_arb(found)
            near = [x for x in roots if to_arb(x).overlaps(ball)]
        return near[0] if len(near) == 1 else found

    def _written(self, value: Expr) -> Expr:
        """Return a rational function of the roots as one that is linear in each."""
        if self._numbers:
            return self._as_root(value)
        symbols = self._roots.values()
        inverses = [x for x in value.atoms(sympy.Pow) if x.exp.is_negative and x.has(*symbols)]
        # Each denominator alone is far shorter than their product.
        value = value.xreplace({x: self._linear(1 / x.base) ** -x.exp for x in inverses})
        found = self._linear(value).xreplace(self._values)
        if found.has(sympy.I) and not found.is_number:  # conjugate poles multiply out
            top, bottom = map(sympy.expand, sympy.fraction(found))
            found = factored(top / bottom)
        return sympy.expand(sympy.radsimp(sympy.expand(found))) if found.is_number else found

    def _linear(self, value: Expr) -> Expr:
        ring = Ring([value, *self._roots], variables=list(self._roots.values()))
        top, bottom = ring.fraction(value)
        for index, (radicand, symbol) in enumerate(self._roots.items()):
            square, root = ring.fraction(radicand), ring.gen(symbol)
            pairs = max(top.degrees()[index], bottom.degrees()[index], 0) // 2
            (a, b), (c, d) = (_even_and_odd(x, index, square, pairs) for x in (top, bottom))
            top, bottom = a + b * root, c
            if d != 0:  # extend by the conjugate
                top = a * c * square[1] - b * d * square[0] + (b * c - a * d) * square[1] * root
                bottom = c * c * square[1] - d * d * square[0]
            common = top.gcd(bottom)
            top, bottom = top / common, bottom / common
        return factored_quotient(ring, top, bottom, list(self._roots.values()))


def factored_quotient(ring: Ring, top: Any, bottom: Any, roots: Sequence[Expr] = ()) -> Expr:
    """Factor a quotient, and within each factor the coefficients of some roots."""
    (first, above), (second, below) = top.factor(), bottom.factor()
    powers = [(ring.to_expr(x), int(k)) for x, k in (*above, *((x, -k) for x, k in below))]
    factors = ((sympy.collect(x, roots, factored) if roots else x) ** k for x, k in powers)
    return sympy.Mul(from_fmpq(first / second), *factors)


def _even_and_odd(value: Any, index: int, square: tuple[Any, Any], pairs: int) -> list[Any]:
    """Return a and b with a + b·x = value·qᵖᵃⁱʳˢ, if the generator x has the square p/q."""
    (p, q), parts = square, [value * 0, value * 0]
    for k, coefficient in enumerate(coefficients_in(value, index)):
        parts[k % 2] += coefficient * p ** (k // 2) * q ** (pairs - k // 2)
    return parts
