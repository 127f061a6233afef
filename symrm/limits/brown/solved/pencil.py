"""The Brown measure of a rational expression in free matrices, from its doubled pencil."""

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.pencils.letters import small_pencil
from symrm.dyson.plane.frames import InFrames
from symrm.dyson.plane.problem import PlaneProblem
from symrm.exact.state import cached_property
from symrm.exact.symbols import n
from symrm.limits.brown.invariance import has_free_normal_term, has_smoothing_term
from symrm.limits.brown.solved.atoms import atoms_of
from symrm.limits.brown.solved.general import FAR, Solved
from symrm.limits.existence import touches_zero
from symrm.limits.scaling import displayed
from symrm.matrices.ensembles import Invariant, leaves
from symrm.matrices.expression import Inverse, Matrix, walk
from symrm.matrices.sampling import sample

_SAMPLE_ROWS, _MOST_ROWS = 200, 900  # of the matrices whose eigenvalues say where to look
_FEWEST, _LIGHT_ROWS = 3, 30  # samples of whole sizes; rows of a light part
_FAR_POINTS = 64  # on a circle far beyond the sample
_LEAK = 1e-9  # the mass beyond that circle that is more than rounding


def samples(matrix: Matrix, lightest: float = 1) -> np.ndarray:
    """Return a stack of draws of an expression as written: several, if its sizes are whole.

    The share `lightest` of the whole gets enough rows to show its place.
    """
    sides = [side for node in walk(matrix) for side in node.shape]
    if not sympy.Tuple(*sides).has(n):
        count = max(_SAMPLE_ROWS // int(matrix.shape[0]), _FEWEST)
        return np.array([sample(matrix, rng=seed) for seed in range(count)])
    shares = [float(sympy.limit(side / n, n, sympy.oo)) for side in set(sides) if side.has(n)]
    whole = float(sympy.limit(matrix.shape[0] / n, n, sympy.oo)) or max(shares)
    size = round(
        max(
            _SAMPLE_ROWS / max(shares),
            min(_LIGHT_ROWS / (lightest * whole), _MOST_ROWS / max(shares)),
            _FEWEST / min(shares),
        )
    )
    return np.array([sample(matrix, size, rng=0)])


def has_tail(matrix: Matrix) -> bool:
    laws = (x.law for x in leaves(matrix).values() if isinstance(x, Invariant))
    return any(not np.isfinite(np.array(law.support(), float)).all() for law in laws)


class FromPencil(Solved):
    """`rest` is a limit expression."""

    kind = "from the Dyson equation of its doubled pencil"

    def _make_solvers(self) -> list[PlaneProblem]:
        return [PlaneProblem(InFrames(small_pencil(self._rest)))]

    def _find_atoms(self) -> dict[Expr, Expr]:
        return atoms_of(self._rest, self._planner)

    def _make_draws(self) -> np.ndarray:
        return samples(displayed(self._rest), self.spread_mass or 1)

    def _is_known_to_have_density(self) -> bool:
        return has_smoothing_term(self._rest, self._planner)

    def _has_free_normal_term(self) -> bool:
        return has_free_normal_term(self._rest)

    @cached_property
    def is_bounded(self) -> bool:
        """An unbounded matrix can have a bounded support, as X⁻¹GX has."""
        self._require_numeric()
        if has_tail(self._rest):
            return False
        inverted = (node.matrix for node in walk(self._rest) if isinstance(node, Inverse))
        if not any(touches_zero(x, self._planner) for x in inverted):
            return True
        angles = 2 * np.pi * (np.arange(_FAR_POINTS) + 0.5) / _FAR_POINTS
        far = FAR * np.abs(self.guide).max() * np.exp(1j * angles)
        solution = self.solver.solve(far)
        return not solution.inside.any() and abs(np.mean(far * solution.transform) + 1) < _LEAK
