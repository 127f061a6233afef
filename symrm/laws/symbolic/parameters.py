"""Edges, atoms and changes of shape of a law whose parameters are symbols.

The equation gives the candidates. Which of them belong to the law can change only across walls
in the space of parameters, so one numeric example in each region decides.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple

import sympy
from flint import fmpq_mpoly
from sympy import Expr, Symbol

from symrm.errors import InputError, NoEquationError, UnsupportedError
from symrm.exact.elimination import factors_with, substitute
from symrm.exact.rings import Ring, coefficients_in, factored
from symrm.exact.roots import in_radicals, irreducible_roots, quadratic_roots, univariate
from symrm.laws.base import LawBase
from symrm.laws.symbolic.branching import branches_over
from symrm.laws.symbolic.regions import (
    AnyLaw,
    Values,
    examples,
    first_law_between,
    representatives,
    zeros_of,
)
from symrm.spectra.curves.curve import Curve, residue_polynomial


class Transition(NamedTuple):
    """A parameter value, and the numbers of intervals and of atoms just below and above it."""

    value: Expr
    intervals: tuple[int, int]
    atoms: tuple[int, int]


def closed_roots(factor: fmpq_mpoly, ring: Ring, index: int = 0) -> list[Expr] | None:
    """Return the roots of an irreducible factor, or None if they have no short closed form.

    A factor without symbols gives its real roots only.
    """
    parts = coefficients_in(factor, index)
    used = (g for g, degree in zip(ring.generators, factor.degrees(), strict=True) if degree > 0)
    if len(parts) == 2:
        return [factored(-ring.to_expr(parts[0]) / ring.to_expr(parts[1]))]
    if not any(g.free_symbols for g in used if g != ring.generators[index]):
        return [in_radicals(root) for root in irreducible_roots(univariate(factor, ring, index))[0]]
    if len(parts) == 3:
        return [_as_square(root) for root in quadratic_roots(list(map(ring.to_expr, parts)))]
    if len(parts) == 5:
        # About its centre, a quartic may be a quadratic in the square.
        variable = ring.context.gen(index)
        shifted = substitute(factor, {index: (4 * parts[4] * variable - parts[3], 4 * parts[4])})
        centred = coefficients_in(shifted, index)
        if centred[1] == 0:
            common = centred[0].gcd(centred[2]).gcd(centred[4])
            squares = quadratic_roots([ring.to_expr(part / common) for part in centred[::2]])
            centre = factored(-ring.to_expr(parts[3]) / ring.to_expr(4 * parts[4]))
            return [centre + s * sympy.sqrt(square) for square in squares for s in (-1, 1)]
    return None


def _as_square(root: Expr) -> Expr:
    """Write γ + 2√γ + 1 as (√γ + 1)²."""
    radicals = [p for p in root.atoms(sympy.Pow) if p.exp == sympy.S.Half and p.base.is_Symbol]
    if len(radicals) != 1:
        return root
    dummy = sympy.Dummy(positive=True)
    product = factored(root.xreplace({radicals[0].base: dummy**2})).xreplace({dummy: radicals[0]})
    return min(product, root, key=sympy.count_ops)


def edge_factors(curve: Curve) -> list[fmpq_mpoly]:
    """Return the irreducible polynomials in z at whose roots a sheet can be singular."""
    return factors_with(curve.discriminant * curve.coefficients[-1], 0)


def _branching_factors(law: LawBase) -> list[fmpq_mpoly]:
    """Leave out the factors that only mark crossings of sheets, or atoms."""
    curve = law.curve
    odd = [f for f, power in curve.discriminant.factor()[1] if power % 2 and f.degrees()[0] > 0]
    others = [factor for factor in edge_factors(curve) if factor not in odd]
    if not others:
        return odd
    if law.free_symbols:
        # Whether sheets branch over a factor is the same for all values in general position. Which
        # of those points are edges is not.
        values, _ = next(examples(law))
        return odd + [factor for factor in others if branches_over(curve, factor, values)]
    edges = [e.evalf(60) for pair in law.exact_support() for e in pair if e.is_finite]

    def holds_an_edge(factor: fmpq_mpoly) -> bool:
        terms = sympy.Add.make_args(curve.ring.to_expr(factor))
        for edge in edges:
            found = [t.xreplace({curve.ring.generators[0]: edge}).evalf(60) for t in terms]
            if abs(sum(found)) <= 1e-50 * sum(map(abs, found)):
                return True
        return False

    return odd + [factor for factor in others if holds_an_edge(factor)]


def singular_factors(law: LawBase) -> list[fmpq_mpoly]:
    """Return the irreducible polynomials in z that have all edges and atoms among their roots."""
    branching, poles = _branching_factors(law), factors_with(law.curve.coefficients[-1], 0)
    return branching + [factor for factor in poles if factor not in branching]


def edge_polynomial(law: LawBase) -> Expr:
    ring = law.curve.ring
    variable = ring.generators[0]
    return sympy.Mul(*(sympy.collect(ring.to_expr(f), variable) for f in _branching_factors(law)))


def _walls(law: LawBase, branching: list[fmpq_mpoly]) -> list[Expr]:
    """Return polynomials in the parameters off which the edges keep their number and order."""
    curve = law.curve
    factors = branching + [f for f in factors_with(curve.coefficients[-1], 0) if f not in branching]
    walls = [coefficients_in(factor, 0)[-1] for factor in factors]
    walls += [factor.discriminant(0) for factor in factors if factor.degrees()[0] > 1]
    walls += [first.resultant(second, 0) for first, second in combinations(factors, 2)]
    walls.append(curve.discriminant * curve.coefficients[-1])
    parts = {str(f): f for wall in walls for f, _ in wall.factor()[1] if f.degrees()[0] == 0}
    return [curve.ring.to_expr(part) for part in parts.values()]


def _index_of(value: Expr, candidates: list[Expr], values: Values) -> int | None:
    """Return which candidate takes this value."""
    target = value.evalf(50)
    for index, found in enumerate(_evaluated(tuple(candidates), tuple(values.items()))):
        if found == target or (
            value.is_finite
            and found.is_finite
            and abs(found - target) <= 1e-40 * abs(target) + 1e-90
        ):
            return index
    return None


@lru_cache(maxsize=16)
def _evaluated(formulas: tuple[Expr, ...], values: tuple[tuple[Symbol, Expr], ...]) -> list[Expr]:
    # With fractions, SymPy would try to factor each radicand.
    floats = {symbol: value.evalf(240) for symbol, value in values}
    return [formula.xreplace(floats).evalf(50) for formula in formulas]


def support(law: LawBase) -> list[tuple[Expr, Expr]]:
    curve = law.curve
    if curve.degree == 1:
        return []
    candidates = [-sympy.oo, sympy.oo]
    factors = _branching_factors(law)
    for factor in factors:
        candidates += closed_roots(factor, curve.ring) or []
    shapes = set()
    for values, example in representatives(law, _walls(law, factors) if candidates[2:] else []):
        shape = tuple(
            _index_of(e, candidates, values) for pair in example.exact_support() for e in pair
        )
        shapes.add(shape)
        if None in shape or any(set(other) != set(shape) for other in shapes):
            break
    else:
        edges = [candidates[index] for index in shape if index is not None]
        if len(shapes) == 1:
            return list(zip(edges[::2], edges[1::2], strict=True))
        if len(edges) == 2:
            return [(sympy.Min(*edges, evaluate=False), sympy.Max(*edges, evaluate=False))]
    raise NoEquationError(
        f"The edges have no one closed form for all values of {_names(law)}. They are among the "
        f"real roots of edge_polynomial(), and transitions() says where their number changes; "
        f"or give the symbols values with subs()."
    )


def atoms_from_curve(law: LawBase) -> dict[Expr, Expr]:
    """Return the atoms; each mass is the largest of 0 and some residues of the equation."""
    curve = law.curve
    residues: dict[Expr, list[Expr]] = {}
    for place in factors_with(curve.coefficients[-1], 0):
        masses = [sympy.S.Zero]
        for factor in factors_with(residue_polynomial(curve.polynomial, place), 1):
            masses += [m for m in closed_roots(factor, curve.ring, 1) or [sympy.nan] if m != 0]
        if any(mass.is_positive is not False for mass in masses):
            positions = closed_roots(place, curve.ring)
            if positions is None or sympy.nan in masses:
                raise UnsupportedError(_no_atoms_message(law))
            residues.update(dict.fromkeys(positions, masses))
    if not residues:
        return {}
    walls = [
        a - b for masses in residues.values() for a, b in combinations([*masses, sympy.S.One], 2)
    ]
    examples = representatives(law, [*walls, *(a - b for a, b in combinations(residues, 2))])
    atoms = {}
    for position, masses in residues.items():
        taken = []
        for values, example in examples:
            found = [
                m for p, m in example.exact_atoms.items() if _index_of(p, [position], values) == 0
            ]
            taken.append(_index_of(found[0], masses, values) if found else 0)
        if (mass := _as_maximum(masses, taken, [values for values, _ in examples])) is None:
            raise UnsupportedError(_no_atoms_message(law))
        atoms[position] = mass if isinstance(mass, sympy.Max) else mass.expand()
    return atoms


def harmonic_mean(law: AnyLaw, at_example: Callable[[AnyLaw], Expr]) -> Expr:
    """Return 1/E[1/t] = 1/S(0) of a positive law, from 0 and the roots of its equation."""
    curve, candidates = law.curve, [sympy.S.Zero]
    for factor in factors_with(coefficients_in(curve.polynomial, 0)[0], 1):
        candidates += [factored(1 / s) for s in closed_roots(factor, curve.ring, 1) or () if s != 0]
    # The sheet on which S(0) lies can also change where an edge or an atom passes through 0.
    walls = [*_walls_at(law, 0), *(a - b for a, b in combinations(candidates, 2))]
    regions = representatives(law, walls)
    taken = [_index_of(at_example(example), candidates, values) for values, example in regions]
    points = [values for values, _ in regions]
    largest = _as_maximum(candidates, taken, points)
    # A Max has no value where one of its roots is complex.
    if largest is None or not all(
        x.is_real for values in points for x in _evaluated(_branches(largest), (*values.items(),))
    ):
        raise NoEquationError(
            f"The mean of 1/t has no one closed form for all values of {_names(law)}. Give them "
            f"values with subs()."
        )
    return largest


def tail_examples(law: AnyLaw) -> list[AnyLaw]:
    """Return an example from each region of the symbols in which the tails stay alike."""
    return [example for _, example in representatives(law, _walls_at(law, -1))]


def _walls_at(law: LawBase, end: int) -> list[Expr]:
    """Return where the law changes its shape, or an edge passes through 0 (end 0) or ∞ (end −1)."""
    passing = (coefficients_in(factor, 0)[end] for factor in edge_factors(law.curve))
    return [*map(law.curve.ring.to_expr, passing), *_walls(law, _branching_factors(law))]


def _branches(formula: Expr) -> tuple[Expr, ...]:
    return formula.args if isinstance(formula, sympy.Max) else ()


def _as_maximum(
    candidates: list[Expr], taken: list[int | None], regions: list[Values]
) -> Expr | None:
    """Return the Max of the candidates that are taken, if that is the one taken in each region."""
    used = [candidates[index] for index in sorted({index for index in taken if index is not None})]
    for index, values in zip(taken, regions, strict=True):
        largest = max(used, key=lambda each: sympy.re(each.xreplace(values).evalf(50)), default=0)
        if index is None or largest != candidates[index]:
            return None
    return sympy.Max(*(each.expand() for each in used)) if len(used) > 1 else used[0]


def _names(law: LawBase) -> str:
    return ", ".join(sorted(map(str, law.free_symbols)))


def _no_atoms_message(law: LawBase) -> str:
    return f"The atoms have no one closed form for all values of {_names(law)}. Give them values."


def transitions(law: LawBase) -> list[Transition]:
    if len(law.free_symbols) != 1:
        raise InputError(
            f"transitions needs exactly one symbol, but this has {_names(law) or 'none'}. "
            f"Give the others values with subs()."
        )
    (symbol,) = law.free_symbols
    curve = law.curve
    walls = _walls(law, _branching_factors(law))
    for place in factors_with(curve.coefficients[-1], 0):
        # A mass passes through 0 where the lowest coefficient of its polynomial vanishes.
        parts = coefficients_in(residue_polynomial(curve.polynomial, place), 1)
        walls.append(curve.ring.to_expr(next(part for part in parts if part != 0)))
    zeros = zeros_of([symbol, *walls], symbol)
    shapes = []
    for low, high in pairwise([-sympy.oo, *zeros, sympy.oo]):
        found = first_law_between(law, {}, symbol, low, high)
        shapes.append(found and (len(found[1].exact_support()), len(found[1].exact_atoms)))
    return [
        Transition(in_radicals(value), (below[0], above[0]), (below[1], above[1]))
        for value, (below, above) in zip(zeros, pairwise(shapes), strict=True)
        if below and above and below != above
    ]
