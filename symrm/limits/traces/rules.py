"""The rules for the limit of a normalised trace."""

from functools import partial

from sympy import Dummy, Expr, I

from symrm.errors import AccuracyError, NoMomentsError, UnboundParameterError, UnsupportedError
from symrm.exact.precise import ComputedReal
from symrm.laws import Law
from symrm.laws.operations.pushforward import mean_in_balls
from symrm.limits.existence import require_defined
from symrm.limits.functions.tied.rational import is_hard
from symrm.limits.functions.tied.traces import tied_trace
from symrm.limits.gaussian_equivalence import (
    EQUIVALENCE,
    KERNELS,
    equivalent_for_trace,
    kernels_for_trace,
)
from symrm.limits.laws.matrix_law import has_pencil
from symrm.limits.planner import (
    FORM_FOR_NUMBERS,
    LIMIT_LAW,
    LIMIT_TRACE,
    POLYNOMIAL_TRACE,
    Keeps,
    Plan,
    Planner,
    Route,
    rewriting,
    rule,
    same_as,
)
from symrm.limits.rewriting import holds, on_scalars
from symrm.limits.scaling import LEADING_ORDER, is_own_limit, limit_expressions
from symrm.limits.traces.inverses import checked_leading_parts, has_real_spectra, unbounded_inverse
from symrm.limits.traces.large_parts import with_large_parts_as_letters
from symrm.limits.traces.pencils import UnboundedInverseError
from symrm.limits.traces.polynomials import is_a_long_fraction
from symrm.limits.traces.quantities import Trace
from symrm.limits.traces.system import regular_pencil
from symrm.limits.traces.values import LimitTrace, limit_trace
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Letter
from symrm.matrices.expression import Inverse, Matrix, MatrixFunction, walk
from symrm.matrices.symmetry import is_self_adjoint


@rewriting(f"{KERNELS} {EQUIVALENCE}", keeps=Keeps.TRACE | Keeps.POSITIVITY)
def kernels(matrix: Matrix, planner: Planner) -> Matrix:
    return kernels_for_trace(matrix, planner)


@rewriting(EQUIVALENCE, keeps=Keeps.TRACE | Keeps.POSITIVITY)
def gaussian_equivalence(matrix: Matrix, planner: Planner) -> Matrix:
    return equivalent_for_trace(matrix, planner)


@rule(LEADING_ORDER, keeps=Keeps.FIRST_ORDER)
def leading_order(matrix: Matrix, planner: Planner) -> Route | Plan[Expr] | None:
    """It declines if an inverse is unbounded."""
    parts = checked_leading_parts(matrix, planner)
    try:
        plan = planner.required(LIMIT_TRACE, parts[matrix])
    except UnboundedInverseError:
        if unbounded_inverse(parts, parts, planner) is None:
            raise
        return None
    return plan if is_own_limit(matrix, parts) else same_as(plan)


@rule("An inverse is unbounded, but the whole may be integrable, so this is the mean of its law.")
def mean_of_law(matrix: Matrix, planner: Planner) -> Route | None:
    parts = limit_expressions(matrix)
    if (unbounded := unbounded_inverse(parts, parts, planner)) is None:
        return None
    require_defined({node: parts[node] for node in walk(unbounded)}, planner)
    plan = planner.plan(LIMIT_LAW, parts[matrix])
    cause = f"0 lies in the spectrum of {unbounded.matrix}, so its inverse is unbounded."
    if plan is None or (has_pencil(plan.answer) and not plan.answer.has_quick_curve):
        raise UnsupportedError(f"There is no method for this trace: {cause} Add a ridge.")

    def mean(law: Law) -> Expr:
        try:
            return law.moments(1)[0]
        except NoMomentsError as error:
            raise NoMomentsError(
                f"The trace of {matrix} has no limit: {cause} Add a ridge."
            ) from error

    return Route(mean, [plan])


@rule(
    "It is a function of one matrix that inverts a root where the spectrum reaches 0 or ∞. No "
    "rational function follows that, so it is integrated against the law below."
)
def quadrature(matrix: Matrix, planner: Planner) -> Route | None:
    letters = [node for node in walk(matrix) if isinstance(node, Letter)]
    inverts = any(isinstance(x, Inverse) and holds(x, MatrixFunction) for x in walk(matrix))
    if len(letters) != 1 or not inverts or holds(matrix, Block) or matrix.free_symbols:
        return None
    plan = planner.plan(LIMIT_LAW, letters[0]) if is_self_adjoint(letters[0]) else None
    if plan is None or not (is_hard(plan.answer) and plan.answer.spectrum.has_digits):
        return None
    function = on_scalars(matrix, {letters[0].ensemble.name: Dummy(real=True)})
    if function.is_rational_function() or function.has(I):
        return None

    def integral(law: Law) -> Expr:
        try:
            law.expect(function)
        except AccuracyError as error:
            raise NoMomentsError(
                f"The trace of {matrix} has no limit: its integral diverges. Add a ridge."
            ) from error
        return ComputedReal(mean_in_balls, law, function)

    return Route(integral, [plan])


@rule(
    "Each inverse is a corner of the solution of a Dyson equation, and the rest follows from those "
    "linearly. A closed form is sought within a budget."
)
def dyson_equation(matrix: Matrix, planner: Planner) -> Plan[Expr] | None:
    """For an expression whose `FORM_FOR_NUMBERS` is rational. A polynomial is handed over."""
    return _by_dyson_equation(matrix, matrix, planner)


@rule("A large part of an inverse is free from the rest, so one matrix with its law stands for it.")
def large_parts(matrix: Matrix, planner: Planner) -> Route | None:
    """It is no rewriting, since the trace still shows the equations of the matrix as written."""
    short = with_large_parts_as_letters(matrix, planner)
    return None if short == matrix else same_as(_by_dyson_equation(short, matrix, planner))


def _by_dyson_equation(matrix: Matrix, written: Matrix, planner: Planner) -> Plan[Expr] | None:
    form = planner.form(FORM_FOR_NUMBERS, matrix)
    if holds(form.matrix, MatrixFunction):
        return None
    if holds(form.matrix, Inverse):
        regular_pencil(form.matrix)  # raises if an inverse is unbounded
        trace = Trace(form.matrix, planner, has_real_spectra(matrix), written)
        route = Route(partial(limit_trace, trace, effort=1))
        plan = Plan(LIMIT_TRACE, form.matrix, dyson_equation, route)
    elif is_a_long_fraction(form.matrix):
        route = Route(partial(LimitTrace.of, Trace(form.matrix, planner)))
        plan = Plan(LIMIT_TRACE, form.matrix, dyson_equation, route)
    else:
        plan = planner.required(POLYNOMIAL_TRACE, form.matrix)
    return None if _waits_for_values(matrix, plan) else form.then(plan)


def _waits_for_values(matrix: Matrix, plan: Plan[Expr]) -> bool:
    """Tell whether a plan needs an odd moment of a root with symbols, which has no formula."""
    if matrix.free_symbols and holds(matrix, MatrixFunction):
        try:
            _ = plan.answer
        except UnboundParameterError:
            return True
    return False


@rule(
    "A rational function that follows it on the spectrum stands for each square root, and finer "
    "ones give more digits."
)
def tied_roots(matrix: Matrix, planner: Planner) -> Plan[Expr] | None:
    form = planner.form(FORM_FOR_NUMBERS, matrix)
    if not holds(form.matrix, MatrixFunction):
        return planner.first((waiting_roots,), LIMIT_TRACE, matrix)
    route = Route(partial(tied_trace, form.matrix, planner))
    return form.then(Plan(LIMIT_TRACE, form.matrix, tied_roots, route))


@rule("An odd moment of a root has no formula here, so it waits for the values of the symbols.")
def waiting_roots(matrix: Matrix, planner: Planner) -> Route:
    return Route(partial(tied_trace, matrix, planner))
