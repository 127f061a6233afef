"""Shifts and variances of traces."""

import symrm as rm
from benchmarks.job import Job
from benchmarks.ordinary_inputs import one_simulation

X, Y = rm.Wigner("X"), rm.Wigner("Y")
P = X * Y + Y * X + X**2


def variance(matrix):
    return lambda: lambda: rm.fluctuations(matrix).variance


def by_wick():
    return lambda: rm.trace_cumulant(P**5, P**5)


JOBS = [
    Job("Var Tr (XY + YX + X²)⁵", variance(P**5), by_wick, "Wick's recursion", 10),
    Job(
        "Var Tr log(XY + YX + X² + 3)",
        variance((P + 3).log()),
        lambda: one_simulation,
        "one simulation",
        2,
    ),
    Job("Var Tr exp(XY + YX + X²)", variance(P.exp()), lambda: one_simulation, "one simulation", 2),
    Job(
        "Var Tr exp(X + Y)·exp(X)",
        variance((X + Y).exp() * X.exp()),
        lambda: one_simulation,
        "one simulation",
        0.5,
    ),
]
