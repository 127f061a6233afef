"""How often `check` fails a true Brown measure, and passes one whose radius is slightly off.

Run it as ``python -m benchmarks.brown_calibration [--n N] [--seeds K] [--error E]``.
"""

import argparse

import numpy as np
import sympy
from sympy import I

import symrm as rm


def matrices():
    X, Y, U = rm.Wigner("X"), rm.Wigner("Y"), rm.Haar("U")
    G, H = (rm.Gaussian(name) / sympy.sqrt(rm.n) for name in "GH")
    two, half = (rm.Invariant("D", rm.Discrete(x)) for x in ([1, 2], [0, 1]))
    chain = np.eye(5, k=1) + rm.Gaussian("G", 5, 5) / sympy.sqrt(20)
    return {
        "real Ginibre": G,
        "complex Ginibre": rm.Gaussian("K", field="complex") / sympy.sqrt(rm.n),
        "ellipse": X + I * Y / 2,
        "product (pole)": G * H,
        "spherical (unbounded)": G * H.inv(),
        "ring": U * two,
        "atom": G * half,
        "X + iY²": X + I * Y**2,
        "curve": X + I * X**2,
        "two projections": half + I * rm.Invariant("Q", rm.Discrete([0, 1])),
        "partly real": X * (Y + 1),
        "complex diagonal": G / 2 + rm.Diagonal("C", [1, I], rm.n),
        "feedforward chain": chain,
        "profile": rm.Gaussian("P", variances=[[1, 4], [0.5, 2]]) / sympy.sqrt(rm.n),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, help="by default, that of check")
    parser.add_argument("--seeds", type=int, default=17, help="for each true claim")
    parser.add_argument("--false-seeds", type=int, default=2, help="for each false claim")
    parser.add_argument("--start", type=int, default=1000, help="the first seed")
    parser.add_argument("--error", type=float, default=0.02, help="of the radius, relative")
    options = parser.parse_args()
    print("| Matrix | True claims failed | False claims passed |\n|---|---|---|")
    for index, (name, matrix) in enumerate(matrices().items()):
        cells = []
        for factor, seeds in (1, options.seeds), (1 + options.error, options.false_seeds):
            claim = rm.brown_measure(matrix * factor)
            reports = (
                rm.check(matrix, claim, n=options.n, rng=[index, options.start + seed])
                for seed in range(seeds)
            )
            ratios = np.array([report.deviation / report.threshold for report in reports])
            wrong = np.count_nonzero((ratios <= 1) != (factor == 1))
            extreme = ratios.max(initial=0) if factor == 1 else ratios.min(initial=np.inf)
            cells.append(f"{wrong} of {seeds} (closest call {extreme:.2f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
