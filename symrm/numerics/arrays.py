"""The types of the arrays that numerical methods exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
ComplexArray = NDArray[Any]  # complex128, which NumPy's stubs lose track of in arithmetic
BoolArray = NDArray[np.bool_]
