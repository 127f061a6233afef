"""The question of the Introduction: what a sample says about the true covariance and signal."""

import matplotlib.pyplot as plt
import numpy as np
from figures import panels

import symrm as rm


def main(scale=1):
    p, rng = int(500 * scale), np.random.default_rng(0)
    axes = panels("from_data", 1, 3, height=3.2)

    data = rng.standard_normal((2 * p, p)) * np.sqrt(np.resize([1, 3, 3, 10, 10], p))
    rm.estimate_population(np.linalg.eigvalsh(np.cov(data.T)), 2 * p - 1).plot(axes[0])

    rm.plot_cleaning(rng.standard_normal((2 * p, p)) / np.sqrt(np.arange(1, p + 1)), axes[1])

    signal = rng.standard_normal((p, 3)) * [0.2, 0.3, 0.6] @ rng.standard_normal((3, 2 * p))
    noise = rng.standard_normal((p, 2 * p)) * np.sqrt(np.resize([1, 3, 10], (p, 1)))
    rm.plot_denoising(signal + noise, axes[2])

    titles = "population 1, 3, 10", "cleaning, for 1/i", "denoising, for rank 3"
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontsize=10)
        ax.legend(fontsize=7, loc="upper right")


if __name__ == "__main__":
    main()
    plt.show()
