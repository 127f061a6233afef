"""The spectrum of a self-adjoint pencil, and its resolvent at one point, by Newton's method."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from flint import acb, acb_mat
from sympy import Expr

from symrm.dyson.factors.invariant import real_if_faint
from symrm.dyson.hermitian.basis import adapted_system
from symrm.dyson.hermitian.frames import Layout
from symrm.dyson.hermitian.system import DysonSystem
from symrm.dyson.pencils.pencil import Entries, Letter, Pencil
from symrm.errors import AccuracyError
from symrm.exact.state import current_bits
from symrm.matrices.scalars import conjugate
from symrm.numerics.newton.continuation import solve
from symrm.spectra.fixed_point.engine import NewtonSpectrum
from symrm.spectra.fixed_point.precise import solve_precisely


class DysonSpectrum(NewtonSpectrum):
    """For a numeric, self-adjoint pencil. Atoms that are given spare the search for them."""

    system: DysonSystem

    def __init__(self, pencil: Pencil, atoms: Mapping[Expr, Expr] | None = None) -> None:
        super().__init__(adapted_system(real_if_faint(pencil)), partial(dict, atoms or {}))

    def atom_positions(self) -> list[float]:
        """Return where there are atoms that were not given."""
        return self._search.found_atoms


def solve_dyson(pencil: Pencil, z: acb) -> tuple[acb_mat, dict[Letter, acb_mat]]:
    """Return G, and the self-energy of each letter with a law, at the current precision.

    A real z must lie outside the spectrum.
    """
    system = DysonSystem(Layout(pencil))
    layout = system.layout
    floor = 1e-3 / (system.scale + abs(complex(z) - system.centre))  # S itself may be 0
    solution = solve_precisely(system, z.mid(), current_bits(), floor=floor)
    if z.imag == 0 and not (solution.regular and solution.value.imag == 0):
        raise AccuracyError(
            f"The resolvent was needed at {float(z.real)}, which is in the spectrum."
        )
    units = acb_mat(np.diag(layout.units).tolist())
    return units * system.resolvent(solution.u, z.mid()) * units, layout.energies(solution.u)


def solve_inverse(
    pencil: Pencil, *, roughly: bool = False
) -> tuple[acb_mat, dict[Letter, acb_mat]]:
    """Return the block traces G of the inverse of a numeric pencil L, and its self-energies.

    L need not be self-adjoint. It has a bounded inverse just when 0 lies in a gap of the spectrum
    of [[0, L], [L*, 0]], where the Dyson equation has one solution that is a limit from above.
    `roughly`, the result is only a guess in floats.
    """
    size = pencil.size

    def doubled(entries: Entries, adjoint: Entries) -> Entries:
        upper = {(i, size + j): value for (i, j), value in entries.items()}
        return upper | {(size + j, i): conjugate(value) for (i, j), value in adjoint.items()}

    given, own = pencil.coefficients, pencil.constant
    letters = {
        x: doubled(given.get(x, {}), given.get(x.adjoint, {}))
        for letter in given
        for x in (letter, letter.adjoint)
    }
    hermitised = Pencil(pencil.sizes * 2, 2 * size, doubled(own, own), letters)
    if roughly:
        system = DysonSystem(layout := Layout(hermitised))
        step, found = solve(system, np.zeros(1, complex))
        if not found[0] or step.value[0].imag != 0:
            raise AccuracyError("0 lies in the spectrum of what is inverted, or too near it.")
        u, units = (
            list(map(acb, step.u[0].tolist())),
            acb_mat(np.diag(layout.units).tolist()),
        )
        g, energies = units * system.resolvent(u, acb(0)) * units, layout.energies(u)
    else:
        g, energies = solve_dyson(hermitised, acb(0))
    inverse = acb_mat([row[:size] for row in g.tolist()[size:]])
    return inverse, {x: acb_mat([r[size:] for r in e.tolist()[:size]]) for x, e in energies.items()}
