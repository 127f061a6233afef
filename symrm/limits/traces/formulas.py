"""Closed forms of traces, on the branch that the numerical solution lies on."""

from typing import cast

import sympy
from flint import acb, arb, fmpq_mpoly
from sympy import Expr

from symrm.dyson.equations.elimination import eliminate
from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.equations.witness import Witness
from symrm.dyson.examples import Values, example_values
from symrm.errors import AccuracyError
from symrm.exact.fields import Field, Quotient
from symrm.exact.numbers import to_fmpq
from symrm.exact.rings import coefficients_in
from symrm.exact.state import working_bits
from symrm.laws.law import Law
from symrm.laws.symbolic.regions import representatives
from symrm.limits.traces.pencils import UnboundedInverseError, solved_pencil
from symrm.matrices.expression import Matrix


def closed_form(system: ScalarEquations) -> Expr | None:
    """Return the value with square roots at most, or None if it takes more."""
    field, value, sample = system.field, system.value, system.example
    indices = {field.ring.index(u): u for u in system.unknowns}
    needed = [k for k in indices if max(value.top.degrees()[k], value.bottom.degrees()[k]) > 0]
    if not needed:
        return field.to_factored(field.quotient(value.top, value.bottom), sample)
    roots = {}
    for equation in system.equations.values():
        present = [k for k in indices if equation.degrees()[k] > 0]
        if len(present) == 1 and equation.degrees()[present[0]] == 2:
            roots[indices[present[0]]] = _root(equation, present[0], system, sample)
    if all(indices[k] in roots for k in needed):
        return _tidy(field.to_expr(value).xreplace(roots))
    # The degree of the value shows at the sample already, where elimination is quick.
    numbers = {
        field.ring.index(s): to_fmpq(x) for s, x in sample.items() if s in field.ring.generators
    }
    own = field.ring.gen(system.result) * value.bottom - value.top
    special = [p.subs(numbers) if numbers else p for p in (own, *system.equations.values())]
    if eliminate(special, indices, field, system.witness).degrees()[0] > 2:
        return None
    return _tidy(_root(system.eliminant(), 0, system, sample))


def _root(equation: fmpq_mpoly, index: int, system: ScalarEquations, sample: Values) -> Expr:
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
        wanted = system.witness.point[index]
        return min(roots, key=lambda root: abs(_value_at(root, sample, system.bits) - wanted).mid())


def _value_at(formula: Expr, sample: Values, bits: int) -> acb:
    field = Field([formula])
    return Witness(field, sample, {}, bits).value(field(formula))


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


def holds_elsewhere(formula: Expr, matrix: Matrix, system: ScalarEquations) -> bool:
    """Tell whether a formula for resolvents is right on each side of its singularities."""
    walls = [p.base for p in formula.atoms(sympy.Pow) if not (p.exp.is_Integer and p.exp > 0)]
    # A principal root also jumps where its argument crosses the negative axis.
    walls += [sympy.expand(wall).coeff(sympy.I) for wall in walls]
    regions = (values for values, _ in representatives(cast(Law, matrix), walls))
    positive = (x for x in regions if all(v > 0 or s.is_nonpositive for s, v in x.items()))
    for sample in [*positive, *example_values(matrix, 4)]:
        try:
            if sample != system.example and not _holds_at(formula, matrix, system, sample):
                return False
        except UnboundedInverseError:
            continue
        except AccuracyError:
            return False
    return True


def _holds_at(formula: Expr, matrix: Matrix, system: ScalarEquations, sample: Values) -> bool:
    solved_pencil(matrix, sample, 96)
    witness = system.witness_at(sample, 96)
    with working_bits(96):
        wanted = witness.value(system.value)
        miss = abs(_value_at(formula, sample, 96) - wanted)
        return system.fits(witness) and not miss > abs(wanted) * arb(2) ** -40
