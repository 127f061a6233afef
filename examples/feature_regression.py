"""Exercise 18: eleven points fitted by random features, wildly at eleven and calmly after."""

import matplotlib.pyplot as plt
import numpy as np
from figures import panels

import symrm as rm


def main(scale=1):
    x = np.arange(-5, 6)
    y = [-3, -3, -4, 1, -0.2, 0.1, 2, 1.8, 1.9, -0.2, 2]  # the data of the exercise
    grid = np.linspace(-5, 5, 101)
    widths = [5, 10, 11, 30, 300, 1000]
    for ax, width in zip(panels("feature_regression", 2, 3), widths, strict=True):
        for activation in ("relu", "sin"):
            network = rm.Network(activation, 1, max(2, int(width * scale)), bias=1, rng=width)
            ax.plot(grid, network.fit_output(x, y)(grid), label=activation)
        ax.plot(x, y, "k.")
        ax.set_ylim(-8, 8)
        ax.set_title(f"{width} features", fontsize=10)
    ax.legend()


if __name__ == "__main__":
    main()
    plt.show()
