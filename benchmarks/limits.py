"""From a formula to its density, its equation or its trace."""

import mpmath
import numpy as np
import sympy

import symrm as rm
from benchmarks.job import Job

GRID = np.linspace(-2, 6.2, 1000)
INSIDE = np.linspace(-1.7, 5.9, 200)


def main_law():
    X, Y = rm.Wigner("X"), rm.Wigner("Y")
    return rm.law(X * Y + Y * X + X**2)


def density():
    return lambda: main_law().pdf(GRID)


def density_by_fixed_point():
    """The averaged iteration of the matrix Dyson equation, with the pencil worked out by hand."""
    constant = np.array([[0, 0, 0], [0, 0, -1], [0, -1, 0]], complex)
    x = np.array([[0, 1, 0.5], [1, 0, 0], [0.5, 0, 0]], complex)
    y = np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]], complex)

    def solve():
        shifted = np.tile(constant - 1e-6j * np.eye(3), (len(GRID), 1, 1))
        shifted[:, 0, 0] -= GRID
        g = np.tile(1j * np.eye(3), (len(GRID), 1, 1))
        active = np.arange(len(GRID))
        for _ in range(100_000):
            old = g[active]
            g[active] = (old + np.linalg.inv(shifted[active] - x @ old @ x - y @ old @ y)) / 2
            active = active[np.abs(g[active] - old).max(axis=(1, 2)) > 1e-9]
            if not len(active):
                break
        return g[:, 0, 0].imag / np.pi

    return solve


def digits():
    law = main_law()
    law.support()
    return lambda: law.pdf(INSIDE, dps=100)


def digits_by_polyroots():
    def solve():
        with mpmath.workdps(100):
            roots = (mpmath.polyroots([x, -x - 1, -x, -1]) for x in map(mpmath.mpf, INSIDE))
            return [max(mpmath.im(root) for root in own) / mpmath.pi for own in roots]

    return solve


def equation(text):
    return lambda: lambda: rm.law(rm.parse(text)).equation()


GAMMA, PSI, RIDGE = sympy.symbols("gamma psi lambda", positive=True)
VALUES = {GAMMA: 0.5, PSI: 0.75, RIDGE: 0.3}


def resolvent_square():
    W = rm.Wishart("W", GAMMA)
    return [W * (W + RIDGE) ** -2]


def ridge_regression():
    population = rm.Invariant("Sigma", [1, 4], GAMMA * rm.n)
    X = population.sqrt() * rm.Gaussian("Z", GAMMA * rm.n, rm.n)
    covariance = X * X.T / rm.n
    R = (covariance + RIDGE).inv()
    return [RIDGE**2 * R * population * R, GAMMA * population * R * covariance * R]


def linear_random_features():
    X = rm.Gaussian("X", GAMMA * rm.n, rm.n)
    F = rm.Gaussian("F", PSI * rm.n, GAMMA * rm.n) / sympy.sqrt(GAMMA * rm.n)
    fit = F.T * (F * X * X.T * F.T / rm.n + RIDGE).inv() * F * X
    miss = fit * X.T / rm.n - 1
    return [miss.T * miss + GAMMA * fit * fit.T / rm.n]


def solved_traces(formulas):
    """Find each trace with its symbols, then evaluate it at one set of values."""

    def side():
        import networkx  # noqa: F401

        return lambda: [float(rm.trace(matrix).subs(VALUES)) for matrix in formulas()]

    return side


def two_groups_theorem():
    import networkx  # noqa: F401

    p = GAMMA * rm.n
    first, second, signal = (rm.Fixed(name, size=p) for name in ("Sigma1", "Sigma2", "Theta"))
    X, Y = rm.Gaussian("X", rm.n, p) * first.sqrt(), rm.Gaussian("Y", PSI * rm.n, p) * second.sqrt()
    covariance = (X.T * X + Y.T * Y) / rm.n
    R = (covariance + RIDGE).inv()
    return lambda: str(rm.fixed_point_system([signal * R * first * R, first * R * covariance * R]))


def tangent_kernel_theorem():
    import networkx  # noqa: F401

    n, relu = rm.n, rm.as_activation("relu")
    d, m = GAMMA * n, PSI * n
    X, X0, W = rm.Gaussian("X", d, n), rm.Gaussian("X0", d, n), rm.Gaussian("W", m, d)

    def kernel(A, B):
        F, G = (W * Z / d**0.5 for Z in (A, B))
        slopes = F.apply(relu.derivative).T * G.apply(relu.derivative) / m
        return rm.hadamard(A.T * B / d, slopes) + F.apply(relu).T * G.apply(relu) / m

    fit = kernel(X0, X) * (kernel(X, X) + RIDGE).inv()
    miss = X0.T - fit * X.T
    return lambda: str(rm.fixed_point_system([miss * miss.T / d, fit * fit.T]))


def risk_curve():
    import networkx  # noqa: F401

    def solve():
        variance = rm.trace(ridge_regression()[1]).subs(GAMMA, 2)
        return sympy.lambdify(RIDGE, variance)(np.logspace(-4, 2, 100))

    return solve


def covariances(size):
    index, scales = np.arange(size), np.linspace(0.5, 1.5, size)
    distance = abs(index[:, None] - index)
    return 0.8**distance, 0.5**distance * np.outer(scales, scales)


def two_covariances():
    first, second = covariances(400)

    def solve():
        x = rm.Gaussian("x", 300, 400) * rm.Fixed("A", first).sqrt()
        y = rm.Gaussian("y", 200, 400) * rm.Fixed("B", second).sqrt()
        return rm.deterministic_equivalent(((x.T * x + y.T * y) / 500 + 0.05).inv()).to_array()

    return solve


def support_of_two_covariances():
    first, second = covariances(400)
    x = rm.Gaussian("x", 300, 400) * rm.Fixed("A", first).sqrt()
    y = rm.Gaussian("y", 200, 400) * rm.Fixed("B", second).sqrt()
    return lambda: rm.law((x.T * x + y.T * y) / 500).support()


def two_covariances_by_iteration():
    first, second = covariances(400)

    def solve():
        delta, before = np.zeros(2), np.ones(2)
        while abs(delta - before).max() > 1e-12 * delta.max():
            mean = 0.6 * first / (1 + delta[0]) + 0.4 * second / (1 + delta[1])
            resolvent = np.linalg.inv(mean + 0.05 * np.eye(400))
            before, delta = delta, np.array([(x * resolvent).sum() / 500 for x in (first, second)])
        return resolvent

    return solve


def many_ridges():
    entries = covariances(2000)[0]

    def solve():
        sigma = rm.Fixed("S", entries)
        x = rm.Gaussian("x", 1000, 2000) * sigma.sqrt()
        return [rm.trace(sigma * (x.T * x / 1000 + r).inv()) for r in np.logspace(-3, 1, 100)]

    return solve


def one_eigh():
    entries = covariances(2000)[0]
    return lambda: np.linalg.eigh(entries)


JOBS = [
    Job(
        "Density of XY + YX + X², 1,000 points",
        density,
        density_by_fixed_point,
        "damped matrix fixed point",
        150,
    ),
    Job("That density to 100 digits, 200 points", digits, digits_by_polyroots, "polyroots", 4),
    Job("Equation of XY + YX + X² (degree 3)", equation("XY + YX + X^2")),
    Job("Equation of XYZ + ZYX + X³ (degree 23)", equation("XYZ + ZYX + X^3")),
    Job("Equation of X³ + 2XYX + 3YZY (degree 62)", equation("X^3 + 2XYX + 3YZY")),
    Job("tr W(W + λ)⁻², symbolic", solved_traces(resolvent_square)),
    Job("Ridge bias and variance, two-valued population", solved_traces(ridge_regression)),
    Job("Test error of linear random features", solved_traces(linear_random_features)),
    Job("Printed theorem for the bias and variance of two groups", two_groups_theorem),
    Job("Printed theorem for the test error of the tangent kernel", tangent_kernel_theorem),
    Job("Ridge variance from its formula, at 100 ridges", risk_curve),
    Job(
        "Equivalent of a resolvent, two 400 × 400 covariances",
        two_covariances,
        two_covariances_by_iteration,
        "plain iteration",
        2,
    ),
    Job("Support of the law with those two covariances", support_of_two_covariances),
    Job("One 2,000 × 2,000 covariance, 100 ridges", many_ridges, one_eigh, "one `eigh`", 1 / 1.5),
]
