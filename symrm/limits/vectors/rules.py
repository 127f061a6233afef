"""The rules for expressions with vectors. They come first, so no other rule meets a random one."""

from functools import partial
from itertools import product

import sympy
from sympy import Expr

from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.numbers import as_exact
from symrm.exact.rounding import in_floats
from symrm.exact.state import FLOAT_BITS
from symrm.exact.symbols import n
from symrm.laws import Discrete, mixture
from symrm.limits.finite_rank import combines_forms
from symrm.limits.fixed.model import irrational_part, is_random
from symrm.limits.fixed.position import in_random_position
from symrm.limits.functions.spectra import fractions_of, on_spectrum
from symrm.limits.gaussian_equivalence import equivalent_for_trace
from symrm.limits.planner import LAW, TRACE, Planner, Route, rule
from symrm.limits.profiles.averages import form_of
from symrm.limits.rewriting import holds, replaced
from symrm.limits.scaling import order_in_n
from symrm.limits.traces.values import as_one_trace
from symrm.limits.vectors.bulk import Sides, bulk_of, bulks
from symrm.limits.vectors.hidden import with_vectors
from symrm.limits.vectors.outliers.rules import OUTLIERS
from symrm.limits.vectors.roots import has_scalar_bulk
from symrm.limits.vectors.rounding import denoised
from symrm.limits.vectors.traces import finite_rank_trace, require_concentration
from symrm.matrices.ensembles import leaves
from symrm.matrices.expression import (
    Entrywise,
    Matrix,
    MatrixFunction,
    Product,
    Scaled,
    Sum,
    fold,
    holds_profile,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import fixed_letters
from symrm.matrices.sampling import sample
from symrm.matrices.sampling.sizes import grows
from symrm.matrices.scalars import border_of
from symrm.matrices.symmetry import is_self_adjoint

# Partial fractions add up to this share of their terms. A sum is promised to the next share of
# itself, or else must be below the last number.
_ROUNDING, _PROMISED, _NEGLIGIBLE = 1e-13, 1e-6, 1e-9


@rule("The matrix between the two given vectors is averaged at each position along its diagonal.")
def form_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    """So the vectors stay out of the pencil, whose blocks they would make dense."""
    factor, chain = split_coefficient(matrix)
    if not (matrix.shape == (1, 1) and isinstance(chain, Product) and holds_profile(matrix)):
        return None
    first, *_, last = [k for k, x in enumerate(chain.factors) if is_random(x)] * 2
    before, after = chain.factors[:first], chain.factors[last + 1 :]
    word = multiply(*chain.factors[first : last + 1])
    if not (before and after and word.is_square) or Sides(word).ranks or irrational_part(word):
        return None
    if matrix.free_symbols or grows(matrix):
        return None

    def value() -> Expr:
        row, column = (sample(multiply(*own)).ravel() for own in (before, after))
        return in_floats(denoised(complex(factor) * form_of(word, row, column)))

    return Route(value)


@rule(
    "Terms of finite rank are multiplied out, and inverted by Woodbury's identity. Each quadratic "
    "form that is left is a trace, or the form of a deterministic equivalent."
)
def quadratic_forms(matrix: Matrix, planner: Planner) -> Route | None:
    """A deterministic equivalent takes what is linear in the forms of given vectors."""
    written = with_vectors(matrix, given=False)
    if not (sides := Sides(written)).ranks:
        return None
    letters = leaves(written).values()
    has_random = any(sides.holds_vectors(letter) and not letter.is_fixed for letter in letters)
    function = _lone_function(written, sides)
    is_bordered = any(border_of(size) for node in walk(written) for size in node.shape)
    if not (
        has_random
        or function
        or is_bordered
        or combines_forms(written)
        or holds(written, Entrywise)
    ):
        return None
    if holds(written, Entrywise):
        bulks(written, sides)  # refuses a vector under an activation
        written = equivalent_for_trace(in_random_position(written) or written, planner)
        return Route(partial(as_one_trace, matrix=matrix), [planner.required(TRACE, written)])
    # Bounded terms add nothing to the trace of a matrix that grows.
    if function and (not grows(written) or order_in_n(written) >= int(written.shape[0].has(n))):
        return Route(partial(_through_resolvents, written, function, planner, sides))
    route = _by_expansion(written, matrix, planner, sides)

    def checked(*traces: Expr) -> Expr:
        require_concentration(written, planner, matrix)
        return route.combine(*traces)

    return Route(checked, route.parts)


def _by_expansion(matrix: Matrix, typed: Matrix, planner: Planner, sides: Sides) -> Route:
    rest, size = bulks(matrix, sides)[matrix], matrix.shape[0]

    def total(*traces: Expr) -> Expr:
        added = finite_rank_trace(matrix, planner, sides, typed)
        share = 1 if size.has(n) else sides.large(size) / size
        return as_one_trace(added + share * traces[0] if traces else added, typed)

    return Route(total, [] if rest is None else [planner.required(TRACE, rest)])


def _lone_function(matrix: Matrix, sides: Sides) -> MatrixFunction | None:
    """Return f(B + T) for a random B and a T of finite rank, if the trace is linear in that."""
    nodes = (x for x in walk(matrix) if isinstance(x, MatrixFunction) and sides.holds_vectors(x))
    node = next((x for x in nodes if not has_scalar_bulk(x.matrix, sides)), None)
    if node is None or matrix.free_symbols or not all(x.is_given for x in fixed_letters(matrix)):
        return None
    if holds(matrix, Entrywise) or order_in_n(node.matrix) != 0:
        return None
    is_plain = is_random(node) and is_self_adjoint(node.matrix)
    return node if is_plain and _is_linear_in(matrix, node) else None


def _is_linear_in(matrix: Matrix, part: Matrix) -> bool:
    """Tell whether each term holds the part just once."""

    def degrees(node: Matrix, children: list[set[int]]) -> set[int]:
        if node == part:
            return {1}
        if isinstance(node, Sum | Scaled):
            return set().union(*children)
        if isinstance(node, Product):
            return set(map(sum, product(*children)))
        return {2} if any(map(any, children)) else {0}

    return bool(fold(matrix, degrees) == {1})


def _through_resolvents(
    matrix: Matrix, node: MatrixFunction, planner: Planner, sides: Sides
) -> Expr:
    """Write f as partial fractions on the bulk and the outliers, and add up their traces."""
    law = planner.answer(LAW, bulk_of(node.matrix, sides, "A function"))
    breaks = on_spectrum(node.f.formula, {}, law).breaks
    if any(float(a) < x < float(b) for a, b in law.exact_support() for x in breaks):
        raise UnsupportedError(
            f"Beside vectors, a function must be smooth on the bulk, but {node} has a step or a "
            f"kink there. rm.sample takes it as it is."
        )
    if points := [float(own.position) for own in planner.answer(OUTLIERS, node.matrix)]:
        law = mixture([law, Discrete(points)])
    poles, weights, size, _ = fractions_of(node, {}, law, FLOAT_BITS, 1, node.matrix)[0]

    def with_resolvent(pole: complex) -> Matrix:
        return replaced(matrix, {node: (node.matrix - as_exact(pole, real=False)).inv()})

    def at(pole: complex) -> complex:
        route = _by_expansion(with_resolvent(pole), matrix, planner, sides)
        return complex(route.combine(*(part.answer for part in route.parts)))

    # Near an outlier one resolvent may fluctuate, though their sum does not.
    require_concentration(with_resolvent(2j * max(map(abs, poles), default=1)), planner, matrix)
    is_real, terms = matrix.H == matrix.T, []
    for pole, weight in zip(poles, map(complex, weights), strict=True):
        term = weight * at(pole)
        terms += [term, term.conjugate() if is_real else weight.conjugate() * at(pole.conjugate())]
    total, bound = complex(sum(terms)), _ROUNDING * (sum(map(abs, terms)) + size)
    if bound > _PROMISED * abs(total) and bound > _NEGLIGIBLE:
        raise AccuracyError(
            f"The trace of {matrix} is lost in rounding beside the largest values of {node}."
        )
    return sympy.Float(total.real) + (sympy.I * total.imag if total.imag else 0)
