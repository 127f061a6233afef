"""Random features, by Gaussian equivalence (Speicher's notes, sections 7.5 and 7.6)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import factorial, prod
from typing import Any

import sympy
from sympy import BlockMatrix, Eq, Expr, Identity, MatrixExpr, MatrixSymbol, Symbol, sqrt

from symrm.combinatorics import set_partitions
from symrm.derivations.algebra import solved, tidy
from symrm.derivations.argument import Argument
from symrm.derivations.checks import OnExamples
from symrm.derivations.derivation import Reason, Step
from symrm.derivations.leave_one_out import Group, Setting, fixed_point
from symrm.derivations.models import Features, Population
from symrm.derivations.resolvents import Sizes, System, letter_symbol, listed, pass_to_companion
from symrm.exact.symbols import S, z
from symrm.finite.entries import entry_cumulant
from symrm.finite.notation import Operator, adjoint, product, shifted, total
from symrm.matrices.ensembles import Gaussian


class Cumulant(Operator):
    """The joint cumulant of entries of F, each given as (row, column, 1 if conjugated)."""

    def _sympystr(self, printer: Any) -> str:
        entries = (f"conj(F_{i}{j})" if bar else f"F_{i}{j}" for i, j, bar in self.args)
        return f"kappa_{len(self.args)}({', '.join(entries)})"

    def _latex(self, printer: Any) -> str:
        entries = ((r"\bar " if bar else "") + f"F_{{{i}{j}}}" for i, j, bar in self.args)
        return rf"\kappa_{{{len(self.args)}}}\left({', '.join(entries)}\right)"


@dataclass(frozen=True)
class OfIndependentTerms:
    """Test a cumulant of F = Σ_k w_ik·x_kj·√(θ₂/p) + noise: it is the sum over the terms.

    That of one term comes from Gaussian moments, by Möbius inversion over all partitions.
    """

    theta: tuple[Expr, Expr]
    inputs: Expr
    is_complex: bool

    def __call__(self, equation: Eq, earlier: Sequence[Step]) -> bool:
        if not isinstance(equation.lhs, Cumulant):
            return False
        entries = [tuple(map(int, entry)) for entry in equation.lhs.args]
        product_term = self._cumulant([[(("w", i), bar), (("x", j), bar)] for i, j, bar in entries])
        noise_term = self._cumulant([[((i, j), bar)] for i, j, bar in entries])
        (first, second), half = self.theta, sympy.Rational(len(entries), 2)
        value = self.inputs * (second / self.inputs) ** half * product_term
        return bool(tidy(value + (first - second) ** half * noise_term - equation.rhs) == 0)

    def _cumulant(self, arguments: list[list[Any]]) -> int:
        return sum(
            (-1) ** (len(blocks) - 1)
            * factorial(len(blocks) - 1)
            * prod(self._moment([f for k in block for f in arguments[k - 1]]) for block in blocks)
            for blocks in (partition.blocks for partition in set_partitions(len(arguments)))
        )

    def _moment(self, factors: list[Any]) -> int:
        counts, value = Counter(factors), 1
        for variable in {variable for variable, _ in counts}:
            plain, conjugated = counts[variable, 0], counts[variable, 1]
            if self.is_complex:
                value *= factorial(plain) * (plain == conjugated)
            else:
                value *= prod(range(plain - 1, 0, -2)) * (1 - plain % 2)
        return value


def equivalence(argument: Argument, model: Features) -> System:
    names, sizes = argument.names, Sizes(argument)
    m = sizes.name(model.features, "m", "M")
    p = sizes.name(model.features if model.inputs is None else model.inputs, "p", "d")
    samples = sizes.name(model.samples, "N", "k")
    system = _name_constants(argument, model)
    theta = tuple(
        next((s for step, s in system.items() if step.equation.rhs is v), v) for v in model.theta
    )
    first, second = theta
    shapes = (m, p), (p, samples), (m, samples)
    W, X, Z = (
        letter_symbol(names, letter, wish, *shape)
        for letter, wish, shape in zip(model.letters, "WXZ", shapes, strict=True)
    )
    F, linear, noise = names.matrix("F", m, samples), sqrt(second) / sqrt(p), sqrt(first - second)
    F_star = adjoint(F, model.is_complex)
    argument.define(
        Reason(
            "The matrix has the limiting spectrum of {}. Here {} is {} × {}, and is made of "
            "independent standard Gaussian matrices; the inner size is {}.{}",
            shifted(product(model.scale / samples, F, F_star), model.shift),
            *(F, m, samples, p, sizes.ratios()),
        ),
        F,
        total(product(linear, W, X), product(noise, Z)),
    )
    _cyclic_cumulants(argument, (first, second), (m, p, samples), model.is_complex)

    one, W_star = Identity(m), adjoint(W, model.is_complex)
    T, check = names.matrix("T", m), OnExamples(model.is_complex)
    argument.define(
        Reason(
            "Given {}, the columns of {} are independent and Gaussian, with this covariance.", W, F
        ),
        T,
        total(product(second / p, W, W_star), product(first - second, one)),
    )
    mixing = BlockMatrix([[product(linear, W), product(noise, one)]])
    argument.identity(
        Reason("Indeed {} is the first factor here times {} stacked on {}.", F, X, Z),
        product(mixing, BlockMatrix([[product(linear, W_star)], [product(noise, one)]])),
        T,
        check,
    )
    Y = names.matrix("Y", samples, m)
    root, Y_star = sympy.MatPow(T, sympy.S.Half), adjoint(Y, model.is_complex)
    factors = product(model.scale / samples, root, Y_star), product(Y, root)
    what = Reason("{}, with {} standard Gaussian", listed(factors, " and "), Y)
    companion, relation = pass_to_companion(argument, model.shift, m, samples, what, sizes)
    population = _population(T, W, first, second, sizes)
    group = Group(Y, population, model.is_complex, model.scale)
    setting = Setting([group], model.shift, samples, samples, sizes, companion)
    found = fixed_point(argument, setting) | {relation: S}
    if population.atoms is None:
        found = _in_the_form_of_the_theorem(argument, found, companion, model.shift)
    return system | found


def _name_constants(argument: Argument, model: Features) -> System:
    """Give names to θ₁ and θ₂ where their values would clutter every step."""
    meanings = "The variance of an entry.", "The part of that variance which is linear."
    system: System = {}
    for index, (value, meaning) in enumerate(zip(model.theta, meanings, strict=True), 1):
        if not value.is_Atom and not (index == 2 and value == model.theta[0]):
            symbol = argument.names.scalar(f"theta_{index}")
            system[argument.define(meaning, symbol, value)] = symbol
    return system


def _cyclic_cumulants(
    argument: Argument, theta: tuple[Expr, Expr], sizes: tuple[Symbol, ...], is_complex: bool
) -> None:
    (first, second), (m, p, samples) = theta, sizes
    field = "complex" if is_complex else "real"
    shapes = {"W": (m, p), "X": (p, samples), "Z": (m, samples)}
    W, X, Z = (Gaussian(name, *shape, field=field) for name, shape in shapes.items())
    F = sqrt(second) / sqrt(p) * W * X + sqrt(first - second) * Z
    reasons = (
        "The cumulants of the entries are sums over the Wick pairings that connect them. First the "
        "variance, which is θ₁.",
        "In leading order only the cumulants along a cycle count. The noise adds nothing to them.",
        "A cycle of length 2r gives θ₂ to the power r, over the inner size to the power r − 1. An "
        "activation with the same θ₁ and θ₂ has the same cyclic cumulants in leading order, and "
        "through the cumulant expansion the same limit.",
    )
    for r, reason in enumerate(reasons, 1):
        cycle = [(1 + (k + 1) // 2 % r, 1 + k // 2, k % 2 * is_complex) for k in range(2 * r)]
        value = entry_cumulant([F.H.T if bar else F for *_, bar in cycle], [c[:2] for c in cycle])
        left = Cumulant(*(sympy.Tuple(*entry) for entry in cycle))
        argument.identity(reason, left, value, OfIndependentTerms(theta, p, is_complex))


def _population(
    T: MatrixSymbol, W: MatrixExpr, first: Expr, second: Expr, sizes: Sizes
) -> Population:
    """Return the law of T, which is itself a shifted sample covariance matrix."""
    if second == 0:
        return Population(T, {first: sympy.S.One})
    group = Group(W, Population(W, {second: sympy.S.One}), is_complex=False)
    aside = Argument([*first.free_symbols, *second.free_symbols, *sizes.values, *W.free_symbols])
    (step,) = fixed_point(aside, Setting([group], first - second, W.shape[0], W.shape[1], sizes))
    origin = "from the same steps on its own columns, which all have one weight"
    return Population(T, equation=step.equation.lhs - step.equation.rhs, origin=origin)


def _in_the_form_of_the_theorem(
    argument: Argument, system: System, companion: Symbol, shift: Expr
) -> System:
    """Express all through u = 1 + zS, which gives the form of Theorem 7.1."""
    (place, w), (population, transform), (closed, _), (relation, _) = system.items()
    u = argument.names.scalar("u")
    named = argument.define("One more name makes the equations short.", u, 1 + (z - shift) * S)
    given = system | {named: u}
    values = {z: solved(named.equation, z)}
    values[companion] = tidy(solved(relation.equation, companion).xreplace(values))
    value = tidy(solved(closed.equation, transform).xreplace(values))
    first = argument.follows(
        f"Solve step {argument.number(closed)}, with the companion's transform taken from step "
        f"{argument.number(relation)}.",
        transform,
        value,
        given=given,
    )
    second = argument.follows(
        Reason("Multiply by the pole {}.", w),
        w * transform,
        tidy(place.equation.rhs.xreplace(values) * first.equation.rhs),
        given=given,
    )
    residual = population.equation.lhs.xreplace({w: second.equation.rhs / transform})
    cleared = sympy.Poly(sympy.fraction(tidy(residual))[0], u, transform)
    unit = cleared.coeff_monomial(u)
    right = sympy.Add(
        *(
            tidy(-c / unit) * u**i * transform**j
            for (i, j), c in cleared.terms()
            if (i, j) != (1, 0)
        )
    )
    theorem = argument.follows(
        f"Put this into step {argument.number(population)}. With steps {argument.number(named)} "
        f"and {argument.number(first)} it is one equation in S and z.",
        u,
        right,
        given=given,
    )
    return {theorem: transform, first: S, named: z}
