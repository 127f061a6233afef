"""Section 8.1, Examples 8.1 and 8.3: where gradient descent ends, and when to stop it."""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import panels

import symrm as rm


def main(scale=1):
    eta, lam, a, b, k = sympy.symbols("eta lambda a b k", positive=True)
    x, y = [[0, 1]], [1]
    for ridge in (0, lam):
        path = rm.gradient_descent(x, y, eta, ridge=ridge, start=[a, b])
        print(f"Ridge {ridge}: {list(path.iterate(k))} → {list(path.limit)}")
        print("  for steps in", path.stable_steps)

    left, right = panels("early_stopping", 1, 2, 3)
    for ridge in (0, 0.1, 0.5):
        path = rm.gradient_descent(x, y, 0.25, ridge=ridge, start=[2, 3])
        left.plot(*path.iterate(range(100)).T, ".-", label=f"ridge {ridge}")
    left.set(xlabel="θ₁", ylabel="θ₂")
    left.legend()

    risk = rm.gradient_flow_risk(0.75, np.geomspace(0.01, 300, 200), noise=0.5)
    risk.plot(right, samples=max(10, int(300 * scale)), rng=0)
    right.axvline(rm.optimal_stopping_time(0.75, noise=0.5), color="black", lw=1)


if __name__ == "__main__":
    main()
    plt.show()
