import numpy as np
import pytest
from matplotlib.figure import Figure

import symrm as rm
from benchmarks.estimators import least_error, noisy_signal


def excess(signal, noisy):
    return np.sum((rm.denoise(noisy) - signal) ** 2) / least_error(signal, noisy) - 1


@pytest.mark.parametrize(
    "kind", ["white", "rows 1 : 3 : 10", "columns 1 : 3 : 10", "log-normal rows"]
)
def test_within_two_percent_of_the_best_shrinkage(kind):
    assert excess(*noisy_signal(kind, 0, (300, 600))) < 0.02


@pytest.mark.parametrize("variances", [[1, 1], [1, 1, 1], [1, 3, 10] * 3, [1, 3, 10] * 7])
def test_few_columns(variances):
    rng, direction = np.random.default_rng(0), np.resize([1, -2, 1.5, 1], len(variances))
    signal = np.outer(rng.standard_normal(400), direction) * np.mean(variances) ** 0.5
    assert excess(signal, signal + rng.standard_normal(signal.shape) * np.sqrt(variances)) < 0.02


def test_slightly_uneven_rows_and_columns_are_levelled():
    rng, signal = np.random.default_rng(0), noisy_signal("white", 0, (150, 100))[0]
    rows, columns = (np.exp(0.4 * rng.standard_normal(size) - 0.16) for size in signal.shape)
    noise = rng.standard_normal(signal.shape) * np.outer(rows, columns) / 150**0.5
    assert excess(signal, signal + noise) < 0.02


def test_one_column_is_refused():
    with pytest.raises(rm.InputError, match="single column"):
        rm.denoise([[1], [2], [4]])


def test_white_noise_gives_gavish_and_donohos_values():
    noisy = noisy_signal("white", 0, (200, 400))[1]
    before, after = (np.linalg.svd(m, compute_uv=False)[:3] for m in (noisy, rm.denoise(noisy)))
    assert after == pytest.approx(np.sqrt((before**2 - 1.5) ** 2 - 2) / before, rel=0.01)


@pytest.mark.parametrize("values", [np.full(15, 3.0), np.linspace(0.5, 5, 30), [1e5, 100, 2]])
def test_signals_on_the_diagonal_are_not_uneven_noise(values):
    signal = np.zeros((200, 400))
    signal[np.diag_indices(len(values))] = values
    noise = np.random.default_rng(0).standard_normal(signal.shape) / 20
    assert excess(signal, signal + noise) < 0.03


@pytest.mark.parametrize(("shape", "share"), [((200, 400), 0.005), ((150, 100), 0.02)])
def test_correlated_noise_is_not_signal(shape, share):
    noise = np.random.default_rng(0).standard_normal(shape)
    for row in range(1, shape[0]):
        noise[row] += 0.7 * noise[row - 1]
    assert np.sum(rm.denoise(noise) ** 2) < share * np.sum(noise**2)


def test_scales_types_and_odd_columns():
    noisy = noisy_signal("rows 1 : 3 : 10", 0, (40, 60))[1]
    expected = rm.denoise(noisy)
    for factor in 1e-12, 1e12:
        assert rm.denoise(noisy.T * factor).T / factor == pytest.approx(expected, abs=1e-9)
    assert rm.denoise(noisy.astype(np.float32)) == pytest.approx(expected, abs=1e-4)
    padded = rm.denoise(np.column_stack([noisy, noisy[:, 0], np.zeros(40)]))
    assert np.linalg.norm(padded[:, :60] - expected) < 0.2 * np.linalg.norm(expected)
    assert padded[:, -1] == pytest.approx(np.zeros(40))


@pytest.mark.parametrize("matrix", [np.outer([1, 2, 3], [1, 5]), np.zeros((4, 6)), np.ones((9, 9))])
def test_a_matrix_without_noise_is_kept(matrix):
    assert rm.denoise(matrix) == pytest.approx(matrix)


def test_the_picture_marks_the_signals():
    noisy = noisy_signal("white", 0, (40, 80))[1]
    _, before, after = rm.plot_denoising(noisy, Figure().subplots()).get_lines()
    for line, matrix in (before, noisy), (after, rm.denoise(noisy)):
        assert line.get_xdata()[-1] == pytest.approx(np.linalg.norm(matrix, 2) ** 2 / 80)
