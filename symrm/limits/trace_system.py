"""The scalar equations of a trace, and its value to any precision."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sympy
from sympy import Expr, Symbol

from symrm.errors import NoEquationError, SizeLimitError, SymrmError
from symrm.exact.rings import coefficients_in
from symrm.exact.size_limits import LIMITS
from symrm.exact.typesetting import scalar_latex
from symrm.limits.charts import Chart, UnboundedInverseError, plain_chart, solved_chart
from symrm.limits.positivity import inverses_are_resolvents
from symrm.limits.rewriting import holds
from symrm.limits.scalar_system import ScalarSystem
from symrm.limits.scaling import displayed
from symrm.limits.witness import (
    Sample,
    samples,
)
from symrm.matrices.expression import Inverse, Matrix

_SAMPLES = 24


def solved_system(matrix: Matrix) -> tuple[ScalarSystem, Sample]:
    """Return the scalar equations of a trace, at the first sample where its inverses exist."""
    found = _outcome(matrix, tuple(limit.value for limit in LIMITS.values()))
    if isinstance(found, SymrmError):
        raise type(found)(*found.args)
    return found


@lru_cache(maxsize=16)
def _outcome(matrix: Matrix, limits: tuple[float, ...]) -> tuple[ScalarSystem, Sample] | SymrmError:
    """A refusal can cost as much as a system, so it is kept too, while the limits stay the same."""
    try:
        return _find_system(matrix)
    except (SizeLimitError, NoEquationError) as error:
        return error.with_traceback(None)


def _find_system(matrix: Matrix) -> tuple[ScalarSystem, Sample]:
    chart, sample = regular_chart(matrix)
    return ScalarSystem(chart.cores, chart.target, sample), sample


@lru_cache(maxsize=32)
def regular_chart(matrix: Matrix) -> tuple[Chart, Sample]:
    """Return a sample of the symbols at which the inverses exist, and the chart that shows it."""
    if not holds(matrix, Inverse):
        sample = next(samples(matrix, 1), None) or dict.fromkeys(matrix.free_symbols, sympy.S.Half)
        return plain_chart(matrix), sample
    failure = UnboundedInverseError(f"No allowed values were found for {displayed(matrix)}.")
    for sample in samples(matrix, _SAMPLES):
        try:
            return solved_chart(matrix, sample, 53)[0], sample
        except UnboundedInverseError as error:
            failure = error
    raise failure


@dataclass(frozen=True, repr=False)
class FixedPointSystem:
    """A trace as a rational function `value` of `unknowns` that solve `equations`."""

    unknowns: tuple[Symbol, ...]
    equations: tuple[sympy.Eq, ...]
    value: Expr | None  # None if it is too long to write out

    def __repr__(self) -> str:
        lines = (f"  {equation.lhs} = {equation.rhs}" for equation in self.equations)
        value = "(too long to write out)" if self.value is None else self.value
        return "\n".join([f"{value}{', where' if self.equations else ''}", *lines])

    def _repr_latex_(self) -> str:
        lines = [r"\ldots" if x is None else scalar_latex(x) for x in (self.value, *self.equations)]
        lines[0] += r",\quad\text{where}" * bool(self.equations)
        return r"$\begin{gathered}" + r" \\ ".join(lines) + r"\end{gathered}$"


def fixed_points(matrix: Matrix) -> FixedPointSystem:
    """Return the reduced equations of the trace of a rational limit expression."""
    if not inverses_are_resolvents(matrix):
        raise NoEquationError(
            f"The equations of {displayed(matrix)} can change with the values of its symbols, "
            f"since it inverts a matrix whose spectrum is not real. Give them values first."
        )
    system = solved_system(matrix)[0]
    field, names = system.field, system.display_names()
    spare = [u for u in system.unknowns if u not in system.definitions]
    equations = []
    for owner, polynomial in system.equations.items():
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
    value = None
    with suppress(SizeLimitError):
        value = field.to_factored(system.short_value()).xreplace(names)
    return FixedPointSystem(
        tuple(names.values()),
        tuple(sympy.Eq(names[u], side.xreplace(names), evaluate=False) for u, side in equations),
        value,
    )


def _shortest(value: Expr, unknown: Symbol) -> Expr:
    """Try the form 1/(a + Σ b/(c + u)), which resolvents have."""
    if sympy.count_ops(value) > 150:
        return value
    return min(value, 1 / sympy.apart(1 / value, unknown), key=sympy.count_ops)
