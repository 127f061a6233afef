"""Theorem 4.2 and Exercise 6 (a–c): the Marchenko–Pastur law on both sides of ratio 1."""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    p = int(1000 * scale)
    for ax, ratio in zip(panels("marchenko_pastur", 1, 5), [1 / 4, 1 / 2, 1, 2, 4], strict=True):
        values = rm.eigenvalues(rm.Wishart("W", ratio), n=p, rng=0)
        histogram(ax, values, f"γ = {ratio}", rm.MarchenkoPastur(ratio))

    law = rm.MarchenkoPastur(sympy.Symbol("gamma", positive=True))
    print(rm.derive(rm.Wishart("W", law.ratio), method="leave-one-out"))
    print("Equation:", law.equation())
    print("Support:", law.support(), "Atoms:", law.atoms())

    # XXᵀ and XᵀX share their non-zero eigenvalues, which ties γ to 1/γ.
    x = np.array([2, 4, 6])
    print(rm.MarchenkoPastur(4).pdf(x), "=", rm.MarchenkoPastur(1 / 4, variance=4).pdf(x) / 4)


if __name__ == "__main__":
    main()
    plt.show()
