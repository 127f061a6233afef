import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import symrm as rm
from benchmarks.estimators import POPULATIONS, gaussian, population_error
from symrm.estimators.likelihood import Likelihood, SampleSpectrum


def spectrum(data):
    return np.linalg.eigvalsh(np.cov(data.T))


# QuEST's figures are means over the seeds 0 to 3; one is enough where the margin is wide.
@pytest.mark.parametrize(("name", "seeds"), list(zip(POPULATIONS, [1, 1, 4, 1], strict=False)))
def test_the_error_is_below_quests(name, seeds):
    population, samples, error, _ = POPULATIONS[name]
    spectra = (spectrum(gaussian(population, samples, seed)) for seed in range(seeds))
    laws = (rm.estimate_population(values, samples - 1) for values in spectra)
    assert np.mean([population_error(law, population) for law in laws]) < error


@pytest.mark.parametrize("beta", [1, 2])
def test_the_likelihood_has_the_mean_and_the_covariance_of_simulations(beta):
    rng, points, counts = np.random.default_rng(0), np.array([1.0, 4]), np.array([10, 10])

    def draw():
        data = rng.standard_normal((60, 20, beta)) @ [1, 1j][:beta] * np.repeat(points, 10) ** 0.5
        return np.linalg.eigvalsh(data.conj().T @ data / 60 / beta)

    def logs(values):
        sums = np.log(1 - values / likelihood.probes[:, None]).sum(axis=1)
        return np.append(sums.real, sums.imag)

    first = draw()
    likelihood = Likelihood(SampleSpectrum(first, 20, 60, beta), counts)
    comparison = likelihood.compare(points, likelihood.probes)
    residuals = np.array([logs(draw()) for _ in range(500)]) - logs(first) + comparison.residual
    assert (np.abs(residuals.mean(axis=0)) < 4 / 500**0.5 * residuals.std(axis=0)).all()
    root = np.linalg.inv(likelihood.whitening(comparison))
    deviations = np.linalg.norm(root, axis=1)
    misses = (np.cov(residuals.T) - root @ root.T) / np.outer(deviations, deviations)
    assert np.abs(misses).max() < 4 * (2 / 500) ** 0.5


@pytest.mark.parametrize("size", [4, 300])
def test_very_many_samples_leave_the_eigenvalues_alone(size):
    values = np.sort(np.random.default_rng(0).lognormal(size=size))
    assert population_error(rm.estimate_population(values, 10**9), values) < 1e-3


def test_the_zeros_may_be_left_out():
    values = spectrum(gaussian(np.ones(40), 11, 0))
    assert rm.estimate_population(values[-10:], 10, dimension=40).ppf([0, 1]) == pytest.approx(
        rm.estimate_population(values, 11).ppf([0, 1])
    )


def test_spikes_stand_on_a_white_bulk():
    population = np.append(np.ones(147), [5, 10, 30])
    law = rm.estimate_population(spectrum(gaussian(population, 300, 0)), 299)
    found = law.ppf((np.arange(150) + 0.5) / 150)
    assert found[-3:] == pytest.approx([5, 10, 30], rel=3 * (2 / 300) ** 0.5)
    assert np.abs(found[:-3] - 1).mean() < (2 / 300) ** 0.5


def test_the_law_goes_into_the_other_functions():
    population = np.repeat([1.0, 4], 60)
    values = spectrum(gaussian(population, 360, 0))
    law = pickle.loads(pickle.dumps(rm.estimate_population(values, 359)))
    assert law.mean() == pytest.approx(values.mean())
    predicted = rm.SampleCovariance(law, 120 / 359).cdf(values)
    assert np.abs(predicted * 120 - np.arange(120) - 0.5).max() < 2.5
    risks = (rm.ridge_risk(0.5, 0.1, population=x).total for x in (law, population))
    assert float(next(risks)) == pytest.approx(float(next(risks)), rel=0.02)
    assert rm.find_spikes(values, 359, population=law).count == 0


@pytest.mark.parametrize("shape", [(30, 80), (41, 40), (3, 5), (20, 2)])
def test_any_scale_order_and_precision(shape):
    covariance = np.cov(gaussian(np.linspace(1, 9, shape[1]), shape[0], 0).T)
    values, levels = np.linalg.eigvalsh(covariance), [0.1, 0.5, 0.9]
    expected = rm.estimate_population(values, shape[0] - 1).ppf(levels)
    for factor in 1e-24, 1e24:
        found = rm.estimate_population(values[::-1] * factor, shape[0] - 1).ppf(levels)
        assert found / factor == pytest.approx(expected, rel=1e-6)
    single = np.linalg.eigvalsh(covariance.astype(np.float32))
    assert rm.estimate_population(single, shape[0] - 1).ppf(levels) == pytest.approx(expected, 1e-2)


def test_missing_rank_is_put_down_to_the_columns_or_to_the_rows():
    data = gaussian(np.ones(100), 60, 0)
    law = rm.estimate_population(spectrum(data[:, np.arange(100) % 25]), 59)
    assert law.cdf(0) == 0.75
    assert law.ppf(0.875) == pytest.approx(4, rel=0.15)
    law = rm.estimate_population(spectrum(data[:30]), 32)
    assert population_error(law, np.ones(100)) < 0.15


@pytest.mark.parametrize(
    ("values", "samples", "cause"),
    [
        ([1, np.nan, 3], 10, "NaN"),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), 10, "masked"),
        ([1, -1, 3], 10, "negative"),
        ([1, 2, 3], 1, "samples"),
        ([1, 2, 3], 2, "non-zero"),
        (np.eye(3), 10, "flat array"),
    ],
)
def test_bad_input(values, samples, cause):
    with pytest.raises(rm.InputError, match=cause):
        rm.estimate_population(values, samples)


def test_the_predicted_curve_has_the_histograms_area():
    law = rm.estimate_population(spectrum(gaussian(np.linspace(1, 3, 120), 50, 0)), 49)
    ax = law.plot(Figure().subplots())
    (bars,), (x, y) = ax.containers, ax.get_lines()[0].get_data()
    assert sum(bars.datavalues) == 49
    assert np.trapezoid(y, x) / bars[0].get_width() == pytest.approx(49, rel=0.01)
    assert ax.patches[-1].get_data().values.sum() == 120
