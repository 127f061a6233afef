"""Brown measures with given matrices or variance profiles. `rest` is then as it was written."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.factors.fixed import FixedPart
from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.pencils.pencil import Entries, Pencil
from symrm.dyson.plane.frames import InFrames
from symrm.dyson.plane.nodes import AtNodes
from symrm.dyson.plane.problem import PlaneProblem
from symrm.dyson.plane.solution import PlaneSolver
from symrm.dyson.profiles.cells import Cells, Coordinates
from symrm.dyson.profiles.mesh import Mesh, first_breaks
from symrm.errors import AccuracyError, UnsupportedError
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.laws import Law
from symrm.limits.brown.invariance import has_free_normal_term, has_smoothing_term
from symrm.limits.brown.solved.density import ACCURACY
from symrm.limits.brown.solved.general import Solved
from symrm.limits.brown.solved.kernels import index_of, lightest_kernel, share_off_cycles
from symrm.limits.brown.solved.pencil import REPEATS, has_tail, samples
from symrm.limits.fixed.parts import limits_with_fixed
from symrm.limits.planner import LAW
from symrm.limits.profiles.model import ProfileModel
from symrm.limits.rewriting import split_terms
from symrm.matrices.ensembles import Gaussian, Profiled, ProfiledGaussian, leaves
from symrm.matrices.expression import Matrix, split_coefficient, walk
from symrm.matrices.fixed import Diagonal, fixed_letters
from symrm.matrices.profiles.profile import Steps

SINGULAR = 1e-11  # a relative singular value of a sample that only a kernel explains
_REPEATED = 1e-7  # relative; sampled eigenvalues repel, so several this close lie on an atom
_LIGHTEST_ZERO = 1 / 400  # the share of a kernel that a sample of 1,200 rows still shows
_EXTRAPOLATED = 2**40  # a mass with a longer denominator is a float that met no simple fraction
_TERMS = 10, 7  # nodes on each panel of a smooth profile, in the fine and in the coarse rule
_HALVINGS, _PROBES = 3, 6  # of its panels, until the rules agree at so many sampled eigenvalues


class WithGiven(Solved):
    """Its inverses are known to be bounded."""

    kind = "from the Dyson equation of its doubled pencil"

    def _make_draws(self) -> np.ndarray:
        """A kernel of any part can make an atom, so the sample must show the lightest."""
        if self._known_atoms is not None or not self._rest.shape[0].has(n):
            return samples(self._rest)
        lightest = min(map(lightest_kernel, walk(self._rest)))
        if lightest < _LIGHTEST_ZERO:
            raise UnsupportedError(
                f"A part of {self.matrix} may vanish on a share of only {lightest:.3g}, "
                f"too little to tell which atoms that makes. Sample it with `eigenvalues`."
            )
        return samples(self._rest, lightest)

    @cached_property
    def _known_atoms(self) -> dict[Expr, Expr] | None:
        """Those that a theorem gives, with no sample."""
        if self._is_known_to_have_density() or self._has_free_normal_term():
            return {}
        letter = split_coefficient(self._rest)[1]
        mass = share_off_cycles(letter.variances) if isinstance(letter, ProfiledGaussian) else None
        return None if mass is None else {sympy.S.Zero: mass} if mass else {}

    def _find_atoms(self) -> dict[Expr, Expr]:
        """A sample has every kernel that the limit has. Its mass comes from the law of a power."""
        if self._known_atoms is not None:
            return self._known_atoms
        if not (values := self._eigenvalues).any():  # it is strictly triangular
            return {sympy.S.Zero: sympy.S.One}
        atoms = {}
        if np.linalg.cond(self._draws[0]) * SINGULAR > 1:
            mass = self._kernel(self._rest)  # 0 if the sample is only ill conditioned
            if mass != 0 and (index := index_of(self._draws[0])) > 1:
                mass = self._kernel(self._rest**index)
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
        mass = self._planner.answer(LAW, matrix * matrix.H).mass_at_zero()
        if mass.is_Rational and mass.q > _EXTRAPOLATED:
            raise AccuracyError(
                f"The mass of the atom of {self.matrix} could not be found exactly."
            )
        return mass

    @cached_property
    def is_bounded(self) -> bool:
        self._require_numeric()
        diagonals = (x for x in fixed_letters(self._rest) if isinstance(x, Diagonal))
        laws = (x.values for x in diagonals if isinstance(x.values, Law) and not x.size.is_number)
        is_far = any(not np.isfinite(np.array(law.support(), float)).all() for law in laws)
        return not (is_far or has_tail(self._rest))


def limits_of(matrix: Matrix) -> list[Matrix]:
    """Return the limit expression and, if it rests on a quadrature, that with the coarse rule."""
    (fine,) = limits_with_fixed(matrix)
    letters = [x for x in leaves(fine).values() if isinstance(x, FixedPart)]
    if not letters or not letters[0].company.representation.is_quadrature:
        return [fine]
    return [fine, *limits_with_fixed(matrix, is_fine=False)]


class WithFixed(WithGiven):
    def _make_solvers(self) -> list[PlaneProblem]:
        return [PlaneProblem(InFrames(small_pencil(x))) for x in limits_of(self._rest)]

    def _is_known_to_have_density(self) -> bool:
        return has_smoothing_term(limits_of(self._rest)[0], self._planner)

    def _has_free_normal_term(self) -> bool:
        return has_free_normal_term(limits_of(self._rest)[0])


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

    def _find_atoms(self) -> dict[Expr, Expr]:
        """A triangular part has an atom, but the eigenvalues of a sample only tend to it."""
        from scipy.sparse.csgraph import connected_components

        atoms, letters = super()._find_atoms(), leaves(self._rest).values()
        lines = (line for x in letters if isinstance(x, Profiled) for line in x.variances.lines)
        if any(line.a * line.b < 0 for line in lines):
            labels = connected_components(self._draws[0] != 0, connection="strong")[1]
            if (np.bincount(labels) == 1).sum() >= REPEATS + len(labels) * sum(atoms.values()):
                raise UnsupportedError(
                    f"A profile makes a part of {self.matrix} triangular, and the atoms of that "
                    f"part are not found. Write it as a block matrix."
                )
        return atoms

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
