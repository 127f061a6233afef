"""The rules for the outliers of an expression."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import sympy
from sympy import Expr
from sympy.logic.boolalg import Boolean

from symrm.errors import InputError, UnsupportedError
from symrm.exact.formulas.formula import bare
from symrm.exact.formulas.opaque import Call
from symrm.exact.numbers import sign
from symrm.exact.rounding import in_floats, long_in_floats
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.laws.value import VARIABLE
from symrm.limits.fixed.model import is_random
from symrm.limits.fixed.position import in_random_position
from symrm.limits.functions.forms import in_one_argument
from symrm.limits.gaussian_equivalence import EQUIVALENCE, equivalent_for_outliers, kernels_for_law
from symrm.limits.planner import LAW, Keeps, Planner, Question, Route, rewriting, rule
from symrm.limits.positivity import has_ridge, is_plainly_positive
from symrm.limits.profiles.activations import activations_in_outliers
from symrm.limits.profiles.rules import constant_profiles
from symrm.limits.rewriting import replaced, rewritten
from symrm.limits.scaling import order_in_n, require_sizes_in_n
from symrm.limits.vectors.bulk import Sides, bulk_of
from symrm.limits.vectors.hidden import with_spiked_sums, with_vectors
from symrm.limits.vectors.outliers.equations import position_equation
from symrm.limits.vectors.outliers.gaps import gaps, in_lowest_terms
from symrm.limits.vectors.outliers.outlier import Outlier, Source, under
from symrm.limits.vectors.outliers.perturbation import Perturbation, perturbations
from symrm.limits.vectors.outliers.search import crossings, runs
from symrm.limits.vectors.outliers.symbolic import Branch, branches, value_of
from symrm.limits.vectors.roots import factor_of, has_scalar_bulk, with_factors
from symrm.limits.vectors.scalars import NoLimitError
from symrm.matrices.ensembles import Gaussian
from symrm.matrices.expression import (
    Entrywise,
    Inverse,
    Matrix,
    MatrixFunction,
    holds_fixed,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import EXP, LOG, SQRT, ScalarFunction
from symrm.matrices.symmetry import is_self_adjoint, refuse_spectrum, self_adjoint_pairs

OUTLIERS = Question[list[Outlier]]("outliers", "outliers", Keeps.SPECTRUM, as_written=True)


@rewriting(
    "A few samples, or a few eigenvalues that stand apart, are vectors.", keeps=Keeps.SPECTRUM
)
def hidden_vectors(matrix: Matrix, planner: Planner) -> Matrix:
    return rewritten(with_vectors(matrix, any_bulk=True), with_spiked_sums)


@rewriting(EQUIVALENCE, keeps=Keeps.SPECTRUM)
def gaussian_equivalence(matrix: Matrix, planner: Planner) -> Matrix:
    linear = kernels_for_law(matrix, planner)
    bulk_of(linear, Sides(matrix), "An outlier")  # refuses a vector under an activation
    activations = [x for x in walk(matrix) if isinstance(x, Entrywise)]
    # Outside them, a fixed matrix would keep its position to the column of ones.
    outside = replaced(matrix, {x: Gaussian(f"({x})", *x.shape) for x in activations})
    if holds_fixed(matrix) and not holds_fixed(outside):
        matrix = in_random_position(matrix) or matrix
    return equivalent_for_outliers(matrix, planner)


@rewriting("With P = L·L*, the product P·A has the eigenvalues of L*·A·L.", keeps=Keeps.SPECTRUM)
def self_adjoint_form(matrix: Matrix, planner: Planner) -> Matrix:
    sides = Sides(matrix)
    if not sides.ranks or is_self_adjoint(matrix):
        return matrix

    def is_positive(half: Matrix) -> bool:
        bulk = bulk_of(half, sides, "An outlier")
        return is_plainly_positive(bulk) or bool(planner.answer(LAW, bulk).is_nonnegative())

    def cost(half: Matrix) -> tuple[bool, bool]:
        """A fixed bulk has a plain root, and a half without vectors is positive if its bulk is."""
        bulk = bulk_of(half, sides, "An outlier")
        return is_random(bulk) or not holds_fixed(bulk), sides.holds_vectors(half)

    orders = (pair[::step] for pair in self_adjoint_pairs(matrix) for step in (1, -1))
    for positive, other in sorted(orders, key=lambda pair: cost(pair[0])):
        if is_positive(positive):
            factor = factor_of(positive, sides)
            return factor.H * other * factor
    refuse_spectrum(matrix)


@rewriting(
    "The root of P is L·O, where L·L* = P and L is the root of the bulk plus a finite rank. The "
    "matrix beside it looks alike in every basis, and absorbs the rotation O.",
    keeps=Keeps.SPECTRUM,
)
def root_as_factor(matrix: Matrix, planner: Planner) -> Matrix:
    return with_factors(matrix)


def _as_moebius_map(matrix: Matrix) -> Matrix | None:
    """Write (a·B + b)·(c·B + d)⁻¹ with symbols as a function of B, if it exists for all values."""
    inverses = [x for x in walk(matrix) if isinstance(x, Inverse)]
    if not (matrix.free_symbols and inverses and all(has_ridge(x.matrix) for x in inverses)):
        return None
    base, formula = in_one_argument(matrix)
    if base is None or order_in_n(base) != 0 or not formula.is_rational_function(VARIABLE):
        return None
    top, bottom = (sympy.degree(x, VARIABLE) for x in sympy.fraction(sympy.cancel(formula)))
    is_moebius = top <= bottom == 1 and not formula.has(n)
    return MatrixFunction(ScalarFunction(formula), base) if is_moebius else None


def _not_constant(node: Matrix) -> Boolean:
    """Return a·d ≠ b·c for a Möbius map. A constant one takes every outlier into the bulk."""
    assert isinstance(node, MatrixFunction)
    slope = sympy.numer(sympy.cancel(node.f.formula.diff(VARIABLE)))
    return sympy.true if sign(slope) else (slope > 0).simplify() | (slope < 0).simplify()


@rule("A function takes outliers to outliers, unless it takes them into the bulk.")
def function_of_outliers(matrix: Matrix, planner: Planner) -> Route | None:
    moebius, sides = _as_moebius_map(matrix), Sides(matrix)
    factor, node = split_coefficient(moebius or matrix)
    if not isinstance(node, MatrixFunction | Inverse) or has_scalar_bulk(node.matrix, sides):
        return None
    is_one_to_one = moebius or (isinstance(node, MatrixFunction) and node.f in (SQRT, EXP, LOG))
    if matrix.free_symbols and (factor.free_symbols or not is_one_to_one):
        return None
    if isinstance(node, Inverse) and order_in_n(bulk_of(node.matrix, sides, "An outlier")) != 0:
        return None

    def images(law: Law, inner: list[Outlier]) -> list[Outlier]:
        found, is_apart = [], _not_constant(moebius) if moebius else sympy.true
        for own in inner:
            value, order = _image(node, factor, bare(own.position))
            value = sympy.factor(value) if moebius else value
            if order or matrix.free_symbols or any(gap.holds(value) for gap in gaps(law)):
                condition = own.condition & is_apart
                found += [_Found(value, order, condition, source) for source in own._sources]
        return _collected(found, matrix)

    bulk = bulk_of(matrix, sides, "An outlier")
    return Route(images, [planner.required(LAW, bulk), planner.required(OUTLIERS, node.matrix)])


@rule(
    "The matrix is its bulk B plus U·C·U*, with a few vectors in U. Outliers are the zeros of "
    "det(1 + C·U*·(B − z)⁻¹·U) in the gaps of the law below. The signs of a Hermitian form of that "
    "matrix count them."
)
def determinant(matrix: Matrix, planner: Planner) -> Route:
    require_sizes_in_n(matrix)
    bulk = bulk_of(matrix, Sides(matrix), "An outlier")
    bulk = bulk if order_in_n(bulk) >= 0 else 0 * bulk
    return Route(partial(_outliers, matrix, bulk, planner), [planner.required(LAW, bulk)])


TABLE = [
    constant_profiles,
    activations_in_outliers,
    hidden_vectors,
    gaussian_equivalence,
    self_adjoint_form,
    root_as_factor,
    function_of_outliers,
    determinant,
]


def _image(node: MatrixFunction | Inverse, factor: Expr, position: Expr) -> tuple[Expr, Expr]:
    """Return c and p such that factor·f(position) is c·n**p, to leading order, and p ≥ 0."""
    value = factor * (1 / position if isinstance(node, Inverse) else node.f.on_exact(position))
    if value.free_symbols <= {n} and not value.is_real:
        raise InputError(
            f"{node} is not defined, since {node.matrix} has an outlier at {position}."
        )
    if not value.has(n):
        return in_lowest_terms(value) if value.is_number else value, sympy.S.Zero
    coefficient, order = value.as_coeff_exponent(n)
    if order > 0 and not coefficient.has(n):
        return coefficient, order
    limit = sympy.limit(value, n, sympy.oo) if value.free_symbols == {n} else value
    if limit.is_number and limit.is_finite and not limit.has(sympy.AccumBounds, sympy.Limit):
        return limit, sympy.S.Zero
    raise UnsupportedError(
        f"An outlier needs a limit or a power of n, but {node.matrix} has one near {position}, "
        f"which gives about {value}. Take the outliers of {node.matrix}."
    )


class _Found(NamedTuple):
    """An eigenvalue at position·n**order."""

    position: Expr
    order: Expr
    condition: Boolean
    source: Source


def _outliers(matrix: Matrix, bulk: Matrix, planner: Planner, law: Law) -> list[Outlier]:
    try:
        groups = perturbations(matrix, bulk, planner)
    except NoLimitError as error:
        raise InputError(
            f"Outliers need terms of finite rank that have a limit, but {matrix} {error}. "
            f"rm.eigenvalues takes it as it is."
        ) from None
    known: dict[Hashable, Sequence[Branch]] = {}
    found = []
    for group in groups:
        if group.signature not in known:
            known[group.signature] = _branches(group)
        for position, multiplicity, condition, examples in known[group.signature]:
            source = Source(group, position, multiplicity, examples)
            if not group.is_exact or law.rests_on_floats:
                position = position if isinstance(position, Call) else in_floats(position)
                condition = long_in_floats(condition)
            found.append(_Found(position, group.order, condition, source))
    return _collected(found, matrix)


def _branches(group: Perturbation) -> Sequence[Branch]:
    if group.free_symbols:
        return branches(group, position_equation(group))
    equation = position_equation(group) if group.is_exact else None
    return [Branch(*crossing, sympy.true, ()) for crossing in crossings(group, equation)]


def _collected(found: list[_Found], matrix: Matrix) -> list[Outlier]:
    """Join equal outliers, and sort them; a formula counts by its last example."""
    groups: list[list[_Found]] = []
    for _, alike in groupby(sorted(found, key=_growth), key=_growth):
        if matrix.free_symbols:
            equal: dict[Hashable, list[_Found]] = {}
            for own in sorted(alike, key=_typical_position):
                equal.setdefault((own.position, own.condition), []).append(own)
            groups += equal.values()
        else:
            groups += runs(list(alike))
    return [
        Outlier(
            under(run[0].position * n ** run[0].order, run[0].condition),
            sum(own.source.multiplicity for own in run),
            run[0].condition,
            matrix,
            tuple(own.source for own in run),
        )
        for run in groups
    ]


def _growth(found: _Found) -> Expr:
    return found.order if not found.order or _typical_position(found) > 0 else -found.order


def _typical_position(found: _Found) -> float:
    values, position = found.source.examples[-1] if found.source.examples else ((), None)
    formula = found.position.xreplace(dict.fromkeys(found.position.atoms(Call), position))
    ones = dict.fromkeys(formula.free_symbols, sympy.S.One)  # a ridge outside leaves the order
    return complex(value_of(formula, ones | dict(values))).real
