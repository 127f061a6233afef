"""Introduction, Theorem 5.1 and Exercise 6 (d): when one large variance shows as an outlier."""

import matplotlib.pyplot as plt
import numpy as np
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    p, rng = int(1000 * scale), np.random.default_rng(0)

    def show(ax, eigenvalue, ratio, noise, title):
        variances = np.resize(np.array(noise, dtype=float), p)
        variances[0] = eigenvalue
        x = rng.standard_normal((round(p / ratio), p)) * np.sqrt(variances)
        values = np.linalg.eigvalsh(x.T @ x / len(x))
        histogram(ax, values, title, rm.SampleCovariance(noise, ratio))
        spike = rm.spike(eigenvalue, ratio, noise)
        height = ax.get_ylim()[1]
        ax.vlines([*noise, eigenvalue], 0, height, color="tab:green", lw=1, ls=":")
        ax.plot(values[-1], 0.1 * height, "v", color="tab:red")
        if spike.detached:
            ax.vlines(float(spike.position), 0, height / 2, color="black", lw=1)
        predicted = f"an outlier at {spike.position}" if spike.detached else "no outlier"
        print(f"{title}: {predicted}; the largest eigenvalue is {values[-1]:.3f}")
        if noise == [1]:  # what a test can tell from the eigenvalues alone
            print("  spikes found:", rm.find_spikes(values, len(x)).count)

    for ax, eigenvalue in zip(panels("signal_in_noise", 1, 4), [1, 7, 5, 3], strict=True):
        show(ax, eigenvalue, 1, [1, 2], f"μ = {eigenvalue}")

    cases = [(beta, ratio) for beta in (1, 2) for ratio in (1 / 4, 1 / 2, 1)]
    for ax, (beta, ratio) in zip(panels("spikes", 2, 3), cases, strict=True):
        show(ax, 1 + beta, ratio, [1], f"β = {beta}, γ = {ratio}")

    print(rm.derive(rm.spike(3, 1 / 4)))


if __name__ == "__main__":
    main()
    plt.show()
