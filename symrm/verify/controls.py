"""Control variates: sums over the entries of each ensemble, whose exact means are elementary.

Much of the noise of a trace is that of tr X and tr X² for the matrices X in it. Taking out what
they explain keeps the mean; for tr X⁴ it does the work of nine times as many trials.
"""

import numpy as np

from symrm.exact.arrays import Floats
from symrm.matrices.ensembles import Ensemble, Gaussian, Wigner, Wishart
from symrm.matrices.sampling.draws import Stack
from symrm.matrices.sampling.sizes import Sizes

_TRIALS_PER_CONTROL = 12  # with fewer, the fit would hide noise


def has_controls(ensemble: Ensemble) -> bool:
    return isinstance(ensemble, Wigner | Wishart | Gaussian)


def exact_means(ensemble: Ensemble, sizes: Sizes) -> tuple[float, float]:
    """Return the means of the two `sums`, for Gaussian entries."""
    (rows, cols), is_real = sizes.shape(ensemble), not ensemble.is_complex
    if isinstance(ensemble, Wishart):
        return rows, rows * (1 + (rows + is_real) / sizes.rounded(ensemble.samples))
    return 0, rows + is_real if isinstance(ensemble, Wigner) else rows * cols


def sums(stack: Stack) -> Floats:
    """Return for each trial the sum of the diagonal, and that of the squares of all entries."""
    squares = np.einsum("tij,tij->t", stack, stack.conj() if np.iscomplexobj(stack) else stack)
    return np.column_stack([np.trace(stack, axis1=1, axis2=2).real, squares.real])


def controlled(values: Floats, controls: Floats) -> Floats:
    """Subtract from the values their regression on columns of mean 0."""
    if not 0 < _TRIALS_PER_CONTROL * controls.shape[1] <= len(values):
        return values
    controls = controls / controls.std(axis=0)
    slopes = np.linalg.lstsq(controls - controls.mean(axis=0), values - values.mean())[0]
    return np.asarray(values - controls @ slopes)
