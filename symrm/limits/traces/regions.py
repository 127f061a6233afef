"""The regions of its symbols in which a trace is one analytic function.

Equations and closed forms are found at one example. The trace continues from there until the
spectrum of something inverted passes 0, and need not be the same function beyond: for two free
reflections, tr A(A + aB)⁻¹ is 1 for a < 1 and 0 for a > 1. So an example of each region is tested.
"""

from collections.abc import Callable, Iterable
from typing import cast

from flint import acb, arb
from sympy import Expr, Symbol

from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.examples import Values
from symrm.errors import AccuracyError
from symrm.exact.budgets import WITHIN_LIMITS
from symrm.exact.rings import coefficients_in
from symrm.exact.state import working_bits
from symrm.laws.law import Law
from symrm.laws.symbolic.parameters import singular_factors
from symrm.laws.symbolic.regions import representatives
from symrm.limits.planner import LIMIT_LAW, Planner
from symrm.limits.positivity import inverses_are_resolvents, inverses_have_ridges
from symrm.limits.rewriting import split_constant, split_terms
from symrm.limits.traces.domain import is_invertible
from symrm.limits.traces.numbers import evaluate
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.matrices.expression import Inverse, Matrix, Sum, walk

BITS = 96  # of the values that are compared
_AGREEING_BITS = 40  # the rest of those may be lost to cancellation in a formula


def may_change(matrix: Matrix, *, real_spectra: bool = True) -> list[Matrix]:
    """Return what is inverted, if its form does not show that one equation serves throughout.

    With `real_spectra`, each inverse is known to be a resolvent.
    """
    inverses = (x for x in walk(matrix) if isinstance(x, Inverse) and x.free_symbols)
    return [
        x.matrix
        for x in inverses
        if not ((real_spectra or inverses_are_resolvents(x)) and _has_one_equation(x.matrix))
    ]


def _has_one_equation(matrix: Matrix) -> bool:
    constant, rest = split_constant(matrix)
    # A resolvent is one algebraic function of a shift that can move alone, in all its gaps.
    if constant.free_symbols - rest.free_symbols or is_invertible(matrix) is not None:
        return True
    # Positive terms with positive weights are invertible in one region.
    terms = split_terms(matrix)[1]
    hidden = any(isinstance(x, Sum) and x.free_symbols for x in walk(*terms))
    return inverses_have_ridges(matrix.inv()) or (
        not hidden and all(inverses_have_ridges((term + 1).inv()) for term in terms)
    )


def one_from_each_region(
    matrix: Matrix, inverted: list[Matrix], planner: Planner, walls: Iterable[Expr] = ()
) -> list[dict[Symbol, Expr]] | None:
    """Return examples of the symbols, or None if the regions are out of reach."""
    walls = list(walls)
    for part in inverted:
        plan = planner.plan(LIMIT_LAW, part) or planner.plan(LIMIT_LAW, part * part.H)
        if plan is None or not (law := plan.answer).has_quick_curve:
            return None
        # These vanish where an edge or an atom is at z = 0.
        walls += [law.curve.ring.to_expr(coefficients_in(f, 0)[0]) for f in singular_factors(law)]
    regions = WITHIN_LIMITS.attempt(lambda: representatives(cast(Law, matrix), walls))
    return None if regions is None else [example for example, _ in regions]


def holds_in_each_region(
    matrix: Matrix,
    system: ScalarEquations,
    planner: Planner,
    formula: Callable[[Values], acb] | None = None,
    walls: Iterable[Expr] = (),
) -> bool:
    """Tell whether the equations of a trace, and a formula with these `walls`, hold throughout.

    Where they have unknowns, they are offered for positive values alone.
    """
    if (examples := one_from_each_region(matrix, may_change(matrix), planner, walls)) is None:
        return False
    for example in examples:
        if system.unknowns and not all(x > 0 or s.is_nonpositive for s, x in example.items()):
            continue
        try:
            wanted = evaluate(matrix, example, BITS)
            witness = system.witness_at(example, BITS)
        except UnboundedInverseError:
            continue
        except AccuracyError:
            return False
        with working_bits(BITS):
            values = [witness.value(system.value), *([formula(example)] if formula else [])]
            allowed = (arb(1) if wanted.is_zero() else abs(wanted)) * arb(2) ** -_AGREEING_BITS
            if not system.fits(witness) or any(abs(value - wanted) > allowed for value in values):
                return False
    return True
