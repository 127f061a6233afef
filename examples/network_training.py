"""Exercise 24: stochastic gradient descent on fifteen points, for eight widths.

Without a bias, a network of sines is an odd function, and one of ReLUs is linear on each side of
0, whatever its width. Each run stops at the loss 0.01 or after 30,000 steps. The ReLU networks
are far from that loss by then; ``main(scale=10)`` allows a hundred times as many steps.
"""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import panels

import symrm as rm


def target(x):
    return np.sqrt(abs(x)) + np.sin(10 * x)


def main(scale=1):
    rng = np.random.default_rng(0)
    x, grid = rng.uniform(-1, 1, 15), np.linspace(-1, 1, 2000)
    schedule = {"step": 0.002, "steps": int(30_000 * scale**2), "batch": 1, "target_loss": 0.01}
    for name, activation in [("sine", sympy.sin(8 * sympy.Symbol("t"))), ("relu", "relu")]:
        axes = panels(f"training_{name}", 2, 4, 2)
        for ax, width in zip(axes, [1, 2, 5, 10, 15, 30, 100, 500], strict=True):
            for bias, label in [(1, "with bias"), (0, "without")]:
                network = rm.Network(
                    activation, 1, width, bias=bias, parametrization="standard", rng=rng
                )
                run = network.train(x, target(x), **schedule, rng=rng)
                ax.plot(grid, run.network(grid), lw=1, label=label)
                print(label, run)
            ax.plot(grid, target(grid), "k:", x, target(x), "k.", lw=1)
            ax.set_ylim(-2, 3)
            ax.set_title(f"width {width}", fontsize=10)
        axes[0].legend()


if __name__ == "__main__":
    main()
    plt.show()
