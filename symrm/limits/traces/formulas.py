"""Closed forms of traces, on the branch that the numerical solution lies on."""

import sympy
from flint import acb, fmpq_mpoly
from sympy import Expr

from symrm.dyson.equations.elimination import eliminate
from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.equations.witness import Witness
from symrm.dyson.examples import Values
from symrm.exact.fields import Field, Quotient
from symrm.exact.numbers import to_fmpq
from symrm.exact.rings import coefficients_in
from symrm.exact.state import working_bits
from symrm.limits.planner import Planner
from symrm.limits.traces.regions import BITS, holds_in_each_region
from symrm.matrices.expression import Matrix


def closed_form(system: ScalarEquations) -> Expr | None:
    """Return the value with square roots at most, or None if it takes more."""
    field, value, example = system.field, system.value, system.example
    indices = {field.ring.index(u): u for u in system.unknowns}
    needed = [k for k in indices if max(value.top.degrees()[k], value.bottom.degrees()[k]) > 0]
    if not needed:
        return field.to_factored(field.quotient(value.top, value.bottom), example)
    roots = {}
    for equation in system.equations.values():
        present = [k for k in indices if equation.degrees()[k] > 0]
        if len(present) == 1 and equation.degrees()[present[0]] == 2:
            roots[indices[present[0]]] = _root(equation, present[0], system)
    if all(indices[k] in roots for k in needed):
        return _tidy(field.to_expr(value).xreplace(roots))
    # The degree of the value shows at the example already, where elimination is quick.
    numbers = {
        field.ring.index(s): to_fmpq(x) for s, x in example.items() if s in field.ring.generators
    }
    own = field.ring.gen(system.result) * value.bottom - value.top
    special = [p.subs(numbers) if numbers else p for p in (own, *system.equations.values())]
    if eliminate(special, indices, field, system.witness).degrees()[0] > 2:
        return None
    return _tidy(_root(system.eliminant(), 0, system))


def _root(equation: fmpq_mpoly, index: int, system: ScalarEquations) -> Expr:
    """Return the root of a linear or quadratic equation that the system's solution is."""
    ring, parts = system.field.ring, coefficients_in(equation, index)
    if len(parts) == 2:
        return -ring.to_expr(parts[0]) / ring.to_expr(parts[1])
    content, factors = system.field.reduced(parts[1] ** 2 - 4 * parts[0] * parts[2]).factor()
    number = sympy.Rational(int(content.p), int(content.q))
    outside = sympy.Mul(*(ring.to_expr(f) ** int(power // 2) for f, power in factors))
    inside = sympy.Mul(*(ring.to_expr(f) for f, power in factors if power % 2))
    radical = outside * sympy.sqrt(abs(number)) * sympy.sqrt(sympy.sign(number) * inside)
    roots = [(s * radical - ring.to_expr(parts[1])) / (2 * ring.to_expr(parts[2])) for s in (1, -1)]
    with working_bits(system.bits):
        wanted, example = system.witness.point[index], system.example
        return min(roots, key=lambda x: abs(_value_at(x, example, system.bits) - wanted).mid())


def _value_at(formula: Expr, example: Values, bits: int) -> acb:
    field = Field([formula])
    return Witness(field, example, {}, bits).value(field(formula))


def _tidy(value: Expr) -> Expr:
    """Write a value as a sum of square roots, each times a factored rational function."""
    field = Field([value])
    element = field(value)
    if not isinstance(element, Quotient):
        return field.to_expr(element)
    terms = [(sympy.S.One, element.top)]
    for index, generator in enumerate(field.ring.variables):
        split = ((root, enumerate(coefficients_in(top, index))) for root, top in terms)
        terms = [(root * generator**k, part) for root, parts in split for k, part in parts if part]
    return sympy.Add(
        *(root * field.to_factored(field.quotient(top, element.bottom)) for root, top in terms)
    )


def holds_elsewhere(
    formula: Expr, matrix: Matrix, system: ScalarEquations, planner: Planner
) -> bool:
    """Tell whether a formula for resolvents is right on each side of its singularities too."""
    walls = [p.base for p in formula.atoms(sympy.Pow) if not (p.exp.is_Integer and p.exp > 0)]
    # A principal root also jumps where its argument crosses the negative axis.
    walls += [sympy.expand(wall).coeff(sympy.I) for wall in walls]
    return holds_in_each_region(
        matrix, system, planner, lambda example: _value_at(formula, example, BITS), walls
    )
