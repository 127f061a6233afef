"""The rules that solve a self-adjoint rational expression by the Dyson equation of its pencil."""

from symrm.laws import Law
from symrm.limits.laws import calculus, factoring
from symrm.limits.laws.expression_law import ExpressionLaw, JoinedLaw
from symrm.limits.laws.matrix_law import LawOfMatrix, constituents, has_pencil, has_tied_functions
from symrm.limits.planner import LIMIT_LAW, Plan, Planner, Route, rule
from symrm.limits.rewriting import holds
from symrm.limits.roots.letters import with_root_letters
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import Matrix, MatrixFunction
from symrm.matrices.symmetry import is_self_adjoint

_FEW_LETTERS = 4  # with more, one pencil for all may cost more than a solver within a solver
_MANY_TERMS = 8  # from here on, following the curve of each term costs less than their pencil


@rule(
    "It is the Schur complement of a pencil, a block matrix that is linear in the random matrices, "
    "and its transform is a corner of the solution of that pencil's Dyson equation."
)
def pencil(matrix: Matrix, planner: Planner) -> Route | None:
    if holds(matrix, MatrixFunction) or not is_self_adjoint(matrix):
        return None
    return Route(lambda: ExpressionLaw(matrix, planner))


@rule(
    "It falls into free parts, which give its equation and moments as below. But one of them needs "
    "a solver of its own, so without a small equation the numbers come from one pencil for all."
)
def one_pencil(matrix: Matrix, planner: Planner) -> Route | Plan[Law] | None:
    """Subordination would run that part's solver anew at each of its own steps."""
    by_parts = calculus.by_calculus(matrix, planner)
    if by_parts is None or by_parts.rule not in (calculus.free_sum, calculus.free_product):
        return None

    if len(by_parts.route.parts) >= _MANY_TERMS:
        pencils = (x for x in constituents(by_parts.answer) if isinstance(x, LawOfMatrix))
        if all(law.has_quick_curve for law in pencils):
            return None
    is_small = len(leaves(matrix)) <= _FEW_LETTERS and is_self_adjoint(matrix)

    def has_solver(part: Plan[Law]) -> bool:
        count = len(leaves(part.matrix))
        is_mixed = count > 1 and (holds(part.matrix, MatrixFunction) or is_small)
        if has_pencil(part.answer) or not is_mixed or matrix.free_symbols:
            return has_pencil(part.answer)
        # Following a part's curve at each step is slow too, but a small curve of the whole is not.
        return not (part.answer.has_quick_curve and by_parts.answer.engine.follows_curve)

    if has_tied_functions(by_parts.answer) or not any(map(has_solver, by_parts.route.parts)):
        return None
    if holds(whole := with_root_letters(by_parts.matrix, planner), MatrixFunction):
        return None
    if not is_self_adjoint(whole):
        return planner.first((factoring.positive_factor,), LIMIT_LAW, whole)
    return Route(lambda law: JoinedLaw(whole, law, planner), [by_parts])
