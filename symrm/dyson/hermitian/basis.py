"""A basis in which a pencil keeps its digits.

The resolvent is large on some subspaces and small on others: far from the spectrum, and without
bound towards a hard edge at 0, such as that of A·A* or A·B·A*. Unless these subspaces are spanned
by coordinates, its small part drowns in the rounding of the large one. A congruence that makes
|G| diagonal parts them. A hard edge elsewhere has other subspaces, and gets a basis of its own.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from symrm.dyson.hermitian.frames import Basis, Frames
from symrm.dyson.hermitian.suspects import Suspect, exact_point, suspects
from symrm.dyson.hermitian.system import DEPTH, DysonSystem
from symrm.dyson.linear_algebra import invert
from symrm.errors import AccuracyError
from symrm.exact.state import cached_property
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import descend, solve, try_guess
from symrm.numerics.newton.step import NewtonStep, float_step
from symrm.spectra.fixed_point.atlas import Atlas
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import Point

# Relative errors of S that are worth a new basis: above the law, at an atom, and just above 0.
_NOISY, _NOISY_ATOM, _NOISY_NEAR_ZERO = 2e-13, 1e-11, 1e-10
_WORSE = 30  # a basis that multiplies the error at a point by this is not used there
# Heights at which the basis is changed: the first over the scale, and the last over the first.
_FIRST_HEIGHT, _LOWEST, _LOWEST_AT_ZERO = 0.01, 2e-4, 1e-6
_FIRST_DESCENT, _DESCENT, _MOST_BASES = 0.05, 0.003, 6  # ratios of heights, wary and bold
_WORN = 1e-11  # a relative error of S that calls for shorter descents
# S goes like a power of z. It is -1 at an atom, within a tolerance, and -1/2 or so at a hard edge.
_ATOM_TOLERANCE, _REGULAR_POWER = 0.02, -0.2
_ARRIVED = 0.1  # a path that stops within this share of its starting height has gone far enough
_FAR = 10  # times the scale, where G has its form at infinity
_SAME_POINT = 1e-9  # relative; points so near each other share a basis
_NEGLIGIBLE = 1e-14  # an entry of the congruence that is rounding, and would spoil the sparsity


def first_system(frames: Frames) -> DysonSystem:
    """Return the system in a basis that serves above the law."""
    system = DysonSystem(frames)
    # With fixed matrices, a new basis would mix the rows that they stand in.
    if frames.fixed is None and _is_noisy(system.above[1], _NOISY):
        with np.errstate(all="ignore"), suppress(AccuracyError):
            return _better(system, *system.above)
    return system


class PencilAtlas(Atlas):
    """Each chart is the Dyson equation in the basis that suits one point."""

    system: DysonSystem

    def __init__(self, frames: Frames) -> None:
        first, self.has_charts = first_system(frames), frames.fixed is None
        at_zero = _adapted_at(first, 0.0, if_singular=True) if self.has_charts else first
        self._charts = {0.0: at_zero} if at_zero.singular_at_zero else {}
        # The basis for 0 mostly serves everywhere.
        allowed = max(_NOISY, _WORSE * abs(first.above[1].error[0] / first.above[1].value[0]))
        super().__init__(first if _is_noisy(at_zero.above[1], allowed) else at_zero)
        at_zero.main = self.system

    @cached_property
    def _suspects(self) -> list[Suspect]:
        with np.errstate(all="ignore"):
            return suspects(self.system.frames, self.system.scale)

    @cached_property
    def suspects(self) -> FloatArray:
        return np.array([suspect.x for suspect in self._suspects])

    def exact_suspect(self, index: int) -> Point:
        return exact_point(self.system.frames.pencil, self._suspects[index], self.system.scale)

    def chart(self, x: float) -> DysonSystem:
        system = self.system
        x = 0.0 if abs(x) < _NEGLIGIBLE * system.scale else x
        x = next((known for known in self._charts if abs(known - x) <= _SAME_POINT * abs(x)), x)
        if x not in self._charts:
            self._charts[x] = _adapted_at(system, x)
            self._charts[x].main = system
        return self._charts[x]

    def chart_from(self, system: System, z: complex, u: ComplexArray) -> DysonSystem:
        assert isinstance(system, DysonSystem)
        with np.errstate(all="ignore"), suppress(AccuracyError):
            step = float_step(system, u[None], point := np.array([z]))
            for _ in range(_MOST_BASES):
                other, guess = _rebased(system, z, step, singular=system.singular_at_zero)
                better, (found,) = try_guess(other, point, guess)
                if not (found and _WORSE * abs(better.error[0]) < abs(step.error[0])):
                    break
                system, step, other.main = other, better, self.system
                if not _is_noisy(step, _NOISY):
                    break
        return system

    def carried(self, u: Sequence[ComplexArray], old: System, new: System) -> ComplexArray:
        assert isinstance(old, DysonSystem) and isinstance(new, DysonSystem)
        if old is new:
            return np.asarray(u)
        before, after = (
            np.eye(x.pencil.size) if x.basis is None else x.basis.vectors
            for x in (old.frames, new.frames)
        )
        return _carried(np.asarray(u), old.frames, new.frames, np.linalg.solve(before, after))


def _adapted_at(system: DysonSystem, x: float, *, if_singular: bool = False) -> DysonSystem:
    """Change the basis again and again on the way down to x, or for as long as S is singular."""
    height, ratio = _FIRST_HEIGHT * min(system.scale, abs(x) or np.inf), _FIRST_DESCENT
    lowest = height * (_LOWEST if x else _LOWEST_AT_ZERO)
    with np.errstate(all="ignore"), suppress(AccuracyError):
        step, (arrived,) = solve(system, np.array([x + 1j * height]), confirm=False)
        for _ in range(_MOST_BASES if arrived else 0):
            z = x + 1j * height
            if if_singular and not _is_singular(step, height):
                # A hard edge may still lie beside the point.
                is_poor = not system.singular_at_zero and _is_noisy(step, _NOISY_NEAR_ZERO)
                return _better(system, z, step) if is_poor else system
            other, u = _rebased(system, z, step, singular=True)
            if abs(float_step(other, u, np.array([z])).error[0]) > _WORSE * abs(step.error[0]):
                break
            system = other
            if height < lowest:
                break
            lower = np.array([x + 1j * ratio * height])
            step, (offset,) = descend(system, u, np.array([z]), lower, DEPTH)
            if not abs(offset) < _ARRIVED * height:
                break
            # The higher the order of the edge, the sooner a basis wears out.
            height = ratio * height + offset.imag
            ratio = _FIRST_DESCENT if _is_noisy(step, _WORN) else _DESCENT
    return system


def _is_singular(step: NewtonStep, height: float) -> bool:
    """Tell whether S grows towards the axis, other than at an atom that floats see well."""
    power = (1j * height * step.derivative[0] / step.value[0]).real
    is_plain_atom = abs(power + 1) < _ATOM_TOLERANCE and not _is_noisy(step, _NOISY_ATOM)
    return not (power > _REGULAR_POWER or is_plain_atom)


def _is_noisy(step: NewtonStep, share: float) -> bool:
    return bool(abs(step.error[0]) > share * abs(step.value[0]))


def _better(system: DysonSystem, z: complex, step: NewtonStep) -> DysonSystem:
    """Return the system in the basis for z, unless that loses even more digits there."""
    other, u = _rebased(system, z, step)
    return (
        other if abs(float_step(other, u, np.array([z])).error[0]) < abs(step.error[0]) else system
    )


def _rebased(
    system: DysonSystem, z: complex, step: NewtonStep, *, singular: bool = False
) -> tuple[DysonSystem, ComplexArray]:
    """Return the system in which |G| is diagonal at z, and the solution there."""
    old, (height, above) = system.frames, system.above
    top, far = system.start(np.array([system.centre + _FAR * system.scale + 0j]))
    # Pivots that are small far away leave the coordinates fit for that region too.
    units = _modulus(system, far, top[0]).diagonal().real
    lower, sizes = _factor(_modulus(system, step.u, z), units, old.pencil.outputs)
    vectors = lower if old.basis is None else old.basis.vectors @ lower
    new = Frames(old.channels, Basis(vectors, sizes**0.25))
    known = system.centre, system.scale, height, _carried(above.u, old, new, lower)
    return DysonSystem(new, known, singular=singular), _carried(step.u, old, new, lower)


def _modulus(system: DysonSystem, u: ComplexArray, z: complex) -> ComplexArray:
    """Return |G|, in which blocks of different sizes stay exactly apart."""
    resolvent = invert(next(system.floats.inverses(system.frames.matrix(u), np.array([z]))))[0]
    vectors, values, _ = np.linalg.svd(resolvent)
    modulus = (vectors * values) @ vectors.conj().T
    return np.where(resolvent != 0, modulus.real if system.frames.is_real else modulus, 0)


def _carried(u: ComplexArray, old: Frames, new: Frames, change: ComplexArray) -> ComplexArray:
    """Return the unknowns that give the same self-energies after the congruence."""
    result, energy = np.zeros((len(u), len(new.row)), complex), old.matrix(u)
    for before, after in zip(old.terms, new.terms, strict=True):
        moved = change.conj().T @ old.floats.vectors[:, before.target]
        side = np.linalg.lstsq(new.floats.vectors[:, after.target], moved)[0]
        block = side @ energy[:, before.target, before.target] @ side.conj().T
        result[:, new.unknowns_in(after.target)] = new.coordinates(after.target, block)
    return result


def _factor(
    matrix: ComplexArray, units: FloatArray, outputs: int
) -> tuple[ComplexArray, FloatArray]:
    """Return L and D with matrix = L D L*, by pivoting; L is the identity in the first rows."""
    lower, sizes = np.eye(len(matrix), dtype=matrix.dtype), np.zeros(len(matrix))
    free, pivots = np.ones(len(matrix), bool), np.arange(outputs)
    while (matrix.diagonal().real[pivots] > 0).all() and free[pivots].all():
        sizes[pivots], free[pivots] = matrix.diagonal().real[pivots], False
        columns = np.linalg.lstsq(matrix[np.ix_(pivots, pivots)], matrix[pivots])[0].conj().T
        lower[np.ix_(free, pivots)] = np.where(np.abs(columns) > _NEGLIGIBLE, columns, 0)[free]
        matrix = matrix - columns @ matrix[pivots]
        pivots = np.array([np.where(free, matrix.diagonal().real / units, -np.inf).argmax()])
    return lower, np.where(sizes > 0, sizes, sizes[sizes > 0].min(initial=1))
