"""Wick and Stein calculus, and exact expectations at finite size."""

from symrm.finite.central_limit import fluctuations
from symrm.finite.entries import cyclic_cumulant, entry_cumulant
from symrm.finite.identities import schur_complement, sherman_morrison, sylvester, woodbury
from symrm.finite.matrices import expected_matrix
from symrm.finite.stein import loop_equation, resolvent_derivative
from symrm.finite.traces import expected_trace, trace_cumulant

__all__ = [
    "cyclic_cumulant",
    "entry_cumulant",
    "expected_matrix",
    "expected_trace",
    "fluctuations",
    "loop_equation",
    "resolvent_derivative",
    "schur_complement",
    "sherman_morrison",
    "sylvester",
    "trace_cumulant",
    "woodbury",
]
