"""Sections 6.3 to 6.5 and 8.4: double descent, and how a ridge or more features remove the peak."""

import matplotlib.pyplot as plt
import numpy as np
import sympy
from figures import panels

import symrm as rm


def main(scale=1):
    gamma, signal, noise = sympy.symbols("gamma signal noise", positive=True)
    print(rm.ridge_risk(gamma, signal=signal, noise=noise).total)
    print(rm.derive(rm.ridge_risk(gamma)))

    ratios, widths = np.linspace(0.02, 3, 300), np.geomspace(0.1, 10, 301)
    best = rm.optimal_ridge(ratios, noise=0.25)
    risks = {
        "least squares": rm.ridge_risk(ratios, noise=0.25),
        "the best ridge": rm.ridge_risk(ratios, best, noise=0.25),
        # Three samples for each input, and ever more features.
        "random ReLU features": rm.random_features_risk(
            "relu", widths, 1 / (3 * widths), noise=0.25
        ),
    }
    for ax, (title, risk) in zip(panels("double_descent", 1, 3, 3), risks.items(), strict=True):
        risk.plot(ax, samples=max(10, int(200 * scale)), rng=0)
        ax.set_title(title, fontsize=10)
        ax.legend(loc="lower right", fontsize="x-small").set_visible(title == "the best ridge")


if __name__ == "__main__":
    main()
    plt.show()
