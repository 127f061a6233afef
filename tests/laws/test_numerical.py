"""The numerical route, forced on laws that have an equation, and on those that have none."""

import copy
import pickle
import tracemalloc

import mpmath
import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

import symrm as rm
from symrm import Arcsine, Discrete, MarchenkoPastur, SampleCovariance, Semicircle, free_add
from symrm.laws.subordination.systems import NoiseSystem
from symrm.numerics.newton.continuation import solve
from symrm.numerics.sums import CauchySums
from symrm.spectra.fixed_point.engine import NewtonSpectrum


def forced(law, engine):
    twin = copy.copy(law)
    twin.__dict__["spectrum"] = engine
    return twin


def numerical(law):
    return forced(law, law._numerical())


BOTH_ROUTES = {
    "gap": lambda: free_add(Discrete([-3, 3]), Semicircle()),
    "cusp": lambda: free_add(Discrete([-1, 1]), Semicircle()),
    "tails": lambda: rm.free_multiply(Discrete([1, 3]), rm.Cauchy()),
    "atoms": lambda: free_add(Discrete([0, 1], [0.75, 0.25]), Discrete([0, 1], [2 / 3, 1 / 3])),
    "tiny bulk": lambda: free_add(Discrete([0, 1000], [1 - 1e-9, 1e-9]), Semicircle()),
    "shifted": lambda: free_add(Discrete([1e8, 1e8 + 3]), Semicircle()),
    "small": lambda: free_add(Discrete([1e-12, 5e-12]), Semicircle(1e-24)),
    "mean zero": lambda: rm.free_multiply(Discrete([1, 2]), Semicircle()),
    "power": lambda: rm.free_power(Discrete([-1, 0, 4]), 1.2),
    "hard edge": lambda: SampleCovariance(MarchenkoPastur(1), 1),
    "square": lambda: SampleCovariance([1, 2], 1),
    "nearly square": lambda: SampleCovariance([1, 2], 1 - 1e-13),
    "narrow bulks": lambda: SampleCovariance([1, 2], 1e-10),
    "signed jumps": lambda: rm.FreePoisson(1, [-1, 1]),
    "signal": lambda: rm.InformationPlusNoise([0, 0, 4], 2, 0.1),
    "mixture": lambda: rm.mixture([Semicircle(), MarchenkoPastur(1)]),
    "image": lambda: MarchenkoPastur(0.5).pushforward(lambda t: t + 1 / t),
    "inverse": lambda: Semicircle().pushforward(lambda t: 1 / t),
}


@pytest.mark.parametrize("name", BOTH_ROUTES)
def test_both_routes_agree(name):
    law = BOTH_ROUTES[name]()
    exact, ours = forced(law, law._curve_spectrum), numerical(law)
    ends = np.array(exact.support(), float)
    assert_allclose(np.array(ours.support(), float), ends, rtol=1e-14)
    bounded = ends[np.isfinite(ends).all(axis=1)]
    x = np.concatenate([exact.ppf([0.51, 0.93]), *(bounded @ [1 - s, s] for s in (1e-9, 0.3, 0.9))])
    assert_allclose(ours.pdf(x), exact.pdf(x), rtol=1e-10)
    assert_allclose(ours.cdf(x), exact.cdf(x), rtol=1e-10)
    z = np.array(
        [x[1] + 0.3j * abs(x[1] - x[0]), x[-1], 1e9 * x[1], -7.3 * x[1] + 1e-9j * abs(x[1])]
    )
    assert_allclose(ours.stieltjes(z), exact.stieltjes(z), rtol=1e-10)
    assert abs(ours.pdf(x[-1], dps=30) - exact.pdf(x[-1], dps=30)) <= 1e-28 * exact.pdf(x[-1])


def test_a_narrow_gap_is_found():
    law = numerical(free_add(Discrete([-1.0001, 1.0001]), Semicircle()))
    assert float(law.support()[1][0]) == pytest.approx(1.088598608e-6, rel=1e-9)


def test_the_transform_of_a_symmetric_law_vanishes_at_zero():
    assert numerical(free_add(Discrete([-3, 3]), Semicircle())).stieltjes(0.0) == 0


def test_edges_of_a_population_to_many_digits():
    edges = [
        end for interval in numerical(SampleCovariance([3, 15], 0.2)).support() for end in interval
    ]
    known = "1.169537894400702006692250 4.652343117391229966817521 7.437545767698829082865084"
    for edge, digits in zip(edges, known.split(), strict=False):
        assert abs(sympy.N(edge, 30) - sympy.Float(digits, 30)) < 1e-23


def test_500_eigenvalues():
    law = SampleCovariance(np.linspace(1, 10, 500), 0.2)
    assert_allclose(np.array(law.support(), float), [[0.65239986, 14.92065238]], atol=1e-8)
    assert law.expect(lambda t: t**3) == pytest.approx(float(law.moments(3)[2]), rel=1e-11)
    with pytest.raises(rm.SymrmError):
        law.equation()


def test_an_outlier_of_a_large_population_gets_its_own_bulk():
    size = 100_000
    population = np.append(np.linspace(1, 2, size - 1), 7.0)
    tracemalloc.start()
    law = SampleCovariance(population, 0.5)
    law.pdf(np.linspace(0, 9, 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert len(law.support()) == 2
    assert law.sf(7.0) == pytest.approx(1 / size, rel=1e-10)
    assert law.expect(lambda t: t) == pytest.approx(population.mean(), rel=1e-11)


def test_sums_by_blocks_match_direct_sums():
    rng = np.random.default_rng(1)
    points, weights = np.sort(rng.lognormal(size=5000)), rng.random((5000, 1))
    w = np.array([1 + 1e-4j, -3, 0.2 + 1j, 1e9, 30 + 0.01j])
    direct = [1 / (points - w[:, None]) ** k @ weights for k in (1, 2, 3)]
    assert_allclose(CauchySums(points, weights)(w, 3), direct, rtol=1e-11)


def test_a_numerical_law_can_be_composed_further():
    inner = SampleCovariance(np.linspace(1, 2, 80), 0.25)
    law = free_add(inner, Semicircle())
    assert law.expect(lambda t: t**4) == pytest.approx(float(law.moments(4)[3]), rel=1e-10)


def test_an_image_beside_a_critical_value():
    law = rm.mixture([Arcsine(0, 3), Semicircle()], [0.1, 0.9]).pushforward(
        lambda t: t**2 + 2.75 * t
    )
    root = np.sqrt(2.0**-17)
    expected = 0.9 * Semicircle().pdf([-1.375 - root, -1.375 + root]).sum() / (2 * root)
    assert numerical(law).pdf(-121 / 64 + 2.0**-17) == pytest.approx(expected, rel=1e-10)


def test_edges_survive_pickling():
    edge = free_add(Discrete(np.linspace(0, 1, 30)), Semicircle()).support()[0][1]
    with mpmath.workdps(40):
        assert sympy.N(pickle.loads(pickle.dumps(edge)), 40) == sympy.N(edge, 40)


def test_a_bulk_lighter_than_rounding_is_found_or_refused():
    def tail(digits, noise):
        half, mass = sympy.Rational(1, 2), sympy.Rational(1, 10**digits)
        atoms = rm.Discrete([0, 1, 10], [half - mass, half, mass])
        return numerical(rm.free_add(atoms, noise)).sf(7)

    assert tail(40, rm.Semicircle()) == pytest.approx(1e-40, rel=1e-10, abs=0)
    assert tail(16, rm.MarchenkoPastur(0.5)) == pytest.approx(1e-16, rel=1e-10, abs=0)
    with pytest.raises(rm.AccuracyError):
        tail(40, rm.MarchenkoPastur(0.5))


def test_every_atom_of_a_poisson_tail_keeps_its_bulk():
    from scipy import stats

    counts = stats.poisson(3, loc=2)
    law = rm.free_add(rm.from_scipy(counts), Semicircle())
    x = np.array([20.5, 30.5, 100.5])
    assert law.sf(x) == pytest.approx(counts.sf(x), rel=1e-10, abs=0)
    assert law.support()[-1][0] > 150
    with pytest.raises(rm.AccuracyError, match="lighter"):
        rm.free_add(rm.from_scipy(counts), rm.MarchenkoPastur(0.5)).support()


def test_a_faint_bulk_is_the_one_that_the_equation_has():
    mass = sympy.Rational(1, 10**24)
    atoms = Discrete([0, 4], [1 - mass, mass])
    for law in free_add(atoms, Semicircle()), rm.SampleCovariance(atoms, 0.5):
        low, high = law.support()[-1]
        x = float((low + high) / 2)
        assert numerical(law).pdf(x) == pytest.approx(law.pdf(x), rel=1e-10, abs=0)


@pytest.mark.parametrize("ratio", [0.01, 3])
def test_cdf_tabulates_only_the_bulks_that_it_needs(ratio):
    outliers = 10.0 * 3 ** np.arange(6)
    law = rm.SampleCovariance(np.append(np.linspace(1, 2, 2000), outliers), ratio)
    low, high = map(float, law.support()[-3])
    x = (low + high) / 2
    below, above = (law.table.mass_beside(x, above=side) for side in (False, True))
    assert len(law.table._built) == 1 and below + above == pytest.approx(1, abs=1e-14)
    assert above == pytest.approx(2 / 2006 + quad(law.pdf, x, high, epsabs=1e-14)[0], rel=1e-9)
    assert law.ppf(below) == pytest.approx(x, rel=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(2, 0), (-3, sympy.Rational(9, 10)), (1, 10**30)])
def test_moving_many_floats_is_exact(scale, shift):
    points = np.arange(100) / 10
    moved = Discrete(points).pushforward(lambda t: scale * t + shift)
    exact = Discrete([scale * sympy.Rational(k, 10) + shift for k in range(100)])
    assert pickle.loads(pickle.dumps(moved)).atoms() == exact.atoms()
    assert list(moved.atoms()) == list(exact.atoms())
    assert moved.mass_at_zero() == exact.mass_at_zero()
    assert moved.ppf(0.375) == pytest.approx(exact.ppf(0.375), rel=1e-14)


def test_a_long_sum_is_one_system():
    terms = [
        Discrete([0, 1], [0.9, 0.1]),
        Discrete([0, 2], [0.8, 0.2]),
        Discrete([0, 7], [0.75, 0.25]),
    ]
    exact, solved = free_add(*terms), numerical(free_add(*terms))
    x = exact.ppf([0.5, 0.7, 0.8, 0.99])
    assert solved.spectrum.system.unknowns == 4  # a point for each term, and −1/S
    assert solved.pdf(x) == pytest.approx(
        exact._curve_spectrum.transform(x + 0j)[0].imag / np.pi, rel=1e-10
    )
    many = free_add(*(Discrete([0, 1, k]) for k in range(2, 14)))
    assert many.expect(lambda t: t**4) == pytest.approx(float(many.moments(4)[3]), rel=1e-10)


@pytest.mark.parametrize(
    "blur",
    [
        lambda law, e: free_add(law, Semicircle(e**2 / 4)),
        lambda law, e: free_add(law, Discrete([0, e / 3, e])),
        lambda law, e: free_add(Discrete([0, e / 3, e]), law),
        lambda law, e: free_add(law, Discrete([0, e / 3]), Discrete([0, e / 4, e / 2])),
        lambda law, e: rm.free_multiply(law, Discrete([1, 1 + e / 3, 1 + e])),
        lambda law, e: rm.free_multiply(Discrete([1, 1 + e / 3, 1 + e]), law),
        lambda law, e: rm.free_multiply(
            law, MarchenkoPastur(e**2 / 10), MarchenkoPastur(e**2 / 20)
        ),
        lambda law, e: SampleCovariance(law, e**2 / 5),
    ],
)
def test_a_narrow_gap_between_equal_jumps(blur):
    """By Weyl's inequalities, no eigenvalue near 2 moves by more than about 2e."""
    halves = [rm.from_scipy(stats.uniform(start, 1)) for start in (1, 2.01)]
    law = blur(rm.mixture(halves, [0.5, 0.5]), sympy.Rational(1, 1000))
    (_, low), (high, _) = law.support()
    assert_allclose([float(low), float(high)], [2, 2.01], atol=2.1e-3)


@pytest.mark.parametrize("noise", [Semicircle(), Discrete(np.arange(1.0, 31) ** -1.5)])
def test_the_mass_in_a_narrow_bulk_far_from_zero_needs_no_table(noise):
    """After a shift the same bulk lies at 0, where nothing cancels."""
    top = sympy.Rational(65611, 10)
    far, near = (
        free_add(Discrete([t - shift for t in (*range(14), top)]), noise / 1000)
        for shift in (0, top)
    )
    x = 6561.1 + np.array([5e-5, 8e-5, 1e-4])
    offsets = [float(sympy.Rational(at) - top) for at in x]
    assert_allclose(far.cdf(x), near.cdf(offsets), rtol=1e-12)
    assert near.pdf(offsets).min() > 50 and "table" not in vars(far)


@pytest.mark.parametrize(("count", "deviation"), [(46, 1.798), (50, 1.647), (45, 2.19)])
def test_evenly_spaced_bulks_are_not_taken_for_one(count, deviation):
    """The tops of two such bulks look like points of one flat density."""
    atoms, noise = Discrete(range(1, count + 1)), Semicircle() * deviation
    searched = NewtonSpectrum(NoiseSystem(atoms, noise)).stretches()
    edges = [(each.left.point.rough, each.right.point.rough) for each in searched]
    assert_allclose(edges, np.array(free_add(atoms, noise).support(), float), rtol=1e-10)


def _lattice(count, start=1):
    return Discrete(range(start, start + count))


@pytest.mark.parametrize(
    ("law", "x"),
    [
        (free_add(_lattice(46), Semicircle() * 1.2705, MarchenkoPastur(0.5) * 1.815), 25.3),
        (rm.InformationPlusNoise(_lattice(47, 201), 0.5, 1.979**2 / 220), 216.46),
        (rm.free_power(_lattice(53), 1.017), 32.546),
        (
            free_add(
                rm.mixture([_lattice(54), Semicircle() - 5], [0.9, 0.1]), 2.098 * Semicircle()
            ),
            42.59,
        ),
    ],
)
def test_no_operation_loses_a_gap_between_evenly_spaced_bulks(law, x):
    assert law.spectrum.estimate(np.array([x + 0j]))[0].imag == 0
    assert not any(s.left.point.rough < x < s.right.point.rough for s in law.spectrum.stretches())


@pytest.mark.parametrize(
    "law",
    [
        free_add(_lattice(15), Semicircle(0.02, 3), MarchenkoPastur(0.5) * -0.1),
        free_add(*[Discrete([0, k], [0.9, 0.1]) for k in (1, 1, 2, 3, 5, 7, 11, 13, 17, 19, 23)]),
        rm.InformationPlusNoise(_lattice(15), 0.3, 0.05),
        rm.InformationPlusNoise(Discrete([0] * 60 + list(range(1, 20))), 3, 0.1),
    ],
)
def test_the_potential_gives_the_integral_of_the_density(law):
    x = np.linspace(-1.03, 24.1, 15)
    value, error = law.spectrum.system.log_potential(
        solve(law.spectrum.system, x + 0j)[0].u, x + 0j
    )
    assert_allclose(-value.imag / np.pi, law.table.mass_beside(x, above=False), atol=1e-12)
    assert error.max() < 1e-11
