"""The kernels that make atoms beside given matrices and variance profiles."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import Company
from symrm.exact.symbols import n
from symrm.limits.fixed.parts import is_part
from symrm.matrices.ensembles import Invariant, Profiled, Wishart
from symrm.matrices.expression import Matrix, Product
from symrm.matrices.profiles.profile import Profile, middles

_MOST_UNITS = 10**6  # the common denominator of the cuts, up to which floats count whole units


def index_of(array: np.ndarray) -> int:
    """Return the least k for which no later power has a larger kernel than the k-th."""
    from scipy.linalg import orth

    # The powers themselves would lose their small singular values to rounding.
    k, image = 1, orth(array)
    while image.size and (smaller := orth(array @ image)).shape != image.shape:
        k, image = k + 1, smaller
    return k


def lightest_kernel(node: Matrix) -> float:
    """Return the least share on which it may vanish, or 1 if there is none."""
    if is_part(node):
        return _lightest_zero(node)
    if isinstance(node, Profiled):
        return _narrowest_gap(node.variances)
    if isinstance(node, Invariant):
        return float(node.law.mass_at_zero()) or 1
    if isinstance(node, Wishart):
        inner = [node.samples]
    else:
        inner = [x.shape[1] for x in node.factors[:-1]] if isinstance(node, Product) else []
    lacks = (1 - sympy.limit(side / node.shape[0], n, sympy.oo) for side in inner)
    return float(min((x for x in lacks if x > 0), default=1))


def _narrowest_gap(profile: Profile) -> float:
    """A kernel needs zeros along the diagonal. Its share is a difference of widths of steps."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import structural_rank

    cuts = _cuts(profile)
    marks = sorted({*cuts, *(1 - t for t in cuts)})
    x, gaps = np.array(middles(marks), float), {high - low for low, high in pairwise(marks)}
    if (pattern := profile.at(x[:, None], x) != 0).diagonal().all():
        return 1
    if profile.is_stepped and len(gaps) == 1:
        return float(1 - structural_rank(csr_array(pattern)) / len(x)) or 1
    return float(min(gaps))


def _lightest_zero(part: Matrix) -> float:
    """Return the least share of a step of a diagonal with the value 0, or 1 if there is none."""
    company = Company((part,), is_cut=False)
    if company.representation.is_quadrature or (entries := company.entries(part)).ndim == 2:
        return 1
    return float(company.weights(part)[entries == 0].min(initial=1))


def _cuts(profile: Profile) -> list[Fraction]:
    """Return 0, 1 and the places between at which its lines meet the sides of the square."""
    cuts = {(c - b * y) / a for a, b, c in profile.lines if a for y in (0, 1)}
    cuts |= {(c - a * x) / b for a, b, c in profile.lines if b for x in (0, 1)}
    return sorted({Fraction(0), Fraction(1), *(t for t in cuts if 0 < t < 1)})


def share_off_cycles(profile: Profile) -> Expr | None:
    """Return the atom of a square Gaussian matrix with a stepped profile, or None.

    Its eigenvalues off 0 are as many as the rows that disjoint cycles of its entries can cover.
    That is the largest circulation among the steps, in which none passes on more than its width.
    """
    from scipy.optimize import linprog
    from scipy.sparse import eye_array

    if not profile.is_stepped:
        return None
    cuts = _cuts(profile)
    x, units = np.array(middles(cuts), float), math.lcm(*(t.denominator for t in cuts))
    if (pattern := profile.at(x[:, None], x) != 0).diagonal().all():
        return sympy.S.Zero
    if units > _MOST_UNITS or not pattern.any():
        return None
    leaving, entering = (eye_array(len(x), format="csc")[:, k] for k in pattern.nonzero())
    widths = np.diff([int(t * units) for t in cuts])
    best = linprog(-np.ones(pattern.sum()), leaving, widths, leaving - entering, 0 * widths)
    return 1 - sympy.Rational(round(-best.fun), units)
