"""Pencils in which rational functions stand for those beside or inside another function.

At second order too, f(A) depends on f only where the limit of A has its spectrum. So a function
with a few poles, which follows f there, gives nearly the same shift and covariance.
"""

from functools import lru_cache
from math import log2

from symrm.dyson.factors.semicircular import variable
from symrm.dyson.pencils.letters import fresh_names
from symrm.dyson.pencils.pencil import Pencil
from symrm.dyson.problem import DysonProblem
from symrm.errors import UnsupportedError
from symrm.exact.size_limits import Limit
from symrm.limits.functions.tied.approximants import composed
from symrm.limits.functions.tied.interpolation import rational_function, spread_over
from symrm.limits.functions.tied.realisation import balanced, realisation
from symrm.limits.planner import Planner
from symrm.limits.rewriting import holds, replaced
from symrm.limits.second_order.contours.ellipses import level, mean_and_deviation
from symrm.limits.second_order.fixed import fixed_parts, given_entries, law_of
from symrm.limits.second_order.letters import corner_size, dyson_problem
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Wigner, leaves
from symrm.matrices.expression import Matrix, MatrixFunction
from symrm.matrices.symmetry import is_self_adjoint

UNKNOWNS = Limit("tied_unknowns", 1000, "number of unknowns for the fluctuations of tied functions")
GIVEN_ROWS = Limit("tied_given_rows", 150, "number of poles times that of rows of a fixed matrix")


def tied_problem(form: Matrix, bits: int, planner: Planner) -> DysonProblem:
    """Return the problem of a self-adjoint form, with each function rational to so many bits."""
    if not holds(form, MatrixFunction):
        return dyson_problem(form)
    outer, names, pending = dict[MatrixFunction, Matrix](), fresh_names(form, "f"), [form]
    for node in pending:
        if isinstance(node, MatrixFunction):
            outer.setdefault(node, Wigner(next(names), node.shape[0]))
        else:
            pending += node.children
    if holds(form, Block) or not all(is_self_adjoint(x.matrix) for x in outer):
        raise UnsupportedError(
            f"Beside another function, or inside one, fluctuations take functions of self-adjoint "
            f"matrices and no blocks, unlike that in {_names(form)}. Write S*W as "
            f"S.sqrt()*W*S.sqrt()."
        )
    rest = replaced(form, dict(outer.items()))
    # The form may be self-adjoint only because f(A) commutes with A.
    pencil = dyson_problem(rest if is_self_adjoint(rest) else (rest + rest.H) / 2).pencil
    for node, letter in outer.items():
        pencil = composed(pencil, str(letter), _function_pencil(node, bits, planner))
    problem = DysonProblem(pencil)
    UNKNOWNS.require(corner_size(problem), "Take fewer functions, or smoother ones.")
    return problem


@lru_cache(maxsize=16)
def _function_pencil(node: MatrixFunction, bits: int, planner: Planner) -> Pencil:
    law = law_of(node.matrix, planner)
    mean, deviation = mean_and_deviation(node.f, law)
    if deviation and level(mean, deviation):  # only the bits of what varies count
        bits += round(log2(abs(mean) / deviation))
    try:
        own = realisation(rational_function(law, node.f.formula, bits))
    except UnsupportedError as error:
        raise UnsupportedError(
            f"Beside another function, or inside one, fluctuations need a rational function to "
            f"stand for {node.f.noun.lower()} of {_names(node)}, but {error}. Add a ridge."
        ) from None
    own = balanced(own, spread_over(law, 4 * own.size), bits)
    inner = tied_problem(node.matrix, bits, planner).pencil
    dense = (len(x) for x in map(given_entries, fixed_parts(node)) if x.ndim == 2)
    GIVEN_ROWS.require(own.size * max(dense, default=0), "Simulate, or take diagonal matrices.")
    argument = variable("\0", inner.sizes[0])
    outer = Pencil((inner.sizes[0],) * own.size, 1, own.constant, {argument: own.slope})
    return composed(outer, argument.factor.name, inner)


def _names(form: Matrix) -> str:
    return ", ".join(leaves(form))
