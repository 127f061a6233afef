"""Brown measures with given matrices or variance profiles. `rest` is then as it was written."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import FixedPart
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.plane.deformed import Commuting, Deformed, NotCommuting
from symrm.dyson.plane.frames import InFrames
from symrm.dyson.plane.nodes import AtNodes
from symrm.dyson.plane.problem import PlaneProblem
from symrm.dyson.plane.solution import PlaneSolver
from symrm.dyson.profiles.cells import Cells, Coordinates
from symrm.dyson.profiles.mesh import Mesh, first_breaks
from symrm.errors import UnsupportedError
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.limits.brown.invariance import (
    has_free_normal_term,
    has_smoothing_term,
    is_elliptic,
    second_moments,
)
from symrm.limits.brown.solved.density import ACCURACY
from symrm.limits.brown.solved.general import Solved
from symrm.limits.brown.solved.pencil import REPEATS, has_tail, samples
from symrm.limits.fixed.model import is_random
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.planner import LAW, Planner
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.rewriting import split_constant, split_terms
from symrm.matrices.ensembles import Gaussian, Letter, Profiled, leaves
from symrm.matrices.expression import Matrix, Product, add, split_coefficient
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.profiles.profile import Steps
from symrm.numerics.arrays import ComplexArray

_SINGULAR = 1e-11  # a relative singular value of a sample that only a kernel explains
_REPEATED = 1e-7  # relative; sampled eigenvalues repel, so several this close lie on an atom
_ILL_CONDITIONED = 1e6  # past this, dividing by a dense L or R costs the density its digits
_NOT_NORMAL = 1e-13  # relative, above the diagonal of Schur's form
_TERMS = 10, 7  # nodes on each panel of a smooth profile, in the fine and in the coarse rule
_HALVINGS, _PROBES = 3, 6  # of its panels, until the rules agree at so many sampled eigenvalues
_AROUND = np.exp(2j * np.pi * (np.arange(8) + 0.3) / 8)


class WithGiven(Solved):
    """Its inverses are known to be bounded."""

    kind = "from the Dyson equation of its doubled pencil"

    @cached_property
    def _draws(self) -> np.ndarray:
        return samples(self._rest)

    def _eigenvalues(self) -> ComplexArray:
        return np.linalg.eigvals(self._draws).ravel().astype(complex)

    def _find_atoms(self) -> dict[Expr, Expr]:
        """A sample has every kernel that the limit has. Its mass comes from the law of a power."""
        if self._is_known_to_have_density() or self._has_free_normal_term():
            return {}
        if not (values := self._eigenvalues()).any():  # it is strictly triangular
            return {sympy.S.Zero: sympy.S.One}
        atoms = {}
        if np.linalg.cond(self._draws[0]) * _SINGULAR > 1:
            power, last, mass = self._rest, sympy.S.Zero, self._kernel(self._rest)
            while mass != last:
                power = power * self._rest
                last, mass = mass, self._kernel(power) if mass != 1 else mass
            atoms = {sympy.S.Zero: mass} if mass != 0 else {}
            values = values[np.argsort(np.abs(values))][round(len(values) * float(mass)) + 1 :]
        is_near = np.abs(values[:, None] - values) < _REPEATED * np.abs(values).max(initial=0)
        if (repeated := values[is_near.sum(axis=1) >= REPEATS]).size:
            raise UnsupportedError(
                f"Beside given matrices or a profile, an atom is only found at the constant term, "
                f"but {self.matrix} has one near {repeated[0] + complex(self.centre):.6g}. Sample "
                f"it with `eigenvalues`."
            )
        return atoms

    def _kernel(self, matrix: Matrix) -> Expr:
        return self._planner.answer(LAW, matrix * matrix.H).mass_at_zero()

    @cached_property
    def is_bounded(self) -> bool:
        self._require_numeric()
        diagonals = (x for x in fixed_letters(self._rest) if isinstance(x, Diagonal))
        laws = (x.values for x in diagonals if isinstance(x.values, Law) and not x.size.is_number)
        is_far = any(not np.isfinite(np.array(law.support(), float)).all() for law in laws)
        return not (is_far or has_tail(self._rest))


def _limits(matrix: Matrix) -> list[Matrix]:
    """Return the limit expression and, if it rests on a quadrature, that with the coarse rule."""
    (fine,) = limits_with_fixed(matrix)
    letters = [x for x in leaves(fine).values() if isinstance(x, FixedPart)]
    if not letters or not letters[0].company.representation.is_quadrature:
        return [fine]
    return [fine, *limits_with_fixed(matrix, is_fine=False)]


class WithFixed(WithGiven):
    def _make_solvers(self) -> list[PlaneProblem]:
        return [PlaneProblem(InFrames(small_pencil(x))) for x in _limits(self._rest)]

    def _is_known_to_have_density(self) -> bool:
        return has_smoothing_term(_limits(self._rest)[0], self._planner)

    def _has_free_normal_term(self) -> bool:
        return has_free_normal_term(_limits(self._rest)[0])


class Deformation(NamedTuple):
    """Σ means + L·noise·R, where each mean, and L and R, is a product of fixed letters."""

    means: list[tuple[Expr, Sequence[Matrix]]]
    left: Sequence[Matrix]
    noise: Matrix
    right: Sequence[Matrix]


def as_deformation(limit: Matrix, planner: Planner) -> Deformation | None:
    """Read a limit expression in this way, if its noise is circular."""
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
    return found if is_elliptic(noise) and second_moments(noise, planner)[1] == 0 else None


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


def _deformed_solver(limit: Matrix, planner: Planner) -> Deformed | None:
    """Return None if it is no deformation, or if L or R is singular."""
    from scipy.linalg import schur

    if (form := as_deformation(limit, planner)) is None:
        return None
    deviation = float(second_moments(form.noise, planner)[0]) ** 0.5
    left, right = deviation * _entries(form.left), _entries(form.right)
    means = [complex(factor) * _entries(letters) for factor, letters in form.means]
    if not (dense := [x for x in (left, right, *means) if x.ndim == 2]):
        part = next(x for x in leaves(limit).values() if isinstance(x, FixedPart))
        values, scales, weights = np.broadcast_arrays(
            sum(means, 0j), np.abs(left * right), part.company.weights(part.part)
        )
        return Commuting(values, scales, weights) if scales.all() else None
    size, is_plain = len(dense[0]), not (form.left or form.right)
    left, right, even = _dense(left, size), _dense(right, size), np.full(size, 1 / size)
    if not means:
        scales = np.linalg.svdvals(right @ left)
        return Commuting(0j * even, scales, even) if scales[-1] > _SINGULAR * scales[0] else None
    mean = np.sum([_dense(x, size) for x in means], axis=0)
    if is_plain:
        triangle = schur(mean, output="complex")[0]
        if np.linalg.norm(np.triu(triangle, 1)) < _NOT_NORMAL * np.linalg.norm(triangle):
            return Commuting(triangle.diagonal(), np.full(size, deviation), even)
    elif not np.linalg.cond(left) * np.linalg.cond(right) < _ILL_CONDITIONED:
        return None
    return NotCommuting(mean, left, right)


class DeformedCircular(WithGiven):
    kind = "from the singular values of L⁻¹(M − z)R⁻¹, for its form M + L·G·R"

    def __init__(
        self, centre: Expr, rest: Matrix, planner: Planner, solvers: list[Deformed]
    ) -> None:
        super().__init__(centre, rest, planner)
        self._deformed = solvers

    @staticmethod
    def of(centre: Expr, rest: Matrix, planner: Planner) -> "DeformedCircular | None":
        solvers = [x for limit in _limits(rest) if (x := _deformed_solver(limit, planner))]
        return DeformedCircular(centre, rest, planner, solvers) if solvers else None

    def _make_solvers(self) -> list[Deformed]:
        return self._deformed

    def _is_known_to_have_density(self) -> bool:
        return True

    @cached_property
    def guide(self) -> ComplexArray:
        """Each component holds an eigenvalue of M, and no sample is needed."""
        own = self._deformed[0]
        values = np.unique(own.eigenvalues)
        if not self.is_bounded:
            return self._sample
        extremes = values[(values * _AROUND[:, None].conj()).real.argmax(axis=1)]
        return np.append(values, extremes + own.radius * _AROUND)

    @cached_property
    def scale(self) -> float:
        return self._deformed[0].radius


class WithProfiles(WithGiven):
    def _make_solvers(self) -> Sequence[PlaneSolver]:
        model = ProfileModel(self._rest)
        # The equation is solved for a multiple whose entries are near 1.
        size = np.linalg.norm(self._draws[0]) / len(self._draws[0]) ** 0.5
        unit = sympy.Integer(2) ** -round(np.log2(size or 1) / 2)
        plain: list[Pencil] = []

        def doubled(pencil: Pencil) -> Pencil:
            plain.append(pencil)
            whole = pencil.hermitised()
            coefficients = {x: _times(a, unit**2) for x, a in whole.coefficients.items()}
            return replace(
                whole,
                outputs=pencil.outputs,
                constant=_times(whole.constant, unit**2),
                coefficients=coefficients,
            )

        profiled = model.small_pencil(model.limit, doubled)

        def on(mesh: Mesh | None) -> PlaneProblem:
            side = Coordinates(profiled) if mesh is None else Cells(profiled, mesh)
            return PlaneProblem(AtNodes(plain[0], float(unit), profiled, side))

        breaks = first_breaks(profiled)
        if profiled.is_stepped:
            return [on(None if profiled.arrays else Mesh(breaks, 1))]
        probes = self._sample[:: 1 + len(self._sample) // _PROBES]
        for _ in range(_HALVINGS):
            solvers = [on(Mesh(breaks, terms)) for terms in _TERMS]
            fine, coarse = (solver.solve(probes).density for solver in solvers)
            if (np.abs(fine - coarse) <= ACCURACY / 100 * fine).all():
                return solvers
            breaks = tuple(sorted([*breaks, *np.convolve(breaks, [0.5, 0.5], "valid").tolist()]))
        return [on(Mesh(breaks, terms)) for terms in _TERMS]

    def _is_known_to_have_density(self) -> bool:
        """A Gaussian matrix whose variances have a positive bound holds a circular term."""
        terms = split_terms(self._rest)[1]
        return any(
            _holds_circular(letter) and letter.name not in leaves(*terms[:k], *terms[k + 1 :])
            for k, term in enumerate(terms)
            if isinstance(letter := split_coefficient(term)[1], Profiled | Gaussian)
        )


def _holds_circular(letter: Profiled | Gaussian) -> bool:
    if not isinstance(letter, Profiled):
        return True
    steps = letter.variances
    return not letter.self_adjoint and isinstance(steps, Steps) and bool(steps.array.all())


def _times(entries: Entries, factor: Expr) -> Entries:
    return {place: value * factor for place, value in entries.items()}
