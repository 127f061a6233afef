"""A profile of a few steps, written with a plain matrix between diagonal ones.

Let Pₐ be the projection on the rows of step a, and let Eₐ have the deviations of that row along its
diagonal. Then Σ Pₐ·X·Eₐ has the profile, at every size.
"""

from fractions import Fraction
from itertools import pairwise
from typing import Any

import sympy
from sympy import Expr

from symrm.matrices.ensembles import Letter, Profiled
from symrm.matrices.expression import Matrix, Zero, add, as_matrix, fold, holds_profile
from symrm.matrices.fixed import Diagonal
from symrm.matrices.profiles.profile import middles

_FEW_STEPS = 8  # along each side; a word of length k has about that to the power k terms


def in_plain_letters(value: Any, action: str, *, self_adjoint: bool = True) -> Matrix:
    """Check the argument of an action that takes fixed matrices, and so profiles of few steps.

    A Wigner matrix needs half the terms if its form need not show that it is `self_adjoint`.
    """
    matrix = as_matrix(value, action, takes_fixed=True, takes_profiles=True)
    if holds_profile(matrix):
        matrix = fold(matrix, lambda node, own: _written_out(node.rebuild(own), self_adjoint))
    return as_matrix(matrix, action, takes_fixed=True)


def _written_out(node: Matrix, self_adjoint: bool) -> Matrix:
    if not (isinstance(node, Letter) and isinstance(own := node.ensemble, Profiled)):
        return node
    profile, zero, one = own.variances, Fraction(0), Fraction(1)
    if not (profile.is_stepped and profile.is_exact):
        return node
    rows = sorted({zero, one, *(x.c / x.a for x in profile.lines if x.a and 0 < x.c / x.a < 1)})
    cols = sorted({zero, one, *(x.c / x.b for x in profile.lines if x.b and 0 < x.c / x.b < 1)})
    if own.self_adjoint:
        rows = cols = sorted({*rows, *cols})
    if max(len(rows), len(cols)) > _FEW_STEPS + 1:
        return node
    terms, in_halves = list[Matrix]([Zero(*own.shape)]), self_adjoint and own.self_adjoint
    for a, x in enumerate(middles(rows)):
        marks = [sympy.Integer(a == b) for b in range(len(rows) - 1)]
        deviations = [sympy.sqrt(profile.branch(x, y)) for y in middles(cols)]
        if in_halves:  # this is the upper triangle, to which its adjoint is added
            deviations = [*marks[:a], deviations[a] / 2, *deviations[a + 1 :]]
        left = _diagonal(f"P{a + 1}[{own.name}]", marks, rows, own.shape[0])
        right = _diagonal(f"E{a + 1}[{own.name}]", deviations, cols, own.shape[1])
        terms += [left * own.plain * right] if any(x != 0 for x in deviations) else []
    whole = add(*terms) + add(*terms).H if in_halves else add(*terms)
    whole = whole.H.T if node.conjugated else whole
    return whole.T if node.transposed else whole


def _diagonal(name: str, values: list[Expr], cuts: list[Fraction], size: Expr) -> Matrix:
    return Diagonal(name, values, size, weights=[high - low for low, high in pairwise(cuts)])
