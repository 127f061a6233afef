"""Densities without an equation: large populations, and pencils of growing size."""

from functools import partial, reduce
from operator import mul

import numpy as np
import sympy

import symrm as rm
from benchmarks.job import Job

HEIGHT = 1e-6  # the baselines' Im z
SETTLED = 1e-9  # a baseline stops at a point once a step changes less than this


def population(size):
    return np.linspace(1, 10, size), np.linspace(0.5, 15.5, 1000)


def population_density(size):
    eigenvalues, grid = population(size)
    return lambda: rm.SampleCovariance(eigenvalues, 0.2).pdf(grid)


def population_by_fixed_point(size):
    eigenvalues, grid = population(size)

    def solve():
        z = grid + 1j * HEIGHT
        companion, active = -1 / z, np.arange(len(z))
        while len(active):
            old = companion[active]
            pull = (eigenvalues / (1 + eigenvalues * old[:, None])).mean(axis=1)
            companion[active] = 1 / (0.2 * pull - z[active])
            active = active[np.abs(companion[active] - old) > SETTLED]
        return companion.imag / (0.2 * np.pi)

    return solve


# Words drawn at random, each added to X together with its adjoint.
WORDS = {
    "3": "XY",
    "10": "ZYXYY XX",
    "10 (second draw)": "ZYYZ YZXZZ",
    "30": "ZYXYY ZYZX XZZX ZZYYZ XXZX XZXYXZ ZYXXXX XZYXXZ ZZYYXX XYYY YXXXZX YZZY",
    "30 (second draw)": "XZYYZ XYYZZX YZZX ZY YY XZXYX YYZYYX ZZX XZY YZX XZXZ ZXXZXX "
    "ZXZZZ ZZXXZ YZZZZZ YXY YYZY YZZZX ZZXXZZ",
}
# The same kind, to show how the time grows.
GROWING = {
    "5": "YY ZY YZX",
    "20": "ZXXZ YZZYYZ YYXXX ZZXY",
    "40": "YYXYYZ YZZXXXYY ZXZX XZZZXZXY ZZXZ ZYXX XZXYYXZX ZY XZYZX ZZYXZYX",
    "60": "YZYZZZ XYXZXX YY XYZXZXXZ YYX YXXXZZYX XXX XXXYYXZZ XXZXYYX YXXY YY ZZXZZZYX "
    "YYYZ XYYZ XYX YYXZYYY XYXZXZ XXY ZYZY YXZZYYXY XY ZYXYYZ XYZYYX ZYYYZYX ZX "
    "YXXYYXXY",
}
# Other letters in the place of Y and Z.
X, Y = rm.Wigner("X"), rm.Wigner("Y")
GAUSSIAN = rm.Gaussian("G") / sympy.sqrt(rm.n)
LETTERS = {
    "Wishart letters": (rm.Wishart("V", 0.5), rm.Wishart("W", 2)),
    "a Gaussian letter": (GAUSSIAN, GAUSSIAN.T),
    "an invariant letter": (Y, rm.Invariant("A", rm.Discrete([-1, 0.5, 2]))),
    "an inverse": (Y, (1 + X * X + Y * Y).inv()),
}
MIXED_WORDS = "ZYX XZZX YZ"


def polynomial(size):
    return rm.parse(
        "X + " + " + ".join(f"{word} + {word[::-1]}" for word in (WORDS | GROWING)[size].split())
    )


def mixed_polynomial(kind):
    letters = dict(zip("XYZ", (X, *LETTERS[kind]), strict=True))
    words = (reduce(mul, map(letters.get, word)) for word in MIXED_WORDS.split())
    return sum((word + word.T for word in words), X)


def pencil_case(size):
    matrix = mixed_polynomial(size) if size in LETTERS else polynomial(size)
    eigenvalues = rm.eigenvalues(matrix, n=200, rng=0)
    return matrix, 1.1 * np.linspace(eigenvalues.min(), eigenvalues.max(), 1000)


def pencil_density(size):
    matrix, grid = pencil_case(size)
    return lambda: rm.law(matrix).pdf(grid)


def pencil_by_fixed_point(size):
    """G ← (G + (constant - z - Σ a G a)⁻¹)/2 from G = i, for all points at once.

    A point leaves the batch once no entry of its G moves by more than SETTLED in a step.
    """
    matrix, grid = pencil_case(size)
    pencil = rm.linearize(matrix)
    size = pencil.size
    constant = np.array(pencil.constant, complex)
    letters = [np.array(a, complex) for a in pencil.coefficients.values()]

    def solve():
        shifted = np.tile(constant - 1j * HEIGHT * np.eye(size), (len(grid), 1, 1))
        shifted[:, 0, 0] -= grid
        g = np.tile(1j * np.eye(size), (len(grid), 1, 1))
        active = np.arange(len(grid))
        for _ in range(100_000):
            old = g[active]
            g[active] = (
                old + np.linalg.inv(shifted[active] - sum(a @ old @ a for a in letters))
            ) / 2
            active = active[np.abs(g[active] - old).max(axis=(1, 2)) > SETTLED]
            if not len(active):
                break
        return g[:, 0, 0].imag / np.pi

    return solve


def mixed_by_fixed_point(kind):
    """The same iteration for any letters; one with atoms takes a step of subordination."""
    matrix, grid = pencil_case(kind)
    pencil = rm.law(matrix).pencil
    arrays = {letter: pencil.array(letter) for letter in pencil.coefficients}
    atoms = {x: np.array([*x.factor.law.atoms().items()], float) for x in arrays if x.factor.law}
    one = np.eye(pencil.size)

    def solve():
        shifted = np.tile(pencil.array() - 1j * HEIGHT * one, (len(grid), 1, 1))
        shifted[:, 0, 0] -= grid
        g = np.tile(1j * one, (len(grid), 1, 1))
        energies = {letter: np.zeros_like(g) for letter in atoms}
        active = np.arange(len(grid))
        for _ in range(100_000):
            old = g[active]
            inverse = shifted[active] + sum(energy[active] for energy in energies.values())
            for x, a in arrays.items():
                if x.is_linear:
                    inverse -= float(x.variance) * a @ old @ arrays[x.adjoint]
            for x, energy in energies.items():
                rest = inverse - energy[active]
                inverse = np.linalg.inv(
                    sum(p * np.linalg.inv(rest + t * arrays[x]) for t, p in atoms[x])
                )
                energy[active] = inverse - rest
            g[active] = (old + np.linalg.inv(inverse)) / 2
            active = active[np.abs(g[active] - old).max(axis=(1, 2)) > SETTLED]
            if not len(active):
                break
        return g[:, 0, 0].imag / np.pi

    return solve


JOBS = [
    Job(
        "Density for 500 population eigenvalues, 1,000 points",
        partial(population_density, 500),
        partial(population_by_fixed_point, 500),
        "scalar fixed point",
        3,
    ),
    Job(
        "Density for 100,000 population eigenvalues, 1,000 points",
        partial(population_density, 10**5),
    ),
    *(
        Job(
            f"Density from a pencil of size {size}, 1,000 points",
            partial(pencil_density, size),
            partial(pencil_by_fixed_point, size),
            "damped matrix fixed point",
            40,
        )
        for size in WORDS
    ),
    *(
        Job(f"Density from a pencil of size {size}, 1,000 points", partial(pencil_density, size))
        for size in GROWING
    ),
    *(
        Job(
            f"Density from a pencil with {kind}, 1,000 points",
            partial(pencil_density, kind),
            partial(mixed_by_fixed_point, kind),
            "damped matrix fixed point",
            40,
        )
        for kind in LETTERS
    ),
]
