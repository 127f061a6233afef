"""Expressions that a profile makes triangular."""

import sympy

from symrm.limits.fixed.model import with_letters
from symrm.limits.planner import Keeps, Planner, rewriting
from symrm.limits.profiles.model import ProfileModel
from symrm.matrices.ensembles import Letter, ProfiledGaussian
from symrm.matrices.expression import (
    Identity,
    Matrix,
    Power,
    Product,
    Scaled,
    Sum,
    holds_profile,
    walk,
)
from symrm.matrices.fixed import Diagonal
from symrm.matrices.profiles.lines import COL, ROW
from symrm.matrices.profiles.profile import Surface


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
