"""How often `check`, with its defaults, fails a true claim and passes a slightly wrong one.

Run it as ``python -m benchmarks.calibration [--seeds K] [--start K] [words]``.
"""

import argparse
import time

import numpy as np
import sympy

import symrm as rm
from symrm import S, n, z

MP = rm.MarchenkoPastur


def covariance(ratio):
    def sampler(n, rng):
        data = rng.standard_normal((n, int(n / ratio)))
        return data @ data.T / data.shape[1]

    return sampler


def spiked(n, rng):
    data = rng.standard_normal((n, 3 * n))
    data[:2] *= [[3], [10]]
    return data @ data.T / (3 * n)


def complex_signs(n, rng):
    upper = np.triu(rng.choice([1, -1, 1j, -1j], (n, n)), 1)
    return (upper + upper.conj().T) / np.sqrt(n)


def random_graph(n, rng):
    upper = np.triu(rng.random((n, n)) < 0.3, 1)
    return (upper + upper.T) / np.sqrt(0.21 * n)


def true_claims():
    X, Y, K = rm.Wigner("X"), rm.Wigner("Y"), rm.Wigner("K", field="complex")
    W, V, square = rm.Wishart("W", 0.5), rm.Wishart("V", 3), rm.Wishart("Q", 1)
    U, G, u = rm.Haar("U"), rm.Gaussian("G", 0.37 * n, n), rm.Gaussian("u", n, 1)
    P, R = (rm.Invariant(name, rm.Discrete([0, 1], [0.7, 0.3])) for name in "PR")
    T = rm.Invariant("T", rm.Discrete([1, 100, 10_000], [0.5, 0.25, 0.25]))
    F = (rm.Gaussian("A") * rm.Gaussian("B", n, 2 * n) / sympy.sqrt(n)).apply("relu")
    theta1, theta2 = rm.theta("relu")
    features = MP(1).pushforward(lambda t: theta2 * t + theta1 - theta2)
    C, Z = rm.Wishart("C", 1, field="complex"), rm.Haar("Z", field="complex")
    D = rm.Invariant("D", rm.Discrete([-1, 2], [1 / 3, 2 / 3]), field="complex")
    E = (rm.Gaussian("A", n / 2, n) * rm.Gaussian("B") / sympy.sqrt(n)).apply("softplus")
    small = rm.Wigner("X", 10)
    return {
        "GOE": (X, rm.Semicircle()),
        "GUE": (K, rm.Semicircle()),
        "Wishart, ratio 1/2": (W, MP(0.5)),
        "Wishart, ratio 1 (hard edge)": (square, MP(1)),
        "Wishart, ratio 3 (atom)": (V, MP(3)),
        "Wishart, ratio π/7 (rounded sizes)": (rm.Wishart("W", sympy.pi / 7), MP(sympy.pi / 7)),
        "GᵀG/n (atom)": (G.T * G / n, None),
        "Inverse of a square Wishart (no moments)": (square.inv(), None),
        "XY + YX + X²": (X * Y + Y * X + X**2, None),
        "U + Uᵀ (two hard edges)": (U + U.T, rm.Arcsine()),
        "PRP, projections (atom)": (P * R * P, None),
        "Population {1, 100, 10000} (three scales)": (T * rm.Wishart("W", 0.1), None),
        "Cauchy ⊞ semicircle (no moments)": (rm.Invariant("C", rm.Cauchy()) + X, None),
        "Wigner with a spike (outlier)": (X + 3 * u * u.T / n, rm.Semicircle()),
        "ReLU features (outlier of order n)": (
            F * F.T / (2 * n),
            rm.SampleCovariance(features, 0.5),
        ),
        "Own sampler, ratio 0.7": (covariance(0.7), MP(0.7)),
        "Own sampler, independent Cauchy values": (
            lambda n, rng: rng.standard_cauchy(n),
            rm.Cauchy(),
        ),
        "An equation": (X, S**2 + z * S + 1),
        "Six moments": (W, MP(0.5).moments(6)),
        "A density": (X, lambda x: np.sqrt(4 - x**2) / (2 * np.pi)),
        "A limit trace": (W * (W + 1) ** -2, 0.2126781251817),
        "An expected trace": (X**4, 2 + 5 / n + 5 / n**2),
        "Complex Wishart, ratio 1 (hard edge)": (C, MP(1)),
        "Product of two square Wisharts (hard edge)": (square * rm.Wishart("R", 1), None),
        "Complex Haar: D + ZDZ* (atom)": (D + Z * D * Z.H, None),
        "i(XY − YX)": (sympy.I * (X * Y - Y * X), None),
        "W(W + V)⁻¹ (Wachter, atom)": (W * (W + V).inv(), None),
        "Inverse of GUE (no moments)": (K.inv(), None),
        "Softplus features (outlier of order n)": (E * E.T / n, None),
        "GUE at scale 1e-9, shifted": (1e-9 * K + 1e-6, None),
        "Own sampler, two spikes (outliers)": (spiked, MP(1 / 3)),
        "Own sampler, complex signs": (complex_signs, rm.Semicircle()),
        "Own sampler, random graph (outlier)": (random_graph, rm.Semicircle()),
        "A limit trace, complex": (K * C * K * C, 1),
        "A limit trace, degree 12": (X**12, 132),
        "A limit trace, Gaussian": ((G * G.T / n) ** 3, 1 + 3 * 0.37 + 0.37**2),
        "An expected trace, Haar": (U**2, 1 / n),
        "An expected trace, fixed size": (small**4, 2.55),
        "A limit trace, X⁴": (X**4, 2),
        "A limit trace, GUE to the 8th": (K**8, 14),
        "A limit trace, three letters": ((X * W + Y) * (W * X + Y), 2.5),
        "A limit trace, an inverse": (W.inv(), 2),
        "A limit trace, rounded sizes": (rm.Wishart("W", sympy.pi / 7) ** 2, 1 + sympy.pi / 7),
        "A spike": (X + 3 * u * u.T / n, rm.additive_spike(3, rm.Semicircle())),
        "A spike at the threshold": (X + u * u.T / n, rm.additive_spike(1, rm.Semicircle())),
        "A spike just past it": (X - 1.15 * u * u.T / n, rm.additive_spike(-1.15, rm.Semicircle())),
        "A spike, own sampler": (spiked, rm.spike(9, 1 / 3)),
    }


def false_claims():
    sources = {f"Wishart, ratio {c}": (rm.Wishart("W", c), c) for c in (0.1, 0.5, 1, 2, 10)}
    sources |= {f"Own sampler, ratio {c}": (covariance(c), c) for c in (0.5, 4)}
    X, W = rm.Wigner("X"), rm.Wishart("W", 0.5)
    u = rm.Gaussian("u", n, 1)
    spike = X + 3 * u * u.T / n
    others = {
        "A limit trace, X⁴ +1%": (X**4, 2.02),
        "A limit trace, X⁴ −1%": (X**4, 1.98),
        "A limit trace, W³ +1%": (W**3, 2.7775),
        "A spike, strength +10%": (spike, rm.additive_spike(3.3, rm.Semicircle())),
        "A spike that is claimed not to detach": (spike, rm.additive_spike(0.9, rm.Semicircle())),
        "A limit trace, W(W + 1)⁻² +1%": (W * (W + 1) ** -2, 0.2148),
        "An expected trace, X⁴ with 4/n² for 5/n²": (X**4, 2 + 5 / n + 4 / n**2),
    }
    spectra = {
        f"{name}: {error}": (source, claim)
        for name, (source, c) in sources.items()
        for error, claim in {
            "variance +2%": MP(c, 1.02),
            "variance −2%": MP(c, 0.98),
            "ratio +5%": MP(1.05 * c),
            "ratio −5%": MP(0.95 * c),
        }.items()
    }
    return spectra | others


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only claims with these in their line")
    parser.add_argument("--seeds", type=int, default=17, help="for each true claim")
    parser.add_argument("--start", type=int, default=1000, help="the first seed")
    parser.add_argument("--false-seeds", type=int, default=4, help="for each false claim")
    options = parser.parse_args()
    print("| Claim | Wrong verdicts | Deviations over the threshold | Seconds each |")
    print("|---|---|---|---|")
    groups = {True: (true_claims(), options.seeds), False: (false_claims(), options.false_seeds)}
    for truth, (claims, seeds) in groups.items():
        wrong = total = 0
        for index, (name, (source, claim)) in enumerate(claims.items()):
            if not seeds or not all(word in f"{truth}: {name}" for word in options.words):
                continue
            claim, start = rm.law(source) if claim is None else claim, time.process_time()
            reports = (
                rm.check(source, claim, rng=[index, options.start + seed]) for seed in range(seeds)
            )
            ratios = np.array([report.deviation / report.threshold for report in reports])
            errors = np.count_nonzero((ratios <= 1) != truth)
            wrong, total = wrong + errors, total + seeds
            print(
                f"| {truth}: {name} | {errors} of {seeds} | {ratios.min():.2f} to "
                f"{ratios.max():.2f} | {(time.process_time() - start) / seeds:.2f} |",
                flush=True,
            )
        print(f"| **All {str(truth).lower()} claims** | **{wrong} of {total}** | | |")


if __name__ == "__main__":
    main()
