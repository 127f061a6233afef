"""Which equations a trace without fixed matrices gets, and from which form of its expression."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sympy
from sympy import Expr, Symbol

from symrm.errors import InputError, NoEquationError, SymrmError
from symrm.exact.budgets import WITHIN_LIMITS
from symrm.exact.numbers import sign
from symrm.exact.symbols import n
from symrm.limits.existence import require_defined
from symrm.limits.functions.forms import functions_in
from symrm.limits.gaussian_equivalence import equivalent_for_trace
from symrm.limits.planner import FORM_FOR_EQUATIONS, FORM_FOR_NUMBERS, TRACE, Planner
from symrm.limits.positivity import has_real_spectrum, has_ridge
from symrm.limits.rewriting import holds, split_constant
from symrm.limits.scaling import displayed, loses_terms
from symrm.limits.theorems.means import with_complex_values
from symrm.limits.theorems.theorem import Theorem, theorem_of
from symrm.limits.traces.inverses import checked_leading_parts, has_real_spectra
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.limits.traces.system import polynomial_equations, regular_pencil, require_one_system
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Invariant, Wishart, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    Power,
    Product,
    Scaled,
    Sum,
    walk,
)

# A law that is known in floats has no more digits, and a wrong branch is off in the first.
_DIGITS, _AGREEMENT = 15, 1e-9


class Formulas(NamedTuple):
    """What is printed of a `Theorem`, or the polynomial equations that stand in for one."""

    values: Sequence[Any]  # for each expression a formula, a matrix, or None if it is too long
    equations: dict[Symbol, Expr]
    definitions: dict[Symbol, Expr]
    traces: dict[Symbol, Matrix]
    legend: Sequence[tuple[Matrix, Matrix]] = ()


def at_values(theorem: Theorem | Formulas, values: dict[Symbol, Expr]) -> Formulas | None:
    """Return a theorem with the same unknowns, unless the values make it divide by 0."""

    def at(part: Any) -> Any:
        if not isinstance(part, Matrix):
            return part if part is None else sympy.S(part.xreplace(values))
        return part.subs({x: values[x] for x in part.free_symbols & values.keys()})

    tables = theorem.equations, theorem.definitions, theorem.traces
    try:
        equations, definitions, traces = ({x: at(y) for x, y in own.items()} for own in tables)
        legend = [(at(x), at(y)) for x, y in theorem.legend]
        found = Formulas(list(map(at, theorem.values)), equations, definitions, traces, legend)
    except SymrmError:  # a coefficient of a matrix is infinite
        return None
    formulas = (*found.values, *equations.values(), *definitions.values())
    is_infinite = any(isinstance(x, Expr) and x.has(sympy.nan, sympy.zoo) for x in formulas)
    names = {x.name for value in values.values() for x in value.free_symbols}
    return None if is_infinite or names & set(map(str, equations)) else found


def require_inverses(matrices: Sequence[Matrix], planner: Planner) -> None:
    """Refuse expressions in random and invariant matrices in which an inverse does not exist."""
    for matrix in matrices:
        _rational_form(matrix, planner)


def refuse_low_ranks(matrices: Sequence[Matrix]) -> None:
    """Refuse an inverse that exists for no entries of the fixed matrices, for want of samples."""

    def rank(node: Matrix, size: Expr) -> Expr:
        """Bound a rank, as a share of a size."""
        sides = [*node.shape, *([node.samples] if isinstance(node, Wishart) else [])]
        bounds = [sympy.cancel(side / size) for side in sides]
        parts = [rank(child, size) for child in node.children]
        if isinstance(node, Sum):
            bounds.append(sympy.Add(*parts))
        elif isinstance(node, Product | Scaled | Power):
            bounds += parts
        return min([sympy.S.One, *(x for x in bounds if x.is_number)])

    for inverse in (node for node in walk(*matrices) if isinstance(node, Inverse)):
        if (share := rank(inverse.matrix, inverse.shape[0])) < 1:
            raise InputError(
                f"An inverse needs a matrix without a kernel, but the rank of {inverse.matrix} is "
                f"at most {share} of its size. Add a ridge."
            )


def random_theorem(matrices: Sequence[Matrix], planner: Planner) -> Theorem | Formulas:
    """Return the equations for the traces of expressions in random and invariant matrices."""
    forms = [_rational_form(matrix, planner) for matrix in matrices]
    written = tuple(form.written for form in forms)
    example: dict[Symbol, Expr] = {}
    for form in (form for form in forms if not form.is_continued):
        assert form.limit is not None
        inverted = (x.matrix for x in walk(form.whole) if isinstance(x, Inverse))
        if not all(has_real_spectrum(x) and split_constant(x)[0] != 0 for x in inverted):
            require_one_system(form.limit, has_real_spectra(form.whole), planner)
        example = {**regular_pencil(form.limit)[1], **example}

    def checked_theorem() -> Theorem | None:
        found = theorem_of(written, (), True)
        is_continued = all(form.is_continued for form in forms)
        return found if is_continued or _holds(found, written, example, planner) else None

    if len(forms) > 1:
        if found := checked_theorem():
            return found
        raise NoEquationError(
            f"The equations of {', '.join(map(str, matrices))} hold on a branch of their own, "
            f"which traces cannot share. Ask for each trace alone, or add a ridge to each inverse."
        )
    with suppress(NoEquationError):
        found = WITHIN_LIMITS.attempt(checked_theorem)
        if found and (found.equations or not found.tied):  # else it only repeats the question
            return found
    limit = forms[0].limit or _without_roots(matrices[0], forms[0].whole, planner)
    equations, value = polynomial_equations(limit, has_real_spectra(forms[0].whole), planner)
    return Formulas([value], equations, {}, {})


def _holds(
    theorem: Theorem, matrices: Sequence[Matrix], example: dict[Symbol, Expr], planner: Planner
) -> bool:
    """Tell whether the true traces solve a theorem, at values on the branch of the expressions.

    Its equations are derived at large ridges. In a hole of a complex spectrum they may fail, and
    without a ridge an unknown may be infinite.
    """

    def trace(matrix: Matrix, values: dict[Symbol, Expr]) -> Expr:
        matrix, left = with_complex_values(matrix, values)
        own = {x: left[x] for x in matrix.free_symbols - {n}}
        return planner.answer(TRACE, matrix.subs(own)).evalf(_DIGITS)

    def number(formula: Expr, values: dict[Symbol, Expr]) -> Expr:
        held = formula.free_symbols & theorem.traces.keys()
        found = formula.xreplace({x: trace(theorem.traces[x], values) for x in held})
        return found.xreplace(values).evalf(_DIGITS)

    if theorem.definitions.keys() != theorem.equations.keys():
        return False
    symbols = set().union(*(x.free_symbols for x in matrices)) - {n}
    example = {x: example.get(x, sympy.S(sign(x) or 1)) for x in symbols}
    try:
        solution = {x: number(own, example) for x, own in theorem.definitions.items()}
        if not all(value.is_finite for value in solution.values()):
            return False
        pairs = [(solution[x], side) for x, side in theorem.equations.items()]
        pairs += [(trace(x, example), y) for x, y in zip(matrices, theorem.values, strict=True)]
        errors = [(number(side, example | solution) - x) / (1 + abs(x)) for x, side in pairs]
    except SymrmError:  # a mean has a pole there
        return False
    return all(error.is_finite and abs(error) < _AGREEMENT for error in errors)


class _Form(NamedTuple):
    written: Matrix  # rational in its Gaussian and Haar matrices
    whole: Matrix  # the limit expression
    limit: Matrix | None  # the same without roots, if that has been needed
    is_continued: bool  # whether its branch is the one that large ridges lead to


def _rational_form(matrix: Matrix, planner: Planner) -> _Form:
    written = equivalent_for_trace(matrix, planner)
    parts = checked_leading_parts(written, planner)
    whole, limit = parts[written], None
    inverted = [node.matrix for node in walk(whole) if isinstance(node, Inverse)]
    functions = (node for node in walk(whole) if isinstance(node, MatrixFunction))
    is_rational = all(_is_of_one_invariant(node) for node in functions)
    # A ridge that is a symbol can be large, and round a real spectrum it reaches every gap.
    is_continued = all(
        has_real_spectrum(x) and (split_constant(x)[0].free_symbols or has_ridge(x))
        for x in inverted
    )
    if is_rational and functions_in(whole):  # no other route takes those
        is_continued = all(map(has_real_spectrum, inverted))
    try:
        if not is_continued:
            limit = _without_roots(matrix, whole, planner)
        if not is_rational:
            limit = limit or _without_roots(matrix, whole, planner)
            written = displayed(limit)
        elif loses_terms(written, parts) or not leaves(whole):
            written = displayed(whole)
    except UnboundedInverseError:
        require_defined(parts, planner)
        raise
    return _Form(written, whole, limit, is_continued)


def _is_of_one_invariant(node: Matrix) -> bool:
    letters = list(leaves(node).values())
    return len(letters) == 1 and isinstance(letters[0], Invariant) and not holds(node, Block)


def _without_roots(matrix: Matrix, whole: Matrix, planner: Planner) -> Matrix:
    """Return a rational limit expression with the same trace, whose inverses exist."""
    if functions := functions_in(whole):
        raise NoEquationError(
            f"Fixed-point equations need a rational expression, but {matrix} holds "
            f"{displayed(functions[0])}. Its trace still evaluates."
        )
    short, positive = (
        planner.form(x, whole).matrix for x in (FORM_FOR_EQUATIONS, FORM_FOR_NUMBERS)
    )
    if holds(short, MatrixFunction):
        raise NoEquationError(
            f"Fixed-point equations need square roots that pair off or are free from the rest, but "
            f"those in {matrix} are tied to it. Its trace still evaluates to any precision."
        )
    if short != positive and not holds(positive, MatrixFunction):
        try:
            regular_pencil(short)
        except UnboundedInverseError:  # that says nothing of the expression itself
            short = positive
    regular_pencil(short)
    return short
