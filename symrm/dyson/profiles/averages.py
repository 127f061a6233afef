"""What an expression with profiles averages to, in floats: for a polynomial, or with inverses."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from symrm.dyson.profiles.algebras import FloatAlgebra
from symrm.dyson.profiles.cells import Cells, Coordinates, Side
from symrm.dyson.profiles.coupling import Coupling
from symrm.dyson.profiles.equations import ORIGIN, NodeEquations
from symrm.dyson.profiles.mesh import AGREEMENT, Approximation, Mesh, first_breaks, refined
from symrm.dyson.profiles.paths import Paths
from symrm.dyson.profiles.pencil import ProfiledPencil
from symrm.errors import AccuracyError
from symrm.numerics.arrays import BoolArray, ComplexArray
from symrm.numerics.newton.continuation import solve
from symrm.numerics.newton.step import NewtonStep

#: For each pair of outputs with a block that is not 0: a number, a diagonal or a dense matrix.
Blocks = dict[tuple[int, int], np.ndarray]
#: Some averages, and the error that rounding leaves in their entries, if that is notable.
Averages = tuple[list[Blocks], float]

_TERMS = 12, 16  # of the two rules; single entries converge more slowly than a transform does
# The path ends this share of the scale above its goal. Outside a spectrum in the plane all unknowns
# vanish at the goal itself, and Newton's method would chase their relative digits.
_ABOVE = 1e-40
_LINEAR = 0.01  # Im u that is this close to its slope times the height is linear in that


class UnboundedError(Exception):
    """0 is not seen to lie outside the spectrum of a pencil."""


def powers(model: ProfiledPencil, orders: range, side: Side) -> Averages:
    """Return the averages of some powers of a polynomial, from its plain pencil."""
    paths, outputs = Paths(model, FloatAlgebra(model, side)), range(model.pencil.outputs)
    found = ({(i, j): paths.power(i, j, k) for i in outputs for j in outputs} for k in orders)
    return [{pair: x for pair, x in own.items() if x is not None} for own in found], 0


def solved_at(model: ProfiledPencil, z: complex, side: Side) -> tuple[NodeEquations, ComplexArray]:
    """Solve a self-adjoint pencil at a point with Im z ≥ 0 that must lie off its spectrum."""
    equations = NodeEquations.at(Coupling(model, side), z)
    if not equations.unknowns:
        return equations, np.zeros((1, 0), complex)
    height = _ABOVE * equations.scale
    step, found = solve(equations, ORIGIN + 1j * height)
    rise = height * step.slope.real  # Im u in a gap; a share p of it where u is like zᵖ
    in_gap = np.abs(step.u.imag - rise).max() <= step.u_error.max() + _LINEAR * np.abs(rise).max()
    if not (found[0] and is_sharp(step)[0] and (z.imag or in_gap)):
        raise UnboundedError
    return equations, step.u


def is_sharp(step: NewtonStep) -> BoolArray:
    """Tell at which points rounding leaves a solution its digits."""
    sizes = np.abs(step.u).max(axis=1)
    return np.asarray((step.u_error.max(axis=1) <= AGREEMENT * sizes) | (sizes == 0))


def blocks_of(
    equations: NodeEquations,
    u: ComplexArray,
    rows: range,
    cols: range,
    z: ComplexArray = ORIGIN,
    weights: ComplexArray = ORIGIN + 1,
) -> Blocks:
    """Return some blocks of G at one solution, or their sums over several with weights."""
    side, sizes = equations.coupling.side, equations.coupling.pencil.sizes
    places = product(enumerate(rows), enumerate(cols))
    if isinstance(side, Coordinates):
        whole = np.tensordot(weights, side.inverted(equations.whole_energy(u, z)), 1)
        return {(a, b): whole[side.ranges[i], side.ranges[j]] for (a, i), (b, j) in places}
    diagonal = np.tensordot(weights, equations.resolvents(u, z).diagonal, 1)
    return {(a, b): diagonal[:, i, j] for (a, i), (b, j) in places if sizes[i] == sizes[j]}


def resolved(
    model: ProfiledPencil,
    average: Callable[[Side], Averages],
    read: Callable[[Blocks, Side], Any],
) -> list[Any]:
    """Return what is read off each average, on a mesh that is fine enough for that."""
    breaks, readings = first_breaks(model), list[Any]()

    def compute(mesh: Mesh, cases: np.ndarray) -> Approximation:
        found, doubt = average(side := Cells(model, mesh))
        readings[:] = [read(blocks, side) for blocks in found]
        functions = [[np.broadcast_to(x, len(mesh.nodes)) for x in own.values()] for own in found]
        sizes = [max((np.abs(x) @ mesh.weights for x in own), default=0) for own in functions]
        values = [np.ravel(x) for x in readings]
        allowance = AGREEMENT * np.repeat(sizes, list(map(len, values))) + doubt
        rows = [mesh.nodes * 0, *(x for own in functions for x in own)]
        return Approximation(np.concatenate(values)[None], allowance[None], np.array([rows]))

    with np.errstate(all="ignore"):
        if model.is_stepped:
            side = Coordinates(model) if model.arrays else Cells(model, Mesh(breaks, 1))
            return [read(blocks, side) for blocks in average(side)[0]]
        if not refined(breaks, _TERMS, 1, compute)[0][0]:
            raise AccuracyError(
                f"An integral over a variance profile is promised to {10 * AGREEMENT:g}, but does "
                f"not settle: the profile is too rough, or unbounded. Give it as an array."
            )
    return readings
