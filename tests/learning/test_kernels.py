import math
import tracemalloc

import numpy as np
import pytest
import sympy
from scipy import integrate, special

import symrm as rm
from symrm.learning.kernels.pairs import Pairs
from symrm.learning.kernels.series import SeriesDual

x, rho = sympy.symbols("x rho")
rng = np.random.default_rng


def mixed_rows(seed, count=60, columns=3):
    """Rows of many norms, with a zero, an equal, an opposite and nearly parallel ones."""
    rows = rng(seed).standard_normal((count, columns)) * np.geomspace(0.05, 1.5, count)[:, None]
    rows[0], rows[1], rows[2], rows[3] = 0, rows[-1], -rows[-2], 2 * rows[-3]
    rows[4], rows[5] = rows[-4] + 1e-9, rows[-5] + 1e-3
    return rows


def assert_kernel_close(found, expected, tolerance=1e-12):
    lengths = np.sqrt(expected.diagonal())
    assert np.all(np.abs(found - expected) <= tolerance * np.outer(lengths, lengths) + 1e-30)


def test_published_relu_values():
    cosines = np.array([1, 0.5, 0, -0.5, -1])
    rows = np.column_stack([cosines, np.sqrt(1 - cosines**2)])
    hidden = rm.ntk("relu", [1, 0], rows, trained="hidden")
    np.testing.assert_allclose(hidden, [1 / 2, 1 / 6, 0, -1 / 12, 0], atol=1e-16)
    assert rm.ntk("relu", [1, 0], [0.6, 0.8]) == pytest.approx(0.5502236, abs=1e-7)


@pytest.mark.parametrize("depth", [1, 3])
def test_zero_equal_and_nearly_equal_rows(depth):
    rows = np.array([[0, 0, 0], [0.1, 0.7, -0.3], [0.1, 0.7, -0.3]])
    kernel = rm.ntk("relu", rows, depth=depth)
    assert not kernel[0].any()
    np.testing.assert_allclose(kernel[1:, 1:], (depth + 1) * 0.59 / 2**depth, rtol=1e-15)
    # Each layer passes the small angle on, and its slope's dual falls by angle/π.
    nearly = rm.ntk("relu", [1, 0], [1, 1e-9], depth=depth) * 2**depth
    assert (depth + 1 - nearly) / 1e-9 == pytest.approx(depth * (depth + 1) / 2 / np.pi, rel=1e-5)


@pytest.mark.parametrize(
    "activation",
    ["relu", "leaky_relu", "erf", "sign", 2 * sympy.cos(3 * x + 1), x**3 - x**2 + 1, abs(x) - 1],
)
def test_closed_forms_against_quadrature(activation):
    activation, norms = rm.as_activation(activation), np.array([0.7, 1.5])
    cosines = np.array([-1, -0.9999, -0.3, 0, 0.8, 0.999999, 1])
    pairs = Pairs.listed(np.zeros(7, dtype=int), np.ones(7, dtype=int), cosines)
    for derivative in (False, True)[: 2 - activation.has_jumps]:
        numeric = SeriesDual(activation, derivative, norms, 7)(norms, pairs)
        found = rm.dual_activation(activation, cosines, (0.49, 2.25), derivative=derivative)
        formula = rm.dual_activation(activation, rho, (0.49, 2.25), derivative=derivative)
        np.testing.assert_allclose(found, numeric, atol=1e-12 * np.abs(found).max())
        exact = [float(formula.subs(rho, sympy.Rational(str(c)))) for c in cosines]
        np.testing.assert_allclose(found, exact, atol=1e-13 * np.abs(found).max())


@pytest.mark.parametrize("activation", ["relu", "erf", "sin", x**4])
def test_the_dual_of_the_slope_is_the_slope_of_the_dual(activation):
    slope = rm.dual_activation(activation, rho).diff(rho)
    other = rm.dual_activation(activation, rho, derivative=True)
    assert float(slope.subs(rho, 0.3)) == pytest.approx(float(other.subs(rho, 0.3)), rel=1e-14)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("scale", [1e-9, 1, 6])
def test_a_black_box_gives_the_closed_form(depth, scale):
    rows = scale * mixed_rows(0, count=50 if scale <= 1 else 12)
    found = rm.ntk(lambda t: special.erf(t + 0.0), rows, depth=depth)
    assert_kernel_close(found, rm.ntk("erf", rows, depth=depth), 1e-10)


def test_a_kink_away_from_the_closed_forms():
    # The second kink is too far out to matter, but hides the closed form.
    rows = mixed_rows(1, count=14)
    found = rm.ntk(sympy.Min(sympy.Max(x, 0), 60), rows, depth=2)
    assert_kernel_close(found, rm.ntk("relu", rows, depth=2))
    assert_kernel_close(rm.ntk(lambda t: np.maximum(t, 0.0), rows), rm.ntk("relu", rows), 0)


def test_many_angles_at_one_norm():
    angles = np.linspace(0, 0.3, 200)
    found = rm.dual_activation(sympy.Min(sympy.Max(x, 0), 60), np.cos(angles), derivative=True)
    np.testing.assert_allclose(found, (np.pi - np.arccos(np.cos(angles))) / (2 * np.pi), rtol=1e-12)


@pytest.mark.parametrize("cosine", [0.4, -0.9995])
def test_clipping_against_a_single_integral(cosine):
    def ramp_mean(centre):  # E max(0, centre + blur·w)
        z = centre / blur
        return centre * special.ndtr(z) + blur * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    def integrand(s):
        inner = ramp_mean(3 * cosine * s + 1) - ramp_mean(3 * cosine * s - 1) - 1
        return np.clip(2 * s, -1, 1) * inner * math.exp(-s * s / 2) / math.sqrt(2 * math.pi)

    blur = 3 * math.sqrt(1 - cosine**2)
    expected = integrate.quad(integrand, -9, 9, points=[-0.5, -1 / 3, 1 / 3, 0.5], epsabs=1e-13)[0]
    found = rm.dual_activation(lambda t: np.clip(t, -1.0, 1.0), cosine, (4, 9))
    assert found == pytest.approx(expected, rel=1e-11)


def test_depth_against_the_jacobian_of_a_wide_network():
    rows, width, generator = rng(2).standard_normal((3, 4)) / 2, 1000, rng(3)
    total = 0
    for _ in range(4):
        first, second = generator.standard_normal((width, 4)), generator.normal(size=(width, width))
        one = np.tanh(rows @ first.T)
        two = np.tanh(one @ second.T / width**0.5)
        back_two = generator.standard_normal(width) * (1 - two**2) / width**0.5
        back_one = back_two @ second / width**0.5 * (1 - one**2)
        total += (two @ two.T + (back_two @ back_two.T) * (one @ one.T)) / width / 4
        total += (back_one @ back_one.T) * (rows @ rows.T) / 4
    assert_kernel_close(total, rm.ntk("tanh", rows, depth=2), 0.06)


def test_blocks_parts_and_shapes_agree():
    rows = rng(4).standard_normal((350, 30)) / 5
    whole = rm.ntk("tanh", rows)
    assert np.array_equal(whole, whole.T)
    np.testing.assert_allclose(rm.ntk("tanh", rows[:7], rows[5:]), whole[:7, 5:], atol=1e-12)
    parts = rm.ntk("tanh", rows, trained="hidden") + rm.nngp("tanh", rows)
    np.testing.assert_allclose(parts, whole, atol=1e-12)
    assert rm.ntk("tanh", rows[:0], rows).shape == (0, 350)
    assert rm.ntk("tanh", rows, rows[0]).shape == (350,)
    assert np.isnan(rm.dual_activation("tanh", np.nan))


def test_memory_stays_near_the_result():
    rows = rng(5).standard_normal((1500, 20))
    tracemalloc.start()
    kernel = rm.ntk("relu", rows, depth=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * kernel.nbytes


def test_smallest_eigenvalue():
    rows = rng(6).standard_normal((20, 5))
    expected = np.linalg.eigvalsh(rm.ntk("relu", rows))[0]
    assert rm.ntk_smallest_eigenvalue("relu", rows) == pytest.approx(expected)
    assert rm.ntk_smallest_eigenvalue("relu", rows[[0, 1, 0]]) == 0
    graded = rm.ntk_smallest_eigenvalue("linear", [[1e-9, 1e-9], [1e9, 0]], trained="output")
    assert graded == pytest.approx(1e-18, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rm.ntk("relu", [1, 2, 3]),
        lambda: rm.ntk("relu", [[1, 2]], [[1, 2, 3]]),
        lambda: rm.ntk("relu", [[1, np.nan]]),
        lambda: rm.ntk("relu", [[1, 2], [3]]),
        lambda: rm.ntk("relu", [[1j]]),
        lambda: rm.ntk("relu", [[1]], trained="first"),
        lambda: rm.ntk("relu", [[1]], depth=0),
        lambda: rm.ntk("relu", np.ones((10**5, 1))),
        lambda: rm.ntk("relu", [[1e200]]),
        lambda: rm.ntk("sign", [[1]]),
        lambda: rm.ntk(sympy.sqrt(abs(x)), [[1]]),
        lambda: rm.ntk(sympy.exp(x**2), [[1]]),
        lambda: rm.dual_activation("relu", 1.1),
        lambda: rm.dual_activation("tanh", rho),
    ],
)
def test_bad_input(call):
    with pytest.raises(rm.SymrmError):
        call()


def test_a_jump_in_a_high_derivative_at_unequal_norms():
    from scipy.integrate import quad

    def bend(x):
        return np.maximum(x - 1, 0) ** 5

    norms = np.linspace(0.6, 2, 5)
    expected = [
        quad(lambda x, a=a: bend(a * x) ** 2 * np.exp(-x * x / 2), 1 / a, 20, epsabs=0)[0]
        for a in norms
    ]
    found = rm.nngp(bend, np.diag(norms)).diagonal()
    np.testing.assert_allclose(found * np.sqrt(2 * np.pi), expected, rtol=1e-11)


def test_a_narrow_feature_reaches_the_kernel():
    x = sympy.Symbol("x")
    bump = rm.as_activation(x + sympy.exp(-(10**6) * (x - 0.31234) ** 2))
    slope = rm.ntk(bump, [[1.0]], trained="hidden")[0, 0]
    assert slope == pytest.approx(float(bump.derivative.second_moment()), rel=1e-11)
    with pytest.raises(rm.InputError, match="jumps"):
        rm.ntk(lambda t: t + (np.abs(t - 0.31234) < 1e-3), [[1.0]])


@pytest.mark.parametrize(("activation", "depth"), [(lambda t: np.clip(t, -1, 2), 1), ("relu", 2)])
def test_a_law_known_in_floats_shows_floats(activation, depth):
    ratio = sympy.Symbol("gamma", positive=True)
    law = rm.ntk_law(activation, ratio, depth=depth).subs({ratio: 0.5})
    assert all(value.is_Float for value in (*law.moments(2), *law.support()[0], *law.atoms()))
    assert list(law.atoms().values()) == [sympy.S.Half]
    with pytest.raises(rm.UnsupportedError, match="float"):
        law.pdf(1, dps=20)


def test_a_callable_with_a_kink_at_no_round_number():
    x, rows = sympy.Symbol("x"), [[1, 2], [0.3, -1]]
    expected = rm.ntk(sympy.Min(1, 2 * sympy.tanh(x)), rows)
    assert rm.ntk(lambda t: np.minimum(1, 2 * np.tanh(t)), rows) == pytest.approx(expected, 1e-9)
