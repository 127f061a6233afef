"""The argument that leads to `ridge_risk`."""

import sympy

from symrm.derivations.argument import Argument
from symrm.derivations.derivation import Derivation, Reason
from symrm.derivations.dispatch import choose_method, derive
from symrm.errors import UnsupportedError
from symrm.finite.notation import NormalisedTrace, equation, product, shifted, total
from symrm.learning.risks.experiments import LinearExperiment
from symrm.learning.risks.risk import Risk


@derive.register
def _(risk: Risk, method: str | None = None) -> Derivation:
    experiment = risk.experiment
    names_given = set(risk.parameters)
    if not isinstance(experiment, LinearExperiment) or names_given & {"time", "samples"}:
        raise UnsupportedError("Of the risks, derive explains only ridge_risk.")
    method = choose_method(method, ["resolvent"], "a risk")
    argument = Argument()
    names, white = argument.names, experiment.population.is_white
    p, m = names.size("p"), names.size("N")
    gamma, ridge, kappa, slope = map(names.scalar, ("gamma", "lambda", "kappa", "kappa'"))
    signal, noise, first, second = map(names.scalar, ("signal", "noise", "d_1", "d_2"))
    bias, variance = names.scalar("bias"), names.scalar("variance")
    x, w, e = names.matrix("X", m, p), names.matrix("w", p, 1), names.matrix("e", m, 1)
    c, r, estimate = names.matrix("C", p), names.matrix("R", p), names.matrix("v", p, 1)
    sigma = sympy.Identity(p) if white else names.matrix("Sigma", p)

    argument.define(
        Reason(
            "The rows of {} are {} samples with covariance {}, and {} = {}.",
            x,
            m,
            sigma,
            gamma,
            p / m,
        ),
        c,
        product(1 / m, x.T, x),
    )
    argument.define(
        Reason("Its resolvent at minus the ridge {}:", ridge), r, sympy.Inverse(shifted(c, ridge))
    )
    argument.define(
        Reason("The minimiser of the ridge loss, for true weights {} and noise {}:", w, e),
        estimate,
        product(1 / m, r, x.T) * total(product(x, w), e),
    )
    argument.identity(
        "Its error has one part from the weights and one from the noise.",
        total(estimate, product(-1, w)),
        total(product(-ridge, r, w), product(1 / m, r, x.T, e)),
    )
    once, twice, between = (
        NormalisedTrace(product(sigma, r, *more)) for more in ((), (r,), (c, r))
    )
    first_part = argument.limit(
        "The risk is the mean square of that error on a new sample. The two parts are independent; "
        "average the first over the direction of the weights.",
        bias,
        signal * ridge**2 * twice,
    )
    second_part = argument.limit(
        "Average the second over the noise.", variance, noise * gamma * between
    )
    split = argument.identity(
        "The resolvent identity removes the covariance.", between, once - ridge * twice
    )
    means = "t/(t + κ) and its square, over the eigenvalues t of the covariance"
    fixed = argument.limit(
        Reason(
            "Let 1/{} be the Stieltjes transform of XXᵀ/N at −λ, and let {} and {} be γ times the "
            f"means of {means}. The equation of the sample covariance law reads:",
            kappa,
            first,
            second,
        ),
        ridge,
        kappa * (1 - first),
    )
    trace = argument.limit(
        "In the same terms, the resolvent is close to (κ/λ)(Σ + κ)⁻¹.",
        gamma * ridge * once,
        kappa - ridge,
    )
    derivative = argument.limit("Differentiate the equation in λ.", slope * (1 - second), 1)
    squared = argument.limit(
        "Differentiate the trace in λ.", gamma * (once - ridge * twice), slope - 1
    )
    known = {fixed: ridge, derivative: slope, trace: once, squared: twice}
    results = [
        argument.follows(
            "Solve for the traces.",
            bias,
            signal * kappa * (first - second) / (gamma * (1 - second)),
            given={**known, first_part: bias},
            limit=True,
        ),
        argument.follows(
            "Likewise. At ridge 0, κ is 0 below the peak, and above it d₁ = 1.",
            variance,
            noise * second / (1 - second),
            given={**known, split: between, second_part: variance},
            limit=True,
        ),
    ]
    value = results[0].equation.rhs + results[1].equation.rhs
    if white:
        argument.define("Every eigenvalue of the covariance is 1.", first, gamma / (1 + kappa))
        argument.define("So the second mean is:", second, gamma / (1 + kappa) ** 2)
    if isinstance(risk.total, sympy.Expr):
        value = risk.total
    return argument.finish(
        "The risk of ridge regression", method, equation(names.scalar("risk"), value)
    )
