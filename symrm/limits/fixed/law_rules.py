"""The rules for the law of an expression whose fixed matrices do not count as one."""

from collections.abc import Iterator

import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import Company
from symrm.dyson.fixed.values import Value
from symrm.dyson.pencils.letters import fresh_names
from symrm.errors import UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.symbols import n
from symrm.laws import Law, MarchenkoPastur
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.law import FixedLaw
from symrm.limits.fixed.model import irrational_part, is_random
from symrm.limits.fixed.parts import is_part, limits_with_fixed
from symrm.limits.laws.calculus import mixture_of_blocks
from symrm.limits.laws.padding import padded
from symrm.limits.planner import LAW, TRACE, Keeps, Planner, Route, rewriting, rule
from symrm.limits.positivity import gram_factor
from symrm.limits.rewriting import as_function, holds, replaced, ties
from symrm.limits.roots.letters import root_name
from symrm.limits.roots.root_law import root_law
from symrm.matrices.blocks import Block
from symrm.matrices.ensembles import Flipped, Gaussian, Invariant, Wigner, Wishart
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    MatrixFunction,
    holds_fixed,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.symmetry import is_self_adjoint, refuse_spectrum, self_adjoint_pairs
from symrm.numerics.functions.reading import composed


@rule("It is {function} at t = the matrix below, so its law is the image of that one's.")
def function_beside_fixed(matrix: Matrix, planner: Planner) -> Route | None:
    if not (holds_fixed(matrix) and is_random(matrix)):
        return None
    base, formula = as_function(matrix, VARIABLE)
    if isinstance(base, MatrixFunction):
        formula, base = composed(formula, base.f.formula, VARIABLE), base.matrix
    if base is None:
        return None
    if not formula.diff(VARIABLE).has(VARIABLE):  # the multiple may be what keeps it bounded
        shift = formula.xreplace({VARIABLE: 0})
        base, formula = matrix - shift, VARIABLE + shift
    elif (factor := _normalisation(matrix, base)) != 1:
        base, formula = (
            base * factor,
            sympy.together(formula.xreplace({VARIABLE: VARIABLE / factor})),
        )
    if formula == VARIABLE or formula.has(n, sympy.I):
        return None

    def image(law: Law) -> Law:
        return law.pushforward(sympy.Lambda(VARIABLE, formula))

    shown = formula.xreplace({VARIABLE: sympy.Symbol("t")})
    return Route(image, [planner.required(LAW, base)], {"function": shown})


def _normalisation(matrix: Matrix, base: Matrix) -> Expr:
    """Return the coefficient with which the base is first written, such as the 1/n of Z.T*Z/n."""
    splits = (split_coefficient(node) for node in walk(matrix) if node != base)
    return next((factor for factor, rest in splits if rest == base), sympy.S.One)


@rewriting(
    "A function of a part that is free from the rest is an invariant matrix, with the image of "
    "that part's law.",
    keeps=Keeps.FIRST_ORDER,
)
def free_function_beside_fixed(matrix: Matrix, planner: Planner) -> Matrix:
    for node in reversed(list(walk(matrix))) if holds_fixed(matrix) else ():
        if isinstance(node, MatrixFunction) and is_self_adjoint(node) and not holds_fixed(node):
            name, size = next(fresh_names(matrix, f"({node})")), node.shape[0]
            rest = replaced(matrix, {node: Wigner(name, size)})
            # A block matrix is not invariant: it shares its coordinates with the fixed ones.
            if is_random(node) and not holds(node, Block) and not ties(node) & ties(rest):
                return replaced(matrix, {node: Invariant(name, planner.answer(LAW, node), size)})
    return matrix


@rule("Its law is the mixture of those of the blocks, each weighted by its size.")
def blocks_beside_fixed(matrix: Matrix, planner: Planner) -> Route | None:
    return mixture_of_blocks(matrix, planner, LAW) if holds_fixed(matrix) else None


@rule(
    "The fixed matrices stay untraced in the constant of a pencil, whose Dyson equation sees the "
    "normalised traces of the blocks of its resolvent."
)
def pencil_with_fixed(matrix: Matrix, planner: Planner) -> Route | None:
    if not (holds_fixed(matrix) and is_self_adjoint(matrix)) or irrational_part(matrix):
        return None
    for letter in fixed_letters(matrix):
        letter.require_given("A law")
    if not (is_random(matrix) or matrix.free_symbols):
        raise UnsupportedError(
            f"The law of {matrix} needs lists of values or whole sizes, but it has a function or a "
            f"law along a diagonal that grows. Give the diagonal a whole size."
        )
    limits_with_fixed(matrix)  # it refuses sizes and terms that have no limit

    def law() -> Law:
        found = FixedLaw(matrix, planner)
        if not matrix.free_symbols:
            _ = found.problem.unknowns  # this evaluates the fixed parts, which must be defined
            for node in walk(matrix):
                if isinstance(node, Inverse) and is_random(node):
                    planner.answer(TRACE, node)  # it refuses an inverse that is not bounded
        return found

    return Route(law)


@rule(
    "It is P·H, where H is self-adjoint and P has the form F·F*. So apart from zeros it has the "
    "eigenvalues of F*·H·F, below."
)
def positive_factor_beside_fixed(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_fixed(matrix) or is_self_adjoint(matrix):
        return None
    if (inner := min(_sandwiches(matrix), key=_cost, default=None)) is None:
        refuse_spectrum(matrix)
    share = inner.shape[0] / matrix.shape[0]
    return Route(lambda law: padded(law, share), [planner.required(LAW, inner)])


def _cost(matrix: Matrix) -> tuple[int, int]:
    """Each random factor adds rows to the pencil, and one with a law of its own is slow."""
    nodes = list(walk(matrix))
    return sum(isinstance(node, Invariant) for node in nodes), sum(map(is_random, nodes))


def _sandwiches(matrix: Matrix) -> Iterator[Matrix]:
    """Yield F*·H·F for the ways to write a matrix as F·F*·H."""
    flipped = {node.ensemble for node in walk(matrix) if isinstance(node, Flipped)}
    squares = {x: _as_square(x, matrix) for x in walk(matrix) if x not in flipped}
    for pair in self_adjoint_pairs(matrix):
        for positive, other in ((s * p, s * h) for p, h in (pair, pair[::-1]) for s in (1, -1)):
            if not is_random(positive):
                factor = fixed_root(positive)
            else:
                images = {x: own for x in walk(positive) if (own := squares.get(x)) is not None}
                positive, other = replaced(positive, images), replaced(other, images)
                factor = gram_factor(positive, fixed_root)
            if factor is not None:
                yield factor.H * other * factor


def fixed_root(piece: Matrix) -> Matrix | None:
    """Return the root of an expression in fixed matrices, if that is positive."""
    if is_random(piece) or not holds_fixed(piece) or not is_self_adjoint(piece):
        return None
    require_numeric(piece.free_symbols, f"A test of whether {piece} is positive")
    coefficient, rest = split_coefficient(piece)
    part = (at_one := coefficient.subs(n, 1)) * rest  # a power of n stays outside the root
    if not is_part(part):
        return None
    array = Company((part,), is_cut=False).entries(part)
    return (
        sympy.sqrt(coefficient / at_one) * part.sqrt() if Value(array[None]).is_positive() else None
    )


def _as_square(letter: Matrix, whole: Matrix) -> Matrix | None:
    """Write a positive Wishart or invariant matrix as F·F*."""
    if not isinstance(letter, Wishart | Invariant):
        return None
    name, size = next(fresh_names(whole, root_name(letter))), letter.size
    if isinstance(letter, Wishart) and (letter.samples.is_Integer or size.has(n)):
        data = Gaussian(name, size, letter.samples, field=letter.field)
        return data * data.H / letter.samples
    law = MarchenkoPastur(letter.ratio) if isinstance(letter, Wishart) else letter.law
    if not law.is_nonnegative():
        return None
    return Invariant(name, root_law(law), size, field=letter.field) ** 2


TABLE = [
    function_beside_fixed,
    free_function_beside_fixed,
    blocks_beside_fixed,
    pencil_with_fixed,
    positive_factor_beside_fixed,
]
