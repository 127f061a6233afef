"""Transforms that are sums of terms, which may cancel."""

from abc import abstractmethod

import numpy as np
from flint import acb, arb

from symrm.errors import AccuracyError
from symrm.exact.state import current_bits, working_bits
from symrm.numerics.arrays import ComplexArray
from symrm.spectra.fixed_point.engine import ACCURACY
from symrm.spectra.spectrum import Spectrum

_STEP = 1e-24  # relative, of a difference quotient at 160 bits: about half of their digits
_BESIDE_ZERO = 1e-30  # stands for |z| at z = 0


class SummedSpectrum(Spectrum):
    """Floats are used where their error bound allows it, and else balls of growing precision."""

    accuracy = ACCURACY

    @abstractmethod
    def _ball(self, z: acb) -> acb:
        """Enclose S at an exact point, however many digits that loses."""

    def precise_transform(self, z: acb) -> acb:
        bits, point = current_bits(), z.mid()
        for extra in 24, 96, 400, 1200 + bits, 4000 + 4 * bits:
            with working_bits(bits + extra):
                value = self._ball(point)
            if value.rel_accuracy_bits() >= bits or value.imag.mid() == arb.pos_inf():
                return value
        if value.abs_upper() < arb((1, -bits - 1100)):  # as S(0) of a symmetric law is
            return acb(0)
        raise AccuracyError(f"The transform at {complex(z)} did not reach the digits asked for.")

    def transform(self, z: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
        with np.errstate(all="ignore"):
            values, derivatives, noise = self.estimate(z)
            unsure = ~(np.abs(noise) <= ACCURACY / 100 * np.abs(values))
        for index in np.flatnonzero(unsure):
            with working_bits(160):
                point = acb(z[index])
                value = self.precise_transform(point)
                step = acb(0, (abs(z[index]) or _BESIDE_ZERO) * _STEP)
                values[index] = complex(value)
                derivatives[index] = complex((self.precise_transform(point + step) - value) / step)
        return values, derivatives
