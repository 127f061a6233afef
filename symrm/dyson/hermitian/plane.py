"""The Dyson equation of [[0, L - z Λ], [(L - z Λ)*, 0]] - iη at η = 0, for z in the plane.

Its solution is G = [[iV, g*], [g, iW]] with V, W ≥ 0. The outputs of g give the transform
S(z) = ∫ dμ(t)/(t - z) of the Brown measure μ, whose density is -(∂S/∂z̄)/π. Outside the support
V = W = 0, and S is holomorphic. Inside, (V, W) may be traded for (tV, W/t). That *gauge* leaves S
as it is, but makes the stability operator singular, so it is fixed.

V = W = 0 also solves the equation inside the support. So a solution counts only if it stays
positive as η leaves 0: for η > 0 there is just one such.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symrm.dyson.channels import Channels
from symrm.dyson.hermitian.floats import Evaluation
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.hermitian.shifts import NO_SOLUTION, ShiftedEquations
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import AccuracyError
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import solve_each
from symrm.numerics.newton.continuation import descend, solve
from symrm.numerics.newton.corrector import correct, correct_on_branch
from symrm.numerics.newton.equations import FirstOrder
from symrm.numerics.newton.step import NewtonStep, batches
from symrm.numerics.rounding import ROUNDING
from symrm.progress import progress

# The η from which Newton's method tries to reach 0; a point at the distance d from the boundary
# needs about d^(3/2). A path that gets stuck is followed until it is within this share of its goal.
_HEIGHTS, _DEPTH = (1e-3, 1e-5, 1e-6, 1e-7, 1e-10, 1e-14, 1e-19), 1e-3
_STEPS = 8  # of Newton's method at η = 0; a guess that needs more is made anew from a lower η
_OUTSIDE_POWER = 0.6  # Im G grows like η outside, like η^(1/3) on the boundary, and not inside
_OTHER_GAUGES = 1e-11  # on the Jacobian's diagonal, for a hidden direct sum with a gauge per part
_DEGENERATE = 0.01  # if that moves the density by this share, rounding moves it by 1e-7
_LEAST_UNIT = 1e-7  # of an entry of V or W, relative to the largest
_COLLAPSED = 1e-6  # a relative V below this may be on its way to 0
_PROBE, _SEMIDEFINITE = 1e-5, 1e-9  # the relative move in η that tests positivity; over its square
# Outside, Im G grows like η to within a share, which times η bounds V.
_PROPORTIONAL, _NO_HEIGHT = 0.01, 1e-11
_SLACK = 1e-5  # relative; so short a Newton step leaves its square
_ROUNDINGS = 8  # in the residual, relative to the largest unknown
# The relative error of a density. Newton's method goes on, for so many rounds, while that is
# above the goal and its step is not hopeless. At a distance d from the boundary 1e-16/d is left.
_GOAL, _TOLERATED, _HOPELESS, _ROUNDS = 2e-9, 1e-5, 1e-3, 3
_FEW_POINTS = 150  # so many are followed from above; any others start from a solved neighbour
_GROWTH, _LAST_WAVES = 3, 3  # of the points from wave to wave, and the waves that have them all


@dataclass
class PlaneSolution:
    """The solution at some points z. An index picks some of them, as for an array."""

    z: ComplexArray
    u: ComplexArray
    slopes: ComplexArray  # ∂u/∂z and ∂u/∂z̄
    found: BoolArray  # if not, the rest is that of the least η reached
    inside: BoolArray
    transform: ComplexArray
    derivative: ComplexArray  # ∂S/∂z
    density: FloatArray
    margin: FloatArray  # 1/‖(L - z Λ)⁻¹‖₂² outside, which passes through 0 at the boundary
    error: FloatArray  # relative, of u and of the density; NaN if far from any solution
    height: FloatArray  # the η of u: 0, but in some holes and where nothing was found
    log_determinant: FloatArray  # of |L - z Λ|, less a constant, if all generators are linear

    def __getitem__(self, index: Any) -> "PlaneSolution":
        return PlaneSolution(*(field[index] for field in vars(self).values()))

    def __setitem__(self, index: Any, other: "PlaneSolution") -> None:
        for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            mine[index] = theirs

    @staticmethod
    def join(parts: list["PlaneSolution"]) -> "PlaneSolution":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return PlaneSolution(*map(np.concatenate, fields))


def _normalised(rows: FloatArray) -> FloatArray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


class _Evaluation(Evaluation):
    """With the derivatives along any change of the shift B."""

    @property
    def resolvent(self) -> ComplexArray:
        return self._resolvent.whole

    def drift(self, change: FloatArray) -> ComplexArray:
        frames, drift = self._pencil.frames, np.zeros_like(self.residual)
        for term, seen, response in self._responses:
            block = seen.left[:, term.source] @ change @ seen.right()[:, :, term.source]
            rate = np.sum([left @ block @ right for left, right in response.derivative], axis=0)
            drift[:, frames.unknowns_in(term.target)] -= frames.coordinates(term.target, rate)
        return drift


class _GaugedEquations(ShiftedEquations):
    """The equations at η = 0. The unknowns of V and W are imaginary, and the others real."""

    def __init__(self, frames: Frames, shifts: ComplexArray) -> None:
        super().__init__(frames, shifts)
        is_upper = np.abs(frames.floats.vectors).argmax(axis=0) < frames.pencil.size // 2
        #: 1 for the unknowns of V, -1 for those of W, and 0 for those of g.
        self.sides = 1.0 * is_upper[frames.row] + is_upper[frames.col] - 1
        self.is_large = False

    def symmetric(self, u: ComplexArray, inside: ArrayLike = True) -> ComplexArray:
        return np.where(self.sides == 0, u.real, 1j * u.imag * np.reshape(inside, (-1, 1)))

    def sizes(self, local: _Evaluation, u: ComplexArray) -> FloatArray:
        """Return a unit for each unknown. Near the boundary, V and W have a small one."""
        whole = np.abs(u).max(axis=1) + np.abs(local.resolvent).max(axis=(1, 2))
        frames, least = self.frames, _LEAST_UNIT * np.abs(u.imag).max(axis=1, keepdims=True)
        roots = np.sqrt(np.abs(frames.matrix(u.imag).diagonal(axis1=1, axis2=2)) + least)
        own = roots[:, frames.row] * roots[:, frames.col]
        return np.where((self.sides != 0) & (least > 0), own, whole[:, None])

    def gauged(self, local: Evaluation, u: ComplexArray, sizes: FloatArray) -> ComplexArray:
        """Add the projector on the direction (V, -W), which is the kernel of the Jacobian."""
        shift = np.where(u.imag.any(axis=1), _OTHER_GAUGES, 0.0)
        jacobian = np.asarray(local.jacobian(np.zeros(len(u), bool), shift, large=False))
        gauge = _normalised(u.imag * self.sides / sizes)
        jacobian.real += (gauge * sizes)[:, :, None] * (gauge / sizes)[:, None]
        return jacobian

    def linearize(self, u: ComplexArray, z: ComplexArray) -> FirstOrder:
        u = self.symmetric(u)
        local, zero = _Evaluation(self.floats, u, z), np.zeros(len(z), complex)
        residual = self.symmetric(local.residual, u.imag.any(axis=1))
        sizes = self.sizes(local, u)
        noise, jacobian = sizes * (_ROUNDINGS * ROUNDING * (1 + 1j)), self.gauged(local, u, sizes)
        # With du/dz = -sizes, the corrector's slack is the relative length of a step.
        drift = np.einsum("nij,nj->ni", jacobian, sizes)
        return FirstOrder(residual, jacobian, drift, noise, zero, 0 * u, zero, zero)


class PlaneProblem:
    """The Brown measure of what a numeric pencil stands for, point by point.

    Examples
    --------
    >>> from symrm.dyson.pencils.letters import small_pencil
    >>> problem = PlaneProblem(small_pencil(rm.Wigner("X") + 1j * rm.Wigner("Y")))
    >>> (problem.solve(np.array([0.5j, 2])).density * np.pi).round(9)
    array([0.5, 0. ])
    """

    def __init__(self, pencil: Pencil) -> None:
        self.pencil, size, outputs = pencil, pencil.size, np.arange(pencil.outputs)
        self._corner = np.zeros((2 * size, 2 * size))  # ∂B/∂z
        self._corner[outputs, size + outputs] = 1
        # With one output, each row is balanced on its own.
        channels = Channels(replace(pencil.hermitised(), outputs=1))
        self._frames = frames = Frames(channels, shifts=self._shifts(np.array([1j])))
        self._balanced = self._corner * np.outer(frames.units, frames.units)
        self._weights = self._balanced.copy()
        self._weights[outputs, size + outputs] *= np.array(pencil.weights, float)
        self._sizes = np.array(pencil.sizes * 2, float) / float(sum(pencil.sizes[: pencil.outputs]))

    def _shifts(self, z: ComplexArray) -> ComplexArray:
        return z[:, None, None] * self._corner + z.conj()[:, None, None] * self._corner.T

    def solve(self, z: ComplexArray) -> PlaneSolution:
        """Solve at finite points, of which there is at least one."""
        if len(z) <= _FEW_POINTS:
            return self._from_above(z)
        from scipy.spatial import KDTree

        plane = np.column_stack([z.real, z.imag])
        order = np.random.default_rng(0).permutation(len(z))
        count = max(len(z) >> (len(z) // _FEW_POINTS).bit_length(), 1)
        solution = self._from_above(z[order[:count]])[np.argsort(order) % count]
        is_done, is_due = np.zeros((2, len(z)), bool)
        is_done[order[:count]] = True
        tried = np.full(len(z), -1)
        # The points join in waves. One that fails waits until a nearer neighbour is solved.
        sizes = [count * _GROWTH**k for k in range(1, len(z).bit_length())]
        for size in progress([*(x for x in sizes if x < len(z)), *[len(z)] * _LAST_WAVES], "Waves"):
            is_due[order[:size]] = True
            known = np.flatnonzero(is_done & solution.found)
            rows = np.flatnonzero(is_due & ~is_done)
            if not (known.size and rows.size):
                continue
            nearest = known[KDTree(plane[known]).query(plane[rows], [1, min(2, known.size)])[1]]
            starts = np.where(nearest[:, 0] == tried[rows], nearest[:, -1], nearest[:, 0])
            solution[rows], tried[rows] = self.continued(solution[starts], z[rows]), starts
            is_done[rows] = solution.found[rows]
            # A whole region may lack a start.
            if size < len(z) and (some := np.flatnonzero(is_due & ~is_done)).size > size / 4:
                solution[some], is_done[some] = self._from_above(z[some]), True
        if (rows := np.flatnonzero(~is_done)).size:
            solution[rows] = self._from_above(z[rows])
        return solution

    def continued(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        """Carry solutions to points nearby. Nothing is found across the boundary."""
        solution, move = start[np.arange(len(z))], (z - start.z)[:, None]
        guess = start.u + start.slopes[..., 0] * move + start.slopes[..., 1] * move.conj()
        solution.found[:] = False
        if (rows := start.height == 0).any():
            solution[rows] = self._at_zero(z[rows], guess[rows], start.inside[rows])
        if (rows := (start.height > 0) & (start.margin > 0)).any():
            equations = ShiftedEquations(self._frames, self._shifts(z[rows]))
            top = 1j * start.height[rows]
            with np.errstate(all="ignore"):
                step, found = correct_on_branch(equations, start.u[rows], top)
                solution[rows] = self._read_above(z[rows], step, top)
            solution.found[rows] &= found
            solution.margin[np.flatnonzero(rows)[~found]] = np.nan
        return solution

    def _from_above(self, z: ComplexArray) -> PlaneSolution:
        """Follow the solution down in η, and try from each height to reach 0."""
        equations, rows = ShiftedEquations(self._frames, self._shifts(z)), np.arange(len(z))
        top = np.full(len(z), 1j * _HEIGHTS[0])
        runs = batches(equations, len(z))
        steps, reached = zip(*(solve(equations.take(run), top[run]) for run in runs), strict=True)
        if not np.concatenate(reached).all():
            raise AccuracyError(NO_SOLUTION)
        above, solution = NewtonStep.join(list(steps)), None
        with np.errstate(all="ignore"):
            for height in _HEIGHTS:
                if solution is not None:
                    goal = np.full(len(rows), 1j * height)
                    above, offset = descend(equations.take(rows), above.u, top, goal, _DEPTH)
                    top = goal + offset
                power = top.imag * above.derivative.real / above.value.imag
                trial = self._at_zero(z[rows], above.u, power < _OUTSIDE_POWER)
                if (lost := ~trial.found).any():
                    trial[lost] = self._read_above(z[rows[lost]], above[lost], top[lost])
                    lost = ~trial.found & (top.imag == height)  # a path that is stuck ends here
                solution = trial if solution is None else solution
                solution[rows] = trial
                rows, above, top = rows[lost], above[lost], top[lost]
                if not rows.size:
                    break
        assert solution is not None
        return solution

    def _read_above(self, z: ComplexArray, step: NewtonStep, top: ComplexArray) -> PlaneSolution:
        """Read a solution at η > 0, which can show that z is outside.

        In a hole G may tend to 0, as for a Haar matrix. The self-energy then has no limit.
        """
        solution = self._read(z, step.u, top)
        power = top.imag * step.derivative.real / step.value.imag
        solution.found = np.abs(power - 1) < np.fmin(_NO_HEIGHT / top.imag, _PROPORTIONAL)
        solution.inside[:], solution.density[:] = False, 0
        is_linear = np.abs(power - 1) < _PROPORTIONAL
        solution.margin = np.where(is_linear, top.imag / step.value.imag, np.nan)
        return solution

    def _at_zero(
        self, z: ComplexArray, guess: ComplexArray, inside: BoolArray, rounds: int = _ROUNDS
    ) -> PlaneSolution:
        equations, parts = _GaugedEquations(self._frames, self._shifts(z)), []
        guess, zero = equations.symmetric(guess, inside), np.zeros(len(z), complex)
        with np.errstate(all="ignore"):
            for run in batches(equations, len(z)):
                some, slack = equations.take(run), zero[run].real + _SLACK * (rounds == _ROUNDS)
                step, _ = correct(some, guess[run], zero[run], slack, steps=_STEPS, valleys=False)
                parts.append(self._read(z[run], some.symmetric(step.u, inside[run]), zero[run]))
        solution = PlaneSolution.join(parts)
        if rounds > 1 and (rough := solution.error > _GOAL).any():
            solution[rough] = self._at_zero(z[rough], solution.u[rough], inside[rough], rounds - 1)
        return solution

    def _read(self, z: ComplexArray, u: ComplexArray, height: ComplexArray) -> PlaneSolution:
        """Test a solution and differentiate it, by one solve with the stability operator."""
        frames, equations = self._frames, _GaugedEquations(self._frames, self._shifts(z))
        local, inside = _Evaluation(equations.floats, u, height), np.asarray(u.imag.any(axis=1))
        jacobian = equations.gauged(local, u, sizes := equations.sizes(local, u))
        changes = self._balanced, self._balanced.T, np.eye(len(self._balanced))  # by z, z̄ and iη
        sides = np.stack([*map(local.drift, changes), local.residual], axis=2)
        moves = -solve_each(jacobian, sides)
        exact = moves[..., 1].copy()  # ∂u/∂z̄, which must not feel the shift of the diagonal
        unshifted = jacobian[inside] - (_OTHER_GAUGES - ROUNDING) * np.eye(u.shape[1])
        exact[inside] = -solve_each(unshifted, sides[inside, :, 1:2])[..., 0]
        resolvent, vectors = local.resolvent, frames.floats.vectors

        def rate(change: FloatArray, move: ComplexArray, weights: FloatArray) -> ComplexArray:
            """Return the change of tr(weights·G), from dG = G (dB + F dE F*) G."""
            shift = change + vectors @ frames.matrix(move) @ vectors.conj().T
            return np.einsum("nij,nji->n", resolvent @ weights @ resolvent, shift)

        lift = moves[..., 2].real * (equations.sides != 0)
        lifted = _normalised(u.imag) + np.where(inside, _PROBE, 1)[:, None] * _normalised(lift)
        left = np.abs(equations.symmetric(moves[..., 3], inside)) / sizes
        is_solved = left.max(axis=1) < _TOLERATED
        margin = np.where(is_solved, 1 / rate(changes[2], moves[..., 2], changes[2]).real, np.nan)
        found = is_solved & equations.is_positive(lifted, np.full((len(z), 1), _SEMIDEFINITE))
        density = np.where(inside, -rate(changes[1], exact, self._weights).real / np.pi, 0)
        shifted = -rate(changes[1], moves[..., 1], self._weights).real / np.pi
        # How far that shift moves the density tells how far the residual does.
        gain = np.where(inside, np.abs(shifted / density - 1) / _OTHER_GAUGES, 0)
        error = np.fmax(
            gain * (np.abs(local.residual) / sizes + ROUNDING).max(axis=1), left.max(axis=1)
        )
        is_regular = (density > 0) & (error < _TOLERATED) & (gain * _OTHER_GAUGES < _DEGENERATE)
        is_regular &= np.abs(u.imag).max(axis=1) > _COLLAPSED * np.abs(u).max(axis=1)
        found &= np.where(inside, is_regular, margin > 0)
        derivative = rate(changes[0], moves[..., 0], self._weights)
        transform = np.einsum("ij,nji->n", self._weights, resolvent)
        energy = vectors @ frames.matrix(u) @ vectors.conj().T
        return PlaneSolution(
            *(z.copy(), u, moves[..., :2], found, inside, transform, derivative, density, margin),
            np.where(left.max(axis=1) < _HOPELESS, error, np.nan),
            height.imag.copy(),
            self._log_determinant(resolvent, energy),
        )

    def _log_determinant(self, resolvent: ComplexArray, energy: ComplexArray) -> FloatArray:
        """Return half of -log |det G| + ½ tr G·η(G), each block counted with its size."""
        total = np.einsum("i,nij,nji->n", self._sizes, resolvent, energy).real / 2
        for size in np.unique(self._sizes):
            rows = np.flatnonzero(self._sizes == size)
            total -= size * np.linalg.slogdet(resolvent[:, rows[:, None], rows])[1]
        return np.asarray(total / 2)
