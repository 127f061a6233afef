"""The spectrum of a self-adjoint pencil, by Newton's method on its Dyson equation."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import sympy
from sympy import Expr

from symrm.dyson.channels import Channels
from symrm.dyson.hermitian.basis import PencilAtlas
from symrm.dyson.hermitian.frames import Frames
from symrm.dyson.hermitian.system import DysonSystem
from symrm.numerics.arrays import FloatArray
from symrm.spectra.fixed_point.engine import NewtonSpectrum

#: Masses by position, or a function that finds them from the transform.
Atoms = Mapping[Expr, Expr] | Callable[[], Mapping[Expr, Expr]] | None


class DysonSpectrum(NewtonSpectrum):
    """Atoms that are given spare the search for them. `are_all` tells if there are no others."""

    system: DysonSystem

    def __init__(
        self, frames: Frames, atoms: Atoms = None, are_all: Callable[[], bool] = bool
    ) -> None:
        self._are_all = are_all
        # A tiny density keeps its digits only as the imaginary part of a real equation.
        if frames.has_thin_tails and any(x.has(sympy.I) for x in frames.pencil.scalars):
            frames = Frames(Channels(frames.pencil.real_form()))
        atlas, known = PencilAtlas(frames), atoms if callable(atoms) else partial(dict, atoms or {})
        super().__init__(atlas.system, known, atlas)

    def knows_all_atoms(self) -> bool:
        return self._are_all()

    def swept_density(self, x: FloatArray) -> FloatArray:
        frames = self.system.frames
        # A thin tail is too steep to predict, and a residual with fixed matrices too costly.
        is_hard = frames.has_thin_tails or frames.fixed is not None
        return np.full_like(x, np.nan) if is_hard else super().swept_density(x)

    def atom_positions(self) -> list[float]:
        """Return where there are atoms that were not given."""
        return self._search.found_atoms

    def may_hide_atom(self, least: float) -> bool:
        """Tell whether a bulk may hold an unknown atom with at least this mass."""
        with np.errstate(all="ignore"):
            return self._search.may_hide_atom(least)
