"""The scalar equations of a trace, and its value to any precision."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sympy
from sympy import Expr, Symbol

from symrm.errors import AccuracyError, NoEquationError, SizeLimitError, SymrmError
from symrm.exact.rings import coefficients_in
from symrm.exact.size_limits import LIMITS
from symrm.exact.typesetting import scalar_latex
from symrm.limits.elimination import for_numbers
from symrm.limits.letters import plain_pencil
from symrm.limits.pencil import Entries, Pencil
from symrm.limits.positivity import inverses_are_resolvents
from symrm.limits.rewriting import holds
from symrm.limits.scalar_system import ScalarSystem
from symrm.limits.scaling import displayed
from symrm.limits.witness import (
    Sample,
    samples,
)
from symrm.matrices.expression import Inverse, Matrix, walk

_SAMPLES = 24


class UnboundedInverseError(AccuracyError):
    """The Dyson equation of an inverse has no regular solution, at any sample of the symbols."""


def unfolded(matrix: Matrix) -> tuple[Pencil, Entries]:
    """Return a pencil with the matrix in a corner of its inverse, and the weights of its trace."""
    pencil = plain_pencil(matrix)
    size, outputs = pencil.size, range(pencil.outputs)

    def moved(entries: Entries) -> dict[tuple[int, int], Expr]:
        return {(i, size + j if j in outputs else j): value for (i, j), value in entries.items()}

    ones = {(k, k): sympy.S.One for i in outputs for k in (i, size + i)}
    letters = {letter: moved(entries) for letter, entries in pencil.coefficients.items()}
    for letter, entries in letters.items():
        # The Dyson equation sees X and X* in pairs, so √3·X and √3·X* can be X and 3·X*.
        factors = sympy.Mul.make_args(next(iter(entries.values())))
        root = sympy.Mul(*(x for x in factors if x.is_Pow and not x.exp.is_Integer))
        if letter.starred and letter.adjoint in letters and root != 1:
            for own, factor in ((entries, 1 / root), (letters[letter.adjoint], root)):
                own.update({position: value * factor for position, value in own.items()})
    sizes = pencil.sizes + pencil.sizes[: pencil.outputs]
    target = {(i, size + i): -weight for i, weight in enumerate(pencil.weights)}
    return Pencil(sizes, 0, {**moved(pencil.constant), **ones}, letters), target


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
    pencil, target = unfolded(matrix)
    if not holds(matrix, Inverse):
        sample = next(samples(matrix, 1), None) or dict.fromkeys(matrix.free_symbols, sympy.S.Half)
        return ScalarSystem(pencil, target, sample), sample
    reason = "0 lies in the spectrum of what is inverted."
    for sample in regular_samples(matrix, samples(matrix, _SAMPLES)):
        try:
            with for_numbers(bool(sample)):
                return ScalarSystem(pencil, target, sample), sample
        except AccuracyError as error:
            reason = str(error)
    raise UnboundedInverseError(f"An inverse in {displayed(matrix)} was not found. {reason}")


def regular_samples(matrix: Matrix, candidates: Iterable[Sample]) -> Iterator[Sample]:
    """Leave out the samples at which an inverse is quickly seen to be unbounded."""
    from symrm.limits.dispatch import touches_zero

    for sample in candidates:
        inverted = (x.matrix for x in walk(matrix.subs(sample)) if isinstance(x, Inverse))
        if not any(touches_zero(inner, quickly=True) for inner in inverted):
            yield sample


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
