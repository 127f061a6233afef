"""Brown measures with given matrices or variance profiles. `rest` is then as it was written."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import Company, FixedPart
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.plane.frames import InFrames
from symrm.dyson.plane.nodes import AtNodes
from symrm.dyson.plane.problem import PlaneProblem
from symrm.dyson.plane.short_rules import ShortRules
from symrm.dyson.plane.solution import PlaneSolver
from symrm.dyson.profiles.cells import Cells, Coordinates
from symrm.dyson.profiles.mesh import Mesh, first_breaks
from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.laws import Law
from symrm.limits.brown.diagonals import at_gauss_nodes
from symrm.limits.brown.invariance import has_free_normal_term, has_smoothing_term
from symrm.limits.brown.solved.density import ACCURACY
from symrm.limits.brown.solved.general import Solved
from symrm.limits.brown.solved.kernels import SAME, shared_eigenvalues, shared_masses
from symrm.limits.brown.solved.models import NUDGE, Models, as_mass, as_share
from symrm.limits.brown.solved.pencil import has_tail, samples
from symrm.limits.fixed.exact import is_exact, joint_spectrum
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.rewriting import on_scalars, split_terms
from symrm.matrices.ensembles import Gaussian, Profiled, leaves
from symrm.matrices.expression import Matrix, split_coefficient
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.profiles.profile import middles
from symrm.numerics.arrays import ComplexArray, FloatArray

_DENOMINATOR = 10**4  # an atom within rounding of so simple a fraction lies at that fraction
_CHANCE = 1e-4  # the share of all numbers that such fractions may then claim
_GAUSS_TERMS, _FEW_PANELS = (16, 12), 8  # the nodes on a panel of a diagonal; and of a short rule
_TERMS = 10, 7  # nodes on each panel of a smooth profile, in the fine and in the coarse rule
_HALVINGS, _PROBES = 3, 6  # of its panels, until the rules agree at so many sampled eigenvalues


class WithGiven(Solved):
    """Its inverses are known to be bounded."""

    kind = "from the Dyson equation of its doubled pencil"

    @abstractmethod
    def _models(self) -> Models: ...

    def _make_draws(self) -> np.ndarray:
        return samples(self._rest, self.spread_mass or 1)

    def _float_atoms(self) -> dict[complex, Fraction]:
        if self._is_known_to_have_density() or self._has_free_normal_term():
            return {}
        return shared_masses(self._models())

    def _find_atoms(self) -> dict[Expr, Expr]:
        """Most lie at the values that are left when the random matrices are 0."""
        found, atoms = self._float_atoms(), defaultdict[Expr, Fraction](Fraction)
        names = {complex(x): x for x in _values_without_noise(self._rest)} if found else {}
        error = SAME / 100 * max(map(abs, [0, *found, *names]))
        for z, mass in sorted(found.items(), key=lambda atom: (atom[0].real, atom[0].imag)):
            known = [name for value, name in names.items() if abs(value - z) <= error]
            atoms[known[0] if known else _simplest(z, error)] += mass
        return {point: as_mass(mass) for point, mass in atoms.items()}

    @cached_property
    def is_bounded(self) -> bool:
        self._require_numeric()
        diagonals = (x for x in fixed_letters(self._rest) if isinstance(x, Diagonal))
        laws = (x.values for x in diagonals if isinstance(x.values, Law) and not x.size.is_number)
        is_far = any(not np.isfinite(np.array(law.support(), float)).all() for law in laws)
        return not (is_far or has_tail(self._rest))


def _values_without_noise(matrix: Matrix) -> list[Expr]:
    cells = joint_spectrum(fixed_letters(matrix)) if is_exact(matrix) else []
    zeros = dict.fromkeys(leaves(matrix), sympy.S.Zero)
    values = (sympy.expand(on_scalars(matrix, {**zeros, **own})) for _, own in cells)
    return [x for x in values if x.is_number and x.is_finite]


def _simplest(z: complex, error: float) -> Expr:
    longest = int(np.clip((_CHANCE / (error or SAME)) ** 0.5, 1, _DENOMINATOR))
    fractions = (Fraction(x).limit_denominator(longest) for x in (z.real, z.imag))
    real, imaginary = (
        sympy.Rational(simple) if abs(simple - x) <= error else sympy.Float(x)
        for simple, x in zip(fractions, (z.real, z.imag), strict=True)
    )
    return real + sympy.I * imaginary


def masses_of(values: ComplexArray, weights: FloatArray) -> dict[complex, Fraction]:
    """Add up the weights of equal values."""
    points, index = np.unique(values, return_inverse=True)
    ends = map(as_share, np.cumsum([0, *np.bincount(index, weights)]))
    masses = (high - low for low, high in pairwise(ends))
    return {complex(z): mass for z, mass in zip(points, masses, strict=True) if mass}


def limits_of(matrix: Matrix) -> list[Matrix]:
    """Return the limit expression and, if it rests on a quadrature, that with the coarse rule."""
    (fine,) = limits_with_fixed(matrix)
    letters = [x for x in leaves(fine).values() if isinstance(x, FixedPart)]
    if not letters or not letters[0].company.representation.is_quadrature:
        return [fine]
    return [fine, *limits_with_fixed(matrix, is_fine=False)]


def gauss_limits(matrix: Matrix, panels: int) -> list[Matrix]:
    """The same with two rules on even panels, or with none if these do not fit the functions."""
    lists = [x for k in _GAUSS_TERMS if (x := at_gauss_nodes(matrix, panels, k)) is not None]
    return [limits_with_fixed(x)[0] for x in lists] if len(lists) > 1 else []


class WithFixed(WithGiven):
    def _make_solvers(self) -> Sequence[PlaneSolver]:
        def problem(limit: Matrix) -> PlaneProblem:
            return PlaneProblem(InFrames(small_pencil(limit)))

        long = list(map(problem, limits_of(self._rest)))
        if len(long) == 1 or not (limits := gauss_limits(self._rest, _FEW_PANELS)):
            return long
        short, check = map(problem, limits)
        return [ShortRules(short, check, x) for x in long]

    def _models(self) -> Models:
        return Models.with_fixed(small_pencil(limits_of(self._rest)[0]))

    def _is_known_to_have_density(self) -> bool:
        return has_smoothing_term(limits_of(self._rest)[0], self._planner)

    def _has_free_normal_term(self) -> bool:
        return has_free_normal_term(limits_of(self._rest)[0])


class WithoutNoise(WithFixed):
    kind = "made of atoms"

    def _float_atoms(self) -> dict[complex, Fraction]:
        company = Company((self._rest,), is_cut=False)
        if (entries := company.entries(self._rest)).ndim == 1:
            return masses_of(entries, company.weights(self._rest))
        counts = shared_eigenvalues(entries, entries, [])
        if counts.total() < len(entries):
            raise AccuracyError(
                f"{self.matrix} is so far from normal that floats do not tell its eigenvalues."
            )
        return {z: Fraction(count, len(entries)) for z, count in counts.items()}


class WithProfiles(WithGiven):
    def _models(self) -> Models:
        model = ProfileModel(self._rest)
        return Models.with_profiles(model.small_pencil(model.limit))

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
        """A Gaussian matrix with variances all along its diagonal holds circular blocks there."""
        terms = split_terms(self._rest)[1]
        return any(
            _holds_circular(letter) and letter.name not in leaves(*terms[:k], *terms[k + 1 :])
            for k, term in enumerate(terms)
            if isinstance(letter := split_coefficient(term)[1], Profiled | Gaussian)
        )


def _holds_circular(letter: Profiled | Gaussian) -> bool:
    if not isinstance(letter, Profiled):
        return True
    crossings = (c / (a + b) for a, b, c in letter.variances.lines if a + b)
    cuts = sorted({Fraction(0), Fraction(1), *(t for t in crossings if 0 < t < 1)})
    x = np.array(middles(cuts), float)
    near = letter.variances.at(x + np.array([[-NUDGE], [0], [NUDGE]]), x)
    return not letter.self_adjoint and bool((near > 0).all())


def _times(entries: Entries, factor: Expr) -> Entries:
    return {place: value * factor for place, value in entries.items()}
