"""Section 4.1 and Exercise 4 (c): the top eigenvalue of a Wishart matrix, and Johnstone's rule."""

import matplotlib.pyplot as plt
import numpy as np
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    W, trials = rm.Wishart("W", 1), int(1000 * scale)
    print("Tracy–Widom, below 0, 1 and 2:", rm.TracyWidom(1).cdf([0, 1, 2]).round(3))
    for ax, n in zip(panels("largest_eigenvalue", 1, 4), [1, 10, 50, 100], strict=True):
        top = rm.largest_eigenvalue(W, n=n, trials=trials, rng=n)
        histogram(ax, top, f"p = n = {n}", bins=25)
        if n > 1:  # the rule divides by √(n − 1)
            x = np.linspace(top.min(), top.max(), 200)
            ax.plot(x, rm.largest_eigenvalue_law(W, n).pdf(x), color="black", lw=1)
            total = np.sqrt(n - 1) + np.sqrt(n)
            spread = total / n * (1 / np.sqrt(n - 1) + 1 / np.sqrt(n)) ** (1 / 3)
            marks = total**2 / n + spread * np.arange(3)
            ax.vlines(marks, 0, ax.get_ylim()[1], color="tab:green", lw=1, ls=":")
            print(f"n = {n}, below μ, μ + σ and μ + 2σ:", (top[:, None] < marks).mean(axis=0))

    # The ε-net argument finds the order of the norm, but starts far to its right.
    print(rm.operator_norm_tail(25, 25).compare([9, 10, 11, 50, 55], trials=trials, rng=0))


if __name__ == "__main__":
    main()
    plt.show()
