"""Exercises 2 and 4 (a, b): Gaussian moments, and three norms of a Gaussian vector."""

import math

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    mu, sigma, k = sympy.symbols("mu sigma k", positive=True)
    print("Moments:", [rm.gaussian_moment(order, mu, sigma**2) for order in range(5)])
    print("Of order k, at mean 0:", rm.gaussian_moment(k, 0, sigma**2))
    print("E|t| =", rm.gaussian_moment(1, absolute=True))

    rng = np.random.default_rng(0)
    cases = [(norm, p) for norm in (1, 2) for p in (1, 100, 10_000)]
    cases += [(math.inf, p) for p in (1, 10, 10_000, 100_000)]
    for ax, (norm, p) in zip(panels("norms", 2, 5, 2), cases, strict=True):
        values = [np.linalg.norm(rng.standard_normal(p), norm) for _ in range(int(1000 * scale))]
        histogram(ax, values, f"{norm}-norm, p = {p:,}", bins=25)
        ax.axvline(float(rm.expected_norm(p, norm)), color="black", lw=1)
        if norm == math.inf:
            thresholds = np.median(values) * np.array([1.05, 1.1, 1.2])
            (bound,) = (tail := rm.maximum_tail(p)).bounds
            seen = np.mean(values > thresholds[:, None], axis=1).round(3)
            print(f"p = {p}, at 5%, 10% and 20% above the median: seen {seen}")
            print("  exact", tail.sf(thresholds).round(3), "bound", bound(thresholds).round(3))


if __name__ == "__main__":
    main()
    plt.show()
