"""The limits of matrix expressions: pencils, laws and traces."""

from symrm.limits.dispatch import law
from symrm.limits.gaussian_equivalence import gaussian_equivalent
from symrm.limits.linearization import linearize
from symrm.limits.trace_values import LimitTrace
from symrm.limits.traces import fixed_point_system, trace

__all__ = ["LimitTrace", "fixed_point_system", "gaussian_equivalent", "law", "linearize", "trace"]
