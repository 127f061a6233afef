"""Substitution and elimination in FLINT's polynomials, and the relations among constants."""

from collections.abc import Callable, Mapping

import sympy
from flint import fmpq_mpoly, fmpq_mpoly_ctx
from sympy import Expr

from symrm.exact.rings import Ring
from symrm.exact.roots import RealRoot
from symrm.exact.symbols import z

Fraction = tuple[fmpq_mpoly, fmpq_mpoly]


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
