"""Brown measures with fixed matrices and variance profiles."""

import numpy as np
import pytest
import sympy
from scipy.optimize import brentq
from sympy import I, sqrt

import symrm as rm
from symrm.cli import main
from symrm.limits.brown.layers import Layers
from symrm.limits.brown.solved.given import WithFixed
from symrm.limits.table import PLANNER

G, H = (rm.Gaussian(name) / sqrt(rm.n) for name in "GH")
L, R = rm.Diagonal("L", [1, 3], weights=[4, 1]), rm.Diagonal("R", [1, -2], rm.n)
SIZE = 6
SMALL = rm.Gaussian("S", SIZE, SIZE) / sqrt(SIZE)
A, B, M = np.random.default_rng(0).standard_normal((3, SIZE, SIZE, 2)) @ [0.3, 0.3j]
POINTS = np.array([0.1 + 0.2j, -0.4, 0.3 - 0.5j, 4j])


def profiled(variances, name="P"):
    return rm.Gaussian(name, variances=variances) / sqrt(rm.n)


def test_scaled_rows_and_columns_are_exact():
    a = sympy.Symbol("a", positive=True)
    mu = rm.brown_measure(rm.Diagonal("A", [1, a], rm.n) * G * R - 1)
    assert sympy.simplify(mu.rightmost() + 1 - sqrt((1 + 4 * a**2) / 2)) == 0
    # Rajan and Abbott: the density in the middle is the mean of 1/σ², over π.
    assert rm.brown_measure(G * L).pdf(0) == pytest.approx((0.8 + 0.2 / 9) / np.pi)


def test_dense_matrices_by_singular_values_by_the_pencil_and_by_simulation():
    matrix = M + (1 + rm.Fixed("A", A)) * SMALL * (1 + rm.Fixed("B", B))
    mu, other = rm.brown_measure(matrix), WithFixed(sympy.S.Zero, matrix, PLANNER)
    other = other.named(matrix, PLANNER)
    assert rm.explain(matrix, "brown_measure").rules == ("deformation",)
    found, expected = (x.solver.solve(POINTS) for x in (mu, other))
    for name in "density", "transform", "derivative":
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-8)
    assert mu.log_potential(POINTS) == pytest.approx(other.log_potential(POINTS), abs=1e-8)
    one, noise = np.eye(25), np.random.default_rng(1).standard_normal((150, 150)) / 150**0.5
    left, right = (np.kron(np.eye(SIZE) + x, one) for x in (A, B))
    values = np.linalg.eigvals(np.kron(M, one) + left @ noise @ right)
    sampled = np.log(abs(values - POINTS[:, None])).mean(axis=1)
    assert mu.log_potential(POINTS) == pytest.approx(sampled, abs=0.03)
    assert mu.radial_cdf(mu.spectral_radius() * 1.01) == pytest.approx(1, abs=1e-8)


@pytest.mark.parametrize(
    "noise",
    [
        (1 + I) * rm.Wigner("X", SIZE),
        SMALL + I * SMALL.T / 2,
        rm.Haar("U", SIZE),
        (1 + rm.Fixed("A", A)) * rm.Haar("U", SIZE) / 2,
    ],
    ids=str,
)
def test_other_noise_by_singular_values_and_by_the_pencil(noise):
    mu, z = rm.brown_measure(matrix := M + noise), np.array([0.9 - 0.4j, -1.1, 0.3 + 1j, 4j])
    assert rm.explain(matrix, "brown_measure").rules == ("deformation",)
    found, expected = mu.solver.solve(z), WithFixed(0, matrix, PLANNER)._make_solvers()[0].solve(z)
    for name in "density", "transform", "derivative":
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-8)
    # The gradient of the potential is −S̄, and the rightmost point lies on the boundary.
    rise = np.diff(mu.log_potential(z + np.array([[-1e-5], [1e-5]])), axis=0)[0] / 2e-5
    assert rise == pytest.approx(-expected.transform.real, abs=1e-8)
    assert (mu.pdf(mu.rightmost() + np.array([-1e-7, 1e-7])) > 0).tolist() == [True, False]


def test_the_ring_of_a_haar_matrix_and_a_function_along_a_diagonal():
    # Outside, ∫ dx/|z − x|² < 1, which on the axis is z(z − 1) > 1. In the hole, ∫ |z − x|² < 1.
    mu = rm.brown_measure(rm.Haar("U") + rm.Diagonal("D", lambda x: x))
    assert mu.rightmost() == pytest.approx((1 + 5**0.5) / 2, rel=1e-10)
    assert abs(mu.boundary()[1] - 0.5) ** 2 == pytest.approx(11 / 12, rel=1e-8)
    assert mu.log_potential(0.5j) == pytest.approx(0, abs=1e-9)


def test_a_function_along_a_diagonal_times_a_haar_matrix():
    haar = rm.Haar("U")
    ring = rm.brown_measure(haar * rm.Diagonal("D", lambda x: 2 + np.cos(2 * np.pi * x)))
    assert np.array(ring.radii, float) ** 2 == pytest.approx([27**0.5 / 2, 4.5], rel=1e-10)
    # For x − 1/2 and y = 1/4, the disc with r² = y(1 − F)/F has F = E y/(t + y) = π/4.
    disc = rm.brown_measure(haar * rm.Diagonal("D", lambda x: x - 0.5))
    assert disc.radii[0] == 0
    assert disc.radial_cdf((1 / np.pi - 0.25) ** 0.5) == pytest.approx(np.pi / 4, rel=1e-9)


def test_a_function_along_a_diagonal_beside_a_wigner_matrix():
    cosine, wigner = rm.Diagonal("D", lambda x: np.cos(np.pi * x)), rm.Wigner("X")
    expected = rm.brown_measure(wigner + I * rm.Invariant("A", rm.Arcsine(-1, 1))).pdf(POINTS)
    assert rm.brown_measure(wigner + I * cosine).pdf(POINTS) == pytest.approx(expected, rel=1e-8)


def test_matrices_with_a_few_rows():
    noise = rm.Gaussian("S", 3, 3) / sqrt(3)
    mu = rm.brown_measure(np.eye(3, k=1) + noise / 2)
    assert (abs(mu.rvs(400, rng=0)) < 0.6).mean() == pytest.approx(mu.radial_cdf(0.6), abs=0.08)
    # The last row keeps the eigenvalue 4, which one sample shows only once.
    mean, masked = np.diag([0, 0, 4]), np.diag([1, 1, 0]) @ noise
    assert rm.brown_measure(mean + masked).atoms() == {4: sympy.Rational(1, 3)}
    assert rm.brown_measure(mean + masked @ noise).atoms() == {4: sympy.Rational(1, 3)}


@pytest.mark.parametrize(("size", "noise"), [(6, 2), (30, 10), (30, 1000)])
def test_a_feedforward_chain(size, noise):
    # The squared entries of (M − r)⁻¹ are r^(−2k − 2), on the k-th diagonal.
    k = np.arange(size)
    radius = brentq(lambda r: (1 - k / size) @ r ** (-2.0 * k - 2) - noise**2, 0.5, 2, xtol=1e-13)
    mu = rm.brown_measure(np.eye(size, k=1) + rm.Gaussian("S", size, size) / sqrt(size) / noise)
    assert mu.spectral_radius() == pytest.approx(radius, rel=1e-9)


def test_self_regulation():
    # ∫ dx/(1 + x + z)² = 4 at z = −3/2 ± 1/√2.
    mu = rm.brown_measure(G / 2 - rm.Diagonal("D", lambda x: 1 + x))
    assert mu.rightmost().real == pytest.approx(0.5**0.5 - 1.5, abs=1e-9)
    # Abundances do not move the edge of stability.
    assert rm.brown_measure(L * (G - 1)).rightmost().real == pytest.approx(0, abs=1e-9)


def test_a_complex_diagonal_on_the_circle_acts_as_a_haar_matrix():
    circle = rm.Diagonal("D", lambda x: np.exp(2j * np.pi * x))
    z, exact = np.array([0.5, 0.9j, 1.1, 1.2]), rm.brown_measure(rm.Haar("U") + G / 2)
    assert rm.brown_measure(circle + G / 2).pdf(z) == pytest.approx(exact.pdf(z), rel=1e-8)
    entries = rm.sample(rm.Diagonal("D", [1, 2 * I, sympy.exp(I)])).diagonal()
    assert entries == pytest.approx([1, 2j, np.exp(1j)])


def test_a_mean_of_low_rank_leaves_the_bulk():
    balanced = np.outer(np.ones(40), np.repeat([1, -1], 20)) / 40**0.5
    assert rm.brown_measure(balanced + rm.Gaussian("G", 40, 40) / sqrt(40)).spectral_radius() == 1


@pytest.mark.parametrize(
    ("variances", "square"),
    [
        ([[1, 4], [0.5, 2]], 1.5),
        ([[0, 1], [4, 0]], 1),
        ([[1, 9], [0, 2]], 1),
        (lambda x, y: 1 + x * y, (4 + 13**0.5) / 6),
    ],
)
def test_the_radius_of_a_profile_is_the_root_of_its_perron_eigenvalue(variances, square):
    mu = rm.brown_measure(profiled(variances))
    assert mu.spectral_radius() == pytest.approx(square**0.5, rel=1e-9)
    assert mu.radial_cdf(1.001 * square**0.5) == pytest.approx(1)


def test_three_routes_to_a_profile_of_rank_one():
    shift, rows = rm.Diagonal("D", [I / 2, -1], rm.n), rm.Diagonal("L", [1, 2], rm.n)
    expected = rm.brown_measure(shift + rows * G * R * 5)
    by_profile = shift + 5 * profiled([[1, 4], [4, 16]])
    for matrix in by_profile, shift + 3 * rows * G * R + 4 * rows * H * R:
        mu = rm.brown_measure(matrix)
        assert mu.pdf(POINTS) == pytest.approx(expected.pdf(POINTS), rel=1e-8)
        assert mu.log_potential(1j) == pytest.approx(expected.log_potential(1j), abs=1e-8)


def test_scaling_and_shifts_with_a_profile():
    matrix, factor = profiled([[1, 4], [3, 2]]) - L, 3000 + 4000j
    moved = rm.brown_measure(factor * matrix + 7).pdf(factor * POINTS + 7)
    assert moved * 5000**2 == pytest.approx(rm.brown_measure(matrix).pdf(POINTS), rel=1e-8)


def test_curves_atoms_and_refusals():
    wigner = rm.Wigner("X", variances=[[1, 2], [2, 3]])
    assert rm.brown_measure(I * (wigner + L)).kind == "on a line"
    assert rm.brown_measure(rm.Diagonal("P", [0, 1], rm.n) * G * R).atoms() == {0: sympy.S.Half}
    nilpotent = rm.brown_measure(profiled(lambda x, y: x < y))
    assert (nilpotent.atoms(), nilpotent.pdf(0.2), nilpotent.log_potential(1)) == ({0: 1}, 0, 0)
    with pytest.raises(rm.UnboundParameterError, match="entries of F"):
        rm.brown_measure(rm.Fixed("F") + G)


def test_the_command(capsys):
    lets = ["--let", "G=gaussian()", "--let", "D=diagonal([1, i], n)"]
    assert main(["brown", "G/sqrt(n) - D", *lets, "--explain"]) == 0
    assert "deformation" in capsys.readouterr().out
    assert main(["brown", "G/sqrt(n)", "--let", "G=gaussian(variances=[[0, 2], [2, 0]])"]) == 0
    assert "spectral radius: 1\n" in capsys.readouterr().out


def test_layers_with_different_masks_are_free():
    # Each layer keeps 3/4 of the directions, so the disc of radius r has the mass 1/4 + r.
    first, second = (rm.Diagonal(name, [0, 1], weights=[1, 3]) for name in "DE")
    mu = rm.brown_measure(first * G * second * H)
    assert (mu.atoms(), mu.spectral_radius()) == ({0: sympy.Rational(1, 4)}, sympy.Rational(3, 4))
    assert mu.radial_cdf(0.5) == pytest.approx(0.75)


def test_a_lagged_covariance_matrix():
    # With a cyclic shift it is near X·U·X*, whose radius is √(c + c²) for the ratio c.
    data = rm.Gaussian("X", 15, 30)
    matrix = data @ np.roll(np.eye(30), 1, axis=1) @ data.T / 30
    assert "normal matrix" in rm.explain(matrix, "brown_measure").rules
    density = rm.brown_measure(matrix).pdf(0.75**0.5 + np.array([-1e-3, 1e-3]))
    assert (density > 0).tolist() == [True, False]


@pytest.mark.parametrize("values", [([0, 1, 2], [0, 0, 1, 3]), ([1, 2], [1, 3, 4])])
def test_layers_by_their_radii_and_by_the_law_of_their_product(values):
    first, second = (
        rm.Haar(x) * rm.Invariant(f"D{x}", rm.Discrete(v))
        for x, v in zip("UV", values, strict=True)
    )
    exact = rm.brown_measure(first * second)
    mu = Layers(sympy.S.Zero, [rm.brown_measure(x) for x in (first, second)])
    mu = mu.named(first * second, PLANNER)
    r = float(exact.spectral_radius()) * np.array([0, 1e-3, 0.3, 0.8, 0.999999, 1.2])
    for name in "pdf", "radial_cdf", "log_potential":
        assert getattr(mu, name)(r) == pytest.approx(getattr(exact, name)(r), rel=1e-8)


def test_layers_with_dense_weights():
    mu = rm.brown_measure(A @ SMALL @ B @ rm.Haar("U", SIZE))
    assert mu.spectral_radius() == pytest.approx(np.linalg.norm(A) * np.linalg.norm(B) / SIZE)
    # The determinant of a circular matrix is 1/√e.
    assert mu.log_potential(0) == pytest.approx(np.linalg.slogdet(A @ B)[1] / SIZE - 0.5)


def test_the_hole_of_unbounded_layers():
    # The inner radius is the product of the (mean 1/s²)^(−1/2), which is 1 for H⁻¹.
    values = np.array([[1, 2, 3, 4, 5], [1, 2, 5, 6, 7]])
    first, second = (rm.Diagonal(x, v, rm.n) for x, v in zip("DE", values, strict=True))
    inner, outer = rm.brown_measure(first * H.inv() * second * rm.Haar("U")).radii
    assert float(inner) == pytest.approx((1 / values**2).mean(axis=1).prod() ** -0.5)
    assert outer == sympy.oo


def test_the_density_on_a_very_thin_support():
    # For X + iεS with S = ±1 it is (1 − ε²)/4πε² in the middle, up to the order of ε².
    mu = rm.brown_measure(rm.Wigner("X") + I * rm.Diagonal("S", [-1, 1], rm.n) / 2000)
    assert mu.pdf(0.3) == pytest.approx((2000**2 - 1) / (4 * np.pi), rel=1e-8)


def test_the_atom_of_masked_layers_with_the_same_weights():
    first, second = rm.Diagonal("D", [0, 1], rm.n), rm.Diagonal("E", [0, 1, 2, 3], rm.n)
    assert rm.brown_measure(first * G * second * G).atoms() == {0: sympy.Rational(1, 2)}


THOUSANDTH = sympy.Rational(1, 1000)
STEPS = rm.Diagonal("E", [1, 2, 3], rm.n)
MASK = rm.Diagonal("D", [1, 0, 1], weights=[499, 1, 500])


@pytest.mark.parametrize(
    ("matrix", "atoms"),
    [
        (STEPS + MASK * G, {2: THOUSANDTH}),
        (STEPS + MASK * G * H, {2: THOUSANDTH}),
        (sqrt(2) * STEPS + rm.Haar("U") * MASK, {2 * sqrt(2): THOUSANDTH}),
        (STEPS + G * H * rm.Diagonal("F", lambda x: x > 0.001), {1: THOUSANDTH}),
        (STEPS + G * rm.Diagonal("F", lambda x: np.maximum(x - 0.001, 0)), {1: THOUSANDTH}),
        (profiled(lambda x, y: x > 0.001) * G, {0: THOUSANDTH}),
        (profiled([[1, 2]]) * rm.Wishart("W", 1.002), {0: sympy.Rational(1, 501)}),
        (
            R * G * STEPS * rm.Invariant("T", rm.Discrete([0, 1], [0.001, 0.999])) * G,
            {0: THOUSANDTH},
        ),
        # A kernel of 501/1000 meets each half of the space in 1/1000, and the rest meets neither.
        (
            R + I * STEPS * rm.Invariant("T", rm.Discrete([0, 1], [0.501, 0.499])),
            {1: THOUSANDTH, -2: THOUSANDTH},
        ),
        (R + I * STEPS * rm.Invariant("T", rm.Discrete([0, 1], [0.5, 0.5])) * G, {}),
        (
            profiled([[0, 0, 0], [3, 1, 0], [0, 1, 0]]) - STEPS,
            dict.fromkeys([-1, -3], 1 / sympy.S(3)),
        ),
        (
            R * (1 - rm.Invariant("T", rm.Discrete([0, 1], [0.001, 0.999]))) * (G + G.T) * STEPS,
            {0: 1 - THOUSANDTH},
        ),
        (profiled(lambda x, y: x + y < 0.8), {0: sympy.Rational(1, 5)}),
        (profiled(lambda x, y: x + y < 1), {}),
    ],
    ids=str,
)
def test_atoms_however_light(matrix, atoms):
    assert rm.brown_measure(matrix).atoms() == atoms


@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(SIZE, k=1) + 1e-20 * SMALL * rm.Haar("U", SIZE) * SMALL,
        STEPS + rm.Diagonal("F", lambda x: x**20) * G * H,
        R + 1e-6 * profiled([[0, 1], [1, 0]]),
    ],
    ids=["shift", "fading", "bipartite"],
)
def test_weak_noise_feigns_no_atom(matrix):
    with pytest.raises(rm.AccuracyError, match="hardly moves"):
        rm.brown_measure(matrix).atoms()


def test_atoms_beside_weak_noise_and_large_entries():
    half = sympy.S.Half
    assert rm.brown_measure(STEPS + MASK * G * H / 10**6).atoms() == {2: THOUSANDTH}
    assert rm.brown_measure(rm.Fixed("T", [[1, 1e12], [0, 2]])).atoms() == {1: half, 2: half}
    assert rm.brown_measure(rm.Fixed("T", [[0, 2**40], [2**-40, 0]])).atoms() == {-1: half, 1: half}


def test_an_irrational_mass_is_a_float():
    mask = rm.Diagonal("D", [0, 1], weights=[1, sqrt(2)])
    for noise in G, G * H, I:
        mass = rm.brown_measure(R + mask * noise).atoms()[1]
        assert mass.is_Float
        assert float(mass) == pytest.approx(2**0.5 - 1, abs=1e-12)


def test_the_ring_of_two_gains_in_symbols():
    a, b = sympy.symbols("a b", positive=True)
    mu = rm.brown_measure(rm.Haar("U") * rm.Diagonal("T", [a, b], rm.n))
    assert mu.radial_cdf(a).subs(b, a) == 1
    inner, outer = mu.radii
    assert sympy.simplify(2 / inner**2 - a**-2 - b**-2) == 0
    assert sympy.simplify(2 * outer**2 - a**2 - b**2) == 0


def test_a_support_that_narrows_to_a_tip():
    # The mean of x²/|x + z|² is infinite all along (−1, 0), so the support reaches 0.
    abundances = rm.Diagonal("F", lambda x: x)
    for noise in G / 2, G / 5:
        assert rm.brown_measure(-abundances * (1 + noise)).rightmost() == pytest.approx(0, abs=1e-9)


def test_silent_rows_beside_a_haar_matrix():
    # The other half is a truncated unitary matrix, whose disc of radius r has r²/(1 − r²) of it.
    mask = rm.Diagonal("D", [1, 0], rm.n)
    mu = rm.brown_measure(mask * rm.Haar("U") + rm.Diagonal("M", [0, 0.25], rm.n))
    assert mu.atoms() == {sympy.Rational(1, 4): sympy.S.Half}
    assert mu.radial_cdf([0.2, 0.6]) == pytest.approx([0.02 / 0.96, 0.5 + 0.18 / 0.64], abs=1e-8)
    assert mu.pdf(0.25) == pytest.approx(0.5 / np.pi / (15 / 16) ** 2, rel=1e-8)
    assert mu.spectral_radius() == pytest.approx(0.5**0.5, rel=1e-9)


def test_atoms_at_the_roots_of_a_cubic():
    one, noise = rm.Identity(rm.n), rm.Invariant("P", rm.Discrete([0, 1])) * G
    mu = rm.brown_measure(rm.block([[0, one, 0], [0, 0, one], [one + noise, one, 0]]))
    points = np.sort(np.array(list(mu.atoms()), complex))
    assert points == pytest.approx(np.sort(np.roots([1, 0, -1, -1])))
    assert set(mu.atoms().values()) == {sympy.Rational(1, 6)}


def test_matrices_without_noise():
    third, sixth = sympy.Rational(1, 3), sympy.Rational(1, 6)
    joint = {1 + I: third, 2 + I: sixth, 2 - 2 * I: sixth, 3 - 2 * I: third}
    assert rm.brown_measure(STEPS + I * R).atoms() == joint
    assert rm.brown_measure(STEPS + I * R + profiled(lambda x, y: x > y)).atoms() == joint
    assert rm.brown_measure(rm.Fixed("J", [[1, 1], [-1, 3]])).atoms() == {2: 1}
    with pytest.raises(rm.AccuracyError, match="far from normal"):
        rm.brown_measure(rm.Fixed("T", np.eye(99, k=1) + np.eye(99, k=-1) / 4)).atoms()
    circle = rm.brown_measure(rm.Diagonal("C", lambda x: 2 * np.exp(2j * np.pi * x)))
    assert circle.log_potential([1j, 3]) == pytest.approx(np.log([2, 3]))
    bent = rm.brown_measure(rm.Diagonal("F", lambda x: np.maximum(x - 0.25, 0)) + I * R)
    assert (bent.atoms(), len(bent.boundary())) == ({I: sympy.Rational(1, 4)}, 2)
    assert bent.radial_cdf(4.25**0.5) == pytest.approx(0.75)


def test_a_positive_factor_that_takes_the_power_of_n():
    signs, gains = rm.Diagonal("E", [-1, 0, 1, 2], rm.n), rm.Diagonal("K", [1, -1, 2], rm.n)
    mu = rm.brown_measure(G * signs * G.H * (gains + 2))
    assert (mu.kind, mu.law.moments(1)) == ("on a line", [sympy.Rational(1, 2) * 8 / 3])


def test_silent_neurons_keep_their_leak():
    # The other 3/4 of the rows form a circular matrix of the variance 4·3/4, about −2.
    gains, leaks = (rm.Diagonal(x, v, weights=[1, 3]) for x, v in [("D", [0, 2]), ("E", [5, 2])])
    mu = rm.brown_measure(G * gains - leaks)
    assert mu.atoms() == {-5: sympy.Rational(1, 4)}
    assert (mu.spectral_radius(), mu.rightmost()) == pytest.approx((5, 3**0.5 - 2))
    assert mu.pdf(-1) == pytest.approx(1 / (4 * np.pi))
    mask = rm.Diagonal("D", np.arange(300) % 3, rm.n)
    leaks = rm.Diagonal("E", np.arange(300) // 150 + 0.5j, rm.n)
    assert list(rm.brown_measure(mask * G - leaks).atoms().values()) == [sympy.Rational(1, 6)] * 2
    with pytest.raises(rm.UnsupportedError, match="Give arrays"):
        rm.brown_measure(gains * G - rm.Diagonal("E", lambda x: 1 + x))


def test_triangular_profiles_leave_the_diagonal():
    lower, upper = profiled(lambda x, y: x >= y), profiled(lambda x, y: x <= y, "Q")
    assert rm.brown_measure(lower).atoms() == {0: 1}
    assert rm.brown_measure(lower + upper.T + R).atoms() == rm.law(R).atoms()
    assert rm.brown_measure(lower + upper).spectral_radius() == pytest.approx(1)
    partly = profiled(lambda x, y: (x >= y) | (x > 0.1) & (y > 0.1))
    assert rm.brown_measure(partly).atoms() == {0: sympy.Rational(1, 10)}


@pytest.mark.parametrize("share", [sympy.Rational(2, 5), sympy.Rational(499, 1000)])
def test_a_bipartite_network(share):
    # Its square has the blocks AB and BA, of which the larger has a kernel.
    mu = rm.brown_measure(profiled(lambda x, y: (x < float(share)) ^ (y < float(share))))
    assert mu.atoms() == {0: 1 - 2 * share}
    assert mu.spectral_radius() == pytest.approx(float(share * (1 - share)) ** 0.25)


@pytest.mark.parametrize("noise", [SMALL, rm.Haar("U", SIZE)], ids=str)
def test_a_dense_mean_beside_masked_noise(noise):
    # Two columns vanish, and the other rows and columns form a smaller matrix.
    mask = np.diag([0, 0, 1, 1, 1, 1])
    mu = rm.brown_measure(matrix := (M + noise) @ mask)
    assert rm.explain(matrix, "brown_measure").rules == ("deformation",)
    assert mu.atoms() == {0: sympy.Rational(1, 3)}
    other = WithFixed(sympy.S.Zero, matrix, PLANNER).named(matrix, PLANNER)
    found, expected = (x.solver.solve(POINTS) for x in (mu, other))
    for name in "density", "transform", "derivative":
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=1e-8)
    rise = np.diff(mu.log_potential(POINTS + np.array([[-1e-5], [1e-5]])), axis=0)[0] / 2e-5
    assert rise == pytest.approx(-expected.transform.real, abs=1e-7)
    assert (mu.pdf(mu.rightmost() + np.array([-1e-7, 1e-7])) > 0).tolist() == [True, False]


def test_weak_noise():
    # On the axis, ∫ dx/(z − x)² = 1/z(z − 1).
    thin = rm.brown_measure(rm.Diagonal("D", lambda x: x) + G / 30)
    assert thin.spectral_radius() == pytest.approx(0.5 + (0.25 + 1 / 900) ** 0.5, rel=1e-10)
    assert thin.pdf(0.5) == pytest.approx(900 / (2 * np.pi), rel=0.01)
    with pytest.raises(rm.AccuracyError, match="too weak"):
        rm.brown_measure(rm.Diagonal("D", lambda x: x) + G / 1000)
    # For the N-th roots of 1, the mean of 1/|root − r|² is (rᴺ + 1)/(rᴺ − 1)(r² − 1).
    discs = rm.brown_measure(np.roll(np.eye(40), 1, 0) + rm.Haar("U", 40) / 100)
    radius = brentq(lambda r: (r**40 + 1) / (r**40 - 1) / (r**2 - 1) - 1e4, 1.0001, 2, xtol=1e-14)
    assert (len(discs.boundary()), discs.spectral_radius()) == (40, pytest.approx(radius, rel=1e-9))


def test_a_shift_turns_with_a_phase():
    data = rm.Gaussian("X", 3, SIZE)
    mu = rm.brown_measure(matrix := data @ np.eye(SIZE, k=1) @ data.T / SIZE)
    other = WithFixed(sympy.S.Zero, matrix, PLANNER).named(matrix, PLANNER).solver
    assert mu.kind == "symmetric under rotations about 0"
    assert mu.density(POINTS) == pytest.approx(other.solve(POINTS).density, rel=1e-8)
    for mean in np.triu(np.ones((SIZE, SIZE)), 1), np.roll(np.eye(SIZE), 1, 0):
        assert "symmetric" not in rm.brown_measure(mean + SMALL).kind


@pytest.mark.parametrize("f", [lambda x: np.abs(x - 0.3), lambda x: 0.3 + np.exp(-1e5 * x)])
def test_short_rules_along_a_diagonal(f):
    # The two terms have the law of one, for which the equation is a scalar one.
    gain, z = rm.Diagonal("F", f), np.array([1.01, 1.1j, -2, -1.8 + 0.1j])
    one, two = (rm.brown_measure(R + x) for x in (5 * gain * G, 3 * gain * G + 4 * gain * H))
    assert two.density(z) == pytest.approx(one.density(z), rel=1e-8)


def test_a_profile_beside_a_haar_matrix():
    rows, haar = rm.Diagonal("L", [1, 2], rm.n), rm.Haar("U")
    mu, other = (rm.brown_measure(x + haar) for x in (profiled([[1], [4]]), rows * G))
    assert mu.density(POINTS) == pytest.approx(other.density(POINTS), rel=1e-8)


def test_few_active_rows():
    # They form an elliptic matrix of 1/20 of the size.
    mu = rm.brown_measure(rm.Diagonal("D", [1, 0], weights=[1, 19]) * (G + G.T / 2))
    assert mu.pdf(0.01) == pytest.approx(rm.brown_measure(G + G.T / 2).pdf(0), rel=1e-8)
    with pytest.raises(rm.AccuracyError, match="hardly moves"):
        rm.brown_measure(R + MASK * G * H / 10**9).atoms()


def test_a_smooth_profile_that_feeds_forward():
    # Each half has rank one, and its squared radius is the integral of 1 + x over it.
    mu = rm.brown_measure(profiled(lambda x, y: (1 + x) * ((x > 0.5) | (y < 0.5))))
    assert mu.spectral_radius() == pytest.approx((7 / 8) ** 0.5, rel=1e-9)
