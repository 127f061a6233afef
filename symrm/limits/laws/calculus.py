"""The rules that need only the calculus of laws: functions of one matrix, and free parts."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import sympy

from symrm.errors import NotALawError
from symrm.exact.symbols import n
from symrm.laws import Discrete, Law, MarchenkoPastur, Semicircle, free_add, free_multiply, mixture
from symrm.laws.points import merged
from symrm.laws.value import VARIABLE
from symrm.limits import forms
from symrm.limits.laws.padding import padded
from symrm.limits.planner import (
    CALCULUS,
    LIMIT_LAW,
    Keeps,
    Plan,
    Planner,
    Question,
    Route,
    rule,
    same_as,
)
from symrm.limits.rewriting import (
    as_function,
    free_terms,
    holds,
    nameless,
    on_scalars,
    ties,
    with_wisharts,
)
from symrm.limits.roots.root_law import root_law
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Invariant, Letter, Wigner, Wishart
from symrm.matrices.expression import (
    Matrix,
    MatrixFunction,
    Product,
    Sum,
    Zero,
    is_root,
    multiply,
    walk,
)
from symrm.matrices.symmetry import is_self_adjoint, may_be_a_pair


def by_calculus(matrix: Matrix, planner: Planner) -> Plan[Law] | None:
    """Return the plan by the rules below, which see X·X* as one matrix where they can."""
    return planner.plan(CALCULUS, with_wisharts(matrix))


@rule(
    "A Gaussian matrix that occurs only times its adjoint makes one Wishart matrix, in brackets.",
    keeps=Keeps.EVERYTHING,
)
def wishart_matrices(matrix: Matrix, planner: Planner) -> Route | Plan[Law] | None:
    """Hand over to the calculus. A pencil needs the Gaussian matrices, so it never sees this."""
    plan = by_calculus(matrix, planner)
    return plan if with_wisharts(matrix) == matrix else same_as(plan)


@rule("It is the constant {value}.")
def constant(matrix: Matrix, planner: Planner) -> Route | None:
    base, value = as_function(matrix, VARIABLE)
    if base is not None or (value := _real(value)) is None:
        return None
    return Route(lambda: Discrete([value]), details={"value": value})


@rule("Its eigenvalues are {function}, for each eigenvalue t of the matrix below.")
def rational_function(matrix: Matrix, planner: Planner) -> Route | None:
    base, function = as_function(matrix, VARIABLE)
    if base is None or base == matrix:
        return None
    if function.has(sympy.I) and is_self_adjoint(sympy.I * base):
        base, function = sympy.I * base, function.xreplace({VARIABLE: -sympy.I * VARIABLE})
    if (function := _real(function)) is None or base == matrix:
        return None
    plan, shown = planner.plan(LIMIT_LAW, base), function.xreplace({VARIABLE: sympy.Symbol("t")})
    if plan is None:
        return None
    return Route(
        lambda law: law.pushforward(sympy.Lambda(VARIABLE, function)), [plan], {"function": shown}
    )


def _real(function: sympy.Expr) -> sympy.Expr | None:
    """Return a rational function without i, if it can be written so."""
    if function.has(sympy.I):
        function = sympy.cancel(function)
    return None if function.has(sympy.I) else function


@rule("It is a function of {letter}, which has only atoms, and is evaluated at each.")
def function_of_atoms(matrix: Matrix, planner: Planner) -> Route | None:
    letters = {node for node in walk(matrix) if isinstance(node, Letter)}
    if len(letters) != 1 or holds(matrix, Block) or not holds(matrix, MatrixFunction):
        return None
    if not (isinstance(leaf := letters.pop(), Invariant) and isinstance(leaf.law, Discrete)):
        return None
    if not is_self_adjoint(matrix):
        return None
    atoms = leaf.law.exact_atoms.items()
    return Route(
        lambda: Discrete(merged((on_scalars(matrix, {leaf.name: t}), mass) for t, mass in atoms)),
        details={"letter": leaf},
    )


@rule("It is {law}.")
def ensemble(matrix: Matrix, planner: Planner) -> Route | None:
    law: Law
    match matrix:
        case Letter(ensemble=Wigner()):
            law = Semicircle()
        case Letter(ensemble=Wishart(ratio=ratio)):
            law = MarchenkoPastur(ratio)
        case Letter(ensemble=Invariant(law=own)):
            law = own
        case _:
            return None
    return Route(lambda: law, details={"law": law})


@rule("Its eigenvalues are the roots of those of the matrix below.")
def square_root(matrix: Matrix, planner: Planner) -> Route | None:
    if not is_root(matrix):
        return None
    return Route(root_law, [planner.required(LIMIT_LAW, matrix.matrix)])


@rule("The parts share no matrix, so they are free, and their R-transforms add.")
def free_sum(matrix: Matrix, planner: Planner) -> Route | None:
    parts = free_terms(matrix) if isinstance(matrix, Sum) else []
    if len(parts) < 2 or not all(map(is_self_adjoint, parts)):
        return None
    kinds = list(map(nameless, parts))  # copies of a term get one law, and make a free power of it
    return Route(
        lambda *laws: free_add([laws[kinds.index(kind)] for kind in kinds]),
        [planner.required(LIMIT_LAW, part) for part in parts],
    )


@rule(
    "Up to a rotation of the factors, which changes only the number of zero eigenvalues, it is a "
    "product of two free parts. One has a sign, so their S-transforms multiply."
)
def free_product(matrix: Matrix, planner: Planner) -> Route | None:
    for arcs in _free_arcs(matrix) if may_be_a_pair(matrix) else ():
        with suppress(NotALawError):  # neither has a sign
            parts = [planner.required(LIMIT_LAW, arc) for arc in arcs]
            law = free_multiply(*(part.answer for part in parts))
            share = arcs[0].shape[0] / matrix.shape[0]
            return Route(lambda *_, law=law, share=share: padded(law, share), parts)
    return None


def _free_arcs(matrix: Product) -> Iterator[tuple[Matrix, Matrix]]:
    """Yield the ways to cut the cycle of factors into two self-adjoint arcs that are free."""
    factors, names = matrix.factors, [ties(factor) for factor in matrix.factors]
    for start, stop in product(range(len(factors)), range(1, len(factors) + 1)):
        rest = [*range(stop, len(factors)), *range(start)]
        if start >= stop or not rest:
            continue
        if set().union(*names[start:stop]) & set().union(*(names[k] for k in rest)):
            continue
        arcs = multiply(*factors[start:stop]), multiply(*(factors[k] for k in rest))
        if arcs[0].is_square and all(map(is_self_adjoint, arcs)):
            yield arcs


@rule("Its law is the mixture of those of the blocks, each weighted by its size.")
def block_diagonal(matrix: Matrix, planner: Planner) -> Route | None:
    return mixture_of_blocks(matrix, planner, LIMIT_LAW)


def mixture_of_blocks(matrix: Matrix, planner: Planner, question: Question[Law]) -> Route | None:
    """Return the route for a block diagonal matrix, whose blocks are each asked the question."""
    if not isinstance(matrix, Block) or matrix.heights != matrix.widths:
        return None
    places = product(range(len(matrix.heights)), repeat=2)
    if not all(i == j or isinstance(matrix.rows[i][j], Zero) for i, j in places):
        return None
    weights = [sympy.cancel(height / matrix.shape[0]) for height in matrix.heights]
    if any(weight.has(n) for weight in weights):
        return None
    plans = [planner.plan(question, row[i]) for i, row in enumerate(matrix.rows)]
    parts = [plan for plan in plans if plan is not None]
    return Route(lambda *laws: mixture(laws, weights), parts) if parts == plans else None


TABLE = (
    constant,
    rational_function,
    function_of_atoms,
    ensemble,
    square_root,
    free_sum,
    free_product,
    block_diagonal,
)

#: It declines whatever needs a pencil, so the code that solves pencils may ask it.
WITHOUT_PENCILS = Planner(
    {LIMIT_LAW: [forms.free_copies, wishart_matrices, forms.shorter_words], CALCULUS: TABLE}
)
