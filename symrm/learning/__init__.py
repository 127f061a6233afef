"""Random features, regression, kernels and training."""

from symrm.learning import random_features_derivation as _features  # noqa: F401 (for derive)
from symrm.learning.descent import gradient_descent
from symrm.learning.kernels.spectrum import ntk_law
from symrm.learning.kernels.tangent import dual_activation, nngp, ntk, ntk_smallest_eigenvalue
from symrm.learning.network import Network
from symrm.learning.random_features import RandomFeatures
from symrm.learning.risks import derivation as _derivation  # noqa: F401 (registers with derive)
from symrm.learning.risks.features import random_features_risk
from symrm.learning.risks.flow import gradient_flow_risk, optimal_stopping_time
from symrm.learning.risks.ridge import finite_size_risk, optimal_ridge, ridge_risk
from symrm.learning.risks.risk import Risk
from symrm.learning.training import kernel_training

__all__ = [
    "Network",
    "RandomFeatures",
    "Risk",
    "dual_activation",
    "finite_size_risk",
    "gradient_descent",
    "gradient_flow_risk",
    "kernel_training",
    "nngp",
    "ntk",
    "ntk_law",
    "ntk_smallest_eigenvalue",
    "optimal_ridge",
    "optimal_stopping_time",
    "random_features_risk",
    "ridge_risk",
]
