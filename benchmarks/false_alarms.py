"""How often `find_spikes` reports too many signals: ``python -m benchmarks.false_alarms``."""

import sys

import numpy as np

import symrm as rm

LEVELS = (0.01, 0.05, 0.2)

# Dimension, samples, the `population` that is passed, signals, field.
CASES = [
    (10, 30, None, [], "real"),
    (50, 200, None, [], "real"),
    (200, 50, None, [], "real"),
    (100, 100, None, [], "real"),
    (50, 100, None, [], "complex"),
    (50, 200, None, [20, 8, 4], "real"),
    (200, 50, None, [40, 15], "real"),
    (50, 200, 1, [], "real"),
    (100, 500, [3, 15], [], "real"),
    (60, 1200, [3, 15], [], "real"),
    (120, 60, [1, 2, 4], [], "real"),
    (100, 300, [3, 15], [60], "real"),
]

# Dimension, samples, and the relative deviation of noise eigenvalues that are taken to be equal.
UNEVEN = [(p, 4 * p, deviation) for p in (30, 100) for deviation in (0.05, 0.1, 0.15, 0.2)]

# Dimension, samples, and one weak signal in white noise.
WEAK = [(30, 120, 2), (30, 120, 2.5), (100, 400, 1.8), (100, 400, 2.1)]

# Dimension, samples, the number of factors, and the range of their loadings in noise of variance 1.
FACTORS = [
    (10, 100, 1, 0.3, 1.3),
    (50, 200, 0, 0, 0),
    (50, 200, 1, 0.3, 1.3),
    (200, 50, 1, 0.3, 1.3),
    (100, 100, 3, -1.3, 1.3),
]


def rates(spectrum, samples, trials, **options):
    """Return the `shares` for Gaussian data whose population has this spectrum."""

    def draw(rng):
        data = rng.standard_normal((samples, len(spectrum)))
        if options.get("field") == "complex":
            data = (data + 1j * rng.standard_normal(data.shape)) / 2**0.5
        return np.linalg.svdvals(data * spectrum**0.5) ** 2 / samples

    return shares(draw, samples, trials, dimension=len(spectrum), **options)


def factor_rates(dimension, samples, count, low, high, trials):
    """Return the `shares` for the correlation matrix of a factor model."""

    def draw(rng):
        signal = rng.standard_normal((samples, count)) @ rng.uniform(low, high, (count, dimension))
        return np.corrcoef((signal + rng.standard_normal(signal.shape)).T)

    return shares(draw, samples - 1, trials, expected=count)


def shares(draw, samples, trials, *, expected=0, **options):
    """Return the share of trials with more than `expected` at each level, and the share refused."""
    rng = np.random.default_rng(0)
    alarms, refused = np.zeros(len(LEVELS)), 0
    for _ in range(trials):
        values = draw(rng)
        try:
            for index, level in reversed([*enumerate(LEVELS)]):
                found = rm.find_spikes(values, samples, level, **options)
                if found.count <= expected:
                    break
                alarms[index] += 1
        except rm.InputError:
            refused += 1
    return *(alarms / trials), refused / trials


def show(case, found):
    print(*case, *(f"{share:.3f}" for share in found), sep=" | ", flush=True)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1500
    print("dimension | samples | population | signals | field |", *LEVELS, "refused")
    for case in CASES:
        dimension, samples, noise, signals, field = case
        spectrum = np.resize(np.array(noise or 1, float), dimension)
        spectrum[: len(signals)] = signals
        options = {"expected": len(signals), "population": noise, "field": field}
        show(case, rates(spectrum, samples, trials, **options))
    print("dimension | samples | deviation of the noise |", *LEVELS, "refused")
    for dimension, samples, deviation in UNEVEN:
        spectrum = 1 + deviation * 3**0.5 * np.linspace(-1, 1, dimension)
        show((dimension, samples, deviation), rates(spectrum, samples, trials))
    print("dimension | samples | signal | found at level 0.05: by default | with population=1")
    for dimension, samples, signal in WEAK:
        spectrum = np.append(signal, np.ones(dimension - 1))
        found = [rates(spectrum, samples, trials // 3, population=x)[1] for x in (None, 1)]
        show((dimension, samples, signal), found)
    print("dimension | samples | factors | loadings from | to |", *LEVELS, "refused")
    for case in FACTORS:
        show(case, factor_rates(*case, trials // 2))
