"""The rules for a Brown measure with vectors, fixed matrices or variance profiles."""

from itertools import groupby, takewhile

import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import Company
from symrm.dyson.pencils.letters import fresh_names
from symrm.errors import UnsupportedError
from symrm.exact.numbers import require_numeric
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.limits.brown.diagonals import (
    modulus,
    smooth_pieces,
    with_diagonal_for_term,
    with_eigenvalues,
)
from symrm.limits.brown.graph import on_curve
from symrm.limits.brown.invariance import is_r_diagonal
from symrm.limits.brown.layers import Layers
from symrm.limits.brown.measure import BROWN
from symrm.limits.brown.mixture import Mixture
from symrm.limits.brown.radial import Radial
from symrm.limits.brown.reducible import common_base
from symrm.limits.brown.rules import (
    DOUBLED_PENCIL,
    ON_A_CURVE,
    TRIANGULAR,
    of_diagonal_blocks,
    real_parameter,
)
from symrm.limits.brown.solved.circles import with_symmetry
from symrm.limits.brown.solved.deformation import FromSingularValues
from symrm.limits.brown.solved.given import WithFixed, WithoutNoise, WithProfiles
from symrm.limits.brown.triangular import triangular_profiles
from symrm.limits.fixed.model import irrational_part, is_random
from symrm.limits.fixed.parts import is_part, limits_with_fixed
from symrm.limits.fixed.position import has_exact_spectrum, with_law_for_function
from symrm.limits.fixed.rules import one_fixed_matrix
from symrm.limits.planner import LAW, TRACE, Keeps, Planner, Route, rewriting, rule
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.profiles.rules import constant_profiles
from symrm.limits.rewriting import split_constant
from symrm.limits.scaling import limit_expressions, order_in_n
from symrm.limits.vectors.bulk import Sides, bulk_of
from symrm.limits.vectors.hidden import with_vectors
from symrm.matrices.ensembles import Invariant, leaves
from symrm.matrices.expression import (
    Inverse,
    Matrix,
    Product,
    holds_fixed,
    holds_profile,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Diagonal, fixed_letters

_FEW = 8  # atoms in all layers; with more, the exact law of their product takes seconds


def _holds_given(matrix: Matrix) -> bool:
    return holds_fixed(matrix) or holds_profile(matrix)


@rewriting("Terms of finite rank move only a few eigenvalues.", keeps=Keeps.FIRST_ORDER)
def bulk(matrix: Matrix, planner: Planner) -> Matrix:
    sides = Sides(written := with_vectors(matrix))
    return bulk_of(written, sides, "A Brown measure") if sides.ranks else matrix


@rule(ON_A_CURVE)
def curve_beside_given(matrix: Matrix, planner: Planner) -> Route | None:
    if not _holds_given(matrix):
        return None
    for letter in fixed_letters(matrix):
        letter.require_given("A Brown measure")
    if (found := real_parameter(matrix, LAW, planner)) is None:
        return None
    return Route(lambda law: on_curve(law, found[1]).named(matrix, planner), [found[0]])


@rule(TRIANGULAR)
def triangular_beside_given(matrix: Matrix, planner: Planner) -> Route | None:
    return of_diagonal_blocks(matrix, BROWN, planner) if _holds_given(matrix) else None


@rewriting(
    "Its blocks are functions of one self-adjoint matrix, so only the law of that counts.",
    keeps=Keeps.FIRST_ORDER,
)
def blocks_in_one_matrix(matrix: Matrix, planner: Planner) -> Matrix:
    if not _holds_given(matrix) or matrix.free_symbols or (found := common_base(matrix)) is None:
        return matrix
    base, written_in = found
    if not is_random(base) or holds_profile(base):
        return matrix
    law = planner.answer(LAW, base / (scale := n ** order_in_n(base)))
    letter = Invariant(next(fresh_names(matrix, "H")), law, base.shape[0])
    return written if len(leaves(written := written_in(scale * letter))) == 1 else matrix


@rule("It is not random, so its measure is that of its own eigenvalues.")
def without_noise(matrix: Matrix, planner: Planner) -> Route | None:
    if is_random(matrix) or not holds_fixed(matrix):
        return None
    require_numeric(matrix.free_symbols, f"The Brown measure of {matrix}")
    if not is_part(matrix):
        raise UnsupportedError(f"{matrix} is not random, so its coefficients must not hold n.")
    if not Company((matrix,), is_cut=False).representation.is_quadrature:
        return Route(lambda: WithoutNoise(sympy.S.Zero, matrix, planner).named(matrix, planner))
    if (pieces := smooth_pieces(matrix)) is None:
        raise UnsupportedError(
            f"Without noise, a Brown measure needs lists or formulas along the diagonals, but "
            f"{matrix} has others. Give arrays of their values."
        )
    parts = [on_curve(law, function).named(matrix, planner) for _, law, function in pieces]
    shares = [share for share, _, _ in pieces]
    whole = Mixture(parts, shares, "on curves") if parts[1:] else parts[0]
    return Route(lambda: whole.named(matrix, planner))


def _as_layers(matrix: Matrix, planner: Planner) -> tuple[Expr, list[Matrix]] | None:
    """Write c + L·A·M·B·R as c + A·|M|·B·|R·L|, with the moduli in random position.

    That holds for any number of R-diagonal factors A, B, … that are free from each other. Return c
    and the layers A·|M|, B·|R·L|, …, each of them bounded.
    """
    centre, rest = split_constant(matrix)
    coefficient, word = split_coefficient(rest)
    if holds_profile(matrix) or not isinstance(word, Product) or not is_random(word):
        return None
    left = list(takewhile(is_part, word.factors))
    turned = [*word.factors[len(left) :], *left]
    runs = [multiply(*run) for _, run in groupby(turned, is_part)]
    random, given = runs[::2], runs[1::2]
    if not given or holds_fixed(whole := coefficient * multiply(*random)):
        return None
    if any(x.shape != matrix.shape for x in runs) or irrational_part(whole):
        return None
    if sum(len(leaves(x)) for x in random) > len(leaves(*random)):
        return None
    random = [x * n ** -order_in_n(x) for x in (coefficient * random[0], *random[1:])]
    if order_in_n(whole) != 0:
        return None
    if not all(is_r_diagonal(limit_expressions(x)[x], planner) for x in random):
        return None
    names = fresh_names(matrix, "T")
    moduli = [own for x in given if (own := modulus(x, next(names), planner)) is not None]
    if len(moduli) < len(given):
        return None
    return centre, [*map(multiply, random, moduli), *random[len(moduli) :]]


_SINGULAR_VALUES = (
    "No rotation on either side changes its random factors, so only the singular values of the "
    "fixed ones between them count. Those at its ends join: L·A·R has the eigenvalues of A·R·L."
)


@rewriting(_SINGULAR_VALUES, keeps=Keeps.MOMENTS)
def exact_singular_values(matrix: Matrix, planner: Planner) -> Matrix:
    is_exact = all(map(has_exact_spectrum, fixed_letters(matrix)))
    if not is_exact or (found := _as_layers(matrix, planner)) is None:
        return matrix
    centre, layers = found
    laws = (x.law for x in leaves(*layers).values() if isinstance(x, Invariant))
    if len(layers) > 1 and not matrix.free_symbols and sum(len(x.atoms()) for x in laws) > _FEW:
        return matrix
    return centre + multiply(*layers)


@rule(_SINGULAR_VALUES)
def singular_values(matrix: Matrix, planner: Planner) -> Route | None:
    if (found := _as_layers(matrix, planner)) is None:
        return None
    centre, layers = found
    if len(layers) > 1 and not matrix.free_symbols:
        plans = [planner.required(BROWN, x) for x in layers]
        if all(isinstance(plan.answer, Radial) for plan in plans):  # none lies on a circle
            return Route(lambda *parts: Layers(centre, parts).named(matrix, planner), plans)
    plan = planner.required(BROWN, centre + multiply(*layers))
    return Route(lambda measure: measure.named(matrix, planner), [plan])


@rule(
    "It is M + L·G·R with a circular or a Haar matrix G, so its measure follows from one scalar "
    "equation in the singular values of L⁻¹(M − z)R⁻¹. With elliptic noise it is the image of that."
)
def deformation(matrix: Matrix, planner: Planner) -> Route | None:
    centre, rest = split_constant(with_diagonal_for_term(matrix))
    if not (holds_fixed(rest) and is_random(rest)) or holds_profile(rest):
        return None
    first, *others = fixed_letters(rest)
    has_law = isinstance(first, Diagonal) and isinstance(first.values, Law) and not others
    if matrix.free_symbols or irrational_part(rest) or has_law:  # a law needs no quadrature
        return None
    measure = FromSingularValues.of(centre, rest, planner)
    return None if measure is None else Route(lambda: with_symmetry(measure, matrix, planner))


@rewriting(
    "The random matrices are invariant under rotations, and the one fixed matrix is normal. So it "
    "may be taken as diagonal.",
    keeps=Keeps.FIRST_ORDER,
)
def normal_matrix(matrix: Matrix, planner: Planner) -> Matrix:
    is_plain = holds_fixed(matrix) and not holds_profile(matrix)
    return with_eigenvalues(matrix) if is_plain else matrix


@rewriting(
    "The random matrices are invariant under rotations, so only the values of the diagonal count.",
    keeps=Keeps.FIRST_ORDER,
)
def one_function(matrix: Matrix, planner: Planner) -> Matrix:
    is_plain = is_random(matrix) and not holds_profile(matrix)
    return with_law_for_function(matrix, may_turn=True) if is_plain else matrix


def _require_pencil(matrix: Matrix, planner: Planner) -> None:
    if part := irrational_part(matrix):
        raise UnsupportedError(
            f"Beside fixed matrices or a profile, a Brown measure needs an expression that is "
            f"rational in its random matrices, but {matrix} holds {part}."
        )
    for node in () if matrix.free_symbols else walk(matrix):
        if isinstance(node, Inverse) and is_random(node):
            planner.answer(TRACE, node)  # it refuses an inverse that is not bounded


@rule(f"{DOUBLED_PENCIL} A variance profile makes it one equation for each position.")
def doubled_pencil_with_profiles(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_profile(matrix):
        return None
    _require_pencil(matrix, planner)
    ProfileModel(matrix)  # so that a refusal comes at once
    return Route(
        lambda: with_symmetry(WithProfiles(*split_constant(matrix), planner), matrix, planner)
    )


@rule(f"{DOUBLED_PENCIL} The fixed matrices stay untraced in its constant.")
def doubled_pencil_with_fixed(matrix: Matrix, planner: Planner) -> Route | None:
    if not holds_fixed(matrix):
        return None
    _require_pencil(matrix, planner)
    limits_with_fixed(matrix)  # it refuses sizes and terms that have no limit
    return Route(
        lambda: with_symmetry(WithFixed(*split_constant(matrix), planner), matrix, planner)
    )


TABLE = (
    bulk,
    constant_profiles,
    triangular_profiles,
    curve_beside_given,
    triangular_beside_given,
    blocks_in_one_matrix,
    exact_singular_values,
    without_noise,
    deformation,
    singular_values,
    one_function,
    one_fixed_matrix,
    normal_matrix,
    doubled_pencil_with_profiles,
    doubled_pencil_with_fixed,
)
