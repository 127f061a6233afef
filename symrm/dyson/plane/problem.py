"""The doubled equation at η = 0 itself, by Newton's method.

Inside the support, (V, W) may be traded for (tV, W/t). That *gauge* leaves S as it is, but makes
the stability operator singular, so it is fixed. The unknowns of V and W are imaginary and the
others real, so the linear systems are real ones, in x = u/phase.

V = W = 0 also solves the equation inside the support. So a solution counts only if it stays
positive as η leaves 0: for η > 0 there is just one such.
"""

from typing import NamedTuple

import numpy as np

from symrm.dyson.hermitian.shifts import NO_SOLUTION
from symrm.dyson.plane.doubled import Doubled
from symrm.dyson.plane.solution import PlaneSolution, PlaneSolver, nearest_of
from symrm.errors import AccuracyError
from symrm.numerics.arrays import BoolArray, ComplexArray, FloatArray
from symrm.numerics.linear import solve_each
from symrm.numerics.newton.continuation import descend, solve
from symrm.numerics.newton.corrector import correct_on_branch
from symrm.numerics.newton.equations import HalfPlaneEquations
from symrm.numerics.newton.step import NewtonStep, batches
from symrm.numerics.rounding import ROUNDING
from symrm.progress import progress

# The η from which Newton's method tries to reach 0; a point at the distance d from the boundary
# needs about d^(3/2). A path that gets stuck is followed until it is within this share of its goal.
_HEIGHTS, _DEPTH = (1e-3, 1e-5, 1e-6, 1e-7, 1e-10, 1e-14, 1e-19), 1e-3
_HIGHER = 1.7  # the start of a second path, over that of the first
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
_CONTRACTION = 0.8  # a step longer than this share of the last one ends the iteration
# The relative error of a density. Newton's method goes on, for so many rounds, while that is
# above the goal and its step is not hopeless. At a distance d from the boundary 1e-16/d is left.
_GOAL, _TOLERATED, _HOPELESS, _ROUNDS = 2e-9, 1e-5, 1e-3, 3
_FEW_POINTS = 150  # so many are followed from above; any others start from a solved neighbour
_FEW_DEAR_POINTS = 12  # the same, where a point costs more than a call
_ENTRIES = 2**16  # of the work arrays, which then stay in the cache
_DEAR = 500  # so many of them for one point take a tenth of a millisecond
_GROWTH, _LAST_WAVES = 3, 3  # of the points from wave to wave, and the waves that have them all


class _Linearised(NamedTuple):
    """The real equations, with each unknown and each equation in its own unit."""

    units: FloatArray
    residual: FloatArray
    jacobian: FloatArray  # with the gauge fixed
    drifts: FloatArray  # along the three directions
    readings: ComplexArray  # their derivatives, by the unknowns and then along the directions
    traces: ComplexArray

    def where(self, rows: BoolArray) -> "_Linearised":
        return _Linearised(*(field[rows] for field in self))

    def rates(self, moves: FloatArray) -> ComplexArray:
        """Return the whole derivatives of the readings, given those of the unknowns."""
        return np.asarray(self.readings[..., :-3] @ moves + self.readings[..., -3:])

    def density_and_gain(self, moves: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return -Re(∂S/∂z̄)/π, and the factor by which it magnifies a relative error.

        `moves` come from the Jacobian with `_OTHER_GAUGES` on its diagonal. The density is taken
        without that shift, and how far the shift moves it is the gain.
        """
        unshifted = self.jacobian - (_OTHER_GAUGES - ROUNDING) * np.eye(self.jacobian.shape[1])
        exact = -solve_each(unshifted, self.drifts) * self.units[..., None]
        slopes = (self.rates(own)[:, 0] for own in (exact, moves))
        density, shifted = ((own[:, 1].imag - own[:, 0].real) / (2 * np.pi) for own in slopes)
        return density, np.abs(shifted / density - 1) / _OTHER_GAUGES


def _normalised(rows: FloatArray) -> FloatArray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))


def _at_height(equations: HalfPlaneEquations, top: ComplexArray) -> NewtonStep:
    step, reached = solve(equations, top)
    # Where du/dη passes through 0 a path can stall. From higher up it takes other steps.
    if (rows := np.flatnonzero(~reached)).size:
        some = equations.take(rows)
        with np.errstate(all="ignore"):
            start, u = some.start(_HIGHER * some.start(top[rows])[0])
            step[rows], offset = descend(some, u, start, top[rows], _DEPTH)
        if offset.any():
            raise AccuracyError(NO_SOLUTION)
    return step


class PlaneProblem(PlaneSolver):
    """The Brown measure of what a numeric pencil stands for, point by point.

    Examples
    --------
    >>> from symrm.dyson.pencils.letters import small_pencil
    >>> from symrm.dyson.plane.frames import InFrames
    >>> problem = PlaneProblem(InFrames(small_pencil(rm.Wigner("X") + 1j * rm.Wigner("Y"))))
    >>> (problem.solve(np.array([0.5j, 2])).density * np.pi).round(9)
    array([0.5, 0. ])
    """

    def __init__(self, doubled: Doubled) -> None:
        self.doubled, self._is_height = doubled, doubled.sides != 0
        self._phases = np.where(self._is_height, 1j, 1)
        self.is_dear = doubled.entries > _DEAR or doubled.pencil.has_fixed
        self._few = _FEW_DEAR_POINTS if self.is_dear else _FEW_POINTS

    def solve(self, z: ComplexArray, near: PlaneSolution | None = None) -> PlaneSolution:
        order = np.random.default_rng(0).permutation(len(z))
        if near is not None:
            return self._in_waves(near, z[order])[len(near.z) + np.argsort(order)]
        count = max(len(z) >> (len(z) // self._few).bit_length(), 1)
        first = self._from_above(z[order[:count]])
        # A path down in η can lose its way where a self-energy has a pole.
        is_astray = ~first.found & (first.height >= _HEIGHTS[1])
        if is_astray.any() and first.found.any():
            first[is_astray] = self.solve(first.z[is_astray], first[first.found])
        return self._in_waves(first, z[order[count:]])[np.argsort(order)]

    def _in_waves(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        """Append more points, each carried over from the nearest one that is solved.

        If that fails, the boundary may lie between them, so the next start is on the other side.
        """
        if not z.size:
            return start
        count, z = len(start.z), np.append(start.z, z)
        solution, is_done = start[np.arange(len(z)) % count], np.arange(len(z)) < count
        last, failures = np.full(len(z), -1), np.zeros(len(z))
        sizes = [count * _GROWTH**k for k in range(1, len(z).bit_length())]
        for size in progress([*(x for x in sizes if x < len(z)), *[len(z)] * _LAST_WAVES], "Waves"):
            known, rows = np.flatnonzero(is_done & solution.found), np.flatnonzero(~is_done[:size])
            if not (known.size and rows.size):
                continue
            nearest = known[nearest_of(z[known], z[rows])]
            failures[rows], last[rows] = (failures[rows] + 1) * (nearest == last[rows]), nearest
            beyond = z[rows] + failures[rows] * (z[rows] - z[nearest])
            starts = known[nearest_of(z[known], beyond)] if failures[rows].any() else nearest
            solution[rows] = self.continued(solution[starts], z[rows])
            is_done[rows] = solution.found[rows]
            # A whole region may lack a start.
            if size < len(z) and (some := np.flatnonzero(~is_done[:size])).size > size / 4:
                solution[some], is_done[some] = self._from_above(z[some]), True
        if (rows := np.flatnonzero(~is_done)).size:
            solution[rows] = self._from_above(z[rows])
        return solution

    def continued(self, start: PlaneSolution, z: ComplexArray) -> PlaneSolution:
        solution, move = start[np.arange(len(z))], (z - start.z)[:, None]
        guess = start.u + start.slopes[..., 0] * move.real + start.slopes[..., 1] * move.imag
        solution.found[:] = False
        if (rows := start.height == 0).any():
            solution[rows] = self._at_zero(z[rows], guess[rows], start.inside[rows])
        if (rows := (start.height > 0) & (start.margin > 0)).any():
            equations, top = self.doubled.equations(z[rows]), 1j * start.height[rows]
            with np.errstate(all="ignore"):
                step, found = correct_on_branch(equations, start.u[rows], top)
                solution[rows] = self._read_above(z[rows], step, top)
            solution.found[rows] &= found
            solution.margin[np.flatnonzero(rows)[~found]] = np.nan
        return solution

    def _from_above(self, z: ComplexArray) -> PlaneSolution:
        """Follow the solution down in η, and try from each height to reach 0."""
        equations, rows = self.doubled.equations(z), np.arange(len(z))
        top = np.full(len(z), 1j * _HEIGHTS[0])
        runs = batches(equations, len(z))
        above = NewtonStep.join([_at_height(equations.take(run), top[run]) for run in runs])
        solution = None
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
        solution = self._read(z, (step.u / self._phases).real, top.imag)
        power = top.imag * step.derivative.real / step.value.imag
        solution.found = np.abs(power - 1) < np.fmin(_NO_HEIGHT / top.imag, _PROPORTIONAL)
        solution.inside[:], solution.density[:] = False, 0
        is_linear = np.abs(power - 1) < _PROPORTIONAL
        solution.margin = np.where(is_linear, top.imag / step.value.imag, np.nan)
        return solution

    def _runs(self, count: int) -> list[slice]:
        size = 1 + _ENTRIES // self.doubled.entries
        return [slice(at, at + size) for at in range(0, count, size)]

    def _at_zero(
        self, z: ComplexArray, guess: ComplexArray, inside: BoolArray, rounds: int = _ROUNDS
    ) -> PlaneSolution:
        x, zero = (guess / self._phases).real * (inside[:, None] | ~self._is_height), 0 * z.real
        with np.errstate(all="ignore"):
            self._correct(z, x, _SLACK if rounds == _ROUNDS else _SLACK**2)
            solution = self._read(z, x, zero)
        if rounds > 1 and (rough := solution.error > _GOAL).any():
            solution[rough] = self._at_zero(z[rough], solution.u[rough], inside[rough], rounds - 1)
        return solution

    def _correct(self, z: ComplexArray, x: FloatArray, slack: float) -> None:
        """Take Newton steps in place, while they shrink and are longer than the slack."""
        active, last = np.arange(len(z)), np.full(len(z), np.inf)
        is_free = x[:, self._is_height].any(axis=1, keepdims=True) | ~self._is_height
        for _ in range(_STEPS):
            lengths = []
            for rows in (active[run] for run in self._runs(len(active))):
                local = self._linearised(z[rows], x[rows], np.zeros(len(rows)))
                step = solve_each(local.jacobian, local.residual[..., None])[..., 0] * is_free[rows]
                x[rows] -= step * local.units
                lengths.append(np.abs(step).max(axis=1))
            length = np.concatenate(lengths)
            if not (going := (slack < length) & (length < _CONTRACTION * last)).any():
                break
            active, last = active[going], length[going]

    def _linearised(self, z: ComplexArray, x: FloatArray, height: FloatArray) -> _Linearised:
        doubled, phases, count = self.doubled, self._phases, x.shape[1]
        residual, traces, slopes = doubled.expansion(z, x * phases, height)
        # Near the boundary, V and W have small units.
        heights = np.abs(x) * self._is_height
        whole = np.abs(x).max(axis=1) + np.abs(traces).max(axis=(1, 2))
        least = _LEAST_UNIT * heights.max(axis=1, keepdims=True)
        roots = np.sqrt(np.column_stack([heights, np.zeros(len(x))]) + least)
        own = roots[:, doubled.diagonals[0]] * roots[:, doubled.diagonals[1]]
        units = np.where(self._is_height & (least > 0), own, whole[:, None])
        slopes *= np.outer(np.append(phases.conj(), [1, 1]), np.append(phases, [1, 1, 1]))
        rows = slopes[:, :count].real / units[:, :, None]
        # Add the projector on the direction (V, -W), which is the kernel of the Jacobian.
        gauge = _normalised(x * doubled.sides / units)
        jacobian = rows[..., :count] * units[:, None] + gauge[:, :, None] * gauge[:, None]
        jacobian[:, range(count), range(count)] += _OTHER_GAUGES * (least > 0)
        real = (residual * phases.conj()).real * (~self._is_height | (least > 0)) / units
        return _Linearised(units, real, jacobian, rows[..., count:], slopes[:, count:], traces)

    def _read(self, z: ComplexArray, x: FloatArray, height: FloatArray) -> PlaneSolution:
        runs = self._runs(len(z))
        return PlaneSolution.join([self._read_run(z[k], x[k], height[k]) for k in runs])

    def _read_run(self, z: ComplexArray, x: FloatArray, height: FloatArray) -> PlaneSolution:
        """Differentiate a solution and test it, by one solve with the stability operator."""
        local, heights = self._linearised(z, x, height), x * self._is_height
        inside = np.asarray(heights.any(axis=1))
        sides = np.concatenate([local.drifts, local.residual[..., None]], axis=2)
        solved = -solve_each(local.jacobian, sides)
        moves = solved[..., :3] * local.units[..., None]  # ∂x by Re z, Im z and η
        newton_step = np.abs(solved[..., 3]).max(axis=1)
        by_x, by_y, by_height = local.rates(moves).T  # each holds that of S, and that of tr G
        margin = np.where(newton_step < _TOLERATED, 1 / by_height[1].imag, np.nan)

        density, gain = np.zeros(len(z)), np.zeros(len(z))
        density[inside], gain[inside] = local.where(inside).density_and_gain(moves[inside])
        error = np.fmax(gain * (np.abs(local.residual).max(axis=1) + ROUNDING), newton_step)
        is_regular = (density > 0) & (error < _TOLERATED) & (gain * _OTHER_GAUGES < _DEGENERATE)
        is_regular &= np.abs(heights).max(axis=1) > _COLLAPSED * np.abs(x).max(axis=1)
        is_true = (newton_step < _TOLERATED) & self._stays_positive(z, heights, moves[..., 2])
        halves = local.traces.diagonal(0, 1, 2).imag.reshape(len(z), 2, -1)
        return PlaneSolution(
            z=z.copy(),
            u=x * self._phases,
            slopes=moves[..., :2] * self._phases[:, None],
            found=is_true & np.where(inside, is_regular, margin > 0),
            inside=inside,
            transform=np.einsum("ij,nji->n", self.doubled.readings[0], local.traces),
            derivative=(by_x[0] - 1j * by_y[0]) / 2,
            density=density,
            margin=margin,  # 1/‖(L - z Λ)⁻¹‖₂²
            depth=halves.sum(axis=2).prod(axis=1),  # tr V·tr W
            error=np.where(newton_step < _HOPELESS, error, np.nan),
            height=height.copy(),
        )

    def _stays_positive(self, z: ComplexArray, heights: FloatArray, lift: FloatArray) -> BoolArray:
        """Tell whether V and W are positive after a short move along their derivative by η.

        Outside they are 0, so that the derivative itself is tested.
        """
        length = np.where(heights.any(axis=1, keepdims=True), _PROBE, 1)
        lifted = _normalised(heights) + length * _normalised(lift * self._is_height)
        slack = np.full(heights.shape, _SEMIDEFINITE / heights.shape[1] ** 0.5)
        return self.doubled.equations(z[:1]).is_positive(lifted, slack)

    def log_determinant(self, solution: PlaneSolution) -> FloatArray:
        doubled = self.doubled
        if not all(x.is_linear or x.factor.is_fixed for x in doubled.pencil.coefficients):
            return np.full(len(solution.z), np.nan)
        parts = (solution[run] for run in self._runs(len(solution.z)))
        with np.errstate(all="ignore"):
            values = np.concatenate([doubled.log_determinant(x.z, x.u, x.height) for x in parts])
        return np.where(solution.found, values / 2, np.nan)
