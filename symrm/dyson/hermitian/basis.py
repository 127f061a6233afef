"""A basis in which a pencil keeps its digits.

The resolvent is large on some subspaces and small on others: far from the spectrum, and without
bound towards a hard edge at 0, such as that of A·A* or A·B·A*. Unless these subspaces are spanned
by coordinates, its small part drowns in the rounding of the large one. A congruence that makes
|G| diagonal parts them.
"""

from contextlib import suppress

import numpy as np

from symrm.dyson.hermitian.frames import Basis, Layout
from symrm.dyson.hermitian.system import DysonSystem
from symrm.dyson.pencils.pencil import Pencil
from symrm.errors import AccuracyError
from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.numerics.newton.continuation import descend, solve
from symrm.numerics.newton.step import NewtonStep

_NOISY = 2e-13  # a relative error of S that is worth a new basis


def adapted_system(pencil: Pencil) -> DysonSystem:
    """Change the basis if it is poor, and on the way down to 0 if S is singular there."""
    system = DysonSystem(Layout(pencil))
    with np.errstate(all="ignore"), suppress(AccuracyError):
        if _is_noisy(system.anchor[1]):
            system = _rebased(system, *system.anchor)[0]
        z = 0.01j * system.scale
        step, found = solve(system, np.array([z]), confirm=False)
        arrived = found[0]
        for remaining in range(3, -1, -1):
            power = (z * step.derivative[0] / step.value[0]).real
            is_plain_atom = abs(power + 1) < 0.02 and not _is_noisy(step, 1e-11)
            if not arrived or power > -0.2 or is_plain_atom:
                if arrived and not system.singular_at_zero and _is_noisy(step, 1e-10):
                    system = _rebased(system, z, step)[0]  # a hard edge may lie beside 0
                break
            system, u = _rebased(system, z, step, singular=True)
            if not remaining:
                break
            path = np.array([z]), np.array([0.003 * z])
            step, (offset,) = descend(system, u, *path, 1e-12)
            z, arrived = 0.003 * z + offset, abs(offset) < abs(z) / 10
    return system


def _is_noisy(step: NewtonStep, share: float = _NOISY) -> bool:
    return bool(abs(step.error[0]) > share * abs(step.value[0]))


def _rebased(
    system: DysonSystem, z: complex, step: NewtonStep, *, singular: bool = False
) -> tuple[DysonSystem, ComplexArray]:
    """Return the system in which |G| is diagonal at z, and the solution there."""
    old, (height, anchor) = system.layout, system.anchor
    top, far = system.start(np.array([system.centre + 10 * system.scale + 0j]))
    # Pivots that are small far away leave the coordinates fit for that region too.
    units = _modulus(system, far, top[0]).diagonal().real
    lower, sizes = _factor(_modulus(system, step.u, z), units, old.pencil.outputs)
    vectors = lower if old.basis is None else old.basis.vectors @ lower
    new = Layout(old.pencil, Basis(vectors, sizes**0.25))
    known = system.centre, system.scale, height, _carried(anchor.u, old, new, lower)
    return DysonSystem(new, known, singular=singular), _carried(step.u, old, new, lower)


def _modulus(system: DysonSystem, u: ComplexArray, z: complex) -> ComplexArray:
    """Return |G|, in which blocks of different sizes stay exactly apart."""
    resolvent = system.float_resolvent(u, np.array([z]))[0]
    vectors, values, _ = np.linalg.svd(resolvent)
    modulus = (vectors * values) @ vectors.conj().T
    return np.where(resolvent != 0, modulus.real if system.layout.is_real else modulus, 0)


def _carried(u: ComplexArray, old: Layout, new: Layout, change: ComplexArray) -> ComplexArray:
    """Return the unknowns that give the same self-energies after the congruence."""
    result, energy = np.zeros((1, len(new.row)), complex), old.matrix(u)
    for before, after in zip(old.terms, new.terms, strict=True):
        moved = change.conj().T @ old.floats.frames[:, before.target]
        side = np.linalg.lstsq(new.floats.frames[:, after.target], moved)[0]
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
        lower[np.ix_(free, pivots)] = np.where(np.abs(columns) > 1e-14, columns, 0)[free]
        matrix = matrix - columns @ matrix[pivots]
        pivots = np.array([np.where(free, matrix.diagonal().real / units, -np.inf).argmax()])
    return lower, np.where(sizes > 0, sizes, sizes[sizes > 0].min(initial=1))
