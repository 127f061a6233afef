"""How often `find_spikes` reports too many signals: ``python -m benchmarks.false_alarms``."""

import sys

import numpy as np

import symrm as rm

LEVELS = (0.01, 0.05, 0.2)

# Dimension, samples, eigenvalues of the noise, signals, field.
CASES = [
    (10, 30, [1], [], "real"),
    (50, 200, [1], [], "real"),
    (200, 50, [1], [], "real"),
    (100, 100, [1], [], "real"),
    (50, 100, [1], [], "complex"),
    (50, 200, [1], [20, 8, 4], "real"),
    (200, 50, [1], [40, 15], "real"),
    (100, 500, [3, 15], [], "real"),
    (60, 1200, [3, 15], [], "real"),
    (120, 60, [1, 2, 4], [], "real"),
    (100, 300, [3, 15], [60], "real"),
]


# Dimension, samples, and the relative deviation of noise eigenvalues that are taken to be equal.
UNEVEN = [(100, 400, deviation) for deviation in (0.05, 0.1, 0.15, 0.2, 0.25)]


def rates(dimension, samples, noise, signals, field, trials, *, known=True):
    """Return the share of trials with a false alarm at each level, and the share refused."""
    rng = np.random.default_rng(0)
    spectrum = np.resize(np.array(noise, float), dimension)
    spectrum[: len(signals)] = signals
    alarms, refused = np.zeros(len(LEVELS)), 0
    for _ in range(trials):
        data = rng.standard_normal((samples, dimension))
        if field == "complex":
            data = (data + 1j * rng.standard_normal(data.shape)) / 2**0.5
        values = np.linalg.svdvals(data * spectrum**0.5) ** 2 / samples
        options = {"population": noise if known else None, "dimension": dimension, "field": field}
        try:
            counts = [rm.find_spikes(values, samples, x, **options).count for x in LEVELS]
            alarms += np.array(counts) > len(signals)
        except rm.InputError:
            refused += 1
    return *(alarms / trials), refused / trials


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1500
    print("dimension | samples | noise | signals | field |", *LEVELS, "refused")
    for case in CASES:
        print(*case, *(f"{rate:.3f}" for rate in rates(*case, trials)), sep=" | ", flush=True)
    print("dimension | samples | deviation of the noise |", *LEVELS, "refused")
    for dimension, samples, deviation in UNEVEN:
        noise = 1 + deviation * 3**0.5 * np.linspace(-1, 1, dimension)
        found = rates(dimension, samples, noise, [], "real", trials, known=False)
        print(dimension, samples, deviation, *(f"{x:.3f}" for x in found), sep=" | ", flush=True)
