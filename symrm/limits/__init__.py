"""The limits of matrix expressions: pencils, laws and traces."""

from symrm.limits.dispatch import law
from symrm.limits.gaussian_equivalence import gaussian_equivalent
from symrm.limits.linearization import linearize
from symrm.limits.traces.dispatch import fixed_point_system, trace
from symrm.limits.traces.values import LimitTrace

__all__ = ["LimitTrace", "fixed_point_system", "gaussian_equivalent", "law", "linearize", "trace"]
