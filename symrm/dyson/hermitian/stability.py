"""Solutions of the Dyson equation in floats, and the stability operator between two of them.

Put two pencils side by side, and let the self-energy have a small corner X between them. The Dyson
map changes that corner by T(X), where T = Σ a G₁ (·) G₂ a for semicircular generators. The
*stability operator* is 1 - T. For one solution taken twice it is the Jacobian of Newton's method.
"""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from symrm.dyson.factors.factor import Generator
from symrm.dyson.factors.self_energy import Sandwiches
from symrm.dyson.factors.uncovered import Uncovered
from symrm.dyson.fixed.constant import FixedConstant
from symrm.dyson.hermitian.corners import View, by_parity, entries, sandwich, shared, transposed
from symrm.dyson.hermitian.shifts import ShiftedEquations
from symrm.dyson.hermitian.untraced import UntracedResolvent, product_traces
from symrm.dyson.linear_algebra import invert
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import UnsupportedError
from symrm.numerics.arrays import ComplexArray

_EQUAL = 1e-13  # relative difference of two entries of G that only rounding sets apart
_FEW_ROWS, _POWERS = 3, 10  # past so many rows, so many products cost less than the eigenvalues


@dataclass(frozen=True)
class DysonSolution:
    """G = (K - B - η)⁻¹ at a batch of shifts B. An index picks some of them, as for an array.

    Attributes
    ----------
    resolvent, self_energy : array
        G and η, with one matrix for each shift.
    pencil : Pencil
    views : dict
        What each generator sees, in frames.
    side : int
        The sign of Im B.
    untraced : UntracedResolvent or None
        The resolvent before the traces over fixed matrices are taken, if there are any.
    """

    resolvent: ComplexArray
    self_energy: ComplexArray
    pencil: Pencil
    views: dict[Generator, View]
    side: int = 1
    untraced: UntracedResolvent | None = None

    @staticmethod
    def of(equations: ShiftedEquations) -> "DysonSolution":
        frames, goals = equations.frames, equations.goals
        u = equations.solve().u if equations.unknowns else np.zeros((len(goals), 0), complex)
        energy, vectors = frames.matrix(u), frames.floats.vectors
        resolvents = map(invert, equations.floats.inverses(energy, goals))
        untraced, views = None, {}
        if frames.fixed is None:
            whole = next(resolvents)
        else:
            omega = next(equations.floats.inverses(energy, goals))
            sizes, untraced = frames.fixed.sizes, UntracedResolvent.of(frames, omega)
            whole = (
                FixedConstant(frames.pencil, frames.units, sizes[:, None] == sizes)
                .traces(omega)
                .value
            )
        for term, core in zip(frames.terms, frames.floats.cores, strict=True):
            seen = whole if term.self_energy.stand_in is None else next(resolvents)
            own = energy[:, term.target, term.target]
            views[term.generator] = View(term, core, vectors.conj().T @ seen @ vectors, own)
        units = np.outer(frames.units, frames.units)
        self_energy = vectors @ energy @ vectors.conj().T / units
        return DysonSolution(whole * units, self_energy, frames.pencil, views, 1, untraced)

    def _mapped(
        self, function: Any, rows: Any = slice(None), flips: tuple[bool, bool] = (False, False)
    ) -> "DysonSolution":
        """The function picks these rows, and transposes and conjugates as `flips` says."""
        if (untraced := self.untraced) is not None:
            untraced = untraced._replace(
                rows=untraced.rows[rows],
                transposed=untraced.transposed != flips[0],
                conjugated=untraced.conjugated != flips[1],
            )
        views = {
            x: view._replace(seen=function(view.seen), own=function(view.own))
            for x, view in self.views.items()
        }
        matrices = function(self.resolvent), function(self.self_energy)
        return DysonSolution(*matrices, self.pencil, views, self.side, untraced)

    def __getitem__(self, index: Any) -> "DysonSolution":
        rows = np.atleast_1d(np.arange(len(self.resolvent))[index])
        return self._mapped(lambda matrices: matrices[rows], rows)

    def adjoint(self) -> "DysonSolution":
        """Return the solution at the shifts B*, on the other side of the axis."""
        moved = self._mapped(lambda x: x.conj().swapaxes(1, 2), flips=(True, True))
        return replace(moved, side=-self.side)

    def transpose(self) -> "DysonSolution":
        """Return the solution of (L - B)ᵀ, whose coefficients and generators are the conjugates."""
        moved = self._mapped(lambda x: x.swapaxes(1, 2), flips=(True, False))
        return replace(moved, views=transposed(self.views))


def stability_operator(first: DysonSolution, second: DysonSolution) -> ComplexArray:
    """Return the matrix of 1 - T for each pair of shifts, in a basis of the corner.

    The corner has one block for each generator that the two pencils share.
    """
    (count,) = np.broadcast_shapes(first.resolvent.shape[:1], second.resolvent.shape[:1])
    pairs = shared(first.views, second.views)
    if first.untraced or second.untraced:
        pairs = [(_uncovered(one), _uncovered(two)) for one, two in pairs]
    places = [entries(*pair) for pair in pairs]
    spans = [slice(*ends) for ends in pairwise(accumulate(map(len, places), initial=0))]
    size = sum(map(len, places))
    operator = np.tile(np.eye(size, dtype=complex), (count, 1, 1))
    for (one, two), rows, kept in zip(pairs, spans, places, strict=True):
        derivative, feedback = _corner_derivatives(one, two, first.side, second.side, count)
        for (other, partner), cols, moved in zip(pairs, spans, places, strict=True):
            sandwiches = [*(feedback if other is one else ())]
            if first.untraced is not None and second.untraced is not None:
                columns = _columns(one, True), _columns(two, True), *map(_columns, (other, partner))
                traces = product_traces(first.untraced, second.untraced, list(columns))
                for before, after in derivative:
                    block = np.einsum("nsp,npqab,nqt->nstab", before, traces, after, optimize=True)
                    block = block.reshape(count, before.shape[1] * after.shape[2], -1)
                    operator[:, rows, cols] -= block[:, kept[:, None], moved]
            else:
                left, right = sandwich((one, two), (other, partner))
                sandwiches += [(before @ left, right @ after) for before, after in derivative]
            for a, b in sandwiches:
                block = np.einsum("npa,nbq->npqab", a, b).reshape(
                    count, -1, a.shape[2] * b.shape[1]
                )
                operator[:, rows, cols] -= block[:, kept[:, None], moved]
    return operator


def covariance(first: DysonSolution, second: DysonSolution) -> ComplexArray:
    """Return the limit of the covariance of Tr log(L₁ - B₁) and Tr log(L₂ - B₂), unconjugated.

    It is -log det(1 - T), plus the same with L₂ transposed, to which only real matrices add
    anything (or a complex one beside its own transpose). T has a spectral radius below 1, so the
    logarithm of each eigenvalue is the principal one. Block matrices must cut a letter alike in
    both pencils.
    """
    _require_covariances(first.pencil, second.pencil)
    direct = _log_det(stability_operator(first, second))
    if _is_symmetric(second):
        return -2 * direct
    return -direct - _log_det(stability_operator(first, second.transpose()))


def mean_shift(solution: DysonSolution) -> ComplexArray:
    """Return the term of order 1 in the mean of Tr log(L - B).

    Between L and its transpose, T commutes with the transposition of the corner. The term is half
    of log det(1 - T) on the symmetric corners, less half of that on the antisymmetric ones.
    """
    _require_covariances(solution.pencil, solution.pencil)
    even, odd = by_parity(solution.views, stability_operator(solution, solution.transpose()))
    return (_log_det(even) - _log_det(odd)) / 2


def _log_det(operators: ComplexArray) -> ComplexArray:
    """Return Σ log(1 - λ) over the eigenvalues of each T, mostly without finding them.

    The determinant gives it up to a multiple of 2πi. The terms of -Σ tr Tᵏ/k before k = 2m give its
    imaginary part to within 2·Σ|λ|²ᵐ, which is at most twice the squared entries of Tᵐ.
    """
    one = np.eye(operators.shape[1])
    if np.abs(operators.imag).max(initial=0) <= _EQUAL:  # the eigenvalues come in conjugate pairs
        return np.asarray(np.linalg.slogdet(operators.real)[1] + 0j)
    power = transfer = (one - operators).astype(np.complex64)  # the series needs one digit
    phases = -np.einsum("nii->n", transfer).imag.astype(float)
    for m in range(1, _POWERS + 1) if len(one) > _FEW_ROWS else ():
        if np.linalg.norm(power, axis=(1, 2)).max() < 1:
            sign, size = np.linalg.slogdet(operators)
            return np.asarray(size + 1j * (phases + np.angle(sign * np.exp(-1j * phases))))
        before, power = power, power @ transfer
        phases -= np.einsum("nij,nji->n", before, before / (2 * m) + power / (2 * m + 1)).imag
    return np.asarray(np.log(np.linalg.eigvals(operators) + 0j).sum(axis=1))


def _is_symmetric(solution: DysonSolution) -> bool:
    """Tell whether L - B is its own transpose."""
    pencil, resolvent = solution.pencil, solution.resolvent
    return (
        all(x.is_real for x in pencil.factors)
        and (solution.untraced is None or solution.untraced.frames.is_real)
        and not any(pencil.array(x).imag.any() for x in pencil.coefficients)
        and np.abs(resolvent - resolvent.swapaxes(1, 2)).max() <= _EQUAL * np.abs(resolvent).max()
    )


def _require_covariances(first: Pencil, second: Pencil) -> None:
    for factor in (*first.factors, *second.factors):
        if not factor.has_covariance:
            raise UnsupportedError(f"The fluctuations of {factor.name} are not known.")


def _uncovered(view: View) -> View:
    """Return what a generator sees of the whole pencil, as it does beside fixed matrices."""
    if (number := view.term.self_energy.stand_in) is None:
        return view
    excess, own = np.zeros_like(view.seen), view.term.target
    excess[:, own, own] = view.own + float(number) * view.core
    seen = invert(np.eye(excess.shape[1]) - view.seen @ excess) @ view.seen
    term = replace(view.term, self_energy=Uncovered(view.term.self_energy))
    return view._replace(term=term, seen=seen)


def _columns(view: View, is_source: bool = False) -> np.ndarray:
    """Return the columns of a generator's frame, with -1 for those of others that share it."""
    own = view.term.source if is_source else view.term.target
    return np.where(view.core.any(axis=1 - is_source), np.arange(own.start, own.stop), -1)


def _corner_derivatives(
    one: View, two: View, first_side: int, second_side: int, count: int
) -> tuple[Sandwiches, Sandwiches]:
    """Return the derivatives of the corner of E, by those of H and of E itself.

    They are those of the map on the direct sum of the two pencils. A pencil below the axis enters
    that with the sign -1, which brings it above.
    """
    parts, split = len(one.term.generator.factor.shares), len(one.core)
    sides = np.arange(split), split + np.arange(len(two.core))
    order = np.concatenate([side.reshape(parts, -1) for side in sides], axis=1).ravel()
    upper, lower = (np.argsort(order)[side] for side in sides)

    def joined(first: ComplexArray, second: ComplexArray) -> ComplexArray:
        both = np.zeros((count, len(order), len(order)), complex)
        both[:, upper[:, None], upper] = first_side * first
        both[:, lower[:, None], lower] = second_side * second
        return both

    def corner(sandwiches: Sandwiches, sign: int) -> Sandwiches:
        shape = count, len(order), len(order)
        pairs = ((np.broadcast_to(a, shape), np.broadcast_to(b, shape)) for a, b in sandwiches)
        return [(sign * a[:, upper[:, None], upper], b[:, lower[:, None], lower]) for a, b in pairs]

    blocks = (view.seen[:, view.term.source, view.term.source] for view in (one, two))
    with np.errstate(all="ignore"):
        response = one.term.self_energy.in_floats(
            joined(one.core, two.core)[0], joined(*blocks), joined(one.own, two.own)
        )
    return corner(response.derivative, first_side * second_side), corner(response.feedback, 1)
