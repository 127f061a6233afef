"""Outliers as formulas in symbols, each with the condition under which it is one.

A root of the equation is an outlier or not throughout each region in which it meets no edge and no
atom. So one numeric example in each region decides.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple, NoReturn

import sympy
from sympy import Expr, Symbol
from sympy.logic.boolalg import Boolean

from symrm.errors import InputError, UnsupportedError
from symrm.exact.elimination import factors_with
from symrm.exact.formulas.opaque import Call
from symrm.exact.numbers import sign
from symrm.exact.rings import Ring, coefficients_in
from symrm.exact.symbols import z
from symrm.laws.symbolic.parameters import closed_roots, singular_factors
from symrm.laws.symbolic.regions import Values, representatives
from symrm.limits.positivity import has_ridge
from symrm.limits.vectors.outliers.gaps import gaps
from symrm.limits.vectors.outliers.perturbation import POINT, Perturbation
from symrm.limits.vectors.outliers.search import (
    THRESHOLD_DIGITS,
    Crossing,
    crossings,
    float_thresholds,
)
from symrm.matrices.expression import Inverse, walk

_DIGITS, _SAME = 40, 1e-25  # of the numbers by which a formula is matched with an example
_SHORT_WALL = 24  # a degree; past it, the repeated factors over a number field take seconds


class Example(NamedTuple):
    """Values of the symbols, and the position of an outlier there."""

    values: tuple[tuple[Symbol, Expr], ...]
    position: Expr


class Branch(NamedTuple):
    """An outlier as a formula, where it is one, and the `examples` at which it was found."""

    position: Expr
    multiplicity: int
    condition: Boolean
    examples: tuple[Example, ...]


def branches(perturbation: Perturbation, equation: Expr | None) -> list[Branch]:
    """Return the outliers for all values of the symbols."""
    matrices = [
        perturbation.bulk,
        *(x.word for x in perturbation.directions if not isinstance(x, int)),
    ]
    inverses = (x for x in walk(*matrices) if isinstance(x, Inverse))
    if not all(has_ridge(x.matrix) for x in inverses if x.free_symbols):
        _refuse(perturbation, "an inverse that may not exist for all values")
    law, symbols = perturbation.law, tuple(sympy.ordered(perturbation.free_symbols))
    shown: dict[Expr, Expr] = {}
    has_one_strength = len(symbols) == 1 and not any(x.free_symbols for x in matrices)
    exact = None
    if equation is not None:
        edges = [law.curve.ring.to_expr(x).xreplace({z: POINT}) for x in singular_factors(law)]
        exact = _formulas_and_walls(equation, edges)
    if exact and not (
        has_one_strength and any(_degree_over_radicals(x) > _SHORT_WALL for x in exact[1])
    ):
        formulas, walls = exact[0], list(map(_without_repeated_roots, exact[1]))
    elif has_one_strength:
        thresholds = float_thresholds(perturbation)
        formulas, walls = [], [symbols[0] - x for x in thresholds]
        shown = {x: x.evalf(THRESHOLD_DIGITS) for x in thresholds if x}
    else:
        _refuse(perturbation, "no short equation in terms")
    powers = perturbation.coefficients.atoms(sympy.Pow)
    walls += [x.base for x in sympy.ordered(powers) if x.base.free_symbols and not _is_plain(x.exp)]
    margins = _margins([*walls, *symbols], set(symbols) - perturbation.bulk.free_symbols)
    subject: Any = perturbation  # it takes values as a law does
    regions = representatives(subject, [*walls, *margins])
    found: dict[tuple[Expr, int], dict[int, Example]] = {}
    for k, (values, own) in enumerate(regions):
        for place, (x, multiplicity) in _by_place(own, equation).items():
            closed = (f for f in formulas if _is_same(value_of(f, values), value_of(x, {})))
            at = (*map(sympy.Integer, place), *symbols)
            formula = next(closed, Call.of(_outlier, perturbation, equation, at=at))
            found.setdefault((formula, multiplicity), {})[k] = Example(own.values, x)
    signs = [[_sign(margin, values) for margin in margins] for values, _ in regions]
    conditions = (_condition(perturbation, margins, signs, list(own)) for own in found.values())
    return [
        Branch(*key, x.xreplace(shown), tuple(own.values()))
        for (key, own), x in zip(found.items(), conditions, strict=True)
    ]


def _by_place(example: Perturbation, equation: Expr | None) -> dict[tuple[int, int], Crossing]:
    """Number the outliers by their gap and their rank in it, from the outside inwards."""
    if not example.is_defined():
        return {}
    every = crossings(example, equation)
    found: dict[tuple[int, int], Crossing] = {}
    for k, gap in enumerate(reversed(gaps(example.law))):
        inside = [x for x in every if gap.holds(x.position)]
        number, inside = (k, inside[::-1]) if gap.left.is_finite else (-1, inside)
        found |= {(number, rank): x for rank, x in enumerate(inside)}
    return found


def _outlier(
    perturbation: Perturbation, equation: Expr | None, gap: Expr, rank: Expr, *at: Expr
) -> Expr:
    """Stands for a position without a closed form, until the symbols have values."""
    values = dict(zip(sympy.ordered(perturbation.free_symbols), at, strict=True))
    found = _by_place(perturbation.subs(values), equation).get((int(gap), int(rank)))
    if found is None:
        raise InputError(
            f"At {values} the outlier meets another one or the bulk. Put the values in the matrix."
        )
    return found.position


def value_of(formula: Expr, values: Values) -> Expr:
    """With fractions, SymPy would try to factor each radicand."""
    return formula.xreplace({s: x.evalf(2 * _DIGITS) for s, x in values.items()}).evalf(_DIGITS)


def _is_same(first: Expr, second: Expr) -> bool:
    return bool(first.is_finite and abs(first - second) <= _SAME * abs(second) + _SAME**2)


def _is_plain(exponent: Expr) -> bool:
    return bool(exponent.is_Integer and exponent > 0)


def _formulas_and_walls(equation: Expr, edges: list[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Return the roots with a closed form, and where roots and edges can meet or escape."""
    ring = Ring([equation, *edges], [POINT])
    ends = [ring.fraction(edge)[0] for edge in edges]
    whole = ring.fraction(equation)[0]
    factors = [x for x in factors_with(whole, 0) if all(x.resultant(end, 0) != 0 for end in ends)]
    walls = [coefficients_in(x, 0)[-1] for x in (whole, *ends)]
    walls += [x.discriminant(0) for x in (*factors, *ends) if x.degrees()[0] > 1]
    closed = [closed_roots(factor, ring) for factor in factors]
    # Roots without a closed form are told apart by their order.
    pairs = [*product(factors, ends), *combinations(ends, 2)]
    pairs += combinations(factors, 2) if None in closed else ()
    walls += [a.resultant(b, 0) for a, b in pairs]
    distinct = {ring.to_expr(x): None for wall in walls for x, _ in wall.factor()[1]}
    formulas = [root for roots in closed for root in roots or ()]
    return formulas, [wall for wall in distinct if wall.free_symbols]


def _degree_over_radicals(wall: Expr) -> int:
    """Return the degree of a polynomial in one symbol that holds radicals, and else 0."""
    has_radical = any(x.is_number for x in wall.atoms(sympy.Pow))
    is_plain = len(wall.free_symbols) == 1 and wall.is_polynomial(*wall.free_symbols)
    return int(sympy.degree(wall, *wall.free_symbols)) if has_radical and is_plain else 0


def _without_repeated_roots(wall: Expr) -> Expr:
    """A wall was factored with each radical as a letter, which hides factors that are squares."""
    if not 1 < _degree_over_radicals(wall) <= _SHORT_WALL:
        return wall
    return sympy.sqf_part(wall, *wall.free_symbols, extension=True)


def _margins(walls: Iterable[Expr], strengths: set[Symbol]) -> list[Expr]:
    """Solve each wall for a strength where that is short: θ² − γ gives θ − √γ and θ + √γ.

    Those that a condition is best without come first.
    """
    found: list[Expr] = []
    for wall in walls:
        symbol = next(sympy.ordered(wall.free_symbols & strengths or wall.free_symbols))
        ring = Ring([wall], [symbol])
        if any(x.has(symbol) for x in ring.parameters):
            found.append(wall)
            continue
        for factor in factors_with(ring.fraction(wall)[0], 0):
            roots = closed_roots(factor, ring)
            real = [x for x in roots or () if x.is_real is not False]
            is_solved = roots is not None and all(x.is_real for x in real)
            found += [symbol - x for x in real] if is_solved else [ring.to_expr(factor)]
            found += [ring.to_expr(coefficients_in(factor, 0)[-1])]
    distinct = [x for x in dict.fromkeys(found) if not (x.is_number or sign(x))]
    return sorted(distinct, key=lambda x: (bool(x.free_symbols & strengths), -sympy.count_ops(x)))


def _sign(margin: Expr, values: Values) -> int:
    value = value_of(margin, values)
    return int(sympy.sign(value)) if value.is_real else 0


def _condition(
    perturbation: Perturbation, margins: list[Expr], signs: list[list[int]], own: Sequence[int]
) -> Boolean:
    """Return a short condition on the signs of the margins that holds in just these regions."""
    others = [row for k, row in enumerate(signs) if k not in own]

    def holds(case: dict[int, int], row: list[int]) -> bool:
        return all(row[place] == side for place, side in case.items())

    cases: list[dict[int, int]] = []
    for k in own:
        case = {place: side for place, side in enumerate(signs[k]) if side}
        if any(holds(case, row) for row in others):
            _refuse(perturbation, "no short condition in terms")
        for place in list(case):
            fewer = {x: side for x, side in case.items() if x != place}
            case = case if any(holds(fewer, row) for row in others) else fewer
        cases.append(case)
    for case in list(cases):
        rest = [x for x in cases if x is not case]
        if all(any(holds(x, signs[k]) for x in rest) for k in own):
            cases = rest
    return sympy.Or(*(sympy.And(*(_beyond(margins[k], s) for k, s in x.items())) for x in cases))


def _beyond(margin: Expr, side: int) -> Boolean:
    """Write θ − 1 > 0 as θ > 1."""
    alone = (x for x in sympy.Add.make_args(margin) if x.is_Symbol and not (margin - x).has(x))
    symbol = next(alone, margin)
    return symbol > symbol - margin if side > 0 else symbol < symbol - margin


def _refuse(perturbation: Perturbation, reason: str) -> NoReturn:
    names = ", ".join(sorted(map(str, perturbation.free_symbols)))
    raise UnsupportedError(
        f"Outliers with symbols need formulas, but those beside the bulk {perturbation.bulk} have "
        f"{reason} of {names}. Give values with .subs first."
    )
