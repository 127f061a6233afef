"""The top edge of a spectrum, where the largest eigenvalue follows a Tracy–Widom law.

If the density is (γ^(3/2)/π)·√(edge - x) there, the eigenvalues near it have the unit
1/(γ·size^(2/3)). Their β shows in the stability operator, which turns singular at the edge. The top
of f(A) is the image of one edge of A, with a unit that is |f′| times as large.
"""

from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr

from symrm.errors import UnsupportedError
from symrm.exact.numbers import as_exact, require_numeric
from symrm.exact.rings import factored
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.positivity import is_plainly_positive
from symrm.limits.rewriting import replaced, split_constant, split_terms, ties, with_wisharts
from symrm.limits.second_order.closed.chains import U, as_chain
from symrm.limits.second_order.contours.tied import tied_problem
from symrm.limits.second_order.fixed import fixed_parts, law_of
from symrm.limits.second_order.letters import (
    with_function_letters,
    without_idle_rotations,
)
from symrm.limits.second_order.question import limits_at_second_order
from symrm.limits.second_order.statistics import as_functions, self_adjoint_form
from symrm.limits.table import PLANNER
from symrm.matrices.ensembles import Invariant, leaves
from symrm.matrices.expression import Matrix, MatrixFunction, add, split_coefficient, walk
from symrm.matrices.symmetry import is_self_adjoint

# At the distance δ outside the edge, the variance of Tr log(A - z) grows like -log(δ)/β, and its
# shift like (2/β - 1)·log(δ)/4. Each further edge at the same place adds as much again.
_SLOPES = {1: (-1.0, 0.25), 2: (-0.5, 0.0)}
_OUTSIDE = np.array([1e-9, 1e-11])  # values of δ, in widths of the bulk; the slopes are off by √δ
_BITS = 52  # of the functions in an expression, so that its edge moves by far less than that
_CLOSE = 0.05  # the slopes of different kinds of edge differ by 1/4 at least
_INSIDE = 1e-3 / 2.0 ** np.arange(5)  # where density/√δ, a power series in δ, is extrapolated from
_SETTLED = 1e-6  # relative change in that from the last point
_DIGITS = 9  # that are kept of the unit
_SAME = 1e-9  # share of the width within which two edges count as one
_ACTION = "The law of the largest eigenvalue of this matrix"


class SoftEdge(NamedTuple):
    """The outermost eigenvalue is about position ± unit·size^(-2/3)·TW(β)."""

    beta: int
    position: Expr
    unit: Expr
    mass: float = 1.0  # of the bulk that ends there
    condition: Any = sympy.true  # on the symbols


def top_edge(matrix: Matrix) -> SoftEdge:
    """Return the top edge of an expression, or refuse if Tracy–Widom does not hold there."""
    (limit,) = limits_at_second_order([matrix])[1]
    argument, formula = _as_function(limit, matrix)
    if (side := _direction(formula, argument)) is None:
        require_numeric(matrix.free_symbols, _ACTION)
        law = law_of(argument, PLANNER)
        inner = _edge(argument, law, *_highest(formula, law, matrix), matrix)
        stretch = abs(float(formula.diff(VARIABLE).subs(VARIABLE, inner.position)))
        top = formula.subs(VARIABLE, inner.position)
        return inner._replace(position=top, unit=_rounded(float(inner.unit) * stretch))
    if (edge := _exact_edge(argument, side)) is None:
        require_numeric(argument.free_symbols, _ACTION)
        law = law_of(argument, PLANNER)
        bulks = law.support()
        if not bulks or any(side * (x - bulks[-(side > 0)][side > 0]) >= 0 for x in law.atoms()):
            raise _refusal(matrix, "has an atom at the top")
        edge = _edge(argument, law, len(bulks) - 1 if side > 0 else 0, side, matrix)
    position, slope = (x.subs(VARIABLE, edge.position) for x in (formula, formula.diff(VARIABLE)))
    return edge._replace(position=position, unit=edge.unit * side * slope)


def _as_function(limit: Matrix, matrix: Matrix) -> tuple[Matrix, Expr]:
    """Return a real f and an A with a self-adjoint form, rational if it can be, that give f(A)."""
    steps = without_idle_rotations, with_function_letters, _with_free_functions
    for step in (None, *(() if fixed_parts(limit) else steps)):
        limit = step(limit) if step else limit
        for argument, formula in as_functions(limit):
            if self_adjoint_form(argument) is not None:
                return _with_numbers(argument, formula)
    for argument, formula in as_functions(limit):
        if self_adjoint_form(argument, is_rational=False) is not None:
            return _with_numbers(argument, formula)
    raise _refusal(matrix, "is not a function of a self-adjoint expression")


def _with_numbers(argument: Matrix, formula: Expr) -> tuple[Matrix, Expr]:
    """Move the symbols of a·K + b into the function, if that leaves none in K."""
    constant, rest = split_constant(argument)
    outer, terms = split_terms(rest)
    pairs = list(map(split_coefficient, terms))
    first = pairs[0][0]
    plain = add(*(sympy.cancel(c / first) * base for c, base in pairs))
    if plain.free_symbols or not argument.free_symbols or not (outer * first).is_real:
        return argument, formula
    return plain, formula.xreplace({VARIABLE: outer * first * VARIABLE + constant})


def _with_free_functions(matrix: Matrix) -> Matrix:
    """Give a function of a part that is free from the rest its limiting eigenvalues.

    Theirs move a soft edge of the whole by an amount of order 1/n, far less than the unit.
    """
    for node in reversed(list(walk(matrix))):
        if isinstance(node, MatrixFunction) and is_self_adjoint(node.matrix) and leaves(node):
            field = "complex" if any(x.is_complex for x in leaves(node).values()) else "real"
            letter = Invariant(f"({node})", PLANNER.law(node), node.shape[0], field=field)
            if not ties(node) & ties(moved := replaced(matrix, {node: letter})):
                matrix = moved
    return matrix


def _direction(formula: Expr, argument: Matrix) -> int | None:
    """Return 1 if a function plainly increases on the spectrum, and -1 if it decreases."""
    is_positive = is_plainly_positive(self_adjoint_form(argument) or argument)
    point = sympy.Dummy(positive=True) if is_positive else sympy.Dummy(real=True)
    if formula.has(sympy.Piecewise):
        return None
    slope = formula.xreplace({VARIABLE: point}).diff(point)
    return 1 if slope.is_positive else -1 if slope.is_negative else None


def _highest(formula: Expr, law: Law, matrix: Matrix) -> tuple[int, int]:
    """Return the bulk, and the side of it, that a function takes to the top of the spectrum."""
    image = law.pushforward(sympy.Lambda(VARIABLE, formula))
    left, top = map(float, image.support()[-1]) if image.support() else (0, np.inf)
    if not np.isfinite(top) or any(float(x) >= top for x in image.atoms()):
        raise _refusal(matrix, "has an unbounded spectrum, or an atom at the top")
    found = [
        (index, side)
        for index, bulk in enumerate(law.support())
        for side, end in zip((-1, 1), bulk, strict=True)
        if abs(complex(formula.subs(VARIABLE, end)) - top) <= _SAME * (top - left)
    ]
    near, far = image.pdf(top - (top - left) * _SAME * np.array([1, 4]))  # as for a square root
    if len(found) != 1 or not abs(2 * near - far) < _CLOSE * far:
        raise _refusal(matrix, "has its top where the function turns, or where two edges coincide")
    return found[0]


def _exact_edge(argument: Matrix, side: int) -> SoftEdge | None:
    """For z = c + 1/u + h²u it lies at u = ±1/h, and unit³ is ½·|d²z/dS²| = h³/(dS/du)²."""
    chain = None if fixed_parts(argument) else as_chain(with_wisharts(argument))
    if chain is None or chain.degree != 2:
        return None
    half = sympy.sqrt(chain.square)
    position = chain.centre + 2 * side * half
    clear = (x.condition | (side * (position - x.at) > 0) for x in chain.atoms)
    if (condition := sympy.And(chain.condition, *clear)) == sympy.false:
        return None
    slope = factored(factored(1 / chain.stieltjes.diff(U)).xreplace({U: side / half}))
    unit = half * (slope**2) ** sympy.Rational(1, 3)
    return SoftEdge(1 if chain.is_real else 2, position, unit, condition=condition)


def _edge(argument: Matrix, law: Law, index: int, side: int, matrix: Matrix) -> SoftEdge:
    """Return one side of one bulk of a numeric expression."""
    bulks = np.array(law.support(), float)
    edge, width = bulks[index, int(side > 0)], np.ptp(bulks[index])
    if not np.isfinite(width):
        raise _refusal(matrix, "has an unbounded spectrum")
    distances = width * _INSIDE
    ratios = np.pi * np.asarray(law.pdf(edge - side * distances), float) / np.sqrt(distances)
    rough, fine = (np.polyfit(_INSIDE[k:], ratios[k:], len(ratios) - k - 1)[-1] for k in (1, 0))
    if not abs(rough - fine) < _SETTLED * fine:
        raise _refusal(matrix, "has a density that does not vanish there like a square root")
    form = self_adjoint_form(argument, is_rational=False)
    assert form is not None
    problem = tied_problem(form, _BITS, PLANNER)
    solution = problem.solve(edge + side * width * _OUTSIDE)
    values = np.real([problem.covariance(solution, solution), problem.mean_shift(solution)])
    slopes = np.diff(values).ravel() / np.diff(np.log(_OUTSIDE))
    for beta, expected in _SLOPES.items():
        if np.abs(slopes - expected).max() < _CLOSE:
            gaps = (bulks[1:, 0] + bulks[:-1, 1]) / 2
            masses = np.diff([0, *(law.cdf(gaps) if len(gaps) else ()), 1])
            unit = _rounded(fine ** (-2 / 3))
            return SoftEdge(beta, law.support()[index][side > 0], unit, float(masses[index]))
    raise _refusal(matrix, "has given eigenvalues there, or several edges that coincide")


def _rounded(unit: float) -> Expr:
    return as_exact(float(f"{unit:.{_DIGITS}g}"), "A scale")


def _refusal(matrix: Matrix, finding: str) -> UnsupportedError:
    return UnsupportedError(
        f"A Tracy–Widom law needs one soft edge at the top, as a Wigner or a Wishart matrix has, "
        f"but {matrix} {finding}. rm.law(A).support() gives the limit."
    )
