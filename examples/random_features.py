"""Theorem 7.1, Exercises 20 and 21: a non-linearity acts like a linear map plus noise."""

import matplotlib.pyplot as plt
import sympy
from figures import histogram, panels

import symrm as rm


def main(scale=1):
    t = sympy.Symbol("t")
    relu = sympy.Max(0, t) - rm.as_activation("relu").mean()
    activations = {"t² − 1": t**2 - 1, "t³ − 3t": t**3 - 3 * t, "centred ReLU": relu}
    for activation in activations.values():
        print(f"θ₁, θ₂ of {activation}:", rm.theta(activation))

    p, size = rm.n, int(2000 * scale)
    axes = panels("random_features", 4, 3, 2).reshape(4, 3)
    for column, ratio in zip(axes.T, [1, 1 / 2, 1 / 4], strict=True):
        samples = p * round(1 / ratio)
        product = rm.Gaussian("W") * rm.Gaussian("X", p, samples) / sympy.sqrt(p)
        # With θ₂ = 0, dividing by √θ₁ leaves the standard Marchenko–Pastur law.
        models = {
            name: (product.apply(f) / sympy.sqrt(rm.theta(f)[0]), rm.MarchenkoPastur(ratio))
            for name, f in list(activations.items())[:2]
        }
        total, linear = rm.theta(relu)
        noise = sympy.sqrt(total - linear) * rm.Gaussian("Z", p, samples)
        law = rm.RandomFeatures("relu", ratio, 1)
        models["centred ReLU"] = product.apply(relu), law
        models["its equivalent"] = sympy.sqrt(linear) * product + noise, law
        for ax, (name, (F, law)) in zip(column, models.items(), strict=True):
            values = rm.eigenvalues(F * F.T / samples, n=size, rng=0)
            histogram(ax, values, f"{name}, γ = {ratio}", law, bins=60)


if __name__ == "__main__":
    main()
    plt.show()
