"""The rules for the trace of a limit expression without inverses or functions."""

from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.problem import DysonProblem
from symrm.limits.planner import Planner, Route, rule
from symrm.limits.traces.formulas import closed_form
from symrm.limits.traces.system import solved_system
from symrm.matrices.expression import Matrix, split_coefficient, split_exponent

_HIGH_POWER = 8  # past it, a series in the small pencil of the base beats the pencil of the power


@rule("It is a moment of order {order}, from the series of the Dyson equation of its base.")
def high_moment(matrix: Matrix, planner: Planner) -> Route | None:
    coefficient, rest = split_coefficient(matrix)
    base, order = split_exponent(rest)
    if order <= _HIGH_POWER:
        return None
    return Route(
        lambda: coefficient * DysonProblem(small_pencil(base)).moments(order)[-1],
        details={"order": order},
    )


@rule("The pencil of a polynomial is triangular, so its Dyson equation is solved row by row.")
def substitution(matrix: Matrix, planner: Planner) -> Route:
    return Route(lambda: closed_form(solved_system(matrix)))
