"""The scalar equations of a trace."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import count

import sympy
from sympy import Expr, Symbol

from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.examples import Values, example_values
from symrm.errors import NoEquationError, SizeLimitError
from symrm.exact.budgets import Budget, work_left
from symrm.exact.rings import coefficients_in
from symrm.limits.planner import Planner
from symrm.limits.positivity import inverses_are_resolvents
from symrm.limits.rewriting import holds
from symrm.limits.scaling import displayed
from symrm.limits.traces.pencils import (
    TracePencil,
    UnboundedInverseError,
    solved_pencil,
    trace_pencil,
)
from symrm.limits.traces.regions import holds_in_each_region, may_change
from symrm.matrices.expression import Inverse, Matrix

_EXAMPLES, _THOROUGH_EXAMPLES = 24, 6  # an inverse may exist only for few values of the symbols
_FLOAT_BITS = 53  # existence needs no more
_LONGEST_SPLIT = 150  # nodes, past which partial fractions are slow
QUICK = 100_000  # the work of a budget that nobody waits for
_WORK = 20  # times as much is spent on equations that are asked for


@lru_cache(maxsize=32)
def regular_pencil(matrix: Matrix) -> tuple[TracePencil, Values]:
    """Return values of the symbols at which the inverses exist, and a pencil that shows it."""
    if not holds(matrix, Inverse):
        example = next(example_values(matrix, 1), None) or dict.fromkeys(
            matrix.free_symbols, sympy.S.Half
        )
        return trace_pencil(matrix), example
    failure = UnboundedInverseError(f"No allowed values were found for {displayed(matrix)}.")
    rounds = (_EXAMPLES, False), (_THOROUGH_EXAMPLES, True)
    for number, thorough in rounds if matrix.free_symbols else rounds[1:]:
        for example in example_values(matrix, number):
            try:
                return solved_pencil(matrix, example, _FLOAT_BITS, thorough=thorough)[0], example
            except UnboundedInverseError as error:
                failure = error
    raise failure


def new_system(matrix: Matrix) -> ScalarEquations:
    """Return the fewest polynomial equations of a trace, on the branch of its regular example."""
    unfolded, example = regular_pencil(matrix)
    return unfolded.problem.scalar_equations(unfolded.target, example)


#: The same, remembered. Not for a budget that decides a result's type: old work would be free.
solved_system = lru_cache(maxsize=16)(new_system)


def length(*parts: Expr) -> int:
    """Return the number of nodes in some expressions."""
    return sum(1 + length(*part.args) for part in parts)


def require_one_system(matrix: Matrix, real_spectra: bool, planner: Planner) -> None:
    """Refuse equations that would hold only for some values of the symbols.

    With `real_spectra`, each inverse is known to be a resolvent.
    """
    if not real_spectra and not inverses_are_resolvents(matrix):
        reason = "it inverts a matrix whose spectrum is not real"
    elif may_change(matrix) and not holds_in_each_region(matrix, solved_system(matrix), planner):
        reason = "they can move 0 into another gap of the spectrum"
    else:
        return
    raise NoEquationError(
        f"The equations of {displayed(matrix)} can change with the values of its symbols, since "
        f"{reason}. Give them values first."
    )


def polynomial_equations(
    matrix: Matrix, real_spectra: bool, planner: Planner
) -> tuple[dict[Symbol, Expr], Expr | None]:
    """Return what each unknown of a rational limit expression equals, and its trace.

    The trace is None if it is too long to write out.
    """
    require_one_system(matrix, real_spectra, planner)
    if (found := Budget(QUICK * _WORK).attempt(partial(_with_fewest_unknowns, matrix))) is None:
        raise SizeLimitError("The formulas are too long. Numerical values do not need them.")
    return found


def _with_fewest_unknowns(matrix: Matrix) -> tuple[dict[Symbol, Expr], Expr | None]:
    system = solved_system(matrix)
    field = system.field
    polynomials = system.independent()
    spare = [u for u in system.unknowns if u not in system.definitions or u not in polynomials]
    equations = []
    for owner, polynomial in polynomials.items():
        if owner in system.definitions and system.definitions[owner] - field(owner):
            equations.append(
                (owner, _shortest(field.to_factored(system.definitions[owner]), owner))
            )
            continue
        # u·q(u) + p = 0 is u = -p/q(u).
        present = (
            u for u in [*spare, *system.unknowns] if polynomial.degrees()[field.ring.index(u)] > 0
        )
        unknown = next(present)
        spare = [u for u in spare if u != unknown]
        constant = coefficients_in(polynomial, field.ring.index(unknown))[0]
        slope = (polynomial - constant) / field.ring.gen(unknown)
        equations.append((unknown, field.to_factored(field.quotient(-constant, slope))))
    value = Budget(work_left()).attempt(lambda: field.to_factored(system.short_value()))
    names = dict(zip(system.unknowns, _new_symbols("g", matrix), strict=False))
    sides = {names[unknown]: side.xreplace(names) for unknown, side in equations}
    return sides, None if value is None else value.xreplace(names)


def _new_symbols(stem: str, matrix: Matrix) -> Iterator[Symbol]:
    taken = {str(symbol) for symbol in matrix.free_symbols}
    return (Symbol(name) for k in count(1) if (name := f"{stem}{k}") not in taken)


def _shortest(value: Expr, unknown: Symbol) -> Expr:
    """Try the form 1/(a + Σ b/(c + u)), which resolvents have."""
    if length(value) > _LONGEST_SPLIT:
        return value
    return min(value, 1 / sympy.apart(1 / value, unknown), key=sympy.count_ops)
