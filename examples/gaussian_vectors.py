"""Introduction: in high dimensions, Gaussian vectors have one length and are nearly orthogonal."""

import matplotlib.pyplot as plt
import numpy as np
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    rng = np.random.default_rng(0)

    def vectors(count, p):
        return rng.standard_normal((int(count * scale), p)) / np.sqrt(p)  # E‖x‖² = 1

    axes = panels("low_dimensions", 1, 4)
    line, plane = vectors(100_000, 1), vectors(100_000, 2)
    histogram(axes[0], line, "x, p = 1")
    histogram(axes[1], abs(line), "‖x‖, p = 1")
    axes[2].hist2d(*plane.T, bins=40, cmap="Blues")
    axes[2].set_title("x, p = 2", fontsize=10)
    histogram(axes[3], np.linalg.norm(plane, axis=1), "‖x‖, p = 2")

    lengths, angles = panels("lengths", 2, 3, 1.9), panels("angles", 2, 3, 1.9)
    for p, left, right in zip([1, 2, 5, 20, 80, 320], lengths, angles, strict=True):
        x, y = vectors(10_000, p), vectors(10_000, p)
        norms = np.linalg.norm(x, axis=1)
        histogram(left, norms, f"‖x‖, p = {p}", bins=np.linspace(0, 3, 76))
        left.axvline(float(rm.expected_norm(p)) / np.sqrt(p), color="black", lw=1)
        cosines = np.vecdot(x, y) / norms / np.linalg.norm(y, axis=1)
        histogram(right, cosines.clip(-1, 1), f"cosine, p = {p}", bins=np.linspace(-1, 1, 62))
        if p > 1:
            seen, exact = np.mean(abs(cosines) < 0.2), rm.angle_tail(p).cdf(0.2)
            print(f"p = {p}: |cosine| < 0.2 in {seen:.3f} of the pairs; exactly {exact:.3f}")


if __name__ == "__main__":
    main()
    plt.show()
