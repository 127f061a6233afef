"""Closed forms for rational functions and logarithms of one Wigner or Wishart matrix.

Its bulk is x = c + h(u + 1/u) for |u| = 1. If f(x) = Σ aₖ(uᵏ + u⁻ᵏ), then Tr f has the variance
Σ k·aₖ² for complex entries. For real ones it has twice that, and the shift a₂ + a₄ + ⋯.
The function log(x - z) has aₖ = -(h·g)ᵏ/k, where g is the small root of h²g² - (z - c)g + 1, and
the powers of 1/(x - z) are its derivatives in z.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
from sympy import Dummy, Expr

from symrm.errors import InputError
from symrm.exact.numbers import from_fmpq
from symrm.exact.rings import Ring, coefficients_in
from symrm.laws.value import VARIABLE
from symrm.limits.rewriting import holds, on_scalars, with_wisharts
from symrm.limits.second_order.letters import SecondOrder
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Letter, Wigner, Wishart, leaves
from symrm.matrices.expression import Matrix, walk

_G, _OTHER = Dummy("g"), Dummy("g")


class _Term(NamedTuple):
    """weight · (d/dz)^order log(x - z), at z = pole."""

    weight: Expr
    pole: Expr
    order: int


class _Function(NamedTuple):
    polynomial: sympy.Poly
    terms: list[_Term]
    positive: list[Expr]  # what its logarithms are taken of


def as_functions_of_one(matrices: Sequence[Matrix]) -> tuple[Wigner | Wishart, list[Expr]] | None:
    """Return the one matrix of which some limit expressions are functions, and the formulas."""
    forms = [with_wisharts(matrix) for matrix in matrices]
    letters = {node for node in walk(*forms) if isinstance(node, Letter)}
    if len(letters) != 1 or len(leaves(*matrices)) != 1 or any(holds(x, Block) for x in forms):
        return None
    if not isinstance(leaf := letters.pop().ensemble, Wigner | Wishart):
        return None
    return leaf, [on_scalars(form, {leaf.name: VARIABLE}) for form in forms]


def of_one_matrix(matrices: Sequence[Matrix], kurtosis: Expr) -> SecondOrder | None:
    """Return the second order of some limit expressions, if they are of this kind."""
    if (one := as_functions_of_one(matrices)) is None:
        return None
    leaf, forms = one
    split = [_split(formula) for formula in forms]
    functions = [function for function in split if function is not None]
    if len(functions) < len(split):
        return None
    bulk = _Bulk(leaf, kurtosis)
    for matrix, function in zip(matrices, functions, strict=True):
        bulk.admit(function, matrix)
    pairs = [(i, j) for j in range(len(forms)) for i in range(j + 1)]
    found = {(i, j): bulk.covariance(functions[i], functions[j]) for i, j in pairs}
    order = range(len(forms))
    covariances = [[found[min(i, j), max(i, j)] for j in order] for i in order]
    return SecondOrder(list(map(bulk.shift, functions)), covariances, bulk.condition)


def _split(formula: Expr) -> _Function | None:
    """Write a formula as a polynomial plus terms; None if it is of another kind."""
    logarithms = {x: Dummy() for x in formula.atoms(sympy.log) if x.has(VARIABLE)}
    hidden = formula.xreplace(logarithms)
    weights = {x: hidden.diff(symbol) for x, symbol in logarithms.items()}
    rational = hidden.xreplace(dict.fromkeys(logarithms.values(), sympy.S.Zero))
    arguments = [x.args[0] for x in logarithms]
    if any(weight.has(VARIABLE, *logarithms.values()) for weight in weights.values()) or not all(
        x.is_rational_function(VARIABLE) for x in (rational, *arguments)
    ):
        return None
    top, bottom = sympy.fraction(sympy.cancel(rational))
    parts = [bottom, *(part for x in arguments for part in sympy.fraction(sympy.cancel(x)))]
    if any(sympy.degree(f, VARIABLE) > 2 for x in parts for f, _ in sympy.factor_list(x)[1]):
        return None  # Cardano's radicals are not worth reading
    poles, *zeros = (sympy.roots(sympy.Poly(x, VARIABLE)) for x in parts)
    signed = (side * weight for weight in weights.values() for side in (1, -1))
    terms = [
        _Term(weight * count, zero, 0)
        for weight, own in zip(signed, zeros, strict=True)
        for zero, count in own.items()
    ]
    for pole, count in poles.items():
        others = sympy.Mul(*((VARIABLE - p) ** k for p, k in poles.items() if p != pole))
        rest = top / (sympy.LC(bottom, VARIABLE) * others)
        for k in range(count):  # the coefficient of 1/(x - z)ᵐ, which is -log⁽ᵐ⁾/(m - 1)!
            value = rest.diff(VARIABLE, k).xreplace({VARIABLE: pole})
            divisor = sympy.factorial(k) * sympy.factorial(count - k - 1)
            terms.append(_Term(-value / divisor, pole, count - k))
    quotient = sympy.quo(*(sympy.Poly(x, VARIABLE, field=True) for x in (top, bottom)))
    return _Function(quotient, terms, arguments)


class _Bulk:
    def __init__(self, leaf: Wigner | Wishart, kurtosis: Expr) -> None:
        self.leaf, self.kurtosis, self.condition = leaf, kurtosis, sympy.true
        self.is_wishart = isinstance(leaf, Wishart)
        self.square = leaf.ratio if isinstance(leaf, Wishart) else sympy.S.One  # h²
        self.centre = 1 + self.square if self.is_wishart else sympy.S.Zero
        self._g: dict[Expr, Expr] = {}
        self._roots: dict[Expr, Dummy] = {}  # a symbol for the square root of each radicand

    def admit(self, function: _Function, matrix: Matrix) -> None:
        """Find g at the poles of a function, and require that it exists on the spectrum."""
        needs: list[Any] = []
        for pole in {term.pole for term in function.terms}:
            gap = sympy.expand(pole - self.centre)
            radicand = sympy.expand(gap**2 - 4 * self.square)
            if self.is_wishart and pole == 0:
                needs.append(self.square < 1)
                root = self.square - 1
            else:
                real, imaginary = _for_positive(gap).as_real_imag()
                needs += [radicand > 0] if imaginary == 0 else []
                if self.is_wishart and pole.is_zero is None:  # it may come to lie on the atom
                    needs.append(sympy.Or(self.square < 1, sympy.Ne(pole, 0)))
                # The root of gap² - 4h² that is near the gap.
                if imaginary == 0 and (real.is_positive or real.is_negative):
                    side = 1 if real.is_positive else -1
                    needs.append(side * gap > 0)
                    bottom = sympy.denom(sympy.together(gap))
                    bottom = bottom if bottom.free_symbols and bottom.is_positive else 1
                    root = side * self._root(sympy.expand(radicand * bottom**2)) / bottom
                else:
                    root = gap * self._root(sympy.cancel(radicand / gap**2)) if gap != 0 else gap
            self._g[pole] = (gap - root) / (2 * self.square)
        for argument in function.positive:
            if _for_positive(argument).has(sympy.I):
                raise InputError(f"A logarithm needs a positive matrix, but got {matrix}.")
            points = [self.centre, *([sympy.S.Zero] if self.is_wishart else [])]
            values = [sympy.cancel(argument).xreplace({VARIABLE: x}) for x in points]
            inside, *at_zero = (sympy.false if x.has(sympy.zoo) else x > 0 for x in values)
            needs += [inside, *(sympy.Or(self.square < 1, x) for x in at_zero)]
        self.condition = sympy.And(self.condition, *needs)
        if self.condition == sympy.false:
            raise InputError(
                f"Fluctuations need a function that is smooth on the spectrum of {self.leaf}, but "
                f"{matrix} is singular or undefined there. Add a ridge, as in (A + 0.1).log()."
            )

    def _root(self, radicand: Expr) -> Expr:
        root = sympy.sqrt(radicand)
        return root if root.is_Rational else self._roots.setdefault(radicand, Dummy())

    def _derived(self, value: Expr, g: Dummy, order: int) -> Expr:
        for _ in range(order):
            value = _cancelled(value.diff(g) * g**2 / (self.square * g**2 - 1))
        return value

    def _read(self, terms: Sequence[_Term], of_logarithm: Expr, g: Dummy = _G) -> list[Expr]:
        """Carry a linear quantity over from log(x - z) to each of some terms."""
        return [
            t.weight * self._derived(of_logarithm, g, t.order).xreplace({g: self._g[t.pole]})
            for t in terms
        ]

    def _of_polynomial(self, function: _Function, k: int) -> Expr:
        """Return aₖ/hᵏ."""
        centred = sympy.Poly(VARIABLE + self.centre, VARIABLE)
        coefficients = function.polynomial.compose(centred).all_coeffs()[::-1]
        return sympy.Add(
            *(
                c * sympy.binomial(k + 2 * j, j) * self.square**j
                for j, c in enumerate(coefficients[k::2])
            )
        )

    def _coefficient(self, function: _Function, k: int) -> Expr:
        return sympy.Add(
            self._of_polynomial(function, k), *self._read(function.terms, -(_G**k) / k)
        )

    def shift(self, function: _Function) -> Expr:
        k = 2 if self.is_wishart else 4
        parts = [self.kurtosis * self.square * self._coefficient(function, k)]
        if not self.leaf.is_complex:
            halves = range(1, len(function.polynomial.all_coeffs()) // 2 + 1)
            parts += [self._of_polynomial(function, 2 * j) * self.square**j for j in halves]
            parts += self._read(function.terms, sympy.log(1 - self.square * _G**2) / 2)
        return self._tidied(parts)

    def covariance(self, first: _Function, second: _Function) -> Expr:
        kernel = -sympy.log(1 - self.square * _G * _OTHER)
        parts = [
            term.weight * x.xreplace({_G: self._g[term.pole]})
            for term in first.terms
            for x in self._read(second.terms, self._derived(kernel, _G, term.order), _OTHER)
        ]
        for k in range(1, max(len(f.polynomial.all_coeffs()) for f in (first, second))):
            a, b = (self._of_polynomial(f, k) for f in (first, second))
            both = a * self._coefficient(second, k) + b * self._coefficient(first, k) - a * b
            parts.append(k * self.square**k * both)
        k = 1 if self.is_wishart else 2
        fourth = k * self.square * self._coefficient(first, k) * self._coefficient(second, k)
        symmetries = 1 if self.leaf.is_complex else 2
        return self._tidied([self.kurtosis * fourth, *(symmetries * x for x in parts)])

    def _tidied(self, parts: Sequence[Expr]) -> Expr:
        """Add up, with no root in a denominator."""
        logarithms = sympy.Add(*(x for x in parts if x.has(sympy.log)))
        rest = sympy.Add(*(x for x in parts if not x.has(sympy.log)))
        shorter = {x: sympy.log(self._written(x.args[0])) for x in logarithms.atoms(sympy.log)}
        return self._written(rest) + logarithms.xreplace(shorter).xreplace(self._values)

    @property
    def _values(self) -> dict[Expr, Expr]:
        return {symbol: sympy.sqrt(radicand) for radicand, symbol in self._roots.items()}

    def _written(self, value: Expr) -> Expr:
        """Return a rational function of the roots as one that is linear in each."""
        symbols = self._roots.values()
        inverses = [x for x in value.atoms(sympy.Pow) if x.exp.is_negative and x.has(*symbols)]
        # Each denominator alone is far shorter than their product.
        value = value.xreplace({x: self._linear(1 / x.base) ** -x.exp for x in inverses})
        found = self._linear(value).xreplace(self._values)
        if found.has(sympy.I) and not found.is_number:  # conjugate poles multiply out
            top, bottom = map(sympy.expand, sympy.fraction(found))
            found = _cancelled(top / bottom)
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
        return _factored(ring, top, bottom)


def _even_and_odd(value: Any, index: int, square: tuple[Any, Any], pairs: int) -> list[Any]:
    """Return a and b with a + b·x = value·qᵖᵃⁱʳˢ, if the generator x has the square p/q."""
    (p, q), parts = square, [value * 0, value * 0]
    for k, coefficient in enumerate(coefficients_in(value, index)):
        parts[k % 2] += coefficient * p ** (k // 2) * q ** (pairs - k // 2)
    return parts


def _factored(ring: Ring, top: Any, bottom: Any) -> Expr:
    (first, above), (second, below) = top.factor(), bottom.factor()
    powers = [*above, *((x, -k) for x, k in below)]
    return sympy.Mul(from_fmpq(first / second), *(ring.to_expr(x) ** int(k) for x, k in powers))


def _cancelled(value: Expr) -> Expr:
    ring = Ring([value])
    return _factored(ring, *ring.fraction(value))


def _for_positive(value: Expr) -> Expr:
    return value.xreplace(
        {x: Dummy(positive=True) for x in value.free_symbols if not x.is_negative}
    )
