"""Anderson's acceleration of u ← u - F, for systems so large that a Jacobian costs many F's."""

import numpy as np

from symrm.laws.numerical.system import BoolArray, System
from symrm.laws.spectrum import ComplexArray
from symrm.progress import progress

#: From this many unknowns on, Newton's method only confirms what is found here.
MANY_UNKNOWNS = 90

_STEPS = 80
# An F that has not fallen for 0, 1, … steps is taken to be rounding below these shares of u.
_NOISE = np.array([0, 4e-14, 1e-13, 2e-13, 4e-13])
_MEMORY = 40  # what was learnt far from the solution misleads near it
_BATCH = 2**13  # points times unknowns


def accelerate(
    system: System, u: ComplexArray, z: ComplexArray, goal: float
) -> tuple[ComplexArray, ComplexArray, BoolArray]:
    """Return better unknowns, S there, and where F fell to `goal` times u or to its rounding."""
    size = max(8, _BATCH // system.unknowns)
    starts = progress(range(0, len(z), size), "Solving")
    parts = [_accelerate(system, u[at : at + size], z[at : at + size], goal) for at in starts]
    return tuple(map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[return-value]


def glide(system: System, top: ComplexArray, u: ComplexArray, z: ComplexArray) -> ComplexArray:
    """Carry solutions at `top` roughly to z, through a few points on the way."""
    for share in 0.3, 0.08, 0.02, 0.004:
        u = accelerate(system, u, z + share * (top - z), 3e-4)[0]
    return u


def _accelerate(
    system: System, u: ComplexArray, z: ComplexArray, goal: float
) -> tuple[ComplexArray, ComplexArray, BoolArray]:
    best, values, least = u.copy(), np.full(len(z), np.nan, complex), np.full(len(z), np.inf)
    active, idle = np.arange(len(z)), np.zeros(len(z), int)
    # Orthonormal changes of F, and the changes of u - F that go with them.
    basis, images = np.empty((2, len(z), _MEMORY, u.shape[1]), complex)
    last, known = None, 0
    for _ in range(_STEPS):
        residual, value = system.residual(u, z[active])
        size = np.linalg.norm(residual, axis=1) / np.linalg.norm(u, axis=1)
        better = size < least[active]
        idle[active] = np.where(better, 0, idle[active] + 1)
        going = (size > goal) & (least[active] > _NOISE.take(idle[active], mode="clip"))
        rows = active[better]
        best[rows], values[rows], least[rows] = u[better], value[better], size[better]
        image = u - residual
        if last is not None:
            change, move = residual - last[0], image - last[1]
            change, move = _project(basis[:, :known], images[:, :known], change, move)
            length = np.linalg.norm(change, axis=1, keepdims=True)
            basis[:, known], images[:, known] = change / length, move / length
            known += 1
        u = _project(basis[:, :known], images[:, :known], residual, image)[1]
        if not going.any():
            break
        if not going.all():
            active, u, residual, image = (part[going] for part in (active, u, residual, image))
            basis[: len(u), :known] = basis[going, :known]
            images[: len(u), :known] = images[going, :known]
            basis, images = basis[: len(u)], images[: len(u)]
        last = residual, image
        if known == _MEMORY:
            last, known = None, 0
    return best, values, least <= max(goal, _NOISE[-1])


def _project(
    basis: ComplexArray, images: ComplexArray, vector: ComplexArray, image: ComplexArray
) -> tuple[ComplexArray, ComplexArray]:
    shares = (basis @ vector.conj()[:, :, None]).conj().transpose(0, 2, 1)
    return vector - (shares @ basis)[:, 0], image - (shares @ images)[:, 0]
