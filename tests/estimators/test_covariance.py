import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal
from sklearn.covariance import LedoitWolf
from sklearn.utils.estimator_checks import check_estimator

import symrm as rm
from benchmarks.estimators import against_linear, gaussian, least_loss, real_data, three_atoms
from symrm.estimators import NonlinearShrinkage


@pytest.mark.parametrize("samples", [100, 201, 400])
def test_the_loss_is_near_the_least(samples):
    # The excess falls as 1/dimension, and QuEST's is 0.009 at 500.
    population = three_atoms(200)
    data = gaussian(population, samples, 0)
    cleaned, sample = rm.clean_covariance(data), np.cov(data.T)
    assert np.sum((cleaned - np.diag(population)) ** 2) < 1.0225 * least_loss(data, population)
    assert cleaned @ sample == pytest.approx(sample @ cleaned, abs=1e-9)


@pytest.mark.parametrize("data", [pytest.param(data, id=name) for name, data in real_data()])
def test_real_data_fare_as_under_linear_shrinkage(data):
    assert against_linear(data, 40, seed=0, draws=3) < 1.1


def test_heavy_tails_make_no_spikes():
    rng = np.random.default_rng(0)
    data = rng.standard_normal((120, 60)) * np.sqrt(2 / rng.chisquare(4, (120, 1)))
    ours, linear = rm.clean_covariance(data), LedoitWolf().fit(data).covariance_
    assert np.sum((ours - np.eye(60)) ** 2) < 1.1 * np.sum((linear - np.eye(60)) ** 2)


def test_repeated_rows_are_no_new_samples():
    data = gaussian(np.linspace(1, 3, 50), 30, 0)
    twice = rm.clean_covariance(np.vstack([data, data]))
    assert np.linalg.eigvalsh(twice)[0] > 1


def test_small_variances_survive_beside_a_huge_one():
    variances = np.geomspace(1e-6, 1e4, 8)
    cleaned = rm.clean_covariance(gaussian(variances, 500, 0))
    assert np.linalg.eigvalsh(cleaned) == pytest.approx(variances, rel=0.35, abs=0)


@pytest.mark.parametrize("shape", [(3, 2), (3, 7), (13, 12), (12, 12), (10, 30), (20, 1)])
def test_any_shape_and_scale(shape):
    data = np.random.default_rng(0).integers(0, 50, shape)
    expected = rm.clean_covariance(data)
    assert np.linalg.eigvalsh(expected)[0] > 0
    for factor in 1e-12, 1e12:
        assert rm.clean_covariance(data * factor) / factor**2 == pytest.approx(expected, abs=1e-4)


def test_data_as_people_have_them():
    data = np.random.default_rng(0).integers(0, 50, (6, 4))
    expected = rm.clean_covariance(data)
    for given in data.tolist(), data.astype(np.float32), pd.DataFrame(data), data + 1e6:
        assert rm.clean_covariance(given) == pytest.approx(expected, abs=1e-4)


def test_rare_counts_get_a_variance_before_they_are_seen():
    rates = 0.3 / np.arange(1, 201)
    data = np.random.default_rng(0).poisson(rates, (60, 200))
    unseen, singles = ~data.any(axis=0), np.sum(data.sum(axis=0) == 1)
    found = rm.clean_covariance(data).diagonal()[unseen].sum()
    assert found == pytest.approx(rates[unseen].sum(), rel=3 / singles**0.5)


@pytest.mark.parametrize("samples", [15, 200])
def test_constant_and_repeated_columns(samples):
    data = gaussian(np.linspace(1, 3, 20), samples, 0)
    data = np.column_stack([data, data[:, :3], np.full(samples, 0.1)])
    cleaned = rm.clean_covariance(data)
    assert np.linalg.eigvalsh(cleaned)[0] > 0
    assert not cleaned[-1, :-1].any()
    assert cleaned[-1, -1] < cleaned.diagonal()[:-1].min()
    assert cleaned[0, 0] == pytest.approx(cleaned[20, 20])
    assert cleaned[0, 20] > (0.95 * cleaned[0, 0] if samples == 200 else 0)


@pytest.mark.parametrize(
    "call", [rm.clean_covariance, rm.denoise, rm.find_spikes, NonlinearShrinkage().fit]
)
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([[1, 2], [3, np.nan], [5, 7]], "NaN"),
        (pd.DataFrame({"a": [1, None, 3], "b": [1, 2, 4]}, dtype="Int64"), "NaN"),
        (np.ma.masked_equal([[1, 2], [3, 4], [5, 7]], 4), "masked"),
        ([[1, 2, 3], [4, 5, 7]], "at least 3 rows"),
    ],
)
def test_bad_input(call, data, cause):
    with pytest.raises(rm.InputError, match=cause):
        call(data)


@pytest.mark.filterwarnings("ignore:Skipping check")
def test_scikit_learns_checks():
    check_estimator(NonlinearShrinkage())


@pytest.mark.parametrize("samples", [60, 200])
def test_the_precision_and_the_score(samples):
    population = three_atoms(100)
    losses, test = np.zeros(2), gaussian(population, 20, 3)
    for seed in range(3):
        fitted = NonlinearShrinkage().fit(train := gaussian(population, samples, seed))
        estimates = fitted.precision_, np.linalg.inv(fitted.covariance_)
        losses += [np.sum((matrix - np.diag(1 / population)) ** 2) for matrix in estimates]
    assert losses[0] < 0.9 * losses[1]
    assert fitted.covariance_ == pytest.approx(rm.clean_covariance(train))
    normal = multivariate_normal(train.mean(axis=0), fitted.covariance_)
    assert fitted.score(test) == pytest.approx(normal.logpdf(test).mean())


def test_a_known_mean_is_not_subtracted():
    data = gaussian(np.ones(5), 400, 0) + 3
    fitted = NonlinearShrinkage(assume_centered=True).fit(data)
    assert fitted.covariance_ == pytest.approx(np.eye(5) + 9, rel=0.1)


def test_scikit_learn_is_optional(monkeypatch):
    monkeypatch.setattr(rm, "estimators", rm.estimators)  # the import below replaces it
    for name in list(sys.modules):
        if name.startswith("sklearn"):
            monkeypatch.setitem(sys.modules, name, None)
        elif name.startswith("symrm.estimators"):
            monkeypatch.delitem(sys.modules, name)
    package = importlib.import_module("symrm.estimators")
    assert "clean_covariance" in dir(rm)
    assert package.clean_covariance([[1, 2], [3, 5], [4, 4]]).shape == (2, 2)
    with pytest.raises(ImportError, match="pip install -U scikit-learn"):
        _ = package.NonlinearShrinkage


def test_the_picture_has_the_cleaned_eigenvalues():
    data = gaussian(np.geomspace(1, 1000, 30), 60, 0)
    ax = rm.plot_cleaning(data, Figure().subplots())
    counts, bins, _ = ax.patches[-1].get_data()
    assert (counts == np.histogram(np.linalg.eigvalsh(rm.clean_covariance(data)), bins)[0]).all()
