"""Numeric examples of a law with symbols: one from each region that some walls cut out."""

import random
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import sympy
from flint import fmpq_mpoly
from sympy import Expr, Rational, Symbol

from symrm.errors import InputError, SizeLimitError, UnsupportedError
from symrm.exact.elimination import norm
from symrm.exact.rings import Ring
from symrm.exact.roots import in_order, irreducible_roots, univariate

if TYPE_CHECKING:
    from symrm.laws.law import Law

Values = dict[Symbol, Expr]


def law_at(law: "Law", values: Values) -> "Law | None":
    """Return the law at these values, or None if they are not allowed."""
    try:
        return law.subs(values)
    except SizeLimitError:
        raise
    except InputError:
        return None


def examples(law: "Law") -> Iterator[tuple[Values, "Law"]]:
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


def zeros_of(walls: Iterable[Expr], symbol: Symbol) -> list[Expr]:
    """Return, in order, all real points where functions of one symbol can change their sign."""
    zeros: set[Expr] = set()
    pending = [wall for wall in walls if wall.has(symbol)]
    while pending:
        wall = pending.pop()
        ring = Ring([wall], [symbol])
        parts: tuple[fmpq_mpoly, ...] = ring.fraction(wall)
        pending += [a for g in ring.parameters for a in g.args if a.has(symbol)]
        for product, plain in (norm(part, ring) for part in parts):
            for factor, _ in product.factor()[1]:
                used = zip(plain.generators[1:], factor.degrees()[1:], strict=True)
                if factor.degrees()[0] > 0 and not any(d > 0 and g.has(symbol) for g, d in used):
                    zeros.update(irreducible_roots(univariate(factor, plain))[0])
    return in_order(zeros)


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
    law: "Law", fixed: Values, symbol: Symbol, low: Expr, high: Expr
) -> tuple[Values, "Law"] | None:
    for point in points_between(low, high):
        values = {**fixed, symbol: sympy.ceiling(point) if symbol.is_integer else point}
        if low < values[symbol] < high and (example := law_at(law, values)) is not None:
            return values, example
    return None


def representatives(law: "Law", walls: Iterable[Expr]) -> list[tuple[Values, "Law"]]:
    """Return an example from each region in which no wall vanishes.

    With one symbol these are all the regions. With more they are those that lie on some lines,
    parallel to the axes, through a few points in general position.
    """
    walls = [wall for wall in walls if wall.free_symbols]
    symbols = sorted(law.free_symbols, key=sympy.default_sort_key)
    found: dict[object, tuple[Values, Law]] = {}
    for _, (base, example) in zip(
        range(1 if len(symbols) == 1 else 3), examples(law), strict=False
    ):
        # Equal signs do not make one region: a discriminant is positive on both sides of a bulk.
        candidates: list[tuple[object, tuple[Values, Law]]] = [(None, (base, example))]
        for symbol in symbols:
            fixed = {other: value for other, value in base.items() if other != symbol}
            zeros = zeros_of([symbol, *(wall.xreplace(fixed) for wall in walls)], symbol)
            for index, (low, high) in enumerate(pairwise([-sympy.oo, *zeros, sympy.oo])):
                if between := first_law_between(law, fixed, symbol, low, high):
                    candidates.append(((symbol, index), between))
        for place, (values, candidate) in candidates[len(candidates) > 1 :]:
            signs = tuple(sympy.sign(wall.xreplace(values).evalf()) for wall in (*symbols, *walls))
            found.setdefault((place, signs), (values, candidate))
    return list(found.values())
