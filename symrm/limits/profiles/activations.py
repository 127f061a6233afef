"""The Gaussian equivalent of an activation whose input has a variance profile.

If the entries of G have the variances V(x, y), then σ(G) acts as c₀ + a ⊙ G + Z, entry by entry.
Here c₀ and c₁ = a·√V are Hermite coefficients at that variance, and Z is new noise with the rest of
the variance of σ. For a slope a(x, y) = Σ d(x)·e(y) of low rank, a ⊙ G is Σ D·G·E with diagonal
matrices.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy

from symrm.dyson.pencils.letters import fresh_names
from symrm.dyson.profiles.mesh import Mesh
from symrm.dyson.profiles.tabulated import Tabulated, is_resolved
from symrm.errors import UnsupportedError
from symrm.exact.size_limits import Limit
from symrm.exact.symbols import n
from symrm.limits.entrywise.activations import Replacer, unless_linear
from symrm.limits.entrywise.pieces import with_ones_in_pieces
from symrm.limits.entrywise.words import means_act_as_noise
from symrm.limits.finite_rank import FEW, finite_ranks, refuse_vector_in
from symrm.limits.gaussian_equivalence import equivalent_for_law, equivalent_for_trace
from symrm.limits.planner import Keeps, Planner, rewriting
from symrm.limits.positivity import has_ridge
from symrm.limits.profiles.entries import (
    NO_MEAN,
    EntryVariances,
    NoiseVariances,
    hermite_parts,
    times,
    window_of,
    word_letters,
)
from symrm.limits.profiles.model import without_profiles
from symrm.limits.rewriting import holds, replaced, rewritten
from symrm.limits.vectors.forms import ones
from symrm.limits.vectors.traces import have_one_trace
from symrm.matrices.activations import Activation
from symrm.matrices.activations.smooth import is_odd
from symrm.matrices.ensembles import Gaussian, Letter, Wigner
from symrm.matrices.expression import (
    Activated,
    Identity,
    Inverse,
    Matrix,
    MatrixFunction,
    Zero,
    add,
    fold,
    holds_profile,
    split_coefficient,
    walk,
)
from symrm.matrices.expression.functions import LOG
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.given import Given
from symrm.matrices.profiles.profile import Profile
from symrm.matrices.sampling.sizes import grows
from symrm.numerics.arrays import FloatArray

RANK = Limit("profile_rank", 6, "rank of an activation's slope, as a function of row and column")

_NEGLIGIBLE = 1e-10  # of the largest singular value
_UNSEEN = 0.01  # of the variance of the entries: the means that may lie beyond a low rank
_REFINEMENTS = 3  # of the mesh; where a variance vanishes, a slope is smooth but not analytic
_REASON = (
    "An activation acts as its input times a slope, plus independent noise. With a variance "
    "profile, both depend on the position of the entry."
)


class _Equivalent(NamedTuple):
    """What acts like one activation, and the means of its entries at the nodes of a mesh."""

    centred: Matrix
    mesh: Mesh
    means: FloatArray


class _Replacer:
    """It leaves the activations whose inputs have no profile. Means may count as noise."""

    def __init__(self, whole: Matrix, *, has_noisy_means: bool = False) -> None:
        self.whole, self._has_noisy_means = rewritten(whole, unless_linear), has_noisy_means
        self.done: dict[Matrix, _Equivalent] = {}
        self._names = fresh_names(whole, "a")
        self.centred: Matrix = fold(self.whole, self._replace)

    def _replace(self, node: Matrix, children: list[Matrix]) -> Matrix:
        if not (isinstance(node, Activated) and holds_profile(node)):
            return node.rebuild(children)
        if node.T in self.done:
            return self.done[node.T].centred.T
        self.done[node] = self._equivalent(node, children[0])
        return self.done[node].centred

    def _equivalent(self, node: Activated, inner: Matrix) -> _Equivalent:
        if finite_ranks(without_profiles(node)):
            refuse_vector_in(node)
        entries, sigma = EntryVariances(node), node.activation
        self._require_uncorrelated(node)
        coefficient, rest = split_coefficient(node.matrix)
        variances = entries.of_argument(node)
        for _ in range(0 if isinstance(rest, Letter) else _REFINEMENTS):
            if is_resolved(entries.mesh, slopes := _slopes(sigma, variances)):
                break
            entries.refine(slopes)
            variances = entries.of_argument(node)
        mesh = entries.mesh
        is_symmetric = isinstance(rest, Letter) and rest.ensemble.self_adjoint
        if isinstance(rest, Letter):  # its profile may break along slanted lines
            size = rest.shape[0] if is_symmetric else 1
            inputs: Profile = window_of(rest).profile
            factor = float(times(coefficient**2 / size, sympy.S.Zero, np.ones(()))[1])
            outside = _outside(self.whole, lambda x: x in (node, node.T))
            is_split = any(isinstance(x, Letter) and x.ensemble == rest.ensemble for x in outside)
            is_flipped = rest.transposed
        else:
            inputs, factor = Tabulated(mesh, Given(variances, False)), 1.0
            is_split, is_flipped = True, False
        name = f"Z[{node}]"
        own = NoiseVariances(sigma, inputs, factor, is_split, self._has_noisy_means)
        if is_symmetric:
            total = sympy.sqrt(node.shape[0]) * Wigner(name, node.shape[0], variances=own)
        elif is_flipped:
            total = Gaussian(name, *node.T.shape, variances=own).T
        else:
            total = Gaussian(name, *node.shape, variances=own)
        if is_split:
            total += self._masked(node, mesh, _slopes(sigma, variances), inner, is_symmetric)
        mean, _, square = hermite_parts(sigma, variances)
        means = np.where(mean**2 > NO_MEAN**2 * square, mean, 0)
        if means.any() and not grows(node):
            _require_low_rank(node, mesh.weights, means, square - mean**2)
        return _Equivalent(total, mesh, means)

    def _require_uncorrelated(self, node: Activated) -> None:
        for other in walk(self.whole):
            is_another = isinstance(other, Activated) and other not in (node, node.T)
            if is_another and word_letters(other) & word_letters(node):
                raise UnsupportedError(
                    f"With a variance profile, activations need inputs that are uncorrelated "
                    f"entry by entry, but those of {node} and {other} are not."
                )

    def _masked(
        self, node: Matrix, mesh: Mesh, mask: FloatArray, inner: Matrix, is_symmetric: bool = False
    ) -> Matrix:
        """Return the entrywise product of a function of the two positions with a matrix."""
        if not is_resolved(mesh, mask):
            raise UnsupportedError(
                f"The slope of {node} must be smooth between rows and columns, but is not where "
                f"the variances break or vanish. Give the profiles as arrays."
            )
        left, values, right = np.linalg.svd(mask, hermitian=is_symmetric)
        kept = np.flatnonzero(values > _NEGLIGIBLE * values[0])
        RANK.require(len(kept), "Give one factor no profile, or the profiles as small arrays.")
        terms: list[Matrix] = [Zero(*inner.shape)]
        for k in kept:
            d, e = left[:, k], right[k]
            before = self._diagonal(mesh, d, inner.shape[0])
            if is_symmetric:
                terms.append(values[k] * np.sign(d @ e) * before * inner * before)
            else:
                terms.append(values[k] * before * inner * self._diagonal(mesh, e, inner.shape[1]))
        return add(*terms)

    def _diagonal(self, mesh: Mesh, values: FloatArray, size: Any) -> Matrix:
        if np.ptp(values) <= _NEGLIGIBLE * np.abs(values).max():
            return values.mean() * Identity(size)
        return Diagonal(next(self._names), Tabulated(mesh, Given(values[:, None], False)), size)

    def with_means(self) -> Matrix:
        """Return the equivalent with its terms of low rank. Whole sizes are read with n = 1."""
        images: dict[Matrix, Matrix] = {}
        for node, (centred, mesh, means) in self.done.items():
            rows, cols = node.shape
            all_ones = ones(rows) * ones(cols).T * (1 if rows.has(n) else sympy.sqrt(n))
            own = centred + self._masked(node, mesh, means, all_ones)
            images |= {node.T: own.T, node: own}
        return replaced(self.whole, images)

    def require_odd(self, need: str) -> None:
        for node in (x for x in self.done if isinstance(x, Activated)):
            if (formula := node.activation.expression) is None or not is_odd(formula):
                raise UnsupportedError(
                    f"With a variance profile, {need} an odd activation, but {node} has a constant "
                    f"or a quadratic part. rm.law takes it."
                )


def _slopes(sigma: Activation, variances: FloatArray) -> FloatArray:
    """Return c₁/√V. Where an entry is 0, any slope will do."""
    filled = np.where(variances > _NEGLIGIBLE**2 * variances.max(), variances, variances.max() or 1)
    _, linear, square = hermite_parts(sigma, filled)
    return np.asarray(np.where(linear**2 > NO_MEAN**2 * square, linear, 0) / np.sqrt(filled))


def _require_low_rank(
    node: Matrix, weights: FloatArray, means: FloatArray, spreads: FloatArray
) -> None:
    """At whole sizes, means that vary from entry to entry are a second noise, which a law sees."""
    values = np.linalg.svdvals(means * np.sqrt(np.outer(weights, weights)))
    rank = max(FEW, int(min(node.shape)) // FEW)
    if (values[rank:] ** 2).sum() > _UNSEEN * (weights @ spreads @ weights):
        raise UnsupportedError(
            f"The means of the entries of {node} must have a low rank, but its variances change "
            f"too much from entry to entry. Take an odd activation, or a coarser profile."
        )


def _outside(matrix: Matrix, hides: Callable[[Matrix], bool]) -> set[Matrix]:
    """Return the nodes that occur outside all those that hide their parts."""
    nodes: set[Matrix] = fold(matrix, lambda x, own: set() if hides(x) else {x}.union(*own))
    return nodes


def _hides_outliers(node: Matrix) -> bool:
    """Tell whether it is an inverse, or a logarithm, to whose trace a power of n adds (log n)/n."""
    if isinstance(node, MatrixFunction) and node.f == LOG:
        return has_ridge(node.matrix) and not holds(node.matrix, MatrixFunction)
    return isinstance(node, Inverse)


def _holds_both(matrix: Matrix) -> bool:
    return holds(matrix, Activated) and holds_profile(matrix)


@rewriting(_REASON, keeps=Keeps.FIRST_ORDER)
def activations_in_law(matrix: Matrix, planner: Planner) -> Matrix:
    return equivalent_for_law(_Replacer(matrix).centred, planner) if _holds_both(matrix) else matrix


@rewriting(_REASON, keeps=Keeps.FIRST_ORDER)
def activations_in_trace(matrix: Matrix, planner: Planner) -> Matrix:
    """The means are a term of low rank and of huge norm, which a polynomial would count."""
    if not _holds_both(matrix):
        return matrix
    replacer = _Replacer(matrix)
    if not all(x.is_diagonal for x in fixed_letters(matrix)):
        replacer.require_odd("a trace with dense fixed matrices or vectors needs")
    if not (uncentred := [x for x, own in replacer.done.items() if own.means.any()]):
        return equivalent_for_trace(replacer.centred, planner)
    if means_act_as_noise(replacer.whole, planner):
        noisy = _Replacer(matrix, has_noisy_means=True).centred
        return Replacer(noisy, planner, mean="noise").replace(noisy)
    others = Replacer(replacer.centred, planner)
    centred = others.replace(replacer.centred)
    outside = _outside(replacer.whole, _hides_outliers)
    if exposed := [x for x in (*uncentred, *others.means) if {x, x.T} & outside]:
        whole = Replacer(replacer.centred, planner, mean="kept").replace(replacer.with_means())
        if not have_one_trace(with_ones_in_pieces(whole, replacer.whole), centred, planner):
            raise UnsupportedError(
                f"This trace needs centred entrywise functions, but the entries of {exposed[0]} "
                f"have means, which give huge outliers that the trace would count. Take an odd "
                f"activation, or use rm.law(...).moments for the bulk alone."
            )
    return centred


def without_odd_activations(matrix: Matrix, need: str) -> Matrix:
    """Replace those with a profile, for a question that sees terms of finite rank."""
    if not _holds_both(matrix):
        return matrix
    replacer = _Replacer(matrix)
    replacer.require_odd(need)
    return replacer.centred


@rewriting(_REASON, keeps=Keeps.SPECTRUM)
def activations_in_outliers(matrix: Matrix, planner: Planner) -> Matrix:
    return without_odd_activations(matrix, "outliers need")
