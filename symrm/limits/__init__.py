"""The limits of matrix expressions: the planner, and the rules for laws and traces."""

from symrm.limits.linearization import linearize
from symrm.limits.questions import explain, fixed_point_system, gaussian_equivalent, law, trace
from symrm.limits.second_order.question import fluctuations
from symrm.limits.traces.values import LimitTrace

__all__ = [
    "LimitTrace",
    "explain",
    "fixed_point_system",
    "fluctuations",
    "gaussian_equivalent",
    "law",
    "linearize",
    "trace",
]
