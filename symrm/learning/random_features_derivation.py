"""`derive` for the law of random features, through its Gaussian-equivalent matrix."""

from dataclasses import replace

from sympy import sqrt

from symrm.derivations.derivation import Derivation
from symrm.derivations.dispatch import derive
from symrm.derivations.setting import title
from symrm.exact.symbols import n
from symrm.laws import Discrete
from symrm.learning.random_features import RandomFeatures
from symrm.matrices.ensembles import Gaussian, Invariant
from symrm.matrices.expression import Matrix


@derive.register
def _(model: RandomFeatures, method: str | None = None) -> Derivation:
    thetas, ratios, input_ratio, covariance = model._network
    inputs, variance = input_ratio * ratios[0] * n, covariance.moments(1)[0]
    features: Matrix = Gaussian("X", inputs, n)
    if covariance == Discrete([variance]):
        variance = 1
    else:
        features = Invariant("Sigma", covariance, inputs).sqrt() * features
    for layer, ((first, second), ratio) in enumerate(zip(thetas, ratios, strict=True), 1):
        suffix = f"_{layer}" if len(thetas) > 1 else ""
        weights = Gaussian(f"W{suffix}", ratio * n, inputs)
        noise = sqrt(first - second) * Gaussian(f"Z{suffix}", ratio * n, n)
        linear = sqrt(second) / sqrt(inputs * variance) * weights * features
        features, inputs, variance = linear + noise, ratio * n, first
    derivation = derive(features * features.T / n, method)
    return replace(derivation, title=title(model, derivation.method))
