"""Introduction, Exercises 5 and 17: what a sample shows of a population with two variances."""

import matplotlib.pyplot as plt
import numpy as np
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    def show(ax, population, p, n, bins=50):
        covariance = rm.Invariant("Sigma", rm.Discrete(population)) * rm.Wishart("W", p / n)
        values = rm.eigenvalues(covariance, n=max(2, int(p * scale)), rng=0)
        histogram(ax, values, f"p = {p}, n = {n:,}", rm.SampleCovariance(population, p / n), bins)

    first, *axes = panels("two_regimes", 2, 4)
    rm.Discrete([1, 2]).plot(first, color="black")
    first.set(xlim=(0, 3), xlabel="", ylabel="")
    first.set_title("the population", fontsize=10)
    classical = [(100, n) for n in (100, 1000, 10_000, 100_000)]
    modern = [(p, p) for p in (100, 500, 2000)]
    for ax, (p, n) in zip(axes, modern + classical, strict=True):
        show(ax, [1, 2], p, n)

    *axes, last = panels("two_variances", 2, 3)
    sizes = [(100, 400), (100, 4000), (100, 40_000), (500, 2000), (1000, 4000)]
    for ax, (p, n) in zip(axes, sizes, strict=True):
        show(ax, [1, 2], p, n, bins=np.linspace(0, 4, 41))

    # Exercise 17 smooths the density by a small imaginary part; the law needs none.
    show(last, [3, 15], 500, 2500)
    law, x = rm.SampleCovariance([3, 15], 1 / 5), np.linspace(0.5, 28, 300)
    last.plot(x, law.stieltjes(x + 0.01j).imag / np.pi, ":", color="tab:red")
    last.set_title("variances 3 and 15, p = 500", fontsize=10)
    print("Equation:", law.equation())
    print("Support:", [(float(left), float(right)) for left, right in law.support()])


if __name__ == "__main__":
    main()
    plt.show()
