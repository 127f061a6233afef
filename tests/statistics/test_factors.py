import numpy as np
import pytest

import symrm as rm


def factor_data(rng, samples, loadings):
    loadings = np.atleast_2d(loadings)
    signal = rng.standard_normal((samples, len(loadings))) @ loadings
    return signal + rng.standard_normal(signal.shape)


def test_one_factor_with_uneven_loadings_keeps_the_level():
    rng, trials, level = np.random.default_rng(0), 80, 0.2
    draws = (factor_data(rng, 120, np.linspace(0.3, 1.3, 30)) for _ in range(trials))
    counts = np.array([rm.find_spikes(np.corrcoef(x.T), 120, level).count for x in draws])
    assert counts.min() == 1
    assert abs(np.mean(counts > 1) - level) < 3.3 * (level * (1 - level) / trials) ** 0.5


@pytest.mark.parametrize(("samples", "dimension"), [(400, 30), (60, 150)])
def test_data_and_matrices_agree_in_any_units(samples, dimension):
    rng, units = np.random.default_rng(0), np.geomspace(1e-12, 1e12, dimension)
    loadings = rng.uniform(-1, 1, (3, dimension))
    data = factor_data(rng, samples, loadings) * units
    found = rm.find_spikes(data, level=0.001)
    error = (2 / samples) ** 0.5
    assert found.strengths == pytest.approx(np.linalg.svd(loadings)[1] ** 2, rel=4 * error)
    assert np.abs(found.column_variances / units**2 - 1).mean() < 1.2 * error
    for matrix in np.cov(data.T), np.corrcoef(data.T), np.corrcoef(data.T).astype(np.float32):
        again = rm.find_spikes(matrix, samples - 1, 0.001)
        assert again.strengths == pytest.approx(found.strengths, rel=1e-4)


def test_constant_and_repeated_columns_change_nothing():
    data = factor_data(np.random.default_rng(0), 100, np.linspace(0.3, 1.3, 20))
    plain = rm.find_spikes(data)
    found = rm.find_spikes(np.column_stack([np.full(100, 0.1), data, -2 * data[:, 0]]))
    assert found.strengths == pytest.approx(plain.strengths)
    variances = plain.column_variances
    assert found.column_variances == pytest.approx([0, *variances, 4 * variances[0]])


def test_a_given_population_keeps_the_units():
    data = np.random.default_rng(0).standard_normal((200, 40)) * np.sqrt([9] + [1] * 39)
    found = rm.find_spikes(data, level=0.001, population=1)
    same = rm.find_spikes(np.linalg.eigvalsh(np.cov(data.T)), 199, 0.001, population=1)
    assert found.eigenvalues == pytest.approx(same.eigenvalues)
    assert (found.count, rm.find_spikes(data, level=0.001).count) == (1, 0)


def test_refusals_say_what_to_do():
    data = np.random.default_rng(0).standard_normal((300, 40)).cumsum(axis=1)
    with pytest.raises(rm.InputError, match="estimate_population"):
        rm.find_spikes(data)
    with pytest.raises(rm.InputError, match="Pass samples="):
        rm.find_spikes(np.corrcoef(data.T))
    with pytest.raises(rm.InputError, match="single row or column"):
        rm.find_spikes(data[:, :1])
    with pytest.raises(rm.InputError, match="pearsonr"):
        rm.find_spikes(data[:, :2])
    with pytest.raises(rm.InputError, match="transpose"):
        rm.find_spikes(data.T, 300)
    with pytest.raises(rm.InputError, match="not negative"):
        rm.find_spikes([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], 50)
