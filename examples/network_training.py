"""Exercise 24: stochastic and full gradient descent on fifteen points, for eight widths.

Without a bias, a network of sines is an odd function, and one of ReLUs is linear on each side of
0, whatever its width. A run ends when the loss is below 0.01 or has stopped falling, or after
600,000 steps, which leaves the ReLU network of width 30 at 0.03. The script takes some minutes.
"""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import panels

import symrm as rm


def target(x):
    return np.sqrt(abs(x)) + np.sin(10 * x)


def train(network, x, batch, scale):
    y, lowest, taken = target(x), np.inf, 0
    for count in range(int(60 * scale)):
        kernel = network.kernel(x)  # it sets the largest stable step, and moves in training
        step = min(0.01, 1 / (1 + (kernel.max() if batch else np.linalg.norm(kernel, 2))))
        steps = int(10_000 * scale**2)
        run = network.train(x, y, step=step, steps=steps, batch=batch, target_loss=0.01, rng=count)
        network, before, lowest = run.network, lowest, run.losses.min()
        taken += run.steps[-1]
        if lowest <= 0.01 or lowest > (0.995 if network.width > 15 else 0.9) * before:
            break
    print(f"{network}: loss {run.losses[-1]:.4f} after {taken:,} steps")
    return network


def show(name, activation, batch, scale=1):
    x, grid = np.random.default_rng(0).uniform(-1, 1, 15), np.linspace(-1, 1, 2000)
    axes = panels(f"training_{name}", 2, 4, 2)
    for ax, width in zip(axes, [1, 2, 5, 10, 15, 30, 100, 500], strict=True):
        for bias, label in [(1, "with bias"), (0, "without bias")]:
            print(label, end=" ")
            start = rm.Network(
                activation, 1, width, bias=bias, parametrization="standard", rng=width
            )
            ax.plot(grid, train(start, x, batch, scale)(grid), lw=1, label=label)
        ax.plot(grid, target(grid), "k:", x, target(x), "k.", lw=1)
        ax.set_ylim(-2, 3)
        ax.set_title(f"width {width}", fontsize=10)
    axes[0].legend()


def main(scale=1):
    show("sine", sympy.sin(8 * sympy.Symbol("t")), 1, scale)
    show("relu", "relu", None, scale)  # single samples are too noisy for the middle widths


if __name__ == "__main__":
    main()
    plt.show()
