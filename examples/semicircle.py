"""Exercises 14 and 15: Wigner's semicircle, seen in samples and derived by Schur's complement."""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    X = rm.Wigner("X")
    law = rm.law(X)
    axes = panels("semicircle", 2, 4, 1.9).reshape(2, 4)
    for column, n in zip(axes.T, [10, 100, 1000, 2000], strict=True):
        samples = rm.eigenvalues(X, n=max(10, int(n * scale)), trials=2, rng=n)
        for ax, values in zip(column, samples, strict=True):
            histogram(ax, values, f"n = {n}", law, bins=np.linspace(-2.5, 2.5, 31))
            ax.set_ylim(0, 0.7)

    print(rm.derive(X, method="schur"))
    print("Density:", law.pdf(sympy.Symbol("t", real=True)))


if __name__ == "__main__":
    main()
    plt.show()
