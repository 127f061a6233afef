"""Exercise 24: stochastic gradient descent on fifteen points, for eight widths.

Without a bias, a network of sines is an odd function, and one of ReLUs is linear on each side of
0, whatever its width. Each run goes on until the loss is below 0.01 or has stopped falling. The
wide ReLU networks need up to a million steps, so the script takes some minutes.
"""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import panels

import symrm as rm


def target(x):
    return np.sqrt(abs(x)) + np.sin(10 * x)


def train(network, x, steps, rounds, rng):
    step = min(0.01, 1 / network.width)  # the kernel grows with the width
    options = {"step": step, "steps": steps, "batch": 1, "target_loss": 0.01, "rng": rng}
    lowest, taken = np.inf, 0
    for _ in range(rounds):
        run = network.train(x, target(x), **options)
        network, before, lowest = run.network, lowest, run.losses.min()
        taken += run.steps[-1]
        if lowest <= 0.01 or lowest > 0.99 * before:
            break
    print(f"{network}: loss {run.losses[-1]:.4f} after {taken:,} steps")
    return network


def main(scale=1):
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(-1, 1, 15), np.linspace(-1, 1, 2000)
    steps, rounds = int(20_000 * scale**2), int(100 * scale)
    for name, activation in [("sine", sympy.sin(8 * sympy.Symbol("t"))), ("relu", "relu")]:
        axes = panels(f"training_{name}", 2, 4, 2)
        for ax, width in zip(axes, [1, 2, 5, 10, 15, 30, 100, 500], strict=True):
            for bias, label in [(1, "with bias"), (0, "without bias")]:
                network = rm.Network(
                    activation, 1, width, bias=bias, parametrization="standard", rng=rng
                )
                print(label, end=" ")
                ax.plot(grid, train(network, x, steps, rounds, rng)(grid), lw=1, label=label)
            ax.plot(grid, target(grid), "k:", x, target(x), "k.", lw=1)
            ax.set_ylim(-2, 3)
            ax.set_title(f"width {width}", fontsize=10)
        axes[0].legend()


if __name__ == "__main__":
    main()
    plt.show()
