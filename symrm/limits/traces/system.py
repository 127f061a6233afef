"""The scalar equations of a trace."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count

import sympy
from sympy import Expr, Symbol

from symrm.dyson.equations.scalar_equations import ScalarEquations
from symrm.dyson.examples import Values, example_values
from symrm.errors import NoEquationError, SizeLimitError
from symrm.exact.budgets import Budget, work_left
from symrm.exact.printing.typesetting import scalar_latex
from symrm.exact.rings import coefficients_in
from symrm.limits.planner import Planner
from symrm.limits.positivity import inverses_are_resolvents
from symrm.limits.rewriting import holds
from symrm.limits.scaling import displayed
from symrm.limits.traces.equivalents import VALUE, equivalent_system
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
_LONGEST_PRINTED = 3_000  # nodes; a screenful
_LONGEST_SPLIT = 150  # nodes, past which partial fractions are slow
QUICK = 100_000  # the work of a budget that nobody waits for
# In those units: the work for equations, and for shorter ones, by whether they are wanted quickly.
_WORK, _SHORTENING_WORK = {True: 2, False: 20}, {True: 4, False: 10}
_NODES_PER_WORK = 200  # the longer equations are, the more work a search for shorter ones is worth
_SPARE_NODES, _SPARE_SHARE = 20, 1.2  # fewer unknowns are worth equations that much longer
_NODES_PER_TERM = 4  # at least, once a polynomial is written out


@lru_cache(maxsize=32)
def regular_pencil(matrix: Matrix) -> tuple[TracePencil, Values]:
    """Return values of the symbols at which the inverses exist, and a pencil that shows it."""
    if not holds(matrix, Inverse):
        example = next(example_values(matrix, 1), None) or dict.fromkeys(
            matrix.free_symbols, sympy.S.Half
        )
        return trace_pencil(matrix), example
    failure = UnboundedInverseError(f"No allowed values were found for {displayed(matrix)}.")
    for number, thorough in (_EXAMPLES, False), (_THOROUGH_EXAMPLES, True):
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


@dataclass(frozen=True, repr=False)
class FixedPointSystem:
    """A trace as a function `value` of `unknowns` that solve `equations`."""

    unknowns: tuple[Symbol, ...]
    equations: tuple[sympy.Eq, ...]
    value: Expr | None  # None if it is too long to write out

    def __repr__(self) -> str:
        value, *sides = (
            "(too long to write out)" if x is None or length(x) > _LONGEST_PRINTED else str(x)
            for x in (self.value, *(equation.rhs for equation in self.equations))
        )
        lines = (f"  {x.lhs} = {side}" for x, side in zip(self.equations, sides, strict=True))
        return "\n".join([f"{value}{', where' if self.equations else ''}", *lines])

    def _repr_latex_(self) -> str:
        lines = [r"\ldots" if x is None else scalar_latex(x) for x in (self.value, *self.equations)]
        lines[0] += r",\quad\text{where}" * bool(self.equations)
        return r"$\begin{gathered}" + r" \\ ".join(lines) + r"\end{gathered}$"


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


def fixed_points(
    matrix: Matrix, real_spectra: bool, planner: Planner, *, quickly: bool = False
) -> FixedPointSystem:
    """Return the equations of the trace of a rational limit expression.

    They are those with the fewest unknowns, unless a deterministic equivalent has far shorter ones.
    """
    if quickly and may_change(matrix):
        raise NoEquationError("It takes too long to tell if the equations hold for all values.")
    require_one_system(matrix, real_spectra, planner)
    budget, plain = Budget(QUICK * _WORK[quickly]), None
    with suppress(NoEquationError):
        plain = budget.attempt(partial(_from_equivalent, matrix))
    if plain is None:
        if (fewest := budget.attempt(partial(_with_fewest_unknowns, matrix))) is None:
            raise SizeLimitError("The formulas are too long. Numerical values do not need them.")
        return fewest
    room = _SPARE_NODES + _SPARE_SHARE * length(plain.value, *plain.equations)
    budget = Budget(min(room / _NODES_PER_WORK, _SHORTENING_WORK[quickly]) * QUICK)
    with suppress(NoEquationError):
        return budget.attempt(partial(_shorter_than, room, matrix)) or plain
    return plain


def _shorter_than(room: float, matrix: Matrix) -> FixedPointSystem | None:
    if solved_system(matrix).short_value().length < room / _NODES_PER_TERM:
        fewest = _with_fewest_unknowns(matrix)
        if fewest.value is not None and length(fewest.value, *fewest.equations) < room:
            return fewest
    return None


def _from_equivalent(matrix: Matrix) -> FixedPointSystem:
    sides, linear = equivalent_system(*regular_pencil(matrix))
    value = sides.pop(VALUE)
    own, others = _new_symbols("g", matrix), _new_symbols("h", matrix)
    names = {unknown: next(others if unknown in linear else own) for unknown in sides}
    return _named(names, sides.items(), value)


def _with_fewest_unknowns(matrix: Matrix) -> FixedPointSystem:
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
    return _named(names, equations, value)


def _new_symbols(stem: str, matrix: Matrix) -> Iterator[Symbol]:
    taken = {str(symbol) for symbol in matrix.free_symbols}
    return (Symbol(name) for k in count(1) if (name := f"{stem}{k}") not in taken)


def _named(
    names: Mapping[Symbol, Symbol], equations: Iterable[tuple[Symbol, Expr]], value: Expr | None
) -> FixedPointSystem:
    return FixedPointSystem(
        tuple(names.values()),
        tuple(sympy.Eq(names[u], side.xreplace(names), evaluate=False) for u, side in equations),
        None if value is None else value.xreplace(names),
    )


def _shortest(value: Expr, unknown: Symbol) -> Expr:
    """Try the form 1/(a + Σ b/(c + u)), which resolvents have."""
    if length(value) > _LONGEST_SPLIT:
        return value
    return min(value, 1 / sympy.apart(1 / value, unknown), key=sympy.count_ops)
