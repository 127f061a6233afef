"""Substitution and elimination in FLINT's polynomials, and the relations among constants."""

import math
from collections.abc import Callable, Mapping
from itertools import count

import sympy
from flint import fmpq_mpoly, fmpq_mpoly_ctx, fmpz_poly
from sympy import Expr

from symrm.exact.rings import Ring
from symrm.exact.roots import RealRoot
from symrm.exact.symbols import z

Fraction = tuple[fmpq_mpoly, fmpq_mpoly]

_INTERPOLATED_DEGREE = 7  # from this degree on, interpolating a discriminant is the quicker way


def substitute(polynomial: fmpq_mpoly, images: Mapping[int, Fraction]) -> fmpq_mpoly:
    """Put fractions in for some generators, all at once, and clear the denominators."""
    context, degrees = polynomial.context(), polynomial.degrees()
    homogeneous = fmpq_mpoly_ctx.get(("x", context.nvars() + len(images)), "lex").from_dict(
        {
            (*exponents, *(degrees[index] - exponents[index] for index in images)): coefficient
            for exponents, coefficient in polynomial.terms()
        }
    )
    tops = [images[i][0] if i in images else gen for i, gen in enumerate(context.gens())]
    return homogeneous.compose(*tops, *(bottom for _, bottom in images.values()), ctx=context)


def degree_for_product(polynomial: fmpq_mpoly) -> int:
    """Return the degree in the first generator, if its product with the second is the unknown."""
    powers = [int(i - j) for i, j, *_ in polynomial.monoms()]
    return max(powers) - min(powers)


def discriminant(polynomial: fmpq_mpoly) -> fmpq_mpoly:
    """Return the discriminant in the second generator."""
    context = polynomial.context()
    degrees = [int(degree) for degree in polynomial.degrees()]
    if degrees[1] < 2:
        return context.constant(1)
    if degree_for_product(polynomial) < degrees[0]:
        lift = max(j - i for i, j, *_ in polynomial.monoms())
        terms = {(i - j + lift, j, *rest): c for (i, j, *rest), c in polynomial.terms()}
        power = (degrees[1] - 1) * (degrees[1] - 2 * int(lift))
        found = discriminant(context.from_dict(terms))
        return found * context.gen(0) ** max(power, 0) / context.gen(0) ** max(-power, 0)
    if degrees[1] < _INTERPOLATED_DEGREE or len(degrees) > 2:
        return polynomial.discriminant(1)
    # FLINT's subresultants swell; values at integers, interpolated, are ten times as quick.
    scale = math.lcm(*(int(c.q) for c in polynomial.coeffs()))
    table = [[0] * (degrees[0] + 1) for _ in range(degrees[1] + 1)]
    for (i, j), coefficient in (polynomial * scale).terms():
        table[j][i] = coefficient.p
    rows = list(map(fmpz_poly, table))
    last = (2 * degrees[1] - 2) * degrees[0]
    start = next(k for k in count(-last // 2) if all(map(rows[-1], range(k, k + last + 1))))
    fractions = []  # Lagrange's formula is the numerator of a sum of simple fractions
    for index, point in enumerate(range(start, start + last + 1)):
        value = fmpz_poly([row(point) for row in rows]).discriminant()
        weight = (-1) ** (last - index) * math.comb(last, index)
        fractions.append((fmpz_poly([value * weight]), fmpz_poly([-point, 1])))
    while len(fractions) > 1:
        (a, b), (c, d), *rest = fractions
        fractions = [*rest, (a * d + c * b, b * d)]
    divisor = math.factorial(last) * scale ** (2 * degrees[1] - 2)
    return context.from_dict({(k, 0): c for k, c in enumerate(fractions[0][0].coeffs())}) / divisor


def factors_with(polynomial: fmpq_mpoly, index: int) -> list[fmpq_mpoly]:
    """Return the distinct irreducible factors in which one generator occurs."""
    return [factor for factor, _ in polynomial.factor()[1] if factor.degrees()[index] > 0]


def relation(generator: Expr) -> list[Expr] | None:
    """Return the coefficients, lowest first, of a polynomial that an algebraic generator solves."""
    if isinstance(generator, RealRoot):
        return [sympy.S(coefficient) for coefficient in generator.coefficients]
    if generator.is_Pow and generator.exp.is_Rational:
        return [
            -(generator.base**generator.exp.p),
            *[sympy.S.Zero] * (generator.exp.q - 1),
            sympy.S.One,
        ]
    if generator.is_number and generator.is_algebraic:
        return sympy.minimal_polynomial(generator, z, polys=True).all_coeffs()[::-1]
    return None


def norm(
    polynomial: fmpq_mpoly, ring: Ring, only: Callable[[Expr], bool] = lambda _: True
) -> tuple[fmpq_mpoly, Ring]:
    """Multiply a polynomial by its conjugates, until no algebraic parameter is left in it."""
    while True:
        present = [g for g in ring.parameters if polynomial.degrees()[ring.index(g)] > 0]
        related = [(g, found) for g in present if only(g) and (found := relation(g)) is not None]
        if not related:
            return polynomial, ring
        # A nested radical goes before the radicals inside it.
        generator, coefficients = max(related, key=lambda pair: sympy.count_ops(pair[0]))
        larger = Ring([*present, *coefficients], ring.variables)
        unknown = larger.gen(generator)
        top, bottom = unknown * 0, unknown * 0 + 1
        for other_top, other_bottom in map(larger.fraction, coefficients[::-1]):
            top, bottom = top * unknown * other_bottom + other_top * bottom, bottom * other_bottom
        polynomial = larger.convert(polynomial, ring).resultant(top, larger.index(generator))
        ring = larger
