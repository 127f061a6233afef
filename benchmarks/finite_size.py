"""Weingarten functions, exact expectations and derivations."""

from collections import Counter

import sympy

import symrm as rm
from benchmarks.job import Job

d, gamma, t = sympy.symbols("d gamma t")


def weingarten(group):
    return lambda: lambda: rm.weingarten([5, 4, 3] if group == "unitary" else [3, 2, 1], d, group)


def haarpy_unitary():
    import haarpy

    return lambda: haarpy.weingarten_unitary((5, 4, 3), d)


def haarpy_orthogonal():
    import haarpy

    return lambda: haarpy.weingarten_orthogonal((3, 2, 1), d)


def moment(power, field):
    return lambda: lambda: rm.expected_trace(rm.Wigner("X", field=field) ** power)


def sum_over_pairings(power=16):
    """E tr X¹⁶ for the GUE: each pairing counts the cycles of (pairing ∘ rotation)."""
    partner, faces = [0] * power, Counter()

    def pair(left):
        if not left:
            seen, cycles = [False] * power, 0
            for point in range(power):
                cycles += not seen[point]
                while not seen[point]:
                    seen[point], point = True, partner[(point + 1) % power]
            faces[cycles] += 1
        for k in range(1, len(left)):
            partner[left[0]], partner[left[k]] = left[k], left[0]
            pair(left[1:k] + left[k + 1 :])

    pair(list(range(power)))
    return sum(count * rm.n ** (cycles - power // 2 - 1) for cycles, count in faces.items())


def features(function):
    W, X = rm.Gaussian("W", rm.n / 2, rm.n / 3), rm.Gaussian("X", rm.n / 3, rm.n)
    return (W * X / sympy.sqrt(rm.n / 3)).apply(function)


def twirl():
    U = rm.Haar("U")
    return U * rm.Fixed("A") * U.T * rm.Fixed("B")


def anticommutator():
    X, Y = rm.Wigner("X"), rm.Wigner("Y")
    return X * Y + Y * X + X**2


def derivation(name, model, method):
    return Job(f"Derivation: {name}", lambda: lambda: str(rm.derive(model(), method)))


JOBS = [
    Job(
        "Weingarten function of type (5, 4, 3), symbolic d",
        weingarten("unitary"),
        haarpy_unitary,
        "haarpy",
        20,
    ),
    Job(
        "Orthogonal Weingarten function of type (3, 2, 1)",
        weingarten("orthogonal"),
        haarpy_orthogonal,
        "haarpy",
    ),
    Job(
        "E tr X¹⁶ for the GUE",
        moment(16, "complex"),
        lambda: sum_over_pairings,
        "sum over pairings",
        100,
    ),
    Job("E tr X²⁰ for the GOE", moment(20, "real")),
    Job(
        "E tr (XY + YX + X²)⁸ for the GOE", lambda: lambda: rm.expected_trace(anticommutator() ** 8)
    ),
    Job("E tr (UAUᵀB)⁴ for unspecified A and B", lambda: lambda: rm.expected_trace(twirl() ** 4)),
    Job(
        "Cyclic cumulant of four entries of (WX)³",
        lambda: lambda: rm.entry_cumulant(features(t**3), [(1, 1), (2, 1), (2, 2), (1, 2)]),
    ),
    derivation(
        "Marchenko–Pastur, leaving one out", lambda: rm.Wishart("W", gamma), "leave-one-out"
    ),
    derivation("Marchenko–Pastur, by Stein", lambda: rm.Wishart("W", gamma), "stein"),
    derivation("semicircle, by Schur", lambda: rm.Wigner("X"), "schur"),
    derivation(
        "population {3, 15}", lambda: rm.Invariant("T", [3, 15]) * rm.Wishart("W", 0.2), None
    ),
    derivation("ReLU features", lambda: features("relu") * features("relu").T / rm.n, None),
    derivation("XY + YX + X²", anticommutator, None),
]
