"""M + L·G·R with given M, L and R, for noise G whose doubled equation is a scalar one."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain
from typing import NamedTuple, cast

import numpy as np
from sympy import Expr

from symrm.dyson.factors.fixed import FixedPart
from symrm.dyson.plane.deformed import Commuting, Deformed, NotCommuting, WithKernel
from symrm.dyson.plane.elliptic import Elliptic
from symrm.dyson.plane.solution import PlaneSolver
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.state import cached_property
from symrm.limits.brown.diagonals import normal_eigenvalues
from symrm.limits.brown.invariance import is_elliptic, is_haar, second_moments
from symrm.limits.brown.measure import TURN
from symrm.limits.brown.solved.density import ACCURACY
from symrm.limits.brown.solved.given import WithFixed, gauss_limits, limits_of, masses_of
from symrm.limits.brown.solved.kernels import LONG_DIAGONAL, shared_masses
from symrm.limits.brown.solved.models import FLAT
from symrm.limits.fixed.model import is_random
from symrm.limits.planner import Planner
from symrm.limits.rewriting import split_constant, split_terms
from symrm.matrices.ensembles import Letter, leaves
from symrm.matrices.expression import Matrix, Product, add, split_coefficient
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray

_ILL_CONDITIONED = 1e6  # past this, dividing by a dense L or R costs the density its digits
_FAR_FROM_NORMAL = 1e4  # the condition of the eigenvectors of M, beside a singular L or R
_BESIDE = 1e-7  # relative; so far from an eigenvalue of M, rounding makes no pole of f
_PANELS = 512, 2048  # of finer quadratures; the support must be about as wide as one
_PROBES = np.linspace(0.13, 0.89, 6)  # positions at which two of them are compared
_SINGULAR = 1e-11  # a relative singular value that only a kernel explains
_NODES = 8  # a step has more in a quadrature
_SEEDS = 40  # so many values of a function across their range guide the outline
_NO_WIDTH = 1e-9  # relative; a support that is thinner is left to the doubled pencil
_AROUND = np.exp(2j * np.pi * (np.arange(8) + 0.3) / 8)


class Deformation(NamedTuple):
    """Σ means + L·noise·R, where each mean, and L and R, is a product of fixed letters."""

    means: list[tuple[Expr, Sequence[Matrix]]]
    left: Sequence[Matrix]
    noise: Matrix
    right: Sequence[Matrix]


def _as_deformation(limit: Matrix) -> Deformation | None:
    """Read a limit expression in this way, if its noise is elliptic or a Haar matrix."""
    factor, unscaled = split_terms(limit)
    terms = [factor * term for term in unscaled]
    means = [_as_product(term) for term in terms if not is_random(term)]
    coefficient, factors = _as_product(add(*filter(is_random, terms)))
    (k, *others) = (k for k, x in enumerate(factors) if is_random(x))
    constant, noise = split_constant(coefficient * factors[k])
    found = Deformation(means, factors[:k], noise, factors[k + 1 :])
    if constant != 0:
        means.append((constant, [*found.left, *found.right]))
    letters = [*found.left, *found.right, *(x for _, own in means for x in own)]
    if others or not all(isinstance(x, Letter) and x.is_square for x in letters):
        return None
    return found if is_elliptic(noise) or is_haar(noise) else None


def _as_product(matrix: Matrix) -> tuple[Expr, Sequence[Matrix]]:
    coefficient, rest = split_coefficient(matrix)
    return coefficient, rest.factors if isinstance(rest, Product) else [rest]


def _entries(letters: Sequence[Matrix]) -> np.ndarray:
    """Return their product, which is flat if it is diagonal."""
    total = np.ones(1)
    for letter in cast(Sequence[Letter], letters):
        part = cast(FixedPart, letter.ensemble)
        array = part.company.entries(part.part)
        array = array.conj() if letter.conjugated else array
        array = array.T if letter.transposed else array
        total = total * array if array.ndim == 1 else _dense(total, len(array)) @ array
    return total


def _dense(array: np.ndarray, size: int) -> np.ndarray:
    return array if array.ndim == 2 else np.diag(np.broadcast_to(array, size))


def _deformed_solver(limit: Matrix, planner: Planner) -> Deformed | Elliptic | None:
    """Return None if it is no deformation, or if it may have mass on curves."""
    if (form := _as_deformation(limit)) is None:
        return None
    variance, square = map(complex, second_moments(form.noise, planner))
    means = [complex(factor) * _entries(letters) for factor, letters in form.means]
    size = max((len(x) for x in means if x.ndim == 2), default=0)
    mean = np.sum([_dense(x, size) for x in means] if size else means, axis=0) + np.zeros(1)
    if is_haar(form.noise) and _is_scalar(mean):
        return None
    if square and (form.left or form.right):
        return None
    if square and abs(square) > (1 - _NO_WIDTH) * variance.real:
        turned = mean / np.sqrt(square)
        if _is_scalar(turned - turned.conj().T, np.abs(turned).max()):
            return None
    part = next(x for x in leaves(limit).values() if isinstance(x, FixedPart))
    left, right = variance.real**0.5 * _entries(form.left), _entries(form.right)
    circular = _by_singular_values(mean, left, right, part, haar=is_haar(form.noise))
    return Elliptic(circular, square) if circular and square else circular


def _is_scalar(array: np.ndarray, size: float = 0) -> bool:
    rest = array - array.flat[0] * (np.eye(len(array)) if array.ndim == 2 else 1)
    return bool(np.abs(rest).max() <= _NO_WIDTH * max(size, np.abs(array).max()))


def _by_singular_values(
    mean: np.ndarray, left: np.ndarray, right: np.ndarray, part: FixedPart, *, haar: bool
) -> Deformed | None:
    """A flat array is diagonal, with the weights of `part`."""
    if not (dense := [x for x in (left, right, mean) if x.ndim == 2]):
        values, scales, weights = np.broadcast_arrays(
            mean + 0j, np.abs(left * right), part.company.weights(part.part)
        )
        is_function = part.company.representation.is_quadrature
        if not scales.all() and not (scales.any() and (is_function or values.any())):
            return None
        if is_function:
            # Beside a zero of a function, rounding makes more of them.
            is_silent = (scales == 0) & (weights @ (scales == 0) > FLAT)
            if len(np.unique(values[is_silent])) * _NODES > is_silent.sum():
                raise UnsupportedError(LONG_DIAGONAL)
            values, scales, weights = (
                x[is_silent | (scales > 0)] for x in (values, scales, weights)
            )
        return Commuting(values, scales, weights, is_haar=haar)
    size, is_plain = len(dense[0]), left.size == right.size == 1
    mean, left, right = (_dense(x, size) for x in (mean, left, right))
    even = np.full(size, 1 / size)
    if not mean.any():
        scales = np.linalg.svdvals(right @ left)
        is_singular = scales[-1] <= _SINGULAR * scales[0]
        return None if is_singular else Commuting(0j * even, scales, even, is_haar=haar)
    if is_plain and (eigenvalues := normal_eigenvalues(mean)) is not None:
        return Commuting(eigenvalues, np.full(size, left[0, 0]), even, is_haar=haar)
    if is_plain or np.linalg.cond(left) * np.linalg.cond(right) < _ILL_CONDITIONED:
        return NotCommuting(mean, left, right, is_haar=haar)
    if np.linalg.cond(np.linalg.eig(mean)[1]) < _FAR_FROM_NORMAL and (right @ left).any():
        return WithKernel(mean, left, right, is_haar=haar)
    return None


def _has_steps(own: Deformed) -> bool:
    """Tell whether M takes few values at the nodes of a quadrature."""
    return len(np.unique(own.eigenvalues)) * _NODES <= len(own.eigenvalues)


def _agreeing(fine: Deformed | Elliptic, coarse: Deformed | Elliptic) -> BoolArray:
    """Compare two quadratures at some eigenvalues of M. Weak noise leaves a thin support there."""
    if _has_steps(own := fine.circular):
        return np.ones(1, bool)
    shares = np.cumsum(own.weights * ~own.is_silent)
    z = own.eigenvalues[shares.searchsorted(_PROBES * shares[-1])] + _BESIDE * own.radius * 1j
    first, second = fine.solve(z).transform, coarse.solve(z).transform
    return np.asarray(np.abs(first - second) * own.radius < ACCURACY / 100)


class FromSingularValues(WithFixed):
    """The support that is outlined is that for circular noise."""

    kind = "from the singular values of L⁻¹(M − z)R⁻¹, for its form M + L·G·R"

    def __init__(
        self, centre: Expr, rest: Matrix, planner: Planner, solvers: list[Deformed | Elliptic]
    ) -> None:
        super().__init__(centre, rest, planner)
        self._own_solvers = solvers

    @staticmethod
    def of(centre: Expr, rest: Matrix, planner: Planner) -> "FromSingularValues | None":
        def solvers(limits: Iterable[Matrix]) -> list[Deformed | Elliptic]:
            return [x for limit in limits if (x := _deformed_solver(limit, planner))]

        if len(own := solvers(limits_of(rest))) > 1:
            if isinstance(own[0], Elliptic):
                return None  # the circular support can be too thin for a quadrature
            finer = (solvers(gauss_limits(rest, panels)) for panels in _PANELS)
            fair = (x for x in chain([own], finer) if len(x) > 1 and _agreeing(*x).all())
            if not _agreeing(*(own := next(fair, own))).any():
                raise AccuracyError(
                    f"The noise in {rest} is too weak for an integral along the diagonal. Give an "
                    f"array of the values of its function."
                )
        return FromSingularValues(centre, rest, planner, own) if own else None

    def _make_solvers(self) -> Sequence[PlaneSolver]:
        return self._own_solvers

    def _is_known_to_have_density(self) -> bool:
        return True

    def _float_atoms(self) -> dict[complex, Fraction]:
        if isinstance(own := self._outlined, WithKernel):
            return shared_masses(self._models())
        return masses_of(own.eigenvalues[own.is_silent], own.weights[own.is_silent])

    def density(self, z: ComplexArray) -> FloatArray:
        try:
            return super().density(z)
        except AccuracyError:
            if not isinstance(self.solver, Elliptic | WithKernel):
                raise
        # Terms cancel on a very thin support, or beside an eigenvalue of M. The pencil keeps them.
        general = WithFixed(self.centre, self._rest, self._planner)
        return general.named(self.matrix, self._planner).density(z)

    @property
    def _outlined(self) -> Deformed:
        return self._own_solvers[0].circular

    @property
    def _lightest(self) -> float:
        """The guide has a point in each component, so none is sought by its mass."""
        return np.inf if self.is_bounded else super()._lightest

    def boundary(self) -> list[ComplexArray]:
        if not (isinstance(own := self.solver, Deformed) and own.hole):
            return super().boundary()
        centre, radius = own.hole
        return [*super().boundary(), self._image(centre + radius * np.exp(1j * (TURN % TURN[-1])))]

    def _tips(self) -> ComplexArray:
        """Where L·R fades, the support narrows to the eigenvalues of M."""
        return self._image(self._outlined.eigenvalues) if self._solvers[1:] else super()._tips()

    def _image(self, z: ComplexArray) -> ComplexArray:
        own = self._own_solvers[0]
        return super()._image(own.image(z) if isinstance(own, Elliptic) else z)

    @cached_property
    def guide(self) -> ComplexArray:
        """Each component holds or surrounds an eigenvalue of M, so no sample is needed."""
        own = self._outlined
        values = np.unique(own.eigenvalues[~own.is_silent])
        if isinstance(own, WithKernel):  # an atom need not lie in the rest of the support
            step = _BESIDE * own.radius
            is_off = (np.abs(values[:, None] - self._own_atoms[0]) > step).all(axis=1)
            values = values[is_off | own.locate(values + step).inside]
        if not self.is_bounded:
            return self._sample
        if self._solvers[1:] and not _has_steps(own):  # the nodes lie along a few curves
            step = np.abs(values - values[0]).max() / _SEEDS or 1
            values = values[np.unique(np.round(values / step), return_index=True)[1]]
        extremes = values[(values * _AROUND[:, None].conj()).real.argmax(axis=1)]
        return np.append(values, extremes + own.radius * _AROUND)

    @cached_property
    def scale(self) -> float:
        return self._outlined.radius
