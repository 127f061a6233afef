"""The limits of matrix expressions: the planner, and the rules for laws and traces."""

from symrm.limits.brown.measure import BrownMeasure
from symrm.limits.brown.question import brown_measure
from symrm.limits.linearization import linearize
from symrm.limits.questions import (
    deterministic_equivalent,
    explain,
    fixed_point_system,
    gaussian_equivalent,
    law,
    trace,
)
from symrm.limits.traces.values import LimitTrace
from symrm.limits.vectors.outliers.outlier import Outlier
from symrm.limits.vectors.outliers.question import outliers

__all__ = [
    "BrownMeasure",
    "LimitTrace",
    "Outlier",
    "brown_measure",
    "deterministic_equivalent",
    "explain",
    "fixed_point_system",
    "gaussian_equivalent",
    "law",
    "linearize",
    "outliers",
    "trace",
]
