"""Exercise 10: the chance of a six in at least 70% of the throws, and three bounds on it."""

import matplotlib.pyplot as plt
import numpy as np
from figures import panels

import symrm as rm


def main(scale=1):
    for bound in rm.binomial_tail(rm.n, 1 / 6).bounds:
        print(f"{bound.name} for n throws:", bound(7 * rm.n / 10))

    for ax, throws in zip(panels("dice", 1, 4, 3), [1, 5, 25, 100], strict=True):
        sixes = rm.binomial_tail(throws, 1 / 6)
        print(f"\n{throws} throws:", sixes.compare(7 * throws / 10, trials=1000, rng=0))
        thresholds = np.linspace(0.2, 0.7, max(3, int(51 * scale))) * throws
        sixes.compare(thresholds, trials=1000, rng=0).plot(ax)
        ax.set_title(f"n = {throws}", fontsize=10)
        ax.get_legend().set_visible(throws == 100)


if __name__ == "__main__":
    main()
    plt.show()
