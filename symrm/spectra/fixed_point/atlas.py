"""The same equations in other unknowns, for points beside which floats lose their digits."""

from collections.abc import Sequence

import numpy as np

from symrm.numerics.arrays import ComplexArray, FloatArray
from symrm.spectra.fixed_point.system import System
from symrm.spectra.spectrum import Point


class Atlas:
    """A *chart* is a system whose unknowns suit one singular point. This atlas has only one."""

    has_charts = False

    def __init__(self, system: System) -> None:
        self.system = system

    @property
    def suspects(self) -> FloatArray:
        """Points, in floats, among which the hard edges and the atoms are expected."""
        return np.empty(0)

    def exact_suspect(self, index: int) -> Point:
        raise NotImplementedError

    def chart(self, x: float) -> System:
        """Return the system for the points near x."""
        return self.system

    def chart_from(self, system: System, z: complex, u: ComplexArray) -> System:
        """Return one for the points near z, given a rough solution there in another chart."""
        return system

    def carried(self, u: Sequence[ComplexArray], old: System, new: System) -> ComplexArray:
        """Return rows of unknowns, or of their slopes, in another chart."""
        return np.asarray(u)
