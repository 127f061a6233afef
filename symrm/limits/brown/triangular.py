"""Expressions that a profile or a diagonal with zeros makes triangular, or block triangular."""

import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import Company
from symrm.errors import UnsupportedError
from symrm.exact.numbers import as_exact
from symrm.exact.symbols import n
from symrm.limits.brown.measure import BROWN
from symrm.limits.brown.mixture import Mixture
from symrm.limits.fixed.exact import is_exact, joint_spectrum, value_on
from symrm.limits.fixed.model import is_random, with_letters
from symrm.limits.planner import Keeps, Planner, Route, rewriting, rule
from symrm.limits.profiles.diagonals import is_diagonal
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.rewriting import split_constant, split_terms
from symrm.matrices.ensembles import Gaussian, Letter, ProfiledGaussian
from symrm.matrices.expression import (
    Identity,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    add,
    holds_profile,
    multiply,
    split_coefficient,
    walk,
)
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.profiles.lines import COL, ROW
from symrm.matrices.profiles.profile import Surface

_ROWS = 10**9  # a share in floats is the nearest fraction with at most this denominator


@rewriting(
    "All its matrices are triangular, and the diagonals of the random ones tend to 0.",
    keeps=Keeps.FIRST_ORDER,
)
def triangular_profiles(matrix: Matrix, planner: Planner) -> Matrix:
    nodes = list(walk(matrix)) if holds_profile(matrix) else []
    if not all(isinstance(x, Letter | Identity | Scaled | Sum | Product | Power) for x in nodes):
        return matrix
    noise = [x for x in nodes if isinstance(x, Letter) and not isinstance(x.ensemble, Diagonal)]
    if not any(noise and all(_is_triangular(x, upper) for x in noise) for upper in (True, False)):
        return matrix
    ProfileModel(matrix)  # it refuses terms that have no limit
    return with_letters(matrix, {x.ensemble.name: 0 * x for x in noise})


def _is_triangular(letter: Letter, upper: bool) -> bool:
    own = letter.ensemble
    if not (isinstance(own, ProfiledGaussian) and own.is_square):
        return False
    less, more = (COL, ROW) if upper != letter.transposed else (ROW, COL)
    beyond = {more: less + sympy.Dummy(positive=True)}
    return isinstance(own.variances, Surface) and own.variances.formula.xreplace(beyond) == 0


@rule(
    "In M + L·G·R with diagonal M, L and R, a row where L·R vanishes has its entry of M as an "
    "eigenvalue. The other rows form a smaller matrix of the same kind."
)
def silent_rows(matrix: Matrix, planner: Planner) -> Route | None:
    if matrix.free_symbols or holds_profile(matrix) or not is_diagonal(matrix):
        return None
    centre, rest = split_constant(matrix)
    factor, terms = split_terms(rest)
    means = [factor * x for x in terms if not is_random(x)]
    coefficient, word = split_coefficient(factor * add(0 * rest, *filter(is_random, terms)))
    if not (means and isinstance(word, Product) and is_random(word)):
        return None
    noise, *others = filter(is_random, word.factors)
    gains = [x for x in word.factors if not is_random(x)]
    if others or not (isinstance(noise, Letter) and isinstance(noise.ensemble, Gaussian)):
        return None
    scale = sympy.simplify(coefficient * sympy.sqrt(matrix.shape[0]))
    if scale.has(n) or any(split_coefficient(x)[0].has(n) for x in walk(add(*means, *gains))):
        return None
    atoms, active = dict[Expr, Expr](), []
    for share, mean, gain in _steps(add(*means), multiply(*gains)):
        if gain == 0:
            atoms[centre + mean] = atoms.get(centre + mean, 0) + share
        else:
            active.append((share, mean, abs(gain)))
    if not (atoms and active):
        return None
    shares, values, moduli = zip(*active, strict=True)
    left, mass = Diagonal("L", moduli, weights=shares), 1 - sum(atoms.values())
    block = scale * sympy.sqrt(mass / n) * left * Gaussian("G")
    block += centre + Diagonal("M", values, weights=shares)
    plans = [planner.required(BROWN, x) for x in (block, *(x * Identity(n) for x in atoms))]
    weights = [mass, *atoms.values()]
    return Route(lambda *parts: Mixture(parts, weights).named(matrix, planner), plans)


def _steps(mean: Matrix, gain: Matrix) -> list[tuple[Expr, ...]]:
    """Return the share of each step of two diagonals, with their values. A function has none."""
    parts = mean, gain
    if all(map(is_exact, parts)):
        cells = joint_spectrum(fixed_letters(*parts))
        return [(share, *(value_on(x, cell) for x in parts)) for share, cell in cells]
    company = Company(parts, is_cut=False)
    if company.representation.is_quadrature:
        if ((company.entries(gain) == 0) & (company.entries(mean) != 0)).any():
            raise UnsupportedError(
                f"Where {gain} vanishes, the eigenvalues are those of {mean}. That needs lists of "
                f"values along the diagonals, not functions. Give arrays of their values."
            )
        return []
    shares = (sympy.Rational(x).limit_denominator(_ROWS) for x in company.weights(mean))
    values = (map(_exact, company.entries(x)) for x in parts)
    return [row for row in zip(shares, *values, strict=True) if row[0]]


def _exact(z: complex) -> Expr:
    return as_exact(z.real, "An entry") + sympy.I * as_exact(z.imag, "An entry")
