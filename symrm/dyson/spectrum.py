"""The spectrum of a self-adjoint pencil, and its resolvent at one point, by Newton's method."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from flint import acb, acb_mat
from sympy import Expr

from symrm.dyson.basis import adapted_system
from symrm.dyson.laws import real_if_faint
from symrm.dyson.layout import Layout
from symrm.dyson.pencils.pencil import Letter, Pencil
from symrm.dyson.system import DysonSystem
from symrm.errors import AccuracyError
from symrm.exact.state import current_bits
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
