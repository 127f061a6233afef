"""Numeric examples of a law with symbols: one from each region that some walls cut out."""

import random
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise

import sympy
from flint import fmpq_mpoly
from sympy import Expr, Rational, Symbol

from symrm.errors import UnsupportedError
from symrm.exact.elimination import norm
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.roots import in_order, irreducible_roots, univariate
from symrm.exact.size_limits import Limit
from symrm.laws.base import AnyLaw, law_at

Values = dict[Symbol, Expr]
REGIONS = Limit(
    "parameter_regions", 300, "number of regions of the symbols that a formula is checked in"
)
WALLS = Limit("wall_degree", 100, "total degree of the conditions on several symbols")
_FEWER_SYMBOLS = "Give some of the symbols values with subs()."


def examples(law: AnyLaw) -> Iterator[tuple[Values, AnyLaw]]:
    """Yield allowed values of the symbols, in general position and always the same ones."""
    generator = random.Random(0)
    symbols = sorted(law.free_symbols, key=sympy.default_sort_key)
    found = False
    for attempt in range(400):
        values = {}
        for symbol in symbols:
            spread = 1 + attempt // 40
            size = Rational(generator.randint(11, 96), 101) * 4 ** sympy.S(
                generator.randint(-spread, spread) * (attempt > 1)
            )
            negative = symbol.is_negative or (attempt > 8 and generator.random() < 0.25)
            values[symbol] = (-1 if negative else 1) * (
                sympy.ceiling(size) + 1 if symbol.is_integer else size
            )
        if (example := law_at(law, values)) is not None:
            found = True
            yield values, example
    if not found:
        raise UnsupportedError(
            f"No values of {', '.join(map(str, symbols))} were found for which {law!r} is a law."
        )


def _factors(walls: Iterable[Expr], symbol: Symbol) -> Iterator[tuple[fmpq_mpoly, Ring]]:
    """Yield polynomials in the symbol off which the walls that hold it keep their signs."""
    pending = [wall for wall in walls if wall.has(symbol)]
    while pending:
        wall = pending.pop()
        ring = Ring([wall], [symbol])
        pending += [a for g in ring.parameters for a in g.args if a.has(symbol)]
        for product, plain in (norm(part, ring) for part in ring.fraction(wall)):
            for factor, _ in product.factor()[1]:
                used = zip(plain.generators[1:], factor.degrees()[1:], strict=True)
                if not any(degree > 0 and g.has(symbol) for g, degree in used):
                    yield factor, plain
                else:
                    yield from _factors(_solved(plain.to_expr(factor), symbol), symbol)


def _solved(wall: Expr, symbol: Symbol) -> list[Expr]:
    """Replace a wall such as exp(a) − 2 by a − log(2)."""
    zeros = sympy.solveset(wall, symbol, sympy.S.Reals)
    if isinstance(zeros, sympy.Intersection):
        zeros = zeros.args[-1]
    if not (zeros.is_FiniteSet or zeros.is_empty):
        raise UnsupportedError(
            f"The formula can change where {wall} = 0, and those values of {symbol} cannot be "
            f"listed. Use a symbol of its own for each function of {symbol}."
        )
    return [symbol - zero for zero in zeros]


def zeros_of(walls: Iterable[Expr], symbol: Symbol) -> list[Expr]:
    """Return, in order, all real points where functions of one symbol can change their sign."""
    moving = {univariate(f, ring) for f, ring in _factors(walls, symbol) if f.degrees()[0] > 0}
    return in_order({root for factor in moving for root in irreducible_roots(factor)[0]})


def points_between(low: Expr, high: Expr) -> Iterator[Rational]:
    """Yield short fractions in an interval: in its middle first, then ever nearer its ends."""
    if not (low.is_finite or high.is_finite):
        yield from (sign * Rational(37, 101) * 4**k for k in range(4) for sign in (1, -1))
        return
    start, stop = (Rational(end.evalf(60)) if end.is_finite else end for end in (low, high))
    for share in (
        Rational(37, 79),
        *(s for k in (1, 3, 6) for s in (Rational(1, 9**k), 1 - Rational(1, 9**k))),
    ):
        if not (low.is_finite and high.is_finite):
            end, direction = (start, 1) if low.is_finite else (stop, -1)
            room = (abs(end) or 1) * share / (1 - share)
            point = end + direction * room
        else:
            point, room = start + share * (stop - start), min(share, 1 - share) * (stop - start)
        yield point.limit_denominator(int(30 / room) + 1)


def first_law_between(
    law: AnyLaw, fixed: Values, symbol: Symbol, low: Expr, high: Expr
) -> tuple[Values, AnyLaw] | None:
    for point in points_between(low, high):
        values = {**fixed, symbol: sympy.ceiling(point) if symbol.is_integer else point}
        if low < values[symbol] < high and (example := law_at(law, values)) is not None:
            return values, example
    return None


def representatives(law: AnyLaw, walls: Iterable[Expr]) -> list[tuple[Values, AnyLaw]]:
    """Return an example from each region in which no wall, and no symbol, vanishes.

    The regions are the open cells of a cylindrical decomposition: the walls are projected along
    one symbol after the other, and points are then chosen between them in the opposite order.
    """
    walls = [wall for wall in walls if wall.free_symbols]
    levels = []
    symbols = set(law.free_symbols)
    while symbols:
        # A symbol of low degree leaves the fewest and simplest walls to the others.
        symbol = min(symbols, key=lambda s: (_weight(walls, s), sympy.default_sort_key(s)))
        symbols.remove(symbol)
        levels.append((symbol, walls))
        walls = _projected(walls, symbol) if symbols else []
    found = []
    for example in _lifted(law, {}, levels):
        found.append(example)
        REGIONS.require(len(found), _FEWER_SYMBOLS)
    return found or [next(examples(law))]


def _weight(walls: Iterable[Expr], symbol: Symbol) -> tuple[int, int]:
    degrees = [int(factor.degrees()[0]) for factor, _ in _factors(walls, symbol)]
    return max(degrees, default=0), sum(degrees)


def _projected(walls: list[Expr], symbol: Symbol) -> list[Expr]:
    """Return walls for the other symbols, off which the zeros in this one keep their order."""
    shadows = [wall for wall in walls if not wall.has(symbol)]
    factors = list(_factors(walls, symbol))
    ring = Ring([g for _, source in factors for g in source.parameters], [symbol])
    polynomials = {str(p): p for p in (ring.convert(*pair) for pair in factors)}.values()
    moving = [p for p in polynomials if p.degrees()[0] > 0]
    WALLS.require(sum(int(p.total_degree()) for p in moving), _FEWER_SYMBOLS)
    parts = [coefficients_in(p, 0)[-1] for p in polynomials]
    parts += [p.discriminant(0) for p in moving if p.degrees()[0] > 1]
    parts += [first.resultant(second, 0) for first, second in combinations(moving, 2)]
    shadows += [ring.to_expr(factor) for part in parts for factor, _ in part.factor()[1]]
    return [shadow for shadow in dict.fromkeys(shadows) if shadow.free_symbols]


def _lifted(
    law: AnyLaw, fixed: Values, levels: list[tuple[Symbol, list[Expr]]]
) -> Iterator[tuple[Values, AnyLaw]]:
    symbol, walls = levels[-1]
    zeros = zeros_of([symbol, *(wall.xreplace(fixed) for wall in walls)], symbol)
    for low, high in pairwise([-sympy.oo, *zeros, sympy.oo]):
        if found := first_law_between(law, fixed, symbol, low, high):
            yield from _lifted(law, found[0], levels[:-1]) if levels[1:] else [found]
