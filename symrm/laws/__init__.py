"""Probability laws on the line, and the free operations on them."""

from symrm.laws.catalogue import (
    Arcsine,
    Cauchy,
    FussCatalan,
    KestenMcKay,
    SeparableCovariance,
    Wachter,
)
from symrm.laws.covariance import (
    FreePoisson,
    InformationPlusNoise,
    MarchenkoPastur,
    SampleCovariance,
)
from symrm.laws.deconvolution import free_divide, free_subtract
from symrm.laws.discrete import Discrete
from symrm.laws.distributions.from_scipy import from_scipy
from symrm.laws.equations import from_equation, from_r_transform
from symrm.laws.law import Law
from symrm.laws.operations.free_operations import free_add, free_multiply
from symrm.laws.operations.free_powers import compress, free_power
from symrm.laws.operations.mixtures import mixture
from symrm.laws.semicircle import Semicircle

__all__ = [
    "Arcsine",
    "Cauchy",
    "Discrete",
    "FreePoisson",
    "FussCatalan",
    "InformationPlusNoise",
    "KestenMcKay",
    "Law",
    "MarchenkoPastur",
    "SampleCovariance",
    "Semicircle",
    "SeparableCovariance",
    "Wachter",
    "compress",
    "free_add",
    "free_divide",
    "free_multiply",
    "free_power",
    "free_subtract",
    "from_equation",
    "from_r_transform",
    "from_scipy",
    "mixture",
]
