"""Rational functions of users' symbols and constants, as FLINT polynomials."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import sub

import sympy
from flint import fmpq_mpoly, fmpq_mpoly_ctx
from sympy import Expr

from symrm.exact.expressions import polynomial_expr
from symrm.exact.numbers import from_fmpq, to_fmpq
from symrm.exact.state import cached_property

_FEW_TERMS = 8  # a longer sum is worth reading in one piece
_LARGEST_POWER = 64  # of a generator exp(1/q); FLINT cannot factor at far higher degrees


@lru_cache(maxsize=1024)
def _split_power(value: Expr) -> tuple[Expr, int]:
    """Write a symbol, constant or power as generator**exponent."""
    base, exponent = value.as_base_exp()
    coefficient, rest = exponent.as_coeff_Mul(rational=True)
    if coefficient.p == 1:
        return value, 1
    if base is sympy.E and min(abs(coefficient.p), coefficient.q) > _LARGEST_POWER:
        # exp(0.12345) as a power of exp(1/20000) would have a degree that FLINT cannot factor.
        return (value, 1) if coefficient > 0 else (1 / value, -1)
    generator = base ** (rest / coefficient.q)
    return generator, coefficient.p


def _generators(value: Expr) -> Iterator[Expr]:
    if value.is_Rational:
        return
    if value.is_Add or value.is_Mul:
        for argument in value.args:
            yield from _generators(argument)
        return
    generator, exponent = _split_power(value)
    if exponent == 1:
        yield generator
    else:
        yield from _generators(generator)


class Ring:
    """Polynomials over Q in some leading variables and whatever the given values are built from.

    Symbols, constants (π), radicals (√2) and function values all become independent
    generators, so an identity in the ring is true, though not every true one holds in it.

    Examples
    --------
    >>> ring = Ring([1 / sympy.pi], variables=[rm.z])
    >>> numerator, denominator = ring.fraction(rm.z + 1 / sympy.pi)
    >>> ring.to_expr(numerator), ring.to_expr(denominator)
    (pi*z + 1, pi)
    """

    def __init__(self, values: Iterable[Expr] = (), variables: Sequence[Expr] = ()) -> None:
        found = {generator for value in values for generator in _generators(value)}
        self.parameters = tuple(sorted(found - set(variables), key=sympy.default_sort_key))
        self.variables = tuple(variables)
        self.generators = (*variables, *self.parameters)
        # FLINT takes ASCII names only, so the generators go by position.
        self.context = fmpq_mpoly_ctx.get(("x", len(self.generators)), "lex")

    def __reduce__(self) -> tuple[object, ...]:
        return Ring, (self.parameters, self.variables)

    @cached_property
    def _index(self) -> dict[Expr, int]:
        return {generator: index for index, generator in enumerate(self.generators)}

    def index(self, generator: Expr) -> int:
        return self._index[generator]

    def gen(self, generator: Expr) -> fmpq_mpoly:
        return self.context.gen(self._index[generator])

    def fraction(self, value: Expr) -> tuple[fmpq_mpoly, fmpq_mpoly]:
        """Return the coprime numerator and denominator of a rational function of the generators."""
        one = self.context.constant(1)
        if value.is_Rational:
            return self.context.constant(to_fmpq(value)), one
        if value in self._index:
            return self.gen(value), one
        if not (value.is_Add or value.is_Mul):
            generator, exponent = _split_power(value)
            if exponent == 1:
                raise KeyError(value)
            top, bottom = self.fraction(generator)[:: 1 if exponent > 0 else -1]
            return top ** abs(exponent), bottom ** abs(exponent)
        is_long = value.is_Add and len(value.args) > _FEW_TERMS
        parts = self._collected(value.args) if is_long else map(self.fraction, value.args)
        top, bottom = one * int(value.is_Mul), one
        for other_top, other_bottom in parts:
            if value.is_Mul:
                top, bottom = top * other_top, bottom * other_bottom
            elif bottom == other_bottom:
                top += other_top
            else:
                shared = bottom.gcd(other_bottom)
                top = top * (other_bottom / shared) + other_top * (bottom / shared)
                bottom = bottom * (other_bottom / shared)
        if bottom.is_one():
            return top, bottom
        common = top.gcd(bottom) * bottom.leading_coefficient()
        return top / common, bottom / common

    def _collected(self, terms: Iterable[Expr]) -> Iterator[tuple[fmpq_mpoly, fmpq_mpoly]]:
        """Yield one fraction for all the terms that differ only by numbers and generators."""
        groups: dict[tuple[Expr, ...], Counter[tuple[int, ...]]] = defaultdict(Counter)
        for term in terms:
            number, exponents, others = sympy.S.One, [0] * len(self.generators), []
            for factor in sympy.Mul.make_args(term):
                if factor.is_Rational:
                    number *= factor
                    continue
                generator, power = (factor, 1) if factor in self._index else _split_power(factor)
                if generator in self._index:
                    exponents[self._index[generator]] += power
                else:
                    others.append(factor)
            groups[tuple(others)][tuple(exponents)] += to_fmpq(number)
        for shared, own in groups.items():
            lowest = [min(0, *column) for column in zip(*own, strict=True)]
            shifted = {tuple(map(sub, key, lowest)): number for key, number in own.items()}
            top, bottom = map(self.context.from_dict, (shifted, {tuple(-k for k in lowest): 1}))
            for other_top, other_bottom in map(self.fraction, shared):
                top, bottom = top * other_top, bottom * other_bottom
            yield top, bottom

    def to_expr(self, polynomial: fmpq_mpoly) -> Expr:
        """Return the expanded SymPy expression; this is slow, so do it once, at the end."""
        return polynomial_expr(self.generators, polynomial.terms())

    def convert(self, polynomial: fmpq_mpoly, source: "Ring") -> fmpq_mpoly:
        """Bring over a polynomial of a ring whose generators that occur are all here too."""
        used = zip(source.generators, polynomial.degrees(), strict=True)
        images = [self.gen(g) if degree > 0 else self.context.constant(0) for g, degree in used]
        if not images:
            return self.context.constant(polynomial.leading_coefficient())
        return polynomial.compose(*images, ctx=self.context)


def factors_of(value: Expr) -> tuple[Expr, list[tuple[Expr, int]]]:
    """Return the content and the irreducible factors, with their powers, of a rational function."""
    ring = Ring([value])
    (top, above), (bottom, below) = (part.factor() for part in ring.fraction(value))
    powers = [*above, *((factor, -power) for factor, power in below)]
    return from_fmpq(top / bottom), [(ring.to_expr(factor), int(power)) for factor, power in powers]


def factored(value: Expr) -> Expr:
    """Like ``sympy.factor``, but quicker, and not lost in constants such as exp(0.12345)."""
    content, factors = (value, []) if value.is_Rational else factors_of(value)
    return sympy.Mul(content, *(factor**power for factor, power in factors))


def coefficients_in(polynomial: fmpq_mpoly, index: int) -> list[fmpq_mpoly]:
    """Return the coefficients of the powers of one generator, from the constant term up."""
    generator, found = polynomial.context().gen(index), []
    while polynomial:
        polynomial, remainder = divmod(polynomial, generator)
        found.append(remainder)
    return found
