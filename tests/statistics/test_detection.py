import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure

import symrm as rm


def spectrum(rng, samples, dimension, signals=(), noise=(1,)):
    variances = np.resize(np.array(noise, float), dimension)
    variances[: len(signals)] = signals
    data = rng.standard_normal((samples, dimension)) * np.sqrt(variances)
    return np.linalg.eigvalsh(data.T @ data / samples)


@pytest.mark.parametrize(
    ("samples", "dimension", "signals", "noise"),
    [(25, 60, [], [1]), (90, 30, [15, 6], [1]), (80, 40, [], [1, 3])],
)
def test_false_alarms_come_at_the_level(samples, dimension, signals, noise):
    rng, trials, level = np.random.default_rng(0), 300, 0.2
    draws = (spectrum(rng, samples, dimension, signals, noise) for _ in range(trials))
    alarms = sum(
        rm.find_spikes(x, samples, level, population=noise).count > len(signals) for x in draws
    )
    assert abs(alarms / trials - level) < 3.3 * (level * (1 - level) / trials) ** 0.5


@pytest.mark.parametrize(("samples", "dimension"), [(800, 200), (200, 500)])
def test_estimates(samples, dimension):
    rng = np.random.default_rng(0)
    found = [
        rm.find_spikes(3 * spectrum(rng, samples, dimension, [30, 8]), samples, 1e-3)
        for _ in range(8)
    ]
    assert {result.count for result in found} == {2}
    assert np.mean([r.noise_variance for r in found]) == pytest.approx(3, rel=0.006)
    strengths = np.mean([r.strengths for r in found], axis=0)
    assert strengths == pytest.approx([29, 7], rel=4 * (2 / samples / 8) ** 0.5 * 1.3)
    first = found[0]
    limit = rm.spike(first.eigenvalues[1] / first.noise_variance, (dimension - 2) / samples)
    assert first.positions[1] == pytest.approx(float(limit.position) * first.noise_variance)
    assert first.overlaps[1] == pytest.approx(float(limit.overlap))
    assert (first.p_values < 1e-6).all()


@pytest.mark.parametrize("factor", [1e-150, 100, 1e150])
def test_any_scale_and_order(factor):
    values = spectrum(np.random.default_rng(0), 60, 150, [25, 9])
    plain, scaled = rm.find_spikes(values, 60), rm.find_spikes(values[::-1] * factor, 60)
    assert scaled.strengths == pytest.approx(plain.strengths)
    assert scaled.noise_variance == pytest.approx(plain.noise_variance * factor, abs=0)


def test_spectra_as_people_compute_them():
    data = np.random.default_rng(0).standard_normal((60, 150)) * np.sqrt([25] + [1] * 149) + 5
    covariance = np.cov(data.T)
    full = np.linalg.eigvalsh(covariance)
    assert full.min() < 0
    expected = rm.find_spikes(full, 60).noise_variance
    assert expected == pytest.approx(1, rel=0.05)
    for values in (
        np.linalg.eigvals(covariance),
        np.linalg.eigvalsh(covariance.astype(np.float32)),
        full[-59:].tolist(),
        full[None, -60:],
    ):
        found = rm.find_spikes(values, 60, dimension=150)
        assert (found.count, found.noise_variance) == (1, pytest.approx(expected, rel=1e-5))


def test_known_populations():
    rng = np.random.default_rng(0)
    values = 2 * spectrum(rng, 2000, 100, [40, 8], [3, 15])
    found = rm.find_spikes(values, 2000, 0.001, population=[3, 15])
    assert found.eigenvalues == pytest.approx([80, 16], rel=0.15)
    assert found.noise_variance == pytest.approx(2, rel=0.03)
    law = rm.MarchenkoPastur(0.25)
    values = spectrum(rng, 100, 200, [15], law.ppf(rng.permutation(200) / 200 + 1 / 400))
    assert rm.find_spikes(values, 100, 0.001, population=law).count == 1


@pytest.mark.parametrize(
    ("samples", "dimension", "noise"),
    [
        (1000, 200, [3, 15]),
        (100, 300, [3, 15]),
        (1000, 200, np.linspace(1, 3, 200)),
        (300, 100, [1, 1, 0]),
    ],
)
def test_a_bulk_that_does_not_fit(samples, dimension, noise):
    values = spectrum(np.random.default_rng(0), samples, dimension, noise=noise)
    with pytest.raises(rm.InputError, match="does not fit"):
        rm.find_spikes(values, samples)


@pytest.mark.parametrize(
    ("values", "samples", "level"),
    [
        ([1, 2, np.nan, 3], 10, 0.05),
        ([1, 2, -0.01, 3], 10, 0.05),
        ([0, 0, 0, 0], 10, 0.05),
        ([5, 0, 0, 0, 0, 0], 10, 0.05),
        (np.ones((2, 2, 2)), 10, 0.05),
        ([], 10, 0.05),
        ([1, 2, 3, 4, 5], 3, 0.05),
        ([1, 2, 3], 10.5, 0.05),
        ([1, 2, 3], 10, 5),
    ],
)
def test_bad_input(values, samples, level):
    with pytest.raises(rm.InputError):
        rm.find_spikes(values, samples, level)


def test_the_plot_marks_the_outliers_over_a_density():
    found = rm.find_spikes(spectrum(np.random.default_rng(0), 50, 100, [900, 20]), 50)
    curve, _, marks = pickle.loads(pickle.dumps(found)).plot(Figure().subplots()).get_lines()
    x, y = (values[np.isfinite(curve.get_ydata())] for values in curve.get_data())
    assert np.trapezoid(y, x) == pytest.approx(1, rel=1e-3)
    assert marks.get_xdata() == pytest.approx(found.positions)


@pytest.mark.parametrize("deviation", [0, 0.1, 0.2])
def test_uneven_noise_keeps_the_level(deviation):
    # Against the edge of exactly white noise, the shares would be about 0.2, 0.35 and 0.7.
    rng, trials, level = np.random.default_rng(0), 250, 0.2
    noise = 1 + deviation * 3**0.5 * np.linspace(-1, 1, 30)
    draws = (spectrum(rng, 120, 30, noise=noise) for _ in range(trials))
    alarms = sum(rm.find_spikes(x, 120, level).count > 0 for x in draws)
    assert abs(alarms / trials - level) < 3.3 * (level * (1 - level) / trials) ** 0.5


def test_signals_do_not_hide_each_other():
    values = spectrum(np.random.default_rng(0), 400, 100, [4] * 12)
    assert rm.find_spikes(values, 400, 0.01).count == 12
