"""Running bounds on the rounding errors of complex floats.

A *noise* is a complex number whose two parts bound the errors of the two parts of a value. They
are kept apart because a density is a tiny imaginary part beside a large real one.
"""

import numpy as np

from symrm.numerics.arrays import ComplexArray

#: The relative error of one rounding.
ROUNDING = 2.0**-53
#: Added to a size that may be 0, so that it can divide. It is near the least normal float.
UNDERFLOW = 1e-300


def parts(value: ComplexArray) -> ComplexArray:
    """Return |Re| + i |Im|."""
    return np.abs(np.ascontiguousarray(value, complex).view(float)).view(complex)


def spread(noise: ComplexArray, factor: ComplexArray) -> ComplexArray:
    """Return the noise of a noisy number times an exact factor."""
    return noise * np.abs(factor.real) + 1j * noise.conjugate() * np.abs(factor.imag)
