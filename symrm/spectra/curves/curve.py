"""Polynomial equations P(z, S) = 0, and what algebra alone says about their solutions."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import sympy
from flint import acb_poly, arb, fmpq_mpoly
from sympy import Expr

from symrm.errors import AccuracyError
from symrm.exact.balls import to_arb
from symrm.exact.elimination import degree_for_product, discriminant, factors_with, norm, relation
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import (
    Coefficients,
    ball_polynomial,
    in_radicals,
    irreducible_roots,
    roots_near,
    univariate,
)
from symrm.exact.scalars import Scalars
from symrm.exact.size_limits import Limit
from symrm.exact.state import cached_property, working_bits
from symrm.exact.symbols import S, z

DISCRIMINANT = Limit(
    "discriminant_degree", 2_000, "degree of a discriminant, tripled for each symbol"
)
EQUATION_TERMS = Limit("equation_size", 25_000, "product of an equation's degrees in z and S")


def curve_ring(values: Iterable[Expr] = ()) -> Ring:
    """Return the ring of z, S and whatever these values are built from."""
    return Ring(values, variables=[z, S])


class Curve:
    """An irreducible polynomial in a ring whose first two generators are z and S."""

    def __init__(self, ring: Ring, polynomial: fmpq_mpoly) -> None:
        used = zip(ring.generators, polynomial.degrees(), strict=True)
        self.ring = curve_ring(g for g, degree in used if degree > 0 and g not in (z, S))
        if self.ring.generators != ring.generators:
            polynomial = self.ring.convert(polynomial, ring)
        self.polynomial = polynomial
        self.z_degree, self.degree = map(int, polynomial.degrees()[:2])
        self._roots: dict[Coefficients, list[Expr]] = {}
        self._rows: dict[int, list[acb_poly]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _curve_from_terms, (self.ring, self.polynomial.to_dict())

    @cached_property
    def coefficients(self) -> list[fmpq_mpoly]:
        """The coefficients of 1, S, S², …"""
        return coefficients_in(self.polynomial, 1)

    @cached_property
    def has_algebraic_parameters(self) -> bool:
        return any(relation(parameter) is not None for parameter in self.ring.parameters)

    @cached_property
    def expr(self) -> Expr:
        """The polynomial with coprime integer coefficients, collected in S."""
        content = self.polynomial.factor_squarefree()[0]
        scale = abs(content) if self.coefficients[-1].leading_coefficient() > 0 else -abs(content)
        terms = []
        for power, coefficient in enumerate(self.coefficients):
            sign = -1 if power and coefficient.leading_coefficient() / scale < 0 else 1
            terms.append(sympy.Mul(sign, S**power, self.ring.to_expr(coefficient / (sign * scale))))
        return sympy.Add(*terms)

    def rows(self, bits: int) -> list[acb_poly]:
        """Return `coefficients` as polynomials in z, with the constants put in."""
        if bits not in self._rows:
            with working_bits(bits):
                constants = [to_arb(parameter) for parameter in self.ring.parameters]
                table = [[0] * (self.z_degree + 1) for _ in range(self.degree + 1)]
                for (i, j, *powers), coefficient in self.polynomial.terms():
                    for constant, power in zip(constants, powers, strict=True):
                        coefficient = constant ** int(power) * coefficient
                    table[j][i] += coefficient
                self._rows[bits] = [acb_poly(row) for row in table]
        return self._rows[bits]

    @cached_property
    def at_infinity(self) -> dict[tuple[int, int], fmpq_mpoly]:
        """The equation in x = 1/z and u = −zS = 1 + m₁x + …, as {(power of x, of u): factor}."""
        terms = list(self.polynomial.terms())
        top = max(i - j for (i, j, *_), _ in terms)
        parts: dict[tuple[int, int], dict[Any, Any]] = defaultdict(dict)
        for (i, j, *rest), coefficient in terms:
            parts[int(top - i + j), int(j)][0, 0, *rest] = -coefficient if j % 2 else coefficient
        return {powers: self.ring.context.from_dict(part) for powers, part in parts.items()}

    @cached_property
    def sheets_of_mass_one(self) -> int:
        """The number of solutions with z·S → −1 at infinity."""
        leading = [(j, part) for (i, j), part in self.at_infinity.items() if i == 0]
        count = 0
        while sum(part for _, part in leading) == 0:
            leading = [(j - 1, part * j) for j, part in leading if j]
            count += 1
        return count

    @cached_property
    def discriminant(self) -> fmpq_mpoly:
        DISCRIMINANT.require(
            self.discriminant_degree * 3 ** sum(bool(g.free_symbols) for g in self.ring.parameters)
        )
        return discriminant(self.polynomial)

    @property
    def discriminant_degree(self) -> int:
        """A bound that needs no computation; a power of z is not counted."""
        return (2 * self.degree - 2) * self.least_z_degree

    @cached_property
    def least_z_degree(self) -> int:
        """The degree in z when the unknown is S or, as suits a product, zS."""
        return min(self.z_degree, degree_for_product(self.polynomial))

    @cached_property
    def singular_factors(self) -> dict[Coefficients, dict[str, bool]]:
        """The irreducible polynomials at whose roots sheets meet, or one is unbounded (a pole)."""
        kinds = {}
        for pole, polynomial in ((False, self.discriminant), (True, self.coefficients[-1])):
            product, ring = norm(polynomial, self.ring)
            if product == 0:
                raise AccuracyError("The equation has a repeated factor at these parameter values.")
            for factor, power in product.factor()[1]:
                if factor.degrees()[0] > 0:
                    simple = power == 1 and not pole
                    kinds[univariate(factor, ring)] = {"simple": simple, "pole": pole}
        return kinds

    def singular_point_at(self, number: Expr) -> Expr:
        """Return, exactly, the real singular point that a number of any precision is."""
        for bits in (128, 512, 2048):
            with working_bits(bits):
                ball = to_arb(number) * arb(1, (1, 16 - bits))
                factors = (f for f in self.singular_factors if ball_polynomial(f)(ball).contains(0))
                roots = [root for factor in factors for root in self._real_roots(factor)]
                if len(matches := roots_near(roots, ball)) > 1:
                    matches = [root for root in matches if to_arb(root).overlaps(ball)]
            if len(matches) == 1:
                return in_radicals(matches[0])
        raise AccuracyError(f"The edge {number} is no singular point of the equation.")

    def _real_roots(self, factor: Coefficients) -> list[Expr]:
        if factor not in self._roots:
            self._roots[factor] = irreducible_roots(factor)[0]
        return self._roots[factor]

    @cached_property
    def effort(self) -> int:
        """The degree that a discriminant over Q would have to take as long as this one."""
        relations = (relation(parameter) for parameter in self.ring.parameters)
        return self.discriminant_degree * math.prod(len(r) - 1 if r else 2 for r in relations)

    def over_rationals(self) -> tuple[fmpq_mpoly, Ring]:
        """Return a multiple of the polynomial without algebraic constants."""
        return norm(self.polynomial, self.ring)


def _curve_from_terms(ring: Ring, terms: dict[Any, Any]) -> Curve:
    return Curve(ring, ring.context.from_dict(terms))


def components(ring: Ring, polynomial: fmpq_mpoly) -> list[Curve]:
    """Return the irreducible factors in which S occurs."""
    curves = [Curve(ring, factor) for factor in factors_with(polynomial, 1)]
    return [part for curve in curves for part in _over_constants(curve)]


def components_of(expression: Expr) -> list[Curve]:
    """Return the `components` of the numerator of a rational expression."""
    ring = curve_ring([expression])
    return components(ring, ring.fraction(expression)[0])


def _over_constants(curve: Curve) -> list[Curve]:
    """Factor again, now that (√2)² is 2."""
    if not curve.has_algebraic_parameters:
        return [curve]
    expression = curve.ring.to_expr(curve.polynomial)
    scalars = Scalars([expression])
    expression = scalars.lower(scalars.lift(expression))
    ring = curve_ring([expression])
    curves = [Curve(ring, factor) for factor in factors_with(ring.fraction(expression)[0], 1)]
    return [part for curve in curves for part in _over_number_field(curve)]


def _over_number_field(curve: Curve) -> list[Curve]:
    ring = curve.ring
    numbers = [g for g in ring.parameters if g.is_number and g.is_algebraic]
    if not numbers or (curve.degree == 1 and curve.coefficients[0].degrees()[0] <= 0):
        return [curve]
    # A factorisation survives any substitution for z and any shift of S. So if the norm is then
    # irreducible there is none, and SymPy's slow search is spared.
    others = [g for g in ring.generators if g != S and g not in numbers]
    line = curve.polynomial.subs({ring.index(g): 101 + 36 * k for k, g in enumerate(others)})
    shift = sum((k + 1) * ring.gen(g) for k, g in enumerate(numbers))
    images = [gen + shift if k == 1 else gen for k, gen in enumerate(ring.context.gens())]
    product = norm(line.compose(*images), ring)[0]
    fields = len(norm(images[1], ring)[0].factor()[1])  # √2, √3 and √6 are two: √6 has two signs
    if line.degrees()[1] == curve.degree and [p for _, p in product.factor()[1]] == [1] * fields:
        return [curve]
    names = {g: sympy.Dummy() for g in others if g != z}
    plain = {g: g.rewrite(sympy.CRootOf) if g.is_AlgebraicNumber else g for g in numbers}
    renamed = ring.to_expr(curve.polynomial).xreplace(plain).subs(names)
    factors = sympy.factor_list(renamed, S, z, *names.values(), extension=list(plain.values()))[1]
    back = {new: old for old, new in (names | plain).items()}
    curves = []
    for factor in (factor.xreplace(back) for factor, _ in factors if factor.has(S)):
        factor_ring = curve_ring([factor])
        curves.append(Curve(factor_ring, factor_ring.fraction(factor)[0]))
    return curves


def residue_polynomial(polynomial: fmpq_mpoly, place: fmpq_mpoly) -> fmpq_mpoly:
    """Return a polynomial, in S, among whose roots is any atom's mass at a root of `place`."""
    # With S = −mass/(z − e) and place ≈ place'(e)·(z − e), these terms are the largest near e.
    orders, terms = [], []
    mass = polynomial.context().gen(1)
    for power, coefficient in enumerate(coefficients_in(polynomial, 1)):
        if coefficient != 0:
            order = -power
            while (division := divmod(coefficient, place))[1] == 0:
                coefficient, order = division[0], order + 1
            orders.append(order)
            terms.append(coefficient * (-mass * place.derivative(0)) ** power)
    lowest = sum(term for term, order in zip(terms, orders, strict=True) if order == min(orders))
    return place.resultant(lowest, 0)
