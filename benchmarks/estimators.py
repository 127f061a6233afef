"""The estimators beside their peers: ``python -m benchmarks.estimators`` has accuracy and time."""

import sys
import time
from functools import partial

import numpy as np

import symrm as rm
from benchmarks.job import Job


def three_atoms(p):
    return np.repeat([1.0, 3, 10], [p // 5, 2 * p // 5, 2 * p // 5])


# The population, the samples, and the error and the loss of QuEST (R's nlshrink) on the seeds 0–3.
POPULATIONS = {
    "1, 3, 10": (three_atoms(500), 1000, 0.069, 1.009),
    "1, 3, 10, wide": (three_atoms(1000), 500, 0.233, 1.008),
    "even on [1, 10]": (np.linspace(1, 10, 500), 1000, 0.017, 1.005),
    "1/i": (1 / np.arange(1, 501), 1000, 0.033, 1.108),
    "1, with spikes 3, 6, 20": (np.append(np.ones(397), [3, 6, 20]), 600, None, None),
    "1/i², square": (1 / np.arange(1, 301) ** 2, 301, None, None),
    "exp(−i/40), wide": (np.exp(-np.arange(600) / 40), 150, None, None),
    "1 and even on [4, 8]": (np.append(np.ones(150), np.linspace(4, 8, 150)), 900, None, None),
}
SIGNAL = np.array([5, 3, 2, 1.5, 1])
NOISES = [
    "white",
    "rows 1 : 3 : 10",
    "columns 1 : 3 : 10",
    "log-normal rows",
    "correlated rows",
    "AR(0.7) rows",
]
SMALL_SHAPES = [(150, 100), (60, 40)]


def gaussian(population, samples, seed):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((samples, population.size)) * np.sqrt(population)


def population_error(law, population):
    """Return the mean distance between the sorted eigenvalues, over the mean eigenvalue."""
    found = law.ppf((np.arange(population.size) + 0.5) / population.size)
    return np.abs(found - np.sort(population)).mean() / population.mean()


def least_loss(data, population):
    """Return the least squared Frobenius loss of a matrix with the sample's eigenvectors."""
    vectors = np.linalg.eigh(np.cov(data.T))[1]
    best, zeros = population @ vectors**2, max(population.size - len(data) + 1, 0)
    best[:zeros] = best[:zeros].mean() if zeros else 0
    return population @ population - best @ best


def noisy_signal(kind, seed, shape=(500, 1000)):
    """Return a signal of rank 5, and it plus noise whose mean variance is one over the columns."""
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.standard_normal((size, SIGNAL.size)))[0] for size in shape)
    variances = {
        "white": np.ones((1, 1)),
        "rows 1 : 3 : 10": np.resize([1.0, 3, 10], (shape[0], 1)),
        "columns 1 : 3 : 10": np.resize([1.0, 3, 10], (1, shape[1])),
        "log-normal rows": np.exp(rng.standard_normal((shape[0], 1))),
        "correlated rows": np.resize([1.0, 3, 10], (shape[0], 1)),
        "AR(0.7) rows": np.ones((1, 1)),
    }[kind]
    noise = rng.standard_normal(shape) * np.sqrt(variances / variances.mean() / shape[1])
    if kind == "correlated rows":
        noise = np.linalg.qr(rng.standard_normal((shape[0], shape[0])))[0] @ noise
    if kind == "AR(0.7) rows":
        for row in range(1, shape[0]):
            noise[row] = 0.7 * noise[row - 1] + 0.51**0.5 * noise[row]
    signal = left * SIGNAL @ right.T
    return signal, signal + noise


def least_error(signal, noisy):
    """Return the least squared error of a matrix with the noisy one's singular vectors."""
    left, _, right = np.linalg.svd(noisy, full_matrices=False)
    return np.sum(signal**2) - np.sum(np.sum(left.T @ signal * right, axis=1) ** 2)


def cleaners():
    from nonlinshrink import shrink_cov
    from sklearn.covariance import ledoit_wolf

    return rm.clean_covariance, shrink_cov, lambda data: ledoit_wolf(data)[0]


def denoisers():
    from screenot.ScreeNOT import adaptiveHardThresholding

    return rm.denoise, lambda matrix: adaptiveHardThresholding(matrix, 20)[0]


def scored(method, inputs, score):
    """Return the mean score and the least time as a cell of a table."""
    scores, times = [], []
    for index, given in enumerate(inputs):
        start = time.process_time()
        try:
            found = method(given)
        except (AssertionError, ValueError):
            return "raises"
        times.append(time.process_time() - start)
        scores.append(score(found, index))
    return f"{np.mean(scores):.4f} in {min(times) * 1000:.0f} ms"


def show(*cells):
    print("|", " | ".join("" if cell is None else str(cell) for cell in cells), "|", flush=True)


def covariance_row(population, samples, quest_error, quest_loss, seeds):
    draws = [gaussian(population, samples, seed) for seed in seeds]
    spectra = [np.linalg.eigvalsh(np.cov(data.T)) for data in draws]
    least = [least_loss(data, population) for data in draws]
    error = scored(
        partial(rm.estimate_population, samples=samples - 1),
        spectra,
        lambda law, _: population_error(law, population),
    )
    losses = [
        scored(method, draws, lambda c, k: np.sum((c - np.diag(population)) ** 2) / least[k])
        for method in cleaners()
    ]
    return f"{population.size}, {samples}", error, quest_error, losses[0], quest_loss, *losses[1:]


def denoising_row(kind, seeds):
    signals, matrices = zip(*(noisy_signal(kind, seed) for seed in seeds), strict=True)
    least = list(map(least_error, signals, matrices))
    return [
        scored(method, matrices, lambda found, k: np.sum((found - signals[k]) ** 2) / least[k])
        for method in denoisers()
    ] + [f"{small_error(kind, shape, seeds[0]):.3f}" for shape in SMALL_SHAPES]


def small_error(kind, shape, first, draws=40):
    """Return the mean squared error of `denoise` over the mean of the least."""
    pairs = [noisy_signal(kind, seed, shape) for seed in range(first, first + draws)]
    errors = sum(np.sum((rm.denoise(noisy) - signal) ** 2) for signal, noisy in pairs)
    return errors / sum(least_error(*pair) for pair in pairs)


def against_linear(data, rows, seed, draws=30):
    """Return our loss over that of `LedoitWolf` on subsamples; the whole data give the truth."""
    from sklearn.covariance import ledoit_wolf

    rng, truth, losses = np.random.default_rng(seed), np.cov(data.T), np.zeros(2)
    for _ in range(draws):
        part = rng.permutation(data)[:rows]
        losses += [
            np.sum((c - truth) ** 2) for c in (rm.clean_covariance(part), ledoit_wolf(part)[0])
        ]
    return losses[0] / losses[1]


def real_data():
    from sklearn import datasets

    for name in "iris", "wine", "diabetes", "breast_cancer", "digits":
        data = getattr(datasets, f"load_{name}")().data
        yield name, data
        if name != "diabetes":  # which comes standardised
            yield f"{name}, standardised", data / np.where(data.std(axis=0), data.std(axis=0), 1)


def our_population():
    values = np.linalg.eigvalsh(np.cov(gaussian(three_atoms(500), 1000, 0).T))
    return partial(rm.estimate_population, values, 999)


def simulation():
    def run():
        matrix = np.random.default_rng(0).standard_normal((2000, 2000))
        return np.linalg.eigvalsh(matrix + matrix.T)

    return run


def rebuilt_covariance(data):
    values, vectors = np.linalg.eigh(np.cov(data.T))
    return vectors * values @ vectors.T


def cleaning(method, dimension, samples):
    return partial(method(), gaussian(three_atoms(dimension), samples, 0))


def denoising(index):
    return partial(denoisers()[index], noisy_signal("rows 1 : 3 : 10", 0)[1])


JOBS = [
    # QuEST takes 50 simulations, and the target is 100 times its speed.
    Job("Population of 500 eigenvalues", our_population, simulation, "one simulation", 2),
    *(
        Job(
            f"Cleaning {samples:,} × {dimension:,} data",
            partial(cleaning, lambda: rm.clean_covariance, dimension, samples),
            partial(cleaning, peer, dimension, samples),
            name,
            target,
        )
        for dimension, samples, peer, name, target in [
            (2000, 4000, lambda: rebuilt_covariance, "`np.cov`, `eigh` and the product", 1 / 1.3),
            (2000, 100, lambda: cleaners()[1], "nonlinshrink", None),
        ]
    ),
    Job("Denoising a 500 × 1,000 matrix", partial(denoising, 0), partial(denoising, 1), "screenot"),
]

if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 0
    seeds = range(first, first + 4)
    show("Population", "Sizes", "Error", "QuEST's", "Loss", "QuEST's", "nonlinshrink", "LedoitWolf")
    for name, row in POPULATIONS.items():
        show(name, *covariance_row(*row, seeds))
    show("Noise", "denoise", "screenot", *(f"denoise, {n} × {p}" for n, p in SMALL_SHAPES))
    for kind in NOISES:
        show(kind, *denoising_row(kind, seeds))
    show("Loss over LedoitWolf's", *(f"{rows} rows" for rows in (10, 20, 40, 100)))
    for name, data in real_data():
        show(name, *(f"{against_linear(data, rows, first):.2f}" for rows in (10, 20, 40, 100)))
