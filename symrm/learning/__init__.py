"""Random features, regression, kernels and training."""

from symrm.learning.descent import gradient_descent
from symrm.learning.kernels.tangent import dual_activation, nngp, ntk, ntk_smallest_eigenvalue
from symrm.learning.network import Network
from symrm.learning.training import kernel_training

__all__ = [
    "Network",
    "dual_activation",
    "gradient_descent",
    "kernel_training",
    "nngp",
    "ntk",
    "ntk_smallest_eigenvalue",
]
